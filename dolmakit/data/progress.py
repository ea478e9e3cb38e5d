"""How readers tell whoever runs them how far they are."""

from collections.abc import Callable

listener: Callable[[int, int], None] | None = None


def advance(stored: int, content: int) -> None:
    """Another `stored` bytes of input have been read, and they held `content` bytes once decompressed."""
    if listener:
        listener(stored, content)
