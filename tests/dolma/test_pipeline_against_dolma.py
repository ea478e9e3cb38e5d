"""Dolma's tutorial, and every shape of filter in its configs, under both tools.

With DOLMAKIT_TEST_DOLMA_FULL=1 they run on the whole corpus.
"""

import csv
import gzip

import numpy as np
import pytest

import dolmakit
from support import mixed, optional, read_jsonl

TAGGERS = [
    "random_number_v1",
    "ft_lang_id_en_paragraph_with_doc_score_v2",
    "char_length_with_paragraphs_v1",
    "whitespace_tokenizer_with_paragraphs_v1",
    "c4_v1",
]
WORDS = "exp__whitespace_tokenizer_with_paragraphs_v1__document"
ENGLISH = "exp__ft_lang_id_en_paragraph_with_doc_score_v2__"
BRACE, SCRIPT = "exp__c4_v1__has_curly_brace", "exp__c4_v1__has_javascript"
LINES = "exp__char_length_with_paragraphs_v1__paragraph"
BY_NGRAM = {"ngram_length": 6, "stride": 3, "overlap_threshold": 0.5}
DEDUPES = {
    "lines": {"paragraphs": {"attribute_name": "lines"}, "skip_empty": True},
    "urls": {"documents": {"attribute_name": "urls", "key": "$.metadata.url"}},
    "ngrams": {"paragraphs": {"attribute_name": "ngrams", "by_ngram": BY_NGRAM}, "skip_empty": True},
}


def guarded(key, test, root="$"):
    return f"{root}.attributes[?(@.{key} && @.{key}[0] && @.{key}[0][2] {test})]"


def jq(*exclude):
    return {"filter": {"syntax": "jq", "exclude": exclude}}


def replace(span, replacement, **more):
    return {"span_replacement": [{"span": span, "replacement": replacement, "min_score": 0.9} | more]}


STREAMS = {
    "tutorial": {
        "filter": {
            "exclude": [f"$.attributes[?(@.{WORDS}[0][2] < 50)]", f"$.attributes[?(@.{ENGLISH}doc_en[0][2] <= 0.5)]"]
        },
        **replace(f"$.attributes.{ENGLISH}not_en", ""),
        "output": {"min_text_length": 25},
    },
    "guarded": {"filter": {"exclude": [guarded(WORDS, "> 900"), guarded(WORDS, "< 300"), guarded(BRACE, ">=0.5")]}},
    "stock_dedupe": {"filter": {"exclude": [guarded("lines", ">= 1.0", "$@")]}},
    "exists": {
        "filter": {"include": [f"$.attributes[?(@['{BRACE}'] && !@['{SCRIPT}'])]", "$.attributes[?(@['urls'])]"]}
    },
    "kept_whole": {"filter": {"include": ["$.id"]}, "output": {"discard_fields": [], "max_size_in_bytes": 1}},
    "metadata": {
        "filter": {"exclude": ["$.metadata[?(@.stars < 3)]"]},
        "output": {"discard_fields": ["metadata", "attributes"]},
    },
    "nested": {"filter": {"include": ["$.attributes[?(@.old.flag == true)]", "$.attributes[?(@.votes > 5)]"]}},
    "any_span": {"filter": {"exclude": [f"$.attributes.{ENGLISH}en[?(@[2] < 0.01)]"]}},
    "jq_guard": jq(
        f'(.attributes."{BRACE}" | if type == "array" then (length > 0 and .[0] != null and .[0][2] >= 1) '
        "else false end)",
        f"if .attributes.{WORDS} != null then .attributes.{WORDS}[-1][2] / 2 + 1 - 3 * 4 > 600 else false end",
    ),
    "jq_mean": jq(
        f'.attributes | to_entries | map(select(.key | startswith("{ENGLISH}doc_"))) | '
        "(map(.value[0][2] * .value[0][2] * .value[0][1]) | add) / (map(.value[0][1]) | add) < 0.35"
    ),
    "replaced": replace(f".attributes.{LINES}?", "<{}>", syntax="jq", max_score=30),
    "nested_span": replace("$.attributes.old.spans", " |||X||| "),
}


@pytest.fixture(scope="module")
def root(tools, tmp_path_factory):
    root = tmp_path_factory.mktemp("pipeline")
    shards = tools.corpus() if tools.full else tools.corpus(60, 4000)
    for rows in shards.values():
        for number, row in enumerate(rows):  # fields for the shapes that look beyond attribute files
            row["metadata"] = {"url": f"page {number % 50}"} | row["metadata"] | {"stars": number % 7}
            if number % 3 and len(row["text"]) > 9:
                row["attributes"] = {
                    "old": {"flag": number % 5 == 0, "spans": [[2, 9, number % 2]]},
                    "votes": number % 8,
                }
    tools.lay_out(root, shards)

    def documents(side):
        return {"documents": [f"{side}/documents/*"]}

    tools.both(root, "tag", lambda side: documents(side) | {"experiment": "exp", "taggers": TAGGERS})
    for name, dedupe in DEDUPES.items():
        bloom = {"file": name, "read_only": False, "size_in_bytes": 2 ** (28 if tools.full else 23)}
        bloom["estimated_doc_count"] = bloom["size_in_bytes"] // 4
        config = {"dedupe": dedupe | {"name": name}, "bloom_filter": bloom}
        tools.both(root, "dedupe", lambda side, config=config: documents(side) | config)

    def streams(mixer):
        """Each mixer reads both tools' attributes."""
        for side in ("ours", "theirs"):
            for name, own in STREAMS.items():
                output = {"path": f"{mixer}/{side}/{name}", "discard_fields": ["attributes"]} | own.get("output", {})
                yield (
                    own
                    | documents(root / side)
                    | {"name": name, "attributes": ["exp", "lines", "urls"], "output": output}
                )

    tools.both(root, "mix", lambda mixer: {"streams": list(streams(mixer))})
    return root


