# %% [markdown]
# # Lab 1. Is El Niño coming?
#
# This lab follows [lesson 05](../notebooks/05_costs.ipynb), and takes about four hours. Every few years the sea off Peru turns
# warm, the anchovies leave, and the desert floods. **How warm will it be in three months, and how sure can we be?**
#
# You will build a gated network from nothing but NumPy, train it, and give its forecasts intervals that keep their promise.
# Replace each `raise NotImplementedError` with your answer. Each step is checked alone, so you may skip one and come back.

# %%
from functools import partial

import numpy as np

from course_lib import check, data, passed
from course_lib.models import costs
from course_lib.plots import BAND, GREY, PREDICTION, TRUTH, VERMILION, figure

sea = data.el_nino()
usual = sea[:"1979"].groupby(lambda date: date.month).mean()  # from the training years alone
anomaly = sea - usual[sea.index.month].to_numpy()

fig, ax = figure(
    "The sea is mostly within two degrees of its usual warmth, but far above it in 1983 and 1997."
)
ax.plot(anomaly, **TRUTH)
for year, use in (("1950", "train"), ("1980", "calibrate"), ("1990", "test")):
    ax.axvline(np.datetime64(year), color=GREY, linestyle=":")
    ax.text(np.datetime64(f"{year}-07"), 5.3, use, color=GREY)
ax.set(ylabel="°C above the month's usual", ylim=(-2.5, 6))
fig

# %% [markdown]
# Long quiet spells end in sudden leaps. Lesson 04's gate read the state and the input. Ours will read the **surprise** $r_t$: how
# far the proposed new value lies from what the unit holds. It can learn to sit still through small news, and jump at large news.
#
# $$r_{tj} = \tanh\Big(c_j + \sum_k d_{jk}\,h_{(t-1)k} + \sum_l e_{jl}\,x_{tl}\Big) - h_{(t-1)j},$$
#
# $$z_{tj} = \operatorname{sigmoid}\Big(u_j + \sum_k w_{jk}\,r_{tk}^2\Big), \qquad h_{tj} = h_{(t-1)j} + z_{tj}\,r_{tj}.$$
#
# ## 1. A gate that listens for surprise (extend, 2 marks)
#
# Take one step. `weights` unpacks as `c, d, e, u, w`. The biases `c` and `u` have shape `(N_h,)`, the matrices `d` and `w` have shape
# `(N_h, N_h)`, and `e` has shape `(N_h, N_x)`. From `h`, which is $h_{t-1}$, and the input `x`, of shape `(N_x,)`, return $h_t$, of shape `(N_h,)`.
#
# <details><summary>Hint</summary>
#
# Each sum is one `@`. The square is taken entry by entry, before the sum, and $\operatorname{sigmoid}(q) = 1/(1 + \exp(-q))$.
# </details>


# %%
def surprise_cell(weights, h, x):
    ### BEGIN SOLUTION
    c, d, e, u, w = weights
    r = np.tanh(c + d @ h + e @ x) - h
    return h + r / (1 + np.exp(-u - w @ r**2))
    ### END SOLUTION


# %%
check(surprise_cell)

# %% [markdown]
# ## 2. One step back (extend, 5 marks)
#
# The first three arguments are as before, and `lam` is $\lambda = \partial C/\partial h_t$, of shape `(N_h,)`. Return `(dC_dh, shares)`: what this step
# hands back to $h_{t-1}$, and its shares of the gradient, as a tuple shaped like `weights`. In other words, return the slopes of the
# one number $\lambda^\top h_t$, with $\lambda$ held fixed.
#
# Derive them by hand, and compute again whatever you need of the forward step. Nudging, the tape and `derive` are fine for testing, but not in the answer.
#
# <details><summary>Hint</summary>
#
# Draw the flow graph, with a node for the argument of the tanh and one for that of the sigmoid, whose slope is $z\,(1 - z)$. Then count
# children: $r_{tk}$ is read by its own unit's new state and by *every* gate, and $h_{t-1}$ is read in three places.
# </details>


# %%
def surprise_cell_back(weights, h, x, lam):
    ### BEGIN SOLUTION
    c, d, e, u, w = weights
    proposed = np.tanh(c + d @ h + e @ x)
    r = proposed - h
    z = 1 / (1 + np.exp(-u - w @ r**2))
    dC_dq = lam * r * z * (1 - z)
    dC_dr = lam * z + 2 * r * (w.T @ dC_dq)
    dC_dp = dC_dr * (1 - proposed**2)
    shares = dC_dp, np.outer(dC_dp, h), np.outer(dC_dp, x), dC_dq, np.outer(dC_dq, r**2)
    return lam - dC_dr + d.T @ dC_dp, shares
    ### END SOLUTION


