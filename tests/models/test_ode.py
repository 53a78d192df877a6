import bisect
import functools
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.interpolate import PchipInterpolator, interp1d
from scipy.linalg import expm

from course_lib.models import adjoint, linear_sde, ode
from course_lib.models.ode import dop853
from course_lib.numerics.optimise import Diverged

each_method = pytest.mark.parametrize(
    "options", [{}, {"method": "stiff"}, {"method": "rk4", "dt": 0.02}], ids=["adaptive", "stiff", "rk4"]
)


def decay(t, y):
    return -y


def time_named(error):
    return float(re.search(r"t = (-?[\d.]*\d)", str(error.value)).group(1))


@pytest.mark.parametrize("options", [{}, {"method": "stiff"}, {"method": "rk4", "dt": 0.1}])
def test_the_last_partial_step_and_empty_intervals(options):
    y = ode.solve(decay, 1, [0, 0.5, 1.05], **options)
    np.testing.assert_allclose(y, [1, 0.6065307, 0.3499377], atol=1e-6)
    assert ode.solve(decay, 1, [0], **options).tolist() == [1]
    assert ode.solve(decay, 1, [0, 0], **options).tolist() == [1, 1]
    np.testing.assert_allclose(ode.solve(decay, 1, [0, 1, 1], **options)[1:], np.exp(-1), atol=1e-6)


@each_method
def test_falling_times_solve_backwards(options):
    y = ode.solve(lambda t, y: 2 * t * y, 1, [1, 0.5, 0], **options)
    np.testing.assert_allclose(y, [1, 0.4723666, 0.3678794], atol=1e-6)


@pytest.mark.parametrize(
    ("method", "within"), [("adaptive", 0.01), ("stiff", 0.01), ("rk4", 0.05), ("euler", 0.2)]
)
def test_a_blow_up_names_its_time(method, within):
    with pytest.raises(Diverged) as error:
        ode.solve(lambda t, y: y * y, 1, np.linspace(0, 2, 201), method, rtol=1e-5)
    assert time_named(error) == pytest.approx(1, abs=within)
    with pytest.raises(ValueError, match="y0"):
        ode.solve(decay, np.nan, [0, 1], method)


@each_method
@pytest.mark.parametrize("start", [0.0, 0.5])
def test_nan_from_the_field_names_its_time(options, start):
    with pytest.raises(Diverged) as error:
        ode.solve(lambda t, y: -y if t < start else np.nan, 1, [0, 1], **options)
    assert time_named(error) == pytest.approx(start, abs=0.03)


@each_method
def test_the_field_may_overwrite_its_argument(options):
    def rotate(t, y):
        y[:] = y[1], -y[0]
        return y

    y0 = np.array([1, 0])
    np.testing.assert_allclose(ode.solve(rotate, y0, [0, 1], **options)[1], [0.5403023, -0.841471], atol=1e-6)
    assert y0.tolist() == [1, 0]


@given(st.integers(0, 10_000), st.integers(1, 4), st.sampled_from([1e-12, 1.0, 1e9]))
def test_linear_equations_match_the_matrix_exponential_in_any_units(seed, n, unit):
    rng = np.random.default_rng(seed)
    M, y0, t = rng.normal(size=(n, n)), rng.normal(size=(3, n)), np.sort(rng.uniform(-1, 1, 4))
    exact = [y0 @ expm((time - t[0]) * M) for time in t]
    np.testing.assert_allclose(ode.solve(lambda t, y: y @ M, unit * y0, t) / unit, exact, 1e-6, 1e-6)


def test_unroll_is_solve_without_the_checks():
    t = np.array([0, 0.1, 0.4])
    assert ode.unroll(ode.rk4_step, decay, 1.0, t) == pytest.approx(ode.solve(decay, 1, t, "rk4").tolist())


def test_a_stiff_equation_is_named_and_then_solved():
    def pull(t, y):
        return -1e7 * (y - np.cos(t))

    with pytest.raises(Diverged, match="stiff"):
        ode.solve(pull, 0, [0, 1], max_steps=100)
    assert ode.solve(pull, 0, [0, 1], "stiff", rtol=1e-6)[1] == pytest.approx(np.cos(1), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"t": [0, 2, 1]}, "t must"),
        ({"t": []}, "t must"),
        ({"y0": []}, "y0"),
        ({"method": "heun"}, "method"),
        ({"dt": 0.1}, "dt"),
        ({"method": "rk4", "dt": 1e-12}, "max_steps"),
        ({"f": lambda t, y: 1.0}, "f must"),
        ({"f": lambda t, y: 1j * y}, "f must"),
    ],
)
def test_bad_arguments_are_named(change, name):
    with pytest.raises(ValueError, match=name):
        ode.solve(**{"f": decay, "y0": [1, 2], "t": [0, 1]} | change)


