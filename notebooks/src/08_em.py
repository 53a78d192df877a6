# %% [markdown] tags=["slide"]
# # 08. EM
#
# If we knew the Nile's hidden level, we could measure its noise variances, $Q$ and $R$. If we knew those, we could find the level.
# We know neither. **How do you learn a model of something that you never see?**

# %%
from itertools import islice

import numpy as np
import sympy as sp

from course_lib import data
from course_lib.explore import em as explore
from course_lib.models import arma, compare, kalman
from course_lib.numerics.results import quietly
from course_lib.plots import BACKWARD, BAND, GREY, OBSERVED, PARAMETER, PREDICTION, PURPLE, TRUTH, figure
from course_lib.plots.kalman import ribbon
from course_lib.symbolic import show

years, nile = data.nile().index.to_numpy(), data.nile().to_numpy()
guess = kalman.Model(A=1, B=1, Q=10_000, R=10_000, m0=0, P0=1e7)

# %% tags=["more"]
# Figure: a level learnt from the readings alone
alt = "Three panels of the Nile's flow. The estimated level grows smoother as EM takes more steps."
fig, axes = figure(alt, ncols=3, size=(9, 3), sharey=True)
for ax, rounds in zip(axes, (0, 10, 300)):
    with quietly():
        so_far = kalman.em(guess, nile, learn=("Q", "R"), max_iter=rounds).model
    means, covs, _ = kalman.smooth(so_far, nile)
    ax.plot(years, nile, **OBSERVED | {"markersize": 2.5})
    ax.fill(*ribbon(years, means, covs).T, **BAND | {"color": BACKWARD})
    ax.plot(years, means, **PREDICTION | {"color": BACKWARD, "linewidth": 1.4})
    ax.set(xlabel="year", title=f"after {rounds} rounds" if rounds else "a first guess")
axes[0].set(ylabel="flow ($10^8$ m³)")
fig

# %% [markdown]
# The way out of the circle is to go round it. Guess the parameters, find the level, use that to improve the
# parameters, and repeat. Above, a level that chased every dot has learnt, from the dots alone, how much to ignore.
#
# This sounds too easy to be safe, and done in the obvious way it fails. Done with one
# correction, it is **expectation-maximisation** (EM), and it comes with a guarantee: no round ever lowers the
# likelihood. After this lesson you can
#
# - derive EM from a lower bound, and say why it climbs;
# - learn any of $\theta = (A, B, Q, R, m_0, P_0)$, from several sequences with gaps;
# - tell what the data can determine from what they cannot, and notice when EM has gone astray.

# %% [markdown] tags=["slide"]
# ## If only we could see the state
#
# In the local level model, $S_t = S_{t-1} + \varepsilon_t$ and $X_t = S_t + \gamma_t$. Given the states, we would
# know the noises, and average their squares:
#
# $$Q = \frac{1}{T-1} \sum_{t=2}^T (s_t - s_{t-1})^2, \qquad R = \frac1T \sum_{t=1}^T (x_t - s_t)^2 .$$
#
# The smoothed means are our best guess at the states. **Why not plug them in?**

# %% [markdown] tags=["slide"]
# ### Question: plug in the means
#
# **Predict.** We smooth, put the means into those two formulas, and repeat. Where does $Q$ go?
#
# - [ ] To the right value, since the means are unbiased.
#   The square of a mean is not the mean of the square.
# - [ ] Too high, since the means pick up the sensor's noise.
#   Smoothing removes noise, and some of the real steps with it.
# - [x] To zero.
#   The mean path is smoother than the truth, and each round smooths it more.

# %% [markdown] tags=["slide"]
# ### Plugging in the means

# %% tags=["more"]
model = guess
for round_ in range(1, 21):
    m = kalman.smooth(model, nile).means[:, 0]
    model = model._replace(Q=np.mean(np.diff(m) ** 2), R=np.mean((nile - m) ** 2))  # a changed copy
    if round_ in (1, 2, 3, 5, 20):
        print(f"round {round_:2}:  Q = {model.Q:6.0f}   R = {model.R:6.0f}")

# %% [markdown]
# The variance $Q$ collapses to zero. To see why, compare the smoothed mean with paths that the level might really
# have taken. The function `kalman.sample` draws whole paths from the **posterior** $p(s_{1:T} \mid x_{1:T})$. We give it
# variances near the best that you found in lesson 07.

