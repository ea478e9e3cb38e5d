"""The tasks of `stat`: find which attributes there are, then measure every document."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from dolmakit.data.attributes import Rows
from dolmakit.data.lines import BATCH_ROWS, open_lines
from dolmakit.kernels.native import Array
from dolmakit.report.subjects import Subject
from dolmakit.report.values import values_seen
from dolmakit.rules.rule import Rule
from dolmakit.stages.counts import Counts
from dolmakit.stages.notes.sketch import Sketch
from dolmakit.stages.notes.table import cells_of, keys_of, shown
from dolmakit.stages.tally import Survivors, survivors

KEPT = "kept"
LENGTHS = ("bytes", "characters")


@dataclass(frozen=True)
class Question:
    where: Rule | None
    expressions: Sequence[Rule]
    spans: Mapping[str, bool]  # for every attribute key, whether it is counted rather than scored
    examples: int
    columns: Sequence[str]  # the names of all measures


def survey(subjects: Sequence[Subject]) -> dict[str, dict[str, tuple[int, bool]]]:
    """By set and key, the number of rows that have it, and whether it holds spans."""
    found: dict[str, dict[str, tuple[int, bool]]] = {}
    for subject in subjects:
        for name in subject.all_sets:
            own = found.setdefault(name, {})
            with open_lines(path := subject.attribute_path(name)) as lines:
                for block in lines.blocks(BATCH_ROWS // 4):
                    records = Rows(path, block, []).records
                    cells = cells_of(records, keys := keys_of(records, list(own)))
                    rows, spans = (np.bincount(cells.keys, weights, len(keys)) for weights in (None, ~cells.whole))
                    for key, count, counted in zip(keys, rows.tolist(), spans.tolist(), strict=True):
                        before = own.get(key, (0, False))
                        own[key] = before[0] + count, before[1] or counted > 0 or name in subject.stages
    return found


def scan(
    subjects: Sequence[Subject], keys: Mapping[str, Sequence[str]], question: Question, export: str | None
) -> dict[str, Any]:
    """`keys` are by set. With `export`, the matching documents' values go to that Parquet file."""
    rules = [*filter(None, [question.where]), *question.expressions]
    counts, outcomes, examples = Counts(), Counter[str](), list[dict[str, Any]]()
    sketches, sums = {name: Sketch() for name in question.columns}, dict.fromkeys(question.columns, 0.0)
    with ExitStack() as stack:
        write = None
        if export:
            from dolmakit.report.export import table_writer

            write = stack.enter_context(table_writer(export, question.columns))
        for subject in subjects:
            for found in survivors(subject, rules, counts):
                judged = found.judged
                rows = np.flatnonzero(question.where.holds(judged) if question.where else np.ones(len(judged.batch)))
                if not len(rows):
                    continue
                columns = dict(_columns(subject, found, rows, keys, question))
                for name, values in columns.items():
                    sketches[name].add(values[values != 0])
                    sketches[name].add(np.zeros(1), int((values == 0).sum()))  # most labels are 0 for most
                    sums[name] += float(values[np.isfinite(values)].sum())
                names = [cause or KEPT for cause in found.causes(rows)]
                outcomes.update(names)
                ids = (judged.batch.text if subject.alone else judged.batch.ids).take(rows)
                for at, row in enumerate(rows[: question.examples - len(examples)].tolist()):
                    start = str(judged.batch.text.views()[row][:1200], "utf-8", "ignore")[:300]
                    example: dict[str, Any] = {"id": ids.take(slice(at, at + 1)).decoded()[0]}
                    example["place"] = f"{subject.shard.label}:{judged.batch.line_numbers[row]}"
                    example["values"] = values_seen(question.where, judged, row) if question.where else {}
                    examples.append(example | {"start": None if subject.alone else start})
                if write:
                    lines = judged.batch.line_numbers[rows]
                    write(subject.shard, ids, lines, names if subject.judged else None, columns)
    measures = {name: [sketch.dump(), sums[name]] for name, sketch in sketches.items()}
    return {"counts": counts, "outcomes": dict(outcomes), "examples": examples, "measures": measures}


def _columns(
    subject: Subject, found: Survivors, rows: Array, keys: Mapping[str, Sequence[str]], question: Question
) -> Iterator[tuple[str, Array]]:
    judged, wanted = found.judged, set(question.columns)
    if not subject.alone:
        for name, lengths in zip(LENGTHS, (judged.batch.text.lengths, judged.batch.lengths), strict=True):
            yield from [(name, lengths[rows].astype(np.float64))] * (name in wanted)
    for name, own in judged.rows.items():
        if chosen := [key for key in keys[name] if shown(key, spans=question.spans[key]) in wanted]:
            cells = cells_of(own.records.take(rows), chosen)
            counted = np.array([question.spans[key] for key in chosen])[cells.keys]
            table = np.zeros((len(chosen), len(rows)))
            table[cells.keys, cells.rows] = np.where(counted, cells.counts, cells.scores)
            yield from zip((shown(key, spans=question.spans[key]) for key in chosen), table, strict=True)
    for rule in question.expressions:
        yield rule.text, rule.numbers(judged)[rows]
