# %% [markdown]
# # Lab 4. How nervous is the market?
#
# This lab follows [lesson 13](../notebooks/13_variational_gp.ipynb), and takes about four hours. Nobody can tell which way the euro
# will move tomorrow. But calm days follow calm days, and wild ones follow wild ones. **How large was the risk on each day?**
#
# You will answer twice: with a filter that bends the data to fit, and with a variational sweep that takes them as they are.
# Replace each `raise NotImplementedError` with your answer. Each step is checked alone, so you may skip one and come back.

# %%
import numpy as np
import sympy as sp
from scipy.optimize import brentq, minimize_scalar

from course_lib import check, data, passed
from course_lib.plots import GREY, OBSERVED, ORANGE, band, figure

price = data.exchange_rates()["USD"]["2006":"2011"].dropna()
dates, returns = price.index[1:], 100 * np.diff(np.log(price))
days = (dates - dates[0]).days.to_numpy(float)
hidden = np.arange(len(days)) % 4 == 3  # every fourth return is kept back, to judge the answers
shown = np.where(hidden, np.nan, returns)

fig, ax = figure(
    "Daily returns of the euro. They are small in 2007, and several times as large late in 2008."
)
ax.plot(dates, returns, color=GREY, linewidth=0.6)
ax.set(ylabel="daily return, %")
fig

# %% [markdown]
# The return $r_n$ at time $t_n$ is Gaussian, and the logarithm of its variance is a hidden Ornstein-Uhlenbeck process:
#
# $$r_n \sim \mathcal N\big(0,\ e^{x(t_n)}\big), \qquad dx = \text{rate}\,(\text{level} - x)\,dt + \sqrt D\,d\beta .$$
#
# Time is in calendar days, so weekends and holidays make the gaps uneven. Everything is a scalar.
#
# ## 1. Across a gap (extend, 2 marks)
#
# You believe that $x$ is $\mathcal N(m, P)$. Return the mean and the variance, as a pair, after a time `gap` with no reading.
# Be exact for any gap, however long. All arguments are numbers, and `rate` is positive.
#
# <details><summary>Hint</summary>
#
# Solve lesson 12's moment equations. The mean closes in on the level, and the variance on $D / (2\,\text{rate})$, but not at the same speed.
# </details>


# %%
def coast(m, P, gap, rate, level, D):
    ### BEGIN SOLUTION
    A = np.exp(-rate * gap)
    return level + A * (m - level), A**2 * P + D / (2 * rate) * (1 - A**2)
    ### END SOLUTION


# %%
check(coast)

# %% [markdown]
# ## 2. A filter at uneven times (extend, 4 marks)
#
# A return is not $x$ plus noise, but $\log r_n^2$ is: it equals $x(t_n) + \log \epsilon^2$, with $\epsilon$ standard normal. That noise
# has mean $-1.27$ and variance $\pi^2/2$. For now we pretend that it is Gaussian, and filter $z_n = \log r_n^2 + 1.27$.
#
# Write the filter for readings $z_n = x(t_n) + \mathcal N(0, R_n)$. The arrays `t`, `z` and `R` have shape `(N,)`, so each reading has
# its own variance. NaN in `z` is missing. At the time `t[0]`, before the first reading, the state is $\mathcal N(m_0, P_0)$. The function
# `move(m, P, gap)` carries a belief across a gap, as `coast` does. Use it, and assume nothing else about the dynamics.
#
# Return `(means, variances, loglik)`: the filtered beliefs, each of shape `(N,)`, and the number $\log p(z)$, constants included.
#
# <details><summary>Hint</summary>
#
# The likelihood is a product of one-step forecasts. A missing reading adds nothing to it, but time still passes.
# </details>


# %%
def uneven_filter(move, m0, P0, t, z, R):
    ### BEGIN SOLUTION
    m, P, means, variances, loglik = m0, P0, [], [], 0.0
    for n in range(len(t)):
        if n:
            m, P = move(m, P, t[n] - t[n - 1])
        if not np.isnan(z[n]):
            v, V = z[n] - m, P + R[n]
            loglik -= (v**2 / V + np.log(2 * np.pi * V)) / 2
            m, P = m + P / V * v, P * R[n] / V
        means.append(m)
        variances.append(P)
    return np.array(means), np.array(variances), loglik
    ### END SOLUTION


# %%
check(uneven_filter)