# %%
plausible = guess._replace(Q=1500, R=15_000)
paths = kalman.sample(plausible, nile, n_paths=4000)[:, :, 0]  # a row for each year, a column for each path
mean_path = kalman.smooth(plausible, nile).means[:, 0]

# %% [markdown] tags=["slide"]
# ### The average path is not a typical path

# %% tags=["more"]
# Figure: three paths from the posterior, and the mean of them all
fig, ax = figure("Three jagged sampled paths wind round a much smoother mean path.", size=(9, 3.2))
label = f"sampled paths: mean squared step {np.mean(np.diff(paths, axis=0) ** 2):.0f}"
ax.plot(years, paths[:, :3], color=GREY, linewidth=0.9)[0].set_label(label)
label = f"their mean: mean squared step {np.mean(np.diff(mean_path) ** 2):.0f}"
ax.plot(years, mean_path, **PREDICTION | {"color": BACKWARD, "linewidth": 2.4}, label=label)
ax.set(xlabel="year", ylabel="level ($10^8$ m³)")
ax.legend()
fig

# %% [markdown]
# Every plausible path is rough. Their wiggles fall in different places, so their average is smooth, and its squared
# steps are about seven times too small. A smaller $Q$ then gives a smoother mean, which gives a smaller $Q$ again.
# We squared the average, when we should have *averaged the square*. That is the one correction. Now let us see why
# it is exactly the right one.
#
# Write $s$ for a whole path and $x$ for all the readings. We want to maximise $\log p_\theta(x)$, in which the path is
# integrated out. The **complete** log-likelihood $\log p_\theta(x, s)$ is far easier, with one Gaussian for each
# noise. The product rule links the two. For every path $s$, and any density $q$ over paths,
#
# $$\log p_\theta(x) = \log \frac{p_\theta(x, s)}{p_\theta(s \mid x)}
# = \log \frac{p_\theta(x, s)}{q(s)} + \log \frac{q(s)}{p_\theta(s \mid x)} .$$
#
# Now average over paths drawn from $q$, which we write $\mathbb E_q$. The left side holds no $s$, so it stays as it is.

# %% [markdown] tags=["slide"]
# ## A bound that touches
#
# For any density $q$ over the hidden path $s$,
#
# $$\log p_\theta(x) = \underbrace{\mathbb E_q\!\left[\log \frac{p_\theta(x, s)}{q(s)}\right]}_{\mathrm{ELBO}(q,\, \theta)}
# + \underbrace{\mathbb E_q\!\left[\log \frac{q(s)}{p_\theta(s \mid x)}\right]}_{\mathrm{KL} \;\ge\; 0}$$
#
# **E-step.** Set $q$ to the posterior under the current $\theta$. Then KL is 0, and the bound touches.
#
# **M-step.** Keep $q$, and choose $\theta$ to maximise $\mathbb E_q[\log p_\theta(x, s)]$. The bound rises.

# %% [markdown]
# The second term is the **Kullback-Leibler divergence** between $q$ and the posterior. It is zero if they are equal.
# It is never negative, because $\log u \le u - 1$:
#
# $$-\mathrm{KL} = \int q(s) \log \frac{p_\theta(s \mid x)}{q(s)}\, ds \;\le\; \int \big( p_\theta(s \mid x) - q(s) \big)\, ds = 1 - 1 = 0 .$$
#
# So the first term, the **evidence lower bound** or ELBO, never exceeds the log-likelihood, and KL is the gap between them.
# The bound's part $-\mathbb E_q[\log q]$ holds no $\theta$, which is why the M-step can ignore it. The guarantee now takes
# one line. Read it from the right: the E-step, the M-step, and the bound.

# %% [markdown] tags=["more"]
# $$\log p_{\text{new}}(x) \;\ge\; \mathrm{ELBO}(q, \theta_{\text{new}}) \;\ge\; \mathrm{ELBO}(q, \theta_{\text{old}})
# \;=\; \log p_{\text{old}}(x).$$

# %% [markdown]
# Here it is for the Nile, learning $Q$ alone.

# %% [markdown] tags=["slide"]
# ### Climb the bound, then build a new one

