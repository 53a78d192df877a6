"""The explorers of lesson 09."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import spirals
from course_lib.explore import Explorer, Trainer, choice, explorer, follow, legend, panels, slider, switch
from course_lib.explore.series import timed
from course_lib.models import neural_ode, ode
from course_lib.numerics.clock import as_record
from course_lib.plots import BACKWARD, FORWARD, GREY, PREDICTION
from course_lib.plots.neural_odes import TARGET, Portrait, plane

RECIPES: dict[str, Any] = {"growing windows": neural_ode.train, "the demo's": neural_ode.train_demo}


@explorer
def spiral(t: ArrayLike | None = None, y: ArrayLike | None = None) -> Trainer:
    """Train a neural ODE on the spiral, or on your own path y of shape (T, 2) at times t."""
    ours = t is None and y is None
    t, y = spirals.cubic() if ours else timed(t, y)
    _, times, states = as_record(t, y, 2)
    first = np.isfinite(states).all(axis=1).argmax()  # the path starts from a whole state
    times, states = times[first:], states[first:]
    alt = "A neural ODE learns a spiral: its dashed path settles on the solid one as its field takes shape."
    portrait = Portrait(alt, times, states, "The learned field", training=True)

    def run(recipe: str, hint: bool, seed: int) -> Iterator[neural_ode.Fit]:
        return _thinned(RECIPES[recipe](times, states, "cube" if hint else None, seed))

    def draw(history: list[neural_ode.Fit]) -> str:
        fit = history[-1]
        path = fit.predict(fit.starts[0], times)
        portrait.show(path)
        portrait.streaks.show(fit.field)
        return (
            f"Iteration {fit.iteration}, on windows of {fit.window} points. "
            f"Mean absolute error of the whole path: {np.nanmean(np.abs(path - states)):.4f}."
        )

    settings = {"recipe": choice("recipe", list(RECIPES)), "hint": switch("hint: feed y³", ours)}
    return Trainer(portrait.figure, run, draw, pace=12, **settings, seed=slider("seed", 0, 0, 9))


def _thinned(fits: Iterator[neural_ode.Fit]) -> Iterator[neural_ode.Fit]:
    """Every early iteration, when the picture changes fast; then fewer and fewer; and the last."""
    due, skipped = 0.0, None
    for fit in fits:
        skipped = fit if fit.iteration < due else None
        if skipped is None:
            due = 1.045 * fit.iteration
            yield fit
    if skipped is not None:
        yield skipped


@explorer
def steps() -> Explorer:
    """Euler and RK4 on the first turns of the spiral."""
    t, y = spirals.cubic(t=np.linspace(0, 3, 400))
    alt = "The first turns of the spiral, solid, and a solver's steps, dashed, against time and in the plane."
    fig, (series, phase) = panels(alt, 2, 1)
    series.plot(t, y[:, 0], **TARGET, label="true")
    series.plot([], [], **PREDICTION, label="solver")
    series.set(xlabel="time $t$", ylabel="$y_1$", xlim=(0, 3), ylim=(-3.5, 3.5))
    phase.plot(*y.T, **TARGET)
    plane(phase, 1.6 * y)
    series.legend(loc="upper right")

    def draw(method: str, dt: float) -> str:
        grid = np.linspace(0, 3, round(3 / dt) + 1)
        with np.errstate(all="ignore"):
            path = np.array(ode.unroll(ode.FIXED[method.lower()], lambda _, y: y**3 @ spirals.M, y[0], grid))
        finite = np.isfinite(path).all(axis=1)
        shown = path[: np.cumprod((np.abs(path) < 3.5).all(axis=1)).sum() + 1]  # until it leaves the picture
        dots = {"marker": "o", "markersize": 3.5 if dt > 0.015 else 0}
        series.plot(grid[: len(shown)], shown[:, 0], **PREDICTION, **dots)
        phase.plot(*shown.T, **PREDICTION, **dots)
        work = f"{(len(grid) - 1) * (1 if method == 'Euler' else 4)} calls of f."
        if not finite.all():
            return f"{work} The path overflows at t = {grid[finite.argmin()]:.2f}."
        return f"{work} The last point is off by {np.hypot(*(path[-1] - y[-1])):.2g}."

    dt = slider("step Δt", 0.025, 0.002, 0.2, log=True)
    return Explorer(fig, draw, method=choice("method", ["Euler", "RK4"]), dt=dt)


@explorer
def rewind() -> Explorer:
    """Solve dy/dt = -k (y - 1) forwards, and then backwards from where it ended."""
    t = np.linspace(0, 2, 301)
    alt = "A state rises to 1 and is then solved backwards; the error of the way back grows exponentially."
    fig, (left, right) = panels(alt, 1, 1)
    left.set(xlabel="time $t$", ylabel="$y$", xlim=(0, 2), ylim=(-0.5, 2))
    right.axhline(1, color=GREY, linestyle=":", label="the size of $y$")
    right.legend(loc="upper right")
    right.set(xlabel="time $t$", ylabel="gap between the two", xlim=(0, 2), ylim=(1e-13, 1e9), yscale="log")
    legend(left, loc="lower right")
    follow(right)

    def draw(k: float) -> str:
        forwards = ode.solve(lambda _, y: -k * (y - 1), 0, t)
        backwards = ode.solve(lambda _, y: -k * (y - 1), forwards[-1], t[::-1])[::-1]
        left.plot(t, forwards, color=FORWARD, lw=2, label="forwards")
        left.plot(t, np.clip(backwards, -100, 100), "--", color=BACKWARD, lw=2.4, label="backwards")
        right.plot(t[:-1], np.abs(backwards - forwards)[:-1] + 1e-16, color=BACKWARD)
        return f"The path began at y = 0. Solved backwards, it returns to y = {backwards[0]:.3g}."

    return Explorer(fig, draw, k=slider("pull k", 7.0, 1.0, 20.0, 0.5))
