"""The numbers in lab 4's prose."""

import numpy as np
import pytest
import sympy as sp
from scipy.special import digamma, polygamma

from course_lib.assignments import find_assignment
from tests.support import worked_through


@pytest.fixture(scope="module")
def lab():
    return worked_through(find_assignment("lab4"))


def test_the_noise_of_a_log_square():
    assert (digamma(0.5) + np.log(2), polygamma(1, 0.5)) == pytest.approx((-1.27, np.pi**2 / 2), abs=1e-3)


def test_the_risk_peaks_late_in_2008_at_eighteen_times_its_low(lab):
    m = lab.honest[0]
    assert (lab.dates[m.argmin()].year, f"{lab.dates[m.argmax()]:%Y-%m}") == (2007, "2008-12")
    assert np.exp(np.ptp(m)) == pytest.approx(18, abs=0.5)


def test_the_honest_misfit_beats_log_squares_and_ties_with_a_window(lab):
    beliefs = lab.honest, lab.pretended, (lab.window, 0 * lab.window)
    honest, pretended, window = (lab.held_out(*belief) - lab.constant for belief in beliefs)
    assert [honest.sum(), pretended.sum(), window.sum()] == pytest.approx([50] * 3, abs=5)
    assert (honest - pretended).sum() == pytest.approx(7, abs=0.5)
    assert abs((honest - window).sum()) < (honest - window).std() * np.sqrt(len(window))
    assert np.sqrt(lab.honest[1] / lab.pretended[1]).mean() == pytest.approx(0.8, abs=0.02)


def test_the_jumps_of_the_written_question(lab):
    r, m, P = sp.symbols("r m P")
    misfit, u = lab.return_misfit(r, m, P), r**2 * sp.exp(P / 2 - m)
    assert sp.expand(misfit.diff(m) - (1 - u) / 2) == sp.expand(misfit.diff(P) - u / 4) == 0
