# %% [markdown]
# # Lab 3. What will the hares do next?
#
# This lab follows [lesson 10](../notebooks/10_latent_odes.ipynb), and takes about four hours. Lesson 09 gave fifteen years of pelts to a network
# with 252 weights, and got a forecast with no error bar. An ecologist would write down six rates that each mean something.
# **What do they forecast for the next six years, and how sure can they be?**
#
# You will fit the rates by an adjoint of your own, and then turn one forecast into a band, by a gradient through a random draw.
# Replace each `raise NotImplementedError` with your answer. Each step is checked alone, so you may skip one and come back.

# %%
from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq, minimize
from scipy.stats import norm

from course_lib import check, data, passed
from course_lib.models import ode
from course_lib.numerics import optimise
from course_lib.plots import BAND, GREY, INK, OBSERVED, ORANGE, PREDICTION, figure

pelts = data.hare_lynx()
years = pelts.index.to_numpy(float)
logs = np.log(pelts.to_numpy())
n_shown = 15

fig, ax = figure("Hares peak in 1903 and 1913, and lynxes follow them.")
ax.plot(pelts[:n_shown], "o-", label=["hares", "lynxes"])
ax.axvspan(1914.5, 1920.5, color=GREY, alpha=0.15, linewidth=0)
ax.text(1917.5, 40, "kept back", color=GREY, ha="center")
ax.set(ylabel="thousands of pelts", xticks=years[::5], xlim=(1899.5, 1920.5))
ax.legend(loc="upper center")
fig

# %% [markdown]
# Let $U$ count the hares and $V$ the lynxes. Hares breed, crowd one another, and are eaten. Lynxes turn meals into kittens, and die. But a lynx can
# eat only so much: when there are `plenty` hares, it already eats half as many as it ever could.
#
# $$\text{meals} = \frac{U\,V}{1 + U/\text{plenty}},$$
#
# $$\frac{dU}{dt} = \text{birth}\;U\Big(1 - \frac{U}{\text{room}}\Big) - \text{catch} \times \text{meals}, \qquad
# \frac{dV}{dt} = \text{gain} \times \text{meals} - \text{death}\;V .$$
#
# All of these are positive, so we work with logarithms. The state is $z = (\log U, \log V)$, and $\theta$ holds the **logarithms** of birth, room, catch,
# plenty, gain and death, in that order.
#
# Later we shall try many guesses at once. So from the start, **each of $K$ guesses has a column of its own**: `z` has shape `(2, K)` and `theta` has shape
# `(6, K)`. Columns never mix. Then `U, V = np.exp(z)` unpacks two rows, and the code reads as if there were one guess.
#
# ## 1. The law, in logarithms (extend, 2 marks)
#
# Return the field $f(z; \theta) = dz/dt$, of shape `(2, K)`.
#
# <details><summary>Hint</summary>
#
# By the chain rule, the rate of change of $\log U$ is that of $U$, divided by $U$.
# </details>


# %%
def pelt_field(z, theta):
    ### BEGIN SOLUTION
    U, V = np.exp(z)
    birth, room, catch, plenty, gain, death = np.exp(theta)
    hunger = 1 / (1 + U / plenty)
    return np.array([birth * (1 - U / room) - catch * V * hunger, gain * U * hunger - death])
    ### END SOLUTION


# %%
check(pelt_field)

# %% [markdown]
# ## 2. Pulling back through the law (extend, 4 marks)
#
# The adjoint needs two products, $J^\top \lambda$ and $(\partial f/\partial\theta)^\top \lambda$, where $J = \partial f/\partial z$. Lesson 09 took them from the tape.
# Derive them by hand, and use nudging only to test them. `lam` has shape `(2, K)`. Return the two as a pair, of shapes `(2, K)` and `(6, K)`.
#
# <details><summary>Hint</summary>
#
# Both are gradients of the one number $\lambda^\top f$, which is a sum of five terms. A slope in $\log a$ is $a$ times the slope in $a$, so a term that is proportional
# to $a$ is its own slope, and one that is divided by $a$ is minus its own. The denominator that holds `plenty` needs more work, and depends on $\log U - \log \text{plenty}$ alone.
# </details>