# %%
check(surprise_cell_back)

# %% [markdown]
# ## 3. Through time, for any cell (extend, 4 marks)
#
# Now write BPTT once, for every cell and every cost. The functions `cell(weights, h, x_t)` and `cell_back(weights, h, x_t, lam)` behave as
# in steps 1 and 2, but belong to some other cell, with any number of arrays in `weights`. As in lesson 05, `cost(y_hat, y)` takes a whole
# sequence, and returns $C$ and $\partial C/\partial \hat y$. It need not be a sum over time.
#
# `params` unpacks as `a, b, *weights`. Start from the state `h0`, read the rows of `x`, of shape `(T, N_x)`, and put out $\hat y_t = a + b\,h_t$ for
# $t = 1, \dots, T$, as the rows of `y_hat`. Return `(C, gradient, h_last)`, where `gradient` is a tuple shaped like `params`, and `h_last` is $h_T$.
#
# <details><summary>Hint</summary>
#
# Keep $h_0, \dots, h_T$. Going back, $\lambda_t$ is the present's share plus what step $t + 1$ handed back. And `cell_back` wants the state that went *into* the step.
# </details>


# %%
def window_gradient(cell, cell_back, cost, params, h0, x, y):
    ### BEGIN SOLUTION
    a, b, *weights = params
    h = [h0]
    for x_t in x:
        h.append(cell(weights, h[-1], x_t))
    h = np.array(h)
    C, dC_dy_hat = cost(a + h[1:] @ b.T, y)
    from_future = 0
    shares = []
    for t in reversed(range(len(x))):
        from_future, share = cell_back(weights, h[t], x[t], b.T @ dC_dy_hat[t] + from_future)
        shares.append(share)
    totals = [np.sum(of_one_array, axis=0) for of_one_array in zip(*shares)]
    return C, (dC_dy_hat.sum(0), dC_dy_hat.T @ h[1:], *totals), h[-1]
    ### END SOLUTION


# %%
check(window_gradient)

# %% [markdown]
# ## 4. A step that cannot throw (extend, 2 marks)
#
# Lesson 04 clipped the whole gradient at once. The drawback is that one exploding array stalls all the others. Give each array a limit of its own instead.
#
# `params` and `gradient` are tuples of arrays with matching shapes. Each array $\theta$ would like to move by $-\text{rate} \times \partial C/\partial\theta$.
# If that move is longer than $\text{limit} \times (1 + \|\theta\|)$, shorten it to that length, and keep its direction. A length is the root of the sum of
# the squares of all the array's entries. Return the new parameters as a tuple of new arrays. A gradient may be exactly zero.
#
# <details><summary>Hint</summary>
#
# `np.linalg.norm` with no other argument gives that length, for a matrix too. Can you arrange never to divide by the move's length when it is small?
# </details>


# %%
def clipped_update(params, gradient, rate, limit):
    ### BEGIN SOLUTION
    moved = []
    for theta, slope in zip(params, gradient):
        longest = limit * (1 + np.linalg.norm(theta))
        moved.append(theta - rate * slope / max(1, rate * np.linalg.norm(slope) / longest))
    return tuple(moved)
    ### END SOLUTION


# %%
check(clipped_update)

# %% [markdown]
# ## 5. Cuts that move (extend, 3 marks)
#
# Truncation drops every path that crosses a cut. With a cut each January, no error in spring could ever be blamed on the autumn before. So we shall
# move the cuts from one pass to the next, and update the weights after every window.
#
# Make one pass through the rows of `x` and `y`. The first window has `first` rows and the later ones `k`, with $1 \le$ `first` $\le$ `k`. Any window stops short if the
# data run out, and none is empty. For each, `gradient_of(params, h, x_window, y_window)` returns `(C, gradient, h_last)`, as in step 3, and `update(params, gradient)` returns
# new parameters. The first window starts from `h0`, and each later one from the `h_last` before it. Return `(params, total)`: the last parameters, and the sum of the windows' costs.
#
# <details><summary>Hint</summary>
#
# List the cuts first, with 0 and $T$ among them, and try your list on $T = 7$, `first` $= 1$, `k` $= 3$. Two things cross a cut: the state, and the new parameters.
# </details>


