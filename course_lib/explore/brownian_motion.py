"""Lesson 11: zooming in on a Brownian path, the evaluation point of a sum, and sampled SDE paths."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from course_lib.explore import Explorer, choice, explorer, follow, panels, slider
from course_lib.models import fokker_planck, sde
from course_lib.numerics.validate import Array, as_positive, as_scalar
from course_lib.plots import BLUE, GREY, INK, PREDICTION, TRUTH
from course_lib.plots.brownian_motion import Fan

_PATHS, _STEPS = 2000, 240


class _Equation(NamedTuple):
    text: str
    x0: float
    T: float
    limits: tuple[float, float]
    drift: sde.Field
    diffusion: sde.Field = lambda t, x: 1.0  # for σ = 1
    density: Callable[[Array, float, float], Array] | None = None  # (x, t, σ), where there is a formula
    skewed: bool = False  # so that the median is worth showing beside the mean


def _bell(x: Array, m: float, P: float) -> Array:
    return np.exp(-((x - m) ** 2) / (2 * P)) / np.sqrt(2 * np.pi * P)


def _relaxing(x: Array, t: float, sigma: float) -> Array:
    return _bell(x, 3 * np.exp(-t), sigma**2 * (1 - np.exp(-2 * t)) / 2)


def _log_normal(x: Array, t: float, sigma: float) -> Array:
    return _bell(np.log(x), (0.5 - sigma**2 / 2) * t, sigma**2 * t) / x


_EQUATIONS = {
    "double well": _Equation(
        "dx = 2x(1 − x²) dt + σ dβ", 0, 4, (-2.3, 2.3), lambda t, x: 2 * x * (1 - x * x)
    ),
    "Ornstein-Uhlenbeck": _Equation(
        "dx = −x dt + σ dβ", 3, 4, (-3.2, 4.4), lambda t, x: -x, density=_relaxing
    ),
    "geometric Brownian": _Equation(
        "dx = 0.5x dt + σx dβ", 1, 1, (0.001, 5.0), lambda t, x: 0.5 * x, lambda t, x: x, _log_normal, True
    ),
}


@explorer
def paths(
    drift: sde.Field | None = None,
    diffusion: sde.Field | None = None,
    x0: float | None = None,
    T: float | None = None,
) -> Explorer:
    """Paths of an SDE as σ moves, all on the same noise, beside their histogram and the exact density.

    Give `drift(t, x)`, `diffusion(t, x)` or both to explore dx = drift dt + σ diffusion dβ from x0 to time T,
    which are then 0 and 4 unless given.
    """
    equations = dict(_EQUATIONS)
    if drift is not None or diffusion is not None:
        equations = {"your own": _own(drift, diffusion, x0, T)} | equations
    elif x0 is not None or T is not None:
        raise ValueError("x0 and T belong to an equation of your own: give drift, diffusion or both too.")
    alt = "Paths of an SDE, coloured by where they end, between their landscape and their density."
    fan = Fan(alt)
    kicks = np.random.default_rng(0).normal(size=(_STEPS, _PATHS // 2))
    kicks = np.hstack([kicks, -kicks])  # each path has a mirror image, which steadies the median

    @functools.lru_cache(maxsize=1)
    def solve(name: str, sigma: float) -> tuple[Array, Array, Array, Array | None]:
        e = equations[name]
        t, (low, high) = np.linspace(0, e.T, _STEPS + 1), e.limits

        def L(t: float, x: Array) -> Array:
            return sigma * e.diffusion(t, x)

        noise = np.sqrt(t[1]) * kicks if name in _EQUATIONS else None  # the reader's may need shorter steps
        x = sde.simulate(e.drift, L, e.x0, t, _PATHS, noise=noise)
        if e.density:
            return t, x, np.linspace(low, high, 600), None
        grid = np.linspace(max(x.min(), 2 * low - high), min(x.max(), 2 * high - low) + 1e-9, 400)
        return t, x, grid, fokker_planck.density(e.drift, L, e.x0, t, grid)

    def draw(equation: str, sigma: float, elapsed: int) -> str:
        e, (t, x, grid, densities) = equations[equation], solve(equation, sigma)
        k = _STEPS * elapsed // 100
        fan.ax.set(xlim=(0, e.T), ylim=e.limits)
        density = e.density(grid, t[k], sigma) if e.density else np.asarray(densities)[k]
        fan.show(t[: k + 1], x[: k + 1], grid, density, e.drift, averages=e.skewed)
        other = f"median {np.median(x[k]):.2f}" if e.skewed else f"standard deviation {x[k].std():.2f}"
        return (
            f"{e.text}.  At t = {t[k]:.3g}, {_PATHS:,} paths ({fan.n_shown} drawn) have mean {x[k].mean():z.2f} "
            f"and {other}; {np.mean(x[k] < e.x0):.0%} are below their start."
        )

    controls = {
        "equation": choice("equation", list(equations)),
        "sigma": slider("noise σ", 0.7, 0.1, 1.5, 0.02, slow="your own" in equations),
    }
    return Explorer(fan.figure, draw, **controls, elapsed=slider("time, %", 100, 2, 100))


def _own(
    drift: sde.Field | None, diffusion: sde.Field | None, x0: float | None, T: float | None
) -> _Equation:
    """The reader's equation, with axis limits from a trial at σ = 1."""
    drift, diffusion = drift or (lambda t, x: 0.0), diffusion or (lambda t, x: 1.0)
    x0, T = as_scalar("x0", 0 if x0 is None else x0), as_positive("T", 4 if T is None else T)
    trial = sde.simulate(drift, diffusion, x0, np.linspace(0, T, _STEPS + 1), 200)
    lows, highs = np.quantile(trial, [0.02, 0.98], axis=1)
    margin = 0.15 * (highs.max() - lows.min()) or 1.0
    limits = lows.min() - margin, highs.max() + margin
    return _Equation("dx = f dt + σ L dβ", x0, T, limits, drift, diffusion)


