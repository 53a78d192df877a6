"""The explorers of lesson 08."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from course_lib import data
from course_lib.explore import Explorer, Trainer, explorer, follow, legend, panels, slider
from course_lib.explore.series import own_or
from course_lib.models import kalman
from course_lib.models.kalman.learning import Iterate
from course_lib.numerics.results import quietly
from course_lib.numerics.validate import Array
from course_lib.plots import GREY, INK, OBSERVED, PARAMETER, PURPLE, band
from course_lib.plots.arma import unit_circle

STEPS = 300


def gradient_ascent(model: kalman.Model, x: Array, rate: float) -> Iterator[tuple[float, float, float]]:
    """(Q, R, log-likelihood) as a local level climbs in log Q and log R, with slopes by Fisher's identity."""
    while True:
        means, covs, loglik = kalman.smooth(model, x)
        yield model.Q, model.R, loglik
        m, P, lag = means[:, 0], covs[:, 0, 0], kalman.lag_covariances(model, x)[:, 0, 0]
        slope_Q = np.sum((np.diff(m) ** 2 + P[1:] + P[:-1] - 2 * lag) / model.Q - 1) / 2
        slope_R = np.nansum(((x - m) ** 2 + P) / model.R - 1) / 2
        step = np.clip(rate * np.array([slope_Q, slope_R]), -30, 30)  # so that a wild step is finite
        factors = np.exp(step)
        model = model._replace(Q=model.Q * factors[0], R=model.R * factors[1])


@explorer
def climb(series: ArrayLike | None = None) -> Explorer:
    """EM and gradient ascent on the likelihood surface of a local level. By default the series is the Nile."""
    _, x, _ = own_or(data.nile(), "flow", series)
    unit = 1e4 if series is None else float(np.var(np.diff(x[~np.isnan(x)])) / 3 or np.nanvar(x))
    m0, P0 = 0 if series is None else np.nanmean(x), 1e3 * max(unit, np.nanvar(x) / 3)
    model = kalman.Model(1, 1, unit, unit, m0, P0)
    Qs, Rs = unit * np.logspace(-2.5, 1, 36), unit * np.logspace(-1.5, 1, 30)
    surface = np.array([[kalman.filter(model._replace(Q=Q, R=R), x).loglik for Q in Qs] for R in Rs])
    with quietly():
        best = kalman.fit(model, x)
    top = max(best.loglik, surface.max())

    alt = "Left, two paths climb the likelihood's contours. Right, how far each is below the top, by step."
    fig, (left, right) = panels(alt, 3, 2)
    drops = np.array([0.5, 2, 5, 10, 20, 50, 100, 300]) * len(x) / 100
    left.contour(Qs, Rs, top - surface, drops, colors=GREY, linewidths=0.7)
    left.plot(best.model.Q[0], best.model.R[0], "+", color=INK, markersize=12, zorder=3, animated=True)
    left.set(xscale="log", yscale="log", xlabel="$Q$", ylabel="$R$", xlim=Qs[[0, -1]], ylim=Rs[[0, -1]])
    left.minorticks_off()  # they would take a quarter of a frame in which an axis widens
    right.set(yscale="log", xlabel="step", ylabel="distance below the top", xlim=(0, 100), ylim=(1e-4, 1e3))
    follow(*[right] if series is None else [left, right])
    legend(fig, loc="outside upper center", ncols=2)

    @functools.lru_cache(maxsize=4)
    def history(Q: float, R: float, rate: float | None) -> Array:
        start = model._replace(Q=Q, R=R)
        if rate:
            return np.array(list(itertools.islice(gradient_ascent(start, x, rate / len(x)), 101)))
        steps = itertools.islice(kalman.em_steps(start, x, learn=("Q", "R")), 101)
        return np.array([(step.model.Q.item(), step.model.R.item(), step.loglik) for step in steps])

    def draw(Q: float, R: float, steps: int, rate: float) -> str:
        runs = history(Q, R, rate)[: steps + 1], history(Q, R, None)[: steps + 1]
        # The purple line is the wider, so that it still shows where EM runs along it.
        for run, (colour, label, width) in zip(runs, ((PURPLE, "gradient ascent", 2), (PARAMETER, "EM", 1))):
            left.plot(run[:, 0], run[:, 1], ".-", color=colour, lw=0.8 * width, ms=2 + 3 * width)
            right.plot(np.maximum(top - run[:, 2], 1e-4), color=colour, lw=1.7 * width, label=label)
        ends = (f"Q = {run[-1, 0]:.5g}, R = {run[-1, 1]:.5g}" for run in runs)
        return "Gradient ascent is at {}. EM is at {}.".format(*ends)

    slow = len(x) > 200
    return Explorer(
        fig,
        draw,
        Q=slider("starting Q", unit / 100, Qs[0], Qs[-1], log=True, slow=slow),
        R=slider("starting R", unit / 10, Rs[0], Rs[-1], log=True, slow=slow),
        steps=slider("steps", 100, 0, 100),
        rate=slider("rate η × T", 0.5, 0.25, 8.0, 0.25, slow=slow),
    )


