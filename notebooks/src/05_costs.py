# %% [markdown] tags=["slide"]
# # 05. Any cost: likelihoods and the Sharpe ratio
#
# Will the dollar rise tomorrow? How far might it move? How much of it should we hold?
# **Can one backward pass learn to answer all three?**

# %%
import numpy as np
import pandas as pd
import sympy as sp

from course_lib import data
from course_lib.data import market
from course_lib.explore import costs as explore
from course_lib.models import costs, portfolio, rnn
from course_lib.plots import (
    BACKWARD,
    BAND,
    BLUE,
    GREY,
    INK,
    OBSERVED,
    ORANGE,
    PREDICTION,
    TRUTH,
    band,
    figure,
)
from course_lib.plots.costs import mark_split, one_socket
from course_lib.symbolic import derive, indices, show

currencies = market.currency_returns()
split = len(currencies[:"2014"])  # we train on the days before this one, and test on the rest

# %% tags=["more"]
# Figure: the daily return on a dollar, for someone who counts in euros
dates = currencies.index
fig, ax = figure(
    "Daily returns on the US dollar from 1999 to 2024 scatter around zero, in calm and stormy spells.",
    size=(9, 3),
)
ax.plot(dates, 100 * currencies["USD"], color=INK, linewidth=0.4)
mark_split(ax, dates[0], dates[split], dates[-1])
ax.set(xlabel="year", ylabel="daily return, %")
fig

# %% [markdown]
# A **return** is the relative change of a price from one day to the next. These come from the European Central
# Bank's daily rates. Train a network on them with squared error, and its forecast of tomorrow will be close to
# zero. That is nearly right, and quite useless. Yet the picture has structure: there are calm years and stormy ones.
#
# Our three questions ask for a probability, a density and a decision. After this lesson you can
#
# - train the same network for any of these, by changing one function;
# - differentiate a cost that is not a sum over time;
# - test a trading strategy without fooling yourself, and put an error bar on the result.

# %% [markdown] tags=["slide"]
# ## Only one equation knows the cost
#
# Of the eight backward equations of lesson 03, only $\partial C/\partial \hat y_t = \hat y_t - y_t$ mentions the target.

# %% tags=["more"]
# Figure: any cost fits between the two passes
one_socket()

# %% [markdown]
# The other seven take $\partial C/\partial \hat y_t$ as given, and do not ask where it came from. So a cost is just a
# function `cost(y_hat, y)` that returns $C$ and $\partial C/\partial \hat y$ for one sequence. We hand it to
# `rnn.cost_and_gradient` or `rnn.train`, and the network stays as it is.
#
# Which function? For forecasts, lesson 01 gave the recipe. Let the output $\hat y_t$ describe a distribution for
# $y_t$, and minimise the negative log-likelihood $C = -\sum_t \log p(y_t \mid \hat y_t)$.

# %% [markdown] tags=["slide"]
# ## An event: the Bernoulli cost
#
# Let $y = 1$ if the event happens and $0$ if not. The output $\hat y$ can be any number, so we squash it into a probability $q$:
#
# $$q = \operatorname{sigmoid}(\hat y) = \frac{1}{1 + \exp(-\hat y)}, \qquad C = -y \log q - (1 - y) \log(1 - q).$$

# %% tags=["more"]
y_hat, y = sp.symbols("y_hat y", real=True)
q = 1 / (1 + sp.exp(-y_hat))
C = -y * sp.log(q) - (1 - y) * sp.log(1 - q)
print("the slope, minus (q - y):", sp.simplify(C.diff(y_hat) - (q - y)))

# %% [markdown]
# The difference is zero, so $\partial C/\partial \hat y = q - y$. It is prediction minus outcome, just as for
# squared error. We could also have put $q$ into a squared error. Would that do as well? Suppose that the event
# happens, and compare the two.

# %% [markdown] tags=["slide"]
# ### Confident and wrong: which cost complains?

