"""The one writer of token files. The ids are the same bytes in every format; only the files beside them differ."""

import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from dolmakit.data.compression import CODECS
from dolmakit.data.digests import Digests, create_digested
from dolmakit.kernels.json_spans import integers
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings, join, offsets_of

VERSION = 1
METADATA = "metadata.json"
INDEX = ".csv.gz"
# What would split a line or a field for some reader, or start a formula in a spreadsheet.
_UNSAFE = re.compile('[%,"\x00-\x1f\x7f\x85\u2028\u2029]|^[=+@-]')


class Format(NamedTuple):
    ids: str
    mask: str
    others: tuple[str, ...] = ()

    def suffixes(self, *, masked: bool) -> list[str]:
        return [self.ids, INDEX, *self.others, *([self.mask] if masked else [])]


FORMATS = {
    "olmo": Format(".npy", ".mask"),
    "megatron": Format(".bin", ".mask", (".idx",)),
    "nanotron": Format(".ds", ".ds.loss", (".ds.index", ".ds.metadata")),
}


def index_entries(ids: Strings, path: str, lines: Array) -> Strings:
    """The end of each document's line in the index: its id, source path and line, percent-encoded where need be."""
    if re.search(rb"[^\w./: -]", ids.joined().tobytes()) or (ids.data[ids.starts] == ord("-")).any():
        ids = Strings.of(map(_escaped, ids.decoded()))
    return join([b",", ids, f",{_escaped(path)},".encode(errors="replace"), integers(lines), b"\n"])


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), text)


class TokenWriter:
    def __init__(self, streams: dict[str, Any], layout: Format, dtype: str) -> None:
        self._streams, self._layout, self._dtype = streams, layout, np.dtype(dtype).newbyteorder("<")
        self.sequence_lengths: list[Array] = []
        self.tokens = 0

    def write(
        self, ids: Array, mask: Array | None, sequence_lengths: Array, entries: tuple[Array, Array, Strings]
    ) -> None:
        """`entries` are the starts and ends in `ids` of documents, and their `index_entries`."""
        starts, ends, rest = entries
        lines = join([integers(starts + self.tokens), b",", integers(ends + self.tokens), rest]).joined()
        self._streams[self._layout.ids].write(ids.astype(self._dtype, copy=False))
        self._streams[INDEX].write(CODECS[".gz"].compress(lines))
        if mask is not None:
            self._streams[self._layout.mask].write(mask)
        self.sequence_lengths.append(sequence_lengths.astype(np.int32))
        self.tokens += len(ids)


@contextmanager
def write_tokens(
    stem: str, format: str, about: tuple[str, str], digests: Digests, *, masked: bool
) -> Iterator[TokenWriter]:
    """`about` is the tokenizer's name and the type of an id."""
    title, width = about[0], np.dtype(about[1]).itemsize
    with ExitStack() as stack:
        suffixes = FORMATS[format].suffixes(masked=masked)
        streams = {suffix: stack.enter_context(create_digested(stem + suffix, digests)) for suffix in suffixes}
        writer = TokenWriter(streams, FORMATS[format], about[1])
        yield writer
        lengths = np.concatenate(writer.sequence_lengths)
        offsets = offsets_of(lengths).astype("<i8")
        if format == "megatron":  # it has no uint32, but no vocabulary reaches the sign bit of its int32
            header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8 if width == 2 else 4, len(lengths), len(offsets))
            for part in (header, lengths.astype("<i4"), offsets[:-1] * width, np.arange(len(offsets), dtype="<i8")):
                streams[".idx"].write(part)
        elif format == "nanotron":
            streams[".ds.index"].write(offsets[1:])
            streams[".ds.metadata"].write(f"{title}|{width}\n{writer.tokens}\n{_in_si(writer.tokens)}".encode())


def _in_si(count: int) -> str:
    power = (len(str(count)) - 1) // 3
    return f"{count / 1000**power:.3g} {['', 'k', 'M', 'G', 'T'][power]}T"
