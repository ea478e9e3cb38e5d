"""Order the phases of one dedupe method."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from dolmakit.data import storage
from dolmakit.data.runs import key_range
from dolmakit.engine.engine import Engine, Step
from dolmakit.engine.tasks import Task, key_of
from dolmakit.kernels import bloom
from dolmakit.rules.edits import Edit
from dolmakit.rules.rule import Rule
from dolmakit.stages.dedupe import cluster_list, clusters, mark, match, sign, summary
from dolmakit.stages.dedupe.methods import INDEX_FILE, Method, MinHash, Substrings
from dolmakit.stages.dedupe.parts import Part, Parts, describe_index, numbered, open_index
from dolmakit.stages.regroup import Files, Pile, regroup
from dolmakit.stages.sources import AttributeSet, Source, View, all_views


def dedupe(
    engine: Engine, sources: Sequence[Source], method: Method, notes: str = ""
) -> tuple[list[Source], dict[str, Any]]:
    """The sources with the method's verdicts added, and its counts. `notes` is a folder for the report's."""
    chosen = [source for source in sources if source.name in method.sources or not method.sources]
    indexed = [part for folder in method.against for part in open_index(folder, method)]
    versions = storage.stamps(method.index_files)
    key, counts = find_duplicates(engine, chosen, method, indexed, versions, notes)
    attribute = f"{method.name}.duplicate"
    drop = Rule(f"count({attribute}) > 0" if method.WHOLE_DOCUMENTS else f"fraction({attribute}) >= 1")
    edit = None if method.WHOLE_DOCUMENTS else Edit(attribute)
    made, names = AttributeSet(key, ("duplicate",)), {source.name for source in chosen}
    return [
        source.with_set(method.name, made, drop, edit) if source.name in names else source for source in sources
    ], counts


def find_duplicates(
    engine: Engine,
    sources: Sequence[Source],
    method: Method,
    indexed: Sequence[Part],
    versions: object,
    notes: str = "",
) -> tuple[str, dict[str, Any]]:
    """Write the method's attribute set, and give its key and counts. `versions` changes when `indexed` does."""
    saved = method.save_index and engine.receipts.relative(_index_folder(engine, method))
    settings = type(method).__name__, vars(method) | {"against": None, "save_index": None}  # folders may move
    key = key_of(settings, versions, [source.identity(method.rules.values()) for source in sources])
    counts = engine.step(
        f"dedupe {method.name}",
        key_of(key, saved, bool(notes)),
        lambda step: _Job(engine, step, method, all_views(sources)).run(indexed, notes),
    )
    return key, counts


def clusters_file(output: str, name: str) -> str:
    return f"{output}/clusters/{name}.parquet"


def _index_folder(engine: Engine, method: Method) -> str:
    return method.save_index if isinstance(method.save_index, str) else f"{engine.root}/indexes/{method.name}"


