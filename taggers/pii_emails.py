"""Email addresses."""

import re
from collections.abc import Iterator

# Latin, Greek and Cyrillic. Other scripts are left out since their words often touch an address without a space.
_LETTER = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f\u0391-\u03ce\u0400-\u045f"
_SIGN = re.compile(r"[@＠]|%40|[\[({][aA][tT][\])}]")
_SPELT_DOT = r" ?[\[({](?:dot|DOT|\.)[\])}] ?| (?:dot|DOT) "
_LABEL = rf"[{_LETTER}0-9][{_LETTER}0-9_-]{{0,62}}+"
_DOMAIN = re.compile(rf"(?:{_LABEL}(?:\.|{_SPELT_DOT})){{1,8}}(xn--[a-z0-9]{{2,20}}|[{_LETTER}]{{2,24}})")
# Matched against the text before the sign, reversed.
_LOCAL = re.compile(rf"[{_LETTER}0-9_+-]++(?:[.'%][{_LETTER}0-9_+-]++)*+")
_LONGEST_LOCAL = 64
_CREDENTIALS = re.compile(r"://[^\s/@]{0,64}$")
_SCALED_IMAGE = re.compile(r"\d(?:\.\d+)?x\.|\d+\.\d+\.")  # logo@2x.png, package@1.2.beta
_NO_TOP_LEVEL = frozenset(
    "png jpg jpeg gif svg webp js css json html htm php txt pdf service socket timer target transpose".split()  # noqa: SIM905
)


def emails(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    floor = 0
    for sign in _SIGN.finditer(text, start, end + 3):
        left, right = sign.span()
        if right - left == 4:  # a spelt sign may have spaces around it
            left, right = left - text.endswith(" ", 0, left), right + text.startswith(" ", right)
        domain = _DOMAIN.match(text, right)
        if not domain or domain[1].lower() in _NO_TOP_LEVEL or _SCALED_IMAGE.match(domain[0]):
            continue
        first = _local_start(text, max(floor, left - _LONGEST_LOCAL), left)
        if first == left or _CREDENTIALS.search(text[max(first - 67, 0) : first]):
            continue
        if text[first:left] == "git" and text.startswith((":", "/"), domain.end()):
            continue
        floor = domain.end()
        yield first, floor


def _local_start(text: str, floor: int, sign: int) -> int:
    local = _LOCAL.match(text[floor:sign][::-1])
    if not local:
        return sign
    first = sign - local.end()
    if text.endswith("\\", 0, first) and text[first] in "nrt":  # an escape in a string literal
        first += 1
    return sign - len(text[first:sign].lstrip("_+-"))
