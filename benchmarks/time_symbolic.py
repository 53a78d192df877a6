"""Derivations, and the code that they print."""

import numpy as np
import sympy as sp

from benchmarks.harness import Race
from course_lib.numerics import tape
from course_lib.symbolic import FlowGraph, derive, indices, sigmoid


def ladder(n):
    v, w = sp.symbols(f"v:{n}"), sp.symbols(f"w:{n}")
    graph = FlowGraph({v[k]: sp.tanh(w[k] * v[k - 1] + v[k - 2]) for k in range(2, n)})
    return graph.backward(dict.fromkeys(graph.inputs, 0.5))


def layers(depth):
    t, (j, k), C = indices("t", "T"), indices("j k", "N"), sp.Symbol("C")
    h, d = (sp.symbols(f"{name}:{depth + 1}", cls=sp.IndexedBase) for name in "hd")
    cells = [
        sp.Eq(h[n][t, j], sp.tanh(h[n - 1][t, j] + sp.Sum(d[n][j, k] * h[n][t - 1, k], k)))
        for n in range(1, depth + 1)
    ]
    return derive([*cells, sp.Eq(C, sp.Sum(h[-1][t, j] ** 2, t, j))], d[1:])


def derived_lstm():
    t, (j, k), l = indices("t", "T"), indices("j k", "N_h"), indices("l", "N_x")
    f, i, o, s, h, x, y = map(sp.IndexedBase, "fioshxy")
    weights = [sp.symbols(f"c_{gate} d_{gate} e_{gate}", cls=sp.IndexedBase) for gate in "fios"]
    *gates, new = (
        c[j] + sp.Sum(d[j, k] * h[t - 1, k], k) + sp.Sum(e[j, l] * x[t, l], l) for c, d, e in weights
    )
    equations = [
        *(sp.Eq(gate[t, j], sigmoid(drive)) for gate, drive in zip((f, i, o), gates)),
        sp.Eq(s[t, j], f[t, j] * s[t - 1, j] + i[t, j] * sp.tanh(new)),
        sp.Eq(h[t, j], o[t, j] * sp.tanh(s[t, j])),
        sp.Eq(sp.Symbol("C"), sp.Sum((h[t, j] - y[t, j]) ** 2, t, j) / 2),
    ]
    return derive(equations, sum(weights, ()))


def lstm(params, x, y):
    """The same equations, typed for the tape."""
    h = s = np.zeros(y.shape[1])
    states = []
    for x_t in x:
        f, i, o, new = (params[f"c_{g}"] + params[f"d_{g}"] @ h + params[f"e_{g}"] @ x_t for g in "fios")
        s = tape.sigmoid(f) * s + tape.sigmoid(i) * tape.tanh(new)
        h = tape.sigmoid(o) * tape.tanh(s)
        states.append(h)
    return ((tape.stack(states) - y) ** 2).sum() / 2


def fused_lstm(params, x, y):
    """As an expert would write it: one product for all the gates, and the inputs' share before the loop."""
    c, d, e = (tape.concatenate([params[f"{letter}_{g}"] for g in "fios"]) for letter in "cde")
    N = y.shape[1]
    h = s = np.zeros((1, N))
    drives, d, states = c + x @ e.T, d.T, []
    for t in range(len(x)):
        p = drives[t] + h @ d
        gates = tape.sigmoid(p)
        s = gates[:, :N] * s + gates[:, N : 2 * N] * tape.tanh(p[:, 3 * N :])
        h = gates[:, 2 * N : 3 * N] * tape.tanh(s)
        states.append(h)
    return ((tape.concatenate(states) - y) ** 2).sum() / 2


def races():
    cell = derived_lstm()
    params = cell.init(N_x=3, N_h=16)
    x, y = np.hsplit(np.random.default_rng(0).normal(size=(100, 19)), [3])
    for name, cost, target in (("the same equations", lstm, 2), ("gates fused by hand", fused_lstm, None)):
        yield Race(
            f"An LSTM's gradient by derive's code, T = 100, 16 units; {name}",
            lambda: cell.cost_and_gradient(**params, x=x, y=y),
            {"the tape": lambda cost=cost: tape.value_and_gradient(cost, params, x, y)},
            target,
            tolerance=1e-10,
        )


def calls():
    yield "derive an LSTM and print its code", lambda: derived_lstm().code
    for n in (20, 200):
        yield f"FlowGraph and its sweep, {n} nodes", lambda n=n: ladder(n)
    for depth in (1, 10):
        yield f"derive, {depth} recurrent layers", lambda depth=depth: layers(depth)
