"""The Gaussian-process approximation and the grid smoother."""

from functools import partial

import numpy as np

from course_lib.data import double_well, systems
from course_lib.models import grid_smoother, vgpa


def calls():
    fit = partial(vgpa.fit, progress=False)
    well, (t, y) = vgpa.Model(double_well.drift, 0.8, 0.04, 0, 1), double_well.readings()
    yield "vgpa.fit, double well, 800 steps", partial(fit, well, t, y, 0.01, 0)
    yield (
        "vgpa.fit, double well, 80,000 steps",
        partial(fit, well, np.arange(1600) / 2, np.tile(y, 100), 0.01),
    )
    for drift, x0, T, sigma in [
        (systems.van_der_pol, [0.5, 0], 20, 0.1),
        (systems.pendulum, [2.8, 0], 20, 0.1),
        (systems.lorenz, [-8, 7, 27], 4, 1.0),
    ]:
        times, _, seen = systems.observe(drift, x0, np.linspace(0, T, 41), sigma)
        model = vgpa.Model(drift, 4 * sigma**2, sigma**2, x0, 1)
        yield f"vgpa.fit, {drift.__name__}, 41 observations, defaults", partial(fit, model, times, seen)
    q = fit(well, t, y, 0.01, 0)
    for n_paths in (3, 3000):
        yield f"vgpa.sample, 800 steps, {n_paths:,} paths", partial(vgpa.sample, q, n_paths)
    for n in (141, 601):
        smooth = partial(grid_smoother.smooth, well, t, y, np.linspace(-3, 3, n), 0.01, 0)
        yield f"grid_smoother.smooth, 800 steps, {n} states", smooth
