# %% [markdown] tags=["slide"]
# # 14. Unknown equations
#
# Two quantities were measured 200 times, with plenty of noise. **What law do they obey?**

# %%
import numpy as np
import sympy as sp

from course_lib import data
from course_lib.data import systems
from course_lib.explore import unknown_equations as explore
from course_lib.models import dictionary, sde, svise
from course_lib.numerics import splines
from course_lib.numerics.results import quietly
from course_lib.plots import BAND, GREEN, GREY, OBSERVED, ORANGE, PREDICTION, TRUTH, band, figure
from course_lib.plots.unknown_equations import ESTIMATE, fitted_path, recorded_benchmark, term_axis
from course_lib.symbolic import show

sigma = 0.2
t_obs, truth, y = systems.observe(systems.van_der_pol, [0.5, 0], np.linspace(0, 20, 200), sigma)

# %% tags=["more"]
# Figure: the readings, in time and in the plane
fig, (left, right) = figure(
    "Two noisy oscillations, which trace a loop in the plane.", ncols=2, size=(9, 3), width_ratios=(5, 2)
)
left.plot(t_obs, y[:, 0], **OBSERVED, label="$x$")
left.plot(t_obs, y[:, 1], "+", color=ORANGE, label="$y$")
left.set(xlabel="time $t$", ylabel="reading", ylim=(-3.4, 4.4))
left.legend(loc="upper left", ncols=2, handletextpad=0, edgecolor=GREY)
right.plot(*y.T, **OBSERVED)
right.set(xlabel="$x$", ylabel="$y$")
fig

# %% [markdown]
# Lesson 13 could clean up this record, if we told it the drift. Lesson 09 could learn the drift, as a network that
# nobody can read. Today we want the path *and* a formula, with error bars. After this lesson you can
#
# - derive a bound that covers both the path and the unknown equations;
# - minimise it by Gauss-Newton steps, without solving any differential equation;
# - recover equations from noisy data in about a second, and see when the data cannot decide.

# %% [markdown] tags=["slide"]
# ## A dictionary of guesses
#
# Most laws that we know are short sums of simple terms. So we list candidates $\xi(x)$, and write
# $f(x) = \theta\,\xi(x)$. Row $\theta_i$ holds the coefficients of equation $i$, and we hope that most are zero.

# %% tags=["more"]
xi = dictionary.polynomials("x y", degree=3)
sp.Matrix([xi.terms])

# %% [markdown]
# (In formulas, $x$ is the whole state and $y_n$ a reading. In printed equations, $x$, $y$ and $z$ name the coordinates.)
#
# The drift is linear in $\theta$, which suggests a short cut: estimate $dx/dt$ by differences, and regress it on
# $\xi$. We made these data, so we can mark the result. They come from Van der Pol's oscillator,
# $dx/dt = y$ and $dy/dt = -x + y - x^2 y$.

# %%
x_, y_ = xi.symbols  # a trailing underscore marks a symbol
true_theta = xi.coefficients(y_, -x_ + y_ - x_**2 * y_)
differences = np.gradient(y, t_obs, axis=0)
naive = np.linalg.lstsq(xi.values(y), differences)[0].T

# %% [markdown] tags=["slide"]
# ### The short cut: difference, then regress

# %% tags=["more"]
# Figure: the slopes and the coefficients that it gives
alt = (
    "Differences scatter widely about the true slope, and the regression misses all three true coefficients."
)
fig, (left, right) = figure(alt, ncols=2, size=(9, 3))
left.plot(t_obs, differences[:, 1], **OBSERVED, label="differences")
left.plot(t_obs, systems.van_der_pol(truth)[:, 1], **TRUTH, label="truth")
left.set(xlabel="time $t$", ylabel="$dy/dt$", ylim=(-8, 10))
left.legend(loc="upper left", ncols=2)
term_axis(right, xi.terms, y_, true_theta[1])
right.plot(naive[1], **ESTIMATE, label="regression")
right.set(xlabel="term", ylim=(-1.7, 1.9))
right.legend(loc="upper right", ncols=2)
fig

# %% [markdown] tags=["slide"]
# ### Question: would a longer record help?
#
# We record a thousand times as long, at the same spacing. What do the short cut's coefficients do?
#
# - [ ] They reach the truth, since noise averages out.
#   Noise in the slopes does. Noise in the regressors does not.
# - [x] They settle on wrong values.
#   The regressors $\xi(y_n)$ are noisy, which flattens the fit by the same share however long we record.
# - [ ] They never settle.
#   Differences are very noisy, but their errors do average out.

