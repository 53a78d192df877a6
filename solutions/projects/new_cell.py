# %% [markdown]
# # How far back can an LSTM learn?
#
# A model answer to "A new cell, and its backward pass".
#
# ## The cell
#
# Four layers read the input and the last output: $p_t = W_p h_{t-1} + U_p x_t + b_p$ for the input gate, and likewise $q_t$ for the
# forget gate, $r_t$ for the output gate and $u_t$ for the candidate. The memory is $s_t$, and $h_0 = s_0 = 0$. Products are entry by entry.
#
# $$s_t = \sigma(q_t)\, s_{t-1} + \sigma(p_t) \tanh u_t, \qquad h_t = \sigma(r_t) \tanh s_t, \qquad \hat y = a + v^\top h_T, \qquad C = \tfrac12 \sum_n (\hat y_n - y_n)^2.$$
#
# Write $\bar z$ for $\partial C / \partial z$. The children of $h_t$ are the next step's four layers, and $\hat y$ if $t = T$. Those of $s_t$ are $h_t$ and $s_{t+1}$. So
#
# $$\bar h_t = [t = T]\,(\hat y - y)\, v + \sum_{z = p, q, r, u} W_z^\top \bar z_{t+1}, \qquad \bar s_t = \bar h_t\, \sigma(r_t) \tanh' s_t + \sigma(q_{t+1})\, \bar s_{t+1},$$
#
# $$\bar p_t = \bar s_t\, \sigma'(p_t) \tanh u_t, \quad \bar q_t = \bar s_t\, \sigma'(q_t)\, s_{t-1}, \quad \bar r_t = \bar h_t\, \sigma'(r_t) \tanh s_t, \quad \bar u_t = \bar s_t\, \sigma(p_t) \tanh' u_t.$$
#
# Summed over steps and sequences, $\bar W_z = \sum \bar z_t h_{t-1}^\top$, $\bar U_z = \sum \bar z_t x_t^\top$ and $\bar b_z = \sum \bar z_t$. The code stacks the four layers.

# %%
import numpy as np
import pandas as pd
import sympy as sp
from course_lib.models import rnn
from course_lib.numerics import optimise
from course_lib.plots import BLUE, GREY, ORANGE, figure
from course_lib.symbolic import derive, indices, sigmoid


def forward(w, x):
    """For x of shape (sequences, T, inputs). Row t of h and s is step t, from 0."""
    h, s = np.zeros((2, x.shape[1] + 1, len(x), len(w["v"])), w["v"].dtype)
    gates = []
    for t in range(1, len(h)):
        p, q, r, u = h[t - 1] @ w["W"].mT + x[:, t - 1] @ w["U"].mT + w["b"][:, None]
        i, f, o = 1 / (1 + np.exp(-np.array([p, q, r])))
        g = np.tanh(u)
        s[t] = f * s[t - 1] + i * g
        h[t] = o * np.tanh(s[t])
        gates.append((i, f, o, g))
    return w["a"] + h[-1] @ w["v"], h, s, gates


def backward(w, x, y):
    """The cost, its gradient, and dC/dh and dC/ds at every step."""
    y_hat, h, s, gates = forward(w, x)
    error = y_hat - y
    gradient = {name: np.zeros_like(w[name]) for name in "WUb"} | {"a": error.sum(), "v": error @ h[-1]}
    dh, ds = np.zeros((2, *h.shape))
    dh[-1] = np.outer(error, w["v"])
    for t in range(len(h) - 1, 0, -1):
        i, f, o, g = gates[t - 1]
        squashed = np.tanh(s[t])
        ds[t] += dh[t] * o * (1 - squashed**2)
        dp = ds[t] * i * (1 - i) * g
        dq = ds[t] * f * (1 - f) * s[t - 1]
        dr = dh[t] * o * (1 - o) * squashed
        du = ds[t] * i * (1 - g**2)
        dz = np.array([dp, dq, dr, du])
        gradient["W"] += dz.mT @ h[t - 1]
        gradient["U"] += dz.mT @ x[:, t - 1]
        gradient["b"] += dz.sum(axis=1)
        dh[t - 1] = (dz @ w["W"]).sum(axis=0)
        ds[t - 1] = f * ds[t]
    return error @ error / 2, gradient, dh[1:], ds[1:]


