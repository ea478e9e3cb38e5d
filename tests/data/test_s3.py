import os
import random

import dolmakit
from dolmakit.data import s3 as s3_store
from dolmakit.data import storage
from s3 import s3  # noqa: F401
from support import cli, prose, snapshot, write_jsonl

OBJECTS = int(os.environ.get("DOLMAKIT_TEST_OBJECTS", 6))
BYTES = random.Random(0).randbytes(11 << 20)


def recipe(root):
    return {
        "output": f"{root}/out",
        "sources": {"web": f"{root}/web/documents"},
        "tag": ["gopher"],
        "drop": {"short": "gopher.word_count < 50"},
        "dedupe": ["exact", "minhash"],
        "mixes": {"all": {}},
    }


def test_s3_to_s3_under_503s_equals_a_local_run(s3, tmp_path):
    for n in range(OBJECTS):
        write_jsonl(tmp_path / f"web/documents/{n % 2}/a [{n}]+.jsonl.gz", [prose(n), prose(n // 2), "short"])
    s3.upload(tmp_path / "web", "web")
    s3.busy = 0.03
    dolmakit.run(recipe(s3.url), processes=2)
    s3.busy = 0
    dolmakit.run(recipe(tmp_path), processes=1)
    assert s3.refused
    assert snapshot(s3.download("out", tmp_path / "copy")) == snapshot(tmp_path / "out")
    cli("verify", f"{s3.url}/out", cwd=tmp_path)


def test_a_large_file_survives_dropped_connections(s3, monkeypatch):
    monkeypatch.setattr(s3_store, "PART_SIZE", 5 << 20)
    storage.write_bytes(f"{s3.url}/large", BYTES)
    s3.drops = 1
    assert storage.read_bytes(f"{s3.url}/large") == BYTES
    assert not s3.drops
