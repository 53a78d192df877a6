# %% [markdown]
# # The equations of a chemical clock
#
# A model answer to "From a recording to its equations".
#
# ## The model
#
# In the Brusselator (Prigogine and Lefever, 1968), a substance $x$ is fed in, drains away, turns into $y$, and catalyses
# its own return from $y$. For $b > 1 + a^2$ the two concentrations oscillate:
#
# $$dx = \big(a - (b + 1)\,x + x^2 y\big)\,dt + L\,d\beta_1, \qquad dy = \big(b\,x - x^2 y\big)\,dt + L\,d\beta_2 .$$
#
# We read both at times $t_n$, as $r_n = (x, y)(t_n) + \mathcal N(0, \sigma^2 I)$. A kick $L\,d\beta$ moves the state, and so every
# later reading: it makes the clock gain or lose time. An error of size $\sigma$ spoils one reading, and is forgotten.

# %%
import numpy as np
import pandas as pd
from course_lib.models import sde, svise
from course_lib.numerics.results import quietly
from course_lib.plots import GREY, OBSERVED, TRUTH, band, figure
from course_lib.plots.fits import check_fit

LAW, SIGMA = {"a": 1.0, "b": 2.5, "L": 0.06}, 0.05


def brusselator(t, state, p):
    x, y = state.T
    return np.stack([p["a"] - (p["b"] + 1) * x + x * x * y, p["b"] * x - x * x * y], axis=-1)


def paths(start, t, n_paths, seed):
    def drift(t, x):
        return brusselator(t, x, LAW)

    return sde.simulate(drift, lambda t, x: LAW["L"], start, t, n_paths, seed, substeps=round(t[1] / 0.002))


def record(seed, N=300, sigma=SIGMA):
    """The times, the true states and the readings, over about four and a half cycles."""
    t, rng = np.linspace(0, 30, N), np.random.default_rng(seed)
    states = paths([1.0, 1.0], t, 1, rng)[:, 0]
    return t, states, rng.normal(states, sigma)


records = [record(seed) for seed in range(5)]
t, states, readings = records[0]
fig, ax = figure("Two concentrations oscillate, and the readings scatter closely about them.", size=(9, 3))
ax.plot(t, states, **TRUTH)
ax.plot(t, readings, **OBSERVED)
ax.set(xlabel="time $t$", ylabel="$x$ (below) and $y$ (above)")
fig

# %% [markdown]
# ## Two objectives
#
# **The filter's likelihood** (`sde.fit`, lesson 12). By the product rule, $p(r) = \prod_n p(r_n \mid r_1, \dots, r_{n-1})$. If the filter's
# belief before reading $n$ is $\mathcal N(m_n, P_n)$, the reading adds an independent error, so with $V_n = P_n + \sigma^2 I$
#
# $$\log p(r) \approx -\frac12 \sum_n \Big(\log \det 2\pi V_n + (r_n - m_n)^\top V_n^{-1} (r_n - m_n)\Big).$$
#
# Both noises widen $V_n$. But $L$ also raises the gain $P_n V_n^{-1}$, and $\sigma$ lowers it: that is how the data tell them apart.
# This method is given the form of the law, and a guess that is 30% off.
#
# **The free energy** (`svise`, lesson 14). The drift is $\theta\,\xi$, for the ten monomials $\xi$ up to degree three. For any
# distribution $q$ of the path $X$ and of $\theta$, Jensen's inequality gives
#
# $$-\log p(r) = -\log \mathbb E_q \frac{p(r \mid X)\, p(X, \theta)}{q(X, \theta)} \le -\mathbb E_q \log p(r \mid X) + \mathrm{KL}\big(q \,\|\, p\big).$$
#
# The first term holds $\sigma$, and the second $L$. This bound, with a price for each term, chooses the terms. Then the likelihood
# above measures them. This method is told nothing of the law. As a baseline we also fit a linear SDE.


