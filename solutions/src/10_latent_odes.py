# %% [markdown]
# # 10. Latent ODEs: exercises
#
# These go with [lesson 10](../notebooks/10_latent_odes.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. Throughout, $q(z_0)$ is Gaussian with independent entries, of means $m$
# and *standard deviations* $s$.

# %%
import numpy as np
import sympy as sp
from scipy.special import logsumexp

from course_lib import check, passed
from course_lib.models import ode
from course_lib.plots import BLUE, TRUTH, figure

# %% [markdown]
# ## 1. The charge under another prior (derive, 2 marks)
#
# Let $z_0$ be one number, and give it the prior $p = \mathcal N(\mu, \sigma^2)$ in place of $\mathcal N(0, 1)$. With
# $q = \mathcal N(m, s^2)$, return $\mathrm{KL}(q \Vert p) = \mathbb E_q(\log q - \log p)$ as a SymPy expression in
# `m`, `s`, `mu` and `sigma`. SymPy's logarithm is `sp.log`.
#
# <details><summary>Hint</summary>
#
# Put $z_0 = m + s\,\epsilon$ into both log densities, and use $\mathbb E\,\epsilon = 0$ and $\mathbb E\,\epsilon^2 = 1$.
# </details>


# %%
def start_state_kl(m, s, mu, sigma):
    ### BEGIN SOLUTION
    return sp.log(sigma / s) + (s**2 + (m - mu) ** 2) / (2 * sigma**2) - sp.Rational(1, 2)
    ### END SOLUTION


# %%
check(start_state_kl)

# %% [markdown]
# ## 2. The law of a decoded path (derive, 2 marks)
#
# A hidden number relaxes towards a level $a$ at the rate $k$, and a decoder keeps what we see positive:
#
# $$\frac{dz}{dt} = k\,(a - z), \qquad y = e^z .$$
#
# This decoder loses nothing, so $y$ obeys an ODE of its own. Return $dy/dt$ as a SymPy expression in `y`, `a` and `k`,
# with no $z$ in it. The result is Gompertz's law, which is used for the growth of tumours.
#
# <details><summary>Hint</summary>
#
# First the chain rule. Then undo the decoder to get rid of $z$.
# </details>


# %%
def decoded_velocity(y, a, k):
    ### BEGIN SOLUTION
    return y * k * (a - sp.log(y))
    ### END SOLUTION


# %%
check(decoded_velocity)

# %% [markdown]
# ## 3. The bound from one draw (rebuild, practice)
#
# Close the lesson, and estimate the ELBO (not its negative) of one series. The prior is $\mathcal N(0, I)$. The arrays
# `m`, `s` and the standard normal draw `eps` have shape `(N_z,)`. The function `generate(z0)` solves and decodes, and returns
# an array shaped like the observations `y`, which are `(N, N_y)`. Every entry of `y` has Gaussian noise of standard
# deviation `noise`, one number. Use the exact KL, keep all constants, and return one number.
#
# <details><summary>Hint</summary>
#
# The log-likelihood is a *sum* over all entries of `y`, and each entry brings its own $-\log(\text{noise}\,\sqrt{2\pi})$.
# </details>


# %%
def one_draw_elbo(m, s, eps, generate, y, noise):
    ### BEGIN SOLUTION
    miss = (y - generate(m + s * eps)) / noise
    loglik = np.sum(-0.5 * miss**2 - np.log(noise * np.sqrt(2 * np.pi)))
    return loglik - np.sum(0.5 * (m**2 + s**2 - 1) - np.log(s))
    ### END SOLUTION


# %%
check(one_draw_elbo)

# %% [markdown]
# ## 4. A tighter bound (extend, 3 marks)
#
# The ELBO falls short of $\log p(y)$ whenever $q$ is not the posterior. More draws can make up for a poor $q$. Give
# each of $K$ draws $z^{(k)} = m + s\,\epsilon^{(k)}$ an **importance weight**, and take the logarithm of their average:
#
# $$w_k = \frac{p(y \mid z^{(k)})\; p(z^{(k)})}{q(z^{(k)})}, \qquad \text{estimate} = \log \frac1K \sum_k w_k .$$
#
# Each weight has the mean $p(y)$. So on average the estimate is a lower bound, which is the ELBO at $K = 1$ and rises to $\log p(y)$.
#
# The prior is $\mathcal N(0, I)$. `m` and `s` have shape `(N_z,)`, and `eps` has shape `(K, N_z)`. The function `loglik(z)`
# takes one state of shape `(N_z,)` and returns $\log p(y \mid z)$. Return the estimate, one number. It must work for a long
# series too, whose log-likelihood may be $-5000$.
#
# <details><summary>Hint</summary>
#
# Work with $\log w_k$ throughout. `logsumexp(v)` is $\log \sum_k e^{v_k}$, computed without underflow.
# </details>


