"""For the report: how large the clusters are, which sources overlap, and some pairs to show."""

import heapq
from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from dolmakit.data import storage
from dolmakit.data.runs import read_runs
from dolmakit.kernels.hashing import fractions, rehash
from dolmakit.stages.dedupe.parts import Parts

_CLUSTERS, _PAIRS = 1 << 20, 3


def summary_file(notes: str, name: str) -> str:
    return f"{notes}/clusters/{name}"


def summarize(parts: Parts, member_files: Sequence[tuple[int, str]], path: str) -> None:
    """Beyond a million clusters, sizes are counted in a `share` of them, chosen by hash."""
    listed = parts.load()
    names = [f"{part.source} (index)" if part.indexed else part.source for part in listed]
    overlap, pairs = Counter[tuple[str, str]](), list[tuple[float, int, int, int, int, float]]()
    share, held, size = 1.0, [(np.zeros(0), np.zeros(0))], 0
    for number, member_file in member_files:
        with read_runs(member_file) as reader:
            for found in reader.runs():
                for kept, count in zip(*np.unique(found["kept_part"], return_counts=True), strict=True):
                    overlap[names[number], names[kept]] += int(count)
                keys = fractions(rehash(found["kept_line"], found["kept_part"]))
                held.append((keys[keys < share], np.ones(np.count_nonzero(keys < share))))
                if (size := size + len(keys)) > 4 * _CLUSTERS:
                    distinct, removed = _added(held)
                    share = distinct[_CLUSTERS] if len(distinct) > _CLUSTERS else share
                    held, size = [(distinct[:_CLUSTERS], removed[:_CLUSTERS])], 0
                for row in np.unique(keys, return_index=True)[1][:_PAIRS].tolist():
                    kept, key = int(found["kept_part"][row]), float(keys[row])
                    if not listed[kept].indexed and all(key != pair[0] for pair in pairs):
                        lines = int(found["line"][row]), int(found["kept_line"][row])
                        pair = key, number, lines[0], kept, lines[1], float(found["similarity"][row])
                        pairs = heapq.nsmallest(_PAIRS, [*pairs, pair])
    sizes, counts = np.unique(_added(held)[1] + 1, return_counts=True)
    summary = {
        "sizes": [[int(size), round(int(count) / share)] for size, count in zip(sizes, counts, strict=True)],
        "estimated": bool(share < 1),
        "overlap": [[*sources, count] for sources, count in overlap.items()],
        "pairs": [
            [[listed[own].source, listed[own].file, line], [listed[kept].source, listed[kept].file, kept_line], alike]
            for _, own, line, kept, kept_line, alike in pairs
        ],
    }
    storage.write_bytes(path, msgspec.msgpack.encode(summary))


def _added(held: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    keys, counts = map(np.concatenate, zip(*held, strict=True))
    distinct, where = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(where, counts)
