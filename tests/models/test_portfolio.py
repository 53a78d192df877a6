import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib.checks.compare import slopes
from course_lib.data import exchange_rates, market
from course_lib.models import portfolio, rnn
from course_lib.numerics.results import quietly
from tests.support import assert_trees_close, complex_step


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, shape)


def test_returns_by_hand():
    r = portfolio.returns([[0.5, -0.5], [0.25, 0.0]], [[0.02, 0.01], [-0.04, 0.03]], kappa=0.001)
    assert r == pytest.approx([0.01 - 0.005 - 0.001, -0.01 - 0.00075])


@given(st.integers(2, 30), st.integers(0, 999), st.sampled_from([1e-12, 1, 1e12]))
def test_the_sharpe_ratio_and_its_slope_in_any_units(T, seed, unit):
    r = 100 * noise(T, seed=seed)
    SR, slope = portfolio.sharpe(unit * r)
    assert pytest.approx(r.mean() / r.std(ddof=0)) == SR
    measured = complex_step(lambda r: r.mean() / np.mean((r - r.mean()) ** 2) ** 0.5, r)
    assert_trees_close(unit * slope, measured, 1e-7)


@pytest.mark.parametrize("kappa", [0, 0.003])
@pytest.mark.parametrize("N", [1, 3])
def test_the_cost_plugs_into_the_backward_pass(N, kappa):
    params, y = rnn.init(N, 3, N)._replace(a=np.full(N, 0.3)), noise(20, N)
    C, gradient = rnn.cost_and_gradient(params, portfolio.inputs(y), y, portfolio.sharpe_cost(kappa))

    def cost(params):
        r = portfolio.returns(portfolio.weights(params, y), y, kappa)
        return -r.mean() / r.std()

    assert pytest.approx(cost(params)) == C
    assert_trees_close(gradient, slopes(cost, params, 1e-6), 1e-7)


def test_weights_are_bounded_and_go_both_ways():
    params = rnn.init(3, 4, 3)
    w = portfolio.weights(params._replace(b=1000 * params.b), noise(50, 3))
    assert np.abs(w).sum(axis=1).max() <= 1
    assert w.min() < -0.3 and w.max() > 0.3


@given(st.integers(0, 59), st.integers(0, 99))
def test_no_weight_or_scaling_sees_the_future(day, seed):
    y, params = noise(60, 2, seed=seed), rnn.init(2, 3, 2, seed)
    altered = np.vstack([y[:day], 50 * noise(60 - day, 2, seed=seed + 1)])
    decisions = [portfolio.inputs, lambda y: portfolio.weights(params, y)]
    if day >= 30:  # training is part of the decision, and may read the days before the split
        decisions.append(lambda y: portfolio.backtest(y, 30, kappa=0.001, steps=3))
    for decide in decisions:
        changed = (decide(y) != decide(altered)).any(axis=1)
        assert not changed[: day + 1].any()
        assert day in (0, 59) or changed[day + 1 :].any()


def test_the_first_test_day_does_not_reach_the_training():
    y = noise(40, 2)
    altered = np.vstack([y[:30], -y[30:]])
    assert (portfolio.backtest(y, 30, steps=3)[:31] == portfolio.backtest(altered, 30, steps=3)[:31]).all()


@pytest.mark.parametrize("r", [[0, 0, 0], [0.1] * 7, [0.3], []])
def test_returns_with_no_variance_get_a_clear_error(r):
    for function in (portfolio.sharpe, portfolio.yearly):
        with pytest.raises(ValueError, match="no variance"):
            function(r)


def test_a_market_that_never_moves_gets_the_same_error():
    with pytest.raises(ValueError, match="no variance"):
        portfolio.backtest(np.zeros((20, 2)), 10)