# %% [markdown]
# We could smooth first, but how much? A good smoother needs the equations, and the equations need a good path. So we will look
# for both at once.

# %% [markdown] tags=["slide"]
# ## Two SDEs
#
# The **prior** draws its equations, and then a path, which we see through a known matrix $B$:
#
# $$\theta \sim p(\theta), \qquad dx = \theta\,\xi(x)\,dt + L\,d\beta, \qquad y_n = B\,x(t_n) + \mathcal N(0, R).$$
#
# The **approximate posterior** $q(x)\,q(\theta)$ pairs a Gaussian for $\theta$ with lesson 13's linear SDE:
#
# $$dx = g\,dt + L\,d\beta, \qquad g = -G(t)\,x + u(t).$$

# %% [markdown]
# The two must share $D = LL^\top$, as before, but now we fit it. This diffusion matrix is the slack that we allow the equations. To get a
# cost, write the evidence as an average over $q$, and move the logarithm inside. The logarithm is concave, so by
# Jensen's inequality that can only lower the result.

# %% [markdown] tags=["slide"]
# ### One use of Jensen's inequality
#
# $$\log p(y) = \log \mathbb E_q \frac{p(y \mid x)\; p(x \mid \theta)\; p(\theta)}{q(x)\; q(\theta)}
# \;\ge\; \mathbb E_q \log p(y \mid x) - \mathbb E_q \log \frac{q(x)}{p(x \mid \theta)} - \mathbb E_q \log \frac{q(\theta)}{p(\theta)} = -C.$$
#
# For each $\theta$, the middle term is lesson 13's KL between two SDEs (Girsanov). So
#
# $$\begin{aligned} C = {} &\underbrace{-\sum_n \mathbb E_q \log p(y_n \mid x(t_n))}_{\text{misfit}}
# + \underbrace{\mathrm{KL}\big(q(x(0)) \,\|\, p(x(0))\big)}_{\text{start}} \\
# &+ \underbrace{\int_0^T \mathbb E_{q(x)\,q(\theta)} \big[\tfrac12\, r^\top D^{-1} r\big]\,dt}_{\text{bending, with } r \,=\, \theta\,\xi(x) - g}
# + \underbrace{\mathrm{KL}\big(q(\theta) \,\|\, p(\theta)\big)}_{\text{parameters}} . \end{aligned}$$

# %% [markdown]
# Two things are new: the bending is averaged over $\theta$, and $\theta$ has a KL of its own. That KL is not a penalty
# added for good measure. It fell out of the same line as the rest, and without it there is no bound.

# %% [markdown] tags=["slide"]
# ### The smallest case
#
# Let $dx = \theta\,dt + d\beta$ from 0, with $\theta \sim \mathcal N(0, 1)$. We read $y = 2$ at $t = 1$, with $R = 0.1$.
# For $q(\theta) = \mathcal N(\mu, v)$ and the best $q(x)$,
#
# $$C = \underbrace{-\log \mathcal N(2;\ \mu,\ 1 + R)}_{\text{if } \theta \text{ were } \mu}
# + \underbrace{v/2}_{\text{extra bending}} + \underbrace{\tfrac12(\mu^2 + v - 1 - \log v)}_{\text{parameters}} .$$

# %% [markdown]
# Why? Since $\mathbb E(\theta - g)^2 = (\mu - g)^2 + v$, the bending is that of a known drift $\mu$, plus $v/2$. And for a known
# linear drift, lesson 13's bound is tight. We know the evidence too: $y$ adds up $\theta$, $\beta(1)$ and the noise, so its variance is 2.1.

# %% tags=["more"]
mu_, v_ = sp.symbols("mu v", positive=True)
path_cost = (2 - mu_) ** 2 / (2 * 1.1) + sp.log(2 * sp.pi * 1.1) / 2 + v_ / 2
whole = path_cost + (mu_**2 + v_ - 1 - sp.log(v_)) / 2
best = sp.solve([whole.diff(mu_), whole.diff(v_)], dict=True)[0]
print(f"log p(y)           {-(2**2) / (2 * 2.1) - np.log(2 * np.pi * 2.1) / 2:.3f}")
print(f"best ELBO          {-float(whole.subs(best)):.3f}")
print(f"without the KL     {-float(path_cost.subs({mu_: 2, v_: 0})):.3f}")

# %% [markdown]
# The whole ELBO lies just under the evidence. Without the KL it sails above, because $\theta$ fits the reading for free.

