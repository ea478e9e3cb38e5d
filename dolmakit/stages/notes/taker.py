"""Take a shard's notes as its batches pass: an index of ids and, in some shards, sketches and seeded samples.

Each file is named after all that it depends on, so one that is there is fresh, whichever stage wrote it.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from dolmakit.data import storage
from dolmakit.data.layout import Shard
from dolmakit.data.lines import open_lines
from dolmakit.errors import DolmakitError
from dolmakit.kernels import json_read
from dolmakit.kernels.hashing import fractions, hash_strings, hash_text, rehash
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings, join
from dolmakit.rules.edits import Edit
from dolmakit.rules.rule import Rule
from dolmakit.stages.notes.excerpts import excerpt, masks_of
from dolmakit.stages.notes.sketch import Sketch
from dolmakit.stages.notes.table import cells_of, keys_of

if TYPE_CHECKING:
    from dolmakit.stages.sources import Judged, View
    from dolmakit.stages.tally import Survivors

EXCERPT, CONTEXT, WHOLE = 420, 100, 100_000  # characters
PER_RULE = 2
FIELDS = {
    "url": (("metadata", "url"), ("url",)),
    "language": (("metadata", "language"), ("metadata", "lang"), ("language",), ("lang",)),
}
ANY = ""  # the stratum of all documents; the others are named after rules


@dataclass(frozen=True)
class Order:
    """What to note in one shard."""

    path: str
    rows: int  # to sample for the attributes that no rule uses
    excerpts: int  # of those, to quote
    lines: Sequence[tuple[int, tuple[int, int] | None]] = ()  # to quote around a span, or else whole


@dataclass(frozen=True)
class Noting:
    """For one source."""

    folder: str
    seed: int
    sets: tuple[str, ...]  # of attributes, without those of later stages
    masks: tuple[Edit, ...]  # the recipe's own edits
    private: tuple[Edit, ...]  # hide what the `pii` tagger found in documents that a rule drops
    measures: Mapping[str, list[float]]  # the expressions that rules compare, with their thresholds
    orders: Mapping[str, Order]  # by shard name

    def rules_for(self, shard: Shard) -> list[Rule]:
        """What must be read with the shard, beyond what decides its fate."""
        return [edit.rule for edit in self.private] if shard.name in self.orders else []


def ids_file(folder: str, shard: Shard) -> str:
    """It holds two int64 for each readable document: the hash of its id, and its line."""
    return f"{folder}/ids/{hashlib.sha256(msgspec.msgpack.encode(shard.identity)).hexdigest()[:32]}"


def asked_key(line: int, span: Sequence[int] | None) -> str:
    return "/".join(map(str, [line, *(span or ())]))


def noted(view: "View", batches: Iterator["Survivors"]) -> Iterator["Survivors"]:
    """The same batches. Once all have passed, the shard's notes exist."""
    if not (noting := view.noting):
        yield from batches
        return
    index, order = ids_file(noting.folder, view.shard), noting.orders.get(view.shard.name)
    with ExitStack() as stack:
        whole = view.shard.head is None or view.shard.size <= view.shard.head
        ids = None if not whole or storage.stamp(index) else stack.enter_context(storage.create(index))
        taker = _Taker(view, noting, order, stack) if order and not storage.stamp(order.path) else None
        for survivors in batches:
            batch = survivors.judged.batch
            if ids:
                ids.write(np.stack([hash_strings(batch.ids), batch.line_numbers], 1).tobytes())
            if taker and len(batch):
                taker.add(survivors)
            yield survivors
        if taker and order:
            storage.write_bytes(order.path, msgspec.msgpack.encode(taker.notes()))


class _Lowest:
    """Tells which documents have, so far, the lowest draws."""

    def __init__(self, count: int) -> None:
        self._count, self._draws = count, np.zeros(0)
        self.limit = 1.0

    def admit(self, draws: Array, among: Array | bool = True) -> Array:
        if (entering := (draws <= self.limit) & among).any():
            self._draws = np.sort(np.append(self._draws, draws[entering]))[: self._count]
            self.limit = self._draws[-1] if len(self._draws) == self._count else 1.0
            entering &= draws <= self.limit
        return np.asarray(entering)


