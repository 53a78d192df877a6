"""Measure a trained latent SDE by lesson 12's likelihood. Units are the networks'.

The bound's gap grows with D, so the bound makes D too small, and the drift with it. The filter keeps the shape
that the network found, and fits D, σ and a gain matrix on the drift.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from course_lib.models import extended_filter, sde
from course_lib.models.latent_sde.windows import Series
from course_lib.models.latent_sde_costs import Params
from course_lib.models.linear_sde import Moments
from course_lib.models.sde import learning
from course_lib.numerics import networks
from course_lib.numerics.results import quietly
from course_lib.numerics.validate import Array

FORGETS = 100  # slots without a reading, after which the filter starts afresh
STRETCHES, STRETCH = 8, 500  # a record of more readings than these hold is measured on such a sample
SHAPES = 48  # ways in which the drift may be wrong, over all its coordinates
MANY_STATES, MANY_SENSORS = 5, 20  # from which the gain is diagonal, and σ is the bound's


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

        def matrix(gain: Array) -> Array:
            return gain if gain.ndim == 2 else np.diag(gain)

        self.fit = self._fitted(
            lambda t, x, p: networks.apply(params.drift, x) @ matrix(p["gain"]),
            {"L": np.exp(params.log_D / 2), "gain": np.eye(d) if d < MANY_STATES else np.ones(d)},
        )
        # For the bands: a σ that the data cannot tell from zero may well be as large as its error.
        self.sigma = np.maximum(self.fit.sigma, self.fit.sigma_error)
        *hidden, last = params.drift
        self.params = params._replace(
            drift=[*hidden, tuple(part @ matrix(self.fit.params["gain"]) for part in last)],
            log_D=np.log(self.fit.params["L"] ** 2 + 1e-300),
            log_sigma=np.log(self.fit.sigma),
        )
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
        R = np.diag(self.sigma**2)
        system = extended_filter.System(
            lambda t, x: networks.apply(params.drift, x), lambda t, x: L, R, self.decoder
        )
        found = extended_filter.track(system, path[0], 1.0, t, y, at=at, path=path)
        return found.smoothed if smoothing else found.filtered

    @functools.cached_property
    def _doubting(self) -> learning.Fit:
        """The same model with its last layer free in the main directions, whose doubt then widens the bands."""
        if self.decoder:  # it could undo most such changes, and they are slow to try
            return self.fit
        *hidden, (W, bias) = self.params.drift
        units = np.tanh(networks.apply(hidden, np.vstack([piece.path for piece in self.sample])))
        d = len(bias)
        count = np.clip(min(SHAPES, len(units) // 4) // d, 1, 4**d)  # about as many as training can bend
        shapes = np.linalg.svd(np.c_[units, np.ones(len(units))], full_matrices=False).Vh[:count].T

        def drift(t: Array, x: Array, p: Any) -> Any:
            change = shapes @ (p["shape"] - 1)
            return networks.apply([*hidden, (W + change[:-1], bias + change[-1])], x)

        guess = {"L": np.exp(self.params.log_D / 2) + 1e-9, "shape": np.ones((shapes.shape[1], d))}
        return self._fitted(drift, guess, max_iter=0)

    def _fitted(self, drift: Any, guess: dict[str, Array], max_iter: int = 30) -> learning.Fit:
        _, t, y, path = map(list, zip(*self.sample))
        observe = self.decoder and (lambda x, p: self.decoder(x))
        with quietly():
            return sde.fit(
                drift, lambda t, x, p: p["L"], guess, t, y,
                observe=observe, sigma=self.sigma, path=path, max_iter=max_iter, progress=False,
            )  # fmt: skip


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
