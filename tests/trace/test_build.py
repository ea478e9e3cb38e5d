import os
import shutil

import pytest

import dolmakit
from dolmakit import DolmakitError, RecipeError
from dolmakit.stages.index import stage
from s3 import s3  # noqa: F401
from support import GPT2, cli, prose, run_on, snapshot


@pytest.fixture
def tokens(mix, tmp_path):
    return shutil.copytree(mix / "tokens", tmp_path / "a/tokens")


def build(tokens, output=None, processes=1, **options):
    return dolmakit.build_index(tokens, output or tokens.parent / "index", processes=processes, **options)


def times(folder):
    return {file.name: file.stat().st_mtime_ns for file in folder.glob("part-*")}


def test_bytes_depend_on_neither_processes_nor_memory_nor_place(tokens, tmp_path):
    other = shutil.copytree(tokens, tmp_path / "b/tokens", copy_function=shutil.copy)
    assert build(tokens, shard_tokens=300)["shards"] > 3
    build(other, shard_tokens=300, processes=3, memory="200MB")
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")


def test_only_stale_work_is_done_and_leftovers_go(tokens):
    folder = tokens.parent / "index"
    build(tokens, shard_tokens=300)
    before, content = times(folder), snapshot(folder)
    assert not build(tokens, shard_tokens=300)["built"]
    (folder / "part-00000.1.suffixes").write_bytes(b"cut")
    with pytest.raises(DolmakitError, match="suffixes is damaged"):
        dolmakit.Index(folder)
    build(tokens, shard_tokens=300)
    assert [name for name, time in times(folder).items() if time != before[name]] == ["part-00000.1.suffixes"]
    assert snapshot(folder) == content
    totals = build(tokens)
    assert sorted(times(folder)) == ["part-00000.0.suffixes", "part-00000.catalog"]
    assert totals["bytes"] == sum(file.stat().st_size for file in folder.glob("part-*")) < 5 * totals["tokens"]


def test_a_change_of_one_token_is_noticed_but_a_copy_is_fine(tokens, tmp_path):
    build(tokens)
    moved = shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    with open(tokens / "part-00000.npy", "r+b") as file:
        file.seek(500)
        file.write(b"\7\0")
    with pytest.raises(DolmakitError, match=r"part-00000\.npy has changed"):
        dolmakit.Index(tmp_path / "a/index")
    assert dolmakit.Index(moved / "index").count("herons").count == 9
    assert dolmakit.Index(tmp_path / "a/index", moved / "tokens").count("herons").count == 9
    build(tokens)
    assert 250 in [own.offset for own in dolmakit.Index(tmp_path / "a/index").count([7]).documents]
    shutil.rmtree(tokens)
    with pytest.raises(DolmakitError, match="give --tokens"):
        dolmakit.Index(tmp_path / "a/index")


def test_an_open_index_notices_a_change(tokens, monkeypatch):
    build(tokens)
    index = dolmakit.Index(tokens.parent / "index")
    monkeypatch.setattr("dolmakit.trace.files._CHECK_SECONDS", 0)
    os.truncate(tokens / "part-00000.npy", 10)
    with pytest.raises(DolmakitError, match="has changed"):
        index.count("herons")
    with pytest.raises(DolmakitError, match="has 10 bytes"):
        build(tokens)


def test_an_output_with_other_work_is_refused(mix, tokens, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/index.json").write_text("mine")
    before = snapshot(tmp_path), snapshot(mix.parents[1])
    for output in (tokens, tmp_path / "mine", tmp_path / "mine/index.json", mix / "index", mix.parents[1]):
        with pytest.raises(DolmakitError, match=r"holds other files|is a file|holds the output of `dolmakit run`"):
            build(tokens, output)
    assert (snapshot(tmp_path), snapshot(mix.parents[1])) == before


def test_a_shard_beyond_the_memory_is_refused(tokens, monkeypatch):
    monkeypatch.setattr(stage, "BYTES_TO_SORT", 10**6)
    with pytest.raises(DolmakitError, match="Raise --memory, or lower --shard-tokens"):
        build(tokens, shard_tokens="1M", memory="200MB")
    assert not (tokens.parent / "index/index.json").exists()


def test_a_cut_list_of_documents_is_refused(tokens):
    os.truncate(tokens / "part-00000.csv.gz", 60)
    with pytest.raises(DolmakitError, match=r"csv\.gz is unreadable"):
        build(tokens)


def test_another_tools_metadata_is_refused(tokens):
    (tokens / "metadata.json").write_text('{"rows": 3}')
    with pytest.raises(DolmakitError, match="dolmakit did not write it"):
        build(tokens)


def test_a_recipe_adds_and_removes_an_index_without_mixing_again(tmp_path):
    def run(index, **more):
        mixes = {"all": {"index": index}, "none": {"where": "source == 'other'", "index": index}}
        return run_on(tmp_path, {"web": [prose(1), prose(2)]}, mixes=mixes, **more)

    with pytest.raises(RecipeError, match=r"mixes\.all\.index: this needs a `tokenizer`"):
        run(True)
    run(False, tokenizer=GPT2)
    plain = snapshot(tmp_path / "out")
    result = run(True, tokenizer=GPT2)
    assert [timing.title for timing in result.timings] == ["index all: documents", "index all: suffixes"]
    assert result.manifest["mixes"]["all"]["index"]["tokens"] == result.manifest["mixes"]["all"]["tokens"]
    empty = dolmakit.Index(tmp_path / "out/mixes/none/index")
    assert (empty.count("a").count, empty.trace("a b c").spans) == (0, [])
    assert not run(True, tokenizer=GPT2).timings
    run(False, tokenizer=GPT2)
    assert snapshot(tmp_path / "out") == plain and not (tmp_path / "out/mixes/all/index").exists()


def test_an_index_built_in_a_bucket_works_once_copied(mix, s3, tmp_path):
    for name in ("tokens", "documents"):
        s3.upload(mix / name, f"mixes/all/{name}")
    dolmakit.build_index(f"{s3.url}/mixes/all/tokens", f"{s3.url}/mixes/all/index", processes=1)
    copy = s3.download("mixes/all", tmp_path)
    assert snapshot(copy / "index") == snapshot(mix / "index")
    assert dolmakit.Index(copy / "index").count("herons").count == 9


def test_command(tokens):
    assert cli("index", "tokens", "-o", "index", cwd=tokens.parent).stdout.startswith("Wrote index: ")
    assert (
        "at most 700M" in cli("index", "tokens", "-o", "x", "--shard-tokens", "1B", cwd=tokens.parent, status=2).stderr
    )
