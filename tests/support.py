"""What many tests share."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import strategies as st

from dolmakit import Batch
from dolmakit.data import compression
from dolmakit.plugins.configured import configure
from dolmakit.plugins.results import measure

ROOT = Path(__file__).parent.parent

# Texts rich in what trips byte-level code: every kind of space, characters of every width, and repeats.
_PIECES = [
    *'ab AB.\n\n \t\r#*-"\\{\x00\x1c\x85\xa0\u2003\u2028\u3000\u1680éİß…中あกё😀',
    "the ",
    "of ",
    "a b c ",
    "x" * 70,
]
texts = st.lists(st.sampled_from(_PIECES) | st.characters(codec="utf-8"), max_size=80).map("".join)
batches_of_texts = st.lists(texts, min_size=1, max_size=5)


def optional(variable, name=""):
    """A path under the folder that a variable names. Without it the test skips, or fails if all tests must run."""
    path = Path(os.environ.get(variable, "/nonexistent"), name)
    if not path.exists():
        (pytest.fail if os.environ.get("DOLMAKIT_TEST_ALL") else pytest.skip)(f"needs ${variable}/{name}")
    return path


def write_jsonl(path, records):
    """Strings become documents with ids of their own."""
    stem = Path(path).name.partition(".")[0]
    rows = [{"id": f"{stem}-{n}", "text": row} if isinstance(row, str) else row for n, row in enumerate(records)]
    with compression.writer(str(path)) as write:
        write("".join(json.dumps(row) + "\n" for row in rows).encode())
    return path


def read_jsonl(*paths):
    rows = []
    for path in paths:
        with open(path, "rb") as stream:
            content = compression.codec_of(str(path)).reader(stream).read()
        rows += [json.loads(line) for line in content.split(b"\n") if line]
    return rows


def corpus_texts(source, shards=1):
    """Real texts from $DOLMAKIT_TEST_CORPUS/SOURCE/documents."""
    files = sorted(optional("DOLMAKIT_TEST_CORPUS", f"{source}/documents").iterdir())[:shards]
    return [row["text"] for row in read_jsonl(*files)]


def tag(tagger, documents, **options):
    """For each text or record, {name: [Span, ...]} as the tagger's attribute row would hold it."""
    configured = configure({"use": tagger, **options}, os.getcwd())
    found = measure(configured.ready(), configured.name, Batch.of(documents))
    return [
        {key: attribute.spans.at(row) for key, attribute in found.items() if attribute.present[row]}
        for row in range(len(documents))
    ]
