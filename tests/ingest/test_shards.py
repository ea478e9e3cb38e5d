import pytest

import dolmakit
from dolmakit import DolmakitError, RecipeError
from dolmakit.stages.ingest import stage
from s3 import s3  # noqa: F401
from support import cli, optional, prose, read_jsonl, snapshot, write_jsonl


@pytest.fixture
def records(tmp_path, monkeypatch):
    """Files of very different sizes, each a task of its own, the largest of several frames."""
    monkeypatch.setattr(stage, "_GROUP_BYTES", 1)
    text = prose(0, 400)
    files = [
        write_jsonl(tmp_path / f"in/{name}.jsonl", [text[: n % 2000] for n in range(count)])
        for name, count in {"a": 5000, "b": 0, "c": 3, "d": 700}.items()
    ]
    return read_jsonl(*files)


def shards_of(folder):
    return [read_jsonl(path) for path in sorted((folder / "documents").iterdir())]


@pytest.mark.parametrize(("options", "count"), [({"shards": 7}, 7), ({"shard_size": "3MB"}, 2), ({}, 1)])
def test_shards_are_even_and_hold_every_document_in_order(tmp_path, records, options, count):
    result = dolmakit.ingest(tmp_path / "in", tmp_path / "out", **options)
    shards = shards_of(tmp_path / "out")
    assert [row for shard in shards for row in shard] == records
    assert (len(shards), result.shards, result.documents) == (count, count, len(records))
    sizes = [len(str(shard)) for shard in shards]
    assert max(sizes) - min(sizes) < 8000


def test_no_shard_is_empty(tmp_path):
    dolmakit.ingest(write_jsonl(tmp_path / "a.jsonl", ["a", "b" * 999, "c"]), tmp_path / "out", shards=50)
    assert list(map(len, shards_of(tmp_path / "out"))) == [1, 1, 1]


def test_bytes_are_the_same_at_any_process_count_and_after_other_runs(tmp_path, records):
    dolmakit.ingest(tmp_path / "in", tmp_path / "one", shards=3, processes=1)
    dolmakit.ingest(tmp_path / "in", tmp_path / "two", shards=9, processes=2)
    (tmp_path / "two/notes.txt").write_text("mine")
    assert not dolmakit.ingest(tmp_path / "in", tmp_path / "two", shards=3, processes=2).up_to_date
    assert snapshot(tmp_path / "two") == snapshot(tmp_path / "one") | {"notes.txt": b"mine"}
    assert dolmakit.ingest(tmp_path / "in", tmp_path / "two", shards=3).up_to_date
    assert not (tmp_path / "two/.dolmakit/scratch").exists()


def test_after_a_failure_only_the_mended_file_is_read(tmp_path, records):
    def converted():
        return {(path, path.stat().st_mtime_ns) for path in tmp_path.glob("out/.dolmakit/scratch/converted/*.zst")}

    (tmp_path / "in/c.jsonl").write_text("broken")
    (tmp_path / "in/d.jsonl").write_text("broken")
    with pytest.raises(DolmakitError, match="2 tasks failed"):
        dolmakit.ingest(tmp_path / "in", tmp_path / "out")
    before = converted()
    write_jsonl(tmp_path / "in/c.jsonl", ["mended"])
    with pytest.raises(DolmakitError, match=r"d\.jsonl, line 1"):
        dolmakit.ingest(tmp_path / "in", tmp_path / "out")
    assert before < converted() and len(converted()) == 3


def test_inputs_and_other_files_are_never_overwritten(tmp_path):
    source = write_jsonl(tmp_path / "data/documents/part-00000.jsonl.zst", ["mine"])
    other = write_jsonl(tmp_path / "other.jsonl", ["other"])
    (tmp_path / "link").symlink_to("data")
    for files, output in [(source, "data"), (source, "link"), (tmp_path / "data", "data/new")]:
        with pytest.raises(RecipeError, match="overlaps"):
            dolmakit.ingest(files, tmp_path / output)
    with pytest.raises(DolmakitError, match="this command did not write it"):
        dolmakit.ingest(other, tmp_path / "data")
    assert read_jsonl(source)[0]["text"] == "mine"


def test_the_command_writes_what_the_others_read(tmp_path):
    (tmp_path / "posts.csv").write_text("body,url\nWrite to jo@example.com,http://example.com\n")
    assert "no column" in cli("ingest", "posts.csv", "-o", "data", cwd=tmp_path, status=1).stderr
    assert "Wrote data/documents" in cli("ingest", "*.csv", "--text-field", "body", "-o", "data", cwd=tmp_path).stdout
    cli("tag", "data/documents", "-t", "pii", cwd=tmp_path)
    (row,) = read_jsonl(tmp_path / "data/attributes/pii/part-00000.jsonl.zst")
    assert (row["id"], row["attributes"]["pii__email"]) == ("posts.csv:1", [[9, 23, 1]])


def test_real_archives_and_parquet_files(tmp_path):
    result = dolmakit.ingest(optional("DOLMAKIT_TEST_CORPUS", "raw"), tmp_path)
    (rows,) = shards_of(tmp_path)
    pages = [row for row in rows if "metadata" in row]
    assert len(rows) == result.documents > len(pages) > 50
    assert all(row["text"] and row["metadata"]["url"].startswith("http") and row["metadata"]["date"] for row in pages)


def test_s3_to_s3_equals_a_local_run(s3, tmp_path):
    write_jsonl(tmp_path / "in/a.jsonl.gz", [prose(n) for n in range(20)])
    (tmp_path / "in/b.csv").write_text("text\none\ntwo\n")
    s3.upload(tmp_path / "in", "in")
    dolmakit.ingest(f"{s3.url}/in", f"{s3.url}/out", shards=2, processes=1)
    dolmakit.ingest(tmp_path / "in", tmp_path / "out", shards=2, processes=1)
    assert snapshot(s3.download("out", tmp_path / "copy")) == snapshot(tmp_path / "out") != {}
