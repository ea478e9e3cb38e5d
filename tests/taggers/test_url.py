import pytest

from dolmakit import DolmakitError
from support import tag


@pytest.fixture
def scores(tmp_path):
    def run(urls, attribute="listed", **options):
        for name in {"domains", "words", "soft_words", "substrings"} & set(options):
            (tmp_path / name).write_bytes(options[name].encode())
            options[name] = tmp_path / name
        rows = tag("url", [{"text": "", "metadata": {"url": url}} for url in urls], **options)
        return [int(row[attribute][0].score) for row in rows]

    return run


@pytest.mark.parametrize(
    "content",
    [
        "bad.example",
        "\ufeffBAD.example\r\nother.test\r\n",
        "# good.example\n  bad.example  # good.example\n",
        "127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0\tother.test bad.example #good.example",
        "[Adblock Plus 2.0]\n! good.example\n||bad.example^\n||other.test^\n||more.test^\ngood.example##.ad",
        "https://www.bad.example/\n",
        "*.bad.example",
        ".bad.example.",
        "bad.example:8080",
    ],
)
def test_domain_lists_as_they_are_published(scores, content):
    listed = ["http://bad.example", "HTTPS://u:p@WWW.Bad.Example.:443/x?y", "a.b.bad.example/z", "//bad.example?q"]
    clean = ["http://notbad.example", "http://good.example/bad.example", "http://bad.example@good.example", "0.0.0.0"]
    assert scores(listed + clean, domains=content) == [1] * 4 + [0] * 4


def test_subdomains_paths_addresses_and_international_names(scores):
    assert scores(["www.a.example", "b.a.example"], domains="a.example", subdomains=False) == [1, 0]
    urls = ["a.example/blog", "www.a.example/blog/post#top", "a.example/blogs", "a.example"]
    assert scores(urls, domains="a.example/blog/") == [1, 1, 0, 0]
    assert scores(["http://192.0.2.1/x", "http://192.0.2.10"], domains="192.0.2.1\n2.10") == [1, 0]
    urls = ["http://xn--bcher-kva.example", "http://Räk.example"]
    assert scores(urls, domains="bücher.example\nxn--rk-via.example") == [1, 1]


def test_a_long_list_has_every_entry_and_no_other(scores):
    content = "".join(f"site-{number}.example\n" for number in range(0, 600_000, 2))
    numbers = range(0, 600_000, 101)
    assert scores([f"http://site-{n}.example/" for n in numbers], domains=content) == [1 - n % 2 for n in numbers]


def test_a_file_that_is_no_domain_list_is_refused(scores):
    with pytest.raises(DolmakitError, match=r"not a list of domains.*'1,a\.example'"):
        scores(["a.example"], domains="1,a.example\n2,b.example\n")


def test_words_soft_words_and_substrings(scores):
    urls = ["a.example/best_CASINO.html", "a.example/a%20casino", "a.example/casinos", "ca-si.no.example"]
    assert scores(urls, words="casino") == [1, 1, 0, 0]
    assert scores(urls, substrings="casino") == [1, 1, 1, 1]
    urls = ["a.example/bet/bet", "bet.example/odds", "a.example/better/odds"]
    assert scores(urls, "soft_words", soft_words="bet\nodds") == [1, 2, 1]
    assert scores(urls, soft_words="bet\nodds") == [0, 1, 0]


def test_where_the_url_is_looked_for(tmp_path, caplog):
    (tmp_path / "list").write_text("a.example")
    records = [{"text": "", "url": "a.example"}, {"text": "", "link": "a.example"}, {"text": "", "url": None}]
    rows = tag("url", records, domains=tmp_path / "list")
    assert [(row["listed"][0].score, row["missing"][0].score) for row in rows] == [(1, 0), (0, 1), (0, 1)]
    assert [row["listed"][0].score for row in tag("url", records, domains=tmp_path / "list", field="link")] == [0, 1, 0]
    tag("url", records, domains=tmp_path / "list", field="lnik")
    assert "no URL in lnik" in caplog.text
