import itertools
import math

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from course_lib.models import rnn
from course_lib.numerics import optimise
from course_lib.symbolic import OutOfReach, derive, indices, sigmoid
from course_lib.symbolic.typeset import latex
from tests.support import complex_step

t, s = indices("t s", "T")
i, l = indices("i", "N_y"), indices("l", "N_x")
j, k = indices("j k", "N_h")
(m, v), n = indices("m v", "K"), indices("n", "S")
T = t.upper
a, b, c, d, e, w, u, x, y, p, h, z, g, y_hat = sp.symbols(
    "a b c d e w u x y p h z g y_hat", cls=sp.IndexedBase
)
C, alpha, mu, sigma = sp.symbols("C alpha mu sigma")
SIZES = {"T": 4, "N_x": 1, "N_h": 3, "N_y": 2, "K": 2, "S": 5}

drive = c[j] + sp.Sum(d[j, k] * h[t - 1, k], k) + sp.Sum(e[j, l] * x[t, l], l)
output = sp.Eq(y_hat[t, i], a[i] + sp.Sum(b[i, j] * h[t, j], j))
error = sp.Sum((y_hat[t, i] - y[t, i]) ** 2, t, i) / 2
plain = [sp.Eq(p[t, j], drive), sp.Eq(h[t, j], sp.tanh(p[t, j]))]
ending = [output, sp.Eq(C, error)]


def cell(update, *before):
    return [*before, sp.Eq(p[t, j], drive), sp.Eq(h[t, j], update), *ending]


ANALYTIC = {
    "sigmoid": lambda u: 1 / (1 + np.exp(-u)),
    "Max": lambda *parts: max(parts, key=np.real),
    "Abs": lambda u: u * np.sign(np.real(u)),
    "Add": lambda *parts: sum(parts),
    "Mul": lambda *parts: math.prod(parts),
    "Pow": lambda u, power: u**power,
}


def literal_cost(equations, values, sizes):
    """The forward equations read aloud, entry by entry. It shares no code with the deriver."""
    defined, known = {str(getattr(q.lhs, "base", q.lhs)): q for q in equations}, {}

    def entry(name, place):
        if name not in defined:
            array = np.asarray((sizes | values)[name])
            inside = all(1 <= k <= size for k, size in zip(place, array.shape))
            return array[tuple(k - 1 for k in place)] if inside else 0.0
        own = getattr(defined[name].lhs, "indices", ())
        if (name, place) not in known:
            inside = all(1 <= k <= number(index.upper, {}) for k, index in zip(place, own))
            known[name, place] = number(defined[name].rhs, dict(zip(own, place))) if inside else 0.0
        return known[name, place]

    def number(node, at):
        if isinstance(node, sp.Idx):
            return at[node]
        if isinstance(node, sp.Indexed):
            return entry(node.base.name, tuple(int(number(index, at)) for index in node.indices))
        if isinstance(node, sp.Sum):
            spans = [range(int(number(lo, at)), int(number(hi, at)) + 1) for _, lo, hi in node.limits]
            places = itertools.product(*spans)
            return sum(number(node.function, at | dict(zip(node.variables, place))) for place in places)
        if node.is_Atom:
            return entry(node.name, ()) if node.is_Symbol else float(node)
        name = type(node).__name__
        return (ANALYTIC.get(name) or getattr(np, name))(*[number(part, at) for part in node.args])

    return number(equations[-1].rhs, {})


def assert_right(equations, seed=0, sizes=SIZES):
    """Every array that no equation gives is a parameter, the data too."""
    symbols = sp.Tuple(*equations).atoms(sp.IndexedBase) | ({alpha} & sp.Tuple(*equations).free_symbols)
    free = sorted(symbols - {getattr(q.lhs, "base", q.lhs) for q in equations}, key=str)
    derivation, rng = derive(equations, free), np.random.default_rng(seed)
    values = {name: rng.normal(0, 0.7, zeros.shape) for name, zeros in derivation.init(**sizes).items()}
    cost, gradient = derivation.cost_and_gradient(**sizes, **values)
    assert cost == pytest.approx(literal_cost(equations, values, sizes), rel=1e-12)
    toward = {name: rng.normal(size=np.shape(value)) for name, value in values.items()}
    for name, value in values.items():
        assert np.shape(gradient[name]) == np.shape(value)
        slope = (
            np.imag(literal_cost(equations, values | {name: value + 1e-30j * toward[name]}, sizes)) / 1e-30
        )
        assert np.vdot(gradient[name], toward[name]) == pytest.approx(slope, rel=1e-9, abs=1e-12), name
    assert "#" not in derivation._repr_latex_()


