"""State estimation with unknown equations, after Course and Nair (Nature, 2023).

dx = θ ξ(x) dt + √D dβ is seen as y_n = B x(t_n) + N(0, σ²). A fit finds the path, the noises and a sparse θ.
Lesson 14 builds the paper's bound and a Gauss-Newton fit in its cells. Here `start` smooths the readings,
`descent` fits one law, `search` compares laws, and `result` measures the best by the likelihood of `sde.fit`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.dictionary import Dictionary, polynomials
from course_lib.models.svise import problem, record, start
from course_lib.models.svise.result import Fit, Measured
from course_lib.models.svise.search import Search
from course_lib.numerics.labels import by_name, columns_of, each_by_name
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded
from course_lib.numerics.validate import as_count, as_noise, as_positive

__all__ = ["Fit", "fit", "train"]

MAX_STATES = 8


def fit(
    t: Any,
    y: Any,
    sigma: ArrayLike | None = None,
    xi: Dictionary | None = None,
    *,
    progress: bool = True,
    **options: Any,
) -> Fit:
    """Find the path and its equations from readings y, (N, sensors), at times t in any order. NaN is missing.

    For several runs, t and y are lists. `sigma` is the standard deviation of the noise, for all sensors or for
    each; without it, it is learned. `xi` holds the candidate terms: by default the monomials up to degree 3.
    The options are those of `train`: B, order, u, known, keep, price, max_gap, intervals and max_steps.
    """
    return concluded(final(reported(train(t, y, sigma, xi, **options), "Fitting equations", show=progress)))


def train(
    t: Any,
    y: Any,
    sigma: ArrayLike | None = None,
    xi: Dictionary | None = None,
    *,
    B: ArrayLike | None = None,
    order: int = 1,
    u: Any = None,
    known: Any = None,
    keep: Any = None,
    price: float = 3.0,
    max_gap: float | None = None,
    intervals: int | None = None,
    max_steps: int = 100,
) -> Iterator[Fit]:
    """`fit`, one state at a time. The last is the result.

    B, (sensors, d), maps the state to the sensors. With `order=2` the sensors see positions alone, and xi's
    symbols name the positions and then their velocities. `u` gives xi's inputs: a function of time, or a row
    for each time. `known` and `keep` list a formula for each unknown equation: the first is part of the law as
    it stands, and the terms of the second are always in the law, with fitted coefficients. Any other term must
    save over `price` nats. After a pause longer than `max_gap` (ten typical spacings) the path starts afresh.
    The grid begins with about `intervals` steps, and is refined as needed. A descent has at most `max_steps`.
    """
    price, order = as_positive("price", price, or_zero=True), as_count("order", order, maximum=2)
    max_steps = as_count("max_steps", max_steps)
    if intervals is not None:
        intervals = as_count("intervals", intervals, maximum=record.MAX_INTERVALS)
    inputs = [symbol.name for symbol in getattr(xi, "inputs", ())]
    readings = record.read(t, y, each_by_name(u, inputs), max_gap)
    direct, columns, B = B is None, columns_of(y), problem.as_sensors(readings, B)
    d = order * B.shape[1]
    if d > MAX_STATES:
        raise ValueError(f"y and B describe a state of {d} coordinates, and the limit is {MAX_STATES}.")
    if xi is None:
        xi = polynomials(list("xyzuvwpq"[:d]), 3)
    if not isinstance(xi, Dictionary) or len(xi.symbols) != d:
        raise ValueError(f"xi must be a Dictionary in {d} symbols, such as dictionary.polynomials makes.")
    names = [symbol.name for symbol in xi.symbols[: len(B)]]
    if direct and set(columns) == set(names):  # each column reads the coordinate of its own name
        B = B[[names.index(column) for column in columns]]
    sigma = None if sigma is None else as_noise(by_name(sigma, columns), len(B))
    rough, curve, sigma = start.sketch(readings, B, sigma, intervals)

    # Far from zero, 1, x and x² look alike, and a law may be shorter in powers of x − c. So we search in both.
    centres = start.origin(curve(rough.grid.times)), np.zeros(d - B.shape[1])
    origin = np.concatenate([*centres, start.origin(rough.grid.forcing[2].T)])
    spellings = dict.fromkeys([xi, xi.about(origin)])
    offers = [problem.candidates(terms, order, known, keep, price) for terms in spellings]
    searches = [Search(*start.pose(rough, curve, sigma, offer), max_steps) for offer in offers]
    return _states(searches, offers[0].xi)


def _states(searches: list[Search], xi: Dictionary) -> Iterator[Fit]:
    for search in searches:
        for point, label in search.run():
            yield Fit(search.problem, point, label).spelt(xi)
    yield Measured(min(searches, key=lambda search: search.best.cost)).spelt(xi)
