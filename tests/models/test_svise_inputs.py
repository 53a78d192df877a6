"""Measured inputs in everyday units, and tables whose columns bear the symbols' names."""

import numpy as np
import pandas as pd
import pytest

from course_lib.models import dictionary, sde, svise

T = 0.25 * np.arange(200)


def swing(t):
    return np.sin(t) + np.cos(0.37 * t)


def readings(drift, x0):
    x = sde.simulate(drift, lambda t, x: 0.1, x0, T)[:, 0]
    return x + np.random.default_rng(0).normal(0, 0.05, x.shape)


@pytest.mark.parametrize("level", [20, 1013])
def test_an_input_far_from_zero_gives_the_same_law_and_forecast(level):
    y, xi = readings(lambda t, x: 2 * swing(t) - 0.5 * x, [1.0]), dictionary.polynomials("x", 2, inputs="u")
    fit = svise.fit(T, y, xi=xi, u=level + swing(T), progress=False)
    x, u = *xi.symbols, *xi.inputs
    np.testing.assert_allclose(fit.theta, xi.coefficients(2 * (u - level) - 0.5 * x), rtol=0.05)
    held = fit.forecast([0.0, 40.0], [0.0], u=lambda t: level - 10 + 0 * t)
    assert abs(held.mean[1, 0] + 40) < 3 * held.std[1, 0] < 4


def test_columns_that_bear_the_symbols_names_go_by_those():
    y = readings(lambda t, x: [2 * swing(t), np.sin(2 * t)] - x * [0.5, 1.5], [1.0, 0.0])
    xi, u = dictionary.polynomials("a b", 1, inputs="p q"), np.c_[swing(T), np.sin(2 * T)]
    plain = svise.fit(T, y, [0.05, 0.06], xi, u=u, progress=False)
    y, u = pd.DataFrame(y, columns=["a", "b"])[["b", "a"]], pd.DataFrame(u, columns=["p", "q"])[["q", "p"]]
    named = svise.fit(T, y, [0.06, 0.05], xi, u=u[::-1], progress=False)
    np.testing.assert_allclose(named.theta, plain.theta, rtol=1e-3)
