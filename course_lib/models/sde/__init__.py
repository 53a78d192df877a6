"""Brownian motion, stochastic sums, and sampled paths of the Itô equation dx = f dt + L dβ (lesson 11).

`fit` and the main functions of lesson 12 can be reached from here too. Lesson 11 builds the textbook form of
`simulate`, and lesson 12 that of `fit`.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.extended_filter import extended_filter as extended_filter
from course_lib.models.linear_sde import Model as Model
from course_lib.models.linear_sde import as_times
from course_lib.models.linear_sde import discretise as discretise
from course_lib.models.linear_sde import filter as filter
from course_lib.models.linear_sde import matern as matern
from course_lib.models.linear_sde import moments as moments
from course_lib.models.linear_sde import smooth as smooth
from course_lib.models.ornstein_uhlenbeck import fit_ou as fit_ou
from course_lib.models.sde.learning import fit as fit
from course_lib.models.sde.stepping import Field as Field
from course_lib.models.sde.stepping import walk
from course_lib.numerics.jit import kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import Array, Seed, as_array, as_count, as_rng, as_scalar

_BLOCK = 2**16  # random numbers drawn at a time: few calls, and they stay in the processor's cache
_SCRATCH = 32  # copies of the state that a step may hold


def simulate(
    drift: Field,
    diffusion: Field,
    x0: ArrayLike,
    t: ArrayLike,
    n_paths: int = 1,
    seed: Seed = 0,
    *,
    method: str = "euler",
    matrix: bool = False,
    substeps: int | None = None,
    noise: ArrayLike | None = None,
    x0_per_path: bool = False,
) -> Array:
    """Paths of dx = drift(t, x) dt + diffusion(t, x) dβ from x0, of shape (len(t), n_paths, *x0.shape).

    Both functions get all paths at once, as x of shape (n_paths, *x0.shape). Each entry of x has its own
    Brownian motion, which `diffusion` scales. With `matrix`, x0 has shape (n,), and `diffusion` returns
    L of shape (n, m) or (n_paths, n, m), which mixes m Brownian motions.

    The steps choose their own length, however far apart the times are. Given `substeps` (equal steps from each
    time to the next) or `noise` (the increments Δβ, one row a step), they are exactly those of `method`:
    "euler" (strong order 1/2) or "milstein" (strong order 1, if each L_i depends on x_i alone).
    With `x0_per_path`, x0 has a first axis of length n_paths.
    """
    t, x0 = as_times(t), as_array("x0", x0)
    n_paths, each = as_count("n_paths", n_paths), 1 if substeps is None else as_count("substeps", substeps)
    if method not in ("euler", "milstein"):
        raise ValueError(f'method must be "euler" or "milstein", got {method!r}.')
    if matrix and method == "milstein":
        raise ValueError('method must be "euler" with matrix=True: Milstein would need the Lévy areas.')
    if x0_per_path and x0.shape[:1] != (n_paths,):
        raise ValueError(f"x0 must have a row for each of the {n_paths} paths, got shape {x0.shape}.")
    shape = x0.shape if x0_per_path else (n_paths, *x0.shape)
    if 0 in shape:
        raise ValueError("x0 is empty: expected at least one number.")
    _require_room(len(t), shape, each)

    paths = np.empty((len(t), *shape))
    paths[0] = x0
    fine = np.r_[(t[:-1, None] + np.diff(t)[:, None] * np.arange(each) / each).ravel(), t[-1]]
    with np.errstate(all="ignore"):  # an overflow is reported by `walk`, with its time
        noise_shape = _noise_shape(drift, diffusion, t[0], paths[0], matrix)
        if noise is not None and np.shape(noise) != (wanted := (len(fine) - 1, *noise_shape)):
            raise ValueError(f"noise must hold a Δβ for each step and path, {wanted}; got {np.shape(noise)}.")
        dbetas = _draw(np.diff(fine), noise_shape, seed) if noise is None else as_array("noise", noise)
        bridge = as_rng(seed, stream=12) if substeps is None and noise is None else None
        states = walk(drift, diffusion, paths[0], fine, dbetas, bridge, matrix, method == "milstein")
        for k, x in enumerate(islice(states, each - 1, None, each), 1):
            paths[k] = x
    return paths


def brownian(t: ArrayLike, n_paths: int = 1, seed: Seed = 0, *, shape: tuple[int, ...] = ()) -> Array:
    """Standard Brownian motion from β(t[0]) = 0, of shape (len(t), n_paths, *shape). Exact on any grid.

    It is the very noise that `simulate` uses for the same times, number of paths and seed.
    """
    t = as_times(t)
    shape = (as_count("n_paths", n_paths), *(as_count("shape", size) for size in np.ravel(shape)))
    _require_room(len(t), shape)
    beta = np.zeros((len(t), *shape))
    for k, dbeta in enumerate(_draw(np.diff(t), shape, seed)):
        beta[k + 1] = dbeta
    return np.cumsum(beta, axis=0, out=beta)


def stochastic_sum(values: ArrayLike, beta: ArrayLike, point: float = 0.0, stride: int = 1) -> Array:
    """The running sum of g Δβ from 0, with g taken a fraction `point` of the way through each step.

    0 is Itô's choice and 1/2 is Stratonovich's. `values` holds g and `beta` holds β, at the same times,
    down the rows. A step spans `stride` rows, and g is interpolated between rows.
    """
    g, beta = as_array("values", values), as_array("beta", beta)
    point, stride = as_scalar("point", point), as_count("stride", stride)
    if g.shape != beta.shape or g.ndim == 0 or len(g) == 0:
        raise ValueError(f"values and beta must share a shape (T, ...), got {g.shape} and {beta.shape}.")
    if not 0 <= point <= 1:
        raise ValueError(f"point must lie between 0 (the left end) and 1 (the right end), got {point:g}.")
    if (len(g) - 1) % stride:
        raise ValueError(f"stride must divide the {len(g) - 1} intervals of beta, got {stride}.")
    row = min(int(point * stride), stride - 1)
    weight = point * stride - row
    inside = (1 - weight) * g[row:-1:stride] + weight * g[row + 1 :: stride]
    terms = inside * np.diff(beta[::stride], axis=0)
    return np.concatenate([np.zeros_like(g[:1]), np.cumsum(terms, axis=0)])


def _require_room(n_times: int, shape: tuple[int, ...], substeps: int = 1) -> None:
    floats = (n_times + _SCRATCH) * math.prod(shape) + 8 * n_times * substeps
    require_memory(floats, f"n_paths = {shape[0]:,} at {n_times:,} times", "Ask for fewer paths or times.")


def _noise_shape(drift: Field, diffusion: Field, t: float, x: Array, matrix: bool) -> tuple[int, ...]:
    """The shape of one Δβ, once the drift and the diffusion are seen to suit this state."""
    for name, field in (("drift", drift), ("diffusion", diffusion)):
        if not callable(field):
            raise ValueError(f"{name} must be a function of (t, x), like `lambda t, x: 0.5`; got {field!r}.")
        value = np.asarray(field(t, x.copy()))
        if value.dtype.kind not in "fiub":
            raise ValueError(f"{name} must return real numbers, got {value!r:.60}.")
        fits = value.ndim <= x.ndim and all(a in (1, b) for a, b in zip(value.shape[::-1], x.shape[::-1]))
        if not (fits or (matrix and name == "diffusion")):
            advice = " For a matrix L, pass matrix=True." if name == "diffusion" else ""
            raise ValueError(f"{name} must return the shape of x, {x.shape}; got {value.shape}.{advice}")
    if not matrix:
        return x.shape
    if x.ndim != 2 or value.shape[:-1] not in (x.shape, x.shape[1:]):
        raise ValueError(
            "With matrix=True, x0 must have shape (n,), and diffusion must return (n, m) or (n_paths, n, m); "
            f"got {x.shape[1:]} and {value.shape}."
        )
    return (len(x), value.shape[-1])


def _draw(dts: Array, shape: tuple[int, ...], seed: Seed) -> Iterator[Array]:
    """One Δβ ~ N(0, Δt) for each step, so its standard deviation is √Δt."""
    rng = as_rng(seed, stream=11)  # apart from default_rng(seed), which may draw the readings' noise
    size = math.prod(shape)
    rows = max(1, _BLOCK // size)
    for start in range(0, len(dts), rows):
        yield from _normal_rows(rng, np.sqrt(dts[start : start + rows]), size).reshape(-1, *shape)


@kernel
def _normal_rows(rng: np.random.Generator, stds: Array, size: int) -> Array:
    """NumPy's own numbers, which come sooner when compiled."""
    rows = np.empty((len(stds), size))
    for k in range(len(stds)):
        for i in range(size):
            rows[k, i] = stds[k] * rng.standard_normal()
    return rows