# %%
def known_form(t, readings):
    guess = {"a": 1.3, "b": 1.75, "L": 0.08}
    return sde.fit(brusselator, lambda t, x, p: p["L"], guess, t, readings, progress=False)


def discovered(t, readings):
    return svise.fit(t, readings, progress=False)


def linear(t, readings):
    guess = {"G": np.eye(2), "u": readings.mean(axis=0), "L": [0.5, 0.5]}
    with quietly():
        return sde.fit(
            lambda t, x, p: p["u"] - x @ p["G"].T, lambda t, x, p: p["L"], guess, t, readings, progress=False
        )


methods = {"sde.fit": known_form, "svise": discovered, "linear": linear}
fits = {name: [method(t, readings) for t, _, readings in records] for name, method in methods.items()}
fits["svise"][0]

# %% [markdown]
# ## Five draws of both noises
#
# Each entry is an estimate's distance from the truth, in its own standard errors.

# %%
xi = fits["svise"][0].xi
x, y = xi.symbols
theta = xi.coefficients(1 - 3.5 * x + x**2 * y, 2.5 * x - x**2 * y)
there = theta != 0
terms = [f"d{'xy'[i]}: {xi.terms[j]}" for i, j in np.argwhere(there)]
misses = {
    "sde.fit": pd.DataFrame(
        {name: (fit.params[name] - LAW[name]) / fit.std_errors[name] for name in LAW}
        for fit in fits["sde.fit"]
    ),
    "svise": pd.DataFrame(
        [(fit.theta - theta)[there] / fit.std[there] for fit in fits["svise"]], columns=terms
    ),
}
right_terms = sum(np.array_equal(fit.theta != 0, there) for fit in fits["svise"])
noises = {
    "sde.fit": np.array([(fit.params["L"], fit.sigma.mean()) for fit in fits["sde.fit"]]),
    "svise": np.array([(np.sqrt(fit.D.mean()), fit.sigma.mean()) for fit in fits["svise"]]),
}
print(f"svise keeps exactly the five true terms, out of twenty, on {right_terms} of 5 draws.")
for name, found in noises.items():
    print(f"{name}: L = {found[:, 0].round(3)}, σ = {found[:, 1].round(3)}")
pd.concat(misses, axis=1).round(1)

# %% [markdown]
# Both methods recover the law, and both tell $L = 0.06$ from $\sigma = 0.05$. Of these 40 entries three lie close to 2, none further, and we would
# expect two beyond it. `svise` does not know that $x^2 y$ leaves one equation as it enters the other, so it pays with wider bars.
#
# ## From a start that no fit saw
#
# We start the clock at $(3, 3)$, outside its cycle, and run it 400 times. Each fit forecasts from that start alone.

# %%
start, ahead = [3.0, 3.0], np.linspace(0, 15, 151)
futures = paths(start, ahead, 400, seed=100)
print(
    f"No recorded state is nearer to the start than {min(np.linalg.norm(r[1] - start, axis=1).min() for r in records):.2f}."
)
forecasts = {name: [fit.forecast(ahead, x0=start) for fit in found] for name, found in fits.items()}

fig, axes = figure(
    "Both nonlinear forecasts follow two cycles. The linear one dies away.", ncols=3, size=(9, 3), sharey=True
)
for ax, (name, (first, *_)) in zip(axes, forecasts.items()):
    ax.plot(ahead, futures[:, :10, 0], color=GREY, linewidth=0.5)
    band(ax, ahead, first.mean[:, 0], first.std[:, 0])
    ax.set(title=name, xlabel="time $t$")
axes[0].set(ylabel="$x$, and ten true futures")
fig

# %% [markdown]
# ## Stated and actual errors
#
# We pool the five fits of each method. For the state we compare the smoothed path with the one that was recorded.


