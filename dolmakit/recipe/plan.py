"""Check a recipe as far as can be done without reading documents, and turn it into what the stages take."""

import logging
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from dolmakit.data import storage
from dolmakit.data.layout import Shard, find_shards, sets_beside
from dolmakit.engine.tasks import key_of
from dolmakit.errors import DolmakitError, Place, RecipeError, under, unknown
from dolmakit.options import convert
from dolmakit.plugins.configured import ConfiguredTagger, configure
from dolmakit.recipe.mixes import plan_mixes
from dolmakit.recipe.settings import Recipe, Settings, SourceSettings
from dolmakit.rules.rule import Rule
from dolmakit.stages.counts import BLANK
from dolmakit.stages.mix.settings import Mix
from dolmakit.stages.sources import BASIC_FIELDS, Source, View
from dolmakit.tokens.vocabulary import load_vocabulary

if TYPE_CHECKING:
    from dolmakit.stages.dedupe.methods import Method

# "run", "mix" and "tokenize" are commands that own their output; the last writes token files straight into it.
# "beside" and "attributes" only add attribute sets: next to the documents, or under the output.
Kind = Literal["run", "mix", "tokenize", "beside", "attributes"]
DECONTAMINATE = "decontaminate"
log = logging.getLogger("dolmakit")


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    kind: Kind
    sources: list[Source]
    taggers: dict[str, list[ConfiguredTagger]]  # by source
    methods: list["Method"]
    mixes: list[Mix]

    @property
    def settings(self) -> Settings:
        return self.recipe.settings

    @property
    def owns_output(self) -> bool:
        return self.kind not in ("beside", "attributes")


def make_plan(recipe: Recipe, kind: Kind = "run", *, skip_bad_lines: bool = False) -> Plan:
    settings = recipe.settings
    methods = [_method(entry, recipe, number) for number, entry in enumerate(settings.dedupe)]
    stages = {method.name: ("dedupe", number) for number, method in enumerate(methods)}
    _distinct([(method.name, ("dedupe", number)) for number, method in enumerate(methods)], "dedupe method")
    _distinct([(item.title, (DECONTAMINATE, number)) for number, item in enumerate(settings.decontaminate)], "test set")
    reserved = [*stages, DECONTAMINATE]
    shared = _taggers(settings.tag, recipe, ("tag",))
    taggers = {}
    for name, source in settings.sources.items():
        own = shared + _taggers(source.tag, recipe, ("sources", name, "tag"))
        own = list({(tagger.name, tagger.identity): (tagger, place) for tagger, place in own}.values())
        _distinct(
            [(tagger.name, place) for tagger, place in own], "tagger", [*reserved, *BASIC_FIELDS, *source.attributes]
        )
        taggers[name] = [tagger for tagger, _ in own]
    drops = {name: _drops(settings, name, [*reserved, BLANK]) for name in settings.sources}
    with under("tokenizer"):
        vocabulary = load_vocabulary(settings.tokenizer) if settings.tokenizer else None
    if vocabulary and not (settings.mixes or settings.splits):
        log.warning("the recipe has no `mixes`, so no tokens are written; `mixes: {all: {}}` takes every document")
    mixes = plan_mixes(recipe, vocabulary, tokens_only=kind == "tokenize")
    sources = [_source(recipe, name, drops[name], kind, skip_bad_lines) for name in settings.sources]
    _check_overlaps(settings, sources, kind)
    return Plan(recipe, kind, sources, taggers, methods, mixes)


def _distinct(named: Sequence[tuple[str, Place]], kind: str, reserved: Iterable[str] = ()) -> None:
    taken = set(reserved)
    for name, place in named:
        if name in taken:
            raise RecipeError(f"the name '{name}' is taken; give this {kind} another with `name`", place)
        taken.add(name)


def _taggers(entries: Sequence[Any], recipe: Recipe, place: Place) -> list[tuple[ConfiguredTagger, Place]]:
    found = []
    for number, entry in enumerate(entries):
        with under(*place, number):
            found.append((configure(entry, recipe.folder, recipe.settings.seed), (*place, number)))
    return found


