"""The dedupe methods: their options, the keys that they give a document, and the spans that matches turn into."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import xxhash

from dolmakit.data.runs import Records
from dolmakit.data.spans import Spans
from dolmakit.errors import RecipeError, under
from dolmakit.kernels import minhash, terms, unicode
from dolmakit.kernels.hashing import hash_strings
from dolmakit.kernels.minimizers import anchors
from dolmakit.kernels.native import Array
from dolmakit.kernels.segments import Words, split_lines
from dolmakit.kernels.strings import Strings, buffer, offsets_of
from dolmakit.options import Check, Count, Location, SetName, Share
from dolmakit.rules.rule import Rule, dotted_name
from dolmakit.stages.sources import Judged

INDEX_FILE = "index.json"
Rate = Annotated[float, Check(lambda rate: 1e-12 <= rate <= 0.5, "from 1e-12 to 0.5")]
Threshold = Annotated[float, Check(lambda value: 0 < value <= 1, "above 0 and at most 1")]
Size = Annotated[Count, Check(lambda value: value <= 1000, "at most 1000")]


class Signed(NamedTuple):
    """A unit is what can be a duplicate: a document, a line, or a position. Units are numbered through the batch."""

    units: Array  # how many each document has
    notes: Strings  # for each document, what the later phases need of it
    keys: Records  # "key" and "unit", in the order of the units; "check" makes a key 128 bits


@dataclass(frozen=True)
class Method:
    WHOLE_DOCUMENTS: ClassVar[bool] = False
    SLOW_TO_SIGN: ClassVar[bool] = True  # slower than reading, so that a large shard gains from several cores

    name: SetName = ""  # of its attribute set, and the cause of its drops
    sources: tuple[str, ...] = ()
    keep: str = "first"  # or an expression; the highest value stays
    scope: str = "all"  # or "source", "index" (only `against` counts), or an expression whose values are the scopes
    against: tuple[Location, ...] = ()
    save_index: bool | Location = False

    def __post_init__(self) -> None:
        if self.scope == "index" and not self.against:
            raise RecipeError("`scope: index` compares only with saved indexes, so it needs `against`", ("scope",))

    @property
    def keep_rule(self) -> Rule | None:
        with under("keep"):
            return None if self.keep == "first" else Rule(self.keep)

    @property
    def scope_rule(self) -> Rule | None:
        with under("scope"):
            return None if self.scope in ("all", "source", "index") else Rule(self.scope)

    @property
    def rules(self) -> dict[str, Rule]:
        """The expressions that it evaluates, by option."""
        return {key: rule for key, rule in {"keep": self.keep_rule, "scope": self.scope_rule}.items() if rule}

    @property
    def index_files(self) -> list[str]:
        return [f"{folder}/{INDEX_FILE}" for folder in self.against]

    @property
    def attribute_key(self) -> str:
        return f"{self.name}__duplicate"

    @property
    def bloom_rate(self) -> float | None:
        """The false positives allowed, if keys may be matched in a Bloom filter and not in an exact table."""
        return None if self.keep_rule else getattr(self, "false_positive_rate", None)

    def key_settings(self) -> dict[str, Any]:
        """The options that shape its keys, which a saved index must share."""
        common = {field.name for field in fields(Method)} | {"false_positive_rate", "threshold", "document_threshold"}
        own = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in common}
        return {"method": type(self).__name__.lower(), "scope": "all" if self.scope == "index" else self.scope} | own

    def sign(self, judged: Judged) -> Signed:
        raise NotImplementedError

    def spans(self, documents: Records, hits: Array) -> Spans:
        """The duplicates in some signed documents, given how many of each unit's keys matched."""
        rows = np.flatnonzero(hits)
        return Spans.from_rows(len(hits), rows, np.zeros_like(rows), documents["length"][rows])

    def has_key(self, documents: Records, spans: Spans) -> Array:
        """Which of these documents' attribute rows hold the key, with spans or without."""
        return np.ones(spans.size, np.bool_)


def wide_keys(values: Sequence[Any], units: Array) -> Records:
    """Keys of 128 bits, among which no two different values collide at any size of corpus."""
    digests = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, values)), np.int64)
    return {"key": digests[0::2].copy(), "check": digests[1::2].copy(), "unit": units}