def start(n_in, n_hidden, seed, forget=4.0):
    """The forget gate starts with the bias `forget`, and the input gate with half its opposite."""
    rng = np.random.default_rng(seed)
    shapes = {"W": (4, n_hidden, n_hidden), "U": (4, n_hidden, n_in), "v": (n_hidden,)}
    w = {name: rng.normal(size=shape) / np.sqrt(shape[-1]) for name, shape in shapes.items()}
    return w | {"a": np.zeros(()), "b": np.outer([-forget / 2, forget, 0, 0], np.ones(n_hidden))}


# %% [markdown]
# ## Against `derive`


# %%
def derived():
    t, n, l = indices("t", "T"), indices("n", "N"), indices("l", "N_x")
    j, k = indices("j k", "N_h")
    p, q, r, u, s, h, v, x, y, y_hat = sp.symbols("p q r u s h v x y y_hat", cls=sp.IndexedBase)
    a, C = sp.symbols("a C")
    now = (t, n, j)
    equations, parameters = [], [a, v]
    for z in (p, q, r, u):
        W, U, b = sp.symbols(f"W_{z} U_{z} b_{z}", cls=sp.IndexedBase)
        equations += [
            sp.Eq(z[now], sp.Sum(W[j, k] * h[t - 1, n, k], k) + sp.Sum(U[j, l] * x[n, t, l], l) + b[j])
        ]
        parameters += [W, U, b]
    equations += [
        sp.Eq(s[now], sigmoid(q[now]) * s[t - 1, n, j] + sigmoid(p[now]) * sp.tanh(u[now])),
        sp.Eq(h[now], sigmoid(r[now]) * sp.tanh(s[now])),
        sp.Eq(y_hat[n], a + sp.Sum(v[j] * h[t.upper, n, j], j)),
        sp.Eq(C, sp.Sum((y_hat[n] - y[n]) ** 2, n) / 2),
    ]
    return derive(equations, parameters=parameters)


lstm = derived()
lstm

# %% [markdown]
# These are our equations, with the indices written out. So are their numbers, on 5 sequences of 7 steps, with 2 inputs and 3 units.


# %%
def unstacked(w):
    return {"a": w["a"], "v": w["v"]} | {
        f"{name}_{z}": w[name][k] for name in "WUb" for k, z in enumerate("pqru")
    }


rng = np.random.default_rng(0)
w = {name: rng.normal(size=value.shape) for name, value in start(2, 3, 0).items()}
x, y = rng.normal(size=(5, 7, 2)), rng.normal(size=5)
_, gradient, dh, ds = backward(w, x, y)
theirs = lstm.evaluate(**unstacked(w), x=x, y=y)
from_derive = max(
    np.abs(theirs[f"dC/d{name}"] - ours).max()
    for name, ours in (unstacked(gradient) | {"h": dh, "s": ds}).items()
)
from_derive

# %% [markdown]
# ## Against complex steps


# %%
def complex_slope(name, place):
    nudged = {key: value.astype(complex) for key, value in w.items()}
    nudged[name][place] += 1e-30j
    return np.sum((forward(nudged, x)[0] - y) ** 2 / 2).imag / 1e-30


from_steps = max(
    abs(complex_slope(name, place) - gradient[name][place])
    for name in w
    for place in np.ndindex(w[name].shape)
)
from_steps

# %% [markdown]
# ## The task: report the marked number
#
# One input is a stream of standard normal numbers. The other marks one of the first five, and at least `lag` more follow it. The target is the
# marked number. We score the mean squared error on new sequences: 0 is perfect, and 1 is no better than answering zero.
#
# An LSTM of 6 units has 223 parameters, and a plain RNN of 13 has 222. Both get the same data, 200 updates of Adam and the same clipping.


# %%
def marked(lag, sequences, seed):
    rng = np.random.default_rng(seed)
    stream, mark = (
        rng.normal(size=(sequences, 5 + lag)),
        rng.integers(5, size=(sequences, 1)) == np.arange(5 + lag),
    )
    return np.dstack([stream, mark]), stream[mark]


def plain_objective(params, x, y):
    y = np.broadcast_to(y[:, None, None], (*x.shape[:2], 1))
    last = np.eye(x.shape[1])[:, -1:]
    return rnn.cost_and_gradient(
        params, x, y, lambda y_hat, y: ((y_hat - y)[-1, 0] ** 2 / 2, last * (y_hat - y))
    )


def plain_answer(params, x):
    return rnn.predict(params, x)[:, -1, 0]


