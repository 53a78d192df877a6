# %% [markdown]
# # 11. Brownian motion and SDEs: exercises
#
# These go with [lesson 11](../notebooks/11_brownian_motion.ipynb). Replace each `raise NotImplementedError`
# with your answer, and run the `check` cell below it. Throughout, $\beta$ is standard Brownian motion, with
# independent increments $\Delta\beta \sim \mathcal N(0, \Delta t)$. An SDE is Itô's unless we say otherwise.

# %%
import numpy as np
import sympy as sp

from course_lib import check, passed
from course_lib.models import sde
from course_lib.plots import BLUE, GREY, PREDICTION, TRUTH, figure

# %% [markdown]
# ## 1. The other side of the trade (derive, 2 marks)
#
# The price of a euro in dollars follows $dx = \mu x\,dt + \sigma x\,d\beta$. Then a dollar costs $y = 1/x$ euros.
# Find its equation, $dy = f\,dt + L\,d\beta$, with the same $\beta$. Return the pair `(f, L)` as SymPy expressions
# in `y`, `mu` and `sigma`. When you have it, set $\mu = 0$: who expects to gain?
#
# <details><summary>Hint</summary>
#
# Apply Itô's formula to $g(x) = 1/x$, which curves upwards. Replace $1/x$ by $y$ at the very end.
# </details>


# %%
def reciprocal_sde(y, mu, sigma):
    ### BEGIN SOLUTION
    return (sigma**2 - mu) * y, -sigma * y
    ### END SOLUTION


# %%
check(reciprocal_sde)

# %% [markdown]
# ## 2. From Stratonovich to Itô (derive, 2 marks)
#
# A physicist hands you $dx = f(x)\,dt + L(x) \circ d\beta$. The circle says that $L$ is evaluated in the *middle*
# of each step. Our solver needs the Itô equation that has the same paths, $dx = \tilde f(x)\,dt + L(x)\,d\beta$.
#
# You are given `f` and `L` as SymPy expressions in the symbol `x`. Return $\tilde f$. You will need `sp.diff`.
#
# <details><summary>Hint</summary>
#
# By the middle of the step, $x$ has moved by about $L$ times the first half of the kick. Expand $L$ to first
# order, and multiply by the whole kick. What is the mean of (half the kick) × (the whole kick)?
# </details>


# %%
def ito_drift(f, L, x):
    ### BEGIN SOLUTION
    return f + L * sp.diff(L, x) / 2
    ### END SOLUTION


# %%
check(ito_drift)

# %% [markdown]
# ## 3. Euler-Maruyama (rebuild, practice)
#
# Close the lesson, and simulate the scalar equation $dx = f(t, x)\,dt + L(t, x)\,d\beta$. Every path starts from
# the number `x0` at time `t[0]`. The times `t`, of shape `(T,)`, may be uneven. `eps` has shape
# `(T - 1, n_paths)` and holds *standard normal* draws, one for each step and path. The functions `f` and `L`
# take one time and an array of states. Return the paths, of shape `(T, n_paths)`.
#
# <details><summary>Hint</summary>
#
# First turn each row of `eps` into increments $\Delta\beta$. What is their standard deviation?
# </details>


# %%
def euler_maruyama_paths(f, L, x0, t, eps):
    ### BEGIN SOLUTION
    x = np.full((len(t), eps.shape[1]), float(x0))
    for k, dt in enumerate(np.diff(t)):
        x[k + 1] = x[k] + f(t[k], x[k]) * dt + L(t[k], x[k]) * np.sqrt(dt) * eps[k]
    return x
    ### END SOLUTION


# %%
check(euler_maruyama_paths)

# %% [markdown]
# ## 4. Between the samples (extend, 3 marks)
#
# To halve a solver's step on the *same* path, we must fill in values that we never drew. Fresh increments would
# not do, since they must add up to the old ones.
#
# `beta` holds one Brownian path at the times `t`, which may be uneven. Both have shape `(T,)`. Draw the path at
# the middle of each interval, from its distribution given `beta`. For interval `k`, use the standard normal draw
# `eps[k]`; `eps` has shape `(T - 1,)`. Return `(finer_t, finer_beta)`, both of shape `(2T - 1,)` and in time order.
#
# <details><summary>Hint 1</summary>
#
# Only the two ends of the interval matter. Call the increments over its two halves $a$ and $b$. You know $a + b$.
# </details>
#
# <details><summary>Hint 2</summary>
#
# $a - b$ is independent of $a + b$. What is its variance? Now write $a$ in terms of the two.
# </details>


# %%
def refine_brownian(t, beta, eps):
    ### BEGIN SOLUTION
    finer_t, finer_beta = np.repeat(t, 2)[:-1].astype(float), np.repeat(beta, 2)[:-1].astype(float)
    finer_t[1::2] = (t[:-1] + t[1:]) / 2
    finer_beta[1::2] = (beta[:-1] + beta[1:]) / 2 + np.sqrt(np.diff(t) / 4) * eps
    return finer_t, finer_beta
    ### END SOLUTION


# %%
check(refine_brownian)

# %% [markdown]
# Once it passes, this cell builds a Brownian path from a single step, by calling your function ten times. It is
# how Paul Lévy constructed Brownian motion.

