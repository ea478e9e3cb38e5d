"""Text to the ids of a Hugging Face tokenizer. No special token is added, and one that a text spells stays text."""

import functools
from typing import Any

import numpy as np

from dolmakit.errors import DolmakitError
from dolmakit.kernels import chunks
from dolmakit.kernels.native import Array
from dolmakit.kernels.segments import word_edges
from dolmakit.kernels.strings import Strings, buffer, offsets_of
from dolmakit.kernels.unicode import stripped
from dolmakit.tokens.shortcuts import plain_merges, safe_cuts
from dolmakit.tokens.vocabulary import Specification, find_tokenizer

_SLOTS = 1 << 21
PLAIN: dict[str, Any] = {"add_special_tokens": False, "padding": None, "truncation": None}


@functools.cache
def encoder(name: str) -> "Encoder":
    """The encoder for a Hub name or a tokenizer.json, loaded once in each process."""
    return Encoder(str(find_tokenizer(name)[0]))


class Encoder:
    _slots: Array  # the chunks that it remembers
    _known: Array  # their ids
    _keys: int
    _used: int

    def __init__(self, file: str) -> None:
        self._file, self._specification = file, Specification.read(file)
        self._size = max(self._specification.ids.values()) + 1
        self.dtype = np.dtype(np.uint16 if self._size <= 1 << 16 else np.uint32)
        self._cuts, self._merges = safe_cuts(self._specification), plain_merges(self._specification)
        if self._cuts:
            self._forget(_SLOTS)

    @functools.cached_property
    def library(self) -> Any:
        import tokenizers

        tokenizers.set_max_threads(1)
        try:
            return tokenizers.Tokenizer.from_file(self._file).compile()
        except Exception as error:  # the library raises nothing more specific
            raise DolmakitError(f"cannot load the tokenizer {self._file}: {error}") from None

    @functools.cached_property
    def _token_sizes(self) -> Array:
        """In a byte-level vocabulary, a character stands for a byte."""
        ids, sizes = self._specification.ids, np.zeros(self._size, np.int64)
        sizes[np.fromiter(ids.values(), np.int64)] = np.fromiter(map(len, ids), np.int64)
        for token in self._specification.added_tokens:
            sizes[token.id] = len(token.content.encode())
        return sizes

    def encode(self, text: Strings) -> Strings:
        """Each text's ids."""
        if not self._cuts:
            return self._ask(text)
        split = chunks.split_chunks(text, word_edges(text), at_newlines="\n" in self._cuts)
        count = len(split.keys)
        if self._keys + count > 0.8 * len(self._slots) or self._used > 16 * _SLOTS:
            self._forget(max(_SLOTS, 1 << (5 * count // 4).bit_length()))
        new = np.empty(count, np.int64)
        new = new[: chunks.find_slots(self._slots, split.keys, new)]
        pieces, self._keys = split.strings(text.data, new), self._keys + len(new)
        if self._merges:
            ids, left = self._merges.encode(pieces, self.dtype)
            self._remember(split.keys[new, 2], ids)
        else:
            # Chunks that start at a cut and end in a word can follow one another in one text, which is far quicker.
            words, first = stripped(pieces), text.data[pieces.starts]
            left = ((first != 32) & (first != ord(self._cuts[-1]))) | (words.ends != pieces.ends) | (words.lengths == 0)
            self._remember(split.keys[new[~left], 2], self._ask_joined(pieces.take(~left)))
        if left.any():
            self._remember(split.keys[new[left], 2], self._ask(pieces.take(left)))
        result = Strings.blank(text.size, text.total, self.dtype)
        chunks.gather_ids(self._slots, self._known, split, result)
        return result

    def encode_markup(self, text: str) -> Array:
        """The ids of a text in which special tokens count as such."""
        return self._ids(self.library.encode(text, **PLAIN))

    def decode(self, ids: Array) -> str:
        return self.library.decode(ids.tolist(), skip_special_tokens=False)

    def _ask(self, text: Strings) -> Strings:
        encodings = self.library.encode_batch(text.decoded(), encode_special_tokens=True, **PLAIN)
        data = np.concatenate([*map(self._ids, encodings), buffer(0, self.dtype)])
        return Strings.packed(data, np.fromiter(map(len, encodings), np.int64, len(encodings)))

    def _ask_joined(self, pieces: Strings) -> Strings:
        together = pieces.compact()
        ids = self._ask(Strings.packed(together.data, np.array([together.total])))
        covered = offsets_of(self._token_sizes[ids.data[: ids.total]])
        if covered[-1] != together.total:  # some byte has no token, so sizes cannot tell where a chunk ends
            return self._ask(pieces)
        edges = np.searchsorted(covered, offsets_of(pieces.lengths))
        return Strings(ids.data, edges[:-1], edges[1:])

    def _ids(self, encoding: Any) -> Array:
        return np.from_dlpack(encoding.ids_dlpack).astype(self.dtype)

    def _remember(self, slots: Array, ids: Strings) -> None:
        size = ids.total
        if self._used + size > len(self._known) - 8:
            self._known = np.concatenate([self._known[: self._used], buffer(self._used + 2 * size, self.dtype)])
        self._known[self._used : self._used + size] = ids.data[:size]
        self._slots[slots, chunks.IDS] = (self._used + ids.starts) << 32 | ids.lengths
        self._used += size

    def _forget(self, slots: int) -> None:
        self._slots, self._known = np.zeros((slots, 3), np.int64), buffer(4 * slots, self.dtype)
        self._used = self._keys = 0
