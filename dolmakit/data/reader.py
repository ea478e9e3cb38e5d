"""The one reader of documents."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dolmakit.data import chat
from dolmakit.data.batch import NULL, SOURCE, Batch
from dolmakit.data.layout import Shard
from dolmakit.data.lines import open_lines
from dolmakit.errors import DolmakitError
from dolmakit.kernels import json_read
from dolmakit.kernels.json_read import (
    GOOD,
    INVALID,
    MAX_DEPTH,
    MAX_DIGITS,
    QUOTE,
    REPEATED_KEY,
    TOO_DEEP,
    TOO_LONG,
    Path,
)
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings, join

_ID_STARTS = np.isin(np.arange(256), list(b'"-0123456789nN'))
_KINDS = {type(None): "null", bool: "true or false", list: "a list", dict: "an object", str: "a string"}


class Rejected(NamedTuple):
    line: int
    cause: str
    record: bytes

    def as_json(self, shard: Shard) -> bytes:
        """Its line in a file of rejected records."""
        # Invalid bytes become \udcXX escapes, from which Python's "surrogateescape" gives them back.
        content = self.record.decode(errors="surrogateescape")
        row = {"file": shard.label, "line": self.line, "cause": self.cause, "content": content}
        return json.dumps(row).encode() + b"\n"


def read_batches(
    shard: Shard, fields: Sequence[Path] = (), reject: Callable[[Rejected], object] = lambda line: None
) -> Iterator[Batch]:
    """A shard's documents, with `fields` found in the same pass. Bad lines that the shard skips go to `reject`."""
    position = 0
    with open_lines(shard.path, shard.stamp, report=True) as lines:
        for block in lines.blocks():
            positions = np.arange(position, position := position + block.records.size)
            batch, rejected = parse_batch(shard, block.records, block.numbers, positions, fields, lines.open_line)
            for line in rejected:
                reject(line)
            if len(batch):
                yield batch
            if shard.head is not None and lines.position > shard.head:
                break


def parse_batch(
    shard: Shard, records: Strings, numbers: Array, positions: Array, fields: Sequence[Path] = (), open_line: int = 0
) -> tuple[Batch, list[Rejected]]:
    """`open_line` is the number of a last line that has no newline."""
    paths = list(dict.fromkeys([shard.fields.text_path, shard.fields.id_path, SOURCE, *fields]))
    status, places, text = json_read.parse(records, paths)
    found = dict(zip(paths, places, strict=True))
    text_start, id_start = places[0, 1], found[shard.fields.id_path][1]
    has_text = (text_start > 0) & (records.data[text_start] == QUOTE)
    sound = (status == GOOD) & ((id_start == 0) | _ID_STARTS[records.data[id_start]])
    batch = Batch(shard, text, records, numbers, positions, np.zeros(records.size, np.bool_), found)
    if (sound & has_text).all():
        return batch, []
    _add_chats(batch, sound & ((text_start == 0) | (records.data[text_start] | 32 == NULL)))
    good = sound & (has_text | batch.is_chat)
    rejected = []
    for row in np.flatnonzero(~good):
        record = records.data[records.starts[row] : records.ends[row]].tobytes()
        cause = explain_json(record, status[row]) or _explain_fields(shard, record)
        if numbers[row] == open_line and status[row] == INVALID and _is_unfinished(record):
            raise DolmakitError(f"{batch.where(row)}: the file is cut short, within this line; fetch or write it again")
        if not shard.skip_bad_lines:
            raise DolmakitError(f"{batch.where(row)}: {cause}. Mend it, or set such lines aside with --on-error skip")
        rejected.append(Rejected(int(numbers[row]), cause, record))
    return batch.take(good), rejected


def _is_unfinished(record: bytes) -> bool:
    try:
        json.loads(record.decode(errors="replace"), parse_int=float)
    except json.JSONDecodeError as error:
        ran_out = error.pos == len(error.doc) or error.msg.startswith("Unterminated")
        return record.startswith(b"{") and (ran_out or not record.endswith(b"}"))
    except RecursionError:
        pass
    return False


def _add_chats(batch: Batch, without_text: Array) -> None:
    texts = [""] * len(batch)
    for row, view in zip(np.flatnonzero(without_text), batch.records.take(without_text).views(), strict=True):
        if chat.is_chat(record := json.loads(bytes(view), parse_int=float)):
            batch.is_chat[row], texts[row] = True, chat.text_of(record)
    if batch.is_chat.any():
        batch.text = join([batch.text, Strings.of(texts)])


def explain_json(record: bytes, status: int) -> str | None:
    """Why the parser refused a line, if it did."""
    if status == GOOD:
        return None
    if status == TOO_DEEP:
        return f"the JSON is nested more than {MAX_DEPTH} deep"
    if status == TOO_LONG:
        return f"a number has more than {MAX_DIGITS:,} digits"
    if status == REPEATED_KEY:
        return "a key appears twice in one object"
    if record.startswith(b"["):
        return "expected a JSON object on each line, but found an array (`dolmakit ingest` converts JSON arrays)"
    try:
        json.loads(record.decode(), parse_int=float)
    except UnicodeDecodeError as error:
        return f"invalid UTF-8 at byte {error.start + 1}"
    except RecursionError:
        pass
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and "\r" in error.doc:
            return "the lines end in CR alone; save the file with LF or CRLF"
        if record == b"{":
            return "expected a whole JSON object on each line, but this one is spread over several"
        return f"invalid JSON at column {error.colno} ({error.msg.removesuffix(' at').lower()})"
    return "expected a JSON object"


def _explain_fields(shard: Shard, record: bytes) -> str:
    whole = json.loads(record, parse_int=float)
    for path in (shard.fields.text_path, shard.fields.id_path):
        value, name = whole, ".".join(path)
        for key in path:
            if not isinstance(value, dict) or key not in value:
                present = ", ".join(list(whole)[:10]) or "none"
                return (
                    f"there is no '{name}' field (the record has: {present}; `fields` or --text-field can name another)"
                )
            value = value[key]
        if not isinstance(value, str):
            break
    return f"'{name}' is {'NaN' if value != value else _KINDS.get(type(value), 'a number')}, not a string"
