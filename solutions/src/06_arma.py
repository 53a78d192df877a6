# %% [markdown]
# # 06. ARMA: exercises
#
# These go with [lesson 06](../notebooks/06_arma.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. The model is ARMA(1, 1) throughout, with mean zero:
#
# $$X_t = S_t + \varepsilon_t, \qquad S_{t+1} = a X_t + b\,\varepsilon_t, \qquad
# \varepsilon_t \sim \mathcal N(0, \sigma^2), \qquad |a| < 1.$$
#
# It starts from its stationary distribution. Given $x_1, \dots, x_{t-1}$, the state $S_t$ is
# $\mathcal N(m_t^-, P_t^-)$. The innovation is $v_t = x_t - m_t^-$, and its variance is $V_t = P_t^- + \sigma^2$.

# %%
import numpy as np
import sympy as sp  # noqa: F401

from course_lib import check, passed
from course_lib.plots import BACKWARD, FORWARD, GREY, figure

# %% [markdown]
# ## 1. The first autocorrelation (derive, 2 marks)
#
# Return the correlation of $X_t$ with $X_{t+1}$, as a SymPy expression in the symbols `a` and `b`.
#
# <details><summary>Hint</summary>
#
# Find the stationary variance of $S_t$ first. Then write $X_{t+1}$ in terms of $S_t$, $\varepsilon_t$ and
# $\varepsilon_{t+1}$, which are independent. What should your formula give when $b = -a$?
# </details>


# %%
def first_autocorrelation(a, b):
    ### BEGIN SOLUTION
    P = (a + b) ** 2 / (1 - a**2)  # in units of sigma2, which cancels
    return sp.factor((a * P + a + b) / (P + 1))
    ### END SOLUTION


# %%
check(first_autocorrelation)

# %% [markdown]
# ## 2. Doubt on the circle (derive, 2 marks)
#
# Let $a = 0$ and $b = -1$, so that $X_t = \varepsilon_t - \varepsilon_{t-1}$. Return $V_t$, the variance of
# $X_t$ given $x_1, \dots, x_{t-1}$, as a SymPy expression in `sigma2` and the step `t` $= 1, 2, \dots$
#
# <details><summary>Hint</summary>
#
# Work out $P_1^-$, $P_2^-$ and $P_3^-$ by hand. The recursion is simplest for the precision $1/P_t^-$.
# </details>


# %%
def variance_on_circle(sigma2, t):
    ### BEGIN SOLUTION
    P_pred = sigma2 / t  # each step adds 1 / sigma2 to the precision
    return P_pred + sigma2
    ### END SOLUTION


# %%
check(variance_on_circle)

# %% [markdown]
# ## 3. The exact likelihood (rebuild, practice)
#
# Close the lesson. Return $\log p(x_1, \dots, x_T)$, constants included, in one pass over `x`. It has shape
# `(T,)`, and NaN marks a missing value. The other three arguments are numbers.
#
# <details><summary>Hint 1</summary>
#
# After seeing $x_t$, what are the mean and the variance of $\varepsilon_t$? Put them into $S_{t+1}$.
# </details>
#
# <details><summary>Hint 2</summary>
#
# At a gap nothing is learnt, but time still passes: $S_{t+1} = a S_t + (a + b)\,\varepsilon_t$.
# </details>


# %%
def arma11_loglik(a, b, sigma2, x):
    ### BEGIN SOLUTION
    m_pred, P_pred, total = 0.0, sigma2 * (a + b) ** 2 / (1 - a**2), 0.0
    for x_t in x:
        if np.isnan(x_t):
            m_pred, P_pred = a * m_pred, a**2 * P_pred + (a + b) ** 2 * sigma2
        else:
            v, V = x_t - m_pred, P_pred + sigma2
            total -= (np.log(2 * np.pi * V) + v**2 / V) / 2
            m_pred, P_pred = a * x_t + b * sigma2 / V * v, b**2 * sigma2 / V * P_pred
    return total
    ### END SOLUTION


# %%
check(arma11_loglik)

# %% [markdown]
# ## 4. Shocks in hindsight (extend, 3 marks)
#
# The forward pass estimates each shock from the data up to its own step. But a shock echoes, so later data
# know something about it too. Return $\mathrm E[\varepsilon_t \mid x_1, \dots, x_T]$ for every $t$, as an array
# of shape `(T,)`. Here `x` has shape `(T,)` and no gaps, and $|b|$ may exceed 1. Aim for $O(T)$ time.
#
# You may use this fact. Let $\lambda_{t+1} = \partial C/\partial m_{t+1}^-$, where $C = -\log p(x_1, \dots, x_T)$.
# If the later data depend on a quantity $W$ only through $S_{t+1}$, then
#
# $$\mathrm E[W \mid x_1, \dots, x_T] = \mathrm E[W \mid x_1, \dots, x_t]
# - \operatorname{Cov}(W, S_{t+1} \mid x_1, \dots, x_t)\; \lambda_{t+1} .$$
#
# <details><summary>Hint 1</summary>
#
# Run forwards and store $v_t$ and $V_t$. Then run the lesson's recursion for $\lambda_t$ back from $\lambda_{T+1} = 0$.
# </details>
#
# <details><summary>Hint 2</summary>
#
# Once $x_t$ is known, the only random part of $S_{t+1}$ is $b\,\varepsilon_t$.
# </details>


