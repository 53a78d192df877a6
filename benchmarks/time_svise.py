"""State estimation with unknown equations."""

from functools import partial

import numpy as np

from course_lib.data import systems
from course_lib.models import dictionary, svise
from course_lib.numerics import splines

fit = partial(svise.fit, progress=False)


def calls():
    t, _, y = systems.observe(systems.spiral, [2, 0], np.linspace(0, 25, 500), 0.02)
    yield "svise.fit, spiral, 500 readings", partial(fit, t, y, 0.02)
    t, _, y = systems.observe(systems.lorenz, [-8, 7, 27], np.linspace(0, 10, 1000), 0.5)
    xi = dictionary.polynomials("x y z", 2)
    yield "svise.fit, Lorenz, 1,000 readings", partial(fit, t, y, 0.5, xi)
    for n in (60, 3000):
        times = np.arange(n) / 5
        observe = partial(systems.observe, systems.van_der_pol, [0.5, 0], times, 0.1)
        t, x, y = observe()
        found = fit(t, y, 0.1)
        yield f"systems.observe, {n:,} readings", observe
        yield f"svise.fit, Van der Pol, {n:,} readings", partial(fit, t, y, 0.1)
        yield f"Fit.state, {n:,} times", partial(found.state, t)
        yield f"Fit.drift, {n:,} states", partial(found.drift, x)
        yield f"splines.basis, {n:,} times", partial(splines.basis, t, 0, t[-1], n)
        yield (
            f"Fit.forecast, 100 times, after {n:,} readings",
            partial(found.forecast, t[-1] + np.arange(100) / 5),
        )
    yield "Fit.equations", found.equations
    for degree in (2, 6):
        yield f"dictionary.polynomials, degree {degree}", partial(dictionary.polynomials, "x y z", degree)
