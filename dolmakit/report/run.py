"""Run a recipe with its report: ask the stages for notes, and write the page and the cards from them."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from dolmakit.data import storage
from dolmakit.data.layout import Shard
from dolmakit.engine.engine import Engine
from dolmakit.engine.tasks import Task, key_of
from dolmakit.errors import DolmakitError
from dolmakit.recipe.plan import DECONTAMINATE, Plan
from dolmakit.recipe.result import Result
from dolmakit.recipe.run import Observer, execute
from dolmakit.recipe.settings import RecipeLike, load, run_options
from dolmakit.report import card as cards
from dolmakit.report import record as records
from dolmakit.report.portable import as_yaml, portable
from dolmakit.report.record import Copy, Match, MixRecord, Record, SourceRecord
from dolmakit.rules.edits import Edit
from dolmakit.rules.thresholds import thresholds
from dolmakit.stages.counts import Counts
from dolmakit.stages.decontaminate.stage import report_file
from dolmakit.stages.dedupe.summary import summary_file
from dolmakit.stages.mix.write import draws_file
from dolmakit.stages.notes.taker import Noting, Order, ids_file
from dolmakit.stages.sources import Source
from dolmakit.stages.tally import final_identity, tally_shard

_SHARDS, _SHARDS_EACH = 256, 32  # that are sampled in all, and in one source
_ROWS, _EXCERPTS, _EXCERPTS_EACH = 1000, 800, 120
_HEAD_BYTES = 8 << 20  # stored
_MATCHES = 3  # examples of each test set
Asked = list[tuple[Copy, tuple[int, int] | None]]  # documents to quote: around a span, or else whole


def run(
    recipe: RecipeLike, overrides: Iterable[str] | Mapping[str, Any] = (), *, dry_run: bool = False, **options: Any
) -> Result:
    """Run a recipe, given as a file or a mapping. Only stale work is done.

    `overrides` are as for --set. Options: `processes`, `memory` (for each worker), `on_error` and `progress`.
    """
    return execute(load(recipe, overrides), "run", run_options(options), dry_run=dry_run, observer=Reporter())


class Reporter(Observer):
    def start(self, engine: Engine, plan: Plan) -> None:
        self._engine, self._plan, self.notes = engine, plan, records.notes_folder(engine.root)
        engine.withdrawn += [f"{engine.root}/{records.REPORT}", *(f"{mix.folder}/{cards.FILE}" for mix in plan.mixes)]

    def measured(self, sources: list[Source]) -> list[Source]:
        titles = [test_set.title for test_set in self._plan.settings.decontaminate]
        self._matches = {title: _first_matches(report_file(self._engine.root, title)) for title in titles}
        asked: Asked = [(copy, span) for found in self._matches.values() for copy, span, _, _ in found]
        for method in (method for method in self._plan.methods if method.WHOLE_DOCUMENTS):
            for *copies, _ in records.read_notes(summary_file(self.notes, method.name))["pairs"]:
                asked += [(copy, None) for copy in copies]
        self._sources = [
            replace(source, view=replace(source.view, noting=self._noting(source, planned, asked)))
            for source, planned in zip(sources, self._plan.sources, strict=True)
        ]
        return self._sources

    def _sampled(self, source: Source) -> list[str]:
        """Shards from all over the source, so that the cost of notes does not grow with their number."""
        shards = source.shards
        count = min(len(shards), _SHARDS_EACH, max(_SHARDS // len(self._plan.sources), 2))
        return [shards[(2 * number + 1) * len(shards) // (2 * count)].name for number in range(count)]

    def _noting(self, source: Source, planned: Source, asked: Asked) -> Noting:
        seed, measures = self._plan.settings.seed, dict[str, list[float]]()
        for threshold in (threshold for rule in planned.view.drops.values() for threshold in thresholds(rule)):
            measures.setdefault(threshold.measure, []).append(threshold.value)
        sampled = self._sampled(source)
        lines: dict[str, list[Any]] = {name: [] for name in sampled}
        for (owner, name, line), span in asked:
            if owner == source.name:
                lines.setdefault(name, []).append((line, span))
        excerpts = min(_EXCERPTS_EACH, _EXCERPTS / len(self._plan.sources))
        sizes = math.ceil(_ROWS / len(sampled)), math.ceil(excerpts / len(sampled))
        key = key_of(final_identity(source), source.view.sets, seed, sizes)
        orders = {
            name: Order(f"{self.notes}/shards/{key_of(key, name, own)}", *sizes, own) for name, own in lines.items()
        }
        sets = (*source.view.given, *(tagger.name for tagger in self._plan.taggers[source.name]))
        finders = [tagger for tagger in self._plan.taggers[source.name] if tagger.plugin.name == "Pii"]
        private = tuple(Edit(f"{one.name}.{kind}", f"[{kind}]") for one in finders for kind in one.attributes or ())
        return Noting(self.notes, seed, sets, planned.view.edits, private, measures, orders)

    def finish(self, manifest: Mapping[str, Any], counts: Mapping[Shard, Counts]) -> None:
        engine, earlier = self._engine, None
        self._take_missing_notes()
        with suppress(DolmakitError):
            earlier = records.read_record(engine.root)
        recipe = portable(self._plan.recipe)
        for mix in self._plan.mixes:
            engine.publish(f"{mix.folder}/{cards.FILE}", cards.card(mix.name, manifest, recipe))
        record = self._record(counts, as_yaml(recipe), earlier.timings if earlier else {})
        if record != earlier or not storage.stamp(f"{engine.root}/{records.REPORT}"):
            from dolmakit.report.page import page

            engine.publish(f"{engine.root}/{records.REPORT}", page(engine.root, manifest, record))
            records.write_record(engine.root, record)
            self._clear_old_notes(manifest)

    def _take_missing_notes(self) -> None:
        """Those that no stage took in passing, since none had to read the shard."""
        tasks = []
        for source in self._sources:
            paths = {name: order.path for name, order in _orders(source).items()}
            stamps = dict(zip(paths, storage.stamps(paths.values()), strict=True))
            for shard in (shard for shard in source.shards if shard.name in paths and not stamps[shard.name]):
                head = None if source.view.drops else _HEAD_BYTES  # no count must be exact, so a sample will do
                view, path = replace(source.view, shard=replace(shard, head=head)), paths[shard.name]
                tasks.append(Task(tally_shard, (view,), [path], shard.size, f"notes/{shard.label}", path))
        self._engine.run("sample", tasks)

    def _record(self, counts: Mapping[Shard, Counts], recipe: str, timings: dict[str, tuple[float, int]]) -> Record:
        plan, root, folder = self._plan, self._engine.root, self._plan.recipe.folder
        titles = ["tag"] * any(plan.taggers.values()) + [f"dedupe {method.name}" for method in plan.methods]
        titles += [DECONTAMINATE] * bool(plan.settings.decontaminate) + [f"mix {mix.name}" for mix in plan.mixes]
        timings = timings | {timing.title: (timing.seconds, timing.content_bytes) for timing in self._engine.timings}
        mixes = {
            mix.name: MixRecord(
                mix.settings.where,
                {n: (p.sources, {key: rule.text for key, rule in p.rules.items()}) for n, p in mix.parts.items()},
                mix.share,
            )
            for mix in plan.mixes
        }
        return Record(
            records.VERSION,
            os.path.relpath(folder, root) if f"{root}/".startswith(f"{folder}/") else folder,
            {s.name: self._source(s, Counts.total(counts[shard] for shard in s.shards)) for s in self._sources},
            mixes,
            {method.name: method.WHOLE_DOCUMENTS for method in plan.methods},
            self._matches,
            recipe,
            {title: timings[title] for title in [*titles, "count"] if title in timings},
        )

    def _source(self, source: Source, counts: Counts) -> SourceRecord:
        view, written = source.view, self._plan.recipe.data["sources"][source.name]
        written = written["documents"] if isinstance(written, Mapping) else getattr(written, "documents", written)
        locations: Sequence[Any] = [written] if isinstance(written, str | os.PathLike) else written
        return SourceRecord(
            [records.without_credentials(os.fspath(location)) for location in locations],
            view.shard.fields,
            view.shard.skip_bad_lines,
            {shard.name: shard.stamp for shard in source.shards},
            view.sets,
            view.given,
            sorted(view.fields),
            {cause: rule.text for cause, rule in view.drops.items()},
            view.edits,
            next((one.name for one in self._plan.taggers[source.name] if one.plugin.name == "Language"), None),
            counts.matched,
            counts.alone,
            self._sampled(source),
            {name: order.path.rpartition("/")[2] for name, order in _orders(source).items()},
        )

    def _clear_old_notes(self, manifest: Mapping[str, Any]) -> None:
        notes, store = self.notes, storage.store(self.notes)
        live = {records.record_file(self._engine.root), *(summary_file(notes, m.name) for m in self._plan.methods)}
        live |= {ids_file(notes, shard) for source in self._sources for shard in source.shards}
        live |= {order.path for source in self._sources for order in _orders(source).values()}
        live |= {draws_file(notes, name, f["name"]) for name, mix in manifest["mixes"].items() for f in mix["shards"]}
        store.remove([path for name, _ in store.walk(notes) if (path := f"{notes}/{name}") not in live], notes)


def _orders(source: Source) -> Mapping[str, Order]:
    return source.view.noting.orders if source.view.noting else {}


def _first_matches(path: str) -> list[Match]:
    """In different documents."""
    found: dict[Copy, Match] = {}
    with storage.open_file(path) as lines:
        for row in map(json.loads, islice(lines, 100)):
            copy, item = (row["source"], row["file"], row["line"]), f"{row['item_file']}, line {row['item_line']}"
            found.setdefault(copy, (copy, (row["start"], row["end"]), item, float(row["score"])))
    return list(found.values())[:_MATCHES]
