# %% [markdown] tags=["slide"]
# # 06. ARMA
#
# Every year a random shock hits a river, and echoes on for years. We record the river, never the shocks.
# **How probable is our record?**

# %%
import numpy as np
import sympy as sp
from scipy.linalg import toeplitz
from scipy.optimize import minimize

from course_lib import data
from course_lib.explore import arma as explore
from course_lib.models import arma
from course_lib.numerics import tape
from course_lib.numerics.results import quietly
from course_lib.plots import BAND, BLUE, GREEN, OBSERVED, ORANGE, PREDICTION, PURPLE, TRUTH, figure
from course_lib.plots.arma import chain
from course_lib.plots.flow_graphs import draw
from course_lib.symbolic import FlowGraph

# %% tags=["more"]
# Figure: shocks, the echo of one shock, and the sum of all the echoes
shocks, echo = np.random.default_rng(0).normal(size=50), np.r_[1, 1.3 * 0.8 ** np.arange(49)]
alt = "Independent shocks, the fading echo of one, and the smooth series that the echoes add up to."
fig, (left, middle, right) = figure(alt, ncols=3, size=(9, 2.7), width_ratios=(3, 2, 3))
left.bar(np.arange(1, 51), shocks, color=ORANGE)
left.set(title="hidden: the shocks", xlabel="year $t$", ylabel=r"$\varepsilon_t$")
middle.bar(np.arange(16), echo[:16], color=GREEN)
middle.set(title="the echo of one", xlabel="years since the shock")
right.plot(np.arange(1, 51), np.convolve(shocks, echo)[:50], **TRUTH)
right.set(title="observed: all the echoes, added", xlabel="year $t$", ylabel="$X_t$")
fig

# %% [markdown]
# In Part I the hidden state was a function of the data: run the network, and you knew it. From now on it is
# *random*. Many histories of shocks could have made the same record, and its probability is an integral over
# all of them. That sounds hopeless, yet it takes a loop of three lines. After this lesson you can
#
# - read an ARMA model's behaviour from its roots;
# - derive its exact likelihood as a recursion, gaps included, and differentiate it;
# - fit it, choose its size, criticise it, and forecast with it.

# %% [markdown] tags=["slide"]
# ## The model
#
# $$X_t = \varepsilon_t + \underbrace{\sum_{i=1}^{p} a_i\, X_{t-i}}_{\text{autoregression}}
# + \underbrace{\sum_{j=1}^{q} b_j\, \varepsilon_{t-j}}_{\text{moving average}},
# \qquad \varepsilon_t \sim \mathcal N(0, \sigma^2) \text{ independently}.$$
#
# This is the **autoregressive moving-average** model ARMA$(p, q)$, with parameters $\theta = (a, b, \sigma^2)$. For a series with mean $\mu$, read
# $X_t - \mu$ for $X_t$ throughout.

# %% [markdown]
# The first sum is lesson 01's regression on past values, whose intercept was $\mu\,(1 - \sum_i a_i)$. The
# second is a regression on past *shocks*, which are in nobody's data table. It earns its trouble by economy: the
# echo above needs just $a_1 = 0.8$ and $b_1 = 0.5$, where a pure autoregression would need infinitely many terms.
#
# Does an echo always fade? After $q$ steps the shock has left the second sum, and the echo obeys
# $X_t = \sum_i a_i X_{t-i}$. Try $X_t = z^t$, and divide by $z^{t-p}$. It works whenever $z$ is a root of the first
# polynomial below, and the echo is a mixture of such powers. A root may be complex, and then its powers spiral.

# %% [markdown] tags=["slide"]
# ### The roots tell the story
#
# $$\text{AR roots: } z^p - a_1 z^{p-1} - \dots - a_p = 0, \qquad \text{MA roots: } z^q + b_1 z^{q-1} + \dots + b_q = 0.$$
#
# If every AR root has $|z| < 1$, echoes fade and the series is **stationary**: its distribution does not change
# with time. A root's size says how slowly the echo fades, and its angle how fast it swings.

# %% [markdown]
# Judge by the roots, never by the coefficients: $a = (1.2, -0.5)$ is stationary, and $a = (0.7, 0.4)$ is not.
# (Many books reverse the polynomials, and so want their roots *outside* the unit circle.)
#
# Two more views will help. The **autocorrelation** at lag $n$ is the correlation of $X_t$ with $X_{t+n}$. The
# **spectrum** says how the variance is shared among waves of each frequency $f$, in cycles per step.
#
# To find it, feed the model a wave of shocks, $\varepsilon_t = z^t$ with $z = e^{2\pi \mathrm{i} f}$. Substitute, and you
# will see that the same wave comes out, scaled by the ratio of the two polynomials. Independent shocks hold all
# frequencies equally, so
#
# $$\text{spectrum}(f) = \sigma^2\, \frac{|z^q + b_1 z^{q-1} + \dots + b_q|^2}{|z^p - a_1 z^{p-1} - \dots - a_p|^2},
# \qquad z = e^{2\pi \mathrm{i} f} .$$

