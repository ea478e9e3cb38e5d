"""A source as the stages hand it on: its shards, the attribute files beside them, and what has been decided so far."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dolmakit.data.attributes import Rows, open_attributes
from dolmakit.data.batch import Batch
from dolmakit.data.layout import Shard, attribute_name
from dolmakit.data.reader import Rejected, read_batches
from dolmakit.data.spans import Spans
from dolmakit.kernels.native import Array
from dolmakit.rules import values
from dolmakit.rules.edits import Edit
from dolmakit.rules.rule import Name, Rule
from dolmakit.stages.notes.taker import Noting

KEPT = -1
BASIC_FIELDS = ("id", "text", "source", "metadata")


class AttributeSet(NamedTuple):
    """One that this run makes."""

    key: str  # changes when its content does, the shards staying the same
    names: tuple[str, ...] = ()  # of its attributes


@dataclass(frozen=True)
class View:
    """All that a task needs to read one shard with its attributes, and to tell which documents are still in."""

    shard: Shard
    attribute_root: str | None  # None puts attributes beside the documents, as Dolma does
    sets: dict[str, AttributeSet] = field(default_factory=dict)
    given: tuple[str, ...] = ()  # sets that came with the documents
    fields: frozenset[Name] = frozenset()  # names that are document fields, beyond the basic ones
    drops: dict[str, Rule] = field(default_factory=dict)  # by cause; the first that holds is the cause
    edits: tuple[Edit, ...] = ()
    noting: Noting | None = None  # what to note for the report; it changes no result

    def attribute_path(self, set_name: str) -> str:
        if self.attribute_root is None or set_name in self.given:
            return str(self.shard.attributes_beside(set_name))
        return f"{self.attribute_root}/{set_name}/{attribute_name(self.shard.name)}"

    def set_of(self, name: Name) -> str | None:
        """Which of our sets holds an attribute, written either as a.b or as a__b."""
        key = "__".join(name)
        owners = [set_name for set_name in self.sets if key.startswith(f"{set_name}__")]
        return name[0] if len(name) > 1 and name[0] in self.sets else max(owners, key=len, default=None)

    def is_field(self, name: Name) -> bool:
        return not self.set_of(name) and (name[0] in BASIC_FIELDS or name in self.fields)

    def names(self, rules: Iterable[Rule]) -> list[Name]:
        uses = [rule.uses for rule in (*self.drops.values(), *rules)]
        labels = [(owner, label) for use in uses for owner in use.label_sets for label in self.sets[owner].names]
        return list(dict.fromkeys([*(name for use in uses for name in use.names), *labels]))

    def wanted_keys(self, names: Iterable[Name]) -> dict[str, list[str]]:
        """The sets to read for these names, and the keys to find in each."""
        keys: dict[str, list[str]] = {set_name: [] for set_name in self.given}
        for name in names:
            owner = self.set_of(name)
            for set_name in () if self.is_field(name) else [owner] if owner else self.given:
                if (key := "__".join(name)) not in keys.setdefault(set_name, []):
                    keys[set_name].append(key)
        return keys

    def read(
        self,
        rules: Iterable[Rule] = (),
        reject: Callable[[Rejected], object] = lambda line: None,
        also: Sequence[Name] = (),
    ) -> Iterator["Judged"]:
        """The shard's batches, with whatever the drop rules and these `rules` refer to, and `also` some fields."""
        names = self.names(rules)
        with ExitStack() as stack:
            readers = {
                set_name: stack.enter_context(open_attributes(self.attribute_path(set_name), wanted))
                for set_name, wanted in self.wanted_keys(names).items()
            }
            for batch in read_batches(self.shard, [*filter(self.is_field, names), *also], reject):
                yield Judged(self, batch, {set_name: reader.rows_for(batch) for set_name, reader in readers.items()})
            for reader in readers.values() if self.shard.head is None else ():
                reader.finish()


class Judged:
    """A batch with its attributes, and the verdict on each document."""

    def __init__(self, view: View, batch: Batch, rows: dict[str, Rows]) -> None:
        self.view, self.batch, self.rows = view, batch, rows
        self._spans: dict[Name, Spans] = {}
        self.matches = np.zeros((len(view.drops) + 1, len(batch)), np.bool_)  # a row for each drop rule
        self.matches[-1] = True
        for number, rule in enumerate(view.drops.values()):
            self.matches[number] = rule.holds(self)
        first = self.matches.argmax(axis=0)
        self.matches = self.matches[:-1]
        self.alive = first == len(view.drops)
        self.causes = np.where(self.alive, KEPT, first)  # the number of the rule that drops each document

    def spans(self, name: Name) -> Spans:
        if name not in self._spans:
            key = "__".join(name)
            found = [rows.attribute(key) for rows in self.rows.values() if key in rows.values]
            used = [attribute for attribute in found if attribute.present.any()] or found
            spans = used[-1].spans
            if len(used) > 1:  # in several given sets: the last that has it wins, as in Dolma
                owners = [([other for other in used if other.present[row]] or used)[-1] for row in range(spans.size)]
                spans = Spans.of([owner.spans.at(row) for row, owner in enumerate(owners)])
            self._spans[name] = spans
        return self._spans[name]

    def column(self, name: Name) -> Array:
        if self.view.is_field(name):
            return values.column_of(self.batch.values(name))
        return values.score(self.spans(name))

    def labels(self, set_name: str) -> Sequence[str]:
        return self.view.sets[set_name].names


@dataclass(frozen=True)
class Source:
    name: str
    shards: tuple[Shard, ...]
    view: View  # of the first shard; the others' differ only in that
    inputs_key: str  # of the shards and the given attribute files

    def views(self) -> list[View]:
        return [replace(self.view, shard=shard) for shard in self.shards]

    def with_set(self, name: str, made: AttributeSet, drop: Rule | None = None, edit: Edit | None = None) -> "Source":
        """After a stage has measured it. A stage's own edit goes first, so that a cut wins over a mask inside it."""
        view = self.view
        drops = view.drops | ({name: drop} if drop else {})
        edits = (edit, *view.edits) if edit else view.edits
        return replace(self, view=replace(view, sets=view.sets | {name: made}, drops=drops, edits=edits))

    def identity(self, rules: Iterable[Rule] = ()) -> object:
        """What reading it with these rules depends on. Attribute sets that no rule uses are left out."""
        names = self.view.names(rules)
        used = sorted({owner for name in names if (owner := self.view.set_of(name))})
        fields = sorted(filter(self.view.is_field, names))
        return self.name, self.inputs_key, self.view.drops, [(name, self.view.sets[name].key) for name in used], fields


def all_views(sources: Iterable[Source]) -> list[View]:
    return [view for source in sources for view in source.views()]
