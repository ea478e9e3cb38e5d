"""Turn raw text into training data for language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from dolmakit.data.batch import Batch as Batch
    from dolmakit.data.batch import Document as Document
    from dolmakit.data.spans import Scores as Scores
    from dolmakit.data.spans import Span as Span
    from dolmakit.data.spans import Spans as Spans
    from dolmakit.errors import DolmakitError as DolmakitError
    from dolmakit.errors import RecipeError as RecipeError
    from dolmakit.plugins.policy import Group as Group
    from dolmakit.plugins.tagger import Tagger as Tagger
    from dolmakit.recipe.ingest import ingest as ingest
    from dolmakit.report.run import run as run
    from dolmakit.tokens.reader import Tokens as Tokens
    from dolmakit.trace.build import build_index as build_index
    from dolmakit.trace.index import Index as Index
    from dolmakit.train import train_classifier as train_classifier

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "Batch": "data.batch",
    "Document": "data.batch",
    "Scores": "data.spans",
    "Span": "data.spans",
    "Spans": "data.spans",
    "DolmakitError": "errors",
    "RecipeError": "errors",
    "Group": "plugins.policy",
    "Tagger": "plugins.tagger",
    "run": "report.run",
    "ingest": "recipe.ingest",
    "Tokens": "tokens.reader",
    "build_index": "trace.build",
    "Index": "trace.index",
    "train_classifier": "train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dolmakit' has no attribute {name!r}")
    return getattr(import_module(f"dolmakit.{_HOMES[name]}"), name)