# %%
def pelt_pullback(z, theta, lam):
    ### BEGIN SOLUTION
    U, V = np.exp(z)
    birth, room, catch, plenty, gain, death = np.exp(theta)
    hunger = 1 / (1 + U / plenty)
    born = lam[0] * birth
    crowded = -born * U / room
    caught = -lam[0] * catch * V * hunger
    fed = lam[1] * gain * U * hunger
    sated = (caught + fed) * (1 - hunger)
    to_z = crowded + fed - sated, caught
    return np.array(to_z), np.array([born + crowded, -crowded, caught, sated, fed, -lam[1] * death])
    ### END SOLUTION


# %%
check(pelt_pullback)

# %% [markdown]
# ## 3. Back across one gap (extend, 3 marks)
#
# From here on, assume nothing about the model: `z` and `lam` have shape `(N_z, K)`, and `theta` has shape `(N_θ, K)`. The function `pullback(z, theta, lam)` behaves as in step 2.
# We never rewind the state: `z_at(t)` returns it at any one time, from a forward solution.
#
# Nothing is read between the times `early` and `late`, and `lam` is $\lambda(\text{late})$. Return `(lam_early, share)`: the adjoint at the time `early`, and this gap's share of
# $\partial C/\partial\theta$, shaped like `theta`. Solve for both to RK4's accuracy, with steps no longer than `dt`. The call `ode.solve(rate, start, times, "rk4", dt=dt)` does that for
# a function `rate(t, carried)` of an array of any shape. It returns the array at each of the `times`, which may fall.
#
# <details><summary>Hint</summary>
#
# Stack $\lambda$ on top of the integral so far, which starts at zero. Time runs backwards, and the integral is over rising time: what sign does that give to its rate?
# </details>


# %%
def across_gap(pullback, z_at, theta, lam, early, late, dt):
    ### BEGIN SOLUTION
    def rate(t, carried):
        return -np.vstack(pullback(z_at(t), theta, carried[: len(lam)]))

    end = ode.solve(rate, np.vstack([lam, np.zeros_like(theta)]), [late, early], "rk4", dt=dt)[-1]
    return end[: len(lam)], end[len(lam) :]
    ### END SOLUTION


# %%
check(across_gap)

# %% [markdown]
# ## 4. The whole record (extend, 4 marks)
#
# At the rising times $t_n$ we read each entry of the state, with Gaussian noise of its own: $y_{nj} \sim \mathcal N\big(z_j(t_n),\ \sigma_j^2\big)$. Unlike lesson 09, we do not trust the first
# reading. The start $z_0$, the state at the time `t[0]`, is unknown, and so is $\sigma$.
#
# `t` has shape `(N,)`, with $N \ge 2$, and `y` has shape `(N, N_z)`. Any entry of `y` may be NaN, which is missing. `path`, of shape `(N, N_z, K)`, holds the states at those times, and `log_sigma`
# has shape `(N_z, K)`. The function `across(lam, early, late)` is step 3, with its other arguments filled in. Call it only for neighbouring times.
#
# For each guess let $C = -\log p(y \mid \theta, z_0, \sigma)$, constants included. Return `(C, dC_dtheta, dC_dz0, dC_dlog_sigma)`, of shapes `(K,)`, `(N_θ, K)`, `(N_z, K)` and `(N_z, K)`.
#
# <details><summary>Hint</summary>
#
# $\lambda$ jumps at each reading by that reading's own slope, the last and the first included. What is it when it reaches `t[0]`? The noise never touches the state, so its slope
# is lesson 05's. A missing entry adds nothing to anything, not even a $\log\sigma$. `y[:, :, None]` lines up with `path`.
# </details>


# %%
def record_gradient(across, t, y, path, log_sigma):
    ### BEGIN SOLUTION
    seen = ~np.isnan(y[:, :, None])
    sigma = np.exp(log_sigma)
    miss = np.where(seen, path - y[:, :, None], 0) / sigma
    C = (seen * (miss**2 / 2 + log_sigma + np.log(2 * np.pi) / 2)).sum(axis=(0, 1))
    lam = miss[-1] / sigma
    dC_dtheta = 0
    for n in reversed(range(len(t) - 1)):
        lam, share = across(lam, t[n], t[n + 1])
        lam = lam + miss[n] / sigma
        dC_dtheta = dC_dtheta + share
    return C, dC_dtheta, lam, (seen - miss**2).sum(axis=0)
    ### END SOLUTION


