"""`kalman.fit` and the forecasts, against measured slopes, dense Gaussians, ARMA and counts over many draws."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from course_lib import data
from course_lib.checks.compare import slopes
from course_lib.explore.em import random_start
from course_lib.models import arma, kalman
from course_lib.models.kalman.learning import Filtered, Problem, iterates
from course_lib.models.kalman.model import as_arrays, as_roots
from course_lib.models.kalman.score import score
from course_lib.models.kalman.search import stride
from course_lib.numerics.results import FitWarning, quietly
from tests.models.state_space import NAN, PLANAR, SCALAR, dense, random_case, rescaled

seeds = st.integers(0, 2**32 - 1)
NILE = data.nile().to_numpy()
LEVEL = kalman.Model(1, 1, 1e4, 1e4, 0, 1e7)
TREND = kalman.Model([[1, 1], [0, 1]], [1, 0], 1, 1, [0, 0], 1e7)
SUN = (data.sunspots() - data.sunspots().mean()) / data.sunspots().std()


@given(seeds, st.sampled_from([1, 2, 9, 150]))
def test_the_score_is_the_slope_of_the_likelihood(seed, T):
    model, x = random_case(np.random.default_rng(seed), steps=T)
    got = score(Filtered(as_roots(model), [x, x]))[0]
    for name in model._fields:

        def loglik(value, name=name):
            value = (value + value.T) / 2 if name in ("Q", "R", "P0") else value
            return 2 * kalman.filter(model._replace(**{name: value}), x).loglik

        measured = slopes(loglik, getattr(model, name))
        assert_allclose(getattr(got, name), measured, atol=1e-4 * (1 + abs(measured).max()))


@pytest.mark.parametrize("name", ["Q", "R", "P0"])
def test_the_score_holds_at_a_variance_of_zero(name):
    model = as_arrays(SCALAR._replace(**{name: 0}))
    x = kalman.simulate(SCALAR, 20).x
    rise = kalman.filter(SCALAR._replace(**{name: 1e-8}), x).loglik - kalman.filter(model, x).loglik
    assert getattr(score(Filtered(as_roots(model), [x]))[0], name) == pytest.approx(rise / 1e-8, rel=1e-4)


@pytest.mark.parametrize("Q", [1e-12, 1, 1e4, 1e14])
@pytest.mark.parametrize("R", [1e-12, 1, 1e4, 1e14])
def test_every_start_finds_the_published_variances_of_the_nile(Q, R):
    fit = kalman.fit(LEVEL._replace(Q=Q, R=R), NILE)
    assert fit.converged and fit.check.passed
    assert_allclose([fit.model.Q.item(), fit.model.R.item()], [1469.1, 15099], rtol=2e-3)
    assert fit.loglik == pytest.approx(kalman.filter(fit.model, NILE).loglik)
    assert fit.aic == pytest.approx(4 - 2 * fit.loglik)
    assert fit.bic == pytest.approx(2 * np.log(100) - 2 * fit.loglik)
    assert "±" in repr(fit) and fit.std_errors.A == 0


def test_estimates_and_errors_equal_those_from_the_measured_curvature():
    runs = [kalman.simulate(PLANAR, T, seed=T).x for T in (150, 60)]
    runs[0][np.random.default_rng(0).random((150, 3)) < 0.2] = NAN

    def cost(v):
        model = PLANAR._replace(A=v[:4].reshape(2, 2), Q=np.diag(v[4:6]), R=np.diag(v[6:]))
        return -sum(kalman.filter(model, x).loglik for x in runs)

    fit = kalman.fit(
        PLANAR._replace(A=np.zeros((2, 2)), Q=9, R=9), *runs, learn=("A", "Q", "R"), diagonal=("Q", "R")
    )
    ours, errors = (np.r_[m.A.ravel(), m.Q.diagonal(), m.R.diagonal()] for m in (fit.model, fit.std_errors))
    assert fit.model.Q[0, 1] == fit.model.R[0, 1] == fit.std_errors.R[0, 1] == 0
    assert minimize(cost, ours).fun > -fit.loglik - 1e-5
    H = [
        (slopes(cost, ours + h, step=1e-4) - slopes(cost, ours - h, step=1e-4)) / 2e-4
        for h in 1e-4 * np.eye(9)
    ]
    assert_allclose(errors, np.sqrt(np.linalg.inv(H).diagonal()), rtol=2e-3)


@pytest.mark.parametrize("power", [0, 6, -6])
def test_a_fit_is_the_same_in_any_units(power):
    x, start, learn = kalman.simulate(PLANAR, 200).x, as_arrays(PLANAR._replace(Q=5, R=5)), ("A", "Q", "R")
    W, sensors = np.diag([10.0**power, 1e3]), 10.0 ** np.array([-power, power, 2])
    plain, other = (
        kalman.fit(start, x, learn=learn),
        kalman.fit(rescaled(start, W, sensors), x * sensors, learn=learn),
    )
    assert other.loglik + 200 * np.log(sensors).sum() == pytest.approx(plain.loglik, abs=1e-4)
    assert_allclose(other.std_errors.R / np.outer(sensors, sensors), plain.std_errors.R, rtol=1e-2)


@pytest.mark.parametrize("units", [[1e-8] * 3, [1e6] * 3, [1e9] * 3, [1e-4, 1e5, 1]])
@pytest.mark.parametrize("learner", [kalman.fit, kalman.em])
def test_a_guess_of_ones_finds_a_factor_in_any_units(learner, units):
    truth = kalman.Model(0.8, [[1], [0.5], [-2]], 1, np.diag([0.5, 0.2, 1]), 0, 1)
    ones, options = kalman.Model(0.5, np.ones((3, 1)), 1, 1, 0, 1), {"learn": [*"ABR"], "diagonal": "R"}
    for seed in range(4):
        x = kalman.simulate(truth, 300, seed).x
        top, fit = kalman.fit(truth, x, **options), learner(ones, x * units, **options)
        height = kalman.filter(fit.model, x * units).loglik + 300 * np.log(units).sum()
        assert fit.converged and height == pytest.approx(top.loglik, abs=0.01)


@pytest.mark.parametrize("unit", [1e3, 1e6, 1e9])
def test_a_weak_factor_whose_loadings_cancel_is_found_from_ones_in_any_units(unit):
    truth = kalman.Model(0.8, [[-0.6], [0.3], [0.3]], 1, np.diag([0.5, 0.9, 0.6]), 0, 1)
    ones, options = kalman.Model(0.5, np.ones((3, 1)), 1, 1, 0, 1), {"learn": [*"ABR"], "diagonal": "R"}
    for seed in range(10):
        x = kalman.simulate(truth, 200, seed).x
        height = kalman.fit(ones, x * unit, **options).loglik + x.size * np.log(unit)
        assert height > kalman.filter(truth, x).loglik


def test_an_exact_sensor_keeps_its_weight_in_any_units():
    x = kalman.simulate(kalman.Model(0.8, [[1], [2e6]], 1, np.diag([0, 1e12]), 0, 1), 200).x
    fit = kalman.fit(kalman.Model(0.5, [[1], [1]], 1, np.diag([0, 1]), 0, 1), x, learn=[*"ABQR"])
    assert_allclose(fit.model.B.ravel(), [1, x[:, 0] @ x[:, 1] / (x[:, 0] @ x[:, 0])], rtol=1e-4)
    assert fit.model.B[0] == 1 and not fit.model.R[0].any()


def test_a_prior_in_the_wrong_units_is_named():
    with pytest.warns(FitWarning, match="from the prior"):
        kalman.fit(LEVEL, 1e6 * NILE)


def test_variances_far_too_large_shrink_in_a_few_strides_and_one_that_is_not_felt_stays():
    model = as_arrays(kalman.Model(np.eye(2), [1, 0], 1e12, 1e12, [0, 0], 1e7))
    *_, last = islice(iterates(Problem(model, [NILE[:, None]], {"Q", "R"}, set()), stride), 10)
    assert last.loglik == pytest.approx(kalman.filter(last.model, NILE).loglik)
    assert last.loglik > kalman.fit(LEVEL, NILE).loglik - 1
    assert last.model.Q[1, 1] == pytest.approx(1e12, rel=1e-3)


def test_a_large_offset_changes_nothing():
    far = kalman.fit(LEVEL._replace(m0=1e9), NILE + 1e9)
    assert_allclose(
        np.hstack(far.std_errors[2:4]), np.hstack(kalman.fit(LEVEL, NILE).std_errors[2:4]), rtol=1e-2
    )


def test_a_variance_that_is_best_at_zero_still_has_an_error():
    fit = kalman.fit(TREND, NILE, diagonal="Q")
    assert fit.converged and fit.model.Q[1, 1] < 1e-4
    raised = fit.model._replace(Q=fit.model.Q + np.diag([0, 2 * fit.std_errors.Q[1, 1]]))
    assert fit.loglik - kalman.filter(raised, NILE).loglik == pytest.approx(2, abs=0.1)


def test_zero_variances_keep_a_companion_form_and_the_fit_is_least_squares():
    start = kalman.Model([[0, 0], [1, 0]], [1, 0], np.diag([1, 0]), 0, [SUN.iloc[1], SUN.iloc[0]], 0)
    with quietly():
        fit = kalman.fit(start, SUN.iloc[1:], learn=("A", "Q"))
    x = SUN.to_numpy()
    assert_allclose(fit.model.A, [np.linalg.lstsq(np.c_[x[1:-1], x[:-2]], x[2:])[0], [1, 0]], atol=1e-4)
    assert fit.converged and np.count_nonzero(fit.model.Q) == 1


def test_a_first_state_with_no_variance_can_be_learnt():
    start = LEVEL._replace(Q=0, P0=0)
    for learner in (kalman.fit, kalman.em):
        with quietly():
            assert learner(start, NILE, learn=("m0", "R")).model.m0 == pytest.approx(NILE.mean(), abs=0.1)


def test_two_states_that_start_alike_part():
    with quietly():
        fit = kalman.fit(kalman.Model(np.eye(2) / 2, [1, 1], 1, 1, [0, 0], 1), SUN, learn=("A", "Q", "R"))
    assert fit.converged and round(2 * np.pi / np.angle(np.linalg.eigvals(fit.model.A)).max()) == 11


@pytest.mark.parametrize("seed", range(3))
def test_a_free_basis_is_fitted_no_worse_than_by_em_and_has_no_errors(seed):
    with quietly():
        fit = kalman.fit(random_start(2, seed), SUN, learn=("A", "B", "Q", "R"))
        slow = kalman.em(random_start(2, seed), SUN, learn=("A", "B", "Q", "R"), max_iter=200)
    assert fit.converged and fit.loglik > slow.logliks[-1]
    assert np.isnan(fit.std_errors.A).all() and (np.eye(2) == fit.model.P0).all()


@given(seeds, st.sets(st.sampled_from(kalman.Model._fields), min_size=1), st.booleans())
def test_any_subset_climbs_and_leaves_the_rest_alone(seed, learn, singular):
    rng = np.random.default_rng(seed)
    model, x = random_case(rng, singular, steps=40)
    model = model._replace(R=model.R + np.eye(len(model.R)))
    x = x + rng.normal(size=x.shape)
    with quietly():
        fit = kalman.fit(model, x, learn=learn | {"R"}, max_iter=60)
    assert fit.loglik == pytest.approx(kalman.filter(fit.model, x).loglik)
    assert fit.loglik >= kalman.filter(model, x).loglik
    for name in set(model._fields) - learn - {"R"}:
        assert (getattr(fit.model, name) == getattr(model, name)).all() and not getattr(
            fit.std_errors, name
        ).any()


@pytest.mark.parametrize("R", [1e-6, 1e-9])
def test_em_from_a_tiny_variance_ends_on_the_summit(R):
    fit = kalman.em(LEVEL._replace(R=R), NILE, learn=("Q", "R"))
    assert fit.converged and "stuck" in fit.reason and np.diff(fit.logliks).min() > -1e-9
    assert fit.model.R.item() == pytest.approx(15099, rel=2e-3)


@pytest.mark.parametrize(
    ("model", "x", "options", "said"),
    [
        (LEVEL, NILE, {"max_iter": 2}, "Not converged.*max_iter"),
        (PLANAR, kalman.simulate(PLANAR, 5).x, {"learn": PLANAR._fields}, "Not converged.*collapsing"),
        (TREND, np.arange(30.0), {}, "Not converged"),
        (SCALAR, SUN, {}, "Doubtful.*correlated"),
        (
            SCALAR._replace(A=0, P0=0, Q=0.5),
            np.random.default_rng(0).normal(size=99) * np.r_[NAN, np.ones(98)],
            {},
            "do not determine Q, R",
        ),
    ],
)
def test_a_fit_that_is_no_success_warns(model, x, options, said):
    with pytest.warns(FitWarning, match=said):
        kalman.fit(model, x, **options)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (PLANAR, {"diagonal": "R"}, "must start diagonal"),
        (PLANAR, {"diagonal": "A"}, "^diagonal"),
        (PLANAR._replace(Q=0), {"learn": "Q"}, "nothing to learn"),
    ],
)
def test_a_senseless_request_is_named(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        kalman.fit(model, kalman.simulate(PLANAR, 9).x, **options)


@given(seeds, st.booleans())
def test_forecasts_and_log_densities_equal_dense_conditioning(seed, stacks):
    model, x = random_case(np.random.default_rng(seed), stacks=stacks, steps=7)
    x[-2:] = NAN
    means, cov, loglik = dense(model, x)
    mean, std = kalman.forecast(model, x[:-2], 2)
    assert_allclose(mean, means[-2:] @ model.B.T, atol=1e-8)
    assert_allclose(
        std**2, [np.diag(model.B @ cov[t, :, t] @ model.B.T + model.R) for t in (5, 6)], rtol=1e-7
    )
    assert np.nansum(kalman.log_densities(model, x)) == pytest.approx(loglik)
    assert np.isnan(kalman.log_densities(model, x)[-2:]).all()


def test_predictions_are_those_of_the_same_model_as_an_arma():
    process = arma.Model([0.8], [], 2.0)
    same = kalman.Model(A=0.8, B=2, Q=0.5, R=0, m0=0, P0=0.5 / 0.36)
    x = np.where(np.arange(30) % 7 == 3, NAN, arma.simulate(process, 30))
    for name, more in (("predict", ()), ("residuals", ()), ("log_densities", ()), ("forecast", (4,))):
        assert_allclose(
            getattr(kalman, name)(same, x, *more), getattr(arma, name)(process, x, *more), atol=1e-12
        )


def turn(size, angle):
    return size * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


QUARTERS = np.array([[1, 0, 0, 0], [0, -1, -1, -1], [0, 1, 0, 0], [0, 0, 1, 0]])
NOISES, ALL = ("Q", "R"), ("A", "Q", "R")
SYSTEMS = {  # the truth's six parameters, its length, what is learnt, and what stays diagonal
    "noisy AR(1)": (0.9, 1, 0.5, 1, 0, 2, 300, ALL, ()),
    "negative AR(1)": (-0.7, 1, 1, 0.2, 0, 2, 100, ALL, ()),
    "noisy AR(2)": ([[1.3, -0.7], [1, 0]], [1, 0], np.diag([1, 0]), 1, [0, 0], 5, 200, ALL, ()),
    "cycle": (turn(0.9, 0.7), np.eye(2), 0.3, [[1, 0.4], [0.4, 2]], [0, 0], 2, 400, ALL, ()),
    "factor": (0.7, [[1], [2], [-1], [0.5]], 1, np.diag([1, 2, 0.5, 1]), 0, 2, 200, ("A", "B", "R"), "R"),
    "seasons": (QUARTERS, [1, 1, 0, 0], np.diag([0.3, 0.1, 0, 0]), 1, np.zeros(4), 9, 240, NOISES, "Q"),
    "faint slope": (TREND.A, [1, 0], np.diag([0.5, 1e-3]), 1, [0, 0], 1, 200, NOISES, "Q"),
    "damped trend": ([[1, 1], [0, 0.8]], [1, 0], np.diag([0.2, 0.05]), 2, [0, 0], 5, 120, NOISES, "Q"),
    "short level": (1, 1, 0.1, 1, 0, 100, 60, NOISES, ()),
    "two levels": (
        np.eye(2),
        np.eye(2),
        [[0.2, 0.1], [0.1, 0.3]],
        [[1, -0.3], [-0.3, 1]],
        [0, 0],
        10,
        150,
        NOISES,
        (),
    ),
    "tiny units": (1, [[1], [1]], 1e-13, np.diag([1e-12, 4e-12]), 0, 1e-9, 80, NOISES, "R"),
}


def coverage(system, draws):
    """For each learnt entry, the share of draws within two standard errors. A tenth of the readings are lost."""
    *parameters, T, learn, diagonal = SYSTEMS[system]
    truth, hits = as_arrays(kalman.Model(*parameters)), []
    for seed in range(draws):
        x = kalman.simulate(truth, T, seed).x
        x[np.random.default_rng([seed, 1]).random(x.shape) < 0.1] = NAN
        start = truth._replace(
            **{name: getattr(truth, name) * (0.6 if name in "AB" else 4) for name in learn}
        )
        start = start._replace(
            A=np.where(truth.Q.any(axis=1)[:, None], start.A, truth.A)
        )  # rows with no noise are fixed
        with quietly():
            fit = kalman.fit(start, x, learn=learn, diagonal=diagonal)
        assert fit.converged and fit.loglik > kalman.filter(truth, x).loglik
        true, got, errors = (np.concatenate(model, axis=None) for model in (truth, fit.model, fit.std_errors))
        hits.append((abs(got - true) <= 2 * errors)[errors != 0])
    return np.mean(hits, axis=0)


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("draws", [20, pytest.param(300, marks=pytest.mark.slow)])
def test_two_standard_errors_hold_the_truth(system, draws):
    shares = coverage(system, draws)
    assert shares.mean() >= 0.85
    assert draws < 100 or (shares.min() >= 0.85 and shares.mean() < 0.99)


@pytest.mark.parametrize("vague", [1e12, 1e13, 1e14])
def test_a_vague_prior_leaves_the_standard_errors_alone(vague):
    I = np.eye(2)
    x = kalman.simulate(kalman.Model([[0.8, 0.3], [-0.2, 0.7]], I, I, I / 4, [0, 0], I), 300).x
    x[0, 1] = NAN  # so that the prior outlasts the first reading
    fits = [kalman.fit(kalman.Model(I / 2, I, I, I, [0, 0], P0), x, learn=[*"AQR"]) for P0 in (1e4, vague)]
    assert_allclose(fits[1].std_errors.A, fits[0].std_errors.A, rtol=0.03)
