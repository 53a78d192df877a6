# %% [markdown]
# # Lab 2. Is the Earth breathing more deeply?
#
# This lab follows [lesson 08](../notebooks/08_em.ipynb), and takes about four hours. Every northern summer, plants draw carbon dioxide out
# of the air, and every winter they give it back. **Has that yearly breath grown?**
#
# You will build a filter, its smoother, the bound and EM, for a model that the library cannot express. Replace each
# `raise NotImplementedError` with your answer. Each step is checked alone, so you may skip one and come back.

# %%
import numpy as np

from course_lib import check, data, passed
from course_lib.plots import GREY, ORANGE, band, figure

monthly = data.co2().resample("MS").mean()
years, co2 = (monthly.index.year + (monthly.index.month - 0.5) / 12).to_numpy(), monthly.to_numpy()

fig, ax = figure("Monthly carbon dioxide at Mauna Loa: a rising curve with a small yearly wave on it.")
ax.plot(years, co2, color=GREY, linewidth=1)
ax.set(xlabel="year", ylabel="CO₂, ppm")
fig

# %% [markdown]
# We regress each month's reading on known **inputs** $u_t$, and let the coefficients wander. They are the hidden state:
#
# $$S_1 \sim \mathcal N(m_0, P_0), \qquad S_t = A\,S_{t-1} + \varepsilon_t, \quad \varepsilon_t \sim \mathcal N(0, Q), \qquad X_t = u_t^\top S_t + \mathcal N(0, R).$$
#
# So the row $u_t^\top$ is lesson 07's $B$, but it changes at every step. With $n$ states, `u` has shape `(T, n)`. The readings `x` have shape `(T,)`,
# with NaN where one is missing. `A`, `Q` and `P0` have shape `(n, n)`, and `R` is a number. As always, row `t - 1` of an array holds step $t$.
#
# ## 1. The inputs (extend, 1 mark)
#
# The state holds a level, its slope, and two coefficients for each of $H$ waves. The sensor reads the level, but not the slope. At the time $\tau$, in years,
#
# $$u = (1,\ 0,\ \cos 2\pi\tau,\ \sin 2\pi\tau,\ \cos 4\pi\tau,\ \sin 4\pi\tau,\ \dots,\ \cos 2H\pi\tau,\ \sin 2H\pi\tau).$$
#
# Return these rows for the array `times`, as an array of shape `(T, 2 + 2 * H)`. $H$ may be zero.
#
# <details><summary>Hint</summary>
#
# Make a list of columns, and join them with `np.column_stack`.
# </details>


# %%
def season_inputs(times, H):
    ### BEGIN SOLUTION
    waves = [wave(2 * np.pi * h * times) for h in range(1, H + 1) for wave in (np.cos, np.sin)]
    return np.column_stack([np.ones(len(times)), np.zeros(len(times)), *waves])
    ### END SOLUTION


# %%
check(season_inputs)

# %% [markdown]
# ## 2. Forwards (extend, 4 marks)
#
# `model` unpacks as `A, Q, R, m0, P0`. Return `(m_pred, P_pred, loglik)`: the **predicted** means $m_t^-$, of shape `(T, n)`, their covariances
# $P_t^-$, of shape `(T, n, n)`, and the number $\log p(x)$, constants included. The prediction at step $t$ has not yet seen $x_t$.
#
# <details><summary>Hint</summary>
#
# With one sensor, $V_t$ is a number and the gain $K_t$ a vector, so nothing needs solving. Mind that `K @ u_t` is a number, where you may want `np.outer`.
# </details>


# %%
def filter_with_inputs(model, u, x):
    ### BEGIN SOLUTION
    A, Q, R, m, P = model
    m_pred, P_pred, loglik = [], [], 0.0
    for u_t, x_t in zip(u, x):
        m_pred.append(m)
        P_pred.append(P)
        if not np.isnan(x_t):
            v, V = x_t - u_t @ m, u_t @ P @ u_t + R
            K = P @ u_t / V
            loglik -= (v * v / V + np.log(2 * np.pi * V)) / 2
            m, P = m + K * v, P - np.outer(K, K) * V
        m, P = A @ m, A @ P @ A.T + Q
    return np.array(m_pred), np.array(P_pred), loglik
    ### END SOLUTION


# %%
check(filter_with_inputs)

# %% [markdown]
# ## 3. Backwards (extend, 4 marks)
#
# Now back-propagate $C = -\log p(x)$ through your filter. Return `(lam, Lam)`, of shapes `(T, n)` and `(T, n, n)`: the first and the second derivatives
# of $C$ with respect to $m_t^-$. You are given what step 2 returns. Derive the recursion from the filter's flow graph, and take care over a step with no reading.
#
# <details><summary>Hint</summary>
#
# $m_t^-$ has two children: the innovation, which is charged at once, and the next prediction, which it reaches both directly and through the innovation.
# Work out $v_t$, $V_t$ and $K_t$ again from `m_pred` and `P_pred`. A missing reading removes the innovation, but not the step to the next prediction.
# </details>