# %% [markdown] tags=["slide"]
# ### Question: roots on top of roots
#
# **Predict.** The AR roots have size 0.8 and angle 0.1 of a turn. You put the MA roots on top of them. What is left?
#
# - [ ] A cycle twice as strong.
#   The MA roots are in the numerator. They dig where the AR roots raise.
# - [x] Plain noise.
#   The two polynomials cancel, and the spectrum is flat.
# - [ ] A series that is zero at every step.
#   Only the echo cancels. The shock itself still arrives.

# %% [markdown] tags=["slide"]
# ### One model, four views
#
# Move the AR size to 0.99, and the MA size to 1. Then match both pairs, at size 0.8 and angle 0.1 of a turn.

# %% tags=["more"]
explore.roots()

# %% [markdown]
# An AR root near the circle raises a peak at its angle: at a tenth of a turn, the path swings once in ten
# steps. An MA root digs a notch. One on top of the other, they cancel and leave plain noise. Remember that,
# for it will make fitting hard.
#
# ## The likelihood, the slow way
#
# Take ARMA(1, 1), and write $a$ and $b$ for its two coefficients. Split each value into the new shock, and
# the part that the past had already settled. We call that part the **state** $S_t$.

# %% [markdown] tags=["slide"]
# ### All that the past hands on
#
# $$X_t = S_t + \varepsilon_t, \qquad S_{t+1} = a X_t + b\,\varepsilon_t .$$

# %% tags=["more"]
chain()

# %% [markdown]
# Only the shaded nodes are observed. Substitute the first equation into the second:
#
# $$S_{t+1} = a S_t + (a + b)\,\varepsilon_t .$$
#
# So a shock of 1 echoes in $X$ as $1,\ (a + b),\ a\,(a + b),\ a^2 (a + b), \dots$ Call these $\psi_0, \psi_1, \dots$
# Each value is a sum of such echoes, and two values are correlated through the shocks that they share:
#
# $$X_t = \sum_{k \ge 0} \psi_k\, \varepsilon_{t-k}, \qquad
# \operatorname{Cov}(X_{t+n}, X_t) = \sigma^2 \sum_{k \ge 0} \psi_{k+n}\, \psi_k .$$
#
# Sums of Gaussians are Gaussian, so the whole record is one draw from a $T$-dimensional Gaussian, and we now
# know its covariance matrix $\Sigma$. Each diagonal holds one lag, and `toeplitz` builds such a matrix from its first row.
# Let us score a century of the Nile's yearly flow, at a first guess for $\theta$.

# %% [markdown] tags=["slide"]
# ### One big Gaussian


# %% tags=["more"]
def dense_loglik(a, b, sigma2, x):
    psi = np.r_[1, (a + b) * a ** np.arange(len(x) + 2000)]  # until the echo has died
    Sigma = sigma2 * toeplitz([psi[n:] @ psi[: len(psi) - n] for n in range(len(x))])
    return -(np.linalg.slogdet(2 * np.pi * Sigma)[1] + x @ np.linalg.solve(Sigma, x)) / 2


nile = data.nile()
x = (nile - nile.mean()).to_numpy()
print(f"log-likelihood of the Nile: {dense_loglik(0.8, -0.5, 20_000, x):.8f}")

# %% [markdown]
# This is exact, and we will keep it as a referee. But it takes $O(T^3)$ time, and for a million steps $\Sigma$
# alone would fill eight terabytes.
#
# Here is a cheaper idea. If we knew $S_1$, we could peel off the shocks one by one: $\varepsilon_1 = x_1 - S_1$
# gives $S_2$, which gives $\varepsilon_2$, and so on. Pretend that $S_1 = 0$, and minimise the sum of the squared
# shocks. This is the **conditional sum of squares**. We will soon see what the pretence costs. The honest
# course is to admit that we do not know $S_1$, and carry our doubt along.

# %% [markdown] tags=["slide"]
# ## The likelihood as a recursion
#
# Carry a **belief** about the state, $\color{#0072B2}p(s_t \mid x_{1:t-1})$, where $x_{1:t}$ means $x_1, \dots, x_t$.
#
# $$p(x_t \mid x_{1:t-1}) = \underbrace{\int}_{\text{sum}}
# \underbrace{p(x_t \mid s_t)\; {\color{#0072B2}p(s_t \mid x_{1:t-1})}}_{\text{product}}\, ds_t .$$
#
# That is one factor of the likelihood. By Bayes' rule, the product divided by it is our belief about $S_t$ once we have
# seen $x_t$. And $S_{t+1} = a x_t + b\,(x_t - S_t)$ turns that into the next belief.

