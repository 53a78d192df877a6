# %% [markdown] tags=["slide"]
# # 04. Forward mode and vanishing gradients
#
# We show a network one bit, then noise, and then we ask for the bit.
# **How long a wait can it learn to bridge?**

# %%
import timeit
from functools import partial

import numpy as np
import sympy as sp

from course_lib import data
from course_lib.data import recall
from course_lib.explore import forward_mode as explore
from course_lib.models import forward_mode, rnn
from course_lib.numerics import optimise
from course_lib.numerics.trees import flatten
from course_lib.plots import FORWARD, GREEN, GREY, INK, ORANGE, PREDICTION, PURPLE, TRUTH, figure
from course_lib.plots.forward_mode import growth, two_modes
from course_lib.symbolic import derive, indices, sigmoid

# %% [markdown]
# The network has two inputs. The first brings the bit, or **cue**, as $\pm 1$ at step 1, and is silent after that. The
# second brings noise at every step. The target $y_t$ is the cue at the last step and 0 before it, and our cost ignores the
# steps whose target is 0.
#
# We train eight units on 64 such sequences for 50 updates, and count the right answers on 400 new ones. Then we do it again,
# from other seeds.


# %%
def final_error(y_hat, y):
    error = (y_hat - y) * (y != 0)
    return 0.5 * np.vdot(error, error), error


def right_answers(delay, seed):
    x, y = recall.cues(delay, 64, seed)
    *_, last = rnn.train(rnn.init(2, 8, 1, seed), x, y, steps=50, rate=0.02, cost=final_error)
    x, y = recall.cues(delay, 400, seed + 100)
    return np.mean(np.sign(rnn.predict(last.params, x)[:, -1]) == y[:, -1])


delays = [5, 10, 20, 40, 80]
scores = np.array([[right_answers(delay, seed) for seed in range(6)] for delay in delays])

# %% tags=["more"]
# Figure: the task, and how often a trained network gets it right
fig, (left, right) = figure(
    "A cue followed by noise. Trained networks always recall it after 5 steps, and mostly guess after 80.",
    ncols=2,
)
left.plot(range(1, 22), recall.cues(20)[0][0, :, 1], ".-", color=GREY, linewidth=0.8)
left.vlines([1, 21], 0, 1, color=[FORWARD, INK], linewidth=4)
left.text(1.6, 1.05, "cue", color=FORWARD)
left.text(20.4, 1.05, "what was it?", ha="right")
left.set(
    xlabel="step $t$",
    ylabel="input",
    xticks=[1, 11, 21],
    ylim=(-1.3, 1.3),
    title="One sequence, with a delay of 20",
)
right.axhline(0.5, color=GREY, linestyle=":")
right.text(4.5, 0.515, "guessing", color=GREY)
right.semilogx(
    np.outer(delays, np.geomspace(0.88, 1.14, 6)).ravel(), scores.ravel(), "o", color=ORANGE, markersize=5
)
right.set(xlabel="delay", ylabel="share of right answers", title="Six networks for each delay")
right.set_xticks(delays, delays)
right.minorticks_off()
fig

# %% [markdown]
# Short waits are easy. At a delay of 80, the networks do little better than a coin. Yet the task is not hard: one neuron
# that ignores the noise, and has a strong connection to itself, could hold the bit for ever.
#
# A distant past causes two separate troubles. The gradient has to *reach* it, and BPTT has to *store* it. The first
# explains our picture, so we begin there. After this lesson you can
#
# - predict when a gradient vanishes or explodes, and build a cell in which it lasts;
# - compute the exact gradient forwards in time, and say what that costs.

# %% [markdown] tags=["slide"]
# ## Why gradients vanish
#
# Write $\lambda_t$ for $\partial C/\partial h_t$, and let the cost read only the last step. For one neuron, each step back multiplies by one more factor:
#
# $${\color{#D55E00}\lambda_{t-1}} = d\,(1 - h_t^2)\,{\color{#D55E00}\lambda_t}
# \qquad\Longrightarrow\qquad
# {\color{#D55E00}\lambda_t} = {\color{#D55E00}\lambda_T} \prod_{s=t+1}^{T} d\,(1 - h_s^2).$$
#
# A long product is rarely of moderate size: $0.9^{100} \approx 0.00003$ and $1.1^{100} \approx 14{,}000$.

