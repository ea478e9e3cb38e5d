"""A dry run: plan the mixes from a sample."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace

from dolmakit.data.layout import Shard
from dolmakit.recipe import manifest as manifests
from dolmakit.recipe.engines import start_engine
from dolmakit.recipe.plan import Plan
from dolmakit.recipe.result import Result
from dolmakit.recipe.run import measure
from dolmakit.recipe.settings import RunOptions
from dolmakit.stages.mix.stage import preview_mix

_PREVIEW_BYTES, _PREVIEW_SHARDS, _MOST_SHARDS = 32 << 20, 8, 500  # stored, for each source


def preview(plan: Plan, options: RunOptions) -> Result:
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
            sources, _ = measure(engine, sampled, {})
            manifest["mixes"] = {mix.name: preview_mix(engine, sources, mix, scales) for mix in plan.mixes}
    return Result(plan.settings.output, manifest, dry_run=True)


def _sample(shards: Sequence[Shard]) -> tuple[Shard, ...]:
    """All of a small source; of a large one, the start of some shards from all over it."""
    total = sum(shard.size for shard in shards)
    if total <= _PREVIEW_BYTES and len(shards) <= _MOST_SHARDS:
        return tuple(replace(shard, head=total) for shard in shards)
    count = min(len(shards), _MOST_SHARDS, max(_PREVIEW_SHARDS, _PREVIEW_BYTES * len(shards) // (total or 1)))
    head = _PREVIEW_BYTES // min(count, _PREVIEW_SHARDS)
    return tuple(replace(shards[number * len(shards) // count], head=head) for number in range(count))