# %% tags=["more"]
# Figure: the log-likelihood, and three successive bounds
Qs, model = np.geomspace(5000, 150_000, 200), guess._replace(Q=100_000, R=15_000)
fig, ax = figure(
    "Three narrow arches each touch the log-likelihood from below, and each peak starts the next arch."
)
ax.semilogx(
    Qs, [kalman.filter(model._replace(Q=Q), nile).loglik for Q in Qs], **TRUTH, label="log-likelihood"
)
for k in range(3):
    before, after = islice(kalman.em_steps(model, nile, learn=["Q"]), 2)
    old, new = before.model.Q.item(), after.model.Q.item()
    bound = before.loglik - 99 / 2 * (np.log(Qs / old) + new / Qs - new / old)
    ax.plot(Qs, bound, color=PARAMETER, linewidth=1.2, label=None if k else "bounds")
    ax.plot(old, before.loglik, "o", color=BACKWARD, zorder=3, label=None if k else "E-step: touch")
    ax.plot(new, bound.max(), "^", color=PARAMETER, label=None if k else "M-step: peak")
    ax.plot([new, new], [bound.max(), after.loglik], ":", color=BACKWARD)
    model = after.model
ax.set(xlabel="$Q$", ylabel="log-likelihood", xlim=(8000, 150_000), ylim=(-705, -645))
ax.legend(loc="upper right")
fig

# %% [markdown]
# Read from right to left. Each green bound touches the black curve at the current $Q$. We go to the bound's peak, and
# the likelihood there is higher still. Notice that the bounds are narrower than the curve. A bound treats our belief
# about the path as settled, so it is too sure of $Q$, and its steps are cautious.
#
# The ELBO will return in lessons 10 and 13 to 15, where the posterior is out of reach and the gap never quite closes.
# Here the E-step is exact: it is lesson 07's smoother.

# %% [markdown] tags=["slide"]
# ### Question: what the E-step raises
#
# What does an E-step do to the log-likelihood?
#
# - [x] Nothing. It raises only the bound.
#   The likelihood depends on $\theta$ alone. The E-step closes the gap below it.
# - [ ] It raises it, by finding better states.
#   The states are integrated out of $p_\theta(x)$, so no choice of $q$ can move it.
# - [ ] It may lower it, and the M-step makes up the loss.
#   Neither step ever lowers it.

# %% [markdown] tags=["slide"]
# ## The M-step is a regression
#
# Take single numbers, and write $y = S_t$ and $u = S_{t-1}$. The terms of $-\log p_\theta(x, s)$ that hold $A$ and $Q$ are
#
# $$\sum_{t=2}^T \left[ \frac{(y - A u)^2}{2Q} + \tfrac12 \log Q \right].$$
#
# Expand the square, and average. All that we need from $q$ is three sums:
#
# $$M_{yy} = \sum_t \mathbb E_q[y^2], \qquad M_{yu} = \sum_t \mathbb E_q[y\,u], \qquad M_{uu} = \sum_t \mathbb E_q[u^2] .$$

# %%
y, u, A, M_yu = sp.symbols("y u A M_yu", real=True)
Q, T, M_yy, M_uu = sp.symbols("Q T M_yy M_uu", positive=True)

# %% [markdown] tags=["slide"]
# ### SymPy takes the M-step

# %% tags=["more"]
squares = sp.expand((y - A * u) ** 2).subs({y**2: M_yy, y * u: M_yu, u**2: M_uu})
cost = squares / (2 * Q) + (T - 1) * sp.log(Q) / 2
best_A = sp.solve(cost.diff(A), A)[0]
best_Q = sp.solve(cost.diff(Q), Q)[0]
show({A: best_A, Q: best_Q}, columns=2)

# %% [markdown]
# This is least squares of each state on the one before, with expected products in place of products. The best $A$
# does not depend on $Q$. The best $Q$ is the expected squared residual for *whichever* $A$ we end up with, learnt or
# held fixed. It is divided by $T - 1$, because that is how many transitions there are.
#
# The terms with $B$ and $R$ have the same form, with $x_t$ regressed on $s_t$. So do those with $m_0$ and $P_0$, with
# $s_1$ regressed on the constant 1. So one formula serves three times, with a weight $W$ in place of $A$. For vectors, setting
# the slope in $W$ to zero gives $W M_{uu} = M_{yu}$.