# %% [markdown] tags=["slide"]
# ### With many neurons, a product of matrices
#
# $${\color{#D55E00}\lambda_{t-1}} = d^\top \operatorname{diag}(1 - h_t^2)\; {\color{#D55E00}\lambda_t}$$
#
# Near $h = 0$ the diagonal matrix is the identity. The largest modulus of an eigenvalue of $d$, its
# **spectral radius** $\rho$, then sets the trend:
#
# $$\|{\color{#D55E00}\lambda_t}\| \sim \rho^{\,T-t}.$$

# %% [markdown]
# To see why, write $\lambda_T$ in the eigenvectors of $d^\top$. Each step multiplies each part by its eigenvalue,
# and the largest soon dominates. Away from $h = 0$ the slopes $1 - h^2$ come in too. Below is a random network of
# 64 units. With no input, find the $\rho$ that keeps the gradient level.

# %% [markdown] tags=["slide"]
# ### Question: a louder input
#
# **Predict, then slide.** Set $\rho = 1.5$, and raise the input scale from 0 to 5. The gradient at the first step
#
# - [ ] grows, since a larger signal has a larger effect.
#   The input is not among the factors. It acts only through the slopes of tanh.
# - [x] shrinks, until it vanishes.
#   Loud inputs push the states to where tanh is flat.
# - [ ] stays, since $\rho$ has not changed.
#   $\rho$ sets the trend only near $h = 0$.

# %% [markdown] tags=["slide"]
# ### What reaches the first step?

# %% tags=["more"]
explore.gradient_flow()

# %% [markdown]
# With no input the state stays at zero, and the gradient runs parallel to $\rho^{T-t}$. Only $\rho \approx 1$ keeps it
# level. Large inputs make it vanish even at $\rho = 1.5$. At $\rho = 3$ with an input of 0.1 it explodes, though far
# more slowly than $3^{T-t}$.

# %% [markdown] tags=["slide"]
# ### So how long a wait?
#
# Our networks started at $\rho \approx 0.5$. The cue's share of the gradient was then about $0.5^{\text{delay}}$ of
# the last step's: a thousandth after 10 steps, and $10^{-24}$ after 80.
#
# **Training can build on a faint signal, but not on that. These networks bridge 20 steps, and seldom 40.**

# %% [markdown]
# Would a larger learning rate help? Rarely. The gradient for $d$ adds shares from all steps, and the recent noise drowns
# the distant cue whatever the rate. Would starting at $\rho = 1$? Only now and then, since the noise soon moves the state
# away from zero.
#
# This is a real dilemma. To hold a bit against noise, a state must forget small pushes. But a gradient *is* the
# response to a small push, so what makes the memory robust also makes the gradient vanish.

# %% [markdown] tags=["slide"]
# ## Gates: a path with no matrix on it
#
# A **gate** $z_{tj}$ between 0 and 1 lets each unit *choose* how much of a new value to let in:
#
# $$h_{tj} = (1 - z_{tj})\,h_{(t-1)j} + z_{tj} \tanh p_{tj}, \qquad z_{tj} = \operatorname{sigmoid}(q_{tj}).$$
#
# Here $q_t = c_z + d_z h_{t-1} + e_z x_t$ is like $p_t$, with weights of its own.

# %% [markdown]
# This is lesson 03's gated cell, except that the gate now reads the state too. We type it in for `derive`, with one more
# index, $n$, for the sequence. The output reads the last state alone.

# %%
t, n, l = indices("t", "T"), indices("n", "N"), indices("l", "N_x")
j, k = indices("j k", "N_h")
h, p, q, z, x, y, y_hat = sp.symbols("h p q z x y y_hat", cls=sp.IndexedBase)
b, c, d, e, c_z, d_z, e_z = sp.symbols("b c d e c_z d_z e_z", cls=sp.IndexedBase)
a, C = sp.symbols("a C")


