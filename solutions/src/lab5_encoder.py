# %% [markdown]
# # Lab 5. One glance at a new currency
#
# This lab follows [lesson 15](../notebooks/15_amortised_sdes.ipynb), and takes about four hours. A desk that watches a thousand prices cannot
# run an optimiser on each. **Can a network that has studied five currencies tell the risk of a sixth, in one pass?**
#
# You will build the encoder, its cost and both backward passes by hand, with no tape, and train on windows. Replace each
# `raise NotImplementedError` with your answer. Each step is checked alone, so you may skip one and come back.

# %%
import numpy as np
import sympy as sp
from scipy.optimize import minimize

from course_lib import check, data, passed
from course_lib.numerics import optimise
from course_lib.numerics.trees import flatten, unflatten
from course_lib.plots import GREY, ORANGE, band, figure

changes = np.log(data.exchange_rates()).diff().dropna()
returns = changes / changes.std()  # in each currency's own standard deviations

fig, axes = figure(
    "Daily returns of the dollar and the yen. Each has calm spells and wild ones.", 2, sharex=True
)
for ax, name in zip(axes, ("USD", "JPY")):
    ax.plot(returns[name], color=GREY, linewidth=0.5)
    ax.set(ylabel=name, ylim=(-8, 8))
fig

# %% [markdown]
# The model is lab 4's, with time in trading days, but you need nothing from that lab. Day $n$ has a hidden log variance $x_n$, which is an
# Ornstein-Uhlenbeck process seen once a day:
#
# $$r_n \sim \mathcal N\big(0,\ e^{x_n}\big), \qquad x_n = A\,x_{n-1} + \mathcal N(0, Q), \qquad n = 0, \dots, N - 1 .$$
#
# As in the lesson, the encoder describes $q$ by its marginals alone, $x_n \sim \mathcal N(m_n, s_n^2)$, so nothing is ever simulated. NaN in `r` is missing.
#
# ## 1. What the encoder sees (extend, 3 marks)
#
# One return says little, so we show the network the size of the returns near each day, at several widths $w$. With sums over the days $j$ that are not missing,
# before and after $n$ and including it, the feature is
#
# $$\log \frac{1 + \sum_j e^{-|n - j|/w}\, r_j^2}{1 + \sum_j e^{-|n - j|/w}} .$$
#
# The ones count as an ordinary day, so that a long gap looks ordinary too. Return an array of shape `(N, len(widths))`. The last cell has thousands of days,
# on which a double loop would take an hour.
#
# <details><summary>Hint</summary>
#
# A sum over the past with such weights is a recursion forwards, and one over the future is a recursion backwards. Which day have you then counted twice?
# </details>


# %%
def look_around(r, widths):
    ### BEGIN SOLUTION
    keep = np.exp(-1 / np.asarray(widths, dtype=float))
    today = np.c_[np.nan_to_num(r) ** 2, ~np.isnan(r)][:, :, None] + 0 * keep
    past, future = today.copy(), today.copy()
    for n in range(1, len(r)):
        past[n] += keep * past[n - 1]
        future[-1 - n] += keep * future[-n]
    sums = 1 + past + future - today
    return np.log(sums[:, 0] / sums[:, 1])
    ### END SOLUTION


# %%
check(look_around)

# %% [markdown]
# ## 2. The encoder (extend, 1 mark)
#
# One small network serves every day. `params` unpacks as `a, b, c, e`, of shapes `(2,)`, `(2, N_h)`, `(N_h,)` and `(N_h, K)`. From a day's $K$ features $\phi$,
#
# $$h = \tanh(c + e\,\phi), \qquad (m,\ \log s) = a + b\,h .$$
#
# For `features` of shape `(N, K)`, return `(m, s)`, each of shape `(N,)`.
#
# <details><summary>Hint</summary>
#
# Days run down the rows, so each matrix is transposed.
# </details>


# %%
def encode_days(params, features):
    ### BEGIN SOLUTION
    a, b, c, e = params
    m, log_s = (a + np.tanh(c + features @ e.T) @ b.T).T
    return m, np.exp(log_s)
    ### END SOLUTION


# %%
check(encode_days)

# %% [markdown]
# ## 3. Joining the marginals (derive, 4 marks)
#
# Marginals do not make a process. We must also say how each day hangs on the last, and in the lesson the shared $D$ settled that. Over a whole day we have a free choice: let
# $q$ be the Gaussian Markov chain in which $x_{n-1}$ and $x_n$ have the correlation $\rho_n$. Day $n$ then costs
#
# $$\mathbb E_q \log \frac{q(x_n \mid x_{n-1})}{p(x_n \mid x_{n-1})} .$$
#
# Work that out, and return the $\rho_n$ that minimises it. Use SymPy, and the positive symbols `A`, `Q`, `s_before` for $s_{n-1}$, and `s` for $s_n$.
#
# <details><summary>Hint</summary>
#
# Given $x_{n-1}$, the variance of $x_n$ under $q$ is $s_n^2 (1 - \rho_n^2)$, which sets the numerator's average. For the denominator you need
# $\mathbb E_q[(x_n - A x_{n-1})^2]$. The slope in $\rho_n$ vanishes at the roots of a quadratic, and only one of them is a correlation.
# </details>


