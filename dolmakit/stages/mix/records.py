"""The lines of a mix's documents: the bytes that were read, with edits and provenance spliced in."""

import json
from typing import Any

import numpy as np

from dolmakit.data.batch import SOURCE, Batch
from dolmakit.data.layout import Fields
from dolmakit.kernels.editing import quoted
from dolmakit.kernels.json_spans import integers
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings, join

PROVENANCE = "_provenance"  # a list of "SOURCE/FILE:LINE", one for each mix that the document has passed through


def output_lines(batch: Batch, text: Strings, changed: Array, chats: dict[int, Any]) -> Strings:
    """`text` is the edited text, `changed` where it differs, and `chats` the edited conversations by row."""
    fields, records = batch.shard.fields, batch.records
    no_id, no_source = batch.place(fields.id_path)[0] == 0, batch.place(SOURCE)[0] == 0
    rebuilt = (batch.place((PROVENANCE,))[0] > 0) | (batch.is_chat & changed) | (fields != Fields())
    rebuilt |= ~no_id & (batch.json(fields.id_path).lengths == 0)
    spliced, closing = changed & ~rebuilt, records.ends - 1
    _, text_start, text_end = batch.place(fields.text_path)
    columns: list[Strings | bytes] = [Strings(records.data, records.starts, np.where(spliced, text_start, closing))]
    if spliced.any():
        columns.append(quoted(text.blanked(~spliced)).blanked(~spliced))
        columns.append(Strings(records.data, np.where(spliced, text_end, closing), closing))
    if no_id.any():
        columns.append(join([b',"id":', batch.id_json]).blanked(~no_id))
    if no_source.any() and batch.shard.source:
        columns.append(join([b',"source":', batch.source_json]).blanked(~no_source))
    label = json.dumps(batch.shard.label)[:-1]
    lines = join([*columns, f',"{PROVENANCE}":[{label}:'.encode(), integers(batch.line_numbers), b'"]}\n'])
    if not rebuilt.any():
        return lines
    rows = np.flatnonzero(rebuilt)
    return lines.replaced(rebuilt, Strings.of(_rebuild(batch, rows, text.take(rows).decoded(), chats)))


def _rebuild(batch: Batch, rows: Array, texts: list[str], chats: dict[int, Any]) -> list[bytes]:
    """The lines that need more than a splice. Text and id move to `text` and `id`, so that a mix reads as a source."""
    chosen, fields, lines = batch.take(rows), batch.shard.fields, []
    columns = rows.tolist(), chosen.records.views(), texts, chosen.values("id"), chosen.line_numbers.tolist()
    for row, view, text, id, line in zip(*columns, strict=True):
        record = chats.get(row) or json.loads(bytes(view))
        moves = [("id", fields.id_path, id)] + ([] if batch.is_chat[row] else [("text", fields.text_path, text)])
        for name, path, value in moves:
            if path != (name,):
                if name == "text":  # left where it was, it would keep all that the edits take out
                    _container(record, path).pop(path[-1])
                if record.get(name) is not None:
                    record[f"original_{name}"] = record[name]
            record[name] = value
        if batch.shard.source:
            record.setdefault("source", batch.shard.source)
        earlier = record.get(PROVENANCE) or []
        record[PROVENANCE] = [*(earlier if isinstance(earlier, list) else [earlier]), f"{batch.shard.label}:{line}"]
        lines.append(
            json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"
        )
    return lines


def _container(record: Any, path: tuple[str, ...]) -> Any:
    for key in path[:-1]:
        record = record[key]
    return record