def layer(c, d, e):
    return c[j] + sp.Sum(d[j, k] * h[t - 1, n, k], k) + sp.Sum(e[j, l] * x[n, t, l], l)


# %% [markdown] tags=["slide"]
# ### The state's own next value is one of its children

# %% tags=["more"]
equations = [
    sp.Eq(p[t, n, j], layer(c, d, e)),
    sp.Eq(q[t, n, j], layer(c_z, d_z, e_z)),
    sp.Eq(z[t, n, j], sigmoid(q[t, n, j])),
    sp.Eq(h[t, n, j], (1 - z[t, n, j]) * h[t - 1, n, j] + z[t, n, j] * sp.tanh(p[t, n, j])),
    sp.Eq(y_hat[n], a + sp.Sum(b[j] * h[t.upper, n, j], j)),
    sp.Eq(C, sp.Sum((y_hat[n] - y[n]) ** 2, n) / 2),
]
gated = derive(equations, parameters=[a, b, c, d, e, c_z, d_z, e_z])
gated.only(h)

# %% [markdown]
# One share comes back multiplied by $1 - z$ alone, with no $d$ and no slope of tanh. While the gate is shut, the gradient
# passes almost unchanged. That eases the dilemma: a unit can ignore noise by shutting its gate, without saturating its state.

# %% [markdown] tags=["slide"]
# ### Question: how should the gate start?
#
# The cue must reach across 80 steps at the very first update. Which gate bias $c_z$ do you start from?
#
# - [ ] $+4$, so that the cue is let in
#   So is all the noise. With $z \approx 0.98$ this is the plain RNN again.
# - [ ] $0$, and let training decide
#   Then $1 - z = 0.5$. Training cannot decide by a gradient that has vanished.
# - [x] $-4$, nearly shut
#   Then $1 - z \approx 0.98$, and $0.98^{80} \approx 0.2$.

# %% [markdown]
# `derive` has also written the code, so we can go straight back to the delay that defeated us. The data, the learning rate and
# the number of updates are as before.


# %%
def gated_start(bias, seed):
    return gated.init(N_x=2, N_h=8, seed=seed) | {"b": rnn.init(2, 8, 1, seed).b[0], "c_z": np.full(8, bias)}


def last_targets(delay, sequences, seed):
    x, y = recall.cues(delay, sequences, seed)
    return {"x": x, "y": y[:, -1, 0]}


def gated_right_answers(delay, seed):
    old, new = last_targets(delay, 64, seed), last_targets(delay, 400, seed + 100)
    *_, last = optimise.adam(lambda w: gated.cost_and_gradient(**w, **old), gated_start(-4, seed), 50, 0.02)
    return np.mean(np.sign(gated.evaluate(**last.params, **new)["y_hat"]) == new["y"])


with_gates = [gated_right_answers(80, seed) for seed in range(6)]

one = last_targets(80, 1, seed=0)
reach = {"no gate": rnn.backward(rnn.init(2, 8, 1), one["x"][0], np.eye(81)[-1]).dC_dh}
for bias in (0, -4):
    reach[f"gate, $c_z = {bias}$"] = gated.evaluate(**gated_start(bias, 0), **one)["dC/dh"][:, 0]

# %% [markdown] tags=["slide"]
# ### The same task, with gates

# %% tags=["more"]
# Figure: how much of the gradient reaches each step, and what is learned
fig, (left, right) = figure(
    "With a gate bias of minus 4 the gradient stays level over 80 steps, and the gated networks recall the cue.",
    ncols=2,
    width_ratios=(2, 1),
)
for (label, lam), colour in zip(reach.items(), (ORANGE, PURPLE, GREEN)):
    left.semilogy(
        range(1, 82), np.linalg.norm(lam, axis=1) / np.linalg.norm(lam[-1]), color=colour, label=label
    )
left.set(xlabel="step $t$", ylabel=r"$\|\lambda_t\| \,/\, \|\lambda_T\|$", title="Before training")
left.legend()
right.plot(np.linspace(-0.25, 0.25, 6), scores[-1], "o", color=ORANGE)
right.plot(np.linspace(0.75, 1.25, 6), with_gates, "o", color=GREEN)
right.axhline(0.5, color=GREY, linestyle=":")
right.set(ylabel="share of right answers", xlim=(-0.5, 1.5), title="After, at a delay of 80")
right.set_xticks([0, 1], ["no gate", "gate, $c_z = -4$"])
fig

