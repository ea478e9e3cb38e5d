"""Progress on stderr: a bar on a terminal, and plain lines in a log."""

import sys
import time
from typing import Any, NamedTuple

_LOG_EVERY = 30.0


class Timing(NamedTuple):
    title: str
    tasks: int
    seconds: float
    content_bytes: int


class Bar:
    """The progress of one phase."""

    def __init__(self, title: str, *, visible: bool) -> None:
        self._title, self._visible = title, visible
        self._start = self._logged = time.monotonic()
        self._live: Any = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def update(self, share: float, content_bytes: int) -> None:
        if not self._visible or self.seconds < 0.3:
            return
        left = _clock(self.seconds * (1 - share) / share) if share else "?"
        status = f"{share:4.0%}{_rate(content_bytes, self.seconds)}  {left} left"
        if sys.stderr.isatty():
            self._draw(share, status)
        elif time.monotonic() - self._logged > _LOG_EVERY:
            self._logged = time.monotonic()
            print(f"{self._title}: {status}", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _draw(self, share: float, status: str) -> None:
        if self._live is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
            console = Console(stderr=True)
            self._live = Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.add_task(self._title, total=1, status=status)
            self._live.start()
        self._live.update(self._live.task_ids[0], completed=share, status=status, refresh=True)


def announce(timing: Timing) -> None:
    took = f"{timing.seconds:.1f} s" if timing.seconds < 60 else _clock(timing.seconds)
    print(f"{timing.title}: {took}{_rate(timing.content_bytes, timing.seconds)}", file=sys.stderr, flush=True)


def _rate(content_bytes: int, seconds: float) -> str:
    return f"  {content_bytes / max(seconds, 1e-3) / 1e6:,.1f} MB/s" if content_bytes >= 1e6 else ""


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"
