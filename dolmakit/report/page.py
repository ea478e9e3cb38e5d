"""report.html: the figures as JSON, in one file with the code that shows them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from dolmakit.data import storage
from dolmakit.recipe.manifest import read_manifest
from dolmakit.recipe.plan import DECONTAMINATE
from dolmakit.report.differences import differences
from dolmakit.report.profile import Profile
from dolmakit.report.record import REPORT, Copy, Record, notes_folder, read_notes, read_record
from dolmakit.stages.dedupe.summary import summary_file
from dolmakit.stages.notes.taker import asked_key

_STATIC = Path(__file__).with_name("static")
_MOST_BYTES = 4_500_000
_SAMPLES, _GROUPS = 1200, 200


def rebuild(output: str) -> str:
    """Write a finished run's report, and give its path."""
    storage.write_bytes(path := f"{output}/{REPORT}", page(output, read_manifest(output), read_record(output)))
    return path


def page(output: str, manifest: Mapping[str, Any], record: Record) -> bytes:
    folder = notes_folder(output)
    notes = {
        name: {shard: read_notes(f"{folder}/shards/{file}") for shard, file in source.notes.items()}
        for name, source in record.sources.items()
    }
    stages = [*record.methods, DECONTAMINATE]
    profiles = {
        name: Profile(record.sources[name], notes[name], source["read"] - source["rejected"], stages)
        for name, source in manifest["sources"].items()
    }

    def quoted(copy: Copy, span: tuple[int, int] | None = None) -> dict[str, Any]:
        source, file, line = copy
        return {"source": source, **notes[source][file]["asked"][asked_key(line, span)]}

    figures = {
        **{key: manifest.get(key) for key in ("dolmakit", "seed", "tokenizer")},
        "dedupe": [_method(name, own, record, folder, quoted) for name, own in manifest.get("dedupe", {}).items()],
        "decontaminate": [
            {"name": name, **own}
            | {
                "examples": [
                    quoted(*match[:2]) | {"item": match[2], "score": match[3]} for match in record.matches[name]
                ]
            }
            for name, own in manifest.get(DECONTAMINATE, {}).items()
        ],
        "mixes": [_mix(name, mix) for name, mix in manifest["mixes"].items()],
        "timings": [[title, *timing] for title, timing in record.timings.items()],
        "recipe": record.recipe[:200_000],
    }
    for detail in (1, 0.5, 0.2, 0.1, 0):  # less of it only for recipes with very many sources and rules
        figures["sources"] = [
            {"name": name, **source, "shards": len(source["shards"]), "causes": list(source["dropped"])}
            | {"matched": record.sources[name].matched, "alone": record.sources[name].alone}
            | profiles[name].figures(round(_SAMPLES * detail / len(profiles)), detail)
            for name, source in manifest["sources"].items()
        ]
        # With no `<` in it, nothing in a document can end the script element or start a comment.
        if len(data := msgspec.json.encode(figures).replace(b"<", b"\\u003c")) < _MOST_BYTES:
            break
    template = (_STATIC / "report.html").read_bytes()
    return re.sub(rb"\{\{ (\S+) \}\}", lambda match: data if match[1] == b"figures" else _file(match[1]), template)


def _file(name: bytes) -> bytes:
    return (_STATIC / name.decode()).read_bytes()


def _method(name: str, counts: Mapping[str, Any], record: Record, folder: str, quoted: Any) -> dict[str, Any]:
    if not record.methods[name]:
        return {"name": name, **counts}
    summary, pairs = read_notes(summary_file(folder, name)), []
    for *copies, similarity in summary["pairs"]:
        dropped, kept = map(quoted, copies)
        stretches = differences(kept.pop("text"), dropped.pop("text"))
        pairs.append({"kept": kept, "dropped": dropped, "similarity": similarity, "stretches": stretches})
    return {"name": name, **counts, **summary, "pairs": pairs}


def _mix(name: str, mix: Mapping[str, Any]) -> dict[str, Any]:
    groups = [{"name": group[:200], **own} for group, own in mix["groups"].items()]
    if len(groups) > _GROUPS:
        groups = sorted(groups, key=lambda group: -group["target"])[:_GROUPS]
    counts = {"groups": groups, "all_groups": len(mix["groups"]), "shards": len(mix["shards"])}
    return {"name": name, **mix, **counts, "files": sum(about["bytes"] for about in mix["files"].values())}