# %% [markdown]
# ## 3. Measuring the noise (extend, 3 marks)
#
# Lesson 13 warned us to take $D$ from a likelihood. A variance's likelihood is lopsided, so "± two standard errors" is a poor summary.
# Instead we report every $D$ whose log-likelihood is within 2 nats of the top, which for a Gaussian comes to the same.
#
# `loglik(D)` takes one number from `low` to `high`, and has one peak there. At both ends it is more than 2 nats below the peak.
# Return `(lower, best, upper)`: the peak, and the two places where `loglik` is 2 below it, each right to 0.1%. The range may span ten powers of
# ten, and a filter is slow, so call `loglik` at most 300 times. You may use `minimize_scalar` and `brentq`.
#
# <details><summary>Hint</summary>
#
# Search over $\log D$. The solvers' tolerances are absolute, and on that scale an absolute error is a relative one.
# </details>


# %%
def likely_range(loglik, low, high):
    ### BEGIN SOLUTION
    ends = np.log([low, high])
    top = minimize_scalar(lambda s: -loglik(np.exp(s)), bounds=ends, method="bounded")
    lower, upper = (brentq(lambda s: loglik(np.exp(s)) + top.fun + 2, end, top.x) for end in ends)
    return np.exp([lower, top.x, upper])
    ### END SOLUTION


# %%
check(likely_range)

# %% [markdown]
# Your three functions can now measure how fast the risk changes. We give it a memory of 200 days, and the level of the returns that are shown.
# A return of exactly zero has no logarithm, so we must throw it away.

# %%
rate, level = 1 / 200, np.log(np.nanmean(shown**2))
z = np.log(np.where(shown == 0, np.nan, shown) ** 2) + 1.27
R = np.full(len(z), np.pi**2 / 2)


def market_loglik(D):
    def move(m, P, gap):
        return coast(m, P, gap, rate, level, D)

    return uneven_filter(move, level, D / (2 * rate), days, z, R)[2]


if passed(coast) and passed(uneven_filter) and passed(likely_range):
    print(
        "D lies from {0:.4f} to {2:.4f} a day, and is likeliest at {1:.4f}.".format(
            *likely_range(market_loglik, 1e-6, 1)
        )
    )

# %% [markdown]
# ## 4. The honest misfit (derive, 2 marks)
#
# The pretence has a price. One quiet day makes $\log r^2$ hugely negative, and the filter believes it. Lesson 13's method needs no Gaussian
# sensor, but only the misfit's average under $q$. Return $\mathbb E\big[-\log \mathcal N(r;\ 0,\ e^x)\big]$ for $x \sim \mathcal N(m, P)$,
# constants included, as a SymPy expression in `r`, `m` and `P`.
#
# <details><summary>Hint</summary>
#
# Write out the log density. One term is linear in $x$. For the other, $\mathbb E[e^{a x}] = e^{a m + a^2 P/2}$.
# </details>


# %%
def return_misfit(r, m, P):
    ### BEGIN SOLUTION
    return (sp.log(2 * sp.pi) + m + r**2 * sp.exp(P / 2 - m)) / 2
    ### END SOLUTION


# %%
check(return_misfit)

# %% [markdown]
# ## 5. The free energy of a chain (extend, 4 marks)
#
# The lesson took hundreds of short steps, on which $q$ had to share the prior's noise. Our drift is linear, so we can leap from
# one reading to the next, and over a whole gap $q$ may have a noise of its own. Write $x_n$ for $x(t_n)$, with $n = 0, \dots, N - 1$:
#
# $$\text{prior:}\quad x_n = A_n\,x_{n-1} + c_n + \mathcal N(0, Q_n), \qquad\qquad
# q\text{:}\quad x_n - m_n = a_n\,(x_{n-1} - m_{n-1}) + \mathcal N(0, S_n) .$$
#
# So $m_n$ is the mean under $q$, and the slope $a_n$ plays the spring. The first state has no past: $A_0 = a_0 = 0$.
#
# `prior` unpacks as `A, c, Q`, and `q` as `m, a, S`, all of shape `(N,)`. The function `misfit(m, P)` takes all the means and variances, and
# returns three such arrays: each reading's average misfit, its slope in $m_n$, and its slope in $P_n$. Here you need only the first.
#
# Return `(P, C)`: the variances of the $x_n$ under $q$, and the free energy $C = \mathrm{KL}(q \,\|\, \text{prior}) + \sum_n \text{misfit}_n$.
#
# <details><summary>Hint</summary>
#
# As in the lesson, the KL is a sum over steps. Given $x_{n-1}$, a step compares two Gaussians, whose variances are $S_n$ and $Q_n$, and whose means
# differ by a linear function of $x_{n-1}$. Average its square under $q$.
# </details>


