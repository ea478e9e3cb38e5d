"""Count sentences by their ends."""

import numpy as np

from dolmakit.kernels.native import Array, kernel, table
from dolmakit.kernels.strings import Strings
from dolmakit.kernels.unicode import DIGIT, LETTER, SPACE, classes_of, decode

# The marks that end a sentence in widely written scripts.
TERMINALS = ".!?‼‽⁇⁈⁉。．｡！？﹒﹖﹗։؟۔।॥၊။።፧፨។៕"
_PERIOD, _FIRST_WIDE, _LAST = 0x2E, 0x3000, 0xFFFF
_OPEN, _MARKED, _ENDED = range(3)


@table
def _is_terminal() -> Array:
    return np.isin(np.arange(_LAST + 1), [ord(mark) for mark in TERMINALS])


def count_sentences(lines: Strings) -> Array:
    """One, and one more for each word after a terminal mark and a space. An initial or "..." ends nothing."""
    counts = np.empty(lines.size, np.int64)
    _count_sentences(lines, counts)
    return counts


@kernel
def _count_sentences(lines: Strings, counts: Array) -> None:
    for row in range(len(counts)):
        at, end = lines.starts[row], lines.ends[row]
        count, state, letters, before = 1, _OPEN, 0, 0
        while at < end:
            code, at = decode(lines.data, at)
            classes = classes_of(code)
            if _is_terminal(min(code, _LAST)):
                trails_off = code == _PERIOD and (letters == 1 or before == _PERIOD)
                state = _OPEN if trails_off else _ENDED if code >= _FIRST_WIDE else _MARKED
            elif state != _OPEN:
                if classes & (LETTER | DIGIT):
                    count, state = count + (state == _ENDED), _OPEN
                elif classes & SPACE:
                    state = _ENDED
            letters, before = (letters + 1) * (classes & LETTER != 0), code
        counts[row] = count