def layer(name, below=x[t, l], state=h[t - 1, k]):
    c_, d_, e_ = (sp.IndexedBase(f"{letter}_{name}") for letter in "cde")
    return c_[j] + sp.Sum(d_[j, k] * state, k) + sp.Sum(e_[j, below.indices[1]] * below, below.indices[1])


def lstm():
    f_, i_, o_, s_ = map(sp.IndexedBase, "fios")  # two of them are also the names of indices
    return [
        *[sp.Eq(gate[t, j], sigmoid(layer(gate.name))) for gate in (f_, i_, o_)],
        sp.Eq(s_[t, j], f_[t, j] * s_[t - 1, j] + i_[t, j] * sp.tanh(layer("s"))),
        sp.Eq(h[t, j], o_[t, j] * sp.tanh(s_[t, j])),
        *ending,
    ]


def costing(extra, *before):
    return [*plain, output, *before, sp.Eq(C, error + extra)]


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


OTHERS = {
    "leaky": cell((1 - alpha) * h[t - 1, j] + alpha * sp.tanh(p[t, j])),
    "two steps back": cell(sp.tanh(p[t, j] + sp.Sum(w[j, k] * h[t - 2, k], k))),
    "an LSTM": lstm(),
    "a GRU": [
        sp.Eq(z[t, j], sigmoid(layer("z"))),
        sp.Eq(g[t, j], sigmoid(layer("g"))),
        sp.Eq(
            h[t, j], (1 - z[t, j]) * h[t - 1, j] + z[t, j] * sp.tanh(layer("h", state=g[t, k] * h[t - 1, k]))
        ),
        *ending,
    ],
    "two layers, given out of order": [
        sp.Eq(h[t, j], sp.tanh(layer("2", g[t, k]))),
        sp.Eq(g[s, j], sp.tanh(layer("1", x[s, l], g[s - 1, k]))),
        *ending,
    ],
    "a batch": [
        sp.Eq(h[t, n, j], sp.tanh(sp.Sum(d[j, k] * h[t - 1, n, k], k) + sp.Sum(e[j, l] * x[n, t, l], l))),
        sp.Eq(C, sp.Sum((sp.Sum(b[j] * h[T, n, j], j) - y[n]) ** 2, n)),
    ],
    "a convolution": cell(sp.tanh(p[t, j] + sp.Sum(w[j, m, l] * x[t - m, l], m, l))),
    "a convolution of states": cell(sp.tanh(p[t, j] + sp.Sum(u[m] * h[t - m, j], m))),
    "a convolution in the same step": cell(sp.tanh(sp.Sum(u[m] * p[t - m + 1, j], m))),
    "a convolution in two dimensions": costing(
        sp.Sum(sp.sin(sp.Sum(w[m, v] * h[t + m - 1, j - v], m, v)), t, j)
    ),
    "a long convolution": costing(sp.Sum(sp.Sum(u[s] * h[t - s + 1, j], s) ** 2, t, j)),
    "a lag for each unit": cell(sp.tanh(p[t, j] + h[t - j, j])),
    "reversed time": costing(sp.Sum(h[T + 1 - t, j] * h[t, j], t, j)),
    "a root of a convolution": costing(
        sp.Sum(g[t], t), sp.Eq(g[t], sp.sqrt(sp.Sum(h[t - m + 1, j] ** 2, m, j)))
    ),
    "from the second step": [
        *plain,
        output,
        sp.Eq(C, sp.Sum((y_hat[t - 1, i] - y[t, i]) ** 2, (t, 2, T), i)),
    ],
    "to the last step but three": costing(sp.Sum(h[t + 3, j] * h[t, j], (t, 1, T - 3), j)),
    "differences": costing(sp.Sum((h[t, j] - h[t - 1, j]) ** 2, t, j)),
    "ratios of neighbours": costing(sp.Sum(sp.log(h[t, j] ** 2 / h[t - 1, j] ** 2) ** 2, (t, 2, T), j)),
    "a ratio past the end": costing(sp.Sum(g[t], t), sp.Eq(g[t], sp.Sum(h[t - 1, j] / h[t, j], j))),
    "a smooth parameter": costing(
        sp.Sum(sp.Abs(c[j + 1] - c[j]), (j, 1, j.upper - 1)) + c[1] * sp.Sum(d[j, j], j)
    ),
    "sums of constants": costing(
        sp.Sum(alpha * c[j], (t, 3, T), j) + sp.Sum(g[t, j], t, j), sp.Eq(g[t, j], alpha)
    ),
    "attention": costing(
        sp.Sum(sp.Sum(g[t, s] * y[s, i], s) / sp.Sum(g[t, s], s), t, i),
        sp.Eq(g[t, s], sp.exp(sp.Sum(h[t, j] * w[j, k] * h[s, k], j, k))),
    ),
    "a learned power": costing(sp.Sum((1 + h[t, j]) ** c[j] * 2**-t, t, j)),
    "transposed tied weights": cell(sp.tanh(p[t, j] + sp.Sum(d[k, j] * h[t - 1, k], k))),
    "softmax": cell(sp.exp(p[t, j]) / sp.Sum(sp.exp(p[t, k]), k)),
    "a sum that shadows j": cell(sp.tanh(p[t, j] * sp.Sum(h[t - 1, j] * c[j], j) + p[t, j])),
    "nested sums": cell(sp.tanh(p[t, j] + sp.Sum(sp.sin(sp.Sum(d[j, k] * h[t - 1, j], j)) * d[k, j], k))),
    "relu": cell(sp.Max(p[t, j], 0)),
    "a pole outside a sum's range": cell(sp.tanh(p[t, j] + sp.Sum(h[t - 1, k] / (k - 1), (k, 2, k.upper)))),
    "a learned leak": cell(sigmoid(c[j] * alpha) * h[t - 1, j] + sp.exp(-alpha) * sp.tanh(p[t, j])),
    "a gate inside a sum": cell(
        sp.tanh(sp.Sum(sp.sin(d[j, k]) * sp.cos(g[t - 1, k]) * (h[t - 1, k] + sp.sin(g[t + 1, j])), k))
    ),
    "a drive inside a short sum": cell(
        sp.tanh(p[t, j] + sp.Sum(sp.sin(h[t - s, j] + sp.exp(g[t - s, j])), (s, 1, T - 3)))
    ),
    "neighbours": cell(sp.tanh(p[t, j] + h[t - 1, j + 1])),
    "an index as a number": cell(sp.tanh(p[t, j]) / t),
    "the last step only": [*plain, output, sp.Eq(C, sp.Sum((y_hat[T, i] - y[i]) ** 2 * sp.Sum(u[t], t), i))],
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
        sp.Eq(g[t], sp.Sum(y_hat[t - 1, i] * y[t, i] - sp.Abs(y_hat[t, i] - y_hat[t - 1, i]) / 10, i)),
        sp.Eq(mu, sp.Sum(g[t], t) / T),
        sp.Eq(sigma, sp.sqrt(sp.Sum((g[t] - mu) ** 2, t) / T)),
        sp.Eq(C, -mu / sigma),
    ],
}


