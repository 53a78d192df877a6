"""Turn what a user passes into float64 arrays, or raise a ValueError that names the argument.

Every array returned is a C-contiguous copy: inputs are never changed, and kernels meet one array type.
"""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from course_lib.numerics.dates import on_one_calendar, regular

Array = NDArray[np.float64]
Seed = int | np.random.Generator | None


def as_array(name: str, value: ArrayLike, *, missing: bool = False) -> Array:
    """Finite real numbers of any shape. With `missing`, NaN is allowed, and masked entries become NaN."""
    array = as_floats(name, value)
    # The sum of squares is finite only if every entry is, and it is the cheapest way to ask.
    if not math.isfinite(np.vdot(array, array)):
        bad = np.isinf(array) if missing else ~np.isfinite(array)
        if bad.any():
            index = tuple(np.argwhere(bad)[0].tolist())
            where = f"{name}{list(index)}" if index else "it"
            expected = "finite, or NaN where missing" if missing else "finite"
            raise ValueError(f"{name} must be {expected}, but {where} is {array[index]}.")
    return array


def as_floats(name: str, value: ArrayLike) -> Array:
    """Real numbers of any shape, finite or not."""
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value.copy()
    try:
        raw = np.asarray(_unmasked(value))
        if raw.dtype.kind == "O" and hasattr(value, "select_dtypes"):
            for column in value.select_dtypes(["datetime", "datetimetz", "timedelta"]):
                raise TypeError(f"its column {column!r} holds times: try {name}.set_index({column!r})")
        if raw.dtype.kind in "cmM" or value is None:
            raise TypeError(f"got {'None' if value is None else raw.dtype}")
        if raw.dtype.kind == "O" and hasattr(value, "to_numpy"):  # pandas' own NA
            raw = value.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.array(raw, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers ({error}).") from None


def _unmasked(value: Any) -> Any:
    """NaN for each masked entry, in a list of masked arrays too."""
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.nan, value.data)
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {float, int, np.float64}:
        return [_unmasked(part) for part in value]
    return value


def as_scalar(name: str, value: ArrayLike) -> float:
    """One finite number."""
    array = as_array(name, value)
    if array.size != 1:
        raise ValueError(f"{name} must be one number, got shape {array.shape}.")
    return array.item()


def as_positive(name: str, value: ArrayLike, *, or_zero: bool = False) -> float:
    """One number above zero, or with `or_zero` not below it."""
    number = as_scalar(name, value)
    if number < 0 or (number == 0 and not or_zero):
        raise ValueError(f"{name} must be {'zero or ' if or_zero else ''}positive, got {number:g}.")
    return number


