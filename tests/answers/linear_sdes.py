import numpy as np
import sympy as sp
from scipy.linalg import block_diag, expm

from tests.answers import right, wrong

right("displacement_variance")(lambda t, g, s: s**2 * (g * t - 1 + sp.cosh(g * t) - sp.sinh(g * t)) / g**3)
wrong("displacement_variance", "half the square")(
    lambda t, g, s: s**2 * (g * t - 1 + sp.exp(-g * t)) / g**3 / 2
)
wrong("displacement_variance", "velocity never changes")(lambda t, g, s: s**2 * t**2 / (2 * g))
wrong("displacement_variance", "wrong kernel")(lambda t, g, s: s**2 * t / g**2)
wrong("displacement_variance", "wrong limits")(lambda t, g, s: s**2 * (g * t + sp.exp(-g * t)) / g**3)


@right("gap_mean")
def by_an_update(t, T, a, b, g):
    m, P, B = a * sp.exp(-g * t), 1 - sp.exp(-2 * g * t), sp.exp(-g * (T - t))
    return m + P * B / (B * P * B + 1 - B**2) * (b - B * m)


wrong("gap_mean", "filter, not smoother")(lambda t, T, a, b, g: a * sp.exp(-g * t))
wrong("gap_mean", "misses the readings")(lambda t, T, a, b, g: a * sp.exp(-g * t) + b * sp.exp(-g * (T - t)))
wrong("gap_mean", "wrong between the readings")(lambda t, T, a, b, g: a + (b - a) * t / T)


@wrong("exact_transition", "stiff system")
def van_loan(G, L, dt):
    n = len(G)
    block = expm(np.block([[-G, L @ L.T], [0 * G, G.T]]) * dt)
    return block[:n, :n], block[:n, n:] @ block[:n, :n].T


@right("exact_transition")
def as_in_the_lesson(G, L, dt):
    A, Q = np.eye(len(G)) - G * dt / 2**20, L @ L.T * dt / 2**20
    for _ in range(20):
        A, Q = A @ A, A @ Q @ A.T + Q
    return A, Q


wrong("exact_transition", "wrong A")(lambda G, L, dt: (np.eye(len(G)) - G * dt, L @ L.T * dt))
wrong("exact_transition", "wrong Q")(lambda G, L, dt: (expm(-G * dt), L @ L.T * dt))
wrong("exact_transition", "wrong Q for matrices")(lambda G, L, dt: (expm(-G * dt), van_loan(G.T, L, dt)[1]))


def averager(scale=lambda dt: 1 / dt, leak=0, correlated=True):
    def transition(G, L, dt):
        n = len(G)
        A, Q = van_loan(np.block([[G, 0 * G], [-np.eye(n), 0 * G]]), np.vstack([L, leak * L]), dt)
        units = np.diag(np.repeat([1, scale(dt)], n))
        Q = units @ Q @ units
        return units @ A[:, :n], Q if correlated else block_diag(Q[:n, :n], Q[n:, n:])

    return transition


right("averaging_transition")(averager())
wrong("averaging_transition", "integral, not average")(averager(scale=lambda dt: 1))
wrong("averaging_transition", "wrong sign")(averager(scale=lambda dt: -1 / dt))
wrong("averaging_transition", "wrong spread of the average")(averager(leak=1))
wrong("averaging_transition", "wrong cross-covariance")(averager(correlated=False))


@right("multiply_processes")
def second_first(first, second):
    _, _, B, P = map(np.kron, second, first)
    G = np.kron(second[0], np.eye(len(first[0]))) + np.kron(np.eye(len(second[0])), first[0])
    return G, G @ P + P @ G.T, B, P


@wrong("multiply_processes", "wrong rates")
def kron_of_everything(first, second):
    return tuple(map(np.kron, first, second))


@wrong("multiply_processes", "not stationary")
def kron_of_the_noises(first, second):
    G, _, B, P = second_first(first, second)
    return G, np.kron(second[1], first[1]), B, P


@wrong("multiply_processes", "factors out of order")
def mixed_order(first, second):
    return *second_first(first, second)[:2], *second_first(second, first)[2:]