# %%
def chain_cost(prior, q, misfit):
    ### BEGIN SOLUTION
    (A, c, Q), (m, a, S) = prior, q
    P = np.array(S, dtype=float)
    for n in range(1, len(P)):
        P[n] += a[n] ** 2 * P[n - 1]
    m_before, P_before = np.r_[0, m[:-1]], np.r_[0, P[:-1]]
    gap_squared = (m - A * m_before - c) ** 2 + (a - A) ** 2 * P_before
    kl = ((S + gap_squared) / Q - 1 - np.log(S / Q)) / 2
    return P, kl.sum() + misfit(m, P)[0].sum()
    ### END SOLUTION


# %%
check(chain_cost)

# %% [markdown]
# ## 6. One whole sweep (extend, 5 marks)
#
# Call `misfit(m, P)` once, at the present means and variances. Its slopes are the lesson's **jumps**: call them $j_n$ and $k_n$. As in the lesson's
# "Prices move when we do", the curvature in the mean is twice the price of variance. So for this sweep, giving $x_n$ the mean $m_n + \delta_n$ and the variance $P^{\text{new}}_n$ costs a misfit of
#
# $$j_n\,\delta_n + k_n\,\big(\delta_n^2 + P^{\text{new}}_n\big) + \text{a constant}.$$
#
# Return the new `(m, a, S)` that minimises the KL of step 5 plus the sum of these, by one pass backwards and one forwards. Keep $a_0 = 0$.
# You may assume $k_n \ge 0$.
#
# <details><summary>Hint</summary>
#
# Suppose that reading $n$ and all that follows it cost $\lambda\,\delta_n + \Psi\,(\delta_n^2 + P^{\text{new}}_n)$. At the last step, $\lambda$ and $\Psi$ are
# the jumps. Add step $n$'s KL to get its bill, put $P^{\text{new}}_n = a_n^2 P^{\text{new}}_{n-1} + S_n$, and minimise over $S_n$, $a_n$ and $\delta_n$. SymPy will do it.
# </details>
#
# <details><summary>Another hint</summary>
#
# The best $\delta_n$ depends on $\delta_{n-1}$, which you do not know yet: it is some $b_n + a_n\,\delta_{n-1}$. Put it back into the bill, and read off what multiplies
# $\delta_{n-1}$ and $P^{\text{new}}_{n-1}$. Add the jumps of step $n - 1$, and you have its prices. When you reach the start, go forwards for the $\delta_n$.
# </details>


# %%
def whole_sweep(prior, m, P, misfit):
    ### BEGIN SOLUTION
    A, c, Q = prior
    _, lam, Psi = np.array(misfit(m, P))
    behind = A * np.r_[0, m[:-1]] + c - m  # how far each mean lies below the prior's step
    a, b, S = np.zeros((3, len(m)))
    for n in reversed(range(len(m))):
        S[n] = 1 / (1 / Q[n] + 2 * Psi[n])
        a[n] = A[n] * S[n] / Q[n]
        b[n] = S[n] * (behind[n] / Q[n] - lam[n])
        if n:
            lam[n - 1] += a[n] * (lam[n] + 2 * Psi[n] * behind[n])
            Psi[n - 1] += a[n] * A[n] * Psi[n]
    delta = b.copy()
    for n in range(1, len(m)):
        delta[n] += a[n] * delta[n - 1]
    return m + delta, a, S
    ### END SOLUTION


# %%
check(whole_sweep)

# %% [markdown]
# ## The answer
#
# All six now work together. `coast` gives the prior's steps, and SymPy differentiates your misfit. We sweep until the cost settles. Given the
# filter's Gaussian misfit instead, the same code is the Kalman smoother of $z$, so the two methods differ in nothing but the sensor.


