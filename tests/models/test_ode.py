import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from course_lib.models import ode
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
def test_falling_times(options):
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
