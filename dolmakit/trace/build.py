"""`dolmakit index`: an index as an output of its own."""

import os
from dataclasses import dataclass
from typing import Annotated, Any

from dolmakit.data import storage
from dolmakit.engine.engine import HIDDEN
from dolmakit.errors import DolmakitError, require_extra, system_errors
from dolmakit.options import Check, Count, Location, convert
from dolmakit.recipe.engines import start_engine
from dolmakit.recipe.settings import RunOptions, located, run_options
from dolmakit.stages.index import stage
from dolmakit.tokens.reader import Tokens

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class IndexSettings:
    tokens: Location
    output: Location
    shard_tokens: Annotated[Count, Check(lambda count: count <= stage.MOST_SHARD_TOKENS, "at most 700M")] | None


def build_index(tokens: Path, output: Path, *, shard_tokens: int | str | None = None, **options: Any) -> dict[str, Any]:
    """Index a folder of token files. Only stale work is done. Options are as for `run`.

    Gives the index's `tokens`, `shards` and `bytes`, and whether anything had to be `built`.
    """
    return execute({"tokens": tokens, "output": output, "shard_tokens": shard_tokens}, run_options(options))


def execute(given: dict[str, Any], options: RunOptions) -> dict[str, Any]:
    require_extra("an index", "trace", "pydivsufsort")
    with located({}):
        settings: IndexSettings = convert(given, IndexSettings, os.getcwd())
    with system_errors():
        tokens = Tokens(settings.tokens)
        _refuse_other_work(settings.output)
        with start_engine(settings.output, options) as engine:
            engine.dedicate("dolmakit index")
            totals = stage.build_index(engine, tokens, settings.output, settings.shard_tokens)
            engine.remove_leftovers()
            return totals | {"built": bool(engine.timings)}


def _refuse_other_work(output: str) -> None:
    """The engine knows whose an output with receipts is. Any other must be empty."""
    store = storage.store(output)
    if storage.stamp(output):
        raise DolmakitError(f"{output} is a file; an index is a folder")
    if not any(store.walk(f"{output}/{HIDDEN}/receipts")):
        for name, _ in store.walk(output, lambda name: not name.startswith(".")):
            raise DolmakitError(f"{output} holds other files, such as {name}; give the index a folder of its own")
