"""Explorers for lesson 13. The first two also take a scalar model of your own, with its times and observations."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import double_well
from course_lib.explore import Explorer, Trainer, explorer, legend, panels, slider, switch
from course_lib.explore.series import timed
from course_lib.models import grid_smoother, kalman, linear_sde, vgpa
from course_lib.models.vgpa.model import pose
from course_lib.numerics.progress import final
from course_lib.numerics.validate import Array
from course_lib.plots import ABOVE, BACKWARD, BLUE, GREY, INK, PREDICTION, TRUTH, lines
from course_lib.plots.variational_gp import READINGS, shade

WELL = vgpa.Model(double_well.drift, D=0.8, R=0.04, mu0=0.0, Sigma0=1.0)


def _problem(model: vgpa.Model, t: Any, y: Any) -> tuple[Array, Array, Array, dict[str, Any]]:
    """Times, observations, the states of the exact smoother, and the options of the grid."""
    if t is None and y is None:
        return *double_well.readings(), np.linspace(-3.5, 3.5, 141), {"dt": 0.01, "start": 0.0}
    problem = pose(model, *timed(t, y), None)
    if problem.model.B is None or problem.model.B.shape != (1, 1):
        raise ValueError("model must have one state and one linear sensor for this explorer.")
    seen = np.r_[problem.y[~np.isnan(problem.y)] / problem.model.B.item(), problem.model.mu0]
    margin = max(np.ptp(seen) / 2, 3 * np.sqrt(problem.model.Sigma0.item()))
    states = np.linspace(seen.min() - margin, seen.max() + margin, 301)
    dt = np.diff(grid_smoother.smooth(model, problem.t, problem.y, states).t).max()  # one chain for both
    return problem.t, problem.y[:, 0], states, {"dt": dt}


def _set_up(ax: Any, t: Array, states: Array) -> None:
    margin = np.ptp(states) / 6
    ax.set(xlabel="time $t$", ylabel="state $x$", xlim=t[[0, -1]], ylim=states[[0, -1]] + [margin, -margin])
    ax.fill([], [], color="0.65", label="exact posterior")
    legend(ax, **ABOVE)


def _show(ax: Any, q: vgpa.Posterior) -> None:
    m, s = q.m[:, 0], q.std[:, 0]
    ax.plot(q.t, m, **PREDICTION, label="mean of $q$")
    ax.plot(q.t, m - 2 * s, color=BLUE, linewidth=1, label="± 2 standard deviations")
    ax.plot(q.t, m + 2 * s, color=BLUE, linewidth=1)


@explorer
def sweeps(model: vgpa.Model = WELL, t: ArrayLike | None = None, y: ArrayLike | None = None) -> Trainer:
    """The sweeps, one by one, over the exact posterior."""
    times, values, states, grid = _problem(model, t, y)
    exact = grid_smoother.smooth(model, times, values, states, **grid)
    alt = "Left, a Gaussian band closes in on the exact posterior. Right, the cost falls towards its floor."
    fig, (ax, right) = panels(alt, 3, 1)
    shade(ax, exact.t, states, exact.density)
    _set_up(ax, exact.t, states)
    run = functools.partial(vgpa.sweeps, model, times, values, guess="prior", **grid)
    first = next(run()).cost + exact.loglik
    right.set(xlabel="sweep", xlim=(-0.7, 14.5))
    right.set(ylabel=r"$C + \log p(y)$, nats", yscale="log", ylim=(first / 1000, 2 * first))

    def draw(history: list[vgpa.Posterior], sampled: bool) -> str:
        q = history[-1]
        if sampled:
            lines(ax, [np.c_[q.t, x] for x in vgpa.sample(q, 3)[..., 0].T], colors=BLUE, lw=0.5, alpha=0.7)
        _show(ax, q)
        ax.plot(times, values, **READINGS)
        right.plot([state.cost + exact.loglik for state in history], "o-", color=BACKWARD, markersize=4)
        verdict = " Converged." if q.converged else ""
        return f"Sweep {q.iteration}: C = {q.cost:.3f}, against −log p(y) = {-exact.loglik:.3f}.{verdict}"

    return Trainer(fig, run, draw, views={"sampled": switch("three paths drawn from q")}, pace=1.5)


@explorer
def breaking_point(
    model: vgpa.Model = WELL, t: ArrayLike | None = None, y: ArrayLike | None = None
) -> Explorer:
    """The converged Gaussian and the exact posterior, as the readings grow fewer or less trusted."""
    own = t is not None or y is not None
    options: dict[str, Any] = {} if own else {"order": 5, "guess": "prior"}  # as in the lesson's own loop
    all_t, all_y, states, grid = _problem(model, t, y)
    fig, ax = panels("A Gaussian band over the exact posterior, which splits when the readings say little.")
    _set_up(ax, grid_smoother.smooth(model, all_t, all_y, states, **grid).t, states)

    def draw(sigma: float, n: int) -> str:
        kept = np.linspace(0, len(all_t) - 1, n).round().astype(int)
        times, values = (all_t[kept], all_y[kept]) if own else double_well.readings(n)
        noisy = model._replace(R=sigma**2)
        exact = grid_smoother.smooth(noisy, times, values, states, **grid)
        q = final(vgpa.sweeps(noisy, times, values, **grid, **options, tol=1e-3))
        shade(ax, exact.t, states, exact.density, interpolation="nearest")
        ax.plot(times, values, **READINGS)
        ax.plot(exact.t, exact.mean, **TRUTH)
        _show(ax, q)
        return (
            f"C + log p(y) = {q.cost + exact.loglik:.1f} nats. The standard deviation of q is typically "
            f"{np.median(q.std[:, 0] / exact.std):.0%} of the exact one. The black line is the exact mean."
        )

    sigma, most = float(np.sqrt(np.ravel(model.R)[0])), len(all_t) if own else 48
    noise = slider("reading noise √R", sigma, sigma / 2, 10 * sigma, 0.01, log=True, slow=True)
    return Explorer(fig, draw, sigma=noise, n=slider("readings", len(all_t), 2, most, slow=True))


GAP, N_READINGS = 0.1, 1000  # of the record whose diffusion we estimate


def _decay(D: float, R: float) -> kalman.Model:
    """dx = −x dt + √D dβ in its steady state, from one reading to the next."""
    A = np.exp(-GAP)
    return kalman.Model(A, 1, D / 2 * (1 - A * A), R, 0, D / 2)


def steady_spring(D: float, R: float, y: Array) -> tuple[float, float, float]:
    """log p(y), the best bound of a q whose width never changes, and that q's stiffness.

    The best mean is the exact one, so the bound falls short by what it does for readings that are all zero.
    """
    G, N = np.sqrt(1 + D / (R * GAP)), len(y)
    start = (1 / G - 1 + np.log(G)) / 2
    bending = (N - 1) * GAP * (G - 1) ** 2 / (4 * G)
    misfit = N * (D / (2 * G * R) + np.log(2 * np.pi * R)) / 2
    loglik, at_zero = (kalman.filter(_decay(D, R), values).loglik for values in (y, 0 * y))
    return loglik, loglik - (start + bending + misfit + at_zero), G


@explorer
def noise_level() -> Explorer:
    """The likelihood and a smooth q's bound, as functions of D, on a record whose true D is 1."""
    x = kalman.simulate(_decay(1, 0), N_READINGS).x[:, 0]
    noise = np.random.default_rng(1).normal(size=N_READINGS)
    t, at, Ds = GAP * np.arange(N_READINGS), np.linspace(0, 0.5, 151), np.geomspace(0.1, 3, 35)
    alt = "Left, the exact width dips at each reading. Right, the bound peaks before the likelihood does."
    fig, (left, right) = panels(alt, 1, 1)
    left.set(xlabel="time $t$, with a reading every 0.1", xlim=(0.08, 0.5))
    left.set(ylabel="standard deviation", ylim=(0, 0.55))
    legend(left, loc="upper left", ncols=2)
    right.axvline(1, color=GREY, linewidth=0.8)
    right.set(xlabel="diffusion $D$ (the truth is 1)", xscale="log", xlim=(0.1, 3))
    right.set(ylabel="nats a reading, from the top", ylim=(-4.5, 0.3))
    right.set_xticks([0.1, 0.2, 0.5, 1, 2], ["0.1", "0.2", "0.5", "1", "2"])
    right.minorticks_off()
    legend(right, loc="lower center", ncols=2)

    @functools.lru_cache(maxsize=64)
    def curves(sigma: float) -> tuple[Array, Array]:
        """Both curves, and the logarithms of their peaks, by a parabola through the three highest points."""
        values = np.array([steady_spring(D, sigma**2, x + sigma * noise)[:2] for D in Ds]).T
        near = [np.argsort(curve)[-3:] for curve in values]
        a, b, _ = np.transpose([np.polyfit(np.log(Ds[k]), curve[k], 2) for curve, k in zip(values, near)])
        return values, -b / (2 * a)

    def draw(D: float, sigma: float) -> str:
        y, (values, log_peaks) = x + sigma * noise, curves(sigma)
        loglik, elbo, G = steady_spring(D, sigma**2, y)
        model = linear_sde.stationary(1, 0, np.sqrt(D), 1, sigma**2)
        width = np.sqrt(linear_sde.smooth(model, t[:30], y[:30], at + 1).covs[:, 0, 0])
        left.plot(at, width, **TRUTH, label="exact posterior")
        left.plot(at, np.full_like(at, np.sqrt(D / (2 * G))), **PREDICTION, label="$q$ of one width")
        heights, gap = ((np.array(nats) - values.max()) / N_READINGS for nats in (values, (loglik, elbo)))
        right.plot(Ds, heights[0], **TRUTH, label=r"$\log p(y)$")
        right.plot(Ds, heights[1], **PREDICTION, label="the bound, $-C$")
        right.plot(np.exp(log_peaks), heights.max(axis=1), "o", color=INK, label="peaks")
        right.plot([D, D], gap, color=BACKWARD, linewidth=3, label="gap")
        return (
            f"At D = {D:.2g} the gap is {(loglik - elbo) / N_READINGS:.2f} nats a reading. "
            f"The likelihood peaks at D = {np.exp(log_peaks[0]):.2f}, and the bound at {np.exp(log_peaks[1]):.2f}."
        )

    diffusion = slider("diffusion D", 1.0, 0.1, 3.0, 0.01, log=True)
    return Explorer(fig, draw, D=diffusion, sigma=slider("reading noise √R", 0.05, 0.05, 0.5, 0.1, log=True))