# %% [markdown]
# In the chain, everything that passes from past to future goes through $S_t$. So we need not integrate over
# all the states at once. We multiply in one step, sum out one state, and move on. This is the **sum-product**
# algorithm, and the factors that it yields are those of lesson 01's chain rule.
#
# For Gaussians, the integrals come down to one fact, which will serve us for the rest of Part II.

# %% [markdown] tags=["slide"]
# ### What seeing $X$ tells us about $W$
#
# Let $W$ and $X$ be jointly Gaussian, with covariance $k$, and let $X$ have variance $V$. We see $X$, and it exceeds
# its mean by a surprise $v$. Then
#
# $$\boxed{\;\text{the mean of } W \text{ moves by } \frac{k}{V}\, v, \qquad \text{and its variance falls by } \frac{k^2}{V}.\;}$$

# %% [markdown]
# To see why, split $W$ into $(k/V)\,v$ and a remainder. The remainder's covariance with $X$ is $k - (k/V)\,V = 0$, and
# jointly Gaussian variables that are uncorrelated are independent. So seeing $X$ tells us nothing about the remainder.
# It reveals the first part exactly, and that part's variance was $k^2/V$.

# %% [markdown] tags=["slide"]
# ### How much of the surprise was the shock?
#
# Let our belief about $S_t$ be $\mathcal N(m_t^-, P_t^-)$; the minus sign says "before seeing $x_t$". Then
# $X_t = S_t + \varepsilon_t$ has variance $V_t = P_t^- + \sigma^2$. Its surprise $v_t = x_t - m_t^-$ is called the **innovation**.

# %% tags=["more"]
# Figure: simulated shocks against innovations, with much doubt about the state and with little
alt = "Two clouds of shocks against innovations. With less doubt about the state, the cloud is thinner and steeper."
fig, axes = figure(alt, ncols=2, size=(9, 2.9), sharey=True)
shocks, errors = np.random.default_rng(0).normal(size=(2, 400))
for ax, doubt, title in zip(
    axes, (1, 0.05), (r"much doubt: $P_t^- = \sigma^2$", r"little: $P_t^- = \sigma^2/20$")
):
    ax.plot(shocks + np.sqrt(doubt) * errors, shocks, **OBSERVED | {"markersize": 2})
    ax.axline(
        (0, 0), slope=1 / (1 + doubt), **PREDICTION, label=f"slope $\\sigma^2/V_t$ = {1 / (1 + doubt):.2f}"
    )
    ax.set(title=title, xlabel="innovation $v_t$", xlim=(-5, 5), ylim=(-4.2, 4.2))
    ax.legend(loc="upper left")
axes[0].set(ylabel=r"shock $\varepsilon_t$")
fig

# %% [markdown]
# Each dot is one simulated step. Part of its innovation is the new shock, and part is our error about the state.
# The surer we were of the state, the more of the surprise we put down to the shock, and the
# less scatter is left. The fact gives both numbers. Take $W = \varepsilon_t$, whose covariance with $X_t$ is $k = \sigma^2$:
#
# $$\mathbb E[\varepsilon_t \mid x_{1:t}] = \frac{\sigma^2}{V_t}\, v_t, \qquad
# \operatorname{Var}(\varepsilon_t \mid x_{1:t}) = \sigma^2 - \frac{\sigma^4}{V_t} = \frac{\sigma^2}{V_t}\, P_t^- .$$
#
# Put these into $S_{t+1} = a x_t + b\,\varepsilon_t$, and we have the next belief. To start the belief, recall that
# $S_{t+1} = a S_t + (a + b)\,\varepsilon_t$. A stationary state keeps its variance $P$, so $P = a^2 P + (a + b)^2 \sigma^2$.

# %% [markdown] tags=["slide"]
# ### The exact likelihood of ARMA(1, 1)
#
# $$v_t = x_t - m_t^-, \qquad V_t = P_t^- + \sigma^2, \qquad
# C = -\log p(x_{1:T}) = \tfrac12 \sum_t \Big( \log 2\pi V_t + \frac{v_t^2}{V_t} \Big),$$
#
# $${\color{#0072B2} m_{t+1}^- = a\,x_t + b\,\frac{\sigma^2}{V_t}\, v_t, \qquad P_{t+1}^- = b^2\, \frac{\sigma^2}{V_t}\, P_t^-}.$$
#
# Start from the stationary belief: $m_1^- = 0$ and $P_1^- = \sigma^2 (a + b)^2 / (1 - a^2)$.

