"""Card numbers and IBANs, which both carry a checksum."""

import re
from collections.abc import Iterator

_CARD = re.compile(
    r"(?<![0-9A-Za-z_/])(?<![0-9][.-])(?<!\b[0-9]{4} )[2-6][0-9]{3}"
    r"(?:[0-9]{9,15}|([ -])(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5}))"
    r"(?![0-9A-Za-z_]|[.-][0-9]| [0-9]{4} [0-9]{4}\b)"
)
_ISSUED = re.compile(
    r"4.{15}"  # Visa
    r"|(?:5[1-5]|2[2-7]).{14}"  # Mastercard and Mir
    r"|3[47].{13}"  # American Express
    r"|3(?:0[0-5]|[68].).{11}"  # Diners Club
    r"|35(?:2[89]|[3-8].).{12}"  # JCB
    r"|(?:6011|64[4-9].|65..|62..).{12}|62.{17}"  # Discover and UnionPay
)
_DOUBLED = str.maketrans("0123456789", "0246813579")

_IBAN_START = re.compile(r"(?:(?<![0-9A-Za-z])|(?<=IBAN))([A-Za-z]{2})[0-9]{2}")
_IBAN_LENGTHS = {
    country: length
    for length, countries in {
        15: "NO",
        16: "BE",
        18: "DK FI FK FO GL NL SD",
        19: "MK SI",
        20: "AT BA EE KZ LT LU MN XK",
        21: "CH HR LI LV",
        22: "BG BH CR DE GB GE IE ME RS VA",
        23: "AE GI IL IQ OM SO TL",
        24: "AD CZ ES MD PK RO SA SE SK TN VG",
        25: "LY PT ST",
        26: "IR IS TR",
        27: "BI DJ FR GR IT MC MR SM",
        28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
        29: "BR EG PS QA UA",
        30: "JO KW MU YE",
        31: "MT SC",
        32: "LC",
        33: "RU",
    }.items()
    for country in countries.split()
}


def cards(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for match in _CARD.finditer(text, start, end + 2):
        digits = match[0].replace(" ", "").replace("-", "")
        if _ISSUED.fullmatch(digits) and _passes_luhn(digits):
            yield match.span()


def _passes_luhn(digits: str) -> bool:
    return sum(map(int, digits[-1::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0


def ibans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for head in _IBAN_START.finditer(text, start, end + 3):
        if length := _IBAN_LENGTHS.get(head[1].upper()):
            whole = re.compile(rf"(?:[ \xa0]?[0-9A-Za-z]){{{length}}}(?![0-9A-Za-z])").match(text, head.start())
            if whole and _passes_mod97("".join(whole[0].split())):
                yield whole.span()


def _passes_mod97(iban: str) -> bool:
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97 == 1