# %% [markdown] tags=["slide"]
# ## Choose the answer, and read off the SDE
#
# Lesson 13 chose $G$ and $u$, and integrated to get the mean and the variance (a dot is $d/dt$):
#
# $$\dot m = -G m + u, \qquad \dot P = -2GP + D.$$
#
# Turn it round. **Choose any curves $m(t)$ and $P(t) = s(t)^2$, and solve for $G$ and $u$.** Here is the drift at $x = m + s\,\epsilon$.

# %% tags=["more"]
m_, dm_, ds_, eps_, G_, u_ = sp.symbols("m mdot sdot epsilon G u", real=True)
s_, D_ = sp.symbols("s D", positive=True)
solved = sp.solve([dm_ + G_ * m_ - u_, 2 * s_ * ds_ + 2 * G_ * s_**2 - D_], [G_, u_])
g_ = (-G_ * (m_ + s_ * eps_) + u_).subs(solved)
show({"G": solved[G_].expand(), "g": sp.collect(g_.expand(), eps_)}, columns=2)

# %% [markdown]
# As before, $\epsilon$ counts standard deviations from the mean. Read $g$ aloud: move with the mean, spread as $s$ spreads, and pull inwards just enough to undo the
# noise. It sounds too easy, so let us draw a tube at whim, and simulate the SDE that it implies.

# %%
rng = np.random.default_rng(0)
dt = 0.005
D = 0.3
t = np.arange(0, 6, dt)
m, s = np.sin(t), 0.3 + 0.2 * np.cos(2 * t)
dm, ds = np.cos(t), -0.4 * np.sin(2 * t)
x = [m[0] + s[0] * rng.normal(size=1000)]
for k in range(len(t) - 1):
    g = dm[k] + (ds[k] - D / (2 * s[k])) * (x[k] - m[k]) / s[k]
    x.append(x[k] + g * dt + np.sqrt(D * dt) * rng.normal(size=1000))

# %% [markdown] tags=["slide"]
# ### The paths fill the tube that we drew

# %% tags=["more"]
# Figure: the tube, and a thousand simulated paths
fig, ax = figure("Rough paths fill a winding tube, and their measured spread follows its edges.", size=(9, 3))
ax.fill_between(t, m - 2 * s, m + 2 * s, **BAND, label="chosen: $m \\pm 2s$")
ax.plot(t, np.array(x)[:, :5], color=GREY, linewidth=0.6)[0].set_label("five of the paths")
edges = np.mean(x, axis=1)[:, None] + np.std(x, axis=1)[:, None] * [-2, 2]
ax.plot(t, edges, **PREDICTION)[0].set_label("measured: mean ± 2 sd")
ax.set(xlabel="time $t$", ylabel="state $x$", ylim=(-1.7, 2))
ax.legend(loc="upper right")
fig

# %% [markdown]
# The curves are smooth, the paths are rough, and they agree. We will never need to simulate $q$ again. The cost asks
# only for averages at single times, and $x = m + s\,\epsilon$ supplies those, at any time and in any order.
#
# With several coordinates, we take $P$ and $D$ diagonal and use this formula for each. That is the *symmetric* $G$, and we shall see what it costs.

# %% [markdown] tags=["slide"]
# ## Given the path, the equations are a regression
#
# Start with one equation and one term. The bending is a parabola in $\theta$:
#
# $$\int \mathbb E_q \frac{(\theta\,\xi - g)^2}{2D}\,dt = \tfrac12 a\,\theta^2 - b\,\theta + \text{const}, \qquad
# a = \frac1D \int \mathbb E_q[\xi^2]\,dt, \quad b = \frac1D \int \mathbb E_q[\xi\,g]\,dt .$$
#
# Average it over $q(\theta) = \mathcal N(\mu, \Sigma)$, and add the KL to a prior $\mathcal N(0, 1/\alpha)$.

# %% tags=["more"]
a_, b_, alpha_, Sigma_ = sp.symbols("a b alpha Sigma", positive=True)
square = mu_**2 + Sigma_  # the mean of θ²
cost = a_ * square / 2 - b_ * mu_ + (alpha_ * square - 1 - sp.log(alpha_ * Sigma_)) / 2
optimum = {v: sp.solve(cost.diff(v), v)[0] for v in (mu_, Sigma_, alpha_)}
show(optimum, columns=3)

# %% [markdown]
# Least squares would give $b/a$, with the standard error $1/\sqrt a$. The prior's precision $\alpha$ shrinks that towards zero. So the
# short cut had the right idea, with the wrong ingredients: we should regress $q$'s drift on $q$'s states.
#
# The third formula fits the prior itself, and that makes a feedback loop. Let us run it.

