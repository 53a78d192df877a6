# %% [markdown]
# # 13. The Gaussian-process approximation: exercises
#
# These go with [lesson 13](../notebooks/13_variational_gp.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. The model is $dx = f(x)\,dt + L\,d\beta$ with diffusion matrix $D$. The
# approximation $q$ has the drift $-G x + u$ and the same $D$, and at each time $x \sim \mathcal N(m, P)$ under it.
# In one dimension, the price of the gap between the two drifts is
#
# $$\bar\ell = \frac{1}{2D}\, \mathbb E_q\big[(f(x) + G x - u)^2\big] \quad \text{per unit of time.}$$

# %%
import numpy as np
import sympy as sp

from course_lib import check, passed
from course_lib.data import double_well
from course_lib.models import sde, vgpa
from course_lib.numerics.results import quietly
from course_lib.plots import GREY, PREDICTION, SKY, TRUTH, figure

# %% [markdown]
# ## 1. The price of a cubic (derive, 2 marks)
#
# Let $f(x) = -a x^3$. By symmetry we take $m = 0$ and $u = 0$. Return $\bar\ell$ as a SymPy expression in the positive
# symbols `a`, `G`, `P` and `D`.
#
# <details><summary>Hint</summary>
#
# Expand the square. For a standard normal $\epsilon$, $\mathbb E[\epsilon^{2k}] = 1 \cdot 3 \cdots (2k - 1)$.
# </details>


# %%
def cubic_price(a, G, P, D):
    ### BEGIN SOLUTION
    return (15 * a**2 * P**3 - 6 * a * G * P**2 + G**2 * P) / (2 * D)
    ### END SOLUTION


# %%
check(cubic_price)

# %% [markdown]
# ## 2. The closest Gaussian, with no data (derive, 2 marks)
#
# Keep $f(x) = -a x^3$ and $m = u = 0$, and take away all the readings. Far from the start, the best $q$ has a constant
# stiffness $G$, its variance stands still, and it makes $\bar\ell$ as small as it can. Return that variance $P$, as a
# SymPy expression in the positive symbols `a` and `D`.
#
# <details><summary>Hint 1</summary>
#
# You cannot choose $G$ and $P$ separately. What does $dP/dt = 0$ say?
# </details>
#
# <details><summary>Hint 2</summary>
#
# Remove $G$ from exercise 1 *before* you differentiate. You will meet a quadratic equation in $P^2$.
# </details>


# %%
def closest_variance(a, D):
    ### BEGIN SOLUTION
    # With G = D / 2P, the slope of the price vanishes where 180 a² P⁴ − 12 a D P² − D² = 0.
    return sp.sqrt((1 + sp.sqrt(6)) * D / (30 * a))
    ### END SOLUTION


# %%
check(closest_variance)

# %% [markdown]
# ## 3. The multipliers, with matrices (rebuild, practice)
#
# Now the state has $d$ entries. For $k = 0, \dots, K - 1$, with $A_k = I - G_k \Delta t$,
#
# $$m_{k+1} = A_k m_k + u_k \Delta t, \qquad P_{k+1} = A_k P_k A_k^\top + D\,\Delta t .$$
#
# You are given `G`, of shape `(K, d, d)`, the number `dt`, and each time's *own* share of the derivatives: `own_m[k]`
# holds $\Delta t\,\partial\bar\ell_k/\partial m$ plus any jump, and `own_P[k]` is the same for $P$. Their shapes are
# `(K + 1, d)` and `(K + 1, d, d)`. Return the total derivatives `(lam, Psi)`, in those two shapes.
#
# <details><summary>Hint</summary>
#
# The last row has no future. For the others, ask how $\lambda_{k+1}^\top m_{k+1}$ depends on $m_k$, and how
# $\operatorname{tr}(\Psi_{k+1} P_{k+1})$ depends on $P_k$.
# </details>


# %%
def moment_multipliers(G, dt, own_m, own_P):
    ### BEGIN SOLUTION
    lam, Psi = own_m.copy(), own_P.copy()
    for k in reversed(range(len(G))):
        A = np.eye(len(G[k])) - G[k] * dt
        lam[k] += A.T @ lam[k + 1]
        Psi[k] += A.T @ Psi[k + 1] @ A
    return lam, Psi
    ### END SOLUTION


# %%
check(moment_multipliers)

# %% [markdown]
# ## 4. Readings that are counts (extend, 3 marks)
#
# The readings enter the algorithm only through their jumps, so they need not be Gaussian. Suppose that we count the
# spikes of a neuron, and that the count $y$ is Poisson with mean $e^{b^\top x}$:
#
# $$-\log p(y \mid x) = e^{b^\top x} - y\, b^\top x + \log y! \, .$$
#
# The reading adds the average of this under $\mathcal N(m, P)$ to the cost. Return the pair of jumps that it gives to
# $\lambda$ and $\Psi$: the derivatives of that average in `m` and in `P`, of shapes `(d,)` and `(d, d)`. The vector `b`
# has shape `(d,)`. Treat the entries of $P$ as independent, as the lesson's $\frac12 B^\top R^{-1} B$ does.
#
# <details><summary>Hint</summary>
#
# $b^\top x$ is a scalar Gaussian. If $z \sim \mathcal N(\mu, v)$, then $\mathbb E[e^z] = e^{\mu + v/2}$.
# </details>


