"""The phase that reads documents: it gives keys to those that are still in."""

import numpy as np

from dolmakit.data.runs import LOWEST, Records, RunWriter, compact, read_runs, write_runs
from dolmakit.engine.spread import spread
from dolmakit.kernels.hashing import hash_strings, hash_text, rehash
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings
from dolmakit.stages.dedupe.methods import Method, Substrings
from dolmakit.stages.dedupe.parts import Part
from dolmakit.stages.regroup import Pile
from dolmakit.stages.sources import Judged, View

_DOCUMENTS_RUN = 4 << 20  # a run is marked at once
_WINDOWS_AT_ONCE = 1 << 19


def sign_shard(view: View, method: Method, part: Part, durable: bool) -> dict[str, int]:
    def sign(judged: Judged) -> tuple[Records, Records]:
        batch, signed = judged.batch, method.sign(judged)
        about = {"id": batch.id_json, "source": batch.source_json, "line": batch.line_numbers}
        about |= {"length": batch.lengths, "units": signed.units, "notes": signed.notes}
        return compact(about | _salts_and_ranks(method, judged)), signed.keys

    units = count = 0
    with (
        write_runs(part.documents_file, run_bytes=_DOCUMENTS_RUN, durable=durable) as documents,
        write_runs(part.keys_file, durable=durable) as keys,
    ):
        for about, signed in spread(sign, view.read(method.rules.values())):
            documents.add(about)
            _add_keys(keys, signed, about, units)
            units, count = units + int(about["units"].sum()), count + len(signed["key"])
    return {"units": units, "keys": count}


def sign_windows(method: Substrings, part: Part, repeated_anchors: Pile, path: str) -> int:
    """Substrings' second round: a key for each window that holds an anchor found elsewhere too."""
    base = count = 0
    with read_runs(part.documents_file) as reader, write_runs(path) as keys:
        for documents in reader.runs():
            text, size = documents["notes"], int(documents["units"].sum())
            changes = np.zeros(size + 1, np.int32)
            for found in repeated_anchors.between(part.base + base, part.base + base + size - 1):
                at = found["key"] - part.base - base
                rows = np.searchsorted(text.ends, at, "right")
                np.add.at(changes, np.maximum(at + method.anchor_size - method.length, text.starts[rows]), np.int32(1))
                np.add.at(changes, np.minimum(at, text.ends[rows] - method.length) + 1, np.int32(-1))
            wanted = np.cumsum(changes, out=changes)
            for first in range(0, size, _WINDOWS_AT_ONCE):
                starts = first + np.flatnonzero(wanted[first : first + _WINDOWS_AT_ONCE])
                hashes = hash_strings(Strings(text.data, starts, starts + method.length))
                _add_keys(keys, {"key": hashes, "unit": starts}, documents, base)
                count += len(starts)
            base += size
    return count


def _salts_and_ranks(method: Method, judged: Judged) -> Records:
    columns = {}
    if rule := method.scope_rule:
        columns["salt"] = hash_strings(Strings.of(map(repr, rule.labels(judged))))
    elif method.scope == "source":
        columns["salt"] = np.full(len(judged.batch), hash_text(judged.batch.shard.source))
    if rule := method.keep_rule:
        columns["rank"] = _ordered(rule.numbers(judged))
    return columns


def _ordered(numbers: Array) -> Array:
    """Integers in the order of these floats, with missing ones last."""
    bits = (numbers + 0.0).view(np.int64)
    return np.where(np.isnan(numbers), LOWEST, np.where(bits < 0, LOWEST - bits, bits))


def _add_keys(writer: RunWriter, keys: Records, documents: Records, base: int) -> None:
    """Keys of different scopes are salted differently, so they never meet."""
    if "salt" in documents or "rank" in documents:
        rows = np.searchsorted(np.cumsum(documents["units"]), keys["unit"], "right")
        if "salt" in documents:
            keys = keys | {"key": rehash(keys["key"], documents["salt"][rows])}
        if "rank" in documents:
            keys = keys | {"rank": documents["rank"][rows]}
    narrow = base + documents["units"].sum() < 2**31
    if not narrow and base < 2**31:
        writer.flush()  # a run's columns have one type
    writer.add(keys | {"unit": keys["unit"].astype(np.int32 if narrow else np.int64, copy=False) + base})
