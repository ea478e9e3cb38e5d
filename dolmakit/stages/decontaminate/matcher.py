"""Decide where a document holds a test item.

Texts are compared as their letters and digits alone, so case, punctuation and spacing do not count, and the rest by
edit distance. What an item may lose to edits depends on how much of it is its own: its "content" is what is left
without function words, exam phrases, and stretches that many items share. A question with too little content counts
only with its answer or passage close by.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dolmakit.kernels import fuzzy, terms
from dolmakit.kernels.fuzzy import SEED, SeedIndex
from dolmakit.kernels.native import Array
from dolmakit.kernels.segments import split_words
from dolmakit.kernels.strings import Strings, offsets_of
from dolmakit.stages.decontaminate.test_sets import Item

_COMMON_WORDS = frozenset(
    """a about above all also an and answer any are as at be been below best between both but by called can cannot
    choose considered correct could describe described describes did do does each example except false following for
    from generally give given had has have he her his how i if in incorrect into is it its know known least likely many
    may me mean means more most much my name never no none not of on one option options or our please question
    regarding select she should so some statement statements than thank thanks that the their them then there these
    they this those to true two type typically under use used usually very was we were what when where which who whom
    whose why will with would you your""".split()  # noqa: SIM905
)
_LEAST_CONTENT, _LEAST_SIZE = 12, 20  # bytes
_SHARED_BY = 8  # a seed in more different questions than this is a template's
_NEARBY = 400  # bytes between a question and its answer or passage


class Match(NamedTuple):
    row: int
    item: int
    start: int  # in code points of the original text
    end: int
    score: float


class Matcher:
    def __init__(self, items: Sequence[Item], thresholds: Sequence[float]) -> None:
        questions = [item.question for item in items]
        short = terms.squeezed(Strings.of(questions)).lengths < SEED  # no seed fits, so the answer joins it
        texts = [
            " ".join([item.question, *item.context[: int(joined)]]) for item, joined in zip(items, short, strict=True)
        ]
        self._patterns = terms.squeezed(Strings.of(texts)).compact()
        sizes = self._patterns.lengths
        seeds = np.maximum(sizes - SEED + 1, 0)
        owners = np.repeat(np.arange(len(items)), seeds)
        positions = np.arange(len(owners)) - offsets_of(seeds)[owners]
        at = self._patterns.starts[owners] + positions
        hashes = fuzzy.seed_hashes(self._patterns.data, at)
        shared, first = self._sharing(hashes, owners)

        in_template = np.cumsum(np.bincount(at[shared], minlength=sizes.sum() + 1))
        in_template[SEED:] -= in_template[:-SEED].copy()
        weights = _weights(texts) * (in_template[:-1] == 0)
        content = np.diff(np.append(0, np.cumsum(weights))[offsets_of(sizes)])
        self._alone = (content >= _LEAST_CONTENT) & (sizes >= _LEAST_SIZE)
        self._thresholds = np.array(thresholds)
        spare = np.where(self._alone, np.minimum(content / 2, content - _LEAST_CONTENT / 2), sizes / 10)
        self._edits = np.minimum((1 - self._thresholds) * sizes + 1e-9, spare).astype(np.int64)
        self._context = {
            number: [
                text
                for text in item.context[int(short[number]) :]
                if content[number] + _weights([text]).sum() >= _LEAST_CONTENT
            ]
            for number, item in enumerate(items)
            if not self._alone[number]
        }
        usable = (seeds > 0) & np.array([bool(self._context.get(number, True)) for number in range(len(items))])
        self.too_common = np.flatnonzero(~usable)  # the items that nothing can match

        own = np.bincount(owners[~shared & first], minlength=len(items))
        keep = usable[owners] & first & (~shared | (own[owners] == 0))
        needed = np.maximum(np.bincount(owners[keep], minlength=len(items)) // 8, 1)
        self._index = SeedIndex.of(hashes[keep], owners[keep], positions[keep], needed, self._edits + SEED)

    def _sharing(self, hashes: Array, owners: Array) -> tuple[Array, Array]:
        """Which seeds many different questions have, and which occur only once in their own."""
        texts = [bytes(view) for view in self._patterns.views()]
        earliest: dict[bytes, int] = {}
        original = np.array([earliest.setdefault(text, number) == number for number, text in enumerate(texts)])
        order = np.argsort(hashes, kind="stable")
        new_seed = np.diff(hashes[order], prepend=-1) != 0
        new_owner = new_seed | (np.diff(owners[order], prepend=-1) != 0)
        group = np.cumsum(new_seed) - 1
        shared, once = np.empty((2, len(hashes)), np.bool_)
        shared[order] = np.bincount(group, new_owner & original[owners[order]])[group] > _SHARED_BY
        once[order] = new_owner & np.append(new_owner[1:], True)
        # A question made only of repeats keeps its first seed.
        lacking = np.bincount(owners[once], minlength=len(texts))[owners] == 0
        return shared, once | (lacking & (np.diff(owners, prepend=-1) != 0))

    def find(self, original: Strings) -> Iterator[Match]:
        """One match for each item in each text, in the order of the texts."""
        text = terms.squeezed(original)
        done: set[tuple[int, int]] = set()
        mapped, ends = -1, np.zeros(0, np.int64)
        for row, item, start in self._index.candidates(text).tolist():
            whole = text.data[text.starts[row] : text.ends[row]]
            if (row, item) in done or not (found := self._check(item, whole, start - int(text.starts[row]))):
                continue
            done.add((row, item))
            if mapped != row:
                mapped, ends = row, _character_ends(original, row)
            first, last = np.searchsorted(ends, [found[1], found[2] - 1], "right").tolist()
            yield Match(row, item, first, last + 1, round(found[0], 5))

    def _check(self, item: int, text: Array, start: int) -> tuple[float, int, int] | None:
        pattern = self._patterns.data[self._patterns.starts[item] : self._patterns.ends[item]]
        edits = int(self._edits[item])
        low = max(start - edits - SEED, 0)
        if not (found := fuzzy.best_match(pattern, text[low : start + len(pattern) + edits + SEED], edits)):
            return None
        result = 1 - found[0] / len(pattern), low + found[1], low + found[2]
        for context in self._context.get(item, ()):
            other = terms.squeezed(Strings.of([context])).joined()
            before, after = max(result[1] - len(other) - _NEARBY, 0), result[2] + len(other) + _NEARBY
            most = int((1 - self._thresholds[item]) * len(other))
            if any(fuzzy.best_match(other, side, most) for side in (text[result[2] : after], text[before : result[1]])):
                return result
        return result if self._alone[item] else None


def _weights(texts: Sequence[str]) -> Array:
    """How much each byte of the squeezed texts tells. A character of three bytes tells about as much as 1.5 letters."""
    spaced = terms.normalised(Strings.of(texts))
    words = Strings(spaced.data, *split_words(spaced, c_spaces=True).edges.T.astype(np.int64, order="C"))
    weights = [0 if word in _COMMON_WORDS else 1 if word.isascii() else 0.5 for word in words.decoded()]
    return np.repeat(np.array(weights, np.float64), words.lengths)


def _character_ends(original: Strings, row: int) -> Array:
    """For each character of a text, where what it becomes ends in the squeezed text."""
    start, end = original.starts[row], original.ends[row]
    edges = start + np.append(np.flatnonzero(original.data[start:end] & 0xC0 != 0x80), end - start)
    return np.cumsum(terms.squeezed(Strings(original.data, edges[:-1], edges[1:])).lengths)
