"""IP addresses."""

import ipaddress
import re
from collections.abc import Iterator

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|(?!000)[01]?[0-9]?[0-9])"
_IPV4 = re.compile(rf"(?<![0-9])(?<![0-9]\.)(?:{_OCTET}\.){{3}}{_OCTET}(?![0-9A-Za-z]|\.[0-9])")
_NOBODY = ("0.", "127.", "255.")  # unspecified, loopback and netmasks
_NUMBERED = re.compile(
    r"(?:(?:version|release|build|firmware|section|chapter|clause|table|figure|paragraph|§|\b(?:v|ver|rev|ec|fig))s?"
    r"[\s_.:=(\"']{0,6}|rfc ?[0-9]+,? |specification,? |[=<>~]=)$"
)
# After a name, as in Chrome/120.0.0.0 or libfoo-1.2.3.4, only what looks like a version is taken for one.
_NAMED = re.compile(r"(?:[a-z]-|(?<![/.\w])[a-z]+/|[a-z])$")
_VERSION = re.compile(r"[0-9]{1,2}\.|.*\.0\.0$")
_HEADING = re.compile(r"(?:[1-9][0-9]?\.){3}[0-9]{1,2}\.? +[A-Z][a-z]")

# Global and local addresses start with a full group, which tells them from slices and scopes in code.
_IPV6 = re.compile(
    r"(?<![0-9A-Za-z])(?:::ffff|[23][0-9a-f]{3}|f[cde][0-9a-f]{2})(?::[0-9a-f]{0,4}){2,8}(?:\.[0-9]{1,3}){0,3}|"
    r"::ffff:[0-9.]{6,14}[0-9]",
    re.IGNORECASE | re.ASCII,
)
_LONGEST_IPV6 = 46


def ipv4(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for match in _IPV4.finditer(text, start, end + 2):
        first = match.start()
        before = text[max(first - 20, 0) : first].lower()
        if match[0].startswith(_NOBODY) or _NUMBERED.search(before):
            continue
        if _VERSION.match(match[0]) and _NAMED.search(before):
            continue
        if before.rstrip(" ")[-1:] in "\n" and _HEADING.match(text, first):
            continue
        yield match.span()


def ipv6(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for match in _IPV6.finditer(text, max(start - 2, 0), end + _LONGEST_IPV6):
        address = match[0] if match[0].endswith("::") else match[0].removesuffix(":")
        if match.start() < end and not text[match.end() : match.end() + 1].isalnum() and _is_ipv6(address):
            yield match.start(), match.start() + len(address)


def _is_ipv6(address: str) -> bool:
    try:
        ipaddress.IPv6Address(address)
    except ValueError:
        return False
    return True