# %% tags=["more"]
# Figure: two costs for an event that happened, and their slopes
grid = np.linspace(-7, 7, 200)
chance = costs.sigmoid(grid)
fig, (left, right) = figure(
    "For a very negative output the log-likelihood keeps a slope of minus one, while the squared error goes flat.",
    ncols=2,
)
left.plot(grid, -np.log(chance), color=BLUE, label=r"$-\log q$")
left.plot(grid, (chance - 1) ** 2 / 2, "-.", color=ORANGE, label=r"$\frac{1}{2}(q - 1)^2$")
right.plot(grid, chance - 1, color=BLUE)
right.plot(grid, (chance - 1) * chance * (1 - chance), "-.", color=ORANGE)
left.set(xlabel=r"output $\hat y$", ylabel="cost $C$")
right.set(xlabel=r"output $\hat y$", ylabel=r"slope $\partial C/\partial \hat y$")
left.legend()
fig

# %% [markdown]
# At the far left the network is sure that the event will not happen. The squared error is flat there, so the worst
# mistakes teach it nothing. The logarithm undoes the sigmoid's saturation, and keeps pulling.

# %% [markdown] tags=["slide"]
# ### One of several classes: the categorical cost
#
# Give each class $i$ an output. The **softmax** makes them probabilities. If class $k$ occurs, $C = -\log q_k$:
#
# $$q_i = \frac{\exp \hat y_i}{\sum_n \exp \hat y_n}, \qquad C = \log \Big(\sum_n \exp \hat y_n\Big) - \hat y_k, \qquad
# \frac{\partial C}{\partial \hat y_i} = q_i - \delta_{ik}.$$
#
# The Kronecker $\delta_{ik}$ is 1 for the class that occurred. Prediction minus outcome, again.

# %% [markdown]
# This is `costs.categorical`. Typed as it stands, the formula is fragile: $\exp(1000)$ overflows, and $\exp(-1000)$ rounds
# to zero. But adding a constant to all of a step's outputs leaves $q$ unchanged, so the library first subtracts each
# step's *own* maximum. That is also why a cost takes raw outputs, and never probabilities. Here are two extreme steps.

# %%
print("q =", np.exp(costs.log_softmax([[1000, 1001], [-1000, -1000]])).round(2).tolist())

# %% [markdown] tags=["slide"]
# ### Question: a new cost
#
# You change from squared error to the Bernoulli cost. What must you derive again?
#
# - [x] Only $\partial C/\partial \hat y_t$
#   The rest of the backward pass takes it as given.
# - [ ] That, and the recursion for $\partial C/\partial h_t$
#   Its numbers change, but not its formula: $h_t$ has the same children.
# - [ ] All five of the parameters' gradients
#   Each is still a head times a tail, summed over time.

# %% [markdown] tags=["slide"]
# ## A density: the Gaussian cost
#
# Two outputs give a mean $m$ and the logarithm $\ell$ of a standard deviation, so that $s = \exp \ell$ is always positive.

# %% tags=["more"]
y, m, ell = sp.symbols("y m ell", real=True)
C = ((y - m) / sp.exp(ell)) ** 2 / 2 + ell + sp.log(2 * sp.pi) / 2
show({"C": C, r"\partial C/\partial m": sp.factor(C.diff(m)), r"\partial C/\partial \ell": C.diff(ell)})

# %% [markdown]
# This is lesson 01's score with its sign changed. Write $z = (y - m)/s$ for the miss in standard deviations, and the slopes become
#
# $$\frac{\partial C}{\partial m} = -\frac zs, \qquad \frac{\partial C}{\partial \ell} = 1 - z^2 .$$
#
# The first is the old error divided by the variance: a miss on a stormy day counts for less. The second widens the
# density after a miss with $|z| > 1$, and narrows it otherwise. Fix $s = 1$, and squared error is back, plus a constant.
# We have been fitting Gaussians all along.


