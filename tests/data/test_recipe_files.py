"""Recipes as people type and save them."""

import pytest

from dolmakit.errors import RecipeError
from dolmakit.recipe.document import parse
from dolmakit.recipe.settings import load

RECIPE = """\
output: ~/out
sources:
  no: ${CORPUS}/déjà vu
  2024: more
drop:
  norwegian: |
    language.no > 1e-4
    and true
mixes:
  big: {tokens: 1.5B}
  small: {tokens: 10_000}
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_recipe_reads_the_same_however_it_is_saved(encoding, newline, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("CORPUS", "/data")
    (tmp_path / "recipe.yaml").write_text(RECIPE, encoding, newline=newline)
    settings = load(tmp_path / "recipe.yaml").settings
    assert settings.output == "/home/me/out"
    sources = {name: list(source.documents) for name, source in settings.sources.items()}
    assert sources == {"no": ["/data/déjà vu"], "2024": [f"{tmp_path}/more"]}
    assert settings.drop["norwegian"].split() == ["language.no", ">", "1e-4", "and", "true"]
    assert [mix.tokens for mix in settings.mixes.values()] == [1_500_000_000, 10_000]


def test_scalars_mean_what_they_say():
    expected = [1e-4, 10_000, 0.5, "no", "on", "010", "1:30", "2020-01-01", True, None]
    assert parse("[1e-4, 10_000, .5, no, on, 010, 1:30, 2020-01-01, TRUE, ~]", "recipe") == expected


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
REFUSED = {
    "line 3: the key 'a' is repeated": "a: 1\nb: 2\na: 3",
    "line 2: .*spaces, not tabs": "a:\n\tb: 1",
    "aliases expanded": LAUGHS,
    "nested 30 deep": "a: &a [*a]",
    "nested": "[" * 100_000,
    "over 4 MiB": "#" * (5 << 20),
    "escape is no character": 'a: "\\UFFFFFFFF"',
    "backslashes in single quotes": 'a: "C:\\Users"',
    "not UTF-8": "a: café".encode("cp1252"),
    "tags such as": "a: !!python/name:os.system",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refused(cause):
    with pytest.raises(RecipeError, match=cause):
        parse(REFUSED[cause], "recipe")
