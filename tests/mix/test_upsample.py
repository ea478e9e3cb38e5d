import pytest

from dolmakit import DolmakitError
from dolmakit.mixers.upsample import repeat_factors


@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        (1, [0.00, 0.04, 0.11, 0.24, 0.44, 0.73, 1.12, 1.65, 2.34, 3.22, 4.35, 5.76]),
        (2.5, [0.78, 1.67, 2.35, 2.95, 3.51, 4.04, 4.55, 5.06, 5.55, 6.04, 6.52, 7.00]),
    ],
)
def test_the_curve_is_dolma_3s(passes, expected):
    assert repeat_factors([1] * 20, 20 * passes, 0.4, 7) == pytest.approx([0] * 8 + expected, abs=0.0051)


def test_a_quota_that_no_curve_fits_is_an_error():
    with pytest.raises(DolmakitError, match="lower its quota from 100 to 83"):
        repeat_factors([1] * 20, 100, 0.4, 7)