# %%
check(record_gradient)

# %% [markdown]
# Your four functions can now fit the model. We stack the ten unknowns in one vector $v = (\theta, z_0, \log\sigma)$. Thirty numbers cannot settle all ten, so each gets a Gaussian prior,
# centred on a round guess, with a standard deviation of 1: the guess may well be out by a factor of $e$. L-BFGS then minimises $-\log p(y, v)$. (Its bounds only keep
# the first trials from overflowing.)

# %%
names = (
    "birth",
    "room",
    "catch",
    "plenty",
    "gain",
    "death",
    "hares in 1900",
    "lynxes in 1900",
    "hare noise",
    "lynx noise",
)
guess = np.log([1, 300, 0.03, 300, 0.03, 1, 30, 10, 0.3, 0.3])[:, None]
fine = np.arange(1900, 1920.1, 0.25)


def paths(v, times):
    return ode.solve(lambda t, z: pelt_field(z, v[:6]), v[6:8], times, "rk4", dt=0.25)


def joint_cost(v):
    """−log p(y, v) for each column of v, and its gradient."""
    times = fine[fine <= years[n_shown - 1]]
    z_at = CubicSpline(times, paths(v, times))
    across = partial(across_gap, pelt_pullback, z_at, v[:6], dt=0.25)
    C, *slopes = record_gradient(across, years[:n_shown], logs[:n_shown], z_at(years[:n_shown]), v[8:])
    return C - norm.logpdf(v, guess).sum(axis=0), np.vstack(slopes) + v - guess


def one_guess(v):
    C, slope = joint_cost(v[:, None])
    return C[0], slope[:, 0]


best = None
if passed(pelt_field) and passed(pelt_pullback) and passed(across_gap) and passed(record_gradient):
    search = minimize(one_guess, guess[:, 0], jac=True, method="L-BFGS-B", bounds=guess + [-3, 3], tol=1e-6)
    best = search.x[:, None]
    print(
        f"The cost fell from {joint_cost(guess)[0][0]:.1f} to {search.fun:.1f}, with {search.nfev} gradients."
    )
    print(", ".join(f"{name} {value:.3g}" for name, value in zip(names, np.exp(search.x))))

# %% [markdown]
# The best `plenty` is about 700, nine times the most hares ever shown: these lynxes are never full. But how firm are such numbers?
#
# ## 5. Through a slanting draw (extend, 4 marks)
#
# Other values of $v$ fit nearly as well, and we want them all. Lesson 10's encoder gave a $q$ with independent entries, which was too sure of itself. Ours can slant:
#
# $$v = m + S\,\epsilon, \qquad \epsilon \sim \mathcal N(0, I), \qquad\text{so that}\quad q = \mathcal N(m,\ S S^\top).$$
#
# $S$ is lower triangular, with a positive diagonal. So that an optimiser may move freely, we make it from any square matrix $W$. Below the diagonal $S_{jk} = W_{jk}$, on it
# $S_{jj} = \exp W_{jj}$, and above it $S$ is zero, whatever $W$ holds there. The cost is $C = -\mathrm{ELBO} = \mathbb E_q[-\log p(y, v)] + \mathbb E_q \log q(v)$.
#
# `m` has shape `(N_v,)`, `W` has shape `(N_v, N_v)`, and the columns of `eps`, of shape `(N_v, K)`, are $K$ draws. Estimate the first term by its mean over those draws. Find the second
# exactly, constants included. The function `cost(v)` behaves like `joint_cost`, and returns arrays of shapes `(K,)` and `(N_v, K)`. Return `(C, dC_dm, dC_dW)`: your estimate, and its
# exact slopes with `eps` held fixed, shaped like `m` and `W`.
#
# <details><summary>Hint</summary>
#
# Write out $\log q(v)$. Its quadratic form is $\epsilon^\top \epsilon$, whose average you know, and the determinant of a triangular matrix is the product of its diagonal.
# For the slopes, $S_{jk}$ is a weight on the arrow from $\epsilon_k$ to $v_j$. Then go one step further back, to $W$.
# </details>


