"""Read a shard's final survivors, edited, and account for every document."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dolmakit.data import storage
from dolmakit.data.layout import Shard
from dolmakit.data.reader import Rejected, read_batches
from dolmakit.engine.engine import Engine
from dolmakit.engine.tasks import Task, key_of
from dolmakit.kernels.native import Array
from dolmakit.kernels.unicode import stripped
from dolmakit.rules.edits import Edited, apply_edits
from dolmakit.rules.rule import Name, Rule
from dolmakit.stages.counts import BLANK, Counts
from dolmakit.stages.notes.taker import noted
from dolmakit.stages.sources import Judged, Source, View

log = logging.getLogger("dolmakit")


class Survivors(NamedTuple):
    judged: Judged
    edited: Edited
    kept: Array  # a mask

    @classmethod
    def of(cls, judged: Judged) -> "Survivors":
        edited = apply_edits(judged.view.edits, judged, judged.alive)
        blank = edited.changed & (stripped(edited.text).lengths == 0) if edited.changed.any() else edited.changed
        return cls(judged, edited, judged.alive & ~blank)

    def causes(self, rows: Array) -> list[str | None]:
        """Why each of these documents is dropped; None if it is kept."""
        names = [*self.judged.view.drops, BLANK]  # the number of no rule is -1
        numbers, kept = self.judged.causes[rows].tolist(), self.kept[rows].tolist()
        return [None if stays else names[number] for number, stays in zip(numbers, kept, strict=True)]


def edit_rules(view: View) -> list[Rule]:
    return [edit.rule for edit in view.edits]


def final_identity(source: Source, rules: Iterable[Rule] = ()) -> object:
    """What `survivors` depends on."""
    return source.identity([*rules, *edit_rules(source.view)]), source.view.edits


def survivors(view: View, rules: Iterable[Rule], counts: Counts, also: Sequence[Name] = ()) -> Iterator[Survivors]:
    def reject(line: Rejected) -> None:
        counts.rejected += 1

    for cause in view.drops:
        counts.dropped[cause] = counts.dropped_bytes[cause] = 0
    rules = [*rules, *edit_rules(view), *(view.noting.rules_for(view.shard) if view.noting else ())]
    for found in noted(view, map(Survivors.of, view.read(rules, reject, also))):
        judged, edited, kept = found
        sizes = judged.batch.text.lengths
        counts.add_read(judged.batch)
        counts.add_matches(view.drops, judged.matches)
        for number, cause in enumerate(view.drops):
            counts.add_dropped(cause, sizes[judged.causes == number])
        if edited.changed.any():
            if (blank := judged.alive & ~kept).any():
                counts.add_dropped(BLANK, sizes[blank])
            counts.edited += int((edited.changed & kept).sum())
            counts.edited_bytes += int((sizes - edited.text.lengths)[kept].sum())
        yield found


def tally(engine: Engine, sources: Sequence[Source]) -> dict[Shard, Counts]:
    """Count sources that no other stage had to read to the end."""
    tasks = []
    for source in sources:
        key = key_of(final_identity(source))
        for view in source.views():
            tasks.append(Task(tally_shard, (view,), (), view.shard.size, f"tally/{view.shard.label}", key))
    results = engine.run("count", tasks)
    return {task.arguments[0].shard: Counts(**result) for task, result in zip(tasks, results, strict=True)}


def set_aside(engine: Engine, counts: Mapping[Shard, Counts], folder: str) -> None:
    """Write the shards' unreadable lines to `folder`, each with its line number and the cause."""
    paths = {shard: f"{folder}/{shard.label}.rejected.jsonl" for shard, found in counts.items() if found.rejected}
    tasks = [
        Task(_set_aside, (shard, path), [path], shard.size, engine.receipts.relative(path), key_of(shard.identity))
        for shard, path in paths.items()
    ]
    if tasks:
        engine.run("set aside bad lines", tasks)
        total = sum(found.rejected for found in counts.values())
        log.warning("%s unreadable lines were skipped; they are in %s", f"{total:,}", folder)


def tally_shard(view: View) -> Counts:
    counts = Counts()
    for _ in survivors(view, (), counts):
        pass
    return counts


def _set_aside(shard: Shard, path: str) -> None:
    with storage.create(path) as stream:
        for _ in read_batches(shard, reject=lambda line: stream.write(line.as_json(shard))):
            pass