# %% [markdown]
# A gate that starts half open only slows the decay. With a bias of $-4$ the first step matters nearly as much as the
# last, and all six networks learn the task.
#
# The two famous cells are built on this path. The **gated recurrent unit** (GRU) is ours with a second gate, which scales
# $h_{t-1}$ inside $p_t$. The **long short-term memory** (LSTM) keeps a separate memory $s_t = f_t\, s_{t-1} + i_t \tanh p_t$
# and shows $h_t = o_t \tanh s_t$, where $f$, $i$ and $o$ are gates like our $z$. Either is a few more lines in `equations`.
#
# Gates leave the paths through $d$ in place, and those can still explode. A small $\rho$ is no guarantee against that.
# The matrix $d = \begin{pmatrix} 2 & -2 \\ 2 & -2 \end{pmatrix}$ has $\rho = 0$, because its two columns cancel. Let the second unit
# saturate while the first stays near zero, and nothing cancels: each step back doubles the gradient. We are safe only if
# $d$ lengthens no vector at all.

# %% [markdown] tags=["slide"]
# ### When gradients explode: clipping
#
# Keep the direction of the gradient $g$, and limit its length:
#
# $$g \;\leftarrow\; g \,\min\Big(1,\; \frac{\text{limit}}{\|g\|}\Big).$$
#
# No step of plain gradient descent is then longer than the learning rate $\eta$ times the limit.

# %% [markdown]
# This is `max_norm` in `rnn.train`. To see why it helps, take one neuron with no input, $h_t = \tanh(c + d\,h_{t-1})$, and ask
# for $h_{30} = 0.3$. For $d > 1$ the state runs to one of two resting values, and the sign of $c$ decides which. So the
# cost has a cliff along $c = 0$. The dotted line marks the valley where the cost is zero.

# %% [markdown] tags=["slide"]
# ### A cliff in the cost of one neuron
#
# **Predict, then slide.** What will a limit of 1 change? Can it be too low?

# %% tags=["more"]
explore.cliff()

# %% [markdown]
# With the limit at 100 nothing is clipped. One step lands on the cliff's face, and the slope there throws the weights across
# the picture. At 1 the path bumps against the cliff, and follows it into the valley. At 0.1 every step is cut short.
# Clipping tames a gradient that is too long. It does nothing for one that has vanished.

# %% [markdown] tags=["slide"]
# ## Must we keep the past?
#
# Now for the second trouble. BPTT carries $\lambda_t$ backwards. Could we carry something *forwards* instead?

# %% tags=["more"]
# Figure: what each method keeps
two_modes()

# %% [markdown]
# The backward pass cannot start until the sequence has ended, and it needs every state $h_t$ on its way back.
# A network that listens to a sensor all year would run out of memory before it learned anything. We want the
# lower row: some quantity $M_t$ that moves along with the state, and lets us forget all that came before.

# %% [markdown] tags=["slide"]
# ### One neuron, one weight
#
# Let $h_t = \tanh(c + d\,h_{t-1} + e\,x_t)$. Nudge $d$ by $\delta$ and rerun from the start. The state $h_t$ moves by
# $m_t\,\delta$, and we call $m_t$ the **influence** of $d$. The nudge arrives by two routes:
#
# $${\color{#0072B2}m_t} = (1 - h_t^2)\,\big(\underbrace{h_{t-1}}_{\text{directly}} +
# \underbrace{d\,{\color{#0072B2}m_{t-1}}}_{\text{through } h_{t-1}}\big), \qquad m_0 = 0 .$$

# %% [markdown]
# This is the product rule on $d\,h_{t-1}$, times the slope of tanh. Both factors of the product depend on $d$,
# since the earlier state was computed with the same weight. We start from $m_0 = 0$ because $h_0 = 0$ whatever
# the weights are.
#
# In lesson 02 each node summed over its *children*. Here each node sums over its *parents*, which is called
# **forward mode**. Let SymPy check it, by differentiating three steps written out in full.


