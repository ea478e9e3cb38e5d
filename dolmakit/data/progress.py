"""How readers tell whoever runs them how far they are."""

from collections.abc import Callable

listener: Callable[[int], None] | None = None


def advance(size: int) -> None:
    """Another `size` bytes of stored input have been read."""
    if listener:
        listener(size)
