"""Sampled paths against closed forms, and the requests that must be refused."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib.data import systems
from course_lib.models import fokker_planck, ode, sde
from course_lib.numerics import limits
from course_lib.numerics.optimise import Diverged

N = 20_000
each_method = pytest.mark.parametrize("method", ["euler", "milstein"])


def constant(value):
    return lambda t, x: value


def pull(t, x):
    return -x


@each_method
def test_noise_is_scaled_by_the_root_of_each_step(method):
    t = np.array([0, 0.01, 1, 5])
    x = sde.simulate(constant(1), constant(2), 0, t, N, method=method)
    assert x.shape == (4, N)
    assert (np.abs(x.mean(axis=1) - t) <= 4 * np.sqrt(4 * t / N)).all()
    np.testing.assert_allclose(x.var(axis=1), [0, 0.04, 4, 20], rtol=4 * np.sqrt(2 / N))


def test_components_have_their_own_noise_and_the_seed_decides_it():
    def draw(seed):
        return sde.simulate(constant(0), constant([1, 3]), [0, 0], [0, 1], N, seed)

    before = np.random.get_state()  # noqa: NPY002
    x = draw(0)
    np.testing.assert_allclose(x[1].var(axis=0), [1, 9], rtol=4 * np.sqrt(2 / N))
    assert abs(np.corrcoef(x[1].T)[0, 1]) < 0.03
    assert np.array_equal(x, draw(0)) and not np.array_equal(x, draw(1))
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@each_method
def test_the_equation_solved_is_itos(method):
    x = sde.simulate(lambda t, x: 0.1 * x, lambda t, x: 0.5 * x, 1, [0, 1], N, method=method, substeps=200)
    assert x[-1].mean() == pytest.approx(1.105, abs=0.017)


@given(st.lists(st.floats(0, 0.3), max_size=6), st.integers(1, 4), st.integers(0, 2**40))
def test_steps_follow_the_textbook_on_the_noise_of_brownian(gaps, n_paths, seed):
    t = np.cumsum([0.5, *gaps])
    noise = np.diff(sde.brownian(t, n_paths, seed, shape=(2,)), axis=0)
    for method, weight in (("euler", 0), ("milstein", 0.5)):
        x = np.tile([0.3, -1.0], (n_paths, 1))
        for now, dt, dbeta in zip(t, np.diff(t), noise):
            x = x + (now - x) * dt + np.sin(x) * dbeta + weight * np.sin(x) * np.cos(x) * (dbeta**2 - dt)
        for source in ({"seed": seed, "substeps": 1}, {"noise": noise}):
            got = sde.simulate(
                lambda t, x: t - x, lambda t, x: np.sin(x), [0.3, -1], t, n_paths, method=method, **source
            )
            np.testing.assert_allclose(got[-1], x, atol=1e-6)


@each_method
@pytest.mark.parametrize(("n_paths", "n_times"), [(N, 5), (1, 4000)])
def test_coarse_times_get_the_true_distribution(method, n_paths, n_times):
    x = sde.simulate(pull, constant(1), 0, 1.5 * np.arange(n_times), n_paths, method=method)[2:]
    chance = 4 * np.sqrt(2 / x.size)
    assert 2 * np.mean(x * x) == pytest.approx(1, abs=chance)
    assert 2 * np.mean(x[1:] * x[:-1]) == pytest.approx(np.exp(-1.5), abs=chance)


def test_a_double_well_at_coarse_times_has_the_density_of_fokker_planck():
    arguments = lambda t, x: 4 * x * (1 - x * x), constant(0.9), 0.5, np.arange(5) / 2
    x, grid = sde.simulate(*arguments, N), np.linspace(-3, 3, 1201)
    below = np.cumsum(fokker_planck.density(*arguments, grid), axis=1) * 0.005
    assert np.abs((x[1:, :, None] < grid[::20]).mean(axis=1) - below[1:, ::20]).max() < 0.015


@pytest.mark.parametrize(("mu", "sigma"), [(0, 2), (0.5, 0.7), (2, 0.05)])
def test_noise_that_depends_on_the_state_is_resolved_too(mu, sigma):
    x = sde.simulate(lambda t, x: mu * x, lambda t, x: sigma * x, 1, [0, 1], N)[1]
    z = (np.log(x) - mu + sigma**2 / 2) / sigma
    assert abs(z.mean()) < 0.1 and z.std() == pytest.approx(1, abs=0.04)


@each_method
def test_a_lone_path_is_not_biased_by_the_choice_of_its_steps(method):
    errors = [
        np.log(sde.simulate(lambda t, x: 1.5 * x, lambda t, x: x, 1, [0, 3], 1, seed, method=method)[1])
        - (3 + sde.brownian([0, 3], 1, seed)[1])
        for seed in range(60)
    ]
    assert abs(np.mean(errors)) < 0.08 and np.std(errors) < (0.2 if method == "euler" else 0.05)


def test_a_matrix_may_turn_without_growing_or_be_a_view_of_the_state():
    def turning(t, x):
        return [[1, 0], [np.cos(3 * t), np.sin(3 * t)]]

    x = sde.simulate(constant(0), turning, [0, 0], [0, 2], N, matrix=True)[1]
    assert np.cov(x.T)[0, 1] == pytest.approx(np.sin(6) / 3, abs=0.05)
    x = sde.simulate(pull, lambda t, x: x[..., None], [1], [0, 1], 100, matrix=True)[1, :, 0]
    np.testing.assert_allclose(np.log(x), sde.brownian([0, 1], 100)[1] - 1.5, atol=0.3)


def test_a_path_may_stick_to_a_jump_of_the_drift():
    t = np.linspace(0, 3, 31)
    x = sde.simulate(lambda t, x: -np.sign(x), constant(0), 1, t)[:, 0]
    np.testing.assert_allclose(x, np.maximum(1 - t, 0), atol=2e-3)


def test_each_coordinate_is_resolved_in_its_own_units_with_or_without_noise():
    x = sde.simulate(lambda t, x: -x * [1, 100], constant([1e6, 1e-3]), [0, 0], [0, 1], 4000)[1]
    np.testing.assert_allclose(x.var(axis=0), [-1e12 * np.expm1(-2) / 2, 1e-6 / 200], rtol=0.09)
    G, L = np.array([[0, -1], [4, 0.05]]), np.array([[0], [1]])
    x = sde.simulate(lambda t, x: -x @ G.T, constant(L), [0, 0], [0, 20], 4000, matrix=True)[1]
    np.testing.assert_allclose(x.var(axis=0), sde.moments(G, 0, L, [0, 0], 0, [0, 20]).std[1] ** 2, rtol=0.09)


@pytest.mark.parametrize(
    ("drift", "diffusion", "mean", "variance"),
    [
        (lambda t, x: 20 * np.sin(4 * np.pi * t) ** 2, constant(1), 10, 1),
        (lambda t, x: 20 * np.cos(256 * np.pi * t), constant(1), 0, 1),
        (lambda t, x: 100 * (0.41 < t < 0.43), constant(1), 2, 1),
        (lambda t, x: 10 * (t > 0.3), lambda t, x: 1 + 2 * (t > 0.6), 7, 4.2),
        (constant(0), lambda t, x: np.exp(2 * t), 0, np.expm1(4) / 4),
        (lambda t, x: (1 - x) * (1 / (1 - t)), constant(1), 1, 0),
    ],
    ids=["wave", "fast wave", "pulse", "switches", "growing noise", "bridge"],
)
def test_what_happens_between_the_times_is_followed(drift, diffusion, mean, variance):
    x = sde.simulate(drift, diffusion, 0, [0, 1], N)[1]
    assert x.mean() == pytest.approx(mean, abs=0.1) and x.var() == pytest.approx(variance, rel=0.05, abs=1e-4)


def test_chosen_steps_stay_on_the_path_of_brownian_and_leave_a_fine_grid_whole():
    t, calls = np.linspace(0, 2, 201), []
    x = sde.simulate(lambda t, x: calls.append(t) or 0.1 * x, lambda t, x: 0.3 * x, 1, t, 100, 5)
    np.testing.assert_allclose(x, np.exp(0.055 * t[:, None] + 0.3 * sde.brownian(t, 100, 5)), rtol=0.04)
    assert len(calls) < 220
    x = sde.simulate(lambda t, x: 9 * np.cos(9 * t), constant(1), 0, [0, 2], 100, 5)[1]
    np.testing.assert_allclose(x, np.sin(18) + sde.brownian([0, 2], 100, 5)[1], atol=0.02)


def test_substeps_are_a_finer_grid_of_which_less_is_kept():
    fine = sde.simulate(lambda t, x: t - x, constant(1), 0, np.linspace(0, 2, 9), 3, substeps=1)
    np.testing.assert_allclose(
        sde.simulate(lambda t, x: t - x, constant(1), 0, [0, 1, 2], 3, substeps=4), fine[::4]
    )


def test_a_matrix_mixes_the_noises_whether_or_not_it_depends_on_the_path():
    L = np.array([[1.0, 0.0, 0.5], [1.0, 2.0, 0.0]])
    shared = sde.simulate(constant(0), constant(L), [0, 0], [0, 1], N, matrix=True)
    own = sde.simulate(constant(0), constant(np.tile(L, (N, 1, 1))), [0, 0], [0, 1], N, matrix=True)
    np.testing.assert_allclose(np.cov(shared[1].T), L @ L.T, rtol=0.08)
    np.testing.assert_allclose(own, shared)


def test_each_path_may_have_its_own_start():
    x = sde.simulate(pull, constant(0), [1, 2, 4], pd.Series([0, 0.5]), 3, x0_per_path=True, substeps=1)
    np.testing.assert_allclose(x, [[1, 2, 4], [0.5, 1, 2]])


@each_method
def test_functions_that_write_into_their_argument_change_nothing(method):
    x0, t = np.array([1.0, 2.0]), np.linspace(0, 1, 5)
    rude = lambda t, x: np.negative(x, out=x)  # noqa: E731
    np.testing.assert_array_equal(
        sde.simulate(rude, rude, x0, t, method=method), sde.simulate(pull, pull, x0, t, method=method)
    )
    assert x0.tolist() == [1, 2]


def test_a_blow_up_names_its_time():
    with pytest.raises(Diverged) as error:
        sde.simulate(lambda t, x: x * x, constant(0.01), 1, np.linspace(0, 2, 2001), 5)
    assert float(re.search(r"t = ([\d.]+\d)", str(error.value))[1]) == pytest.approx(1, abs=0.05)
    with pytest.raises(Diverged, match=r"t = 0\.5\b"):
        sde.simulate(pull, lambda t, x: np.sqrt(x), -1, [0, 0.5, 1], substeps=1)
    with pytest.raises(Diverged, match="domain"):
        sde.simulate(pull, lambda t, x: np.sqrt(x), -1, [0, 0.5, 1])


def test_a_containers_memory_limit_is_respected(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(limits, "CONTAINER_LIMITS", [tmp_path / "absent", limit])
    limit.write_text("max\n")
    assert sde.brownian([0, 1], 300_000).shape == (2, 300_000)
    limit.write_text("20000000\n")
    with pytest.raises(ValueError, match="GB of memory"):
        sde.brownian([0, 1], 300_000)


def test_more_paths_than_memory_holds_are_refused_before_any_work():
    def never(t, x):
        raise AssertionError("the drift was called")

    for request in (
        lambda: sde.simulate(never, never, 0, np.linspace(0, 1, 1001), 10**10),
        lambda: sde.simulate(never, never, 0, [0, 1], 10**30),
        lambda: sde.simulate(never, never, 0, [0, 1], substeps=10**13),
        lambda: sde.brownian([0, 1], 10**13),
    ):
        with pytest.raises(ValueError, match="n_paths.*GB of memory"):
            request()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t": [0, 2, 1]}, "t must not decrease"),
        ({"t": []}, "t is empty"),
        ({"x0": [np.nan, 0]}, "x0 must be finite"),
        ({"n_paths": 0}, "n_paths"),
        ({"seed": -1}, "seed"),
        ({"method": "heun"}, "method"),
        ({"drift": 1.0}, "drift must be a function"),
        ({"drift": constant(None)}, "drift must return real numbers"),
        ({"drift": lambda t, x: x[:, 0]}, "drift must return the shape"),
        ({"diffusion": constant(np.eye(2))}, "matrix=True"),
        ({"diffusion": constant(np.eye(2)), "n_paths": 1}, "matrix=True"),
        ({"diffusion": constant(np.eye(3)), "matrix": True}, "diffusion must return"),
        ({"matrix": True, "method": "milstein"}, "Lévy"),
        ({"noise": np.zeros((2, 3, 2))}, "noise"),
        ({"x0_per_path": True}, "x0 must have a row"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"drift": pull, "diffusion": constant(1), "x0": [0, 0], "t": [0, 1], "n_paths": 3}
    with pytest.raises(ValueError, match=message):
        sde.simulate(**good | change)


@given(st.floats(0, 1), st.integers(0, 100))
def test_the_sum_of_beta_dbeta_is_an_identity_in_the_quadratic_variation(point, seed):
    beta = sde.brownian(np.linspace(0, 1, 21), 2, seed)
    expected = beta[-1] ** 2 / 2 + (point - 0.5) * (np.diff(beta, axis=0) ** 2).sum(axis=0)
    np.testing.assert_allclose(sde.stochastic_sum(beta, beta, point)[-1], expected, atol=1e-12)


@pytest.mark.parametrize(("point", "rows"), [(0, [0, 4]), (0.25, [1, 5]), (1, [4, 8])])
def test_a_long_step_reads_the_integrand_inside_it(point, rows):
    g, beta = np.random.default_rng(0).normal(size=(2, 9))
    expected = np.cumsum([0, *(g[rows] * np.diff(beta[::4]))])
    np.testing.assert_allclose(sde.stochastic_sum(g, beta, point, stride=4), expected)


def test_a_generator_is_used_a_seed_has_its_own_stream_and_none_is_fresh():
    expected = np.random.default_rng(3).normal(size=5)
    assert not np.isin(sde.brownian([0, 1], 5, seed=3)[1], expected).any()
    np.testing.assert_allclose(sde.brownian([0, 1], 5, seed=np.random.default_rng(3))[1], expected)
    assert sde.brownian([0, 1], seed=None)[1] != sde.brownian([0, 1], seed=None)[1]


def test_dates_are_days():
    dates, days = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-05"]), [0, 1, 4]
    assert np.array_equal(sde.simulate(pull, constant(1), 0, dates), sde.simulate(pull, constant(1), 0, days))
    x = np.linspace(-4, 4, 41)
    assert np.array_equal(*(fokker_planck.density(pull, constant(1), 0, t, x) for t in (dates, days)))


def test_the_bundled_systems_go_straight_into_the_solvers():
    t, x0 = np.linspace(0, 1, 11), np.array([0.5, 0.0])
    expected = systems.path(systems.van_der_pol, x0, t)
    np.testing.assert_allclose(ode.solve(systems.van_der_pol, x0, t), expected, atol=1e-5)
    paths = sde.simulate(systems.van_der_pol, constant(0), x0, t, substeps=200)
    np.testing.assert_allclose(paths[:, 0], expected, atol=1e-3)


def test_fokker_planck_matches_a_gaussian_a_log_normal_and_a_steady_state():
    def bell(x, m, P):
        return np.exp(-((x - m) ** 2) / (2 * P)) / np.sqrt(2 * np.pi * P)

    t, x = np.linspace(0, 1, 201), np.linspace(-5, 5, 501)
    p = fokker_planck.density(lambda t, x: t - x, constant(1), 1.01, t, x)
    np.testing.assert_allclose(p[-1], bell(x, 2.01 / np.e, (1 - np.exp(-2)) / 2), atol=5e-4)
    np.testing.assert_allclose(p[10:].sum(axis=1) * 0.02, 1, atol=1e-4)

    p = fokker_planck.density(lambda t, x: 4 * x * (1 - x * x), constant(1), 0, 5 * t, x / 2)[-1]
    steady = np.exp(-2 * (x**2 / 4 - 1) ** 2)
    np.testing.assert_allclose(p, steady / steady.sum() / 0.01, atol=1e-3)

    x = np.linspace(0.01, 8, 800)
    p = fokker_planck.density(lambda t, x: 0.1 * x, lambda t, x: 0.5 * x, 1, t, x)[-1]
    np.testing.assert_allclose(p, bell(np.log(x), 0.1 - 0.125, 0.25) / x, atol=2e-3)


@pytest.mark.parametrize(
    "t", [np.r_[np.linspace(0, 0.001, 200), 5], [0, 1e-9, 5], [0, 0, 5, 5], np.linspace(0, 5, 3000)]
)
def test_fokker_planck_does_not_depend_on_the_times_asked_for(t):
    x = np.linspace(-5, 5, 201)
    p = fokker_planck.density(pull, constant(1), 1, t, x)
    np.testing.assert_allclose(np.trapezoid(p, x), 1)
    np.testing.assert_allclose(p[-1], np.exp(-((x - np.exp(-5)) ** 2)) / np.sqrt(np.pi), atol=3e-4)


@pytest.mark.parametrize(("L", "points"), [(0.05, 81), (0.05, 401), (0.02, 201), (0.5, 17)])
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_fokker_planck_does_not_blur_a_small_noise_on_a_coarse_grid(L, points, unit):
    x = np.linspace(-3, 5, points)
    p = fokker_planck.density(constant(unit), constant(unit * L), 0, [0, 2], unit * x)[-1] * unit
    exact = np.exp(-((x - 2) ** 2) / (4 * L * L)) / np.sqrt(4 * np.pi * L * L)
    np.testing.assert_allclose(p, exact, atol=0.02 * exact.max())


def test_fokker_planck_follows_a_quick_force_and_a_path_with_no_noise():
    x = np.linspace(-4, 4, 161)
    p = fokker_planck.density(lambda t, x: 200 * np.cos(200 * t), constant(0.5), 0, [0, 1], x)[-1]
    assert np.trapezoid(p * x, x) == pytest.approx(np.sin(200), abs=0.02)
    p = fokker_planck.density(pull, constant(0), 2, [0, np.log(2)], x)[-1]
    assert 0.05 * p[100] > 0.95 and x[100] == pytest.approx(1)


def test_fokker_planck_is_right_when_asked_for_one_late_time():
    x = np.linspace(-5, 5, 201)
    p = fokker_planck.density(pull, constant(1), 0, [0, 1], x)
    assert p.shape == (2, 201) and 0.05 * p[1] @ x**2 == pytest.approx((1 - np.exp(-2)) / 2, rel=1e-3)