@dataclass(frozen=True)
class Exact(Method):
    """Documents whose text, or another field, is the same."""

    WHOLE_DOCUMENTS = True
    SLOW_TO_SIGN = False

    field: str = "text"
    normalize: bool = False

    @property
    def rules(self) -> dict[str, Rule]:
        with under("field"):
            dotted_name(self.field)
        return super().rules | {"field": Rule(self.field)}

    def sign(self, judged: Judged) -> Signed:
        batch, alive = judged.batch, judged.alive
        values = batch.text if self.field == "text" else batch.strings(dotted_name(self.field))
        rows = np.flatnonzero(alive if self.field == "text" else alive & (values.lengths > 0))
        values = values.take(rows)
        views: list[Any] = values.views()
        if self.normalize:  # a text with no letters or digits stays as it is, or all of them would be one
            spaced = terms.normalised(values).views()
            views = [b" ".join(bytes(new).split()) or old for new, old in zip(spaced, views, strict=True)]
        keys = wide_keys(views, rows)
        return Signed(np.ones(len(batch), np.int64), Strings.packed(buffer(0), np.zeros(len(batch), np.int64)), keys)


@dataclass(frozen=True)
class MinHash(Method):
    """Documents that share most of their word n-grams."""

    WHOLE_DOCUMENTS = True

    threshold: Threshold = 0.8
    ngram: Size = 5
    bands: Size | None = None
    rows: Size | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.bands is None) != (self.rows is None):
            raise RecipeError("give both `bands` and `rows`, or neither to have them chosen for the threshold")
        if np.prod(self.shape) > 10_000:
            raise RecipeError("`bands` times `rows` must be at most 10,000")

    @property
    def shape(self) -> tuple[int, int]:
        """Bands and rows: by default the most rows at which nine in ten pairs at the threshold share a band."""
        if self.bands and self.rows:
            return self.bands, self.rows
        enough = [rows for rows in range(1, 29) if (1 - self.threshold**rows) ** (112 // rows) <= 0.1]
        return 112 // max(enough, default=1), max(enough, default=1)

    def key_settings(self) -> dict[str, Any]:
        return super().key_settings() | dict(zip(("bands", "rows"), self.shape, strict=True))

    def sign(self, judged: Judged) -> Signed:
        (bands, per_band), everything = self.shape, judged.batch.text
        signed = judged.alive & (unicode.stripped(everything).lengths > 0)
        text = everything.take(signed)
        offsets, shingles = terms.ngram_hashes(terms.split_terms(text), self.ngram)
        if (short := np.diff(offsets) == 0).any():  # too short for an n-gram: only the very same text is a copy
            shingles = np.insert(shingles, offsets[:-1][short], hash_strings(text.take(short)))
            offsets = offsets + offsets_of(short)
        signatures = minhash.signatures(offsets, shingles, bands * per_band)
        # A lone shingle has only 32 bits in a signature, so its other 32 go into the band keys.
        lone = np.where(np.diff(offsets) == 1, shingles[offsets[:-1]], 0)
        as_bytes = Strings.of([signatures.tobytes()]).data
        each_band = Strings.packed(as_bytes, np.full(text.size * bands, 4 * per_band))
        keys = hash_strings(each_band, (lone[:, None] ^ np.arange(bands)).ravel())
        # Sixteen bits of each minimum are enough to tell whether two agree.
        notes = Strings.packed(signatures.astype(np.uint16).ravel(), signed * bands * per_band)
        return Signed(
            np.ones(len(signed), np.int64), notes, {"key": keys, "unit": np.flatnonzero(signed).repeat(bands)}
        )


def _cuttable(judged: Judged) -> Strings:
    """The texts that may lose parts. A conversation may not: it would stop making sense."""
    return judged.batch.text.blanked(~judged.alive | judged.batch.is_chat)


def _with_whole_documents(lines: Spans, whole: Array, documents: Records, scores: Array) -> Spans:
    """The documents of a mask get one span over all of their text instead."""
    rest, rows = lines.where(~whole[lines.rows]), np.flatnonzero(whole)
    at = rest.offsets[rows]
    return Spans(
        rest.offsets + offsets_of(whole),
        np.insert(rest.starts, at, 0),
        np.insert(rest.ends, at, documents["length"][rows]),
        np.insert(rest.scores, at, scores[rows]),
    )


@dataclass(frozen=True)
class Paragraphs(Method):
    """Lines that came before. Blank lines are left alone."""

    false_positive_rate: Rate = 1e-6
    min_length: int = 1  # in bytes

    def sign(self, judged: Judged) -> Signed:
        text = _cuttable(judged)
        lines = split_lines(text)
        every = Strings(text.data, lines.starts, lines.ends)
        chosen, offsets, keys = self.line_keys(every)
        counts, used = np.diff(offsets), every.take(chosen)
        per_document = np.searchsorted(chosen, lines.offsets)
        units = np.diff(per_document)
        ends = np.minimum(used.ends + 1, np.repeat(text.ends, units))  # a line takes its newline with it
        notes = np.stack(
            [*unicode.to_characters(text, per_document, used.starts, ends), counts], axis=1, dtype=np.int32
        )
        owners = np.arange(len(chosen), dtype=np.int32)
        records = {"key": keys, "unit": owners if len(keys) == len(chosen) else owners.repeat(counts)}
        return Signed(units, Strings.packed(notes.ravel(), 3 * units), records)

    def line_keys(self, lines: Strings) -> tuple[Array, Array, Array]:
        """Which lines have keys, offsets into the keys for each of those, and the keys."""
        chosen = np.flatnonzero(unicode.stripped(lines).lengths >= max(self.min_length, 1))
        used = lines.take(chosen)
        without_return = used._replace(ends=used.ends - (used.data[used.ends - 1] == ord("\r")))
        return chosen, np.arange(len(chosen) + 1), hash_strings(without_return)

    def spans(self, documents: Records, hits: Array) -> Spans:
        lines = self.repeated_lines(documents, hits)
        whole = (lines.counts == documents["units"]) & (lines.counts > 0) & (self.min_length <= 1)  # but blank lines
        return _with_whole_documents(lines, whole, documents, np.ones(len(whole)))

    def repeated_lines(self, documents: Records, hits: Array) -> Spans:
        starts, ends, counts = documents["notes"].joined().reshape(-1, 3).T
        return Spans(offsets_of(documents["units"]), starts, ends, hits / counts).where(self.repeated(hits, counts))

    def repeated(self, hits: Array, counts: Array) -> Array:
        return hits > 0


@dataclass(frozen=True)
class Ngrams(Paragraphs):
    """Lines most of whose word n-grams came before, and documents of which that is true."""

    ngram: Size = 13
    threshold: Threshold = 0.8
    document_threshold: Share | None = 0.8

    def words(self, lines: Strings) -> Words:
        return terms.split_terms(lines)

    def line_keys(self, lines: Strings) -> tuple[Array, Array, Array]:
        long = np.flatnonzero(lines.lengths >= max(self.min_length, self.ngram))
        offsets, keys = terms.ngram_hashes(self.words(lines.take(long)), self.ngram)
        some = np.diff(offsets) > 0
        return long[some], np.append(offsets[:-1][some], offsets[-1]), keys

    def repeated(self, hits: Array, counts: Array) -> Array:
        return hits / counts >= self.threshold

    def spans(self, documents: Records, hits: Array) -> Spans:
        lines = self.repeated_lines(documents, hits)
        if self.document_threshold is None:
            return lines
        edges, counts = offsets_of(documents["units"]), documents["notes"].joined()[2::3]
        share = np.diff(offsets_of(hits)[edges]) / np.maximum(np.diff(offsets_of(counts)[edges]), 1)
        whole = (share >= self.document_threshold) & (share > 0)
        return _with_whole_documents(lines, whole, documents, share)


@dataclass(frozen=True)
class Substrings(Method):
    """Runs of `length` bytes or more that came before. A unit is a byte, and the first keys are those of anchors."""

    length: Annotated[Count, Check(lambda value: 20 <= value <= 100_000, "from 20 to 100,000")] = 500

    @property
    def anchor_size(self) -> int:
        return self.length - min(self.length // 5, 100)

    def sign(self, judged: Judged) -> Signed:
        text = _cuttable(judged)
        text = text.blanked(text.lengths < self.length).compact()
        positions, keys = anchors(text, self.length, self.anchor_size)
        return Signed(text.lengths, text, {"key": keys, "unit": positions})

    def spans(self, documents: Records, hits: Array) -> Spans:
        text, windows = documents["notes"], np.flatnonzero(hits)
        rows = np.searchsorted(text.ends, windows, "right")
        opens = (np.diff(windows, prepend=-self.length - 1) > self.length) | (np.diff(rows, prepend=-1) != 0)
        rows, starts, ends = rows[opens], windows[opens], windows[np.roll(opens, -1)] + self.length
        offsets = offsets_of(np.bincount(rows, minlength=text.size))
        first, last = unicode.to_characters(text, offsets, starts, ends)  # rounds both ends up
        last -= (ends < text.ends[rows]) & (text.data[ends] & 0xC0 == 0x80)
        return Spans(offsets, first, last, np.ones(len(rows)))


METHODS: dict[str, type[Method]] = {
    kind.__name__.lower(): kind for kind in (Exact, Paragraphs, Ngrams, MinHash, Substrings)
}
