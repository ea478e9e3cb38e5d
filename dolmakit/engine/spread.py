"""Let one task use several cores: it reads its shard alone, and forked helpers work on the batches.

Compressed streams cannot be entered in the middle, and this way none is decompressed twice. Results come in order,
so the task writes the same bytes with any number of helpers.
"""

import multiprocessing
import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from typing import Any, TypeVar

import numpy as np

from dolmakit.engine import tasks
from dolmakit.engine.pool import follow

Item = TypeVar("Item")
Result = TypeVar("Result")
Parcel = tuple[bytes, list[int]]  # a pickle, and the sizes of its arrays, which lie in a slot
_function: Callable[[Any], Any]


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """map(function, items), on as many cores as the task was given. `function` may change nothing outside itself."""
    if tasks.cpus == 1:
        yield from map(function, items)
        return
    global _function
    _function = function
    pending = deque[tuple[int, Future[Parcel]]]()

    def oldest() -> Any:
        slot, future = pending.popleft()
        return _unpack(slot, future.result())

    with ExitStack() as stack:
        # Files in memory, since a pipe moves megabytes several times more slowly.
        slots = [os.memfd_create("batch") for _ in range(2 * tasks.cpus + 2)]
        for slot in slots:
            stack.callback(os.close, slot)
        helpers = ProcessPoolExecutor(tasks.cpus, multiprocessing.get_context("fork"), follow, (os.getpid(),))
        stack.callback(helpers.shutdown, cancel_futures=True)
        try:
            for slot, item in zip(cycle(slots), items):
                if len(pending) == len(slots):
                    yield oldest()
                pending.append((slot, helpers.submit(_help, slot, _pack(slot, item))))
            while pending:
                yield oldest()
        except BrokenExecutor:
            os._exit(1)  # a lost helper is a lost worker, which the engine retries


def _help(slot: int, parcel: Parcel) -> Parcel:
    return _pack(slot, _function(_unpack(slot, parcel)))


def _pack(slot: int, value: object) -> Parcel:
    arrays: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=arrays.append)
    with open(slot, "wb", closefd=False) as file:
        file.seek(0)
        return pickled, [file.write(array.raw()) for array in arrays]


def _unpack(slot: int, parcel: Parcel) -> Any:
    arrays = [np.empty(size, np.uint8) for size in parcel[1]]
    with open(slot, "rb", buffering=0, closefd=False) as file:
        file.seek(0)
        for array in arrays:
            file.readinto(array.data)
    return pickle.loads(parcel[0], buffers=arrays)