# %% [markdown] tags=["slide"]
# ### Three regressions, one formula
#
# For $y = W u + \text{noise}$, with $N$ cases and $M_{yu} = \sum \mathbb E_q[y\, u^\top]$:
#
# $$W = M_{yu}\, M_{uu}^{-1}, \qquad \text{noise covariance} = \tfrac1N \left( M_{yy} - W M_{yu}^\top - M_{yu} W^\top + W M_{uu} W^\top \right).$$
#
# | $y$ | $u$ | $N$ | gives |
# |---|---|---|---|
# | $S_t$ | $S_{t-1}$ | $T - 1$ | $A$ and $Q$ |
# | $x_t$ | $S_t$ | $T$ | $B$ and $R$ |
# | $S_1$ | 1 | 1 | $m_0$ and $P_0$ |

# %% [markdown]
# The covariance holds for any $W$. If $W$ is the learnt one, its last two terms cancel, and many books print only that
# short form. Do not use it for a fixed $W$: on the Nile, with $A = 1$, it can give a negative $Q$.

# %% [markdown] tags=["slide"]
# ## The E-step needs one thing more
#
# An expected product is a product of means, *plus a covariance*:
#
# $$\mathbb E_q[S_t S_t^\top] = m_t^s\, m_t^{s\top} + P_t^s, \qquad
# \mathbb E_q[S_{t+1} S_t^\top] = m_{t+1}^s\, m_t^{s\top} + P_{t+1,t}^s .$$
#
# The new one is the **lag-one covariance** of two neighbouring states, given all the readings:
#
# $$P_{t+1,t}^s = P_{t+1}^s\, J_t^\top, \qquad \text{where } J_t \text{ solves } J_t\, P_{t+1}^- = P_t\, A^\top .$$

# %% [markdown]
# To derive it, suppose that someone tells you $S_{t+1}$. The later readings then add nothing about $S_t$, since they
# depend on it only through $S_{t+1}$. And $S_{t+1} = A S_t + \varepsilon$ is just a noisy reading of $S_t$, with $A$ and $Q$
# in the roles of $B$ and $R$. So lesson 07's update applies to the filtered belief $\mathcal N(m_t, P_t)$, and $J_t$ is its gain:
#
# $$S_t = m_t + J_t\,(S_{t+1} - m_{t+1}^-) + \text{noise that is independent of } S_{t+1} .$$
#
# Take the covariance of $S_{t+1}$ with both sides, given all the readings. On the right only $J_t S_{t+1}$ contributes, and it
# gives $P_{t+1}^s J_t^\top$. If $P_{t+1}^-$ is singular, as for ARMA, any solution $J_t$ will do: they differ only in directions
# in which $S_{t+1}$ cannot vary.
#
# Run backwards from $t = T$, the same equation draws the sampled paths that we saw above. Let us check the formula
# against them, for the years 1920 and 1921.

# %%
P = kalman.filter(plausible, nile).covs[49, 0, 0]  # 1920
P_smooth = kalman.smooth(plausible, nile).covs[50, 0, 0]  # 1921
J = P / (P + plausible.Q)
print(f"formula     {P_smooth * J:.0f}")
print(f"library     {kalman.lag_covariances(plausible, nile)[49, 0, 0]:.0f}")
print(f"4000 paths  {np.cov(paths[50], paths[49])[0, 1]:.0f}")

# %% [markdown]
# The sample agrees to within its noise. The covariance is large and positive: if we have put the level too high this
# year, we have probably put it too high next year as well. Now we have every piece.

# %% [markdown] tags=["slide"]
# ## One round of EM


# %% tags=["more"]
def regress(yy, yu, uu, N):
    W = np.linalg.solve(uu, yu.T).T
    return W, (yy - W @ yu.T - yu @ W.T + W @ uu @ W.T) / N


def em_round(model, x):
    m, P, _ = kalman.smooth(model, x)
    same = P + m[:, :, None] * m[:, None, :]  # E[S_t S_tᵀ] for every t
    lagged = kalman.lag_covariances(model, x) + m[1:, :, None] * m[:-1, None, :]  # E[S_(t+1) S_tᵀ]
    A, Q = regress(same[1:].sum(0), lagged.sum(0), same[:-1].sum(0), len(x) - 1)
    B, R = regress(x.T @ x, x.T @ m, same.sum(0), len(x))
    return kalman.Model(A, B, Q, R, m0=m[0], P0=P[0])