# %% [markdown] tags=["slide"]
# ### Three lines in a loop


# %% tags=["more"]
def innovations(a, b, sigma2, x):
    m_pred, P_pred = 0, sigma2 * (a + b) ** 2 / (1 - a**2)
    for x_t in x:
        v, V = x_t - m_pred, P_pred + sigma2
        yield v, V
        m_pred, P_pred = a * x_t + b * sigma2 / V * v, b**2 * sigma2 / V * P_pred


def cost(theta, x):
    return sum(tape.log(2 * np.pi * V) + v**2 / V for v, V in innovations(*theta, x)) / 2


# %% [markdown]
# `yield` hands out one pair at each step, and then lets the loop carry on. Lesson 02's `tape.log` acts like NumPy's on
# plain numbers, and will give us a gradient later.

# %%
print(f"log-likelihood of the Nile: {-cost((0.8, -0.5, 20_000), x):.8f}")

# %% [markdown]
# The referee agrees, and the time is now $O(T)$. Notice that $P_t^-$ never looks at the data. Notice too that
# with $P_1^- = 0$ it stays zero, and we are back at the conditional sum of squares. So that shortcut is good
# only if our doubt starts small and dies quickly.
#
# It need not start small. With $a = 0.99$ and $b = 0$, the first value has variance $50\,\sigma^2$, and the shortcut
# takes it all for one shock. Over 100 steps, that alone makes its estimate of $\sigma^2$ average 1.5 times the truth.
# Nor need the doubt die.

# %% [markdown] tags=["slide"]
# ### When can we recover the shocks?


# %% tags=["more"]
# Figure: the doubt about the state, and two likelihoods for an MA root on the circle
def best_loglik(a, b, x):  # with sigma2 at its best; a and b may be whole grids
    sigma2 = sum(v**2 / V for v, V in innovations(a, b, 1, x)) / len(x)
    return -cost((a, b, sigma2), x)


alt = "Left, the state's variance dies fast, slowly or never. Right, the exact likelihood peaks at b = -1; the conditional one does not."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3.2))
for b, colour in ((1.25, PURPLE), (1, ORANGE), (0.9, GREEN), (0.5, BLUE)):
    doubts = [V - 1 for _, V in innovations(0, b, 1, np.zeros(40))]
    left.semilogy(np.arange(1, 41), doubts, color=colour, label=f"$b = {b}$")
left.set(title="doubt about the state, for $a = 0$", xlabel="step $t$")
left.set(ylabel=r"$P_t^- / \sigma^2$", ylim=(1e-5, 3))
left.legend(loc=(0.24, 0.02))
changes, b = np.diff(x, 2), np.linspace(-1.1, -0.6, 101)
peeled = [0 * b]
for change in changes:
    peeled.append(change - b * peeled[-1])
conditional = -len(changes) / 2 * (np.log(2 * np.pi * np.mean(np.square(peeled[1:]), axis=0)) + 1)
right.plot(b, best_loglik(0, b, changes), **TRUTH, label="exact")
right.plot(b, conditional, **PREDICTION, label="conditional")
right.set(title="MA(1) for the Nile, differenced twice", xlabel="$b$")
right.set(ylabel="log-likelihood", ylim=(-670, -640))
right.legend()
fig

# %% [markdown]
# For $|b| < 1$ each step multiplies the doubt by less than $b^2$, so the past reveals the shocks. Such a model,
# with every MA root inside the circle, is **invertible**. For $|b| > 1$ the doubt stays. But $(b, \sigma^2)$ and
# $(1/b,\, b^2\sigma^2)$ give the very same $\Sigma$, so no data can tell these twins apart, and we report the invertible one.
#
# On the circle the doubt fades only as $1/t$, and that is no rare case. Taking differences $x_t - x_{t-1}$ of a
# series that is already stationary puts an MA root exactly there. The Nile's yearly changes are already stationary. On the
# right we took *their* differences, and scored each $b$ with its best $\sigma^2$.
#
# Well inside the circle the two nearly agree. But the exact likelihood peaks at $b = -1$, while the conditional one
# stops short of it and then falls off a cliff: each step multiplies its false start by $|b|$.

# %% [markdown] tags=["slide"]
# ### Question: surprise and shock
#
# When is the innovation $v_t$ equal to the shock $\varepsilon_t$?
#
# - [ ] Always: they are two names for one thing.
#   The innovation also holds our error about the state.
# - [ ] Whenever we know the true parameters.
#   Even then $S_1$ is unknown, and for $|b| > 1$ that doubt never dies.
# - [x] When $P_t^-$ has fallen to zero.
#   Then $m_t^- = S_t$, and all of the surprise is the shock.

