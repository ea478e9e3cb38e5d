"""The manifest: what a run read, dropped and wrote. It holds no times or folders, so equal runs give equal bytes."""

import json
from collections.abc import Mapping
from typing import Any

from dolmakit import __version__
from dolmakit.data import storage
from dolmakit.errors import DolmakitError, check_version
from dolmakit.recipe.plan import Plan
from dolmakit.stages.counts import Counts
from dolmakit.stages.sources import Source

VERSION = 1
FILE = "manifest.json"


def describe_run(plan: Plan) -> dict[str, Any]:
    manifest: dict[str, Any] = {"version": VERSION, "dolmakit": __version__, "seed": plan.settings.seed}
    if vocabulary := plan.mixes[0].vocabulary if plan.mixes else None:
        manifest["tokenizer"] = {
            "name": vocabulary.title,
            "sha256": vocabulary.sha256,
            "vocabulary_size": vocabulary.size,
        }
        manifest["tokenizer"] |= {name: getattr(vocabulary, name) for name in ("dtype", "eos", "bos", "pad")}
    return manifest


def describe_source(source: Source, counts: Counts) -> dict[str, Any]:
    return {
        "read": counts.read,
        "rejected": counts.rejected,
        "dropped": counts.dropped,
        "kept": counts.kept,
        "edited": counts.edited,
        "bytes": {
            "read": counts.bytes,
            "dropped": counts.dropped_bytes,
            "edited_out": counts.edited_bytes,
            "kept": counts.kept_bytes,
        },
        "rules": {cause: rule.text for cause, rule in source.view.drops.items()},
        "edits": [{"spans": edit.spans, "replace": edit.replace} for edit in source.view.edits],
        "attribute_sets": list(source.view.sets),
        "shards": [shard.name for shard in source.shards],
    }


def encode(manifest: Mapping[str, Any]) -> bytes:
    return json.dumps(manifest, indent=1).encode() + b"\n"


def read_manifest(output: str) -> dict[str, Any]:
    path = f"{output}/{FILE}"
    if not storage.stamp(path):
        raise DolmakitError(f"{path} is missing: {output} is not an output of dolmakit, or its last run did not finish")
    try:
        manifest = dict(json.loads(storage.read_bytes(path)))
        check_version(path, manifest["version"], VERSION)
    except (ValueError, KeyError, TypeError):
        raise DolmakitError(f"{path} is damaged; run the recipe again") from None
    return manifest