# %%
def gaussian(y_hat, y):
    m, ell = np.hsplit(y_hat, 2)
    z = (y - m) / np.exp(ell)
    return np.sum(z**2 / 2 + ell + np.log(2 * np.pi) / 2), np.hstack([-z / np.exp(ell), 1 - z**2])


# %% [markdown]
# Those three lines are a whole cost, and the library's `costs.gaussian` adds only checks on its arguments. Now we can
# ask the dollar our first two questions. The network reads the last return and its size, in percent. We train on 1999 to
# 2014 and score on 2015 to 2024. As a baseline we train it again with its inputs set to zero, which leaves it the best constant forecast.

# %%
usd = 100 * currencies[["USD"]].to_numpy()
x = np.vstack([[0, 0], np.c_[usd, abs(usd)][:-1]])  # row t holds the return before y_t


def fit_and_test(x, y, n_out, cost):
    *_, last = rnn.train(rnn.init(2, 4, n_out), x[:split], y[:split], steps=150, rate=0.02, cost=cost)
    y_hat = rnn.predict(last.params, x)
    return cost(y_hat[split:], y[split:])[0] / len(y[split:]), y_hat


# %% [markdown] tags=["slide"]
# ### Three costs, one network: test cost per day (lower is better)

# %% tags=["more"]
questions = {  # the targets, the number of outputs, and the cost
    "Will it rise?": (usd > 0, 1, costs.bernoulli),
    "Below -0.5%, above 0.5%, or between?": (np.digitize(usd, [-0.5, 0.5]), 3, costs.categorical),
    "What is its density?": (usd, 2, gaussian),
}
table = {name: [fit_and_test(seen, *task)[0] for seen in (0 * x, x)] for name, task in questions.items()}
pd.DataFrame(table, index=["constant", "network"]).T.round(3)

# %% [markdown]
# On direction the network does no better than a coin, whose cost is $\log 2 = 0.693$. On the two
# questions that involve the *size* of the move, it beats the constant. Here is what it has learned.

# %% [markdown] tags=["slide"]
# ### It cannot tell which way, but it can tell how far

# %% tags=["more"]
# Figure: the forecast density on five of the test years
mean, log_std = fit_and_test(x, usd, 2, gaussian)[1].T
shown = (dates.year >= 2019) & (dates.year <= 2023)
low, high = mean - 2 * np.exp(log_std), mean + 2 * np.exp(log_std)
fig, ax = figure(
    "The forecast band widens in March 2020 and in 2022, where the returns scatter most, while the mean stays near zero."
)
ax.plot(dates[shown], usd[shown], **OBSERVED | {"markersize": 1.8}, label="return")
ax.fill_between(
    dates[shown], low[shown], high[shown], **BAND | {"alpha": 0.25}, label="mean ± 2 standard deviations"
)
ax.plot(dates[shown], mean[shown], **PREDICTION | {"linewidth": 1}, label="mean")
ax.set(xlabel="year", ylabel="daily return, %")
ax.legend(loc="lower left", ncols=3)
fig

# %% [markdown]
# The band widens in March 2020 and again in 2022. Nobody told the network to track the recent size of the
# returns. The cost rewarded it, and the backward pass found out how.
#
# We chose the units and the number of steps by hand. `rnn.fit` makes such choices itself, from held-out parts of the
# training data. It starts from a linear regression, penalises large weights, averages four networks, and takes NaN as
# missing. Here it forecasts the sea temperature off Peru from last month's and the season.

# %% [markdown] tags=["slide"]
# ### A forecaster in one call

# %% tags=["more"]
sea = data.el_nino()
angle = 2 * np.pi * sea.index.month / 12
clues = pd.DataFrame({"last month": sea.shift(1), "cos": np.cos(angle), "sin": np.sin(angle)})
forecaster = rnn.fit(clues[:"1992"], sea[:"1992"])
ahead = forecaster.predict(clues)  # .mean and .std, in °C
later = sea.index.year > 1992
print(forecaster.message)
print(f"held out: {np.mean(abs(ahead.residuals(sea)[later]) < 2):.0%} lie within two standard deviations")

