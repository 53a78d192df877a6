"""The claims and numbers of lesson 08, tested on the lesson's own variables."""

import itertools

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

from course_lib import data
from course_lib.checks.compare import slopes
from course_lib.explore import em as explore
from course_lib.models import kalman
from course_lib.syllabus import find_lesson
from tests.support import drawn_in, names_of, reader

said, given = reader("08")

pytestmark = pytest.mark.filterwarnings("ignore::course_lib.numerics.results.FitWarning")  # wrong on purpose
NILE = data.nile().to_numpy()
LEVEL = kalman.Model(1, 1, 1e4, 1e4, 0, 1e7)


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("08"))


@pytest.mark.parametrize("options", [{}, {"max_iter": 300, "tol": 0}, {"max_iter": 1000, "tol": 0}])
def test_the_nile_variances_and_a_likelihood_that_never_falls(options):
    fit = kalman.em(LEVEL, NILE, learn=("Q", "R"), **options)
    Q, R, within, ratio = said("report {} and {}. We are within {} of both, and their ratio is the {} that")
    assert (fit.model.Q.item(), fit.model.R.item()) == (Q.about(rel=within.value), R.about(rel=within.value))
    assert fit.model.Q.item() / fit.model.R.item() == ratio
    assert len(fit.logliks) > said("it took over {} rounds") and np.diff(fit.logliks).min() > -1e-10


def test_sympy_derives_the_m_step(lesson):
    assert lesson.best_A == lesson.M_yu / lesson.M_uu
    noise = lesson.best_Q.subs(sp.Symbol("A", real=True), lesson.best_A)
    assert sp.simplify(noise - (lesson.M_yy - lesson.best_A * lesson.M_yu) / (lesson.T - 1)) == 0
    library = kalman.em(lesson.truth, lesson.x, max_iter=1).model
    for ours, theirs in zip(lesson.em_round(lesson.truth, lesson.x), library):
        assert_allclose(ours, theirs, atol=1e-10)


def test_plugging_in_the_means_collapses_the_level(lesson):
    assert np.ptp(lesson.m) < 1e-3
    typical, smooth = (np.mean(np.diff(path, axis=0) ** 2) for path in (lesson.paths, lesson.mean_path))
    assert typical / smooth == said("about {} times too small")


def test_the_drawn_bound_touches_from_below(lesson):
    drawn = drawn_in(find_lesson("08"), "three successive bounds")
    gaps = [kalman.filter(LEVEL._replace(Q=Q, R=15_000), NILE).loglik for Q in drawn.Qs] - drawn.bound
    assert 0 <= gaps.min() < 0.01


def test_the_lag_one_formula(lesson):
    model, x = lesson.truth._replace(Q=np.diag([0.1, 1.0])), lesson.x
    P = kalman.filter(model, x).covs[:-1]
    J = P @ model.A.T @ np.linalg.inv(model.A @ P @ model.A.T + model.Q)
    assert_allclose(kalman.smooth(model, x).covs[1:] @ J.mT, kalman.lag_covariances(model, x), atol=1e-12)


def test_any_gain_gives_the_lag_one_covariance_when_the_prediction_is_singular():
    model = kalman.Model(np.array([[1.2, 1], [-0.5, 0]]), [1, 0], np.outer([1, 0.4], [1, 0.4]), 0, [0, 0], 0)
    x = np.where(np.arange(8) % 3 == 2, np.nan, kalman.simulate(model, 8).x[:, 0])
    P = kalman.filter(model, x).covs[:-1]
    P_pred = model.A @ P @ model.A.T + model.Q
    inverse = np.linalg.pinv(P_pred, rtol=1e-9)
    J = P @ model.A.T @ inverse + np.ones((2, 2)) @ (np.eye(2) - P_pred @ inverse)
    assert_allclose(J @ P_pred, P @ model.A.T, atol=1e-9)
    assert_allclose(kalman.smooth(model, x).covs[1:] @ J.mT, kalman.lag_covariances(model, x), atol=1e-9)


def test_the_short_form_of_the_m_step_is_wrong_for_a_fixed_weight():
    m, P, _ = (np.ravel(part) for part in kalman.smooth(LEVEL._replace(Q=1500, R=15_000), NILE))
    lag = kalman.lag_covariances(LEVEL._replace(Q=1500, R=15_000), NILE).ravel()
    yy, yu, uu = np.mean((P + m * m)[1:]), np.mean(lag + m[1:] * m[:-1]), np.mean((P + m * m)[:-1])
    right = kalman.em(LEVEL._replace(Q=1500, R=15_000), NILE, learn="Q", max_iter=1).model.Q
    assert yy - yu < 0 < yy - 2 * yu + uu == pytest.approx(right.item())


def bottom_right():
    Q, R = given("From the bottom right, $Q = {}$ and $R = {}$")
    return LEVEL._replace(Q=float(Q), R=float(R))


def test_the_quick_way_reaches_the_top_and_doubts_q():
    fit = kalman.fit(bottom_right(), NILE)
    assert fit.model.Q.item() == said("report {} and").about(rel=1e-3)
    assert 0.8 < fit.std_errors.Q / fit.model.Q < 1


