"""Step many paths of an SDE together, by a given scheme or by steps that choose their own length.

Chosen steps are Euler's, corrected by the trapezoid rule: the drift at a step's end is needed for the next step
anyway, and with it the drift's error is of second order. L is read half a step ahead, but never with sight of
its own kick, which would not be Itô's rule. A step that is too long is split on the same Brownian path, by a
bridge. Drawing its noise again would favour the small kicks.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from course_lib.models import ode
from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array

Field = Callable[[float, Array], Any]  # (t, x) -> values, for all paths at once

BEND = 0.1  # what a change of f or L over a step may add to its move, as a share: about Δt × the fastest rate
REFUSED = 4 * BEND  # seldom reached by chance: refusing the large kicks would bias the paths
SHORTEST = 1e-7  # of a gap: such a step is taken anyway, since it has met a jump
FEWEST = 100  # steps in all, so that a pulse which tracing cannot find may yet be seen
X, F, SCALE, END, AHEAD, F_END, SCALE_END, ORIGIN = range(8)  # the rows of `work`


def walk(
    drift: Field, diffusion: Field, x0: Array, t: Array, dbetas: Iterable[Array],
    bridge: np.random.Generator | None, matrix: bool = False, milstein: bool = False,
) -> Iterator[Array]:  # fmt: skip
    """Yield the states at t[1:], in one reused array. Without a `bridge` to split them, steps are whole gaps."""
    work = np.zeros((8, *x0.shape))
    # Views. Assigning to one converts and broadcasts. Each function gets its own x, in case it writes into it.
    x, f, L, end, ahead, f_end, L_end, origin = work
    flat, past = work.reshape(8, -1), np.zeros((3, x0[0].size))
    x[:] = origin[:] = x0
    constant: object = ...  # the number that L_end is filled with, if any
    switches = ode.switches([drift, diffusion], x0[:1], t) if bridge else t[:0]
    # No step crosses a switch. A drift need not exist at the very end, as a bridge's does not.
    marks = [t.item(0), *switches[switches < t[-1]].tolist(), math.nextafter(t[-1], t[0])]
    stretches, last, slack = list(pairwise(marks))[::-1], -math.inf, 16 * math.ulp(np.abs(t).max())
    pace, share = Pace(t), 0.5 if bridge else 0.0
    pending: list[tuple[float, Array]] = []  # the later parts of a gap
    for now, gap, dbeta in zip(t.tolist(), np.diff(t).tolist(), dbetas):
        h, forced = gap, True
        while h:
            while now >= last - slack and stretches:
                begin, last = stretches.pop()
                f[...], mixing = drift(begin, x.copy()), np.array(diffusion(begin, x.copy()), float)
                L[...] = 1.0 if matrix else mixing
            if bridge:
                parts, forced = pace.divide(h, gap, last - now if stretches and now + h > last + slack else h)
                if parts > 1:
                    first = bridge.normal(dbeta / parts, math.sqrt(h * (parts - 1)) / parts)
                    pending.append((h - h / parts, dbeta - first))
                    h, dbeta = h / parts, first
            kick = _mixed(mixing, dbeta) if matrix else dbeta
            if matrix and bridge:
                L[...] = _lengths(mixing)
                kick = kick / (L + 1e-300)
            if milstein:
                nudge = 1e-6 * math.sqrt(h)
                here = diffusion(now, x.copy()) if bridge else L
                L_dL = (diffusion(now, x + nudge * L) - here) / nudge  # L ∂L/∂x, by a difference
                kick = kick + L_dL / (2 * L + 1e-300) * (dbeta * dbeta - h)
            kick = kick.ravel()
            if not _predict(flat, h, kick, share) and forced:
                raise _diverged(end, now + h, None if bridge else h)
            then, later = now + h, now + h + share * h
            f_end[...] = drift(then if then < last else last, end)
            value = diffusion(later if later < last else last, ahead)
            if matrix:
                value = np.array(value, float)
                L_end[...] = L + _lengths(value - mixing) if bridge else 1.0  # a row may turn as well as grow
            elif value is not constant:  # most diffusions are one number
                L_end[...] = value
                constant = value if isinstance(value, (float, int)) else ...
            bend = _correct(flat, h, kick, share, forced, past)
            if bridge:
                pace.adapt(h, bend, forced)
            if forced or bend <= REFUSED:
                now, mixing = then, value
                h, dbeta = pending.pop() if pending else (0.0, dbeta)
        yield x


class Pace:
    """How long the next step may be."""

    def __init__(self, t: Array) -> None:
        self.span = float(t[-1] - t[0])
        gap = float(np.diff(np.unique(t)[:2]).sum())
        self.length = min(gap, self.span / FEWEST) / 8  # a short start, lest a step span a whole wave
        self.shortest = SHORTEST

    def divide(self, h: float, gap: float, room: float) -> tuple[float, bool]:
        """How many times h holds the next step, and whether that is so short that it is taken whatever it meets."""
        floor = min(self.shortest * gap, self.span / FEWEST**2)
        parts = h / room * math.ceil(room / max(self.length, floor))
        return parts, h / parts <= floor

    def adapt(self, h: float, bend: float, forced: bool) -> None:
        """The length follows the mean of several bends, since one path's bend is as random as its kick."""
        length = h if bend > BEND else max(self.length, h)
        self.length = min(length / (0.8 + 0.2 * (bend / BEND) ** 2), self.span / FEWEST)
        # A path that sticks to a jump, as under dry friction, meets it at every step, however short.
        stuck = forced and bend > REFUSED
        self.shortest = min(4 * self.shortest, 1 / 16) if stuck else max(0.95 * self.shortest, SHORTEST)


