"""A JSON Schema of recipes, for editors, derived from the same types that check them."""

import dataclasses
import inspect
import typing
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal

from dolmakit.options import Parse
from dolmakit.plugins.configured import built_in_taggers
from dolmakit.plugins.registry import find
from dolmakit.recipe.layers import presets
from dolmakit.recipe.settings import Settings
from dolmakit.stages.dedupe.methods import METHODS

Schema = dict[str, Any]
_SCALARS = {str: "string", Path: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_TEXT = {"type": "string"}


def recipe_schema() -> Schema:
    taggers = {name: find(name, "tagger", built_in_taggers(), "").load() for name in built_in_taggers()}
    options = {name: _object(kind.option_types() | {"name": str}, kind) for name, kind in taggers.items()}
    custom = {"type": "string", "not": {"enum": list(taggers)}}
    tagger = _steps(options, custom, {"type": "object", "properties": {"use": custom}})
    recipe = _of(Settings)
    recipe["properties"] |= {
        "extends": _one_or_more({"anyOf": [{"enum": list(presets())}, _TEXT]}),
        "dedupe": _one_or_more(_steps({name: _of(kind) for name, kind in METHODS.items()})),
    }
    source = recipe["properties"]["sources"]["additionalProperties"]["anyOf"][0]["anyOf"][0]
    source["properties"]["tag"] = recipe["properties"]["tag"] = _one_or_more({"$ref": "#/definitions/tagger"})
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "dolmakit recipe"}
    return header | recipe | {"definitions": {"tagger": tagger}}


def _steps(options: Mapping[str, Schema], *others: Schema) -> Schema:
    """A step is its name, or a mapping with `use` and its options."""
    for name, own in options.items():
        own["properties"]["use"] = {"const": name}
    return {"anyOf": [{"enum": list(options)}, *options.values(), *others]}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}, {"type": "null"}]}


def _object(kinds: Mapping[str, Any], owner: type) -> Schema:
    """Nothing is required, since `extends` may supply it."""
    summary = inspect.cleandoc(owner.__doc__ or "").partition("\n")[0]
    described = {} if summary.startswith(f"{owner.__name__}(") else {"description": summary}
    properties = {name: _of(kind) for name, kind in kinds.items()}
    return described | {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


def _of(kind: Any) -> Schema:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is Annotated:
        spelt = arguments[0] is int and any(isinstance(note, Parse) for note in arguments)  # such as 1.5B
        return {"type": ["number", "string"]} if spelt else _of(arguments[0])
    if origin in (typing.Union, UnionType):
        return {"anyOf": list(map(_of, arguments))}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (list, tuple, set):
        return _one_or_more(_of(arguments[0]))
    if origin is dict:
        return {"type": ["object", "null"], "additionalProperties": {"anyOf": [_of(arguments[1]), {"type": "null"}]}}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind, include_extras=True)
        whole = _object({field.name: hints[field.name] for field in dataclasses.fields(kind)}, kind)
        shorthand = getattr(kind, "SHORTHAND", None)
        return {"anyOf": [whole, _of(hints[shorthand])]} if shorthand else whole
    return {"type": _SCALARS[kind]} if kind in _SCALARS else {}
