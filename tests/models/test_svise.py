"""Lesson 14's library: the cost against exact answers, awkward records, and the doubts that a fit raises."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from course_lib import data
from course_lib.data import systems
from course_lib.models import dictionary, svise
from course_lib.models.svise import descent, subsets
from course_lib.numerics import bordered
from course_lib.numerics.results import FitWarning, quietly

CUBIC = dictionary.polynomials("x y", 3)
x_, y_ = CUBIC.symbols
t_, u_ = sp.symbols("t u")
VAN_DER_POL = CUBIC.coefficients(y_, y_ - x_ - x_**2 * y_)
t, truth, y = systems.observe(systems.van_der_pol, [0.5, 0], np.linspace(0, 20, 100), 0.1)


def fit(*args, **options):
    return svise.fit(*args, progress=False, **options)


def assert_van_der_pol(found, tolerance=0.15):
    assert_law(found, *VAN_DER_POL @ CUBIC.terms, tolerance=tolerance)


def assert_law(found, *drift, tolerance=0.05):
    theta = found.xi.coefficients(*drift)
    assert found.converged
    np.testing.assert_array_equal(found.theta != 0, theta != 0)
    np.testing.assert_allclose(found.theta, theta, atol=tolerance)


def solved(drift, x0, times):
    return solve_ivp(drift, times[[0, -1]], x0, "DOP853", times, rtol=1e-10, atol=1e-12).y.T


def noisy(x, sigma, seed=0):
    return x + sigma * np.random.default_rng(seed).normal(size=x.shape)


@pytest.fixture(scope="module")
def plain():
    return fit(t, y, 0.1)


@given(st.integers(1, 6), st.integers(1, 3), st.integers(0, 3))
def test_eliminating_a_chain_is_dense_least_squares(n, d, extra):
    rng = np.random.default_rng(n)
    rows = rng.normal(size=(n, d + 2, 2 * d + extra + 1))
    rows[:, :d, d : 2 * d] += 4 * np.eye(d)
    rows[:, d:, :d] = rows[::2, -1] = 0  # a reading sees one node, and may be missing
    A = np.zeros((n, d + 2, (n + 1) * d))
    for k in range(n):
        A[k, :, k * d : (k + 2) * d] = rows[k, :, : 2 * d]
    A, border = np.concatenate(A[..., d:]), np.concatenate(rows[..., 2 * d :])
    U, E = bordered.eliminate(rows, d)
    (X, P), E = bordered.substitute(U), np.concatenate(E)
    best, inverse = -np.linalg.lstsq(A, border)[0], np.linalg.inv(A.T @ A)
    np.testing.assert_allclose(X[:, d:].reshape(best.shape), best, atol=1e-8)
    np.testing.assert_allclose(E.T @ E, border.T @ (border + A @ best), atol=1e-8)
    np.testing.assert_allclose(P[0, d:, d:], inverse[:d, :d], atol=1e-8)
    for k in range(1, n):
        pair = slice((k - 1) * d, (k + 1) * d)
        np.testing.assert_allclose(X[k], best[pair], atol=1e-8)
        np.testing.assert_allclose(P[k], inverse[pair, pair], atol=1e-8)


def test_terms_and_their_slopes_are_those_of_sympy():
    terms = [1, x_**3 * y_, 2 * x_ * sp.sin(y_) ** 2, x_ / (1 + y_**2), u_ * x_ * sp.cos(t_)]
    xi, rng = dictionary.of("x y", terms, inputs="u"), np.random.default_rng(0)
    x, times, u = rng.normal(size=(4, 2)), rng.normal(size=4), rng.normal(size=(4, 1))
    exact = sp.lambdify([x_, y_, t_, u_], sp.Matrix([[e, sp.diff(e, x_), sp.diff(e, y_)] for e in terms]))
    expected = np.array([exact(*row) for row in np.c_[x, times, u]])
    np.testing.assert_allclose(xi.values(x, times, u), expected[..., 0], atol=1e-12)
    np.testing.assert_allclose(xi.jacobian(x, times, u), expected[..., 1:], atol=1e-12)
    with pytest.raises(ValueError, match="pass t"):
        xi.values(x)


def test_a_step_has_the_slopes_that_it_claims(plain):
    problem, guess = plain._problem, plain._point.guess
    Phi = descent.flow(problem, guess)[0]
    for k, nudge in enumerate(1e-6 * np.eye(6)):
        moved = guess._replace(m=guess.m + nudge[:2], mu=guess.mu + nudge[2:])
        np.testing.assert_allclose(
            (descent.flow(problem, moved)[0] - Phi)[:, 0] / 1e-6, Phi[:, 1 + k], atol=1e-4
        )


def test_for_a_linear_law_the_cost_and_its_slope_are_those_of_the_exact_likelihood():
    rng, times = np.random.default_rng(0), np.arange(12.0)
    readings = rng.normal(size=12).cumsum()
    state = next(svise.train(times, readings, 0.5, dictionary.of("x", [x_]), intervals=3000))
    problem = state._problem

    def exact(a):
        first, last = np.minimum.outer(times, times), np.add.outer(times, times)
        K = np.exp(a * last) * ((3 * problem.spread) ** 2 + 0.8 * np.expm1(-2 * a * first) / (-2 * a))
        K, miss = K + 0.25 * np.eye(12), readings - problem.centre * np.exp(a * times)
        return (miss @ np.linalg.solve(K, miss) + np.linalg.slogdet(2 * np.pi * K)[1]) / 2

    guess = state._point.guess._replace(law=(0,), mu=np.array([-0.4]), D=np.array([0.8]))
    guess = guess._replace(m=guess.m + descent.quadratic(problem, guess).X[:, 1:, -1])
    near = descent.quadratic(problem, guess)
    slope, error = near.E.T
    assert error @ error / 2 + near.constant == pytest.approx(exact(-0.4), abs=0.02)
    assert slope @ error + near.tilt[0] == pytest.approx((exact(-0.399) - exact(-0.401)) / 0.002, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_beam_finds_the_best_of_all_subsets_despite_a_decoy(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(40, 9))
    A[:, 8] = A[:, :3].sum(axis=1) + 0.5 * A[:, 8]  # the best single term, and no part of the truth
    target = noisy(A[:, :3].sum(axis=1), 0.2, 9)
    regression = subsets.Regression(
        A.T @ A, np.zeros(9), -A.T @ target, target @ target, 40, np.outer([3.0, 0], np.ones(9))
    )
    laws = [tuple(k for k in range(9) if bits >> k & 1) for bits in range(512)]
    best = min((regression.scored([law])[0] for law in laws), key=lambda one: one.cost)
    assert subsets.best_subsets(regression, (), (8,), 6)[0].terms == best.terms == (0, 1, 2)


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
    with quietly():  # copies are not independent errors, and the check sees that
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


def test_the_law_is_found_from_uneven_times():
    times = np.r_[0, np.sort(np.random.default_rng(0).uniform(0, 20, 150))]
    assert_van_der_pol(fit(times, systems.observe(systems.van_der_pol, [0.5, 0], times, 0.1).y, 0.1))


def test_noise_alone_has_no_equations():
    with quietly():  # a state at rest obeys many laws
        found = fit(t, y - truth, 0.1)
    assert not found.theta.any() and repr(found.equations()) == "x' = 0\ny' = 0"


def test_convergence_is_reported():
    with pytest.warns(FitWarning, match="Not converged"):
        assert not fit(t, y, 0.1, max_steps=2).converged
    states = list(svise.train(t, y, 0.1))
    assert [state.converged for state in states] == [False] * (len(states) - 1) + [True]


def test_sigma_is_learned():
    found = fit(t, noisy(truth, np.array([0.05, 0.2])))
    assert_van_der_pol(found)
    np.testing.assert_allclose(found.sigma, [0.05, 0.2], rtol=0.2)


def test_a_sigma_that_is_far_too_large_fails_the_check():
    with pytest.warns(FitWarning, match="bands are too wide"):
        fit(t, y, 0.3)


def test_the_grid_is_refined_until_no_term_is_invented():
    seen = systems.observe(systems.van_der_pol, [0.5, 0], np.linspace(0, 100, 200), 0.005)
    found = fit(seen.t, seen.y, 0.005, intervals=50)
    assert_van_der_pol(found, 0.01)
    assert found.grid.intervals > 200


def test_a_long_precise_record_keeps_no_false_term():
    seen = systems.observe(systems.van_der_pol, [0.5, 0], np.linspace(0, 100, 500), 1e-4)
    assert_van_der_pol(fit(seen.t, seen.y, 1e-4), 1e-3)


def test_a_record_too_slow_for_the_search_does_not_pass_for_a_noisy_law():
    seen = systems.observe(systems.van_der_pol, [0.5, 0], np.linspace(0, 50, 20), 0.02)
    with pytest.warns(FitWarning, match="process noise from a missing term"):
        fit(seen.t, seen.y, 0.02)


def test_a_larger_dictionary_does_no_worse_on_the_pelts():
    pelts = data.hare_lynx()
    small, large = (fit(pelts.index, pelts, 2, dictionary.polynomials("x y", k)) for k in (2, 3))
    assert large.cost <= small.cost + 0.01
    np.testing.assert_array_equal(np.sign(large.theta), CUBIC.coefficients(x_ - x_ * y_, x_ * y_ - y_))


def test_a_conserved_quantity_is_named_and_a_second_run_settles_it():
    times = np.linspace(0, 10, 100)
    wide, narrow = (a * np.c_[np.cos(2 * times), -2 * np.sin(2 * times)] for a in (1, 0.5))
    with pytest.warns(FitWarning, match="alike along the path"):
        found = fit(times, noisy(wide, 0.02), 0.02)
    assert_law(found, y_, -4 * x_)
    assert float(found.alike[0].rhs.subs({x_: 0.6, y_: 1.6})) == pytest.approx(0.6, abs=0.02)
    assert not fit([times, times], [noisy(wide, 0.02), noisy(narrow, 0.02, 1)], 0.02).alike


def test_an_epidemic_conserves_its_population():
    times = np.linspace(0, 80, 60)
    x = solved(
        lambda _, x: [-x[0] * x[1] / 2, x[0] * x[1] / 2 - x[1] / 10, x[1] / 10], [0.99, 0.01, 0], times
    )
    with pytest.warns(FitWarning, match="conserved"):
        assert (
            np.count_nonzero(fit(times, noisy(x, 0.003), 0.003, dictionary.polynomials("S I R", 2)).theta)
            == 4
        )


def test_a_limit_cycle_in_heavy_noise_does_not_pass_for_a_linear_law():
    with pytest.warns(FitWarning, match="lost in the readings' noise"):
        found = fit(t, noisy(truth, 1.5), 1.5)
    assert not found.theta[:, 3:].any()
    assert fit(t, noisy(truth, 0.3), 0.3).message.startswith("Converged")


def test_far_from_zero_a_rivals_theta_is_in_the_users_terms():
    swing = np.exp(-t / 10)[:, None] * np.c_[np.cos(t), np.sin(t)]  # either equation may hold the damping
    with quietly():
        found = fit(t, noisy(4 * swing, 1.0) + 100, 1.0)
    assert found.centred and found.rivals
    for rival in found.rivals:
        written = [float(eq.rhs.doit().subs({x_: 101, y_: 99})) for eq in rival.equations]
        np.testing.assert_allclose(rival.theta @ CUBIC.values(np.array([101.0, 99.0])), written, atol=0.05)


def test_a_small_swing_cannot_tell_a_sine_from_a_line():
    seen = systems.observe(systems.pendulum, [0.2, 0], np.linspace(0, 20, 100), 0.01)
    xi = CUBIC.plus(sp.sin(x_))
    with pytest.warns(FitWarning, match="cannot tell"):
        found = fit(seen.t, seen.y, 0.01, xi)
    assert {tuple(np.flatnonzero(law.theta[1])) for law in (found, found.rivals[0])} == {(1, 2), (2, 10)}


def test_a_pendulums_angle_gives_its_law_and_its_speed():
    seen = systems.observe(systems.pendulum, [2.8, 0], np.linspace(0, 20, 100), 0.05)
    found = fit(seen.t, seen.y[:, 0], xi=CUBIC.plus(sp.sin(x_)), order=2)
    assert_law(found, y_, -sp.sin(x_) - y_ / 5)
    assert found.D[0] == 0 and abs(found.state(seen.t).mean - seen.x).max() < 0.05


def duffing(push, x0, times):
    return solved(lambda t, x: [x[1], -x[0] - x[0] ** 3 - 0.3 * x[1] + 0.5 * push(t)], x0, times)


def test_forcing_as_a_function_of_time_on_each_runs_own_clock():
    times = [np.linspace(0, 15, 60), np.linspace(101, 116, 60)]
    runs = [noisy(duffing(np.cos, [1, k], own), 0.02, k) for k, own in enumerate(times)]
    found = fit(times, runs, 0.02, CUBIC.plus(sp.cos(t_), sp.sin(t_)))
    assert_law(found, y_, -x_ - x_**3 - 0.3 * y_ + sp.cos(t_) / 2)
    assert abs(found.state(times[1], run=1).mean - runs[1]).max() < 0.1


def test_a_measured_input_and_a_forecast_under_another():
    times, push = np.linspace(0, 30, 150), lambda t: np.sin(t) + np.cos(t * t / 30)
    xi = dictionary.polynomials("x y", 3, inputs="u")
    found = fit(times, noisy(duffing(push, [1, 0], times), 0.02), 0.02, xi, u=push(times))
    assert_law(found, y_, -x_ - x_**3 - 0.3 * y_ + u_ / 2)
    m, s = found.forecast(times[:40], [0, 1], u=np.cos)
    assert (abs(m - duffing(np.cos, [0, 1], times[:40])) <= 4 * s + 1e-9).all() and s.max() < 0.05
    with pytest.raises(ValueError, match="u was measured"):
        found.forecast([35.0])


def test_known_terms_stand_and_kept_ones_are_fitted():
    found = fit(t, y, 0.1, known=[y_, -x_], keep=[0, y_ + sp.sin(x_)])
    assert found.theta[0, 2] == 1 and found.theta[1, 1] == -1 and found.std[1, 1] == 0
    assert list(np.flatnonzero(found.theta[1])) == [1, 2, 7, 10]
    assert abs(found.theta[1, 10]) < 3 * found.std[1, 10] and "x' = (1)*y" in repr(found)


def test_runs_stacked_on_one_clock_are_taken_apart():
    other = systems.observe(systems.van_der_pol, [-2, 2], t, 0.1, seed=1).y
    stacked = fit(np.r_[t, t], np.r_[y, other], 0.1)
    assert_van_der_pol(stacked)
    np.testing.assert_array_equal(stacked.theta, fit([t, t], [y, other], 0.1).theta)


def test_dates_are_days(plain):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(t, "D")
    found = fit(dates, y, 0.1)
    np.testing.assert_allclose(found.state(dates[5:8]), plain.state(t[5:8]), atol=1e-4)
    np.testing.assert_allclose(found.forecast([pd.Timestamp("2020-01-25")]), plain.forecast([24]), atol=1e-4)


def test_a_forecast_starts_with_the_last_states_band_and_holds_the_future(plain):
    times = np.linspace(0, 30, 61)
    m, s = plain.forecast(times[40:])
    np.testing.assert_allclose(s[0], plain.state([20]).std[0], rtol=0.4)
    assert (abs(m - systems.observe(systems.van_der_pol, [0.5, 0], times, 0).x[40:]) < 3 * s).all()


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
        ({"t": t[1:]}, "each of the 99 times"),
        ({"y": y * [1, np.nan]}, "whole state"),
        ({"y": y[:, 0], "B": [[1, 0]]}, "whole state"),
        ({"y": np.tile(y, 5)}, "limit is 8"),
        ({"sigma": 0}, "^sigma must"),
        ({"sigma": [1, 1, 1]}, "^sigma must"),
        ({"B": np.eye(3)}, "^B must"),
        ({"xi": dictionary.polynomials("x", 2)}, "^xi must"),
        ({"xi": CUBIC.plus(sp.log(x_))}, r"log\(x\)"),
        ({"intervals": 10**7}, "^intervals"),
        ({"max_gap": 0.01}, "^max_gap must"),
        ({"price": -1}, "^price must"),
        ({"order": 3}, "^order must"),
        ({"known": [x_]}, "^known must"),
        ({"known": [x_, 0], "keep": [x_, 0]}, "share a term"),
        ({"u": t}, "^u must have a column"),
        ({"xi": dictionary.polynomials("x y", 1, inputs="u")}, "^u must have a column"),
        ({"t": [t, t], "y": [y]}, "2 runs"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"t": t, "y": y, "sigma": 0.1} | changes)


@pytest.mark.parametrize("terms", [[], [x_, x_], [sp.Symbol("z")], ["x"], [0]])
def test_bad_terms_are_refused(terms):
    with pytest.raises(ValueError, match="^terms must"):
        dictionary.of("x y", terms)
