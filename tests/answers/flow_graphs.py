import numpy as np
import sympy as sp

from tests.answers import right, wrong

right("fork_slope")(lambda dv, dw, u, v, w: 2 * sp.exp(2 * u) * dv + dw * w / u)
wrong("fork_slope", "path counted twice")(lambda dv, dw, u, v, w: dv * 2 * v + dw * (v + 2 * u * v))
wrong("fork_slope", "child forgotten")(lambda dv, dw, u, v, w: dv * 2 * v)
wrong("fork_slope", "wrong local derivative")(lambda dv, dw, u, v, w: dv * v + dw * v)


def sending(nodes, local, keep=1, order=-1):
    dC = dict.fromkeys(nodes, 0) | {nodes[-1]: 1}
    for v, u in sorted(local, key=lambda edge: order * nodes.index(edge[0])):
        dC[u] = keep * dC[u] + dC[v] * local[v, u]
    return dC


right("reverse_sweep")(sending)
wrong("reverse_sweep", "shares not added")(lambda *args: sending(*args, keep=0))
wrong("reverse_sweep", "wrong on a chain")(lambda *args: sending(*args, order=1))

right("shared_weight_slope")(lambda d, h0, h1, h2: sp.diff(sp.tanh(d * sp.tanh(d * h0)) ** 2 / 2, d))
right("shared_weight_slope")(lambda d, h0, h1, h2: h2 * sp.sech(d * h1) ** 2 * (h1 + d * h0 * (1 - h1**2)))
wrong("shared_weight_slope", "one use only")(lambda d, h0, h1, h2: h2 * (1 - h2**2) * h1)
wrong("shared_weight_slope", "cost left out")(lambda d, h0, h1, h2: (1 - h2**2) * (h1 + d * h0 * (1 - h1**2)))
wrong("shared_weight_slope", "wrong share")(lambda d, h0, h1, h2: h2 * (1 - h2**2) * (h1 + h0 * (1 - h1**2)))

inv = np.linalg.inv
right("solve_rules")(lambda W, v, g: [-np.einsum("i,ij,k->jk", g, inv(W), v), (g @ inv(W)).tolist()])
wrong("solve_rules", "transpose missing")(lambda W, v, g: (-np.outer(inv(W) @ g, v), inv(W) @ g))
wrong("solve_rules", "wrong sign")(lambda W, v, g: (np.outer(g @ inv(W), v), g @ inv(W)))
wrong("solve_rules", "transposed")(lambda W, v, g: (-np.outer(v, g @ inv(W)), g @ inv(W)))
wrong("solve_rules", "wrong rule for u")(lambda W, v, g: (np.outer(g, v), W.T @ g))


@right("curvature_along")
def with_the_dense_hessian(W, x, y, V):
    h = np.tanh(W @ x)
    hessian = np.kron(np.diag((1 - h**2) * (1 - 3 * h**2 + 2 * h * y)), np.outer(x, x))
    return (hessian @ V.ravel()).reshape(W.shape)


wrong("curvature_along", "curvature of tanh wrong")(
    lambda W, x, y, V: np.outer(V @ x / np.cosh(W @ x) ** 4, x)
)
wrong("curvature_along", "wrong at a perfect fit")(lambda W, x, y, V: np.outer(V @ x, x))


@wrong("curvature_along", "measured by nudging")
def by_nudging(W, x, y, V):
    ahead, behind = ((h - y) * (1 - h**2) for h in np.tanh([(W + 1e-5 * V) @ x, (W - 1e-5 * V) @ x]))
    return np.outer(ahead - behind, x) / 2e-5
