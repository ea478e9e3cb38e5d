"""Find the shards that Dolma's globs name, and get the right to write where Dolma would."""

import logging
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from dolmakit.data import storage
from dolmakit.data.layout import Shard, find_files, find_shards
from dolmakit.dolma.settings import Work
from dolmakit.engine.engine import HIDDEN, Engine
from dolmakit.engine.tasks import key_of
from dolmakit.errors import DolmakitError, RecipeError
from dolmakit.options import locate
from dolmakit.recipe.engines import start_engine
from dolmakit.recipe.settings import RunOptions
from dolmakit.stages.sources import Source, View
from dolmakit.stages.tally import set_aside, tally

log = logging.getLogger("dolmakit")


def match(globs: Sequence[str], work: Work, folder_name: str = "documents") -> dict[Shard, int]:
    """Each shard once, in the order of the globs, with its glob's number. It is named as the glob spells it."""
    found: dict[str, tuple[Shard, int]] = {}
    skip = getattr(work, "on_error", "") == "skip"
    locations = [locate(pattern, os.getcwd()) for pattern in globs]
    empty = [location for location in locations if not find_files(location)[1]]
    if len(empty) == len(globs):
        raise DolmakitError(f"no files match {', '.join(globs)}")
    for number, (pattern, location) in enumerate(zip(globs, locations, strict=True)):
        if location in empty:
            log.warning("no files match %s", pattern)
            continue
        relative = not (storage.is_url(pattern) or pattern.startswith(("/", "~")))
        shards = find_shards([location], "")
        if again := [shard.path for shard in shards if shard.path in found]:
            log.warning("%d files, such as %s, match several globs; each is read once", len(again), again[0])
        for shard in shards:
            root, within, _ = shard.path.rpartition(f"/{folder_name}/")
            name = os.path.relpath(shard.path) if relative else shard.path
            folder = f"{root}/{folder_name}" if within else None
            own = replace(shard, name=name, documents_folder=folder, skip_bad_lines=skip)
            found.setdefault(shard.path, (own, number))
    return dict(found.values())


def root_of(shard: Shard) -> str:
    """The ROOT of ROOT/documents."""
    if shard.documents_folder is None:
        raise RecipeError(f"attributes lie in ROOT/attributes, beside ROOT/documents, but {shard.path} is in neither")
    return posixpath.dirname(shard.documents_folder)


def source_of(shards: Sequence[Shard], view: View, *more: Any) -> Source:
    """`more` is whatever else reading the shards depends on."""
    return Source("", tuple(shards), view, key_of([(shard.path, shard.identity) for shard in shards], more))


def check_outputs(outputs: Sequence[str], shards: Sequence[Shard]) -> None:
    inputs, seen = {storage.real(shard.path) for shard in shards}, set()
    for path in map(storage.real, outputs):
        if path in inputs:
            raise RecipeError(f"{path} is both an input and an output; choose another output, or a narrower glob")
        if path in seen:
            raise RecipeError(f"two outputs would both be written to {path}")
        seen.add(path)


@contextmanager
def engines_for(
    outputs: Mapping[str, Sequence[str]], work: Work, *, beside: bool = False, overwrite: bool = False
) -> Iterator[list[Engine]]:
    """An engine for each root, with its outputs claimed. The first one does all the work.

    With `beside`, a root is a data set's, and the receipts are those that `dolmakit tag` keeps for it.
    """
    options = RunOptions(processes=work.processes, progress=True)
    with ExitStack() as stack:
        engines = [
            stack.enter_context(start_engine(root, options, f"{root}/attributes/{HIDDEN}" if beside else ""))
            for root in outputs
        ]
        for engine, paths in zip(engines, outputs.values(), strict=True):
            if not beside:  # or a command that clears its output's leftovers would take these files for some
                engine.dedicate(f"dolmakit dolma {type(work).__name__.lower()}")
            engine.receipts.claim(paths, vouched=overwrite)
            engines[0].receipts.claim(paths, vouched=True)
        yield engines


def set_bad_lines_aside(engine: Engine, shards: Sequence[Shard]) -> None:
    if not shards[0].skip_bad_lines:
        return
    named = [replace(shard, name=shard.path.replace("://", "/").lstrip("/")) for shard in shards]
    counts = tally(engine, [source_of(named, View(named[0], None))])
    set_aside(engine, counts, f"{engine.root}/.rejected")
