"""Doubt of a forecast that continues a trend, on to ground where no reading has tested the drift.

A pause near the end of a trend looks like a resting point. The filter's doubt of the drift is taken about that
point, and cannot see past it. So the forecast has a rival: a random walk at the run's recent velocity.
"""

import numpy as np

from course_lib.models.linear_sde import Moments
from course_lib.numerics.validate import Array

TREND = 0.15, 0.75  # shares of a run's later half on new ground: what chance often gives, and a sure trend
ASTRAY = 0.4  # of the way that a forecast goes, by which both it and its rival may miss
NEAR = 0.03  # spreads beyond the paths' range, at which the rival has half its weight


def widened(
    belief: Moments, t: Array, run: int, runs: list[tuple[Array, Array]], D: Array, most: float
) -> Moments:
    """A run's belief at the times t, with each coordinate's rival weighing up to `most`.

    `runs` holds the times, from 0, and the path of each. `D` is the walk's variance in a unit of time.
    """
    (m, P), (times, path) = belief, runs[run]
    if times[-1] == 0:
        return belief
    ahead = np.maximum(t - times[-1], 0)[:, None]
    known, early = np.vstack([x for _, x in runs]), [x[when <= when[-1] / 2] for when, x in runs]
    half = len(early[run]) - 1
    share = ahead / (times[-1] - times[half])
    walk = path[-1] + share * (path[-1] - path[half])
    trend = np.abs(np.sign(_beyond(path[half + 1 :], np.vstack(early))).mean(axis=0))  # growing swings cancel
    far = np.abs(_beyond(np.array([walk, m]), known)).max(axis=0) * (ahead > 0)
    weight = np.interp(trend, TREND, (0, most)) * far / (far + NEAR * known.std(axis=0))
    miss = (walk - m) ** 2 + (ASTRAY * (m - path[-1])) ** 2 + D * ahead * (1 + share)
    return Moments(m, P + (weight * np.maximum(miss - belief.std**2, 0))[:, None] * np.eye(len(D)))


def _beyond(x: Array, path: Array) -> Array:
    return x - x.clip(path.min(axis=0), path.max(axis=0))