# %%
def count_jumps(m, P, b, y):
    ### BEGIN SOLUTION
    rate = np.exp(b @ m + b @ P @ b / 2)
    return (rate - y) * b, rate * np.outer(b, b) / 2
    ### END SOLUTION


# %%
check(count_jumps)

# %% [markdown]
# ## 5. Learning the valleys (extend, 3 marks)
#
# Suppose that we know only the form of the drift, $f(x) = \theta_1 x + \theta_2 x^3$. As in lesson 08, we can lower $C$
# in turns: fit $q$ for a fixed $\theta$, then choose $\theta$ for a fixed $q$. Write that second step.
#
# The state is scalar, and `m`, `P`, `G` and `u` all have shape `(K,)`, with one entry for each of $K$ equal time steps.
# Return the array $(\theta_1, \theta_2)$ that minimises $\sum_k \bar\ell_k$.
#
# <details><summary>Hint 1</summary>
#
# The gap $r$ is linear in $\theta$, so this is least squares. What is being regressed on what? Does $D$ matter?
# </details>
#
# <details><summary>Hint 2</summary>
#
# Each step supplies a whole Gaussian of "data points", not just its mean. Use the lesson's five Gauss-Hermite points with
# their weights, or work out the moments.
# </details>


# %%
def best_well(m, P, G, u):
    ### BEGIN SOLUTION
    eps, w = np.polynomial.hermite_e.hermegauss(5)
    x = m[:, None] + np.sqrt(P)[:, None] * eps
    terms, g = np.stack([x, x**3]), u[:, None] - G[:, None] * x
    return np.linalg.solve(np.einsum("ikn,jkn,n->ij", terms, terms, w), np.einsum("ikn,kn,n->i", terms, g, w))
    ### END SOLUTION


# %%
check(best_well)

# %% [markdown]
# Once it passes, this cell simulates the double well, takes 401 noisy readings, and alternates the library's sweeps with
# *your* step. The first guess has a single valley. Expect the result to be near the truth but not on it: the data are
# finite, and $q$ is only Gaussian.

# %%
if passed(best_well):
    times = np.linspace(0, 40, 401)
    path = sde.simulate(
        lambda t, x: double_well.drift(x), lambda t, x: np.sqrt(0.8), 1.0, times, substeps=10
    )[:, 0]
    readings = path + 0.2 * np.random.default_rng(0).normal(size=len(times))
    thetas = [np.array([-1.0, 0.0])]
    for _ in range(15):
        guess = vgpa.Model(
            lambda x: thetas[-1][0] * x + thetas[-1][1] * x * x * x, D=0.8, R=0.04, mu0=0, Sigma0=1
        )
        with quietly():  # the first guesses are wrong on purpose
            q = vgpa.fit(guess, times, readings, dt=0.01, order=5, tol=1e-2, progress=False)
        thetas.append(best_well(q.m[:-1, 0], q.P[:-1, 0, 0], q.G[:, 0, 0], q.u[:, 0]))

    fig, ax = figure("Starting from a straight line, the learned drift bends towards the true cubic.")
    xs = np.linspace(-1.5, 1.5, 200)
    drifts = np.array(thetas) @ [xs, xs**3]
    ax.plot(xs, drifts[0], color=GREY, linestyle=":", label="first guess")
    ax.plot(xs, drifts[1:-1].T, color=SKY, linewidth=0.7)
    ax.plot(xs, double_well.drift(xs), **TRUTH, label="truth: (4, -4)")
    ax.plot(xs, drifts[-1], **PREDICTION, label="learned: ({:.1f}, {:.1f})".format(*thetas[-1]))
    ax.set(xlabel="state $x$", ylabel="drift $f(x)$", ylim=(-4, 4))
    ax.legend(loc="upper center", ncols=3)
    display(fig)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A friend wants to learn $D$ as exercise 5 learns $\theta$: hold $q$ fixed, and choose the model's $D$ to lower
# the cost. What happens as $\Delta t \to 0$? Suggest a way out.
#
# ### BEGIN SOLUTION
# Nothing moves. A fixed $q$ has a fixed $D$, and the KL is infinite for any model with a different one, so the best
# new $D$ is the old $D$. The way out is to change $D$ in the model and in $q$ together. We can treat the minimised cost
# as a function of $D$ and search over it, or hold $m$ and $P$ fixed and let $G$ and $u$ adapt, as lesson 14 does.
# ### END SOLUTION
#
# **B.** For $f = -a x^3$ the true long-run variance is about $0.48 \sqrt{D/a}$. Compare your answer to exercise 2. Why
# does $q$ err on that side, although there is only one valley?
#
# ### BEGIN SOLUTION
# The variance of $q$ is about $0.34 \sqrt{D/a}$, which is too small. The true density falls like $e^{-a x^4/2D}$, much
# faster than any Gaussian. The cost is an average under $q$, so it charges heavily for the times when $q$ strays into
# tails where the true drift is huge, and it charges little for covering the flat middle too thinly. So $q$ shrinks.
# ### END SOLUTION