# %%
def recursion_less_calculus(steps):
    c, d, e = sp.symbols("c d e")
    h = m = 0
    for x_t in sp.symbols(f"x_:{steps}"):
        h_before, h = h, sp.tanh(c + d * h + e * x_t)
        m = (1 - h**2) * (h_before + d * m)
    return sp.expand(m - h.diff(d))


print("recursion - calculus =", recursion_less_calculus(3))

# %% [markdown]
# Now for the cost. It is a sum over time, $C = \sum_t C_t$ with $C_t = \frac12(\hat y_t - y_t)^2$ and
# $\hat y_t = a + b\,h_t$. The term $C_t$ feels $d$ only through $h_t$, so
#
# $$\frac{\partial C}{\partial d} = \sum_t (\hat y_t - y_t)\, b\; m_t .$$
#
# Everything in term $t$ is known at time $t$. We add it to a running total and move on.

# %% [markdown] tags=["slide"]
# ### Many neurons: real-time recurrent learning (RTRL)
#
# Stack $u_t = (1, h_{t-1}, x_t)$ and $w = [\,c \;\; d \;\; e\,]$, so that $p_t = w\,u_t$.
# Let $M_{tjkl}$ be the influence of the weight $w_{kl}$ on the state $h_{tj}$.
#
# $${\color{#0072B2}M_{tjkl}} = (1 - h_{tj}^2)\Big(\delta_{jk}\,u_{tl} + \sum_n d_{jn}\,{\color{#0072B2}M_{(t-1)nkl}}\Big)$$
#
# $$\frac{\partial C_t}{\partial w_{kl}} = \sum_j \Big(\sum_i (\hat y_{ti} - y_{ti})\,b_{ij}\Big)\,{\color{#0072B2}M_{tjkl}}$$

# %% [markdown]
# Stacking lets one formula serve $c$, $d$ and $e$, so $l$ now runs over all $1 + N_h + N_x$ entries of $u_t$. The four
# indices of $M$ say *when* ($t$), *which state* ($j$) and *which weight* ($k, l$).
#
# The two routes are the same as before. The Kronecker delta $\delta_{jk}$ says that a weight in row $k$ acts directly on
# unit $k$ alone. One step later the matrix $d$ has spread its effect from every unit $n$ to every unit $j$. So we must
# track each weight's influence on *each* state. The output parameters $a$ and $b$ never touch the state, and their
# gradients are those of lesson 03.

# %% [markdown] tags=["slide"]
# ### One step, in code


# %% tags=["more"]
def rtrl_step(params, h, M, x_t, y_t):
    a, b, c, d, e = params
    u, w, j = np.hstack([1, h, x_t]), np.column_stack([c, d, e]), range(len(h))
    h = np.tanh(w @ u)
    M = np.einsum("jn,nkl->jkl", d, M)  # through the previous state
    M[j, j] += u  # directly, where k = j
    M *= (1 - h**2)[:, None, None]
    error = a + b @ h - y_t
    dC_dw = np.einsum("j,jkl->kl", error @ b, M)
    dC_dc, dC_dd, dC_de = np.hsplit(dC_dw, [1, 1 + len(h)])
    return h, M, rnn.Params(error, np.outer(error, h), dC_dc[:, 0], dC_dd, dC_de)


# %% [markdown]
# `np.einsum` takes the indices of our formulas, and sums over any that is missing after the arrow. The function returns the new state,
# the new influence and this step's share of the gradient. If we are right, the shares add up to what BPTT finds.

# %% [markdown] tags=["slide"]
# ### Is it the same gradient?

# %% tags=["more"]
params = rnn.init(n_in=2, n_hidden=5, n_out=3)
inputs, targets = np.hsplit(np.random.default_rng(0).normal(size=(200, 5)), [2])

state, M, by_hand = np.zeros(5), np.zeros((5, 5, 1 + 5 + 2)), 0
for x_t, y_t in zip(inputs, targets):
    state, M, share = rtrl_step(params, state, M, x_t, y_t)
    by_hand += flatten(share)

