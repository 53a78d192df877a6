from functools import partial, update_wrapper

import numpy as np
import sympy as sp

from tests.answers import right, wrong


def variant(function, **changes):
    return update_wrapper(partial(function, **changes), function)


right("euler_growth")(lambda a, w, dt: 1 - 2 * a * dt + (a * a + w * w) * dt**2)
wrong("euler_growth", "radius not squared")(lambda a, w, dt: sp.sqrt((1 - a * dt) ** 2 + (w * dt) ** 2))
wrong("euler_growth", "turning ignored")(lambda a, w, dt: sp.exp(-2 * a * dt))
wrong("euler_growth", "wrong factor")(lambda a, w, dt: (1 - a * dt + w * dt) ** 2)


@right("pendulum_adjoint")
def by_hamiltonian(x, v, lam_x, lam_v, k):
    H = lam_x * v - lam_v * (sp.sin(x) + k * v)
    return [-H.diff(x), -H.diff(v)]


wrong("pendulum_adjoint", "sign of time")(lambda x, v, a, b, k: (-b * sp.cos(x), a - k * b))
wrong("pendulum_adjoint", "not transposed")(lambda x, v, a, b, k: (-b, a * sp.cos(x) + k * b))
wrong("pendulum_adjoint", "wrong adjoint")(lambda x, v, a, b, k: (b * sp.sin(x), k * b - a))


@right("runge_kutta_step")
def looped(f, t, y, dt, weights=(1, 2, 2, 1), total=6, clock=1):
    k, change = 0, 0
    for offset, weight in zip((0, 0.5, 0.5, 1), weights):
        k = f(t + clock * offset * dt, y + offset * dt * k)
        change = change + weight * k
    return y + dt * change / total


wrong("runge_kutta_step", "weights do not add up")(variant(looped, total=4))
wrong("runge_kutta_step", "order too low")(variant(looped, weights=(1, 1, 1, 1), total=4))
wrong("runge_kutta_step", "time not advanced")(variant(looped, clock=0))


@right("heun_with_gap")
def corrected(f, t, y, dt, clock=1, peek=1, size=lambda v: np.sqrt(v @ v)):
    k = f(t, y)
    correction = dt / (2 * peek) * (f(t + clock * peek * dt, y + peek * dt * k) - k)
    return [y + dt * k + correction, size(correction)]


wrong("heun_with_gap", "time not advanced")(variant(corrected, clock=0))
wrong("heun_with_gap", "another method")(variant(corrected, peek=0.5))
wrong("heun_with_gap", "wrong gap")(variant(corrected, size=lambda v: v @ v))


@right("adaptive_path")
def by_factors(step, y0, T, tol, grow=1.2, cut=True, retry=True, early=False):
    t, y, dt, rows = 0, y0, 0.05, [(0, y0)]
    while t < T - 1e-12:
        dt = min(dt, T - t) if cut else dt
        new, gap = step(t, y, dt)
        next_dt = dt * (grow if gap <= tol else 0.7)
        if gap <= tol or not retry:
            t, y = min(t + next_dt, T) if early else t + dt, new
            rows.append((t, y))
        dt = next_dt
    return tuple(map(list, zip(*rows)))


wrong("adaptive_path", "too many steps")(variant(by_factors, grow=1))
wrong("adaptive_path", "misses the end")(variant(by_factors, cut=False))
wrong("adaptive_path", "failed step kept")(variant(by_factors, retry=False))
wrong("adaptive_path", "times and states disagree")(variant(by_factors, early=True))
wrong("adaptive_path", "raises RuntimeError")(variant(by_factors, grow=0.5))


@right("step_length_slopes")
def by_products(f, jacobian, y0, dt, turn=np.transpose, carried=1, ahead=0, own=1):
    y = [y0]
    for length in dt:
        y.append(y[-1] + length * f(y[-1]))
    slopes = []
    for n in range(len(dt)):
        lam = y[-1]
        for m in reversed(range(n + own, len(dt))):
            lam = lam + carried * dt[m] * turn(jacobian(y[m + ahead])) @ lam
        slopes.append(lam @ f(y[n]))
    return slopes


wrong("step_length_slopes", "wrong for one step")(variant(by_products, own=0))
wrong("step_length_slopes", "adjoint not carried")(variant(by_products, carried=0))
wrong("step_length_slopes", "not transposed")(variant(by_products, turn=np.asarray))
wrong("step_length_slopes", "Jacobian at the wrong state")(variant(by_products, ahead=1))
