"""GPT-2's split pattern and byte-pair merges, for chunks that a tokenizer has not been asked about yet."""

import unicodedata
from typing import NamedTuple

import numpy as np

from dolmakit.kernels.hashing import K1
from dolmakit.kernels.native import Array, inline, kernel, table
from dolmakit.kernels.primitives import load8, shift_right, signed, times
from dolmakit.kernels.strings import Strings
from dolmakit.kernels.unicode import LAST_CLASSED, decode

ID_BITS = 21
OTHER, LETTER, NUMBER, SPACE, UNKNOWN = range(5)
_LONGEST = 4096  # merging is quadratic in a pre-token's bytes
_NO_MERGE = (1 << ID_BITS) - 1
_CONTRACTIONS = tuple((int.from_bytes(word, "little"), len(word)) for word in b"'s 't 're 've 'm 'll 'd".split())


class Merges(NamedTuple):
    byte_ids: Array  # -1 for a byte that has no token
    joined: Array  # [a, b]: whether any merge puts the byte b after the byte a
    slots: Array  # a hash table of (left << 2 * ID_BITS | right << ID_BITS | rank), or -1
    shift: int
    results: Array  # by rank
    single_digits: bool  # whether each numeral is split off first

    @classmethod
    def of(cls, byte_ids: Array, joined: Array, merges: Array, *, single_digits: bool) -> "Merges":
        """`merges` has a row of ids for each, in order: left, right and result."""
        bits = (2 * len(merges) + 1).bit_length()
        slots = np.full(1 << bits, -1, np.int64)
        made = cls(byte_ids, joined, slots, 64 - bits, merges[:, 2].astype(np.int32), single_digits)
        _fill(made, merges)
        return made

    def encode(self, text: Strings, dtype: np.dtype) -> tuple[Strings, Array]:
        """Each text's ids, and which texts it left to the library."""
        ids, unsure = Strings.blank(text.size, text.total, dtype), np.zeros(text.size, np.bool_)
        _encode(self, text, np.empty((2, _LONGEST + 1), np.int32), ids, unsure)
        return ids, unsure


@table
def _kinds() -> Array:
    """A character that this Python does not know may be a letter to the library. Emoji blocks hold only symbols."""
    kinds = np.zeros(LAST_CLASSED + 1, np.uint8)
    for code in range(len(kinds)):
        category = unicodedata.category(chr(code))
        if category == "Cn" and not 0x1F300 <= code <= 0x1FAFF:
            kinds[code] = UNKNOWN
        elif category[0] in "LNZ":
            kinds[code] = 1 + "LNZ".index(category[0])
    kinds[[9, 10, 11, 12, 13, 0x85]] = SPACE
    return kinds


@inline
def _kind_at(data: Array, at: int) -> tuple[int, int]:
    code, after = decode(data, at)
    return (signed(_kinds(code)) if code <= LAST_CLASSED else OTHER if code >= 0xE0000 else UNKNOWN), after


@inline
def _pre_token_end(data: Array, at: int, end: int, single_digits: bool) -> int:
    """By 's|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+, or -1 if unsure."""
    if data[at] == ord("'"):
        for word, size in _CONTRACTIONS:
            if at + size <= end and (load8(data, at) ^ word) << (64 - 8 * size) == 0:
                return at + size
    kind, after = _kind_at(data, at)
    if data[at] == 32 and after < end:
        following, further = _kind_at(data, after)
        if following != SPACE and not (single_digits and following == NUMBER):
            kind, after = following, further
    if kind == UNKNOWN:
        return -1
    last = at
    while after < end and not (single_digits and kind == NUMBER):
        following, further = _kind_at(data, after)
        if following != kind:
            # White space leaves its last character to what follows, unless that was split off already.
            return last if kind == SPACE and last > at and not (single_digits and following == NUMBER) else after
        last, after = after, further
    return after


@inline
def _slot_of(merges: Merges, left: int, right: int) -> int:
    pair = left << ID_BITS | right
    slot = shift_right(times(pair, K1), merges.shift)
    while merges.slots[np.uint64(slot)] >= 0 and merges.slots[np.uint64(slot)] >> ID_BITS != pair:
        slot = (slot + 1) & (len(merges.slots) - 1)
    return slot


@inline
def _rank(merges: Merges, left: int, right: int) -> int:
    return signed(merges.slots[np.uint64(_slot_of(merges, signed(left), signed(right)))]) & _NO_MERGE


@inline
def _merge(merges: Merges, work: Array, count: int) -> int:
    """Merge work[0, :count], always the leftmost pair of the lowest rank first. Gives how many ids are left."""
    for at in range(count - 1):
        work[1, at] = _rank(merges, work[0, at], work[0, at + 1])
    while True:
        best = _NO_MERGE << 32
        for at in range(count - 1):
            best = min(best, signed(work[1, at]) << 32 | at)
        if best >> 32 == _NO_MERGE:
            return count
        first, count = best & 0xFFFFFFFF, count - 1
        work[0, first] = merges.results[best >> 32]
        for at in range(first + 1, count):
            work[0, np.uint64(at)], work[1, np.uint64(at)] = work[0, np.uint64(at + 1)], work[1, np.uint64(at + 1)]
        for at in range(max(first - 1, 0), min(first + 1, count - 1)):
            work[1, at] = _rank(merges, work[0, at], work[0, at + 1])


@kernel
def _fill(merges: Merges, rows: Array) -> None:
    for rank in range(len(rows)):
        left, right = rows[rank, 0], rows[rank, 1]
        merges.slots[_slot_of(merges, left, right)] = (left << ID_BITS | right) << ID_BITS | rank


@kernel
def _encode(merges: Merges, text: Strings, work: Array, out: Strings, unsure: Array) -> None:
    to = 0
    for row in range(len(text.starts)):
        out.starts[row] = to
        at, end = text.starts[row], text.ends[row]
        while at < end and not unsure[row]:
            stop = _pre_token_end(text.data, at, end, merges.single_digits)
            count, sure = 0, stop > 0
            while sure and at < stop:
                byte = text.data[np.uint64(at)]
                work[0, np.uint64(count)] = merges.byte_ids[byte]
                sure = merges.byte_ids[byte] >= 0 and count < _LONGEST
                at, count = at + 1, count + 1
                # Where no merge joins two bytes, the sides are merged apart, which keeps long runs cheap.
                if sure and (at == stop or not merges.joined[byte, text.data[np.uint64(at)]]):
                    for index in range(_merge(merges, work, count)):
                        out.data[np.uint64(to)] = work[0, index]
                        to += 1
                    count = 0
            if not sure:
                unsure[row], to = True, out.starts[row]
        out.ends[row] = to
