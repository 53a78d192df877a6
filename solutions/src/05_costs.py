# %% [markdown]
# # 05. Any cost: exercises
#
# These go with [lesson 05](../notebooks/05_costs.ipynb). Replace each `raise NotImplementedError`
# with your answer, and run the `check` cell below it as often as you like. Keep the function names, and let
# each answer depend on its arguments alone. A *derive* exercise passes you SymPy symbols and wants a
# formula back; any equivalent form will do.

# %%
from functools import partial

import numpy as np
import sympy as sp

from course_lib import check, passed
from course_lib.data import market
from course_lib.models import rnn
from course_lib.plots import OBSERVED, PREDICTION, VERMILION, figure

# %% [markdown]
# ## 1. A cost for counts (derive, 1 mark)
#
# The number $y$ of trades in a minute is Poisson, $p(y) = \nu^y \exp(-\nu)/y!$, and the network's output sets its
# rate, $\nu = \exp \hat y$. Return $\partial C/\partial \hat y$ for $C = -\log p(y)$, as a SymPy expression in `y_hat` and `y`.
#
# <details><summary>Hint</summary>
#
# Take the logarithm first, and write it in terms of $\hat y$. The result has a form that you met three times in the lesson.
# </details>


# %%
def poisson_slope(y_hat, y):
    ### BEGIN SOLUTION
    return sp.exp(y_hat) - y
    ### END SOLUTION


# %%
check(poisson_slope)

# %% [markdown]
# ## 2. A cost that shrugs off outliers (derive, 2 marks)
#
# On 15 January 2015 the Swiss franc gained 17% in a day. A Gaussian cost lets one such day outweigh years of
# others. Student's $t$ density with $\nu$ degrees of freedom has heavier tails. With centre $m$ and scale $s = \exp \ell$,
#
# $$p(y) = \frac{\text{constant}}{s} \left(1 + \frac{z^2}{\nu}\right)^{-(\nu + 1)/2}, \qquad z = \frac{y - m}{s}.$$
#
# Return the pair $(\partial C/\partial m,\; \partial C/\partial \ell)$ for $C = -\log p(y)$, as SymPy expressions in `z`, `s` and `nu`.
# What becomes of each as $z \to \infty$?
#
# <details><summary>Hint</summary>
#
# Find $\partial C/\partial z$ once, and use it twice. The node $\ell$ has a second path to the cost. As $\nu \to \infty$ you
# should get the lesson's Gaussian slopes.
# </details>


# %%
def student_slopes(z, s, nu):
    ### BEGIN SOLUTION
    dC_dz = (nu + 1) * z / (nu + z**2)
    return -dC_dz / s, 1 - dC_dz * z
    ### END SOLUTION


# %%
check(student_slopes)

# %% [markdown]
# ## 3. The Sharpe ratio with trading costs (rebuild, practice)
#
# The weights `w` and the returns `y` have shape `(T, N)`, and $w_0 = 0$. The portfolio earns
# $r_t = \sum_i w_{ti}\,y_{ti} - \kappa \sum_i |w_{ti} - w_{(t-1)i}|$. Return the pair $(C, \partial C/\partial w)$ for
# $C = -\mu/\sigma$, where $\mu$ and $\sigma$ are the mean and the standard deviation of $r$, both with the divisor $T$.
#
# <details><summary>Hint</summary>
#
# Find $\partial C/\partial r_t$ first. Then ask which *two* returns read $w_t$.
# </details>


# %%
def sharpe_of_weights(w, y, kappa):
    ### BEGIN SOLUTION
    trade = np.diff(w, axis=0, prepend=0)
    r = (w * y - kappa * abs(trade)).sum(axis=1, keepdims=True)
    mu, sigma = r.mean(), r.std()
    dC_dr = -(1 - mu * (r - mu) / sigma**2) / (len(r) * sigma)
    dC_dw = dC_dr * (y - kappa * np.sign(trade))
    dC_dw[:-1] += dC_dr[1:] * kappa * np.sign(trade[1:])
    return -mu / sigma, dC_dw
    ### END SOLUTION


# %%
check(sharpe_of_weights)

# %% [markdown]
# ## 4. Only losses are risk (extend, 3 marks)
#
# The Sharpe ratio dislikes windfalls. The **Sortino ratio** counts only shortfalls below a target return $\tau$ as risk:
#
# $$\text{Sortino} = \frac{\mu - \tau}{\sigma_-}, \qquad \mu = \frac1T \sum_t r_t, \qquad
# \sigma_- = \sqrt{\frac1T \sum_t \min(r_t - \tau,\, 0)^2}.$$
#
# `r` has shape `(T,)`, and at least one return lies below `target` ($\tau$). Return the ratio, and its gradient with respect
# to `r`, of shape `(T,)`. Can the slope on a good day be negative?
#
# <details><summary>Hint</summary>
#
# Draw the flow graph. Every return feeds $\mu$, but only some feed $\sigma_-$. Unlike $\sigma$, it does not read $\mu$.
# </details>


