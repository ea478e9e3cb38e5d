"""Make sure that every name in a rule means something, so that no typo silently matches nothing."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dolmakit.engine.engine import Engine
from dolmakit.engine.tasks import Task, key_of
from dolmakit.errors import Place, RecipeError, under, unknown
from dolmakit.plugins.configured import built_in_taggers
from dolmakit.recipe.plan import DECONTAMINATE, Plan
from dolmakit.rules.rule import Name, Rule
from dolmakit.stages.probe import probe_shard
from dolmakit.stages.sources import BASIC_FIELDS, AttributeSet, Source, View

Sets = Mapping[str, Collection[str] | None]  # the attribute names of each set; None until its tagger has run


class Use(NamedTuple):
    """One name in one rule, as it applies to one source."""

    place: Place
    source: Source
    name: Name
    as_spans: bool
    sets: Sets

    @property
    def owner(self) -> str | None:
        return View(self.source.view.shard, None, dict.fromkeys(self.sets, AttributeSet(""))).set_of(self.name)

    @property
    def shown(self) -> str:
        return ".".join(self.name)

    @property
    def known(self) -> list[str]:
        return [f"{owner}.{name}" for owner, names in self.sets.items() for name in names or ()]


def check_declared(plan: Plan, seen: Mapping[str, Collection[str]] | None = None) -> None:
    """Check the attributes of taggers: those that they declare or, once they have run, those `seen` by set."""
    for use in _uses(plan):
        if owner := use.owner:
            names, hint = use.sets[owner], ""
            if names is None and seen and seen.get(owner):
                names, hint = (
                    seen[owner],
                    " (No document got it. If it is just rare, list it in the tagger's `attributes()`.)",
                )
            if names is not None and "__".join(use.name)[len(owner) + 2 :] not in names:
                problem = unknown("attribute", use.shown, [f"{owner}.{name}" for name in names])
                raise RecipeError(f"{problem}{hint}", use.place)


def resolve_others(engine: Engine, plan: Plan) -> list[Source]:
    """Look in the data for the other names, and give the sources with those that are fields noted."""
    uses = [use for use in _uses(plan) if not use.owner and use.name not in [("id",), ("text",), ("source",)]]
    uses += [  # a misspelt id would give every document a made-up one
        Use(("sources", source.name, "fields", "id") if source.name else (), source, path, False, {})
        for source in plan.sources
        if (path := source.view.shard.fields.id_path) != ("id",)
    ]
    search = _Search(engine, uses)
    search.probe(whole=False)
    for use in search.missing():
        if not use.source.view.given and use.name[0] not in {*BASIC_FIELDS, *search.others} and _like_a_tagger(use):
            raise search.error(use)  # plainly a slip, so not worth reading the corpus for
    search.probe(whole=True)
    for use in search.missing() if search.others else ():  # with no documents at all, there is nothing to go by
        raise search.error(use)
    for use in _uses(plan):
        if use.as_spans and not use.owner and (use.name[0] in BASIC_FIELDS or not use.source.view.given):
            raise RecipeError(f"'{use.shown}' is a field of the documents, not an attribute with spans", use.place)
    fields = {
        source.name: {use.name for use in uses if use.source is source and search.is_field(use)}
        for source in plan.sources
    }
    return [
        replace(source, view=replace(source.view, fields=frozenset(fields[source.name]))) for source in plan.sources
    ]


def _like_a_tagger(use: Use) -> bool:
    return bool(difflib.get_close_matches(use.name[0], [*use.sets, *built_in_taggers()], cutoff=0.75))


class _Search:
    def __init__(self, engine: Engine, uses: Sequence[Use]) -> None:
        self._engine, self._uses = engine, uses
        self._fields: set[tuple[str, Name]] = set()  # with the source that has it
        self._attributes: set[tuple[str, Name]] = set()  # with the given set that has it
        self.others: set[str] = set()

    def is_field(self, use: Use) -> bool:
        return not any((set_name, use.name) in self._attributes for set_name in use.source.view.given)

    def missing(self) -> list[Use]:
        """An attribute must be in one of its source's sets; a field in any source that the rule applies to."""
        fields = {(use.place, use.name) for use in self._uses if (use.source.name, use.name) in self._fields}
        return [
            use for use in self._uses if self.is_field(use) and (use.as_spans or (use.place, use.name) not in fields)
        ]

    def probe(self, *, whole: bool) -> None:
        wanted: dict[str, tuple[Source, dict[Name, None]]] = {}
        for use in self.missing():
            wanted.setdefault(use.source.name, (use.source, {}))[1][use.name] = None
        tasks = [
            Task(
                probe_shard,
                (view, list(names), whole),
                (),
                view.shard.size * whole,
                f"probe/{whole}/{view.shard.label}",
                key,
            )
            for source, names in wanted.values()
            for key in [key_of(source.inputs_key, list(names))]
            for view in source.views()[: None if whole else 1]
        ]
        for task, found in zip(tasks, self._engine.run("check names", tasks, quiet=not whole), strict=True):
            view, names, _ = task.arguments
            self._fields.update((view.shard.source, names[number]) for number in found["fields"])
            self._attributes.update(
                (given, names[number]) for given, own in found["attributes"].items() for number in own
            )
            self.others.update(found["others"])

    def error(self, use: Use) -> RecipeError:
        head = use.name[0]
        if head in use.sets:
            example = next(iter(use.sets[head] or ["NAME"]))
            return RecipeError(f"'{head}' is a tagger; name one of its attributes, as in {head}.{example}", use.place)
        if head in built_in_taggers() and not use.source.view.given:
            where = f" for the source '{use.source.name}'" if use.source.name else ""
            return RecipeError(
                f"'{use.shown}' needs the tagger '{head}'{where}; add it under `tag`, "
                "or name a set that is there already under `attributes` (-a)",
                use.place,
            )
        undeclared = [f"{owner}.{'.'.join(use.name[1:])}" for owner, names in use.sets.items() if names is None]
        known = {*use.known, *undeclared, *self.others} - {use.shown}
        return unknown(
            f"attribute or field{f' in source {use.source.name!r}:' * (use.shown in self.others)}",
            use.shown,
            known,
            use.place,
        )


