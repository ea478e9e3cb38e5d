"""Two near copies as one text, with what only one of them has marked."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from dolmakit.stages.notes.excerpts import GAP, MASKED, PLAIN

_WORD = re.compile(r"[\u2e80-\U0010ffff]|[^\s\u2e80-\U0010ffff]{1,40}\s{0,40}|\s{1,40}")  # CJK has no spaces
_COMPARED, _CONTEXT, _LONGEST, _CHANGES = 400, 14, 50, 8  # words, but the last
SAME, KEPT, DROPPED = "same", "kept", "dropped"

Pieces = Sequence[Sequence[int | str]]
Word = tuple[int, str]


def differences(kept: Pieces, dropped: Pieces) -> list[tuple[str, list[Word]]]:
    """The first few, each stretch with whose it is. Both are masked already, so a mask equals a mask."""
    first, second = _words(kept), _words(dropped)
    same = next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    if same is None and len(first) == len(second):
        return [(SAME, _joined(first[: 5 * _CONTEXT] + [(GAP, "")] * (len(first) > 5 * _CONTEXT)))]
    start = max((min(len(first), len(second)) if same is None else same) - _CONTEXT, 0)
    cut = max(len(first), len(second)) > start + _COMPARED
    first, second = first[start : start + _COMPARED], second[start : start + _COMPARED]
    steps = difflib.SequenceMatcher(None, first, second).get_opcodes()
    if cut and len(steps) > 2 and steps[-1][0] != "equal":  # that one is only where the two were cut off
        steps.pop()
    stretches = [(SAME, [(GAP, "")])] if start else []
    for step, a, a_end, b, b_end in steps[: 2 * _CHANGES + 1]:
        sides = [(SAME, first[a:a_end])] if step == "equal" else [(KEPT, first[a:a_end]), (DROPPED, second[b:b_end])]
        stretches += [(side, _shortened(words)) for side, words in sides if words]
    return stretches + [(SAME, [(GAP, "")])] * (cut or len(steps) > 2 * _CHANGES + 1)


def _words(pieces: Pieces) -> list[Word]:
    def split() -> Iterator[Word]:
        for kind, text in pieces:
            if kind == PLAIN:
                yield from ((PLAIN, word) for word in _WORD.findall(str(text)))
            else:
                yield int(kind), str(text)

    return list(split())


def _shortened(words: list[Word]) -> list[Word]:
    return _joined(words if len(words) <= _LONGEST else [*words[:_CONTEXT], (GAP, ""), *words[-_CONTEXT:]])


def _joined(words: list[Word]) -> list[Word]:
    return [
        piece
        for kind, run in groupby(words, lambda word: word[0])
        for piece in (run if kind == MASKED else [(kind, "".join(text for _, text in run))])
    ]
