"""The numbers in lab 5's prose."""

import numpy as np

from course_lib.assignments import find_assignment
from tests.support import reader, worked_through

said, given = reader("lab5")


def test_one_glance_ties_with_the_optimiser_and_beats_a_moving_average():
    lab = worked_through(find_assignment("lab5"))
    gap, days = said("within about {} nats, on {} days")
    assert (len(lab.studied), lab.N) == (said("has studied {} currencies"), days)
    assert len(lab.widths) == said("your {} moving averages") and len(lab.shown) == said("all {} prices")
    assert 4 * np.mean(~lab.hidden) == said("{} returns in four")
    assert lab.gap == gap.about(abs=3) and 200 < lab.passes < 1000
    average, encoder, optimiser = map(np.sum, lab.scores.values())
    assert [encoder - average, optimiser - average] == said("averages by about {} nats").about(abs=2)
    assert np.sqrt(lab.Q / (1 - lab.A**2)) == said("A^2)} = {}$")
