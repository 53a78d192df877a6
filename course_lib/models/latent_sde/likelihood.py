"""Measure a trained latent SDE by lesson 12's likelihood. Units are the networks'.

The bound's gap grows with D, so the bound makes D too small, and the drift with it. The filter fits D, σ and a gain
matrix on the network's drift. Akaike's criterion, a nat for each parameter, may then prefer a linear drift, or a
new shape for the network's last layer.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from course_lib.models import extended_filter, sde
from course_lib.models.latent_sde.windows import Series
from course_lib.models.latent_sde_costs import Params
from course_lib.models.linear_sde import Moments
from course_lib.models.sde import learning
from course_lib.numerics import networks
from course_lib.numerics.networks import Layers
from course_lib.numerics.results import quietly
from course_lib.numerics.validate import Array

FORGETS = 100  # slots without a reading, after which the filter starts afresh
STRETCHES, STRETCH = 8, 500  # a record of more readings than these hold is measured on such a sample
SHAPES = 48  # ways in which the drift may be wrong, over all its coordinates
MANY_STATES, MANY_SENSORS = 5, 20  # from which the gain is diagonal, and σ is the bound's

Family = Callable[[Array], Layers]  # from the numbers that the likelihood fits, to a drift


class Piece(NamedTuple):
    """Part of a run, with the encoder's path. Time counts from the run's start."""

    run: int
    t: Array
    y: Array
    path: Array

    def rows(self, rows: Any) -> "Piece":
        return Piece(self.run, self.t[rows], self.y[rows], self.path[rows])


class Measured:
    """`params` as the likelihood has them, and the state under those. `m` is q's mean at each slot."""

    def __init__(self, series: Series, params: Params, m: Array) -> None:
        self.pieces = _pieces(series, m)
        self.sample = _sample(self.pieces)
        self.decoder = functools.partial(networks.apply, params.decoder) if series.decoded else None
        d = m.shape[1]
        many = series.decoded and len(series.scale) >= MANY_SENSORS
        self.sigma = np.exp(params.log_sigma) if many and series.sigma is None else series.sigma

        *hidden, last = params.drift

        def gained(gain: Array) -> Layers:
            W, bias = (part @ gain if gain.ndim == 2 else part * gain for part in last)
            return [*hidden, (W, bias)]

        self.params = params
        self.path = np.vstack([piece.path for piece in self.sample])
        self._adopt(gained, self._fitted(gained, np.eye(d) if d < MANY_STATES else np.ones(d)))
        if not self.decoder:  # which could undo most changes of shape, and makes them slow to try
            self._choose()
        # For the bands: a σ that the data cannot tell from zero may well be as large as its error.
        self.sigma = np.maximum(np.exp(self.params.log_sigma), self.fit.sigma_error)
        self.end = self.fit.forecast(self.sample[-1].t[-1:], len(self.sample) - 1).mean[0]

    def beliefs(self, run: int, at: Array, smoothing: bool) -> Moments:
        """The state at each time, from the last piece of the run that starts by then."""
        own = [k for k, piece in enumerate(self.pieces) if piece.run == run]
        which = np.maximum(np.searchsorted([self.pieces[k].t[0] for k in own], at, "right") - 1, 0)
        d = len(self.end)
        found = Moments(np.empty((len(at), d)), np.empty((len(at), d, d)))
        for k in np.unique(which):
            found.means[which == k], found.covs[which == k] = self._within(own[k], at[which == k], smoothing)
        return found

    def _within(self, k: int, at: Array, smoothing: bool) -> Moments:
        if self.sample is self.pieces:
            return (self._doubting.state if smoothing else self._doubting.forecast)(at, k)
        # So long a record leaves little doubt of the drift.
        _, t, y, path = self.pieces[k]
        params = self.params
        L = np.exp(params.log_D / 2)
        R = np.diag(np.asarray(self.sigma) ** 2)
        system = extended_filter.System(
            lambda t, x: networks.apply(params.drift, x), lambda t, x: L, R, self.decoder
        )
        found = extended_filter.track(system, path[0], 1.0, t, y, at=at, path=path)
        return found.smoothed if smoothing else found.filtered

    def _choose(self) -> None:
        """Try a simpler drift and a freer one. Then give back the noise that the chosen one has absorbed."""
        d = self.path.shape[1]
        reshaped, unchanged = self._shapes()
        spent = unchanged.size  # training has bent the network to these same readings
        inputs = np.c_[self.path, np.ones(len(self.path))]
        nearest = np.linalg.lstsq(inputs, networks.apply(self.params.drift, self.path))[0]
        line = self._fitted(_linear, nearest) if d < MANY_STATES else None
        enough = self.fit.loglik + max(spent - self.fit.params["drift"].size, 1)
        # A new shape is slow to fit, so it needs a reason: a failed check, or a good first step.
        if self.fit.check.message or self._fitted(reshaped, unchanged, max_iter=1).loglik > enough:
            trial = self._fitted(reshaped, unchanged)
            if trial.converged and trial.loglik > enough:
                self._adopt(reshaped, trial)
        if line and line.converged and line.loglik - nearest.size > self.fit.loglik - spent:
            self._adopt(_linear, line)
            spent = nearest.size
        # As a sample's variance is divided by N - 1.
        lift = -np.log1p(-spent / sum(np.isfinite(piece.y).sum() for piece in self.sample))
        log_sigma = self.params.log_sigma + (lift / 2 if self.sigma is None else 0)
        self.params = self.params._replace(log_D=self.params.log_D + lift, log_sigma=log_sigma)

    def _shapes(self) -> tuple[Family, Array]:
        """The drift with its last layer free in the main directions, and the numbers that leave it as it is."""
        *hidden, (W, bias) = self.params.drift
        units = np.tanh(networks.apply(hidden, self.path))
        d = len(bias)
        count = np.clip(min(SHAPES, len(units) // 4) // d, 1, 4**d)  # about as many as training can bend
        shapes = np.linalg.svd(np.c_[units, np.ones(len(units))], full_matrices=False).Vh[:count].T

        def reshaped(numbers: Array) -> Layers:
            change = shapes @ (numbers - 1)
            return [*hidden, (W + change[:-1], bias + change[-1])]

        return reshaped, np.ones((shapes.shape[1], d))

    @functools.cached_property
    def _doubting(self) -> learning.Fit:
        """The same model, with the doubt of a network's shape to widen the bands."""
        if self.decoder or len(self.params.drift) == 1:
            return self.fit
        return self._fitted(*self._shapes(), max_iter=0)

    def _adopt(self, family: Family, fit: learning.Fit) -> None:
        self.fit = fit
        self.params = self.params._replace(
            drift=family(fit.params["drift"]),
            log_D=np.log(fit.params["L"] ** 2 + 1e-300),
            log_sigma=np.log(fit.sigma),
        )

    def _fitted(self, family: Family, numbers: Array, max_iter: int = 30) -> learning.Fit:
        _, t, y, path = map(list, zip(*self.sample))
        decoder = self.decoder
        observe = None if decoder is None else lambda x, p: decoder(x)
        guess = {"L": np.exp(self.params.log_D / 2) + 1e-9, "drift": numbers}
        with quietly():
            return sde.fit(
                lambda t, x, p: networks.apply(family(p["drift"]), x), lambda t, x, p: p["L"], guess, t, y,
                observe=observe, sigma=self.sigma, path=path, max_iter=max_iter, progress=False,
            )  # fmt: skip


def _linear(numbers: Array) -> Layers:
    return [(numbers[:-1], numbers[-1])]


def _pieces(series: Series, m: Array) -> list[Piece]:
    pieces: list[Piece] = []
    for k, (_, t, y, slots) in enumerate(series.runs):
        whole = Piece(k, (t - t[0]) * series.pace, y, m[np.round(slots).astype(int)])
        read = np.flatnonzero(np.r_[True, ~np.isnan(y[1:]).all(axis=1)])
        pieces += map(
            whole.rows, np.split(read, np.flatnonzero(np.diff(t[read]) > FORGETS * series.step) + 1)
        )
    return pieces


def _sample(pieces: list[Piece]) -> list[Piece]:
    """The pieces themselves, or stretches spread evenly over them. The last stretch ends the record."""
    total = sum(len(piece.t) for piece in pieces)
    if total <= STRETCHES * STRETCH:
        return pieces
    parts = [
        piece.rows(rows)
        for piece in pieces
        for rows in np.array_split(np.arange(len(piece.t)), 1 + len(piece.t) // STRETCH)
    ]
    return parts[:: -round(total / STRETCHES / STRETCH)][::-1]
