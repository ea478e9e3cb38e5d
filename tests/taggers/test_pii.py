import random
import re
import string
from collections import Counter
from pathlib import Path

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
