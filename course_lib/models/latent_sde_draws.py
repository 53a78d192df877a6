"""Draws from q's marginals (lesson 15): one operation on the tape, with a hand-written rule for the way back.

m and log s are sums of cubic bumps, one for each slot. In each strip between two slots we draw one time and one ε:

    x = m + s ε        g = dm/dt + (ds/dt − D / 2s) ε
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from course_lib.numerics import tape
from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.validate import Array

AT_SLOT = (1 / 6, 4 / 6, 1 / 6)  # the heights of the three bumps that reach a slot


def draw(coef: Any, log_D: Any, dt: float, rng: Generator) -> list[Any]:
    """x and g in each strip, and m and s at each slot.

    `coef` has shape (windows, strips + 3, 2d): the coefficients of m, and then those of log s.
    """
    windows, size, width = coef.shape
    u = rng.random((windows, size - 3))
    eps = rng.normal(size=(windows, size - 3, width // 2))
    D = np.exp(np.full(width // 2, tape.value(log_D)))
    x, g, m, s, kept = _forward(tape.value(coef), D, u, dt, eps)
    return tape.record_several((x, g, m, s), (coef, log_D), partial(_backward, u, dt, s, kept))


@inlined
def _bumps(u: float, dt: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The heights and slopes of the four bumps that reach a time, a fraction u of the way along its strip."""
    v = 1 - u
    values = v * v * v / 6, 2 / 3 + u * u * (u / 2 - 1), 2 / 3 + v * v * (v / 2 - 1), u * u * u / 6
    return values, (-v * v / 2 / dt, u * (1.5 * u - 2) / dt, v * (2 - 1.5 * v) / dt, u * u / 2 / dt)


@kernel
def _forward(coef: Array, D: Array, u: Array, dt: float, eps: Array) -> tuple[Array, ...]:
    """x, g, m, s, and the three terms that the way back needs."""
    windows, strips, d = eps.shape
    x, g = np.empty(eps.shape), np.empty(eps.shape)
    m, s = np.empty((windows, strips + 1, d)), np.empty((windows, strips + 1, d))
    kept = np.empty((windows, strips, d, 3))
    for w in range(windows):
        for j in range(d):
            for k in range(strips):
                values, slopes = _bumps(u[w, k], dt)
                mean = dm_dt = log_s = dlog_s_dt = 0.0
                for i in range(4):
                    mean += values[i] * coef[w, k + i, j]
                    dm_dt += slopes[i] * coef[w, k + i, j]
                    log_s += values[i] * coef[w, k + i, d + j]
                    dlog_s_dt += slopes[i] * coef[w, k + i, d + j]
                std = math.exp(log_s)
                spread = std * eps[w, k, j]
                growth = dlog_s_dt * spread  # ε ds/dt
                pull = D[j] / (2 * std) * eps[w, k, j]
                x[w, k, j] = mean + spread
                g[w, k, j] = dm_dt + growth - pull
                kept[w, k, j, 0], kept[w, k, j, 1], kept[w, k, j, 2] = spread, growth, pull
            for k in range(strips + 1):
                mean = log_s = 0.0
                for i in range(3):
                    mean += AT_SLOT[i] * coef[w, k + i, j]
                    log_s += AT_SLOT[i] * coef[w, k + i, d + j]
                m[w, k, j] = mean
                s[w, k, j] = math.exp(log_s)
    return x, g, m, s, kept


@kernel
def _backward(
    u: Array, dt: float, s: Array, kept: Array, dx: Array, dg: Array, dm: Array, ds: Array
) -> tuple[Array, Array]:
    """From dC/dx, dC/dg, dC/dm and dC/ds to the shares of the coefficients and of log D."""
    windows, strips, d = dx.shape
    dcoef = np.zeros((windows, strips + 3, 2 * d))
    dlog_D = np.zeros(d)
    for w in range(windows):
        for j in range(d):
            for k in range(strips):
                values, slopes = _bumps(u[w, k], dt)
                spread, growth, pull = kept[w, k, j, 0], kept[w, k, j, 1], kept[w, k, j, 2]
                by_x, by_g = dx[w, k, j], dg[w, k, j]
                by_log_s = by_x * spread + by_g * (growth + pull)
                dlog_D[j] -= by_g * pull
                for i in range(4):
                    dcoef[w, k + i, j] += values[i] * by_x + slopes[i] * by_g
                    dcoef[w, k + i, d + j] += values[i] * by_log_s + slopes[i] * by_g * spread
            for k in range(strips + 1):
                for i in range(3):
                    dcoef[w, k + i, j] += AT_SLOT[i] * dm[w, k, j]
                    dcoef[w, k + i, d + j] += AT_SLOT[i] * ds[w, k, j] * s[w, k, j]
    return dcoef, dlog_D