# %% [markdown] tags=["slide"]
# ### Held-out months, forecast one at a time

# %% tags=["more"]
# Figure: the forecasts through the great El Niño of 1997
months = (sea.index.year >= 1995) & (sea.index.year <= 2002)
fig, ax = figure(
    "A narrow band of forecasts follows the seasons and the warm spell of 1997 to 1998.", size=(9, 3)
)
band(ax, sea.index[months], ahead.mean[months], ahead.std[months], "mean ± 2 standard deviations")
ax.plot(sea[months], **OBSERVED, label="observed")
ax.set(xlabel="year", ylabel="temperature, °C")
ax.legend(loc="upper right")
fig

# %% [markdown]
# Our last question is of another kind. Nobody can tell us the right amount to hold, so there is no target to
# match. But we can score the *consequences* of a decision, and a score is all that we need.

# %% [markdown] tags=["slide"]
# ## A decision: how much to hold
#
# On evening $t$ we put a fraction $w_{ti}$ of our money into asset $i$. By evening $t + 1$ the asset has returned $y_{ti}$
# more than cash. Each unit that we trade costs $\kappa$. We earn
#
# $$r_t = \sum_i w_{ti}\,y_{ti} - \kappa \sum_i |w_{ti} - w_{(t-1)i}|, \qquad w_{ti} = \frac{\tanh \hat y_{ti}}{N_y}, \qquad w_0 = 0.$$

# %% [markdown]
# From here on a **weight** is such a fraction $w$, not a parameter of the network. A negative weight is a *short* position: we sell a borrowed asset, and gain if it falls. The tanh bounds the weights,
# so that the sizes of our $N_y$ positions add up to at most 1. We ignore the small trades needed to hold a weight steady as prices move.
#
# Mind the clock. As always, $y_t$ is what happens *after* the output $\hat y_t$. The input $x_t$ may hold $y_{t-1}$, but never $y_t$.
#
# What should we maximise? The mean of $r_t$ alone would reward the largest bets allowed, whatever their risk.
# Investors prefer to measure return per unit of risk.

# %% [markdown] tags=["slide"]
# ### The Sharpe ratio
#
# $$\mu = \frac1T \sum_t r_t, \qquad \sigma = \sqrt{\frac1T \sum_t (r_t - \mu)^2}, \qquad \mathrm{SR} = \frac{\mu}{\sigma}, \qquad C = -\mathrm{SR}.$$
#
# Doubling every weight leaves it unchanged. And it is **no sum over time**: what one day is worth depends on all the others.

# %% [markdown]
# Over a year of 252 independent trading days the mean is multiplied by 252, and the standard deviation by $\sqrt{252}$.
# So we quote the *yearly* ratio, $\sqrt{252}\,\mathrm{SR}$. A yearly ratio of 1 is thought very good.
#
# No sum, perhaps, but still a flow graph. Give the variance a node of its own, $v = \sigma^2$. Then each $r_t$ has two
# children, $\mu$ and $v$, and lesson 03's `derive` can sweep through them.

# %% [markdown] tags=["slide"]
# ### Question: a windfall
#
# A strategy earns about 1% on each of 20 days. On one of them it earns 30% instead. Its Sharpe ratio
#
# - [ ] rises, since no day is worse.
#   The mean rises, but the standard deviation rises far more.
# - [ ] stays, since only losses are risk.
#   $\sigma$ counts a surprise in either direction.
# - [x] falls.
#   The ratio dislikes any spread, and a network trained on it will too.

# %% [markdown] tags=["slide"]
# ### SymPy sweeps backwards, with $v = \sigma^2$

