"""Files as people bring them: the same result as a clean one, or an error with the file, the line and the cause."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import os
import resource

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

import dolmakit
from dolmakit.errors import DolmakitError
from support import GPT2, cli, mixed, prose, read_jsonl, write_jsonl

TEXTS = [prose(1), "é\u2028\0\x85\r\n😀 " + prose(2), prose(1), "short"]
RECORDS = [{"id": str(n), "text": text} for n, text in enumerate(TEXTS)]
KEPT = TEXTS[:2]


def jsonl(records=RECORDS, escape=False, **fields):
    lines = [json.dumps(record | fields, ensure_ascii=escape) + "\n" for record in records]
    return "".join(lines).encode()


def parquet(columns):
    pq.write_table(pa.table(columns), stream := io.BytesIO(), row_group_size=3)
    return stream.getvalue()


def long_window(content):
    compressor = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=30))
    return (stream := compressor.compressobj()).compress(content) + stream.flush()


CLEAN = jsonl()
zstd = zstandard.ZstdCompressor(write_checksum=True).compress
COMPRESSORS = {"gz": gzip.compress, "zst": zstd, "bz2": bz2.compress, "xz": lambda data: lzma.compress(data, preset=0)}


def run(folder, files, source=None, sections=None, **options):
    for name, content in files.items():
        (file := folder / "documents" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    recipe = {
        "output": folder / "out",
        "sources": {"web": {"documents": folder / "documents", **(source or {})}},
        "tag": ["gopher"],
        "drop": {"short": "gopher.word_count < 50"},
        "dedupe": ["exact"],
        "mixes": {"all": {}},
    }
    return dolmakit.run(recipe | (sections or {}), **{"processes": 1, **options})


def kept(folder):
    return sorted(row["text"] for row in mixed(folder / "out"))


SAME = {
    "bom and crlf": {"a.jsonl": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n")},
    "blank lines": {"a.jsonl": b"\n" + CLEAN.replace(b"\n", b"\n \t\r\n\n")},
    "no final newline": {"a.jsonl": CLEAN[:-1]},
    "escapes": {"a.json": jsonl(escape=True)},
    **{
        f"{name} in parts": {f"a.jsonl.{name}": c(CLEAN[:99]) + c(b"") + c(CLEAN[99:])}
        for name, c in COMPRESSORS.items()
    },
    "padded xz": {"a.jsonl.xz": COMPRESSORS["xz"](CLEAN[:99]) + bytes(4) + COMPRESSORS["xz"](CLEAN[99:]) + bytes(4)},
    "skippable zstd frame": {"a.jsonl.zst": b"\x50\x2a\x4d\x18\x02\0\0\0hi" + zstd(CLEAN)},
    "long zstd window": {"a.jsonl.zst": long_window(CLEAN)},
    "upper case": {"A.JSONL.GZ": gzip.compress(CLEAN)},
    "integer ids": {"a.jsonl": jsonl([record | {"id": 10**30 + n} for n, record in enumerate(RECORDS)])},
    "no ids": {"a.ndjson": jsonl([{"text": text} for text in TEXTS])},
    "nulls": {"a.jsonl": jsonl(id=None, source=None, metadata=None, created=None, version=1)},
    "empty shards": {"a.jsonl": CLEAN, "b.jsonl": b"", "c.jsonl.zst": zstd(b"\n"), "d.jsonl.gz": b""},
    "odd names": {
        "x [1]/_a [*] 100%.jsonl.bz2": bz2.compress(CLEAN),
        "README.md": b"# Hi",
        "_SUCCESS": b"",
        "._a.jsonl": b"\0",
    },
    "parquet": {"a.PARQUET": parquet({"text": TEXTS}), "b.parquet": parquet({"text": pa.array([], pa.string())})},
    "parquet of bytes": {"a.parquet": parquet({"text": [text.encode() for text in TEXTS], "hash": [b"\xff"] * 4})},
}


@pytest.mark.parametrize("name", SAME)
def test_reads_as_a_clean_file(name, tmp_path, caplog):
    counts = run(tmp_path, SAME[name]).manifest["sources"]["web"]
    assert (counts["read"], counts["dropped"]) == (4, {"short": 1, "exact": 1})
    assert kept(tmp_path) == sorted(KEPT)
    assert not caplog.records


def test_parquet_with_nested_fields_maps_and_times(tmp_path):
    moment = datetime.datetime(2020, 1, 2)
    columns = {
        "page": [{"body": text, "key": n} for n, text in enumerate(TEXTS)],
        "metadata": pa.array([[("url", f"u{n}")] for n in range(4)], pa.map_(pa.string(), pa.string())),
        "seen": pa.array([{"at": [moment]}] * 4, pa.struct({"at": pa.list_(pa.timestamp("ns"))})),
        "took": pa.array([1001] * 4, pa.duration("ns")),
    }
    fields = {"fields": {"text": "page.body", "id": "page.key"}}
    run(tmp_path, {"a.parquet": parquet(columns)}, fields, {"drop": {"others": "metadata.url != 'u1'"}})
    [row] = mixed(tmp_path / "out")
    assert (row["id"], row["text"], row["seen"]) == (1, TEXTS[1], {"at": [moment.isoformat()]})


EVERY_STAGE = {
    "tag": ["gopher", "pii"],
    "drop": {"never": "metadata.v == 'x' or id == 'x' or source == 'x'"},
    "dedupe": [{"use": "exact", "field": "metadata.v", "scope": "source"}, {"use": "minhash", "scope": "metadata.v"}],
    "edit": [{"spans": "pii.email", "replace": "EMAIL"}],
    "tokenizer": GPT2,
    "mixes": {"all": {}, "grouped": {"parts": {"web": {"by": "metadata.v"}}}},
}


@pytest.mark.parametrize("odd", ["\ud800", float("nan"), 10**400], ids=["surrogate", "nan", "huge"])
def test_odd_values_pass_through_every_stage(odd, tmp_path):
    text = f"\udc00 jo@example.com {prose(1)}"
    first = {"id": odd, "source": odd, "text": text, "metadata": {"v": odd, "\ud800": odd}, "_provenance": odd}
    second = {"id": odd, "source": odd, "text": prose(2), "metadata": {"v": "plain", "w": odd}}
    run(tmp_path, {"a.jsonl": jsonl([first, second], escape=True)}, sections=EVERY_STAGE)
    plain, edited = sorted(mixed(tmp_path / "out"), key=lambda row: row["text"])
    assert edited["text"] == f"\ufffd EMAIL {prose(1)}"
    assert json.dumps([edited["metadata"], plain["metadata"]]) == json.dumps([first["metadata"], second["metadata"]])
    cli("verify", "out", cwd=tmp_path)


def test_nan_is_no_value_to_dedupe_by(tmp_path):
    sections = {"dedupe": [{"use": "exact", "field": "metadata.url"}]}
    records = [*RECORDS[:3], {"text": prose(3), "metadata": {"url": "u"}}]
    run(tmp_path, {"a.jsonl": jsonl([{"metadata": {"url": float("nan")}} | r for r in records])}, sections=sections)
    assert len(kept(tmp_path)) == 4


def test_names_need_not_be_utf8(tmp_path, caplog):
    caplog.set_level("ERROR", "dolmakit")  # pytest-xdist cannot pass on a warning that holds such a name
    folder, name = tmp_path / os.fsdecode(b"d\xe9j\xe0"), os.fsdecode(b"caf\xe9.jsonl")
    sections = {"tokenizer": GPT2, "dedupe": ["minhash"]}
    run(folder, {name: SAME["no ids"]["a.ndjson"] + b"bad\n"}, sections=sections, on_error="skip")
    assert sorted(row["id"] for row in mixed(folder / "out")) == ["web/caf%E9:1", "web/caf%E9:2"]
    assert not run(folder, {}, sections=sections, on_error="skip").timings
    cli("tag", "documents", "-t", "gopher", "--on-error", "skip", cwd=folder)
    assert len(read_jsonl(folder / "attributes/gopher" / name)) == 4


BAD_LINES = {
    b'{"text": "a",}': "invalid JSON at column 1[34]",
    b'{"text": "caf\xe9"}': "invalid UTF-8 at byte 14",
    b'{"text": null}': "'text' is null",
    b'{"text": NaN}': "'text' is NaN",
    b'{"body": "a"}': "no 'text' field .*body",
    b'{"text": "a", "text": "b"}': "key appears twice",
    b'{"text": "a", "id": []}': "'id' is a list",
    b'{"text": "a"}\r{"text": "b"}': "lines end in CR alone",
    b'[{"text": "a"}]': "found an array",
    b'{"text": "a", "n": ' + b"[" * 100_000 + b"]" * 100_000 + b"}": "nested more than 200 deep",
    b'{"text": "a", "n": ' + b"9" * 5000 + b"}": "more than 4,300 digits",
    b"x" + b"[" * 100_000: "invalid JSON",
}


@pytest.mark.parametrize("line", BAD_LINES, ids=BAD_LINES.values())
def test_a_bad_line_stops_the_run(line, tmp_path):
    with pytest.raises(DolmakitError, match=f"bad.jsonl, line 6: .*{BAD_LINES[line]}"):
        run(tmp_path, {"bad.jsonl": CLEAN + b"\n" + line + b"\n" + CLEAN})


def test_skipped_lines_are_set_aside_and_attributes_stay_aligned(tmp_path):
    bad = b"".join(line + b"\n" for line in BAD_LINES)
    files = {"a.jsonl": bad + CLEAN.replace(b"\n", b"\n{oops}\n")[:-1]}
    counts = run(tmp_path, files, on_error="skip").manifest["sources"]["web"]
    aside = read_jsonl(tmp_path / "out/rejected/web/a.jsonl.rejected.jsonl")
    assert [row["content"].encode(errors="surrogateescape") for row in aside] == [*BAD_LINES, *[b"{oops}"] * 4]
    assert (counts["read"], counts["rejected"]) == (len(aside) + 4, len(aside))
    assert [row["id"] for row in read_jsonl(tmp_path / "out/attributes/web/gopher/a.jsonl")] == list("0123")
    assert kept(tmp_path) == sorted(KEPT)
    run(tmp_path, {"a.jsonl": CLEAN}, on_error="skip")
    assert not (tmp_path / "out/rejected").exists()


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :]


BAD_FILES = {
    "cut.jsonl": (CLEAN[:-5], "line 4: the file is cut short"),
    "cut at a brace.jsonl": (jsonl(metadata={})[:-2], "line 4: the file is cut short"),
    **{f"cut.jsonl.{name}": (c(CLEAN)[:-3], "cut short") for name, c in COMPRESSORS.items()},
    **{f"flipped.jsonl.{name}": (flipped(c(CLEAN), 99), "corrupt") for name, c in COMPRESSORS.items()},
    **{f"later.jsonl.{name}": (c(CLEAN) + flipped(c(CLEAN), 0), "corrupt") for name, c in COMPRESSORS.items()},
    "cut.parquet": (parquet({"text": TEXTS})[:-9], "not a whole, valid Parquet file"),
    "utf16.jsonl": (CLEAN.decode().encode("utf-16"), "UTF-16"),
    "utf16be.jsonl.gz": (gzip.compress(CLEAN.decode().encode("utf-16-be")), "UTF-16"),
    "plain.jsonl.gz": (CLEAN, "named .gz but holds plain text"),
    "zstd.jsonl.gz": (zstd(CLEAN), "named .gz but holds .zst data"),
    "gzip.jsonl": (gzip.compress(CLEAN), "holds .gz data"),
    "parquet.jsonl": (parquet({"text": TEXTS}), "holds Parquet"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_damaged_file_fails_even_when_bad_lines_are_skipped(name, tmp_path):
    content, cause = BAD_FILES[name]
    with pytest.raises(DolmakitError, match=f"{name}, .*{cause}"):
        run(tmp_path, {name: content, "good.jsonl": CLEAN}, on_error="skip")
    published = [file for file in (tmp_path / "out").rglob("*") if file.is_file() and ".dolmakit" not in file.parts]
    assert published == [tmp_path / "out/attributes/web/gopher/good.jsonl"]


def test_other_shards_finish_beside_failing_ones(tmp_path):
    for n in range(40):
        write_jsonl(tmp_path / f"documents/{n}.jsonl", [prose(n)] * 50 + [{"text": None}] * (n % 2))
    assert "20 tasks failed" in cli("tag", "documents", "-t", "gopher", "-p", 3, cwd=tmp_path, status=1).stderr
    assert set(os.listdir(tmp_path / "attributes/gopher")) == {f"{n}.jsonl" for n in range(0, 40, 2)}


def test_a_glob_must_match(tmp_path):
    write_jsonl(tmp_path / "documents/a.jsonl", TEXTS)
    error = cli("tag", "documents/a.jsonl", "documents/*.gz", "-t", "gopher", cwd=tmp_path, status=1).stderr
    assert "documents/*.gz matches no files" in error


def test_an_endless_line_is_refused_in_bounded_memory(tmp_path):
    (tmp_path / "a.jsonl.zst").write_bytes(zstd(b'{"text": "') + zstd(b"a" * (1 << 24)) * 1000)
    arguments = "tag", "a.jsonl.zst", "-t", "gopher", "-o", "out", "-p", 1
    done = cli(
        *arguments, cwd=tmp_path, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
    )
    assert "a.jsonl.zst, line 1: the line is longer than 128 MiB" in done.stderr


def rows(ids, spans=((0, 1, 0.5),)):
    return [{"id": id, "attributes": {"q__score": spans}} for id in ids]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q/a.jsonl", rows("012"), "ends early: it has no row for .*a.jsonl, line 4"),
        ("q/a.jsonl", rows("01234"), "line 5: there are more rows than documents"),
        ("q/a.jsonl", rows("0213"), "line 2: the row is for id '2'"),
        ("q/a.jsonl", rows("0123", [[0, 1.5, 1]]), "line 1: q__score has the span"),
        ("q/a.jsonl", rows("0123", [[0, 1, None]]), "line 1: q__score has the span"),
        ("q/a.jsonl.gz", rows("0123"), "a.jsonl is missing"),
        ("qq/a.jsonl", rows("0123"), "Did you mean 'qq'"),
    ],
)
def test_given_attributes_must_line_up(name, content, cause, tmp_path):
    write_jsonl(tmp_path / "attributes" / name, content)
    with pytest.raises(DolmakitError, match=cause):
        run(tmp_path, {"a.jsonl": CLEAN}, {"attributes": ["q"]}, {"drop": {"low": "q.score < 0.1"}}, on_error="skip")
    assert not (tmp_path / "out/mixes").exists()


@pytest.mark.parametrize("given", ["documents", "documents/*", "documents/**/*.jsonl", "documents/x [1]/a[1].jsonl"])
def test_one_rule_places_attributes(given, tmp_path):
    root = tmp_path / "documents/set"  # `documents` twice in the path
    write_jsonl(root / "documents/x [1]/a[1].jsonl", TEXTS)
    cli("tag", given, "-t", "gopher", cwd=root)
    assert len(read_jsonl(root / "attributes/gopher/x [1]/a[1].jsonl")) == 4


def test_overlapping_globs_read_a_file_once(tmp_path):
    source = {"documents": [f"{tmp_path}/documents/*", f"{tmp_path}/documents/a*", f"{tmp_path}/./documents/"]}
    assert run(tmp_path, {"a.jsonl": CLEAN}, source).manifest["sources"]["web"]["read"] == 4


def test_a_test_set_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "test.csv").write_text(
        f'sep=;\nQuestion;Answer\n"{prose(2)}";\n{"x" * 200_000};\n', "utf-8-sig", newline="\r\n"
    )
    run(tmp_path, {"a.jsonl": CLEAN}, sections={"decontaminate": [str(tmp_path / "test.csv")]})
    assert kept(tmp_path) == TEXTS[:1]
