import numpy as np
import pytest

from dolmakit.data.runs import read_runs, write_runs
from dolmakit.kernels.strings import Strings, buffer


@pytest.mark.parametrize("wanted", [1, 12, 3000])
def test_rows_near_and_far_apart_are_fetched_from_any_run(tmp_path, wanted):
    generator = np.random.default_rng(wanted)
    lengths = generator.integers(0, 4, 3000) * 7
    values = buffer(int(lengths.sum()), np.uint16)
    values[:] = generator.integers(1 << 16, size=len(values))
    notes, lines = Strings.packed(values, lengths), np.arange(3000) * 3
    with write_runs(str(tmp_path / "file"), run_bytes=1) as writer:
        for piece in np.array_split(np.arange(3000), 7):
            writer.add({"notes": notes.take(piece), "line": lines[piece]})
    rows = np.sort(generator.choice(3000, wanted, replace=False))
    with read_runs(str(tmp_path / "file")) as reader:
        found = reader.at_rows(rows, ["notes", "line"])
    assert list(map(bytes, found["notes"].views())) == list(map(bytes, notes.take(rows).views()))
    assert np.array_equal(found["line"], lines[rows])
