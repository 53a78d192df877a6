import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from course_lib.numerics import tape
from tests.support import assert_trees_close, complex_step


def assert_gradient(function, *shapes):
    rng = np.random.default_rng(0)
    params = tuple(np.array(rng.uniform(0.5, 1.5, shape)) for shape in shapes)
    weights = rng.normal(size=np.shape(function(*params)))

    def cost(params):
        return (function(*params) * weights).sum()

    assert_trees_close(tape.value_and_gradient(cost, params), (cost(params), complex_step(cost, params)))


def test_the_gradient_through_time():
    def loss(W):
        h = np.array([1, 0.5])
        return sum((h := tape.tanh(W @ h)).sum() for _ in range(3))

    value, gradient = tape.value_and_gradient(loss, [[0, 0.5], [-1, 0.3]])
    assert value == pytest.approx(-1.20860124, abs=1e-8)
    np.testing.assert_allclose(gradient, [[-0.73090842, -0.64142423], [0.79508025, -1.02810885]], atol=1e-8)


@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
def test_arithmetic_with_any_broadcasting(shapes):
    assert_gradient(
        lambda u, v: (u + v) * (u - v) / v + u**v - 2 / u + (1 - v) * -u + 2**u, *shapes.input_shapes
    )


@given(mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=3))
def test_products_of_any_shapes(shapes):
    left, right = shapes.input_shapes
    assert_gradient(lambda u, v: u @ v + np.ones(left) @ v + u @ np.ones(right), left, right)


@pytest.mark.parametrize(
    "function",
    [
        lambda u: tape.tanh(u) * tape.exp(u) + tape.log(u) * tape.sin(u) - tape.cos(u) ** 3,
        lambda u: u.sum(0) * u.mean(-1, keepdims=True) + u.mean() + u.sum((0, 1)),
        lambda u: u.T.reshape(-1)[::2] + u.reshape((3, 2))[:, 0],
        lambda u: u[[0, 0, 1], [2, 2, 1]] + u[np.eye(2, 3) > 0].sum() + u[None, ..., 1].sum(),
        lambda u: u[0] + (u + u[1]) + u,
        lambda u: tape.stack([u, np.ones((2, 3)), u * u], axis=-2),
        lambda u: tape.concatenate([u[:, :1], np.ones((2, 2)), u], axis=-1),
        lambda u: sum(row * k for k, row in enumerate(u)),
        lambda u: u.sum()[None] * u[0, 0],
    ],
)
def test_each_operation_has_the_right_gradient(function):
    assert_gradient(function, (2, 3))


def test_a_slice_does_not_write_into_a_gradient_that_another_node_shares():
    assert_gradient(lambda u, v: u[0] * v[1] + (u + v), (3,), (3,))


def test_abs_a_power_of_zero_and_an_unused_parameter():
    params = {"u": [-2, 3], "v": 0, "unused": [1, 1]}
    _, gradient = tape.value_and_gradient(lambda p: abs(p["u"]).sum() + p["v"] ** 0, params)
    assert_trees_close(gradient, {"u": [-1, 1], "v": 0, "unused": [0, 0]})


def test_what_would_lose_a_gradient_is_refused():
    with pytest.raises(ValueError, match="one number"):
        tape.value_and_gradient(lambda u: u, np.ones(2))
    for escape in (np.tanh, lambda u: np.array([u, u]), float):
        with pytest.raises(TypeError):
            tape.value_and_gradient(escape, 1.0)
    with pytest.raises(ValueError, match="nested"):
        tape.value_and_gradient(lambda u: tape.value_and_gradient(lambda v: u * v, 1.0)[0], 1.0)


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt, operator.ge, max])
def test_a_comparison_is_refused_and_not_answered_wrongly(compare):
    for sides in (lambda u: (u, 1), lambda u: (np.ones(1), u)):
        with pytest.raises(TypeError, match="tape.value"):
            tape.value_and_gradient(lambda u, sides: u * compare(*sides(u)), 1.0, sides)


def test_a_pandas_series_may_stand_on_either_side():
    x = pd.Series([1.0, 2, 3], [7, 5, 6])
    assert tape.value_and_gradient(lambda u: ((x - u * x) ** 2).sum(), 2.0) == (14, 28)


def test_sigmoid_has_a_slope_far_from_zero():
    total, slope = tape.value_and_gradient(lambda u: tape.sigmoid(u).sum(), np.array([-1000, 0, 1000]))
    assert (total, slope.tolist()) == (1.5, [0, 0.25, 0])


def test_a_power_has_both_slopes_at_a_base_of_zero():
    base = np.array([0.0, 4.0])
    _, (to_base, to_power) = tape.value_and_gradient(lambda p: (p[0] ** p[1]).sum(), (base, 1.5))
    assert to_base.tolist() == [0, 3]
    assert (
        to_power == tape.value_and_gradient(lambda n: (base**n).sum(), 1.5)[1] == pytest.approx(8 * np.log(4))
    )
