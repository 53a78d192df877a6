# %% [markdown]
# # 15. Amortised inference: exercises
#
# These go with [lesson 15](../notebooks/15_amortised_sdes.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. The prior is $dx = f(x)\,dt + L\,d\beta$ with a diagonal $D$. Under $q$ the
# state is $x = m + s\,\epsilon$, with $\epsilon$ standard normal, and entry by entry
#
# $$g = \frac{dm}{dt} + \Big(\frac{ds}{dt} - \frac{D}{2s}\Big)\,\epsilon, \qquad r = f(x) - g, \qquad
# \ell = \tfrac12\, r^\top D^{-1} r .$$

# %%
import numpy as np
import sympy as sp  # noqa: F401

from course_lib import check, passed
from course_lib.data import systems
from course_lib.models import latent_sde, sde
from course_lib.plots import BAND, OBSERVED, PREDICTION, TRUTH, figure

# %% [markdown]
# ## 1. A draw and its mirror image (derive, 2 marks)
#
# For one state and a linear drift, the gap is $r = r_0 + r_1 \epsilon$, where the numbers $r_0$ and $r_1$ do not depend on the
# draw. We can afford two draws, and average their values of $\ell = r^2/(2D)$. We may take two independent draws, or one
# draw $\epsilon$ and its mirror image $-\epsilon$. Both averages are unbiased.
#
# Return their variances, as the pair `(independent, mirrored)` of SymPy expressions in `r0`, `r1` and `D`. Early in training the
# mean's gap $r_0$ is large, and later it is small. When does the mirror help?
#
# <details><summary>Hint</summary>
#
# Expand $\ell$ in powers of $\epsilon$. The variance of $\epsilon^2$ is 2. Are $\epsilon$ and $\epsilon^2$ correlated?
# </details>


# %%
def mirrored_variance(r0, r1, D):
    ### BEGIN SOLUTION
    odd, even = (r0 * r1 / D) ** 2, 2 * (r1**2 / (2 * D)) ** 2  # the variances of ℓ's terms in ε and in ε²
    return (odd + even) / 2, even
    ### END SOLUTION


# %%
check(mirrored_variance)

# %% [markdown]
# ## 2. Never the same window twice (derive, 2 marks)
#
# Window $i$ has the fixed cost $c_i$, and the $N_w$ costs have variance $v = \frac{1}{N_w}\sum_i (c_i - \bar c)^2$. We
# draw $N_b$ windows *without* replacement, and estimate the total by $N_w / N_b$ times the sum of their costs. Return the
# variance of this estimate, as a SymPy expression in `n_windows`, `batch` and `v`.
#
# <details><summary>Hint</summary>
#
# Any two draws have the same covariance. To find it, draw *all* the windows: what is the variance of their sum?
# </details>


# %%
def window_variance(n_windows, batch, v):
    ### BEGIN SOLUTION
    covariance = -v / (n_windows - 1)
    return (n_windows / batch) ** 2 * (batch * v + batch * (batch - 1) * covariance)
    ### END SOLUTION


# %%
check(window_variance)

# %% [markdown]
# ## 3. The integral, with no solver (rebuild, practice)
#
# A step has drawn $N_b$ of the `n_windows` windows, each of length `tau`, and $n$ times in each. The arrays `m`, `s`,
# `dm_dt`, `ds_dt` and `eps` hold the values at those times, in shape `(N_b, n, d)`. The function `f` takes and returns
# such an array, and `D` has shape `(d,)`. Return the unbiased estimate of $\int_0^T \mathbb E_q[\ell]\,dt$, one number.
#
# <details><summary>Hint</summary>
#
# An integral is a length times an average. How long is the whole series?
# </details>


# %%
def sampled_integral(f, D, m, s, dm_dt, ds_dt, eps, tau, n_windows):
    ### BEGIN SOLUTION
    r = f(m + s * eps) - dm_dt - (ds_dt - D / (2 * s)) * eps
    return n_windows * tau * np.mean((r**2 / D).sum(axis=-1) / 2)
    ### END SOLUTION


# %%
check(sampled_integral)

# %% [markdown]
# ## 4. Drawing the windows that matter (extend, 3 marks)
#
# A long recording may be quiet, apart from a few bursts, and uniform draws then waste most steps. So let a step draw
# one window $i$ with a probability $p_i$ of our choosing, get a noisy but unbiased estimate $\hat c_i$ of its cost, and
# report $w_i\,\hat c_i$.
#
# You are given `mean_squares`, of shape `(N_w,)`, which holds the positive numbers $\mathbb E[\hat c_i^2]$. Return the
# pair `(p, w)`, each of that shape. The report must be unbiased for $\sum_i c_i$ whatever the costs are, and among such
# choices it must have the least variance.
#
# <details><summary>Hint 1</summary>
#
# Write out the mean of the report. That settles $w$ in terms of $p$.
# </details>
#
# <details><summary>Hint 2</summary>
#
# With the mean fixed, minimise the mean square. Use a Lagrange multiplier for $\sum_i p_i = 1$.
# </details>