# %%
def importance_bound(m, s, eps, loglik):
    ### BEGIN SOLUTION
    z = m + s * eps
    log_prior_over_q = np.sum(-0.5 * z**2 + 0.5 * eps**2 + np.log(s), axis=1)
    log_w = np.array([loglik(one) for one in z]) + log_prior_over_q
    return logsumexp(log_w) - np.log(len(z))
    ### END SOLUTION


# %%
check(importance_bound)

# %% [markdown]
# Once it passes, this cell tries *your* bound on the lesson's one decaying number, with a poor $q$ on purpose.

# %%
if passed(importance_bound):

    def seen_once(z):
        return -0.5 * ((0.9 - np.exp(-0.5) * z[0]) / 0.3) ** 2 - np.log(0.3 * np.sqrt(2 * np.pi))

    rng, sizes, V = np.random.default_rng(0), [1, 2, 4, 8, 16, 32, 64], np.exp(-1) + 0.3**2
    draws = [rng.normal(size=(300, K, 1)) for K in sizes]
    bounds = [
        np.mean([importance_bound(np.full(1, 0.3), np.ones(1), eps, seen_once) for eps in many])
        for many in draws
    ]
    fig, ax = figure(
        "With more draws, the average estimate rises from the ELBO to the log-likelihood.", size=(8, 3)
    )
    ax.axhline(-0.5 * (0.9**2 / V + np.log(2 * np.pi * V)), **TRUTH, label=r"$\log p(y)$")
    ax.semilogx(sizes, bounds, "o--", color=BLUE, label="your estimate, averaged over 300 tries")
    ax.set_xticks(sizes, sizes)
    ax.minorticks_off()
    ax.set(xlabel="draws $K$", ylabel="log density")
    ax.legend(loc="lower right")
    display(fig)

# %% [markdown]
# ## 5. An encoder in continuous time (extend, 3 marks)
#
# The lesson's encoder is *told* the gaps. An **ODE-RNN** lives through them. Its state $h$ starts as zero at the last
# observation's time, and goes back to time 0 in two kinds of move:
#
# - at an observation, it jumps: $h \leftarrow \tanh(c + d\,h + e\,y_n)$;
# - from there back to the observation before, or finally to time 0, it flows along $dh/dt = f(t, h)$.
#
# `c`, `d` and `e` have shapes `(N_h,)`, `(N_h, N_h)` and `(N_h, N_y)`. The times `t`, of shape `(N,)`, rise and are not
# negative, and `y` has shape `(N, N_y)`. Return $h$ at time 0, of shape `(N_h,)`. Use `ode.solve(f, h, [start, end])` for the
# flow: it returns the states at both times, and the times may fall.
#
# <details><summary>Hint</summary>
#
# There are $N$ jumps and $N$ flows, and a jump comes first. The list `[0, *t]` holds the time at which each flow ends.
# </details>


# %%
def ode_rnn_state(f, c, d, e, t, y):
    ### BEGIN SOLUTION
    h, before = np.zeros(len(c)), [0, *t]
    for n in reversed(range(len(t))):
        h = np.tanh(c + d @ h + e @ y[n])
        h = ode.solve(f, h, [t[n], before[n]])[-1]
    return h
    ### END SOLUTION


# %%
check(ode_rnn_state)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A friend fixes the noise at 30, a hundred times its true value, "to be on the safe side". After training, the encoder returns
# $m \approx 0$ and $s \approx 1$ for every series, and every reconstruction is the same. Is the optimiser at fault?
#
# ### BEGIN SOLUTION
# No. Telling the series apart costs KL, and pays in fit. The squared errors are divided by the noise's variance, so
# the pay is now ten thousand times smaller while the cost is unchanged. The best bargain is to say almost nothing about $z_0$
# and predict the average path. This is called posterior collapse. It can also trap an early model whose paths are still poor,
# which is why the library starts with a small noise and a narrow $q$.
# ### END SOLUTION
#
# **B.** You watch one series for ever, and the latent ODE that made it is known. What happens to your uncertainty about the
# present state? What happens in lesson 07's model, with $Q > 0$? Which would you trust for the temperature of the sea?
#
# ### BEGIN SOLUTION
# Every observation is evidence about the same $z_0$. Unless the flow pulls neighbouring paths apart exponentially, the uncertainty
# about what we can observe shrinks towards zero, and a new observation hardly moves the estimate. In the Kalman filter, fresh noise
# enters at each step. The variance settles at a positive level, and so does the gain, so the filter keeps listening. The sea is
# disturbed all the time by things that the model leaves out. A model that has stopped listening will miss the next El Niño.
# ### END SOLUTION
