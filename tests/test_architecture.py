"""Which package may import which, and what must stay unloaded."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, prose, write_jsonl

BASE = {"errors", "options", "cache", "kernels"}
BELOW_STAGES = BASE | {"data", "engine", "rules", "plugins", "tokens"}
MAY_IMPORT = {
    "kernels": {"cache", "errors"},
    "data": BASE,
    "engine": {"errors", "data"},
    "rules": BASE | {"data"},
    "plugins": BASE | {"data"},
    "tokens": BASE | {"data", "plugins"},
    "stages": BELOW_STAGES,
    "recipe": BELOW_STAGES | {"stages"},
}
STAGES = {"tag", "dedupe", "decontaminate", "mix", "ingest"}


def imports(path):
    for file in [path] if path.is_file() else path.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            names = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            names += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            yield from (name.split(".")[1:] for name in names if name.startswith("dolmakit."))


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_packages_import_only_what_lies_below_them(package):
    assert {parts[0] for parts in imports(ROOT / "dolmakit" / package)} <= MAY_IMPORT[package] | {package}


def test_stages_never_import_one_another():
    for path in (ROOT / "dolmakit/stages").iterdir():
        others = {parts[1] for parts in imports(path) if parts[0] == "stages" and parts[1:]} & STAGES - {path.stem}
        assert not others, path


def test_built_in_plugins_stay_out_of_the_stages():
    for package in ("taggers", "mixers"):
        assert {parts[0] for parts in imports(ROOT / package)} <= BASE | {"data", "plugins", "tokens"}


def loaded_by(arguments, folder, **variables):
    """Every module that the command or its workers import."""
    command = [sys.executable, "-X", "importtime", "-m", "dolmakit", *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines() if line.startswith("import time")}


def test_help_loads_nothing_heavy_and_needs_no_home(tmp_path):
    loaded = loaded_by(["--help"], tmp_path, HOME=str(tmp_path))
    assert "click" in loaded
    assert not loaded & {"numpy", "numba", "pyarrow", "msgspec", "yaml", "rich", "socket", "tokenizers"}
    assert not list(tmp_path.iterdir())


def test_tagging_deduplicating_and_mixing_load_nothing_built_with_rust(tmp_path):
    write_jsonl(tmp_path / "documents/a.jsonl.zst", [prose(1), prose(1)])
    recipe = {"output": "out", "sources": {"web": "documents"}, "mixes": {"all": {}}}
    recipe |= {
        "tag": ["gopher", "c4", "pii", {"use": "language", "model": "langid"}],
        "dedupe": ["exact", "minhash", "ngrams"],
    }
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    loaded = loaded_by(["run", "recipe.yaml"], tmp_path)
    stems = [Path(folder, *name.split(".")) for name in loaded for folder in sys.path if "site-packages" in folder]
    binaries = [file for stem in stems for file in stem.parent.glob(f"{stem.name}.*so")]
    assert any("msgspec" in str(file) for file in binaries)
    assert not [file for file in binaries if b"/rustc/" in file.read_bytes()]
