import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib.data import recall
from course_lib.models import costs, forward_mode, portfolio, rnn
from course_lib.models.rnn import windowed
from course_lib.numerics.trees import flatten, unflatten
from tests.support import assert_trees_close, complex_step

sizes = st.integers(1, 4)


def problem(T, N_x=2, N_h=3, N_y=2, seed=0):
    rng = np.random.default_rng(seed)
    params = rnn.init(N_x, N_h, N_y, seed)
    params = unflatten(flatten(params) + rng.normal(0, 0.2, flatten(params).size), params)
    return params, rng.normal(size=(T, N_x)), rng.normal(size=(T, N_y))


def plain_cost(params, x, y, window=None, frozen=None):
    """With `window`, each window starts from a state that does not depend on the parameters."""
    a, b, c, d, e = params
    h, total = 0 * c, 0
    for t in range(len(x)):
        h = np.tanh(c + d @ (frozen[t - 1] if window and t and t % window == 0 else h) + e @ x[t])
        total += ((a + b @ h - y[t]) ** 2).sum() / 2
    return total


@given(st.integers(1, 3 * windowed.BLOCK), sizes, sizes, sizes, st.integers(0, 99))
def test_rtrl_equals_bptt(T, N_x, N_h, N_y, seed):
    case = problem(T, N_x, N_h, N_y, seed)
    assert_trees_close(rnn.rtrl(*case), rnn.cost_and_gradient(*case))


def test_rtrl_equals_complex_steps():
    params, x, y = problem(7)
    assert_trees_close(rnn.rtrl(params, x, y)[1], complex_step(lambda p: plain_cost(p, x, y), params))


@pytest.mark.parametrize("window", [1, 2, 3, 7, 50])
def test_truncation_is_the_gradient_with_the_state_frozen_at_each_cut(window):
    params, x, y = problem(7)
    h = rnn.forward(params, x).h
    expected = plain_cost(params, x, y), complex_step(lambda p: plain_cost(p, x, y, window, h), params)
    assert_trees_close(rnn.truncated_bptt(params, x, y, window), expected)


def test_every_layout_of_sequences_and_every_sum_over_time():
    params, x, y = problem(140)
    for arguments in (
        (x.reshape(4, 35, 2), y.reshape(4, 35, 2)),
        ([x[:1], x, x[5:9]], [y[:1], y, y[5:9]]),
        (x.tolist(), (y > 0).astype(int), costs.bernoulli),
        (x, y[:, 0] > 0, costs.categorical),
        (x, y[:, 0], costs.gaussian),
    ):
        expected = rnn.cost_and_gradient(params, *arguments)
        assert_trees_close(rnn.rtrl(params, *arguments), expected)
        assert_trees_close(rnn.truncated_bptt(params, *arguments[:2], 140, *arguments[2:]), expected)


def test_inputs_are_not_changed():
    case = problem(5)
    before = flatten(case)
    rnn.rtrl(*case), rnn.truncated_bptt(*case, 2)
    assert (flatten(case) == before).all()


@pytest.mark.parametrize(
    "cost", [portfolio.sharpe_cost(), lambda y_hat, y: (y_hat.mean(), 0 * y + 1 / y.size)]
)
@pytest.mark.parametrize("T", [2, 3, 20, 300])
def test_a_cost_that_is_no_sum_is_refused(cost, T):
    with pytest.raises(ValueError, match="sum over time"):
        rnn.rtrl(*problem(T), cost)
    with pytest.raises(ValueError, match="sum over time"):
        rnn.truncated_bptt(*problem(T), 5, cost)


def test_bad_arguments_are_named():
    params, x, y = problem(5)
    with pytest.raises(ValueError, match="window"):
        rnn.truncated_bptt(params, x, y, 0)
    with pytest.raises(ValueError, match="x must"):
        rnn.rtrl(params, x[:, :1], y)
    with pytest.raises(ValueError, match="cost must return"):
        rnn.rtrl(params, x, y, lambda y_hat, y: (0.0, np.zeros(3)))
    with pytest.raises(ValueError, match="2500 hidden units would need"):
        rnn.rtrl(rnn.init(2, 2500, 2), x, y)
    with pytest.raises(ValueError, match="delay"):
        recall.cues(-1)


def test_forward_mode_keeps_no_states():
    def peak(method, T):
        case = problem(T, 1, 16, 1)
        method(*problem(2))
        tracemalloc.start()
        method(*case)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used / 8

    per_step = [
        (peak(method, 1500) - peak(method, 500)) / 1000 for method in (rnn.rtrl, rnn.cost_and_gradient)
    ]
    assert per_step[0] < 3 < 16 <= per_step[1]  # a copy of x and y, against every state


def test_prices_are_the_multiplications_that_the_textbook_loops_do():
    N_x, N_h, N_y, T = 2, 5, 3, 4
    shapes = (N_h, 1 + N_h + N_x), (N_h, N_h), (N_y, N_h)
    count = 0

    class Number:
        def __mul__(self, other):
            nonlocal count
            count += 1
            return self

        def __add__(self, other):
            return self

    w, d, b = (np.full(shape, Number()) for shape in shapes)
    u, M = w[0], np.full((N_h, w.size), Number())
    h = w @ u
    error = b @ h
    dC_dh, _ = error @ b, np.outer(error, h)
    shared, count = count, 0
    _ = d.T @ dC_dh, np.outer(dC_dh, u)
    backwards, count = count, 0
    _ = dC_dh @ (d @ M)
    prices = forward_mode.prices(N_x, N_h, N_y, T)
    assert prices["BPTT"].multiplications == T * (shared + backwards)
    assert prices["RTRL"].multiplications == T * (shared + count)


def test_a_mean_is_refused_even_if_it_scores_only_late_steps():
    def late_mean(y_hat, y):
        error = (y_hat - y) * (y != 0) / len(y)
        return len(y) * np.vdot(error, error) / 2, error

    with pytest.raises(ValueError, match="sum over time"):
        rnn.rtrl(rnn.init(1, 2, 1), np.ones(400), np.arange(400) > 300, late_mean)
