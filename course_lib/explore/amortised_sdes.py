"""Explorers for lesson 15. Each also takes a series of your own."""

import functools
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import systems
from course_lib.explore import Explorer, Trainer, choice, explorer, follow, legend, panels, slider
from course_lib.explore.series import timed
from course_lib.models import latent_sde, ode
from course_lib.models.latent_sde.windows import Series
from course_lib.models.latent_sde_costs import amortised_cost
from course_lib.models.latent_sde_effort import clock
from course_lib.numerics.validate import Array
from course_lib.plots import BLUE, OBSERVED, PREDICTION, SKY, TRUTH
from course_lib.plots.amortised_sdes import COLOURS

DRAWS = 100
ROUNDS = 25


def _orbit() -> systems.Observed:
    return systems.observe(systems.lotka_volterra, [0.9, 0.2], np.arange(501) / 10, 0.05)


def _series(t: Any, y: Any) -> Series:
    if t is None and y is None:
        t, _, y = _orbit()
        return latent_sde.prepare(t, y, sigma=0.05)
    return latent_sde.prepare(*timed(t, y))


def _in_data_units(series: Series) -> Array:
    return series.centre + series.scale * series.y


@explorer
def windows(t: ArrayLike | None = None, y: ArrayLike | None = None) -> Explorer:
    """The windows that each step draws, and the estimates that they give of one fixed cost."""
    series = _series(t, y)
    params = latent_sde.init(series)
    whole = latent_sde.free_energy(params, series)

    @functools.cache
    def drawn(batch: int) -> tuple[list[Any], Array]:
        """Every step's windows and estimate, all at once, so that the slider never waits for one."""
        rngs = [np.random.default_rng([batch, step]) for step in range(1, DRAWS + 1)]
        chosen = [rng.integers(series.n_windows, size=batch) for rng in rngs]
        return chosen, np.array([amortised_cost(params, series, *draw) for draw in zip(chosen, rngs)])

    alt = "Left, a few windows of a long series are shaded. Right, their estimates scatter round the whole cost."
    fig, (ax, right) = panels(alt, 3, 2)
    ax.plot(series.t, _in_data_units(series), **(OBSERVED | {"markersize": 1.5}))
    ax.set(xlabel="time $t$", ylabel="observations", xlim=(series.t[0], series.t[-1]))
    right.axhline(whole, **TRUTH, label="all windows")
    widest = drawn(1)[1]
    limits = min(widest) - np.ptp(widest) / 20, max(widest) + np.ptp(widest) / 20
    right.set(xlabel="step", ylabel="estimate of $C$", xlim=(0, DRAWS + 1), ylim=limits)
    legend(fig, ncols=3, loc="outside upper right")

    def draw(step: int, batch: int) -> str:
        steps = np.arange(1, step + 1)
        chosen, estimates = drawn(batch)[0][step - 1], drawn(batch)[1][:step]
        edges = series.t[np.minimum(series.slots(chosen)[:, [0, -1]], len(series.t) - 1)]
        spans = [(start, end - start) for start, end in edges]
        ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), color=BLUE, alpha=0.3, lw=0)
        right.plot(steps, estimates, "o", color=SKY, markersize=3, label="one step")
        right.plot(steps, estimates.cumsum() / steps, **PREDICTION, label="average")
        return (
            f"Step {step} draws {batch} from the {series.n_windows} windows, and estimates {estimates[-1]:.0f}. "
            f"The average so far is {estimates.mean():.0f}; all the windows give about {whole:.0f}."
        )

    batch = choice("windows a step", [1, 4, 16, 64], 4)
    return Explorer(fig, draw, step=slider("step", 60, 1, DRAWS), batch=batch)


class _Standing(NamedTuple):
    seconds: float
    steps: int
    error: float
    path: Array


def _step_time(series: Series, method: str) -> float:
    return float(np.diff([clock() for _ in latent_sde.train(series, method, 8)]).min())


@explorer
def race(
    t: ArrayLike | None = None, y: ArrayLike | None = None, drift: Callable[[Array], Array] | None = None
) -> Trainer:
    """Both methods, each with as many steps as fit into the same time on this computer.

    Your own series is judged against `drift` if you know it, and otherwise against its smoothed slopes.
    """
    series = _series(t, y)
    if ours := t is None and y is None:
        x, drift = _orbit().x, systems.lotka_volterra
    else:
        x = latent_sde.Learned(series, latent_sde.init(series)).states()[0]
    target = np.gradient(x, series.t, axis=0) if drift is None else drift(x)
    times = series.t[:241:3]

    alt = "Left, the error of two learned drifts against training time. Right, the path that each gives."
    fig, (left, right) = panels(alt, 2, 3)
    right.plot(series.t[:241], _in_data_units(series)[:241, 0], **(OBSERVED | {"markersize": 2.5}))
    name = "prey" if ours else "first column"
    right.set(xlabel="time $t$", ylabel=f"{name}, from $f$ alone", xlim=times[[0, -1]])
    right.set_ylim(x[:, 0].min() - np.ptp(x[:, 0]) / 5, x[:, 0].max() + np.ptp(x[:, 0]) / 5)
    follow(right)
    left.set(xlabel="seconds of training", ylabel="error of the drift", yscale="log", ylim=(0.03, 1.6))
    left.set_yticks([0.05, 0.1, 0.2, 0.5, 1], ["5%", "10%", "20%", "50%", "100%"])
    left.minorticks_off()
    legend(fig, ncols=2, loc="outside upper left")

    def solved(model: latent_sde.Learned) -> Array:
        return np.array(ode.unroll(ode.rk4_step, lambda _, z: model.drift(z), x[0], times))[:, 0]

    def standings(method: str, seconds: float) -> Iterator[_Standing]:
        pace = _step_time(series, method)
        stride = max(1, round(seconds / pace / ROUNDS))
        for step in islice(latent_sde.train(series, method, stride * ROUNDS), 0, None, stride):
            model = latent_sde.Learned(series, step.params)
            error = np.linalg.norm(model.drift(x) - target) / np.linalg.norm(target)
            yield _Standing(step.iteration * pace, step.iteration, float(error), solved(model))

    def run(seconds: float) -> Iterator[dict[str, _Standing]]:
        left.set_xlim(0, 1.1 * seconds)
        for pair in zip(*(standings(method, seconds) for method in COLOURS)):
            yield dict(zip(COLOURS, pair))

    def draw(history: list[dict[str, _Standing]]) -> str:
        reports = []
        for name, now in history[-1].items():
            run = [past[name] for past in history]
            left.plot([s.seconds for s in run], [s.error for s in run], color=COLOURS[name], label=name)
            right.plot(times, now.path, "--", color=COLOURS[name])
            reports.append(f"{name.capitalize()}: {now.steps} steps, error {now.error:.0%}.")
        return " ".join(reports)

    return Trainer(fig, run, draw, seconds=choice("seconds each", [0.5, 2, 6], 2))
