"""The numbers in lab 2's prose."""

import numpy as np
import pytest

from course_lib.assignments import find_assignment
from tests.support import worked_through


def test_the_breath_has_grown_and_forecasts_gain_by_it(capsys):
    lab = worked_through(find_assignment("lab2"))
    assert "In order at every round: True" in capsys.readouterr().out
    sixties, nineties = (abs(lab.years - middle) < 5 for middle in (1965, 1995))
    assert [lab.depth[sixties].mean(), lab.depth[nineties].mean()] == pytest.approx([2.55, 2.96], abs=0.006)
    assert (lab.depth + 2 * lab.spread)[sixties].mean() < (lab.depth - 2 * lab.spread)[nineties].mean()
    assert lab.spread[len(lab.years) // 2] < min(lab.spread[[0, -1]])
    errors = [np.sqrt(np.mean(error**2)) for error in lab.errors.values()]
    assert errors == pytest.approx([0.39, 0.35, 0.30], abs=0.0055)
