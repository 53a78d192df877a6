"""The claims and numbers of lesson 12."""

import numpy as np
import pytest

from course_lib import data
from course_lib.explore import linear_sdes as explore
from course_lib.models import sde
from course_lib.numerics.results import FitWarning
from course_lib.syllabus import find_lesson
from tests.support import names_of, numbers_at, reader

said, given = reader("12")

RATE = data.us_macro()["tbill_rate"]
YEARS = 1959 + 0.25 * np.arange(len(RATE))


@pytest.mark.parametrize(
    ("nu", "k"),
    [(0.5, lambda r: np.exp(-r)), (1.5, lambda r: (1 + np.sqrt(3) * r) * np.exp(-np.sqrt(3) * r))],
)
@pytest.mark.parametrize("length", [0.1, 1.3, 10])
def test_the_smoother_equals_dense_regression(nu, k, length):
    (t, y), at = explore.readings(), np.linspace(-1, 12, 50)
    K, cross = (0.64 * k(np.abs(t[:, None] - other) / length) for other in (t, at))
    V = K + 0.04 * np.eye(len(t))
    weights = np.linalg.solve(V, cross)
    got = sde.smooth(sde.matern(nu, length, std=0.8, R=0.04), t, y, at)
    np.testing.assert_allclose(got.means[:, 0], y @ weights, atol=1e-10)
    np.testing.assert_allclose(got.covs[:, 0, 0], 0.64 - (cross * weights).sum(axis=0), atol=1e-10)
    assert got.loglik == pytest.approx(-(y @ np.linalg.solve(V, y) + np.linalg.slogdet(2 * np.pi * V)[1]) / 2)


@pytest.mark.parametrize(
    ("stationary", "expected"),
    [
        (False, (0.172737, 5.021225, 1.760413, -256.520464)),
        (True, (0.179692, 4.633452, 1.759622, -258.752371)),
    ],
)
def test_the_treasury_bill_fit(stationary, expected):
    with pytest.warns(FitWarning, match="correlated"):
        fit = sde.fit_ou(YEARS, RATE, stationary=stationary)
    assert (fit.rate, fit.mean, fit.sigma, fit.loglik) == pytest.approx(expected, rel=1e-4)


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("12"))


def test_the_rate_of_a_slow_process_is_overestimated(lesson):
    fit, rng = lesson.fit, np.random.default_rng(0)
    A, c, Q = (part.item() for part in sde.discretise(fit.rate, fit.rate * fit.mean, fit.sigma, 0.25))
    x = [np.full(20_000, RATE.iloc[0])]
    for _ in RATE[1:]:
        x.append(rng.normal(A * x[-1] + c, np.sqrt(Q)))
    before = x[:-1] - np.mean(x[:-1], axis=0)
    g = -4 * np.log((before * x[1:]).sum(axis=0) / (before * before).sum(axis=0))
    stated = given("with $g = {}$, the estimate averages {}, with a standard deviation of {}.")
    assert (fit.rate, g.mean(), g.std()) == pytest.approx(stated, abs=0.006)


def test_the_lessons_smoother_answers_in_the_order_asked(lesson):
    at = [5.0, 1.0, 3.0]
    means, _ = lesson.continuous_discrete(lesson.kalman.smooth, lesson.ou, *explore.readings(), at)
    np.testing.assert_allclose(means, sde.smooth(lesson.ou, *explore.readings(), at).mean[:, 0])


def test_the_double_well_is_learned_and_a_line_is_caught(lesson):
    well, line, t, y = lesson.well, lesson.line, lesson.t_ball, lesson.y_ball
    count, sigma = given("one ball {} times, with errors of standard deviation {},")
    a, L = given("The truth is $a = b = {}$ and $L = {}$")
    by_hand = [lesson.loglik(a, a, scale, sigma**2, t, y) for scale in (L / 2, L, 2 * L)]
    assert by_hand[1] > max(by_hand[::2]) + 50
    library = sde.extended_filter(lesson.double_well, L, sigma**2, y[0], sigma**2, t[1:], y[1:])
    assert by_hand[1] == pytest.approx(library.loglik, abs=1)
    within = given("Each estimate is within {} standard errors")
    assert len(t) == count
    for name, truth in {"a": a, "b": a, "L": L}.items():
        assert abs(well.params[name] - truth) < within * well.std_errors[name]
    assert abs(well.sigma - sigma) < within * well.sigma_error and well.check.passed
    assert line.converged and line.check.size == said("makes their size {}.").about(abs=0.02)
    assert "depend on the state" in line.message


def test_noise_that_grows_with_the_rate_fits_the_bills_better(lesson):
    bills = lesson.bills
    assert (bills.loglik - lesson.fit.loglik, bills.params["gamma"]) == said(r"by {}, with $\gamma$ near {}.")
    within = given("is now within {} standard error of zero")
    assert abs(bills.params["g"]) < within * bills.std_errors["g"] and "correlated" in bills.message
    assert np.sum(np.abs(bills.check.correlations) > 2 / np.sqrt(len(RATE))) >= 3


