"""Documents, a few megabytes at a time."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dolmakit.data.layout import Shard
from dolmakit.data.spans import Spans
from dolmakit.kernels import json_read, unicode
from dolmakit.kernels.json_read import QUOTE, Path
from dolmakit.kernels.json_spans import integers
from dolmakit.kernels.native import Array
from dolmakit.kernels.segments import Lines, Words, split_lines, split_words
from dolmakit.kernels.strings import Strings, join, repeated

NULL = ord("n")
ID, TEXT, SOURCE = ("id",), ("text",), ("source",)


class Document:
    """One document, as a tagger sees it."""

    def __init__(self, id: str, text: str, source: str = "", record: bytes | memoryview = b"{}") -> None:
        self.id, self.text, self.source = id, text, source
        self._record = record

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The whole record."""
        return dict(json.loads(bytes(self._record)))

    @property
    def metadata(self) -> Any:
        """The record's `metadata`; an empty dict if it has none."""
        found = self.fields.get("metadata")
        return {} if found is None else found

    def __repr__(self) -> str:
        return f"Document(id={self.id!r}, text={self.text[:60]!r})"


@dataclass
class Batch:
    """Documents in columns. Whatever is derived from them is computed once, and shared by all who ask."""

    shard: Shard
    text: Strings  # valid UTF-8
    records: Strings  # the JSON lines as they were read
    line_numbers: Array  # in the shard, from 1
    positions: Array  # among the shard's records, from 0
    is_chat: Array
    places: dict[Path, Array]  # where fields lie in the records, as `json_read.parse` gives it

    @classmethod
    def of(cls, documents: Sequence[str | dict[str, Any]]) -> "Batch":
        """A batch of texts or records, for trying a tagger."""
        from dolmakit.data.reader import parse_batch

        lines = [json.dumps({"text": item} if isinstance(item, str) else item) + "\n" for item in documents]
        records, positions = Strings.of(lines), np.arange(len(lines))
        return parse_batch(Shard("text", "text"), records._replace(ends=records.ends - 1), positions + 1, positions)[0]

    def __len__(self) -> int:
        return self.text.size

    def __iter__(self) -> Iterator[Document]:
        sources = json_read.unescaped(self.source_json).decoded()
        return map(Document, self.ids.decoded(), self.texts, sources, self.records.views())

    def take(self, rows: Array) -> "Batch":
        """Only these documents, by mask or by index."""
        return replace(
            self,
            text=self.text.take(rows),
            records=self.records.take(rows),
            line_numbers=self.line_numbers[rows],
            positions=self.positions[rows],
            is_chat=self.is_chat[rows],
            places={path: np.ascontiguousarray(place[:, rows]) for path, place in self.places.items()},
        )

    @cached_property
    def texts(self) -> list[str]:
        return self.text.decoded()

    @cached_property
    def lengths(self) -> Array:
        """In code points."""
        return unicode.character_counts(self.text)

    @cached_property
    def words(self) -> Words:
        return split_words(self.text)

    @cached_property
    def lines(self) -> Lines:
        return split_lines(self.text)

    def spans(self, offsets: Array, starts: Array, ends: Array, scores: Array | float = 1.0) -> Spans:
        """Spans from byte ranges of `text.data`, grouped by document as `offsets` says and ascending within each."""
        first, last = unicode.to_characters(self.text, offsets, starts, ends)
        return Spans(offsets, first, last, np.full(len(first), scores, np.float64))

    @cached_property
    def ids(self) -> Strings:
        return json_read.unescaped(self.id_json)

    @cached_property
    def id_json(self) -> Strings:
        """Ids as JSON. A document without one is named after its shard and its position there."""
        found = self.json(self.shard.fields.id_path)
        if (missing := found.lengths == 0).any():
            prefix = json.dumps(self.shard.stem, ensure_ascii=False)[:-1].encode(errors="replace")
            made = join([prefix + b":", integers(self.positions + 1), b'"'])
            found = join([found, made.blanked(~missing)])
        return found

    @cached_property
    def source_json(self) -> Strings:
        """Each document's `source` as JSON; the name of the recipe's source if it has no such string."""
        found = self.json(SOURCE)
        if (missing := (found.lengths == 0) | (found.data[found.starts] != QUOTE)).any():
            default = repeated(json.dumps(self.shard.source).encode(), len(self))
            found = join([found.blanked(missing), default.blanked(~missing)])
        return found

    def place(self, path: Path) -> Array:
        if path not in self.places:
            # An empty path comes first and matches nothing, so that no field is unescaped for nothing.
            self.places[path] = json_read.parse(self.records, [(), path]).places[1]
        return self.places[path]

    def json(self, path: Path) -> Strings:
        """A field as it is written; empty where it is absent, null or NaN, which is pandas' null."""
        found = Strings(self.records.data, *self.place(path)[1:])
        return found.blanked(found.data[found.starts] | 32 == NULL)

    def strings(self, field: str | Path) -> Strings:
        """A field, such as "metadata.url", as text; empty where it is absent or null."""
        return json_read.unescaped(self.json(_path(field)))

    def values(self, field: str | Path) -> list[Any]:
        """A field, such as "metadata.year", as Python values; None where it is absent."""
        path = _path(field)
        if path == TEXT:
            return self.texts
        return decode_values(self.id_json if path == ID else self.source_json if path == SOURCE else self.json(path))

    def where(self, row: int | np.integer) -> str:
        """A document's place, for messages."""
        return f"{self.shard.path}, line {self.line_numbers[row]}"


def _path(field: str | Path) -> Path:
    return tuple(field.split(".")) if isinstance(field, str) else field


def decode_values(values: Strings) -> list[Any]:
    """JSON values, with None for the empty ones."""
    nulls = repeated(b"null", values.size).blanked(values.lengths > 0)
    return list(json.loads(b"[" + join([values, nulls, b","]).joined()[:-1].tobytes() + b"]"))
