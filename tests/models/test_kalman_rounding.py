"""Exact sensors that pin down the whole state, against dense conditioning with 400 digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from course_lib.models import kalman
from tests.models.state_space import NAN, precise_case, random_case, rescaled


def moving_average(*sensors):
    """The state is (ε_t, ε_(t−1)) with ε_0 = 0.3. The sensor (1, b) alone multiplies an error by −b."""
    Q, R = np.diag([1.0, 0.0]), np.zeros((len(sensors), len(sensors)))
    return kalman.Model(np.eye(2, k=-1), np.array(sensors), Q, R, np.array([0, 0.3]), Q)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("unit", [1, 1e-30])
def test_a_redundant_sensor_stops_rounding_from_growing(missing, unit):
    model, gaps = moving_average([1, 7.1], [0.7, 0.2]), np.zeros((30, 2), bool)
    gaps[:, 1] = np.random.default_rng(0).random(30) < missing
    x, means, loglik = precise_case(model, gaps)
    states, sensors = np.array([unit, 1 / unit]), np.array([1, unit])
    got = kalman.smooth(rescaled(model, np.diag(states), sensors), x * sensors)
    assert_allclose(got.means / states, means, atol=1e-10)
    assert got.loglik == pytest.approx(loglik, abs=1e-9)


def test_growth_is_followed_while_digits_remain_and_then_refused():
    model = moving_average([1, 7.1])
    x, means, loglik = precise_case(model, np.zeros((9, 1), bool))
    assert_allclose(kalman.smooth(model, x).means, means, atol=1e-7)
    assert kalman.smooth(model, x).loglik == pytest.approx(loglik, abs=1e-7)
    x = kalman.simulate(model, 300).x
    for function in (kalman.filter, kalman.smooth, kalman.sample, kalman.lag_covariances, kalman.em):
        with pytest.raises(ValueError, match="ill-conditioned .* R is singular.* noise in R"):
            function(model, x)


def test_the_remedy_in_the_message_works():
    model = moving_average([1, 7.1])
    states, x = kalman.simulate(model, 300)
    got = kalman.smooth(model._replace(R=1e-10 * x.var()), x)
    assert_allclose(got.means[:-10], states[:-10], atol=1e-3)


def test_an_exact_sensor_that_damps_rounding_is_never_refused():
    model = moving_average([1, 1])  # on the boundary: errors add up, but do not grow
    states, x = kalman.simulate(model, 50_000)
    assert_allclose(kalman.filter(model, x).means, states, atol=1e-10)


def test_rounding_that_has_settled_is_judged_again_when_the_readings_grow():
    model = moving_average([1, 0.5])
    states, x = kalman.simulate(model, 3000)
    assert_allclose(kalman.filter(model, x).means, states, atol=1e-12)
    x[2000:] *= 1e13  # their last digit is now a thousandth of a shock
    with pytest.raises(ValueError, match=r"ill-conditioned from x\[200"):
        kalman.filter(model, x)


def test_a_contradiction_is_found_long_after_the_filter_has_settled():
    twins = kalman.Model(0.5, [[1], [2]], 1, 0, 0, 1)
    x = kalman.simulate(twins, 1000).x
    x[900] = 0.1, 0.21
    with pytest.raises(ValueError, match=r"x\[900, 1\] is impossible"):
        kalman.filter(twins, x)


@pytest.mark.filterwarnings("ignore:Not converged")
def test_noise_below_the_last_digit_is_refused_unless_the_misses_are_real():
    model = kalman.Model(0.5, [[1], [0.7]], 1, 1e-40, 0, 1)
    with pytest.raises(ValueError, match="smaller than the rounding"):
        kalman.filter(model, kalman.simulate(model, 20).x)
    x = 1e20 * np.random.default_rng(0).normal(size=(20, 2))  # EM may start in quite the wrong units
    assert kalman.em(model._replace(R=1), x, learn=("Q", "R"), max_iter=3).model.R.max() > 1e38


def test_a_vague_prior_does_not_hide_a_contradiction():
    with pytest.raises(ValueError, match=r"x\[1, 1\] is impossible"):
        kalman.filter(kalman.Model(0.5, [[1], [2]], 1, 0, 0, 1e18), [[4, 8], [1, 2.1]])


@pytest.mark.slow
def test_random_models_with_more_exact_sensors_than_shocks():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        n, k = rng.integers(3, 5), rng.integers(1, 3)
        A, shock = rng.normal(size=(n, n)), rng.normal(size=(n, k))
        A *= 0.95 / np.abs(np.linalg.eigvals(A)).max()
        Q = shock @ shock.T
        model = kalman.Model(
            A, rng.normal(size=(k + 1, n)), Q, np.zeros((k + 1, k + 1)), rng.normal(size=n), Q
        )
        x, means, loglik = precise_case(model, rng.random((30, k + 1)) < 0.1 * (seed % 2), seed)
        got = kalman.smooth(model, x)
        assert_allclose(got.means, means, atol=1e-7)
        assert got.loglik == pytest.approx(loglik, abs=1e-6)


@pytest.mark.slow
def test_long_singular_models_find_their_own_states_or_are_ill_conditioned():
    """Over 300 steps some of these models do amplify rounding beyond repair. None may do so silently."""
    for seed in range(2000):
        model, x = random_case(np.random.default_rng(seed), singular=True, steps=300)
        states, own = kalman.simulate(model, 300, seed)
        x = np.where(np.isnan(x), NAN, own)
        try:
            means, covs, loglik = kalman.smooth(model, x)
        except ValueError as error:
            assert "ill-conditioned" in str(error)
            assert np.linalg.matrix_rank(model.Q) + np.linalg.matrix_rank(model.R) <= len(model.R)
            continue
        allowed = 7 * np.sqrt(covs.diagonal(0, 1, 2)) + 1e-6 * (1 + np.abs(states).max())
        assert (np.abs(means - states) <= allowed).all()
        assert loglik > -5 * x.size
