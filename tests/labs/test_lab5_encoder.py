"""The numbers in lab 5's prose."""

import numpy as np
import pytest

from course_lib.assignments import find_assignment
from tests.support import worked_through


def test_one_glance_ties_with_the_optimiser_and_beats_a_moving_average():
    lab = worked_through(find_assignment("lab5"))
    assert lab.N == 6657
    assert 0 < lab.gap < 13 and 200 < lab.passes < 1000
    average, encoder, optimiser = map(np.sum, lab.scores.values())
    assert [encoder - average, optimiser - average] == pytest.approx([17, 17], abs=2)
    assert np.sqrt(lab.Q / (1 - lab.A**2)) == pytest.approx(0.6, abs=0.005)
