"""What the report and `explain` need beyond the manifest: where things lie, and how long they took."""

import json
import os
import re
from dataclasses import replace
from typing import Any

import msgspec

from dolmakit.data import storage
from dolmakit.data.layout import Fields, Shard, find_shards
from dolmakit.data.storage import Stamp
from dolmakit.engine.engine import HIDDEN
from dolmakit.errors import DolmakitError, RecipeError
from dolmakit.options import locate
from dolmakit.rules.edits import Edit
from dolmakit.rules.rule import Rule
from dolmakit.stages.sources import AttributeSet, View

VERSION = 1
REPORT = "report.html"
Copy = tuple[str, str, int]  # a document's source, file and line
Match = tuple[Copy, tuple[int, int], str, float]  # with a test item: where, the span, the item and the score


class SourceRecord(msgspec.Struct):
    documents: list[str]  # as the recipe has them, with ${NAME} left in
    fields: Fields
    skip_bad_lines: bool
    shards: dict[str, Stamp | None]
    sets: dict[str, AttributeSet]
    given: tuple[str, ...]
    field_names: list[tuple[str, ...]]
    drops: dict[str, str]
    edits: tuple[Edit, ...]
    languages: str | None  # the attribute set that tells them
    matched: dict[str, int]
    alone: dict[str, int]
    sampled: list[str]  # the shards whose notes stand for the source
    notes: dict[str, str]  # file names, by shard

    def shard(self, source: str, name: str) -> Shard:
        """As the run saw it, but for its path."""
        return Shard("", name, source, self.shards[name], None, self.fields, self.skip_bad_lines)


class MixRecord(msgspec.Struct):
    where: str | None
    parts: dict[str, tuple[tuple[str, ...], dict[str, str]]]  # the sources and the rules of each
    share: tuple[float, float]


class Record(msgspec.Struct):
    version: int
    folder: str  # where the recipe's relative paths start; relative itself if the output lies in it
    sources: dict[str, SourceRecord]
    mixes: dict[str, MixRecord]
    methods: dict[str, bool]  # whether each dedupe method drops whole documents
    matches: dict[str, list[Match]]  # a few, by test set
    recipe: str
    timings: dict[str, tuple[float, int]]  # by stage, the seconds and bytes of the last time that it had work

    def views(self, output: str, source: str) -> dict[str, View]:
        """By name, the source's shards that are still where the run found them, with their size unchanged."""
        own, folder = self.sources[source], os.path.normpath(os.path.join(output, self.folder))
        try:
            found = find_shards([locate(location, folder) for location in own.documents], folder, warn=False)
        except RecipeError as error:
            raise DolmakitError(f"cannot find the source '{source}': {error}") from None
        drops = {cause: Rule(text) for cause, text in own.drops.items()}
        settings = f"{output}/attributes/{source}", own.sets, own.given, frozenset(own.field_names), drops, own.edits
        return {
            shard.name: View(
                replace(own.shard(source, shard.name), path=shard.path, documents_folder=shard.documents_folder),
                *settings,
            )
            for shard in found
            if (stamp := own.shards.get(shard.name)) and stamp.size == shard.size
        }


def notes_folder(output: str) -> str:
    return f"{output}/{HIDDEN}/notes"


def record_file(output: str) -> str:
    return f"{notes_folder(output)}/run"


def write_record(output: str, record: Record) -> None:
    """As JSON, which unlike msgpack holds a path that is not UTF-8."""
    storage.write_bytes(record_file(output), json.dumps(msgspec.to_builtins(record)).encode())


def read_record(output: str) -> Record:
    if not storage.stamp(path := record_file(output)):
        raise DolmakitError(f"{output} has no notes in {HIDDEN}/, which only `dolmakit run` takes; run its recipe")
    try:
        record = msgspec.convert(json.loads(storage.read_bytes(path)), Record)
    except ValueError:
        record = None
    if not record or record.version != VERSION:
        raise DolmakitError(f"{path} is damaged or from another version of dolmakit; run the recipe again")
    return record


def read_notes(path: str) -> Any:
    try:
        return msgspec.msgpack.decode(storage.read_bytes(path))
    except (FileNotFoundError, msgspec.DecodeError):
        raise DolmakitError(f"{path} is missing or damaged; remove what is left of it and run the recipe") from None


def without_credentials(location: str) -> str:
    """A location as a recipe has it, without a URL's password and query unless they are only named, as ${NAME}."""
    if not re.match("(?i)https?://", location):
        return location
    address, _, query = re.sub(r"(?<=://)(?![\w.-]*:?\$\{\w+\}@)[^/]*@", "", location).partition("?")
    return f"{address}?{query}" if re.fullmatch(r"(([\w-]+=)?\$\{\w+\}&?)+", query) else address
