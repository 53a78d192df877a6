"""A second opinion on a forecast, from sampled paths.

Far ahead, an oscillator's states spread round its cycle. One Gaussian cannot follow, and stays too narrow.
"""

import numpy as np
from numpy.linalg import norm

from course_lib.models.extended_filter.gaps import System, diffusion_of, rows_of
from course_lib.models.extended_filter.pulses import turns
from course_lib.models.linear_sde import Moments
from course_lib.numerics.small_matrices import roots_of
from course_lib.numerics.validate import Array

PATHS, MAX_STEPS = 2000, 20_000
WIDER = 1.1  # than the Gaussian, at which the paths are believed: six times their own error


@np.errstate(all="ignore")
def correct(system: System, t: Array, beliefs: Moments, size: Array, dt: float) -> None:
    """Follow paths from the first belief. Once they spread wider than a later one, write in their moments instead."""
    rng, d = np.random.default_rng(0), len(size)
    x = beliefs.means[0] + rng.normal(size=(PATHS, d)) @ roots_of(beliefs.covs[:1])[0][0].T
    limits, believed, steps = WIDER * beliefs.std + 1e-6 * size, False, 0
    stops = turns(system[:2], t, beliefs.means[0], size)
    for k, left in enumerate(np.diff(t), 1):
        while left > 0 and steps < MAX_STEPS + k:  # Heun's rule, with Itô's noise
            room = stops - (t[k] - left)
            h, now = room[room > 1e-9 * left].min(initial=min(dt, left)), np.full(PATHS, t[k] - left)
            D = np.nan_to_num(diffusion_of(system.diffusion(now, x.copy()), PATHS, d))
            root = np.sqrt(D)[..., None] * np.eye(d) if D.shape[1] == d else roots_of(D.reshape(-1, d, d))[0]
            f = rows_of("drift", system.drift(now, x.copy()), PATHS, d)
            move = f * h + np.einsum("...ij,...j->...i", root, rng.normal(0, np.sqrt(h), x.shape))
            change = h * (rows_of("drift", system.drift(now + h, x + move), PATHS, d) - f)
            x = x + move + change / 2
            bend = norm(change / size) / (norm(move / size) + 1e-300)  # h × the fastest rate
            dt, left, steps = min(2 * dt, 0.05 * h / bend), left - h, steps + 1
        if left > 0 or not np.isfinite(x).all():
            return
        if believed := believed or (x.std(axis=0) > limits[k]).any():
            beliefs.means[k], beliefs.covs[k] = x.mean(axis=0), np.cov(x.T)