# %% [markdown] tags=["slide"]
# ### A weak coefficient earns a tight prior, which makes it weaker still

# %% tags=["more"]
# Figure: the three formulas in turn, for a = 1 and four values of b
fig, ax = figure(
    "Coefficients that start above one settle. Those that start below it sink to zero.", size=(9, 2.8)
)
for b, colour in ((2.5, GREEN), (1.5, GREEN), (0.8, ORANGE), (0.4, ORANGE)):
    alpha = 0
    means = []
    for _ in range(31):
        means.append(b / (1 + alpha))
        alpha = 1 / (means[-1] ** 2 + 1 / (1 + alpha))
    ax.plot(means, "o-", color=colour, markersize=3, linewidth=1)
ax.annotate("kept", (30.5, 1.4), color=GREEN)
ax.annotate("fading", (30.5, 0.05), color=ORANGE)
ax.set(xlabel=r"updates of $\alpha$", ylabel=r"$\mu$, in standard errors", xlim=(-0.5, 33), ylim=(0, 2.7))
fig

# %% [markdown]
# A term that starts within one standard error of zero fades away, while a stronger one shrinks and then settles. This is called
# **automatic relevance determination**. It gives us the zeros that we hoped for.

# %% [markdown] tags=["slide"]
# ### Many terms: the same formulas, with matrices
#
# Equation $i$ has $q(\theta_i) = \mathcal N(\mu_i, \Sigma_i)$, and its term $j$ has a precision $\alpha_{ij}$ of its own.
#
# $$\Gamma = \int \mathbb E_q[\xi\,\xi^\top]\,dt, \qquad \Sigma_i = \Big(\operatorname{diag} \alpha_i + \frac{\Gamma}{D_i}\Big)^{-1},$$
#
# $$\mu_i = \frac{\Sigma_i}{D_i} \int \mathbb E_q[\xi\, g_i]\,dt, \qquad \alpha_{ij} = \frac{1}{\mu_{ij}^2 + \Sigma_{i,jj}} .$$

# %% [markdown] tags=["slide"]
# ## Curves from bumps
#
# We make $m$ and $\log s$ cubic **splines**: weighted sums of bumps. Their slopes are the same sums of the bumps' slopes.

# %% tags=["more"]
# Figure: a spline on eight intervals
grid = np.linspace(0, 8, 400)
heights = np.array([1, 0.6, 1.2, 2, 1.1, 0.5, 0.8, 1.7, 1.4, 0.7, 1])
shapes = splines.basis(grid, 0, 8, intervals=8).matrices()[0] * heights
fig, ax = figure(
    "Eleven overlapping bumps add up to a smooth curve. Only four reach a marked time.", size=(9, 2.5)
)
ax.plot(grid, shapes, color=GREY, linewidth=0.8)
ax.plot(grid, shapes[:, 3:7], color=ORANGE)[0].set_label("the four bumps that reach $t = 3.5$")
ax.plot(grid, shapes.sum(1), **PREDICTION, label="the sum of all")
ax.axvline(3.5, ymax=0.75, color=GREY, linestyle=":")
ax.set(xlabel="time $t$", ylabel="height", ylim=(0, 2.3))
ax.legend(loc="upper right", ncols=2)
fig

# %% [markdown]
# Any time meets only four bumps, however long the record. The path is now a list of heights, and we can minimise $C$.

# %% [markdown] tags=["slide"]
# ## Curvature from slopes: Gauss-Newton
#
# Stack the heights and $\theta$ in a vector $z$, and leave out the spread for now. The misfit and the bending are then
# sums of squares, of residuals $\rho_k(z)$. Differentiate twice:
#
# $$C = \tfrac12 \sum_k \rho_k^2, \qquad \frac{\partial C}{\partial z} = A^\top \rho, \qquad
# \frac{\partial^2 C}{\partial z^2} = A^\top A + \sum_k \rho_k \frac{\partial^2 \rho_k}{\partial z^2}, \qquad A = \frac{\partial \rho}{\partial z}.$$
#
# Drop the last sum. Newton's step becomes $\;A^\top A\,\delta z = -A^\top \rho$.

# %% [markdown]
# Near a good fit the $\rho_k$ have random signs, so the dropped sum is small. What remains needs only first derivatives, and is never
# negative, so the step points downhill. It is also the least-squares solution of $\rho + A\,\delta z = 0$: straighten the residuals, regress, and repeat.
#
# A reading has $\rho = (m - y)/\sigma$. For the bending we replace $\int dt$ by three weighted times in each interval of the spline. A time of weight $w$ has
# $\rho = \sqrt{w/D}\,(\theta\,\xi(m) - \dot m)$. Raising a height moves $m$ by its bump and $\dot m$ by its bump's slope, and the chain rule gives $A$.

