"""The simulated systems."""

import numpy as np
import pytest

from course_lib.data import systems


@pytest.mark.parametrize(
    ("drift", "x", "expected"),
    [
        (systems.spiral, [1, 2], [-16.1, 1.2]),
        (systems.lorenz, [1, 2, 3], [10, 23, -6]),
        (systems.van_der_pol, [2, 1], [1, -5]),
        (systems.pendulum, [np.pi / 2, 1], [1, -1.2]),
        (systems.lotka_volterra, [3, 2], [-6, 4]),
    ],
)
def test_drifts_take_any_leading_axes(drift, x, expected):
    np.testing.assert_allclose(drift(np.tile(x, (4, 5, 1))), np.tile(expected, (4, 5, 1)))


def test_the_path_keeps_its_invariant_and_the_noise_follows_the_seed():
    first, again, other = (
        systems.observe(systems.lotka_volterra, [0.9, 0.2], np.linspace(0, 10, 2000), 0.1, seed)
        for seed in (0, 0, 1)
    )
    u, v = first.x.T
    assert np.ptp(u - np.log(u) + 4 / 3 * v - 2 / 3 * np.log(v)) < 1e-7
    assert np.std(first.y - first.x) == pytest.approx(0.1, rel=0.05)
    assert (first.y == again.y).all() and (first.y != other.y).all()


def test_times_out_of_order_and_a_blow_up_are_refused():
    with pytest.raises(ValueError, match="^t must"):
        systems.observe(systems.spiral, [2, 0], [0, 2, 1], 0.1)
    with pytest.raises(ValueError, match="no solution"):
        systems.observe(np.square, [1], [0, 2], 0.1)