# %% [markdown]
# ## Any order
#
# With more lags, today's value and shock owe something to several later values. So the state becomes a ledger, whose
# entry $S_{t,i}$ is what the past has already paid towards $X_{t+i-1}$. Each step cashes the top entry, moves the rest up,
# and pays in.

# %% [markdown] tags=["slide"]
# ### The state of ARMA(2, 2) is a ledger
#
# $$X_t = S_{t,1} + \varepsilon_t, \qquad
# S_{t+1} = \underbrace{\begin{bmatrix} S_{t,2} \\ 0 \end{bmatrix}}_{\text{move up}}
# + \underbrace{\begin{bmatrix} a_1 \\ a_2 \end{bmatrix} X_t + \begin{bmatrix} b_1 \\ b_2 \end{bmatrix} \varepsilon_t}_{\text{pay in}} .$$
#
# Substitute for $X_t$, as before. With $a$ and $b$ for the two columns,
#
# $$S_{t+1} = A\,S_t + (a + b)\,\varepsilon_t, \qquad A = \begin{bmatrix} a_1 & 1 \\ a_2 & 0 \end{bmatrix} .$$

# %% [markdown]
# Any order works alike. Pad $a$ and $b$ with zeros to length $\max(p, q)$. Then $A$ has $a$ down its first column, and
# ones just above its diagonal. The innovation $v_t$ and its variance $V_t$ use the top entries of $m_t^-$ and $P_t^-$.
#
# Now use the Gaussian fact on the whole next state, $W = S_{t+1}$. Its covariance with $X_t$ is a vector, with one
# share from the state and one from the shock.

# %% [markdown] tags=["slide"]
# ### Time passes, and then news arrives
#
# $$k = \operatorname{Cov}(S_{t+1}, X_t \mid x_{1:t-1}) = A\,(\text{first column of } P_t^-) + \sigma^2 (a + b),$$
#
# $${\color{#0072B2} m_{t+1}^-} = \underbrace{A\, m_t^-}_{\text{time}} + \underbrace{k\, v_t / V_t}_{\text{news}}, \qquad
# {\color{#0072B2} P_{t+1}^-} = \underbrace{A P_t^- A^\top + \sigma^2 (a + b)(a + b)^\top}_{\text{time}}
# - \underbrace{k\,k^\top / V_t}_{\text{news}} .$$

# %% [markdown] tags=["slide"]
# ### Question: a missing year
#
# One value is missing. What should the recursion do at that step?
#
# - [x] Move the belief on, and let its variance grow.
#   A shock arrived, although nobody saw it.
# - [ ] Skip it, and go straight to the next value.
#   That treats values two years apart as neighbours.
# - [ ] Put in the prediction, so that $v_t = 0$.
#   The mean comes out right, but the variance shrinks as if we had seen news.

# %% [markdown]
# In a gap there is no news and nothing to score, but time passes all the same.
# Gaps even give us the stationary start, since all the time before the record is one long gap. We let it last 500 steps.

# %% [markdown] tags=["slide"]
# ### The general recursion, with gaps


# %% tags=["more"]
def loglik(a, b, sigma2, x):
    A = np.column_stack([a, np.eye(len(a), len(a) - 1)])
    m_pred, P_pred, total = np.zeros(len(a)), np.zeros(A.shape), 0
    for x_t in [np.nan] * 500 + list(x):
        v, V = x_t - m_pred[0], P_pred[0, 0] + sigma2
        k = A @ P_pred[:, 0] + sigma2 * (a + b)
        m_pred, P_pred = A @ m_pred, A @ P_pred @ A.T + sigma2 * np.outer(a + b, a + b)  # time
        if not np.isnan(x_t):
            m_pred, P_pred = m_pred + k * v / V, P_pred - np.outer(k, k) / V  # news
            total -= (np.log(2 * np.pi * V) + v**2 / V) / 2
    return total


# %% [markdown]
# We try it on the Nile with fifteen years removed.

# %%
gappy = nile.where((nile.index < 1915) | (nile.index > 1929))
model = arma.Model(ar=[1.0, -0.15], ma=[-0.6, 0.1], sigma2=20_000, mean=920)
ours = loglik(np.array(model.ar), np.array(model.ma), model.sigma2, gappy - model.mean)
print(f"our loop {ours:.8f}   the library {arma.loglik(model, gappy):.8f}")

# %% [markdown]
# The library runs this recursion compiled. It solves for the stationary start exactly, and stops updating $P_t^-$
# once it has settled. For independent sequences, `arma.loglik(model, x1, x2)` restarts the belief for each, and adds.
#
# ## The gradient comes backwards
#
# To fit, we want slopes. Our loop is a recurrent network whose hidden state is the belief, so it unrolls into a
# flow graph. Here are two steps of ARMA(1, 1), with the parameters held fixed to keep the picture small.