# %%
nodes, weights = splines.quadrature(0, 20, 60)
bumps, slopes = splines.basis(nodes, 0, 20, 60).matrices()  # a row for each time, a column for each height
seen = splines.basis(t_obs, 0, 20, 60).matrices()[0]
I = np.eye(2)

# %% [markdown] tags=["slide"]
# ### The residuals and their slopes


# %% tags=["more"]
def residuals(heights, theta, D=0.01):
    m = bumps @ heights
    rho = np.r_[(seen @ heights - y).ravel(), (xi.values(m) @ theta.T - slopes @ heights).ravel()]
    J = theta @ xi.jacobian(m)
    by_heights = np.einsum("nb,nij->nibj", bumps, J).reshape(2 * len(m), -1) - np.kron(slopes, I)
    by_theta = np.einsum("ij,nk->nijk", I, xi.values(m)).reshape(2 * len(m), -1)
    A = np.block([[np.kron(seen, I), np.zeros((y.size, theta.size))], [by_heights, by_theta]])
    scale = np.r_[np.full(y.size, 1 / sigma), np.repeat(np.sqrt(weights / D), 2)]
    return scale * rho, scale[:, None] * A


# %% [markdown] tags=["slide"]
# ### Question: together, or in turn?
#
# **Predict.** $D$ is small. We could instead improve the path with $\theta$ fixed, then $\theta$ with the path fixed, and so on. How would that go?
#
# - [ ] Just as fast, since each half is solved exactly.
#   Each half is exact, but can move only as far as the other allows.
# - [ ] It would end at a different answer, because the cost differs.
#   It is the same cost, with the same minimum.
# - [x] It would crawl.
#   A small $D$ makes the path obey the present $\theta$, and regressing on that path returns nearly the same $\theta$.

# %% [markdown] tags=["slide"]
# ### Gauss-Newton, from no equations at all


# %% tags=["more"]
def descend(moves):
    z = np.r_[np.linalg.lstsq(seen, y)[0].ravel(), np.zeros(20)]  # a spline through the readings, and θ = 0
    costs = []
    for free in moves:
        rho, A = residuals(z[:-20].reshape(-1, 2), z[-20:].reshape(2, 10))
        costs.append(rho @ rho / 2)
        z[free] -= np.linalg.solve(A[:, free].T @ A[:, free], A[:, free].T @ rho)
    return z[-20:].reshape(2, 10), np.array(costs)


# %%
together, quick = descend([np.s_[:]] * 16)
in_turn, slow = descend([np.s_[-20:], np.s_[:-20]] * 8)

# %% [markdown] tags=["slide"]
# ### A few joint steps find the law

# %% tags=["more"]
# Figure: the cost at each step, and the coefficients after the joint steps
alt = "Joint steps reach the lowest cost in three moves, while alternating ones crawl. The coefficients lie near the truth."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3))
left.semilogy(quick - quick.min() + 0.01, "o-", color=GREEN, label="together")
left.semilogy(slow - quick.min() + 0.01, "o-", color=ORANGE, label="in turn")
left.set(xlabel="step", ylabel="excess cost + 0.01", xticks=range(0, 16, 3))
left.legend()
term_axis(right, xi.terms, y_, true_theta[1])
right.plot(together[1], **ESTIMATE, label="Gauss-Newton")
right.set(xlabel="term", ylim=(-1.7, 1.9))
right.legend(loc="upper right", ncols=2)
fig

# %% [markdown]
# Three joint steps are enough. The same readings that defeated the short cut now give the three true terms, roughly, beside small false ones that a search must clear away.
#
# Has the backward pass gone? It is inside the solve. A bump overlaps only its neighbours, so $A^\top A$ is banded, but for the rows and columns of $\theta$. The library
# eliminates <span style="color:#0072B2">**forwards**</span> in time, which gathers what the past says, and substitutes
# <span style="color:#D55E00">**backwards**</span>, which brings in the future. That is lesson 07's smoother again, and its cost is linear in $T$.