by_bptt = flatten(rnn.cost_and_gradient(params, inputs, targets)[1])
print(f"our loop against BPTT: {abs(by_hand - by_bptt).max():.0e}")
print(f"rnn.rtrl against BPTT: {abs(flatten(rnn.rtrl(params, inputs, targets)[1]) - by_bptt).max():.0e}")

# %% [markdown]
# They agree to rounding error, and so does `rnn.rtrl`, the library's compiled form of our loop. Both modes multiply
# the same local derivatives along the same paths of the graph. They differ only in which end they start from.
# So why does almost everyone go backwards?

# %% [markdown] tags=["slide"]
# ### The price
#
# There are about $N_h^2$ weights, so $M_t$ has about $N_h^3$ entries. Each new entry is a sum of $N_h$ products.
#
# | | carries | multiplications a step | memory |
# |---|---|---|---|
# | BPTT | ${\color{#D55E00}\lambda_t}$, backwards | $O(N_h^2)$ | $O(N_h^2 + T N_h)$ |
# | RTRL | ${\color{#0072B2}M_t}$, forwards | $O(N_h^4)$ | $O(N_h^3)$, whatever $T$ |

# %% [markdown]
# Here is the course's one idea, seen from the other side. The backward pass carries
# <span style="color:#D55E00">what the future says about the present</span>, and since there is one cost, that is
# one vector. Forward mode does not know the future. It has to carry
# <span style="color:#0072B2">an answer for every weight</span>, ready for whatever error may come.
#
# Let us count the multiplications and the numbers kept, with `forward_mode.prices`, and time both methods on your
# machine. On log axes a power law is a straight line, and its slope is the exponent. The legends give the slope at the right-hand end.


# %%
def measure(n_hidden, T):
    params, x = rnn.init(1, n_hidden, 1), np.sin(np.arange(T))
    prices = forward_mode.prices(1, n_hidden, 1, T)
    for name, method in (("BPTT", rnn.cost_and_gradient), ("RTRL", rnn.rtrl)):
        seconds = min(timeit.repeat(partial(method, params, x, x), number=1, repeat=3))
        yield prices[name].multiplications, 1000 * seconds, prices[name].memory


# %% [markdown] tags=["slide"]
# ### The price of a wider network ($T = 50$)

# %% tags=["more"]
# Figure: the price against the number of hidden units
widths = [1, 2, 4, 8, 16, 32, 64]  # timed on your machine, so the middle panel varies
bptt, rtrl = zip(*[measure(n_hidden, T=50) for n_hidden in widths])
growth("hidden units $N_h$", widths, {"BPTT": bptt, "RTRL": rtrl})

# %% [markdown]
# The counts have slopes close to 2 and 4. At 64 units RTRL does about 1,400 times as many multiplications. The
# clock tells a blurrier story. For small networks both curves are nearly flat, because the time goes into calling
# functions and checking arguments. To learn how an algorithm scales, count.
#
# What RTRL buys is a memory that does not grow with $T$, and a share of the gradient that is ready at each step. So we can
# *use* it at once. Let us forecast the sea temperature off Peru, in a single pass through 61 years, learning as we go.

# %% [markdown] tags=["slide"]
# ### Learning while the data arrive
#
# We forecast next month's sea temperature, and update the weights after every month.

# %% tags=["more"]
temperature = data.el_nino()
series = (temperature.to_numpy()[:, None] - 23) / 2  # roughly centred and scaled

params, errors = rnn.init(1, 8, 1), []
state, M = np.zeros(8), np.zeros((8, 8, 1 + 8 + 1))
for x_t, y_t in zip(series[:-1], series[1:]):
    state, M, share = rtrl_step(params, state, M, x_t, y_t)
    errors.append(2 * share.a[0])  # dC_t/da is the forecast's error, here in °C
    params = rnn.Params(*(theta - 0.03 * slope for theta, slope in zip(params, share)))

# %% [markdown] tags=["slide"]
# ### Every forecast is made before its month is seen

