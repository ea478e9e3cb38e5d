"""Remember a tokenizer's answers for chunks of text, each some white space and the word after it."""

from typing import NamedTuple

import numpy as np

from dolmakit.kernels.hashing import K3, combine, hash_bytes
from dolmakit.kernels.native import Array, inline, kernel
from dolmakit.kernels.primitives import copy, load8, low_bits, prefetch, signed, store8
from dolmakit.kernels.strings import Strings

LOW, HIGH, IDS = range(3)  # a slot: the key, and its ids as start << 32 | count
_AHEAD = 16


class Chunks(NamedTuple):
    """Text t has chunks offsets[t] to offsets[t + 1]."""

    offsets: Array
    edges: Array  # two columns
    keys: Array  # three columns: a key of two words, and its hash; later, the slot

    def strings(self, data: Array, chosen: Array) -> Strings:
        return Strings.between(data, self.edges[chosen])


def split_chunks(text: Strings, words: tuple[Array, Array], *, at_newlines: bool) -> Chunks:
    """Cut after each word that a space follows, or a newline too."""
    room = len(words[1]) + text.size
    chunks = Chunks(np.empty(text.size + 1, np.int64), np.empty((room, 2), np.int32), np.empty((room, 3), np.int64))
    count = _split(text, words, 10 if at_newlines else 32, chunks)
    return Chunks(chunks.offsets, chunks.edges[:count], chunks.keys[:count])


@inline
def _add(data: Array, start: int, end: int, chunks: Chunks, count: int) -> None:
    """A short chunk is its own key. A long one's is 128 bits of hash, marked so that it is no short one's."""
    size = end - start
    if size < 16:
        low = load8(data, start) & low_bits(8 * size)
        high = load8(data, start + 8) & low_bits(8 * max(size - 8, 0)) | size << 56
    else:
        low, high = hash_bytes(data, start, end, 0), hash_bytes(data, start, end, K3) | 1 << 62
    row = np.uint64(count)
    chunks.edges[row, 0], chunks.edges[row, 1] = start, end
    chunks.keys[row, 0], chunks.keys[row, 1], chunks.keys[row, 2] = low, high, combine(low, high)


@kernel
def _split(text: Strings, words: tuple[Array, Array], other_cut: int, chunks: Chunks) -> int:
    (offsets, edges), count = words, 0
    for row in range(len(text.starts)):
        chunks.offsets[row] = count
        start, end = text.starts[row], text.ends[row]
        for word in range(offsets[row], offsets[row + 1] + 1):
            cut = signed(edges[np.uint64(word), 1]) if word < offsets[row + 1] else end
            byte = text.data[np.uint64(cut)]
            if cut > start and ((byte == 32) | (byte == other_cut) | (cut == end)):
                _add(text.data, start, cut, chunks, count)
                start, count = cut, count + 1
    chunks.offsets[len(text.starts)] = count
    return count


@kernel
def find_slots(slots: Array, keys: Array, new: Array) -> int:
    """Give every chunk a slot, and list those whose key is new. The table must have room for all."""
    mask, count = len(slots) - 1, 0
    for row in range(len(keys)):
        prefetch(slots, 3 * (keys[np.uint64(min(row + _AHEAD, len(keys) - 1)), 2] & mask))
        low, high, slot = keys[row, 0], keys[row, 1], np.uint64(keys[row, 2] & mask)
        while (slots[slot, LOW] != low) | (slots[slot, HIGH] != high):
            if not slots[slot, HIGH]:
                slots[slot, LOW], slots[slot, HIGH], new[count] = low, high, row
                count += 1
                break
            slot = np.uint64((signed(slot) + 1) & mask)
        keys[row, 2] = slot
    return count


@kernel
def gather_ids(slots: Array, known: Array, chunks: Chunks, out: Strings) -> None:
    to, last = 0, len(chunks.keys) - 1
    for row in range(len(out.starts)):
        out.starts[row] = to
        for chunk in range(chunks.offsets[row], chunks.offsets[row + 1]):
            prefetch(slots, 3 * chunks.keys[np.uint64(min(chunk + 2 * _AHEAD, last)), 2] + IDS)
            prefetch(known, slots[np.uint64(chunks.keys[np.uint64(min(chunk + _AHEAD, last)), 2]), IDS] >> 32)
            ids = slots[np.uint64(chunks.keys[np.uint64(chunk), 2]), IDS]
            start, count = ids >> 32, ids & 0xFFFFFFFF
            if count * known.itemsize <= 8:
                store8(out.data, to, load8(known, start))
            else:
                copy(out.data, to, known, start, count)
            to += count
        out.ends[row] = to
