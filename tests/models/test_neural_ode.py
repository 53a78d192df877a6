from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der

from course_lib.data import spirals
from course_lib.models import adjoint, neural_ode, ode
from course_lib.models.neural_ode.windows import tiles
from course_lib.numerics import tape
from course_lib.numerics.lbfgs import lbfgs
from course_lib.numerics.optimise import Diverged, rmsprop
from course_lib.numerics.results import FitWarning
from tests.support import assert_trees_close, complex_step


@given(
    st.integers(0, 10_000),
    st.integers(1, 3),
    st.sampled_from([None, "cube"]),
    st.sampled_from(["squared", "absolute"]),
    st.integers(1, 3),
)
def test_the_kernel_matches_complex_steps_through_plain_rk4(seed, n_y, features, error, substeps):
    rng = np.random.default_rng(seed)
    params = neural_ode.init(n_y, 3, seed)._replace(bias2=rng.normal(size=n_y))
    t, y = np.sort(rng.uniform(size=(2, 3))), rng.normal(size=(2, 3, n_y))

    def cost(p):
        def f(t, y):
            return np.tanh((y**3 if features else y) @ p.W1 + p.bias1) @ p.W2 + p.bias2

        grids = [np.interp(np.arange(2 * substeps + 1) / substeps, range(3), times) for times in t]
        miss = np.array([ode.unroll(ode.rk4_step, f, y0, g)[::substeps] for y0, g in zip(y[:, 0], grids)]) - y
        return np.mean(miss * (miss if error == "squared" else np.sign(miss.real)))

    got = neural_ode.cost_and_gradient(params, t, y, features, error, substeps)
    assert_trees_close(got, (cost(params), complex_step(cost, params)))


def pulled(k, t, y):
    return -k * (y - 1)


def test_the_adjoint_does_not_rebuild_the_state_backwards():
    problem = pulled, 50, 0, [0, 0.02, 2], lambda path: path[1] + path[2]
    assert adjoint.gradient_by_adjoint(*problem)[1] == pytest.approx(0.02 / np.e, abs=1e-8)
    assert adjoint.gradient_through_solver(*problem, dt=0.002)[1] == pytest.approx(0.02 / np.e, abs=1e-6)
    with pytest.raises(Diverged, match="backwards to t = 0.02"):
        adjoint.gradient_by_adjoint(*problem, rebuild=True)


@pytest.mark.parametrize("t", [[0, 0.3, 0.3, 1], [1, 0.5, 0.2, 0]], ids=["rising", "falling"])
def test_the_three_gradients_agree(t):
    def f(params, t, y):
        return np.cos(t) * neural_ode.field(params, y, "cube")

    problem = f, neural_ode.init(2, 4), [[1, 0.5], [0, -1]], t, lambda path: (path * path).sum()
    expected = adjoint.gradient_through_solver(*problem, dt=0.02)
    assert_trees_close(adjoint.gradient_by_adjoint(*problem), expected, 1e-6)
    assert_trees_close(adjoint.gradient_by_adjoint(*problem, rebuild=True), expected, 1e-6)


@pytest.mark.parametrize("gradient", [adjoint.gradient_by_adjoint, adjoint.gradient_through_solver])
def test_a_gradient_of_a_blow_up_names_the_time(gradient):
    with pytest.raises(Diverged, match=r"t = (1|0\.99)"):
        gradient(lambda k, t, y: k * y * y, 1, 1, np.linspace(0, 2, 101), lambda path: path.sum())


def beside_a_huge_entry(w, t, y):
    return tape.stack([-0.01 * y[0], w * y[2], -w * y[1]])


@pytest.mark.parametrize("gradient", [adjoint.gradient_by_adjoint, adjoint.gradient_through_solver])
@pytest.mark.parametrize(
    ("f", "k", "y0", "exact"),
    [
        (lambda k, t, y: [0, 5] - k * y, 5.0, [0, 1], -0.2),  # at rest, where unstable steps look right
        (beside_a_huge_entry, 3.0, [1e5, 0, 1e-2], 0.1 * np.cos(30)),
        (lambda k, t, y: k * (t < 1) - 0.3 * y, 0.0, [0, 0], (np.exp(-2.7) - np.exp(-3)) / 0.3),
        (lambda k, t, y: k * (t - 5) * y, 4.0, [1, 1], 0.0),  # a dip to 1e-22
    ],
)
def test_a_gradient_chooses_its_own_steps(gradient, f, k, y0, exact):
    _, slope = gradient(f, k, y0, [0, 4, 10], lambda path: path[-1, 1])
    assert slope == pytest.approx(exact, rel=1e-4, abs=0 if exact else 1e-3)


