"""Checks for lab 1. Slopes are measured, a pass is read from a record of its calls, and intervals are counted."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from course_lib.checks.compare import arrays, close, numbers, parts, slopes
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.slips import expect
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

TITLE = "Is El Niño coming?"
AFTER = "05"


def _cell_cases(rng: Generator) -> list[tuple[str, str, tuple[Array, ...], Array, Array]]:
    """Experiments that switch on one route at a time: a name, what was seen, the weights, h and x."""
    c, u, h = rng.uniform(-0.9, 0.9, (3, 3))
    d, w = rng.uniform(-1, 1, (2, 3, 3))
    e = rng.uniform(-1, 1, (3, 2))
    x = rng.uniform(-1, 1, 2)
    off = np.zeros((3, 3))
    own = np.diag(w.diagonal())
    return [
        ("plain step wrong", "Already off with d = 0 and w = 0.", (c, off, e, u, off), h, x),
        ("route through d", "Right with d = 0 and w = 0, off once d is not 0.", (c, d, e, u, off), h, x),
        ("route through the gate", "Right with w = 0, off for a diagonal w.", (c, d, e, u, own), h, x),
        ("other units' gates", "Right for a diagonal w, off for a full one.", (c, d, e, u, w), h, x),
    ]


def _as_stated(weights: tuple[Array, ...], h: Array, x: Array) -> Array:
    c, d, e, u, w = weights
    r = np.tanh(c + (d * h).sum(1) + (e * x).sum(1)) - h
    return h + expit(u + (w * r * r).sum(1)) * r


@exercise("A gate that listens for surprise", "extend", marks=2)
def check_surprise_cell(answer: Answer, rng: Generator) -> str:
    for misconception, seen, weights, h, x in _cell_cases(rng):
        got = numbers(answer(weights, h, x), (3,))
        expect("the new state", got, _as_stated(weights, h, x), Mistake(misconception, seen))
    return "That is the cell."


@exercise("One step back", "extend", marks=5, exact=True)
def check_surprise_cell_back(answer: Answer, rng: Generator) -> str:
    lam = rng.normal(size=3)
    for misconception, seen, weights, h, x in _cell_cases(rng):
        dC_dh, shares = parts(answer(weights, h, x, lam), "dC_dh", "shares")
        got = arrays(shares, **{f"dC_d{name}": weight.shape for name, weight in zip("cdeuw", weights)})
        right, to_h, _ = slopes(lambda given: lam @ _as_stated(*given), (weights, h, x))
        for name in "uwced":  # in the order of the backward pass
            n = "cdeuw".index(name)
            expect(f"dC_d{name}", got[n], right[n], Mistake(misconception, seen), atol=1e-8)
        mistake = Mistake(f"{misconception}, for h", f"{seen} The five shares are right.")
        expect("dC_dh", numbers(dC_dh, (3,), "dC_dh"), to_h, mistake, atol=1e-8)
    return "All six slopes are the measured ones, along every route."


@exercise("Through time, for any cell", "extend", marks=4, library="models", exact=True)
def check_window_gradient(answer: Answer, rng: Generator) -> str:
    def cell(weights: Any, h: Array, x: Array) -> Array:
        U, V = weights
        return U @ np.sin(h) + V @ x

    def cell_back(weights: Any, h: Array, x: Array, lam: Array) -> tuple[Array, tuple[Array, Array]]:
        return lam @ weights[0] * np.cos(h), (np.outer(lam, np.sin(h)), np.outer(lam, x))

    def cost(y_hat: Array, y: Array) -> tuple[float, Array]:  # no sum over time
        miss = np.asarray(y_hat) - y
        size = np.sqrt(1 + (miss**2).sum())
        return size, miss / size

    for misconception, seen, T, memory in (
        ("one step wrong", "Already off for T = 1.", 1, 1),
        ("steps not added", "Right for T = 1, off for T = 5 with a cell that ignores its old state.", 5, 0),
        (
            "future wrong",
            "Right for a cell that ignores its old state, off for T = 5 with one that reads it.",
            5,
            1,
        ),
    ):
        shapes = {"dC_da": (2,), "dC_db": (2, 3), "dC_dweights[0]": (3, 3), "dC_dweights[1]": (3, 4)}
        a, b, U, V = (rng.uniform(-0.8, 0.8, shape) for shape in shapes.values())
        params = a, b, memory * U, V
        h0, x, y = (rng.normal(size=shape) for shape in (3, (T, 4), (T, 2)))

        def run(params: Any, h: Array = h0, x: Array = x, y: Array = y) -> tuple[float, Array]:
            y_hat = [params[0] + params[1] @ (h := cell(params[2:], h, x_t)) for x_t in x]
            return cost(np.array(y_hat), y)[0], h

        C, gradient, h_last = parts(
            answer(cell, cell_back, cost, params, h0, x, y), "C", "gradient", "h_last"
        )
        mistake = Mistake(
            "wrong last state", f"For T = {T}, h_last is not the state that h0 and all of x lead to."
        )
        expect("h_last", numbers(h_last, (3,), "h_last"), run(params)[1], mistake)
        mistake = Mistake(
            "wrong cost", f"For T = {T}, h_last is right, but C is not cost(y_hat, y) of all the rows."
        )
        expect("C", numbers(C, (), "C"), run(params)[0], mistake)
        for name, got, right in zip(shapes, arrays(gradient, **shapes), slopes(lambda p: run(p)[0], params)):
            expect(name, got, right, Mistake(misconception, seen, params=params, h0=h0, x=x, y=y), atol=1e-8)
    return "Your gradient is the measured one, for a cell and a cost that you have never seen."


@exercise("A step that cannot throw", "extend", marks=2, library="numerics.optimise")
def check_clipped_update(answer: Answer, rng: Generator) -> str:
    shapes = {"params[0]": (3,), "params[1]": (3, 4), "params[2]": (2, 2)}
    rate, limit = rng.uniform(0.1, 0.4, 2)
    params = tuple(rng.normal(size=shape) for shape in shapes.values())
    ways = [way / np.linalg.norm(way) for way in (rng.normal(size=shape) for shape in shapes.values())]
    longest = [limit * (1 + np.linalg.norm(theta)) for theta in params]
    for misconception, seen, sizes in (
        ("plain step wrong", "Already off when every move is far below its limit.", (0.01, 0.02, 0.01)),
        ("wrong length", "Right for short moves, off when every move is far too long.", (100, 300, 200)),
        (
            "wrong threshold",
            "Right far from the limits, off when some moves are just inside.",
            (0.9, 1.1, 0.95),
        ),
        ("zero gradient", "Off when one gradient is zero, and another is huge.", (0, 1e6, 0.5)),
    ):
        gradient = tuple(size * length / rate * way for size, length, way in zip(sizes, longest, ways))
        moved = arrays(answer(params, gradient, rate, limit), **shapes)
        for n, name in enumerate(shapes):
            move = -min(sizes[n], 1) * longest[n] * ways[n]
            expect(f"the move of {name}", moved[n] - params[n], move, Mistake(misconception, seen))
    return "Each array goes downhill, and no further than its own limit."


@exercise("Cuts that move", "extend", marks=3, library="models")
def check_truncated_pass(answer: Answer, rng: Generator) -> str:
    def gradient_of(params: Any, h: Array, x: Array, y: Array) -> tuple[float, tuple[Array], Array]:
        """In place of a gradient, a note of what it was given."""
        note = [len(x), x.sum(), y.sum(), h[0], len(params[0]) - 1]
        return (x**2).sum(), (np.array([note]),), h + x.sum() + note[-1]

    def update(params: Any, gradient: Any) -> tuple[Array]:
        return (np.vstack([params[0], gradient[0]]),)

    for first, k, lengths in (
        (3, 3, [3, 3, 3]),
        (2, 4, [2, 4, 4]),
        (1, 3, [1, 3, 3, 1]),
        (3, 5, [3, 5, 4]),
        (4, 6, [2]),
    ):
        h0, x, y = (rng.normal(size=shape) for shape in (2, (sum(lengths), 2), (sum(lengths), 1)))
        result = answer(gradient_of, update, (np.zeros((1, 5)),), h0, x, y, first, k)
        params, total = parts(result, "params", "total")
        notes = np.asarray(parts(params, "the array that update returned")[0])[1:]
        case = f"With T = {len(x)}, first = {first} and k = {k},"
        if (used := notes[:, 0].astype(int).tolist()) != lengths:
            hint = f"{case} the result was updated by windows of {used} rows. They should have {lengths}."
            raise Mistake("wrong windows", hint)
        starts = np.cumsum([0, *lengths[:-1]])
        for column, right, misconception, fault in (
            (1, np.add.reduceat(x.sum(1), starts), "wrong rows", "a window has the wrong rows of x"),
            (2, np.add.reduceat(y.sum(1), starts), "wrong rows", "a window has the wrong rows of y"),
            (4, range(len(lengths)), "stale parameters", "a window does not get the newest parameters"),
            (
                3,
                np.cumsum([h0[0], *x.sum(1)])[starts] + np.cumsum([0, *range(len(lengths) - 1)]),
                "state not carried",
                "a window starts from the wrong state",
            ),
        ):
            if not close(notes[:, column], right):
                raise Mistake(misconception, f"{case} the lengths are right, but {fault}.")
        mistake = Mistake("wrong total", f"{case} the updates are right, but not the sum of the costs.")
        expect("total", numbers(total, (), "total"), (x**2).sum(), mistake)
    return "Every row is read once, and the state and the new parameters cross each cut."


@exercise("Intervals that keep their promise", "extend", marks=4)
def check_honest_interval(answer: Answer, rng: Generator) -> str:
    for lead, start, tail in ((1, 12, 0.125), (3, 14, rng.uniform(0.15, 0.2)), (6, 11, 0.25)):
        errors = rng.exponential(size=start + 25) - 0.7

        def ends(errors: Array, given: Any = (start, lead, tail)) -> Array:
            return np.array(arrays(answer(errors, *given), lower=(25,), upper=(25,)))

        got = ends(errors)
        case = f"With lead = {lead}, start = {start} and tail = {tail:.4g},"
        for t in range(start, start + 25):
            n = t - lead + 1
            unknown = np.arange(len(errors)) >= n
            if t < start + 2:
                if any(
                    not close(ends(np.where(unknown, far, errors))[:, t - start], got[:, t - start])
                    for far in (-9, 99)
                ):
                    hint = f"{case} the interval for row {t} moves when only the errors from row {n} on are changed."
                    raise Mistake("looks ahead", f"{hint} Those were not known in time.")
                if _deaf_to(ends, errors, n - 1, t - start):
                    raise Mistake(
                        "known error unused",
                        f"{case} the interval for row {t} ignores row {n - 1}, which was known.",
                    )
            for name, sign, end in zip(("lower", "upper"), (1, -1), got[:, t - start]):
                where = f"{case} {name} for row {t}"
                if np.abs(errors[:n] - end).min() > 1e-9:
                    raise Mistake(
                        "not an old error", f"{where} is {end:.5g}, which is none of its {n} old errors."
                    )
                k = np.sum(sign * errors[:n] <= sign * end + 1e-9)
                chance, further = np.array([k, k + 1]) / (n + 1)
                place = f"{where} is number {k} from its end, of {n} old errors."
                if chance > tail:
                    raise Mistake(
                        "too narrow", f"{place} A new one falls beyond it with a chance of {chance:.4g}."
                    )
                if further <= tail:
                    raise Mistake("too wide", f"{place} The next one inwards would keep the promise too.")
    return "Each interval is the narrowest that keeps its promise, and uses only what was known."


def _deaf_to(ends: Any, errors: Array, row: int, column: int) -> bool:
    """Whether an interval stays put as one error goes from being the lowest, through zero, to the highest."""
    low, *others = (
        ends(np.where(np.arange(len(errors)) == row, far, errors))[:, column] for far in (-9, 0, 99)
    )
    return all(close(low, other) for other in others)