# %% [markdown]
# The first three lines of `em_round` are the E-step, and the last three are the rows of our table.
# We test it where a misplaced transpose cannot hide, with two states and three sensors. The state spirals inwards,
# turning by half a radian at each step, while the noise keeps kicking it out again.

# %%
turn = np.array([[np.cos(0.5), -np.sin(0.5)], [np.sin(0.5), np.cos(0.5)]])
truth = kalman.Model(A=0.95 * turn, B=np.array([[1, 0], [0, 1], [1, -1]]), Q=0.2, R=0.5, m0=[0, 0], P0=1)
x = kalman.simulate(truth, 50).x
_, library = islice(kalman.em_steps(truth, x), 2)  # the start, and one round
print("all six parameters agree:", all(map(np.allclose, em_round(truth, x), library.model)))

# %% [markdown]
# The library's `kalman.em` repeats the round until it gains almost
# nothing, and `learn` says which parameters may change. Holding some fixed does no harm to the guarantee, which needs
# only that the bound does not fall.

# %% [markdown] tags=["slide"]
# ### Back to the Nile

# %% tags=["more"]
fit = kalman.em(guess, nile, learn=("Q", "R"))
print(fit.message)
print(f"Q = {fit.model.Q.item():.1f}, R = {fit.model.R.item():.0f}")
print("the likelihood never fell:", (np.diff(fit.logliks) >= 0).all())

# %% [markdown]
# Durbin and Koopman, maximising the likelihood directly, report 1469.1 and 15099. We are within 0.1% of both, and
# their ratio is the 0.1 that you found by hand in lesson 07. But it took over 300 rounds to learn two numbers.
#
# Would gradient ascent be quicker? We can get the gradient for nothing. The bound touches the log-likelihood from below,
# so at that point the two have the same slope.

# %% [markdown] tags=["slide"]
# ## EM and the gradient: Fisher's identity
#
# $$\nabla_\theta \log p_\theta(x) = \mathbb E_q\left[\nabla_\theta \log p_\theta(x, s)\right],
# \qquad q = p_\theta(s \mid x).$$
#
# For the local level, the expected squared steps add up to $(T - 1)\,Q_{\text{new}}$, where $Q_{\text{new}}$ is EM's next choice. So
#
# $$\text{bound} = -\frac{T - 1}{2} \left( \frac{Q_{\text{new}}}{Q} + \log Q \right) + \text{constant}, \qquad
# \frac{\partial \log p}{\partial \log Q} = \frac{T - 1}{2} \left( \frac{Q_{\text{new}}}{Q} - 1 \right).$$

# %% tags=["more"]
_, first_round = islice(kalman.em_steps(guess, nile, learn=["Q"]), 2)
Q_new = first_round.model.Q.item()
up, down = (kalman.filter(guess._replace(Q=guess.Q * np.exp(nudge)), nile).loglik for nudge in (1e-5, -1e-5))
fisher = (len(nile) - 1) / 2 * (Q_new / guess.Q - 1)
print(f"Fisher {fisher:.6f}   central difference {(up - down) / 2e-5:.6f}")

# %% [markdown]
# So the one idea has returned, from the other side. In lesson 07, back-propagation turned out to be the smoother. Now
# <span style="color:#0072B2">a filter forwards</span> and <span style="color:#D55E00">a smoother backwards</span> turn
# out to be a way to compute the gradient.
#
# Look at the last formula again. For a small step, $Q_{\text{new}}/Q - 1 \approx \log Q_{\text{new}} - \log Q$, and the same
# holds for $R$. So EM is nearly gradient ascent on $\log Q$ and $\log R$, with the learning rate $\eta = 2/(T - 1)$ for $Q$,
# and $2/T$ for $R$.

# %% [markdown] tags=["slide"]
# ### Two ways up the same hill
#
# **Predict, then slide.** At which rate will gradient ascent keep pace with EM? Can it win? Then start from the bottom right.

# %% tags=["more"]
explore.climb()

