"""Find the few places in a text where personal details may be, so that only those need a closer look."""

from typing import NamedTuple

import numpy as np

from dolmakit.kernels.native import Array, inline, kernel, subroutine
from dolmakit.kernels.primitives import (
    equal_mask,
    load8,
    low_bits,
    popcount,
    range_mask,
    signed,
    trailing_zeros,
    without_lowest,
)
from dolmakit.kernels.strings import Strings
from dolmakit.kernels.unicode import DIGIT, classes_of, decode

PRIVATE_KEY, API_KEY, EMAIL, IBAN, CARD, IPV6, IPV4, PHONE = range(8)
KINDS = 8
SHORTEST_KEY = 20
# What may stand between the digits of one number: ASCII punctuation, and its typographic and full-width forms.
SEPARATORS = {
    " ": "\xa0\u2009\u202f\u3000",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212\u30fc\uff0d",
    ".": "\xb7\u2022\uff0e",
    "(": "\uff08",
    ")": "\uff09",
    "/": "",
}

_WIDE_SEPARATORS = tuple(map(ord, "".join(SEPARATORS.values())))
_ASCII_SEPARATORS = sum(1 << ord(character) for character in SEPARATORS)
_AT, _PERCENT, _DOT, _DASH, _COLON, _SLASH, _PLUS, _UNDERSCORE = b"@%.-:/+_"
_PLAIN_PREFIXES = tuple(int.from_bytes(prefix, "little") for prefix in (b"AKI", b"ASI", b"hf_", b"npm", b"sk_"))
_BEGIN = int.from_bytes(b"BEGIN ", "little")
_STRIDE = 48  # masks cover 64 bytes; the other 16 are for looking ahead
_NEAR = 16  # regions closer than this are joined, which bounds their number


class Regions(NamedTuple):
    """For each kind, `counts[kind]` byte ranges of the text's data, in order and apart."""

    counts: Array
    rows: Array  # all [kind, region]
    starts: Array
    ends: Array


