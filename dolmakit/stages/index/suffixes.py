"""Sort the suffixes of one shard."""

import os

import numpy as np

from dolmakit.data import progress, storage
from dolmakit.errors import DolmakitError
from dolmakit.kernels.native import Array
from dolmakit.stages.index.layout import ROW_BYTES, Shard
from dolmakit.tokens.reader import TokenFile

_CHUNK = 1 << 18


def bytes_to_sort(vocabulary_size: int) -> int:
    """The memory that a token may take while it is sorted: its code, and an int32 for each byte of that."""
    return 5 * _code_bytes(2 * vocabulary_size + 1)


def _code_bytes(symbols: int) -> int:
    return max(((symbols - 1).bit_length() + 7) // 8, 1)


def write_suffixes(file: TokenFile, shard: Shard, vocabulary_size: int, catalog: tuple[str, int], path: str) -> None:
    """`catalog` is the path of the file's catalog, and where its rows start."""
    os.environ["OMP_NUM_THREADS"] = "1"  # read when the library loads; the workers are the parallelism
    from pydivsufsort import divsufsort

    with storage.open_file(catalog[0]) as stream:
        stream.seek(catalog[1] + shard.first * ROW_BYTES)
        rows = np.frombuffer(stream.read((shard.last - shard.first) * ROW_BYTES), "<i8").reshape(-1, 3)
    codes, marks = _spell(file, shard, vocabulary_size, rows[:, 0] - shard.start, rows[:, 1] - shard.start)
    length, width = codes.shape
    order, padding = divsufsort(codes.ravel()), length - shard.suffixes
    with storage.create(path) as stream:
        for at in range(0, len(order), _CHUNK):
            positions = (chunk := order[at : at + _CHUNK]) // width
            positions = np.compress(positions * width == chunk, positions)  # the others start inside a token
            positions, padding = positions[padding:], max(padding - len(positions), 0)
            stream.write(_columns(positions.astype("<u4"), slice(shard.suffix_bytes)).tobytes())
        stream.write(marks.tobytes() + b"\0")
    progress.advance(length * file.dtype.itemsize, length * file.dtype.itemsize)


def _spell(file: TokenFile, shard: Shard, vocabulary_size: int, starts: Array, ends: Array) -> tuple[Array, Array]:
    """The tokens as bytes that sort as suffixes should, a row each; and a bit for each, set if it ends a document.

    The sorter takes bytes, and its time and memory grow with their number. So a document's end is no separator but a
    lower twin of its last token, and only the symbols that occur get a code: as a rule two bytes hold them.
    """
    symbols = file.read(shard.start, shard.end).astype(np.uint32)
    if len(symbols) != shard.end - shard.start or symbols.max() >= vocabulary_size:
        raise DolmakitError(f"{file.path} does not fit its metadata.json; write the tokens again")
    symbols += 1
    symbols *= 2
    symbols[ends - 1] -= 1
    for gap in np.flatnonzero(starts[1:] > ends[:-1]):
        symbols[ends[gap] : starts[gap + 1]] = 0  # padding sorts first, where it is cut off
    chunks = [slice(at, at + _CHUNK) for at in range(0, len(symbols), _CHUNK)]
    present = np.zeros(2 * vocabulary_size + 1, np.bool_)
    for chunk in chunks:
        present[symbols[chunk]] = True
    table = _columns((np.cumsum(present) - 1).astype(">u4"), slice(4 - _code_bytes(int(present.sum())), 4))
    codes = np.empty((len(symbols), table.shape[1]), np.uint8)
    for chunk in chunks:
        codes[chunk] = table.take(symbols[chunk], axis=0)
    last = np.zeros(len(symbols), np.bool_)
    last[ends - 1] = True
    return codes, np.packbits(last, bitorder="little")


def _columns(numbers: Array, columns: slice) -> Array:
    return np.ascontiguousarray(numbers.view(np.uint8).reshape(-1, 4)[:, columns])
