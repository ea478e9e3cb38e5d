"""Which group of a mix each document falls in, and the random numbers that are its own."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dolmakit.kernels.hashing import fractions, hash_strings, hash_text, rehash
from dolmakit.kernels.native import Array
from dolmakit.plugins.policy import Group
from dolmakit.stages.mix.settings import Mix
from dolmakit.stages.tally import Survivors

DRAWS = 1 << 62  # a draw is below this, and a group's share of a mix is its documents with the lowest draws
NO_LABEL = "none"


class Members(NamedTuple):
    group: Group
    rows: Array
    ranks: Array | None  # for a part with a score: integers in the order of the scores, ties broken at random


class Keys(NamedTuple):
    """A hash of the seed and the document."""

    shuffle: Array
    draws: Array
    texts: Array  # of the text alone, whatever the seed, so that copies never part between splits

    @classmethod
    def of(cls, survivors: Survivors, seed: int) -> "Keys":
        batch = survivors.judged.batch
        texts = hash_strings(batch.text)
        keys = rehash(
            hash_strings(batch.ids, rehash(texts, hash_text(f"{seed}/{batch.shard.source}"))), batch.positions
        )
        return cls(keys, rehash(keys, 1) & DRAWS - 1, texts)

    def in_split(self, share: tuple[float, float]) -> Array:
        hashed = fractions(rehash(self.texts, 2))
        return (hashed >= share[0]) & (hashed < share[1])


@functools.cache
def group_id(name: str) -> int:
    return hash_text(name)


def topics(mix: Mix, survivors: Survivors, keys: Keys) -> Iterator[Members]:
    """The documents of each part and label."""
    judged = survivors.judged
    free = survivors.kept & keys.in_split(mix.share)
    if mix.settings.where:
        free &= mix.rules_for(judged.batch.shard.source)[-1].holds(judged)
    for name, part in mix.parts_of(judged.batch.shard.source).items():
        rules = part.rules
        mine = free & rules["where"].holds(judged) if "where" in rules else free
        free = free & ~mine
        ranks = _ranks(rules["score"].numbers(judged), keys.draws) if "score" in rules else None
        by_label: dict[str | None, list[int] | Array] = {None: np.flatnonzero(mine)}
        if "by" in rules:
            labels, by_label = rules["by"].labels(judged), {}
            for row in np.flatnonzero(mine).tolist():
                by_label.setdefault(labels[row] or NO_LABEL, []).append(row)  # type: ignore[union-attr]
        for label, rows in by_label.items():
            if len(rows):
                yield Members(Group(name, label, None, 0), np.asarray(rows), None if ranks is None else ranks[rows])


def groups(mix: Mix, survivors: Survivors, keys: Keys, cuts: Mapping[str, Array]) -> Iterator[Members]:
    """The same, split into buckets. `cuts` has, for each topic with a score, the ranks at its buckets' edges."""
    for group, rows, ranks in topics(mix, survivors, keys):
        if ranks is None:
            yield Members(group, rows, None)
            continue
        buckets = np.searchsorted(cuts[group.topic], ranks, "right") - 1
        for bucket in np.unique(buckets[(buckets >= 0) & (buckets < len(cuts[group.topic]) - 1)]).tolist():
            numbered = group._replace(bucket=bucket) if mix.parts[group.part].buckets else group
            yield Members(numbered, rows[buckets == bucket], None)


def _ranks(scores: Array, draws: Array) -> Array:
    """From 0 to DRAWS: 42 bits of the score, a missing one lowest, and 20 random ones."""
    bits = np.where(np.isnan(scores), -np.inf, scores + 0.0).view(np.int64)
    ordered = np.where(bits < 0, ~bits, bits ^ np.int64(-1 << 63)).view(np.uint64)
    return (ordered >> np.uint64(22)).astype(np.int64) << 20 | draws & 0xFFFFF
