"""Which of the driver's files a plan's tasks need: taggers' code, models, the tokenizer and test sets."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from dolmakit.cache import cache_folder
from dolmakit.data import storage
from dolmakit.engine.cargo import Cargo
from dolmakit.plugins.configured import ConfiguredTagger
from dolmakit.plugins.registry import Plugin
from dolmakit.recipe.plan import Plan


def cargo_of(plan: Plan) -> Cargo:
    cargo = Cargo()
    for tagger in {tagger.identity: tagger for own in plan.taggers.values() for tagger in own}.values():
        _add_code(cargo, tagger.plugin)
        _add_models(cargo, tagger)
    for file in {mix.vocabulary.file for mix in plan.mixes if mix.vocabulary}:
        cargo.add([file])
        cargo.places.add(file)
    for test_set in plan.settings.decontaminate:
        if not storage.is_url(test_set.documents):
            cargo.add(path for path, _ in test_set.files())
            cargo.places.add(test_set.documents)
    # Sources and the output are shared, and their paths must stay as they are.
    for shard in (shard for source in plan.sources for shard in source.shards):
        cargo.places -= {shard.path, shard.documents_folder}
    cargo.places -= {plan.settings.output}
    return cargo


def _add_models(cargo: Cargo, tagger: ConfiguredTagger) -> None:
    files = tagger.files()
    cargo.add(files)
    cargo.places |= {str(file) for file in files}
    folders = {str(file.parent) for file in files}  # a tokenizer may be named by its folder
    cargo.places |= {value for value in tagger.options.values() if isinstance(value, str) and value in folders}
    for folder in filter(None, [os.environ.get("DOLMAKIT_MODELS"), cache_folder("models")]):
        for file in (file for file in files if file.is_relative_to(str(folder))):
            cargo.add_model(str(file.relative_to(str(folder))), file.absolute())


def _add_code(cargo: Cargo, plugin: Plugin) -> None:
    """The user's own modules. Installed packages must be installed on every node."""
    if plugin.module.startswith("dolmakit."):
        return
    module = sys.modules[plugin.load().__module__]
    if plugin.module == "__main__":
        cargo.main[plugin.name] = plugin.load()
    if not (file := getattr(module, "__file__", None)) or {"site-packages", "dist-packages"} & set(Path(file).parts):
        return
    depth = module.__name__.count(".") + file.endswith("__init__.py")
    home = Path(plugin.folder) if plugin.source else Path(file).absolute().parents[depth]
    # What a tagger imports only in `setup` is not loaded yet, and a loaded folder need not be a package.
    loaded = (getattr(other, "__file__", None) or "" for other in list(sys.modules.values()))
    cargo.add(file for file in loaded if file.startswith(f"{home}/") and _is_named_from(home, file))
    cargo.add(_modules_in(home))
    cargo.imports.append(str(home))
    if plugin.source:
        cargo.places.add(plugin.module)


def _is_named_from(home: Path, file: str) -> bool:
    return all(part.isidentifier() for part in Path(file).relative_to(home).with_suffix("").parts)


def _modules_in(folder: Path) -> Iterator[Path]:
    yield from folder.glob("*.py")
    for package in folder.glob("*/__init__.py"):
        yield from _modules_in(package.parent)