# %% tags=["more"]
t, r = indices("t", "T"), sp.IndexedBase("r")
T, (mu, SR) = t.upper, sp.symbols("mu SR")
v, sigma = sp.symbols("v sigma", positive=True)
moments = [sp.Eq(mu, sp.Sum(r[t], t) / T), sp.Eq(v, sp.Sum((r[t] - mu) ** 2, t) / T)]
sweep = derive([*moments, sp.Eq(sigma, sp.sqrt(v)), sp.Eq(SR, mu / sigma)], parameters=[r])
sweep

# %% [markdown]
# The third equation looks the worst, but its sum adds up the deviations $r_t - \mu$, and deviations from a mean add up to
# zero. So $\partial\,\mathrm{SR}/\partial\mu$ is just $1/\sigma$. Substitute each equation into the next, and the last becomes
#
# $$\frac{\partial\, \mathrm{SR}}{\partial r_t}
# = \underbrace{\frac1\sigma \cdot \frac1T}_{\text{through the mean}}
# - \underbrace{\frac{\mu}{2\sigma^3} \cdot \frac{2\,(r_t - \mu)}{T}}_{\text{through the variance}} .$$
#
# SymPy can do the same, once we tell it that the sum is zero.

# %%
known = {}
for equation in sweep.equations:
    without_sum = equation.rhs.replace(sp.Sum, lambda *_: 0)
    known[equation.lhs] = without_sum.xreplace(known).subs(v, sigma**2)
dSR_dr = known[equation.lhs]
show({equation.lhs: dSR_dr})

# %% [markdown]
# Take out the factor $1/(T\sigma)$, and it is easier to read. The figure follows twenty days, as the return of one of them changes.

# %% [markdown] tags=["slide"]
# ### What is one more unit of return worth?
#
# $${\color{#D55E00}\frac{\partial\, \mathrm{SR}}{\partial r_t}} = \frac{1}{T\sigma}\left(1 - \frac{\mu\,(r_t - \mu)}{\sigma^2}\right)$$

# %% tags=["more"]
# Figure: the Sharpe ratio of twenty days, as the return of one of them changes
others = np.resize([-0.5, 1.5, 0.5], 19)
grid = np.linspace(-3, 8, 200)
ratios, slopes = zip(*[portfolio.sharpe(np.r_[last, others]) for last in grid])
fig, (left, right) = figure(
    "The Sharpe ratio rises with one day's return up to a peak, and then falls; its slope changes sign there.",
    ncols=2,
    size=(9, 2.6),
)
left.plot(grid, ratios, color=BLUE)
right.plot(grid, np.array(slopes)[:, 0], color=BACKWARD)
right.axhline(0, color=GREY, linewidth=0.6)
left.set(xlabel="that day's return $r_t$, %", ylabel="SR")
right.set(xlabel="that day's return $r_t$, %", ylabel=r"$\partial\,\mathrm{SR}/\partial r_t$")
fig

# %% [markdown]
# When $\mu > 0$, a gain on a bad day is worth more than the same gain on a good one. Beyond $r_t = \mu + \sigma^2/\mu$ the
# slope even turns negative: the Sharpe ratio would rather *not* have a windfall. A network learns what the cost says,
# quirks included. And if the returns have no variance at all, as when we hold nothing, the ratio is undefined and the library says so.
#
# Two steps remain, from $r$ to $w$ and from $w$ to $\hat y$. A weight $w_{ti}$ has two children: today's return $r_t$, and
# tomorrow's $r_{t+1}$, whose trade starts from it.

# %% [markdown] tags=["slide"]
# ### From returns to weights
#
# Let $g_{ti} = \operatorname{sign}(w_{ti} - w_{(t-1)i})$ be the direction of the trade. With $\partial C/\partial r_{T+1} = 0$,
#
# $${\color{#D55E00}\frac{\partial C}{\partial w_{ti}}} = {\color{#D55E00}\frac{\partial C}{\partial r_t}}\,(y_{ti} - \kappa\,g_{ti})
# + {\color{#D55E00}\frac{\partial C}{\partial r_{t+1}}}\,\kappa\,g_{(t+1)i}, \qquad
# {\color{#D55E00}\frac{\partial C}{\partial \hat y_{ti}}} = {\color{#D55E00}\frac{\partial C}{\partial w_{ti}}}\,\frac{1 - \tanh^2 \hat y_{ti}}{N_y}.$$
#
# Forwards we compute <span style="color:#0072B2">what we earn</span>. Backwards,
# <span style="color:#D55E00">tomorrow tells today what its position will cost to change</span>.

