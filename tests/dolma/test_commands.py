"""Configuration, `tag`, `tokens`, `stat` and `list`."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from dolmakit import DolmakitError, RecipeError
from support import cli, optional, read_jsonl, write_jsonl

TAG = "tag --documents documents/* --taggers"
PLUGIN = """
import dolma
from dolma.core.data_types import DocResult, Span
from dolma.core.taggers import BaseTaggerWithMetadata

@dolma.TaggerRegistry.add("year")
class Year(BaseTaggerWithMetadata):
    def predict(self, doc):
        return DocResult(doc=doc, spans=[Span(start=0, end=len(doc.text), type="is", score=doc.metadata["year"] + 0)])
"""
FASTTEXT = """
from dolma.core.ft_tagger import BaseFastTextTagger, Prediction
from dolma.core.registry import TaggerRegistry

@TaggerRegistry.add("best")
class Best(BaseFastTextTagger):
    def __init__(self):
        super().__init__(model_path="MODEL", model_mode=self.SENTENCE_LEVEL_TAGGER)

    def predict_slice(self, text_slice):
        labels, scores = self.classifier.predict(text_slice.text.strip())
        return [Prediction(label=labels[0], score=scores[0])]
"""


@pytest.fixture(autouse=True)
def documents(tmp_path):
    rows = [
        {"id": "a", "text": " one two\n", "metadata": {"year": 1999}},
        {"id": 2, "text": "", "metadata": {"year": 5}},
    ]
    return write_jsonl(tmp_path / "documents/sub/x.json.gz", rows)


def attributes(name):
    return [row["attributes"] for row in read_jsonl(f"attributes/{name}/sub/x.json.gz")]


def test_flags_win_over_the_file_and_interpolation_comes_last(dolma, monkeypatch):
    monkeypatch.setenv("WHERE", "documents")
    config = """
    documents: ${d.glob:${oc.env:WHERE}/*/*.gz}
    processes: ${d.processes:10000}
    dedupe: {name: "${dedupe.paragraphs.attribute_name}_${oc.env:UNSET,set}", paragraphs: {attribute_name: a}}
    bloom_filter: {file: null, read_only: true, estimated_doc_count: '6_000', desired_false_positive_rate: 1e-4}
    """
    flags = "--dry --dedupe.paragraphs.attribute_name=b --no-bloom_filter.read_only --dedupe.min_length 1_0"
    shown = yaml.safe_load(dolma(f"dedupe {flags}", config))
    assert (shown["documents"], shown["processes"]) == (["documents/sub/x.json.gz"], 1)
    assert (shown["dedupe"]["name"], shown["bloom_filter"]["read_only"]) == ("b_set", False)
    assert not Path("attributes").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("taggers: [c4_v2]\nexperimnt: x", "config.yaml, line 2: experimnt: unknown key.*'experiment'"),
        ("taggers: [gopher_v3]", "line 1: taggers: unknown tagger.*gopher_v"),
        ("taggers: [lingua_en_par_v1]", "nearest is ft_lang_id_en_paragraph_v2"),
        ("taggers: [c4_v2]\nprocesses: ${d.procs:}", "processes: .*d.procs"),
        ("taggers: [doc_count_v1]\nexperiment: ../up", "not a name for a folder"),
        ("taggers: [doc_count_v1]\ndestination: [documents]", "both an input and an output"),
    ],
)
def test_a_wrong_config_is_explained(dolma, config, message):
    with pytest.raises(RecipeError, match=message):
        dolma("tag --documents documents/*", config)


def test_where_attributes_go(dolma, caplog):
    dolma(f"{TAG} char_length_v1 doc_count_v1")
    assert attributes("char_length_v1")[0] == {"char_length_v1__char_length_v1__length": [[0, 9, 9.0]]}
    dolma(f"{TAG} char_length_v1 doc_count_v1 --experiment 2024-a")
    assert list(attributes("2024-a")[1]) == ["2024_a__char_length_v1__length", "2024_a__doc_count_v1__docs"]
    dolma(f"{TAG} bytes_length_v1 --experiment 2024-a")
    assert list(attributes("2024-a")[1]) == ["2024_a__bytes_length_v1__bytes"]
    assert "they are replaced" in caplog.text
    dolma("tag --documents nothing/* documents --taggers doc_count_v1 --destination unused attributes/there")
    assert attributes("there") == attributes("doc_count_v1")
    assert "no files match nothing/*" in caplog.text


def test_anothers_file_is_replaced_only_on_request(dolma):
    theirs = write_jsonl(Path("attributes/doc_count_v1/sub/x.json.gz"), [{"attributes": {}}])
    with pytest.raises(DolmakitError, match="did not write it"):
        dolma(f"{TAG} doc_count_v1")
    assert len(read_jsonl(theirs)) == 1
    dolma(f"{TAG} doc_count_v1 --ignore_existing")
    assert len(read_jsonl(theirs)) == 2


def test_a_tagger_written_for_dolma(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = "dolma", *TAG.split(), "year", "--tagger_modules"
    for module, added in (("mine.py", 0), ("mine", 10)):  # a change to the file is noticed
        Path("mine.py").write_text(PLUGIN.replace("+ 0", f"+ {added}"))
        cli(*arguments, module, cwd=tmp_path)
        assert attributes("year")[0] == {"year__year__is": [[0, 9, 1999 + added]]}
    listed = cli("dolma", "list", "--tagger_modules", "mine.py", cwd=tmp_path).stdout.split()
    assert {"year", "gopher_v1"} < set(listed)
    Path("mine.py").write_text(PLUGIN.replace('["year"]', '["month"]'))
    assert "document 'a'" in cli(*arguments, "mine.py", cwd=tmp_path, status=1).stderr


def test_a_fasttext_tagger_written_for_dolma(tmp_path):
    (tmp_path / "mine.py").write_text(FASTTEXT.replace("MODEL", str(optional("DOLMAKIT_MODELS", "lid.176.ftz"))))
    write_jsonl(tmp_path / "documents/y.jsonl", ["The weather is fine today. Das Wetter ist heute schön."])
    cli("dolma", *TAG.split(), "best", "--tagger_modules", "mine.py", cwd=tmp_path)
    found = read_jsonl(tmp_path / "attributes/best/y.jsonl")[0]["attributes"]
    assert list(found) == ["best__best____label__en", "best__best____label__de"]


def test_bad_lines_stop_the_run_or_are_set_aside(dolma):
    Path("documents/bad.jsonl").write_text('{"text": "a"}\n{"text": null}\n')
    with pytest.raises(DolmakitError, match=r"bad.jsonl, line 2"):
        dolma(f"{TAG} doc_count_v1")
    assert "tagged 3 documents" in dolma(f"{TAG} doc_count_v1 --on-error skip")
    assert [row["line"] for row in read_jsonl(*Path(".rejected").rglob("*.rejected.jsonl"))] == [2]


def test_tokens(dolma):
    write_jsonl(Path("documents/y.jsonl"), ["one two"] * 3 + [" \n"])
    tokenizer = optional("DOLMAKIT_MODELS", "gpt2/tokenizer.json")
    line = f"tokens --documents documents --destination out --tokenizer_name_or_path {tokenizer}"
    assert "12 tokens of 4 documents" in dolma(f"{line} --max_size 4")
    assert len(list(Path("out").glob("*.npy"))) == 4
    dolma(f"{line} --dtype uint32 --tokenizer.bos_token_id 7")
    assert [file.name for file in Path("out").glob("*.npy")] == ["part-0-00000.npy"]
    assert np.fromfile("out/part-0-00000.npy", np.uint32).tolist() == [7, 505, 734, 50256] * 4
    for flags, message in {"--dtype uint8": "cannot hold", "--tokenizer.eos_token_id 100257": "outside"}.items():
        with pytest.raises(RecipeError, match=message):
            dolma(f"{line} {flags}")


def test_tokens_never_clear_away_a_mix(dolma):
    dolma("mix", {"streams": [{"name": "s", "documents": ["documents"], "output": {"path": "out"}}]})
    tokenizer = optional("DOLMAKIT_MODELS", "gpt2/tokenizer.json")
    with pytest.raises(DolmakitError, match="holds the output of `dolmakit dolma mix`"):
        dolma(f"tokens --documents documents --destination out --tokenizer_name_or_path {tokenizer}")
    assert len(read_jsonl("out/s-0000.json.gz")) == 2


def test_stat(dolma):
    scores = np.random.default_rng(0).normal(size=40_000).round(5)
    write_jsonl(
        Path("a.jsonl").absolute(), [{"attributes": {"k": [[0, 4, score]], "other": []}} for score in scores.tolist()]
    )
    assert "40,000" in dolma("stat --attributes a.jsonl --regex ^k --bins 20 --total --report report")
    score, length = read_jsonl("report/summaries.jsonl.gz")
    assert length == {"name": "k/length", "counts": [40_000], "bins": [4, 4], "total": 40_000, "sum": 160_000}
    assert score["sum"] == pytest.approx(scores.sum())
    assert np.allclose(score["counts"], np.histogram(scores, score["bins"])[0], rtol=0.02)
    assert np.allclose(score["counts"], 2000, rtol=0.02)
