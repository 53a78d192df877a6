import numpy as np
import pytest
from scipy import stats

from course_lib.models import fokker_planck


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("sigma", [0.15, 0.5, 1.0])
def test_a_noise_that_vanishes_at_an_end_of_the_grid(sigma, side):
    """Cox, Ingersoll and Ross's process, which reaches zero if sigma is over 0.2."""
    c = 1 / (sigma**2 * (1 - np.exp(-1)))
    exact = stats.ncx2(0.08 / sigma**2, 0.06 * c / np.e, scale=0.5 / c)
    x = np.linspace(0, 6, 2001)
    fields = lambda t, x: 0.5 * (0.04 * side - x), lambda t, x: sigma * np.sqrt(abs(x))
    p = fokker_planck.density(*fields, 0.03 * side, [0, 2], side * x[::side])[-1, ::side]
    assert np.trapezoid(x * p, x) == pytest.approx(exact.mean(), rel=0.005)
    assert np.trapezoid(p[20:], x[20:]) == pytest.approx(exact.sf(x[20]), rel=0.01)
