"""Measure a trained latent SDE by lesson 12's likelihood. Units are the networks'.

The bound's gap grows with D, so the bound makes D too small, and the drift with it. The filter fits D, σ and a gain
on the network's drift. Akaike's criterion, a nat for each parameter, may then prefer a linear drift, or a new shape.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from course_lib.models import sde
from course_lib.models.latent_sde.windows import Series
from course_lib.models.latent_sde_costs import Params, net
from course_lib.numerics.networks import Layers
from course_lib.numerics.results import quietly
from course_lib.numerics.validate import Array

FORGETS = 100  # slots without a reading, after which the filter starts afresh
STRETCHES, STRETCH = 8, 500  # a record of more readings than these hold is measured on such a sample
SHAPES = 48  # ways in which training can bend the drift, over all its coordinates
DOUBTS = 1.5  # times as many, in which the truth may bend: with 1, a band without process noise held only 90%
TOLERANCE = 0.05  # nats left to gain, at which an estimate is a third of its error from the top
MANY_STATES, MANY_SENSORS = 5, 10  # from which the gain is diagonal, and σ is the bound's


class Piece(NamedTuple):
    """Part of a run, with the encoder's path. Time counts from the run's start."""

    run: int
    t: Array
    y: Array
    path: Array

    def rows(self, rows: Any) -> "Piece":
        return Piece(self.run, self.t[rows], self.y[rows], self.path[rows])


class Family(NamedTuple):
    """A drift whose last layer may change by any mixture of `shapes`. The numbers `ones` leave it as it is."""

    drift: Layers
    shapes: Array  # a column for each, with the bias in its last row
    ones: Array  # (shapes, d); or (d,), if each coordinate has one shape of its own

    def member(self, numbers: Array) -> Layers:
        *hidden, (W, bias) = self.drift
        change = self.shapes @ (numbers - 1) if numbers.ndim == 2 else self.shapes * (numbers - 1)
        return [*hidden, (W + change[:-1], bias + change[-1])]


class Measured:
    """`params` as the likelihood has them, and the fit that found them. `m` is q's mean at each slot."""

    def __init__(self, series: Series, params: Params, m: Array) -> None:
        self.pieces: list[Piece] = []
        for k, (_, t, y, slots) in enumerate(series.runs):
            whole = Piece(k, (t - t[0]) * series.pace, y, m[slots])
            read = np.flatnonzero(np.r_[True, ~np.isnan(y[1:]).all(axis=1)])
            cuts = np.flatnonzero(np.diff(whole.t[read]) > FORGETS * series.dt) + 1
            self.pieces += map(whole.rows, np.split(read, cuts))
        self.sample = _sample(self.pieces)
        self.path = np.vstack([piece.path for piece in self.sample])
        self.params = params
        many = series.decoded and len(series.scale) >= MANY_SENSORS
        self.sigma = np.exp(params.log_sigma) if many and series.sigma is None else series.sigma

        d = m.shape[1]
        gains = Family(params.drift, np.vstack(params.drift[-1]), np.ones((d, d) if d < MANY_STATES else d))
        self._adopt(gains, self._fitted(gains))
        if not series.decoded:  # a decoder could undo most changes of shape, and makes them slow to try
            self._choose(gains)

    @functools.cached_property
    def doubting(self) -> Any:
        """The same model on every piece, with doubt of the drift's shape. A long record leaves next to none."""
        # A σ that the data cannot tell from zero may well be as large as its error.
        self.sigma = np.hypot(np.exp(self.params.log_sigma), self.fit.sigma_error)
        freedom = 1 if self.params.decoder else DOUBTS  # a decoder has its own share of the doubt
        family = self._reshaped(freedom if self.sample is self.pieces else 0)
        return self._fitted(family, 0, self.pieces)

    def _choose(self, gains: Family) -> None:
        """Try a freer drift and a simpler one. Then give back the noise that the chosen one has absorbed."""
        free = self._reshaped(1)
        spent = free.ones.size  # training has bent the network to these same readings
        inputs = np.c_[self.path, np.ones(len(self.path))]
        nearest = np.linalg.lstsq(inputs, net(self.params.drift, self.path))[0]
        linear = Family([(nearest[:-1], nearest[-1])], np.eye(len(nearest)), np.ones_like(nearest))
        line = self._fitted(linear) if self.path.shape[1] < MANY_STATES else None
        enough = self.fit.loglik + max(spent - gains.ones.size, 1)
        # A new shape is slow to fit, so it needs a reason: a failed check, or a good first step.
        if self.fit.check.message or self._fitted(free, max_iter=1).loglik > enough:
            trial = self._fitted(free)
            if trial.converged and trial.loglik > enough:
                self._adopt(free, trial)
        if line and line.converged and line.loglik - nearest.size > self.fit.loglik - spent:
            self._adopt(linear, line)
            spent = nearest.size
        # As a sample's variance is divided by N - 1.
        lift = -np.log1p(-spent / sum(np.isfinite(piece.y).sum() for piece in self.sample))
        log_sigma = self.params.log_sigma + (lift / 2 if self.sigma is None else 0)
        self.params = self.params._replace(log_D=self.params.log_D + lift, log_sigma=log_sigma)

    def _reshaped(self, freedom: float) -> Family:
        """The last layer is free in its main directions: `freedom` times as many as training can bend."""
        drift, d = self.params.drift, self.path.shape[1]
        count = round(freedom * np.clip(min(SHAPES, len(self.path) // 4) // d, 1, 4**d))
        shapes = np.linalg.svd(last_inputs(drift, self.path), full_matrices=False).Vh[:count]
        return Family(drift, shapes.T, np.ones((len(shapes), d)))

    def _adopt(self, family: Family, fit: Any) -> None:
        self.fit = fit
        drift = family.member(fit.params["drift"])
        log_D = np.log(fit.params["L"] ** 2 + 1e-300)
        self.params = self.params._replace(drift=drift, log_D=log_D, log_sigma=np.log(fit.sigma))

    def _fitted(self, family: Family, max_iter: int = 30, pieces: list[Piece] | None = None) -> Any:
        def drift(t: Array, x: Array, p: dict[str, Array]) -> Array:
            return net(family.member(p["drift"]), x)

        _, t, y, path = map(list, zip(*pieces or self.sample))
        decoder = self.params.decoder
        observe = (lambda x, p: net(decoder, x)) if decoder else None
        guess = {"L": np.exp(self.params.log_D / 2) + 1e-9, "drift": family.ones}
        options: Any = {"observe": observe, "sigma": self.sigma, "path": path, "max_iter": max_iter}
        with quietly():
            return sde.fit(
                drift, lambda t, x, p: p["L"], guess, t, y, tolerance=TOLERANCE, progress=False, **options
            )


def last_inputs(layers: Layers, x: Array) -> Array:
    """What a network's last layer reads at each row of x, and a 1 for its bias."""
    return np.c_[np.tanh(net(layers[:-1], x)) if len(layers) > 1 else x, np.ones(len(x))]


def _sample(pieces: list[Piece]) -> list[Piece]:
    """The pieces themselves, or stretches spread evenly over them. The last stretch ends the record."""
    total = sum(len(piece.t) for piece in pieces)
    if total <= STRETCHES * STRETCH:
        return pieces
    parts: list[Piece] = []
    for piece in pieces:
        parts += map(piece.rows, np.array_split(np.arange(len(piece.t)), 1 + len(piece.t) // STRETCH))
    return parts[:: -round(total / STRETCHES / STRETCH)][::-1]
