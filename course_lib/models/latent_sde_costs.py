"""Two estimates of a latent SDE's free energy from a few windows (lesson 15), in the units of `windows`.

The prior is dx = f(x) dt + L dβ, with a network for f and a diagonal D. The code runs on the tape or off it.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.random import Generator

from course_lib.models.latent_sde_draws import draw
from course_lib.numerics import tape
from course_lib.numerics.jit import kernel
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
    coef = _coefficients(params, series, slots)
    d = series.guess.shape[1]
    return coef[..., :d], coef[..., d:]


def _coefficients(params: Params, series: "Series", slots: Any) -> Any:
    """Those of m and of log s, side by side."""
    near = series.near(slots)
    output = net(params.encoder, near)
    guess = near.reshape(slots.size, -1).dot(series.guess)
    coef, slopes = _corrected(guess, tape.value(output).reshape(len(guess), 2 * guess.shape[1]))
    return tape.record(coef.reshape(output.shape), (output, lambda g: g * slopes.reshape(g.shape)))


@kernel
def _corrected(guess: Array, output: Array) -> tuple[Array, Array]:
    """Each coefficient, and its slope in the encoder's output."""
    n, d = guess.shape
    coef, slopes = np.empty(output.shape), np.empty(output.shape)
    for j in range(d):
        for k in range(n):
            coef[k, j], slopes[k, j] = guess[k, j] + 0.2 * output[k, j], 0.2
            coef[k, d + j], slopes[k, d + j] = math.log(0.04) + output[k, d + j], 1.0
    return coef, slopes


def amortised_cost(params: Params, series: "Series", windows: Any, rng: Generator) -> Any:
    """An unbiased estimate of C, if the windows are drawn uniformly. Nothing is solved.

    In each strip between two slots we draw one x, where q's drift is g, and find ℓ = ½ rᵀ D⁻¹ r from r = f(x) − g.
    """
    slots = series.slots(windows, beyond=1)
    x, g, m, s = draw(_coefficients(params, series, slots), params.log_D, series.dt, rng)
    r = net(params.drift, x) - g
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


def _cost(params: Params, series: "Series", slots: Any, r: Any, m: Any, s: Any = None) -> Any:
    """C, scaled up from some windows: the state is m ± s at their slots, and r is drawn evenly in between."""
    log_sigma = params.log_sigma if series.sigma is None else np.log(series.sigma)
    shown = net(params.decoder, m) if series.decoded else m
    inputs = r, params.log_D, shown, np.zeros(shown.shape) if s is None else s, log_sigma
    r, log_D, shown, s, log_sigma = map(tape.value, inputs)
    y, counts, scatter = series.owned(slots)
    if shown.shape != y.shape:
        raise ValueError(f"params describe {shown.shape[2]} columns of y, but the series has {y.shape[2]}.")
    log_D, log_sigma = np.full(r.shape[2], log_D), np.full(y.shape[2], log_sigma)  # kernels check no sizes
    share = series.n_windows / len(slots)
    path, *path_slopes = _path_cost(r, log_D, series.lengths.take(slots, mode="clip"), share)
    misfit, *slopes = _misfit(shown, s, log_sigma, y, counts, scatter, series.scale, share * series.weight)
    C = np.float64(path + misfit)
    return tape.record_jointly(C, inputs, lambda g: [g * slope for slope in path_slopes + slopes])


@kernel
def _path_cost(r: Array, log_D: Array, lengths: Array, weight: float) -> tuple[float, Array, Array]:
    """The weighted integral of ½ rᵀ D⁻¹ r over strips of these lengths, and its slopes in r and log D."""
    draws = r.shape[1] // (lengths.shape[1] - 1)  # in each strip
    dr, dlog_D = np.empty(r.shape), np.zeros(len(log_D))
    C = 0.0
    for j in range(len(log_D)):
        precision = weight * math.exp(-log_D[j]) / draws
        for k in range(r.shape[1]):
            strip = k // draws
            for w in range(len(r)):
                dr[w, k, j] = precision * lengths[w, strip] * r[w, k, j]
                dlog_D[j] -= dr[w, k, j] * r[w, k, j] / 2
        C -= dlog_D[j]
    return C, dr, dlog_D


@kernel
def _misfit(
    m: Array, s: Array, log_sigma: Array, y: Array, counts: Array, scatter: Array, scale: Array, weight: float
) -> tuple[float, Array, Array, Array]:
    """The weighted mean of −log p(y | x) over x = m ± s, and its slopes in m, s and log σ."""
    dm, ds, dlog_sigma = np.empty(m.shape), np.empty(m.shape), np.zeros(len(scale))
    C = 0.0
    for j in range(len(scale)):
        precision = weight * math.exp(-2 * log_sigma[j])
        squares = count = 0.0
        for w in range(m.shape[0]):
            for k in range(m.shape[1]):
                n, miss = counts[w, k, j], m[w, k, j] - y[w, k, j]
                squares += precision * (n * (miss * miss + s[w, k, j] * s[w, k, j]) + scatter[w, k, j])
                count += weight * n
                dm[w, k, j] = precision * n * miss
                ds[w, k, j] = precision * n * s[w, k, j]
        log_norm = log_sigma[j] + math.log(math.sqrt(2 * math.pi) * scale[j])  # in the units of y
        C += squares / 2 + count * log_norm
        dlog_sigma[j] = count - squares
    return C, dm, ds, dlog_sigma
