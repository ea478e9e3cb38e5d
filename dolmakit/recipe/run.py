"""Run a recipe: the stages in their fixed order, on one engine."""

import posixpath
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from dolmakit.data.layout import Shard
from dolmakit.engine.engine import HIDDEN, Engine, lock_file, open_engine
from dolmakit.engine.pool import Backend, ProcessPool, default_memory, usable_cpus
from dolmakit.errors import RecipeError, system_errors
from dolmakit.kernels import native
from dolmakit.options import convert
from dolmakit.recipe import manifest as manifests
from dolmakit.recipe import names
from dolmakit.recipe.plan import DECONTAMINATE, Kind, Plan, make_plan
from dolmakit.recipe.result import Result
from dolmakit.recipe.settings import Recipe, RunOptions, located
from dolmakit.stages.counts import Counts
from dolmakit.stages.decontaminate.stage import check_test_sets, decontaminate
from dolmakit.stages.dedupe.parts import INDEX_FILE
from dolmakit.stages.dedupe.stage import dedupe
from dolmakit.stages.index.stage import build_index
from dolmakit.stages.mix.stage import build_mix, preview_mix
from dolmakit.stages.sources import Source, all_views
from dolmakit.stages.tag import tag
from dolmakit.stages.tally import set_aside, tally
from dolmakit.tokens.reader import Tokens

_PREVIEW_BYTES, _PREVIEW_SHARDS = 32 << 20, 8  # stored, for each source


class Observer:
    """Follows a run, to report on it. This one does nothing."""

    notes = ""  # the folder in which stages leave notes for it, if they are to

    def start(self, engine: Engine, plan: Plan) -> None:
        """Before any work."""

    def measured(self, sources: list[Source]) -> list[Source]:
        """Once all attributes are written. It may ask for notes on the sources."""
        return sources

    def finish(self, manifest: Mapping[str, Any], counts: Mapping[Shard, Counts]) -> None:
        """Once all data is written, and before the manifest is."""


def run_options(given: Mapping[str, Any]) -> RunOptions:
    with located({}):
        options: RunOptions = convert(given, RunOptions, "")
    return options


def execute(
    recipe: Recipe, kind: Kind, options: RunOptions, *, dry_run: bool = False, observer: Observer | None = None
) -> Result:
    with system_errors(), located(recipe.data):
        plan = make_plan(recipe, kind, skip_bad_lines=options.on_error == "skip")
        names.check_declared(plan)
        if dry_run:
            return _preview(plan, options)
        with _engine_for(plan, options) as engine:
            return Result(engine.root, _run_stages(engine, plan, observer or Observer()), engine.timings)


@contextmanager
def start_engine(root: str, options: RunOptions, state: str = "", plan: Plan | None = None) -> Iterator[Engine]:
    """The files that a `plan` names are sent to workers on other machines."""
    workers = options.processes or usable_cpus()
    backend: Backend = ProcessPool(workers, warm_up=native.llvm)
    memory = default_memory(workers)
    with ExitStack() as stack:
        if options.ray is not None:
            from dolmakit.engine.cargo import Cargo
            from dolmakit.engine.cluster import LOCAL, connected
            from dolmakit.recipe.cargo import cargo_of

            cargo, private = cargo_of(plan) if plan else Cargo(), options.ray == LOCAL
            stack.enter_context(connected(options.ray, workers))
            from dolmakit.engine.ray_pool import RayPool

            backend = pool = RayPool(cargo, lock_file(root, state), options.processes, private=private)
            stack.callback(pool.close)
            memory = memory if private else pool.memory
        memory = options.memory or memory
        yield stack.enter_context(open_engine(root, backend, memory, state=state, progress=options.progress))


@contextmanager
def _engine_for(plan: Plan, options: RunOptions) -> Iterator[Engine]:
    if plan.kind in ("run", "tokens"):
        with start_engine(plan.settings.output, options, plan=plan) as engine:
            _take_over(engine, plan)
            yield engine
        return
    roots = {posixpath.dirname(str(view.shard.documents_folder)) for view in all_views(plan.sources)}
    with ExitStack() as stack:
        output, idle = plan.settings.output, replace(options, ray=None)  # the others only keep receipts
        engine, *others = (
            stack.enter_context(
                start_engine(root, options if root == output else idle, f"{root}/attributes/{HIDDEN}", plan)
            )
            for root in dict.fromkeys([output, *sorted(roots if plan.kind == "beside" else ())])
        )
        # Each data set's own receipts say which of its attributes are ours, whichever others it is run with.
        sets = [
            *{tagger.name for own in plan.taggers.values() for tagger in own},
            *(method.name for method in plan.methods),
        ]
        sets += [DECONTAMINATE] if plan.settings.decontaminate else []
        for other in others:
            views = [
                view for view in all_views(plan.sources) if view.shard.documents_folder == f"{other.root}/documents"
            ]
            other.receipts.claim(paths := [view.attribute_path(name) for view in views for name in sets])
            engine.receipts.claim(paths, vouched=True)
        yield engine