# %% [markdown] tags=["slide"]
# ### The whole cost


# %% tags=["more"]
def minus_sharpe(y_hat, y, kappa):
    T, N_y = y.shape
    w = np.tanh(y_hat) / N_y
    trade = np.diff(w, axis=0, prepend=0)
    r = (w * y - kappa * abs(trade)).sum(axis=1, keepdims=True)
    mu, sigma = r.mean(), r.std()
    dC_dr = -(1 - mu * (r - mu) / sigma**2) / (T * sigma)
    dC_dw = dC_dr * (y - kappa * np.sign(trade))
    dC_dw[:-1] += dC_dr[1:] * kappa * np.sign(trade[1:])
    return -mu / sigma, dC_dw * (1 - np.tanh(y_hat) ** 2) / N_y


# %% [markdown]
# Never trust a new gradient. We compare ours with a central difference, and with the library's `portfolio.sharpe_cost`.

# %%
outputs, moves, direction = np.random.default_rng(0).normal(size=(3, 50, 2))
slope = minus_sharpe(outputs, moves, kappa=0.1)[1]
above, below = (minus_sharpe(outputs + nudge * direction, moves, 0.1)[0] for nudge in (1e-6, -1e-6))
derived, measured = np.vdot(slope, direction), (above - below) / 2e-6
print(f"along a random direction: derived {derived:.7f}, measured {measured:.7f}")
print("the library agrees:", np.allclose(slope, portfolio.sharpe_cost(kappa=0.1)(outputs, moves)[1]))

# %% [markdown]
# Notice that no slope can be computed until $\mu$ and $\sigma$ are known, at the very end. BPTT waits for the end anyway.
# But `rnn.rtrl` of lesson 04 uses each step's slope at once, and so it refuses this cost.

# %% [markdown] tags=["slide"]
# ## A market where we know the answer
#
# One asset returns a slowly drifting **hidden signal**, plus noise. The best forecast of the signal from past returns is
# a fading average, the Kalman filter of lesson 07.

# %%
strong = market.simulate(20_000, best=3.9)

# %% tags=["more"]
# Figure: returns, the hidden signal and its filtered forecast
fig, ax = figure(
    "Noisy daily returns around a slow hidden signal, which the filter's forecast follows with a lag.",
    size=(9, 3),
)
ax.plot(100 * strong.y[:300], **OBSERVED | {"markersize": 2.5}, label="return")
ax.plot(100 * strong.signal[:300], **TRUTH, label="hidden signal")
ax.plot(100 * strong.forecast[:300], **PREDICTION, label="filter")
ax.set(xlabel="day", ylabel="daily return, %")
ax.legend(loc="lower left", ncols=3)
fig

# %% [markdown]
# The filter knows the market's true equations. We chose the signal's strength so that weights in proportion to its
# forecast earn a yearly Sharpe ratio of 3.9 in the long run, which is practically the best possible. Our network knows nothing, and sees only past
# returns. `portfolio.backtest` trains it on the first 10,000 days, freezes it, and returns its weights for all 20,000.
# We score them **in sample**, on the training days, and **out of sample**, on the later ones.


# %%
def report(strategies, y, split, kappa=0.0):
    """A table of yearly Sharpe ratios, with a row for each strategy's weights."""
    rows = {}
    for name, w in strategies.items():
        r = portfolio.returns(w, y, kappa)
        rows[name] = str(portfolio.yearly(r[:split])), str(portfolio.yearly(r[split:]))
    return pd.DataFrame(rows, index=["in sample", "out of sample"]).T


