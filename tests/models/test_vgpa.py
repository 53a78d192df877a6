import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from course_lib.checks.compare import slopes
from course_lib.data import double_well, systems
from course_lib.models import grid_smoother, hmm, vgpa
from course_lib.numerics.cubature import fifth_degree, gauss_hermite
from course_lib.numerics.results import FitWarning, quietly

WELL = vgpa.Model(double_well.drift, 0.8, 0.04, 0.0, 1.0)
T, Y = double_well.readings()


def fit(model=WELL, t=T, y=Y, **options):
    with quietly():  # many of these readings are made up
        return vgpa.fit(model, t, y, **options)


def test_cubature_is_exact_up_to_its_degree():
    points, weights = rule = gauss_hermite(2)
    assert weights @ (points[:, 0] ** 8 * points[:, 1] ** 4) == pytest.approx(105 * 3)
    P = np.array([[2.0, 1.0], [1.0, 3.0]])
    np.testing.assert_allclose(np.cov(rule.around(np.ones(2), P).T, aweights=weights, ddof=0), P)
    with pytest.raises(ValueError, match="order"):
        gauss_hermite(10)


@given(st.integers(1, 10), st.integers(0, 999))
def test_the_sparse_rule_has_a_gaussians_moments_up_to_the_fifth(d, seed):
    (points, weights), a = fifth_degree(d), np.random.default_rng(seed).normal(size=d)
    along = points @ a / np.linalg.norm(a)
    np.testing.assert_allclose([weights @ along**k for k in range(6)], [1, 0, 1, 0, 3, 0], atol=1e-10)


def dense_chain(q, F, model, t, y):
    """log p(y) and the posterior mean for the Euler chain of a linear drift, from one big Gaussian."""
    d, K = len(F), len(q.t)
    maps, mean, shocks = np.eye(K * d).reshape(K, d, -1), np.zeros((K, d)), np.zeros((K, d, K, d))
    mean[0], shocks[0, :, 0] = model.mu0, model.Sigma0
    for k, dt in enumerate(np.diff(q.t), 1):
        A = np.eye(d) + dt * F
        maps[k], mean[k], shocks[k, :, k] = maps[k] + A @ maps[k - 1], A @ mean[k - 1], dt * model.D
    cov = maps.reshape(K * d, -1) @ shocks.reshape(K * d, -1) @ maps.reshape(K * d, -1).T
    seen = ~np.isnan(y.ravel())
    B = np.kron(np.eye(K)[np.abs(q.t - t[:, None]).argmin(1)], model.B)[seen]
    V = B @ cov @ B.T + np.kron(np.eye(len(t)), model.R)[np.ix_(seen, seen)]
    miss = y.ravel()[seen] - B @ mean.ravel()
    return multivariate_normal(cov=V).logpdf(miss), mean + (cov @ B.T @ np.linalg.solve(V, miss)).reshape(
        K, d
    )


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_linear_drifts_with_unsorted_repeated_and_missing_readings(seed, d):
    rng = np.random.default_rng(seed)
    D, Sigma0, R = (
        root @ root.T + np.eye(len(root)) for root in (rng.normal(size=(n, n)) for n in (d, d, 2))
    )
    F, t, y = rng.normal(size=(d, d)), np.array([1.0, 0.3, 0.3, 0.0, 0.71]), rng.normal(size=(5, 2))
    y[0, 1] = y[4] = np.nan
    model = vgpa.Model(lambda x: x @ F.T, D, R, rng.normal(size=d), Sigma0, rng.normal(size=(2, d)))
    states = list(vgpa.sweeps(model, t, y, dt=0.05, guess="prior"))
    loglik, mean = dense_chain(states[-1], F, model, t, y)
    np.testing.assert_allclose(states[1].m, mean, atol=1e-8)  # one sweep is enough
    np.testing.assert_allclose(next(vgpa.sweeps(model, t, y, dt=0.05)).m, mean, atol=1e-8)
    assert states[-1].converged
    assert states[-1].cost >= -loglik


