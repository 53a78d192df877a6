"""Checks for lesson 02."""

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import EXACT, close, numbers, slopes
from course_lib.checks.edges import ANY, UNUSUAL
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


@exercise("A node with two children", "derive", marks=2)
def check_fork_slope(answer: Answer, rng: Generator) -> str:
    symbols = dC_dv, dC_dw, u, v, w = sp.symbols("dC_dv dC_dw u v w", real=True)
    held = sp.Dummy(positive=True)  # v as w sees it: fixed
    values = {v: sp.exp(2 * u), w: u * sp.exp(2 * u), held: sp.exp(2 * u)}
    got = formula(answer(*symbols), *symbols).xreplace(values)

    def is_slope_of(change: sp.Expr) -> bool:
        return same(got, change.diff(u).xreplace(values))

    through_v, through_w = dC_dv * values[v], dC_dw * u * held
    if is_slope_of(through_v + through_w):
        return "Each child contributes its total derivative times the local derivative on its edge."
    if is_slope_of(through_v + dC_dw * values[w]):
        raise Mistake(
            "path counted twice",
            "You followed u → v → w when you differentiated w. But dC_dv is total: it already holds all "
            "that v does to w. What is held fixed in a local derivative?",
        )
    if not (got.has(dC_dv) and got.has(dC_dw)):
        raise Mistake("child forgotten", "Your formula lacks dC_dv or dC_dw. Which nodes read u directly?")
    if not same(got.diff(dC_dv, dC_dw), 0):
        raise Mistake("shares not added", "Your formula is not a sum of one share for each child.")
    edge = "u → w" if same(got.xreplace({dC_dw: 0}), through_v.diff(u)) else "u → v"
    raise Mistake("wrong local derivative", f"Both children are there. Look again at the edge {edge}.")


@exercise("The sweep", "rebuild", library="symbolic")
def check_reverse_sweep(answer: Answer, rng: Generator) -> str:
    def wrong_on(nodes: str, edges: list[str], **fixed: float) -> dict[tuple[str, str], float] | None:
        local = {(v, u): round(float(rng.uniform(1.2, 3)), 1) for u, v in rng.permutation(edges)}
        local |= {(edge[1], edge[0]): slope for edge, slope in fixed.items()}
        result = answer(list(nodes), dict(local))
        if not isinstance(result, dict) or set(result) != set(nodes):
            raise Mistake("nodes missing", "Return a dict with an entry for every node.", nodes=list(nodes))
        links = np.array([[local.get((v, u), 0.0) for u in nodes] for v in nodes])
        over_all_paths = np.linalg.inv(np.eye(len(nodes)) - links)[-1]
        return None if close([numbers(result[u]) for u in nodes], over_all_paths) else local

    if local := wrong_on("xphC", ["xp", "ph", "hC"]):
        hint = "Already off on the chain x → p → h → C, where each slope is the product of the edges from there to C."
        raise Mistake("wrong on a chain", hint, local=local)
    if local := wrong_on("xphC", ["xp", "xh", "pC", "hC"]):
        hint = "Right on a chain, off when x has two children, each of which owes it a share."
        raise Mistake("shares not added", hint, local=local)
    tangle = ["xw", "xp", "wp", "wh", "ph", "pv", "hv", "xC", "hC", "vC", "pz"]
    if local := wrong_on("xwphzvC", tangle):
        hint = "Right on a chain and a fork. Off on a larger graph, whose edges skip nodes, and where z has no child."
        raise Mistake("node used too early", hint, local=local)
    if local := wrong_on("xyzpC", ["xp", "yp", "yz", "yC", "pC"], yp=-2.0):
        hint = "Right until the graph has two inputs, x and y, and an edge with a negative slope."
        raise Mistake(UNUSUAL, hint, local=local)
    if local := wrong_on("xphC", ["xp", "xh", "pC", "hC"], xp=2.0, xh=2.0, pC=2.0, hC=2.0):
        raise Mistake("equal shares merged", "Right until two children owe x the same share.", local=local)
    for fixed in ({"ph": 0.0}, {"xp": -1e8, "ph": 1e-8}):
        if local := wrong_on("xphC", ["xp", "ph", "hC"], **fixed):
            hint = f"Right so far, but off on a chain in which one edge carries {fixed['ph']:g}."
            raise Mistake("small edge treated specially", hint, local=local)
    return "Your sweep equals the sum over all paths, on chains, forks and dead ends."


