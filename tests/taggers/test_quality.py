"""What holds for all the quality taggers."""

import pytest
from hypothesis import example, given, settings

from dolmakit.plugins.configured import configure
from support import batches_of_texts, tag

TAGGERS = [
    *[("gopher", {"variant": variant}) for variant in ("dolma", "fineweb", "dclm")],
    *[(name, {}) for name in ("c4", "c4_lines", "fineweb", "refinedweb", "repetition", "compression", "length")],
    ("madlad", {}),
    ("gopher", {"script_aware": True}),
    ("repetition", {"unit": "words"}),
    ("length", {"unit": "paragraph"}),
]
HARD = ["", " ", "\n\n", "👩‍👩‍👧😀" * 500, *(piece * 100_000 for piece in ("a", ".", "[1", "中", "\n", "a "))]


@pytest.mark.parametrize(("name", "options"), TAGGERS)
@settings(max_examples=15)
@given(texts=batches_of_texts)
@example(texts=HARD)
def test_a_document_gets_its_declared_attributes_whatever_its_neighbours(name, options, texts):
    rows = tag(name, texts, **options)
    assert rows == [tag(name, [text], **options)[0] for text in texts]
    assert {key for row in rows for key in row} <= set(configure({"use": name, **options}, ".").attributes)