def _take_over(engine: Engine, plan: Plan) -> None:
    """A run clears away what earlier ones left, so that must be neither its input nor another command's work."""
    inputs = [shard.path for source in plan.sources for shard in source.shards]
    inputs += [f"{folder}/{INDEX_FILE}" for method in plan.methods for folder in method.against]
    for path in filter(engine.receipts.owns, inputs):
        raise RecipeError(
            f"{path} is both an input and an earlier run's output in {engine.root}; choose another output"
        )
    engine.dedicate("dolmakit tokenize" if plan.kind == "tokens" else "dolmakit run")
    engine.withdrawn.append(f"{engine.root}/{manifests.FILE}")


def _run_stages(engine: Engine, plan: Plan, observer: Observer) -> dict[str, Any]:
    manifest = manifests.describe_run(plan)
    observer.start(engine, plan)
    sources, counts = _measure(engine, plan, manifest, observer.notes)
    sources = observer.measured(sources)
    whole = plan.kind in ("run", "tokens")
    if whole and (plan.methods or plan.settings.decontaminate or any(s.view.drops or s.view.edits for s in sources)):
        counts = {}  # tagging counted what was read, but not what was dropped
    mixes = {}
    for mix in plan.mixes:
        mixes[mix.name], found = build_mix(engine, sources, mix, observer.notes)
        counts |= found
        if mix.settings.index:
            index = build_index(engine, Tokens(mix.tokens_folder), f"{mix.folder}/index")
            mixes[mix.name] = mixes[mix.name] | {"index": index}
    if whole or sources[0].shards[0].skip_bad_lines:
        counts |= tally(engine, [source for source in sources if source.shards[0] not in counts])
    set_aside(engine, counts, f"{engine.root}/rejected")
    if counts:
        totals = [Counts.total(counts[shard] for shard in source.shards) for source in sources]
        manifest["sources"] = {
            s.name: manifests.describe_source(s, total) for s, total in zip(sources, totals, strict=True)
        }
    if whole:
        manifest["mixes"] = mixes
        observer.finish(manifest, counts)
        engine.remove_leftovers(keeping=engine.withdrawn)
        engine.publish(f"{engine.root}/{manifests.FILE}", manifests.encode(manifest))
    return manifest


def _measure(
    engine: Engine, plan: Plan, manifest: dict[str, Any], notes: str = ""
) -> tuple[list[Source], dict[Shard, Counts]]:
    """The stages that write attributes."""
    check_test_sets(engine, plan.settings.decontaminate)
    sources, counts = tag(engine, names.resolve_others(engine, plan), plan.taggers)
    seen: dict[str, set[str]] = {}
    for name, made in (item for source in sources for item in source.view.sets.items()):
        seen.setdefault(name, set()).update(made.names)
    names.check_declared(plan, seen)
    for method in plan.methods:
        sources, manifest.setdefault("dedupe", {})[method.name] = dedupe(engine, sources, method, notes)
    if plan.settings.decontaminate:
        sources, manifest[DECONTAMINATE] = decontaminate(engine, sources, plan.settings.decontaminate)
    return sources, counts


def _preview(plan: Plan, options: RunOptions) -> Result:
    """Plan the mixes by running the earlier stages on a sample, in a temporary folder."""
    samples = {source.name: _sample(source.shards) for source in plan.sources}
    scales = {
        source.name: sum(s.size for s in source.shards)
        / (sum(min(s.size, s.head or 0) for s in samples[source.name]) or 1)
        for source in plan.sources
    }
    manifest = manifests.describe_run(plan)
    manifest["inputs"] = {
        s.name: {"shards": len(s.shards), "stored_bytes": sum(one.size for one in s.shards)} for s in plan.sources
    }
    here = replace(options, progress=False, ray=None)
    with tempfile.TemporaryDirectory() as folder, start_engine(folder, here) as engine:
        sources = [
            replace(
                source, shards=samples[source.name], view=replace(source.view, attribute_root=f"{folder}/{source.name}")
            )
            for source in plan.sources
        ]
        sampled = replace(plan, sources=sources, methods=[replace(method, save_index=False) for method in plan.methods])
        if plan.mixes:
            sources, _ = _measure(engine, sampled, {})
            manifest["mixes"] = {mix.name: preview_mix(engine, sources, mix, scales) for mix in plan.mixes}
    return Result(plan.settings.output, manifest, dry_run=True)


def _sample(shards: Sequence[Shard]) -> tuple[Shard, ...]:
    """All of a small source; of a large one, the start of some shards from all over it."""
    total = sum(shard.size for shard in shards)
    if total <= _PREVIEW_BYTES:
        return tuple(replace(shard, head=total) for shard in shards)
    count = min(len(shards), max(_PREVIEW_SHARDS, _PREVIEW_BYTES * len(shards) // total))
    head = _PREVIEW_BYTES // min(count, _PREVIEW_SHARDS)
    return tuple(replace(shards[number * len(shards) // count], head=head) for number in range(count))