# %% [markdown] tags=["slide"]
# ### Can four units match the filter?
#
# Yearly Sharpe ratios, ± one standard error. The long-run best is 3.9.

# %% tags=["more"]
learned = portfolio.backtest(strong.y, split=10_000, n_hidden=4)
report({"network": learned, "filter": strong.forecast}, strong.y, 10_000)

# %% [markdown]
# Out of sample the network is level with the filter. It was never shown the signal, and never asked to forecast anything.
# In sample both beat 3.9. The filter was not trained, so that is no overfitting: those were lucky years.
#
# The number after ± is a standard error. For independent Gaussian returns, a daily ratio measured on $T$ days has a standard
# error of $\sqrt{(1 + \mathrm{SR}^2/2)/T}$. For the yearly ratio that is about $1/\sqrt{\text{years}}$. Ten years of data pin a
# Sharpe ratio down to ±0.3, no better. Heavy tails and runs of good days make it worse, so `portfolio.yearly` also
# measures the scatter between blocks of days, and reports the larger of the two errors.
#
# So far trading was free. Now let it cost $\kappa$, which traders quote in **basis points**, or hundredths of a percent.

# %% [markdown] tags=["slide"]
# ### Trading is no longer free
#
# **Predict, then slide.** The orange network was trained for free trading, and now has to pay. The blue one is
# trained anew for each $\kappa$. How will its weights differ at 40 basis points? Is it still the better at 100?

# %% [markdown] tags=["slide"]
# ### What does a trading cost change?

# %% tags=["more"]
explore.trading_cost()

# %% [markdown]
# Each **equity curve** adds up the returns, scaled so that its rise per year is roughly the Sharpe ratio. The grey one
# simply holds the asset, and owes its ups and downs to luck. As $\kappa$ grows the orange
# curve sinks. The blue network learns to trade less, and keeps much of the profit. We wrote no rule for that: it comes from the
# terms with $\kappa$ in the gradient.
#
# At 100 basis points something else happens. The random starting network loses so much on each trade that it first
# learns to stop trading, and there it stays, in a local optimum. Tick the box to start from the orange network
# instead, and a good strategy turns out to exist. The library's `backtest` starts that way. (For your own assets, call `explore.trading_cost(returns)`.)

# %% [markdown]
# ## Where it breaks: a weak signal
#
# Real signals are far weaker than that one. So let the best possible ratio be 1, and give eight units 2,500 days, which is ten years.

# %% [markdown] tags=["slide"]
# ### Question: better than the best?
#
# **Predict, then press Start.** No strategy can earn a ratio above 1 in this market's long run. In sample, the network's ratio
#
# - [ ] levels off just below 1.
#   The bound holds for days that the network has not seen.
# - [x] climbs far above 1.
#   It learns which way the noise went on those very days.
# - [ ] passes 1 only if the future leaks into its inputs.
#   Training is leak enough: the network has seen every training day.

# %% [markdown] tags=["slide"]
# ### In sample and out of sample

# %% tags=["more"]
explore.overfitting()

# %% [markdown]
# In sample the ratio climbs to several times what the market has to offer. Out of sample little is left. The network has
# memorised noise, and nothing in its training curve warns us. Fewer units help, and so do more days, but 25,000 days is
# a century. You could also stop early, choosing the moment on days that belong to neither set, as `portfolio.fit` does.
#
# There is a second way to fool yourself, and it spoils even the test. If a later day leaks into an earlier decision,
# the backtest reports profits that nobody could have made. Scaling the inputs by the whole series' standard deviation is such a leak.
# So `portfolio.inputs` scales each return by the returns known at the time. We can *test* for leaks.

# %% [markdown] tags=["slide"]
# ### Change the future, and the past must not move

# %% tags=["more"]
six = currencies.to_numpy()
altered = six.copy()
altered[5000:] *= -10  # another history, from row 5000 on