def as_count(name: str, value: Any, *, minimum: int = 1, maximum: int | None = None) -> int:
    """A whole number from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number, at least {minimum}; got {value!r}.")
    if maximum is not None and int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {value}.")
    return int(value)


def as_rng(seed: Seed, stream: int | None = None) -> np.random.Generator:
    """Random numbers: the same for the same whole number, fresh for None, or those of a given Generator.

    One seed gives independent numbers to each `stream`.
    """
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    seed = as_count("seed", seed, minimum=0)
    return np.random.default_rng(seed if stream is None else [seed, stream])


def as_vector(name: str, value: ArrayLike, size: int | None = None, *, missing: bool = False) -> Array:
    """A one-dimensional array. A number counts as a vector of one entry, and a table of one column as that."""
    array = as_array(name, value, missing=missing)
    if array.ndim == 0 or (hasattr(value, "columns") and array.shape[1:] == (1,)):
        array = array.reshape(-1)
    if array.ndim != 1 or size not in (None, len(array)):
        raise ValueError(f"{name} must have shape ({'n' if size is None else size},), got {array.shape}.")
    return array


def as_matrix(name: str, value: ArrayLike, shape: tuple[int, int] | None = None) -> Array:
    """A two-dimensional array. A number counts as a 1 x 1 matrix."""
    array = as_array(name, value)
    if array.size == 1 and array.ndim < 2:
        array = array.reshape(1, 1)
    if array.ndim != 2 or shape not in (None, array.shape):
        raise ValueError(f"{name} must be a matrix of shape {shape or '(rows, columns)'}, got {array.shape}.")
    return array


def as_covariance(name: str, value: ArrayLike, size: int) -> Array:
    """A symmetric positive semi-definite matrix. A number stands for that multiple of the identity."""
    array = as_array(name, value)
    matrix = array * np.eye(size) if array.ndim == 0 else as_matrix(name, array, (size, size))
    variances = matrix.diagonal()
    if (variances < 0).any():
        raise ValueError(f"{name} must be a covariance, but it has a negative variance, {variances.min():g}.")
    if np.count_nonzero(matrix) == np.count_nonzero(variances):
        return matrix
    # Judged as correlations, so that the verdict does not depend on the units.
    spread = np.sqrt(np.where(variances > 0, variances, variances.max() * 1e-8 or 1e-300))
    correlation = matrix / spread / spread[:, None]
    if np.abs(correlation - correlation.T).max() > 1e-8:
        raise ValueError(f"{name} must be a covariance, but it is not symmetric.")
    if np.linalg.eigvalsh(correlation)[0] < -1e-8:
        raise ValueError(f"{name} must be a covariance, but it is not positive semi-definite.")
    return (matrix + matrix.T) / 2


def as_series(name: str, value: ArrayLike, width: int | None = None, *, missing: bool = False) -> Array:
    """A (T, width) array with time down the rows. Shape (T,) counts as one column."""
    array = as_array(name, value, missing=missing)
    series = array[:, None] if array.ndim == 1 else array
    if series.ndim != 2 or width not in (None, series.shape[1]):
        raise ValueError(f"{name} must have shape (T, {width or 'N'}), a row per step; got {array.shape}.")
    if series.size == 0:
        raise ValueError(f"{name} is empty: expected at least one time step.")
    return series


def as_steps(name: str, value: ArrayLike, width: int | None = None) -> Array:
    """A series with a row for every step of time, and NaN where missing. Its dates, if any, are honoured."""
    return as_series(name, regular(value, name), width, missing=True)


def as_sequences(name: str, sequences: Sequence[ArrayLike], width: int) -> list[Array]:
    """Each through `as_steps`. A lone sequence is called `name` in errors."""
    if not sequences:
        raise ValueError(f"sequences is empty: pass at least one series {name}.")
    if len(sequences) > 1:
        parts = enumerate(on_one_calendar(sequences, "sequences"))
        return [as_series(f"sequences[{k}]", x, width, missing=True) for k, x in parts]
    x = sequences[0]
    try:
        return [as_steps(name, x, width)]
    except ValueError as error:
        if isinstance(x, list | tuple) and x and np.iterable(x[0]):
            raise ValueError(f"{error} If it is a list of sequences, unpack it: *{name}.") from None
        raise


def as_ordered_times(name: str, value: ArrayLike) -> Array:
    """At least one time, and none earlier than the one before it."""
    t = as_vector(name, value)
    if len(t) == 0:
        raise ValueError(f"{name} is empty: expected at least one time.")
    backwards = np.flatnonzero(t[1:] < t[:-1])
    if len(backwards):
        k = backwards[0]
        raise ValueError(f"{name} must not decrease, but {name}[{k}] = {t[k]:g} is followed by {t[k + 1]:g}.")
    return t


def as_rising_times(name: str, value: ArrayLike, size: int | None = None) -> Array:
    """The times of a path: at least two, and no repeats."""
    t = as_vector(name, value, size)
    if len(t) < 2 or (np.diff(t) <= 0).any():
        raise ValueError(f"{name} must hold at least two times, each later than the last.")
    return t


def as_readings(y: ArrayLike, t: Array, width: int | None = None) -> Array:
    """y with a row for each time. NaN is missing."""
    rows = as_series("y", y, width, missing=True)
    if len(rows) != len(t):
        raise ValueError(f"y must have one row for each of the {len(t)} times in t, got {len(rows)}.")
    return rows


def as_noise(sigma: ArrayLike, columns: int) -> Array:
    """Standard deviations for the columns of y."""
    values = as_vector("sigma", sigma)
    if len(values) not in (1, columns) or (values <= 0).any():
        raise ValueError(f"sigma must be one positive number, or one for each of the {columns} columns of y.")
    return values