# %%
def score(errors, stds):
    errors, stds = np.array(errors), np.array(stds)
    return {
        "actual": np.sqrt(np.mean(errors**2)),
        "stated": np.sqrt(np.mean(stds**2)),
        "in 95% band": np.mean(abs(errors) < 1.96 * stds),
    }


scores = {}
for name in methods:
    smoothed = [fit.state(t) for fit in fits[name]]
    scores["state", name] = score(
        [s.mean - r[1] for s, r in zip(smoothed, records)], [s.std for s in smoothed]
    )
    scores["forecast", name] = score(
        [(f.mean[:, None] - futures)[1:] for f in forecasts[name]], [f.std[1:, None] for f in forecasts[name]]
    )
scores = pd.DataFrame(scores).T.sort_index()
print(f"The true law's own forecast would err by {np.sqrt(futures[1:].var(axis=1).mean()):.3f}.")
scores.round(3)

# %% [markdown]
# Knowing the form of the law, we forecast almost as well as the true law does: what is left is the process noise, which shifts the
# clock's phase. `svise` is a little worse, and the linear model errs twice as much. The bands of both nonlinear fits hold about 94%
# of the truth. That rests on five fits, so a few per cent either way means little. Where $x$ shoots up, a doubt about *when* becomes
# a large doubt about *how much*, and a symmetric band can even reach below zero.
#
# The linear model's band for the state is less than half as wide as its errors, because it takes the readings to be exact. We
# could have known without the truth, since it fails its own check:

# %%
check_fit(fits["linear"][0])

# %% [markdown]
# ## Where each method fails
#
# We raise the readings' noise, and then thin the readings out, with three draws each. `sde.fit` succeeds if $a$ and $b$ are within 10%,
# and `svise` if it keeps exactly the true terms. A failure is *silent* if the fit neither warns nor leaves room for the truth:
# within three standard errors for `sde.fit`, or as a rival for `svise`.


# %%
def outcome(name, t, readings):
    with quietly():
        fit = methods[name](t, readings)
    if name == "svise":
        right = np.array_equal(fit.theta != 0, there)
        allowed = any(np.array_equal(rival.theta != 0, there) for rival in fit.rivals)
    else:
        right = all(abs(fit.params[k] / LAW[k] - 1) < 0.1 for k in "ab")
        allowed = all(abs(fit.params[k] - LAW[k]) < 3 * fit.std_errors[k] for k in "ab")
    return right, not (right or allowed) and fit.message.startswith("Converged")


trials = {}
for N, sigma in [(300, 0.2), (300, 0.5), (300, 1.5), (300, 3.0), (60, SIGMA), (30, SIGMA), (15, SIGMA)]:
    draws = [record(seed, N, sigma) for seed in (10, 11, 12)]
    for name in ("sde.fit", "svise"):
        right, silent = np.sum([outcome(name, t, readings) for t, _, readings in draws], axis=0)
        trials.setdefault((N, sigma), {}).update({(name, "right"): right, (name, "silent"): silent})
trials = pd.DataFrame(trials).T.rename_axis(["readings", "σ"])
trials

# %% [markdown]
# `svise` starts to fail at $\sigma = 0.5$, or with 30 readings, which is six or seven a cycle. At $\sigma = 1.5$, or with 15 readings, it never finds
# the law, but no failure is silent. In heavy noise the cycle looks like a sine, and the fit warns that large terms could be lost.
# `sde.fit` has only two coefficients to find. It still finds them from 15 readings, and at $\sigma = 1.5$. At $\sigma = 3$, where the noise
# is several times the signal, one of its three fits is off by over 10%, but not silently. Three draws place these limits only roughly.
#
# Its advantage is the knowledge that we gave it. On a real recording we would let `svise` propose a law, and then write that law down for `sde.fit`.
#
# ## Reference
#
# - I. Prigogine and R. Lefever (1968). Symmetry breaking instabilities in dissipative systems. II. *Journal of Chemical Physics* 48.