@explorer
def zoom() -> Explorer:
    """A smooth curve and a Brownian path under the same magnifying glass."""
    half, side = 2**19, np.arange(-256, 257)
    steps = np.random.default_rng(0).normal(0, np.sqrt(1 / half), 2 * half + 1)
    beta = np.cumsum(steps)
    beta -= beta[half]
    alt = "A smooth curve and a Brownian path, magnified. The curve straightens, and the path stays rough."
    fig, (left, right) = panels(alt, 1, 1)
    left.set(title="A smooth curve", ylabel="change / $w$", ylim=(-3, 3))
    right.set(title="Brownian motion", ylabel=r"change / $\sqrt{w}$", ylim=(-3, 3))
    for ax in (left, right):
        ax.set(xlim=(-1, 1), xticks=[-1, 0, 1], xlabel="time from the centre, in units of $w$")

    def draw(magnification: float) -> str:
        stride = round(half / 256 / magnification)
        w, s = stride * 256 / half, side * stride / half
        left.plot(s / w, (0.5 * np.sin(3 * s) + 0.4 * np.cos(11 * s) - 0.4) / w, **TRUTH)
        right.plot(s / w, beta[half + side * stride] / np.sqrt(w), color=BLUE, lw=1)
        chord = np.abs(np.diff(beta[half + side * stride])).mean() * half / stride
        return f"Half-width w = {w:.2g}. The segments of the Brownian path have a mean absolute slope of {chord:.0f}."

    return Explorer(fig, draw, magnification=slider("magnification", 1.0, 1.0, 1000.0, log=True))


@explorer
def evaluation_point() -> Explorer:
    """The sum of β Δβ, with β taken anywhere from the left end of each step to the right."""
    t = np.linspace(0, 1, 2**14 + 1)
    beta = sde.brownian(t)[:, 0]
    alt = "A Brownian path with its staircase, and the running sum of beta d beta beside three limits."
    fig, (left, right) = panels(alt, 1, 1)
    left.plot(t[::8], beta[::8], color=GREY, lw=0.6)
    left.set(xlabel="time $t$", ylabel=r"$\beta(t)$", xlim=(0, 1), title="The heights that the sum uses")
    for sign, label in ((1, r"$(\beta^2 + t)/2$"), (0, r"$\beta^2/2$"), (-1, r"$(\beta^2 - t)/2$")):
        limit = (beta**2 + sign * t) / 2
        right.plot(t[::16], limit[::16], color=GREY if sign else INK, lw=0.8)
        right.text(1.02, limit[-1], label, va="center")
    right.set(xlabel="time $t$", ylabel=r"$\sum \beta\,\Delta\beta$", xlim=(0, 1), title="The running sum")
    right.margins(y=0.15)
    left.set_ylim(left.get_ylim())
    follow(right)

    def draw(point: float, halvings: int) -> str:
        stride = 2 ** (14 - halvings)
        edges, sums = t[::stride], sde.stochastic_sum(beta, beta, point, stride)
        heights = np.interp(edges[:-1] + point * edges[1], t, beta)
        left.plot(edges, np.append(heights, heights[-1]), color=BLUE, lw=1.3, drawstyle="steps-post")
        right.plot(edges, sums, **PREDICTION | {"linewidth": 1.4})
        return (
            f"With {2**halvings:,} steps the sum is {sums[-1]:.3f}. "
            f"Its limit, β(1)²/2 + (α − 1/2), is {beta[-1] ** 2 / 2 + point - 0.5:.3f}."
        )

    point = slider("point α", 0.0, 0.0, 1.0, 0.05)
    return Explorer(fig, draw, point=point, halvings=slider("halvings of the step", 5, 2, 10))
