"""The picture of a fit's check on itself."""

from typing import Any

import numpy as np

from course_lib.numerics.validate import Array
from course_lib.plots import BAND, BLUE, INK, OBSERVED, Picture, figure


def check_fit(fit: Any) -> Picture:
    """Draw `fit.check`: the standardised one-step errors, in a row of panels for each column of y."""
    check = fit.check
    columns = check.errors.shape[1]
    alt = f"Standardised one-step errors, and their correlation at each lag. {check!r}"
    widths = (5, 2) if check.predicted is None else (3, 2, 2)
    size = 9, 0.6 + 2.1 * columns
    fig, axes = figure(alt, columns, len(widths), size, width_ratios=widths, squeeze=False)
    for j, (left, right, *third) in enumerate(axes):
        z, r = check.errors[:, j], check.correlations[:, j]
        left.axhspan(-2, 2, **BAND)
        left.plot(z, **OBSERVED | {"markersize": 2.5})
        left.set(title=f"Size {check.size[j]:.2f}, which should be 1", ylabel="error / its sd")
        chance = 2 / np.sqrt(max(np.isfinite(z).sum(), 1))
        right.axhspan(-chance, chance, **BAND)
        right.vlines(np.arange(1, len(r) + 1), 0, r, INK, linewidth=max(40 / max(len(r), 10), 0.5))
        reach = 1.2 * max(np.abs(r).max(), 2 * chance)
        right.set(title="Correlation", ylim=(-reach, reach))
        right.locator_params("x", integer=True)
        for ax in third:
            _against_the_state(ax, check.predicted[:, min(j, check.predicted.shape[1] - 1)], z)
    axes[-1, 0].set_xlabel("reading (95% should lie in the band)")
    axes[-1, 1].set_xlabel("lag")
    return fig


def _against_the_state(ax: Any, x: Array, z: Array) -> None:
    """The mean error in each tenth of the predicted states, with two standard errors."""
    read = np.flatnonzero(np.isfinite(x + z))
    for group in np.array_split(read[np.argsort(x[read])], np.clip(len(read) // 5, 1, 10)):
        if len(group):
            error = 2 / np.sqrt(len(group))
            ax.errorbar(x[group].mean(), z[group].mean(), error, fmt="o", color=INK, ms=3, lw=1)
    ax.axhline(0, color=BLUE, linewidth=1)
    ax.set(title="Mean error", xlabel="predicted state")