# %% tags=["more"]
# Figure: the error of the online forecasts
fig, ax = figure(
    "The network's forecast error starts above that of repeating last month, and falls well below it."
)
for misses, style, label in (
    (np.diff(temperature), TRUTH, "same as last month"),
    (errors, PREDICTION, "RTRL, one pass"),
):
    ax.plot(
        temperature.index[60:],
        np.convolve(np.square(misses), np.ones(60) / 60, "valid") ** 0.5,
        **style,
        label=label,
    )
ax.set(xlabel="year", ylabel="RMS error of the last 5 years, °C", ylim=(0, 1.6))
ax.legend(loc="lower left")
fig

# %% [markdown]
# The network soon beats the rule "same as last month", and it never looks at a month twice. (It does not beat lesson 01:
# AR(2), fitted to all 61 years at once, misses by 0.58 °C.)
#
# We did cheat a little. Once the weights move, $M_t$ holds influences that were computed with older weights, so the gradient is
# no longer exact. With a small learning rate the difference is small.

# %% [markdown] tags=["slide"]
# ### Question: would RTRL have found the cue?
#
# We go back to the plain network and the delay of 80, and use RTRL in place of BPTT. It
#
# - [ ] learns, since no error has to travel back.
#   The influence travels forwards through the same factors, and fades just as much.
# - [x] fails in just the same way.
#   It computes the same gradient. What it saves is memory and waiting, not signal.
# - [ ] does worse, since it only approximates BPTT.
#   While the weights are fixed, it is exact.

# %% [markdown]
# ## Where it breaks
#
# For a network of any size, $N_h^4$ is out of reach. The usual compromise is **truncated BPTT**, `rnn.truncated_bptt`. Cut the
# sequence into windows, pass the *state* on from each to the next, but start each window's backward pass afresh. It keeps
# one window of states, at BPTT's price. The loss is every path that crosses a cut.

# %% [markdown] tags=["slide"]
# ### A short window cannot see the cue
#
# In a sequence of ten steps, how long is the gradient for the weights that read the cue?

# %% tags=["more"]
for window in (5, 9, 10):
    _, slopes = rnn.truncated_bptt(rnn.init(2, 8, 1), *recall.cues(9, sequences=1), window, final_error)
    print(f"window of {window:2} steps: a gradient of length {np.linalg.norm(slopes.e[:, 0]):.2g}")

# %% [markdown]
# Unless one window holds both the cue and the question, that gradient is exactly zero, and more data will not bring it back.
# And the last number, with nothing cut, is already below $10^{-4}$. That was the first trouble.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - <span style="color:#D55E00">What the future says about the present</span> is a long product. The spectral radius and
#   the saturation of tanh decide whether it vanishes or explodes.
# - Gates keep a vanishing gradient alive. Clipping limits an exploding one.
# - RTRL carries the <span style="color:#0072B2">influence of every weight</span> forwards. It finds BPTT's gradient,
#   at $O(N_h^4)$ a step, in memory that does not grow with $T$.
# - Truncation is cheap, and blind to whatever crosses a cut.

# %% [markdown]
# So far every cost has been a squared error. In lesson 05 we change that, and meet a cost that is no sum over time.
#
# In the [exercises](../exercises/04_forward_mode.ipynb) you will find two cases where forward mode is as cheap as
# BPTT, and measure where a network turns chaotic.
#
# ## References
#
# - R. J. Williams and D. Zipser (1989). A learning algorithm for continually running fully recurrent neural networks. *Neural Computation* 1.
# - Y. Bengio, P. Simard and P. Frasconi (1994). Learning long-term dependencies with gradient descent is difficult. *IEEE Transactions on Neural Networks* 5.
# - R. Pascanu, T. Mikolov and Y. Bengio (2013). On the difficulty of training recurrent neural networks. *ICML*. Cliffs and clipping.
# - S. Hochreiter and J. Schmidhuber (1997). Long short-term memory. *Neural Computation* 9.
# - F. A. Gers, J. Schmidhuber and F. Cummins (2000). Learning to forget: continual prediction with LSTM. *Neural Computation* 12.
# - K. Cho and others (2014). Learning phrase representations using RNN encoder-decoder for statistical machine translation. *EMNLP*. The GRU.
# - Data: NOAA National Weather Service, ERSST.V3B.
