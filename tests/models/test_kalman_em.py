"""EM, against worked cases and against the slopes of the likelihood."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from course_lib.checks.compare import slopes
from course_lib.models import kalman
from tests.models.state_space import NAN, PLANAR, SCALAR, assert_covariances, random_case, rescaled

pytestmark = pytest.mark.filterwarnings("ignore::course_lib.numerics.results.FitWarning")
seeds = st.integers(0, 2**32 - 1)
subsets = st.sets(st.sampled_from(kalman.Model._fields), min_size=1)
X = np.array([[1, 2, 3], [2, 4, 1], [0, 1, -1], [-1, 0, 2], [3, 1, 0]])


def test_one_step_on_all_six_parameters():
    fit = kalman.em(PLANAR, X, max_iter=1)
    model = fit.model
    assert_allclose(model.A, [[0.101497, 1.364903], [0.041811, 0.232971]], atol=1e-6)
    assert_allclose(model.B[0], [0.961497, 0.153268], atol=1e-6)
    assert_allclose(model.Q, [[0.689681, -0.026531], [-0.026531, 0.286396]], atol=1e-6)
    assert_allclose(model.R.diagonal(), [1.158705, 1.376978, 0.850330], atol=1e-6)
    assert_allclose(model.m0, [0.537235, 1.281927], atol=1e-6)
    assert_allclose(fit.logliks, [-26.901508, -22.842363], atol=1e-6)
    assert not fit.converged and "max_iter" in fit.reason


def test_a_gap_is_not_a_zero_residual():
    fit = kalman.em(SCALAR, [5, NAN, -1, 3], learn=["R"])
    assert fit.converged and "tol" in fit.reason
    assert fit.model.R.item() == pytest.approx(5.13006, abs=1e-4)
    assert fit.logliks[-1] == pytest.approx(-7.076843, abs=1e-6)


@given(seeds)
def test_steps_with_gaps_and_several_sequences_obey_fishers_identity(seed):
    """Learning one parameter, the step is the likelihood's slope times a known positive factor."""
    rng = np.random.default_rng(seed)
    series = [kalman.simulate(PLANAR, T, seed + T).x for T in (1, 4, 7)]
    for x in series:
        x[rng.random(x.shape) < 0.3] = NAN

    def slope_and_step(name):
        def loglik(value):
            value = (value + value.T) / 2 if name in ("Q", "R", "P0") else value
            return sum(kalman.filter(PLANAR._replace(**{name: value}), x).loglik for x in series)

        old = getattr(PLANAR, name).astype(float)
        return slopes(loglik, old), getattr(
            kalman.em(PLANAR, *series, learn=name, max_iter=1).model, name
        ) - old

    read = ~np.isnan(np.vstack(series)).all(axis=1)
    for name, count in (("Q", 9), ("R", read.sum()), ("P0", 3)):
        (slope, step), cov = slope_and_step(name), getattr(PLANAR, name)
        assert_allclose(step, 2 * cov @ slope @ cov / count, atol=1e-6)
    beliefs = [kalman.smooth(PLANAR, x) for x in series]
    squares = [covs + means[:, :, None] * means[:, None] for means, covs, _ in beliefs]
    slope, step = slope_and_step("A")
    assert_allclose(step @ sum(square[:-1].sum(axis=0) for square in squares), PLANAR.Q @ slope, atol=1e-6)
    slope, step = slope_and_step("B")
    assert_allclose(step @ np.vstack(squares)[read].sum(axis=0), PLANAR.R @ slope, atol=1e-6)
    slope, step = slope_and_step("m0")
    assert_allclose(3 * step, PLANAR.P0 @ slope, atol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_collapsing_variances_stop_the_fit_soundly(unit):
    fit = kalman.em(rescaled(PLANAR, np.eye(2), unit), X * unit, max_iter=500)
    assert np.diff(fit.logliks).min() > -1e-6
    assert_covariances(fit.model.Q, fit.model.R, fit.model.P0)
    assert not fit.converged and "collapsing" in fit.reason
    assert kalman.filter(fit.model, X * unit).loglik == pytest.approx(fit.logliks[-1])


@pytest.mark.parametrize("x", [np.arange(8.0), 0.5 ** np.arange(8), [1, 2], [1, -1] * 4, [0, 1, NAN]])
def test_data_without_noise_never_count_as_converged(x):
    start = kalman.Model([[1, 1], [0, 1]], [1, 0], 1, 1, [0, 0], 1)
    fit = kalman.em(start, x)
    assert not fit.converged
    assert np.diff(fit.logliks).min() > -1e-6 and all(np.isfinite(part).all() for part in fit.model)


@given(seeds, subsets, st.booleans())
def test_any_subset_climbs_and_leaves_the_rest_alone(seed, learn, singular):
    rng = np.random.default_rng(seed)
    model, x = random_case(rng, singular, steps=40)
    if singular:
        model = model._replace(R=model.R + np.eye(len(model.R)))
        x = x + rng.normal(size=x.shape)
    fit = kalman.em(model, x, learn=learn, max_iter=8, tol=0)
    assert len(fit.logliks) == 9 and np.diff(fit.logliks).min() > -1e-9
    assert_covariances(fit.model.Q, fit.model.R, fit.model.P0)
    assert np.linalg.matrix_rank(fit.model.Q, rtol=1e-12) == np.linalg.matrix_rank(model.Q, rtol=1e-12)
    for name in set(model._fields) - learn:
        assert (getattr(fit.model, name) == getattr(model, name)).all()


@given(seeds)
def test_em_commutes_with_units_and_a_change_of_basis(seed):
    rng = np.random.default_rng(seed)
    model, x = random_case(rng, steps=30)
    W = 10.0 ** rng.integers(-20, 20, (len(model.A), 1)) * np.linalg.qr(rng.normal(size=model.A.shape))[0]
    sensors = 10.0 ** rng.integers(-20, 20, len(model.B))
    plain, other = (
        kalman.em(model, x, max_iter=4),
        kalman.em(rescaled(model, W, sensors), x * sensors, max_iter=4),
    )
    assert_allclose(np.diff(other.logliks), np.diff(plain.logliks), atol=1e-7)
    assert_allclose(other.model.R / np.outer(sensors, sensors), plain.model.R, atol=1e-7)


def test_a_large_offset_does_not_swamp_the_noise():
    level = kalman.Model(1, 1, 1, 1, 0, 1e18)
    x = kalman.simulate(level._replace(P0=1), 200).x
    plain, far = (kalman.em(level, x + shift, learn=("Q", "R"), max_iter=5).model for shift in (0, 1e8))
    assert_allclose([far.Q, far.R], [plain.Q, plain.R], rtol=1e-6)


def test_an_exact_sensor_stays_exact_and_an_autoregression_is_least_squares():
    x = kalman.simulate(SCALAR._replace(R=0), 100).x[:, 0]
    fit = kalman.em(SCALAR._replace(R=0), x, learn=("A", "Q", "R"))
    assert fit.converged and fit.model.R == 0
    assert_allclose(fit.model.A, x[1:] @ x[:-1] / (x[:-1] @ x[:-1]))


def test_sensor_noise_can_be_learnt_when_the_dynamics_change_with_time():
    model = SCALAR._replace(A=np.linspace(0, 1, 49).reshape(-1, 1, 1))
    assert kalman.em(model, kalman.simulate(model, 50).x, learn="R").converged


@pytest.mark.parametrize(
    ("sequences", "options", "message"),
    [
        ([[3] * 12], {}, "constant"),
        ([[3]], {}, "too few"),
        ([[NAN, NAN]], {"learn": ["m0"]}, "too few"),
        ([], {}, "^sequences"),
        ([[1, 2], np.ones((2, 2))], {}, r"^sequences\[1\]"),
        ([[1, 2]], {"learn": ["C"]}, "^learn"),
        ([[1, 2]], {"max_iter": -1}, "^max_iter"),
        ([[1, 2]], {"tol": -1}, "^tol"),
    ],
)
def test_hopeless_requests_name_their_cause(sequences, options, message):
    with pytest.raises(ValueError, match=message):
        kalman.em(SCALAR, *sequences, **options)


@pytest.mark.slow
def test_a_million_steps_converge_on_the_truth():
    fit = kalman.em(SCALAR._replace(R=3), kalman.simulate(SCALAR, 10**6).x, learn="R")
    assert fit.converged and np.diff(fit.logliks).min() > -1e-8
    assert fit.model.R.item() == pytest.approx(1, abs=0.01)
