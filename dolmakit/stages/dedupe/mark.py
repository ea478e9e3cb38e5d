"""The last phase: turn each shard's mail into its attribute file, and list which copy was kept in whose place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dolmakit.data import compression, storage
from dolmakit.data.attributes import encode_rows, row_heads
from dolmakit.data.runs import Records, read_runs, take, write_runs
from dolmakit.data.spans import Attribute
from dolmakit.kernels.json_read import unescaped
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings, offsets_of
from dolmakit.stages.dedupe.clusters import similarities
from dolmakit.stages.dedupe.methods import Method, MinHash
from dolmakit.stages.dedupe.parts import Part, Parts
from dolmakit.stages.regroup import Pile

_ROW_GROUP = 1 << 17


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


def write_clusters(parts: Parts, member_files: Sequence[tuple[int, str]], path: str) -> None:
    """One Parquet file with a row for each removed document. Each member file comes with its part's number."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def arrow(column: Any) -> Any:
        if not isinstance(column, Strings):
            return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(column)])
        buffers = pa.py_buffer(offsets_of(column.lengths)), pa.py_buffer(column.joined())
        return pa.LargeStringArray.from_buffers(column.size, *buffers)

    sources, files = (Strings.of(getattr(part, name) for part in parts.load()) for name in ("source", "file"))
    copy = [("source", pa.large_string()), ("file", pa.large_string()), ("line", pa.int64()), ("id", pa.large_string())]
    schema = pa.schema([*copy, *((f"kept_{name}", kind) for name, kind in copy), ("similarity", pa.float64())])
    with storage.create(path) as stream, pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        held, rows = [], 0
        for number, member_file in member_files:
            with read_runs(member_file) as reader:
                for found in reader.runs():
                    own, kept = np.full(len(found["line"]), number), found["kept_part"]
                    found |= {"source": sources.take(own), "file": files.take(own)}
                    found |= {"kept_source": sources.take(kept), "kept_file": files.take(kept)}
                    held.append(pa.record_batch([arrow(found[name]) for name in schema.names], schema=schema))
                    if (rows := rows + len(own)) >= _ROW_GROUP:
                        writer.write_table(pa.Table.from_batches(held))
                        held, rows = [], 0
        if held:
            writer.write_table(pa.Table.from_batches(held))