def test_a_start_at_zero_in_tiny_units():
    path = ode.solve(lambda t, y: 1e-15 * np.cos(t), 0, [0, 50])
    assert 1e15 * path[-1] == pytest.approx(np.sin(50), rel=1e-6)


@pytest.mark.parametrize("method", ["adaptive", "stiff"])
@pytest.mark.parametrize(("unit", "start", "end"), [(1, 8, 9), (1e9, 7.7, 8.3), (1e-15, 8.25, 8.8)])
def test_a_daily_dose_is_not_stepped_over(method, unit, start, end):
    t = np.arange(73.0)
    y = ode.solve(lambda t, y: -0.1 * y + unit * (start < t % 24 < end), 0, t, method, rtol=1e-7)
    since_start, since_end = (np.maximum(t[:, None] - edge - [0, 24, 48], 0) for edge in (start, end))
    exact = 10 * (np.exp(-0.1 * since_end) - np.exp(-0.1 * since_start)).sum(axis=1)
    np.testing.assert_allclose(y / unit, exact, atol=1e-4)


def test_a_pulse_that_the_state_sets_off_backwards_and_a_smooth_one():
    t = np.linspace(100, 0, 201)
    y = ode.solve(
        lambda t, y: [1, 1e6 * (40 < y[0] < 40.6), np.exp(-(((t - 70.2) / 0.1) ** 2))], [100, 0, 1], t
    )
    np.testing.assert_allclose(y[-1, 1:], [-6e5, 1 - 0.1 * np.pi**0.5], rtol=1e-6)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(("other", "unit"), [(1e12, 1), (1, 1e-12)])
def test_an_unrelated_entry_changes_nothing(start, other, unit):
    y = ode.solve(lambda t, y: [0, unit * np.cos(5 * t) - y[1]], [other, start * unit], [0, 10])
    exact = (np.cos(50) + 5 * np.sin(50) + (26 * start - 1) * np.exp(-10)) / 26
    assert y[1, 1] / unit == pytest.approx(exact, rel=1e-6)


def test_a_slope_that_is_only_rounding_does_not_stall_the_solver():
    for y0 in np.linspace(0.1, 3, 20):
        y = ode.solve(lambda t, y: [-y[0], y[0] * 0.1 * 3 - y[0] * 0.3], [y0, 0], [0, 5], max_steps=200)
        assert abs(y[1, 1]) < 1e-14


def test_a_blow_up_in_time_is_not_taken_for_a_jump():
    with pytest.raises(Diverged, match="t = 1"):
        ode.solve(lambda t, y: 1 / np.float64(1 - t) ** 2, 0, [0, 2.3], rtol=1e-5)


@pytest.mark.parametrize(
    ("method", "days", "every", "minutes"),
    [
        ("adaptive", 30, 1, 60),
        ("adaptive", 30, 30, 45),
        ("adaptive", -7, 1, 11),
        ("stiff", 3, 1, 5),
        pytest.param("adaptive", 365, 1, 53, marks=pytest.mark.slow),
    ],
)
def test_doses_far_shorter_than_a_gap_all_arrive(method, days, every, minutes):
    start, length = np.random.default_rng(minutes).uniform(0, 0.9), minutes / 1440
    t = np.sign(days) * np.arange(0, abs(days) + 1, every)
    y = ode.solve(lambda t, y: (start < t % 1 < start + length) / length, 0, t, method)
    np.testing.assert_allclose(y, t, rtol=1e-6)


def test_a_pulse_in_time_that_waits_for_the_state():
    def f(t, y):
        return [1, y[0] > 3 and 7.31 < t < 7.33]

    for field in (f, lambda *both: f(*both), lambda t, y: (lambda: f(t, y))()):
        assert ode.solve(field, [0, 0], [0, 10])[1, 1] == pytest.approx(0.02)
    assert ode.interpolant(f, [0, 0], 0, 10)(7.32)[1] == pytest.approx(0.01)


@pytest.mark.parametrize("method", ["adaptive", "stiff"])
def test_a_pulse_that_only_the_state_sets_off(method):
    y = ode.solve(lambda t, y: [1, 40.2 < y[0] < 40.8], [0, 0], np.arange(100), method)
    assert y[-1, 1] == pytest.approx(0.6)


