"""The kernels of `neural_ode`: RK4 on a field with one hidden layer, forwards and backwards.

The field is f(v) = tanh(u W1) W2 + bias2, where the row u is v (or v³) followed by a 1 for the bias.
Stage s of a step evaluates k_s = f(y + OFFSET[s] dt k_(s-1)), and the step adds dt Σ WEIGHT[s] k_s to y.
"""

import numpy as np

from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import add_product
from course_lib.numerics.tanh import tanh_inplace
from course_lib.numerics.validate import Array

OFFSET = (0.0, 0.5, 0.5, 1.0, 0.0)  # the fifth is for the stage after the last, which does not exist
WEIGHT = (1 / 6, 1 / 3, 1 / 3, 1 / 6)


@kernel
def cost_and_gradient(
    W1: Array, W2: Array, bias2: Array, t: Array, y: Array, cube: bool, squared: bool, substeps: int
) -> tuple[float, tuple[Array, Array, Array, Array]]:
    """The mean error of windows y (windows, N, N_y) at times t (windows, N), and its `backward`. NaN is missing."""
    windows, n_points, n_y = y.shape
    dt = np.empty(((n_points - 1) * substeps, windows))
    for step in range(len(dt)):
        for w in range(windows):
            dt[step, w] = (t[w, step // substeps + 1] - t[w, step // substeps]) / substeps
    keep = len(dt) > 0  # a literal True would make numba compile `forward` a second time
    path, v, u, h = forward(W1, W2, bias2, cube, y[:, 0].copy(), dt, keep)
    cost = 0.0
    direct = np.zeros((len(dt), windows, n_y))
    count = y.size - np.isnan(y).sum()
    for n in range(1, n_points):
        for w in range(windows):
            for i in range(n_y):
                if np.isnan(y[w, n, i]):
                    continue
                miss = path[n * substeps, w, i] - y[w, n, i]
                cost += miss * miss if squared else abs(miss)
                direct[n * substeps - 1, w, i] = (2 * miss if squared else np.sign(miss)) / count
    return cost / count, backward(W1, W2, cube, dt, v, u, h, direct)


@kernel
def forward(
    W1: Array, W2: Array, bias2: Array, cube: bool, y0: Array, dt: Array, keep: bool
) -> tuple[Array, Array, Array, Array]:
    """Paths (steps + 1, windows, N_y) for steps dt (steps, windows); with `keep`, every stage's v, u, h."""
    steps, windows = dt.shape
    n_hidden, n_y = W2.shape
    stages = 4 * steps if keep else 1
    v = np.empty((stages, windows, n_y))
    u = np.ones((stages, windows, n_y + 1))
    h = np.empty((stages, windows, n_hidden))
    k = np.zeros((windows, n_y))
    y = np.empty((steps + 1, windows, n_y))
    for w in range(windows):
        for i in range(n_y):
            y[0, w, i] = y0[w, i]
    for stage in range(4 * steps):
        n = stage // 4
        s = stage % 4
        slot = stage % stages
        for w in range(windows):
            for i in range(n_y):
                point = v[slot, w, i] = y[n, w, i] + OFFSET[s] * dt[n, w] * k[w, i]
                u[slot, w, i] = point * point * point if cube else point
        np.dot(u[slot], W1, h[slot])
        tanh_inplace(h[slot].reshape(-1))
        np.dot(h[slot], W2, k)
        for w in range(windows):
            for i in range(n_y):
                k[w, i] += bias2[i]
                y[n + 1, w, i] = y[n + min(s, 1), w, i] + WEIGHT[s] * dt[n, w] * k[w, i]
    return y, v, u, h


@kernel
def backward(
    W1: Array, W2: Array, cube: bool, dt: Array, v: Array, u: Array, h: Array, direct: Array
) -> tuple[Array, Array, Array, Array]:
    """dC/dW1, dC/dW2, dC/dbias2 and dC/dy0, given the cost's `direct` dependence on each state after the first."""
    steps, windows = dt.shape
    n_hidden, n_y = W2.shape
    dC_dW1 = np.zeros((n_y + 1, n_hidden))
    dC_dW2T = np.zeros((n_y, n_hidden))
    dC_dbias2 = np.zeros(n_y)
    lam = np.zeros((windows, n_y))
    dC_dk = np.zeros((windows, n_y))
    dC_dv = np.zeros((windows, n_y))
    through_stages = np.zeros((windows, n_y))
    dC_dp = np.empty((windows, n_hidden))
    W1T = W1[:n_y].T
    W2T = W2.T.copy()
    for stage in range(4 * steps - 1, -1, -1):
        n = stage // 4
        s = stage % 4
        for w in range(windows):
            for i in range(n_y):
                if s == 3:
                    lam[w, i] += through_stages[w, i] + direct[n, w, i]
                    through_stages[w, i] = 0.0
                # A slope has two children: the next state, and the point of the next stage.
                dC_dk[w, i] = dt[n, w] * (WEIGHT[s] * lam[w, i] + OFFSET[s + 1] * dC_dv[w, i])
                dC_dbias2[i] += dC_dk[w, i]
        dC_dp[:] = 0.0
        add_product(dC_dk, W2T, dC_dp)
        units = h[stage].reshape(-1)
        slopes = dC_dp.reshape(-1)
        for j in range(len(units)):
            slopes[j] *= 1 - units[j] * units[j]
        add_product(dC_dk.T, h[stage], dC_dW2T)
        add_product(u[stage].T, dC_dp, dC_dW1)
        np.dot(dC_dp, W1T, dC_dv)
        for w in range(windows):
            for i in range(n_y):
                if cube:
                    dC_dv[w, i] *= 3 * v[stage, w, i] * v[stage, w, i]
                through_stages[w, i] += dC_dv[w, i]
    return dC_dW1, dC_dW2T.T, dC_dbias2, lam + through_stages
