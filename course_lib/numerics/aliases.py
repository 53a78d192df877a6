"""Readings that are seldom adjacent leave twin summits: at every other step, a root and its negative look alike."""

import numpy as np

from course_lib.numerics.validate import Array

DECISIVE = 3.0  # nats, odds of 20 to 1, by which a summit must beat its twin
ALIASED = (
    "Too few readings are adjacent to decide the dynamics: another sign or period fits about as well. "
    "Add adjacent readings, or take a longer step."
)


def sparse_gaps(series: list[Array]) -> Array:
    """The steps from each reading to the next, or none if most readings are adjacent."""
    gaps = np.concatenate([np.diff(np.flatnonzero(~np.isnan(np.c_[x]).all(axis=1))) for x in series])
    return gaps if 2 * np.count_nonzero(gaps > 1) > len(gaps) else gaps[:0]
