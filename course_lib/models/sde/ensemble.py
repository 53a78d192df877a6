"""A second opinion on a forecast, from sampled paths.

Far ahead, an oscillator's states spread round its cycle. One Gaussian cannot follow, and stays too narrow.
"""

from collections.abc import Iterator

import numpy as np

from course_lib.models.extended_filter.gaps import System, diffusion_of, rows_of
from course_lib.models.linear_sde import Moments
from course_lib.numerics.small_matrices import roots_of
from course_lib.numerics.validate import Array

PATHS, MAX_STEPS = 2000, 20_000
WIDER = 1.1  # than the Gaussian, at which the paths are believed: six times their own error


@np.errstate(all="ignore")
def corrected(system: System, t: Array, beliefs: Moments, size: Array, dt: float) -> Moments:
    """Forecasts at the rising times t, from the first of them. Once the paths spread wider, their moments take over."""
    means, covs = beliefs.means.copy(), beliefs.covs.copy()
    believed = False
    for k, x in enumerate(_paths(system, t, beliefs.rows([0]), size, dt), 1):
        believed = believed or bool((x.std(axis=0) > WIDER * beliefs.rows([k]).std + 1e-6 * size).any())
        if believed:
            means[k] = x.mean(axis=0)
            covs[k] = np.cov(x.T)
    return Moments(means, covs)


def _paths(system: System, t: Array, start: Moments, size: Array, dt: float) -> Iterator[Array]:
    """The states at t[1:], by Heun's rule with Itô's noise. It stops early if a path is lost."""
    rng, d = np.random.default_rng(0), len(size)
    x = start.means + rng.normal(size=(PATHS, d)) @ roots_of(start.covs)[0][0].T
    now, k = t[0], 1
    for _ in range(MAX_STEPS + len(t)):
        if k == len(t) or not np.isfinite(x).all():
            return
        h, times = min(dt, t[k] - now), np.full(PATHS, now)
        D = np.nan_to_num(diffusion_of(system.diffusion(times, x.copy()), PATHS, d))
        kick = np.sqrt(h) * rng.normal(size=(PATHS, d))
        kick = (
            np.sqrt(D) * kick
            if D.shape[1] == d
            else (roots_of(D.reshape(-1, d, d))[0] @ kick[..., None])[..., 0]
        )
        f = rows_of("drift", system.drift(times, x.copy()), PATHS, d)
        move = f * h + kick
        change = h * (rows_of("drift", system.drift(times + h, x + move), PATHS, d) - f)
        x = x + move + change / 2
        bend = np.linalg.norm(change / size) / (np.linalg.norm(move / size) + 1e-300)  # h × the fastest rate
        dt = min(2 * dt, 0.05 * h / bend)
        arrived = h == t[k] - now
        now += h
        if arrived and np.isfinite(x).all():
            k += 1
            yield x
