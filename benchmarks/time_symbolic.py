"""Derivations."""

import sympy as sp

from course_lib.symbolic import FlowGraph, derive, indices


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


def calls():
    for n in (20, 200):
        yield f"FlowGraph and its sweep, {n} nodes", lambda n=n: ladder(n)
    for depth in (1, 10):
        yield f"derive, {depth} recurrent layers", lambda depth=depth: layers(depth)
