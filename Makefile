PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.base
	$(BIN)/dolmakit run examples/quickstart.yaml

test: $(VENV)/.test
	$(BIN)/pytest -n auto

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.base: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# Installs the extra of that name.
$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
