"""A boat that wanders, seen through noisy position fixes (lesson 07)."""

from typing import NamedTuple

import numpy as np

from course_lib.numerics.validate import Array, Seed, as_rng


class Voyage(NamedTuple):
    track: Array  # (60, 2): metres east and north, once a second
    fixes: Array  # (60, 2), NaN during the outage


def voyage(seed: Seed = 0) -> Voyage:
    """Velocity takes steps of 0.3 m/s from (4, 0). Fixes err by 3 m, and fail for 15 s in the middle."""
    rng = as_rng(seed)
    velocity = [4, 0] + 0.3 * rng.standard_normal((59, 2)).cumsum(axis=0)
    track = np.vstack([[0, 0], velocity.cumsum(axis=0)])
    fixes = track + 3 * rng.standard_normal(track.shape)
    fixes[25:40] = np.nan
    return Voyage(track, fixes)