class _Job:
    def __init__(self, engine: Engine, step: Step, method: Method, views: Sequence[View]) -> None:
        self.engine, self.step, self.method, self.views = engine, step, method, views

    def run(self, indexed: Sequence[Part], notes: str) -> dict[str, Any]:
        method, step = self.method, self.step
        parts = numbered([*indexed, *self._sign()])
        listed, new = Parts.save(step.scratch("parts"), parts), parts[len(indexed) :]
        counts: dict[str, Any] = {}
        if isinstance(method, MinHash):
            mail = self._cluster(method, listed, parts)
        elif isinstance(method, Substrings):
            mail = self._match_windows(method, parts)
        elif method.bloom_rate:
            blocks = bloom.blocks_for(sum(part.keys for part in parts), method.bloom_rate)
            mail, rates = self._match("match", match.match_in_bloom, parts, blocks)
            counts["false_positive_rate"] = float(f"{sum(rates) / len(rates):.2g}")
        else:
            mail, _ = self._match("match", match.match_exactly, parts)

        paths = [(view.attribute_path(method.name), step.scratch(f"{n}.members")) for n, view in enumerate(self.views)]
        tasks = [
            Task(mark.mark_shard, (method, listed, part, mail, own), own) for part, own in zip(new, paths, strict=True)
        ]
        marked = step.run("mark", tasks)
        if method.WHOLE_DOCUMENTS:
            members = [(len(indexed) + n, paths[n][1]) for n, result in enumerate(marked) if result["marked"]]
            path = clusters_file(self.engine.root, method.name)
            tasks = [Task(cluster_list.write_clusters, (listed, members, path), [path])]
            if notes:
                path = summary.summary_file(notes, method.name)
                tasks.append(Task(summary.summarize, (listed, members, path), [path]))
            step.run("list clusters", tasks)
        if method.save_index:
            path = f"{_index_folder(self.engine, method)}/{INDEX_FILE}"
            step.run("save index", [Task(storage.write_bytes, (path, describe_index(method, new)), [path])])
        return {name: sum(result[name] for result in marked) for name in marked[0]} | counts

    def _sign(self) -> list[Part]:
        folder, saving = self.step.scratch("signed"), bool(self.method.save_index)
        if saving:
            folder = _index_folder(self.engine, self.method)
            self.engine.receipts.remove([f"{folder}/{INDEX_FILE}"])  # half an index must not be used
        parts = [
            Part(f"{folder}/{n:06d}", view.shard.source, view.shard.name, 0, 0) for n, view in enumerate(self.views)
        ]
        tasks = [
            Task(
                sign.sign_shard,
                (view, self.method, part, saving),
                [part.documents_file, part.keys_file],
                view.shard.size,
                spreads=self.method.SLOW_TO_SIGN,
            )
            for view, part in zip(self.views, parts, strict=True)
        ]
        counts = self.step.run("sign", tasks)
        return [msgspec.structs.replace(part, **found) for part, found in zip(parts, counts, strict=True)]

    def _match(
        self, title: str, function: Callable[..., Any], parts: Sequence[Part], *extra: int
    ) -> tuple[Pile, list[Any]]:
        """The mail, and the result of each range."""
        keys = sum(part.keys for part in parts)
        bloom_bytes = 8 * bloom.WORDS * extra[0] if function is match.match_in_bloom else None
        count = match.range_count(keys, self.step.memory, bloom_bytes)

        def pile(name: str, *, indexed: bool) -> Pile:
            files = [(part.keys_file, part.base) for part in parts if part.keys and part.indexed == indexed]
            return regroup(self.step, f"{name} to {title}", Files(files, match.with_base), count)

        piles = pile("indexed keys", indexed=True), pile("keys", indexed=False)
        jobs = [
            match.Range(*piles, *key_range(n, count), count, keys, self.step.scratch(f"{title}/{n}"))
            for n in range(count)
        ]
        tasks = [Task(function, (job, self.method, *extra), [job.mail]) for job in jobs]
        results = self.step.run(title, tasks, varying=count)
        return self._sorted_mail(title, [job.mail for job in jobs], parts), results

    def _sorted_mail(self, title: str, paths: Sequence[str], parts: Sequence[Part]) -> Pile:
        units = range(parts[-1].base + parts[-1].units)
        return regroup(self.step, f"mail from {title}", Files.of(paths), len(parts), units)

    def _cluster(self, method: MinHash, listed: Parts, parts: Sequence[Part]) -> Pile:
        candidates, _ = self._match("pair", match.pair_up, parts)
        paths = {part: self.step.scratch(f"{n}.edges") for n, part in enumerate(parts) if not part.indexed}
        tasks = [
            Task(clusters.verify_pairs, (method, listed, part, candidates, path), [path])
            for part, path in paths.items()
        ]
        edges = [path for path, count in zip(paths.values(), self.step.run("verify", tasks), strict=True) if count]
        mail, documents = self.step.scratch("clusters"), sum(part.units for part in parts)
        self.step.run("cluster", [Task(clusters.join_clusters, (edges, documents, self.step.memory, mail), [mail])])
        return self._sorted_mail("cluster", [mail], parts)

    def _match_windows(self, method: Substrings, parts: Sequence[Part]) -> Pile:
        anchors, _ = self._match("match anchors", match.find_repeated, parts)
        windows = [
            msgspec.structs.replace(part, path=self.step.scratch(f"windows/{n}")) for n, part in enumerate(parts)
        ]
        tasks = [
            Task(sign.sign_windows, (method, part, anchors, new.keys_file), [new.keys_file])
            for part, new in zip(parts, windows, strict=True)
        ]
        counts = self.step.run("sign windows", tasks)
        windows = [msgspec.structs.replace(part, keys=count) for part, count in zip(windows, counts, strict=True)]
        return self._match("match", match.match_exactly, windows, method.length)[0]