def test_tagging(tools, root):
    for ours, theirs, document in tools.attributes(root, "exp"):
        assert ours.keys() == theirs.keys()
        assert 0 <= ours.pop("exp__random_number_v1__random")[0][2] < 1
        for key, spans in ours.items():
            assert np.allclose(spans, theirs[key], rtol=0, atol=2e-5), (document["id"], key)


@pytest.mark.parametrize("name", DEDUPES)
def test_dedupe(tools, root, name):
    marked, differing = 0, []
    for ours, theirs, document in tools.attributes(root, name):
        assert ours.keys() == theirs.keys()
        # Whether a last paragraph takes its newline depends, in Dolma, on how many bytes the text has.
        last = len(document["text"]) - 1 if name != "urls" else len(document["metadata"]["url"])
        ends = [[(a, min(b, last), round(s, 5)) for a, b, s in side.get(name, [])] for side in (ours, theirs)]
        marked += bool(ends[1])
        differing += [(document["id"], span) for span in set(ends[0]) ^ set(ends[1])]
    assert marked > 10
    assert not differing


def output(root, mixer, side, name):
    return {file.name: read_jsonl(file) for file in sorted((root / mixer / side / name).glob("[!.]*"))}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("side", ["ours", "theirs"])
def test_mixers_agree_on_either_tools_attributes(root, side, name):
    ours, theirs = output(root, "ours", side, name), output(root, "theirs", side, name)
    everything = sum(len(read_jsonl(file)) for file in (root / side / "documents").iterdir())
    assert ours.keys() == theirs.keys()
    if (side, name) == ("theirs", "stock_dedupe"):  # for Dolma its own integer 1 is not >= 1.0
        assert sum(map(len, theirs.values())) == everything
        theirs = output(root, "theirs", "ours", name)
    assert 0 < sum(map(len, ours.values())) <= everything - ("filter" in STREAMS[name] and name != "kept_whole")
    for file, rows in ours.items():
        for mine, other in zip(rows, theirs[file], strict=True):
            assert mine == other


def test_the_tutorial_ends_with_the_same_documents(root):
    assert output(root, "ours", "ours", "tutorial") == output(root, "theirs", "theirs", "tutorial")


@pytest.mark.parametrize("mark", ["eos_token_id", "bos_token_id"])
def test_tokens(tools, root, mark):
    tokenizer = {"name_or_path": str(optional("DOLMAKIT_MODELS", "gpt2/tokenizer.json")), mark: 50256}
    config = {"destination": mark, "tokenizer": tokenizer | {"encode_special_tokens": True}, "max_size": 2**24}
    tools.both(root, "tokens", lambda side: config | {"documents": [f"{side}/{side.name}/tutorial/*"]})

    def by_document(side):
        found = {}
        for index in (root / side / mark).glob("part-0-*.csv.gz"):
            ids = np.fromfile(str(index).replace(".csv.gz", ".npy"), np.uint16)
            for start, end, id, path, line in csv.reader(gzip.decompress(index.read_bytes()).decode().splitlines()):
                found[id, path.removeprefix(f"{root}/{side}/{side}"), line] = ids[int(start) : int(end)].tobytes()
        return found

    ours = by_document("ours")
    assert len(ours) == sum(map(len, output(root, "ours", "ours", "tutorial").values()))
    assert ours == by_document("theirs")


def test_a_recipe_reads_dolmas_attributes(root):
    def texts(side):
        source = {"documents": root / side / "documents", "attributes": ["exp", "lines", "urls"]}
        drop = {"short": f"{WORDS.replace('__', '.')} < 50", "copy": "count(urls) > 0"}
        recipe = {"sources": {"all": source}, "drop": drop, "edit": ["lines"], "mixes": {"all": {"shuffle": False}}}
        dolmakit.run(recipe | {"output": root / side / "recipe"}, processes=1)
        return [row["text"].rstrip("\n") for row in mixed(root / side / "recipe")]

    assert texts("theirs") == texts("ours") != []


def test_stat(tools, root):
    config = {"attributes": [f"{root}/theirs/attributes/exp/*"], "regex": "__(document|doc_en)$"}
    tools.both(root, "stat", lambda side: config | {"report": f"{side}/report"})
    ours, theirs = (
        {row["name"]: row for row in read_jsonl(root / side / "report/summaries.jsonl.gz")}
        for side in ("ours", "theirs")
    )
    assert ours.keys() == theirs.keys() != set()
    for name, row in ours.items():
        assert row.keys() == theirs[name].keys()
        assert (sum(row["counts"]), len(row["bins"]) - 1) == (theirs[name]["total"], len(row["counts"]))
        assert row["sum"] == pytest.approx(theirs[name]["sum"])
