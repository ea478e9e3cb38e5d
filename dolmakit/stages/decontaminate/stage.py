"""Flag each shard's contaminated documents, and report every match."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from dolmakit.data import compression, storage
from dolmakit.data.attributes import encode_rows, row_heads
from dolmakit.data.spans import Attribute, Spans
from dolmakit.engine.engine import Engine, Step
from dolmakit.engine.spread import spread
from dolmakit.engine.tasks import Task, key_of
from dolmakit.errors import DolmakitError
from dolmakit.kernels.native import Array
from dolmakit.rules.rule import Rule
from dolmakit.stages.decontaminate.matcher import Matcher
from dolmakit.stages.decontaminate.test_sets import Item, TestSet, read_items
from dolmakit.stages.sources import AttributeSet, Judged, Source, View, all_views

NAME = "decontaminate"
log = logging.getLogger("dolmakit")
_loaded: dict[str, tuple[Matcher, list[tuple[str, Item]]]] = {}


def decontaminate(engine: Engine, sources: Sequence[Source], sets: Sequence[TestSet]) -> tuple[list[Source], Any]:
    """The sources with the verdicts added, and counts for each test set."""
    sets_key = key_of([test_set.identity for test_set in sets])
    key = key_of(sets_key, [source.identity() for source in sources])

    def work(step: Step) -> dict[str, Any]:
        tasks = []
        for number, view in enumerate(all_views(sources)):
            paths = view.attribute_path(NAME), step.scratch(f"{number}.matches")
            tasks.append(Task(_flag_shard, (view, sets_key, sets, paths), paths, view.shard.size, spreads=True))
        matched = [task.outputs[1] for task, count in zip(tasks, step.run("match", tasks), strict=True) if count]
        reports = [report_file(engine.root, test_set.title) for test_set in sets]
        tasks = [
            Task(_report, (sets_key, sets, test_set.title, matched, path), [path])
            for test_set, path in zip(sets, reports, strict=True)
        ]
        return dict(zip((test_set.title for test_set in sets), step.run("report", tasks), strict=True))

    counts = engine.step(NAME, key, work)
    for title, found in counts.items():
        if found["too_common"]:
            log.warning(
                "%s: %d of %d items are only common phrases, and flag nothing",
                title,
                found["too_common"],
                found["items"],
            )
    made, drop = AttributeSet(key, ("match",)), Rule(f"count({NAME}.match) > 0")
    return [source.with_set(NAME, made, drop) for source in sources], counts


def check_test_sets(engine: Engine, sets: Sequence[TestSet]) -> None:
    """Read them before any long stage, so that a fault in one shows at once."""
    tasks = [Task(_count_items, (one,), name=f"test set {one.title}", key=key_of(one.identity)) for one in sets]
    engine.run("read test sets", tasks, quiet=True)


def _count_items(test_set: TestSet) -> int:
    return len(read_items(test_set))


def report_file(output: str, title: str) -> str:
    return f"{output}/contamination/{title}.jsonl"


def _load(key: str, sets: Sequence[TestSet]) -> tuple[Matcher, list[tuple[str, Item]]]:
    """Built once in each worker."""
    if key not in _loaded:
        items = [(test_set, item) for test_set in sets for item in read_items(test_set)]
        matcher = Matcher([item for _, item in items], [test_set.threshold for test_set, _ in items])
        common = Counter(items[number][0] for number in matcher.too_common)
        for test_set, count in Counter(test_set for test_set, _ in items).items():
            if common[test_set] == count:
                raise DolmakitError(
                    f"{test_set.documents}: all items are too short or common to be told from other text"
                )
        _loaded.clear()
        _loaded[key] = matcher, [(test_set.title, item) for test_set, item in items]
    return _loaded[key]


def _flag_shard(view: View, key: str, sets: Sequence[TestSet], paths: Sequence[str]) -> int:
    matcher, items = _load(key, sets)

    def flag(judged: Judged) -> tuple[Array, list[bytes]]:
        batch, lines = judged.batch, []
        found = sorted(matcher.find(batch.text.blanked(~judged.alive)), key=lambda match: (match.row, match.start))
        rows, _, starts, ends, scores = np.array(found).reshape(-1, 5).T
        spans = Spans.from_rows(len(batch), rows.astype(np.int64), starts, ends, scores)
        ids = batch.ids.decoded() if found else []
        for match in found:
            title, item = items[match.item]
            row = {"test_set": title, "item_file": item.file, "item_line": item.line, "question": item.question}
            row |= {"source": view.shard.source, "file": view.shard.name, "line": int(batch.line_numbers[match.row])}
            row |= {"id": ids[match.row], "start": match.start, "end": match.end, "score": match.score}
            lines.append(json.dumps(row, ensure_ascii=False).encode(errors="replace") + b"\n")
        heads = row_heads(batch.id_json, batch.source_json)
        return encode_rows(heads, {f"{NAME}__match": Attribute.of(spans, batch.lengths)}), lines

    count = 0
    with compression.writer(paths[0]) as write, storage.create(paths[1], durable=False) as matches:
        for rows, lines in spread(flag, view.read()):
            write(rows)
            matches.write(b"".join(lines))
            count += len(lines)
    return count


def _report(key: str, sets: Sequence[TestSet], title: str, match_files: Sequence[str], path: str) -> dict[str, int]:
    matcher, items = _load(key, sets)
    found, documents, last = set(), 0, None
    with storage.create(path) as report:
        for match_file in match_files:
            with storage.open_file(match_file) as lines:
                for line in lines:
                    if (row := json.loads(line))["test_set"] == title:
                        report.write(line)
                        found.add((row["item_file"], row["item_line"]))
                        documents, last = documents + (last != (match_file, row["line"])), (match_file, row["line"])
    return {
        "items": sum(owner == title for owner, _ in items),
        "too_common": sum(items[number][0] == title for number in matcher.too_common),
        "items_found": len(found),
        "documents": documents,
    }