@exercise("A shared weight", "derive", marks=2)
def check_shared_weight_slope(answer: Answer, rng: Generator) -> str:
    symbols = d, h0, h1, h2 = sp.symbols("d h0 h1 h2", real=True)
    written = formula(answer(*symbols), *symbols)
    values = {h1: sp.tanh(d * h0), h2: sp.tanh(d * sp.tanh(d * h0))}
    got = written.xreplace(values)
    d1, d2 = sp.symbols("d1 d2", real=True)
    untied = sp.tanh(d2 * sp.tanh(d1 * h0)) ** 2 / 2
    first, second = (untied.diff(use).xreplace({d1: d, d2: d}) for use in (d1, d2))
    if same(got, first + second):
        return "Both uses of d are there, and the first is carried through the second step."
    if same(got, first) or same(got, second):
        hint = "That is exactly the share of one use of d. How many children does d have?"
        raise Mistake("one use only", hint)
    if same(got * sp.tanh(d * sp.tanh(d * h0)), first + second):
        hint = "That is the slope of h2. The cost is h2²/2: where does the sweep start?"
        raise Mistake("cost left out", hint)
    refuse_slips("Your formula", written, lambda mended: same(mended.xreplace(values), first + second))
    hint = (
        "That is not the slope of C. Go one node at a time: dC/dh2, dC/dh1, then a share for each child of d."
    )
    raise Mistake("wrong share", hint)


def _solve_slopes(W: Array, v: Array, g: Array) -> tuple[Array, Array]:
    return slopes(lambda Wu: g @ np.linalg.solve(*Wu), (W, W @ v), EXACT)


@exercise("A new operation for the tape", "extend", marks=3, exact=True)
def check_solve_rules(answer: Answer, rng: Generator) -> str:
    W, (v, g) = rng.uniform(-0.9, 0.9, (3, 3)) + 3 * np.eye(3), rng.normal(size=(2, 3))
    trial = Trials(answer, "dC_dW, dC_du", _solve_slopes, W=W, v=v, g=g)
    trial("wrong rule for u", "dC_du is off. For a fixed W, v is a matrix times u.", "dC_du", W=(W + W.T) / 2)
    hint = "Right for a symmetric W only. What goes forwards through a matrix comes back through what?"
    trial("transpose missing", hint, "dC_du")
    hint = "For dC_dW, nudge W[j, k] in W v = u. Which row does that disturb, by how much?"
    trial("wrong rule for W", hint)
    trial.vary(W=(1e-4, 1e3, -1), v=ANY, g=ANY)
    trial.until("n is 1", W=W[:1, :1], v=v[:1], g=g[:1])
    news = "W has zeros on its diagonal"
    trial.until(news, W=np.roll(np.diag([2.0, -1, 3, 1]), 1, 0), v=np.r_[v, 1], g=np.r_[g, 2])
    trial.until("one equation is in tiny units", "depends on the units", W=W * [[1e-8], [1], [1]])
    return "Both rules match the measured slopes. The tape can now pass through a linear solve."


def _measured_curvature(W: Array, x: Array, y: Array, V: Array) -> Array:
    return slopes(lambda W: (((np.tanh((W + EXACT * V) @ x) - y) ** 2).sum() / 2).imag / EXACT.imag, W)


@exercise("Curvature without the Hessian", "extend", marks=3, exact=True)
def check_curvature_along(answer: Answer, rng: Generator) -> str:
    (W, V), x = rng.normal(0, 0.6, (2, 2, 3)), rng.uniform(0.4, 1.0, 3)
    h = np.tanh(W @ x)
    trial = Trials(answer, "the result", _measured_curvature, W=W, x=x, y=h + rng.uniform(1, 2, 2), V=V)
    hint = "Off even for a perfect fit, h = y, where only the rate of h − y counts."
    trial("wrong at a perfect fit", hint, y=h)
    hint = "Right for a perfect fit, off once h ≠ y, where the rate of 1 − h² counts too."
    trial("curvature of tanh wrong", hint)
    trial.vary(W=(0, 0.01, 3, -1), x=(0, 0.01, 3, -1), y=ANY, V=ANY)
    trial.until("some entries of V are 0", "zero treated specially", V=V * [0, 1, 1])
    trial.until("m and n are 1", W=W[:1, :1], x=x[:1], y=-h[:1], V=V[:1, :1])
    trial.until("m is 3 and n is 2", W=W.T, x=x[:2], y=-x, V=V.T)
    return "That is the Hessian times V, and you never built the Hessian."
