"""Why one document is in, or out: its values, its copies, its edits and its places in the mixes."""

import difflib
import json
import math
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from dolmakit.data import storage
from dolmakit.errors import DolmakitError
from dolmakit.kernels.native import Array
from dolmakit.recipe.manifest import read_manifest
from dolmakit.recipe.plan import DECONTAMINATE
from dolmakit.report.lookup import THREADS, Finder, Found, integers_in
from dolmakit.report.record import MixRecord, notes_folder, read_record
from dolmakit.report.values import listed, spelt, value_of, values_seen
from dolmakit.rules.rule import Rule
from dolmakit.stages.decontaminate.stage import report_file
from dolmakit.stages.dedupe.stage import clusters_file
from dolmakit.stages.mix.groups import NO_LABEL, Keys
from dolmakit.stages.mix.write import draws_file
from dolmakit.stages.notes.table import shown
from dolmakit.stages.sources import Judged
from dolmakit.stages.tally import Survivors
from dolmakit.tokens.reader import Tokens

MOST = 20  # documents with one id
_COMPARED = 20_000  # lines; a diff of more would take too long


class Run:
    """A finished run's output."""

    def __init__(self, output: str) -> None:
        self.output, self.manifest, self.record = output, read_manifest(output), read_record(output)
        self._finder = Finder(output, self.record)

    def explain(self, name: str) -> tuple[list[dict[str, Any]], int]:
        """The first documents with an id, or the one at SOURCE/FILE:LINE, and how many there are."""
        if found := self._finder.by_id(name):
            return [self._explained(one) for one in found[:MOST]], len(found)
        place = re.fullmatch(r"([^/]+)/(.+):(\d{1,18})", name)
        if place and (document := self.at(f"{place[1]}/{place[2]}", int(place[3]))):
            return [document], 1
        if rejected := list(islice(self._rejected(name), MOST)):
            return rejected, len(rejected)
        raise DolmakitError(f"no document of this run has the id {name!r}. A place, as SOURCE/FILE:LINE, works too")

    def at(self, label: str, line: int) -> dict[str, Any] | None:
        source, _, file = label.partition("/")
        return next(map(self._explained, self._finder.by_place((source, file, line))), None)

    def _explained(self, found: Found) -> dict[str, Any]:
        mixes = {name: mix for name, mix in self.record.mixes.items() if _parts(mix, found.source)}
        texts = [text for mix in mixes.values() for own in _parts(mix, found.source).values() for text in own.values()]
        texts += [mix.where for mix in mixes.values() if mix.where]
        edits = self.record.sources[found.source].edits
        judged, attributes = self._finder.read(found, [*map(Rule, texts), *(edit.rule for edit in edits)])
        survivor, batch, causes = Survivors.of(judged), judged.batch, list(judged.view.drops)
        cause = survivor.causes(np.arange(1))[0]
        text, stages = batch.texts[0], [*self.record.methods, DECONTAMINATE]
        rules = []
        for number, (name, rule) in enumerate(judged.view.drops.items()):
            reached = name not in stages or cause not in causes[:number]  # a stage sees only what is still in
            holds = bool(judged.matches[number, 0]) if reached else None
            rules.append(
                {
                    "name": name,
                    "rule": rule.text,
                    "holds": holds,
                    "values": values_seen(rule, judged) if reached else {},
                }
            )
        explained = {"id": batch.ids.decoded()[0], "source": found.source, "file": found.file, "line": found.line}
        return explained | {
            "path": self._as_written(found.source, batch.shard.path),
            "kept": cause is None,
            "cause": cause,
            "characters": len(text),
            "start": text[:300],
            "attributes": {shown(key): _compact(spans, len(text)) for key, spans in attributes.items()},
            "rules": rules,
            "duplicate_of": self._kept_copy(cause, found) if cause and self.record.methods.get(cause) else None,
            "test_items": list(self._test_items(found)) if cause == DECONTAMINATE else [],
            "edits": [
                {"spans": edit.spans, "replace": edit.replace, "at": [span[:2] for span in spans]}
                for edit in edits
                if judged.alive[0] and (spans := edit.chosen(judged).at(0))
            ],
            "diff": _diff(text, survivor.edited.text.decoded()[0]),
            "mixes": {name: self._in_mix(name, survivor) for name in self.record.mixes} if cause is None else {},
        }

    def _as_written(self, source: str, path: str) -> str:
        """With ${NAME} where the recipe has it."""
        for name in re.findall(r"\$\{(\w+)\}", " ".join(self.record.sources[source].documents)):
            if value := os.environ.get(name, "").rstrip("/"):
                path = path.replace(value, f"${{{name}}}", 1)
        return path

    def _rejected(self, name: str) -> Iterator[dict[str, Any]]:
        """An unreadable line has no id for sure, but one may be seen in it."""
        folder = f"{self.output}/rejected"
        pattern = re.compile(rf'"\s*:\s*"?{re.escape(name)}["\s,}}]')
        for path, _ in sorted(storage.store(folder).walk(folder, lambda path: path[0] != ".")):
            with storage.open_file(f"{folder}/{path}") as lines:
                for row in map(json.loads, lines):
                    if name == f"{row['file']}:{row['line']}" or pattern.search(row["content"]):
                        source, _, file = row["file"].partition("/")
                        about = {"id": None, "source": source, "file": file, "line": row["line"], "kept": False}
                        yield about | {"cause": "unreadable", "problem": row["cause"], "start": row["content"][:300]}

    def _kept_copy(self, method: str, found: Found) -> dict[str, Any] | None:
        import pyarrow.parquet as pq

        with storage.open_file(clusters_file(self.output, method)) as stream:
            file = pq.ParquetFile(stream)
            for group in range(file.num_row_groups):
                lines = file.read_row_group(group, ["line"])["line"].combine_chunks()
                rows = np.flatnonzero(np.frombuffer(lines.buffers()[1], np.int64, len(lines)) == found.line)
                table = file.read_row_group(group) if len(rows) else None
                for row in (table.slice(at, 1).to_pylist()[0] for at in rows.tolist() if table):
                    if (row["source"], row["file"]) == found[:2]:
                        copy = {name: row[f"kept_{name}"] for name in ("id", "source", "file", "line")}
                        return copy | {"similarity": row["similarity"]}
        return None

    def _test_items(self, found: Found) -> Iterator[dict[str, Any]]:
        wanted = f'"line": {found.line},'.encode()
        for title in self.manifest[DECONTAMINATE]:
            with storage.open_file(report_file(self.output, title)) as lines:
                for row in (json.loads(line) for line in lines if wanted in line):
                    if (row.pop("source"), row.pop("file"), row.pop("line")) == found[:3]:
                        yield {key: value for key, value in row.items() if key != "id"}

    def _in_mix(self, name: str, survivor: Survivors) -> dict[str, Any]:
        mix, settings, batch = self.manifest["mixes"][name], self.record.mixes[name], survivor.judged.batch
        keys, stems = Keys.of(survivor, self.manifest["seed"]), [shard["name"] for shard in mix["shards"]]
        if reason := _exclusion(settings, survivor.judged, keys):
            return {"copies": 0, "reason": reason, "documents": [], "tokens": []}

        def lines_in(stem: str) -> Array:
            chunks = integers_in(draws_file(notes_folder(self.output), name, stem))
            return np.flatnonzero(np.concatenate([chunk == keys.draws[0] for chunk in chunks])) + 1

        with ThreadPoolExecutor(THREADS) as threads:
            lines = {
                stem: own.tolist() for stem, own in zip(stems, threads.map(lines_in, stems), strict=True) if len(own)
            }
        files = {
            posixpath.basename(path).partition(".")[0]: path for path in mix["files"] if "/documents/part-" in path
        }
        tokens = Tokens(f"{self.output}/mixes/{name}/tokens").files if lines and mix["unit"] == "tokens" else []
        return {
            "copies": sum(map(len, lines.values())),
            "reason": None if lines else _not_drawn(settings, mix["groups"], survivor.judged),
            "documents": [
                {"file": files[stem], "line": n} for stem, own in lines.items() if stem in files for n in own
            ],
            "tokens": [
                {"file": file.path.removeprefix(f"{self.output}/"), "start": entry.start, "end": entry.end}
                for file in tokens
                if file.name in lines
                for entry in file.entries_of(batch.shard.label, int(batch.line_numbers[0]))
            ],
        }