# %% [markdown] tags=["slide"]
# ### The belief is a hidden state, so this is BPTT

# %% tags=["more"]
# Figure: two steps of the recursion as a flow graph
m1, P1, v1, V1, m2, P2, v2, V2, C1, C2, C = sp.symbols("m_1^- P_1^- v_1 V_1 m_2^- P_2^- v_2 V_2 C_1 C_2 C")
steps = {v1: 1 - m1, V1: P1 + 1, C1: (sp.log(V1) + v1**2 / V1) / 2, m2: v1 / V1 / 2, P2: P1 / V1 / 4}
steps |= {v2: 1 - m2, V2: P2 + 1, C2: (sp.log(V2) + v2**2 / V2) / 2, C: C1 + C2}
draw(FlowGraph(steps), alt="Each innovation feeds its own step's cost and the next predicted mean.")

# %% [markdown] tags=["more"]
# $${\color{#D55E00}\lambda_t} = \frac{\partial C}{\partial m_t^-}
# = -\underbrace{\frac{v_t}{V_t}}_{\text{the present}} - \underbrace{b\,\frac{\sigma^2}{V_t}\,{\color{#D55E00}\lambda_{t+1}}}_{\text{the future}},
# \qquad \lambda_{T+1} = 0.$$

# %% [markdown]
# Count children. The mean $m_t^-$ has one, $v_t$, with slope $-1$. That has two: this step's cost $C_t$, with slope
# $v_t / V_t$, and the next mean, with slope $b\,\sigma^2 / V_t$.
#
# So the course's one idea is back. Forwards, $\color{#0072B2}m_t^-$ is what the past says about the state.
# Backwards, $\color{#D55E00}\lambda_t$ is what the data from step $t$ onwards say: if it is positive, they wish that the
# state were lower. A second such recursion serves $P_t^-$. The tape runs both for us, and the referee can check the result.

# %% [markdown] tags=["slide"]
# ### The tape's gradient, against measured slopes

# %% tags=["more"]
theta, z = np.array([0.8, -0.5, 0.7]), x / x.std()  # a, b, sigma2, and the Nile in handy units
_, gradient = tape.value_and_gradient(cost, theta, z)
rises = [dense_loglik(*(theta + h), z) - dense_loglik(*(theta - h), z) for h in 1e-6 * np.eye(3)]
measured = -np.array(rises) / 2e-6  # the cost is minus the log-likelihood
print("backward sweep:", gradient.round(5))
print("dense, nudged: ", measured.round(5))

# %% [markdown]
# Two routes that share no code give the same three numbers.
#
# ## Fitting
#
# Now we can hand the cost and its gradient to an optimiser. Let us fit the quarterly changes in the US Treasury
# bill rate, from two starting points. SciPy's `minimize` does the walking, and its `callback` records the trail.

# %%
rate = data.us_macro().tbill_rate.diff().dropna()
moves = (rate - rate.mean()).to_numpy()


def objective(theta):  # the cost per step, so that the optimiser's first stride is modest
    return tape.value_and_gradient(lambda theta: cost(theta, moves) / len(moves), theta)


def climb(a, b):
    trail = [[a, b, moves.var()]]
    bounds = [(-0.99, 0.99), (-1, 1), (0.1, None)]  # stationary, invertible, and a positive variance
    minimize(objective, trail[0], jac=True, bounds=bounds, callback=trail.append)
    return np.array(trail)


trails = climb(0.1, 0.4), climb(0.5, -0.8)
print("log-likelihoods:", *(round(-cost(trail[-1], moves), 1) for trail in trails))

# %% [markdown] tags=["slide"]
# ### Two starts, two answers

# %% tags=["more"]
# Figure: the log-likelihood over a and b, with the variance at its best
a, b = np.meshgrid(np.linspace(-0.99, 0.99, 90), np.linspace(-1, 1, 90))
height = best_loglik(a, b, moves)
fig, ax = figure(
    "A likelihood surface with a long diagonal ridge. One climb ends on the summit, the other on the ridge.",
    size=(7, 3.8),
)
levels = [-80, -40, -20, -12, -8, -6.5, -5.8, -4, -2, -1, 0]
shades = ax.contourf(
    a, b, height - height.max(), levels, colors=[str(grey) for grey in np.linspace(0.97, 0.3, 10)]
)
fig.colorbar(shades, label="log-likelihood, less the highest", ticks=levels)
ax.plot([-1, 1], [1, -1], ":", color="white", linewidth=1.2)
for trail, colour in zip(trails, (BLUE, ORANGE)):
    ax.plot(*trail[:, :2].T, ".-", color=colour)
    ax.annotate("start", trail[0, :2], (-14, -14 if trail[0, 1] < 0 else 7), textcoords="offset points")
    ax.plot(*trail[-1, :2], "*", color=colour, markersize=17, markeredgecolor="white", clip_on=False)