def test_three_states_beat_a_short_window_and_lose_to_a_long_one(lesson):
    table = lesson.compare.table(lesson.sun, lesson.contest, split=given("We fit to the first {} years"))
    n, beaten, errors = given("{} states beat AR({}) by over {} standard errors")
    states, ahead = table.loc[f"{n} states"], table.loc[f"AR({given('But AR({}) gains more')})"]
    assert table.index[0] == f"AR({beaten})" and errors * states["± error"] < states.gain < ahead.gain
    assert states["in 95% band"] == said("*in 95% band* is near {},").about(abs=0.03)
    assert states["error size"] == said("*error size* is near {}.").about(abs=0.15)
    assert list(table.index[table["Ljung-Box p"] > 0.05]) == [f"AR({given('Only AR({}) passes')})"]


def test_gradient_ascent_follows_the_measured_slopes():
    x = np.where(np.arange(100) % 7, NILE, np.nan)
    start, after = (np.log(step[:2]) for step in itertools.islice(explore.gradient_ascent(LEVEL, x, 0.01), 2))
    measured = slopes(lambda logs: kalman.filter(kalman.Model(1, 1, *np.exp(logs), 0, 1e7), x).loglik, start)
    assert_allclose((after - start) / 0.01, measured, rtol=1e-6)


def test_em_against_gradient_ascent():
    start, top = LEVEL._replace(Q=100, R=1000), kalman.em(LEVEL, NILE, learn=("Q", "R")).logliks[-1]

    def pace(logliks):
        return np.log((top - logliks[60]) / (top - logliks[100]))

    def ascent(rate):
        return [step[2] for step in itertools.islice(explore.gradient_ascent(start, NILE, rate / 100), 101)]

    em = pace(kalman.em(start, NILE, learn=("Q", "R"), max_iter=100).logliks)
    level = given(r"At $\eta \times T = {}$ gradient ascent ends with the same slope")
    faster, factor, wild = given("At {} it is about {} as fast, and at {} it bounces")
    assert_allclose([pace(ascent(level)) / em, pace(ascent(faster)) / em], [1, factor], rtol=0.1)
    assert top - max(ascent(wild)[60:]) > 1 and wild == explore.climb().controls["rate"].max
    rounds = given("a {} rounds leave EM far")
    assert top - kalman.em(bottom_right(), NILE, learn=("Q", "R"), max_iter=rounds).logliks[-1] > 5
    assert kalman.em(LEVEL._replace(R=0), NILE, learn=("Q", "R")).model.R == 0


def test_two_fits_differ_only_by_a_change_of_basis(lesson):
    first, second = lesson.fits
    assert first.loglik == pytest.approx(second.loglik, abs=1e-3)
    assert sum(map(len, lesson.sequences)) == said("A {} steps are too few")
    assert lesson.truth.B.T.shape == said("with {} states and {} sensors")
    assert np.abs(first.model.A - second.model.A).max() > 0.2
    for fit in lesson.fits:
        assert_allclose(
            np.sort(np.linalg.eigvals(fit.model.A)), np.sort(np.linalg.eigvals(lesson.truth.A)), atol=0.02
        )
    assert_allclose(*lesson.undone, atol=0.05)
    states = lesson.runs[0].states
    assert np.std(lesson.undone[0] - states) < 0.3 * np.std(states)


def test_two_states_find_the_solar_cycle_and_a_third_may_rest_on_a_shelf():
    x = data.sunspots().to_numpy()
    x, learn = (x - x.mean()) / x.std(), ("A", "B", "Q", "R")
    finds, (stays, rounds) = (
        given("Then start {} finds"),
        given("Start {} is still on the shelf after {} rounds"),
    )
    starts = (explore.random_start(*start) for start in ((2, 1), (3, finds), (3, stays)))
    two, lucky, stuck = (kalman.em(start, x, learn=learn, max_iter=rounds) for start in starts)
    assert 2 * np.pi / np.angle(np.linalg.eigvals(two.model.A)).max() == said("a period near {} years")
    assert_allclose([lucky.logliks[40], stuck.logliks[-1]], two.logliks[-1], atol=2)
    assert lucky.logliks[-1] - two.logliks[-1] == said("and gains about {}.").about(abs=2)
    assert np.linalg.eigvals(lucky.model.A).real.max() == said("an eigenvalue near {},").about(abs=0.1)


def test_em_stops_on_two_hills_and_collapses_on_too_few_data(lesson):
    assert all(end.converged and not end.check.passed for end in lesson.ends)
    assert {round(end.model.A.item()) for end in lesson.ends} == {-1, 1}
    assert len({round(end.logliks[-1]) for end in lesson.ends}) == said("starts, {} answers")
    assert np.ptp([end.logliks[-1] for end in lesson.ends]) > said("differ by more than {} in")
    assert not lesson.greedy.converged and np.linalg.eigvalsh(lesson.greedy.model.R)[0] < 1e-8


def test_the_explorers_take_a_series_with_gaps():
    series = 1e-6 * np.where(np.arange(40) % 7, NILE[:40], np.nan)
    learner = explore.learner(series)
    learner.advance(0.02)
    assert explore.climb(series).error is None and learner.error is None


def test_the_sampled_paths_agree_with_the_lag_one_formula(lesson):
    first, second = np.subtract(given("for the years {} and {}."), lesson.years[0])
    assert kalman.filter(lesson.plausible, NILE).covs[first, 0, 0] == lesson.P
    assert np.cov(lesson.paths[second], lesson.paths[first])[0, 1] == pytest.approx(
        lesson.P_smooth * lesson.J, rel=0.08
    )
