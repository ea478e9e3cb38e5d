import pytest

from dolmakit import Tokens
from dolmakit.cli import COMMANDS
from support import GPT2, cli, mixed, prose, read_jsonl, write_jsonl


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(tmp_path, command):
    assert f"dolmakit {command}" in cli(command, "--help", cwd=tmp_path).stdout.partition("Example")[2]


def test_init_writes_a_recipe_that_runs_and_masks(tmp_path):
    write_jsonl(tmp_path / "corpus/web/documents/a.jsonl", [prose(1) + " jo@example.com"])
    cli("init", "corpus/web/documents", cwd=tmp_path)
    assert "exists already" in cli("init", cwd=tmp_path, status=2).stderr
    cli("run", "recipe.yaml", cwd=tmp_path)
    assert mixed(tmp_path / "out")[0]["text"] == prose(1) + " |||EMAIL_ADDRESS|||"


def test_the_stage_commands_follow_one_another(tmp_path):
    write_jsonl(tmp_path / "documents/web/documents/sub/a.jsonl.gz", [prose(1), "short", prose(1), prose(2)])
    web = tmp_path / "documents/web"
    cli("tag", "documents", "-t", "gopher", "-t", "pii", cwd=web)
    cli("dedupe", "documents/sub/*.gz", "--method", "exact", cwd=web)
    assert {path.name for path in web.glob("attributes/[!.]*")} == {"gopher", "pii", "exact"}
    marks = [row["attributes"]["exact__duplicate"] for row in read_jsonl(web / "attributes/exact/sub/a.jsonl.gz")]
    assert marks == [[], [], [[0, len(prose(1)), 1]], []]
    rules = "--drop", "short=gopher.word_count < 5", "--drop", "copy=exact.duplicate >= 1.0"
    cli("mix", "documents", "-a", "gopher", "-a", "exact", *rules, "-o", "out", cwd=web)
    order = [row["id"] for row in mixed(web / "out")]
    assert sorted(order) == ["a-0", "a-3"]
    cli("tokenize", "out/mixes/all/documents", "--tokenizer", GPT2, "--output", "tokens", cwd=web)
    assert [entry.id for entry in Tokens(web / "tokens").files[0]] == order
    cli("tokenize", "out/mixes/all/documents", "--tokenizer", GPT2, "--output", "out", cwd=web, status=2)
    assert "dolmakit run" in cli("tokenize", "documents", "--tokenizer", GPT2, "-o", "out", cwd=web, status=1).stderr


def test_data_sets_are_deduplicated_in_the_order_given_and_each_keeps_its_receipts(tmp_path):
    for name in "ab":
        write_jsonl(tmp_path / name / "documents/x.jsonl", ["same"])

    def marked():
        return [
            bool(read_jsonl(tmp_path / n / "attributes/exact/x.jsonl")[0]["attributes"]["exact__duplicate"])
            for n in "ab"
        ]

    cli("dedupe", "b/documents", "a/documents", "-m", "exact", cwd=tmp_path)
    assert marked() == [True, False]
    cli("dedupe", "a/documents", "-m", "exact", cwd=tmp_path)
    assert marked() == [False, False]


def test_exit_statuses_tell_a_wrong_call_from_a_failed_run(tmp_path):
    write_jsonl(tmp_path / "loose/a.jsonl", ["text"])
    assert "give --output" in cli("tag", "loose", "-t", "pii", cwd=tmp_path, status=2).stderr
    assert "Did you mean 'tag'" in cli("tga", cwd=tmp_path, status=2).stderr
    assert "matches no files" in cli("tag", "documents/*.zst", "-t", "pii", cwd=tmp_path, status=1).stderr
    cli("tag", "loose", "-t", "pii", "-o", "out", cwd=tmp_path)
    assert (tmp_path / "out/attributes/pii/a.jsonl").exists()
