"""`dolma tag`: each attribute file is one tagger to the stage, made of those whose results share the file."""

import logging
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dolmakit.data.batch import Batch
from dolmakit.data.layout import Shard, attribute_name, find_files
from dolmakit.dolma import files, settings
from dolmakit.dolma.taggers.catalog import Member, find_members
from dolmakit.engine.engine import Engine
from dolmakit.engine.tasks import key_of
from dolmakit.errors import RecipeError
from dolmakit.options import locate
from dolmakit.plugins.configured import ConfiguredTagger
from dolmakit.plugins.registry import Plugin
from dolmakit.plugins.tagger import Tagger
from dolmakit.stages.sources import Source, View
from dolmakit.stages.tag import tag

log = logging.getLogger("dolmakit")


def clean(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


class _Together(Tagger):
    def __init__(self, members: Sequence[Member], experiment: str | None) -> None:
        self._members = {f"{clean(experiment or each.name)}__{clean(each.name)}": each for each in members}

    def tag_batch(self, batch: Batch) -> dict[str, Any]:
        return {
            f"{prefix}__{clean(kind)}": attribute
            for prefix, member in self._members.items()
            for kind, attribute in member.measure(batch).items()
        }


@dataclass(frozen=True)
class _File(ConfiguredTagger):
    together: Tagger

    @classmethod
    def of(cls, name: str, members: Sequence[Member], experiment: str | None) -> "_File":
        plugin, identity = (
            Plugin(__name__, _Together.__name__, ""),
            key_of([each.identity for each in members], experiment),
        )
        return cls(name, plugin, {}, None, None, identity, _Together(members, experiment))

    def key(self, attribute: str) -> str:
        return attribute

    def ready(self) -> Tagger:
        return self.together


@dataclass(frozen=True)
class _Redirected(View):
    """Attributes go straight under `attribute_root`, in the folders that the documents have below `base`."""

    base: str = ""

    def attribute_path(self, set_name: str) -> str:
        return f"{self.attribute_root}/{attribute_name(self.shard.path[len(self.base) + 1 :])}"


def run(given: settings.Tag) -> None:
    members = find_members(list(dict.fromkeys(given.taggers)), given.tagger_modules)
    if given.experiment or given.destination:
        taggers = [_File.of(given.experiment or "+".join(given.taggers), members, given.experiment)]
    else:
        taggers = [_File.of(clean(member.name), [member], None) for member in members]
    matched = files.match(given.documents, given)
    sources = _redirected(given, matched) if given.destination else [_source(list(matched), View, None)]
    outputs: dict[str, list[str]] = {}
    for view in (view for source in sources for view in source.views()):
        paths = outputs.setdefault(view.attribute_root or files.root_of(view.shard), [])
        paths += [view.attribute_path(tagger.name) for tagger in taggers]
    written = [path for paths in outputs.values() for path in paths]
    files.check_outputs(written, list(matched))
    if given.dryrun:
        return
    with files.engines_for(outputs, given, beside=not given.destination, overwrite=given.ignore_existing) as engines:
        engine = engines[0]
        _warn_of_replaced(engine, written, members)
        for path in written if given.ignore_existing else ():
            engine.receipts.forget(engine.receipts.relative(path))
        counts = tag(engine, sources, {"": taggers})[1]
        files.set_bad_lines_aside(engine, list(matched))
    folders = sorted(set(map(posixpath.dirname, written)))
    print(
        f"tagged {sum(found.documents for found in counts.values()):,} documents, in {posixpath.commonprefix(folders)}"
        + "*" * (len(folders) > 1)
    )


def _source(shards: Sequence[Shard], kind: type[View], root: str | None, **more: Any) -> Source:
    return files.source_of(shards, kind(shards[0], root, **more))


def _redirected(given: settings.Tag, matched: dict[Shard, int]) -> list[Source]:
    if len(given.destination) != len(given.documents):
        raise RecipeError(f"give one for each of the {len(given.documents)} globs in `documents`", ("destination",))
    sources = []
    for number in dict.fromkeys(matched.values()):
        base = find_files(locate(given.documents[number], os.getcwd()))[0]
        shards = [shard for shard, own in matched.items() if own == number]
        sources.append(_source(shards, _Redirected, given.destination[number], base=base))
    return sources


def _warn_of_replaced(engine: Engine, paths: Sequence[str], members: Sequence[Member]) -> None:
    for path in paths:
        earlier = (engine.receipts.result(engine.receipts.relative(path)) or {}).get("names", ())
        if lost := [key for key in earlier if not any(f"__{clean(each.name)}__" in key for each in members)]:
            log.warning("%s held the results of other taggers, such as %s; they are replaced", path, lost[0])
            return
