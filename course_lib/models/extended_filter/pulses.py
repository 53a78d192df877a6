"""Where a force jumps or bends sharply with time. Steps that end around each such place cannot miss a pulse."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from course_lib.models import ode
from course_lib.numerics.clock import subdivide
from course_lib.numerics.validate import Array

Field = Callable[[Any, Array], Any]
NUMBERS = 2**18  # in all the probes of a field, unless that gives a gap under 8 of them


@np.errstate(all="ignore")
def turns(fields: Iterable[Field], t: Array, x: Array, size: Array) -> Array:
    """The times between t that enclose each jump and sharp bend of a field(t, x), at a state near x."""
    x = x + 0.0137 * size  # at x itself, a term may vanish
    if not (timed := [field for field in fields if reads_time(field, x)]) or len(t := np.unique(t)) < 2:
        return t[:0]
    pieces = max(len(t) // 4, 16)
    cuts = subdivide(t, np.ptp(t) / pieces, pieces)[0]  # a long gap gets its share of the probes
    found = [look(field, cuts, x) for field in timed for look in (_probed, _traced)]
    stops = np.setdiff1d(np.concatenate([cuts, *found]), t)
    apart = np.diff(stops, prepend=-np.inf, append=np.inf) > 1e-13 * np.abs(t).max()
    return np.asarray(stops[apart[:-1] | apart[1:]])  # a jump that was found twice needs only its outer pair


def around(switches: Array, t: Array) -> Array:
    """Times just clear of these, so that rounding cannot put a step's end on the wrong side."""
    margin = 64 * np.spacing(np.abs(t).max())
    return np.union1d(switches - margin, switches + margin)


def _traced(field: Field, t: Array, x: Array) -> Array:
    """The jumps that `ode.solve` would find, however brief the pulse between them."""
    switches = ode.switches([lambda now, y: field(np.array([now], object), y)], x[None], t)
    if len(switches) < 2:
        return t[:0]
    values = _columns(field, np.r_[switches, t], x)
    jumps = np.abs(np.diff(values[:, : len(switches)])) > 1e-6 * np.ptp(values, axis=1, keepdims=True)
    left = switches[:-1][jumps.any(axis=0) & (np.diff(switches) <= 4 * np.spacing(np.abs(t).max()))]
    return around(left, t)


def _probed(field: Field, t: Array, x: Array) -> Array:
    """The jumps and sharp bends that show at many times in each gap, whatever code is behind them."""
    each = max(NUMBERS // (len(t) * len(x)), 8)
    probes = np.r_[(t[:-1, None] + np.diff(t)[:, None] * (np.arange(each) / each)).ravel(), t[-1]]
    spacing, values, found = np.diff(probes), _columns(field, probes, x), [t[:0]]
    for column in np.flatnonzero(np.ptp(values, axis=1) > 0).tolist():
        slope = np.diff(values[column]) / spacing
        bend = np.abs(np.diff(slope, prepend=slope[0])).reshape(-1, each)  # at each probe but the last
        rounding = 1e-13 * np.abs(values[column]).max() / spacing.reshape(-1, each)
        # What bends about as much all through a gap, as a wave does, cannot hide between a step's stages.
        sharp = np.r_[(bend > 4 * bend.mean(axis=1, keepdims=True) + rounding).ravel(), True]
        sharp[0] = True
        k = np.flatnonzero(sharp[:-1] & sharp[1:] & _steep(slope))
        sharp[k] = sharp[k + 1] = sharp[::each] = False
        found += [probes[1:][sharp[1:] != sharp[:-1]], _jumps(field, x, column, probes[k], probes[k + 1])]
    return np.concatenate(found)


def _steep(slope: Array) -> Any:
    """Where the slope is far above those on one side, as at a jump."""
    size = np.pad(np.abs(slope), 2, constant_values=np.inf)
    beside = np.maximum(size[1:], size[:-1])
    return size[2:-2] > 4 * np.minimum(beside[:-3], beside[3:])


def _jumps(field: Field, x: Array, column: int, left: Array, right: Array) -> Array:
    """Times just outside the steepest place of each interval. A step that spans a jump would make a fit rough."""
    each = np.arange(len(left))
    for _ in range(10 * bool(len(each))):
        times = np.linspace(left, right, 11, axis=1)
        values = _columns(field, times.ravel(), x)[column].reshape(times.shape)
        k = np.abs(np.diff(values)).argmax(axis=1)
        left, right = times[each, k], times[each, k + 1]
    margin = right - left + 64 * np.spacing(np.abs(right))
    return np.r_[left - margin, right + margin]


def _columns(field: Field, t: Array, x: Array) -> Array:
    """Each entry of the field as a row over the times; none if it gives one value for all."""
    values = np.asarray(field(t, np.tile(x, (len(t), 1))), float)
    return values.reshape(len(t), -1).T if values.shape[:1] == t.shape else np.empty((0, len(t)))


def reads_time(field: Field, x: Array) -> bool:
    try:
        field(_NoTime(), np.tile(x, (len(x) + 2, 1)))
    except Exception:  # if the field itself is at fault, a plain call will say so
        return True
    return False


class _NoTime:
    """Any use of it is an error, so a field that accepts it does not depend on the time."""

    def __bool__(self) -> bool:
        raise TypeError

    def __eq__(self, other: object) -> bool:
        raise TypeError
