# %% [markdown]
# # 12. Linear SDEs are Gaussian processes: exercises
#
# These go with [lesson 12](../notebooks/12_linear_sdes.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. Throughout, $dx = -G x\,dt + L\,d\beta$ with constant matrices, and
# $D = L L^\top$. A stationary state has the covariance $P$ that solves $G P + P G^\top = D$, and then the process
# $B x$ has the kernel $k(\Delta) = B\,e^{-G\Delta} P B^\top$ at a lag $\Delta \ge 0$.

# %%
import numpy as np
import sympy as sp
from scipy.linalg import block_diag, expm

from course_lib import check, data, passed
from course_lib.models import sde
from course_lib.plots import OBSERVED, TRUTH, figure
from course_lib.plots.linear_sdes import band

# %% [markdown]
# ## 1. How far does a pollen grain get? (derive, 2 marks)
#
# A real grain does have a velocity. Ornstein and Uhlenbeck gave it the equation $dv = -g v\,dt + \sigma\,d\beta$.
# Let $v$ be stationary, and let $x(t) = \int_0^t v(s)\,ds$ be the grain's displacement. Return the variance of
# $x(t)$ as a SymPy expression in the positive symbols `t`, `g` and `sigma`. Then look at its limits: how does it
# grow at first, and when does the grain begin to look Brownian?
#
# <details><summary>Hint</summary>
#
# The variance of a sum is the sum of all the covariances, so integrate $k(\lvert s - r \rvert)$ over a square.
# To be rid of the absolute value, take the half where $r < s$, and double it.
# </details>


# %%
def displacement_variance(t, g, sigma):
    ### BEGIN SOLUTION
    return sigma**2 / g**2 * (t - (1 - sp.exp(-g * t)) / g)
    ### END SOLUTION


# %%
check(displacement_variance)

# %% [markdown]
# ## 2. The mean in a gap (derive, 2 marks)
#
# The process $dx = -g x\,dt + \sigma\,d\beta$ is read without noise at two times: $x(0) = a$ and $x(T) = b$. Return
# the mean of $x(t)$ given both readings, for $0 < t < T$, as a SymPy expression in `t`, `T`, `a`, `b` and `g`.
# But for the noise in the readings, this is the curve that the lesson's smoother drew across the gap.
#
# <details><summary>Hint</summary>
#
# Do Gaussian-process regression with two readings and $R = 0$. Or predict from $a$ to $t$, and treat $b$ as a
# noisy reading of $x(t)$. Either way, $\sigma$ cancels.
# </details>


# %%
def gap_mean(t, T, a, b, g):
    ### BEGIN SOLUTION
    return (a * sp.sinh(g * (T - t)) + b * sp.sinh(g * t)) / sp.sinh(g * T)
    ### END SOLUTION


# %%
check(gap_mean)

# %% [markdown]
# ## 3. The exact step (rebuild, practice)
#
# Without the library, find the $A$ and $Q$ for which $x(t + \Delta t) = A\,x(t) + \mathcal N(0, Q)$. `G` has shape
# `(n, n)` and may be singular, `L` has shape `(n, m)`, and `dt` is a number. Return `(A, Q)`, both of shape
# `(n, n)`, to four significant digits or better. Over the step, the state may turn through up to 10 radians, and one direction
# may shrink by $e^{-50}$ while another hardly does.
#
# <details><summary>Hint</summary>
#
# Euler's step is right for a tiny $\Delta t$. If you take the same step twice, what happens to the first
# step's noise during the second?
# </details>


# %%
def exact_transition(G, L, dt):
    ### BEGIN SOLUTION
    tiny = dt / 2**24
    A, Q = expm(-G * tiny), L @ L.T * tiny
    for _ in range(24):
        A, Q = A @ A, A @ Q @ A.T + Q
    return A, Q
    ### END SOLUTION


# %%
check(exact_transition)

# %% [markdown]
# ## 4. A sensor that averages (extend, 3 marks)
#
# A rain gauge or a quarterly report does not read the state at an instant. It gives the average over an interval,
#
# $$\bar x = \frac{1}{\Delta t} \int_t^{t + \Delta t} x(s)\,ds .$$
#
# To filter such data we need the next state and the average *together*, given the present state:
#
# $$\begin{pmatrix} x(t + \Delta t) \\ \bar x \end{pmatrix} = A\,x(t) + \mathcal N(0, Q).$$
#
# `G` has shape `(n, n)` and may be singular, `L` has shape `(n, m)`, and `dt` is a positive number. Return
# `(A, Q)`, of shapes `(2n, n)` and `(2n, 2n)`, to four significant digits, if no entry of $G\,\Delta t$ exceeds 10. You may call
# `sde.discretise(G, 0, L, dt)`, which returns `(A, c, Q)`, on any matrices you like.
#
# <details><summary>Hint</summary>
#
# Give the running integral a place in the state. What is its equation, does any noise enter it directly, and
# what is its value at the start of the interval?
# </details>


# %%
def averaging_transition(G, L, dt):
    ### BEGIN SOLUTION
    n = len(G)
    zero = np.zeros((n, n))
    wider = np.block([[G, zero], [-np.eye(n) / dt, zero]])  # the second half grows at the rate x / dt
    A, _, Q = sde.discretise(wider, 0, np.vstack([L, 0 * L]), dt)
    return A[:, :n], Q  # and starts from zero
    ### END SOLUTION