def find_regions(text: Strings) -> Regions:
    places = np.empty((3, KINDS, text.total // _NEAR + text.size), np.int64)
    regions = Regions(np.zeros(KINDS, np.int64), *places)
    _find_regions(text, regions)
    return regions


@subroutine
def _add(regions: Regions, kind: int, row: int, start: int, end: int) -> None:
    last = regions.counts[kind] - 1
    if last < 0 or regions.rows[kind, last] != row or start > regions.ends[kind, last] + _NEAR:
        last += 1
        regions.rows[kind, last], regions.starts[kind, last], regions.counts[kind] = row, start, last + 1
    regions.ends[kind, last] = end


@inline
def _either_case(data: Array, at: int, letter: int) -> int:
    return equal_mask(data, at, letter) | equal_mask(data, at, letter - 32)


@inline
def _key_characters(data: Array, at: int) -> int:
    """Letters, digits and "-./+_"."""
    letters = range_mask(data, at, 65, 90) | range_mask(data, at, 97, 122)
    return letters | range_mask(data, at, _DASH, 57) | equal_mask(data, at, _PLUS) | equal_mask(data, at, _UNDERSCORE)


@inline
def _at_signs(data: Array, at: int) -> int:
    """Where "@" stands, or a way to spell it: "%40", full-width, "[at]", "(at)" or " at "."""
    signs = equal_mask(data, at, _AT)
    signs |= equal_mask(data, at, _PERCENT) & equal_mask(data, at, 52) >> 1 & equal_mask(data, at, 48) >> 2
    signs |= equal_mask(data, at, 0xEF) & equal_mask(data, at, 0xBC) >> 1 & equal_mask(data, at, 0xA0) >> 2
    opening = equal_mask(data, at, 40) | _either_case(data, at, 123)
    closing = equal_mask(data, at, 41) | _either_case(data, at, 125)
    return signs | opening & _either_case(data, at, 97) >> 1 & closing >> 3


@inline
def _other_digits(data: Array, at: int) -> int:
    """Where full-width, Arabic and Persian digits start."""
    wide = equal_mask(data, at, 0xEF) & range_mask(data, at, 0x90, 0x99) >> 2
    arabic = equal_mask(data, at, 0xD9) & range_mask(data, at, 0xA0, 0xA9) >> 1
    return wide | arabic | equal_mask(data, at, 0xDB) & range_mask(data, at, 0xB0, 0xB9) >> 1


@subroutine
def _add_number(data: Array, start: int, end: int, regions: Regions, row: int) -> int:
    """Follow groups of digits for as long as they could be one number, and give the position after them."""
    at = last = start
    digits = dots = gap = 0
    while at < end and gap <= 3:
        code, after = decode(data, at)
        if classes_of(code) & DIGIT:
            dots += gap == 1 and data[last] == _DOT
            digits, gap, last = digits + 1, 0, after
        elif _ASCII_SEPARATORS >> code & 1 if code < 63 else code > 127 and code in _WIDE_SEPARATORS:
            gap += 1
        else:
            break
        at = after
    if dots >= 3:
        _add(regions, IPV4, row, start, last)
    if digits >= 13:
        _add(regions, CARD, row, start, last)
    if digits >= 7 or (digits >= 4 and data[last] == _DASH and 65 <= data[last + 1] <= 90):  # or spelt in letters
        _add(regions, PHONE, row, start, last)
    return max(at, start + 1)


@subroutine
def _add_key(data: Array, start: int, end: int, regions: Regions, row: int) -> int:
    """Follow a long run of key characters. It counts if they change class often, as those of words do not."""
    at = start
    random = (load8(data, start) & 0xFFFFFF) in _PLAIN_PREFIXES
    while at < end:
        length = min(trailing_zeros(~_key_characters(data, at)), end - at)
        lower, upper = range_mask(data, at, 97, 122), range_mask(data, at, 65, 90)
        digits = range_mask(data, at, 48, 57)
        changes = lower & upper >> 1 | (lower | upper) & digits >> 1 | digits & (lower | upper) >> 1
        random |= 6 * popcount(changes & low_bits(max(length - 1, 0))) >= max(length, SHORTEST_KEY)
        at += length
        if length < 64:
            break
    if random and at - start >= SHORTEST_KEY:
        _add(regions, API_KEY, row, start, at)
    return at


@kernel
def _find_regions(text: Strings, regions: Regions) -> None:
    data = text.data
    for row in range(len(text.starts)):
        end = text.ends[row]
        number_end = key_end = 0
        for at in range(text.starts[row], end, _STRIDE):
            within = low_bits(min(end - at, _STRIDE))
            digits = range_mask(data, at, 48, 57)
            letters = range_mask(data, at, 65, 90) | range_mask(data, at, 97, 122)

            numbers = (digits & ~(digits << 1) | _other_digits(data, at)) & within
            while numbers:
                start = at + trailing_zeros(numbers)
                if start >= number_end:
                    number_end = _add_number(data, start, end, regions, row)
                numbers = without_lowest(numbers)

            runs = _key_characters(data, at)
            for shift in (1, 2, 4, 8):
                runs &= runs >> shift
            runs &= ~(runs << 1) & within
            while runs:
                start = at + trailing_zeros(runs)
                if start >= key_end:
                    key_end = _add_key(data, start, end, regions, row)
                runs = without_lowest(runs)

            signs = _at_signs(data, at)
            both = letters | digits
            group = both & both >> 1 & both >> 2 & both >> 3
            iban = letters & letters >> 1 & digits >> 2 & digits >> 3
            iban &= (group >> 4 | equal_mask(data, at, 32) >> 4 & group >> 5) & (digits >> 10 | digits >> 11)
            iban &= ~(both << 1) | equal_mask(data, at, 78) << 1  # a word of its own, or joined to "IBAN"
            ipv6 = (range_mask(data, at, 50, 51) | _either_case(data, at, 102)) & group
            ipv6 &= equal_mask(data, at, _COLON) >> 4 & (both | equal_mask(data, at, _COLON)) >> 5
            begin = equal_mask(data, at, 66) & equal_mask(data, at, 78) >> 4
            marks = (signs | iban | ipv6 | begin) & within
            while marks:
                bit = trailing_zeros(marks)
                start = at + bit
                after = decode(data, start)[1]
                if signs >> bit & 1:
                    _add(regions, EMAIL, row, start, after)
                if iban >> bit & 1:
                    _add(regions, IBAN, row, start, after)
                if ipv6 >> bit & 1:
                    _add(regions, IPV6, row, start, after)
                if signed(load8(data, start)) & low_bits(48) == _BEGIN:
                    _add(regions, PRIVATE_KEY, row, start, after)
                marks = without_lowest(marks)