# %% [markdown]
# EM leaps onto the ridge in a few rounds, and then crawls along it. On the right its curve becomes a straight line: each
# round removes the same small fraction of what is left. EM's own rate is $\eta \approx 2/T$. At $\eta \times T = 2$ gradient ascent ends with the same slope,
# though its first step flies off the map. At 4 it is about twice as fast, and at 8 it bounces from side to side and
# never settles. EM needs no tuning and never goes downhill, and it pays for that in speed.
#
# From the bottom right, $Q = 100000$ and $R = 316$, a hundred rounds leave EM far from the peak.
# With a tiny $R$ the smoother follows the readings, the residuals are tiny, and
# so the next $R$ is tiny too. A variance that starts at zero stays there for ever, so start your variances large.
#
# Better still, let EM find the ridge, and hand Fisher's gradient to a *quasi-Newton* optimiser, which learns the ridge's
# curvature as it goes. That is `kalman.fit`. The curvature at the top gives lesson 06's standard errors.

# %% [markdown] tags=["slide"]
# ### From the bottom right, the quick way

# %% tags=["more"]
kalman.fit(guess._replace(Q=100_000, R=316), nile, learn=("Q", "R"))

# %% [markdown]
# The error of $Q$ is nearly as large as $Q$. The ridge along which EM crawled is the data's own doubt.

# %% [markdown] tags=["slide"]
# ## Several sequences, and gaps
#
# Independent sequences add their log-likelihoods. So smooth each one, and **add the sums** $M$.
#
# A step with no reading still has a state. It counts towards $A$ and $Q$, and not towards $B$ and $R$.
#
# If only some sensors are silent, their readings are hidden variables too, and we average over them as well.

# %% [markdown]
# Never fill a gap with its prediction and carry on. That is the plug-in mistake again: the residual there is zero, and
# $R$ comes out too small. Let us give the library ten short runs of the spiral, with a fifth of the readings lost. We
# start from two different random models, and learn $A$, $B$, $Q$, $R$ and $P_0$.

# %%
rng = np.random.default_rng(0)
runs = [kalman.simulate(truth, 100, seed) for seed in range(10)]
sequences = [np.where(rng.random(run.x.shape) < 0.2, np.nan, run.x) for run in runs]

starts = [kalman.Model(0.5 * np.eye(2), rng.normal(size=(3, 2)), Q=1, R=1, m0=[0, 0], P0=1) for _ in range(2)]
fits = [kalman.fit(start, *sequences, learn=("A", "B", "Q", "R", "P0")) for start in starts]

# %% [markdown] tags=["slide"]
# ### Did we find the true model?

# %% tags=["more"]
print(f"truth: A = {truth.A.round(2).tolist()}")
for k, found in enumerate(fits, 1):
    print(f"fit {k}: A = {found.model.A.round(2).tolist()}, log-likelihood {found.loglik:.1f}")

# %% [markdown] tags=["slide"]
# ### Question: two answers
#
# The fits are equally likely, yet their $A$ differ from each other and from the truth. Why?
#
# - [ ] They stopped on two different hills.
#   Two separate hills would hardly have the same height.
# - [x] They describe one motion in different coordinates.
#   Nobody sees the state, so nothing fixes its axes.
# - [ ] A thousand steps are too few to pin $A$ down.
#   A million would leave them just as far apart.

# %% [markdown] tags=["slide"]
# ## The state has no preferred basis
#
# For any invertible $U$, the state $U S_t$ gives *exactly the same readings*, under the model
#
# $$U A U^{-1}, \quad B U^{-1}, \quad U Q U^\top, \quad R, \quad U m_0, \quad U P_0 U^\top .$$
#
# So the parameters are **identifiable** at best up to a change of basis. Interpret only what survives one: $R$, the
# forecasts, the eigenvalues of $A$.

# %% [markdown]
# To see it, put $S_t = U^{-1} (U S_t)$ into the model's two equations. Our spiral's eigenvalues are a complex pair, whose
# size is the shrinking at each step and whose angle is the turn. Did the fits find those?

# %% tags=["more"]
for name, model in (("truth", truth), ("fit 1", fits[0].model), ("fit 2", fits[1].model)):
    eigenvalue = np.linalg.eigvals(model.A)[0]
    print(f"{name}: shrinks by {abs(eigenvalue):.3f} and turns by {abs(np.angle(eigenvalue)):.3f} a step")

# %% [markdown]
# They did. And since we know the true $B$, we can even undo the change of basis. A fit's sensor matrix should be $B U^{-1}$, so
# least squares gives us $U^{-1}$.

