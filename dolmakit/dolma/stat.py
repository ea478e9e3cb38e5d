"""`dolma stat`: histograms of each attribute's scores and span lengths."""

import re
import tempfile
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dolmakit.data import compression
from dolmakit.data.attributes import Rows
from dolmakit.data.lines import open_lines
from dolmakit.dolma import files, settings
from dolmakit.dolma.joined import attributes_of
from dolmakit.engine.tasks import Task
from dolmakit.errors import RecipeError
from dolmakit.kernels.native import Array

_MOST_VALUES = 1 << 14
_SHOWN_BINS = 10


class Counted(NamedTuple):
    """Ascending values with their counts. Where there are too many, each stands for those just above it too."""

    values: Array
    counts: Array
    highest: float
    sum: float

    @classmethod
    def of(cls, values: Array) -> "Counted":
        return cls(*np.unique(values.astype(np.float64), return_counts=True), float(values.max()), float(values.sum()))

    def plus(self, other: "Counted | None") -> "Counted":
        if other is None:
            return self
        values, where = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(where, np.append(self.counts, other.counts)).astype(np.int64)
        merged = Counted(values, counts, max(self.highest, other.highest), self.sum + other.sum)
        return merged.in_bins(_MOST_VALUES // 2) if len(values) > _MOST_VALUES else merged

    def in_bins(self, most: int) -> "Counted":
        """Bins of about equal counts."""
        if len(self.values) <= most:
            return self
        before = np.cumsum(self.counts) - self.counts
        firsts = np.unique(before * most // self.counts.sum(), return_index=True)[1]
        return self._replace(values=self.values[firsts], counts=np.add.reduceat(self.counts, firsts))

    @property
    def edges(self) -> list[float]:
        return [*self.values.tolist(), self.highest]


def run(given: settings.Stat) -> None:
    try:
        wanted = re.compile(given.regex or "")
    except re.error as error:
        raise RecipeError(f"not a regular expression: {error}", ("regex",)) from None
    shards = files.match(given.attributes, given)
    if given.dryrun:
        return
    tasks = [Task(count_file, (shard.path, wanted), (), shard.size, shard.path) for shard in shards]
    with tempfile.TemporaryDirectory() as folder, files.engines_for({folder: []}, given) as (engine,):
        results = engine.run("stat", tasks)
    totals = _summed(
        (name, Counted(np.frombuffer(values), np.frombuffer(counts, np.int64), *rest))
        for result in results
        for name, (values, counts, *rest) in result.items()
    )
    for name, counted in totals.items():
        _show(name, counted.in_bins(_SHOWN_BINS), given.total)
    if given.report:
        with compression.writer(f"{given.report}/summaries.jsonl.gz") as write:
            for name, counted in totals.items():
                binned = counted.in_bins(given.bins)
                row = {"name": name, "counts": binned.counts.tolist(), "bins": binned.edges}
                write(msgspec.json.encode(row | {"total": int(binned.counts.sum()), "sum": binned.sum}) + b"\n")


def count_file(path: str, wanted: re.Pattern[str]) -> dict[str, Any]:
    totals = _summed(_count_batches(path, wanted))
    return {name: (own.values.tobytes(), own.counts.tobytes(), *own[2:]) for name, own in totals.items()}


def _count_batches(path: str, wanted: re.Pattern[str]) -> Iterable[tuple[str, Counted]]:
    with open_lines(path, report=True) as lines:
        for block in lines.blocks():
            found = {key: None for members in attributes_of(Rows(path, block, [])) for key in members}
            keys = list(filter(wanted.search, found))
            rows = Rows(path, block, keys)
            for key in keys:
                spans, present = rows.attribute(key)
                empty = np.zeros(np.count_nonzero(present & (spans.counts == 0)))  # an empty list counts as one 0
                yield f"{key}/score", Counted.of(np.append(spans.scores, empty))
                yield f"{key}/length", Counted.of(np.append(spans.ends - spans.starts, empty))


def _summed(items: Iterable[tuple[str, Counted]]) -> dict[str, Counted]:
    totals: dict[str, Counted] = {}
    for name, counted in items:
        totals[name] = counted.plus(totals.get(name))
    return totals


def _show(name: str, counted: Counted, with_total: bool) -> None:
    edges, total = counted.edges, int(counted.counts.sum())
    print(f"\n{name if name.isprintable() else repr(name)}\n  {'value':<32}{'dist':>8}{'count':>16}")
    for number, count in enumerate(counted.counts.tolist(), 1):
        values = f"[{edges[number - 1]:g}, {edges[number]:g}{']' if number == len(counted.counts) else ')'}"
        print(f"  {values:<32}{count / total:>8.4f}{count:>16,}")
    if with_total:
        print(f"  {f'sum {counted.sum:,.10g}':<32}{'total':>8}{total:>16,}")