# %%
def slopes_of_surprise(model, u, x, m_pred, P_pred):
    ### BEGIN SOLUTION
    A, _, R, _, _ = model
    T, n = u.shape
    lam, Lam = np.zeros((T + 1, n)), np.zeros((T + 1, n, n))
    for t in reversed(range(T)):
        F = A
        if not np.isnan(x[t]):
            v, V = x[t] - u[t] @ m_pred[t], u[t] @ P_pred[t] @ u[t] + R
            F = A - np.outer(A @ P_pred[t] @ u[t] / V, u[t])
            lam[t], Lam[t] = -u[t] * v / V, np.outer(u[t], u[t]) / V
        lam[t] += F.T @ lam[t + 1]
        Lam[t] += F.T @ Lam[t + 1] @ F
    return lam[:T], Lam[:T]
    ### END SOLUTION


# %%
check(slopes_of_surprise)

# %% [markdown]
# By lesson 07, that is the smoother: $m_t^s = m_t^- - P_t^- \lambda_t$ and $P_t^s = P_t^- - P_t^- \Lambda_t P_t^-$.
#
# ## 4. The shocks in hindsight (extend, 3 marks)
#
# To learn $Q$, EM needs the shocks' second moments. Lesson 08 got them from the covariance of neighbouring states. There is a shorter way, which inverts nothing:
# a shock $\varepsilon_t$ reaches the readings only through $S_t$, so the future speaks of it through the same $\lambda_t$ and $\Lambda_t$. Return the `(n, n)` matrix
#
# $$M = \frac{1}{T - 1} \sum_{t=2}^T \mathbb E\big[\varepsilon_t \varepsilon_t^\top \mid x\big].$$
#
# <details><summary>Hint</summary>
#
# Repeat lesson 07's argument, "Why a slope knows the future", for $\varepsilon_t$ in place of $S_t$. Before $x_t$ is seen, its mean is 0 and its covariance $Q$.
# And if you shifted that mean, $m_t^-$ would shift by as much.
# </details>


# %%
def shock_moments(Q, lam, Lam):
    ### BEGIN SOLUTION
    means = -lam[1:] @ Q
    return means.T @ means / len(means) + Q - Q @ Lam[1:].mean(axis=0) @ Q
    ### END SOLUTION


# %%
check(shock_moments)

# %% [markdown]
# ## 5. The bound (extend, 4 marks)
#
# Let $q$ be the posterior of the states under the old noises, `old = (Q, R)`, whose log-likelihood is `loglik`. Return lesson 08's
# $\mathrm{ELBO}(q, \theta)$ at other noises, `new = (Q, R)`. Both $Q$ are invertible, but need not be diagonal. The rest of the model stays as it is.
#
# Of $q$ you get `M` from step 4, and the smoothed `means`, of shape `(T, n)`, and `covs`, of shape `(T, n, n)`.
#
# <details><summary>Hint</summary>
#
# You do not need the entropy of $q$. At the old noises the bound touches the likelihood, so work out only how much $\mathbb E_q \log p_\theta(x, s)$ changes.
# Count the shocks, and count the readings that are there.
# </details>


# %%
def noise_bound(new, old, loglik, M, u, x, means, covs):
    ### BEGIN SOLUTION
    misses = (x - (u * means).sum(axis=1)) ** 2 + np.einsum("ti,tij,tj->t", u, covs, u)
    misses = misses[~np.isnan(x)]

    def expected(Q, R):
        shocks = (len(x) - 1) * (np.linalg.slogdet(Q)[1] + np.linalg.solve(Q, M).trace())
        return -(shocks + np.sum(np.log(R) + misses / R)) / 2

    return loglik + expected(*new) - expected(*old)
    ### END SOLUTION


# %%
check(noise_bound)

# %% [markdown]
# ## 6. The top of the bound (extend, 4 marks)
#
# A full $Q$ has too many numbers for one series. We make it diagonal, and let states share a variance: the cosine and the sine of a wave should wander
# alike. `groups` holds a whole number for each state, such as `[0, 1, 2, 2, 3, 3]`, and states with the same number, neighbours or not, share.
#
# Return the `(Q, R)` of that form which maximises step 5's bound: a matrix of shape `(n, n)`, and a number. There is a formula.
#
# <details><summary>Hint</summary>
#
# With a diagonal $Q$, the bound is a sum with one term for each group and one for $R$. Each has the form $-\frac{k}{2}(\log s + c/s)$.
# </details>


# %%
def tied_noises(groups, M, u, x, means, covs):
    ### BEGIN SOLUTION
    shares = np.equal.outer(groups, groups)
    misses = (x - (u * means).sum(axis=1)) ** 2 + np.einsum("ti,tij,tj->t", u, covs, u)
    return np.diag(shares @ M.diagonal() / shares.sum(axis=1)), np.nanmean(misses)
    ### END SOLUTION