# %%
learnt = [kalman.smooth(fit.model, sequences[0]).means for fit in fits]
undone = [path @ np.linalg.lstsq(truth.B, fit.model.B)[0].T for path, fit in zip(learnt, fits)]

# %% [markdown] tags=["slide"]
# ### One motion, in three coordinate systems

# %% tags=["more"]
# Figure: forty steps of the two learnt states, and the same steps in the true basis
alt = "Two learnt spirals look different. With the change of basis undone, both lie along the true path."
fig, axes = figure(alt, ncols=3, size=(9, 3))
axes[2].plot(*runs[0].states[:40].T, **TRUTH | {"linewidth": 0.9})
for k, style in enumerate(({"color": PURPLE, "ms": 7, "mfc": "none"}, {"color": PARAMETER, "ms": 3})):
    axes[k].plot(*learnt[k][:40].T, "o--", linewidth=0.9, **style)
    axes[2].plot(*undone[k][:40].T, "o", **style)
for ax, title in zip(axes, ("fit 1, in its own basis", "fit 2, in its own basis", "both, beside the truth")):
    ax.set(xlabel="first coordinate", title=title)
axes[0].set(ylabel="second coordinate")
fig

# %% [markdown]
# In the true basis the two fits coincide, each dot inside its ring. They follow the black truth, less some detail that the sensors' noise hides.
# If you want coordinates with a meaning, fix them yourself. When the sensors see every direction of the state, it is enough to
# hold $B$ at what you know they measure, as we did for the Nile.
#
# ## Learning the solar cycle from nothing
#
# Now a real series, the sunspots, scaled to mean 0 and variance 1. We choose only the number of states, and EM learns
# $A$, $B$, $Q$ and $R$ from a random start. A pair of complex eigenvalues with angle $\omega$ is a cycle of $2\pi/\omega$ years.

# %% [markdown] tags=["slide"]
# ### Watch the eigenvalues
#
# **Predict, then press Start.** How many states does a cycle need? Is a flat log-likelihood the top? Try 1, 2 and 3 states, and starts 1 and 2.

# %% tags=["more"]
explore.learner()

# %% [markdown]
# One state has a real eigenvalue: it can fade, or flip at every step, but it has no slower cycle. With two, the eigenvalues meet, leave the real axis, and the forecast begins to swing with a
# period near 11 years.
#
# With three, the log-likelihood first rests on a shelf, at the level that two states reach. Then
# start 1 finds a use for the third state, a slow drift with an eigenvalue near 1, and gains about 20. Start 2 is still on
# the shelf after 300 rounds. A flat stretch is no proof of a summit. (For your own data, call
# `explore.learner(series)`.)
#
# ### Does it forecast?
#
# Let us hold lesson 01's fair contest, on the square roots of the counts. We fit to the first 200 years, and keep the best
# of five starts. Then each model predicts every year from those before it, and `compare.table` scores the later ones.

# %%
sun = np.sqrt(data.sunspots().to_numpy())
sun = (sun - sun[:200].mean()) / sun[:200].std()
with quietly():  # the table will show what each model misses
    tries = [
        kalman.fit(explore.random_start(3, seed), sun[:200], learn=("A", "B", "Q", "R")) for seed in range(5)
    ]
    contest = {f"AR({p})": arma.predict(arma.fit(sun[:200], p=p, q=0).model, sun) for p in (2, 1, 9)}
contest["3 states"] = kalman.predict(max(tries, key=lambda fit: fit.loglik).model, sun)

# %% [markdown] tags=["slide"]
# ### A contest on the held-out years

# %% tags=["more"]
compare.table(sun, contest, split=200).round(2)

# %% [markdown]
# The *gain* is the score less that of the first row, and its error allows for runs of good and bad years. Three states beat
# AR(2) by over two standard errors, and their band is honest: the column *in 95% band* is near 0.95, and *error size*
# is near 1. But AR(9) gains more still. The last column is the Ljung-Box
# test: the chance that independent errors would look as correlated as these. Only AR(9) passes it.
#
# ## Where it breaks
#
# **Local maxima.** EM only goes uphill, so it may stop on the nearest hill. Here is a series that is the sum of two hidden
# parts. One drifts slowly, with $A = 0.95$, and the other flips sign at each step, with $A = -0.9$. We allow our model
# just one state, and start it from ten values of $A$.

