"""Convert the inputs in parallel, then cut the result into even shards. Whole frames are copied still compressed."""

import io
import itertools
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dolmakit.data import progress, storage
from dolmakit.engine.engine import Engine, Step
from dolmakit.engine.tasks import Task, key_of
from dolmakit.errors import RecipeError
from dolmakit.stages.ingest.convert import CODEC, convert
from dolmakit.stages.ingest.inputs import IngestSettings, Input

REJECTED = "rejected/ingest.rejected.jsonl"
_GROUP_BYTES, _GROUP_FILES = 4 << 20, 1000  # small files share a task


class Frame(NamedTuple):
    path: str
    at: int  # in that file
    stored: int
    start: int  # in all the converted lines, end to end
    end: int


def ingest_inputs(engine: Engine, inputs: Sequence[Input], settings: IngestSettings) -> dict[str, Any]:
    reading = IngestSettings([], "", quotes=settings.quotes, whole_page=settings.whole_page)
    conversions = []
    for group in _groups(inputs):
        key = key_of([(shard.identity, kind) for shard, kind in group], reading)
        # Not in the step's own folder, so that after one bad file is mended the others need not be read again.
        outputs = [f"{engine.state}/scratch/converted/{key}{suffix}" for suffix in (".zst", ".rejected")]
        size = sum(item.shard.size for item in group)
        conversions.append(Task(convert, (group, reading, *outputs), outputs, size, f"converted/{key}", key))

    def work(step: Step) -> dict[str, Any]:
        results = [receipt.result for receipt in engine.complete("ingest: read", conversions)]
        if settings.fields.id != "id" and not any(result["with_id"] for result in results):
            raise RecipeError(f"no record has the id field '{settings.fields.id}'")
        frames = list(_frames(conversions, results))
        shards = _write_shards(step, frames, settings)
        rejects = [task.outputs[1] for task, result in zip(conversions, results, strict=True) if result["rejected"]]
        if rejects:
            path = f"{settings.output}/{REJECTED}"
            step.run("set aside", [Task(storage.concatenate, (rejects, path), [path])])
        return {
            **{name: sum(result[name] for result in results) for name in ("documents", "rejected")},
            "passed_over": dict(sum((Counter(result["passed_over"]) for result in results), Counter())),
            "size": frames[-1].end if frames else 0,
            "shards": shards,
        }

    key = key_of([task.key for task in conversions], settings.shards or [settings.shard_size])
    return dict(engine.step("ingest", key, work))


def _groups(inputs: Sequence[Input]) -> Iterator[list[Input]]:
    group: list[Input] = []
    size = 0
    for item in inputs:
        if group and (size + item.shard.size > _GROUP_BYTES or len(group) == _GROUP_FILES):
            yield group
            group, size = [], 0
        group.append(item)
        size += item.shard.size
    yield group


def _frames(tasks: Sequence[Task], results: Sequence[dict[str, Any]]) -> Iterator[Frame]:
    start = 0
    for task, result in zip(tasks, results, strict=True):
        at = 0
        for stored, size in result["frames"]:
            yield Frame(task.outputs[0], at, stored, start, start + size)
            at, start = at + stored, start + size


def _write_shards(step: Step, frames: list[Frame], settings: IngestSettings) -> int:
    if not frames:
        return 0
    total, starts = frames[-1].end, [frame.start for frame in frames]
    count = min(settings.shards or -(-total // settings.shard_size), total)
    targets = [total * number // count for number in range(1, count)]
    near = itertools.groupby(targets, lambda target: frames[bisect_right(starts, target) - 1])
    found = step.run("divide", [Task(_nearest_line_ends, (frame, list(own))) for frame, own in near])
    cuts = sorted({0, *itertools.chain(*found), total})
    tasks = []
    for number, (start, end) in enumerate(itertools.pairwise(cuts)):
        own = frames[bisect_right(starts, start) - 1 : bisect_left(starts, end)]
        path = f"{settings.output}/documents/part-{number:0{max(5, len(str(len(cuts))))}d}.jsonl.zst"
        tasks.append(Task(_write_shard, (own, start, end, path), [path], sum(frame.stored for frame in own)))
    step.run("write", tasks)
    return len(tasks)


def _nearest_line_ends(frame: Frame, targets: list[int]) -> list[int]:
    lines, cuts = _plain(_stored(frame)), []
    for at in (target - frame.start for target in targets):
        before, after = lines.rfind(b"\n", 0, at) + 1, lines.index(b"\n", at) + 1
        cuts.append(frame.start + (before if at - before <= after - at else after))
    return cuts


def _write_shard(frames: Sequence[Frame], start: int, end: int, path: str) -> None:
    with storage.create(path) as stream:
        for frame in frames:
            content = _stored(frame)
            if frame.start < start or end < frame.end:
                content = CODEC.compress(_plain(content)[max(start - frame.start, 0) : end - frame.start])
            stream.write(content)
            progress.advance(frame.stored, min(end, frame.end) - max(start, frame.start))


def _stored(frame: Frame) -> bytes:
    with storage.open_file(frame.path) as stream:
        stream.seek(frame.at)
        return stream.read(frame.stored)


def _plain(stored: bytes) -> bytes:
    return CODEC.reader(io.BytesIO(stored)).read()
