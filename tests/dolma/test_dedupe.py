import os
import shutil
from pathlib import Path

import pytest

from dolmakit import DolmakitError, RecipeError
from support import read_jsonl, write_jsonl

DOCUMENTS = "--dedupe.documents.attribute_name dup --dedupe.documents.key $.text"
PARAGRAPHS = "--dedupe.paragraphs.attribute_name dup"


@pytest.fixture
def marks(dolma):
    """Dedupe some data sets, writing those that are given texts. Gives each document's spans, or None for no key."""

    def run(flags, config=None, name="dup", **sets):
        for root, texts in sets.items():
            if texts:
                write_jsonl(Path(root, "documents/x.jsonl"), texts)
        dolma(f"dedupe --documents {' '.join(f'{root}/documents/*' for root in sets)} {flags}", config)
        rows = read_jsonl(*(f"{root}/attributes/{name}/x.jsonl" for root in sets))
        return [row["attributes"].get(name) for row in rows]

    return run


def test_documents(marks):
    found = marks(f"{DOCUMENTS} --dedupe.skip_empty", b=["é😀", " "], a=["é😀", " ", "new"])
    assert found == [None, [], [[0, 2, 1]], [], None]
    assert marks(f"{DOCUMENTS} --dedupe.min_words 2", a=["x", "x", "x y", "x y"]) == [[], [], None, [[0, 3, 1]]]
    with pytest.raises(DolmakitError, match=r"x.jsonl, line 1: the dedupe key \$.metadata.url is missing"):
        marks(DOCUMENTS.replace("text", "metadata.url"), a=None)


def test_paragraphs(marks):
    assert marks(PARAGRAPHS, a=["é😀\né😀", "", "b\n\n\nb\nc"]) == [[[3, 5, 1]], None, [[3, 4, 1], [4, 6, 1]]]
    wide = {"dedupe": {"paragraphs": {"paragraph_separator": "\n\n"}}}
    assert marks(PARAGRAPHS, wide, a=["COPY", "uno\n\nCOPY\n\nCOPY\ndos"]) == [[], [[5, 11, 1]]]
    ngrams = "--dedupe.paragraphs.by_ngram.ngram_length 3 --dedupe.paragraphs.by_ngram.overlap_threshold 0.5"
    assert marks(f"{PARAGRAPHS} {ngrams}", a=["q q q q q q", "hi\nhi"]) == [[[0, 11, 0.75]], [[3, 5, 1]]]
    assert marks(f"{PARAGRAPHS} {ngrams} --dedupe.paragraphs.by_ngram.skip_short_paragraphs", a=None)[1] == []
    assert marks(f"{PARAGRAPHS} {ngrams}", a=["a b c", "a  b c", "a b c d"]) == [[], [], [[0, 7, 0.5]]]
    assert marks(f"{PARAGRAPHS} --dedupe.skip_empty", a=[" ", ""]) == [[], None]


def test_partitions_find_every_duplicate_once(marks):
    flags = f"{DOCUMENTS} --dedupe.num_partitions 2 --dedupe.partition_index"
    halves = [marks(f"{flags} {n}", name=f"dup_{n}", a=list(map(str, range(50))) * 2) for n in (0, 1)]
    assert [bool(first) + bool(second) for first, second in zip(*halves, strict=True)] == [0] * 50 + [1] * 50
    assert all(map(any, halves))


@pytest.mark.parametrize("mode", [DOCUMENTS, PARAGRAPHS])
def test_a_filter_carries_over_between_runs_but_no_run_finds_itself(marks, mode):
    def copies(**sets):
        return list(map(bool, marks(f"{mode} --bloom_filter.file seen.bin", **sets)))

    assert copies(a=["one", "two", "one"]) == copies(a=None) == [False, False, True]
    assert copies(b=["two", "three"]) == copies(b=None) == [True, False]
    shutil.rmtree("a/attributes")
    assert copies(a=None) == [False, False, True]
    os.rename("b", "moved")
    assert copies(moved=None) == [True, False]
    with pytest.raises(DolmakitError, match="new shards alone"):
        copies(a=None, c=["three"])
    assert copies(a=None, moved=None, c=None) == [False, False, True, True, False, True]
    assert len([path for path in Path("seen.bin.index").iterdir() if path.is_dir()]) == 1
    os.remove("seen.bin")
    assert copies(c=None) == [False]


def test_read_only_decontaminates(marks):
    flags = f"{PARAGRAPHS} --bloom_filter.file evals.bin --bloom_filter.read_only"
    with pytest.raises(DolmakitError, match="missing or empty"):
        marks(flags, train=["own\nquestion", "own"])
    assert not list(Path().glob("evals.bin*"))
    marks(flags.replace("--bloom_filter.read", "--no-bloom_filter.read"), evals=["question"])
    saved = Path("evals.bin").read_bytes()
    assert marks(flags, train=None) == [[[4, 12, 1]], []]
    assert Path("evals.bin").read_bytes() == saved
    with pytest.raises(RecipeError, match="was built with"):
        marks(flags.replace(PARAGRAPHS, DOCUMENTS), train=None)
    shutil.rmtree("evals.bin.index")
    with pytest.raises(DolmakitError, match="Copy the folder"):
        marks(flags, train=None)


@pytest.mark.parametrize("flag", ["--bloom_filter.read_only", "--no-bloom_filter.read_only"])
def test_dolmas_own_filter_is_left_alone(marks, flag):
    Path("theirs.bin").write_bytes(content := bytes.fromhex("17f1f081") + bytes(60))
    with pytest.raises(DolmakitError, match=r"Dolma wrote.*To rebuild it"):
        marks(f"{DOCUMENTS} --bloom_filter.file theirs.bin {flag}", a=["x"])
    assert Path("theirs.bin").read_bytes() == content
    assert sorted(os.listdir()) == ["a", "theirs.bin"]


@pytest.mark.parametrize("flags", [f"{DOCUMENTS} {PARAGRAPHS}", f"{DOCUMENTS} --compression.output zst"])
def test_what_cannot_be_honoured_is_refused(marks, flags):
    with pytest.raises(RecipeError):
        marks(flags, a=["x"])
