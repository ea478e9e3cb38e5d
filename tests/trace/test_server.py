import re
import subprocess
import sys

import pytest

from browser import open_page

pytest.importorskip("flask")
pytest.importorskip("waitress")


@pytest.fixture
def client(index):
    from dolmakit.trace.server import create_app

    return create_app(index, ["trace.example.org"]).test_client()


def test_the_api_answers_as_python_does(client, quote):
    assert client.post("/api/count", json={"text": quote}).json["count"] == 6
    (span,) = client.post("/api/trace", json={"text": quote, "documents": 1, "context": 0}).json["spans"]
    (found,) = span["documents"]
    assert (found["before"], found["match"], found["after"]) == ("", quote, "")
    asked = {"offset": found["offset"], "length": found["length"], "context": 0}
    assert client.post("/api/passage", json=asked).json == found


@pytest.mark.parametrize(
    "host, status",
    [("127.0.0.1:81", 200), ("localhost", 200), ("trace.example.org", 200), ("localhost.example.org", 400)],
)
def test_only_known_hosts_are_answered(client, host, status):
    for path in ("/", "/api/index", "/static/page.js"):
        with client.get(path, headers={"Host": host}) as response:
            assert response.status_code == status


@pytest.mark.parametrize(
    "path, sent, status",
    [
        ("trace", {"json": {"text": "a" * 20_001}}, 400),
        ("trace", {"json": {"text": "a" * 300_000}}, 413),
        ("trace", {"json": {"text": " "}}, 400),
        ("trace", {"json": {"text": "a", "span": 1}}, 400),
        ("count", {"json": {"text": "a", "documents": 10**6}}, 400),
        ("count", {"data": '{"text": "a"}'}, 415),
        ("count", {"data": b'{"text": "\xff"}', "content_type": "application/json"}, 400),
        ("passage", {"json": {"offset": 10**30}}, 400),
    ],
)
def test_wrong_requests_are_refused(client, path, sent, status):
    response = client.post(f"/api/{path}", **sent)
    assert (response.status_code, list(response.json)) == (status, ["error"])


def test_paste_a_text_click_a_span_and_read_its_document(mix, quote):
    command = [sys.executable, "-m", "dolmakit", "serve", mix / "index", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with open_page(re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]) as page:
                page.fill("#text", f"😀 <b>Zebras</b> {quote}! Yes, herons fish and herons wait?")
                page.get_by_role("button", name="Trace").click()
                page.click("#traced mark:has-text('herons wait')")
                assert page.locator("#traced mark").all_inner_texts() == [quote, "herons fish and herons wait"]
                assert page.locator("article .source").all_inner_texts() == ["wiki"]
                page.click("#traced mark:has-text('lighthouse')")
                assert page.inner_text("#documents h2") == "6 occurrences in 2 documents"
                assert page.locator("article a").all_inner_texts() == ["https://example.org/log"]
                page.click("article:has(a) button")
                assert page.inner_text("#reader-text mark") == quote
                assert "<script>document.title='run'</script> <img src=x>" in page.inner_text("#reader-text")
                assert page.locator("body script, body img, body b").count() == 0
        finally:
            server.terminate()
    assert server.returncode == 0
