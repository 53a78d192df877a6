"""Coordinates θ for the models near a given one, in which a step of 1 is roughly a standard error.

Each of EM's three regressions, y = W u + N(0, C), gets W = W₀ + U X Z and C = U L Lᵀ Uᵀ, and θ lists the
entries of X and of the triangle L. The columns of U span the noise that the first guess allowed, so its zero
variances stay zero. U and Z absorb the units. A variance that is best at zero is an ordinary summit in L.

A change of the state's basis alters nothing but the meaning of a fixed prior. With few sequences, a search
would in the end use it to fit the first readings exactly, at an infinite likelihood. `hold_basis` forbids it.
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.models.kalman.model import Model, Problem, Roots, as_roots
from course_lib.models.kalman.passes import backward, forward
from course_lib.models.kalman.score import score
from course_lib.numerics.small_matrices import roots_of
from course_lib.numerics.validate import Array

NOISE_OF = {"A": "Q", "B": "R", "m0": "P0"}
SPECK = 1e-8  # of a standard error, left in a variance so that it is not mistaken for an exact zero
SHARPEST = 1e17  # a reading predicted this many times better than by the last one has lost its variance


class _Block(NamedTuple):
    name: str
    U: Array
    Z: Any  # None for a covariance
    entries: Any  # the rows and columns of X or L that θ holds
    place: slice  # where it holds them


class Chart:
    def __init__(self, problem: Problem, model: Model, hold_basis: bool) -> None:
        self.problem = problem
        self.centre = model
        self.roots = as_roots(model, len(problem.series[0]))
        self.weights = bool(problem.learn & {"A", "B"})
        self.here = score(self.roots, problem.series, self.weights)
        self.ceiling = SHARPEST / np.array([_roughness(x) for x in np.concatenate(problem.series).T])
        self.collapsed = bool((self.here.precisions["R"].diagonal() > self.ceiling / 10).any())
        self.blocks: list[_Block] = []
        origin: list[float] = []
        Z = self._state_units() if self.weights else None
        for weight, noise in NOISE_OF.items():
            if not problem.learn & {weight, noise}:
                continue
            U, spreads = self._noise_units(noise)
            if noise in problem.learn:
                free = np.eye(len(spreads)) if noise in problem.diagonal else np.tri(len(spreads))
                origin += self._add(noise, U, None, np.diag(spreads), free)
            if weight in problem.learn:
                U = U if U.size else _whitener(self.here.precisions[noise])  # no noise pins nothing down
                right: Any = np.eye(1) if weight == "m0" else Z
                origin += self._add(weight, U, right, np.zeros((U.shape[1], len(right))), True)
        self.origin = np.array(origin)
        self.projector = np.eye(len(origin))
        hold_basis &= "P0" not in problem.learn and model.A.ndim == model.Q.ndim == 2
        if hold_basis and Z is not None and len(problem.series) <= len(Z):
            turns = self._changes_of_basis(Z)
            self.projector -= turns @ turns.T

    def model(self, theta: Array) -> Model:
        changes = {}
        for block in self.blocks:
            part = self._part(block, theta)
            changes[block.name] = part if block.Z is not None else part @ part.T + SPECK * block.U @ block.U.T
        return self.centre._replace(**changes)

    def cost(self, theta: Array) -> tuple[float, Array]:
        """−log p and its gradient. The cost is infinite where the filter fails or a reading loses its density."""
        parts = {block.name: self._part(block, theta) for block in self.blocks}
        A, B, Q, R, m0, P0 = map(parts.get, Model._fields, self.roots)
        roots = Roots(A if A.ndim == 3 else A[None], B, Q if Q.ndim == 3 else Q[None], R, m0, P0)
        gradient = np.zeros(len(theta))
        try:
            known = theta.tobytes() == self.origin.tobytes()
            there = self.here if known else score(roots, self.problem.series, self.weights)
        except ValueError:
            return np.inf, gradient
        for name, U, Z, entries, place in self.blocks:
            slope = U.T @ getattr(there.slopes, name).reshape(len(U), -1)
            gradient[place] = -(2 * slope @ parts[name] if Z is None else slope @ Z.T)[entries]
        sound = there.counted == self.here.counted and (there.precisions["R"].diagonal() < self.ceiling).all()
        return (-there.loglik if sound else np.inf), self.projector @ gradient

    def _part(self, block: _Block, theta: Array) -> Array:
        """The weights, or a square root of the covariance."""
        name, U, Z, entries, place = block
        X = np.zeros((U.shape[1], len(U if Z is None else Z)))
        X[entries] = theta[place]
        if Z is None:
            return U @ X
        old = getattr(self.centre, name)
        return old + (U @ X @ Z).reshape(old.shape)

    def _add(self, name: str, U: Array, Z: Any, start: Array, free: Any) -> list[float]:
        entries = np.nonzero(free + 0 * start)
        first = self.blocks[-1].place.stop if self.blocks else 0
        self.blocks.append(_Block(name, U, Z, entries, slice(first, first + len(entries[0]))))
        return list(start[entries])

    def _noise_units(self, name: str) -> tuple[Array, Array]:
        """U, and the noise's standard deviation along each of its columns, the largest first."""
        C = getattr(self.centre, name)
        precision = self.here.precisions[name]
        G = roots_of(getattr(self.problem.guess, name)[None])[0][0]
        G = G[:, G.any(axis=0)]
        if G.size == 0:
            return G, np.zeros(0)
        felt = G.T @ precision @ G
        if name in self.problem.diagonal or len(felt) == 1:
            U = G / np.sqrt(np.where(felt.diagonal() > 0, felt.diagonal(), 1.0))
            rows = np.abs(U).argmax(axis=0)
            return U, np.sqrt(C[rows, rows]) / np.abs(U).max(axis=0)
        U = G @ _whitener(felt)
        sizes = np.linalg.norm(U, axis=1).clip(1e-300)
        back = np.linalg.pinv(U / sizes[:, None]) / sizes
        variances, axes = np.linalg.eigh(back @ C @ back.T)
        return U @ axes[:, ::-1], np.sqrt(variances[::-1].clip(0))

    def _changes_of_basis(self, Z: Array) -> Array:
        """Orthonormal directions in θ that change A, B and Q as s → (I + G) s would, for some small G."""
        A, B, Q = self.centre[:3]
        back = np.linalg.inv(Z)
        sensors = np.linalg.norm(B @ back, axis=1, keepdims=True) + 1e-300
        noise = np.linalg.norm(Z @ Q @ Z.T) + 1e-300

        def unit_free(dA: Array, dB: Array, dQ: Array) -> Array:
            return np.concatenate([Z @ dA @ back, dB @ back / sensors, Z @ dQ @ Z.T / noise], axis=None)

        Gs = [np.outer(column, row) for column in back.T for row in Z]
        wanted = np.transpose([unit_free(G @ A - A @ G, -B @ G, G @ Q + Q @ G.T) for G in Gs])
        ends = [
            [unit_free(*self.model(self.origin + h)[:3]) for h in sign * self.projector] for sign in (1, -1)
        ]
        slopes = (np.array(ends[0]) - ends[1]).T / 2
        moves = np.linalg.lstsq(slopes, wanted, rcond=1e-9)[0]
        _, misses, mixtures = np.linalg.svd(wanted - slopes @ moves, full_matrices=False)
        turns, sizes, _ = np.linalg.svd(moves @ mixtures[misses < 1e-6].T, full_matrices=False)
        return turns[:, sizes > 1e-6]

    def _state_units(self) -> Array:
        """Z, which gives the smoothed states a mean square of one in every direction."""
        beliefs = [backward(forward(self.roots, x, smoothing=True), lags=False) for x in self.problem.series]
        squares = np.sum([m.T @ m + P.sum(axis=0) for m, P, _ in beliefs], axis=0)
        return _whitener(squares / sum(map(len, self.problem.series))).T


def _roughness(x: Array) -> float:
    steps = np.diff(x[~np.isnan(x)])
    return float(steps @ steps) / max(len(steps), 1) + 1e-280


def _whitener(M: Array) -> Array:
    """U with Uᵀ M U = I, as far as M is not singular."""
    sizes = np.sqrt(np.where(M.diagonal() > 0, M.diagonal(), 1.0))
    values, axes = np.linalg.eigh(M / np.outer(sizes, sizes))
    return axes / np.sqrt(np.where(values > 1e-13, values, 1.0)) / sizes[:, None]
