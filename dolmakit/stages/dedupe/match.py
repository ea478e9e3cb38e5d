"""The phase that meets equal keys. A task walks all shards in order for one range of keys: timing decides nothing.

It writes "mail": records keyed by the number of the unit that they concern, for that unit's shard to pick up.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dolmakit.data.runs import HIGHEST, Records, write_runs
from dolmakit.kernels.bloom import BloomPart
from dolmakit.kernels.keytable import KEEP_BEST, KEEP_FIRST, LOOK, NOBODY, KeyTable
from dolmakit.kernels.native import Array
from dolmakit.stages.dedupe.methods import Method
from dolmakit.stages.regroup import Pile

_TABLE_BYTES_PER_KEY = 96  # at worst


class Range(NamedTuple):
    indexed: Pile  # the keys of saved indexes, which lose nothing
    new: Pile  # both are stamped by `with_base`
    low: int
    high: int
    ranges: int  # how many there are
    total_keys: int  # in all of them
    mail: str

    def read(self) -> Iterator[tuple[bool, Records]]:
        """Its keys in order, with whether they are from an index."""
        for indexed, pile in ((True, self.indexed), (False, self.new)):
            for records in pile.between(self.low, self.high):
                yield indexed, records


class Visit(NamedTuple):
    indexed: bool
    units: Array
    owners: Array  # the first unit with each one's key, or NOBODY
    previous: Array  # the last before it


def with_base(records: Records, base: int) -> Records:
    """A shard's keys with its units numbered through the corpus."""
    return records | {"unit": records["unit"] + np.int64(base)}


def range_count(keys: int, memory: int, bloom_bytes: int | None) -> int:
    """Enough ranges for each to fit in half the memory, and to keep some cores busy and their caches warm."""
    needed = (bloom_bytes or keys * _TABLE_BYTES_PER_KEY) / (memory / 2)
    return 1 << (math.ceil(max(needed, min(keys / 250_000, 32), 1)) - 1).bit_length()


def match_in_bloom(job: Range, method: Method, blocks: int) -> float:
    """Mail a record for each key seen before. Gives the false-positive rate that the filter reached."""
    bloom = BloomPart(blocks, job.ranges)
    with write_runs(job.mail) as mail:
        for indexed, records in job.read():
            seen = bloom.seen(records["key"], records["unit"], insert=indexed or method.scope != "index")
            if not indexed:
                mail.add({"key": records["unit"][seen]})
    return bloom.false_positive_rate()


def match_exactly(job: Range, method: Method, apart: int = 1) -> None:
    """Mail the owner of each key to the other units that have it, if they lie at least `apart` from it."""
    with write_runs(job.mail) as mail:
        for indexed, units, owners, _ in _visits(job, method, ranked=method.keep_rule is not None):
            if not indexed:
                lost = (owners != NOBODY) & (np.abs(units - owners) >= apart)
                mail.add({"key": units[lost]} | ({"other": owners[lost]} if method.WHOLE_DOCUMENTS else {}))


def pair_up(job: Range, method: Method) -> None:
    """Mail each document two candidates from those that share a key: the first, and the last before it.

    Pairing all with all would be quadratic in the copies of a page. These two chain a cluster together all the same.
    """
    with write_runs(job.mail) as mail:
        for indexed, units, owners, previous in _visits(job, method, ranked=False):
            if not indexed:
                met = owners != NOBODY
                mail.add({"key": units[met], "other": owners[met]})
                mail.add({"key": units[met & (previous != owners)], "other": previous[met & (previous != owners)]})


def find_repeated(job: Range, method: Method) -> None:
    """Mail every unit whose key another has too, the first as well."""
    with write_runs(job.mail) as mail:
        for _, units, owners, _ in _visits(job, method, ranked=False):
            met = owners != NOBODY
            mail.add({"key": np.concatenate([units[met], np.unique(owners[met])])})


def _visits(job: Range, method: Method, *, ranked: bool) -> Iterator[Visit]:
    # Copies of one key take one slot, so however skewed the corpus is, a range's distinct keys are near the mean.
    mean = job.total_keys / job.ranges
    table = KeyTable(int(mean + 8 * math.sqrt(mean)) + 64)

    def visit(indexed: bool, records: Records, mode: int) -> Visit:
        units = records["unit"]
        tags = units if not ranked else np.full(len(units), HIGHEST) if indexed else records["rank"]
        mode = mode if indexed or method.scope != "index" else LOOK
        return Visit(
            indexed,
            units,
            *table.visit((records["key"], records["check" if "check" in records else "key"]), units, tags, mode),
        )

    for indexed, records in job.read() if ranked else ():
        visit(indexed, records, KEEP_BEST)
    for indexed, records in job.read():
        yield visit(indexed, records, LOOK if ranked else KEEP_FIRST)