# %%
if passed(refine_brownian):
    rng = np.random.default_rng(0)
    times, path = np.array([0.0, 1.0]), np.array([0.0, rng.normal()])
    alt = "A straight line gains detail at each halving, and becomes a Brownian path."
    fig, axes = figure(alt, ncols=4, size=(9, 2.6), sharey=True)
    for ax, halvings in zip(axes, (1, 2, 3, 4)):
        ax.plot(times, path, color=GREY, linewidth=1)
        for _ in range(halvings):
            times, path = refine_brownian(times, path, rng.normal(size=len(times) - 1))
        ax.plot(times, path, color=BLUE, linewidth=0.9)
        ax.set(title=f"{len(times) - 1:,} steps", xlabel="time $t$")
    axes[0].set(ylabel=r"$\beta(t)$")
    display(fig)

# %% [markdown]
# ## 5. Did it touch? (extend, 3 marks)
#
# A contract is void if $x(t) = x(0) + \sigma\beta(t)$ ever reaches the level `barrier`. You hold one path, `x`, at
# the times `t`, which may be uneven. Both have shape `(T,)`. Even if every sample is below the barrier, the path
# may have touched it in between. Return the probability that it did so at least once, given the samples, as one
# number. If any sample is at or above the barrier, that is 1. No increment exceeds ten standard deviations.
#
# Use the **reflection principle**. Take a path that starts at $a$, touches the level $b$ and ends at $c$, with $a$
# and $c$ below $b$. Mirror it in the barrier from its first touch on, and you get an equally likely path that ends
# at $2b - c$. And every path that ends there has touched.
#
# <details><summary>Hint 1</summary>
#
# For one interval, the chance is a ratio of two Gaussian densities: that of touching and ending at $c$, over that
# of ending at $c$. It simplifies to a single exponential.
# </details>
#
# <details><summary>Hint 2</summary>
#
# Given the samples, the intervals are independent. What must happen in each, for the path *never* to touch?
# </details>


# %%
def touch_probability(t, x, sigma, barrier):
    ### BEGIN SOLUTION
    room = np.maximum(barrier - x, 0)
    touches = np.exp(-2 * room[:-1] * room[1:] / (sigma**2 * np.diff(t)))
    return 1 - np.prod(1 - touches)
    ### END SOLUTION


# %%
check(touch_probability)

# %% [markdown]
# How often does $\beta$ reach 1 by time 1? The reflection principle says twice as often as it ends above 1, which
# makes 31.7%. Once your answer passes, see what it does for a simulation. With 4,000 paths, expect a
# sampling error of up to a percentage point.

# %%
if passed(touch_probability):
    counts, counted, corrected = [1, 4, 16, 64, 256], [], []
    fine = sde.brownian(np.linspace(0, 1, 257), n_paths=4000)
    for count in counts:
        grid, sampled = np.linspace(0, 1, count + 1), fine[:: 256 // count]
        counted.append(np.mean(sampled.max(axis=0) >= 1))
        corrected.append(np.mean([touch_probability(grid, one, 1.0, 1.0) for one in sampled.T]))
    alt = "Counting samples above the barrier falls short on every grid. The corrected estimate does not."
    fig, ax = figure(alt, size=(9, 2.8))
    ax.axhline(float(sp.erfc(1 / sp.sqrt(2))), **TRUTH, label="exact")
    ax.semilogx(counts, corrected, marker="o", **PREDICTION, label="your function, averaged over 4,000 paths")
    ax.semilogx(counts, counted, "s:", color=GREY, label="paths with a sample above the barrier")
    ax.set(xlabel="steps", ylabel="chance of touching", ylim=(0.1, 0.35))
    ax.legend(loc="lower right")
    display(fig)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A friend simulates $dx = \sigma x\,d\beta$ from $x(0) = 1$ with lesson 09's RK4, holding the "noise"
# $\Delta\beta/\Delta t$ fixed within each step. The average path grows, and a shorter step does not cure it. A
# second friend backtests a trading rule on these prices, and finds that it pays to buy and hold. What has happened?
#
# ### BEGIN SOLUTION
# Within a step the noise is now a smooth function, and RK4 solves that ODE well. So the ordinary chain rule holds,
# and the limit is $x = e^{\sigma\beta(t)}$: the Stratonovich solution, whose mean is $e^{\sigma^2 t/2}$. The Itô
# solution is $e^{\sigma\beta(t) - \sigma^2 t/2}$, whose mean stays at 1. The solver has added a drift of
# $\sigma^2 x/2$, and that is the whole of the profit. Subtract it from the drift, or use Milstein's step.
# ### END SOLUTION
#
# **B.** In a solver, replace every $\Delta\beta$ by a coin toss, $\pm\sqrt{\Delta t}$. What happens to
# Milstein's correction? Would you still trust the simulated averages? And the single paths?
#
# ### BEGIN SOLUTION
# Now $(\Delta\beta)^2 = \Delta t$ exactly, so the correction vanishes. The toss has the same first three moments as
# the Gaussian increment, which is all that weak order 1 needs, so averages of smooth functions are as good as
# before. But no single path follows a given Brownian path, so strong error has no meaning here. These increments
# are also bounded, which Brownian ones are not, so do not trust the far tails.
# ### END SOLUTION
