"""A first path, from no equations at all: the smoothing spline that the readings make most likely."""

import math
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from course_lib.models import dictionary
from course_lib.models.svise.descent import Guess, descend
from course_lib.models.svise.problem import Candidates, Problem, candidates
from course_lib.models.svise.record import Grid, Record
from course_lib.numerics.progress import final
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array

FEWEST_INTERVALS = 200
FINEST = 1e-7  # a learned σ, as a share of the readings' spread
FAR = 3  # from zero, in standard deviations of the path


def sketch(
    record: Record, B: Array, sigma: Array | None, intervals: int | None
) -> tuple[Problem, Any, Array]:
    """If the acceleration is pure noise, the likeliest path is a cubic spline. So fit the empty second-order law.

    Returns that problem, on the grid on which laws will be compared at first; the spline; and σ.
    """
    n, grid, units = B.shape[1], Grid.of(record), Units.of(record.y)
    noise = 0.1 * units.scale if sigma is None else sigma * np.ones(len(B))
    whitened = B / noise[:, None] * np.isfinite(record.y).any(axis=0, keepdims=True).T
    lengths = np.linalg.norm(whitened, axis=0)  # divided out, since the coordinates may differ in their units
    recover = np.linalg.pinv(whitened / lengths) / lengths[:, None] / noise  # a state from a row of readings
    centre = np.r_[recover @ units.centre, np.zeros(n)]
    spread = np.sqrt(recover**2 @ (units.scale**2 + noise**2))
    spread = np.r_[spread, spread / record.spacing]
    free = candidates(dictionary.of([f"x{i}" for i in range(2 * n)], [1]), 2, None, None, 0)
    least_sigma, nothing = FINEST * units.scale * (sigma is None), np.zeros(0)
    problem = Problem(record, grid, free, np.c_[B, 0 * B], least_sigma, centre, spread, nothing)
    D = spread[n:] ** 2 / record.spacing / 10
    found = final(descend(problem, Guess((), nothing, np.tile(centre, (len(grid.dt), 1)), D, noise), 30))
    curve = CubicHermiteSpline(grid.times, found.ahead.m[:, :n], found.ahead.m[:, n:])

    # The spline averages over a time (σ² Δt / D)^¼. Readings much closer than that are as good as their mean.
    memory = (recover**2 @ found.guess.sigma**2 * record.spacing / found.guess.D).min() ** 0.25
    longest = grid.dt.sum() / (intervals or FEWEST_INTERVALS)
    width = min(memory, longest, grid.dt.sum() / FEWEST_INTERVALS)
    if width > 2 * record.spacing:
        grid = Grid.of(record, width, lambda times: curve(times) @ B.T)
    grid = grid.cut(record, 1.5 * min(longest, max(width, record.spacing)))
    return problem._replace(grid=grid, B=B), curve, found.guess.sigma


def origin(m: Array) -> Array:
    """A round number near the centre of each coordinate of a path that stays far from zero, and 0 for the others."""
    centre, spread = m.mean(axis=0), np.hypot(m.std(axis=0), 1e-9 * np.abs(m).max(axis=0) + 1e-300)
    rounded = [round(c, -math.floor(math.log10(s))) for c, s in zip(centre.tolist(), spread)]
    return np.where(np.abs(centre) > FAR * spread, rounded, 0.0)


def pose(problem: Problem, curve: Any, sigma: Array, offered: Candidates) -> tuple[Problem, Guess]:
    """The problem, with its scales taken from the sketch, and the guess that has no terms but the kept ones."""
    record, grid, _, B, least_sigma = problem[:5]
    order, xi, n, duration = offered.order, offered.xi, B.shape[1], grid.dt.sum()
    m, speed = (np.hstack([curve(grid.times, k + shift) for k in range(order)]) for shift in (0, 1))
    # A path that stands still takes its scales from the sensors' noise.
    least = np.concatenate([duration**-k / np.linalg.norm(B / sigma[:, None], axis=0) for k in range(order)])
    spread = np.hypot(m.std(axis=0), least)
    speed = np.hypot(np.sqrt(np.mean(speed**2, axis=0)), least / duration)
    if len(grid.forcing[2]) != 1 + len(xi.inputs):
        raise ValueError(f"u must have a column for each of xi's inputs, which are {xi.inputs or 'none'}.")
    with np.errstate(all="ignore"):
        size = np.sqrt(np.mean(offered.terms.at(m.T, grid.forcing[2], slice(None), False)[0] ** 2, axis=1))
    if useless := [term for term, rms in zip(xi.terms, size) if not rms < np.inf]:
        raise ValueError(f"xi must be finite along y, but its term {useless[0]} is not.")
    sizes = (speed[:, None] / np.where(size > 0, size, 1)).ravel()
    B = np.pad(B, [(0, 0), (0, m.shape[1] - n)])
    D = speed[-n:] ** 2 * max(record.spacing, np.median(grid.dt)) / 10
    problem = Problem(record, grid, offered, B, least_sigma, m.mean(axis=0), spread, sizes)
    return problem, Guess(offered.kept, np.zeros(len(offered.kept)), m, D, sigma)