@pytest.mark.parametrize("name", OTHERS)
def test_the_code_matches_complex_steps(name):
    assert_right(OTHERS[name])


@pytest.mark.parametrize(
    "name",
    ["to the last step but three", "a drive inside a short sum", "ratios of neighbours", "sums of constants"],
)
@pytest.mark.parametrize("steps", [1, 2])
def test_a_sum_may_be_empty(name, steps):
    assert_right(OTHERS[name], sizes=SIZES | {"T": steps})


def test_the_code_reads_like_the_lessons_and_runs_on_its_own():
    code = derive([*plain, *ending], [a, b, c, d, e]).code
    assert len(code.splitlines()) <= 26
    assert "dC_dh[t] = dC_dy_hat[t] @ b + at(dC_dp, t + 1) @ d\n" in code
    assert "drive_1 = c + x @ e.T\n" in code and "p[t] = drive_1[t] + d @ at(h, t - 1)\n" in code
    assert "dC_db = dC_dy_hat.T @ h\n" in code
    exec(f"import numpy as np\nfrom course_lib.symbolic import at\n{code}", scope := {})
    params, (x_, y_) = rnn.init(2, 3, 2), np.random.default_rng(0).normal(size=(2, 9, 2))
    gradient = scope["cost_and_gradient"](*params, x_, y_)[1]
    np.testing.assert_allclose(gradient["d"], complex_step(lambda q: _plain_cost(q, x_, y_), params).d)


