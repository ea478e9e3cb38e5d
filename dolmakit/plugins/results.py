"""Run a tagger on a batch, and check what it gives."""

import math
import numbers
import sysconfig
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dolmakit.data.batch import Batch
from dolmakit.data.spans import Attribute, Scores, Span, Spans
from dolmakit.errors import DolmakitError
from dolmakit.plugins.tagger import Tagger

_NOT_THE_USERS = (str(Path(__file__).parent.parent), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")
_ABSENT = object()


class _Fault(Exception):
    def __init__(self, cause: str, row: int | None = None) -> None:
        self.cause, self.row = cause, row


def measure(tagger: Tagger, name: str, batch: Batch) -> dict[str, Attribute]:
    """The tagger's attributes by their short names. Any fault names the tagger and the document."""
    try:
        try:
            results = _named(tagger.tag_batch(batch), "tag_batch")
        except (DolmakitError, _Fault):
            raise
        except (Exception, SystemExit) as error:
            raise _Fault(describe(error)) from error
        return {key: _checked(key, _attribute(key, value, batch), batch) for key, value in results.items()}
    except _Fault as fault:
        if fault.row is None:
            where = f"the batch that starts at {batch.where(0)}"
        else:
            where = f"document {batch.ids.decoded()[fault.row]!r} ({batch.where(fault.row)})"
        raise DolmakitError(f"tagger '{name}' failed on {where}: {fault.cause}") from fault.__cause__


def describe(error: BaseException) -> str:
    """An exception, with the last line of the user's code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)] or frames[1:]
    where = f"\n  {theirs[-1].filename}, line {theirs[-1].lineno}: {theirs[-1].line}" if theirs else ""
    return f"{type(error).__name__}: {error}{'' if isinstance(error, SyntaxError) else where}"


def tag_one_by_one(tagger: Tagger, batch: Batch) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for row, document in enumerate(batch):
        try:
            result = tagger.tag(document)
        except (Exception, SystemExit) as error:
            raise _Fault(describe(error), row) from error
        for key, value in _named(result, "tag", row).items():
            if key not in columns:
                columns[key] = [_ABSENT] * len(batch)
            columns[key][row] = value
    return columns


def _named(result: Any, method: str, row: int | None = None) -> Mapping[str, Any]:
    if not isinstance(result, Mapping) or not all(isinstance(key, str) and key for key in result):
        raise _Fault(f"{method}() must return a dict of attributes by name, not {result!r:.80}", row)
    return result


def _attribute(key: str, value: Any, batch: Batch) -> Attribute:
    if isinstance(value, Attribute):
        return value
    if isinstance(value, Spans):
        size = value.size
    elif isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        size = len(value.values if isinstance(value, Scores) else value)
    else:
        raise _Fault(f"'{key}' must have an item for each document, but is {value!r:.80}")
    if size != len(batch):
        raise _Fault(f"'{key}' has {size} items for {len(batch)} documents")
    if isinstance(value, Spans):
        columns = [np.ascontiguousarray(column, np.int64) for column in value[:3]]
        if not len(value.starts) == len(value.ends) == len(value.scores) == np.diff(value.offsets).clip(0).sum():
            raise _Fault(f"the offsets, starts, ends and scores of '{key}' do not fit together")
        return Attribute.of(Spans._make([*columns, np.asarray(value.scores, np.float64)]), batch.lengths)
    if isinstance(value, Scores):
        return Attribute.of(Scores(np.asarray(value.values), np.asarray(value.present, np.bool_)), batch.lengths)
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "biuf":
        return Attribute.of(value, batch.lengths)
    if set(map(type, value)) <= {float, int, bool}:
        return Attribute.of(np.array(value, np.float64), batch.lengths)
    lists = [
        _spans(key, item, length, row) for row, (item, length) in enumerate(zip(value, batch.lengths, strict=True))
    ]
    return Attribute(Spans.of(lists), np.array([item is not _ABSENT for item in value]))


def _spans(key: str, item: Any, length: int, row: int) -> Sequence[Span]:
    if item is _ABSENT:
        return []
    if isinstance(item, numbers.Real | np.bool_):
        return [Span(0, length, float(item))]
    spans = [item] if isinstance(item, Span) else item
    if not isinstance(spans, list) or not all(isinstance(span, Span) for span in spans):
        raise _Fault(f"'{key}' must be a number or a list of Span, not {item!r:.80}", row)
    for span in spans:
        whole = isinstance(span.start, numbers.Integral) and isinstance(span.end, numbers.Integral)
        if not whole or not isinstance(span.score, numbers.Real | np.bool_):
            raise _Fault(f"'{key}' has {span!r:.80}, but offsets are integers and a score is a number", row)
    return spans


def _checked(key: str, attribute: Attribute, batch: Batch) -> Attribute:
    spans = attribute.spans
    inside = (spans.starts >= 0) & (spans.starts <= spans.ends) & (spans.ends <= np.repeat(batch.lengths, spans.counts))
    for index in np.flatnonzero(~(inside & np.isfinite(spans.scores)))[:1]:
        row = int(spans.rows[index])
        if not math.isfinite(spans.scores[index]):
            raise _Fault(f"'{key}' is {str(spans.scores[index]).replace('nan', 'NaN')}, not a finite number", row)
        bounds = f"[{spans.starts[index]}, {spans.ends[index]}]"
        raise _Fault(f"'{key}' has the span {bounds}, out of range in a text of {batch.lengths[row]} characters", row)
    return attribute