def random_start(n: int, seed: int) -> kalman.Model:
    """A stable model with n states, for one sensor of variance about 1."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, n))
    A = 0.7 * A / np.abs(np.linalg.eigvals(A)).max()
    return kalman.Model(A, rng.normal(size=(1, n)), 1, 1, np.zeros(n), 1)


@explorer
def learner(series: ArrayLike | None = None) -> Trainer:
    """EM learns A, B, Q and R from a random start. By default the series is the sunspots."""
    t, x, _ = own_or(data.sunspots(), "sunspots", series)
    x = (x - np.nanmean(x)) / np.nanstd(x)
    future = t[-1] + (t[-1] - t[-2]) * np.arange(1, 31)
    alt = "A forecast of the series, the eigenvalues of the learnt transition matrix, and the log-likelihood."
    fig, (left, middle, right) = panels(alt, 4, 2.4, 2.6, size=(9, 3))
    left.plot(t[-50:], x[-50:], **OBSERVED | {"linestyle": "-", "linewidth": 0.6})
    left.set(xlabel="time", ylabel="standardised value", xlim=(t[-50:][0], future[-1]), ylim=(-2.8, 3.2))
    left.set_title("forecast")
    unit_circle(middle)
    middle.set_title("eigenvalues of $A$")
    white_noise = -np.count_nonzero(~np.isnan(x)) * np.log(2 * np.pi * np.e) / 2
    right.set(xlabel="round of EM", xlim=(-5, STEPS))
    right.set(ylabel="log-likelihood", ylim=(1.1 * white_noise, 0.2 * white_noise))
    follow(left, right)

    def run(states: int, seed: int) -> Iterator[Iterate]:
        steps = kalman.em_steps(random_start(states, seed), x, learn=("A", "B", "Q", "R"))
        return itertools.islice(steps, STEPS + 1)

    def draw(history: list[Iterate]) -> str:
        step, model, loglik = history[-1]
        band(left, future, *kalman.forecast(model, x, len(future)))
        values = np.linalg.eigvals(model.A)
        middle.plot(values.real, values.imag, "o", color=PARAMETER)
        right.plot([past.loglik for past in history], color=PARAMETER)
        turning = values[values.imag > 0]
        period = 2 * np.pi / np.angle(turning[np.abs(turning).argmax()]) if len(turning) else None
        cycle = f"The strongest cycle lasts {period:.1f} steps." if period else "The model has no cycle."
        return f"Round {step}: log-likelihood {loglik:.1f}. {cycle}"

    return Trainer(fig, run, draw, pace=30, states=slider("states", 2, 1, 4), seed=slider("start", 1, 0, 9))