def _parts(mix: MixRecord, source: str) -> dict[str, dict[str, str]]:
    return {name: rules for name, (sources, rules) in mix.parts.items() if source in sources}


def _own_part(mix: MixRecord, judged: Judged) -> str | None:
    parts = _parts(mix, judged.batch.shard.source)
    return next((name for name, rules in parts.items() if Rule(rules.get("where", "true")).holds(judged)[0]), None)


def _exclusion(mix: MixRecord, judged: Judged, keys: Keys) -> str | None:
    if not _parts(mix, judged.batch.shard.source):
        return "the mix does not use its source"
    if not keys.in_split(mix.share)[0]:
        return "it belongs to another split"
    if mix.where and not Rule(mix.where).holds(judged)[0]:
        return f"`{mix.where}` does not hold: {listed(values_seen(Rule(mix.where), judged))}"
    return None if _own_part(mix, judged) else "it fits the `where` of none of the mix's parts"


def _not_drawn(mix: MixRecord, groups: Mapping[str, Any], judged: Judged) -> str:
    group = str(_own_part(mix, judged))
    rules = mix.parts[group][1]
    if "by" in rules:
        group += f"/{Rule(rules['by']).labels(judged)[0] or NO_LABEL}"
    if "score" in rules:
        score = value_of(rules["score"], judged)
        return (
            f"'{group}' chooses by rank in `{rules['score']}`, and at {spelt(score)} it was out of range or not drawn"
        )
    return f"it was not drawn: the mix needs {groups.get(group, {}).get('repeats', 0):.1%} of '{group}'"


def _compact(spans: Any, length: int) -> Any:
    """A score as a number; spans as they are."""
    match spans:
        case [[0, end, int() | float() as score]] if end == length:
            return int(score) if math.isfinite(score) and float(score).is_integer() else score
    return spans


def _diff(before: str, after: str) -> str:
    old, new = before.split("\n"), after.split("\n")
    lines = list(difflib.unified_diff(old[:_COMPARED], new[:_COMPARED], "read", "edited", lineterm="", n=1))
    cut = len(old) > _COMPARED and before != after
    return "\n".join(lines + [f"\\ only the first {_COMPARED:,} lines were compared"] * cut)