# %%
def slanting_gradient(cost, m, W, eps):
    ### BEGIN SOLUTION
    S = np.tril(W, -1) + np.diag(np.exp(np.diag(W)))
    values, slopes = cost(m[:, None] + S @ eps)
    C = values.mean() - np.trace(W) - len(m) * (1 + np.log(2 * np.pi)) / 2
    dC_dS = slopes @ eps.T / eps.shape[1]
    return C, slopes.mean(axis=1), np.tril(dC_dS, -1) + np.diag(np.diag(dC_dS) * np.diag(S) - 1)
    ### END SOLUTION


# %%
check(slanting_gradient)

# %% [markdown]
# ## 6. From draws to a band (extend, 3 marks)
#
# Each draw of $v$ forecasts a reading as a Gaussian, with its own path for a centre and its own $\sigma$. Our forecast is the average of those $K$ densities. It can be lopsided, or
# have two humps, so "± two standard deviations" will not do.
#
# `centres` and `sigmas` have shape `(N, K)`, with a row for each of $N$ readings. For each row, return the value that the reading falls below with the chance `level`, which lies
# between 0.001 and 0.999. The result has shape `(N,)`. Draw no random numbers, and get the chance right to $10^{-6}$. You may use `norm.cdf` and `brentq`.
#
# <details><summary>Hint</summary>
#
# The chance of falling below a value is the average of the $K$ chances, and it rises with the value. `brentq` needs two ends that are sure to enclose the answer, however far apart or wide the draws are.
# </details>


# %%
def forecast_quantile(centres, sigmas, level):
    ### BEGIN SOLUTION
    def excess(value, centre, sigma):
        return norm.cdf(value, centre, sigma).mean() - level

    rows = zip(centres, sigmas)
    return np.array([brentq(excess, min(c - 4 * s), max(c + 4 * s), args=(c, s)) for c, s in rows])
    ### END SOLUTION


# %%
check(forecast_quantile)

# %% [markdown]
# ## The answer
#
# We start $q$ as a small ball round the best fit, and let Adam follow your gradient, with fresh draws at each step. Then 1,000 draws forecast the six years that we kept back.
#
# There are two rivals. One is the best fit alone, with its noise. The other knows no ecology, but only that the cycle takes about ten years: it repeats the count from ten years before,
# with the error that this rule made on the years shown.


# %%
def fitted_q(seed, steps=300):
    """The m and S that Adam reaches."""
    rng = np.random.default_rng(seed)

    def objective(params):
        C, *slopes = slanting_gradient(joint_cost, *params, rng.normal(size=(10, 64)))
        return C, slopes

    *_, last = optimise.adam(objective, (best[:, 0], -3 * np.eye(10)), steps, rate=0.03, final_rate=0.003)
    m, W = last.params
    return m[:, None], np.tril(W, -1) + np.diag(np.exp(np.diag(W)))


def log_densities(centres, sigmas):
    """Of each count that was kept back, shape (6, 2), under the average of the Gaussians on the last axis."""
    return np.log(norm.pdf(logs[n_shown:, :, None], centres, sigmas).mean(axis=2))


def interval(centres, sigmas):
    """The 5% and 95% points for each time and species, shape (2, times, 2)."""
    rows = [array.reshape(-1, array.shape[2]) for array in np.broadcast_arrays(centres, sigmas)]
    return np.reshape([forecast_quantile(*rows, level) for level in (0.05, 0.95)], (2, -1, 2))