# %%
two_parts = kalman.Model(A=np.diag([0.95, -0.9]), B=[1, 1], Q=np.diag([0.15, 0.2]), R=0.3, m0=[0, 0], P0=1)
mixture = kalman.simulate(two_parts, 300).x
single = kalman.Model(A=0, B=1, Q=1, R=1, m0=0, P0=1)
first_As = np.linspace(-0.9, 0.9, 10)
with quietly():
    ends = [kalman.em(single._replace(A=A), mixture, learn=("A", "Q", "R")) for A in first_As]
print(
    sum(end.converged for end in ends),
    "of 10 runs converged, and",
    sum(end.check.passed for end in ends),
    "pass their check",
)

# %% [markdown] tags=["slide"]
# ### Ten starts, two answers

# %% tags=["more"]
# Figure: where each start ends, and how it gets there
fig, (left, right) = figure(
    "Ten runs of EM end at two values of A, with different log-likelihoods.", ncols=2, size=(9, 3.1)
)
for first_A, end in zip(first_As, ends):
    colour = PURPLE if end.model.A < 0 else PARAMETER
    left.plot([0, 1], [first_A, end.model.A.item()], "o-", color=colour, linewidth=1, markersize=4)
    right.plot(end.logliks[:80], color=colour, linewidth=1.2)
left.set_title("one state, for a series with two parts")
left.set(xlabel="round", ylabel="$A$", xticks=[0, 1], xticklabels=["first", "last"], xlim=(-0.1, 1.1))
right.set(xlabel="round", ylabel="log-likelihood")
fig

# %% [markdown]
# Every run has converged, though its check (lesson 01's test of the one-step errors) shows that one state is too few. Some track the slow part and treat the other as noise, some do the reverse,
# and the two summits differ by more than 40 in log-likelihood. Run EM from several starts, and keep the best.
#
# **Too few data.** With enough freedom a model can predict some reading *exactly*. The noise variance then shrinks towards zero,
# and the likelihood grows without limit. Let us ask for all six parameters of the spiral from five steps.

# %% [markdown] tags=["slide"]
# ### A likelihood with no summit

# %% tags=["more"]
with quietly():
    greedy = kalman.em(truth, x[:5])  # six parameter arrays, from five steps
print(f"log-likelihood from {greedy.logliks[0]:.0f} to {greedy.logliks[-1]:.0f}")
print(f"smallest variance in R: {abs(np.linalg.eigvalsh(greedy.model.R)).min():.0e}")
print(greedy.reason)

# %% [markdown]
# The likelihood is splendid, and the model is useless. Since EM cannot go downhill in exact arithmetic, the library takes
# a fall as a sign that rounding has taken over, keeps the last sound model, and says so. Always read the message. The cures
# are fewer free parameters, more data, or a prior on the variances, which you will derive in the exercises.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - The E-step makes a lower bound touch the likelihood, and the M-step climbs the bound.
# - The M-step is regression on *expected* products. Means alone will not do.
# - The likelihood never falls, but EM can crawl, stop on a lower hill, or collapse a variance.
# - A hidden state is learnt only up to a change of basis.
#
# **A filter forwards and a smoother backwards give both the M-step and the gradient.**

# %% [markdown]
# That closes Part II. In Part III we shrink the time step to zero, and both passes become differential equations. First,
# work the [exercises](../exercises/08_em.ipynb), where your own M-step will measure the solar cycle.
#
# ## References
#
# - A. P. Dempster, N. M. Laird and D. B. Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
#   *Journal of the Royal Statistical Society B* 39.
# - R. H. Shumway and D. S. Stoffer (1982). An approach to time series smoothing and forecasting using the EM algorithm.
#   *Journal of Time Series Analysis* 3. EM for this model, with gaps.
# - R. M. Neal and G. E. Hinton (1998). A view of the EM algorithm that justifies incremental, sparse, and other variants.
#   In *Learning in Graphical Models*. The bound.
# - J. Durbin and S. J. Koopman (2012). *Time Series Analysis by State Space Methods*, 2nd edition. Oxford.
# - Data: G. W. Cobb (1978), *Biometrika* 65; NOAA National Geophysical Data Center.
