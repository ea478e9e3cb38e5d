"""Look for the names that rules use in the documents and the attributes that came with them."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from dolmakit.data.attributes import open_attributes
from dolmakit.data.reader import read_batches
from dolmakit.rules.rule import Name
from dolmakit.stages.sources import View

_SAMPLED_ROWS, _SAMPLED_NAMES = 50, 1000


def probe_shard(view: View, names: Sequence[Name], whole: bool) -> dict[str, Any]:
    """Which names are fields, which are in each given set, and some others that are there, to suggest instead."""
    keys = ["__".join(name) for name in names]
    fields: set[int] = set()
    attributes: dict[str, set[int]] = {set_name: set() for set_name in view.given}
    others: dict[str, None] = {}
    with ExitStack() as stack:
        unique = list(dict.fromkeys(keys))
        readers = {name: stack.enter_context(open_attributes(view.attribute_path(name), unique)) for name in view.given}
        for count, batch in enumerate(read_batches(view.shard, names)):
            fields.update(number for number, name in enumerate(names) if batch.place(name).any())
            for record in batch.records.take(slice(_SAMPLED_ROWS * (count == 0))).views():
                others |= dict.fromkeys(_paths(json.loads(bytes(record), parse_int=float), 3))
            for set_name, reader in readers.items():
                rows = reader.rows_for(batch)
                attributes[set_name].update(number for number, key in enumerate(keys) if rows.values[key].total)
                others |= dict.fromkeys(key.replace("__", ".") for key in rows.some_keys(_SAMPLED_ROWS * (count == 0)))
            if not whole or len(fields.union(*attributes.values())) == len(names):
                break
    found = {set_name: sorted(numbers) for set_name, numbers in attributes.items()}
    return {"fields": sorted(fields), "attributes": found, "others": list(others)[:_SAMPLED_NAMES]}


def _paths(value: Any, depth: int) -> list[str]:
    if not isinstance(value, dict) or not depth:
        return []
    named = [(key.encode(errors="replace").decode(), item) for key, item in value.items()]
    return [path for key, item in named for path in (key, *(f"{key}.{rest}" for rest in _paths(item, depth - 1)))]