def _uses(plan: Plan) -> Iterator[Use]:
    for source in plan.sources:
        tagged: dict[str, Any] = {tagger.name: tagger.attributes for tagger in plan.taggers[source.name]}
        later = {
            method.name: ["duplicate"] for method in plan.methods if source.name in (method.sources or [source.name])
        }
        later |= {DECONTAMINATE: ["match"]} if plan.settings.decontaminate else {}
        for place, rule in _rules(plan, source):
            sets = tagged if place[0] == "dedupe" or "drop" in place[-2:-1] else tagged | later
            for set_name in rule.uses.label_sets - sets.keys():
                raise unknown("tagger", set_name, sets, place)
            yield from (Use(place, source, name, name in rule.uses.span_lists, sets) for name in rule.uses.names)


def _rules(plan: Plan, source: Source) -> Iterator[tuple[Place, Rule]]:
    settings, own = plan.settings, plan.settings.sources[source.name]
    for name, rule in source.view.drops.items():
        yield (("sources", source.name, "drop", name) if name in own.drop else ("drop", name)), rule
    for place, edits in ((("edit",), settings.edit), (("sources", source.name, "edit"), own.edit)):
        yield from (((*place, number), edit.rule) for number, edit in enumerate(edits))
    for number, method in enumerate(plan.methods):
        with under("dedupe", number):
            rules = method.rules if source.name in (method.sources or [source.name]) else {}
        yield from ((("dedupe", number, key), rule) for key, rule in rules.items())
    for mix in plan.mixes:
        if mix.settings.where and mix.parts_of(source.name):
            yield ("mixes", mix.name, "where"), Rule(mix.settings.where)
        for name, part in mix.parts_of(source.name).items():
            yield from ((("mixes", mix.name, "parts", name, key), rule) for key, rule in part.rules.items())