# %%
def infer(expression, readings, D):
    """Means and variances of x, for a misfit written in SymPy. Missing readings cost nothing."""
    r, m, P = sp.symbols("r m P")
    value = expression(r, m, P)
    terms = [sp.lambdify((r, m, P), term) for term in (value, value.diff(m), value.diff(P))]

    def misfit(m, P):
        return [np.where(np.isnan(readings), 0, term(readings, m, P)) for term in terms]

    gaps = np.diff(days, prepend=days[0] - 1e9)  # the first state has had for ever to settle
    c, Q = np.transpose([coast(0, 0, gap, rate, level, D) for gap in gaps])
    prior = np.exp(-rate * gaps), c, Q
    q, costs = (np.full(len(days), level), prior[0], Q), [np.inf]
    while len(costs) < 50:
        variances, cost = chain_cost(prior, q, misfit)
        costs.append(cost)
        if abs(costs[-2] - cost) < 1e-3:
            break
        q = whole_sweep(prior, q[0], variances, misfit)
    print(f"C = {cost:.1f} after {len(costs) - 2} sweeps")
    return q[0], variances


def held_out(m, P):
    """The log density of each hidden return, averaged over the doubt about x."""
    eps, w = np.polynomial.hermite_e.hermegauss(20)
    variance = np.exp(m[hidden, None] + np.sqrt(P[hidden, None]) * eps)
    return np.log(np.exp(-(returns[hidden, None] ** 2) / variance / 2) / np.sqrt(variance) @ w / (2 * np.pi))


# %%
if all(passed(step) for step in (coast, uneven_filter, likely_range, return_misfit, chain_cost)) and passed(
    whole_sweep
):
    D = likely_range(market_loglik, 1e-6, 1)[1]
    pretended = infer(lambda z, m, P: ((z - m) ** 2 + P) / sp.pi**2, z, D)
    honest = infer(return_misfit, shown, D)
    window = np.log([np.nanmean(shown[abs(days - day) <= 45] ** 2) for day in days])

    constant = held_out(np.full(len(days), level), 0 * days)
    for name, belief in (
        ("a window of ±45 days", (window, 0 * days)),
        ("log squares", pretended),
        ("variational", honest),
    ):
        gain = held_out(*belief) - constant
        print(
            f"{name:>21}: {gain.sum():.1f} ± {gain.std() * np.sqrt(len(gain)):.0f} nats over a constant variance"
        )
    print(
        f"The variational band is {np.sqrt(honest[1] / pretended[1]).mean():.0%} as wide as that from log squares."
    )

    fig, ax = figure("The log variance is lowest in 2007, peaks at the end of 2008, and rises again in 2010.")
    ax.plot(dates, z, **OBSERVED | {"markersize": 1.5}, label="$z$")
    band(ax, dates, honest[0], np.sqrt(honest[1]), "variational, ± 2 sd")
    ax.plot(dates, pretended[0], color=ORANGE, linewidth=1.2, label="log squares")
    ax.set(ylabel="log variance $x$", ylim=(-5, 3.5))
    ax.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    display(fig)

# %% [markdown]
# The risk was lowest in 2007, and at the end of 2008 the variance was some eighteen times as large. Every method beats a constant by about 50 nats.
# The honest misfit gains 7 more than the log squares, and its band is a fifth narrower, since it wastes less of each return. But a plain moving
# window does as well, within the noise. What the model adds is a band, and a measurement of how fast the risk changes, where the window's width was a guess.
#
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** Lesson 13 proved that $q$ must share the prior's $D$. Yet your best $S_n$ is smaller than $Q_n$. Why is that no contradiction?
#
# ### BEGIN SOLUTION
# The proof was about the limit of short steps, where a mismatch is paid infinitely often. Here it is paid once a gap. A spring that acts
# throughout a gap leaves less variance at its end than the prior does, with the same $D$. And $S_n/Q_n = 1/(1 + 2\Psi Q_n)$ tends to 1 as the gap shrinks.
# ### END SOLUTION
#
# **B.** Compute the jumps $j$ and $k$ for a return of exactly zero, and for one of five standard deviations. What does each reading do to the mean and to
# the variance of $x$? What does the filter of step 2 do with a return that is nearly zero?
#
# ### BEGIN SOLUTION
# With $u = r^2 e^{P/2 - m}$, the jumps are $j = (1 - u)/2$ and $k = u/4$. A zero return pushes the mean down by a bounded amount, and leaves the
# variance alone. A large one pulls the mean up hard, and narrows the belief. The filter gives every reading the same weight, so a return near zero,
# whose $z$ is hugely negative, drags its mean down without limit.
# ### END SOLUTION
