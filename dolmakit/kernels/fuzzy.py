"""Find known texts in documents despite small edits: exact seeds point at a place, and edit distance decides."""

from typing import NamedTuple

import numpy as np

from dolmakit.kernels.hashing import K0, K1
from dolmakit.kernels.native import Array, inline, kernel
from dolmakit.kernels.primitives import load8, shift_right, times
from dolmakit.kernels.strings import Strings, offsets_of

SEED = 12  # bytes
_FILTER_BITS = 24


class SeedIndex(NamedTuple):
    """The seeds of many patterns, sorted by hash."""

    present: Array  # a bit for each value of a hash's top bits
    buckets: Array  # where each value of the top `bucket_bits` starts
    bucket_bits: int
    hashes: Array
    patterns: Array
    positions: Array  # in the pattern
    needed: Array  # for each pattern, the hits that make a place worth checking
    reach: Array  # and how far their implied starts may drift

    @classmethod
    def of(cls, hashes: Array, patterns: Array, positions: Array, needed: Array, reach: Array) -> "SeedIndex":
        order = np.argsort(hashes, kind="stable")
        hashes, bits = hashes[order], len(hashes).bit_length()
        present = np.zeros(1 << _FILTER_BITS, np.bool_)
        present[hashes >> 63 - _FILTER_BITS] = True
        buckets = offsets_of(np.bincount(hashes >> 63 - bits, minlength=1 << bits))
        packed = np.packbits(present, bitorder="little")
        return cls(packed, buckets, bits, hashes, patterns[order], positions[order], needed, reach)

    def candidates(self, text: Strings) -> Array:
        """Rows of (text, pattern, about where it would start in `text.data`)."""
        found, state = np.empty((256, 3), np.int64), np.empty((len(self.needed), 3), np.int64)
        while True:
            state[:] = -1
            count = _candidates(self, text, state, found)
            if count <= len(found):
                return found[:count]
            found = np.empty((count, 3), np.int64)


def seed_hashes(data: Array, positions: Array) -> Array:
    hashes = np.empty(len(positions), np.int64)
    _seed_hashes(data, positions, hashes)
    return hashes


def best_match(pattern: Array, text: Array, most_edits: int) -> tuple[int, int, int] | None:
    """The edit distance, start and end of the stretch of `text` closest to `pattern`, if within `most_edits`."""
    if (at := text.tobytes().find(pattern.tobytes())) >= 0:
        return 0, at, at + len(pattern)
    best = np.array([most_edits + 1, 0, 0])
    _best_match(pattern, text, np.empty((len(pattern) + 1, 2), np.int64), best)
    return (int(best[0]), int(best[1]), int(best[2])) if best[0] <= most_edits else None


@inline
def _seed_hash(data: Array, at: int) -> int:
    return shift_right(times(load8(data, at), K0) ^ times(shift_right(load8(data, at + SEED - 8), 32), K1), 1)


@kernel
def _seed_hashes(data: Array, positions: Array, hashes: Array) -> None:
    for row in range(len(positions)):
        hashes[row] = _seed_hash(data, positions[row])


@kernel
def _candidates(index: SeedIndex, text: Strings, state: Array, found: Array) -> int:
    """`state` holds, for each pattern, the text, implied start and number of its latest hits."""
    count = 0
    for row in range(len(text.starts)):
        for at in range(text.starts[row], text.ends[row] - SEED + 1):
            seed = _seed_hash(text.data, at)
            bit = seed >> 63 - _FILTER_BITS
            if not index.present[np.uint64(bit >> 3)] >> (bit & 7) & 1:
                continue
            bucket = seed >> 63 - index.bucket_bits
            for entry in range(index.buckets[bucket], index.buckets[bucket + 1]):
                if index.hashes[entry] != seed:
                    continue
                pattern, start = index.patterns[entry], at - index.positions[entry]
                if state[pattern, 0] != row or abs(start - state[pattern, 1]) > index.reach[pattern]:
                    state[pattern, 0], state[pattern, 1], state[pattern, 2] = row, start, 0
                state[pattern, 2] += 1
                if state[pattern, 2] == index.needed[pattern]:
                    if count < len(found):
                        found[count, 0], found[count, 1], found[count, 2] = row, pattern, start
                    count += 1
    return count


@kernel
def _best_match(pattern: Array, text: Array, column: Array, best: Array) -> None:
    """Sellers' algorithm with Ukkonen's cut-off. A cell holds a distance and where its alignment starts."""
    size, limit = len(pattern), best[0] - 1
    for row in range(size + 1):
        column[row, 0], column[row, 1] = row, 0
    last = min(limit + 1, size)  # below this row all distances are over the limit
    for at in range(len(text)):
        diagonal, diagonal_start = 0, at
        column[0, 1] = at + 1
        for row in range(1, last + 1):
            cost, start = diagonal + (pattern[row - 1] != text[at]), diagonal_start
            diagonal, diagonal_start = column[row, 0], column[row, 1]
            if diagonal + 1 < cost:
                cost, start = diagonal + 1, diagonal_start
            if column[row - 1, 0] + 1 < cost:
                cost, start = column[row - 1, 0] + 1, column[row - 1, 1]
            column[row, 0], column[row, 1] = cost, start
        while column[last, 0] > limit:
            last -= 1
        if last < size:
            last += 1
            column[last, 0] = limit + 1
        elif column[size, 0] < best[0]:
            best[0], best[1], best[2] = column[size, 0], column[size, 1], at + 1