ax.set(xlabel="$a$", ylabel="$b$", title="ARMA(1, 1) for changes in the T-bill rate", xlim=(-1, 1))
fig

# %% [markdown]
# Both climbs stopped where the ground is level (the stars), but the orange one is stranded on a low ridge.
# Along the dotted line $b = -a$ the roots cancel, and every point is the same model, plain noise. Just beside it, a
# nearly cancelling pair can fit any small peak or notch of the spectrum, and each makes a bump.
#
# So `arma.fit` climbs many times: from every smaller model, with such pairs added. It fits $\mu$ as well. (With so few
# parameters, it can afford to nudge for its slopes.) Here is what it makes of the Nile.

# %% [markdown] tags=["slide"]
# ### ARMA(1, 1) for the Nile, with standard errors

# %% tags=["more"]
arma.fit(nile, p=1, q=1)

# %% [markdown]
# Where does the ± come from? At the true $\theta$, the gradient $g$ of $C$ is not zero, but random: other shocks would
# have given another. The density of the record is $e^{-C}$, so $\int e^{-C}\, dx = 1$. Differentiate this with respect
# to $\theta$, once and then again:
#
# $$-\int g\, e^{-C}\, dx = 0, \qquad \int \big(g g^\top - H\big)\, e^{-C}\, dx = 0 .$$
#
# So $g$ has mean zero, and its covariance is the mean of the **Hessian** $H$, the matrix of second derivatives of $C$.
#
# With plenty of data $C$ is nearly a parabola, whose lowest point is one Newton step away.

# %% [markdown] tags=["slide"]
# ### How far is the summit from the truth?
#
# $$\hat\theta - \theta \approx -H^{-1} g, \qquad \operatorname{Cov}(\hat\theta) \approx H^{-1} H H^{-1} = H^{-1} .$$
#
# The **standard errors** are the square roots of its diagonal.
#
# The step lowers $C$ by $\frac12 g^\top H^{-1} g$, which averages $\frac12$ for each parameter. On *fresh* data, the same
# step raises $C$ by as much.

# %% [markdown]
# So each parameter flatters a fit by about 1. Let us test both claims on records whose truth we know, with four
# parameters: $a$, $b$, $\sigma^2$ and $\mu$.

# %%
known = arma.Model([0.7], [0.3], 1.0)
records = [arma.simulate(known, 300, seed) for seed in range(400)]
with quietly():  # one record in a few hundred fails lesson 01's check of its errors by chance
    refits = [arma.fit(record, p=1, q=1) for record in records]
scatter, claimed = np.std([f.model.ar for f in refits]), np.mean([f.std_errors.ar for f in refits])
flattery = np.mean(
    [f.loglik - arma.loglik(f.model, fresh) for f, fresh in zip(refits, np.roll(records, 1, 0))]
)
print(f"a scatters by {scatter:.3f}, and claims {claimed:.3f}. A fit flatters itself by {flattery:.1f}.")

# %% [markdown]
# Both hold. But they rest on a lone, rounded summit, so distrust them on a ridge or near the circle.

# %% [markdown] tags=["slide"]
# ## Which model, and is it any good?
#
# Charge for each parameter, $\mu$ and $\sigma^2$ included. Prefer the lowest **Akaike information criterion**,
#
# $$\mathrm{AIC} = 2C + 2\,(p + q + 2).$$
#
# If the model is right, the **residuals** $v_t / \sqrt{V_t}$ are independent, so about 95% of their
# autocorrelations lie within $\pm 2/\sqrt T$.

# %% [markdown]
# Raising $p$ or $q$ never lowers the best likelihood, since the new coefficients may be zero. So likelihood alone cannot
# choose. Lesson 01 held data out.
# AIC makes do without, by taking the flattery back. It only ranks models, so we check the winner's residuals too.

# %% [markdown] tags=["slide"]
# ### Question: a forecast that swings
#
# **Predict.** Which is the smallest model whose forecast of the sunspots follows a cycle?
#
# - [ ] $p = 11$, to reach back one whole cycle.
#   A cycle needs a complex root, not a long window.
# - [x] $p = 2$.
#   One complex pair of AR roots swings at any period.
# - [ ] $p = 0$ and $q = 2$, with a complex pair of MA roots.
#   After $q$ steps every known shock has gone, and the forecast is flat.

# %% [markdown] tags=["slide"]
# ### Choosing the order
#
# Each move refits the sunspots. The grey dots are the data's own spectrum.