# %%
def shocks_in_hindsight(a, b, sigma2, x):
    ### BEGIN SOLUTION
    v, V, shocks = np.zeros((3, len(x)))
    m_pred, P_pred = 0.0, sigma2 * (a + b) ** 2 / (1 - a**2)
    for t in range(len(x)):
        v[t], V[t] = x[t] - m_pred, P_pred + sigma2
        m_pred, P_pred = a * x[t] + b * sigma2 / V[t] * v[t], b**2 * sigma2 / V[t] * P_pred
    lam = 0.0
    for t in reversed(range(len(x))):
        share = sigma2 / V[t]
        shocks[t] = share * v[t] - b * sigma2 * (1 - share) * lam
        lam = -v[t] / V[t] - b * share * lam
    return shocks
    ### END SOLUTION


# %%
check(shocks_in_hindsight)

# %% [markdown]
# Once it passes, let it loose on a model that is *not* invertible, $b = 2$. The past alone can never reveal
# these shocks. **Predict:** can the future?

# %%
if passed(shocks_in_hindsight):
    true = np.random.default_rng(0).normal(size=41)
    series, steps = true[1:] + 2 * true[:-1], np.arange(1, 41)
    at_the_time = [shocks_in_hindsight(0.0, 2.0, 1.0, series[:t])[-1] for t in steps]
    fig, ax = figure(
        "Estimates made at the time miss the true shocks; those made in hindsight hit all but the last few."
    )
    ax.bar(steps, true[1:], color=GREY, alpha=0.35, label="true shocks")
    ax.plot(steps, at_the_time, "x", color=FORWARD, label="at the time")
    ax.plot(steps, shocks_in_hindsight(0.0, 2.0, 1.0, series), "o", color=BACKWARD, label="in hindsight")
    ax.set(xlabel="step $t$", ylabel=r"$\varepsilon_t$", ylim=(-2.6, 2.6))
    ax.legend(ncols=3, loc="upper left")
    display(fig)

# %% [markdown]
# ## 5. Filling a reservoir (extend, 3 marks)
#
# An engineer does not care about the flow in any one year, but about the *total* of the next $n$. Your present
# belief about the next state $S_{T+1}$ is $\mathcal N(m, P)$. Return the pair `(mean, variance)` of
# $X_{T+1} + \dots + X_{T+n}$. All arguments are numbers, and $n \ge 1$ is whole.
#
# <details><summary>Hint</summary>
#
# The $n$ forecast errors are correlated, but $S_{T+1}$ and the $n$ future shocks are not. How much does each of
# these add to the total, echoes included?
# </details>


# %%
def total_forecast(a, b, sigma2, m, P, n):
    ### BEGIN SOLUTION
    reach = np.r_[0, np.cumsum(a ** np.arange(n))]  # what a unit of state adds over 0, 1, ..., n steps
    return reach[n] * m, reach[n] ** 2 * P + sigma2 * np.sum((1 + (a + b) * reach[:n]) ** 2)
    ### END SOLUTION


# %%
check(total_forecast)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A colleague fits ARMA(1, 1) to daily share returns and finds $a = 0.93$ and $b = -0.91$. "Returns have
# a long, strong memory," she says. What do you tell her, and what would you fit next?
#
# ### BEGIN SOLUTION
# The roots nearly cancel. A shock's echo starts at $a + b = 0.02$, so it is long but very faint, and the model is
# nearly plain noise. Plain noise itself gives such fits: every point with $b = -a$ describes it equally well, and
# chance picks a spot near that ridge. Standard errors mean little there. Fit ARMA(0, 0) and compare, by AIC or,
# better, on held-out days.
# ### END SOLUTION
#
# **B.** A series with $a = 0.8$ and $b = 0$ has every second value missing. One student closes up the gaps and
# fits AR(1). Another fills them with the mean and fits AR(1). A third uses the exact likelihood. What does each find?
#
# ### BEGIN SOLUTION
# The first measures the correlation at lag 2, and finds $a^2 = 0.64$. For the second, every pair of neighbours
# holds one filled value, so the estimate is 0. The third finds $|a| = 0.8$, but cannot find its sign: the data
# hold only even lags, so $0.8$ and $-0.8$ have the same likelihood.
# ### END SOLUTION
