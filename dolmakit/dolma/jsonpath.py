"""Dolma's dialect of JSONPath: read an expression, and select from a value with it.

A filter on an object tests that object itself, and on a list tests each item. A bare path tests existence.
"""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from dolmakit.errors import RecipeError

_NAME = r"[\w/\\#-]+"
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_WORDS = {"true": True, "false": False, "null": None}
_ORDERS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_MAX_DEPTH = 50


class Test(NamedTuple):
    """`operation` is and, or, not, exists or a comparison; operands are tests, paths or constants."""

    operation: str
    operands: tuple[Any, ...]


class Path(NamedTuple):
    steps: tuple[Any, ...]  # each a key, an index, a `Test`, or ... for every item


def parse(text: str) -> Path:
    reader = _Reader(text)
    reader.need(r"\$@?", "$")
    path = reader.path(0)
    reader.need(r"\Z", "a key, an index or a [?(...)] filter")
    return path


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def take(self, pattern: str) -> str | None:
        if not (found := re.compile(rf"\s*({pattern})").match(self._text, self._at)):
            return None
        self._at = found.end()
        return found[1]

    def need(self, pattern: str, description: str) -> str:
        if (found := self.take(pattern)) is None:
            raise RecipeError(
                f"cannot honour the JSONPath `{self._text:.300}`: expected {description} at character {self._at + 1}. "
                "`syntax: jq` can say anything"
            )
        return found

    def path(self, depth: int) -> Path:
        steps: list[Any] = []
        while True:
            if self.take(r"\.\*|\.?\[\s*\*\s*\]"):
                steps.append(...)
            elif name := self.take(rf"\.{_NAME}(?![\w(])"):
                steps.append(name[1:])
            elif self.take(r"\.?\[\s*\?\s*\("):
                steps.append(self._any(depth + 1))
                self.need(r"\)\s*\]", "a comparison, &&, || or )]")
            elif self.take(r"\.?\["):
                key = self.need(rf"\d+|{_STRING}", "an index from 0, or a quoted key")
                steps.append(int(key) if key.isdecimal() else _unquoted(key))
                self.need(r"\]", "]")
            else:
                return Path(tuple(steps))

    def _any(self, depth: int) -> Test:
        return self._joined("or", r"\|\|", lambda: self._joined("and", "&&", lambda: self._single(depth)))

    def _joined(self, operation: str, sign: str, read: Callable[[], Test]) -> Test:
        tests = [read()]
        while self.take(sign):
            tests.append(read())
        return Test(operation, tuple(tests)) if len(tests) > 1 else tests[0]

    def _single(self, depth: int) -> Test:
        if depth > _MAX_DEPTH:
            raise RecipeError(f"the JSONPath is nested more than {_MAX_DEPTH} deep")
        if self.take("!"):
            return Test("not", (self._single(depth + 1),))
        if self.take(r"\("):
            test = self._any(depth + 1)
            self.need(r"\)", ")")
            return test
        left, signs = self._operand(depth), "[<>]=?|[=!]="
        sign = self.take(signs) if isinstance(left, Path) else self.need(signs, "a comparison")
        if not sign:
            return Test("exists", (left,))
        operands = left, self._operand(depth)
        if any(isinstance(side, Path) and not is_definite(side) for side in operands):
            raise RecipeError(
                f"`{self._text:.300}` compares a path that selects several values. "
                "To test any span, write $.attributes.KEY[?(@[2] > 0.5)]"
            )
        return Test(sign, operands)

    def _operand(self, depth: int) -> Any:
        word = self.need(rf"@|{_STRING}|{_NUMBER}|true|false|null", "@, a number, a quoted text, true, false or null")
        if word == "@":
            return self.path(depth)
        if word[0] in "'\"":
            return _unquoted(word)
        return _WORDS[word] if word in _WORDS else int(word) if word.lstrip("-").isdecimal() else float(word)


def _unquoted(text: str) -> str:
    return re.sub(r"""\\(['"\\])""", r"\1", text[1:-1])


def is_definite(path: Path) -> bool:
    return all(isinstance(step, str | int) for step in path.steps)


def paths_in(test: Test) -> list[Path]:
    nested = [path for operand in test.operands if isinstance(operand, Test) for path in paths_in(operand)]
    return nested + [operand for operand in test.operands if isinstance(operand, Path)]


def select(path: Path, value: Any) -> list[Any]:
    found = [value]
    for step in path.steps:
        found = [child for parent in found for child in _children(step, parent)]
    return found


def _children(step: Any, value: Any) -> list[Any]:
    if isinstance(step, Test):
        return [item for item in (value if isinstance(value, list) else [value]) if _passes(step, item)]
    if isinstance(value, dict):
        return list(value.values()) if step is ... else [value[step]] if step in value else []
    if isinstance(value, list):
        return value if step is ... else value[step : step + 1] if isinstance(step, int) else []
    return []


def _passes(test: Test, value: Any) -> bool:
    operation, operands = test
    if operation in ("and", "or"):
        return (all if operation == "and" else any)(_passes(operand, value) for operand in operands)
    if operation == "not":
        return not _passes(operands[0], value)
    sides = [select(operand, value) if isinstance(operand, Path) else [operand] for operand in operands]
    if operation == "exists" or not all(sides):
        return all(sides) != (operation == "!=")
    (left,), (right,) = sides
    kinds = {float if type(side) is int else type(side) for side in (left, right)}
    if operation in ("==", "!="):
        return (len(kinds) == 1 and left == right) == (operation == "==")
    return kinds in ({float}, {str}) and _ORDERS[operation](left, right)
