"""Fits to readings that are seldom adjacent, where another sign or period may fit as well."""

import numpy as np
import pytest

from course_lib.models import arma, kalman
from course_lib.numerics.results import FitWarning, quietly

T = 400


def kept(x, every, extra=0):
    """Each `every`th reading, and `extra` more between them."""
    steps = np.arange(T)
    return np.where((steps % every == 0) | np.isin(steps, 1 + 12 * np.arange(extra)), x, np.nan)


@pytest.mark.parametrize(("ar", "ma", "every"), [([-0.8], [], 2), ([0.9], [0.4], 4), ([1.3, -0.8], [], 3)])
def test_arma_says_when_the_spacing_hides_a_sign_or_a_period(ar, ma, every):
    x = kept(arma.simulate(arma.Model(ar, ma, 1), T, seed=1), every)
    with pytest.warns(FitWarning, match="Doubtful.*adjacent"):
        arma.fit(x, p=len(ar), q=len(ma))


@pytest.mark.parametrize("learner", [kalman.fit, kalman.em])
def test_kalman_says_so_only_if_it_learns_the_dynamics(learner):
    truth = kalman.Model(-0.9, 1, 1, 1, 0, 5)
    x = kept(kalman.simulate(truth, T).x[:, 0], 2)
    assert learner(truth, x, learn=("Q", "R")).message.startswith("Converged")
    with pytest.warns(FitWarning, match="Doubtful.*adjacent"):
        learner(truth._replace(A=0.5), x, learn=("A", "Q"))


@pytest.mark.parametrize("extra", [1, 3, 30])
def test_a_few_adjacent_readings_give_the_right_sign_or_a_doubt(extra):
    for seed in range(8):
        x = kept(arma.simulate(arma.Model([-0.8], [], 1), T, seed), 2, extra)
        with quietly():
            direct = arma.fit(x, p=1, q=0)
            hidden = kalman.fit(kalman.Model(0.5, 1, 1, 0, 0, 2.8), x, learn=("A", "Q"))
        for fit, a in ((direct, direct.model.ar), (hidden, hidden.model.A)):
            assert a.item() < 0 or "adjacent" in fit.message
            assert extra < 30 or "adjacent" not in fit.message


def test_every_third_reading_does_not_strand_the_search_at_zero():
    truth = arma.Model([-0.5], [], 1)
    for seed in range(8):
        x = kept(arma.simulate(truth, T, seed), 3)
        with quietly():
            assert arma.fit(x, p=1, q=0).loglik > arma.loglik(truth, x)
