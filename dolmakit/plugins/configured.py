"""A tagger with its name and options, as a recipe lists it and as workers receive it."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from dolmakit.errors import DolmakitError, RecipeError
from dolmakit.plugins.registry import Plugin, find
from dolmakit.plugins.tagger import Tagger

_DIGEST_LIMIT = 64 << 20  # larger files are told apart by size and time, as shards are
_ready: dict[str, Tagger] = {}


@dataclass(frozen=True)
class ConfiguredTagger:
    name: str  # of its attribute set
    plugin: Plugin
    options: dict[str, Any]
    seed: int | None
    attributes: Collection[str] | None
    identity: str  # changes with anything that its results depend on

    def key(self, attribute: str) -> str:
        return f"{self.name}__{attribute}"

    def files(self) -> list[Path]:
        return [Path(file) for file in _instance(self.plugin.load(), self.options, self.seed).files()]

    def ready(self) -> Tagger:
        """The tagger, set up once in this process."""
        if self.identity not in _ready:
            from dolmakit.plugins.results import describe

            tagger = _instance(self.plugin.load(), self.options, self.seed)
            try:
                tagger.setup()
            except DolmakitError:
                raise
            except (Exception, SystemExit) as error:
                raise DolmakitError(f"tagger '{self.name}' failed in setup(): {describe(error)}") from error
            _ready[self.identity] = tagger
        return _ready[self.identity]


def built_in_taggers() -> dict[str, str]:
    return dict(import_module("dolmakit.taggers").BUILT_IN)


def configure(entry: Any, folder: str, seed: int = 0) -> ConfiguredTagger:
    """From `NAME`, a `Tagger` class or instance, or `{use: NAME, name: SET, OPTION: VALUE, ...}`."""
    given = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
    use = given.pop("use", None)
    if isinstance(use, Tagger):
        given = use.options() | given
        use = type(use)
    if not isinstance(use, str | type):
        raise RecipeError("name a tagger, as in `gopher` or {use: gopher, OPTION: VALUE}")
    plugin = find(use, "tagger", built_in_taggers(), folder)
    kind = plugin.load()
    if not (isinstance(kind, type) and issubclass(kind, Tagger)):
        raise RecipeError(f"{plugin.name} is not a subclass of dolmakit.Tagger")
    if kind.tag is Tagger.tag and kind.tag_batch is Tagger.tag_batch:
        raise RecipeError(f"{plugin.name} must define tag(self, doc) or tag_batch(self, batch)")
    name = given.pop("name", use if isinstance(use, str) and ":" not in use else kind.default_name())
    if not re.fullmatch(r"[^\W\d]\w*", str(name)):
        raise RecipeError(f"rules cannot refer to {name!r}; give a `name` of letters, digits and '_'", ("name",))
    options = kind.checked_options(given, folder)
    used_seed = seed if kind.seeded else None
    tagger = _instance(kind, options, used_seed)
    files = {str(file): _file_identity(Path(file)) for file in tagger.files()}
    described = plugin.name, plugin.code_digest(), _portable(options, files), used_seed, list(files.values())
    identity = hashlib.sha256(repr(described).encode()).hexdigest()
    return ConfiguredTagger(name, plugin, options, used_seed, tagger.attributes(), identity)


def _instance(kind: type[Tagger], options: dict[str, Any], seed: int | None) -> Tagger:
    tagger = kind() if kind.__init__ is not Tagger.__init__ else kind.__new__(kind)
    vars(tagger).update(options, seed=options.get("seed", seed or 0))
    return tagger


def _portable(value: Any, files: Mapping[str, object]) -> object:
    """An option with files replaced by what is in them, since the folder that holds them may move."""
    if isinstance(value, Mapping):
        return [(key, _portable(item, files)) for key, item in sorted(value.items(), key=repr)]
    if isinstance(value, list | tuple | set | frozenset):
        items = [_portable(item, files) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    return files.get(str(value), value) if isinstance(value, str | Path) else value


def _file_identity(file: Path) -> object:
    if file.is_dir():
        return [(str(path.relative_to(file)), _file_identity(path)) for path in sorted(file.iterdir())]
    if not file.is_file():
        raise RecipeError(f"there is no file {file}")
    status = os.stat(file)
    if status.st_size > _DIGEST_LIMIT:
        return status.st_size, status.st_mtime_ns
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
