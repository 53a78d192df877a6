"""Which few terms make a quadratic cost lowest? A beam of laws of each size, grown and pruned in turn."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from course_lib.models.svise.descent import parameters_cost
from course_lib.models.svise.problem import Law, price_of
from course_lib.numerics.validate import Array

BEAM = 10  # laws of each size


class Subset(NamedTuple):
    cost: float
    terms: Law
    mu: Array
    added: list[int]  # the most promising terms to add
    removed: list[int]  # and the places in `terms` of those to remove


class Regression(NamedTuple):
    """Coefficients `start` + δ leave the squares total + 2 slope @ δ + δ @ H @ δ. The noise's level is fitted too."""

    H: Array
    start: Array
    slope: Array
    total: float
    readings: int
    prices: Array

    def scored(self, laws: list[Law]) -> list[Subset]:
        """Laws of one size, with their costs."""
        chosen = np.array(laws, dtype=np.intp)
        rows = self.H[chosen]
        Sigma = np.linalg.inv(np.take_along_axis(rows, chosen[:, None], axis=2))
        # First drop the terms that a law lacks, then refit the rest. About zero, rounding would swamp the squares.
        dropped = np.tile(-self.start, (len(laws), 1))
        np.put_along_axis(dropped, chosen, 0, axis=1)
        slope = self.slope + dropped[:, self.start != 0] @ self.H[self.start != 0]
        own_slope = np.take_along_axis(slope, chosen, axis=1)
        step = -np.einsum("bkj,bj->bk", Sigma, own_slope)
        mu = self.start[chosen] + step
        squares = self.total + np.vecdot(dropped, self.slope + slope) + np.vecdot(step, own_slope)
        level = np.maximum(squares / self.readings, 1e-6)
        costs = self.readings * np.log(level) / 2 + parameters_cost(mu, level[:, None, None] * Sigma)
        costs += price_of(self.prices, chosen)
        # Adding or removing a term changes the squares by its coefficient's square over its variance.
        fresh = np.maximum(self.H.diagonal() - np.einsum("bkj,bkj->bj", rows, Sigma @ rows), 1e-12)
        term, degree = self.prices
        gains = (slope + np.einsum("bk,bkj->bj", step, rows)) ** 2 / fresh / (2 * level[:, None]) - term
        gains -= np.maximum(degree - degree[chosen].max(axis=1, initial=0)[:, None], 0)
        np.put_along_axis(gains, chosen, -np.inf, axis=1)
        losses = mu**2 / np.einsum("bkk->bk", Sigma) / (2 * level[:, None]) - term[chosen]
        added, removed = np.argsort(-gains)[:, :5].tolist(), np.argsort(losses)[:, :5].tolist()
        return list(map(Subset, costs.tolist(), laws, mu, added, removed))


def best_subsets(regression: Regression, kept: Law, seed: Law, most: int) -> list[Subset]:
    """Good laws of each size up to `most` that hold `kept`, cheapest first. Growing and then pruning makes swaps."""
    scale = regression.H.diagonal() ** -0.5
    H = scale * regression.H * scale[:, None] + 1e-11 * np.eye(len(scale))
    regression = regression._replace(H=H, start=regression.start / scale, slope=scale * regression.slope)
    beams: dict[int, list[Subset]] = defaultdict(list)
    seen: set[Law] = set()

    def consider(laws: list[Law]) -> None:
        if new := [law for law in dict.fromkeys(laws) if law not in seen and set(kept) <= set(law)]:
            seen.update(new)
            found = beams[len(new[0])] + [one for one in regression.scored(new) if one.cost < np.inf]
            beams[len(new[0])] = sorted(found, key=lambda one: one.cost)[: BEAM if len(new[0]) <= most else 1]

    consider([kept])
    consider([seed])
    for _ in range(2):
        for size in range(max(most, len(seed)), 0, -1):
            consider([law[:k] + law[k + 1 :] for _, law, _, _, fewer in beams[size] for k in fewer])
        for size in range(most):
            consider([tuple(sorted({*law, j})) for _, law, _, more, _ in beams[size] for j in more])
    found = [one._replace(mu=one.mu * scale[list(one.terms)]) for beam in beams.values() for one in beam]
    return sorted((one for one in found if len(one.terms) <= most), key=lambda one: one.cost)
