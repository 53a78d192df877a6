"""Checks for lab 1. Slopes are measured, a pass is read from a record of its calls, and intervals are counted."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from course_lib.checks.compare import EXACT, arrays, close, numbers, parts, slopes
from course_lib.checks.edges import ANY, MILD, UNUSUAL, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.slips import expect
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

TITLE = "Is El Niño coming?"
AFTER = "05"


def _cell(rng: Generator, N_h: int = 3, N_x: int = 2) -> dict[str, Any]:
    shapes: list[Any] = [N_h, (N_h, N_h), (N_h, N_x), N_h, (N_h, N_h), N_h, N_x]
    *weights, h, x = (rng.uniform(-0.9, 0.9, shape) for shape in shapes)
    return {"weights": tuple(weights), "h": h, "x": x}


def _try_routes(trial: Trials, only: str = "", suffix: str = "") -> None:
    """Switch on one route at a time."""
    c, d, e, u, w = trial.usual["weights"]
    for misconception, seen, weights in (
        ("plain step wrong", "Already off with d = 0 and w = 0.", (c, 0 * d, e, u, 0 * w)),
        ("route through d", "Right with d = 0 and w = 0, off once d is not 0.", (c, d, e, u, 0 * w)),
        ("route through the gate", "Right with w = 0, off for a diagonal w.", (c, d, e, u, w * np.eye(3))),
        ("other units' gates", "Right for a diagonal w, off for a full one.", (c, d, e, u, w)),
    ):
        trial(misconception + suffix, seen, only, weights=weights)


def _as_stated(weights: tuple[Array, ...], h: Array, x: Array) -> Array:
    c, d, e, u, w = weights
    r = np.tanh(c + (d * h).sum(1) + (e * x).sum(1)) - h
    return h + (1 + np.tanh((u + (w * r * r).sum(1)) / 2)) / 2 * r


@exercise("A gate that listens for surprise", "extend", marks=2)
def check_surprise_cell(answer: Answer, rng: Generator) -> str:
    trial = Trials(answer, "the new state", _as_stated, **_cell(rng))
    _try_routes(trial)
    trial.vary(weights=(*MILD, 12), h=(0, 3, -1), x=ANY)
    for N_h, N_x in ((1, 1), (2, 5)):
        trial.until(f"N_h = {N_h} and N_x = {N_x}", **_cell(rng, N_h, N_x))
    return "That is the cell."


@exercise("One step back", "extend", marks=5, exact=True)
def check_surprise_cell_back(answer: Answer, rng: Generator) -> str:
    def flat(*inputs: Any) -> tuple[Any, ...]:
        dC_dh, shares = parts(answer(*inputs), "dC_dh", "shares")
        return *parts(shares, *"cdeuw"), dC_dh

    def measured(weights: Any, h: Array, x: Array, lam: Array) -> tuple[Array, ...]:
        return slopes(lambda given: lam @ _as_stated(given[:5], given[5], x), (*weights, h), EXACT)

    trial = Trials(
        flat, "dC_dc, dC_dd, dC_de, dC_du, dC_dw, dC_dh", measured, **_cell(rng), lam=rng.normal(size=3)
    )
    _try_routes(trial, "dC_du, dC_dw, dC_dc, dC_de, dC_dd")  # in the order of the backward pass
    _try_routes(trial, suffix=", for h")
    trial.vary(weights=MILD, h=(0, 3, -1), x=MILD, lam=ANY)
    for N_h, N_x in ((1, 1), (2, 5)):
        trial.until(f"N_h = {N_h} and N_x = {N_x}", **_cell(rng, N_h, N_x), lam=rng.normal(size=N_h))
    return "All six slopes are the measured ones, along every route."


@exercise("Through time, for any cell", "extend", marks=4, library="models", exact=True)
def check_window_gradient(answer: Answer, rng: Generator) -> str:
    def cell(weights: Any, h: Array, x: Array) -> Array:
        U, V, c = weights
        return U @ np.sin(h) + V @ x + c

    def cell_back(weights: Any, h: Array, x: Array, lam: Array) -> tuple[Array, tuple[Array, ...]]:
        return lam @ weights[0] * np.cos(h), (np.outer(lam, np.sin(h)), np.outer(lam, x), lam.copy())

    def cost(y_hat: Array, y: Array) -> tuple[float, Array]:  # no sum over time
        miss = np.asarray(y_hat) - y
        size = 1 + (miss**2).sum()
        return size**1.5 / 3, miss * size**0.5

    def flat(*inputs: Any) -> tuple[Any, ...]:
        C, gradient, h_last = parts(answer(cell, cell_back, cost, *inputs), "C", "gradient", "h_last")
        return h_last, C, *parts(gradient, "a", "b", "weights[0]", "weights[1]", "weights[2]")

    def measured(params: Any, h0: Array, x: Array, y: Array) -> tuple[Any, ...]:
        def run(params: Any, h: Array = h0) -> tuple[Array, float]:
            y_hat = [params[0] + params[1] @ (h := cell(params[2:], h, x_t)) for x_t in x]
            return h, cost(np.array(y_hat), y)[0]

        return *run(params), *slopes(lambda params: run(params)[1], params, EXACT)

    shapes: list[Any] = [2, (2, 3), (3, 3), (3, 4), 3, 3, (5, 4), (5, 2)]
    a, b, U, V, c, h0, x, y = (rng.uniform(-0.8, 0.8, shape) for shape in shapes)
    names = "h_last, C, dC_da, dC_db, dC_dweights[0], dC_dweights[1], dC_dweights[2]"
    trial = Trials(flat, names, measured, params=(a, b, U, V, c), h0=h0, x=x, y=y)
    trial("wrong last state", "h_last is not the state that h0 and all of x lead to.", "h_last")
    trial("wrong cost", "C is not cost(y_hat, y) of all the rows.", "C")
    trial("one step wrong", "Already off for T = 1.", x=x[:1], y=y[:1])
    hint = "Right for T = 1, off for T = 5 with a cell that ignores its old state."
    trial("steps not added", hint, params=(a, b, 0 * U, V, c))
    hint = "Right for a cell that ignores its old state, off for T = 5 with one that reads it."
    trial("future wrong", hint)
    trial.vary(params=MILD, h0=MILD, x=MILD, y=ANY)
    slow, (x, y) = (a[:1], b[:1, :1], np.eye(1), 0.01 * V[:1, :1], 0 * c[:1]), rng.normal(size=(2, 120, 1))
    trial.until("one unit with a long memory runs for 120 steps", params=slow, h0=0.1 * h0[:1], x=x, y=y)
    return "Your gradient is the measured one, for a cell and a cost that you have never seen."


@exercise("A step that cannot throw", "extend", marks=2, library="numerics.optimise")
def check_clipped_update(answer: Answer, rng: Generator) -> str:
    def trial(params: Any, rate: float, limit: float, sizes: tuple[float, ...], *fault: str) -> None:
        """Each array would like to move by its size times its own limit."""
        ways = [way / np.linalg.norm(way) for way in (rng.normal(size=theta.shape) for theta in params)]
        longest = [limit * (1 + np.linalg.norm(theta)) * way for theta, way in zip(params, ways)]
        gradient = tuple(size / rate * move for size, move in zip(sizes, longest))
        shapes = {f"params[{n}]": theta.shape for n, theta in enumerate(params)}
        mistake = Mistake(*fault, params=params, gradient=gradient, rate=rate, limit=limit)
        for n, moved in enumerate(arrays(answer(params, gradient, rate, limit), **shapes)):
            expect(
                f"the move of params[{n}]", moved - params[n], -min(sizes[n], 1) * longest[n], mistake, 1e-5
            )

    rate, limit = rng.uniform(0.1, 0.4, 2)
    params = rng.normal(size=3), rng.normal(size=(3, 4)), rng.normal(size=(2, 2))
    usual = partial(trial, params, rate, limit)
    usual((0.01, 0.02, 0.01), "plain step wrong", "Already off when every move is far below its limit.")
    usual(
        (100, 300, 200),
        "wrong length",
        "Off when every move is far too long, and should be cut to its limit.",
    )
    usual(
        (0.99, 1.01, 0.95),
        "wrong threshold",
        "Right far from the limits, off when some moves are just inside.",
    )
    usual((0, 1e6, 0.5), "zero gradient", "Off when one gradient is zero, and another is huge.")
    odd = np.zeros(2), 1e3 * params[1], rng.normal(size=(2, 2, 2)), np.ones(1)
    hint = (
        "Right until there are four arrays: of zeros, of large numbers, with three axes, and with one entry."
    )
    trial(odd, rate, limit, (2, 2, 0.5, 2), UNUSUAL, hint)
    trial(params, 5.0, 1e-2, (2, 0.01, 0.9), UNUSUAL, "Right until the rate is 5 and the limit 0.01.")
    trial(params, 1e-3, 3.0, (2, 0.5, 0.9), UNUSUAL, "Right until the rate is 0.001 and the limit 3.")
    return "Each array goes downhill, and no further than its own limit."


@exercise("Cuts that move", "extend", marks=3, library="models")
def check_truncated_pass(answer: Answer, rng: Generator) -> str:
    for first, k, T in (
        (3, 3, 9),
        (2, 4, 10),
        (1, 3, 8),
        (3, 5, 12),
        (4, 6, 2),
        (1, 1, 3),
        (3, 4, 3),
        (7, 30, 200),
    ):
        window = np.r_[[0] * first, 1 + np.arange(T) // k][:T]
        _try_pass(answer, first, k, window, *(rng.normal(size=shape) for shape in (2, (T, 2), (T, 1))))
    return "Every row is read once, and the state and the new parameters cross each cut."


def _try_pass(answer: Answer, first: int, k: int, window: Any, h0: Array, x: Array, y: Array) -> None:
    def gradient_of(params: Any, h: Array, x: Array, y: Array) -> tuple[float, tuple[Array], Array]:
        """In place of a gradient, a note of what it was given."""
        note = [len(x), x.sum(), y.sum(), len(params[0]) - 1, h[0]]
        return (x**3).sum(), (np.array([note]),), h + x.sum() + note[3]

    def update(params: Any, gradient: Any) -> tuple[Array]:
        return (np.vstack([params[0], gradient[0]]),)

    params, total = parts(
        answer(gradient_of, update, (np.zeros((1, 5)),), h0, x, y, first, k), "params", "total"
    )
    (notes,) = parts(params, "the array that update returned")
    lengths, x_sums, y_sums, updates, states = np.asarray(notes)[1:].T
    case, right = f"With T = {len(x)}, first = {first} and k = {k},", np.bincount(window).tolist()
    if (used := lengths.astype(int).tolist()) != right:
        hint = f"{case} your parameters hold the updates of windows of {used} rows, and should hold {right}."
        raise Mistake("wrong windows", hint)
    case += " the lengths are right, but"
    if not (close(x_sums, np.bincount(window, x.sum(1))) and close(y_sums, np.bincount(window, y[:, 0]))):
        raise Mistake("wrong rows", f"{case} a window has the wrong rows of x or y.")
    if not close(updates, range(len(right))):
        raise Mistake("stale parameters", f"{case} a window does not get the newest parameters.")
    if not close(states, np.cumsum([h0[0], *(x_sums + updates)[:-1]])):
        raise Mistake("state not carried", f"{case} a window starts from the wrong state.")
    mistake = Mistake("wrong total", f"{case} not the sum of the costs.")
    expect("total", numbers(total, (), "total"), (x**3).sum(), mistake)


@exercise("Intervals that keep their promise", "extend", marks=4)
def check_honest_interval(answer: Answer, rng: Generator) -> str:
    _try_interval(answer, rng.exponential(size=37) - 0.7, 12, 1, 0.125)
    _try_interval(answer, rng.exponential(size=39) - 0.7, 14, 3, rng.uniform(0.15, 0.2))
    with right_until("every error is positive"):
        _try_interval(answer, rng.exponential(size=36) + 1, 11, 6, 0.25)
    with right_until("the errors are small and negative, and there are three old ones at first"):
        _try_interval(answer, -1e-3 * rng.exponential(size=20), 15, 13, rng.uniform(0.4, 0.49))
    with right_until("there are 1,500 old errors, with heavy tails"):
        _try_interval(answer, rng.standard_t(2, size=1503), 1500, 2, rng.uniform(0.002, 0.004))
    return "Each interval is the narrowest that keeps its promise, and uses only what was known."


def _try_interval(answer: Answer, errors: Array, start: int, lead: int, tail: float) -> None:
    rows, example = np.arange(len(errors)), {"errors": errors, "start": start, "lead": lead, "tail": tail}

    def ends(errors: Array) -> Array:
        shape = rows[start:].shape
        return np.transpose(arrays(answer(errors, start, lead, tail), lower=shape, upper=shape))

    for t, interval in enumerate(ends(errors), start):
        n = t - lead + 1
        if t < start + 2:
            if not all(
                close(ends(np.where(rows >= n, far, errors))[t - start], interval) for far in (-999, 999)
            ):
                hint = f"The interval for row {t} moves when only the errors from row {n} on are changed."
                raise Mistake("looks ahead", f"{hint} Those were not known in time.", **example)
            low, *others = (ends(np.where(rows == n - 1, far, errors))[t - start] for far in (-999, 0, 999))
            if all(close(low, other) for other in others):
                hint = f"The interval for row {t} ignores row {n - 1}, which was known."
                raise Mistake("known error unused", hint, **example)
        for name, sign, end in zip(("lower", "upper"), (1, -1), interval):
            if np.abs(errors[:n] - end).min() > 1e-11:
                hint = f"For row {t}, {name} is {end:.5g}, which is none of its {n} old errors."
                raise Mistake("not an old error", hint, **example)
            k = np.sum(sign * errors[:n] <= sign * end + 1e-11)
            place = f"For row {t}, {name} is old error number {k} of {n}, counted from that end."
            if k / (n + 1) > tail:
                hint = f"{place} A new one falls beyond it with a chance of {k / (n + 1):.4g}."
                raise Mistake("too narrow", hint, **example)
            if (k + 1) / (n + 1) <= tail:
                hint = f"{place} The next one inwards would keep the promise too."
                raise Mistake("too wide", hint, **example)
