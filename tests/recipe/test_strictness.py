"""A mistake in a recipe is an error with its line and the nearest valid name."""

import pytest

import dolmakit
from dolmakit import RecipeError
from dolmakit.recipe.settings import load
from support import GPT2, mixed, prose, write_jsonl

HEAD = "output: out\nsources:\n  web: web/documents\n"


@pytest.fixture
def recipe(tmp_path):
    rows = [{"id": str(n), "text": prose(n), "language": "en", "metadata": {"license": "mit"}} for n in range(3)]
    write_jsonl(tmp_path / "web/documents/a.jsonl", rows)
    write_jsonl(
        tmp_path / "web/attributes/old/a.jsonl", [{"attributes": {"old__v1__score": [[0, 1, n]]}} for n in range(3)]
    )

    def write(text):
        (tmp_path / "recipe.yaml").write_text(text if text.startswith("output") else HEAD + text)
        return tmp_path / "recipe.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mixs: {}", "line 4.*unknown key 'mixs'. Did you mean 'mixes'"),
        ("tag:\n- pii\n- gofer", "line 6.*Did you mean 'gopher'"),
        ("tag:\n- {use: language, modle: langid}", "line 5.*Did you mean 'model'"),
        ("tag: [gopher]\ndrop:\n  a: gopher.wordcount < 5", "line 6.*Did you mean 'gopher.word_count'"),
        ("tag: [gopher]\ndrop:\n  a: gophr.word_count < 5", "line 6.*Did you mean 'gopher.word_count'"),
        ("tag: [gopher]\ndrop:\n  a: gopher < 5", "line 6.*is a tagger"),
        ("drop:\n  a: gopher.word_count < 5", "line 5.*needs the tagger 'gopher'"),
        ("drop:\n  a: metadata.licence == 'mit'", "line 5.*Did you mean 'metadata.license'"),
        ("drop:\n  a: count(metadata.license) > 1", "line 5"),
        ("tag: [pii]\nedit:\n- {spans: pii.emial}", "line 6.*Did you mean 'pii.email'"),
        ("dedupe: [exakt]", "line 4.*Did you mean 'exact'"),
        ("dedupe:\n- {use: minhash, threshold: 80}", "line 5.*at most 1"),
        ("dedupe:\n- {use: exact, sources: [wbe]}", "line 5.*Did you mean 'web'"),
        ("dedupe:\n- {use: exact, field: metadata.url}", "line 5.*metadata.url"),
        ("dedupe:\n- {use: exact, keep: 'a <'}", "line 5.*cannot read the rule"),
        ("dedupe: [exact, exact]", "give this dedupe method another"),
        ("tag: [length, {use: length, unit: paragraph}]", "give this tagger another"),
        ("mixes:\n  a: {weights: {wbe: 1}}", "line 5.*Did you mean 'web'"),
        ("mixes:\n  a: {weights: {web: -1}}", "line 5.*0 or more"),
        ("mixes:\n  a: {weights: naturel}", "line 5.*Did you mean 'natural'"),
        ("mixes:\n  a: {tokens: 1M}", "line 5.*needs a `tokenizer`"),
        ("mixes:\n  ../a: {}", "line 5.*a name of letters"),
        (f"tokenizer: {{name: {GPT2}, eos: 60000}}", "line 4.*outside the tokenizer's vocabulary"),
        ("extends: finewep", "line 4.*unknown preset"),
        ("output: web/documents/out\nsources: {web: web/documents}", "overlaps"),
        ("output: out\nsources:\n  web: {documents: web/documents, attributes: [olt]}", "line 3.*Did you mean 'old'"),
        (
            "output: out\nsources:\n  web: {documents: web/documents, attributes: old}\ndrop: {a: old.v1.scor > 1}",
            "line 4.*Did you mean 'old.v1.score'",
        ),
    ],
)
def test_mistakes_are_named_before_any_work(recipe, tmp_path, text, message):
    with pytest.raises(RecipeError, match=message):
        dolmakit.run(recipe(text), processes=1)
    assert not (tmp_path / "out/attributes").exists()


def test_fields_and_given_attributes_can_be_used_in_rules(recipe, tmp_path):
    sources = "output: out\nsources:\n  web: {documents: web/documents, attributes: old}\n"
    dolmakit.run(recipe(sources + "drop: {a: old.v1.score >= 1 and language == 'en'}\nmixes: {all: {}}"), processes=1)
    assert [row["id"] for row in mixed(tmp_path / "out")] == ["0"]


def test_a_field_that_only_a_later_shard_has_is_found(recipe, tmp_path):
    write_jsonl(tmp_path / "web/documents/z.jsonl", [{"text": "x", "metadata": {"spam": True}}])
    result = dolmakit.run(recipe("drop: {spam: metadata.spam}"), processes=1)
    assert result.manifest["sources"]["web"]["dropped"] == {"spam": 1}


def test_overrides_reach_into_shorthands_and_lists(recipe):
    changes = ["dedupe.minhash.threshold=0.9", "sources.web.fields.text=body", "drop.a=null", "mixes.m.tokens=1.5B"]
    settings = load(recipe("dedupe: [exact, minhash]\ndrop: {a: id == 1, b: id == 2}"), changes).settings
    assert settings.dedupe == ("exact", {"use": "minhash", "threshold": 0.9})
    assert (settings.sources["web"].fields.text, list(settings.drop)) == ("body", ["b"])
    assert settings.mixes["m"].tokens == 1_500_000_000


def test_a_recipe_adds_to_and_changes_what_it_extends(recipe, tmp_path):
    (tmp_path / "base.yaml").write_text("tag: [pii, {use: language, model: x}]\ndrop: {a: id == 1, b: id == 2}")
    settings = load(
        recipe("extends: base.yaml\ntag: [c4, {use: language, model: langid}]\ndrop: {a: , c: id == 3}")
    ).settings
    assert settings.tag == ("pii", {"use": "language", "model": "langid"}, "c4")
    assert list(settings.drop) == ["b", "c"]
