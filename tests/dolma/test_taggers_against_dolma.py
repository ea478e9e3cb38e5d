"""Tagger by tagger against Dolma. Models, tokenizers and lists that it would download are small stand-ins."""

import json
import re

import numpy as np
import pytest

from dolmakit.dolma.taggers.catalog import CATALOG
from dolmakit.dolma.taggers.domains import LISTS
from dolmakit.taggers.fasttext import PUBLISHED
from support import optional

FAMILIES = re.compile("gopher|c4|.*length|doc_count|whitespace|olmo|not_alpha|.*repetitions|ft_lang|dolma")
SAME = [
    *filter(FAMILIES.match, CATALOG),
    *["tokenizers_AI2_OLMo_v1", "jigsaw_nsfw_document_v1", "dclm-oh-eli5", "blocklist_hosts_porn_v1", "shouting"],
]
ODD = [
    "x",
    "ha ha ha ha ha\nabababab  ab\n\n\n!!! ☀\n   \nno no\nno no no\nSTOP",
    "Cafe\u0301 cafe\u0301 cafe\u0301 cafe\u0301",
    "can't 3.14 a_b 1,000 🇩🇪🇫🇷 👩\u200d👧 カタカナ漢字 $5 <b>\r\nאב\"ג . . . . . .",
]
CUSTOM = """
from dolma import BaseTagger, add_tagger
from dolma.core.data_types import DocResult, Span
from dolma.core.utils import split_paragraphs

@add_tagger("shouting")
class Shouting(BaseTagger):
    defaults = ["never"]

    def predict(self, doc):
        lines = split_paragraphs(doc.text)
        return DocResult(doc, [Span(p.start, p.end, "loud-line", len(doc.id) / 3) for p in lines if p.text.isupper()])
"""


@pytest.fixture(scope="module")
def root(tools, tmp_path_factory):
    import fasttext

    root = tmp_path_factory.mktemp("taggers")
    shards = tools.corpus(150, 5000) if tools.full else tools.corpus(12, 1200)
    shards["odd.jsonl.zst"] = [{"id": str(n), "text": text, "source": "odd"} for n, text in enumerate(ODD)]
    tools.lay_out(root, shards)
    rows = [row for own in shards.values() for row in own]

    tokenizer = json.loads(optional("DOLMAKIT_MODELS", "gpt2/tokenizer.json").read_bytes())
    tokenizer["normalizer"] = {"type": "NFC"}  # as GPT-NeoX's
    tokenizer["post_processor"] |= {"trim_offsets": True, "add_prefix_space": False}
    for name in ("eleuther-ai-gpt-neox-20b-pii-special", "gpt-neox-olmo-dolma-v1_5", "dolma2-tokenizer"):
        tools.plant_tokenizer(f"allenai/{name}", json.dumps(tokenizer))

    lines = [f"__label__{'hq' if row['source'] == 'wiki' else 'cc'} {' '.join(row['text'].split())}\n" for row in rows]
    (root / "lines").write_text("".join(lines))
    model = fasttext.train_supervised(str(root / "lines"), dim=8, epoch=20, lr=1, thread=12, verbose=0)
    model.save_model(str(root / "model.bin"))
    dclm = re.sub(r"hf://(.*)/", r"https://huggingface.co/\1/resolve/main/", PUBLISHED["dclm"].url)
    for url in (PUBLISHED["jigsaw-nsfw"].url, PUBLISHED["dolma17-quality"].url, dclm):
        tools.plant(url, root / "model.bin")

    urls = [row["metadata"].get("url") or "" for row in rows if row["source"] == "web"]
    hosts = [url.split("/")[2] for url in urls if "//" in url]
    (root / "hosts").write_text("# hosts\n" + "".join(f"0.0.0.0 {host}\n" for host in hosts[::2]))
    tools.plant(LISTS["blocklist_hosts_porn_v1"][0], root / "hosts")
    (root / "loud.py").write_text(CUSTOM)
    config = {"documents": ["documents/*"], "taggers": SAME, "tagger_modules": [str(root / "loud.py")]}
    tools.both(root, "tag", lambda side: config)
    return root


@pytest.mark.parametrize("name", SAME)
def test_same_keys_and_numbers(tools, root, name):
    differing, spans = [], 0
    for ours, theirs, document in tools.attributes(root, name.replace("-", "_")):
        if name == "c4_v2" and len(document["text"].lower()) != len(document["text"]):  # Dolma's offsets shift
            continue
        for key in ours.keys() | theirs.keys():
            mine, other = ours.get(key), theirs.get(key)
            if other and name.startswith("ft_lang"):  # fastText's smoothing can take a probability past 1
                other = [(start, end, min(max(score, 0), 1)) for start, end, score in other]
            if name in ("ft_lang_id_doc_v1", "ft_lang_id_paragraph_v1"):  # at its cut-off, it leaves out some labels
                mine, other = ([span for span in own or () if span[2] > 1e-5] for own in (mine, other))
            if mine is None or other is None or len(mine) != len(other) or not np.allclose(mine, other, 0, 2e-5):
                differing.append((document["id"], key, mine, other))
            spans += len(other or ())
    assert spans
    assert not differing, f"{len(differing)} differ: {differing[0]}"
