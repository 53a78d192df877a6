from functools import partial

import numpy as np
import sympy as sp

from course_lib.models import rnn
from tests.answers import right, wrong


def variant(function, **fault):
    answer = partial(function, **fault)
    answer.__name__ = f"{function.__name__} {fault}"
    return answer


name = "input_weight_influence"
right(name)(lambda m, h, x, d: sp.expand((1 - h) * (1 + h) * (d * m + x)))
wrong(name, "direct route wrong")(lambda m, h, x, d: x + d * m)
wrong(name, "route through the past wrong")(lambda m, h, x, d: (1 - h**2) * x + d * m)

name = "gate_factor"
right(name)(lambda h, z, g, d, k: (1 - z) * (1 + k * z * (g - h)) + d * z - d * z * g * g)
wrong(name, "straight path wrong")(lambda h, z, g, d, k: z * (1 - g**2) * d)
wrong(name, "path through g wrong")(lambda h, z, g, d, k: 1 - z + z * (1 - h**2) * d)
wrong(name, "path through the gate wrong")(lambda h, z, g, d, k: 1 - z + z * (1 - g**2) * d)
wrong(name, "path through the gate wrong")(
    lambda h, z, g, d, k: 1 - z + z * (1 - g**2) * d + g * z * (1 - z) * k
)


def rtrl(params, x, y, carry="jn,nkl->jkl", memory=1, lag=1):
    a, b, c, d, e = params
    h, M, total = 0 * c, np.zeros((len(c),) * 3), 0
    for x_t, y_t in zip(x, y):
        new = np.tanh(c + d @ h + e @ x_t)
        M = memory * np.einsum(carry, d, M) + np.einsum("jk,l->jkl", np.eye(len(c)), h if lag else new)
        h, M = new, np.einsum("j,jkl->jkl", 1 - new**2, M)
        total += np.einsum("i,ij,jkl->kl", a + b @ h - y_t, b, M)
    return total


right("rtrl_for_d")(rtrl)
wrong("rtrl_for_d", "wrong state")(variant(rtrl, lag=0))
wrong("rtrl_for_d", "influence not carried")(variant(rtrl, memory=0))
wrong("rtrl_for_d", "d transposed")(variant(rtrl, carry="nj,nkl->jkl"))


def along(params, direction, x, mask=(1, 1, 1, 1, 1), memory=True):
    """By a complex step: the imaginary part of the state is its influence."""
    a, b, c, d, e = (p + 1e-30j * keep * v for p, keep, v in zip(params, mask, direction))
    h, rows = 0 * c, []
    for x_t in x:
        h = np.tanh(c + d @ (h if memory else h.real) + e @ x_t)
        rows.append((a + b @ h).imag / 1e-30)
    return rows


right("outputs_along")(along)
wrong("outputs_along", "output terms wrong")(variant(along, mask=(1, 0, 1, 1, 1)))
wrong("outputs_along", "first step wrong")(variant(along, mask=(1, 1, 0, 1, 1)))
wrong("outputs_along", "influence not carried")(variant(along, memory=False))
wrong("outputs_along", "direct term of d wrong")(variant(along, mask=(1, 1, 1, 0, 1)))


@wrong("outputs_along", "measured by nudging")
def by_nudging(params, direction, x):
    ahead, behind = (tuple(p + step * v for p, v in zip(params, direction)) for step in (1e-5, -1e-5))
    return (rnn.predict(ahead, x) - rnn.predict(behind, x)) / 2e-5


def totals(params, x, y, window=1000):
    full = (*params[:3], np.diag(params[3]), params[4])
    return np.array(
        [rnn.truncated_bptt(full, x[:t], y[:t], window)[1].d.diagonal() for t in range(1, len(x) + 1)]
    )


def backward_shares(params, x, y):
    full = (*params[:3], np.diag(params[3]), params[4])
    h, y_hat = rnn.forward(full, x)
    return rnn.backward(full, x, y_hat - y).dC_dh * (1 - h**2) * np.vstack([np.zeros(3), h[:-1]])


name = "diagonal_shares"
right(name)(lambda *case: np.diff(totals(*case), axis=0, prepend=0))
wrong(name, "running total")(totals)
wrong(name, "influence not carried")(lambda *case: np.diff(totals(*case, window=1), axis=0, prepend=0))
wrong(name, "shares of the backward pass")(backward_shares)


def exponent(d, drive, v, rescale=True, tanh=1, mean=True):
    h, powers = 0 * v, 0
    for u in drive:
        h = np.tanh(d @ h + u)
        v = np.diag(1 - tanh * h * h) @ d @ v
        if rescale:
            power = np.frexp(np.abs(v).max())[1]
            v, powers = np.ldexp(v, -power), powers + power
    return (np.log(v @ v) / 2 + powers * np.log(2)) / (len(drive) if mean else 1)


name = "lyapunov_exponent"
right(name)(exponent)
wrong(name, "one linear step wrong")(lambda d, drive, v: np.log(np.abs(np.linalg.eigvals(d)).max()))
wrong(name, "slope of tanh wrong")(variant(exponent, tanh=0))
wrong(name, "steps combined wrongly")(variant(exponent, mean=False))
wrong(name, "overflow or underflow")(variant(exponent, rescale=False))