w, w_altered = (portfolio.backtest(series, split, kappa=0.0002) for series in (six, altered))
print("first decision that differs: row", np.flatnonzero((w != w_altered).any(axis=1))[0])

# %% [markdown]
# We reran everything, scaling and training included. The weights in row 5000 are chosen before the return in row 5000 is
# known, so the first decision that may differ is in row 5001, as we found.
#
# Now for the real thing: six currencies (the US, Canadian and Australian dollars, the yen, the pound and the Swiss franc), four
# units and a trading cost of 2 basis points. We show three random starts, beside the simplest rival, equal weights.

# %% [markdown] tags=["slide"]
# ## Six real currencies: yearly Sharpe ratios

# %% tags=["more"]
strategies = {}
for seed in range(3):
    strategies[f"network, seed {seed}"] = portfolio.backtest(six, split, kappa=0.0002, seed=seed)
strategies["equal weights"] = np.full(six.shape, 1 / 6)
results = report(strategies, six, split, kappa=0.0002)
results["out of sample, if trading were free"] = report(strategies, six, split)["out of sample"]
results

# %% [markdown] tags=["slide"]
# ### Can you see where the training stopped?

# %% tags=["more"]
# Figure: equity curves on the European Central Bank's rates
fig, ax = figure(
    "Three networks gain until the training period ends in 2014, and then drift down. Equal weights stay near zero."
)
for held, colour, label in zip(
    strategies.values(), (BLUE, BLUE, BLUE, GREY), ("networks", None, None, "equal weights")
):
    earned = portfolio.returns(held, six, 0.0002)
    ax.plot(
        dates, earned.cumsum() / earned[:split].std() / 252**0.5, color=colour, linewidth=1.3, label=label
    )
mark_split(ax, dates[0], dates[split], dates[-1])
ax.set(xlabel="year", ylabel="profit, in yearly st. deviations")
ax.legend(loc="upper left")
fig

# %% [markdown]
# Sixteen splendid years end when the training data do. Out of sample the networks lose money. Even with free
# trading each is within two standard errors of zero. So we have no evidence of skill, while the trading costs are certain.
# Equal weights cannot be told from zero either.
#
# These rates leave out the interest that each currency pays, so our $y_t$ is not quite a return in excess of cash. Nor are
# reference rates prices at which one can trade. And we did not go on to try other settings until the test looked good, since that would
# turn the test into training. The simulation shows that the method finds a strong signal when there is one. Here it found none.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A cost enters the backward pass only through ${\color{#D55E00}\partial C/\partial \hat y_t}$.
# - Log-likelihoods turn outputs into probabilities and densities. Compute them from raw outputs.
# - A decision needs no target, only a differentiable score. That score need not be a sum over time.
# - A flexible model finds profit in noise. Split in time, test for leaks, show a baseline, and give the standard error.

# %% [markdown]
# This ends Part I, in which the hidden state was a fixed function of the inputs. The hidden signal of our simulated market was
# different: it was *random*, and could only be inferred. Such states are the subject of Part II.
#
# In the [exercises](../exercises/05_costs.ipynb) you will write costs for counts, for outliers and for downside risk, and
# forecast the dollar's bad days with one of your own.
#
# ## References
#
# - D. A. Nix and A. S. Weigend (1994). Estimating the mean and variance of the target probability distribution. *IEEE International Conference on Neural Networks*.
# - W. F. Sharpe (1994). The Sharpe ratio. *Journal of Portfolio Management* 21.
# - Y. Bengio (1997). Using a financial training criterion rather than a prediction criterion. *International Journal of Neural Systems* 8.
# - J. Moody and M. Saffell (2001). Learning to trade via direct reinforcement. *IEEE Transactions on Neural Networks* 12.
# - A. W. Lo (2002). The statistics of Sharpe ratios. *Financial Analysts Journal* 58.
# - Source of the exchange rates: European Central Bank. We have turned them into daily returns.