# %%
check(averaging_transition)

# %% [markdown]
# ## 5. Multiplying kernels (extend, 3 marks)
#
# A cosine kernel gives a cycle that repeats for ever. Multiply it by a Matérn kernel, and the cycle slowly changes
# its size and phase, as real seasons do. Can we do that without losing the $O(N)$ smoother?
#
# Describe a stationary process by the tuple `(G, D, B, P)`, with shapes `(n, n)`, `(n, n)`, `(1, n)` and `(n, n)`.
# Given two such tuples, with $n_1$ and $n_2$ states, return one with $n_1 n_2$ states whose kernel is the product
# of theirs. It must be stationary too.
#
# You will want the Kronecker product $\otimes$, which is `np.kron`. It obeys
# $(U \otimes V)(X \otimes Y) = UX \otimes VY$, and for two numbers it is the ordinary product.
#
# <details><summary>Hint 1</summary>
#
# Write $k_1 k_2$ as $k_1 \otimes k_2$, and use the rule to gather the $B$s, the exponentials and the $P$s.
# </details>
#
# <details><summary>Hint 2</summary>
#
# Differentiate $e^{-G_1\Delta} \otimes e^{-G_2\Delta}$ at $\Delta = 0$, by the product rule, to find $G$. Once you have
# $G$ and $P$, stationarity leaves you no choice of $D$.
# </details>


# %%
def multiply_processes(first, second):
    ### BEGIN SOLUTION
    (G1, D1, B1, P1), (G2, D2, B2, P2) = first, second
    G = np.kron(G1, np.eye(len(G2))) + np.kron(np.eye(len(G1)), G2)
    return G, np.kron(D1, P2) + np.kron(P1, D2), np.kron(B1, B2), np.kron(P1, P2)
    ### END SOLUTION


# %%
check(multiply_processes)

# %% [markdown]
# Once it passes, this cell forecasts the CO₂ at Mauna Loa from the weeks before 1996. The model adds a slow trend,
# some short wiggles, and yearly and half-yearly cycles that *your* function builds. To add independent processes,
# we stack their states. The scales are round guesses, and have not been fitted. Where does the forecast fall
# behind, and which part of the model would you blame?

# %%
if passed(multiply_processes):

    def matern(nu, length, std):
        model = sde.matern(nu, length, std)
        return model.G, model.L @ model.L.T, model.B, model.P0

    def cosine(period):  # a rotation without noise
        return 2 * np.pi / period * np.array([[0, 1], [-1, 0]]), np.zeros((2, 2)), np.eye(1, 2), np.eye(2)

    cycles = [
        multiply_processes(matern(0.5, 200, std), cosine(period)) for period, std in ((1, 2), (0.5, 0.5))
    ]
    Gs, Ds, Bs, Ps = zip(matern(2.5, 100, 50), matern(0.5, 1, 0.5), *cycles)
    variances, axes = np.linalg.eigh(block_diag(*Ds))
    root = axes * np.sqrt(np.maximum(variances, 0))
    total = sde.Model(
        block_diag(*Gs), 0, root, np.hstack(Bs), 0.1, np.zeros(len(root)), block_diag(*Ps), t0=None
    )

    co2 = data.co2()
    year = (co2.index.year + co2.index.day_of_year / 365.25).to_numpy()
    past, shown = year < 1996, year > 1990
    means, covs, _ = sde.smooth(total, year[past], co2[past] - 340, at=year[shown])
    fig, ax = figure(
        "The forecast continues the rise and the yearly cycle of carbon dioxide, in a widening band."
    )
    ax.plot(year[past & shown], co2[past & shown], **OBSERVED | {"markersize": 2}, label="used")
    ax.plot(year[~past], co2[~past], **TRUTH | {"linewidth": 0.9}, label="held out")
    band(ax, year[shown], 340 + means @ total.B[0], covs @ total.B[0] @ total.B[0], label="posterior")
    ax.set(xlabel="year", ylabel="CO$_2$, ppm")
    ax.legend(loc="upper left")
    display(fig)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A friend fits an AR(1) model to monthly data, and finds the coefficient $-0.4$. She asks you for the
# Ornstein-Uhlenbeck process behind it, so that she can forecast half a month ahead. What do you tell her? Could a
# linear SDE with more states produce such data?
#
# ### BEGIN SOLUTION
# There is none, since $A = e^{-g\Delta t}$ is positive for every real $g$. A spring with two states can do it, if it
# makes half a swing in a month. But so can one that makes one and a half swings, or two and a half, and these
# disagree about the middle of the month. Evenly spaced data cannot tell them apart. Uneven times could.
# ### END SOLUTION
#
# **B.** A Matérn 3/2 process is not Markov: its past says something about its future, even given its present value.
# Why? And how can the Kalman filter, which needs the Markov property, still be exact for it?
#
# ### BEGIN SOLUTION
# The path has a derivative. The recent past reveals it, and it says which way the path will go next. The filter
# works on the pair of value and derivative, and that pair *is* Markov. We never read the derivative, but the filter
# keeps a belief about it. A kernel has an exact filter when some finite state holds all that the past has to say.
# ### END SOLUTION
