"""Find a plug-in by its built-in name, an installed package's entry point, `module:Name` or `file.py:Name`."""

import hashlib
import importlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from dolmakit.errors import DolmakitError, RecipeError, unknown
from dolmakit.options import locate


@dataclass(frozen=True)
class Plugin:
    """How any worker can get hold of a class or function."""

    module: str  # a module's name or a file's path
    name: str
    folder: str  # searched first for what it imports
    source: bytes | None = None  # a file's content travels with it, so that every worker runs the same code

    def load(self) -> Any:
        from dolmakit.plugins.results import describe

        try:
            module = self._module()
        except DolmakitError:
            raise
        except (Exception, SystemExit) as error:
            raise RecipeError(f"cannot load {self.module}: {describe(error)}") from error
        if not hasattr(module, self.name):
            raise unknown(f"name in {self.module}", self.name, [key for key in vars(module) if key[0] != "_"])
        return getattr(module, self.name)

    def _module(self) -> ModuleType:
        if self.folder and self.folder not in sys.path:
            sys.path.append(self.folder)
        if self.source is None:
            return importlib.import_module(self.module)
        name = f"dolmakit_plugin_{hashlib.sha256(os.fsencode(self.module) + self.source).hexdigest()[:16]}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = self.module
            try:
                exec(compile(self.source, self.module, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

    def code_digest(self) -> str:
        """Changes with its source, and with that of the user's own modules that it draws on."""
        digest = hashlib.sha256(self.source or b"")
        pending, seen = [self._module()], set[str]()
        home = os.path.dirname(pending[0].__file__ or "") + os.sep
        while pending and not self.module.startswith("dolmakit."):  # our own code is part of every key
            module = pending.pop()
            file = getattr(module, "__file__", None) or ""
            mine = file.startswith(home) and ("site-packages" in home or "site-packages" not in file)
            if mine and file not in seen and not module.__name__.startswith("dolmakit."):
                seen.add(file)
                digest.update(Path(file).read_bytes() if os.path.isfile(file) else b"")
                pending += _imported(module)
        return digest.hexdigest()


def _imported(module: ModuleType) -> list[ModuleType]:
    """The modules that a module's code names in an import, or took a class or function from."""
    import ast

    names = [getattr(value, "__module__", None) for value in vars(module).values() if callable(value)]
    file = Path(module.__file__ or "")
    for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" and file.is_file() else "")):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = (module.__package__ or "").rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, [package, node.module]))
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return [sys.modules[name] for name in names if name in sys.modules and isinstance(name, str)]


def installed(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    found: dict[str, str] = {}
    for point in entry_points(group=group):
        if found.setdefault(point.name, point.value) != point.value:
            raise RecipeError(f"two packages offer '{point.name}': {found[point.name]} and {point.value}")
    return found


def find(use: str | Callable[..., Any], kind: str, built_in: Mapping[str, str], folder: str) -> Plugin:
    """`kind` is "tagger" or "mixer"; `built_in` maps names to "module:Name" within that package of ours."""
    if not isinstance(use, str):
        if getattr(sys.modules.get(use.__module__), use.__name__, None) is not use:
            raise RecipeError(f"define {use.__name__} at the top level of a module, where workers can find it")
        return Plugin(use.__module__, use.__name__, "")
    if use in built_in:
        module, _, name = built_in[use].partition(":")
        return Plugin(f"dolmakit.{kind}s.{module}", name, "")
    if ":" not in use:
        offered = installed(f"dolmakit.{kind}s")
        if use.endswith(".py"):
            raise RecipeError(f"say which {kind} in the file to use, as in {use}:Name")
        if use not in offered:
            raise unknown(kind, use, [*built_in, *offered])
        use = offered[use]
    module, _, name = use.rpartition(":")
    if not module.endswith(".py"):
        return Plugin(module, name, folder)
    file = Path(locate(module, folder))
    if not file.is_file():
        raise RecipeError(f"there is no file {file}")
    return Plugin(str(file), name, str(file.parent), file.read_bytes())