# %%
def window_odds(mean_squares):
    ### BEGIN SOLUTION
    p = np.sqrt(mean_squares) / np.sqrt(mean_squares).sum()
    return p, 1 / p
    ### END SOLUTION


# %%
check(window_odds)

# %% [markdown]
# ## 5. A forecast with error bars (extend, 3 marks)
#
# The lesson's forecasts left out the noise. To put it back without simulating, carry a Gaussian forwards. One Euler step
# takes $x \sim \mathcal N(m, P)$ to $x + f(x)\,\Delta t$ plus noise of covariance $\operatorname{diag}(D)\,\Delta t$.
# Return the mean and covariance `(m, P)` of the result.
#
# Here `m` and `D` have shape `(d,)`, `P` is a full `(d, d)` matrix, and `f` maps states `(n, d)` to `(n, d)`. You have no
# Jacobian. Average over the $2d$ equally weighted points $m \pm \sqrt d\, S_j$, where the $S_j$ are the columns of any
# matrix with $S S^\top = P$. They are exact for polynomials up to degree three.
#
# <details><summary>Hint 1</summary>
#
# Move every point, and take the mean and covariance of where they land. `np.linalg.cholesky` gives an $S$.
# </details>
#
# <details><summary>Hint 2</summary>
#
# The points are a weighted rule, not a random sample, so their covariance is divided by $2d$ and not by $2d - 1$.
# </details>


# %%
def gaussian_euler_step(f, D, m, P, dt):
    ### BEGIN SOLUTION
    arms = np.sqrt(len(m)) * np.linalg.cholesky(P).T
    x = m + np.vstack([arms, -arms])
    x = x + f(x) * dt
    spread = x - x.mean(axis=0)
    return x.mean(axis=0), spread.T @ spread / len(x) + np.diag(D) * dt
    ### END SOLUTION


# %%
check(gaussian_euler_step)

# %% [markdown]
# Once it passes, this cell trains the lesson's model, and forecasts with *your* step. Where in the cycle is the band
# widest? These populations have a little noise in their dynamics. What doubt does your band leave out?

# %%
if passed(gaussian_euler_step):
    t = np.arange(701) / 10
    x = sde.simulate(systems.lotka_volterra, lambda t, x: 0.015, [0.9, 0.2], t, substeps=50)[:, 0]
    world = systems.Observed(t, x, x + 0.05 * np.random.default_rng(1).normal(size=x.shape))
    fit = latent_sde.fit(world.t[:501], world.y[:501], sigma=0.05, steps=1200)
    beliefs = [(fit.m[-1], np.diag(fit.s[-1] ** 2))]
    for _ in range(2000):
        beliefs.append(gaussian_euler_step(fit.model.drift, fit.model.D, *beliefs[-1], 0.01))

    ahead = np.linspace(50, 70, 2001)
    prey, spread = np.transpose([(m[0], P[0, 0] ** 0.5) for m, P in beliefs])
    fig, ax = figure(
        "A band round the forecast of the prey widens with time, and holds most of the true path."
    )
    ax.plot(world.t[400:501], world.y[400:501, 0], **OBSERVED)
    ax.plot(world.t[400:], world.x[400:, 0], **TRUTH, label="truth")
    ax.plot(ahead, prey, **PREDICTION, label="forecast ± 2 sd")
    ax.fill_between(ahead, prey - 2 * spread, prey + 2 * spread, **BAND)
    ax.set(xlabel="time $t$", ylabel="prey", ylim=(0, 2.6))
    ax.legend(ncols=2, loc="upper left")
    display(fig)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A friend drops the encoder, gives every window its own free spline, and reports a lower cost than yours. "So my
# posterior is better." Name two things that have been lost.
#
# ### BEGIN SOLUTION
# First, the bound. With separate splines the path can jump between windows at no charge, although the prior forbids jumps,
# so the cost can fall below $-\log p(y)$ and cannot be compared with yours. Second, the amortisation. The number of parameters
# now grows with the series, a step improves only the windows that it drew, and new data need a new fit. (Free coefficients
# for *one* continuous spline would keep the bound, and could lower it honestly. That difference is the amortisation gap.)
# ### END SOLUTION
#
# **B.** You shrink $s$ towards zero, hoping to pin the state down exactly. What happens to $\ell$, and why is that right?
#
# ### BEGIN SOLUTION
# The term $D/2s$ in $g$ grows without limit, and $\mathbb E_q[\ell]$ grows like $D/8s^2$. The process $q$ is shaken by the same
# noise as the prior, so to keep it in a thin tube takes a very stiff spring, and the KL charges for that force. This term plays
# the part of the entropy in an ordinary ELBO: it is what stops the posterior from collapsing to a single path.
# ### END SOLUTION