def test_the_adjoint_blames_an_infinite_slope_and_not_the_state():
    with pytest.raises(Diverged, match="a slope of f may be infinite"):
        adjoint.gradient_by_adjoint(lambda k, t, y: 1 - k * y**0.5, 0.5, 0, [0, 10], lambda path: path[-1])


def test_the_adjoint_feels_a_short_dose_beside_a_huge_entry():
    def f(k, t, y):
        return np.array([0, 1]) * (k[0] * float(8 < t < 9) - k[1] * y)

    _, gradient = adjoint.gradient_by_adjoint(
        f, np.array([2, 0.1]), [1e12, 0], np.arange(13), lambda y: y[-1, 1]
    )
    exact = complex_step(lambda k: k[0] / k[1] * (np.exp(-3 * k[1]) - np.exp(-4 * k[1])), np.array([2, 0.1]))
    np.testing.assert_allclose(gradient, exact, rtol=1e-6)


def test_the_adjoint_feels_a_dose_far_shorter_than_a_gap_even_if_it_is_zero():
    for size in (0.0, 2.0):
        problem = lambda k, t, y: k * float(2.3 < t < 2.31) - y, size, 1.0, [0, 4], lambda y: y[-1]
        assert adjoint.gradient_by_adjoint(*problem)[1] == pytest.approx(np.exp(-1.69) - np.exp(-1.7))


def dose(t, fast, slow):
    return 100 * np.c_[np.exp(-fast * t), fast / (fast - slow) * (np.exp(-slow * t) - np.exp(-fast * t))]


@pytest.mark.parametrize(("fast", "slow", "seed"), [(1.5, 0.08, 0), (3, 0.2, 1), (0.7, 0.03, 2)])
def test_a_curve_that_is_sampled_densely_and_then_sparsely(fast, slow, seed):
    t = np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
    y = dose(t, fast, slow)
    fit = neural_ode.fit(t, y, seed=seed)
    assert np.abs(fit.predict(y[0], t) - y).max() < 2
    assert np.abs(ode.solve(lambda _, y: fit.field(y), y[0], t) - y).max() < 2


def test_dates_gaps_and_several_runs():
    days = np.arange(30.0)
    dates = pd.date_range("2024-03-01", periods=30)
    runs = [r * np.exp(-0.03 * days)[:, None] * np.c_[np.cos(days / 4), np.sin(days / 4)] for r in (1, 2)]
    seen = [runs[0][:20].copy(), runs[1].copy()]
    seen[0][[0, 5, 6]] = seen[1][[9, 29], 1] = np.nan
    fit = neural_ode.fit([dates[:20], dates[::-1]], [seen[0], seen[1][::-1]])
    assert np.abs(fit.predict(runs[1][0], dates) - runs[1]).max() < 0.05


def test_noise_passes_the_check_and_a_hidden_force_fails_it():
    t = np.linspace(0, 6, 150)
    y = np.c_[np.cos(t), np.sin(t)]
    assert neural_ode.fit(t, y + np.random.default_rng(0).normal(0, 0.03, y.shape), n_hidden=10).check.passed
    with pytest.warns(FitWarning, match="correlated"):
        neural_ode.fit(t, t + 0.4 * np.sin(8 * t), n_hidden=10)


def pendulum(t, y):
    return np.array([y[1], -np.sin(y[0]) - 0.15 * y[1]])


def noisy(f, y0, t, noise, seed):
    x = ode.solve(f, y0, t)
    return x, x + np.random.default_rng(seed).normal(0, noise, x.shape)


@pytest.mark.parametrize(
    "seed", [50, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(51, 60))]
)
@pytest.mark.parametrize(
    ("f", "end", "n", "noise"),
    [
        (pendulum, 20, 100, 0.03),
        pytest.param(lambda t, y: np.array([-y[1], y[0]]), 30, 300, 0.2, marks=pytest.mark.slow),
    ],
)
def test_the_field_does_not_follow_the_noise(f, end, n, noise, seed):
    t = np.linspace(0, end, n)
    x, y = noisy(f, [2, 0], t, noise, seed)
    fit = neural_ode.fit(t, y)
    assert fit.message.startswith("Converged")
    assert np.std(fit.predict(fit.starts[0], t) - x) < noise / 2
    assert np.std(fit.field(x) - f(0, x.T).T) < 0.07 * np.std(f(0, x.T))


def test_each_noisy_run_learns_its_own_start():
    t = [np.linspace(0, end, 5 * end) for end in (12, 3, 11)]
    x, y = zip(*(noisy(pendulum, [2 - k / 2, 0], t[k], 0.02, k) for k in range(3)))
    for run in y:
        run[0] += 0.06
    true, read = (np.array([run[0] for run in runs]) for runs in (x, y))
    errors = np.linalg.norm(neural_ode.fit(t, y).starts - true, axis=1) / np.linalg.norm(read - true, axis=1)
    assert errors[1:].max() < 0.5  # the first run starts where no other goes, so little corrects it


