"""The base class of all taggers."""

import copy
import os
import re
import typing
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from dolmakit.options import convert_options

if TYPE_CHECKING:
    from dolmakit.data.batch import Batch, Document


class Tagger:
    """Measures documents. Define `tag`, or `tag_batch` for speed. Annotated class fields are its options."""

    seed: ClassVar[int] = 0  # the recipe's, if `seeded`
    seeded: ClassVar[bool] = False  # whether results depend on `seed`

    def __init__(self, **options: Any) -> None:
        self.__dict__.update(self.checked_options(options, os.getcwd()))

    def setup(self) -> None:
        """Load what `tag` needs. Runs once in each worker."""

    def tag(self, doc: "Document") -> Mapping[str, Any]:
        """Attributes by name: each a number, or a list of `Span`."""
        raise NotImplementedError(f"{type(self).__name__} must define tag(doc) or tag_batch(batch)")

    def tag_batch(self, batch: "Batch") -> Mapping[str, Any]:
        """Attributes by name, each with an item for every document: numbers, lists of `Span`, `Scores` or `Spans`."""
        from dolmakit.plugins.results import tag_one_by_one

        return tag_one_by_one(self, batch)

    def attributes(self) -> Collection[str] | None:
        """The names that it may give, so that rules are checked before any work; None if only running it tells."""
        return None

    def files(self) -> Sequence[Path]:
        """The models and lists that results depend on, downloaded if need be. By default, every `Path` option."""
        values = [item for value in self.options().values() for item in (value if type(value) is list else [value])]
        return [value for value in values if isinstance(value, Path)]

    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.option_types()}

    @classmethod
    def default_name(cls) -> str:
        """Its attribute set, unless the recipe gives a `name`: the class's name in snake case."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()

    @classmethod
    def option_types(cls) -> dict[str, Any]:
        hints = typing.get_type_hints(cls, include_extras=True)
        public = {name: kind for name, kind in hints.items() if not name.startswith("_")}
        return {name: kind for name, kind in public.items() if typing.get_origin(kind) is not ClassVar}

    @classmethod
    def checked_options(cls, given: Mapping[str, Any], folder: str) -> dict[str, Any]:
        """All options, typed and with defaults filled in. Relative paths start at `folder`."""
        kinds = cls.option_types()
        defaults = {name: copy.copy(getattr(cls, name)) for name in kinds if hasattr(cls, name)}
        return defaults | convert_options(given, kinds, [key for key in kinds if key not in defaults], folder, "option")