def test_multipliers_are_the_slopes_of_the_cost():
    D, (points, weights) = np.array([[0.5, 0.2], [0.2, 0.4]]), gauss_hermite(2)
    model = vgpa.Model(systems.van_der_pol, D, 0.3, [0.5, 0], 0.5, [[1, 0.5]])
    q = list(vgpa.sweeps(model, [0, 0.4], [1, -1], dt=0.1, max_iter=1))[-1]

    def cost(start):
        m, P = start[0], (start[1] + start[1].T) / 2
        total = 0
        for k in range(5):
            if k in (0, 4):
                b = np.array([1, 0.5])
                total += ((1 - k / 2 - b @ m) ** 2 + b @ P @ b) / 0.6
            if k < 4:
                x, A = m + points @ np.linalg.cholesky(P).T, np.eye(2) - 0.1 * q.G[k]
                r = systems.van_der_pol(x) + x @ q.G[k].T - q.u[k]
                total += 0.05 * weights @ (r @ np.linalg.inv(D) * r).sum(1)
                m, P = A @ m + 0.1 * q.u[k], A @ P @ A.T + 0.1 * D
        return total

    for got, measured in zip((q.lam[0], q.Psi[0]), slopes(cost, (q.m[0], q.P[0]))):
        np.testing.assert_allclose(got, measured, atol=1e-6)


@pytest.mark.parametrize("R", [0.04, 1, 4])
def test_the_cost_never_rises(R):
    costs = [q.cost for q in vgpa.sweeps(WELL._replace(R=R), T, Y, dt=0.02, order=5)]
    assert (np.diff(costs) <= 0).all()


@pytest.mark.parametrize(("drift", "x0"), [(systems.van_der_pol, [0.5, 0]), (systems.pendulum, [2.8, 0])])
def test_defaults_recover_a_hidden_speed_across_a_gap(drift, x0):
    t, x, y = systems.observe(drift, x0, np.linspace(0, 20, 41), 0.1, seed=3)
    y[15:22] = np.nan
    q = fit(vgpa.Model(drift, 0.01, 0.01, [0, 0], 4, [1, 0]), t, y[:, 0])
    at = np.searchsorted(q.t, t - 1e-9)
    assert q.converged
    assert np.sqrt(np.mean((q.m[at] - x) ** 2)) < 0.1
    assert np.mean(abs(q.m[at] - x) < 2 * q.std[at]) > 0.9


def test_the_posterior_follows_a_chaotic_path_in_three_dimensions():
    t, x, y = systems.observe(systems.lorenz, [-8, 7, 27], np.linspace(0, 2, 21), 1.0)
    q = fit(vgpa.Model(systems.lorenz, 4, 1, [0, 0, 25], 100), t, y)
    assert q.converged
    assert np.sqrt(np.mean((q.m[np.searchsorted(q.t, t - 1e-9)] - x) ** 2)) < 0.6


@pytest.mark.parametrize("drift", [lambda x: np.sin(3 * x), lambda x: -np.tanh(5 * x), lambda x: -np.sign(x)])
def test_drifts_that_are_no_polynomials(drift):
    model = vgpa.Model(drift, 1, 0.1, 0, 1)
    q, exact = fit(model, T, Y), grid_smoother.smooth(model, T, Y, np.linspace(-4, 4, 201))
    assert q.converged
    assert 0 < q.cost + exact.loglik < 3
    assert np.sqrt(np.mean((q.state(exact.t).mean[:, 0] - exact.mean) ** 2)) < 0.05


def test_units_do_not_matter():
    a, c = 1e-6, 1e3  # of the state, and of time
    scaled = vgpa.Model(lambda x: a / c * double_well.drift(x / a), 0.8 * a * a / c, 0.04 * a * a, 0, a * a)
    np.testing.assert_allclose(fit(scaled, c * T, a * Y).m / a, fit().m, atol=1e-6)


def test_one_reading_is_enough_and_inputs_are_left_alone():
    def in_place(x):
        x *= -1
        return x

    y = pd.Series([1.0], index=[2])
    q = fit(vgpa.Model(in_place, 2, 1, 0, 1), y.index, y, start=0)
    assert (q.m[-1, 0], q.P[-1, 0, 0]) == pytest.approx((0.5, 0.5), abs=0.005)
    assert y.tolist() == [1.0]


