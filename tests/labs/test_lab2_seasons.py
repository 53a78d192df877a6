"""The numbers in lab 2's prose."""

import numpy as np

from course_lib.assignments import find_assignment
from tests.support import reader, worked_through

said, given = reader("lab2")


def test_the_breath_has_grown_and_forecasts_gain_by_it(capsys):
    lab = worked_through(find_assignment("lab2"))
    assert "In order at every round: True" in capsys.readouterr().out
    low, first, high, last = said("an amplitude of {} ppm in the {}s, and of {} in the {}s")
    sixties, nineties = (lab.years // 10 * 10 == decade.value for decade in (first, last))
    assert (lab.depth[sixties].mean(), lab.depth[nineties].mean()) == (low, high)
    assert (lab.depth + 2 * lab.spread)[sixties].mean() < (lab.depth - 2 * lab.spread)[nineties].mean()
    assert lab.spread[len(lab.years) // 2] < min(lab.spread[[0, -1]])
    errors = [np.sqrt(np.mean(error**2)) for error in lab.errors.values()]
    assert tuple(errors[::-1]) == said(
        "err by {} ppm, against {} if we freeze the waves and keep the other noises, and {} for"
    )
