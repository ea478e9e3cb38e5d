"""Phone numbers: those whose shape gives them away, and others after a word such as "phone"."""

import re
from collections.abc import Iterator

from dolmakit.kernels.pii import SEPARATORS

_TO_ASCII = {ord(wide): plain for plain, forms in SEPARATORS.items() for wide in forms} | {0xFF0B: "+"}
_TO_ASCII |= {zero + digit: str(digit) for zero in (0x660, 0x6F0, 0xFF10) for digit in range(10)}
_CONTEXT = 40

_GAP = r"(?: ?[-./] ?| )"
_GROUPS = rf"(?:(?:{_GAP}|{_GAP}?\(\d{{1,5}}\){_GAP}?)\d{{1,12}}+)"
_NUMBER = re.compile(
    r"(?=[\d(+])(?<!\d)(?:"
    rf"(?P<international>(?:\(\+\d{{1,4}}\){_GAP}?|\+ ?\(\d{{1,4}}\){_GAP}?|\+ ?(?=[1-9]))\d{{1,15}}+{_GROUPS}{{0,7}})"
    rf"|(?<!\d[-.])(?P<american>(?:1[-. ]?)?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}})(?!\d|[-.]\d)"
    r"|(?P<spelt>(?:1-)?8(?:00|33|44|55|66|77|88)-(?=[\dA-Z-]{7})[\dA-Z]{1,7}(?:-[\dA-Z]{1,6}){0,2}(?<=[A-Z]))(?!\w)"
    rf"|(?<![A-Za-z_])(?<!\d[-.,:/ ])(?P<other>(?:\(\d{{2,5}}\){_GAP}?)?\d{{1,15}}+{_GROUPS}{{0,6}})"
    r")",
    re.ASCII,
)
_DIGITS = re.compile(r"(?:\(0\) ?)?(\d+)", re.ASCII)
_NATIONAL = re.compile(r"\(?0[1-9]\d{0,3}\)?[-./ ]|00[1-9]\d{0,2}[ -]|(?:8 ?)?\((?!19\d\d|20\d\d)\d{2,4}\)")
_NOT_A_PHONE = re.compile(
    r"\d\d?([-./])\d\d?\1(?:19|20)\d\d(?!\d)|(?:19|20)\d\d([-./])[01]?\d\2[0-3]?\d(?!\d)"  # dates
    r"|(?:19|20)\d\d ?- ?(?:19|20)\d\d$|\d{5}-\d{4}$|\d+\.\d+$"  # years, a ZIP code, a fraction
)
_CUE = re.compile(
    r"(?:phone|t[eé]l[eé]f|mobil|whatsapp|hotline|телефон|电话|手机|電話|携帯|전화"
    r"|\b(?:t[eé]l|ph|fax|call|cell|dial|text|sms|contact|тел)(?![a-z]))"
    r"(?:[a-z_]{0,8}|(?: (?:us|me|at|on|number|no|is)){0,3})\W{0,5}$"
)
# Digits in a whole number, where a country's plan fixes them. What follows after a space is something else.
_LENGTHS = {"1": 11, "7": 11, "31": 11, "33": 11, "34": 11, "41": 11, "44": 12, "48": 11, "61": 11, "91": 12}


def phones(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    base = 0
    if not text[max(start - 2, 0) : end].isascii():
        base = max(start - _CONTEXT, 0)
        text, start, end = text[base : end + _CONTEXT].translate(_TO_ASCII), start - base, end - base
    at = max(start - 3, 0)
    while at < end and (match := _NUMBER.search(text, at, end + 12)) and match.start() < end:
        first, at = match.span()
        if last := _end_of_phone(text, match):
            at = last
            yield base + first, base + last
        elif match.lastgroup != "american":
            at = first + 1


def _end_of_phone(text: str, match: re.Match[str]) -> int | None:
    first, last = match.span()
    number = match[0]
    if match.lastgroup == "spelt":
        return last
    if match.lastgroup == "international":
        return _end_of_international(text, match)
    if match.lastgroup == "american":
        return last if not number.replace(" ", "").isdigit() or _stands_alone(text, first, last) else None
    digits = sum(map(str.isdigit, number))
    if not 7 <= digits <= 15 or _NOT_A_PHONE.match(number):
        return None
    if digits >= 9 and _NATIONAL.match(number) and digits <= (14 if number.startswith("00") else 12):
        return last if _stands_alone(text, first, last) else None
    return last if _follows_cue(text, first) else None


def _end_of_international(text: str, match: re.Match[str]) -> int | None:
    first = match.start()
    groups = list(_DIGITS.finditer(text, *match.span()))
    code = groups[0][1]
    full = _LENGTHS.get(code[:1]) or _LENGTHS.get(code[:2], 15)
    digits, last = 0, first
    for group in groups:
        if digits + len(group[1]) > 15 or (digits >= full and text[last] in " /"):
            break
        digits, last = digits + len(group[1]), group.end()
    if digits < (11 if code[0] in "17" or len(groups) == 1 else 9) or re.fullmatch(r"\+\d+\.\d+", match[0]):
        return None
    return last


def _stands_alone(text: str, first: int, last: int) -> bool:
    """Whether it is no part of a row of numbers."""
    return not (text[max(first - 2, 0) : first].strip(" ").isdigit() or text[last : last + 2].strip(" ").isdigit())


def _follows_cue(text: str, first: int) -> bool:
    return bool(_CUE.search(text[max(first - _CONTEXT, 0) : first].lower()))