# %%
def best_correlation(A, Q, s_before, s):
    ### BEGIN SOLUTION
    k = A * s_before * s / Q
    return 2 * k / (1 + sp.sqrt(1 + 4 * k**2))
    ### END SOLUTION


# %%
check(best_correlation)

# %% [markdown]
# ## 4. The cost of a window, and its slopes (extend, 5 marks)
#
# `m`, `s` and `r` have shape `(N,)`, and `A` and `Q` are numbers. Row 0 is the day before the window: it anchors the first step, but pays nothing itself, so ignore `r[0]`.
# (Its slopes are not zero, since the first step reads it.)
# Every later day pays step 3's cost at the best correlation, and, unless its return is missing, the misfit $\mathbb E_q[-\log p(r_n \mid x_n)]$, constants included.
#
# Return `(C, dC_dm, dC_ds)`: the sum, and its slopes, each of shape `(N,)`. Derive the slopes, and do not measure them.
#
# <details><summary>Hint</summary>
#
# For the misfit, $\mathbb E[e^{-x}] = e^{-m + s^2/2}$. Each day appears in two steps: once as today, and once as yesterday.
# </details>
#
# <details><summary>Another hint</summary>
#
# You need not differentiate the best $\rho_n$. The cost is flat in it, so treat it as a constant.
# </details>


# %%
def window_cost(m, s, r, A, Q):
    ### BEGIN SOLUTION
    before, now, gap = s[:-1], s[1:], m[1:] - A * m[:-1]
    k = A * before * now / Q
    rho = 2 * k / (1 + np.sqrt(1 + 4 * k**2))
    steps = (gap**2 + now**2 + (A * before) ** 2) / Q - 2 * k * rho - 1 - np.log(now**2 * (1 - rho**2) / Q)
    seen = ~np.isnan(r[1:])
    size = np.nan_to_num(r[1:]) ** 2 * np.exp(now**2 / 2 - m[1:])
    C = np.sum(steps + seen * (np.log(2 * np.pi) + m[1:]) + size) / 2
    dC_dm = np.r_[0, gap / Q + (seen - size) / 2] - np.r_[A * gap / Q, 0]
    as_today = (now - rho * A * before) / Q - 1 / now + size * now / 2
    return C, dC_dm, np.r_[0, as_today] + np.r_[A * (A * before - rho * now) / Q, 0]
    ### END SOLUTION


# %%
check(window_cost)

# %% [markdown]
# ## 5. Back through the encoder (extend, 4 marks)
#
# Given `dC_dm` and `dC_ds`, each of shape `(N,)`, return the gradient of $C$ in step 2's parameters: `(dC_da, dC_db, dC_dc, dC_de)`.
#
# <details><summary>Hint</summary>
#
# Run the network forwards again. Its second output is $\log s$, and you were given the slope in $s$. Every day uses the same weights.
# </details>


# %%
def encoder_gradient(params, features, dC_dm, dC_ds):
    ### BEGIN SOLUTION
    a, b, c, e = params
    h = np.tanh(c + features @ e.T)
    dC_dout = np.c_[dC_dm, dC_ds * np.exp(a[1] + h @ b[1])]
    dC_dp = dC_dout @ b * (1 - h**2)
    return dC_dout.sum(axis=0), dC_dout.T @ h, dC_dp.sum(axis=0), dC_dp.T @ features
    ### END SOLUTION


# %%
check(encoder_gradient)

# %% [markdown]
# ## 6. A few windows stand for all (extend, 3 marks)
#
# The days 1 to $N - 1$ pay, and we cut them into windows of `tau` days, numbered from 0. The last may be shorter. `one_window(first, stop)` takes the rows
# `first` to `stop - 1`, of which the first is step 4's anchor, and returns their cost and its gradient, a flat array.
#
# `drawn` lists the numbers of some windows, drawn uniformly and with replacement. Return `(C, gradient)`, an unbiased estimate of the whole series' cost and gradient,
# in which every draw has the same weight. Call `one_window` on the drawn windows only, and never past the last row.
#
# <details><summary>Hint</summary>
#
# Neighbouring windows share a row. Try $N = 7$ and $N = 8$ with `tau = 3` on paper: how many windows are there?
# </details>


# %%
def from_windows(one_window, N, tau, drawn):
    ### BEGIN SOLUTION
    costs, gradients = zip(*(one_window(j * tau, min((j + 1) * tau + 1, N)) for j in drawn))
    n_windows = int(np.ceil((N - 1) / tau))
    return n_windows * np.mean(costs), n_windows * np.mean(gradients, axis=0)
    ### END SOLUTION


# %%
check(from_windows)

# %% [markdown]
# ## The answer
#
# Now your functions train an encoder. It never sees the yen. In every currency we hide each fourth return, so that the yen's hidden ones can judge the result.
# We keep lab 4's memory for $A$, and take $Q$ from what its likelihood found, since a bound must not measure the noise.