def test_bad_arguments_are_named():
    y = noise(10, 2)
    for call, message in (
        (lambda: portfolio.returns(y, y[:, 0]), "y must have shape"),
        (lambda: portfolio.sharpe_cost(-1), "kappa"),
        (lambda: portfolio.backtest(y, 10), "split"),
        (lambda: portfolio.weights(rnn.init(2, 3, 1), y), "params"),
        (lambda: portfolio.yearly(y[:, 0], 0), "periods"),
        (lambda: market.simulate(10, best=9), "best"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_the_standard_error_matches_the_scatter_of_repeated_experiments():
    worlds = [market.simulate(2500, 3.9, seed) for seed in range(100)]
    for histories in (0.001 + noise(300, 2500), [portfolio.returns(m.forecast, m.y) for m in worlds]):
        sharpe, error = np.array([portfolio.yearly(r) for r in histories]).T
        assert error.mean() == pytest.approx(sharpe.std(), rel=0.25)
    assert sharpe.mean() == pytest.approx(3.9, abs=3 * sharpe.std() / 10)


def test_the_forecast_is_the_conditional_mean():
    y, _, forecast = market.simulate(30, best=3.9)
    # The covariance is v A^|s-t| + R δ. The first update gives v / (v + R); dense conditioning must give the rest.
    A, lags = market.PERSISTENCE, np.abs(np.subtract.outer(range(30), range(30)))
    share = (forecast[1] / (A * y[0])).item()
    K = share * A**lags + (1 - share) * np.eye(30)
    dense = [K[t, :t] @ np.linalg.solve(K[:t, :t], y[:t]) for t in range(1, 30)]
    np.testing.assert_allclose(forecast[1:], dense, atol=1e-14)
    long = market.simulate(100_000, best=3.9)
    assert long.signal.var() / long.y.var() == pytest.approx(share, rel=0.05)


def test_a_currency_gains_when_a_euro_buys_less_of_it():
    growth = (1 + market.currency_returns()).prod()
    np.testing.assert_allclose(growth, exchange_rates().iloc[0] / exchange_rates().iloc[-1])


def test_a_fit_finds_a_strong_signal_despite_dear_trading():
    y = market.simulate(12_000, best=3.9).y
    for w in (portfolio.fit(y[:6000], kappa=0.01).weights(y), portfolio.backtest(y, 6000, kappa=0.01)):
        assert portfolio.yearly(portfolio.returns(w, y, 0.01)[6000:]).sharpe > 1.5


@pytest.mark.parametrize("seeds", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_a_fit_to_noise_claims_no_skill(seeds):
    with quietly():
        fits = [
            portfolio.fit(np.random.default_rng(k).normal(0, 0.01, (1000, 2)), seed=k) for k in range(seeds)
        ]
    assert np.mean(["no evidence of skill" in fit.message for fit in fits]) >= 0.9


def test_dates_are_put_in_order_and_a_missing_day_earns_nothing():
    y = market.currency_returns().iloc[:60, :2].copy()
    y.iloc[7] = np.nan
    w = portfolio.backtest(y[::-1], 30, steps=5)
    np.testing.assert_array_equal(w, portfolio.backtest(y.to_numpy(), 30, steps=5))
    np.testing.assert_array_equal(portfolio.returns(w, y[::-1]), np.nansum(w * y.to_numpy(), axis=1))


def test_assets_are_matched_by_name_and_days_must_be_the_same():
    y = market.currency_returns().iloc[:60, :3]
    other = y.columns[[1, 2, 0]]
    w = np.sign(y.shift(1)).fillna(0)
    np.testing.assert_allclose(portfolio.returns(w[other], y), (w * y).sum(axis=1))
    with pytest.raises(ValueError, match=f"Only one of w and y has the date {y.index[0]}"):
        portfolio.returns(w[1:], y[:-1])
    with quietly():
        fit = portfolio.fit(y, max_iter=5)
    np.testing.assert_array_equal(fit.weights(y[other]), fit.weights(y)[:, [1, 2, 0]])