def _method(entry: Any, recipe: Recipe, number: int) -> "Method":
    from dolmakit.stages.dedupe.methods import METHODS, Method
    from dolmakit.stages.dedupe.parts import open_index

    with under("dedupe", number):
        if not isinstance(method := entry, Method):
            given = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
            if not isinstance(use := given.pop("use", None), str):
                raise RecipeError("name a method, as in `exact` or {use: minhash, threshold: 0.8}")
            if use not in METHODS:
                raise unknown("dedupe method", use, METHODS, ("use",))
            method = convert({"name": use} | given, METHODS[use], recipe.folder)
        recipe.settings.check_sources(method.sources)
        with under("against"):
            for folder in method.against:
                open_index(folder, method)
        assert isinstance(method, Method)
        return method


def _drops(settings: Settings, source: str, reserved: Sequence[str]) -> dict[str, Rule]:
    """A source's own rule takes the place of a top-level one of the same name."""
    rules = {}
    for place, texts in ((("drop",), settings.drop), (("sources", source, "drop"), settings.sources[source].drop)):
        for name, text in texts.items():
            with under(*place, name):
                if name in reserved:
                    raise RecipeError("a stage drops documents under this name; give the rule another")
                rules[name] = Rule(text)
    return rules


def _source(recipe: Recipe, name: str, drops: dict[str, Rule], kind: Kind, skip_bad_lines: bool) -> Source:
    settings, own = recipe.settings, recipe.settings.sources[name]
    shards = [
        replace(shard, source=name, fields=own.fields, skip_bad_lines=skip_bad_lines)
        for shard in find_shards(own.documents, recipe.folder)
    ]
    root = None if kind == "beside" else f"{settings.output}/attributes/{name}".rstrip("/")
    with under("sources", name, "attributes"):
        given = [given_stamps(shards, set_name) for set_name in own.attributes]
    view = View(shards[0], root, given=own.attributes, drops=drops, edits=(*settings.edit, *own.edit))
    return Source(name, tuple(shards), view, key_of([shard.identity for shard in shards], given))


def given_stamps(shards: Sequence[Shard], set_name: str) -> object:
    for shard in shards:
        if shard.documents_folder is None:
            raise RecipeError(
                f"attributes lie in ROOT/attributes, beside ROOT/documents, but {shard.path} is in no such folder"
            )
    paths = [str(shard.attributes_beside(set_name)) for shard in shards]
    stamps = storage.stamps(paths)
    if not any(stamps):
        folder, known = sets_beside(str(shards[0].documents_folder))
        if set_name not in known:
            raise unknown(f"attribute set in {folder}:", set_name, known)
    for shard, path, stamp in zip(shards, paths, stamps, strict=True):
        if not stamp:
            raise DolmakitError(f"{path} is missing: {shard.path} has no attributes in the set '{set_name}'")
    return set_name, stamps


def _check_overlaps(settings: Settings, sources: Sequence[Source], kind: Kind) -> None:
    """What a run writes must never be among what it, or the next run, reads."""
    output = storage.real(settings.output) + "/"
    owned = (
        (output,) if kind == "tokenize" else tuple(f"{output}{name}/" for name in ("attributes", "mixes", "rejected"))
    )
    first_in: dict[str, str] = {}
    for source in sources:
        own: SourceSettings = settings.sources[source.name]
        files = [storage.real(shard.path) if os.path.islink(shard.path) else shard.path for shard in source.shards]
        folders = {storage.real(folder) + "/" for folder in set(map(posixpath.dirname, files))}
        roots = [storage.real(location.partition("/**")[0].removesuffix("/*")) + "/" for location in own.documents]
        if kind != "beside" and (any(map(output.startswith, roots)) or any(f.startswith(owned) for f in folders)):
            raise RecipeError(
                f"the output {settings.output} overlaps the documents in {own.documents[0]}; choose another"
            )
        again = [shard.path for shard in source.shards if first_in.setdefault(shard.path, source.name) != source.name]
        if again:
            log.warning("%s is in both '%s' and '%s', so it is read twice", again[0], first_in[again[0]], source.name)
