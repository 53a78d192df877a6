"""The numbers in lab 4's prose."""

import numpy as np
import pytest
import sympy as sp
from scipy.special import digamma, polygamma

from course_lib.assignments import find_assignment
from tests.support import reader, worked_through

said, given = reader("lab4")


@pytest.fixture(scope="module")
def lab():
    return worked_through(find_assignment("lab4"))


def test_the_noise_of_a_log_square():
    assert (digamma(0.5) + np.log(2), np.pi**2 / polygamma(1, 0.5)) == said(
        r"mean ${}$ and variance $\pi^2/{}$"
    )


def test_the_risk_peaks_in_the_crisis_at_many_times_its_low(lab):
    m = lab.honest[0]
    calm, wild = lab.dates[[m.argmin(), m.argmax()]]
    claim = "lowest in {}, and at the end of {} the variance was some {} times as large"
    assert (calm.year, wild.year, np.exp(np.ptp(m))) == said(claim) and wild.month == 12


def test_the_honest_misfit_beats_log_squares_and_ties_with_a_window(lab):
    beliefs = lab.honest, lab.pretended, (lab.window, 0 * lab.window)
    honest, pretended, window = (lab.held_out(*belief) - lab.constant for belief in beliefs)
    assert [honest.sum(), pretended.sum(), window.sum()] == said("a constant by about {} nats").about(abs=5)
    assert (honest - pretended).sum() == said("misfit gains {} more")
    assert abs((honest - window).sum()) < (honest - window).std() * np.sqrt(len(window))
    assert 1 - np.sqrt(lab.honest[1] / lab.pretended[1]).mean() == said("its band is a {} narrower")


def test_the_jumps_of_the_written_question(lab):
    r, m, P = sp.symbols("r m P")
    misfit, u = lab.return_misfit(r, m, P), r**2 * sp.exp(P / 2 - m)
    j, k = given("$j = (1 - u)/{}$ and $k = u/{}$")
    assert sp.expand(misfit.diff(m) - (1 - u) / j) == sp.expand(misfit.diff(P) - u / k) == 0