# %% [markdown] tags=["slide"]
# ## The curvature gives the spread too
#
# Let $q(z) = \mathcal N(\bar z, S)$, with a full $S$. With straightened residuals, the squares grow by a trace, and the KLs hold $-\frac12 \log\det S$:
#
# $$C = \tfrac12 \lVert\rho(\bar z)\rVert^2 + \tfrac12 \operatorname{tr}(A^\top A\,S) - \tfrac12 \log\det S + \dots$$
#
# Its slope in $S$ is $\frac12 (A^\top A - S^{-1})$, so the best spread is $\;S = (A^\top A)^{-1}$.

# %% [markdown]
# This is $\Sigma = 1/a$ again, for the path and $\theta$ together. It needs no curve $s(t)$, and it knows how each coordinate leans on the others, which a
# diagonal $P$ cannot. For a known linear drift it is the exact posterior.
#
# So the library uses this $q$. It holds the path at the nodes of a grid, and its bending compares each node with one Runge-Kutta step
# from the last. All those steps are taken at once, so it never follows a solution over a long time, and chaos does no harm.

# %% [markdown] tags=["slide"]
# ## The search
#
# A law costs $C$, plus a **price** of 3 nats for each term and for each degree above the first.
#
# 1. Fit all the terms of degree 1, with relevance.
# 2. Add, remove and swap terms while the cost falls.
# 3. Halve the grid's steps until the answer stands. Offer the next degree, and repeat.
# 4. Measure the winner by lesson 12's likelihood.

# %% [markdown]
# The price says that, before seeing data, we give each term odds of $e^{-3}$, or about 1 to 20. (It is a little more in a degree with many terms, since one of them
# will fit by chance.) Step 2 is cheap because, near one path, $C$ is a parabola in every coefficient. That ranks thousands of laws, and only the best few are refitted.
#
# Step 4 heeds lesson 13's explorer of the bound and the likelihood against $D$: a bound may search, but it must not measure the noise. So the
# coefficients, their bars, $D$, the bands and, unless you give it, $\sigma$ all come from `sde.fit`.

# %% [markdown] tags=["slide"]
# ### Watch the equations come out
#
# **Predict, then press Start.** Which degree will smooth the path? What will a price of 300 do?

# %% tags=["more"]
explore.search()

# %% [markdown]
# Linear terms give a plain oscillator, and quadratic ones add nothing. With the cubics the path snaps into place, and the coefficients jump to their rings. At a price of 300
# no term pays, and the path stays jagged, because no equations help to smooth it. Now for our opening record. We do not even tell it the noise.

# %% [markdown] tags=["slide"]
# ### The law behind the opening picture

# %% tags=["more"]
fit = svise.fit(t_obs, y, xi=xi)
print(f"σ = {fit.sigma.round(2)}; the path is off by {np.std(fit.state(t_obs).mean - truth):.2f}")
fit.equations()

# %% [markdown]
# These are the four true terms, each ± one standard error. The path is several times as accurate as a reading.

# %% [markdown] tags=["slide"]
# ## How much data does a law need?
#
# **Predict, then choose.** Take 20 readings with a noise of 1. Will the method invent terms, or lose them? Can 400 readings make up for the noise?

# %% tags=["more"]
explore.recovery()

# %% [markdown]
# The bars, two standard errors each way, widen with the noise and shrink with more readings. With few and noisy readings, the usual failure is to *lose* terms. The pair
# $y - x^2 y$ goes, and leaves a plain oscillator. (For your own data, call `explore.recovery(frame)`.)

# %% [markdown] tags=["slide"]
# ### Question: a term that is absent
#
# A fitted law has no friction term. What have we learned?
#
# - [x] Any friction was too weak to pay its price.
#   A term needs about three standard errors. With more data it may appear.
# - [ ] The friction is zero, with an error bar of zero.
#   A term that did not pay is not known to be zero. If it came close, `fit.std` says how large it may be.
# - [ ] The system has no process noise.
#   That is the business of $D$, which is fitted whatever the terms.

# %% [markdown] tags=["slide"]
# ## Real noise in the dynamics
#
# So far our systems were ODEs. This one turns at a rate of 3, decays at a rate of ½, and is kicked with $D = I$.

# %% tags=["more"]
turning = np.array([[-0.5, -3], [3, -0.5]])
t_sde = np.arange(500) / 2
kicked = sde.simulate(lambda t, x: x @ turning.T, lambda t, x: 1.0, [1, 0], t_sde, substeps=100)[:, 0]
y_sde = kicked + 0.3 * np.random.default_rng(1).normal(size=kicked.shape)
rough = svise.fit(t_sde, y_sde, 0.3, xi, intervals=2000)
print(f"D = {rough.D.round(2)}")
rough.equations()

