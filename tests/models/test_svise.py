"""Lesson 14's library: the bound against its definition, the slopes, and awkward records."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_continuous_lyapunov

from course_lib.checks.compare import slopes
from course_lib.data import systems
from course_lib.models import dictionary, linear_sde, svise, svise_linear
from course_lib.models.svise.cost import Params, bound
from course_lib.models.svise.problem import prepare
from course_lib.models.svise.slopes import quadratic
from course_lib.numerics import bordered

CUBIC = dictionary.polynomials("x y", 3)
x_, y_ = CUBIC.symbols
VAN_DER_POL = CUBIC.coefficients(y_, y_ - x_ - x_**2 * y_)
t, truth, y = systems.observe(systems.van_der_pol, [0.5, 0], np.linspace(0, 20, 100), 0.1)


def fit(*args, **options):
    return svise.fit(*args, progress=False, **options)


def assert_van_der_pol(found, tolerance=0.15):
    assert found.converged
    np.testing.assert_array_equal(found.theta != 0, VAN_DER_POL != 0)
    np.testing.assert_allclose(found.theta, VAN_DER_POL, atol=tolerance)


@pytest.fixture(scope="module")
def plain():
    return fit(t, y, 0.1)


def covariance(rng, d):
    root = rng.normal(size=(d, d))
    return root @ root.T + 0.3 * np.eye(d)


def test_the_gradient_is_that_of_the_cost():
    rng = np.random.default_rng(0)
    times, readings = np.r_[np.linspace(0, 1, 9), 5, 5.2], rng.normal(size=(11, 3))
    readings[2, 1] = np.nan
    xi = dictionary.of("x y", [1, x_, x_ * y_, sp.sin(y_)])
    problem = prepare(times, readings, [0.5, 1, 2], xi, rng.normal(size=(3, 2)), intervals=3, max_gap=1)
    kept = np.array([[1, 0, 1, 1], [0, 1, 1, 1]], dtype=bool)
    path = 0.3 * rng.normal(size=(problem.seen.size, 4))
    params = Params(path, rng.normal(size=2), kept * rng.normal(size=(2, 4)), rng.uniform(1, 2, (2, 4)), kept)
    measured = slopes(lambda p: bound(problem, Params(p[0], p[1], p[2] * kept, *params[3:])).cost, params[:3])
    expected = np.r_[measured[0].ravel(), measured[1], measured[2][kept]]
    np.testing.assert_allclose(
        quadratic(problem, params, bound(problem, params)).gradient, expected, atol=1e-6
    )


def test_the_cost_bounds_the_exact_evidence_closely():
    """With the one term 1, the model is Brownian motion with a Gaussian slope, and y is Gaussian."""
    rng = np.random.default_rng(0)
    times = np.arange(12.0)
    readings = 2 * times + rng.normal(size=12).cumsum() + 0.5 * rng.normal(size=12)
    found = fit(times, readings, 0.5, dictionary.of("x", [1]), intervals=220)
    prior = (found.theta**2 + found.q_std**2).item()
    K = readings.var() + 0.25 + prior * np.outer(times, times) + found.D * np.minimum.outer(times, times)
    K, miss = K + 0.25 * np.eye(12), readings - readings.mean()
    exact = (miss @ np.linalg.solve(K, miss) + np.linalg.slogdet(2 * np.pi * K)[1]) / 2
    assert 0 < found.cost - exact < 0.5


@given(st.integers(1, 6), st.integers(1, 3), st.integers(1, 3))
def test_the_bordered_solver_is_a_dense_solve(intervals, n, extra):
    rng = np.random.default_rng(intervals)
    blocks, size = np.array([covariance(rng, 4 * n) for _ in range(intervals)]), (intervals + 3) * n
    border, dense = 0.05 * rng.normal(size=(size, extra)), np.eye(size + extra)
    dense[:size, :size], dense[:size, size:], dense[size:, :size] = 0, border, border.T
    for k, block in enumerate(blocks):
        dense[k * n : (k + 4) * n, k * n : (k + 4) * n] += block
    right = rng.normal(size=size + extra)
    z, corner = bordered.solve(bordered.band(blocks), border, np.eye(extra), right)
    np.testing.assert_allclose(dense @ z, right, atol=1e-9)
    np.testing.assert_allclose(corner, np.linalg.inv(dense)[size:, size:], atol=1e-9)


@given(st.integers(0, 1000), st.integers(1, 4))
def test_both_drift_matrices_move_p_and_no_spin_improves_on_the_best(seed, d):
    rng = np.random.default_rng(seed)
    P, dP, D, J = covariance(rng, d), covariance(rng, d) - 1, covariance(rng, d), rng.normal(size=(d, d))
    np.testing.assert_allclose(
        svise_linear.symmetric_G(P, dP, D), solve_continuous_lyapunov(P, D - dP), atol=1e-9
    )
    G, spin = svise_linear.best_G(P, dP, D, J), rng.normal(size=(d, d))
    np.testing.assert_allclose(D - G @ P - P @ G.T, dP, atol=1e-8)
    assert np.trace(np.linalg.solve(D, G + J) @ (spin - spin.T)) == pytest.approx(0, abs=1e-7)


def test_the_best_drift_is_tight_with_a_full_covariance():
    J, times, readings, eye = np.array([[-1, 3], [-0.5, -0.2]]), [0.4, 1.0], [[1, 0], [0.5, -1]], np.eye(2)
    exact = linear_sde.smooth(
        linear_sde.Model(-J, [0, 0], eye, eye, 0.2, [0, 0], eye), times, readings, at=[0.7]
    )
    q = svise_linear.fit(J, times, readings, 0.2, best=True)
    assert q.converged and 0 < exact.loglik + q.cost < 1e-3
    np.testing.assert_allclose(q.covariance([0.7]), exact.covs, atol=1e-3)


def test_defaults_find_van_der_pol(plain):
    assert_van_der_pol(plain)
    np.testing.assert_allclose(plain.drift(truth), systems.van_der_pol(truth), atol=0.3)


def test_defaults_approximate_a_pendulum_and_a_sine_makes_it_exact():
    seen = systems.observe(systems.pendulum, [2.8, 0], np.linspace(0, 20, 200), 0.05)
    f = systems.pendulum(seen.x)
    assert np.linalg.norm(fit(seen.t, seen.y, 0.05).drift(seen.x) - f) < 0.05 * np.linalg.norm(f)
    xi = CUBIC.plus(sp.sin(sp.Symbol("x")))
    found, theta = fit(seen.t, seen.y, 0.05, xi), xi.coefficients(y_, -sp.sin(x_) - y_ / 5)
    np.testing.assert_array_equal(found.theta != 0, theta != 0)
    np.testing.assert_allclose(found.theta, theta, atol=0.03)


def test_order_and_empty_rows_change_nothing_and_inputs_are_left_alone(plain):
    order = np.random.default_rng(0).permutation(101)
    times, readings = np.r_[t, 99][order], np.r_[y, [[np.nan, np.nan]]][order]
    before = readings.copy()
    np.testing.assert_allclose(fit(times, readings, 0.1).theta, plain.theta, atol=1e-6)
    np.testing.assert_array_equal(readings, before)


def test_a_repeated_reading_counts_twice(plain):
    twice = fit(np.r_[t, t], np.r_[y, y], 0.1 * np.sqrt(2))
    np.testing.assert_allclose(twice.theta, plain.theta, atol=2e-3)
    np.testing.assert_allclose(twice.std, plain.std, rtol=0.05)


def test_units_change_nothing(plain):
    scaled = fit(1e9 + 1e6 * t, 1e-8 * y, 1e-9)
    np.testing.assert_allclose(scaled.drift(1e-8 * truth) * 1e14, plain.drift(truth), atol=1e-4)


def test_each_coordinate_may_have_its_own_units(plain):
    units = np.array([1e12, 1e-9])
    scaled = fit(t, units * y, 0.1 * units)
    np.testing.assert_allclose(scaled.drift(units * truth) / units, plain.drift(truth), atol=1e-4)


@pytest.mark.parametrize("shift", [(100, 100), pytest.param((0, -1e6 - 0.3), marks=pytest.mark.slow)])
def test_a_record_far_from_zero_gives_the_shifted_law(shift):
    u, v = x_ - shift[0], y_ - shift[1]
    found, theta = fit(t, y + shift, 0.1), CUBIC.coefficients(v, v - u - u**2 * v)
    assert found.converged and found.xi == CUBIC
    np.testing.assert_array_equal(found.theta != 0, theta != 0)
    assert (abs(found.theta - theta) <= 3 * found.std).all()
    np.testing.assert_allclose(found.drift(truth + shift), systems.van_der_pol(truth), atol=0.4)
    assert f"(y {'- 100' if shift[0] else '+ 1000000'})" in repr(found)


def test_far_from_zero_the_law_may_still_be_shortest_about_zero():
    times = np.linspace(0, 10, 40)
    seen = systems.observe(lambda x: -x * x / 2000, [100], times, 0.05)
    states = list(svise.train(times, seen.y, 0.05, dictionary.polynomials("x", 2)))
    assert [state.converged for state in states] == [False] * (len(states) - 1) + [True]
    np.testing.assert_allclose(states[-1].theta, [[0, 0, -1 / 2000]], rtol=0.02)


def test_only_terms_that_the_dictionary_can_spell_are_centred():
    xi = dictionary.of("x y", [1, x_, x_**2, x_ * y_, sp.sin(x_)]).about(np.array([5.0, 0.0]))
    np.testing.assert_allclose(xi.values(np.array([7.0, 3.0])), [1, 2, 4, 21, np.sin(7)])


def test_mixed_sensors_of_unequal_noise():
    B, sigma = np.array([[1, 1], [1, -2], [0, 3]]), np.array([0.05, 0.1, 1.0])
    found = fit(t, truth @ B.T + sigma * np.random.default_rng(0).normal(size=(100, 3)), sigma, B=B)
    assert_van_der_pol(found)
    assert np.std(found.state(t)[0] - truth) < 0.03


def test_a_short_gap_is_bridged_and_a_long_one_is_left_open():
    kept = np.r_[0:20, 25:50, 70, 85:100]
    found = fit(t[kept], y[kept], 0.1)
    assert_van_der_pol(found)
    m, s = found.state([*t[[22, 60, 70, 90]], -1, 21])
    np.testing.assert_allclose(m[[0, 2, 3]], truth[[22, 70, 90]], atol=0.3)
    assert np.isnan(m[[1, 4, 5]]).all() and np.isnan(s[[1, 4, 5]]).all()


def test_the_equations_stand_in_for_a_sensor_that_fails():
    readings = y.copy()
    readings[40:65, 1] = np.nan
    found = fit(t, readings, 0.1)
    assert_van_der_pol(found)
    assert abs(found.state(t)[0] - truth)[40:65].max() < 0.3


def test_uneven_times():
    times = np.r_[0, np.sort(np.random.default_rng(0).uniform(0, 20, 150))]
    assert_van_der_pol(fit(times, systems.observe(systems.van_der_pol, [0.5, 0], times, 0.1).y, 0.1))


def test_noise_alone_has_no_equations():
    found = fit(t, y - truth, 0.1)
    assert not found.theta.any() and repr(found.equations()) == "x' = 0\ny' = 0"


def test_progress_and_convergence_are_reported(capsys):
    short = svise.fit(t, y, 0.1, max_steps=2)
    assert "cost" in capsys.readouterr().out
    assert not short.converged and "not converged" in repr(short)
    states = list(svise.train(t, y, 0.1))
    assert [state.converged for state in states] == [False] * (len(states) - 1) + [True]
    assert (np.diff([state.cost for state in states[:7]]) < 0).all()


def test_equations_are_sympy_with_error_bars():
    xi = dictionary.of("x y", [1, x_**2 * y_])
    equations = dictionary.equations(
        xi, np.array([[0.5, -1.2345], [0, 0]]), np.array([[0.25, 0.012], [0, 0]])
    )
    assert repr(equations) == "x' = (0.50 ± 0.25) + (-1.234 ± 0.012)*x**2*y\ny' = 0"
    assert r"(-1.234 \pm 0.012) x^{2} y" in equations._repr_latex_()
    assert float(equations[0].rhs.doit().subs({x_: 2, y_: 1})) == pytest.approx(0.5 - 4 * 1.2345)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"t": t[:5], "y": y[:5]}, "too few observations"),
        ({"t": 0 * t}, "too few observations"),
        ({"y": np.nan * y}, "too few observations"),
        ({"t": t[1:]}, "^t must"),
        ({"y": y * [1, np.nan]}, "whole state"),
        ({"y": y[:, 0], "B": [[1, 0]]}, "whole state"),
        ({"y": np.tile(y, 4)}, "limit is 6"),
        ({"sigma": 0}, "^sigma must"),
        ({"sigma": [1, 1, 1]}, "^sigma must"),
        ({"B": np.eye(3)}, "^B must"),
        ({"xi": dictionary.polynomials("x", 2)}, "^xi must"),
        ({"xi": CUBIC.plus(sp.log(x_))}, r"log\(x\)"),
        ({"intervals": 10**7}, "^intervals"),
        ({"max_gap": 0.01}, "^max_gap must"),
        ({"price": -1}, "^price must"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"t": t, "y": y, "sigma": 0.1} | changes)


@pytest.mark.parametrize("terms", [[], [x_, x_], [sp.Symbol("z")], ["x"], [0]])
def test_bad_terms_are_refused(terms):
    with pytest.raises(ValueError, match="^terms must"):
        dictionary.of("x y", terms)


@pytest.mark.slow
def test_real_process_noise_is_measured():
    rng, x = np.random.default_rng(0), [np.array([0.5, 0])]
    for _ in range(20_000):
        x.append(x[-1] + 0.002 * systems.van_der_pol(x[-1]) + np.sqrt(0.1 * 0.002) * rng.normal(size=2))
    found = fit(np.linspace(0, 40, 401), x[::50] + 0.1 * rng.normal(size=(401, 2)), 0.1)
    assert_van_der_pol(found, 0.25)
    np.testing.assert_allclose(found.D, 0.1, rtol=0.4)
