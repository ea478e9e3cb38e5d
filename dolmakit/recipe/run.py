"""Run a recipe: the stages in their fixed order, on one engine. Each is imported only if it is used."""

from collections.abc import Mapping
from typing import Any

from dolmakit.data.layout import Shard
from dolmakit.engine.engine import Engine
from dolmakit.errors import system_errors
from dolmakit.recipe import manifest as manifests
from dolmakit.recipe import names
from dolmakit.recipe.engines import engine_for
from dolmakit.recipe.plan import DECONTAMINATE, Kind, Plan, make_plan
from dolmakit.recipe.result import Result
from dolmakit.recipe.settings import Recipe, RunOptions, located
from dolmakit.stages.counts import Counts
from dolmakit.stages.sources import Source
from dolmakit.stages.tag import tag
from dolmakit.stages.tally import set_aside, tally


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


def execute(
    recipe: Recipe, kind: Kind, options: RunOptions, *, dry_run: bool = False, observer: Observer | None = None
) -> Result:
    with system_errors(), located(recipe.data):
        plan = make_plan(recipe, kind, skip_bad_lines=options.on_error == "skip")
        names.check_declared(plan)
        if dry_run:
            from dolmakit.recipe.preview import preview

            return preview(plan, options)
        with engine_for(plan, options) as engine:
            return Result(engine.root, _run_stages(engine, plan, observer or Observer()), engine.timings)


def _run_stages(engine: Engine, plan: Plan, observer: Observer) -> dict[str, Any]:
    manifest = manifests.describe_run(plan)
    observer.start(engine, plan)
    sources, counts = measure(engine, plan, manifest, observer.notes)
    sources = observer.measured(sources)
    whole = plan.owns_output
    if whole and (plan.methods or plan.settings.decontaminate or any(s.view.drops or s.view.edits for s in sources)):
        counts = {}  # tagging counted what was read, but not what was dropped
    mixes = {}
    for mix in plan.mixes:
        from dolmakit.stages.mix.stage import build_mix

        mixes[mix.name], found = build_mix(engine, sources, mix, observer.notes)
        counts |= found
        if mix.settings.index:
            from dolmakit.stages.index.stage import build_index
            from dolmakit.tokens.reader import Tokens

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


def measure(
    engine: Engine, plan: Plan, manifest: dict[str, Any], notes: str = ""
) -> tuple[list[Source], dict[Shard, Counts]]:
    """The stages that write attributes."""
    if plan.settings.decontaminate:
        from dolmakit.stages.decontaminate.stage import check_test_sets, decontaminate

        check_test_sets(engine, plan.settings.decontaminate)
    sources, counts = tag(engine, names.resolve_others(engine, plan), plan.taggers)
    seen: dict[str, set[str]] = {}
    for name, made in (item for source in sources for item in source.view.sets.items()):
        seen.setdefault(name, set()).update(made.names)
    names.check_declared(plan, seen)
    for method in plan.methods:
        from dolmakit.stages.dedupe.stage import dedupe

        sources, manifest.setdefault("dedupe", {})[method.name] = dedupe(engine, sources, method, notes)
    if plan.settings.decontaminate:
        sources, manifest[DECONTAMINATE] = decontaminate(engine, sources, plan.settings.decontaminate)
    return sources, counts