# %% tags=["more"]
explore.orders()

# %% [markdown]
# At $(2, 0)$
# the cycle is there, but the bars at lags 9 to 11 leave the grey band. At $(3, 2)$ the peak sharpens, and
# AIC falls by about 40 more. Differences below 2, as between $(4, 2)$ and $(3, 3)$, mean little.
# (For your own data, call `explore.orders(series)`.)
#
# ## Forecasts
#
# Forecasting needs no new mathematics. The future is a gap at the end of the record. We return to the Nile, still
# without the fifteen years that we removed to test our loop.

# %%
river = arma.fit(gappy, p=1, q=1).model
within, beyond = arma.predict(river, gappy), arma.forecast(river, gappy, steps=25)

# %% [markdown] tags=["slide"]
# ### A gap and a forecast are the same thing

# %% tags=["more"]
# Figure: predictions for the Nile, with fifteen years removed
years, (mean, std) = np.arange(1871, 1996), np.hstack([within, beyond])
fig, ax = figure(
    "Predictions of the Nile relax to the mean, in a widening band, in a gap and after the record ends."
)
ax.fill_between(years, mean - 1.96 * std, mean + 1.96 * std, **BAND, label="95% band")
ax.plot(years, mean, **PREDICTION, label="prediction from the years before")
ax.plot(gappy, **OBSERVED, label="observed")
ax.set(xlabel="year", ylabel="flow, $10^8$ m³", ylim=(400, 1550))
ax.legend(ncols=3, loc="upper right")
fig

# %% [markdown]
# Without news, the prediction relaxes to $\mu$ and the band widens to the spread of the series itself. The band
# takes the fitted $\theta$ as true, so it is a little too narrow. And inside the gap we have used only the years
# *before* it. Lesson 07's backward pass will bring in the years after.
#
# ## Where it breaks
#
# ARMA knows only means and covariances. Here is the explorer's best model of the sunspots, asked to invent a history of its own.

# %%
sunspots = data.sunspots()
solar = arma.fit(sunspots, p=4, q=2).model
invented, residuals = arma.simulate(solar, 300), arma.residuals(solar, sunspots)

# %% [markdown] tags=["slide"]
# ### The right spectrum, and the wrong Sun

# %% tags=["more"]
# Figure: a simulated history, and the residuals against the predictions
alt = "Left, a simulated series has the right rhythm but goes below zero. Right, residuals are wider for high predictions."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3.2), width_ratios=(3, 2))
left.plot(np.arange(1, 301), invented, **PREDICTION | {"linewidth": 1.2})
left.axhspan(-70, 0, color=ORANGE, alpha=0.25, linewidth=0)
left.set(title="an invented history", xlabel="year", ylabel="sunspots", ylim=(-70, 170))
right.plot(arma.predict(solar, sunspots).mean, residuals, **OBSERVED)
right.set(title="errors on the real Sun", xlabel="predicted sunspots", ylabel="residual")
fig

# %% [markdown]
# The rhythm is right, but the model happily counts fewer than no sunspots. It also gives every year the same
# noise, while the real errors are smaller when the Sun is quiet. Uncorrelated residuals need not be independent.
# Fitting the square root of the counts helps.
#
# Trends and sudden breaks are just as foreign to a stationary model:
# difference them away, or give the state more to say, as we do next.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - AR roots raise peaks, and MA roots dig notches. Inside the circle, they make a model stationary and invertible.
# - A random state calls for a belief. Sum-product carries it forwards, and yields the exact likelihood in $O(T)$.
# - A gap is a step without news, and so is a forecast.
# - Nearly cancelling roots make many maxima. Start often, and check the residuals.
#
# **Forwards, $\color{#0072B2}m_t^-$ sums up the past. Backwards, $\color{#D55E00}\lambda_t$ is what the future says about the present.**

# %% [markdown]
# In the [exercises](../exercises/06_arma.ipynb) you will use $\lambda_t$ to find the hidden shocks after all.
#
# ## References
#
# - G. E. P. Box and G. M. Jenkins (1970). *Time Series Analysis: Forecasting and Control*. Holden-Day.
# - P. J. Brockwell and R. A. Davis (1991). *Time Series: Theory and Methods*, 2nd edition. Springer. Chapters 3, 4 and 8.
# - R. H. Jones (1980). Maximum likelihood fitting of ARMA models to time series with missing observations. *Technometrics* 22.
# - H. Akaike (1974). A new look at the statistical model identification. *IEEE Transactions on Automatic Control* 19.
# - Data: G. W. Cobb (1978), *Biometrika* 65 (Nile); FRED (Treasury bills); NOAA (sunspots).
