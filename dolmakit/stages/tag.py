"""The tag stage: one read of each shard serves all of its stale taggers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from dolmakit.data import compression
from dolmakit.data.attributes import encode_rows, row_heads
from dolmakit.data.batch import Batch
from dolmakit.data.layout import Shard
from dolmakit.data.reader import Rejected, read_batches
from dolmakit.engine.engine import Engine
from dolmakit.engine.spread import spread
from dolmakit.engine.tasks import Task, key_of
from dolmakit.kernels.native import Array
from dolmakit.plugins.configured import ConfiguredTagger
from dolmakit.plugins.results import measure
from dolmakit.stages.counts import Counts
from dolmakit.stages.sources import AttributeSet, Source


def tag(
    engine: Engine, sources: Sequence[Source], taggers: Mapping[str, Sequence[ConfiguredTagger]]
) -> tuple[list[Source], dict[Shard, Counts]]:
    """The sources with their new attribute sets, and how much each tagged shard holds. `taggers` is by source."""
    tasks = []
    for source in sources:
        for view in source.views():
            shard_key = key_of(view.shard.identity)
            for tagger in taggers[source.name]:
                path = view.attribute_path(tagger.name)
                name, key = engine.receipts.relative(path), f"{shard_key}-{tagger.identity[:32]}"
                size = view.shard.size
                tasks.append(Task(tag_shard, (tagger, path), [path], size, name, key, shared=view.shard, spreads=True))
    results = iter(engine.run("tag", tasks))
    tagged, counts = [], {}
    for source in sources:
        seen: dict[str, set[str]] = {tagger.name: set() for tagger in taggers[source.name]}
        for shard in source.shards:
            for names in seen.values():
                result = next(results)
                names.update(result["names"])
                counts[shard] = Counts(**result["counts"])
        for tagger in taggers[source.name]:
            known = sorted(seen[tagger.name]) if tagger.attributes is None else tagger.attributes
            source = source.with_set(tagger.name, AttributeSet(tagger.identity, tuple(known)))
        tagged.append(source)
    return tagged, counts


def tag_shard(shard: Shard, jobs: Sequence[tuple[ConfiguredTagger, str]]) -> list[dict[str, Any]]:
    counts, names = Counts(), [set[str]() for _ in jobs]

    def reject(line: Rejected) -> None:
        counts.rejected += 1

    def batches() -> Iterator[Batch]:
        for batch in read_batches(shard, reject=reject):
            counts.add_read(batch)
            yield batch

    def rows_of(batch: Batch) -> list[tuple[list[str], Array]]:
        heads, results = row_heads(batch.id_json, batch.source_json), []
        for tagger, _ in jobs:
            found = measure(tagger.ready(), tagger.name, batch)
            results.append(([*found], encode_rows(heads, {tagger.key(name): value for name, value in found.items()})))
        return results

    with ExitStack() as stack:
        writers = [stack.enter_context(compression.writer(path)) for _, path in jobs]
        for results in spread(rows_of, batches()):
            for (found, rows), write, seen in zip(results, writers, names, strict=True):
                seen.update(found)
                write(rows)
    return [{"names": sorted(seen), "counts": counts} for seen in names]
