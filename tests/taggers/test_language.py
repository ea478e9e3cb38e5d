import functools
import subprocess
import sys

import fasttext
import pytest
from hypothesis import example, given

from dolmakit import DolmakitError, RecipeError
from dolmakit.plugins import resources
from dolmakit.plugins.configured import configure
from support import batches_of_texts, corpus_texts, optional, tag

SAMPLES = {
    "en": "The river rose in the night, and by morning the lower fields were under water.",
    "de": "Der Fluss stieg in der Nacht, und am Morgen standen die unteren Felder unter Wasser.",
    "ru": "Ночью река поднялась, и к утру нижние поля оказались под водой.",
    "ja": "夜のうちに川の水かさが増し、朝には低い畑が水につかっていた。",
}


@pytest.fixture
def lid():
    return str(optional("DOLMAKIT_MODELS", "lid.176.ftz"))


@pytest.fixture(params=["lid.176.ftz", "langid"])
def model(request):
    return request.getfixturevalue("lid") if request.param != "langid" else "langid"


def test_names_the_language(model):
    for (code, text), found in zip(SAMPLES.items(), tag("language", list(SAMPLES.values()), model=model), strict=True):
        ((start, end, score),) = found[code]
        assert (start, end) == (0, len(text))
        assert 0.8 < score <= 1
        assert all(spans[0].score >= 0.01 for spans in found.values())


def test_blank_text_has_no_language(model):
    assert tag("language", ["", " \n\t", "\xa0\u3000"], model=model) == [{}, {}, {}]


def test_languages_are_known_before_any_work(model):
    assert set(SAMPLES) < set(configure({"use": "language", "model": model}, ".").attributes)
    with pytest.raises(RecipeError, match="unknown label 'eng'"):
        configure({"use": "language", "model": model, "labels": ["eng"]}, ".")


def test_equals_the_library_on_real_text(lid):
    texts = corpus_texts("web")[:100] + corpus_texts("wiki")[::10]
    texts.append("\n".join(texts[:60]))
    library = fasttext.load_model(lid)
    for text, found in zip(texts, tag("language", texts), strict=True):
        labels, scores = library.predict(text.replace("\n", " "), k=-1)
        expected = {label[9:]: min(score, 1) for label, score in zip(labels, scores, strict=True) if score >= 0.01}
        assert {label: spans[0].score for label, spans in found.items()} == pytest.approx(expected, abs=1e-5)


@functools.cache
def langid_library():
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@given(batches_of_texts)
@example([*SAMPLES.values(), "la casa", "THE HOUSE", "cafe\u0301 cre\u0300me", " ".join(SAMPLES.values()) * 50])
def test_langid_equals_its_library(texts):
    """To the rounding of the library's sums, which are in float32."""
    texts = [text for text in texts if text.strip()] or ["."]
    for text, found in zip(texts, tag("language", texts, model="langid", min_score=0), strict=True):
        scores = {label: spans[0].score for label, spans in found.items()}
        assert scores == pytest.approx(dict(langid_library().rank(text)), abs=1e-5)


def test_a_failed_download_says_what_to_do(monkeypatch, tmp_path):
    def offline(url, target):
        raise ConnectionError("no network")

    monkeypatch.setattr(resources, "_download", offline)
    monkeypatch.setenv("DOLMAKIT_MODELS", str(tmp_path))
    monkeypatch.setenv("DOLMAKIT_CACHE", str(tmp_path))
    with pytest.raises(DolmakitError, match=r"(?s)lid\.176\.ftz.*DOLMAKIT_MODELS.*model: langid"):
        configure("language", ".")


def test_tagging_imports_neither_fasttext_nor_numba(lid):
    tag("language", ["compile the kernels first"])
    program = """
import sys
from dolmakit import Batch
from dolmakit.plugins.configured import configure
assert configure("language", ".").ready().tag_batch(Batch.of(["hello there"]))
assert not {"fasttext", "numba", "py3langid"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
