# %% [markdown]
# # 14. Unknown equations: exercises
#
# These go with [lesson 14](../notebooks/14_unknown_equations.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. The prior is $dx = f\,dt + L\,d\beta$ with $D = LL^\top$, and $q$ has the same $D$
# and the drift $g = -Gx + u$. A dot means $d/dt$. The bending costs $\bar\ell = \mathbb E_q\big[\frac12 (f - g)^\top D^{-1} (f - g)\big]$
# per unit time.

# %%
import numpy as np
import sympy as sp  # noqa: F401

from course_lib import check, data, passed
from course_lib.models import dictionary, svise
from course_lib.numerics.results import quietly
from course_lib.plots import BAND, OBSERVED, PREDICTION, figure

# %% [markdown]
# ## 1. The price of a tube (derive, 2 marks)
#
# The state is one number, and the prior's drift is $f = -\theta x$. You do not know $\theta$: under $q$ it is $\mathcal N(\mu, v)$,
# independent of $x$. You choose $q(x(t)) = \mathcal N(m, s^2)$, with slopes `dm` $= \dot m$ and `ds` $= \dot s$.
#
# Return $\bar\ell$, averaged over both $x$ and $\theta$, as a SymPy expression in the arguments.
#
# <details><summary>Hint</summary>
#
# Write $x = m + s\,\epsilon$. First put $\theta = \mu$: then $f - g$ is a constant plus a multiple of $\epsilon$. What does the
# spread of $\theta$ add, and what is $\mathbb E\,x^2$?
# </details>


# %%
def tube_bending(m, s, dm, ds, mu, v, D):
    ### BEGIN SOLUTION
    return ((dm + mu * m) ** 2 + (ds - D / (2 * s) + mu * s) ** 2 + v * (m**2 + s**2)) / (2 * D)
    ### END SOLUTION


# %%
check(tube_bending)

# %% [markdown]
# ## 2. When does a term survive? (derive, 2 marks)
#
# Take a dictionary of one term, and hold the path fixed. Write $a = \Gamma / D$ and $b = \int \mathbb E_q[\xi g]\,dt / D$. Then the
# best $q(\theta)$ has the variance $\Sigma = 1/(\alpha + a)$ and the mean $\mu = b\,\Sigma$.
#
# The lesson repeats the update $\alpha \leftarrow 1/(\mu^2 + \Sigma)$. Return the finite $\alpha$ at which it comes to rest, as a SymPy
# expression in `a` and `b` alone. Assume that $b^2 > a$, and then ask yourself what happens otherwise.
#
# <details><summary>Hint</summary>
#
# Both $\mu$ and $\Sigma$ depend on $\alpha$. Substitute them into $\alpha\,(\mu^2 + \Sigma) = 1$, and clear the fractions. The terms in $\alpha^2$ cancel.
# </details>


# %%
def resting_precision(a, b):
    ### BEGIN SOLUTION
    return a**2 / (b**2 - a)
    ### END SOLUTION


# %%
check(resting_precision)

# %% [markdown]
# ## 3. The Kronecker sum (rebuild, practice)
#
# The lesson finds the spring $G$ of a tube one coordinate at a time. Do the same for a full covariance, as lesson 15 will. Given `P`,
# its slope `dP` and the diffusion matrix `D`, all symmetric and of shape `(d, d)`, return the symmetric $G$, of shape `(d, d)`, under
# which the covariance has that slope: $\dot P = -G P - P G^\top + D$.
#
# <details><summary>Hint</summary>
#
# The equation is linear in the $d^2$ entries of $G$. Use `np.kron` and one linear solve, or move to the eigenvectors of $P$.
# </details>


# %%
def kronecker_drift(P, dP, D):
    ### BEGIN SOLUTION
    I = np.eye(len(P))
    return np.linalg.solve(np.kron(P, I) + np.kron(I, P), (D - dP).ravel()).reshape(P.shape)
    ### END SOLUTION


# %%
check(kronecker_drift)

# %% [markdown]
# ## 4. Equations that share their constants (extend, 3 marks)
#
# Physics often puts one constant in several equations: what a reaction takes from one substance, it gives to another. So let
# $f(x) = \Xi(x)\,\theta$, where $\theta$ is one vector of $K$ coefficients with priors $\mathcal N(0, 1/\alpha_k)$, and each column of
# the $d \times K$ matrix $\Xi$ is a whole vector field. Let $D$ be a full matrix, too. The equations can no longer be fitted one by one.
#
# You get $n$ points, such that $\int \mathbb E_q[\,\cdot\,]\,dt$ is the sum over the points with the `weights`, of shape `(n,)`. At those points,
# `Xi` has shape `(n, d, K)` and $q$'s drift `g` has shape `(n, d)`. `D` has shape `(d, d)`, and `alpha` has shape `(K,)`.
#
# Return `(mu, Sigma)`, of shapes `(K,)` and `(K, K)`: the Gaussian $q(\theta)$ that minimises the bending plus the KL of the parameters.
#
# <details><summary>Hint</summary>
#
# Expand $\frac12 (\Xi\theta - g)^\top D^{-1} (\Xi\theta - g)$, sum it over the points, and add $\frac12 \sum_k \alpha_k \theta_k^2$. Match the result
# to $\frac12 \theta^\top \Sigma^{-1} \theta - \theta^\top \Sigma^{-1} \mu$.
# </details>


