import math

import numpy as np
import pandas as pd
import pytest
import sympy as sp

from course_lib.data import market
from course_lib.explore import costs as explore
from course_lib.models import costs, portfolio
from course_lib.syllabus import find_lesson
from tests.support import names_of, numbers_at, reader

said, given = reader("05")


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("05"))


def sharpe(w, y, kappa=0.0):
    return portfolio.yearly(portfolio.returns(w, y, kappa)).sharpe


def experiment(days, n_hidden, best, seed):
    """The network in sample and out of sample, and the filter on the same test days."""
    y, _, forecast = market.simulate(days + 10_000, best, seed)
    w = portfolio.backtest(y, days, n_hidden, seed=seed)
    return sharpe(w[:days], y[:days]), sharpe(w[days:], y[days:]), sharpe(forecast[days:], y[days:])


seeds = pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 10))])


@seeds
def test_the_network_nears_the_filter_out_of_sample(seed):
    days, units, ratio = (
        given("on the first {} days"),
        given("Can {} units match"),
        given("ratio of {} in the long"),
    )
    _, network, best = experiment(days, units, ratio, seed)
    assert ratio == said("The long-run best is {}.")
    assert best == pytest.approx(ratio, abs=0.8)
    assert network > 0.9 * best


@seeds
def test_a_weak_signal_is_overfitted(seed):
    ratio, units, days = given("best possible ratio be {}, and give {} units {} days")
    inside, outside, best = experiment(days, units, ratio, seed)
    assert inside > 2
    assert outside < 0.7 * best


def test_real_rates_are_reported_with_a_standard_error(lesson):
    assert list(lesson.results.index)[-1] == "equal weights"
    table = np.array([[cell.split(" ± ") for cell in row] for row in lesson.results.to_numpy()], dtype=float)
    (inside, outside, free), errors = table[:, :, 0].T, table[:, :, 1].T
    assert (inside[:3] > 1.5).all()
    assert outside[:3].mean() < 0
    assert (np.abs(free) < given("each is within {} standard errors") * errors[2]).all()
    assert abs(outside[3]) < 2 * errors[1, 3]
    years, error = said("{} years of data pin a Sharpe ratio down to ±{}, no better")
    assert years.value**-0.5 == error and (errors[1] >= 0.31).all()
    assert lesson.currencies.index[: lesson.split].year.nunique() == said("{} splendid years")


def test_sympy_derives_the_slope_of_the_sharpe_ratio(lesson):
    mu, sigma, r_t, T = lesson.mu, lesson.sigma, lesson.r[lesson.t], lesson.T
    assert sp.simplify(lesson.dSR_dr - (1 - mu * (r_t - mu) / sigma**2) / (T * sigma)) == 0
    r = np.random.default_rng(0).normal(1, 1, 9)
    np.testing.assert_allclose(lesson.sweep.evaluate(T=9, r=r)["dSR/dr"], portfolio.sharpe(r)[1])


def test_the_cost_in_the_lesson_is_the_librarys(lesson):
    y_hat, y = np.random.default_rng(1).normal(size=(2, 30, 3))
    for ours, theirs in zip(lesson.minus_sharpe(y_hat, y, 0.1), portfolio.sharpe_cost(0.1)(y_hat, y)):
        np.testing.assert_allclose(ours, theirs)


def test_the_gaussian_cost_in_the_lesson_is_the_librarys(lesson):
    y_hat, y = np.hsplit(np.random.default_rng(1).normal(size=(30, 3)), [2])
    for ours, theirs in zip(lesson.gaussian(y_hat, y), costs.gaussian(y_hat, y)):
        np.testing.assert_allclose(ours, theirs)


def test_the_training_years_were_lucky_for_the_filter_too(lesson):
    days = given("on the first {} days")
    y, _, forecast = (series[:days] for series in lesson.strong)
    assert min(sharpe(forecast, y), sharpe(lesson.learned[:days], y)) > said("In sample both beat {}.")


