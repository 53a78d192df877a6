"""The numbers in lab 3's prose."""

import numpy as np
import pytest
from scipy.stats import norm

from course_lib.assignments import find_assignment
from course_lib.models import ode
from tests.support import reader, worked_through

said, given = reader("lab3")


@pytest.fixture(scope="module")
def lab():
    return worked_through(find_assignment("lab3"))


def test_the_steps_together_give_the_slopes_of_an_exact_solution(lab):
    def cost(v):
        path = ode.solve(lambda t, z: lab.pelt_field(z, v[:6]), v[6:8], lab.years[: lab.n_shown])
        misfit = -norm.logpdf(lab.logs[: lab.n_shown, :, None], path, np.exp(v[8:])).sum(axis=(0, 1))
        return misfit - norm.logpdf(v, lab.guess).sum(axis=0)

    v = lab.draws[:, :1]
    nudges = 1e-5 * np.eye(10)
    C, slopes = lab.joint_cost(v)
    measured = (cost(v + nudges) - cost(v - nudges)) / 2e-5
    assert abs(C - cost(v)) < 0.01
    assert slopes[:, 0] == pytest.approx(measured, abs=2e-3 * abs(measured).max())


def test_the_best_fit_is_inside_its_bounds_and_its_lynxes_are_never_full(lab):
    assert lab.search.success and abs(lab.best - lab.guess).max() < 2
    plenty = np.exp(lab.best[3, 0])
    stated = given("is about {}, {} times the most hares")
    assert (plenty, plenty / lab.pelts["hare"][: lab.n_shown].max()) == pytest.approx(stated, rel=0.05)
    assert len(lab.best) == said("We stack the {} unknowns")


def test_how_well_the_rates_are_known(lab):
    lower, upper = np.quantile(lab.draws, [0.05, 0.95], axis=1)
    assert (upper - lower)[[0, 5]] / 2 == said("are known to about {},").about(abs=0.03)
    assert np.exp(upper - lower)[3] == said("gives are a factor of {} apart").about(abs=0.4)


def test_the_draws_score_above_the_best_fit_and_the_rule(lab):
    rule, best, draws = (lab.log_densities(*forecast).sum() for forecast in lab.forecasts.values())
    assert (draws - best, draws - rule) == pytest.approx(
        given("about {} nats more than the best fit alone, and {} more"), abs=1
    )
    assert lab.logs[lab.n_shown :].size == said("Over the {} counts")
    assert len(lab.logs) - lab.n_shown == said("forecast the {} years that we kept back")
    rule, _, draws = (
        np.linalg.norm(centres[:, 1].mean(1) - lab.logs[lab.n_shown :, 1])
        for centres, _ in lab.forecasts.values()
    )
    assert 1 - draws / rule == said("its error is a {} smaller").about(abs=0.03)


def test_the_band_holds_the_lynxes_and_not_the_hares(lab):
    year, expected, counted = said("in {} it expects {} thousand where there were under {}.")
    later, row = lab.logs[lab.n_shown :], year.value - lab.pelts.index[lab.n_shown]
    for name in ("draws from q", "ten years before"):
        lower, upper = lab.interval(*lab.forecasts[name])
        hares, lynxes = ((lower <= later) & (later <= upper)).sum(axis=0)
        assert 1 - hares / len(later) >= said("misses at least {} of their counts")
        assert lynxes == said("holds all {} counts") and later[row, 0] < lower[row, 0]
    assert np.exp(lab.forecasts["draws from q"][0][row, 0].mean()) == expected
    assert lab.pelts["hare"][year.value] < counted


@pytest.mark.slow
def test_the_exact_posterior_misses_the_trough_too_and_is_wider_than_q(lab):
    """By 200 Metropolis chains, which start from draws of q."""
    rng = np.random.default_rng(0)
    v = lab.draws[:, :200]
    C = lab.joint_cost(v)[0]
    kept = []
    for _ in range(1000):
        trial = v + 0.6 * lab.S @ rng.normal(size=v.shape)
        trial_C = lab.joint_cost(trial)[0]
        accepted = trial_C - C < rng.exponential(size=200)
        v = np.where(accepted, trial, v)
        C = np.where(accepted, trial_C, C)
        kept.append(v)
    exact = np.hstack(kept[500::20])
    row = given("and in {} it expects") - lab.pelts.index[0]
    chance = norm.cdf(lab.logs[row, 0], lab.paths(exact, lab.years)[row, 0], np.exp(exact[8])).mean()
    assert 1 / chance > said("less than one chance in {}.")
    lower, upper = np.quantile(exact[3], [0.05, 0.95])
    assert np.exp(upper - lower) == said("method, are a factor of {} apart").about(rel=0.2)


def test_ten_times_the_hares_obey_the_same_law(lab):
    z, theta = lab.draws[6:8], lab.draws[:6]
    share, more = given("only a {} of the hares, so that the true $U$ is {} times ours")
    assert share * more == 1 and len(theta) == said("write down {} rates")
    up, down = given("Multiply `room` and `plenty` by {}, and divide `gain` by {}.")
    scaled = lab.pelt_field(z + np.log([[more], [1]]), theta + np.log([1, up, 1, up, 1 / down, 1])[:, None])
    assert scaled == pytest.approx(lab.pelt_field(z, theta))
