"""The batched nonlinear filter against filters that take one reading at a time."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from course_lib.data.systems import lorenz
from course_lib.models import sde
from course_lib.models.extended_filter import System, track
from course_lib.numerics.optimise import Diverged


def sequential(rates, m, P, R, t, y):
    """Means after each reading of the whole state, with SciPy's solver for (dm/dt, dP/dt) = rates(t, m, P)."""
    d, means = len(m), []
    for before, now, reading in zip(np.r_[0, t], t, y):
        if now > before:
            flat = solve_ivp(
                lambda s, v: np.concatenate([np.ravel(r) for r in rates(s, v[:d], v[d:].reshape(d, d))]),
                (before, now),
                np.r_[m, P.ravel()],
                rtol=1e-9,
                atol=1e-11,
            ).y[:, -1]
            m, P = flat[:d], flat[d:].reshape(d, d)
        K = P @ np.linalg.inv(P + R * np.eye(d))
        m, P = m + K @ (reading - m), P - K @ P
        means.append(m)
    return np.array(means)


def lorenz_tangent(t, m, P):
    J = np.array([[-10, 10, 0], [28 - m[2], -1, -m[0]], [m[1], m[0], -8 / 3]])
    return lorenz(m), J @ P + P @ J.T + 0.1 * np.eye(3)


@pytest.mark.parametrize("draws", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_on_chaos_it_is_the_sequential_filter_and_its_smoother_is_honest(draws):
    rng, t, m0 = np.random.default_rng(0), np.linspace(0, 4, 41), np.array([-8.0, 7, 27])
    starts = m0 + rng.normal(size=(draws, 3))
    paths = sde.simulate(lorenz, lambda t, x: 0.1**0.5, starts, t, draws, substeps=1000, x0_per_path=True)
    misses, held = [], []
    for x in paths.transpose(1, 0, 2):
        y = x + rng.normal(size=x.shape)
        expected = sequential(lorenz_tangent, m0, np.eye(3), 1, t, y)
        np.testing.assert_allclose(
            sde.extended_filter(lorenz, 0.1**0.5, 1, m0, 1, t, y).mean, expected, atol=1e-4
        )
        found = track(System(lorenz, lambda t, x: 0.1**0.5, 1), m0, 1, t, y)
        misses.append([np.mean((m - x) ** 2) for m in (expected, found.filtered.mean, found.smoothed.mean)])
        held.append(np.abs(found.smoothed.mean - x) < 1.96 * found.smoothed.std)
    tangent, averaged, smoothed = np.sqrt(np.mean(misses, axis=0))
    assert averaged < 1.02 * tangent and smoothed < 0.7 * tangent
    assert 0.85 < np.mean(held) < 0.99


def test_the_tangent_filter_gives_a_forced_drift_one_time_a_call():
    def drift(t, x):
        return -(x**3) + (1.0 if t else 0.0) * np.sin(3 * float(t))

    t, y = np.arange(1, 7) / 2, np.random.default_rng(0).normal(size=(6, 1))
    expected = sequential(lambda t, m, P: (drift(t, m), 1 - 6 * m * m * P), np.ones(1), np.eye(1), 0.5, t, y)
    np.testing.assert_allclose(sde.extended_filter(drift, 1, 0.5, 1, 1, t, y).mean, expected, atol=1e-5)


def test_noise_that_depends_on_the_state_has_its_exact_moments():
    t = np.array([0.5, 3.0])
    growth = track(
        System(lambda t, x: 0.1 * x, lambda t, x: 0.4 * x, 1), 2, 0, t, [np.nan] * 2, t0=0
    ).filtered
    np.testing.assert_allclose(growth.mean[:, 0], 2 * np.exp(0.1 * t), rtol=1e-4)
    np.testing.assert_allclose(growth.covs.ravel(), 4 * np.exp(0.2 * t) * np.expm1(0.16 * t), rtol=1e-3)
    # This belief is so wide that the square root fails on its lower side.
    rate = track(System(lambda t, x: 0.3 - x, lambda t, x: np.sqrt(x), 1), 0.3, 0, [20], [np.nan], t0=0)
    assert rate.filtered.covs.item() == pytest.approx(0.15, rel=1e-2)


@pytest.mark.parametrize("d", [2, 10])
def test_a_linear_model_is_smoothed_exactly_at_any_times(d):
    rng = np.random.default_rng(d)
    G, L, B = np.eye(d) + rng.normal(size=(d, d)) / d, rng.normal(size=(d, 2)), rng.normal(size=(2, d))
    R, m0 = np.array([[0.2, 0.1], [0.1, 0.3]]), rng.normal(size=d)
    t, y, at = np.array([0.5, 0.6, 0.6, 2, 9]), rng.normal(size=(5, 2)), np.array([12, 0, 0.6, 1, 4])
    y[3], y[1, 0] = np.nan, np.nan
    system = System(lambda t, x: 1 - x @ G.T, lambda t, x: L, R, lambda x: x @ B.T)
    model = sde.Model(G, 1, L, B, R, m0, 1)
    found = track(system, m0, 1, t, y, t0=0, at=at)
    for ours, exact in ((found.smoothed, sde.smooth), (found.filtered, sde.filter)):
        np.testing.assert_allclose(ours.mean, exact(model, t, y, at).mean, atol=2e-3)
        np.testing.assert_allclose(ours.covs, exact(model, t, y, at).covs, atol=5e-3)
    assert found.loglik == pytest.approx(sde.filter(model, t, y).loglik, abs=2e-3)
    assert np.array_equal(np.isnan(found.errors), np.isnan(y))


def test_hidden_chaos_is_followed_from_a_cold_start():
    t, m0 = np.arange(300) / 20, np.array([-8.0, 7, 27])
    x = sde.simulate(lorenz, lambda t, x: 1, m0, t, substeps=200)[:, 0]
    y = x[:, 0] + np.random.default_rng(1).normal(size=300)
    found = track(System(lorenz, lambda t, x: 1, 1, lambda x: x[:, 0]), m0, 4, t, y)
    assert np.std(found.smoothed.mean - x) < 1 and np.std(found.errors) == pytest.approx(1, abs=0.15)


def test_across_a_long_gap_a_product_of_two_coordinates_is_averaged_exactly():
    def drift(t, x):  # with u at rest, v decays at the rate E[u²] = 1.25
        return np.stack([0 * t, -(x[:, 0] ** 2) * x[:, 1]], axis=-1)

    found = track(System(drift, lambda t, x: 0, 1), [0.5, 0], 1, [0.1], [[np.nan] * 2], t0=0)
    assert found.filtered.std[0, 1] == pytest.approx(np.exp(-0.125), rel=1e-4)


def test_leaving_the_drifts_domain_is_an_error_that_names_the_time():
    with pytest.raises(Diverged, match=r"beyond t = (1|0\.99)"):
        track(System(lambda t, x: -1 + 0 * np.log(x), lambda t, x: 0, 1), 1, 0, [2], [0], t0=0)
