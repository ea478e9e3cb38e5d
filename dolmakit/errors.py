"""The errors that users are shown, without a traceback."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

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
    names = sorted(known)
    if nearest := difflib.get_close_matches(str(name), names, n=1, cutoff=0.5):
        hint = f" Did you mean '{nearest[0]}'?"
    else:
        hint = f" Choose from: {', '.join(names[:30])}{', ...' * (len(names) > 30)}." if names else ""
    return RecipeError(f"unknown {kind} '{name}'.{hint}", place)
