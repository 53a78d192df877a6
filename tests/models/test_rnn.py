import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib.models import rnn
from tests.support import assert_trees_close, complex_step

sizes = st.integers(1, 4)


def outputs(params, x, h=0.0):
    a, b, c, d, e = params
    h = h + np.zeros(len(c))
    return np.array([a + b @ (h := np.tanh(c + d @ h + e @ x_t)) for x_t in x])


@given(sizes, sizes, sizes, st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 999))
def test_the_gradient_over_sequences_of_unequal_length(n_in, n_hidden, n_out, lengths, seed):
    rng = np.random.default_rng(seed)
    params = rnn.Params(*(rng.normal(size=array.shape) for array in rnn.init(n_in, n_hidden, n_out)))
    x, y = ([rng.normal(size=(T, n)) for T in lengths] for n in (n_in, n_out))

    def cost(params):
        return sum(((outputs(params, x_i) - y_i) ** 2).sum() / 2 for x_i, y_i in zip(x, y))

    assert_trees_close(rnn.cost_and_gradient(params, x, y), (cost(params), complex_step(cost, params)))
    assert_trees_close(rnn.predict(params, x), [outputs(params, x_i) for x_i in x])


@pytest.mark.parametrize("shape", [(1, 600), (3, 100), (300, 3)])
def test_the_gradient_of_long_sequences_and_of_many(shape):
    params, (x, y) = rnn.init(1, 1, 1), np.random.default_rng(0).normal(size=(2, *shape, 1))
    expected = complex_step(lambda p: sum(((outputs(p, u) - v) ** 2).sum() / 2 for u, v in zip(x, y)), params)
    assert_trees_close(rnn.cost_and_gradient(params, x, y)[1], expected)


def test_every_way_of_passing_data_gives_one_answer():
    params, (x, y) = rnn.init(2, 3, 2), np.random.default_rng(0).integers(5, size=(2, 3, 4, 2))
    one, three = rnn.cost_and_gradient(params, x[0], y[0]), rnn.cost_and_gradient(params, x, y)
    for form in (np.ndarray.tolist, pd.DataFrame, np.asfortranarray, lambda v: [v], lambda v: v[None]):
        assert_trees_close(rnn.cost_and_gradient(params, form(x[0]), form(y[0])), one)
    for form in (np.ndarray.tolist, list, tuple):
        assert_trees_close(rnn.cost_and_gradient(params, form(x), form(y)), three)
    assert rnn.predict(params, x).shape == y.shape


def test_backward_from_a_given_state():
    rng = np.random.default_rng(0)
    params, x, weights, h0 = (
        rnn.init(2, 3, 1),
        rng.normal(size=(4, 2)),
        rng.normal(size=(4, 1)),
        rng.normal(size=3),
    )
    result, h = rnn.backward(params, x, weights, h0), rnn.forward(params, x, h0).h
    assert_trees_close(result.gradient, complex_step(lambda p: (weights * outputs(p, x, h0)).sum(), params))

    def from_step_2(h2):
        return weights[1] @ params.b @ h2 + (weights[2:] * outputs(params, x[2:], h2)).sum()

    assert_trees_close(result.dC_dh[1], complex_step(from_step_2, h[1]))


def test_another_cost_sees_one_sequence_at_a_time():
    params, x = rnn.init(1, 2, 1), np.random.default_rng(0).normal(size=(3, 4, 1))
    got = rnn.cost_and_gradient(params, x, x, lambda y_hat, y: (y_hat.sum() ** 2, 2 * y_hat.sum() + 0 * y))
    assert_trees_close(got[1], complex_step(lambda p: sum(outputs(p, one).sum() ** 2 for one in x), params))


PARAMS, X = rnn.init(2, 3, 1), np.ones((4, 2))


@pytest.mark.parametrize(
    ("params", "x", "y", "cause"),
    [
        (PARAMS, X.T, np.ones(4), r"x must have shape \(T, 2\)"),
        (PARAMS, X, np.ones(3), "same lengths"),
        (PARAMS, [X, X[:2]], [np.ones(2), np.ones(4)], "same lengths"),
        (PARAMS, X, X, r"y must have shape \(T, 1\)"),
        (PARAMS, X, [1, 2, np.nan, 4], r"y\[2\] is nan"),
        (PARAMS, X[:0], np.ones(0), "T > 0"),
        (PARAMS, [], [], "x must have shape"),
        (PARAMS._replace(d=np.eye(2)), X, np.ones(4), r"d must be a matrix of shape \(3, 3\)"),
        (PARAMS._replace(e=PARAMS.e.T), X, np.ones(4), "e must have shape"),
        (PARAMS._replace(b=PARAMS.b * np.inf), X, np.ones(4), "b must be finite"),
        (PARAMS[:4], X, np.ones(4), "five arrays"),
    ],
)
def test_bad_input_names_the_argument(params, x, y, cause):
    with pytest.raises(ValueError, match=cause):
        rnn.cost_and_gradient(params, x, y)
