"""`ingest`: check the call, and run the stage on an engine."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from dolmakit.data import storage
from dolmakit.errors import DolmakitError, RecipeError, require_extra, system_errors
from dolmakit.options import convert
from dolmakit.recipe.engines import start_engine
from dolmakit.recipe.settings import RunOptions, located, run_options
from dolmakit.stages.ingest.inputs import IngestSettings, find_inputs, with_distinct_stems
from dolmakit.stages.ingest.stage import REJECTED, ingest_inputs

log = logging.getLogger("dolmakit")
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Ingested:
    folder: str  # OUTPUT/documents
    files: int
    documents: int
    rejected: int
    passed_over: dict[str, int]  # by reason
    size: int  # in bytes, before compression
    shards: int
    up_to_date: bool

    def __str__(self) -> str:
        rows = {"files read": self.files, "documents": self.documents, "shards": self.shards}
        rows |= {f"passed over: {reason}": count for reason, count in self.passed_over.items()}
        rows |= {"rejected as unreadable": self.rejected} if self.rejected else {}
        return "\n".join(f"{name:{max(map(len, rows))}}  {count:11,}" for name, count in rows.items())


def ingest(files: PathLike | Sequence[PathLike], output: PathLike, **options: Any) -> Ingested:
    """Turn files, folders or globs into even shards in OUTPUT/documents.

    Options: `format`, `fields`, `shard_size`, `shards`, `quotes` and `whole_page`, and those of `run`.
    """
    running = {field.name: options.pop(field.name) for field in fields(RunOptions) if field.name in options}
    return execute({"files": files, "output": output, **options}, run_options(running))


def execute(given: dict[str, Any], options: RunOptions) -> Ingested:
    with located({}):
        settings: IngestSettings = convert(given, IngestSettings, os.getcwd())
    if "shard_size" in given and settings.shards:
        raise RecipeError("give a shard size or a number of shards, not both")
    if not settings.files:
        raise RecipeError("give at least one file")
    with system_errors():
        inputs = find_inputs(settings, skip_bad_lines=options.on_error == "skip")
        _check_overlaps(settings, [item.shard.path for item in inputs])
        if web := [item.shard.path for item in inputs if item.format in ("html", "warc")]:
            require_extra(f"{web[0]}: reading HTML or WARC", "web", "resiliparse", "fastwarc")
        with start_engine(settings.output, options) as engine:
            engine.dedicate("dolmakit ingest")
            result = ingest_inputs(engine, with_distinct_stems(inputs), settings)
            engine.remove_leftovers()
    if web and not settings.whole_page:
        log.info(
            "pages were cut to their main content, which can leave out long lists of links; --whole-page keeps all"
        )
    if result["rejected"]:
        log.warning("%s unreadable records are in %s/%s", f"{result['rejected']:,}", settings.output, REJECTED)
    ingested = Ingested(f"{settings.output}/documents", len(inputs), **result, up_to_date=not engine.timings)
    if not ingested.documents:
        details = f"\n{ingested}" if ingested.passed_over or ingested.rejected else ""
        raise DolmakitError(f"found no documents in {', '.join(settings.files[:3])}{details}")
    return ingested


def _check_overlaps(settings: IngestSettings, paths: list[str]) -> None:
    """Neither this run nor the next may read what ingest writes or clears away."""
    ours = tuple(f"{storage.real(f'{settings.output}/{name}')}/" for name in ("documents", "rejected", ".dolmakit"))
    folders = [location.partition("/**")[0].removesuffix("/*") for location in settings.files]
    clashes = [folder for folder in folders if ours[0].startswith(f"{storage.real(folder)}/")]
    for path in (*clashes, *(path for path in paths if storage.real(path).startswith(ours))):
        raise RecipeError(f"the output {settings.output} overlaps the input {path}; choose another")