def test_the_field_may_return_one_array_again_and_again():
    out = np.empty(2)
    t = np.linspace(0, 9, 200)
    y = ode.solve(lambda t, y: np.matmul([[0, 1], [-1, 0]], y, out=out), [0, 1], t)
    np.testing.assert_allclose(y[:, 0], np.sin(t), atol=1e-8)


def test_an_overflow_is_not_taken_for_stiffness():
    with pytest.raises(Diverged, match="blows up"):
        ode.solve(lambda t, y: y, 1e290, [0, 100])


@functools.cache
def forests(order):
    """Every multiset of rooted trees with this many nodes in all. A tree is the forest below its root."""
    if order == 0:
        return {()}
    splits = ((forests(k), forests(order - 1 - k)) for k in range(order))
    return {tuple(sorted((tree, *rest))) for trees, rests in splits for tree in trees for rest in rests}


def butcher(tree):
    """A tree's elementary weight at each stage, its number of nodes, and its density."""
    weight, nodes, density = np.ones(16), 1, 1
    for child in map(butcher, tree):
        weight, nodes, density = weight * (dop853.A @ child[0]), nodes + child[1], density * child[2]
    return weight, nodes, density * nodes


def test_the_tableau_meets_the_order_conditions():
    np.testing.assert_allclose(dop853.A.sum(axis=1), dop853.PLACES, atol=1e-14)
    assert [len(forests(k)) for k in range(8)] == [1, 1, 2, 4, 9, 20, 48, 115]
    for order in range(1, 9):
        weights, _, densities = map(np.array, zip(*map(butcher, forests(order - 1))))
        np.testing.assert_allclose(weights @ dop853.A[dop853.END], 1 / densities, atol=1e-13)
        assert (abs(weights @ dop853.ERRORS.T).max(axis=0) < 1e-13).tolist() == [order <= 5, order <= 3]
        if order < 8:
            expected = np.outer(1 / densities, np.arange(8) == order)
            np.testing.assert_allclose(weights @ dop853.POWERS.T, expected, atol=1e-11)


def by_a_loop(t, a, w):
    while t > 1:
        t -= 1
    return 1 / w if a % 1 <= t < a % 1 + w else 0


