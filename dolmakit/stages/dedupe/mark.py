"""The last phase: turn each shard's mail into its attribute file."""

from collections.abc import Sequence

import numpy as np

from dolmakit.data import compression
from dolmakit.data.attributes import encode_rows, row_heads
from dolmakit.data.runs import Records, read_runs, take, write_runs
from dolmakit.data.spans import Attribute
from dolmakit.kernels.json_read import unescaped
from dolmakit.kernels.native import Array
from dolmakit.stages.dedupe.clusters import similarities
from dolmakit.stages.dedupe.methods import Method, MinHash
from dolmakit.stages.dedupe.parts import Part, Parts
from dolmakit.stages.regroup import Pile


def mark_shard(method: Method, parts: Parts, part: Part, mail: Pile, paths: Sequence[str]) -> dict[str, int]:
    """`paths` are the attribute file and a scratch file for the members of clusters."""
    counts, base = {"documents": 0, "marked": 0, "characters": 0}, part.base
    with (
        read_runs(part.documents_file) as reader,
        compression.writer(paths[0]) as write,
        write_runs(paths[1]) as members,
    ):
        for documents in reader.runs():
            size = int(documents["units"].sum())
            hits, kept = np.zeros(size, np.int32), np.zeros(size * method.WHOLE_DOCUMENTS, np.int64)
            for found in mail.between(base, base + size - 1):
                np.add.at(hits, found["key"] - base, np.int32(1))
                if "other" in found:
                    kept[found["key"] - base] = found["other"]
            spans = method.spans(documents, hits)
            attribute = Attribute(spans._replace(scores=spans.scores.round(5)), method.has_key(documents, spans))
            write(encode_rows(row_heads(documents["id"], documents["source"]), {method.attribute_key: attribute}))
            if method.WHOLE_DOCUMENTS and len(rows := np.flatnonzero(hits)):
                members.add(_members(method, parts, take(documents, rows), base + rows, kept[rows]))
            counts["documents"] += spans.size
            counts["marked"] += int(np.count_nonzero(spans.counts))
            counts["characters"] += int((spans.ends - spans.starts).sum())
            base += size
    return counts


def _members(method: Method, parts: Parts, documents: Records, numbers: Array, kept: Array) -> Records:
    distinct, where = np.unique(kept, return_inverse=True)
    keepers = take(parts.documents(distinct, ["id", "line"]), where)
    return {
        "line": documents["line"],
        "id": unescaped(documents["id"]),
        "kept_part": keepers["part"],
        "kept_line": keepers["line"],
        "kept_id": unescaped(keepers["id"]),
        "similarity": similarities(parts, numbers, kept) if isinstance(method, MinHash) else np.ones(len(kept)),
    }
