"""What a run gives back, and the tables that close it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dolmakit.engine.display import Timing


@dataclass(frozen=True)
class Result:
    output: str
    manifest: dict[str, Any]  # as in manifest.json; after a dry run, "mixes" holds the plans
    timings: list[Timing] = field(default_factory=list)  # of the stages that had work to do
    dry_run: bool = False

    def __str__(self) -> str:
        return "\n\n".join(self._sections())

    def _sections(self) -> Iterator[str]:
        manifest = self.manifest
        if self.dry_run:
            rows = [[name, found["shards"], found["stored_bytes"]] for name, found in manifest["inputs"].items()]
            yield table(["source", "shards", "stored bytes"], rows)
        if sources := manifest.get("sources"):
            yield _funnel(sources, manifest.get("mixes", {}) if not self.dry_run else {})
        for name, found in manifest.get("dedupe", {}).items():
            if not sources or "false_positive_rate" in found:
                yield _duplicates(name, found)
        if test_sets := manifest.get("decontaminate"):
            rows = [
                [name, found["items"], found["items_found"], found["documents"]] for name, found in test_sets.items()
            ]
            yield table(["test set", "items", "found", "in documents"], rows)
        for name, mix in manifest.get("mixes", {}).items():
            if self.dry_run or any(group["target"] != group["available"] for group in mix["groups"].values()):
                yield _blend(name, mix)


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells]
    return "\n".join("  ".join(row).rstrip() for row in aligned)


def _funnel(sources: Mapping[str, Any], mixes: Mapping[str, Any]) -> str:
    counts = list(sources.values())
    causes: list[str] = []
    for source in counts:  # each source's order is kept: a cause of its own goes before the next that it shares
        at = len(causes)
        for cause in reversed(source["dropped"]):
            if cause not in causes:
                causes.insert(at, cause)
            at = causes.index(cause)
    rows: list[list[Any]] = [["read", *(source["read"] for source in counts)]]
    if any(source["rejected"] for source in counts):
        rows.append(["  rejected as unreadable", *(source["rejected"] for source in counts)])
    rows += [[f"  dropped: {cause}", *(source["dropped"].get(cause, "-") for source in counts)] for cause in causes]
    rows.append(["kept", *(source["kept"] for source in counts)])
    if any(source["edits"] for source in counts):
        rows.append(["  of which edited", *(source["edited"] for source in counts)])
    for name, mix in mixes.items():
        for unit in ("documents", "tokens")[: 1 + (mix["unit"] == "tokens")]:
            rows.append([f"{unit} in {name}", *(mix["sources"].get(source, {}).get(unit, "-") for source in sources)])
    if len(sources) > 1:
        rows = [[*row, sum(cell for cell in row if isinstance(cell, int))] for row in rows]
    return table(["documents", *sources, *["total"] * (len(sources) > 1)], rows)


def _duplicates(name: str, found: Mapping[str, Any]) -> str:
    line = f"{name}: {found['marked']:,} of {found['documents']:,} documents marked, {found['characters']:,} characters"
    return line + (f"; false-positive rate {found['false_positive_rate']:g}" if "false_positive_rate" in found else "")


def _blend(name: str, mix: Mapping[str, Any]) -> str:
    unit, done = mix["unit"], "documents" in mix
    rows = [
        [group, f"{'~' * found['estimated']}{found['available']:,}", found["target"], f"{found['target_share']:.2%}"]
        + ([found[unit], f"{found['share']:.2%}"] if done else [])
        + [f"{found['repeats']:.2f}"]
        for group, found in mix["groups"].items()
    ]
    return table(
        [f"mix {name} ({unit})", "available", "target", "share", *["reached", "share"] * done, "repeats"], rows
    )
