# %% [markdown]
# # 08. EM: exercises
#
# These go with [lesson 08](../notebooks/08_em.ipynb). Replace each `raise NotImplementedError` with your answer, and
# run the `check` cell below it. The model is $S_t = A\,S_{t-1} + \mathcal N(0, Q)$ and $X_t = B\,S_t + \mathcal N(0, R)$,
# for $t = 1, \dots, T$, with $n$ states and $d$ sensors.
#
# Where an exercise hands you the result of an E-step, `m` holds the smoothed means, with shape `(T, n)`, and `P` their
# covariances, with shape `(T, n, n)`. The array `lag` has shape `(T - 1, n, n)`, and `lag[k]` is the covariance of the state
# in row `k + 1` with that in row `k`. So the expected product of those two is `lag[k] + np.outer(m[k + 1], m[k])`.

# %%
import numpy as np
import sympy as sp  # noqa: F401

from course_lib import check, data, passed
from course_lib.models import kalman
from course_lib.plots import PARAMETER, figure

# %% [markdown]
# ## 1. Two variances, tied together (derive, 2 marks)
#
# In a local level model, an expert tells you the ratio: $Q = \kappa R$, with $\kappa$ known. The E-step has found
#
# $$E_\varepsilon = \sum_{t=2}^T \mathbb E_q[(S_t - S_{t-1})^2], \qquad E_\gamma = \sum_{t=1}^T \mathbb E_q[(x_t - S_t)^2].$$
#
# Return the M-step's $R$, as a SymPy expression in `E_state` ($E_\varepsilon$), `E_sensor` ($E_\gamma$), `kappa` and `T`.
#
# <details><summary>Hint</summary>
#
# Write out the expected complete log-likelihood, and replace $Q$ *before* you differentiate. How many terms hold $\log R$?
# </details>


# %%
def tied_variance(E_state, E_sensor, kappa, T):
    ### BEGIN SOLUTION
    return (E_state / kappa + E_sensor) / (2 * T - 1)
    ### END SOLUTION


# %%
check(tied_variance)

# %% [markdown]
# ## 2. A prior that stops the collapse (derive, 2 marks)
#
# Give the variance $R$ of a single sensor the prior density $p(R) \propto R^{-\alpha - 1} e^{-\beta/R}$, which vanishes as
# $R \to 0$. The M-step now maximises the expected complete log-likelihood *plus* $\log p(R)$. There are $T$ readings, and
# `E_sensor` is the sum of their expected squared residuals. Return the best $R$, as a SymPy expression in the four arguments.
#
# <details><summary>Hint</summary>
#
# Collect the multiples of $\log R$, and those of $1/R$. The likelihood's terms carry a factor $\frac12$, and the prior's do not.
# </details>


# %%
def guarded_variance(E_sensor, T, alpha, beta):
    ### BEGIN SOLUTION
    return (E_sensor + 2 * beta) / (T + 2 * alpha + 2)
    ### END SOLUTION


# %%
check(guarded_variance)

# %% [markdown]
# ## 3. The M-step for the dynamics (rebuild, practice)
#
# Without looking at the lesson, return the pair `(A, Q)`, each of shape `(n, n)`, that maximises
# $\sum_{t=2}^T \mathbb E_q[\log \mathcal N(S_t;\, A S_{t-1}, Q)]$.
#
# <details><summary>Hint</summary>
#
# Build three sums of expected products: later with later, later with earlier, and earlier with earlier. Each has $T - 1$ terms.
# </details>


# %%
def dynamics_step(m, P, lag):
    ### BEGIN SOLUTION
    later, earlier = P[1:].sum(0) + m[1:].T @ m[1:], P[:-1].sum(0) + m[:-1].T @ m[:-1]
    cross = lag.sum(0) + m[1:].T @ m[:-1]
    A = np.linalg.solve(earlier, cross.T).T
    return A, (later - A @ cross.T) / len(lag)
    ### END SOLUTION


# %%
check(dynamics_step)

# %% [markdown]
# ## 4. An M-step that must rotate (extend, 3 marks)
#
# To model a cycle, take $n = 2$ and insist that the state turns, and shrinks or grows, with the same noise in every direction:
#
# $$A = \begin{bmatrix} a & -b \\ b & a \end{bmatrix}, \qquad Q = \sigma^2 I .$$
#
# Return the three numbers `(a, b, sigma2)` that maximise $\sum_{t=2}^T \mathbb E_q[\log \mathcal N(S_t;\, A S_{t-1}, Q)]$.
#
# <details><summary>Hint</summary>
#
# Expand $\lVert S_t - A S_{t-1} \rVert^2$ in coordinates. Since $A^\top A = (a^2 + b^2) I$, it is a parabola in $a$ plus a
# parabola in $b$. For $\sigma^2$, count how many single numbers of noise there are.
# </details>