def orthogonal(seed):
    """An orthogonal d shrinks nothing, so a plain RNN too can start with a long memory."""
    params = rnn.init(2, 13, 1, seed)
    return params._replace(d=np.linalg.qr(params.d).Q, e=params.e / 3)


CELLS = {  # a start, an objective and an answer
    "plain": (lambda seed: rnn.init(2, 13, 1, seed), plain_objective, plain_answer),
    "orthogonal": (orthogonal, plain_objective, plain_answer),
    "LSTM": (
        lambda seed: start(2, 6, seed),
        lambda *given: backward(*given)[:2],
        lambda w, x: forward(w, x)[0],
    ),
}


def trained(cell, lag, first):
    batches = np.random.default_rng(lag)
    *_, last = optimise.adam(
        lambda w: CELLS[cell][1](w, *marked(lag, 32, batches)), first, 200, 0.03, 0.01, max_norm=10
    )
    return last.params


def error(cell, w, lag):
    x, y = marked(lag, 1000, seed=1000)
    return np.mean((CELLS[cell][2](w, x) - y) ** 2) / np.mean(y**2)


fits = {
    (cell, lag, seed): trained(cell, lag, CELLS[cell][0](seed))
    for cell in CELLS
    for lag in (2, 10, 30, 60)
    for seed in range(5)
}
errors = pd.Series(
    {(cell, lag, seed): error(cell, w, lag) for (cell, lag, seed), w in fits.items()}
).unstack()
errors.round(2)

# %% [markdown]
# The LSTM learns a lag of 30 from every seed, and one of 60 from four of the five. The plain RNN learns a lag of 2 and not one of 10.
# An orthogonal start takes it part of the way at 10, and nowhere at 30. This is what 200 updates achieve: longer training may go further.
#
# ## Why: the gradient at the first update

# %%
x, y = marked(60, 1, seed=0)
reach = {
    "plain, $h$": [],
    "orthogonal, $h$": [],
    "LSTM, $h$": [],
    "LSTM, $s$": [],
    "LSTM with no biases, $s$": [],
}
for seed in range(5):
    plain = [
        rnn.backward(CELLS[cell][0](seed), x[0], np.eye(65)[-1]).dC_dh for cell in ("plain", "orthogonal")
    ]
    slopes = [*plain, *backward(start(2, 6, seed), x, y)[2:], backward(start(2, 6, seed, forget=0), x, y)[3]]
    for norms, slope in zip(reach.values(), slopes):
        norm = np.linalg.norm(slope.reshape(65, -1), axis=1)[::-1]
        norms.append(norm / norm[0])

fig, ax = figure(
    "The size of the gradient against the steps back. An open forget gate or an orthogonal start keeps it."
)
for (name, norms), colour, line in zip(
    reach.items(), (GREY, GREY, BLUE, BLUE, ORANGE), ("-", ":", ":", "-", "-")
):
    ax.semilogy(np.transpose(norms), line, color=colour, linewidth=1)[0].set_label(name)
ax.set(xlabel="steps before the end", ylabel="‖∂C/∂state‖, over its last value")
ax.legend()
fig

# %% [markdown]
# Sixty steps back, the plain RNN's gradient is under $10^{-12}$ of its size at the end, so the marked number has no say in an update. The LSTM's
# returns through $s$, multiplied at each step by a forget gate near $\sigma(4) = 0.98$, and each $h_t$ gets a share of it.
#
# A surviving gradient is not enough, though: the orthogonal start has one too, and fails. It must add every number of the stream to
# its state, whereas an input gate can keep them out. That is a likely cause, which we have not tested.
#
# ## Where it fails

# %%
unbiased = np.array(
    [error("LSTM", trained("LSTM", 60, start(2, 6, seed, forget=0)), 60) for seed in range(5)]
)
longer = np.array([error("LSTM", fits["LSTM", 10, seed], 300) for seed in range(5)])
print("no biases, lag 60:", unbiased.round(2), "\ntrained at lag 10, asked at 300:", longer.round(2))


# %% [markdown]
# With no biases the forget gate starts near ½. The gradient vanishes, as the figure shows, and the LSTM learns no more than the plain RNN.
# The cell makes a long memory possible; its start decides whether one is found.
#
# Nor has it learnt to remember for ever. Asked about 300 steps, a network trained on 10 is worse than answering zero: a leak
# through the gates that cost little in training has thirty times as long to add up.
