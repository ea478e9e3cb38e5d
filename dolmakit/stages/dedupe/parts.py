"""Signed shards, numbered end to end, and saved indexes, which are signed shards kept for later runs."""

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dolmakit.data import storage
from dolmakit.data.runs import Records, concatenate, read_runs
from dolmakit.errors import DolmakitError, RecipeError, check_version
from dolmakit.kernels.native import Array
from dolmakit.stages.dedupe.methods import INDEX_FILE, Method

INDEX_VERSION = 1


class Part(msgspec.Struct, frozen=True):
    """One signed shard: `path` + ".documents" has a record for each document, and `path` + ".keys" the keys."""

    path: str
    source: str
    file: str
    units: int
    keys: int
    indexed: bool = False  # from a saved index, so it loses nothing
    base: int = 0  # the number of its first unit

    @property
    def documents_file(self) -> str:
        return f"{self.path}.documents"

    @property
    def keys_file(self) -> str:
        return f"{self.path}.keys"


class Parts(NamedTuple):
    """Names a scratch file that lists all parts, which would be too long to send with every task."""

    path: str
    key: str

    @classmethod
    def save(cls, path: str, parts: Sequence[Part]) -> "Parts":
        content = json.dumps(msgspec.to_builtins(parts)).encode()  # unlike msgpack, it holds any path
        storage.write_bytes(path, content)
        return cls(path, str(hash(content)))

    def load(self) -> list[Part]:
        return _load(self)[0]

    def documents(self, numbers: Array, names: Sequence[str]) -> Records:
        """Some columns for these documents, whose numbers ascend, and each one's "part"."""
        parts, bases = _load(self)
        owners = np.searchsorted(bases, numbers, "right") - 1
        pieces = []
        for group in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(owners)) + 1):
            part = parts[owners[group[0]]]
            with read_runs(part.documents_file) as reader:
                pieces.append(reader.at_rows(numbers[group] - part.base, names))
        return concatenate(pieces) | {"part": owners}


@functools.lru_cache(2)
def _load(parts: Parts) -> tuple[list[Part], Array]:
    loaded = msgspec.convert(json.loads(storage.read_bytes(parts.path)), list[Part])
    return loaded, np.array([part.base for part in loaded], np.int64)


def numbered(parts: Sequence[Part]) -> list[Part]:
    bases = np.cumsum([0, *(part.units for part in parts)]).tolist()
    return [msgspec.structs.replace(part, base=base) for part, base in zip(parts, bases, strict=False)]


def describe_index(method: Method, parts: Sequence[Part]) -> bytes:
    listed = [
        {"path": part.path.rpartition("/")[2], "source": part.source, "file": part.file}
        | {"units": part.units, "keys": part.keys}
        for part in parts
    ]
    return json.dumps({"version": INDEX_VERSION, "settings": method.key_settings(), "parts": listed}, indent=1).encode()


def open_index(folder: str, method: Method) -> list[Part]:
    if not storage.stamp(f"{folder}/{INDEX_FILE}"):
        raise RecipeError(f"{folder} is not a dedupe index (it has no {INDEX_FILE}); make one with `save_index`")
    try:
        index: dict[str, Any] = json.loads(storage.read_bytes(f"{folder}/{INDEX_FILE}"))
        check_version(folder, index["version"], INDEX_VERSION)
        theirs = dict(index["settings"])
        parts = [Part(**part | {"path": f"{folder}/{part['path']}", "indexed": True}) for part in index["parts"]]
    except (ValueError, KeyError, TypeError):
        raise DolmakitError(f"{folder}/{INDEX_FILE} is damaged; save the index again") from None
    for option, value in method.key_settings().items():
        if theirs.get(option) != value:
            raise RecipeError(f"the index {folder} was built with {option}: {theirs.get(option)}, not {value}")
    if not any(part.keys for part in parts):
        raise DolmakitError(f"the index {folder} is empty, so nothing could match it")
    return parts