def _lengths(L: Any) -> Any:
    """A matrix gives each coordinate a noise as large as its row is long."""
    return np.sqrt(np.vecdot(L, L))


def _mixed(L: Any, dbeta: Array) -> Any:
    """L Δβ, for one matrix or for one a path."""
    return dbeta.dot(np.asarray(L).T) if np.ndim(L) == 2 else np.vecdot(L, dbeta[:, None])


def _diverged(x: Array, time: float, given: float | None) -> Diverged:
    lost = np.argwhere(~np.isfinite(x))
    advice = f" Or the step of {given:.3g} is too long: try more substeps." if given else ""
    return Diverged(
        f"Path {lost[0, 0]} is no longer finite at t = {time:.6g}. "
        f"The solution blows up, or leaves the domain of drift or diffusion.{advice}"
    )


@kernel
def _predict(work: Array, dt: float, dbeta: Array, share: float) -> bool:
    """Where an Euler-Maruyama step would end, and where the drift alone leads a `share` of a step later."""
    finite = True
    for i in range(len(dbeta)):
        work[END, i] = end = work[X, i] + (work[F, i] * dt + work[SCALE, i] * dbeta[i])
        work[AHEAD, i] = end + share * dt * work[F, i]
        finite &= abs(end) < math.inf
    return finite


@kernel
def _correct(work: Array, dt: float, dbeta: Array, share: float, forced: bool, past: Array) -> float:
    """The step's bend. Unless that is too much, take the step, with a `share` of its drift from its end."""
    bend = _bend(work, dt, past) if share else 0.0
    if forced or bend <= REFUSED:
        share *= bend <= REFUSED
        for j in range(past.shape[1]):
            past[0, j] = past[2, j]
        for i in range(len(dbeta)):
            f = work[F, i] + share * (work[F_END, i] - work[F, i]) if share else work[F, i]
            work[X, i] += f * dt + work[SCALE, i] * dbeta[i]
            work[F, i] = work[F_END, i]
            work[SCALE, i] = work[SCALE_END, i]
    return bend


@inlined
def _bend(work: Array, dt: float, past: Array) -> float:
    """The step's BEND in its worst coordinate, over all paths.

    A move vanishes at a turning point. So `past` holds the squares of each coordinate's recent moves, of its
    farthest distance from the start, and of this move. One without noise may err by a little of that distance.
    """
    changes, moves = work[END], work[AHEAD]  # the functions are done with these rows
    for i in range(len(moves)):
        df, dL = work[F_END, i] - work[F, i], work[SCALE_END, i] - work[SCALE, i]
        changes[i] = (dt * df) ** 2 + 2 * dt * dL**2
        moves[i] = (dt * work[F_END, i] / 2) ** 2 + 2 * dt * work[SCALE, i] ** 2
    d, worst = past.shape[1], 0.0
    _add_paths(changes, d)
    _add_paths(moves, d)
    for j in range(d):
        if not math.isfinite(changes[j] + moves[j]):
            return 1.0
        distance = size = 0.0
        for i in range(j, len(moves), d):
            if work[SCALE, i]:
                break
            distance += (work[X, i] - work[ORIGIN, i]) ** 2
            size += work[X, i] ** 2
        past[1, j] = max(past[1, j], distance)
        past[2, j] = max(moves[j], 0.8 * past[0, j])
        move = past[2, j] + (BEND / 2) ** 2 * min(size, past[1, j])
        worst = max(worst, changes[j] / (changes[j] + move + 1e-300))
    return math.sqrt(worst)


@inlined
def _add_paths(row: Array, d: int) -> None:
    """Leave the sum over the paths in the first d entries. Folding in half lets the processor add several at once."""
    n = len(row) // d
    while n > 1:
        rest = row[(n - n // 2) * d : n * d]
        for i in range(len(rest)):
            row[i] += rest[i]
        n -= n // 2