def test_size_can_be_forecast_and_direction_cannot(lesson):
    (_, direction), *sizes = lesson.table.values()
    assert math.log(2) == said(r"$\log 2 = {}$")
    assert direction > math.log(2) - 0.002
    assert all(network < constant - 0.02 for constant, network in sizes)
    log_std, dates = (
        lesson.fit_and_test(lesson.x, lesson.usd, 2, costs.gaussian)[1][:, 1],
        lesson.currencies.index,
    )
    spring, later = given("widens in March {} and again in {}.")
    calm = log_std[dates.year == 2019].mean()
    assert log_std[(dates.year == spring) & (dates.month == 3)].mean() > calm + 0.2
    assert log_std[dates.year == later].mean() > calm + 0.2
    shown = pd.Series(log_std, dates)["2019":"2023"]
    assert shown[: str(later - 1)].resample("ME").mean().idxmax().year == spring


def test_the_first_decision_to_differ_follows_the_change(lesson):
    assert np.flatnonzero((lesson.w != lesson.w_altered).any(axis=1))[0] == said("is in row {}, as we found")


def test_no_shape_of_bet_does_much_better_than_following_the_forecast():
    y, _, m = market.simulate(100_000, given("ratio of {} in the long"))
    optimal = m / (m * m + market.DAILY_SPREAD**2)  # mean over second moment maximises the ratio
    assert sharpe(optimal, y) == pytest.approx(sharpe(m, y), rel=0.02)


def test_training_with_costs_pays_until_it_gets_stuck():
    explorer = explore.trading_cost()

    def scores(**values):
        return numbers_at(explorer, **values)[::2]  # each ratio is followed by its error

    _, naive, aware = scores(basis_points=given("differ at {} basis points"))
    assert aware > naive + 0.5
    assert (
        scores(basis_points=given("At {} basis points something else"))[2]
        < 1
        < 2
        < scores(head_start=True)[2]
    )


def test_the_explorer_takes_a_students_own_returns():
    explorer = explore.trading_cost(market.currency_returns()[["USD", "JPY"]].iloc[:200])
    assert explorer.error is None and "equal weights" in explorer.text


@pytest.mark.slow
def test_fewer_units_and_more_days_both_help():
    explorer = explore.overfitting()

    def final(days, n_hidden):
        explorer.controls["days"].value, explorer.controls["n_hidden"].value = days, n_hidden
        explorer.advance(math.inf)
        return explorer.history[-1]

    units, days = given("and give {} units {} days")
    inside, outside, best = final(days, units)
    assert inside > 2 * best and outside < best / 2
    assert min(final(days, 1)[1], final(given("but {} days is a century"), units)[1]) > outside + 0.2


def test_the_forecasters_bands_hold_the_held_out_months(lesson):
    assert lesson.forecaster.converged and len(lesson.forecaster.networks) == said("averages {} networks")
    assert 0.9 < np.mean(abs(lesson.ahead.residuals(lesson.sea)[lesson.later]) < 2) < 0.99


def test_a_windfall_lowers_the_ratio():
    usual, days, windfall = given("earns about {}% on each of {} days. On one of them it earns {}% instead")
    r = usual + np.resize([-0.5, 0.5], days)
    assert portfolio.sharpe(np.r_[windfall, r[1:]])[0] < portfolio.sharpe(r)[0] / 2


def test_the_rates_and_the_networks_are_as_described(lesson):
    years = lesson.currencies.index.year
    ends = tuple(years[[0, lesson.split - 1, lesson.split, -1]])
    assert ends == said("We train on {} to {} and score on {} to {}.")
    assert lesson.six.shape[1] == said("the real thing: {} currencies")
    units, points = given("{} units and a trading cost of {} basis points")
    assert np.array_equal(lesson.w, portfolio.backtest(lesson.six, lesson.split, units, points / 10_000))


def test_days_are_turned_into_years():
    year = given("Over a year of {} independent")
    days, years = said("units {} days, which is {} years")
    assert days.value / year == years
    assert given("but {} days is a century") / year == pytest.approx(100, rel=0.02)


def test_the_softmax_survives_outputs_that_overflow():
    large, small = given(r"$\exp({})$ overflows, and $\exp({})$ rounds to zero")
    with np.errstate(over="ignore"):
        assert (np.exp(large), np.exp(small)) == (np.inf, 0)
    assert np.exp(costs.log_softmax([[large, large], [small, small]])) == pytest.approx(0.5)
