"""The claims and numbers of lesson 14."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from course_lib import data
from course_lib.data import systems
from course_lib.explore import unknown_equations as explore
from course_lib.models import dictionary, svise
from course_lib.plots.unknown_equations import AUTHORS, RECORDED
from course_lib.syllabus import find_lesson
from tests.support import names_of, reader

said, given = reader("14")

CUBIC, QUADRATIC = dictionary.polynomials("x y", 3), dictionary.polynomials("x y z", 2)
x, y, z = QUADRATIC.symbols
SPIRAL = CUBIC.coefficients(-(x**3) / 10 - 2 * y**3, 2 * x**3 - y**3 / 10)
LORENZ = QUADRATIC.coefficients(10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3)


def draws(quick, total):
    marks = [() if seed < quick else pytest.mark.slow for seed in range(total)]
    return pytest.mark.parametrize(
        "seed", [pytest.param(seed, marks=mark) for seed, mark in enumerate(marks)]
    )


def assert_recovered(seen, found, theta, rmse):
    m, s = found.state(seen.t)
    assert found.converged
    np.testing.assert_array_equal(found.theta != 0, theta != 0)
    assert np.linalg.norm(found.theta - theta) < 0.02 * np.linalg.norm(theta)
    assert np.sqrt(np.mean((m - seen.x) ** 2)) < rmse
    assert np.mean(abs(m - seen.x) < 2 * s) > 0.85


@draws(1, 5)
def test_the_spiral_is_recovered(seed):
    seen = systems.observe(systems.spiral, [2, 0], np.linspace(0, 25, 500), 0.02, seed)
    assert_recovered(seen, svise.fit(seen.t, seen.y, 0.02, progress=False), SPIRAL, 0.007)


@draws(1, 5)
def test_lorenz_is_recovered(seed):
    seen = systems.observe(systems.lorenz, [-8, 7, 27], np.linspace(0, 10, 1000), 0.5, seed)
    assert_recovered(seen, svise.fit(seen.t, seen.y, 0.5, QUADRATIC, progress=False), LORENZ, 0.1)


def test_hares_and_lynxes_give_lotka_and_volterra():
    pelts, xi = data.hare_lynx(), dictionary.polynomials("x y", 2)
    found = svise.fit(pelts.index, pelts, 2, xi, progress=False)
    np.testing.assert_array_equal(np.sign(found.theta), xi.coefficients(x - x * y, x * y - y))


def test_a_high_price_removes_true_terms():
    explorer = explore.search()
    for price, terms in ((given("a **price** of {} nats"), 4), (given("At a price of {} no term pays"), 0)):
        explorer.controls["price"].value = price
        explorer.advance(600)
        assert np.count_nonzero(explorer.history[-1][-1].theta) == terms


@pytest.mark.parametrize("build", [explore.search, explore.recovery])
def test_explorers_take_a_students_series(build):
    assert build(data.hare_lynx()).error is None


def test_noise_loses_terms_and_more_readings_bring_them_back():
    explorer = explore.recovery()
    few, explorer.controls["sigma"].value = given("Take {} readings with a noise of {}.")
    for count, usual in ((few, 2), (given("Can {} readings make up"), 4)):
        explorer.controls["count"].value, found = count, []
        for seed in range(3):
            explorer.controls["seed"].value = seed
            found.append(explorer.text.count("±"))
        assert np.median(found) == usual


@pytest.fixture(scope="module")
def at():
    return names_of(find_lesson("14"))


def test_the_smallest_case_the_tube_and_the_regression_are_as_derived(at):
    assert 1 + 1 + given("with $R = {}$. For") == said("so its variance is {}.")
    assert float(at.whole.subs(at.best)) == pytest.approx(2.266, abs=1e-3)
    assert float(at.path_cost.subs({at.mu_: 2, at.v_: 0})) == pytest.approx(0.967, abs=1e-3)
    np.testing.assert_allclose(np.std(at.x, axis=1), 0.3 + 0.2 * np.cos(2 * at.t), rtol=0.12)
    assert at.optimum[at.mu_] == at.b_ / (at.a_ + at.alpha_)
    assert at.optimum[at.alpha_] == 1 / at.square


def test_gauss_newton_has_the_right_slopes_and_beats_taking_turns(at):
    rng = np.random.default_rng(0)
    heights, theta, nudge = rng.normal(size=(63, 2)), rng.normal(size=(2, 10)), 1e-7 * rng.normal(size=146)
    rho, A = at.residuals(heights, theta)
    moved = at.residuals(heights + nudge[:-20].reshape(-1, 2), theta + nudge[-20:].reshape(2, 10))[0]
    np.testing.assert_allclose(moved - rho, A @ nudge, atol=1e-9)
    assert (
        at.quick[given("{} joint steps are enough")] - at.quick[-1] < 0.01
        and at.slow[-1] - at.quick[-1] > 0.1
    )
    assert np.count_nonzero(at.true_theta[1]) == said("now give the {} true terms")
    assert abs(at.together - at.true_theta).max() < 0.25


def test_each_experiment_finds_the_law_that_the_prose_reports(at):
    assert (abs(at.naive - at.true_theta)[1, at.true_theta[1] != 0] > 0.15).all()
    np.testing.assert_array_equal(at.fit.theta != 0, at.true_theta != 0)
    assert np.count_nonzero(at.fit.theta) == said("These are the {} true terms")
    assert len(at.t_obs) == said("were measured {} times")
    assert np.std(at.fit.state(at.t_obs).mean - at.truth) < 0.2 / 4
    rate = given("turns at a rate of {},")
    np.testing.assert_allclose(at.rough.theta[[0, 1], [2, 1]], [-rate, rate], atol=0.25)
    np.testing.assert_allclose(at.rough.D, 1, rtol=0.2)
    assert at.symmetric[1, 0] < min(rate, at.rough.theta[1, 1] - 2 * at.rough.std[1, 1])
    assert list(np.flatnonzero(at.cubic.theta[1])) == [1, 2, 6] and at.cubic.message.startswith("Converged")
    assert list(np.flatnonzero(at.with_sine.theta[1])) == [2, 10] and at.with_sine.cost < at.cubic.cost - 10
    assert at.unsure.rivals[0].extra < 1 and "cannot tell" in at.unsure.message
    np.testing.assert_array_equal(np.sign(at.ecology.theta), CUBIC.coefficients(x - x * y, x * y - y))
    theta = at.ecology.theta
    assert (theta.size, np.count_nonzero(theta)) == said("Out of {} candidates come the {} of Lotka")
    assert len(at.pelts) == said("{} years of hare")
    assert at.ecology.rivals[0].extra == said("only about {} nats dearer")


def test_one_wide_swing_decides(at):
    wide = systems.observe(systems.pendulum, [2.8, 0], at.swing.t, 0.01, seed=1)
    both = svise.fit(
        [wide.t] * 2, [at.gentle.y[:, 0], wide.y[:, 0]], 0.01, at.xi_sine, order=2, progress=False
    )
    assert list(np.flatnonzero(both.theta[1])) == [2, 10] and not both.rivals


def test_on_the_recorded_noisy_hopf_system_everyone_fails_and_we_warn():
    assert pd.read_csv(RECORDED).system.nunique() == said("{} systems, with every term")
    assert len({system for system, _ in AUTHORS}) == said("on one draw of {} systems")
    fits = pd.read_csv(RECORDED).query("system == 'Hopf' and kind == 'noisy'")
    assert (fits.groupby("method").error.median() > 0.5).all()
    ours = fits.query("method == 'svise'")
    assert ours.warned.mean() > 0.9 and ours.error.median() > AUTHORS["Hopf", "noisy"][1] > 0.5


def test_the_price_of_a_term_is_its_odds():
    price, odds = said("odds of $e^{-{}}$, or about 1 to {}.")
    assert np.exp(price.value) == odds
    # With its prior's precision at rest, a term of z standard errors gains (z² − 1 − log z²) / 2.
    z = brentq(lambda z: (z * z - 1 - np.log(z * z)) / 2 - price.value, 1, 10)
    assert z == said("A term needs about {} standard errors")
    assert inspect.signature(svise.train).parameters["price"].default == price


def test_the_splines_and_the_pendulum_are_as_described(at):
    assert np.count_nonzero(at.bumps, axis=1) == said("Any time meets only {} bumps")
    intervals = at.bumps.shape[1] - 3
    assert len(at.nodes) / intervals == said("by {} weighted times in each interval")
    assert -systems.pendulum(np.array([0.0, 1.0]))[1] == said(r"$dy/dt = -\sin x - {}\,y$")
    assert np.ptp(at.pelts.index) / 10 == said("only {} cycles from")  # of ten years
