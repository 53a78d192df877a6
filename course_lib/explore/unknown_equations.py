"""Lesson 14's explorers: a drift that the marginals cannot see, and equations coming out of data."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Circle

from course_lib.data import systems
from course_lib.explore import view
from course_lib.explore.base import Explorer, choice, explorer, slider
from course_lib.explore.trainer import Trainer
from course_lib.models import dictionary, svise
from course_lib.numerics.clock import Clock
from course_lib.numerics.progress import final
from course_lib.numerics.validate import Array, as_series, as_vector
from course_lib.plots import BAND, BLUE, GREY, OBSERVED, PARAMETER, PREDICTION, TRUTH, figure
from course_lib.plots.unknown_equations import ESTIMATE, term_axis, whiskers


@explorer
def hidden_spin() -> Explorer:
    """q is dx = (−x / 2p + spin × quarter turn of x) dt + dβ, which has P = p I whatever the spin."""
    alt = "Left, the flows and spreads of the prior and of q. Right, q's cost against its variance."
    fig, (left, right) = figure(alt, ncols=2, size=(9, 3.2), width_ratios=(2, 3))
    t, variances = np.linspace(0, 1, 60), np.geomspace(0.05, 3, 100)
    left.set(xlabel="$x_1$", ylabel="$x_2$", xlim=(-2.8, 2.8), ylim=(-2.8, 2.8), aspect="equal")
    right.set(
        xlabel="variance $p$ of $q$", ylabel=r"cost per unit time, $\bar\ell$", xlim=(0, 2), ylim=(-0.2, 6)
    )
    right.axvline(1, **TRUTH)
    right.text(1.02, 0.55, "true variance")
    left.add_patch(Circle((0, 0), 2, fill=False, color=TRUTH["color"], linewidth=1.4))
    disc = left.add_patch(Circle((0, 0), 2, **BAND, animated=True))
    (prior,) = left.plot([], [], color=GREY, linewidth=1.2, animated=True)
    (ours,) = left.plot([], [], **PREDICTION, animated=True)
    (curve,) = right.plot([], [], color=BLUE, animated=True)
    (lowest,) = right.plot([], [], "o", color=BLUE, animated=True)
    left.set_title("flows: prior grey, $q$ blue")
    starts = 2.6 * np.exp(2j * np.pi * np.arange(4) / 4)[:, None]

    def flow(rate: complex) -> tuple[Array, Array]:
        z = np.c_[starts * np.exp(rate * t), np.full(len(starts), np.nan)].ravel()
        return z.real, z.imag

    def draw(w: float, spin: float) -> str:
        def cost(p: Any) -> Any:
            return p * ((1 / (2 * p) - 0.5) ** 2 + (w - spin) ** 2)

        p = 1 / np.sqrt(1 + 4 * (w - spin) ** 2)
        prior.set_data(*flow(-0.5 + 1j * w))
        ours.set_data(*flow(-1 / (2 * p) + 1j * spin))
        disc.set_radius(2 * np.sqrt(p))
        curve.set_data(variances, cost(variances))
        lowest.set_data([p], [cost(p)])
        return (
            f"The best variance is {p:.2f} (the truth is 1), and it costs {cost(p):.2f} nats per unit time."
        )

    return Explorer(
        fig, draw, w=slider("prior's spin w", 2.0, 0.0, 3.0, 0.1), spin=slider("q's spin", 0.0, 0.0, 3.0, 0.1)
    )


class _Record:
    """A student's series, or else Van der Pol's oscillator with as much noise and data as is asked for."""

    def __init__(self, series: Any, degree: int) -> None:
        self.own = series is not None
        if self.own:
            self.y = as_series("series", series, missing=True)
            times = series.index if isinstance(series, pd.Series | pd.DataFrame) else range(len(self.y))
            self.t = as_vector("the index of series", Clock.of(times).read("the index of series", times))
            if self.y.shape[1] > 3:
                raise ValueError(f"series must have at most 3 columns, got {self.y.shape[1]}.")
        else:
            self.t, self.y, _ = systems.observe(systems.van_der_pol, [0.5, 0], np.linspace(0, 20, 401), 0)
        self.xi = dictionary.polynomials(list("xyz"[: self.y.shape[1]]), degree)

    def readings(self, sigma: float | None, count: int, draw: int) -> tuple[Array, Array]:
        rows = np.unique(np.linspace(0, len(self.t) - 1, count).round().astype(int))
        noise = 0 if sigma is None else sigma * np.random.default_rng(draw).normal(size=self.y.shape)
        return self.t[rows], (self.y + noise)[rows]

    def noise_control(self) -> dict[str, Any]:
        """A student's series has its own noise, which is learned."""
        return {} if self.own else {"sigma": choice("noise σ", [0.05, 0.2, 0.5, 1], 0.2)}