# %% [markdown]
# The rate of turning and the noise come out. Now suppose that we had kept the diagonal $q$. Let us be generous, and hand it these fitted curves $m$ and $s$. We regress its drift $g$ on its states,
# averaging over four values of $\epsilon$ that have the mean and covariance of $\mathcal N(0, I)$.

# %% [markdown] tags=["slide"]
# ### The symmetric $G$ gets the equations wrong

# %% tags=["more"]
times, w = splines.quadrature(0, t_sde[-1], rough.grid.intervals)
basis = splines.basis(times, 0, t_sde[-1], rough.grid.intervals)
mean, log_s = np.hsplit(basis.value(rough.path), 2)  # .path holds the heights of m and log s
dmean, dlog_s = np.hsplit(basis.slope(rough.path), 2)
std = np.exp(log_s)
four = np.sqrt(2) * np.vstack([I, -I])
states = np.vstack([mean + std * eps for eps in four])
drifts = np.vstack([dmean + (std * dlog_s - rough.D / (2 * std)) * eps for eps in four])
weighted = states.T * np.tile(w, 4)
symmetric = np.linalg.solve(weighted @ states, weighted @ drifts).T
print(f"rate of turning: {symmetric[1, 0]:.2f}, where the likelihood gave {rough.theta[1, 1]:.2f}")

# %% [markdown]
# The mean turns, but the cloud around it cannot: $g$ only pulls each coordinate in or out. The regression sees both, and reports too slow a rate. More readings
# at this spacing would not help. Lesson 15 looks at that missing spin.

# %% [markdown] tags=["slide"]
# ## A pendulum, from its angle alone
#
# With `order=2` we read $x$, and the hidden $y$ is its velocity. The truth is $dy/dt = -\sin x - 0.2\,y$.

# %% tags=["more"]
swing = systems.observe(systems.pendulum, [2.8, 0], np.linspace(0, 20, 200), 0.05)
cubic = svise.fit(swing.t, swing.y[:, 0], 0.05, xi, order=2)
cubic.equations()

# %% [markdown]
# Our dictionary has no sine, so the fit spells one as best it can, with $x$ and $x^3$. Its error bars are tight, it gives no warning, and its law is wrong.

# %% [markdown] tags=["slide"]
# ### The same angles, with a sine in the dictionary

# %% tags=["more"]
xi_sine = xi.plus(sp.sin(x_))
with_sine = svise.fit(swing.t, swing.y[:, 0], 0.05, xi_sine, order=2)
print(f"the cost falls by {cubic.cost - with_sine.cost:.0f} nats")
with_sine.equations()

# %% [markdown]
# Offered the right word, the method takes it, and the cost tells us which dictionary is better. Terms may also hold the time or a measured input, and
# `known=` fixes the part of the law that you trust.

# %% [markdown] tags=["slide"]
# ## A record that cannot decide
#
# The same pendulum, released from an angle of 0.2.

# %% tags=["more"]
gentle = systems.observe(systems.pendulum, [0.2, 0], swing.t, 0.01)
with quietly():
    unsure = svise.fit(gentle.t, gentle.y[:, 0], 0.01, xi_sine, order=2)
print(unsure.equations(), f"or {unsure.rivals[0]}", sep="\n")

# %% [markdown]
# Two laws cost almost the same, because $\sin x$ and $x$ are alike along this path. Each has tight bars, since bars assume that the terms are right. Outside `quietly`, the fit
# warns you, and names the rival. It also warns when a conserved quantity lets some terms imitate another, as $S + I + R = 1$ does in an epidemic.

# %% [markdown] tags=["slide"]
# ### Question: what would decide?
#
# We want to know whether the force is $x$ or $\sin x$. What should we record next?
#
# - [ ] The same swing, for much longer.
#   It only dies away, to where the two are still more alike.
# - [x] One wide swing.
#   Terms differ only where the path goes. Pass both runs, as lists.
# - [ ] Nothing: a larger dictionary will settle it.
#   That adds rivals, and no information.

# %% [markdown] tags=["slide"]
# ## Hares and lynxes
#
# Twenty-one years of hare ($x$) and lynx ($y$) pelts, in thousands. Nobody knows the noise.

# %% tags=["more"]
pelts = data.hare_lynx()
with quietly():
    ecology = svise.fit(pelts.index, pelts, xi=xi)
ecology.equations()

# %% [markdown]
# Out of twenty candidates come the four of Lotka and Volterra. Hares breed, lynxes starve, and meetings turn one into the other.
# But `ecology.rivals` holds laws that are only about 4 nats dearer.

# %% [markdown] tags=["slide"]
# ### The equations, left to themselves