class _Taker:
    def __init__(self, view: "View", noting: Noting, order: Order, stack: ExitStack) -> None:
        self._view, self._noting, self._order, self._stack = view, noting, order, stack
        self._salt = hash_text(f"sample/{noting.seed}/{view.shard.label}")
        self._documents = 0
        self._sketches = {measure: Sketch(edges) for measure, edges in noting.measures.items()}
        self._cuts = [edit for edit in view.edits if edit not in noting.masks]  # of duplicate passages
        stages = view.sets.keys() - set(noting.sets)
        self._rule_numbers = [number for number, cause in enumerate(view.drops) if cause not in stages]
        self._sampled = _Lowest(order.rows)
        self._strata = {ANY: _Lowest(order.excerpts)} | {cause: _Lowest(PER_RULE) for cause in view.drops}
        self._strata |= {f"{cause}/first": _Lowest(1) for cause in view.drops}
        self._strata |= {edit.spans: _Lowest(1) for edit in self._cuts}
        self._quoted: list[dict[str, Any]] = []
        self._asked: dict[str, Any] = {}
        self._readers: dict[str, Any] = {}
        self._held: list[dict[str, Any]] = []  # for each batch, the columns of the rows that are sampled or quoted
        self._has_fields = True

    def add(self, survivors: "Survivors") -> None:
        judged, batch = survivors.judged, survivors.judged.batch
        draws = fractions(rehash(batch.positions, self._salt))
        measured = {measure: _measure(measure, judged) for measure in self._sketches}
        for measure, values in measured.items():
            self._sketches[measure].add(values)
        among: dict[str, Any] = {ANY: True} | dict(zip(self._view.drops, judged.matches, strict=True))
        among |= {f"{cause}/first": judged.causes == number for number, cause in enumerate(self._view.drops)}
        among |= {edit.spans: survivors.kept & (judged.spans(edit.name).counts > 0) for edit in self._cuts}
        entering = {name: self._strata[name].admit(draws, rows) for name, rows in among.items()}
        quoted = np.any(list(entering.values()), axis=0)
        asked = np.isin(batch.line_numbers, [line for line, _ in self._order.lines])
        if len(rows := np.flatnonzero(quoted | asked)):
            self._quote(survivors, rows, draws, entering, measured)
        self._hold(survivors, np.flatnonzero(self._sampled.admit(draws) | quoted), draws)
        self._documents += len(batch)

    def _quote(
        self, found: "Survivors", rows: Array, draws: Array, entering: dict[str, Array], measured: dict[str, Array]
    ) -> None:
        judged, batch, causes = found.judged, found.judged.batch, found.causes(rows)
        masks, ids = masks_of(self._noting.masks, judged, rows), batch.ids.take(rows).decoded()
        by_rules = np.isin(judged.causes[rows], self._rule_numbers)
        masks |= masks_of(self._noting.masks + self._noting.private, judged, rows[by_rules])
        values = np.array(list(measured.values())).reshape(len(measured), len(batch))[:, rows].T.tolist()
        columns = rows.tolist(), ids, causes, batch.text.take(rows).views(), values
        for row, id, cause, view, own in zip(*columns, strict=True):
            text, line = str(view, "utf-8"), int(batch.line_numbers[row])
            for start, end, replacement in masks[row]:  # an id may be a URL or an address that the text has too
                if replacement and end - start > 5 and start < len(text):
                    id = id.replace(text[start:end], replacement)
            about: dict[str, Any] = {"id": id[:200], "file": batch.shard.name, "line": line, "cause": cause}
            for span in (span for number, span in self._order.lines if number == line):
                window = (EXCERPT + CONTEXT, max(span[0] - CONTEXT, 0), [span]) if span else (WHOLE, 0, [])
                self._asked[asked_key(line, span)] = about | {"text": excerpt(text, masks[row], *window)}
            if strata := [name for name, mask in entering.items() if mask[row]]:
                about |= {"draw": float(draws[row]), "strata": strata, "values": own}
                about["text"], about["cuts"] = excerpt(text, masks[row], EXCERPT), {}
                for edit in (edit for edit in self._cuts if edit.spans in strata):
                    marks = [span[:2] for span in judged.spans(edit.name).at(row)[:50]]
                    start = max(marks[0][0] - CONTEXT, 0)
                    about["cuts"][edit.name[0]] = excerpt(text, masks[row], EXCERPT + CONTEXT, start, marks)
                self._quoted.append(about)

    def _hold(self, survivors: "Survivors", rows: Array, draws: Array) -> None:
        judged, batch, view = survivors.judged, survivors.judged.batch, self._view
        held: dict[str, Any] = {"draw": draws[rows], "line": batch.line_numbers[rows], "kept": survivors.kept[rows]}
        held["sets"] = {}
        for name in self._noting.sets:
            if name not in judged.rows and name not in self._readers:
                self._readers[name] = self._stack.enter_context(open_lines(view.attribute_path(name)))
            lines = judged.rows[name].records if name in judged.rows else self._readers[name].take(len(batch)).records
            held["sets"][name] = join([lines.take(rows), b"\n"])
        held |= {name: [""] * len(rows) for name in FIELDS}
        if self._has_fields and len(rows):
            paths = [path for own in FIELDS.values() for path in own]
            places = json_read.parse(batch.records.take(rows), [(), *paths]).places[1:]
            self._has_fields = bool(places.any()) or len(rows) < 20
            for name, place in zip((name for name, own in FIELDS.items() for _ in own), places, strict=True):
                if place.any():
                    found = Strings(batch.records.data, *place[1:])
                    found = json_read.unescaped(found.blanked(found.data[found.starts] != json_read.QUOTE))
                    texts = (str(value[:300], "utf-8", "replace") for value in found.views())
                    held[name] = [old or new for old, new in zip(held[name], texts, strict=True)]
        self._held.append(held)

    def notes(self) -> dict[str, Any]:
        quoted: list[dict[str, Any]] = []
        for document in self._quoted:
            if strata := [name for name in document["strata"] if document["draw"] <= self._strata[name].limit]:
                quoted.append(document | {"strata": strata})
        notes = {"documents": self._documents, "quoted": quoted, "asked": self._asked, "sample": None}
        notes["sketches"] = {measure: sketch.dump() for measure, sketch in self._sketches.items()}
        return notes | ({"sample": self._sample([one["line"] for one in quoted])} if self._held else {})

    def _sample(self, quoted_lines: list[int]) -> dict[str, Any]:
        """The sampled rows, and the quoted ones beside them, which count for nothing."""
        draws, lines, kept = (np.concatenate([held[name] for held in self._held]) for name in ("draw", "line", "kept"))
        sampled = draws <= self._sampled.limit
        rows = np.flatnonzero(sampled | np.isin(lines, quoted_lines))
        sample: dict[str, Any] = {"lines": lines[rows].tolist(), "sampled": sampled[rows].tolist(), "sets": {}}
        sample["kept"] = kept[rows].tolist()
        for name in FIELDS:
            values = [value for held in self._held for value in held[name]]
            sample[name] = [_host(values[row]) if name == "url" else values[row][:30] for row in rows.tolist()]
        for name in self._held[0]["sets"]:
            records = Strings.chain([held["sets"][name] for held in self._held]).take(rows)
            records = records._replace(ends=records.ends - 1)
            made = self._view.sets.get(name)
            keys = [f"{name}__{key}" for key in made.names] if made else keys_of(records)
            cells = cells_of(records, keys)
            sample["sets"][name] = [keys, np.array(cells, np.float64).tobytes()]
        return sample


def _measure(measure: str, judged: "Judged") -> Array:
    try:
        return Rule(measure).numbers(judged)
    except DolmakitError:  # a value that can be compared but is too large for a float must not stop the run
        return np.full(len(judged.batch), np.nan)


def _host(url: str) -> str:
    """Only the host is noted: the rest of a URL may hold anything."""
    authority = url.partition("//")[2] or url
    for end in "/?#":
        authority = authority.partition(end)[0]
    host = authority.rpartition("@")[2].partition(":")[0].lower().removeprefix("www.")
    return host[:100] if "." in host and " " not in host else ""