# %%
check(tied_noises)

# %% [markdown]
# ## The answer
#
# All six now work together. We take two waves, and learn the noises from the years before 1992. At each round, your bound must lie between the old
# likelihood and the new one. That is a sharp test of all five recursions and formulas at once.

# %%
A = np.eye(6)
A[0, 1] = 1  # each month, the level gains the slope
m0, P0 = np.array([315.0, 0, 0, 0, 0, 0]), np.diag([25, 0.01, 9, 9, 1, 1])
early = years < 1992


def smooth(Q, R, u, x):
    model = A, Q, R, m0, P0
    m_pred, P_pred, loglik = filter_with_inputs(model, u, x)
    lam, Lam = slopes_of_surprise(model, u, x, m_pred, P_pred)
    means, covs = m_pred - (P_pred @ lam[:, :, None])[..., 0], P_pred - P_pred @ Lam @ P_pred
    return loglik, shock_moments(Q, lam, Lam), means, covs


def learn(u, x, rounds=100):
    noises, steps = (np.diag([0.05, 1e-5, 1e-3, 1e-3, 1e-4, 1e-4]), 0.05), []
    for _ in range(rounds):
        loglik, M, means, covs = smooth(*noises, u, x)
        old, noises = noises, tied_noises([0, 1, 2, 2, 3, 3], M, u, x, means, covs)
        steps += [loglik, noise_bound(noises, old, loglik, M, u, x, means, covs)]
    print(
        f"log p(x) rose from {steps[0]:.1f} to {steps[-2]:.1f}. In order at every round: {np.diff(steps).min() > -1e-8}."
    )
    return noises


def held_out(Q, R, u):
    """The error of each one-month forecast from 1992 on."""
    m_pred, _, _ = filter_with_inputs((A, Q, R, m0, P0), u, co2)
    return (co2 - (u * m_pred).sum(axis=1))[~early]


# %%
steps = season_inputs, filter_with_inputs, slopes_of_surprise, shock_moments, noise_bound, tied_noises
if passed(season_inputs) and all(map(passed, steps[1:])):
    u = season_inputs(years, 2)
    Q, R = learn(u[early], co2[early])
    errors = {
        "last month, plus last year's change": monthly.diff().diff(12).to_numpy()[~early],
        "waves that cannot change": held_out(Q * [1, 1, 0, 0, 0, 0], R, u),
        "waves that wander": held_out(Q, R, u),
    }
    for name, error in errors.items():
        print(f"{name:>36}: forecasts err by {np.sqrt(np.mean(error**2)):.3f} ppm")

    _, _, means, covs = smooth(Q, R, u, co2)
    depth = np.hypot(means[:, 2], means[:, 3])
    along = means[:, 2:4] / depth[:, None]  # the slope of the depth in the two coefficients
    spread = np.sqrt(np.einsum("ti,tij,tj->t", along, covs[:, 2:4, 2:4], along))
    fig, ax = figure("The yearly wave's amplitude rises from the 1960s to the 1980s, by more than its band.")
    band(ax, years, depth, spread, "waves that wander, ± 2 sd")
    fixed = smooth(Q * [1, 1, 0, 0, 0, 0], R, u, co2)[2]
    ax.plot(years, np.hypot(fixed[:, 2], fixed[:, 3]), color=ORANGE, label="waves that cannot change")
    ax.set(xlabel="year", ylabel="amplitude of the yearly wave, ppm")
    ax.legend(loc="upper left")
    display(fig)

# %% [markdown]
# It has. The yearly wave had an amplitude of 2.55 ppm in the 1960s, and of 2.96 in the 1990s, and the two bands are well apart. The gain shows
# in the years that EM never saw, too. Forecasts err by 0.30 ppm, against 0.35 if we freeze the waves and keep the other noises, and 0.39 for the rule of thumb.
#
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** Suppose that we had started EM with a variance of exactly zero for the waves. What would it learn about them? Use your answer to step 4, and say what
# follows for a variance that starts very small.
#
# ### BEGIN SOLUTION
# $M = Q + Q\,(\ldots)\,Q$, so a zero row of $Q$ gives a zero row of $M$: shocks that are ruled out are never inferred, and EM stays at zero whatever the data.
# A small variance changes by an amount of order $Q^2$ a round, so EM creeps. That is why lesson 08 finishes with a quasi-Newton method.
# ### END SOLUTION
#
# **B.** The band is narrower in the middle of the record than at its ends. Why? And name one doubt about the amplitude that the band leaves out.
#
# ### BEGIN SOLUTION
# In the middle, $\Lambda_t$ brings years of later readings, and $P_t^-$ years of earlier ones. At either end, one of the two is missing. The band takes $Q$ and $R$
# as known, though they are estimates: with a larger variance for the waves it would be wider, and the curve rougher. It also trusts that two waves are enough.
# ### END SOLUTION
