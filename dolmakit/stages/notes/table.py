"""All the attributes of a set at once, a number for each document."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dolmakit.data.spans import Spans
from dolmakit.kernels import json_read
from dolmakit.kernels.json_spans import read_spans
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings
from dolmakit.rules.values import score


class Cells(NamedTuple):
    """One for each key that a row has, by key and then by row."""

    keys: Array
    rows: Array
    scores: Array
    counts: Array  # of spans
    whole: Array  # whether it is one span over the whole text, as a score is


def cells_of(records: Strings, keys: Sequence[str], lengths: Array) -> Cells:
    """Of attribute rows that a newline follows. `lengths` are those of their documents."""
    places = json_read.parse(records, [(), *(("attributes", key) for key in keys)], span_lists=True).places[1:]
    numbers, rows = np.nonzero(places[:, 1])
    values = Strings(records.data, places[numbers, 1, rows], places[numbers, 2, rows])
    offsets, triples, other = read_spans(values)
    spans = Spans.from_triples(offsets, np.nan_to_num(triples))
    first = np.append(spans.ends - spans.starts, 0)[offsets[:-1]]
    scores, counts = score(spans), spans.counts
    whole = (counts == 1) & (first == lengths[rows])
    for at, view in zip(np.flatnonzero(other), values.take(other).views(), strict=True):
        scores[at], counts[at], whole[at] = _bare_number(bytes(view)), 1, True
    return Cells(numbers, rows, scores, counts, whole)


def _bare_number(value: bytes) -> float:
    try:
        return float({b"true": b"1", b"false": b"0"}.get(value, value))
    except ValueError:
        return np.nan


def shown(key: str, *, spans: bool = False) -> str:
    """An attribute as a rule would name it."""
    name = key.replace("__", ".")
    return f"count({name})" if spans else name
