"""Linear SDEs against matrix exponentials, quadrature and dense Gaussian conditioning."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from course_lib.models import gaussian_process, linear_sde, ornstein_uhlenbeck, sde
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.results import FitWarning

seeds = st.integers(0, 10_000)


def random_model(rng, n=3, d=2):
    root = rng.normal(size=(n, n))
    G, L, B = rng.normal(size=(n, n)) / 2 + np.eye(n) / 2, rng.normal(size=(n, 2)), rng.normal(size=(d, n))
    return sde.Model(G, rng.normal(size=n), L, B, 0.3 * np.eye(d) + 0.1, rng.normal(size=n), root @ root.T)


def by_quadrature(model, dt):
    nodes, weights = np.polynomial.legendre.leggauss(20)
    decays, weights = expm(-model.G * (nodes[:, None, None] + 1) * dt / 2), weights * dt / 2
    spreads = decays @ model.L @ model.L.T @ decays.mT
    return expm(-model.G * dt), weights @ (decays @ model.u), np.tensordot(weights, spreads, 1)


def dense_posterior(model, t, y, at):
    times, n = np.concatenate([t, at]), len(model.m0)
    steps = [by_quadrature(model, time) for time in times]
    mean = np.concatenate([A @ model.m0 + c for A, c, _ in steps])
    P = [A @ model.P0 @ A.T + Q for A, _, Q in steps]

    def cov(i, j):
        return expm(-model.G * (times[i] - times[j])) @ P[j] if times[i] >= times[j] else cov(j, i).T

    K = np.block([[cov(i, j) for j in range(len(times))] for i in range(len(times))])
    seen = ~np.isnan(y.ravel())
    B = np.kron(np.eye(len(t), len(times)), model.B)[seen]
    V, v = B @ K @ B.T + np.kron(np.eye(len(t)), model.R)[seen][:, seen], y.ravel()[seen] - B @ mean
    gain = np.linalg.solve(V, B @ K).T
    covs = np.einsum("iaib->iab", (K - gain @ B @ K).reshape(len(times), n, len(times), n))
    loglik = -0.5 * (v @ np.linalg.solve(V, v) + np.linalg.slogdet(2 * np.pi * V)[1])
    return (mean + gain @ v).reshape(-1, n)[len(t) :], covs[len(t) :], loglik


@given(seeds, st.floats(0, 3))
def test_the_exact_step_equals_its_integrals(seed, dt):
    model = random_model(np.random.default_rng(seed))
    for got, expected in zip(sde.discretise(*model[:3], dt), by_quadrature(model, dt)):
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-11)


def test_the_exact_step_survives_extreme_gaps_and_a_singular_drift():
    dt, rates = np.array([1e6, 0, 1e-12, 1.0]), np.array([1e5, 1e-5])
    A, c, Q = sde.discretise(np.diag(rates), 1, 2, dt)
    decay = np.outer(dt, rates)
    np.testing.assert_allclose(A.diagonal(0, 1, 2), np.exp(-decay), atol=1e-14)
    np.testing.assert_allclose(c, -np.expm1(-decay) / rates, rtol=1e-12)
    np.testing.assert_allclose(Q.diagonal(0, 1, 2), -2 * np.expm1(-2 * decay) / rates, rtol=1e-12)
    for h in dt:
        Q = sde.discretise([[0, -1], [0, 0]], 0, [0, 1], h).Q
        np.testing.assert_allclose(Q, [[h**3 / 3, h**2 / 2], [h**2 / 2, h]], rtol=1e-12)
    np.testing.assert_allclose(np.ravel(sde.discretise(0, 0, 3, [0.1, 7]).Q), [0.9, 63])


def test_moments_with_constant_and_changing_coefficients():
    G, u, L, _, _, m0, P0, _ = random_model(np.random.default_rng(0))
    t = np.array([1, 1.2, 1.2, 2])
    # Running the clock at speed 2t is the constant model at time t².
    changing = sde.moments(lambda t: 2 * t * G, lambda t: 2 * t * u, lambda t: np.sqrt(2 * t) * L, m0, P0, t)
    for got, expected in zip(changing, sde.moments(G, u, L, m0, P0, t**2)):
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-7)


def test_a_blow_up_names_its_time():
    with pytest.raises(Diverged, match="t = 500"):
        sde.moments(-1, 0, 1, 0, 1, [0, 100, 500, 900])
    with pytest.raises(Diverged, match=r"t = (1|0\.99)"):
        sde.extended_filter(lambda t, x: x * x, 0.1, 1, 1, 0.1, [2], [0])


@given(seeds)
def test_the_smoother_and_filter_equal_dense_conditioning(seed):
    rng = np.random.default_rng(seed)
    model, t, y = random_model(rng), np.sort(rng.uniform(0, 2, 4)), rng.normal(size=(4, 2))
    t[2], y[0, 1] = t[1], np.nan
    at = np.array([2.5, t[1], 0.0, rng.uniform(0, 2)])
    for got, expected in zip(sde.smooth(model, t, y, at), dense_posterior(model, t, y, at)):
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-7)
    filtered, expected = sde.filter(model, t, y, at), dense_posterior(model, t[:3], y[:3], at[1:2])
    np.testing.assert_allclose(filtered.means[1], expected[0][0], atol=1e-7)
    np.testing.assert_allclose(filtered.covs[1], expected[1][0], atol=1e-7)


def test_one_observation_and_none():
    model = sde.matern(0.5, 1, R=1)
    np.testing.assert_allclose(sde.smooth(model, [3], [2]).means, [[1]])
    assert sde.smooth(model, [3], [np.nan]).covs.item() == pytest.approx(1)


@given(st.sampled_from([0.5, 1.5, 2.5]), st.floats(-6, 6), st.floats(-6, 6), seeds)
def test_matern_models_equal_their_kernels_in_any_units(nu, log_length, log_std, seed):
    rng, length, std = np.random.default_rng(seed), 10**log_length, 10**log_std
    t, y, at = np.sort(rng.uniform(-4, 4, 12)) * length, rng.normal(size=12) * std, np.arange(-6, 7) * length
    got = sde.smooth(sde.matern(nu, length, std, R=0.1 * std**2), t, y, at)
    expected = gaussian_process.regress(
        gaussian_process.matern_kernel(nu, length, std), t, y, 0.1 * std**2, at
    )
    np.testing.assert_allclose(got.means[:, 0], expected.mean, atol=1e-8 * std)
    np.testing.assert_allclose(got.covs[:, 0, 0], expected.variance, rtol=1e-8)
    assert got.loglik == pytest.approx(expected.loglik)


def test_the_extended_filter_is_exact_for_a_linear_model():
    rng = np.random.default_rng(1)
    G, u, L, B, R, m0, P0, _ = model = random_model(rng)
    t, y = [0, 0.3, 0.5, 1.4, 1.4, 2], rng.normal(size=(6, 2))
    y[1], y[3, 0], y[5] = np.nan, np.nan, np.nan
    got = sde.extended_filter(lambda t, x: u - x @ G.T, L, R, m0, P0, t, y, observe=lambda x: x @ B.T)
    for ours, exact in zip(got, sde.filter(model, t, y)):
        np.testing.assert_allclose(ours, exact, rtol=1e-5, atol=1e-6)


def test_the_extended_filter_linearises_at_the_predicted_mean():
    # dm/dt = −m² from 1 gives m(1) = 1/2, and without noise P(1) = P0 m(1)⁴.
    got = sde.extended_filter(lambda t, x: -x * x, 0, 0.1, 1, 1.6, [1], [0.3], observe=lambda x: x**3)
    P, B = 0.1, 0.75
    K = P * B / (B * P * B + 0.1)
    np.testing.assert_allclose(
        [got.means.item(), got.covs.item()], [0.5 + K * 0.175, P - K * B * P], rtol=1e-5
    )


@pytest.mark.parametrize(("unit", "zero", "second"), [(1e-9, 0, 1e4), (1e6, 0, 1e-5), (1, 1e4, 1)])
def test_the_extended_filter_does_not_mind_the_units(unit, zero, second):
    def well(t, x):
        return 4 * x * (1 - x * x)

    def moved(t, x):
        return unit / second * well(t, (x - zero) / unit)

    t, y = np.array([0.3, 0.5, 1.5]), np.array([0.4, 1.1, 0.8])
    plain = sde.extended_filter(well, 1, 0.1, 0, 1, t, y)
    got = sde.extended_filter(
        moved, unit / second**0.5, 0.1 * unit**2, zero, unit**2, second * t, zero + unit * y
    )
    np.testing.assert_allclose((got.means - zero) / unit, plain.means, atol=1e-5)
    np.testing.assert_allclose(got.covs / unit**2, plain.covs, rtol=1e-4)


def test_the_ou_fit_at_uneven_times_is_a_maximum_of_the_filters_likelihood():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 60, 150))
    x = sde.simulate(lambda t, x: 2 - x, lambda t, x: 0.5, 2, t, substeps=10)[:, 0]
    x[5] = np.nan
    fit = sde.fit_ou(t, x, stationary=True)

    def loglik(rate, mean, sigma):
        return sde.filter(linear_sde.stationary(rate, rate * mean, sigma, B=1, R=0), t, x).loglik

    best = np.array([fit.rate, fit.mean, fit.sigma])
    assert loglik(*best) == pytest.approx(fit.loglik) and fit.converged and fit.check.passed
    assert all(loglik(*(best + nudge)) < fit.loglik for nudge in 1e-3 * np.vstack([np.eye(3), -np.eye(3)]))
    other = sde.fit_ou(t * 1e4, x * 1e-6, stationary=True)
    np.testing.assert_allclose([other.rate, other.mean, other.sigma], best * [1e-4, 1e-6, 1e-8], rtol=1e-5)


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("seed", range(20, 24))
def test_the_ou_fit_notices_sensor_noise(seed, stationary):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 300, 600))
    x = np.linalg.cholesky(np.exp(-0.3 * abs(t - t[:, None]))) @ rng.normal(size=600)
    assert sde.fit_ou(t, x, stationary=stationary).check.passed
    with pytest.warns(FitWarning, match=r"sensor noise of about 0\.[12].*sde.fit"):
        sde.fit_ou(t, x + 0.15 * rng.normal(size=600), stationary=stationary)


def test_the_ou_likelihood_with_sensor_noise_is_the_filters():
    rng = np.random.default_rng(0)
    t, y = np.sort(rng.uniform(0, 9, 20)), rng.normal(size=20)
    mean, sigma, loglik, _ = ornstein_uhlenbeck._best_at(0.7, np.diff(t), y, True, 0.2)
    model = linear_sde.stationary(0.7, 0.7 * mean, sigma, B=1, R=0.2 * sigma**2)
    assert loglik == pytest.approx(sde.filter(model, t, y).loglik)


def test_dates_newest_first_and_a_table_of_one_column_give_what_days_give():
    rng = np.random.default_rng(0)
    days = np.r_[0, rng.integers(1, 4, 59).cumsum()]
    y = sde.simulate(lambda t, x: -0.2 * x, lambda t, x: 1, 0, days, substeps=10)[:, 0]
    table = pd.DataFrame({"y": y}, pd.Timestamp("2020-02-01") + pd.to_timedelta(days, "D"))[::-1]
    model, k = sde.matern(1.5, 5, R=0.1), gaussian_process.matern_kernel(1.5, 5)
    dated = sde.smooth(model, table.index, table)
    np.testing.assert_allclose(dated.mean[::-1], sde.smooth(model, days, y).mean)
    dense = gaussian_process.regress(k, table.index, table, 0.1, table.index)
    np.testing.assert_allclose([dense.mean, dense.std], [dated.mean[:, 0], dated.std[:, 0]], atol=1e-9)
    assert sde.smooth(model, table.index, table, at=["2020-02-01"]).mean[0] == pytest.approx(dated.mean[-1])
    assert sde.fit_ou(table.index, table).rate == pytest.approx(sde.fit_ou(days, y).rate)
    tracked = sde.extended_filter(lambda t, x: -0.2 * x, 1, 0.1, 0, 1, table.index, table)
    exact = sde.filter(sde.Model(0.2, 0, 1, 1, 0.1, 0, 1), days, y)
    np.testing.assert_allclose(tracked.mean[::-1], exact.mean, atol=1e-5)


OU = sde.Model(1, 0, 1, 1, 0.1, 0, 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sde.smooth(OU, [0, 2, 1], [0, 0, 0]), "t must not decrease"),
        (lambda: sde.smooth(OU, [0, 1], [0]), "y must have one row"),
        (lambda: sde.smooth(OU, [0], [0], at=[-1]), "t0"),
        (lambda: sde.smooth(OU._replace(P0=-1), [0], [0]), "P0"),
        (lambda: sde.smooth(OU._replace(R=-1), [0], [0]), "R"),
        (lambda: sde.smooth(OU._replace(L=np.eye(2)), [0], [0]), "L must"),
        (lambda: sde.discretise(1, 0, 1, -0.1), "dt"),
        (lambda: sde.matern(1, 1), "nu"),
        (lambda: linear_sde.stationary(0, 0, 1, 1, 1), "G must"),
        (lambda: gaussian_process.regress(np.multiply.outer, [1, 2], [1, 2], 1, [1]), "entry by entry"),
        (lambda: sde.fit_ou(range(3), [1, 2, 1]), "too few"),
        (lambda: sde.fit_ou(range(5), [1] * 5), "constant"),
        (lambda: sde.fit_ou(range(9), 2.0 ** np.arange(9)), "no pull"),
        (lambda: sde.fit_ou(range(8), [1, -1, 2, -1, 1, -2, 1, 0]), "no memory"),
        (lambda: gaussian_process.regress(np.minimum, np.ones(10**6), np.ones(10**6), 1, [0]), "memory"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