def test_what_the_lesson_says_about_vasiceks_model(lesson):
    g, mean, sigma = lesson.fit.rate, lesson.fit.mean, lesson.fit.sigma
    assert (mean, np.log(2) / g) == said(r"towards {}%, and a disturbance halves in $(\log 2)/g = {}$ years")
    assert np.ptp(YEARS) == said("We have {} years of the US")
    m, P = sde.moments(g, g * mean, sigma, RATE.iloc[-1], 0, np.linspace(0, 15, 50))
    assert (m.ravel() - 2 * np.sqrt(P.ravel())).min() < -2 and RATE.min() > 0
    shocks = RATE.to_numpy()[1:] - mean - np.exp(-g / 4) * (RATE.to_numpy()[:-1] - mean)
    assert np.abs(YEARS[1:][np.argsort(-np.abs(shocks))[:4]] - given("crowd around {},")).max() < 3


def test_moments_and_the_two_time_covariance_match_sampled_springs():
    G, L, t = np.array([[0, -1], [1, 0.5]]), [0, 0.7], [0, 1, 2.5]
    x = sde.simulate(lambda t, x: -x @ G.T, lambda t, x: L, [3, 0], t, 10_000, substeps=200)
    m, P = sde.moments(G, 0, L, [3, 0], 0, t)
    np.testing.assert_allclose(x.mean(axis=1), m, atol=0.04)
    across = sde.discretise(G, 0, L, 1.5).A @ P[1]
    np.testing.assert_allclose(
        np.cov(x[2].T, x[1].T), np.block([[P[2], across], [across.T, P[1]]]), atol=0.025
    )


def test_the_ends_of_the_length_scale_give_the_average_and_straight_lines():
    (t, y), gap = explore.readings(), np.linspace(4.5, 6, 5)
    assert np.abs(sde.smooth(sde.matern(1.5, 0.1, R=0.04), t, y, gap).means[:, 0]).max() < 0.01
    joined = sde.smooth(sde.matern(0.5, 10, R=1e-4), t, y, gap).means[:, 0]
    np.testing.assert_allclose(joined, np.interp(gap, t, y), atol=0.03)


def test_the_likeliest_models_band_holds_the_truth_in_the_gap(lesson):
    gap = (lesson.at > 4) & (lesson.at < 6.5)
    miss = np.abs(lesson.best.means[:, 0] - explore.hidden_curve(lesson.at))[gap]
    assert miss.max() > 0.3
    assert len(lesson.t_seen) == said("{} noisy readings, at uneven times")
    assert (miss < 2 * np.sqrt(lesson.best.covs[gap, 0, 0])).all()


def test_the_explorer_takes_a_series_of_your_own():
    assert explore.two_routes(data.nile().index, data.nile()).error is None
    with pytest.raises(ValueError, match="both t and y"):
        explore.two_routes(y=RATE.to_numpy())


def test_alone_the_extended_filter_rules_out_the_valley_that_holds_half_the_paths():
    def double_well(t, x):
        return 2 * x * (1 - x * x)

    starts = np.random.default_rng(0).normal(0.1, 0.5, 2000)
    ends = sde.simulate(double_well, lambda t, x: 0.8, starts, [0, 10], 2000, substeps=500, x0_per_path=True)[
        -1
    ]
    alone = sde.extended_filter(double_well, 0.8, 0.04, 0.1, 0.25, [10], [np.nan])
    assert np.mean(ends < 0) == said("when about {} the balls are there").about(abs=0.06)
    assert alone.means.item() > given("a fluke of more than {} standard") * np.sqrt(alone.covs.item())


def test_no_length_pulls_the_routes_apart():
    explorer = explore.two_routes()
    for length in given("Try lengths from {} to {},"):
        dense, filtered, gap = numbers_at(explorer, length=length)
        assert explorer.controls["length"].value == pytest.approx(length)
        assert dense == filtered and gap < 1e-9


def test_the_readings_and_the_models_are_as_described(lesson):
    assert np.sqrt(lesson.ou.R) == said("noise of standard deviation {} in the readings")
    assert np.diff(lesson.clock[~np.isnan(lesson.seen)]) == said("every {} unit of time")
    assert tuple(len(sde.matern(nu, 1.0).G) for nu in (0.5, 1.5, 2.5)) == said(
        "a state of {}, {} or {} entries"
    )


def test_the_sizes_that_the_prose_works_out():
    steps, doublings = said("A {} Euler steps in {} doublings")
    assert 2**doublings.value == steps.about(rel=0.05)
    readings, size = said(r"For a {}, $\Sigma$ alone would fill {} GB")
    assert readings.value**2 * np.dtype(float).itemsize / 1e9 == size


def test_the_clouds_sliders_reach_what_the_question_asks():
    controls = explore.cloud().controls
    reach = controls["sigma"].min, controls["sigma"].max, controls["time"].max
    assert reach == said(r"Raise $\sigma$ from {} to {}, and run the time on to {}.")