# %%
if passed(slanting_gradient) and passed(forecast_quantile) and best is not None:
    m, S = fitted_q(seed=0)
    draws = m + S @ np.random.default_rng(1).normal(size=(10, 1000))
    for name, ends in zip(names[:6], np.exp(np.quantile(draws, [0.05, 0.95], axis=1).T)):
        print(f"{name:>6} lies from {ends[0]:.3g} to {ends[1]:.4g}")

    ten_year_error = np.sqrt(np.mean((logs[10:n_shown] - logs[: n_shown - 10]) ** 2, axis=0))
    forecasts = {
        "ten years before": (logs[n_shown - 10 : -10, :, None], ten_year_error[:, None]),
        "the best fit": (paths(best, years)[n_shown:], np.exp(best[8:])),
        "draws from q": (paths(draws, years)[n_shown:], np.exp(draws[8:])),
    }
    print(f"\n{'':16}  RMS error of logs   held, of 6    log density\n{'':16}" + "     hare   lynx" * 3)
    for name, (centres, sigmas) in forecasts.items():
        lower, upper = interval(centres, sigmas)
        error = np.sqrt(np.mean((centres.mean(axis=2) - logs[n_shown:]) ** 2, axis=0))
        held = np.sum((lower <= logs[n_shown:]) & (logs[n_shown:] <= upper), axis=0)
        score = log_densities(centres, sigmas).sum(axis=0)
        print(f"{name:16}" + "{:9.2f}{:7.2f}{:9}{:7}{:9.1f}{:7.1f}".format(*error, *held, *score))

    fan = paths(draws, fine)
    lower, upper = np.exp(interval(fan, np.exp(draws[8:])))
    alt = "The band holds all six later counts of lynxes, but the hares fall below theirs."
    fig, axes = figure(alt, ncols=2, sharey=True)
    for j, (ax, animal) in enumerate(zip(axes, ("Hares", "Lynxes"))):
        ax.fill_between(fine, lower[:, j], upper[:, j], **BAND, label="90% of counts")
        ax.semilogy(fine, np.exp(fan[:, j].mean(axis=1)), **PREDICTION, label="mean path")
        ax.plot(pelts.iloc[:n_shown, j], **OBSERVED, label="shown")
        ax.plot(pelts.iloc[n_shown:, j], **OBSERVED | {"color": INK, "marker": "D"}, label="kept back")
        ax.plot(years[n_shown:], pelts.iloc[n_shown - 10 : -10, j], color=ORANGE, label="ten years before")
        ax.set(title=animal, xticks=years[::5])
    axes[0].set_yticks([5, 10, 20, 50, 100], [5, 10, 20, 50, 100])
    axes[0].set(ylabel="thousands of pelts")
    fig.legend(*ax.get_legend_handles_labels(), ncols=5, loc="outside upper center")
    display(fig)

# %% [markdown]
# The rates of birth and death are known to about 20%, but `plenty` only very roughly. For the lynxes the ecology pays: its error is a quarter smaller than
# that of the ten-year rule, and its band holds all six counts. Doubt about $v$ pays where the model misses.
# Over the twelve counts, the draws score about 12 nats more than the best fit alone, and 5 more than the rule.
#
# But **the hares break the band**. It misses at least half of their counts, and in 1917 it expects 19 thousand where there were under 8. The rule fails there too, as lesson 09's networks did.
# Your gradients are not to blame, and a better $q$ would not help: the exact posterior gives so low a count less than one chance in 200. A band measures doubt *within* a model. In this one all the randomness
# is in the start and in the counting, so a bad winter cannot happen. Lesson 11 lets noise into the law itself.
#
# Twelve counts from one trough are a small test, and their errors go together. They can expose a band, but they cannot rank forecasters with any certainty.
#
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** Suppose that trappers caught only a tenth of the hares, so that the true $U$ is ten times ours. Which of the six rates would change, and how? Could any number of years of pelts tell us the share that was caught?
#
# ### BEGIN SOLUTION
# Multiply `room` and `plenty` by ten, and divide `gain` by ten. Then ten times $U$ obeys the same equations with the same $V$, and `birth`, `catch` and `death` stay as they were. The pelts
# are exactly as likely as before, so no amount of them can tell. Only a prior, or a count of another kind, could. Our `room` is in pelts, not in hares.
# ### END SOLUTION
#
# **B.** For `plenty`, the ends that $q$ gives are a factor of four apart. Those of the exact posterior, found by a much slower method, are a factor of ten apart. Why does $q$ err on the narrow side,
# although it can slant? And how much of the upper end do the data decide?
#
# ### BEGIN SOLUTION
# The paths depend on $U/\text{plenty}$, which is far from linear in $\log \text{plenty}$. So the other rates must make up for a change in it along a curve, and the posterior is a bent ridge. An ellipse can slant,
# but it cannot bend. The ELBO punishes $q$ heavily for draws off the ridge, and only lightly for leaving out its ends. As for the upper end, any `plenty` far above the counts gives the same paths. There the likelihood
# is level, and only our prior ends the interval.
# ### END SOLUTION
