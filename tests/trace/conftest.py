import json

import pytest

import dolmakit
from support import GPT2, prose, run_on

pytest.importorskip("pydivsufsort")

QUOTE = "The lighthouse keeper counted seventeen herons before the fog came in from the estuary"
MARKUP = "<script>document.title='run'</script> <img src=x> \x1b[2J"


@pytest.fixture(scope="session")
def quote():
    return QUOTE


@pytest.fixture(scope="session")
def mix(tmp_path_factory):
    """The folder of an indexed mix that takes `web` three times."""
    web = [
        {"id": "log", "text": f"{prose(1)} {QUOTE}. {MARKUP}", "metadata": {"url": "https://example.org/log"}},
        {"id": 'odd, "id"', "text": f"{QUOTE}, said the ferryman to his dog. {prose(2)}", "url": "javascript:alert(1)"},
        {"id": "cjk", "text": "天气预报说明天下午会有大雨和强风😀😀 naïve café"},
    ]
    wiki = [{"id": "log", "text": "herons fish\nherons fish and herons wait"}, {"id": "other", "text": prose(3)}]
    settings = {"repeats": {"web": 3, "wiki": 1}, "index": True}
    folder = tmp_path_factory.mktemp("mix")
    result = run_on(folder, {"web": web, "wiki": wiki}, tokenizer=GPT2, mixes={"all": settings})
    assert json.loads((folder / "out/manifest.json").read_text()) == result.manifest
    return folder / "out/mixes/all"


@pytest.fixture(scope="session")
def index(mix):
    return dolmakit.Index(mix / "index")
