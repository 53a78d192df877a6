"""Two estimates of a latent SDE's free energy from a few windows (lesson 15), in the units of `windows`.

The prior is dx = f(x) dt + L dβ, with a network for f and a diagonal D. The code runs on the tape or off it.
"""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.interpolate import BSpline

from course_lib.numerics import tape
from course_lib.numerics.networks import apply as net
from course_lib.numerics.validate import Array

if TYPE_CHECKING:  # `latent_sde` imports this module
    from course_lib.models.latent_sde.windows import Series

SUBSTEPS = 2  # Euler steps a slot


class Params(NamedTuple):
    """Networks are lists of layers; one that is not in use is ()."""

    encoder: Any
    drift: Any
    log_D: Any
    log_sigma: Any
    decoder: Any
    correction: Any


def encode(params: Params, series: "Series", slots: Any) -> tuple[Any, Any]:
    """Coefficients of m and log s at these slots. m is a fixed linear guess, plus a small learned correction."""
    near = series.near(slots)
    d = series.guess.shape[1]
    output = net(params.encoder, near)
    return near @ series.guess + 0.2 * output[..., :d], np.log(0.04) + output[..., d:]


@functools.cache
def bumps(window: int, dt: float) -> tuple[BSpline, Array]:
    """The cubic bumps that reach a window, as a function of the time since its start; and at its slots."""
    spline = BSpline(dt * np.arange(-3, window + 4), np.eye(window + 3), 3)
    return spline, spline(dt * np.arange(window + 1))


def amortised_cost(params: Params, series: "Series", windows: Any, rng: Generator) -> Any:
    """An unbiased estimate of C, if the windows are drawn uniformly. Nothing is solved.

    In each strip between two slots we draw one time and one ε, and find ℓ = ½ rᵀ D⁻¹ r from

        x = m + s ε        g = dm/dt + (ds/dt − D / 2s) ε        r = f(x) − g
    """
    slots = series.slots(windows, beyond=1)
    coef_m, coef_log_s = encode(params, series, slots)
    spline, at_slots = bumps(series.window, series.dt)
    times = series.dt * (np.arange(series.window) + rng.random((len(windows), series.window)))
    values, slopes = spline(times), spline(times, nu=1)
    log_s = values @ coef_log_s
    eps = rng.normal(size=log_s.shape)
    spread = tape.exp(log_s) * eps
    g = slopes @ coef_m + (slopes @ coef_log_s) * spread - tape.exp(params.log_D - log_s) * (eps / 2)
    r = net(params.drift, values @ coef_m + spread) - g

    m = at_slots @ coef_m
    s = tape.exp(at_slots @ coef_log_s)
    if series.decoded:  # the misfit has no closed form, so it takes one more draw
        return _cost(params, series, slots[:, 1:-1], r, m + s * rng.normal(size=m.shape))
    return _cost(params, series, slots[:, 1:-1], r, m, s)


def simulate(params: Params, series: "Series", slots: Any, rng: Generator) -> tuple[Any, Any]:
    """One path of dx = (f + Δf) dt + L dβ in each window: x at its slots, and Δf at each step."""
    dt = series.dt / SUBSTEPS
    m, log_s = encode(params, series, slots[:, 0])
    x = m + tape.exp(log_s) * rng.normal(size=m.shape)
    ahead = series.near(slots[:, 1:])
    spread = (tape.exp(params.log_D) * dt) ** 0.5
    path = [x]
    corrections = []
    for k in range(series.window * SUBSTEPS):
        correction = net(params.correction, tape.concatenate([x, ahead[:, k // SUBSTEPS]], 1))
        x = x + (net(params.drift, x) + correction) * dt + spread * rng.normal(size=x.shape)
        path.append(x)
        corrections.append(correction)
    return tape.stack(path[::SUBSTEPS], 1), tape.stack(corrections, 1)


def estimate(params: Params, series: "Series", windows: Any, rng: Generator) -> Any:
    """The cost of the method that these parameters belong to. Simulated windows start freely: theirs is no bound."""
    if not params.correction:
        return amortised_cost(params, series, windows, rng)
    slots = series.slots(windows)
    x, r = simulate(params, series, slots, rng)
    return _cost(params, series, slots, r, x)


def _cost(params: Params, series: "Series", slots: Any, r: Any, m: Any, s: Any = 0.0) -> Any:
    """C, scaled up from some windows: the state is m ± s at their slots, and r is drawn evenly in between.

    It is one operation on the tape, with a rule for each of its five inputs.
    """
    log_sigma = params.log_sigma if series.sigma is None else np.log(series.sigma)
    inputs = r, net(params.decoder, m) if series.decoded else m, s, params.log_D, log_sigma
    r, shown, s, log_D, log_sigma = map(tape.value, inputs)
    y, counts, scatter = series.owned(slots)
    draws = r.shape[1] // series.window
    dt = series.lengths.take(slots[:, :-1, None], mode="clip").repeat(draws, 1) / draws
    pull = dt * np.exp(-log_D) * r
    miss = shown - y
    precision = series.weight * np.exp(-2 * log_sigma)
    squares = precision * (counts * (miss * miss + s * s) + scatter)
    log_norm = 2 * log_sigma + np.log(2 * np.pi * series.scale**2)  # the density is in the units of y
    share = series.n_windows / len(slots)
    C = share * (np.vdot(pull, r) + (squares + series.weight * log_norm * counts).sum()) / 2

    def shares(g: Array) -> list[Array]:
        g = g * share
        weights = g * precision * counts
        noises = -g / 2 * pull * r, g * (series.weight * counts - squares)
        return [g * pull, weights * miss, weights * s, *noises]

    return tape.record_jointly(C, inputs, shares)
