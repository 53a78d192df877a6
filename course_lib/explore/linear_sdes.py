"""Lesson 12: a Gaussian cloud carried by a linear SDE, and one posterior by two routes."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from course_lib.explore import Explorer, choice, explorer, follow, legend, panels, slider
from course_lib.explore.series import timed
from course_lib.models import gaussian_process, sde
from course_lib.numerics.clock import as_record
from course_lib.numerics.validate import Array
from course_lib.plots import BAND, BLUE, GREY, INK, OBSERVED, PREDICTION, SKY, band, ellipse

_MOST = 1000  # observations for which the dense route still follows a slider


@explorer
def cloud() -> Explorer:
    """A noisy spring: 500 sampled states, and the Gaussian that the moment equations predict."""
    t, m0, P0 = np.linspace(0, 12, 121), np.array([3.0, 0.0]), 0.01 * np.eye(2)
    rng = np.random.default_rng(0)
    starts, eps = rng.multivariate_normal(m0, P0, 500), rng.normal(size=(len(t) - 1, 500, 2))
    alt = "Sampled states of a noisy spring inside their predicted ellipse, and the position's band through time."
    fig, (plane, ax) = panels(alt, 1, 2)
    plane.set(xlabel="position $x_1$", ylabel="velocity $x_2$", xlim=(-8, 8), ylim=(-8, 8), aspect="equal")
    plane.set(xticks=[-5, 0, 5], yticks=[-5, 0, 5])
    ax.set(xlabel="time $t$", ylabel="position $x_1$", xlim=(0, 12), ylim=(-8, 8), yticks=[-5, 0, 5])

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
        plane.plot(*x[k].T, **OBSERVED | {"markersize": 2, "color": SKY})
        plane.plot(*m[: k + 1].T, **PREDICTION | {"linewidth": 1.2})
        plane.plot(*ellipse(m[k], P[k], np.sqrt(-2 * np.log(0.05))).T, color=BLUE)
        ax.plot(t, x[:, :5, 0], color=GREY, lw=0.7)
        band(ax, t, m[:, 0], np.sqrt(P[:, 0, 0]))
        ax.axvline(t[k], color=INK, lw=0.8)
        gap = x[k] - m[k]
        inside = np.mean((gap @ np.linalg.inv(P[k]) * gap).sum(axis=1) < -2 * np.log(0.05))
        return f"The position has variance {P[k, 0, 0]:.2g}. The 95% ellipse holds {inside:.0%} of the 500 samples."

    friction = slider("friction γ", 0.5, 0.0, 2.0, 0.05)
    sigma = slider("noise σ", 0.7, 0.1, 0.8, 0.05)
    return Explorer(fig, draw, time=slider("time", 1.5, 0.0, 12.0, 0.1), friction=friction, sigma=sigma)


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
    """A Matérn posterior from dense regression and from the smoother. It also takes t and y, or a dated series."""
    t, y = readings() if t is None and y is None else timed(t, y)
    clock, times, rows = as_record(t, y, 1)
    seen = ~np.isnan(rows[:, 0])
    times, values = times[seen], rows[seen, 0]
    if not 2 <= len(times) <= _MOST or np.ptp(times) == 0:
        raise ValueError(f"y must hold 2 to {_MOST:,} values, not all at one time. For more, use sde.smooth.")
    level, spread, span = values.mean(), values.std() or 1.0, float(np.ptp(times))
    at = np.linspace(times[0] - span / 20, times[-1] + span / 8, 300)

    fig, ax = panels("The posterior from dense regression, with the smoother's drawn on top of it.")
    reach = max(4 * spread, 1.1 * np.abs(values - level).max())
    label = "time $t$" if clock.origin is None else f"days since {str(clock.origin)[:10]}"
    ax.set(xlabel=label, ylabel="$x(t)$", xlim=at[[0, -1]], ylim=(level - reach, level + reach))
    follow(ax)
    legend(fig, loc="outside upper left", ncols=3)

    def draw(nu: float, length: float, noise: float) -> str:
        k, R = gaussian_process.matern_kernel(nu, length, spread), noise**2
        slow = gaussian_process.regress(k, times, values - level, R, at)
        fast = sde.smooth(sde.matern(nu, length, spread, R), times, values - level, at)
        m, s = level + fast.mean[:, 0], fast.std[:, 0]
        ax.plot(at, level + slow.mean[:, None] + np.outer(slow.std, [-2, 2]), color=INK, lw=0.6)
        ax.plot(at, level + slow.mean, color=INK, lw=0.9, label="dense regression")
        ax.plot(at, m, **PREDICTION | {"linewidth": 2.4}, label="smoother")
        ax.fill_between(at, m - 2 * s, m + 2 * s, **BAND, label="smoother: 2 standard deviations")
        ax.plot(times, values, **OBSERVED)
        return (
            f"log p(y) is {slow.loglik:.4f} by dense regression and {fast.loglik:.4f} by the filter. "
            f"The two means differ by at most {np.abs(slow.mean - fast.means[:, 0]).max():.0e}."
        )

    nu = choice("Matérn ν", [("1/2", 0.5), ("3/2", 1.5), ("5/2", 2.5)], 1.5)
    length = slider("length ℓ", span / 10, span / 100, span, log=True, slow=len(times) > 700)
    noise = slider("noise √R", spread / 4, spread / 100, 2 * spread, log=True, slow=len(times) > 700)
    return Explorer(fig, draw, nu=nu, length=length, noise=noise)
