"""Lesson 14's explorers: a drift that the marginals cannot see, and equations coming out of data."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Circle

from course_lib.data import systems
from course_lib.explore import Explorer, Trainer, choice, explorer, follow, panels, slider
from course_lib.models import dictionary, svise
from course_lib.numerics.clock import Clock
from course_lib.numerics.progress import final
from course_lib.numerics.validate import Array, as_series, as_vector
from course_lib.plots import BAND, BLUE, GREY, INK, OBSERVED, PARAMETER, PREDICTION, TRUTH, figure
from course_lib.plots.unknown_equations import ESTIMATE, term_axis

_State = tuple[Array, Array, svise.Fit]  # times, readings, and the fit to them so far


@explorer
def hidden_spin() -> Explorer:
    """q is dx = (−x / 2p + spin × quarter turn of x) dt + dβ, which has P = p I whatever the spin."""
    alt = "Left, the flows and spreads of the prior and of q. Right, q's cost against its variance."
    fig, (left, right) = panels(alt, 2, 3)
    t, variances = np.linspace(0, 1, 60), np.geomspace(0.05, 3, 100)
    left.set(xlabel="$x_1$", ylabel="$x_2$", xlim=(-2.8, 2.8), ylim=(-2.8, 2.8), aspect="equal")
    right.set(xlabel="variance $p$ of $q$", xlim=(0, 2))
    right.set(ylabel=r"cost per unit time, $\bar\ell$", ylim=(-0.2, 6))
    right.axvline(1, **TRUTH)
    right.text(1.02, 0.55, "true variance")
    left.add_patch(Circle((0, 0), 2, fill=False, color=INK, linewidth=1.4))
    left.set_title("flows: prior grey, $q$ blue")
    starts = 2.6 * np.exp(2j * np.pi * np.arange(4) / 4)[:, None]

    def flow(rate: complex) -> tuple[Array, Array]:
        z = np.c_[starts * np.exp(rate * t), np.full(len(starts), np.nan)].ravel()
        return z.real, z.imag

    def draw(w: float, spin: float) -> str:
        def cost(p: Any) -> Any:
            return p * ((1 / (2 * p) - 0.5) ** 2 + (w - spin) ** 2)

        p = 1 / np.sqrt(1 + 4 * (w - spin) ** 2)
        left.plot(*flow(-0.5 + 1j * w), color=GREY, linewidth=1.2)
        left.plot(*flow(-1 / (2 * p) + 1j * spin), **PREDICTION)
        left.add_patch(Circle((0, 0), 2 * np.sqrt(p), **BAND))
        right.plot(variances, cost(variances), color=BLUE)
        right.plot(p, cost(p), "o", color=BLUE)
        return (
            f"The best variance is {p:.2f} (the truth is 1), and it costs {cost(p):.2f} nats per unit time."
        )

    w = slider("prior's spin w", 2.0, 0.0, 3.0, 0.1)
    return Explorer(fig, draw, w=w, spin=slider("q's spin", 0.0, 0.0, 3.0, 0.1))


class _Experiment:
    """A student's series, or else Van der Pol's oscillator with as much noise and data as is asked for.

    Its figure has a row for each coordinate: the path on the left, and the equation's coefficients on the right.
    """

    def __init__(self, series: Any, alt: str) -> None:
        own = series is not None
        if own:
            self.y = as_series("series", series, missing=True)
            times = series.index if isinstance(series, pd.Series | pd.DataFrame) else range(len(self.y))
            self.t = as_vector("the index of series", Clock.of(times).read("the index of series", times))
        else:
            self.t, self.y, _ = systems.observe(systems.van_der_pol, [0.5, 0], np.linspace(0, 20, 401), 0)
        d = self.y.shape[1]
        if d > 3:
            raise ValueError(f"series must have at most 3 columns, got {d}.")
        self.xi = dictionary.polynomials(list("xyz"[:d]), 2 if own else 3)
        # A student's series has its own noise, which is learned.
        self.controls: dict[str, Any] = {} if own else {"sigma": choice("noise σ", [0.05, 0.2, 0.5, 1], 0.2)}
        self.times = np.linspace(self.t.min(), self.t.max(), 300)
        self.figure, self.axes = figure(alt, d, 2, size=(9, 3.2), sharex="col", squeeze=False)
        x, y = self.xi.symbols[0], self.xi.symbols[-1]
        truths = [None] * d if own else self.xi.coefficients(y, y - x - x * x * y)
        for (left, right), symbol, path, truth in zip(self.axes, self.xi.symbols, self.y.T, truths):
            low, high = np.nanmin(path), np.nanmax(path)
            margin = 0.3 * (high - low) or 1
            left.set(ylabel=f"${symbol}$", xlim=self.times[[0, -1]], ylim=(low - margin, high + margin))
            if not own:
                left.plot(self.t, path, **TRUTH)
            term_axis(right, self.xi.terms, symbol, truth)
            right.set_ylim((-1e-6, 1e-6) if own else (-1.7, 1.7))
            follow(left, right)
        left.set_xlabel("time $t$")
        left.locator_params(axis="x", nbins=5)
        right.set_xlabel("term" if own else "term (rings mark the truth)")

    def train(self, sigma: float | None, count: int, seed: int, **options: Any) -> Iterator[_State]:
        rows = np.unique(np.linspace(0, len(self.t) - 1, count).round().astype(int))
        noise = 0 if sigma is None else sigma * np.random.default_rng(seed).normal(size=self.y.shape)
        t, y = self.t[rows], (self.y + noise)[rows]
        return ((t, y, fit) for fit in svise.train(t, y, sigma, self.xi, **options))

    def show(self, t: Array, y: Array, fit: svise.Fit) -> svise.Fit:
        m, _ = fit.state(self.times)
        for i, (left, right) in enumerate(self.axes):
            kept = np.flatnonzero(fit.theta[i])
            theta, bar = fit.theta[i, kept], 2 * fit.std[i, kept]
            left.plot(t, y[:, i], **OBSERVED | {"markersize": 2.5})
            left.plot(self.times, m[:, i], **PREDICTION)
            right.plot(kept, theta, **ESTIMATE)
            right.vlines(kept, theta - bar, theta + bar, color=PARAMETER)
        return fit


@explorer
def search(series: Any = None) -> Trainer:
    """One fit, step by step. `series` has a column for each coordinate, and time as its index."""
    trial = _Experiment(
        series, "The fitted path settles on the truth while all but four coefficients vanish."
    )

    def run(price: float, sigma: float | None = None) -> Iterator[_State]:
        return trial.train(sigma, 201 if series is None else len(trial.t), 0, price=price)

    def draw(history: list[_State]) -> str:
        fit = trial.show(*history[-1])
        return f"Cost {fit.cost:.1f} with {np.count_nonzero(fit.theta)} terms. {_brief(fit)}"

    price = choice("price of a term", [0, 3, 30, 300], 3)
    return Trainer(trial.figure, run, draw, pace=4, **trial.controls, price=price)


@explorer
def recovery(series: Any = None) -> Explorer:
    """Noise and the amount of data against the equations found. `series` is as in `search`."""
    alt = "Noisy readings with the fitted path, and the coefficients found beside the true ones."
    trial = _Experiment(series, alt)

    @functools.lru_cache(maxsize=64)
    def fitted(sigma: float | None, count: int, seed: int) -> _State:
        return final(trial.train(sigma, count, seed))

    def draw(count: int, sigma: float | None = None, seed: int = 0) -> str:
        fit = trial.show(*fitted(sigma, count, seed))
        text = ";  ".join(repr(fit.equations()).splitlines()).replace("**2", "²").replace("**3", "³")
        return f"{text.replace('*', ' ')}. {_brief(fit)}"

    # Every move is a new fit, so the controls have few stops.
    if series is None:
        count = choice("readings", [20, 40, 100, 400], 100)
        return Explorer(
            trial.figure, draw, **trial.controls, count=count, seed=choice("noise draw", [0, 1, 2])
        )
    most = len(trial.t)
    counts = sorted({max(most // k, min(most, 20)) for k in (4, 2, 1)})
    return Explorer(trial.figure, draw, count=choice("readings", counts, most))


def _brief(fit: svise.Fit) -> str:
    """The fit's message, as far as its first full clause."""
    clause = re.match(r"(Doubtful\. )?[^(,.]*", fit.message)
    text = clause[0].strip() if clause else fit.message
    return f"{text[0].upper()}{text[1:]}."
