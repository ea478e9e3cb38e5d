"""Order the phases of one mix, and describe the result."""

import hashlib
import json
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from dolmakit.data import storage
from dolmakit.data.layout import Shard
from dolmakit.engine.engine import Engine, Step
from dolmakit.engine.tasks import Task, key_of
from dolmakit.kernels.native import Array
from dolmakit.stages.counts import Counts
from dolmakit.stages.mix.groups import group_id
from dolmakit.stages.mix.plan import Planner
from dolmakit.stages.mix.quotas import planned_table, set_quotas
from dolmakit.stages.mix.settings import Mix
from dolmakit.stages.mix.shuffle import InOrder, Picks, Shuffled
from dolmakit.stages.mix.write import Layout, plan_files, write_files
from dolmakit.stages.regroup import Files, regroup
from dolmakit.stages.sources import Source, View, all_views
from dolmakit.stages.tally import final_identity
from dolmakit.tokens import formats

log = logging.getLogger("dolmakit")
_SLICE_BYTES = 32 << 20  # fixed, not set by the memory, since it shapes the order
_LEAST_FILE, _MOST_FILE, _FILES = 16 << 20, 1 << 30, 16  # bytes before compression
_LEAST_STRETCH = 4_000_000  # tokens


def build_mix(
    engine: Engine, sources: Sequence[Source], mix: Mix, notes: str = ""
) -> tuple[dict[str, Any], dict[Shard, Counts]]:
    """The mix's entry in the manifest, and the counts of the shards that it read. `notes` is a folder for `explain`."""
    used = [source for source in sources if mix.parts_of(source.name)]
    views = all_views(used)
    folders = [engine.receipts.relative(folder + "/") for folder in (mix.folder, mix.tokens_folder)]
    key = key_of(mix.identity, folders, [final_identity(source, mix.rules_for(source.name)) for source in used])
    result = engine.step(
        f"mix {mix.name}", key_of(key, bool(notes)), lambda step: _build(engine, step, mix, views, notes)
    )
    if not result["mix"]["documents"]:
        log.warning("mix '%s' has no documents", mix.name)
    return result["mix"], {view.shard: Counts(**counts) for view, counts in zip(views, result["counts"], strict=True)}


def preview_mix(engine: Engine, sources: Sequence[Source], mix: Mix, scales: Mapping[str, float]) -> Any:
    """The planned table, from a sample of each source that is so many times smaller than the whole."""

    def work(step: Step) -> Any:
        planner = Planner(step, mix, views)
        planner.take_stock()
        for name, supply in planner.supplies.items():
            held = [
                (views[own[0]], result["stocks"][name]) for _, own, result in planner.picks if name in result["stocks"]
            ]
            whole = sum(stock["bytes"] * scales[view.shard.source] for view, stock in held)
            supply.scale = whole / supply.stock.bytes if supply.stock.bytes else 1
        set_quotas(mix, list(planner.supplies.values()), final=True)
        return {"unit": mix.unit, "groups": planned_table(planner.supplies)}

    views = all_views(source for source in sources if mix.parts_of(source.name))
    return engine.step(f"plan {mix.name}", "", work)


def _build(engine: Engine, step: Step, mix: Mix, views: Sequence[View], notes: str) -> dict[str, Any]:
    planner = Planner(step, mix, views)
    planner.take_stock()
    planner.pick_enough()
    stretches = _stretches(step, mix, planner)
    schema = None
    if mix.settings.documents == "parquet":
        from dolmakit.stages.mix.parquet import unified

        schema = unified(dict.fromkeys(kind for _, _, result in planner.picks for kind in result["types"]))
    masked = bool(mix.settings.pack) or any(s.quota and s.stock.picked_chats for s in planner.supplies.values())
    layout = Layout(mix, masked, schema, notes)
    most = mix.tokenizer.shard_tokens if mix.tokenizer else None
    counts = step.run("plan files", [Task(plan_files, (stretch, most)) for stretch in stretches])
    tasks = [
        Task(write_files, (stretch, layout, first, own), [p for n in range(len(own)) for p in layout.paths(first + n)])
        for stretch, own, first in zip(stretches, counts, accumulate(map(len, counts), initial=0), strict=False)
        if own
    ]
    written = step.run("write", tasks)
    digests = {
        p: d
        for task, result in zip(tasks, written, strict=True)
        for p, d in zip(task.outputs, result["digests"], strict=True)
    }
    shards = [file for result in written for file in result["files"]]
    beside = _side_files(layout, shards)
    step.run("describe", [Task(storage.write_bytes, (path, content), [path]) for path, content in beside.items()])
    digests |= {
        p: {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()} for p, content in beside.items()
    }
    files = {engine.receipts.relative(path): digest for path, digest in sorted(digests.items())}
    return {"mix": _summary(mix, planner, written) | {"shards": shards, "files": files}, "counts": planner.counts}