def test_paths_have_the_moments_of_q():
    model = vgpa.Model(systems.van_der_pol, [[0.5, 0.3], [0.3, 0.4]], 0.1, [1, 0], 0.2)
    q = fit(model, [0, 1], [[1, 0], [0, -1]], dt=0.05)
    paths = vgpa.sample(q, 20_000)
    np.testing.assert_allclose(paths.mean(1), q.m, atol=0.015)
    np.testing.assert_allclose([np.cov(x.T) for x in paths], q.P, atol=0.008)


def test_failure_to_converge_is_reported():
    with pytest.warns(FitWarning, match="still falling after 2 sweeps"):
        assert not vgpa.fit(WELL, T, Y, max_iter=2).converged


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"D": 0}, {}, "D must be invertible"),
        ({"R": -1}, {}, "R must be a covariance"),
        ({"mu0": [0] * 11, "B": np.ones(11)}, {}, "at most 10"),
        ({"B": [1, 0]}, {}, "B must have"),
        ({"drift": lambda t, x: np.sin(t) - x}, {}, r"t\[:, None\]"),
        ({"drift": lambda x: x[:, 1]}, {}, "drift must take"),
        ({"drift": lambda x: x.T}, {}, "drift must return"),
        ({"drift": np.log}, {}, "must be finite"),
        ({"B": 1, "observe": np.exp}, {}, "not as both"),
        ({}, {"guess": "zero"}, "guess must be"),
        ({}, {"t": [1, 1], "y": [0, 0]}, "spans no time"),
        ({}, {"t": [], "y": []}, "y is empty"),
        ({}, {"y": Y[1:]}, "one row for each"),
        ({}, {"start": 1}, "start must not"),
        ({}, {"dt": 1e-9}, "max_steps"),
    ],
)
def test_bad_input_is_named(changes, options, message):
    with pytest.raises(ValueError, match=message):
        fit(WELL._replace(**changes), **options)


def test_the_grid_smoother_is_the_hidden_markov_model():
    x, dt = np.linspace(-2.5, 2.5, 51), 0.05
    exact = grid_smoother.smooth(WELL._replace(Sigma0=0.1), [0.5, 0.2, 0.5], [1, -0.5, 0.8], x, dt, start=0)
    moves = np.exp(-((x - (x + dt * double_well.drift(x))[:, None]) ** 2) / (2 * 0.8 * dt))
    first, evidence = np.exp(-(x**2) / 0.2), np.zeros((11, 51))
    for k, y in ((10, 1), (4, -0.5), (10, 0.8)):
        evidence[k] += multivariate_normal(y, 0.04).logpdf(x)
    beliefs = hmm.forward_backward(hmm.Model(first / first.sum(), moves / moves.sum(1)[:, None]), evidence)
    np.testing.assert_allclose(0.1 * exact.density, beliefs.smoothed, atol=1e-8)
    assert exact.loglik == pytest.approx(beliefs.loglik)


def test_the_grid_smoother_at_uneven_times():
    model = vgpa.Model(lambda x: -x, np.eye(1), 0.2 * np.eye(1), 0, 1, np.eye(1))
    t, y = np.array([0.77, 0.1, 1.5, 1.0]), np.array([1, 0, -1, np.nan])
    exact = grid_smoother.smooth(model, t, y, np.linspace(-6, 6, 121), dt=0.1)
    loglik, mean = dense_chain(exact, -np.eye(1), model, t, y)
    assert exact.loglik == pytest.approx(loglik)
    np.testing.assert_allclose(exact.mean, mean[:, 0], atol=1e-7)


@pytest.mark.parametrize(
    ("states", "message"),
    [(np.linspace(-3, 3, 11), "apart"), (np.linspace(-1, 1, 101), "cover"), ([0, 1, 3], "evenly")],
)
def test_the_grid_smoother_refuses_a_poor_grid(states, message):
    with pytest.raises(ValueError, match=message):
        grid_smoother.smooth(WELL, T, Y, states)
