# %% [markdown]
# # 01. Sequences: exercises
#
# These go with [lesson 01](../notebooks/01_sequences.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it, as often as you like. Click on a hint to unfold it. Keep each function's
# name, and let it use only its arguments.
#
# Every set has three kinds of exercise. To **rebuild** is to write the lesson's algorithm unaided, for practice. To
# **derive** is to work on paper, and return a formula. To **extend** is to write something that the lesson did not.

# %%
import numpy as np
import sympy as sp  # noqa: F401

from course_lib import check, data, passed
from course_lib.plots import PREDICTION, TRUTH, figure

# %% [markdown]
# ## 1. The score of a forecast (rebuild, practice)
#
# Return the log density of $\mathcal N(m, \sigma^2)$ at $y$. All three arguments are numbers, and `sigma` is the
# standard deviation.
#
# <details><summary>Hint</summary>
#
# There are two prices: one for missing, and one for being vague.
# </details>


# %%
def forecast_score(y, m, sigma):
    ### BEGIN SOLUTION
    return -((y - m) ** 2) / (2 * sigma**2) - np.log(2 * np.pi * sigma**2) / 2
    ### END SOLUTION


# %%
check(forecast_score)

# %% [markdown]
# ## 2. Two years ahead (derive, 2 marks)
#
# Let $Y_t = c + a\,Y_{t-1} + \varepsilon_t$, with independent noise $\varepsilon_t \sim \mathcal N(0, \sigma^2)$. You have
# just seen $Y_t = y$. Return the pair `(mean, variance)` of $Y_{t+2}$.
#
# The arguments are SymPy symbols, and `sigma2` is $\sigma^2$. Treat them like numbers: `c + a * y**2` makes a
# formula. Any correct way of writing yours will pass.
#
# <details><summary>Hint</summary>
#
# Write $Y_{t+2}$ in terms of $Y_{t+1}$, and then substitute for $Y_{t+1}$. Two noises appear. What multiplies each?
# </details>


# %%
def two_years_ahead(c, a, sigma2, y):
    ### BEGIN SOLUTION
    return c + a * (c + a * y), a**2 * sigma2 + sigma2
    ### END SOLUTION


# %%
check(two_years_ahead)

# %% [markdown]
# ## 3. When least squares is wrong (derive, 2 marks)
#
# In an epidemic, each of this week's cases infects others independently, so the noise grows with the count:
#
# $$Y_t \mid y_{t-1} \sim \mathcal N(a\,y_{t-1},\; \sigma^2 y_{t-1}).$$
#
# You have three positive counts. Return the $a$ that maximises $\log p(y_2, y_3 \mid y_1)$, as a formula in the SymPy
# symbols `y1`, `y2` and `y3`.
#
# <details><summary>Hint</summary>
#
# Add the scores of two forecasts, each with its own variance. Differentiate in $a$, and watch $\sigma^2$ drop out.
# </details>


# %%
def best_growth_rate(y1, y2, y3):
    ### BEGIN SOLUTION
    return (y2 + y3) / (y1 + y2)  # all the new cases, over all the cases that could have caused them
    ### END SOLUTION


# %%
check(best_growth_rate)

# %% [markdown]
# ## 4. Sun and rain (extend, 3 marks)
#
# The chain rule does not need Gaussians. Each day's weather is one of $K$ kinds, numbered from 0. The first day of a
# diary is of kind $i$ with probability `start[i]`. A day of kind $i$ is followed by one of kind $j$ with probability
# `table[i, j]`. The shapes are `(K,)` and `(K, K)`, and no entry is zero.
#
# `diaries` is a list of independent sequences, each an integer array of its own length, from one day to several
# thousand. Return the log probability of them all: one number.
#
# <details><summary>Hint</summary>
#
# Every day contributes one term, and so does the first day of *each* diary. Add logarithms as you go.
# </details>


# %%
def weather_loglik(start, table, diaries):
    ### BEGIN SOLUTION
    return sum(np.log(start[days[0]]) + np.log(table[days[:-1], days[1:]]).sum() for days in diaries)
    ### END SOLUTION


# %%
check(weather_loglik)

# %% [markdown]
# ## 5. Walking forwards (extend, 3 marks)
#
# A real forecaster does not freeze her model at a split. She refits it every year. For each index `t` from `first` to
# `len(y) - 1`, fit AR$(p)$ with an intercept to `y[:t]` by least squares, and forecast `y[t]`.
#
# `y` has shape `(T,)`, and $p \ge 1$. Return the forecasts' means, as an array of shape `(T - first,)`. You may borrow the
# lesson's `fit`.
#
# <details><summary>Hint</summary>
#
# The weight $a_1$ multiplies the *latest* value. And if you changed `y[t]`, your forecast of `y[t]` should not move.
# </details>


# %%
def walk_forward(y, p, first):
    ### BEGIN SOLUTION
    inputs = np.array([[1, *y[t - p : t][::-1]] for t in range(p, len(y))])  # row t - p goes with y[t]
    return np.array(
        [inputs[t - p] @ np.linalg.lstsq(inputs[: t - p], y[p:t])[0] for t in range(first, len(y))]
    )
    ### END SOLUTION


# %%
check(walk_forward)

# %% [markdown]
# Once it passes, run this cell to watch *your* forecaster live through two centuries. Try other orders, too.

# %%
if passed(walk_forward):
    sunspots = data.sunspots()
    forecasts = walk_forward(sunspots.to_numpy(), p=9, first=100)
    fig, ax = figure("Forecasts from a model that is refitted every year follow the sunspot record closely.")
    ax.plot(sunspots.iloc[100:], **TRUTH, label="what happened")
    ax.plot(sunspots.index[100:], forecasts, **PREDICTION, label="your forecast")
    error = np.sqrt(np.mean((forecasts - sunspots.iloc[100:]) ** 2))
    ax.set(xlabel="year", ylabel="sunspots", title=f"root mean square error: {error:.1f}")
    ax.legend(loc="upper left")
    display(fig)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks. Double-click this cell to write in it.
#
# **A.** A friend divides the sunspot counts by 1000 and refits. The score per year leaps from about $-4$ to nearly
# $+3$. Is the new model better? And how can a log-likelihood be positive?
#
# ### BEGIN SOLUTION
# It is the same model. A density is probability *per unit* of $y$, so it may exceed 1. Dividing the data by 1000 makes
# every bell 1000 times as narrow and as tall, which adds $\log 1000 \approx 6.9$ to each score. Only differences
# between log-likelihoods mean anything, and only on the same points in the same units.
# ### END SOLUTION
#
# **B.** The chain rule holds in any order, so we could factorise a history from its last year back to its first. Would
# the probability of the history change? Why do we go forwards?
#
# ### BEGIN SOLUTION
# For a given joint distribution, every order gives the same product. But we build the joint *from* its factors, and
# factors that are simple in one direction may be complicated in the other. Causes come before effects, so the forward
# ones tend to be simple. They are also the ones that we need for forecasting, and we can add one as each value arrives.
# ### END SOLUTION
