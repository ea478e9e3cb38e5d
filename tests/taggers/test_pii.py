import random
import re
import string
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dolmakit.taggers.pii import _FINDERS, _load
from support import tag

KINDS = ["email", "phone", "ip", "card", "iban", "api_key", "private_key"]
ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "alnum": ALNUM,
    "base32": string.ascii_uppercase + "234567",
    "base64": ALNUM + "+/",
    "digits": string.digits,
    "hex": "0123456789abcdef",
    "letters": string.ascii_letters,
    "urlsafe": ALNUM + "-_",
}


def example(line, seed=0):
    """A line in the labelled set's notation, as a text and its {(kind, start, end)}."""
    rng = random.Random(f"{seed}{line}")
    line = re.sub(r"«(\w+) (\d+)»", lambda match: "".join(rng.choices(ALPHABETS[match[1]], k=int(match[2]))), line)
    text, labels = "", set()
    for index, piece in enumerate(re.split("[⟦⟧]", line.replace("«»", "").replace("↵", "\n"))):
        if index % 2:
            kind, piece = piece.split("|", 1)
            labels.add((kind, len(text), len(text) + len(piece)))
        text += piece
    return text, labels


def labelled(name="pii_labelled.txt", seed=0):
    lines = Path(__file__).with_name(name).read_text("utf-8").partition("\n\n")[2].split("\n")
    return [example(line, seed) for line in lines if line]


def found_in(texts):
    return [{(kind, *span[:2]) for kind in KINDS for span in row[kind]} for row in tag("pii", texts)]


def score(examples):
    """Counts by (kind, outcome), for exact spans, and the texts with a mistake."""
    counts, wrong = Counter(), []
    for (text, labels), found in zip(examples, found_in([text for text, _ in examples]), strict=True):
        for outcome, spans in {"right": found & labels, "false": found - labels, "missed": labels - found}.items():
            counts.update((kind, outcome) for kind, _, _ in spans)
        if found != labels:
            wrong.append(text)
    return counts, wrong


def test_nothing_in_the_labelled_set_is_missed_and_little_else_is_found():
    counts, wrong = score(labelled())
    for kind in KINDS:
        assert counts[kind, "missed"] == 0, wrong
        assert counts[kind, "right"] >= 9 * counts[kind, "false"] and counts[kind, "right"] >= 8, wrong


@pytest.mark.parametrize(
    "line",
    [
        "Email mid-line ⟦email|jo@example.com⟧ and before a newline ⟦email|al@example.com⟧↵⟦email|end@example.com⟧",
        "?" * 10_001 + " ⟦email|jo@example.com⟧",
        "ask ⟦email|jo at example dot com⟧, or ⟦email|jo＠example.com⟧",
        "😀 İ ⟦phone|415-555-0132⟧↵⟦phone|(415)5550132⟧ 😀 ⟦ip|2001:db8::1⟧ 😀",
        "⟦phone|123-456-7890⟧, ⟦phone|555-123-4567⟧ and ⟦ip|192.168.1.1⟧, ⟦ip|10.0.0.1⟧, ⟦ip|8.8.8.8⟧",
        "Telefon: ⟦phone|+49 - (30) - 23125 - 123⟧, Tlf. ⟦phone|20 00 00 00⟧, الهاتف: ⟦phone|٠٢٠٠٠٠١٢٣٤⟧",
        "Phone⟦phone|415-555-0132⟧Fax⟦phone|415-555-0133⟧Beratung⟦phone|030 23125 000⟧Mo",
        "Tel: ⟦phone|5550132⟧, ⟦phone|5550133⟧ or 2020-01-02 ⟦phone|415 555 0132⟧",
        "⟦email|4155550132@sms.example.com⟧ and ⟦iban|NL91 ABNA 0417 1643 00⟧ hold no phone",
        "Room 12 ⟦phone|020 7946 0958⟧ ⟦phone|020 7946 0959⟧ 9am, ⟦phone|+4930901820⟧, ⟦phone|1800-555-0132⟧",
        "my number is ⟦phone|4155550132⟧; Ana ⟦phone|415-5550132⟧; they reach 1000000 homes",
        "⟦email|jo..al.@example.com⟧ ⟦email|jo&#64;example.com⟧ ⟦email|jo\\@example.com⟧.Next",
        "⟦ip|10.0.0.1⟧ Router, tcp/⟦ip|192.0.2.1⟧, host-⟦ip|192.0.2.2⟧",
        "P.IVA 00000000010, SKU 0123456789, 2010 4111 1111 1111 1111 2011",
    ],
    ids=lambda line: line[-30:],
)
def test_exact_spans(line):
    text, labels = example(line)
    assert found_in([text]) == [labels]


def test_keys_are_found_whatever_their_random_characters():
    counts, wrong = score([pair for seed in range(40) for pair in labelled(seed=seed) if "key" in str(pair[1])])
    assert counts["api_key", "right"] > 700 and not wrong


def test_results_do_not_depend_on_position_or_on_neighbouring_documents():
    texts = [text for text, _ in labelled()]
    alone = [found_in([text])[0] for text in texts]
    for shift in range(50):
        moved = found_in(["\n" * shift + text for text in texts])
        assert [{(kind, start - shift, end - shift) for kind, start, end in row} for row in moved] == alone
    assert found_in(["jo@", "example.com", "415-555", "-0132", "Tel", "5550132", "192.0.2", ".1"]) == [set()] * 8
    assert found_in(["4111111111111111.", "5"])[0] == {("card", 0, 16)}


def test_the_kernel_hides_nothing_from_the_finders():
    texts = [text for text, labels in labelled() if labels]
    for text, found in zip(texts, found_in(texts), strict=True):
        for finder in (finder for finders in _FINDERS.values() for finder in finders.values()):
            for start, end in _load(finder)(text, 0, len(text)):
                assert any(first <= start and end <= last for _, first, last in found), (text, finder)


PIECES = [*"@.:-+()/ \n019aA_é😀０", "415", "555-0132", "2001:", "example.com", "DE89", "Tel", " dot ", "BEGIN "]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), min_size=1, max_size=20))
def test_spans_are_ordered_and_trimmed_in_any_text(texts):
    for text, row in zip(texts, tag("pii", texts), strict=True):
        for spans in row.values():
            assert spans == sorted(set(spans))
            assert all(text[start:end] == text[start:end].strip() != "" for start, end, _ in spans)


@pytest.mark.parametrize(
    "unit", [".", "(", "?", "a", " ", "@", "a@", "1", "1.", "1-", "0 ", "+1", "😀 ", "a.", "2001:"]
)
def test_long_runs_take_no_quadratic_time(unit):
    text = unit * 50_000 + " @ 1\njo@example.com"
    assert ("email", len(text) - 14, len(text)) in found_in([text, ""])[0]
