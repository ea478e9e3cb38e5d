"""The lines of a mix's documents: the bytes that were read, with edits and provenance spliced in."""

import json
from typing import Any

import numpy as np

from dolmakit.data.batch import ID, SOURCE, TEXT, Batch
from dolmakit.kernels.editing import quoted
from dolmakit.kernels.json_read import OPEN_LIST, QUOTE
from dolmakit.kernels.json_spans import integers
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings, join

PROVENANCE = "_provenance"  # a list of "SOURCE/FILE:LINE", one for each mix that the document has passed through
LOOKED_AT = (PROVENANCE,), ID, TEXT  # to find while reading, which saves parsing again


def output_lines(batch: Batch, text: Strings, changed: Array, chats: dict[int, Any]) -> Strings:
    """`text` is the edited text, `changed` where it differs, and `chats` the edited conversations by row."""
    fields, records, data = batch.shard.fields, batch.records, batch.records.data
    no_id, no_source = batch.place(ID)[0] == 0, batch.place(SOURCE)[0] == 0
    _, earlier, earlier_end = batch.place((PROVENANCE,))
    # An earlier mix has left its list last, and the list goes on.
    listed = (data[earlier] == OPEN_LIST) & (data[earlier + 1] == QUOTE) & (earlier_end == records.ends - 1)
    listed &= ~no_id & ~no_source
    rebuilt = (earlier > 0) & ~listed | batch.is_chat & changed
    rebuilt |= ~no_id & ((fields.id_path != ID) | (batch.json(ID).lengths == 0))
    key_start, text_start, text_end = batch.place(fields.text_path)
    at, columns = records.starts, list[Strings | bytes]()
    if fields.text_path != TEXT:
        rebuilt |= (batch.place(TEXT)[0] > 0) | batch.is_chat | ("." in fields.text or fields.text_path in (ID, SOURCE))
        columns += Strings(data, at, np.maximum(key_start, at)), b'"text":'
        at = np.maximum(text_start, at)
    spliced, closing = changed & ~rebuilt, records.ends - 1 - listed
    columns.append(Strings(data, at, np.where(spliced, text_start, closing)))
    if spliced.any():
        columns.append(quoted(text.blanked(~spliced)).blanked(~spliced))
        columns.append(Strings(data, np.where(spliced, text_end, closing), closing))
    if no_id.any():
        columns.append(join([b',"id":', batch.id_json]).blanked(~no_id))
    if no_source.any() and batch.shard.source:
        columns.append(join([b',"source":', batch.source_json]).blanked(~no_source))
    label = json.dumps(batch.shard.label)[:-1]
    heads = Strings.of([f',"{PROVENANCE}":[{label}:', f",{label}:"]).take(listed.astype(np.int64))
    lines = join([*columns, heads, integers(batch.line_numbers), b'"]}\n'])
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