def _plain_cost(q, x_, y_):
    state = np.zeros(len(q.c))
    outputs = [q.a + q.b @ (state := np.tanh(q.c + q.d @ state + q.e @ x_t)) for x_t in x_]
    return ((outputs - y_) ** 2).sum() / 2


def test_an_lstm_is_typed_in_and_trained():
    names = ["a", "b", *(f"{letter}_{gate}" for gate in "fios" for letter in "cde")]
    cell_ = derive(lstm(), map(sp.IndexedBase, names))
    signal = np.random.default_rng(0).choice([-1.0, 1.0], (40, 1))
    start = dict(reversed(cell_.init(N_x=1, N_h=6, N_y=1).items()))  # the order does not matter
    echo = np.r_[[[0], [0]], signal[:-2]]
    first, *_, last = optimise.adam(lambda q: cell_.cost_and_gradient(**q, x=signal, y=echo), start, 80, 0.05)
    assert last.cost < first.cost / 50


def test_a_power_has_both_slopes_at_a_base_of_zero():
    found = derive([sp.Eq(C, sp.Sum(x[t] ** alpha, t))], [alpha, x]).evaluate(alpha=1.5, x=[0, 4])
    assert found["dC/dalpha"] == pytest.approx(8 * np.log(4))
    assert found["dC/dx"].tolist() == [0, 3]


def test_any_name_is_only_a_name():
    odd = [sp.Symbol(name) for name in ("lambda", "np", "c'", "c_prime", "2 + x()", r"\beta")]
    derivation = derive([sp.Eq(C, sum(k * u**2 for k, u in enumerate(odd, 1)))], odd)
    assert list(derivation.cost_and_gradient(**{u.name: 0.5 for u in odd})[1].values()) == [1, 2, 3, 4, 5, 6]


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
def test_the_gradient_of_a_random_cell_is_right(update, seed):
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
        (cell(p[t, j] + x[2 * t, 1]), "must add or subtract"),
        (cell(p[t, j] + sp.Sum(h[t - m + 1, j], m)), "depends on itself"),
        (cell(p[t, j] + x[t, 0]), "indices start at 1"),
        (cell(p[t, j] + sp.Sum(x[t, sp.Idx("q", 3)], sp.Idx("q", 3))), "must run from 1"),
        ([sp.Eq(C, c[1] * sp.Sum(d[j, k], j, k))], "unknown size"),
        (cell(p[t, j] + sp.Sum(x[s, 1], (s, 1, t))), "fixed limits"),
        (cell(p[t, j] + c[k]), "neither on the left side nor summed"),
        (cell(p[t, j] + c[j, t]), "not entries of one array"),
        (cell(p[t, j] + x[alpha, 1]), "must be made by"),
        (cell(sp.Function("f")(p[t, j])), "does not know how"),
        (cell(sp.floor(p[t, j])), "no derivative"),
        (cell(sp.Product(p[t, k], k)), "does not know how"),
        (cell(sp.Piecewise((p[t, j], p[t, j] > 0), (0, True))), "does not know how"),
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
    ("change", "cause"),
    [
        ({"T": 9}, "runs to T = 9"),
        ({"y": np.ones((4, 1))}, "runs to N_y"),
        ({"d": 1.0}, "Pass d="),
        ({"y": np.ones(4)}, "2 axes"),
    ],
)
def test_numbers_that_do_not_fit_are_refused(change, cause):
    derivation = derive([*plain, *ending], [d])
    fitting = rnn.init(1, 3, 2)._asdict() | {"x": np.ones((4, 1)), "y": np.ones((4, 2))}
    derivation.evaluate(**fitting)
    with pytest.raises(ValueError, match=cause):
        derivation.evaluate(**fitting | change)


def test_sizes_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(ValueError, match="GB"):
        derive([sp.Eq(h[t], alpha * h[t - 1] + 1), sp.Eq(C, h[T])], [alpha]).evaluate(T=10**12, alpha=0.5)