class _Board:
    """A row for each coordinate: its path on the left, and its equation's coefficients on the right."""

    def __init__(self, record: _Record, alt: str) -> None:
        d, self.record, self.truth = record.y.shape[1], record, None
        self.figure, axes = figure(alt, d, 2, size=(9, 3.2), sharex="col", squeeze=False)
        self.times = np.linspace(record.t.min(), record.t.max(), 300)
        if not record.own:
            x, y = record.xi.symbols
            self.truth = record.xi.coefficients(y, y - x - x * x * y)
        self.rows = []
        for i, (left, right) in enumerate(axes):
            low, high = np.nanmin(record.y[:, i]), np.nanmax(record.y[:, i])
            margin = 0.3 * (high - low) or 1
            left.set(
                ylabel=f"${record.xi.symbols[i]}$",
                xlim=self.times[[0, -1]],
                ylim=(low - margin, high + margin),
            )
            if not record.own:
                left.plot(record.t, record.y[:, i], **TRUTH)
            term_axis(
                right, record.xi.terms, record.xi.symbols[i], None if self.truth is None else self.truth[i]
            )
            right.set_ylim((-1e-6, 1e-6) if record.own else (-1.7, 1.7))
            view.follow(left, right)
            styles = [(left, OBSERVED | {"markersize": 2.5}), (left, PREDICTION), (right, ESTIMATE)]
            styles.append((right, {"color": PARAMETER}))
            self.rows.append([ax.plot([], [], **style, animated=True)[0] for ax, style in styles])
        axes[-1, 0].set_xlabel("time $t$")
        axes[-1, 0].locator_params(axis="x", nbins=5)
        axes[-1, 1].set_xlabel("term" if record.own else "term (rings mark the truth)")

    def show(self, t: Array, y: Array, fit: svise.Fit) -> None:
        m, _ = fit.state(self.times)
        for i, (dots, path, estimates, bars) in enumerate(self.rows):
            dots.set_data(t, y[:, i])
            path.set_data(self.times, m[:, i])
            estimates.set_data(np.flatnonzero(fit.theta[i]), fit.theta[i][fit.theta[i] != 0])
            bars.set_data(*whiskers(fit.theta[i], 2 * fit.std[i]))


@explorer
def search(series: Any = None) -> Trainer:
    """One fit, step by step. `series` has a column for each coordinate, and time as its index."""
    record = _Record(series, 3 if series is None else 2)
    board = _Board(record, "The fitted path settles on the truth while all but four coefficients vanish.")

    def run(price: float, sigma: float | None = None) -> Iterator[tuple[Array, Array, svise.Fit]]:
        t, y = record.readings(sigma, len(record.t) if record.own else 201, 0)
        return ((t, y, fit) for fit in svise.train(t, y, sigma, record.xi, price=price))

    def draw(history: list[tuple[Array, Array, svise.Fit]]) -> str:
        t, y, fit = history[-1]
        board.show(t, y, fit)
        return f"Cost {fit.cost:.1f} with {np.count_nonzero(fit.theta)} terms. {_brief(fit)}"

    price = choice("price of a term", [0, 3, 30, 300], 3)
    return Trainer(board.figure, run, draw, pace=4, **record.noise_control(), price=price)


@explorer
def recovery(series: Any = None) -> Explorer:
    """Noise and the amount of data against the equations found. `series` is as in `search`."""
    record = _Record(series, 3 if series is None else 2)
    board = _Board(
        record, "Noisy readings with the fitted path, and the coefficients found beside the true ones."
    )

    @functools.lru_cache(maxsize=64)
    def fitted(sigma: float | None, count: int, draw: int) -> tuple[Array, Array, svise.Fit]:
        t, y = record.readings(sigma, count, draw)
        return t, y, final(svise.train(t, y, sigma, record.xi))

    def draw(count: int, sigma: float | None = None, seed: int = 0) -> str:
        t, y, fit = fitted(sigma, count, seed)
        board.show(t, y, fit)
        text = ";  ".join(repr(fit.equations()).splitlines()).replace("**2", "²").replace("**3", "³")
        return f"{text.replace('*', ' ')}. {_brief(fit)}"

    # Every move is a new fit, so the controls have few stops.
    most = len(record.t)
    counts = sorted({max(most // k, min(most, 20)) for k in (4, 2, 1)}) if record.own else [20, 40, 100, 400]
    controls = record.noise_control() | {"count": choice("readings", counts, most if record.own else 100)}
    if not record.own:
        controls["seed"] = choice("noise draw", [0, 1, 2])
    return Explorer(board.figure, draw, **controls)


def _brief(fit: svise.Fit) -> str:
    """The fit's message, as far as its first full clause."""
    clause = re.match(r"(Doubtful\. )?[^(,.]*", fit.message)
    text = clause[0].strip() if clause else fit.message
    return f"{text[0].upper()}{text[1:]}."