# %%
def sortino(r, target):
    ### BEGIN SOLUTION
    shortfall, excess = np.minimum(r - target, 0), r.mean() - target
    risk = np.sqrt(np.mean(shortfall**2))
    return excess / risk, (1 - excess * shortfall / risk**2) / (len(r) * risk)
    ### END SOLUTION


# %%
check(sortino)

# %% [markdown]
# ## 5. An input that cannot see ahead (extend, 2 marks)
#
# Traders like *momentum*: the recent mean return, in units of the recent spread. `y` has shape `(T, N)`. Return `x`, of the same
# shape, to be used as the input on the evening when the return in the same row is still unknown. For each asset, an entry of `x` is the
# mean of the latest `window` *known* returns, divided by their standard deviation (`ddof=0`). It is 0 if fewer than
# `window` returns are known, or if they are all equal, as when a currency is pegged.
#
# <details><summary>Hint</summary>
#
# Which rows of `y` are known when row `t` of `x` is needed? Test yourself as the lesson did: change one row of `y`, and
# see which rows of `x` move.
# </details>


# %%
def momentum_input(y, window):
    ### BEGIN SOLUTION
    x = np.zeros(y.shape)
    for t in range(window, len(y)):
        known = y[t - window : t]
        moved = np.ptp(known, axis=0) > 0
        x[t, moved] = known[:, moved].mean(axis=0) / known[:, moved].std(axis=0)
    return x
    ### END SOLUTION


# %%
check(momentum_input)

# %% [markdown]
# ## 6. Forecasting a bad day (extend, 2 marks)
#
# A bank wants a level that tomorrow's return will fall below on only 5% of days: a **quantile**. No density is needed.
# Charge each entry in proportion to its miss $|\hat y - y|$, at one price per unit when $\hat y$ is too high and at another when
# it is too low. Choose the two prices so that they add up to 1, and so that the best constant $\hat y$ has a fraction `level` of the targets
# below it.
#
# `y_hat` and `y` have shape `(T, N)`. Return the cost $C$, summed over all entries, and $\partial C/\partial \hat y$.
#
# <details><summary>Hint</summary>
#
# Raise a constant $\hat y$ a little. The cost rises for each target below it, and falls for each one above it. At the best
# $\hat y$ the two effects cancel.
# </details>


# %%
def quantile_cost(y_hat, y, level):
    ### BEGIN SOLUTION
    slope = np.where(y_hat > y, 1 - level, -level)
    return np.sum(slope * (y_hat - y)), slope
    ### END SOLUTION


# %%
check(quantile_cost)

# %% [markdown]
# Your cost plugs straight into the backward pass. We train on the dollar up to 2014, and count the bad days that follow.

# %%
# Figure: a network trained with your cost
fig = None
if passed(quantile_cost):
    dollar = 100 * market.currency_returns()["USD"]
    usd, split = dollar.to_numpy()[:, None], len(dollar[:"2014"])
    seen = np.vstack([[0], abs(usd[:-1])])
    *_, last = rnn.train(
        rnn.init(1, 4, 1), seen[:split], usd[:split], 300, 0.02, partial(quantile_cost, level=0.05)
    )
    floor, later = rnn.predict(last.params, seen)[split:, 0], dollar.iloc[split:]
    fig, ax = figure("The forecast quantile moves down in stormy spells, and few returns fall below it.")
    ax.plot(later, **OBSERVED | {"markersize": 1.5})
    ax.plot(later.index, floor, **PREDICTION | {"linewidth": 1}, label="forecast 5% quantile")
    ax.plot(
        later[later < floor],
        "x",
        color=VERMILION,
        markersize=4,
        label=f"below it: {np.mean(later < floor):.1%} of days",
    )
    ax.set(xlabel="year", ylabel="daily return, %")
    ax.legend(loc="upper right", ncols=2)
fig

# %% [markdown]
# ## Two questions to answer in words
#
# **A.** To save memory, a friend cuts the training days into weeks, computes each week's Sharpe ratio, and maximises their sum.
# Is that the lesson's cost, computed in pieces? What might the network learn?

# %% [markdown]
# ### BEGIN SOLUTION
# It is a different cost, since the ratio of the whole is not the sum of the ratios of the parts. Each week is measured against its
# own spread, so a week of tiny gains counts as much as a week of huge losses, and the risk *between* weeks is never
# charged. A week whose five returns happen to be positive and nearly equal scores without limit, so the network gains most by
# engineering a few such weeks.
# ### END SOLUTION

# %% [markdown]
# **B.** You try 40 designs of network. The best has a yearly Sharpe ratio of 0.65 on ten years of test data, which is two
# standard errors above zero. Should anyone invest? What would you do next?

# %% [markdown]
# ### BEGIN SOLUTION
# Not on this evidence. A strategy with no skill lands two standard errors above zero about one time in 44, so among 40 independent
# tries there is a chance of about 60% that one does. Choosing by the test has made the test a part of the training. Freeze the
# chosen design, and judge it once, on days that played no part in the choice, with trading costs and beside a baseline.
# ### END SOLUTION