# %%
A, Q, widths, tau = 0.993, 0.005, [2, 5, 12, 30, 75], 200
N = len(returns)
hidden = np.arange(N) % 4 == 3
shown = {name: np.where(hidden, np.nan, returns[name]) for name in returns}
studied = [name for name in shown if name != "JPY"]


def train(features, updates=1500):
    rng = np.random.default_rng(0)
    start = np.array([0, -1.5]), rng.normal(0, 0.1, (2, 8)), np.zeros(8), rng.normal(0, 0.2, (8, len(widths)))

    def objective(params):
        name = rng.choice(studied)

        def one_window(first, stop):
            seen, r = features[name][first:stop], shown[name][first:stop]
            C, dC_dm, dC_ds = window_cost(*encode_days(params, seen), r, A, Q)
            return C, flatten(encoder_gradient(params, seen, dC_dm, dC_ds))

        C, gradient = from_windows(one_window, N, tau, rng.integers(np.ceil((N - 1) / tau), size=4))
        return C, unflatten(gradient, params)

    *_, last = optimise.adam(objective, start, updates, rate=0.02, final_rate=0.001)
    return last.params


def optimised(m, s, r):
    """The best marginals for one series, with no network."""

    def objective(v):
        C, dC_dm, dC_ds = window_cost(v[:N], np.exp(v[N:]), r, A, Q)
        return C, np.r_[dC_dm, dC_ds * np.exp(v[N:])]

    found = minimize(objective, np.r_[m, np.log(s)], jac=True, method="L-BFGS-B")
    return found.x[:N], np.exp(found.x[N:]), found.nfev


def held_out(m, s):
    """The log density of each of the yen's hidden returns, averaged over the doubt about x."""
    eps, w = np.polynomial.hermite_e.hermegauss(20)
    r, variance = returns["JPY"].to_numpy()[hidden, None], np.exp(m[hidden, None] + s[hidden, None] * eps)
    return np.log(np.exp(-(r**2) / variance / 2) / np.sqrt(variance) @ w / (2 * np.pi))


# %%
steps = encode_days, window_cost, encoder_gradient, from_windows
if passed(look_around) and all(map(passed, steps)):
    features = {name: look_around(r, widths) for name, r in shown.items()}
    glance = encode_days(train(features), features["JPY"])
    *best, passes = optimised(*glance, shown["JPY"])
    gap = window_cost(*glance, shown["JPY"], A, Q)[0] - window_cost(*best, shown["JPY"], A, Q)[0]
    print(f"The optimiser takes {passes} more passes, and lowers C by {gap:.0f} nats over {N:,} days.")

    constant = held_out(np.zeros(N), np.zeros(N))
    average = max((held_out(column, np.zeros(N)) for column in features["JPY"].T), key=np.sum)
    scores = {
        "the best moving average": average,
        "the encoder": held_out(*glance),
        "the optimiser": held_out(*best),
    }
    for name, score in scores.items():
        lead = score - average
        print(f"{name:>23}: {np.sum(score - constant):.0f} nats over a constant variance; ", end="")
        print(f"{lead.sum():.0f} ± {lead.std() * np.sqrt(len(lead)):.0f} over the average")

    fig, ax = figure("For the yen, the encoder's band follows the optimiser's mean through calm and crisis.")
    dates = returns.index
    band(ax, dates, *glance, "the encoder, ± 2 sd")
    ax.plot(dates, best[0], color=ORANGE, linewidth=1, label="the optimiser")
    ax.set(ylabel="the yen's log variance $x$", xlim=(dates[1800], dates[4800]))
    ax.legend(ncols=2, loc="upper right")
    display(fig)

# %% [markdown]
# It can. In one pass, the encoder comes within about ten nats, on 6,657 days, of an optimiser that takes hundreds. On the hidden returns the two tie, and both
# beat the best of your five moving averages by about 17 nats, though that one was chosen with hindsight. Be a little sceptical: all six prices are quoted in euros,
# and lived through the same crises, so the yen was not wholly new.
#
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** The encoder's cost on the yen is above the optimiser's, and even the optimiser's $q$ is not the posterior. Name each gap. Which would a larger network close, and which would it not?
#
# ### BEGIN SOLUTION
# The first is the amortisation gap: one network must serve every day. More units, better features and more training shrink it. The second is the KL from the best
# Gaussian chain to the true posterior, which is skewed. No encoder can close it, because the family of $q$ is at fault.
# ### END SOLUTION
#
# **B.** In training, three returns in four were always there. What will this encoder say about $s$ in the middle of a gap of a whole year, and what should it say? How would you mend that?
#
# ### BEGIN SOLUTION
# Its features there are near zero, as in a spell of ordinary days, so it gives its usual narrow band. The right $s$ is nearly the prior's, $\sqrt{Q/(1 - A^2)} = 0.6$.
# It must be told how much it has seen, by the denominators of step 1 as further features, and it must meet long gaps in training. An encoder is only good on data like its own.
# ### END SOLUTION
