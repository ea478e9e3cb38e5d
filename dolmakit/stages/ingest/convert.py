"""The first pass: any input becomes checked JSON lines with an `id` and a `text`, in compressed frames."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from dolmakit.data import compression, storage
from dolmakit.data.batch import ID, TEXT, Batch
from dolmakit.data.content import Record
from dolmakit.data.layout import Fields, Shard
from dolmakit.data.lines import BATCH_BYTES, BATCH_ROWS, MAX_LINE
from dolmakit.data.reader import Rejected, parse_batch, read_batches
from dolmakit.data.tables import read_table
from dolmakit.errors import DolmakitError
from dolmakit.kernels.json_read import QUOTE
from dolmakit.kernels.strings import Strings, join, repeated
from dolmakit.stages.ingest import arrays, pages
from dolmakit.stages.ingest.inputs import IngestSettings, Input

CODEC = compression.CODECS[".zst"]
_READERS: dict[str, Callable[[Shard, IngestSettings], Iterator[Record | Rejected | str]]] = {
    "json": arrays.read_values,
    "csv": lambda shard, settings: read_table(shard, quotes=settings.quotes),
    "text": pages.read_text_file,
    "html": pages.read_html_file,
    "warc": pages.read_warc,
}


def convert(inputs: Sequence[Input], settings: IngestSettings, part: str, rejects: str) -> dict[str, Any]:
    """Gives the counts, and the stored and plain size of each frame in `part`. Frames hold whole lines."""
    with storage.create(part, durable=False) as stream, storage.create(rejects, durable=False) as aside:
        converter = _Converter(settings, stream, aside)
        for item in inputs:
            converter.add(item)
        converter.flush()
    return converter.result


class _Converter:
    def __init__(self, settings: IngestSettings, stream: IO[bytes], aside: IO[bytes]) -> None:
        self.result: dict[str, Any] = {
            "documents": 0,
            "rejected": 0,
            "with_id": 0,
            "passed_over": Counter(),
            "frames": [],
        }
        self._settings, self._stream, self._aside = settings, stream, aside
        self._pending = bytearray()

    def add(self, item: Input) -> None:
        shard = item.shard
        if item.format == "json" and arrays.is_json_lines(shard):
            for batch in read_batches(shard, [ID, TEXT], lambda line: self._reject(shard, line)):
                self._write_batch(batch)
            return
        if item.format in ("json", "csv"):
            self._add_records(shard, self._records(item))
        else:  # made here, and so in no need of checking
            for _, record in self._records(item):
                self._write(record.json + b"\n", 1)
        if storage.stamp(shard.path) != shard.stamp:
            raise storage.changed(shard.path)

    def flush(self) -> None:
        if self._pending:
            frame = CODEC.compress(self._pending)
            self._stream.write(frame)
            self.result["frames"].append((len(frame), len(self._pending)))
            self._pending = bytearray()

    def _records(self, item: Input) -> Iterator[tuple[int, Record]]:
        """With their positions, in which rejected ones count, so that mending a row changes no other id."""
        position = 0
        for found in _READERS[item.format](item.shard, self._settings):
            if isinstance(found, str):
                self.result["passed_over"][found] += 1
                continue
            if isinstance(found, Record) and len(found.json) > MAX_LINE:
                found = Rejected(found.line, pages.TOO_LONG, b"")
            if isinstance(found, Record):
                yield position, found
            elif item.shard.skip_bad_lines:
                self._reject(item.shard, found)
            else:
                where = f"{item.shard.path}, {'record' if item.format == 'warc' else 'line'} {found.line}"
                raise DolmakitError(f"{where}: {found.cause}. Mend it, or set such records aside with --on-error skip")
            position += 1

    def _add_records(self, shard: Shard, records: Iterator[tuple[int, Record]]) -> None:
        block, size = [], 0
        for position, record in records:
            block.append((position, *record))
            size += len(record.json)
            if size >= BATCH_BYTES or len(block) == BATCH_ROWS:
                self._add_block(shard, block)
                block, size = [], 0
        if block:
            self._add_block(shard, block)

    def _add_block(self, shard: Shard, block: list[tuple[int, int, bytes]]) -> None:
        positions, numbers, records = zip(*block, strict=True)
        lines = Strings.of(record + b"\n" for record in records)
        batch, rejected = parse_batch(
            shard, lines._replace(ends=lines.ends - 1), np.array(numbers), np.array(positions), [ID, TEXT]
        )
        for line in rejected:
            self._reject(shard, line)
        if len(batch):
            self._write_batch(batch)

    def _write_batch(self, batch: Batch) -> None:
        self.result["with_id"] += int(np.count_nonzero(batch.place(batch.shard.fields.id_path)[0]))
        self._write(_lines(batch), len(batch))

    def _write(self, lines: bytes | memoryview, count: int) -> None:
        self.result["documents"] += count
        self._pending += lines
        if len(self._pending) >= BATCH_BYTES // 2:
            self.flush()

    def _reject(self, shard: Shard, line: Rejected) -> None:
        self.result["rejected"] += 1
        self._aside.write(line.as_json(shard))


def _lines(batch: Batch) -> bytes | memoryview:
    """The records as they were written, but for the names `id` and `text`, and with every id a string."""
    fields, records = batch.shard.fields, batch.records
    moved = [usual for usual, own in ((ID, fields.id_path), (TEXT, fields.text_path)) if usual != own]
    plain = "." not in fields.id + fields.text and fields.id != fields.text and not (moved and batch.is_chat.any())
    if not plain or any(batch.place(usual).any() for usual in moved):
        return b"".join(map(_rewritten, batch, [fields] * len(batch), batch.is_chat))
    id_start, _, id_end = batch.place(fields.id_path)
    absent, bare = id_start == 0, batch.id_json.data[batch.id_json.starts] != QUOTE
    quotes, commas = repeated(b'"', len(batch)).blanked(~bare), repeated(b",", len(batch)).blanked(~absent)
    edges = (np.where(absent, records.starts + 1, edge) for edge in (id_start, id_end))
    cuts = [(*edges, join([b'"id":', quotes, batch.id_json, quotes, commas]))]
    if TEXT in moved:
        cuts.append((*batch.place(fields.text_path)[:2], repeated(b'"text":', len(batch))))
    return join([*_spliced(records, cuts), b"\n"]).joined().data


def _spliced(records: Strings, cuts: Sequence[tuple[Any, ...]]) -> Iterator[Strings]:
    """The columns that make up the records once each cut, a start, an end and what goes there, is applied."""
    starts, ends, new = zip(*cuts, strict=True)
    at, rows, replacements = records.starts, np.arange(records.size), Strings.chain(new)
    for cut in np.argsort(starts, axis=0, kind="stable"):
        yield Strings(records.data, at, np.choose(cut, starts))
        yield replacements.take(cut * records.size + rows)
        at = np.choose(cut, ends)
    yield Strings(records.data, at, records.ends)


def _rewritten(document: Any, fields: Fields, is_chat: bool) -> bytes:
    record, first = document.fields, {"id": document.id}
    _remove(record, fields.id_path)
    if not is_chat:
        _remove(record, fields.text_path)
        first["text"] = document.text
    rest = {f"original_{key}" if key in first else key: value for key, value in record.items()}
    return json.dumps(first | rest, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"


def _remove(record: dict[str, Any], path: tuple[str, ...]) -> None:
    """Take a field out, and the objects that this leaves empty."""
    inner = record.get(path[0])
    if len(path) > 1 and isinstance(inner, dict):
        _remove(inner, path[1:])
    if len(path) == 1 or inner == {}:
        record.pop(path[0], None)
