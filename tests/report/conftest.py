import json
from types import SimpleNamespace

import pytest

import dolmakit
from support import GPT2, prose, read_jsonl, write_jsonl

ADDRESS = "jane.doe@private-mail.org"
HOSTILE = "</script><script>alert(1)</script><img src=x onerror=alert(2)><!-- {{ figures }} \x1b[2J"


def _documents():
    shared, near = prose(900, 16), prose(901, 400)
    web = {f"plain-{n}": prose(n, 60 + 5 * n) for n in range(30)}
    web |= {
        "short": f"Write to {ADDRESS} soon. {HOSTILE}",
        "short-and-loud": "A B C D E F",
        "loud": prose(100).upper(),
        "edge": f"{prose(101, 200)[:410]} {ADDRESS} {prose(102)}",  # where an excerpt ends
        "copy": prose(200),
        "near-1": f"{near} Reach {ADDRESS} today.",
        "near-2": f"{near} Reach other.{ADDRESS} tomorrow.",
        "first": f"{prose(103)}\n{shared}\n{ADDRESS}",
        "second": f"{prose(104)} {ADDRESS} {prose(105, 16)[:90]}\n{shared}\n{prose(106)}",
        "leak": f"{prose(107)} {ADDRESS} {prose(108, 16)[:90]} {prose(902, 40, 40)} {prose(109)}",
        f"mailto:{ADDRESS}": f"{prose(110)} {ADDRESS}",
        "nothing-left": f"zzz {prose(111)}",
    }
    rows = [{"id": id, "text": text} for id, text in web.items()]
    for number, row in enumerate(rows):
        row["metadata"] = {"url": f"https://me:pw@www.site{number % 2}.org/{ADDRESS}", "lang": "en"}
    return {"wiki": [{"id": "original", "text": prose(200)}, *(prose(300 + n) for n in range(9))], "web": rows}


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A run in which some document meets each fate."""
    folder = tmp_path_factory.mktemp("report")
    documents = _documents()
    write_jsonl(folder / "web/documents/a.jsonl.zst", documents["web"][:20])
    write_jsonl(folder / "web/documents/b.jsonl", documents["web"][20:])
    lines = (folder / "web/documents/b.jsonl").read_text()
    (folder / "web/documents/b.jsonl").write_text('{"id": "broken", "text": \n\n' + lines)
    (folder / "quiz.jsonl").write_text(json.dumps({"question": prose(902, 40, 40)}) + "\n")
    (folder / "own.py").write_text(
        "from dolmakit import Span, Tagger\n"
        "class Loud(Tagger):\n"
        "    def tag(self, doc):\n"
        "        gone = [Span(0, len(doc.text))] * doc.text.startswith('zzz')\n"
        "        return {'share': sum(map(str.isupper, doc.text)) / len(doc.text), 'gone': gone}\n"
    )
    recipe = {
        "output": folder / "out",
        "sources": {name: folder / name / "documents" for name in documents},
        "tag": ["gopher", "pii", f"{folder}/own.py:Loud"],
        "drop": {"short": "gopher.word_count < 50", "loud": "loud.share > 0.5"},
        "dedupe": ["exact", "minhash", "paragraphs"],
        "decontaminate": [folder / "quiz.jsonl"],
        "edit": [{"spans": "pii.email", "replace": "<email>"}, "loud.gone"],
        "tokenizer": GPT2,
        "mixes": {
            "all": {},
            "some": {"tokens": 8000, "weights": {"wiki": 0.7, "web": 0.3}, "max_repeats": 4},
            "long": {"where": "gopher.word_count > 100", "sources": ["web"], "shuffle": False},
        },
    }
    write_jsonl(folder / "wiki/documents/wiki.jsonl.zst", documents["wiki"])
    manifest = dolmakit.run(recipe, processes=2, on_error="skip").manifest
    rows = read_jsonl(folder / "wiki/documents/wiki.jsonl.zst") + documents["web"]
    ids, texts = ([row[key] for row in rows] for key in ("id", "text"))
    return SimpleNamespace(folder=folder, output=folder / "out", recipe=recipe, manifest=manifest, ids=ids, texts=texts)
