"""Two estimates of a latent SDE's free energy from a few windows (lesson 15), in the units of `windows`.

The prior is dx = f(x) dt + L dβ, with a network for f and a diagonal D. The code runs on the tape or off it.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.random import Generator

from course_lib.numerics import networks, splines, tape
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


def net(layers: Any, x: Any) -> Any:
    """A network at points of any shape (..., inputs), as one matrix product a layer."""
    return networks.apply(layers, x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)


def encode(params: Params, series: Series, slots: Any) -> tuple[Any, Any]:
    """Coefficients of m and log s at these slots, each from the 17 rows around it.

    m is a fixed linear guess, such as a local average, plus a small learned correction.
    """
    near = series.near(slots)
    d = series.guess.shape[1]
    output = net(params.encoder, near)
    return near @ series.guess + 0.2 * output[..., :d], np.log(0.04) + output[..., d:]


def amortised_cost(params: Params, series: Series, windows: Any, rng: Generator) -> Any:
    """An unbiased estimate of C, if the windows are drawn uniformly. Nothing is solved.

    In each strip between two slots we draw one time and one ε, and find ℓ = ½ rᵀ D⁻¹ r from

        x = m + s ε        g = dm/dt + (ds/dt − D / 2s) ε        r = f(x) − g
    """
    coef_m, coef_log_s = encode(params, series, series.slots(windows, beyond=1))
    times = series.dt * (np.arange(series.window) + rng.random((len(windows), series.window)))
    values, slopes = splines.basis(times, 0, series.window * series.dt, series.window).matrices()
    m = values @ coef_m
    s = tape.exp(values @ coef_log_s)
    D = tape.exp(params.log_D)
    dm_dt = slopes @ coef_m
    ds_dt = s * (slopes @ coef_log_s)
    eps = rng.normal(size=m.shape)
    r = net(params.drift, m + s * eps) - dm_dt - (ds_dt - D / (2 * s)) * eps
    bending = series.dt * (series.inside(windows) * r * r / D).sum() / 2
    misfit = expected_misfit(params, series, windows, coef_m, coef_log_s, rng)
    return (misfit + bending) * (series.n_windows / len(windows))


def simulate(params: Params, series: Series, windows: Any, rng: Generator) -> tuple[Any, Any]:
    """One path of dx = (f + Δf) dt + L dβ in each window: x at its slots, and ½ ∫ Δfᵀ D⁻¹ Δf dt."""
    slots = series.slots(windows)
    dt = series.dt / SUBSTEPS
    D = tape.exp(params.log_D)
    m, log_s = encode(params, series, slots[:, 0])
    x = m + tape.exp(log_s) * rng.normal(size=m.shape)
    ahead = series.near(slots[:, 1:])
    spread = (D * dt) ** 0.5
    path = [x]
    corrections = []
    for k in range(series.window * SUBSTEPS):
        correction = networks.apply(params.correction, tape.concatenate([x, ahead[:, k // SUBSTEPS]], 1))
        x = x + (networks.apply(params.drift, x) + correction) * dt + spread * rng.normal(size=x.shape)
        path.append(x)
        corrections.append(correction)
    r = tape.stack(corrections, 1)
    inside = series.inside(windows).repeat(SUBSTEPS, 1)
    return tape.stack(path[::SUBSTEPS], 1), dt * (inside * r * r / D).sum() / 2


def simulated_cost(params: Params, series: Series, windows: Any, rng: Generator) -> Any:
    """The cost of Li et al. (2020) on each window. The windows start freely, so their sum is no bound."""
    x, bending = simulate(params, series, windows, rng)
    misfit = _misfit(params, series, windows, net(params.decoder, x) if series.decoded else x, 0.0)
    return (misfit + bending) * (series.n_windows / len(windows))


def estimate(params: Params, series: Series, windows: Any, rng: Generator) -> Any:
    """The cost of the method that these parameters belong to."""
    return (simulated_cost if params.correction else amortised_cost)(params, series, windows, rng)


def marginals(series: Series, coef_m: Any, coef_log_s: Any) -> tuple[Any, Any]:
    """m and s at the slots of each window. Only three bumps reach a slot, with weights 1/6, 4/6 and 1/6."""
    values = _at_slots(series.window)
    return values @ coef_m, tape.exp(values @ coef_log_s)


def expected_misfit(
    params: Params, series: Series, windows: Any, coef_m: Any, coef_log_s: Any, rng: Generator
) -> Any:
    """−Σ E log p(y | x) over the windows' observations: exact without a decoder, and sampled with one."""
    m, s = marginals(series, coef_m, coef_log_s)
    if series.decoded:
        return _misfit(params, series, windows, net(params.decoder, m + s * rng.normal(size=m.shape)), 0.0)
    return _misfit(params, series, windows, m, s * s)


@functools.cache
def _at_slots(window: int) -> Array:
    return splines.basis(np.arange(window + 1), 0, window, window).matrices()[0]


def _misfit(params: Params, series: Series, windows: Any, mean: Any, variance: Any) -> Any:
    """Σ ((y − mean)² + variance) / 2σ² + log(σ √2π). Readings that share a slot come as a count and a scatter."""
    y, counts, scatter = series.owned(windows)
    log_sigma = params.log_sigma if series.sigma is None else np.log(series.sigma)
    miss = mean - y
    squares = (counts * (miss * miss + variance)).sum((0, 1)) + scatter.sum((0, 1))
    log_norm = log_sigma + np.log(np.sqrt(2 * np.pi) * series.scale)  # the density is in the units of y
    return (squares * tape.exp(-2 * log_sigma) / 2 + counts.sum((0, 1)) * log_norm).sum()
