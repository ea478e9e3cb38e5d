import hashlib
import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlparse

import pytest

from support import cli, optional, read_jsonl, write_jsonl


class Tools:
    """Both tools, with caches in which models and lists can be planted, so that neither downloads anything."""

    def __init__(self, folder):
        self.folder, self.real = folder, optional("DOLMAKIT_TEST_DOLMA")
        self.full = bool(os.environ.get("DOLMAKIT_TEST_DOLMA_FULL"))
        for name in ("nltk/tokenizers/punkt/PY3", "cache/dolma", "models"):
            (folder / name).mkdir(parents=True)
        self.shared = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "hub")}
        lid = optional("DOLMAKIT_MODELS", "lid.176.bin")
        self.plant("https://dl.fbaipublicfiles.com/fasttext/supervised-models/lid.176.bin", lid)
        (folder / "models/bad_words_en.txt").symlink_to(optional("DOLMAKIT_MODELS", "bad_words_en.txt"))

    def plant(self, url, file):
        parts = urlparse(url)
        name = Path(parts.path).name
        theirs = hashlib.sha256(url.encode()).hexdigest() + "".join(name.partition(".")[1:])
        for place in (f"cache/dolma/{theirs}", f"models/{name}", f"models/{parts.netloc}{parts.path}"):
            (self.folder / place).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / place).symlink_to(file)

    def plant_tokenizer(self, name, specification):
        home = self.folder / "hub" / f"models--{name.replace('/', '--')}"
        for path, content in {"refs/main": "0" * 40, f"snapshots/{'0' * 40}/tokenizer.json": specification}.items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(content)

    def corpus(self, per_source=None, longest=None):
        """Real documents by file name: all of them, or so many short ones from each source."""
        files = sorted(optional("DOLMAKIT_TEST_CORPUS").glob("*/documents/*.zst"))
        if per_source is None:
            return {file.name: read_jsonl(file) for file in files}
        firsts = [file for file in files if "-0000" in file.name]
        return {f.name: [row | {"text": row["text"][:longest]} for row in read_jsonl(f)[:per_source]] for f in firsts}

    def lay_out(self, root, shards):
        for side in ("theirs", "ours"):
            for name, rows in shards.items():
                write_jsonl(root / side / "documents" / name.replace(".zst", ".gz"), rows)

    def run(self, side, root, command, config):
        (root / side / "config.json").write_text(json.dumps(config))
        arguments = ["-c", "config.json", command, "--processes", "1"]
        if side == "ours":
            own = {"DOLMAKIT_MODELS": str(self.folder / "models")}
            return cli("dolma", *arguments, cwd=root / side, env=self.shared | own)
        own = {"NLTK_DATA": str(self.folder / "nltk"), "XDG_CACHE_HOME": str(self.folder / "cache")}
        done = subprocess.run(
            [self.real, *arguments],
            cwd=root / side,
            env=self.shared | own,
            capture_output=True,
            text=True,
            timeout=3600,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done

    def both(self, root, command, config):
        """`config` is made for each tool's own folder."""
        for side in ("ours", "theirs"):
            self.run(side, root, command, config(root / side))

    def attributes(self, root, name):
        """Pairs of our attributes and Dolma's, each with its document."""
        for file in sorted((root / "theirs/documents").iterdir()):
            rows = [read_jsonl(root / side / "attributes" / name / file.name) for side in ("ours", "theirs")]
            for document, ours, theirs in zip(read_jsonl(file), *rows, strict=True):
                assert ours["id"] == theirs["id"] == document["id"]
                yield ours["attributes"], theirs["attributes"], document


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("tools"))


@pytest.fixture
def dolma(tmp_path, monkeypatch, capsys):
    """Run a command in this process and in an empty folder; gives what it printed."""
    from dolmakit.dolma.command_line import main

    monkeypatch.chdir(tmp_path)

    def run(line, config=None):
        if config is not None:
            Path("config.yaml").write_text(config if isinstance(config, str) else json.dumps(config))
        main([*(["-c", "config.yaml"] if config is not None else []), *line.split()])
        return capsys.readouterr().out

    return run