# %% tags=["more"]
# Figure: the fitted path, and a forecast from 1920
years = np.linspace(1900, 1920, 200)
later = np.linspace(1920, 1930, 100)
past, future = ecology.state(years), ecology.forecast(later)
alt = "The fitted path follows both counts. The forecast goes on cycling, in a band that widens."
fig, axes = figure(alt, ncols=2, size=(9, 3), sharey=True)
for i, (ax, name) in enumerate(zip(axes, pelts)):
    fitted_path(ax, pelts.index, pelts[name], years, past.mean[:, i], past.std[:, i])
    band(ax, later, future.mean[:, i], future.std[:, i], "forecast", ORANGE)
    ax.set(xlabel="year", title=name, xticks=range(1900, 1931, 10), ylim=(0, 120))
axes[0].set_ylabel("pelts, thousands")
axes[1].legend(ncols=3, loc="upper center", columnspacing=1)
fig

# %% [markdown]
# The band holds both the process noise and the doubt about $\theta$. Do not mistake this for a discovery in ecology. We have only two cycles
# from a much longer record, and pelts count trappers' luck as well as animals.

# %% [markdown] tags=["slide"]
# ## The paper's benchmark
#
# Seven systems, with every term up to degree 5 on offer. **These are recorded results: this cell fits nothing.**

# %% tags=["more"]
# Figure: recorded errors of four methods
recorded_benchmark()

# %% [markdown]
# Each mark is a median over noise draws, but the paper's code takes minutes a fit, and ran on one draw of six systems. pysindy is the short cut with a sparse regression, and its weak form
# integrates in place of differencing. Both had their best settings for each draw, chosen with the truth in hand. To measure again, run
# `python -m benchmarks.discovery new.csv` in the course's repository, with pysindy installed.
#
# Everyone fails on the noisy Hopf system, and we do worse than the paper's code. Its path soon joins a circle, on which $x^2 + y^2$ is constant, so many laws fit. There our fit warns.

# %% [markdown] tags=["slide"]
# ## Where it breaks
#
# - **A missing word.** The cubic pendulum fits its path, and is wrong beyond it.
# - **Weak terms** are lost, and the bars of the others do not allow for that.
# - **Slow sampling.** With under about three readings a cycle, the search may miss the law.
# - **Other noise.** Outliers, or noise that grows with the state, distort the law.
# - **Hidden coordinates** other than velocities are refused.

# %% [markdown]
# Read `.message`: it reports rivals, and one-step errors that are not what the model expects. But the search is local, so it can name only the rivals that it met. A hidden coordinate could be warped, giving other equations
# and the same readings; if you can write its law down, use `sde.fit`.

# %% [markdown] tags=["slide"]
# ### What differs from the paper
#
# The bound is Course and Nair's, who call the method SVISE.
#
# | | Their released code | Our library |
# |---|---|---|
# | Spread of $q$ | curves for $P$; symmetric $G$ | the inverse curvature |
# | Sparsity | horseshoe prior | fitted $\alpha$, and a search with prices |
# | Optimiser | 20,000 steps of Adam | Gauss-Newton |
# | Noise and bars | from the bound | from the filter's likelihood |

# %% [markdown] tags=["slide"]
# ## Summary
#
# - One use of Jensen's inequality gives the whole cost: misfit, start, bending, and the KL of the parameters.
# - Choose $m(t)$ and $P(t)$, and the drift of $q$ follows by algebra. No SDE is solved.
# - Given the path, the equations are a regression. Gauss-Newton moves both together, and its curvature gives the spread.
# - The bound searches, and the likelihood measures.
# - A law is known only where the path has been. Look at its rivals.

# %% [markdown]
# Our path needs new numbers for every stretch of data. In lesson 15 one network supplies them all. First, work the
# [exercises](../exercises/14_unknown_equations.ipynb), where you will forecast the lynxes.
#
# ## References
#
# - K. Course and P. B. Nair (2023). State estimation of a physical system with unknown governing equations. *Nature* 622.
# - S. L. Brunton, J. L. Proctor and J. N. Kutz (2016). Discovering governing equations from data by sparse identification of
#   nonlinear dynamical systems. *PNAS* 113. The short cut, with a sparse regression.
# - M. E. Tipping (2001). Sparse Bayesian learning and the relevance vector machine. *JMLR* 1.
# - C. M. Carvalho, N. G. Polson and J. G. Scott (2010). The horseshoe estimator for sparse signals. *Biometrika* 97.
# - Data: Hudson's Bay Company, via Howard (2009) and PINTS.