# %%
def shared_coefficients(weights, Xi, g, D, alpha):
    ### BEGIN SOLUTION
    weighted = weights[:, None, None] * np.linalg.solve(D, Xi)
    Sigma = np.linalg.inv(np.diag(alpha) + np.einsum("nik,nil->kl", weighted, Xi))
    return Sigma @ np.einsum("nik,ni->k", weighted, g), Sigma
    ### END SOLUTION


# %%
check(shared_coefficients)

# %% [markdown]
# ## 5. A forecast that doubts its equations (extend, 3 marks)
#
# A forecast has two reasons to be unsure: the noise to come, and the equations themselves. Simulate both, with Euler-Maruyama steps of
# $dx = \theta\,\xi(x)\,dt + \sqrt D\,d\beta$.
#
# `xi` maps states of shape `(n, d)` to terms of shape `(n, K)`. The coefficients are Gaussian: their mean `mu` has shape `(d, K)`, and
# `covariance`, of shape `(d * K, d * K)`, is that of `theta.ravel()`. It may be singular, since removed terms have no variance. `D`, of
# shape `(d,)`, is the diagonal of the diffusion matrix. `x0`, of shape `(n, d)`, holds the start of each of `n` independent futures.
#
# Take `steps` steps of length `dt`, with random numbers from `np.random.default_rng(seed)`. Return all the states, `x0` first, with shape `(steps + 1, n, d)`.
#
# <details><summary>Hint</summary>
#
# We do not know the law, but it does not change from one day to the next. How often should each future draw its $\theta$?
# The generator's `multivariate_normal` accepts a singular covariance.
# </details>


# %%
def doubtful_forecast(xi, mu, covariance, D, x0, dt, steps, seed):
    ### BEGIN SOLUTION
    rng = np.random.default_rng(seed)
    theta = rng.multivariate_normal(mu.ravel(), covariance, size=len(x0)).reshape(-1, *mu.shape)
    x = [x0]
    for _ in range(steps):
        drift = np.einsum("nik,nk->ni", theta, xi(x[-1]))
        x.append(x[-1] + drift * dt + np.sqrt(D * dt) * rng.normal(size=x0.shape))
    return np.array(x)
    ### END SOLUTION


# %%
check(doubtful_forecast)

# %% [markdown]
# Once it passes, your function forecasts the hares and lynxes. We find the equations from the years up to 1913, and hide the rest.
# (A count cannot be negative, though our SDE does not know that. So we evaluate its terms at zero whenever a path dips below.)

# %%
# Figure: your forecast against the hidden years
fig = None
if passed(doubtful_forecast):
    pelts = data.hare_lynx()
    past = pelts.loc[:1913]
    with quietly():  # any doubt about so short a record is in the summary
        fit = svise.fit(past.index, past, 2, dictionary.polynomials("x y", 2), progress=False)
    print(fit)
    m, s = fit.state([1913])
    x0 = m + s * np.random.default_rng(1).normal(size=(500, 2))
    futures = doubtful_forecast(
        lambda x: fit.xi.values(x.clip(0)), fit.theta, fit.covariance, fit.D, x0, 0.02, 350, 0
    )
    low, middle, high = np.quantile(futures, [0.05, 0.5, 0.95], axis=1)
    years = np.linspace(1913, 1920, 351)
    fig, axes = figure(
        "Forecasts of both counts from 1913, with bands that widen.", ncols=2, size=(9, 3), sharey=True
    )
    for i, (ax, name) in enumerate(zip(axes, pelts)):
        ax.plot(pelts[name], **OBSERVED)
        ax.fill_between(years, low[:, i], high[:, i], **BAND, label="90% of futures")
        ax.plot(years, middle[:, i], **PREDICTION, label="median")
        ax.set(xlabel="year", title=name, xticks=range(1900, 1921, 5))
    axes[0].set_ylabel("pelts, thousands")
    axes[1].legend(loc="upper center", ncols=2)
fig

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A friend records a frictionless spring that goes round the circle $x^2 + y^2 = 1$ a thousand times, almost without noise. The fit
# says that $dx/dt = y$, and your friend concludes that the law has no cubic terms. Is that safe? What experiment would you suggest?
#
# ### BEGIN SOLUTION
# No. On that circle $y$ and $y\,(x^2 + y^2)$ are the same function, so $\Gamma$ is all but singular, and no amount of data from this orbit can
# tell them apart. The fit chose $y$ because one term costs less than two. Start the spring at another amplitude: one turn of a second
# circle says more than another thousand of the first.
# ### END SOLUTION
#
# **B.** Another friend knows that the system has no process noise, and wants to fix $D$ at $10^{-12}$. What happens to the bending? Think of
# a state that rotates at the rate $w$, which a diagonal $G$ cannot follow, and of what a spline can represent.
#
# ### BEGIN SOLUTION
# Every gap between the drifts is divided by $D$. The missing rotation costs about $w^2 s^2 / D$, so $s$ must shrink like $\sqrt D$, and the bands
# collapse whatever the data say. The mean must satisfy the equations almost exactly, which a spline cannot quite do, so its small errors
# outweigh the readings and may buy false terms. The fit also becomes as hard as fitting a whole solution from its start, with all the local minima
# of that problem. A fitted $D$ gives the path room to reach the right answer.
# ### END SOLUTION
