"""Records whose bytes are spliced must equal those that are parsed and written again."""

import json
from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dolmakit.data.layout import Fields, Shard
from dolmakit.data.reader import parse_batch
from dolmakit.kernels.strings import Strings
from dolmakit.stages.ingest import convert
from dolmakit.stages.mix import records
from support import texts

others = {
    "id": st.none() | st.integers() | texts,
    "key": st.none() | st.integers() | texts,
    "source": texts,
    "text": texts,
    "_provenance": st.lists(texts, max_size=2) | texts,
    "metadata": st.just({"list": ["x"]}),
}


@st.composite
def batches(draw):
    fields = draw(st.builds(Fields, st.sampled_from(["text", "body", "source"]), st.sampled_from(["id", "key"])))
    record = st.fixed_dictionaries({fields.text: texts}, optional={k: v for k, v in others.items() if k != fields.text})
    shuffled = record.flatmap(lambda own: st.permutations(list(own.items()))).map(dict)
    separators = draw(st.sampled_from([(",", ":"), (" , ", " : ")]))
    lines = Strings.of(
        json.dumps(one, separators=separators) + "\n" for one in draw(st.lists(shuffled, min_size=1, max_size=3))
    )
    shard, numbers = replace(Shard("a", "a", "web"), fields=fields), np.arange(lines.size)
    return parse_batch(shard, lines._replace(ends=lines.ends - 1), numbers + 1, numbers)[0]


@settings(max_examples=500)
@given(batches(), st.booleans())
def test_in_a_mix(batch, edited):
    new = ['"new"\n'] * len(batch) if edited else batch.texts
    spliced = records.output_lines(batch, Strings.of(new), np.full(len(batch), edited), {})
    rebuilt = records._rebuild(batch, np.arange(len(batch)), new, {})
    assert list(map(json.loads, spliced.decoded())) == list(map(json.loads, rebuilt))


@settings(max_examples=500)
@given(batches())
def test_in_ingest(batch):
    rewritten = [convert._rewritten(document, batch.shard.fields, False) for document in batch]
    assert list(map(json.loads, bytes(convert._lines(batch)).splitlines())) == list(map(json.loads, rewritten))
