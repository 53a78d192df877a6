# %% [markdown]
# # Midterm: lessons 01 to 08
#
# **Two hours, 40 marks.** Each question gives all of its marks or none, and they can be done in any order. Replace each
# `raise NotImplementedError` with your answer, keep the functions' names, and hand in this one file.
#
# Three questions have a `check` cell. It tries one small example, to show that you have read the question rightly.
# **Passing it does not earn the marks**, which come from other inputs, so test your answers yourself. An answer may use
# NumPy and SymPy, but not the tape or the library's models, and it must derive its slopes and not measure them.

# %%
import numpy as np
import sympy as sp

from course_lib import check

# %% [markdown]
# ## 1. The average of two years (4 marks, 10 minutes)
#
# Let $Y_t = a\,Y_{t-1} + \varepsilon_t$, with independent noise of variance $\sigma^2$. You have just seen $Y_t$.
# Return the variance of $(Y_{t+1} + Y_{t+2})/2$, as a SymPy expression in the symbols `a` and `sigma2`.


# %%
def variance_of_average(a, sigma2):
    ### BEGIN SOLUTION
    return ((1 + a) ** 2 + 1) * sigma2 / 4
    ### END SOLUTION


# %% [markdown]
# ## 2. A connection that skips a step (9 marks, 30 minutes)
#
# One unit hears its last two states, which both start as zero:
#
# $$h_t = \tanh(d\,h_{t-1} + w\,h_{t-2} + x_t), \qquad C = \tfrac12 \sum_{t=1}^T (h_t - y_t)^2 .$$
#
# `d` and `w` are numbers, and `x` and `y` have shape `(T,)`. Return the pair `(dC_dd, dC_dw)`, from one backward pass.


# %%
def skip_gradient(d, w, x, y):
    ### BEGIN SOLUTION
    T = len(x)
    h = np.zeros(T + 2)  # step t is in h[t + 2]
    for t in range(T):
        h[t + 2] = np.tanh(d * h[t + 1] + w * h[t] + x[t])
    dC_dp = np.zeros(T + 2)
    for t in reversed(range(T)):
        dC_dp[t] = (h[t + 2] - y[t] + d * dC_dp[t + 1] + w * dC_dp[t + 2]) * (1 - h[t + 2] ** 2)
    return dC_dp[:T] @ h[1:-1], dC_dp[:T] @ h[:-2]
    ### END SOLUTION


# %%
check(skip_gradient)

# %% [markdown]
# ## 3. Tuning a moving average as it runs (6 marks, 15 minutes)
#
# A forecaster starts from $m_0 = 0$ and updates $m_t = m_{t-1} + \alpha\,(x_t - m_{t-1})$. `x` has shape `(T,)`.
# Return $\partial m_t/\partial \alpha$ for $t = 1, \dots, T$, as an array of shape `(T,)`, from one forward loop.


# %%
def smoothing_influence(alpha, x):
    ### BEGIN SOLUTION
    m, influence = 0.0, [0.0]
    for x_t in x:
        influence.append((1 - alpha) * influence[-1] + x_t - m)
        m += alpha * (x_t - m)
    return np.array(influence[1:])
    ### END SOLUTION


# %%
check(smoothing_influence)

# %% [markdown]
# ## 4. A wait that may not be over (4 marks, 10 minutes)
#
# A machine fails at the rate $\nu = \exp \hat y$, where $\hat y$ is a network's output. We watch it for a time $y$.
# If it then fails, `failed` is 1 and the likelihood is $\nu \exp(-\nu y)$. If it is still running, `failed` is 0
# and the likelihood is $\exp(-\nu y)$. The cost $C$ is minus the log-likelihood. Return $\partial C/\partial \hat y$,
# as one SymPy expression for both cases, which is linear in `failed`.


# %%
def waiting_slope(y_hat, y, failed):
    ### BEGIN SOLUTION
    return y * sp.exp(y_hat) - failed
    ### END SOLUTION


# %% [markdown]
# ## 5. Polls of different sizes (11 marks, 35 minutes)
#
# A party's support follows $S_1 \sim \mathcal N(m_0, P_0)$ and $S_t = S_{t-1} + \mathcal N(0, Q)$. The poll of week $t$
# asks $n_t$ people, and reads $X_t = S_t + \mathcal N(0, R/n_t)$. `x` and `n` have shape `(T,)`, and the rest are
# numbers. In a week with no poll, $n_t$ is 0 and $x_t$ is NaN.
#
# Return `(means, variances, loglik)`: the mean and the variance of each $S_t$ given the polls up to week $t$, both of
# shape `(T,)`, and the log density of all the polls, constants included.


# %%
def poll_filter(m0, P0, Q, R, x, n):
    ### BEGIN SOLUTION
    m, P, means, variances, loglik = m0, P0, [], [], 0.0
    for x_t, n_t in zip(x, n):
        if n_t:
            v, V = x_t - m, P + R / n_t
            loglik -= (np.log(2 * np.pi * V) + v**2 / V) / 2
            m, P = m + P / V * v, P - P**2 / V
        means.append(m)
        variances.append(P)
        P = P + Q
    return np.array(means), np.array(variances), loglik
    ### END SOLUTION


# %%
check(poll_filter)

# %% [markdown]
# ## 6. An M-step for a trend (6 marks, 20 minutes)
#
# Now let $S_t = S_{t-1} + c + \mathcal N(0, Q)$. An E-step has given the smoothed means `m` and variances `P`, of shape
# `(T,)`, and `lag`, of shape `(T - 1,)`, where `lag[k]` is the covariance of the states in rows `k + 1` and `k`.
# Return the pair of numbers `(c, Q)` that maximises $\sum_{t=2}^T \mathbb E_q[\log \mathcal N(S_t;\, S_{t-1} + c, Q)]$.


# %%
def trend_step(m, P, lag):
    ### BEGIN SOLUTION
    rises = np.diff(m)
    return rises.mean(), rises.var() + np.mean(P[1:] + P[:-1] - 2 * lag)
    ### END SOLUTION
