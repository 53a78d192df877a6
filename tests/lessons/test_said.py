"""The helper with which the other tests here read the lessons' numbers."""

import numpy as np
import pytest

from tests import support
from tests.support import printed, said


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("0.25", 0.254, 0.256),
        ("0.250", 0.2504, 0.251),
        ("−1,200", -1200.4, -1201),
        ("95%", 0.946, 0.944),
        ("Six", 6.4, 7),
        ("twenty-five", 25, 100),
        ("three hundred", 300, 103),
        ("two thirds", 0.7, 0.75),
    ],
)
def test_a_number_equals_what_rounds_to_it(text, inside, outside):
    assert np.float64(inside) == printed(text) != np.float64(outside)
    assert np.array([inside, outside]) != printed(text)
    assert printed(text) != np.nan


def test_a_phrase_must_occur_once(monkeypatch):
    monkeypatch.setattr(
        support, "prose_of", lambda key: "From 1.5 to 20, a tenfold rise in $x^{2}$. From 3 on."
    )
    assert said("03", "{} to {}, a {}fold") == (1.5, 20, 10)
    assert said("03", "$x^{{}}$").about(rel=0.5) == 2.9
    assert np.array([2, 3]) > said("03", "{} to")
    assert not np.array([1, 3]) > said("03", "{} to")
    for phrase in ("From {}", "Until {}"):
        with pytest.raises(AssertionError, match="times"):
            said("03", phrase)
