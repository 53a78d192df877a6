"""Lesson 12: a Gaussian cloud carried by a linear SDE, and one posterior by two routes."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from course_lib.explore import view
from course_lib.explore.base import Explorer, choice, explorer, slider
from course_lib.models import gaussian_process, sde
from course_lib.numerics.clock import as_record
from course_lib.numerics.validate import Array
from course_lib.plots import (
    BAND,
    BLUE,
    GREY,
    INK,
    OBSERVED,
    PREDICTION,
    SKY,
    TRUTH,
    band_corners,
    ellipse,
    figure,
)

_MOST = 1000  # observations for which the dense route still follows a slider


@explorer
def cloud() -> Explorer:
    """A noisy spring: 500 sampled states, and the Gaussian that the moment equations predict."""
    t, m0, P0 = np.linspace(0, 12, 121), np.array([3.0, 0.0]), 0.01 * np.eye(2)
    rng = np.random.default_rng(0)
    starts, eps = rng.multivariate_normal(m0, P0, 500), rng.normal(size=(len(t) - 1, 500, 2))
    alt = "Sampled states of a noisy spring inside their predicted ellipse, and the position's band through time."
    fig, (plane, ax) = figure(alt, 1, 2, size=(9, 3.2), width_ratios=(1, 2))
    plane.set(xlabel="position $x_1$", ylabel="velocity $x_2$", xlim=(-8, 8), ylim=(-8, 8), aspect="equal")
    plane.set(xticks=[-5, 0, 5], yticks=[-5, 0, 5])
    ax.set(xlabel="time $t$", ylabel="position $x_1$", xlim=(0, 12), ylim=(-8, 8), yticks=[-5, 0, 5])
    (dots,) = plane.plot([], [], animated=True, **OBSERVED | {"markersize": 2, "color": SKY})
    (trail,) = plane.plot([], [], animated=True, **PREDICTION | {"linewidth": 1.2})
    (ring,) = plane.plot([], [], color=BLUE, animated=True)
    (area,) = ax.fill([0], [0], animated=True, **BAND)
    samples = ax.plot(np.zeros((1, 5)), color=GREY, lw=0.7, animated=True)
    (mean,) = ax.plot([], [], animated=True, **PREDICTION)
    now = ax.axvline(0, color=INK, lw=0.8, animated=True)

    @functools.lru_cache(maxsize=1)
    def solve(friction: float, sigma: float) -> tuple[Array, Array, Array]:
        G, L = np.array([[0, -1], [1, friction]]), [0, sigma]
        A, _, Q = sde.discretise(G, 0, L, t[1])
        x = [starts]
        for shock in eps @ np.linalg.cholesky(Q).T:
            x.append(x[-1] @ A.T + shock)
        return np.array(x), *sde.moments(G, 0, L, m0, P0, t)

    def draw(time: float, friction: float, sigma: float) -> str:
        (x, m, P), k = solve(friction, sigma), round(time / t[1])
        dots.set_data(*x[k].T)
        trail.set_data(*m[: k + 1].T)
        ring.set_data(*ellipse(m[k], P[k], np.sqrt(-2 * np.log(0.05))).T)
        area.set_xy(band_corners(t, m[:, 0], 2 * np.sqrt(P[:, 0, 0])))
        mean.set_data(t, m[:, 0])
        now.set_xdata([t[k], t[k]])
        for path, line in enumerate(samples):
            line.set_data(t, x[:, path, 0])
        gap = x[k] - m[k]
        inside = np.mean((gap @ np.linalg.inv(P[k]) * gap).sum(axis=1) < -2 * np.log(0.05))
        return f"The position has variance {P[k, 0, 0]:.2g}. The 95% ellipse holds {inside:.0%} of the 500 samples."

    return Explorer(
        fig,
        draw,
        time=slider("time", 1.5, 0.0, 12.0, 0.1),
        friction=slider("friction γ", 0.5, 0.0, 2.0, 0.05),
        sigma=slider("noise σ", 0.7, 0.1, 0.8, 0.05),
    )


def hidden_curve(t: Array) -> Array:
    """What `readings` are readings of."""
    return np.sin(1.3 * t) + 0.5 * np.cos(2.9 * t)


def readings() -> tuple[Array, Array]:
    """Thirty noisy readings of a smooth curve at uneven times, with a gap in the middle."""
    rng = np.random.default_rng(0)
    t = np.sort(np.r_[rng.uniform(0, 4, 16), rng.uniform(6.5, 10, 14)])
    return t, hidden_curve(t) + 0.2 * rng.normal(size=len(t))


@explorer
def two_routes(t: ArrayLike | None = None, y: ArrayLike | None = None) -> Explorer:
    """A Matérn posterior from dense regression and from the smoother. Give t and y to use your own series."""
    if t is None and y is None:
        t, y = readings()
    elif t is None or y is None:
        raise ValueError("t and y must be given together: the times, and the values seen at them.")
    clock, times, rows = as_record(t, y, 1)
    seen = ~np.isnan(rows[:, 0])
    times, values = times[seen], rows[seen, 0]
    if not 2 <= len(times) <= _MOST or np.ptp(times) == 0:
        raise ValueError(f"y must hold 2 to {_MOST:,} values, not all at one time. For more, use sde.smooth.")
    level, spread, span = values.mean(), values.std() or 1.0, float(np.ptp(times))
    at = np.linspace(times[0] - span / 20, times[-1] + span / 8, 300)

    fig, ax = figure(
        "The posterior from dense regression, with the smoother's drawn on top of it.", size=(9, 3.2)
    )
    ax.plot(times, values, zorder=3, animated=True, **OBSERVED)
    (area,) = ax.fill([at[0]], [level], animated=True, label="smoother: 2 standard deviations", **BAND)
    (edge,) = ax.plot([], [], animated=True, **TRUTH | {"linewidth": 0.6})
    (dense,) = ax.plot([], [], animated=True, label="dense regression", **TRUTH | {"linewidth": 0.9})
    (smoothed,) = ax.plot([], [], animated=True, label="smoother", **PREDICTION | {"linewidth": 2.4})
    reach = max(4 * spread, 1.1 * np.abs(values - level).max())
    label = "time $t$" if clock.origin is None else f"days since {str(clock.origin)[:10]}"
    ax.set(xlabel=label, ylabel="$x(t)$", xlim=at[[0, -1]], ylim=(level - reach, level + reach))
    view.follow(ax)
    legend = fig.legend(handles=[dense, smoothed, area], loc="outside upper left", ncols=3)
    for handle in legend.findobj():
        handle.set_animated(False)

    def draw(nu: float, length: float, noise: float) -> str:
        k, R = gaussian_process.matern_kernel(nu, length, spread), noise**2
        slow = gaussian_process.regress(k, times, values - level, R, at)
        fast = sde.smooth(sde.matern(nu, length, spread, R), times, values - level, at)
        dense.set_data(at, level + slow.mean)
        edge.set_data(*band_corners(at, level + slow.mean, 2 * slow.std).T)
        smoothed.set_data(at, level + fast.means[:, 0])
        area.set_xy(band_corners(at, level + fast.mean[:, 0], 2 * fast.std[:, 0]))
        return (
            f"log p(y) is {slow.loglik:.4f} by dense regression and {fast.loglik:.4f} by the filter. "
            f"The two means differ by at most {np.abs(slow.mean - fast.means[:, 0]).max():.0e}."
        )

    return Explorer(
        fig,
        draw,
        nu=choice("Matérn ν", [("1/2", 0.5), ("3/2", 1.5), ("5/2", 2.5)], 1.5),
        length=slider("length ℓ", span / 10, span / 100, span, log=True),
        noise=slider("noise √R", spread / 4, spread / 100, 2 * spread, log=True),
    )
