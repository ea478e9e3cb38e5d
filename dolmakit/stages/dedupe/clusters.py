"""MinHash's own phases: check the candidate pairs, and join those that pass into clusters."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from dolmakit.data import storage
from dolmakit.data.runs import HIGHEST, Records, read_runs, write_runs
from dolmakit.kernels import union_find
from dolmakit.kernels.native import Array
from dolmakit.stages.dedupe.methods import MinHash
from dolmakit.stages.dedupe.parts import Part, Parts
from dolmakit.stages.regroup import Pile

_DOCUMENTS_AT_ONCE, _PAIRS_AT_ONCE = 1 << 16, 1 << 15


def similarities(parts: Parts, first: Array, second: Array) -> Array:
    """The share of minima that agree, which estimates the Jaccard similarity, for pairs of document numbers."""
    result = np.empty(len(first))
    order = np.argsort(second, kind="stable")  # so that each slice reads from few files
    for start in range(0, len(order), _PAIRS_AT_ONCE):
        pairs = order[start : start + _PAIRS_AT_ONCE]
        numbers, where = np.unique([first[pairs], second[pairs]], return_inverse=True)
        signatures = parts.documents(numbers, ["notes"])["notes"].joined().reshape(len(numbers), -1)
        result[pairs] = (signatures[where[0]] == signatures[where[1]]).mean(axis=1)
    return result


def verify_pairs(method: MinHash, parts: Parts, part: Part, candidates: Pile, path: str) -> int:
    """Write the candidate pairs of one shard's documents that reach the threshold."""
    count = 0
    with write_runs(path) as edges:
        for low in range(part.base, part.base + part.units, _DOCUMENTS_AT_ONCE):
            high = min(low + _DOCUMENTS_AT_ONCE, part.base + part.units) - 1
            packed = [(mail["key"] - low) << 46 | mail["other"] for mail in candidates.between(low, high)]
            pairs = np.unique(np.concatenate([np.zeros(0, np.int64), *packed]))
            one, other = (pairs >> 46) + low, pairs & (1 << 46) - 1
            close = similarities(parts, one, other) >= method.threshold
            if close.any():
                one, other = one[close], other[close]
                ranks = {"ranks": np.stack([_ranks(parts, one), _ranks(parts, other)], 1)} if method.keep_rule else {}
                edges.add({"pairs": np.stack([one, other], 1)} | ranks)
                count += len(one)
    return count


def _ranks(parts: Parts, numbers: Array) -> Array:
    distinct, where = np.unique(numbers, return_inverse=True)
    ranks = np.full(len(distinct), HIGHEST)  # an index's documents beat all new ones
    new = distinct >= next(part.base for part in parts.load() if not part.indexed)
    if new.any():
        ranks[new] = parts.documents(distinct[new], ["rank"])["rank"]
    return ranks[where]


def join_clusters(edge_files: Sequence[str], documents: int, memory: int, mail_path: str) -> None:
    """Mail each member of a cluster the copy that stays. The cost follows the number of edges."""
    with _zeros((documents, 2), memory // 2, mail_path) as nodes, write_runs(mail_path) as mail:
        for edges in _edges(edge_files):
            if "ranks" in edges:
                nodes[edges["pairs"], union_find.RANK] = edges["ranks"]
            union_find.link(nodes, *edges["pairs"].T.copy())
        for edges in _edges(edge_files):
            members = np.unique(edges["pairs"])
            kept = union_find.roots(nodes, members)
            mail.add({"key": members[kept != members], "other": kept[kept != members]})


def _edges(paths: Sequence[str]) -> Iterator[Records]:
    for path in paths:
        with read_runs(path) as reader:
            yield from reader.runs()


@contextmanager
def _zeros(shape: tuple[int, int], memory: int, beside: str) -> Iterator[Array]:
    """In memory if it fits, or else in a sparse file."""
    if 8 * shape[0] * shape[1] <= memory:
        yield np.zeros(shape, np.int64)
    else:
        with tempfile.TemporaryFile(dir=None if storage.is_url(beside) else os.path.dirname(beside)) as file:
            yield np.asarray(np.memmap(file, np.int64, "w+", shape=shape))