# %%
def truncated_pass(gradient_of, update, params, h0, x, y, first, k):
    ### BEGIN SOLUTION
    cuts = [0, *range(first, len(x), k), len(x)]
    h = h0
    total = 0.0
    for start, stop in zip(cuts, cuts[1:]):
        C, gradient, h = gradient_of(params, h, x[start:stop], y[start:stop])
        params = update(params, gradient)
        total += C
    return params, total
    ### END SOLUTION


# %%
check(truncated_pass)

# %% [markdown]
# Your five functions are a whole learner. It reads this month's anomaly and the season, and puts out a mean $m$ and a $\log s$ for the anomaly three
# months later, under lesson 05's Gaussian cost. We train four units on the first thirty years, from three random starts. A network's own 90% interval is $m \pm 1.645\,s$.

# %%
lead = 3
angle = 2 * np.pi * sea.index.month / 12
x = np.column_stack([anomaly, np.sin(angle), np.cos(angle)])[:-lead]
y = anomaly.to_numpy()[lead:]
dates = sea.index[lead:]  # of the targets
n_train, n_known = dates.searchsorted(["1980", "1990"])


def trained_forecast(seed, n_hidden=4, passes=30):
    """The mean and the standard deviation for every row, from weights that saw only the training rows."""
    rng = np.random.default_rng(seed)
    square = (n_hidden, n_hidden)
    shapes = 2, (2, n_hidden), n_hidden, square, (n_hidden, 3), n_hidden, square
    params = tuple(rng.normal(0, 0.3, shape) for shape in shapes)
    gradient_of = partial(window_gradient, surprise_cell, surprise_cell_back, costs.gaussian)
    h = np.zeros(n_hidden)
    for rate in np.geomspace(0.02, 0.002, passes):
        update = partial(clipped_update, rate=rate, limit=0.05)
        first = int(rng.integers(1, 25))
        params, _ = truncated_pass(gradient_of, update, params, h, x[:n_train], y[:n_train, None], first, 24)
    a, b, *weights = params
    outputs = []
    for x_t in x:
        h = surprise_cell(weights, h, x_t)
        outputs.append(a + b @ h)
    m, log_s = np.transpose(outputs)
    return m, np.exp(log_s)


networks = {}
if passed(surprise_cell) and all(
    map(passed, (surprise_cell_back, window_gradient, clipped_update, truncated_pass))
):
    networks = {f"network {seed}": trained_forecast(seed) for seed in range(3)}
    for name, (m, s) in networks.items():
        inside = abs(y - m) <= 1.645 * s
        print(
            f"{name} holds {inside[:n_train].mean():.0%} of the training months, and {inside[n_known:].mean():.0%} of the test months"
        )

# %% [markdown]
# The promise was 90%. It is kept on the years that the networks learned from, but on the test years they hold about 80%. Their $s$ describes errors
# that training had already shrunk, in a cooler sea. The cure is to measure the interval on errors that the weights never saw.
#
# ## 6. Intervals that keep their promise (extend, 4 marks)
#
# Suppose that $n$ old errors and one new one are all different, and that every order of the $n + 1$ is as likely as any other. Then the chance that the
# new one falls below the $k$-th smallest of the old ones depends only on $k$ and $n$, whatever their distribution. Work it out. Take the largest $k$ for which that chance is
# at most `tail`. Our interval runs from the $k$-th smallest old error to the $k$-th largest, with no interpolation. It need not be symmetric.
#
# `errors` has shape `(T,)` and no ties, and its row `t` is the error of the forecast for month `t`. That forecast was made at the end of month `t - lead`, so its old errors are those of
# all the months up to and including that one. Return `(lower, upper)`, each of shape `(T - start,)`: the intervals for the rows from `start` on. You may assume that
# there are always enough old errors for $k \ge 1$, and you may ignore rounding in finding $k$.
#
# <details><summary>Hint</summary>
#
# Sort all $n + 1$ errors. In how many places can the new one stand, and in how many of those is it below the $k$-th smallest old one? Then mind
# two counts from zero: the $k$-th smallest has the index `k - 1`, and a slice leaves out its end.
# </details>


# %%
def honest_interval(errors, start, lead, tail):
    ### BEGIN SOLUTION
    ends = []
    for t in range(start, len(errors)):
        old = np.sort(errors[: t - lead + 1])
        k = int(tail * (len(old) + 1))
        ends.append((old[k - 1], old[-k]))
    return tuple(np.transpose(ends))
    ### END SOLUTION


# %%
check(honest_interval)

