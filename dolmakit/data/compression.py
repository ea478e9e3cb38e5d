"""Compression by file name. Readers raise on a cut file; writers give the same bytes every time."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from dolmakit.data import storage

Bytes = Any  # anything with the buffer protocol


class Codec(NamedTuple):
    magic: bytes
    reader: Callable[[IO[bytes]], IO[bytes]]
    compress: Callable[[Bytes], bytes]  # gives one frame; frames may follow one another


def _read_zstd(stream: IO[bytes]) -> Any:
    # Not zstandard's reader, which takes a cut file for a whole one.
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.ZstdFile(stream, options={zstd.DecompressionParameter.window_log_max: 31})


def _write_zstd(content: Bytes) -> bytes:
    import zstandard

    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(content)


def _read_gzip(stream: IO[bytes]) -> Any:
    from isal import igzip

    return igzip.IGzipFile(fileobj=stream, mode="rb")


def _write_gzip(content: Bytes) -> bytes:
    from isal import igzip

    return bytes(igzip.compress(content, mtime=0))


def _standard(magic: bytes, module: str, **options: int) -> Codec:
    return Codec(
        magic,
        lambda stream: __import__(module).open(stream),
        lambda content: __import__(module).compress(content, **options),
    )


PLAIN = Codec(b"", lambda stream: stream, lambda content: content)
_ZSTD = Codec(b"\x28\xb5\x2f\xfd", _read_zstd, _write_zstd)
CODECS = {
    ".zst": _ZSTD,
    ".zstd": _ZSTD,
    ".gz": Codec(b"\x1f\x8b", _read_gzip, _write_gzip),
    ".bz2": _standard(b"BZh", "bz2"),
    ".xz": _standard(b"\xfd7zXZ", "lzma", preset=0),
}


def split_suffix(path: str) -> tuple[str, str]:
    """The path without its compression suffix, and that suffix in lower case (empty if there is none)."""
    suffix = next((suffix for suffix in CODECS if path.lower().endswith(suffix)), "")
    return path[: len(path) - len(suffix)], suffix


def codec_of(path: str) -> Codec:
    return CODECS.get(split_suffix(path)[1], PLAIN)


@contextmanager
def writer(path: str) -> Iterator[Callable[[Bytes], None]]:
    """Write a file atomically, a frame for each call."""
    compress = codec_of(path).compress
    written = False

    def write(content: Bytes) -> None:
        nonlocal written
        written = True
        stream.write(compress(content))

    with storage.create(path) as stream:
        yield write
        if not written:
            write(b"")
