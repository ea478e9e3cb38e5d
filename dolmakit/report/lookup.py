"""Find one document of a run, and read only its own lines."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from dolmakit.data import storage
from dolmakit.data.attributes import Rows
from dolmakit.data.batch import Batch
from dolmakit.data.lines import Block, open_lines
from dolmakit.data.reader import parse_batch, read_batches
from dolmakit.errors import DolmakitError
from dolmakit.kernels.hashing import hash_strings, hash_text
from dolmakit.kernels.native import Array
from dolmakit.report.record import Copy, Record, notes_folder
from dolmakit.rules.rule import Rule
from dolmakit.stages.notes.taker import ids_file
from dolmakit.stages.sources import Judged, View

THREADS = 8  # they wait for storage, or decompress without the interpreter
_CHUNK = 1 << 24


class Found(NamedTuple):
    source: str
    file: str
    line: int
    row: int  # among the shard's readable documents


class Finder:
    def __init__(self, output: str, record: Record) -> None:
        self._output, self._record = output, record
        self._views: dict[str, dict[str, View]] = {}

    def view(self, source: str, file: str) -> View:
        if source not in self._views:
            self._views[source] = self._record.views(self._output, source)
        if file not in self._views[source]:
            raise DolmakitError(f"{source}/{file} has changed or moved since the run; run the recipe again")
        return self._views[source][file]

    def by_id(self, id: str) -> list[Found]:
        shards = [(source, file) for source, own in self._record.sources.items() for file in own.shards]
        hashed = hash_text(id)

        def search(some: list[tuple[str, str]]) -> list[Found]:
            return [found for shard in some for found in self._search(*shard, 0, hashed)]

        with ThreadPoolExecutor(THREADS) as threads:
            size = -(-len(shards) // THREADS)
            lists = threads.map(search, [shards[at : at + size] for at in range(0, len(shards), size)])
            return [found for own in lists for found in own]

    def by_place(self, copy: Copy) -> list[Found]:
        source, file, line = copy
        known = source in self._record.sources and file in self._record.sources[source].shards
        return list(self._search(source, file, 1, line)) if known else []

    def _search(self, source: str, file: str, column: int, value: int) -> Iterator[Found]:
        first = 0
        for table in self._index(source, file):
            for row in np.flatnonzero(table[:, column] == value).tolist():
                yield Found(source, file, int(table[row, 1]), first + row)
            first += len(table)

    def _index(self, source: str, file: str) -> Iterator[Array]:
        """Rows of an id's hash and its line. A run that only tags has no pass in which to note them."""
        path = ids_file(notes_folder(self._output), self._record.sources[source].shard(source, file))
        if storage.stamp(path):
            yield from (chunk.reshape(-1, 2) for chunk in integers_in(path))
        else:
            for batch in read_batches(self.view(source, file).shard):
                yield np.stack([hash_strings(batch.ids), batch.line_numbers], 1)

    def read(self, found: Found, rules: Iterable[Rule]) -> tuple[Judged, dict[str, Any]]:
        """The document as a batch of one, and all of its attributes."""
        view = self.view(found.source, found.file)
        keys = view.wanted_keys(view.names(rules))
        paths = {name: view.attribute_path(name) for name in (*view.given, *view.sets)}
        with ThreadPoolExecutor(THREADS) as threads:
            reading = {name: threads.submit(_attribute_row, path, found.row) for name, path in paths.items()}
            batch = _document(view, found.line)
            rows = {name: Rows(paths[name], block.result(), keys.get(name, [])) for name, block in reading.items()}
        attributes: dict[str, Any] = {}
        for own in rows.values():
            own.check_ids(batch)
            attributes |= json.loads(bytes(own.objects.views()[0])) or {}
        return Judged(view, batch, rows), attributes


def integers_in(path: str) -> Iterator[Array]:
    with storage.open_file(path) as stream:
        while chunk := stream.read(_CHUNK):
            yield np.frombuffer(chunk, np.int64)


def _blocks(path: str) -> Iterator[tuple[int, Block]]:
    """Each with the position of its first line."""
    position = 0
    with open_lines(path) as lines:
        for block in lines.blocks():
            yield position, block
            position += block.records.size


def _attribute_row(path: str, row: int) -> Block:
    for position, (records, numbers) in _blocks(path):
        if row < position + records.size:
            own = slice(row - position, row - position + 1)
            return Block(records.take(own), numbers[own])
    raise DolmakitError(f"{path} has changed since the run; run the recipe again")


def _document(view: View, line: int) -> Batch:
    for position, (records, numbers) in _blocks(view.shard.path):
        if len(own := np.flatnonzero(numbers == line)):
            if len(batch := parse_batch(view.shard, records.take(own), numbers[own], position + own)[0]):
                return batch
            break
    raise DolmakitError(f"{view.shard.path} has changed since the run; run the recipe again")
