"""The errors that users are shown, without a traceback."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

Place = tuple[str | int, ...]
_PASSWORD = re.compile(r"://[^\s/@:]*:[^\s/]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[\w-]+=[^\s'\"]*")


class DolmakitError(Exception):
    """A run failed for a reason that the message gives. Exit status 1."""

    def __str__(self) -> str:
        """Without the credentials of a URL, which a message may quote from a recipe."""
        return _QUERY.sub(r"\1", _PASSWORD.sub("://", super().__str__()))


class RecipeError(DolmakitError):
    """A recipe or a call is wrong. `place` is the path of keys to the setting at fault. Exit status 2."""

    def __init__(self, message: str, place: Place = ()) -> None:
        super().__init__(message)
        self.place = place


@contextmanager
def under(*keys: str | int) -> Iterator[None]:
    """Say that any recipe error raised inside concerns the setting under these keys."""
    try:
        yield
    except RecipeError as error:
        error.place = (*keys, *error.place)
        raise


def unknown(kind: str, name: object, known: Iterable[str], place: Place = ()) -> RecipeError:
    """The error for a misspelt name, with the nearest valid one."""
    import difflib

    names = sorted(known)
    if close := difflib.get_close_matches(typed := str(name), names, n=10, cutoff=0.5):
        nearest = max(close, key=lambda one: (difflib.SequenceMatcher(None, one, typed).ratio(), typed.startswith(one)))
        hint = f" Did you mean '{nearest}'?"
    else:
        hint = f" Choose from: {', '.join(names[:30])}{', ...' * (len(names) > 30)}." if names else ""
    return RecipeError(f"unknown {kind} '{name}'.{hint}", place)


def first_line(error: BaseException) -> str:
    """What a library's error says, short enough to quote."""
    return str(error).strip().partition("\n")[0][:300]


def check_version(path: str, found: int, latest: int) -> None:
    if found > latest:
        raise DolmakitError(f"{path} was written by a newer dolmakit; upgrade to read it")


def missing_extra(feature: str, extra: str) -> RecipeError:
    return RecipeError(f"{feature} needs an extra: {sys.executable} -m pip install 'dolmakit[{extra}]'")


def require_extra(feature: str, extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise missing_extra(feature, extra)


def explain_system_error(error: OSError | MemoryError) -> DolmakitError:
    if isinstance(error, MemoryError):
        return DolmakitError("out of memory. Lower --processes or --memory and run again; finished work is kept")
    return DolmakitError(f"{error.filename}: {error.strerror}" if error.filename else str(error))


@contextmanager
def system_errors() -> Iterator[None]:
    """A full disk or a missing file is no bug, and so is shown without a traceback."""
    try:
        yield
    except (OSError, MemoryError) as error:
        raise explain_system_error(error) from None
