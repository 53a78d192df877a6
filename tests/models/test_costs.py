import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from course_lib.checks.compare import slopes
from course_lib.models import costs, rnn
from tests.support import assert_trees_close


def cases(rng, T):
    """Each cost with targets for four outputs, and its log density by SciPy."""
    return [
        (
            costs.bernoulli,
            rng.integers(2, size=(T, 4)),
            lambda u, y: stats.bernoulli.logpmf(y, special.expit(u)),
        ),
        (costs.categorical, rng.integers(4, size=T), lambda u, y: special.log_softmax(u, 1)[range(T), y]),
        (
            costs.gaussian,
            rng.normal(size=(T, 2)),
            lambda u, y: stats.norm.logpdf(y, u[:, :2], np.exp(u[:, 2:])),
        ),
    ]


@given(st.integers(1, 5), st.integers(0, 999))
def test_each_cost_is_minus_a_log_density_with_the_measured_slope(T, seed):
    rng = np.random.default_rng(seed)
    y_hat = rng.normal(size=(T, 4))
    for cost, y, log_density in cases(rng, T):
        C, slope = cost(y_hat, y)
        assert pytest.approx(-log_density(y_hat, y).sum()) == C
        assert_trees_close(slope, slopes(lambda u, cost=cost, y=y: cost(u, y)[0], y_hat), 1e-6)


def test_each_cost_plugs_into_the_backward_pass():
    rng = np.random.default_rng(0)
    params, x = rnn.init(2, 3, 4), rng.normal(size=(6, 2))
    for cost, y, _ in cases(rng, 6):
        measured = slopes(lambda p, cost=cost, y=y: cost(rnn.predict(p, x), y)[0], params)
        assert_trees_close(rnn.cost_and_gradient(params, x, y, cost)[1], measured, 1e-7)


def test_nothing_overflows():
    with warnings.catch_warnings(action="error"):
        logits = [[1000, 1001], [-1000, -1000]]
        expected = [[-1.3132617, -0.3132617], [-0.6931472, -0.6931472]]
        np.testing.assert_allclose(costs.log_softmax(logits), expected, atol=5e-8)
        assert costs.sigmoid([-800, 800]).tolist() == [0, 1]
        assert costs.categorical(logits, [0, 1])[0] == pytest.approx(1.3132617 + 0.6931472)
        assert_trees_close(costs.bernoulli([-800, 800], [1, 0]), (1600.0, np.array([[-1.0], [1.0]])))


@pytest.mark.parametrize(
    ("cost", "y_hat", "y", "message"),
    [
        (costs.bernoulli, [0, 0], [-1, 1], "y must lie between 0 and 1"),
        (costs.bernoulli, [0, 0], [1], "y must have a row"),
        (costs.bernoulli, [0, np.inf], [0, 1], "y_hat must be finite"),
        (costs.categorical, [[0, 0]], [2], "from 0 to 1"),
        (costs.categorical, [[0, 0]], [0.5], "whole numbers"),
        (costs.categorical, [[0, 0]], [[0, 1]], "y must have shape"),
        (costs.gaussian, [[0, 0, 0]], [1], "y_hat needs a mean"),
        (costs.gaussian, [[0, 0]], [[1, 1]], "y must have shape"),
    ],
)
def test_bad_arguments_are_named(cost, y_hat, y, message):
    with pytest.raises(ValueError, match=message):
        cost(y_hat, y)


def test_squared_error_never_broadcasts():
    y = np.arange(3.0)
    assert costs.squared_error(y[:, None], y)[0] == costs.squared_error(y, y[:, None])[0] == 0
    assert costs.squared_error(y[:, None], y)[1].shape == (3, 1)
    for other in (y[None], np.ones((3, 2)), 1.0):
        with pytest.raises(ValueError, match="shape"):
            costs.squared_error(y[:, None], other)
