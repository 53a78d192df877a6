"""The filter, smoother and sampler, against one dense Gaussian over all states and readings."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from course_lib.models import kalman
from course_lib.models.kalman.model import as_roots
from course_lib.models.kalman.passes import beliefs
from tests.models.state_space import (
    NAN,
    PLANAR,
    SCALAR,
    assert_covariances,
    dense,
    precise_case,
    random_case,
    rescaled,
)
from tests.support import reference_cases

pytestmark = pytest.mark.filterwarnings("ignore::course_lib.numerics.results.FitWarning")
seeds = st.integers(0, 2**32 - 1)


def assert_matches_dense(model, x, tolerance=1e-7):
    T = len(x)
    means, cov, loglik = dense(model, x)
    near = {"rtol": tolerance, "atol": tolerance * (1 + np.abs(cov).max() + np.abs(means).max())}
    smoothed, filtered = kalman.smooth(model, x), kalman.filter(model, x)
    assert_allclose(smoothed.means, means, **near)
    assert_allclose(smoothed.covs, cov[range(T), :, range(T)], **near)
    assert_allclose(kalman.lag_covariances(model, x), cov[range(1, T), :, range(T - 1)], **near)
    means, cov, _ = dense(model, np.where(np.arange(T)[:, None] <= T // 2, x, NAN))
    assert_allclose(filtered.means[T // 2], means[T // 2], **near)
    assert_allclose(filtered.covs[T // 2], cov[T // 2, :, T // 2], **near)
    assert_covariances(smoothed.covs, filtered.covs)
    assert smoothed.loglik == pytest.approx(filtered.loglik, abs=1e-9)
    if T > 1 and np.linalg.matrix_rank(model.Q).min() + np.linalg.matrix_rank(model.R) < len(model.R):
        # With more sensors than shocks, the oracle's log p(x) needs more digits than a float has.
        x, _, loglik = precise_case(model, np.isnan(x))
    assert_allclose(kalman.filter(model, x).loglik, loglik, **near)


@pytest.mark.parametrize("case", reference_cases("kalman"))
def test_the_smoother_matches_the_reference_answers(case):
    tolerance = 1e-5 if "very_large_P0" in case["name"] else 1e-6
    got = kalman.smooth(kalman.Model(*map(case.get, kalman.Model._fields)), np.array(case["x"], dtype=float))
    assert got.loglik == pytest.approx(case["loglik"], abs=tolerance)
    assert_allclose(got.means, case["smoothed_mean"], rtol=tolerance, atol=tolerance)
    last = np.array(case["smoothed_cov_last"])
    assert_allclose(got.covs[-1], last, rtol=0, atol=tolerance * np.abs(last).max())


def test_the_prior_is_of_the_first_state():
    filtered, smoothed = kalman.filter(SCALAR, [4, 1]), kalman.smooth(SCALAR, [4, 1])
    assert_allclose(filtered.means.ravel(), [3.5, 1.34285714])
    assert_allclose(filtered.covs.ravel(), [0.75, 0.54285714])
    assert_allclose([smoothed.means[0, 0], smoothed.covs[0, 0, 0]], [3.37142857, 0.68571429])
    assert_allclose(filtered.loglik, -3.55097535)


def test_more_sensors_than_states():
    x = [[1, 2, 3], [2, 4, 1], [0, 1, -1]]
    assert_allclose(kalman.filter(PLANAR, x).loglik, -15.24027981)
    assert_allclose(kalman.filter(PLANAR, x).means[-1], [0.87248195, -0.21659151])
    assert_allclose(kalman.smooth(PLANAR, x).means[0], [0.54269127, 1.28218362])
    assert_allclose(kalman.smooth(PLANAR, x[:1]).loglik, -4.52009282)


def test_a_missing_reading_is_skipped_and_the_others_still_count():
    partial = kalman.filter(PLANAR, [[1, NAN, 3], [NAN, 4, 1]])
    assert_allclose(partial.loglik, -7.21348670)
    assert_allclose(partial.means, [[0.5, 1.4], [2.37216042, 0.70589885]])
    x = [NAN, 3, NAN]
    assert_allclose(kalman.filter(SCALAR, x).means.ravel(), [2, 2.27272727, 1.13636364])
    assert_allclose(
        [kalman.smooth(SCALAR, x).means[0, 0], kalman.smooth(SCALAR, x).loglik], [3.09090909, -2.15201172]
    )
    means, covs, loglik = kalman.filter(SCALAR, [NAN, NAN])
    assert_allclose([*means.ravel(), *covs.ravel(), loglik], [2, 1, 3, 1.75, 0])


@pytest.mark.parametrize("vague", [1e18, 3.7e25, 1e100])
def test_a_vague_prior_cancels_nothing(vague):
    model = kalman.Model(1, 1, 0, 1, 0, vague)
    means, covs, loglik = kalman.filter(model, [1, 2, 6])
    assert_allclose([means.ravel(), covs.ravel()], [[1, 1.5, 3], [1, 1 / 2, 1 / 3]], rtol=1e-12)
    assert_allclose(loglik, -31.02938758 - np.log(vague / 1e18) / 2)
    assert_allclose(kalman.smooth(model, [NAN, 1, 2, 6]).covs, 1 / 3, rtol=1e-12)


@given(seeds, st.sampled_from([1e12, 1e18, 1e22]))
def test_a_vague_prior_and_no_state_noise_is_least_squares(seed, vague):
    rng = np.random.default_rng(seed)
    A, B, x = np.linalg.qr(rng.normal(size=(4, 4)))[0], rng.normal(size=(2, 4)), rng.normal(size=(30, 2))
    x[:6][rng.random((6, 2)) < 0.5] = NAN
    seen = ~np.isnan(x.ravel())
    design = np.vstack([B @ np.linalg.matrix_power(A, t) for t in range(30)])[seen]
    got = kalman.smooth(kalman.Model(A, B, 0, 1, np.zeros(4), vague), x)
    assert_allclose(got.means[0], np.linalg.lstsq(design, x.ravel()[seen])[0], atol=1e-7)
    assert_allclose(got.covs[0], np.linalg.inv(design.T @ design), atol=1e-7)
    assert_covariances(got.covs)


def test_tiny_units_lose_no_digits():
    got = kalman.filter(kalman.Model(0.5, 1, 1e-16, 1e-16, 2e-8, 3e-16), [4e-8, 1e-8])
    assert_allclose(got.means.ravel(), [3.5e-8, 1.34285714e-8])
    assert_allclose(got.loglik, 33.29038614)


@given(seeds, st.booleans())
def test_every_state_and_sensor_may_have_its_own_unit(seed, singular):
    rng = np.random.default_rng(seed)
    model, x = random_case(rng, singular)
    states, sensors = (2.0 ** rng.integers(-100, 100, size) for size in model.B.shape[::-1])
    got, plain = (
        kalman.smooth(rescaled(model, np.diag(states), sensors), x * sensors),
        kalman.smooth(model, x),
    )
    assert_allclose(got.means / states, plain.means, atol=1e-8)
    assert_allclose(got.covs / states / states[:, None], plain.covs, atol=1e-8)
    if not singular:
        assert got.loglik + (~np.isnan(x) @ np.log(sensors)).sum() == pytest.approx(plain.loglik, abs=1e-8)


@given(seeds, st.booleans())
def test_a_change_of_basis_changes_only_the_coordinates(seed, singular):
    rng = np.random.default_rng(seed)
    model, x = random_case(rng, singular)
    W = np.linalg.qr(rng.normal(size=model.A.shape))[0] * rng.uniform(0.3, 3, len(model.A))
    got, plain = kalman.smooth(rescaled(model, W), x), kalman.smooth(model, x)
    assert_allclose(got.means, plain.means @ W.T, atol=1e-6)
    assert_allclose(got.covs, W @ plain.covs @ W.T, atol=1e-6)
    assert got.loglik == pytest.approx(plain.loglik, abs=1e-6)


def test_a_state_or_a_sensor_may_have_no_noise():
    got = kalman.smooth(kalman.Model([[1, 1], [0, 1]], [[1, 0]], 0, 1, [0, 1], np.diag([1, 0])), [1, 1, 4])
    assert_allclose(got.means, [[0.75, 1], [1.75, 1], [2.75, 1]])
    assert_allclose(got.covs, [np.diag([0.25, 0])] * 3)
    assert_allclose(got.loglik, -4.82496278)
    means, covs, loglik = kalman.filter(SCALAR._replace(R=0), [4, 1])
    assert_allclose([*means.ravel(), *covs.ravel(), loglik], [4, 1, 0, 0, -3.55384988])


@settings(max_examples=80)
@given(seeds, st.booleans(), st.booleans())
def test_random_models_with_random_gaps(seed, singular, stacks):
    assert_matches_dense(*random_case(np.random.default_rng(seed), singular, stacks))


@given(seeds)
def test_offsets_and_sensors_that_change_equal_a_shifted_state_and_more_sensors(seed):
    rng = np.random.default_rng(seed)
    model, x = random_case(rng, steps=6)
    d, n = model.B.shape
    c, Bs, Rs = rng.normal(size=(5, n)), rng.normal(size=(6, d, n)), rng.uniform(1, 3, (6, 1, 1)) * model.R
    got = beliefs(as_roots(model)._replace(B=Bs, root_R=np.linalg.cholesky(Rs), c=c), x, smoothing=True)
    shift = np.zeros((6, n))
    for t in range(5):
        shift[t + 1] = model.A @ shift[t] + c[t]
    own = np.where(np.eye(6)[..., None], x - np.einsum("tij,tj->ti", Bs, shift), NAN).reshape(6, -1)
    means, cov, loglik = dense(model._replace(B=np.vstack(Bs), R=block_diag(*Rs)), own)
    assert_allclose(got.means, means + shift, atol=1e-8)
    assert_allclose(got.covs, cov[range(6), :, range(6)], atol=1e-8)
    assert got.loglik == pytest.approx(loglik)


@pytest.mark.slow
def test_thousands_of_random_models():
    for seed in range(3000):
        assert_matches_dense(*random_case(np.random.default_rng(seed), seed % 4 > 0, seed % 3 == 0), 1e-5)


@settings(max_examples=100)
@given(seeds)
def test_variances_may_decay_until_they_underflow(seed):
    rng = np.random.default_rng(seed)
    model, x = random_case(rng, singular=True, steps=1000)
    got = kalman.smooth(model._replace(A=0.6 * model.A, Q=0, R=1), x)
    assert np.isfinite(got.means).all() and np.abs(got.covs[-1]).max() < 1e-300


def test_an_exactly_predictable_reading_is_skipped_or_refused():
    twins = SCALAR._replace(B=[[1], [2]], R=0)
    assert kalman.filter(twins, [[4, 8], [1, 2]]).loglik == pytest.approx(-3.55384988)
    with pytest.raises(ValueError, match=r"x\[1, 1\] is impossible"):
        kalman.filter(twins, [[4, 8], [1, 2.1]])


def test_settled_covariances_wake_up_at_a_gap():
    x = kalman.simulate(PLANAR, 200).x
    x[50:100, 1], x[100], x[150:152, 0], x[-1] = NAN, NAN, NAN, NAN
    assert_matches_dense(PLANAR, x, 1e-10)


def test_a_slow_small_state_does_not_settle_with_a_fast_large_one():
    model = kalman.Model(np.diag([0.1, 1]), np.eye(2), np.diag([1e20, 0]), 1, [0, 0], 1)
    assert_allclose(kalman.filter(model, np.zeros((5000, 2))).covs[-1, 1, 1], 1 / 5001, rtol=1e-10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"B": PLANAR.B.T}, "^B needs"),
        ({"A": PLANAR.B}, "^A must be a square"),
        ({"A": [[1, np.inf], [0, 1]]}, "^A must be finite"),
        ({"A": [PLANAR.A] * 3}, "^A is a stack of 3, but 3 steps need 2"),
        ({"Q": [[1, 2], [0, 1]]}, "^Q .* not symmetric"),
        ({"Q": [[1, 2], [2, 1]]}, "^Q .* not positive"),
        ({"Q": [[1e-30, 2e-30], [2e-30, 1e-30]]}, "^Q .* not positive"),
        ({"Q": [[0, 1], [1, 0]]}, "^Q .* not positive"),
        ({"Q": [PLANAR.Q, -PLANAR.Q]}, r"^Q\[1\] .* negative variance"),
        ({"R": -1}, "^R .* negative variance"),
        ({"R": [1, 1, 1]}, "^R must be a matrix"),
        ({"R": [[1]]}, "^R must be a matrix"),
        ({"m0": 0}, "^m0 must have shape"),
        ({"P0": NAN}, "^P0 must be finite"),
    ],
)
def test_a_malformed_model_is_named(change, message):
    for function in (kalman.filter, kalman.smooth, kalman.sample):
        with pytest.raises(ValueError, match=message):
            function(PLANAR._replace(**change), np.ones((3, 3)))


@pytest.mark.parametrize("x", [np.ones((4, 2)), [1, 2, 3], np.ones((0, 3)), [[1, np.inf, 3]], "flow"])
def test_malformed_data_is_named(x):
    with pytest.raises(ValueError, match="^x "):
        kalman.filter(PLANAR, x)


def test_a_scalar_covariance_is_a_multiple_of_the_identity():
    logliks = [kalman.filter(PLANAR._replace(R=R), [[1, 2, 3]]).loglik for R in (2, 2 * np.eye(3))]
    assert logliks[0] == logliks[1]


def test_overflow_is_an_error():
    with pytest.raises(ValueError, match="overflows at row"):
        kalman.filter(SCALAR._replace(A=10), [1] + [NAN] * 400)
    with pytest.raises(ValueError, match="explosive"):
        kalman.simulate(SCALAR._replace(A=10), 400)


def test_a_fit_in_place_of_its_model_is_named():
    with pytest.raises(ValueError, match=r"Pass its \.model"):
        kalman.smooth(kalman.em(SCALAR, [1, 4, 2], max_iter=1), [1, 4, 2])


def test_pandas_is_accepted_and_inputs_are_unchanged():
    x = np.array([[1, NAN, 3], [NAN, 4, 1]])
    before = [np.copy(part) for part in (x, *PLANAR)]
    assert kalman.smooth(PLANAR, pd.DataFrame(x)).loglik == kalman.smooth(PLANAR, x).loglik
    kalman.em(PLANAR, x, max_iter=1)
    np.testing.assert_equal([x, *PLANAR], before)


def assert_drawn_from(paths, means, cov):
    draws, cov = paths.reshape(len(paths), -1), cov.reshape(means.size, -1)
    error = 5 * np.sqrt(cov.diagonal() / len(draws)) + 1e-9
    assert (np.abs(draws.mean(axis=0) - means.ravel()) < error).all()
    assert (np.abs(np.cov(draws.T) - cov) < 1.5 * np.outer(error, np.sqrt(cov.diagonal()) + 1e-3)).all()


def test_sampled_paths_have_the_joint_posterior():
    model, x = (
        PLANAR._replace(Q=np.ones((2, 2))),
        np.array([[1, NAN, 3], [NAN] * 3, [0, 1, -1], [NAN, 2, NAN]]),
    )
    assert_drawn_from(kalman.sample(model, x, 10_000).swapaxes(0, 1), *dense(model, x)[:2])
    assert (kalman.sample(model, x, seed=1) == kalman.sample(model, x, seed=1)).all()
    assert (kalman.sample(model, x, seed=1) != kalman.sample(model, x, seed=2)).all()


def test_simulations_have_the_prior():
    model = PLANAR._replace(A=np.array([PLANAR.A, PLANAR.A.T]), Q=np.array([PLANAR.Q, np.ones((2, 2))]))
    states, x = map(np.array, zip(*(kalman.simulate(model, 3, seed) for seed in range(2000))))
    assert_drawn_from(states, *dense(model, np.full((3, 3), NAN))[:2])
    assert_drawn_from((x - states @ PLANAR.B.T).reshape(-1, 3), np.zeros(3), PLANAR.R)


@pytest.mark.slow
def test_a_million_steps_in_linear_memory():
    peaks = []
    for T in (10**5, 10**6):
        states, x = kalman.simulate(PLANAR, T)
        x[np.random.default_rng(0).random(x.shape) < 0.1] = NAN
        tracemalloc.start()
        means, covs, _ = kalman.smooth(PLANAR, x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert_allclose(((means - states) ** 2 / covs.diagonal(0, 1, 2)).mean(axis=0), 1, atol=0.02)
    assert peaks[1] < 10.5 * peaks[0]