# Each has an area of 1 at time a, and a width of w. A daily one has that on every day.
ONCE = {
    "chain": lambda t, a, w: (a < t < a + w) / w,
    "where": lambda t, a, w: np.where((t > a) & (t < a + w), 1 / w, 0),
    "abs": lambda t, a, w: (abs(t - a) < w / 2) / w,
    "heaviside": lambda t, a, w: (np.heaviside(t - a, 0) - np.heaviside(t - a - w, 0)) / w,
    "array": lambda t, a, w: np.sum((t > np.array([a, 99])) & (t < np.array([a, 99]) + w)) / w,
    "half a sine": lambda t, a, w: math.sin((t - a) * math.pi / w) * math.pi / 2 / w if a < t < a + w else 0,
    "tent": lambda t, a, w: max(0, 1 - abs(t - a) / w) / w,
    "clip": lambda t, a, w: np.clip(1 - abs(t - a) / w, 0, None) / w,
    "gaussian": lambda t, a, w: math.exp(-(((t - a) / w) ** 2)) / w / math.pi**0.5,
    "tanh": lambda t, a, w: (np.tanh(9 * (t - a) / w) - np.tanh(9 * (t - a - w) / w)) / 2 / w,
    "interp": lambda t, a, w: np.interp(t, [0, a, a + w, a + 2 * w, 9], [0, 0, 1 / w, 0, 0]),
    "bisect": lambda t, a, w: [0, 1 / w, 0][bisect.bisect([a, a + w], t)],
    "searchsorted": lambda t, a, w: np.array([0, 1 / w, 0])[np.searchsorted([a, a + w], t)],
}
DAILY = {
    "remainder": lambda t, a, w: (a % 1 < t % 1 < a % 1 + w) / w,
    "divmod": lambda t, a, w: (divmod(t - a, 1)[1] < w) / w,
    "floor": lambda t, a, w: (a % 1 < t - math.floor(t) < a % 1 + w) / w,
    "int": lambda t, a, w: (a % 1 < t - int(t) < a % 1 + w) / w,
    "round": lambda t, a, w: (abs(t - a - round(t - a)) < w / 2) / w,
    "loop": by_a_loop,
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
@pytest.mark.parametrize("name", ONCE | DAILY)
def test_a_dose_of_seconds_in_a_week_arrives_however_it_is_written(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    a, w = rng.integers(7) + rng.uniform(0.05, 0.95), 10 ** rng.uniform(0, 2.1) / 86400
    unit, order = rng.choice([1e-12, 1, 1e6]), rng.choice([1, -1])
    y = ode.solve(lambda t, y: unit * (ONCE | DAILY)[name](t, a, w), 0, np.arange(8)[::order])
    assert order * y[-1] / unit == pytest.approx(1 if name in ONCE else 7, rel=1e-6)


def dose(t):
    return 720 * (3.3 < t < 3.3 + 1 / 720)


def into_zeros(t, y):
    slope = np.zeros(len(y))
    slope -= y
    slope += dose(t)
    return slope


@pytest.mark.parametrize("method", ["adaptive", "stiff"])
@pytest.mark.parametrize(
    ("f", "size"),
    [(into_zeros, 2), (lambda t, y: np.linalg.solve(-np.eye(2), y) + dose(t), 2), (into_zeros, 120)],
)
def test_a_dose_arrives_where_the_state_cannot_be_traced(f, size, method):
    y = ode.solve(f, np.zeros(size), [0, 7], method, rtol=1e-8)
    np.testing.assert_allclose(y[1], 720 * np.exp(-3.7) * np.expm1(1 / 720), rtol=1e-6)


def test_the_adjoint_and_the_moments_feel_a_dose_of_two_minutes():
    left = 720 * np.exp(-3.7) * np.expm1(1 / 720)
    problem = lambda k, t, y: k * dose(t) - y, 0.0, 0.0, [0, 7], lambda path: path[1]
    assert adjoint.gradient_by_adjoint(*problem)[1] == pytest.approx(left)
    assert linear_sde.moments(1, dose, 1, 0, 0, [0, 7]).means[1, 0] == pytest.approx(left)


@pytest.mark.parametrize("method", ["adaptive", "stiff"])
def test_a_dose_of_a_second_that_waits_for_the_state(method):
    y = ode.solve(lambda t, y: [1, 1e5 * (y[0] > 3 and 0.3 < t % 1 < 0.30001)], [0, 0], [0, 7], method)
    assert y[1, 1] == pytest.approx(4)


def test_a_table_of_minutes():
    table = np.zeros(7 * 1440 + 1)
    table[4321:4323] = 720
    assert ode.solve(lambda t, y: table[int(t * 1440)], 0, [0, 7])[1] == pytest.approx(1)


def test_what_cannot_be_traced_is_still_searched():
    table = interp1d([0, 3.3, 3.31, 3.32, 7], [0, 0, 100, 0, 0])
    cached = functools.cache(lambda t: float(table(t)))
    for f in (lambda t, y: table(t), lambda t, y: cached(t), lambda t, y: 100 * (3.3 < float(t) < 3.31)):
        assert ode.solve(f, 0, [0, 7])[1] == pytest.approx(1, rel=1e-5)


SPIKE = [0, 3.3, 3.30001, 3.30002, 7], [0, 0, 1e5, 0, 0]
LINES, CURVE = interp1d(*SPIKE), PchipInterpolator(*SPIKE)
PAIR = interp1d(SPIKE[0], [SPIKE[1], SPIKE[1]])


def by_fmod(t):
    return 1e5 / 7 * (0.3 < math.fmod(t, 1) < 0.30001)


@pytest.mark.parametrize("times", [[0, 7], [7, 0]])
@pytest.mark.parametrize(
    "f", [lambda t, y: LINES(t), lambda t, y: CURVE(t), lambda t, y: PAIR(t)[1], lambda t, y: by_fmod(t)]
)
def test_a_dose_of_a_second_arrives_from_a_curve_or_from_math(f, times):
    assert abs(ode.solve(f, 0, times)[1]) == pytest.approx(1, rel=1e-6)


def test_a_forced_oscillator_takes_few_calls_and_may_keep_what_it_is_handed():
    times, highest = [], [0.0]

    def f(t, y):
        times.append(t)
        highest[0] = max(highest[0], t + 1)
        return [y[1], 3 * np.cos(2 * t) - y[0]]

    t = np.linspace(0, 20, 500)
    np.testing.assert_allclose(ode.solve(f, [0, 0], t)[:, 0], np.cos(t) - np.cos(2 * t), atol=1e-7)
    assert np.array(times, float).max() + 1 == float(highest[0]) == pytest.approx(21)
    times.clear()
    ode.solve(lambda t, y: times.append(t) or [y[1], 3 * np.cos(2 * t) - y[0]], [0, 0], t)
    assert len(times) < 2000


def test_a_field_written_with_math_takes_as_few_calls_and_keeps_its_defaults():
    times = []

    def f(t, y, rate=2, *, force=3):
        times.append(t)
        return [y[1], force * math.cos(rate * t) - y[0]]

    t = np.linspace(0, 20, 500)
    np.testing.assert_allclose(ode.solve(f, [0, 0], t)[:, 0], np.cos(t) - np.cos(2 * t), atol=1e-7)
    assert len(times) < 2000


@pytest.mark.parametrize("empty", [False, True])
def test_a_field_that_fills_a_blank_array_takes_as_few_calls(empty):
    times = []

    def f(t, y):
        times.append(t)
        slope = np.empty(2) if empty else np.zeros(y.shape, dtype=np.float64)
        slope[0], slope[1] = y[1], -y[0]
        slope[1] += 3 * np.cos(2 * t)
        return slope

    t = np.linspace(0, 20, 500)
    np.testing.assert_allclose(ode.solve(f, [0, 0], t)[:, 0], np.cos(t) - np.cos(2 * t), atol=1e-7)
    assert len(times) < 2000


def test_a_field_may_keep_a_blank_array_for_later_calls():
    masses = {}

    def f(t, y):
        if (day := int(t)) not in masses:
            masses[day] = np.zeros((2, 2))
            masses[day][[0, 1], [0, 1]] = 1 + day
        return -np.linalg.solve(masses[day], y)

    assert ode.solve(f, [1, 0], [0, 3])[1] == pytest.approx([np.exp(-11 / 6), 0])
    assert all(mass.dtype == float for mass in masses.values())


def test_a_dose_arrives_after_a_blank_array_has_gone_to_lapack():
    def f(t, y):
        mass = np.zeros((2, 2))
        mass[0, 0] = mass[1, 1] = 1
        return np.linalg.inv(mass) @ -y + dose(t)

    y = ode.solve(f, [0, 0], [0, 7])
    np.testing.assert_allclose(y[1], 720 * np.exp(-3.7) * np.expm1(1 / 720), rtol=1e-6)


@pytest.mark.parametrize("error", [KeyboardInterrupt, KeyError])
def test_the_field_may_solve_an_equation_of_its_own_or_raise(error):
    nested = ode.solve(lambda t, y: -np.e * ode.solve(decay, y, [0, 1])[1], 1, np.linspace(0, 1, 40))
    assert nested[-1] == pytest.approx(np.exp(-1))

    def f(t, y):
        if 0.5 < t < 0.50001:
            raise error
        return -y

    with pytest.raises(error):
        ode.solve(f, 1, [0, 1])


def measles(t, y):
    S, I = y
    return [0.02 * (1 - S) - 520 * S * I, (520 * S - 52.02) * I]


@pytest.mark.parametrize("S", [0.25, 0.999])
def test_an_epidemic_returns_on_time_from_far_below_the_tolerance(S):
    def in_logs(t, y):
        return [measles(t, [y[0], np.exp(y[1])])[0], 520 * y[0] - 52.02]

    t = np.linspace(0, 12, 25)
    exact = solve_ivp(in_logs, (0, 12), [S, np.log(1e-4)], t_eval=t, rtol=1e-11, atol=1e-12).y[1]
    assert exact.min() < np.log(1e-30)
    np.testing.assert_allclose(np.log(ode.solve(measles, [S, 1e-4], t)[:, 1]), exact, atol=1e-5)


@pytest.mark.parametrize("method", ["adaptive", "stiff"])
def test_a_spiral_that_dies_away_and_grows_again_keeps_its_size_and_phase(method):
    y = ode.solve(lambda t, y: (t - 10) * y + [y[1], -y[0]], [1e9, 0], [0, 20], method, rtol=1e-6)
    np.testing.assert_allclose(y[1], [1e9 * np.cos(20), -1e9 * np.sin(20)], rtol=1e-3)


def test_a_state_that_has_come_to_rest_may_be_pushed_again():
    y = ode.solve(lambda t, y: [y[1], 1 + (t > 100) - y[0] - y[1]], [0, 0], [0, 200], max_steps=1000)
    np.testing.assert_allclose(y[1], [2, 0], atol=1e-8)
