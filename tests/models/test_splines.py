"""The spline basis against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from course_lib.numerics import splines, tape


@given(st.floats(-5, 5), st.floats(0.1, 20), st.integers(1, 30))
def test_values_and_slopes_are_those_of_scipy(start, length, intervals):
    rng = np.random.default_rng(intervals)
    t = start + length * np.r_[0, rng.uniform(size=10), 1].reshape(3, 4)
    coefficients = rng.normal(size=(intervals + 3, 2))
    reference = BSpline(start + length / intervals * np.arange(-3, intervals + 4), coefficients, 3)
    basis = splines.basis(t, start, start + length, intervals)
    values, slopes = basis.matrices()
    for got in (basis.value(coefficients), values @ coefficients):
        np.testing.assert_allclose(got, reference(t), atol=1e-9)
    for got in (basis.slope(coefficients), slopes @ coefficients):
        np.testing.assert_allclose(got, reference(t, nu=1), atol=1e-7)


def test_coefficients_may_be_on_the_tape():
    basis = splines.basis([0.1, 0.15, 0.9], 0, 1, 4)
    _, gradient = tape.value_and_gradient(lambda c: basis.slope(c).sum(), np.ones((7, 1)))
    np.testing.assert_allclose(gradient[:, 0], basis.matrices()[1].sum(0), atol=1e-12)


def test_quadrature_is_exact_for_a_quintic():
    t, weights = splines.quadrature(1, 3, 2)
    assert weights @ t**5 == pytest.approx((3**6 - 1) / 6)


@pytest.mark.parametrize(
    ("arguments", "name"), [((1.1, 0, 1, 4), "t"), ((1, 1, 1, 4), "end"), ((0, 0, 1, 0), "intervals")]
)
def test_bad_arguments_are_named(arguments, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        splines.basis(*arguments)
