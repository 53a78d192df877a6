"""Explorers for lesson 13. Each also takes a scalar model of your own, with its times and observations."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from course_lib.data import double_well
from course_lib.explore.base import Explorer, explorer, slider, switch
from course_lib.explore.trainer import Trainer
from course_lib.models import grid_smoother, vgpa
from course_lib.models.vgpa.chain import on_grid
from course_lib.numerics.progress import final
from course_lib.numerics.validate import Array, as_vector
from course_lib.plots import BACKWARD, BLUE, PREDICTION, TRUTH, figure
from course_lib.plots.variational_gp import READINGS, shade, shades

WELL = vgpa.Model(double_well.drift, D=0.8, R=0.04, mu0=0.0, Sigma0=1.0)


def _problem(model: vgpa.Model, t: Any, y: Any, n: int) -> tuple[Array, Array, Array, dict[str, Any]]:
    """Times, observations, the states of the exact smoother, and the options of the grid."""
    if t is None and y is None:
        return *double_well.readings(n), np.linspace(-3.5, 3.5, 141), {"dt": 0.01, "start": 0.0}
    chain = on_grid(model, t, y, None, None)
    if chain.model.B.shape != (1, 1):
        raise ValueError("model must have one state and one sensor for this explorer.")
    t, y = as_vector("t", t), as_vector("y", np.ravel(y), missing=True)
    seen = np.r_[y[~np.isnan(y)] / chain.model.B.item(), chain.model.mu0]
    margin = max(np.ptp(seen) / 2, 3 * np.sqrt(chain.model.Sigma0.item()))
    return t, y, np.linspace(seen.min() - margin, seen.max() + margin, 301), {}


def _gaussian(ax: Any) -> Callable[[vgpa.Posterior], None]:
    """The mean of q with two standard deviations on each side, and a function that moves them."""
    (mean,) = ax.plot([], [], **PREDICTION, animated=True, zorder=4)
    edges = [ax.plot([], [], color=BLUE, linewidth=1, animated=True, zorder=4)[0] for _ in range(2)]
    handles = [Patch(color="0.65"), mean, edges[0]]
    labels = ["exact posterior", "mean of $q$", "± 2 standard deviations"]
    ax.legend(handles, labels, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)

    def move(q: vgpa.Posterior) -> None:
        for line, side in zip([mean, *edges], (0, -2, 2)):
            line.set_data(q.t, q.m[:, 0] + side * q.std[:, 0])

    return move


def _view(states: Array) -> tuple[float, float]:
    return states[0] + np.ptp(states) / 6, states[-1] - np.ptp(states) / 6


@explorer
def sweeps(model: vgpa.Model = WELL, t: ArrayLike | None = None, y: ArrayLike | None = None) -> Trainer:
    """The sweeps, one by one, over the exact posterior."""
    times, values, states, grid = _problem(model, t, y, 16)
    exact = grid_smoother.smooth(model, times, values, states, **grid)
    alt = "Left, a Gaussian band closes in on the exact posterior. Right, the cost falls towards its floor."
    fig, (ax, right) = figure(alt, ncols=2, size=(9, 3.2), width_ratios=(3, 1))
    shade(ax, exact.t, states, exact.density)
    ax.plot(times, values, **READINGS, animated=True)
    paths = ax.add_collection(LineCollection([], colors=BLUE, linewidths=0.5, alpha=0.7, animated=True))
    move = _gaussian(ax)
    ax.set(xlabel="time $t$", ylabel="state $x$", ylim=_view(states))
    (gaps,) = right.semilogy([], [], "o-", color=BACKWARD, markersize=4, animated=True)
    first = next(vgpa.sweeps(model, times, values, **grid)).cost + exact.loglik
    right.set(
        xlabel="sweep", ylabel=r"$C + \log p(y)$, nats", xlim=(-0.7, 14.5), ylim=(first / 1000, 2 * first)
    )

    def run() -> Iterator[vgpa.Posterior]:
        return vgpa.sweeps(model, times, values, **grid)

    def draw(history: list[vgpa.Posterior], sampled: bool) -> str:
        q = history[-1]
        move(q)
        gaps.set_data(range(len(history)), [state.cost + exact.loglik for state in history])
        paths.set_segments([np.c_[q.t, x] for x in vgpa.sample(q, 3)[..., 0].T] if sampled else [])
        verdict = " Converged." if q.converged else ""
        return f"Sweep {q.iteration}: C = {q.cost:.3f}, against −log p(y) = {-exact.loglik:.3f}.{verdict}"

    return Trainer(fig, run, draw, views={"sampled": switch("three paths drawn from q")}, pace=1.5)


@explorer
def breaking_point(
    model: vgpa.Model = WELL, t: ArrayLike | None = None, y: ArrayLike | None = None
) -> Explorer:
    """The converged Gaussian and the exact posterior, as the readings grow fewer or less trusted."""
    own = t is not None or y is not None
    all_t, all_y, states, grid = _problem(model, t, y, 16)
    start = grid_smoother.smooth(model, all_t, all_y, states, **grid)
    alt = "A Gaussian band over the exact posterior, which splits in two when the readings say little."
    fig, ax = figure(alt, size=(9, 3.2))
    image = shade(ax, start.t, states, start.density, animated=True, interpolation="nearest")
    (dots,) = ax.plot([], [], **READINGS, animated=True)
    (exact_mean,) = ax.plot([], [], **TRUTH, animated=True)
    move = _gaussian(ax)
    ax.set(xlabel="time $t$", ylabel="state $x$", ylim=_view(states), xlim=(start.t[0], start.t[-1]))

    def draw(sigma: float, n: int) -> str:
        kept = np.argsort(all_t)[np.linspace(0, len(all_t) - 1, n).round().astype(int)]
        times, values = (all_t[kept], all_y[kept]) if own else double_well.readings(n)
        noisy = model._replace(R=sigma**2)
        exact = grid_smoother.smooth(noisy, times, values, states, **grid)
        q = final(vgpa.sweeps(noisy, times, values, **grid, order=None if own else 5, tol=1e-3))
        image.set_data(shades(exact.t, exact.density))
        dots.set_data(times, values)
        exact_mean.set_data(exact.t, exact.mean)
        move(q)
        return (
            f"C + log p(y) = {q.cost + exact.loglik:.1f} nats. The standard deviation of q is typically "
            f"{np.median(q.std[:, 0] / exact.std):.0%} of the exact one. The black line is the exact mean."
        )

    sigma, most = float(np.sqrt(np.ravel(model.R)[0])), len(all_t) if own else 48
    noise = slider("reading noise √R", sigma, sigma / 2, 10 * sigma, 0.01, log=True)
    return Explorer(fig, draw, sigma=noise, n=slider("readings", len(all_t), 2, most))
