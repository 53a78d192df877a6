"""The picture of a fit's check on itself."""

from typing import Any

import numpy as np

from course_lib.plots import BAND, INK, OBSERVED, Picture, figure


def check_fit(fit: Any) -> Picture:
    """Draw `fit.check`: the standardised one-step errors, and their correlations, a row for each column of y."""
    check = fit.check
    columns = check.errors.shape[1]
    alt = f"Standardised one-step errors, and their correlation at each lag. {check!r}"
    fig, axes = figure(alt, columns, 2, (9, 0.6 + 2.1 * columns), width_ratios=(5, 2), squeeze=False)
    for j, (left, right) in enumerate(axes):
        z, r = check.errors[:, j], check.correlations[:, j]
        left.axhspan(-2, 2, **BAND)
        left.plot(z, **OBSERVED | {"markersize": 2.5})
        left.set(title=f"Size {check.size[j]:.2f}, which should be 1", ylabel="error / its sd")
        chance = 2 / np.sqrt(max(np.isfinite(z).sum(), 1))
        right.axhspan(-chance, chance, **BAND)
        right.bar(np.arange(1, len(r) + 1), r, 0.5, color=INK)
        reach = 1.2 * max(np.abs(r).max(), 2 * chance)
        right.set(title="Correlation", ylim=(-reach, reach), xticks=range(1, len(r) + 1))
    axes[-1, 0].set_xlabel("reading (95% should lie in the band)")
    axes[-1, 1].set_xlabel("lag")
    return fig
