import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from course_lib.checks.compare import slopes
from course_lib.models import rnn
from course_lib.symbolic import OutOfReach, derive, indices, sigmoid
from course_lib.symbolic.evaluate import evaluate
from course_lib.symbolic.typeset import latex

t, s = indices("t s", "T")
i, l = indices("i", "N_y"), indices("l", "N_x")
j, k = indices("j k", "N_h")
T = t.upper
a, b, c, d, e, w, u, x, y, p, h, z, g, y_hat = sp.symbols(
    "a b c d e w u x y p h z g y_hat", cls=sp.IndexedBase
)
C, alpha, mu, sigma = sp.symbols("C alpha mu sigma")
SIZES = {"T": 4, "N_x": 1, "N_h": 3, "N_y": 2}
SHAPES = dict(a=(2,), b=(2, 3), c=(3,), d=(3, 3), e=(3, 1), w=(3, 3), u=(3,), x=(4, 1), y=(4, 2), alpha=())

drive = c[j] + sp.Sum(d[j, k] * h[t - 1, k], k) + sp.Sum(e[j, l] * x[t, l], l)
output = sp.Eq(y_hat[t, i], a[i] + sp.Sum(b[i, j] * h[t, j], j))
error = sp.Sum((y_hat[t, i] - y[t, i]) ** 2, t, i) / 2
plain = [sp.Eq(p[t, j], drive), sp.Eq(h[t, j], sp.tanh(p[t, j]))]
ending = [output, sp.Eq(C, error)]


def cell(update, *before):
    return [*before, sp.Eq(p[t, j], drive), sp.Eq(h[t, j], update), *ending]


def numbers(seed):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(0, 0.7, shape) for name, shape in SHAPES.items()}


def assert_right(equations, extra=(), seed=0, cost=None):
    parameters, values = [a, b, c, d, e, *extra], numbers(seed)
    derived = derive(equations, parameters).evaluate(**SIZES, **values)
    cost = cost or (lambda given: evaluate([equation.args for equation in equations], SIZES | given)["C"])
    assert derived["C"] == pytest.approx(cost(values))
    measured = slopes(lambda theta: cost(values | theta), {q.name: values[q.name] for q in parameters})
    for name, slope in measured.items():
        np.testing.assert_allclose(derived[f"dC/d{name}"], slope, rtol=1e-5, atol=1e-6, err_msg=name)


def in_numpy(update):
    """The cost by a loop that shares nothing with the deriver or its evaluator."""

    def cost(v):
        states, total = [np.zeros(3), np.zeros(3)], 0.0
        for x_t, y_t in zip(v["x"], v["y"]):
            states.append(update(v, v["c"] + v["d"] @ states[-1] + v["e"] @ x_t, states[-1], states[-2]))
            total += ((v["a"] + v["b"] @ states[-1] - y_t) ** 2).sum() / 2
        return total

    return cost


def test_the_eight_equations_are_typeset_as_on_the_board():
    derivation = derive([*plain, *ending], [a, b, c, d, e])
    written = [" + ".join(map(latex, shares)) for shares in derivation.shares.values()]
    short = [
        text.replace(r"\frac{\partial C}{\partial ", "D{").replace(r"\,", "").replace(" ", "")
        for text in written
    ]
    assert short == [
        r"\hat{y}_{ti}-y_{ti}",
        r"\sum_{i}D{\hat{y}_{ti}}b_{ij}+\sum_{k}D{p_{(t+1)k}}d_{kj}",
        r"D{h_{tj}}\left(1-h_{tj}^{2}\right)",
        r"\sum_{t}D{\hat{y}_{ti}}",
        r"\sum_{t}D{\hat{y}_{ti}}h_{tj}",
        r"\sum_{t}D{p_{tj}}",
        r"\sum_{t}D{p_{tj}}h_{(t-1)k}",
        r"\sum_{t}D{p_{tj}}x_{tl}",
    ]
    assert r"= 0 \text{ for } t > T" in derivation._repr_latex_()


def test_a_leaky_cell():
    update = (1 - alpha) * h[t - 1, j] + alpha * sp.tanh(p[t, j])
    cost = in_numpy(lambda v, p, h1, h2: (1 - v["alpha"]) * h1 + v["alpha"] * np.tanh(p))
    assert_right(cell(update), [alpha], cost=cost)


def test_a_gated_cell():
    gate = sp.Eq(z[t, j], sigmoid(u[j] + sp.Sum(w[j, k] * h[t - 1, k], k)))
    update = (1 - z[t, j]) * h[t - 1, j] + z[t, j] * sp.tanh(p[t, j])
    cost = in_numpy(lambda v, p, h1, h2: h1 + (np.tanh(p) - h1) / (1 + np.exp(-v["u"] - v["w"] @ h1)))
    assert_right(cell(update, gate), [u, w], cost=cost)


def test_a_cell_that_reads_two_steps_back():
    update = sp.tanh(p[t, j] + sp.Sum(w[j, k] * h[t - 2, k], k))
    assert_right(cell(update), [w], cost=in_numpy(lambda v, p, h1, h2: np.tanh(p + v["w"] @ h2)))