# %% [markdown]
# ## The answer
#
# We calibrate each forecaster on its errors $(y - m)/s$ since 1980, and test it from 1990 on. Two rivals get the same treatment: the month's usual temperature,
# and a linear regression on the season and the last twelve anomalies.
#
# Coverage alone is cheap, since a huge interval has plenty. So we also give the **interval score**: the width, plus $1/\text{tail}$ times the distance by which the
# truth lies outside. Lower is better, and on average the true 5% and 95% points score best.

# %%
lags = np.column_stack([anomaly.shift(lag, fill_value=0)[:-lead] for lag in range(12)])
table = np.column_stack([np.ones(len(y)), x[:, 1:], lags])
linear = table @ np.linalg.lstsq(table[:n_train], y[:n_train])[0]
rivals = {"the usual": (0 * y, np.ones(len(y))), "regression": (linear, np.ones(len(y)))}
truth = y[n_known:]


def calibrated(m, s):
    ends = honest_interval(((y - m) / s)[n_train:], n_known - n_train, lead, 0.05)
    return m[n_known:] + s[n_known:] * np.array(ends)


def outside(lower, upper):
    return np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)


def interval_scores(lower, upper):
    return upper - lower + outside(lower, upper) / 0.05


# %%
if passed(honest_interval) and networks:
    print(f"{'':10}  RMS error  months held  width  score  against the regression")
    for name, (m, s) in (rivals | networks).items():
        lower, upper = calibrated(m, s)
        scores = interval_scores(lower, upper)
        # Neighbouring months err together, so the standard error comes from whole years.
        yearly = (scores - interval_scores(*calibrated(*rivals["regression"]))).reshape(-1, 12).mean(1)
        print(
            f"{name:10}  {np.sqrt(np.mean((truth - m[n_known:]) ** 2)):6.2f} °C"
            f"  {np.sum(outside(lower, upper) == 0):4} of {len(truth)}  {np.mean(upper - lower):5.2f}  {scores.mean():5.2f}"
            f"  {yearly.mean():+.2f} ± {yearly.std(ddof=1) / np.sqrt(len(yearly)):.2f}"
        )

    m, s = networks["network 0"]
    lower, upper = calibrated(m, s)
    missed = outside(lower, upper) > 0
    fig, ax = figure("The first network's intervals hold most months, but miss the peak of 1997.")
    ax.fill_between(dates[n_known:], lower, upper, **BAND, label="90% interval")
    ax.plot(
        dates[n_known:],
        m[n_known:],
        **PREDICTION | {"linewidth": 1.2},
        label="network 0, three months before",
    )
    ax.plot(dates[n_known:], truth, **TRUTH, label="what came")
    ax.plot(dates[n_known:][missed], truth[missed], "o", color=VERMILION, markersize=4, label="missed")
    ax.set(ylabel="°C above the month's usual")
    ax.legend(ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    display(fig)

# %% [markdown]
# Three months ahead we know the temperature to about 0.9 °C, against 1.2 °C from the calendar alone. Your calibration has raised the share of months held from
# about 80% to about 88%, close to the promise. It does as well for the rivals, since it never asks where a forecast came from.
#
# All three networks beat the usual temperature, and **none beats the regression**, whose errors are as small and whose intervals are narrower. The picture shows one weakness. A state
# made of tanh values is bounded, and no training month was even 3 °C too warm. So in 1997 the forecast stops near 2 °C, while the sea goes on past 4. A straight line has no
# such ceiling. You may try more units or more passes, but choose among them on the 1980s, or the test will become training.
#
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** Step 6 assumed that every order of the errors is equally likely. Give two reasons why that is false here. What may a fisherman conclude from the count of
# months held, and what may he not?
#
# ### BEGIN SOLUTION
# Neighbouring forecasts share two of their three months of news, so their errors come in runs. And the climate drifts, so late errors need not be like early ones.
# The promise is therefore no theorem here, which is why we counted. The count says that about nine months in ten are held in the long run. It does
# not say that the chance is 90% in any given month: the misses come in runs, and the longest is in the El Niño of 1997, just when he cares most.
# ### END SOLUTION
#
# **B.** For one unit, find $\partial h_t/\partial h_{t-1}$ when $d = 0$. Lesson 04's gate, if it read only the input, would give $1 - z$, which lies between 0 and 1.
# Does ours? What follows for training?
#
# ### BEGIN SOLUTION
# It is $1 - z - 2\,w\,r^2 z\,(1 - z)$. With no surprise that is the same open road, $1 - z$. But the gate reads the state through $r$, and where $u = -w r^2$, so that
# it is half open, the factor is $(1 - w r^2)/2$, of any size. So a gradient can explode through the gate alone, even with no $d$, and we still need to clip.
# ### END SOLUTION