# %%
def rotation_step(m, P, lag):
    ### BEGIN SOLUTION
    lengths = np.trace(P, axis1=1, axis2=2) + (m**2).sum(axis=1)  # E‖S_t‖²
    cross, earlier = lag.sum(0) + m[1:].T @ m[:-1], lengths[:-1].sum()
    a, b = np.trace(cross) / earlier, (cross[1, 0] - cross[0, 1]) / earlier
    return a, b, (lengths[1:].sum() - (a**2 + b**2) * earlier) / (2 * len(lag))
    ### END SOLUTION


# %%
check(rotation_step)

# %% [markdown]
# Your M-step now measures the solar cycle. We start it from periods of 5, 8 and 30 years, with the sensor's noise held
# fixed. If your step is right, the likelihood can only rise.

# %%
if passed(rotation_step):
    x = ((data.sunspots() - data.sunspots().mean()) / data.sunspots().std()).to_numpy()
    fig, (left, right) = figure(
        "From three starts the period settles near 12 years, and the likelihood rises.", ncols=2
    )
    for period in (5, 8, 30):
        a, b, sigma2, history = 0.7 * np.cos(2 * np.pi / period), 0.7 * np.sin(2 * np.pi / period), 1.0, []
        for _ in range(30):
            model = kalman.Model(A=[[a, -b], [b, a]], B=[1, 0], Q=sigma2, R=0.02, m0=[0, 0], P0=1)
            m, P, loglik = kalman.smooth(model, x)
            history.append((2 * np.pi / np.arctan2(b, a), loglik))
            a, b, sigma2 = rotation_step(m, P, kalman.lag_covariances(model, x))
        for ax, values in zip((left, right), np.transpose(history)):
            ax.plot(values, color=PARAMETER)
    left.set(xlabel="round", ylabel="period (years)", title=f"ends at {history[-1][0]:.1f} years")
    right.set(xlabel="round", ylabel="log-likelihood")
    display(fig)

# %% [markdown]
# ## 5. EM for a hidden Markov model (extend, 3 marks)
#
# A chain with $K$ states goes from `j` to `k` with probability `M[j, k]`. Forward-backward, run with this `M`, has given you
# `filtered` and `smoothed`, each of shape `(T, K)`. All entries are positive. Return the M-step's new transition matrix, of
# shape `(K, K)`. It maximises
#
# $$\sum_{t=1}^{T-1} \sum_{j,k} P(S_t = j,\, S_{t+1} = k \mid x_{1:T})\, \log M^{\text{new}}_{jk},$$
#
# and each of its rows sums to one. This is the heart of the **Baum-Welch algorithm**.
#
# <details><summary>Hint</summary>
#
# You need the joint probability of two neighbours, just as the lesson needed their covariance. Use the same argument: once
# you are told $S_{t+1} = k$, later readings add nothing, and Bayes' rule gives $P(S_t = j \mid S_{t+1} = k,\, x_{1:t})$ from
# `filtered` and `M`.
# </details>
#
# <details><summary>Another hint</summary>
#
# If you could see the states, you would count the moves from `j` to `k`, and divide by the number of moves out of `j`.
# </details>


# %%
def transition_step(M, filtered, smoothed):
    ### BEGIN SOLUTION
    predicted = filtered[:-1] @ M
    counts = M * (filtered[:-1].T @ (smoothed[1:] / predicted))
    return counts / counts.sum(axis=1, keepdims=True)
    ### END SOLUTION


# %%
check(transition_step)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** Your own EM code lowers the log-likelihood by 0.3 in one round out of fifty. A friend suggests a smaller learning
# rate. What do you reply, and where do you look?
#
# ### BEGIN SOLUTION
# EM has no learning rate, and a right implementation never goes down. Unless a variance has collapsed to the size of
# rounding error, this is a bug. Look for a transposed lag-one covariance, a missing covariance term, $T$ in place of
# $T - 1$, or a $Q$ computed with an $A$ other than the one that is kept.
# ### END SOLUTION
#
# **B.** Two laboratories fit three-state models to the same recordings, and reach the same likelihood. One reports that
# "state 1 drives state 2, since $A_{21} = 0.8$". The other finds $A_{21} = 0$. Who is right? What could they compare instead?
#
# ### BEGIN SOLUTION
# Neither claim is about the data. A change of basis turns $A$ into $U A U^{-1}$ and leaves the likelihood alone, so a single
# entry means nothing until something fixes the basis, such as a known $B$ of full column rank. They can compare the
# eigenvalues of $A$, the matrix $R$, and their forecasts.
# ### END SOLUTION
