"""State estimation with unknown equations."""

from functools import partial

import numpy as np
from scipy.linalg import solve_continuous_lyapunov

from benchmarks.harness import Race
from course_lib.data import systems
from course_lib.models import dictionary, svise, svise_linear
from course_lib.numerics import splines

fit = partial(svise.fit, progress=False)


def covariances(count, d):
    roots = np.random.default_rng(0).normal(size=(2, count, d, d))
    return *(roots @ roots.mT + np.eye(d)), np.eye(d)


def races():
    P, dP, D = covariances(1000, 3)
    peer = {"SciPy": lambda: np.array([solve_continuous_lyapunov(p, D - dp) for p, dp in zip(P, dP)])}
    yield Race("The symmetric G at 1,000 times, 3 states", lambda: svise_linear.symmetric_G(P, dP, D), peer)


def calls():
    t, _, y = systems.observe(systems.spiral, [2, 0], np.linspace(0, 25, 500), 0.02)
    yield "svise.fit, spiral, 500 readings", partial(fit, t, y, 0.02)
    t, _, y = systems.observe(systems.lorenz, [-8, 7, 27], np.linspace(0, 10, 1000), 0.5)
    xi = dictionary.polynomials("x y z", 2)
    yield "svise.fit, Lorenz, 1,000 readings, 250 intervals", partial(fit, t, y, 0.5, xi, intervals=250)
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
            f"svise_linear.best_G, {n:,} times",
            partial(svise_linear.best_G, *covariances(n, 2), -np.eye(2)),
        )
    yield "Fit.equations", found.equations
    for degree in (2, 6):
        yield f"dictionary.polynomials, degree {degree}", partial(dictionary.polynomials, "x y z", degree)
    for n in (3, 20):
        yield (
            f"svise_linear.fit, {n} readings",
            partial(svise_linear.fit, [[-1, 2], [-2, -1]], t[1 : n + 1], y[:n], 0.1),
        )