def _stretches(step: Step, mix: Mix, planner: Planner) -> Sequence[Shuffled | InOrder]:
    """Cut the mix into the stretches that single tasks write: one file each, or more if files are to be small."""
    supplies = planner.supplies
    weight = sum(
        s.stock.picked_weight * (s.quota / s.stock.picked_size if s.stock.picked_size else 1) for s in supplies.values()
    )
    count = weight / min(max(weight / _FILES, _LEAST_FILE), _MOST_FILE)
    if mix.tokenizer and (most := mix.tokenizer.shard_tokens):
        # A little under, so that chance seldom pushes a stretch over into one more file.
        count = sum(supply.quota for supply in supplies.values()) / (0.98 * most * math.ceil(_LEAST_STRETCH / most))
    count = max(math.ceil(round(count, 6)), 1)
    if not mix.settings.shuffle:
        grouped: list[list[tuple[str, int, int]]] = [[] for _ in range(count)]
        done = 0.0
        for path, _, result in planner.picks:
            own = sum(stock["picked_weight"] for stock in result["stocks"].values())
            for low, high in result["runs"]:
                size = own / len(result["runs"])
                grouped[min(int((done + size / 2) / weight * count), count - 1)].append((path, low, high))
                done += size
        return [InOrder(runs) for runs in grouped]
    selection = planner.select()
    copies = {
        name: math.ceil(s.quota / s.stock.picked_size if s.stock.picked_size else mix.repeats_of(s.stock.part) or 0)
        for name, s in supplies.items()
    }
    by_copies: dict[int, list[str]] = {}
    for path, _, result in planner.picks:
        if result["runs"]:
            by_copies.setdefault(max(copies[name] for name in result["stocks"]), []).append(path)
    each = max(math.ceil(weight / count / _SLICE_BYTES), 1)
    picks = [
        Picks(regroup(step, f"picks x{most}", Files.of(files, planner.run_bytes), count * each), most)
        for most, files in sorted(by_copies.items())
        if most
    ]
    return [Shuffled(picks, selection, range(n * each, (n + 1) * each), count * each) for n in range(count)]


def _side_files(layout: Layout, shards: list[dict[str, Any]]) -> dict[str, bytes]:
    mix = layout.mix
    if not (mix.tokenizer and (vocabulary := mix.vocabulary)):
        return {}
    metadata: dict[str, Any] = {
        "version": formats.VERSION,
        "format": mix.tokenizer.format,
        "tokenizer": vocabulary.title,
    }
    metadata |= {name: getattr(vocabulary, name) for name in ("dtype", "eos", "bos", "pad")}
    metadata |= {
        "vocabulary_size": vocabulary.size,
        "masked": layout.masked,
        "pack": mix.settings.pack,
        "files": shards,
    }
    files = {
        formats.METADATA: json.dumps(metadata, indent=1).encode(),
        "tokenizer.json": Path(vocabulary.file).read_bytes(),
    }
    if mix.tokenizer.format == "olmo" and shards:
        files["source_mixture.yaml"] = (
            "# For OLMo-core's SourceMixtureList.from_yaml. The files are blended already, so they are one source.\n"
            "# The path starts at this folder: train from here, or put the folder's own path before it.\n"
            f"sources:\n  - source_name: {json.dumps(mix.name)}\n    target_ratio: 1.0\n    paths: [part-*.npy]\n"
        ).encode()
    return {f"{mix.tokens_folder}/{name}": content for name, content in files.items()}


def _summary(mix: Mix, planner: Planner, written: Sequence[dict[str, Any]]) -> dict[str, Any]:
    reached = {column: defaultdict[int, Array](lambda: np.zeros(2, np.int64)) for column in ("group", "source")}
    for column, key, *totals in (row for result in written for row in result["reached"]):
        reached[column][key] += totals
    documents, size = sum(reached["group"].values(), np.zeros(2, np.int64)).tolist()
    sources = dict.fromkeys(source for part in mix.parts.values() for source in part.sources)
    groups = planned_table(planner.supplies)
    for name, group in groups.items():
        own_documents, own_size = reached["group"][group_id(name)].tolist()
        group |= {"documents": own_documents, mix.unit: own_size, "share": round(own_size / (size or 1), 6)}
    lengths = np.sum([np.zeros(64, np.int64), *(result["lengths"] for result in written)], axis=0)
    return {
        "documents": documents,
        "unit": mix.unit,
        mix.unit: size,
        "groups": groups,
        "sources": {
            name: dict(zip(("documents", mix.unit), reached["source"][group_id(name)].tolist(), strict=True))
            for name in sources
        },
        "lengths": {str(1 << bits >> 1): int(lengths[bits]) for bits in np.flatnonzero(lengths).tolist()},
    }
