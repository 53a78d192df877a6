import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_continuous_lyapunov

from course_lib.models import linear_sde, svise_linear


def covariance(rng, d):
    root = rng.normal(size=(d, d))
    return root @ root.T + 0.3 * np.eye(d)


@given(st.integers(0, 1000), st.integers(1, 4))
def test_both_drift_matrices_move_p_and_no_spin_improves_on_the_best(seed, d):
    rng = np.random.default_rng(seed)
    P, dP, D, J = covariance(rng, d), covariance(rng, d) - 1, covariance(rng, d), rng.normal(size=(d, d))
    np.testing.assert_allclose(
        svise_linear.symmetric_G(P, dP, D), solve_continuous_lyapunov(P, D - dP), atol=1e-9
    )
    G, spin = svise_linear.best_G(P, dP, D, J), rng.normal(size=(d, d))
    np.testing.assert_allclose(D - G @ P - P @ G.T, dP, atol=1e-8)
    assert np.trace(np.linalg.solve(D, G + J) @ (spin - spin.T)) == pytest.approx(0, abs=1e-7)


def test_the_best_drift_is_tight_with_a_full_covariance():
    J, times, readings, eye = np.array([[-1, 3], [-0.5, -0.2]]), [0.4, 1.0], [[1, 0], [0.5, -1]], np.eye(2)
    exact = linear_sde.smooth(
        linear_sde.Model(-J, [0, 0], eye, eye, 0.2, [0, 0], eye), times, readings, at=[0.7]
    )
    q = svise_linear.fit(J, times, readings, 0.2, best=True)
    assert q.converged and 0 < exact.loglik + q.cost < 1e-3
    np.testing.assert_allclose(q.covariance([0.7]), exact.covs, atol=1e-3)


@pytest.mark.parametrize(
    ("w", "best", "gap", "ratio"),
    [
        pytest.param(0, False, 0, 1, marks=pytest.mark.slow),
        pytest.param(1, False, 0.734, 0.96, marks=pytest.mark.slow),
        (3, False, 5.742, 0.75),
        pytest.param(1, True, 0, 1, marks=pytest.mark.slow),
        (3, True, 0, 1),
    ],
)
def test_the_symmetric_drift_is_loose_under_rotation(w, best, gap, ratio):
    t, J, eye = np.arange(1, 11) / 2, np.array([[-0.5, -w], [w, -0.5]]), np.eye(2)
    readings = np.c_[np.cos(3 * t), np.sin(3 * t)]
    exact = linear_sde.smooth(
        linear_sde.Model(-J, [0, 0], eye, eye, 0.1, [0, 0], eye), t, readings, at=[2.25]
    )
    q = svise_linear.fit(J, t, readings, 0.1, best)
    assert q.converged and exact.loglik + q.cost > 0
    assert exact.loglik + q.cost == pytest.approx(gap, abs=1e-3)
    assert q.covariance([2.25])[0, 0, 0] / exact.covs[0, 0, 0] == pytest.approx(ratio, abs=0.005)
    np.testing.assert_allclose(q.mean([2.25]), exact.means, atol=1e-4)