OTHERS = {
    "transposed tied weights": cell(sp.tanh(p[t, j] + sp.Sum(d[k, j] * h[t - 1, k], k))),
    "softmax": cell(sp.exp(p[t, j]) / sp.Sum(sp.exp(p[t, k]), k)),
    "a sum that shadows j": cell(sp.tanh(p[t, j] * sp.Sum(h[t - 1, j] * c[j], j) + p[t, j])),
    "nested sums": cell(sp.tanh(p[t, j] + sp.Sum(sp.sin(sp.Sum(d[j, k] * h[t - 1, j], j)) * d[k, j], k))),
    "relu": cell(sp.Max(p[t, j], 0)),
    "neighbours": cell(sp.tanh(p[t, j] + h[t - 1, j + 1])),
    "an index as a number": cell(sp.tanh(p[t, j]) / t),
    "the last step only": [*plain, output, sp.Eq(C, sp.Sum((y_hat[T, i] - y[T, i]) ** 2, i))],
    "weight decay": [*plain, output, sp.Eq(C, error + sp.Sum(d[j, k] ** 2, j, k) / T)],
    "a diagonal": [*plain, output, sp.Eq(g[j, k], d[j, k] * c[k]), sp.Eq(C, error + sp.Sum(g[j, j] ** 2, j))],
    "two directions": [
        *plain,
        output,
        sp.Eq(g[t, j], sp.tanh(h[t, j] + g[t + 1, j] * c[j])),
        sp.Eq(C, error + sp.Sum(g[t, j], t, j)),
    ],
    "a Sharpe ratio": [
        *plain,
        output,
        sp.Eq(g[t], sp.Sum(y_hat[t - 1, i] * y[t, i], i)),
        sp.Eq(mu, sp.Sum(g[t], t) / T),
        sp.Eq(sigma, sp.sqrt(sp.Sum((g[t] - mu) ** 2, t) / T)),
        sp.Eq(C, -mu / sigma),
    ],
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_systems(name):
    assert_right(OTHERS[name])


PIECES = [p[t, j], h[t - 1, j], h[t - 3, j], c[j], sp.Sum(d[k, j] * h[t - 2, k], k), sp.Sum(p[t, j], j) / 3]
updates = st.recursive(
    st.sampled_from(PIECES),
    lambda inner: (
        st.builds(sp.sin, inner) | st.builds(sp.Add, inner, inner) | st.builds(sp.Mul, inner, inner)
    ),
    max_leaves=5,
)


@settings(max_examples=6)
@given(updates, st.integers(0, 99))
def test_random_cells(update, seed):
    assert_right(cell(sp.tanh(p[t, j] + update)), seed=seed)


def test_a_long_recurrence_matches_the_kernel():
    params, (x_, y_) = rnn.init(1, 1, 1), np.random.default_rng(0).normal(size=(2, 600, 1))
    derived = derive([*plain, *ending], [d]).evaluate(
        T=600, N_x=1, N_h=1, N_y=1, x=x_, y=y_, **params._asdict()
    )
    np.testing.assert_allclose(derived["dC/dd"], rnn.cost_and_gradient(params, x_, y_)[1].d)


@pytest.mark.parametrize(
    ("equations", "cause"),
    [
        (cell(p[t, j] + h[t, j] / 2), "depends on itself"),
        (cell(p[t, j] + h[t + 1, j]), "both the past and the future"),
        (cell(p[t, j] + h[T, j]), "time must be the first index"),
        (cell(p[t, j] + x[2 * t, 1]), "not one index plus a whole number"),
        (cell(p[t, j] + sp.Sum(x[t - s, 1], s)), "not one index plus a whole number"),
        (cell(p[t, j] + sp.Sum(x[s, 1], (s, 1, t))), "fixed limits"),
        (cell(p[t, j] + c[k]), "neither on the left side nor summed"),
        (cell(p[t, j] + c[1]), "distinct, unshifted"),
        (cell(p[t, j] + d[j, j]), "distinct, unshifted"),
        (cell(p[t, j] + c[j, t]), "not entries of one array"),
        (cell(p[t, j] + x[alpha, 1]), "must be made by"),
        (cell(sp.Function("f")(p[t, j])), "does not know how"),
        (cell(sp.floor(p[t, j])), "no derivative"),
        (cell(sp.Product(p[t, k], k)), "does not know how"),
        (cell(sp.Piecewise((p[t, j], p[t, j] > 0), (0, True))), "does not know how"),
        ([*plain, output, sp.Eq(C, sp.Sum(y_hat[t, i], (t, 2, T), i))], "whole range"),
        ([*plain, output, sp.Eq(C, sp.Sum(y_hat[t - 1, i], t, i))], "whole range"),
        ([*plain, output, sp.Eq(C, error + sp.Sum(c[i], i))], "whole range"),
        ([*plain, output], "must give the cost"),
        ([*plain, plain[1], *ending], "two equations"),
        ([sp.Eq(h[t + 1, j], c[j]), *ending], "distinct, unshifted"),
        ([output, sp.Eq(C, error)], "no parameter"),
        ([drive], "Expected an equation"),
    ],
)
def test_a_system_out_of_reach_is_refused(equations, cause):
    with pytest.raises(OutOfReach, match=cause):
        derive(equations, [c, d])


@pytest.mark.parametrize(
    ("change", "cause"), [({"T": 9}, "too small"), ({"T": 10**6}, "smaller case"), ({"d": 1.0}, "Pass d=")]
)
def test_numbers_that_do_not_fit_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        derive([*plain, *ending], [d]).evaluate(**SIZES | numbers(0) | change)
