import numpy as np

from tests.answers import right, wrong

right("tied_variance")(lambda state, sensor, kappa, T: (state + kappa * sensor) / (kappa * (T + T - 1)))
wrong("tied_variance", "tie ignored")(lambda state, sensor, kappa, T: sensor / T)
wrong("tied_variance", "transitions miscounted")(lambda state, sensor, k, T: (state / k + sensor) / (2 * T))
wrong("tied_variance", "not the maximum")(lambda state, sensor, k, T: (state * k + sensor) / (2 * T - 1))

right("guarded_variance")(lambda E, T, alpha, beta: (E / 2 + beta) / (T / 2 + alpha + 1))
wrong("guarded_variance", "half dropped")(lambda E, T, alpha, beta: (E + beta) / (T + alpha + 1))
wrong("guarded_variance", "prior ignored")(lambda E, T, alpha, beta: E / T)
wrong("guarded_variance", "not the maximum")(lambda E, T, alpha, beta: (E + 2 * beta) / (T + 2 * alpha))


def noise(A, m, P, lag):
    misses = m[1:] - m[:-1] @ A.T
    return misses.T @ misses / len(lag) + (P[1:] - A @ lag.mT - lag @ A.T + A @ P[:-1] @ A.T).mean(axis=0)


@right("dynamics_step")
def free(m, P, lag):
    A = (lag.sum(0) + m[1:].T @ m[:-1]) @ np.linalg.inv(P[:-1].sum(0) + m[:-1].T @ m[:-1])
    return A, noise(A, m, P, lag)


wrong("dynamics_step", "covariances")(lambda m, P, lag: free(m, 0 * P, 0 * lag))
wrong("dynamics_step", "covariances")(lambda m, P, lag: free(m, P, lag.mT))
wrong("dynamics_step", "transposed")(lambda *e: (free(*e)[0].T, free(*e)[1]))
wrong("dynamics_step", "constant factor")(
    lambda m, *e: (free(m, *e)[0], free(m, *e)[1] * (len(m) - 1) / len(m))
)


@right("rotation_step")
def with_complex_numbers(m, P, lag):
    u = np.array([1, 1j])
    z = m @ u
    turn = (z[1:] @ z[:-1].conj() + u @ lag.sum(0) @ u.conj()) / (
        np.sum(abs(z[:-1]) ** 2) + P[:-1].sum(0).trace()
    )
    a, b = turn.real, turn.imag
    return a, b, noise(np.array([[a, -b], [b, a]]), m, P, lag).trace() / 2


@wrong("rotation_step", "not the best rotation")
def projected(m, P, lag):
    A, Q = free(m, P, lag)
    return A.trace() / 2, (A[1, 0] - A[0, 1]) / 2, Q.trace() / 2


wrong("rotation_step", "turns backwards")(lambda *e: np.multiply(with_complex_numbers(*e), [1, -1, 1]))
wrong("rotation_step", "factor of 2")(lambda *e: np.multiply(with_complex_numbers(*e), [1, 1, 2]))
wrong("rotation_step", "covariances")(lambda m, P, lag: with_complex_numbers(m, P, 0 * lag))


def rows(counts):
    return counts / counts.sum(axis=1)[:, None]


@right("transition_step")
def pair_by_pair(M, filtered, smoothed):
    joints = [belief[:, None] * M for belief in filtered[:-1]]
    return rows(sum(joint / joint.sum(axis=0) * later for joint, later in zip(joints, smoothed[1:])))


wrong("transition_step", "neighbours independent")(lambda M, f, s: rows(s[:-1].T @ s[1:]))
wrong("transition_step", "expected counts")(lambda M, f, s: rows(M * (f[:-1].T @ s[1:])))
wrong("transition_step", "rows")(lambda M, f, s: M * (f[:-1].T @ (s[1:] / (f[:-1] @ M))))
