"""Parquet rows as JSON lines, so that one reader serves both."""

import io
from collections.abc import Iterator
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from dolmakit.errors import DolmakitError

_BLOCK_BYTES = 2 << 20


class ParquetLines(io.RawIOBase):
    def __init__(self, path: str, stored: IO[bytes]) -> None:
        self._blocks = _blocks(path, stored)
        self._block = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        self._block = self._block or memoryview(next(self._blocks, b""))
        size = min(len(target), len(self._block))
        target[:size], self._block = self._block[:size], self._block[size:]
        return size


def _blocks(path: str, stored: IO[bytes]) -> Iterator[bytes]:
    encoder = msgspec.json.Encoder(enc_hook=str)
    row = 0
    try:
        file = pq.ParquetFile(stored, buffer_size=1 << 20, pre_buffer=False)
        for group in range(file.num_row_groups):
            about = file.metadata.row_group(group)
            rows = min(max(_BLOCK_BYTES * about.num_rows // max(about.total_byte_size, 1), 1), 1024)
            for batch in file.iter_batches(rows, row_groups=[group], use_threads=False):
                if batch.num_rows:
                    yield encoder.encode_lines(_in_microseconds(batch).to_pylist())
                row += batch.num_rows
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DolmakitError(f"{path}, row {row + 1}: not a whole, valid Parquet file ({error})") from None


def _in_microseconds(batch: Any) -> Any:
    """Pandas writes times in nanoseconds, which Python's datetime cannot hold."""
    for index, field in enumerate(batch.schema):
        if pa.types.is_timestamp(field.type) and field.type.unit == "ns":
            column = batch.column(index).cast(pa.timestamp("us", field.type.tz), safe=False)
            batch = batch.set_column(index, field.name, column)
    return batch