@pytest.mark.parametrize("seed", [50, 51])
def test_a_weak_hidden_force_is_not_learned_by_heart(seed):
    t = np.linspace(0, 20, 100)
    _, y = noisy(lambda t, y: pendulum(t, y) + np.array([0, 0.15 * np.cos(2.3 * t)]), [2, 0], t, 0.03, seed)
    with pytest.warns(FitWarning, match="Doubtful"):
        neural_ode.fit(t, y)


def error_of_fit(t, y, features=None, seed=0):
    return np.abs(neural_ode.fit(t, y, features, seed, progress=False).predict(y[0], t) - y).mean()


OTHER_SPIRALS = {
    "demo": {},
    "reversed": {"M": [[-0.2, -1.5], [1.5, -0.2]], "y0": (0, 1.5)},
    "fast": {"M": [[-0.05, 3], [-3, -0.05]], "y0": (2, 1)},
    "skewed": {"M": [[-0.05, 1], [-2.5, -0.15]], "y0": (-1.5, 1)},
    "uneven": {"t": np.sort(np.random.default_rng(0).uniform(0, 25, 300))},
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize("name", OTHER_SPIRALS)
def test_every_spiral_is_fitted_within_a_hundredth_from_every_seed(name, seed):
    assert error_of_fit(*spirals.cubic(**OTHER_SPIRALS[name]), "cube", seed) <= 0.01


def test_a_fit_takes_uneven_times_three_dimensions_and_any_units():
    t = np.sort(np.random.default_rng(0).uniform(0, 6, 60))
    y = np.column_stack([np.cos(t), np.sin(t), np.exp(-t)])
    scale = np.array([1e-6, 1, 1e5])
    times, states = 2000 + t / 50, scale * (y + 30)
    fit = neural_ode.fit(times, states, progress=False)
    path = fit.predict(states[0], times)
    assert np.abs(path / scale - 30 - y).mean() < 0.01
    adaptive = ode.solve(lambda t, y: fit.field(y), states[0], times)
    np.testing.assert_allclose(path / scale, adaptive / scale, atol=1e-3)


def test_a_fit_takes_a_list_of_numbers():
    y = [16, 8, 4, 2, 1]
    fit = neural_ode.fit(range(5), y)
    np.testing.assert_allclose(fit.predict(16, range(5)), y, atol=0.02)
    np.testing.assert_allclose(fit.predict([[8], [4]], [1, 0])[1], [[16], [8]], rtol=0.02)


def test_a_path_that_no_field_can_follow_gives_a_warning():
    t = np.linspace(0, 12, 30)
    with pytest.warns(FitWarning, match="Not converged.*latent_ode"):
        neural_ode.fit(t, np.sin(t), n_hidden=5, progress=False)


@given(st.integers(2, 60), st.integers(2, 60))
def test_tiles_cover_every_gap(n_points, window):
    batch = tiles(n_points, min(window, n_points))
    assert set(batch[:, :-1].ravel()) == set(range(n_points - 1))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: neural_ode.fit([0, 2, 1], [1, 2, 3]), "t must"),
        (lambda: neural_ode.fit([0, 1], [1, 2, 3]), "y must"),
        (lambda: neural_ode.fit([0, 1], [1, np.nan]), "y needs rows with no NaN"),
        (lambda: neural_ode.fit([0, 1], [1, 2], "square"), "features"),
        (lambda: neural_ode.cost_and_gradient(neural_ode.init(2), [[0, 1]], [[[1], [2]]]), "params"),
        (lambda: next(neural_ode.train([0, 1], [1, 2])).predict([1, 2], [0]), "y0"),
        (lambda: next(neural_ode.train([0, 1], [1, 2])).predict(1, [0, 1e12]), "steps"),
    ],
)
def test_bad_arguments_are_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()


def test_lbfgs_descends_rosenbrocks_valley_with_a_short_memory():
    steps = list(lbfgs(lambda x: (rosen(x), rosen_der(x)), np.zeros(6), 300, memory=5))
    assert (np.diff([step.cost for step in steps]) < 0).all()
    np.testing.assert_allclose(steps[-1].params, 1, atol=1e-6)


def test_rmsprop_first_moves_ten_rates_whatever_the_slope():
    _, step = islice(rmsprop(lambda x: (0.0, np.array([3.0, -200.0])), np.zeros(2), 5), 2)
    np.testing.assert_allclose(step.params, [-0.01, 0.01], rtol=1e-6)


def test_the_gradient_through_the_solver_chooses_its_own_steps():
    _, slope = adjoint.gradient_through_solver(
        lambda k, t, y: -k * y, 2.0, 1.0, [0, 1], lambda path: path[-1]
    )
    assert slope == pytest.approx(-np.exp(-2), rel=1e-3)
