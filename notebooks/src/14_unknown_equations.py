# %% [markdown] tags=["slide"]
# # 14. Unknown equations
#
# Two quantities were measured 200 times, with plenty of noise. **What law do they obey?**

# %%
import numpy as np
import pandas as pd
import sympy as sp

from course_lib import data
from course_lib.data import systems
from course_lib.explore import unknown_equations as explore
from course_lib.models import dictionary, linear_sde, ode, svise, svise_linear
from course_lib.numerics import splines
from course_lib.plots import BAND, GREEN, GREY, OBSERVED, ORANGE, PREDICTION, TRUTH, figure
from course_lib.plots.source import source
from course_lib.plots.unknown_equations import ESTIMATE, fitted_path, same_marginals, term_axis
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
# - evaluate it without solving any differential equation, and say when it is loose;
# - recover equations from noisy data in about a second, and judge how far to believe them.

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

# %% [markdown]
# Differencing divides the noise by a small time step. Worse, the regressors $\xi(y_n)$ are noisy too, and that biases
# the coefficients however long we record. We could smooth first, but how much? A good smoother needs the equations,
# and the equations need a good path. So we will look for both at once.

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
# The two must share $D = LL^\top$, as before, but now we fit it. It is the slack that we allow the equations. To get a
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
# Lesson 13 chose $G$ and $u$, and integrated to get the mean and the variance (a prime is $d/dt$):
#
# $$m' = -G m + u, \qquad P' = -2GP + D.$$
#
# Turn it round. **Choose any curves $m(t)$ and $P(t) = s(t)^2$, and solve for $G$ and $u$.** Here is the drift at $x = m + s\,\epsilon$.

# %% tags=["more"]
m_, dm_, ds_, eps_, G_, u_ = sp.symbols("m m' s' epsilon G u", real=True)
s_, D_ = sp.symbols("s D", positive=True)
solved = sp.solve([dm_ + G_ * m_ - u_, 2 * s_ * ds_ + 2 * G_ * s_**2 - D_], [G_, u_])
g_ = (-G_ * (m_ + s_ * eps_) + u_).subs(solved)
show({"G": solved[G_].expand(), "g": sp.collect(g_.expand(), eps_)}, columns=2)

# %% [markdown]
# As before, $\epsilon$ counts standard deviations from the mean. Read $g$ aloud: move with the mean, spread as $s$ spreads, and pull inwards just enough to undo the
# diffusion. It sounds too easy, so let us draw a tube at whim, and simulate the SDE that it implies.

# %%
rng, dt, D = np.random.default_rng(0), 0.005, 0.3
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
# With several coordinates, we take $P$ and $D$ diagonal and use this formula for each. We shall see later what that costs.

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
    alpha, means = 0, []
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
grid, heights = np.linspace(0, 8, 400), np.array([1, 0.6, 1.2, 2, 1.1, 0.5, 0.8, 1.7, 1.4, 0.7, 1])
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
# ## The algorithm
#
# 1. Start from a lightly smoothed path, and regress.
# 2. Take Gauss-Newton steps in the path, $\log D$ and $\mu$ *together*. Update $\alpha$ after each.
# 3. Remove the term that is smallest beside its error bar, and refit. Repeat while that raises $C$ by less than a **price** of 3 nats.

# %% [markdown]
# $C$ is nearly a sum of squares, so first derivatives give us its curvature: that is the Gauss-Newton method. Curvature matters here,
# because with a small $D$ neither the path nor the equations can move unless the other moves too.
#
# Step 3 finishes what the feedback
# loop began. Its price says that, before seeing data, we give each term odds of $e^{-3}$, or about 1 to 20.
#
# Has the backward pass gone? It is inside step 2. A bump overlaps only its neighbours, so the curvature is a banded matrix. We solve it
# by eliminating <span style="color:#0072B2">**forwards**</span> in time, which gathers what the past says about each bump, and substituting
# <span style="color:#D55E00">**backwards**</span>, which brings in what the future says. That is lesson 07's smoother again, and its cost is linear in $T$.
#
# **Predict, then press Start.** Twenty coefficients begin the race. Which will settle first, the path or the list of terms?
# What will a price of 300 do?

# %% [markdown] tags=["slide"]
# ### Watch the equations come out

# %% tags=["more"]
explore.search()

# %% [markdown]
# The path snaps into place within a few steps, and the coefficients jump to their rings. Clearing out the small ones takes the rest of the run. At a price of 300,
# even the true terms go, and the path turns jagged again, because the equations no longer help to smooth it. Now for our opening record.

# %% [markdown] tags=["slide"]
# ### The law behind the opening picture

# %% tags=["more"]
fit = svise.fit(t_obs, y, sigma, xi)
print(f"{fit.message}; the path is off by {np.sqrt(np.mean((fit.state(t_obs)[0] - truth) ** 2)):.2f}")
fit.equations()

# %% [markdown]
# These are the four true terms, each ± one standard error. The path is about five times as accurate as a reading.
#
# Let us rebuild the cost at the fitted splines, to see that nothing is hidden. Every $\int \mathbb E_q[\,\cdot\,]\,dt$ becomes a
# weighted sum over points. We take three times in each interval of the spline. At each we take four values of $\epsilon$, at
# $\pm\sqrt2$ along each axis, which have the mean and covariance of $\mathcal N(0, I)$.

# %% [markdown] tags=["slide"]
# ### Inside: states and drifts, with no solver

# %% tags=["more"]
intervals, D, I = fit.grid.intervals, fit.D, np.eye(2)
times, weights = splines.quadrature(0, 20, intervals)
bumps = splines.basis(times, 0, 20, intervals)
m, log_s = np.hsplit(bumps.value(fit.path), 2)  # fit.path holds the heights of the bumps
dm, dlog_s = np.hsplit(bumps.slope(fit.path), 2)
s, ds = np.exp(log_s), np.exp(log_s) * dlog_s

four = np.sqrt(2) * np.vstack([I, -I])
terms = np.vstack([xi.values(m + s * eps) for eps in four])  # one row for each point
g = np.vstack([dm + (ds - D / (2 * s)) * eps for eps in four])
weight = np.tile(weights / 4, 4)
Gamma = terms.T * weight @ terms

# %% [markdown]
# Next comes the regression for equation `i`, on the terms that were `kept`. As in the scalar case, doubt about $\theta$ adds to the bending:
# the trace is our $\frac12 a\Sigma$. And once $\alpha\,(\mu^2 + \Sigma) = 1$, only the logarithm is left of the KL.

# %% [markdown] tags=["slide"]
# ### Inside: the regression and its two costs


# %% tags=["more"]
def regress(i, kept):
    alpha, Gamma_i = np.ones(kept.sum()), Gamma[kept][:, kept]
    for _ in range(20):
        Sigma = np.linalg.inv(np.diag(alpha) + Gamma_i / D[i])
        mu = Sigma @ (weight * g[:, i] @ terms[:, kept]) / D[i]
        alpha = 1 / (mu**2 + Sigma.diagonal())
    r = terms[:, kept] @ mu - g[:, i]
    bending = (weight @ r**2 + np.trace(Sigma @ Gamma_i)) / (2 * D[i])
    parameters = -(np.log(alpha).sum() + np.linalg.slogdet(Sigma)[1]) / 2  # the KL, at this alpha
    return bending + parameters


# %% [markdown]
# The misfit and the start are as in lesson 13.

# %%
m, s = fit.state(t_obs)
misfit = np.sum(((y - m) ** 2 + s**2) / sigma**2 + np.log(2 * np.pi * sigma**2)) / 2
mu0, Sigma0 = y.mean(0), y.var(0) + sigma**2  # a broad prior for the first state
start = np.sum(((m[0] - mu0) ** 2 + s[0] ** 2) / Sigma0 - 1 - np.log(s[0] ** 2 / Sigma0)) / 2
ours = misfit + start + sum(regress(i, fit.theta[i] != 0) for i in range(2))
print(f"C = {ours:.2f} by hand, and {fit.cost:.2f} from the library")

# %% [markdown]
# They agree. The library adds only the derivatives of these lines, and the banded solver.
#
# **Predict, then slide.** Raise the noise until the method fails. Will it invent terms, or lose them? Can more readings make up for it?
# Try several noise draws before you decide.

# %% [markdown] tags=["slide"]
# ## How much data does a law need?

# %% tags=["more"]
explore.recovery()

# %% [markdown]
# The bars, two standard errors each way, widen with the noise and shrink with more readings. With few and noisy readings, the usual failure is to *lose* terms. The pair
# $y - x^2 y$ goes, and leaves a plain oscillator. A term that is absent has not been shown to be zero; it has only failed
# to pay its price. (For your own data, call `explore.recovery(frame)`.)
#
# One success may be luck. Here are lesson 09's spiral, with no hint about cubes, and Lorenz's chaotic system, on three noise draws each.


# %%
def trial(drift, x0, times, sigma, xi, intervals, seed):
    seen = systems.observe(drift, x0, times, sigma, seed)
    found = svise.fit(times, seen.y, sigma, xi, intervals=intervals, progress=False)
    theta = np.linalg.lstsq(xi.values(seen.x), drift(seen.x))[0].T.round(8)  # the truth
    return seen, found, theta


runs, xyz = {}, dictionary.polynomials("x y z", 2)
for seed in range(3):
    runs["spiral", seed] = trial(systems.spiral, [2, 0], np.linspace(0, 25, 500), 0.02, xi, 500, seed)
    runs["Lorenz", seed] = trial(systems.lorenz, [-8, 7, 27], np.linspace(0, 10, 1000), 0.5, xyz, 250, seed)

# %%
scores = {
    (name, f"draw {seed}"): {
        "terms missed or invented": np.sum((found.theta != 0) != (theta != 0)),
        "error in θ": f"{np.linalg.norm(found.theta - theta) / np.linalg.norm(theta):.1%}",
        "error in path / noise": f"{np.std(found.state(seen.t)[0] - seen.x) / np.std(seen.y - seen.x):.2f}",
    }
    for (name, seed), (seen, found, theta) in sorted(runs.items())
}

# %% [markdown] tags=["slide"]
# ## A spiral and a butterfly

# %% tags=["more"]
# Figure: readings and fitted paths, on the first draw
fig, axes = figure(
    "Fitted paths run through noisy readings of a square spiral and of Lorenz's butterfly.",
    ncols=2,
    size=(9, 3.6),
)
for ax, name in zip(axes, ("spiral", "Lorenz")):
    seen, found, _ = runs[name, 0]
    path = found.state(np.linspace(0, seen.t[-1], 3000))[0]
    ax.plot(seen.y[:, 0], seen.y[:, -1], **OBSERVED | {"markersize": 2.5})
    ax.plot(path[:, 0], path[:, -1], **PREDICTION | {"linewidth": 1})
    ax.set(xlabel="$x$", ylabel=f"${found.xi.symbols[-1]}$", title=name)
fig

# %% [markdown] tags=["slide"]
# ### Six fits, and Lorenz's equations from the first

# %% tags=["more"]
pd.DataFrame(scores)

# %% tags=["more"]
runs["Lorenz", 0][1].equations()

# %% [markdown]
# Every run finds exactly the true terms, with an overall error below 1%. Lorenz's constants are 10, 28 and 8/3. Chaos did no harm, because we
# never integrated the equations: we only asked that slopes match, one moment at a time.
#
# These records are generous, though. With twice the noise and
# half the readings, some draws of Lorenz's system come back with a wrong term.
#
# ## Other sensors, other words
#
# Sensors rarely report one coordinate each. Only the misfit knows about $B$, through
#
# $$\mathbb E_q \lVert y_n - Bx \rVert^2 = \lVert y_n - Bm \rVert^2 + \operatorname{tr}(B P B^\top).$$
#
# Let three sensors each mix the angle and the speed of a damped pendulum, $dx/dt = y$ and $dy/dt = -\sin x - 0.2\,y$.
# Our dictionary has no sine. What will it say?

# %% [markdown] tags=["slide"]
# ### A pendulum, through three mixed sensors

# %% tags=["more"]
B = np.array([[1, 0.5], [-0.5, 1], [1, -1]])
swing = systems.observe(systems.pendulum, [2.8, 0], np.linspace(0, 20, 200), 0)
mixed = swing.x @ B.T + 0.05 * rng.normal(size=(200, 3))
cubic = svise.fit(swing.t, mixed, 0.05, xi, B=B, progress=False)
cubic.equations()

# %% [markdown]
# It spells the sine as best it can, with $x$ and $x^3$, and patches the rest with a false term. Its error bars are tight, and its
# law is wrong.

# %% [markdown] tags=["slide"]
# ### The same pendulum, with a sine in the dictionary

# %% tags=["more"]
with_sine = svise.fit(swing.t, mixed, 0.05, xi.plus(sp.sin(x_)), B=B, progress=False)
print(f"C falls by {cubic.cost - with_sine.cost:.0f} nats")
with_sine.equations()

# %% [markdown]
# Offered the right word, the method takes it, and $C$ tells us which dictionary is better.
#
# The sensors must see every direction, so $B$ needs full column rank. A hidden coordinate could be warped, giving other equations
# and the same readings, so the library refuses to guess.

# %% [markdown] tags=["slide"]
# ## Hares and lynxes
#
# Twenty-one years of hare ($x$) and lynx ($y$) pelts, in thousands. Nobody knows the noise, so we try several values.

# %% tags=["more"]
pelts, quadratic = data.hare_lynx(), dictionary.polynomials("x y", 2)
fits = {noise: svise.fit(pelts.index, pelts, noise, quadratic, progress=False) for noise in (1, 2, 4, 8)}
print("; ".join(f"σ = {noise}: C = {found.cost:.1f}" for noise, found in fits.items()))
ecology = min(fits.values(), key=lambda found: found.cost)
ecology.equations()

# %% [markdown]
# Out of twelve candidates come the four of Lotka and Volterra. Hares breed, lynxes starve, and meetings turn one into the other. Let us be
# harder on the result, and run these equations from 1900 with no noise and no further readings.

# %% [markdown] tags=["slide"]
# ### The equations, left to themselves

# %% tags=["more"]
# Figure: the fitted path, and a free run
years = np.linspace(1900, 1920, 300)
m, s = ecology.state(years)
free = ode.solve(lambda _, x: ecology.drift(x), m[0], years)
fig, axes = figure(
    "The fitted path follows both counts. A free run keeps the cycle but runs ahead of it.",
    ncols=2,
    size=(9, 3),
    sharey=True,
)
for i, (ax, name) in enumerate(zip(axes, pelts)):
    fitted_path(ax, pelts.index, pelts[name], years, m[:, i], s[:, i])
    ax.plot(years, free[:, i], ":", color=ORANGE, label="free run")
    ax.set(xlabel="year", title=name, xticks=range(1900, 1921, 5), ylim=(0, 90))
axes[0].set_ylabel("pelts, thousands")
axes[1].legend(ncols=3, loc="upper center", columnspacing=1)
fig

# %% [markdown]
# The free run cycles, but its second peaks come most of a year early. The fit put that delay down to diffusion.
#
# Do not mistake this for a discovery in ecology. We have only two cycles
# from a much longer record, and pelts count trappers' luck as well as animals. We also helped, by offering only quadratics. Offer cubics too.

# %% [markdown] tags=["slide"]
# ### The same counts, and a larger dictionary

# %% tags=["more"]
rival = svise.fit(pelts.index, pelts, 2, dictionary.polynomials("x y", 3), progress=False)
print(f"C = {rival.cost:.1f}, against {ecology.cost:.1f}")
rival.equations()

# %% [markdown]
# A quite different law comes out, with error bars as confident as before. Its cost is higher, although the dictionary still holds the old answer.
# Our search is greedy: it dropped a good term early, and never looked back. With so few readings, try several dictionaries and compare $C$.

# %% [markdown] tags=["slide"]
# ## One Gaussian, many drifts
#
# In one dimension, $m$ and $P$ fix the drift. In two they do not. Each of these flows holds the same Gaussian still.

# %% tags=["more"]
# Figure: three drifts with the same marginals
same_marginals()

# %% [markdown]
# It is time to ask what our simple $q$ has cost us. For a full covariance, $G$ must solve
#
# $$G P + P G^\top = D - P'.$$
#
# Both sides are symmetric, so in two dimensions this is three equations for four unknowns. The freedom that is left is a **spin**.
# Add $\Omega P^{-1}$ to $G$, where $\Omega = -\Omega^\top$, and the left side gains $\Omega + \Omega^\top = 0$. The extra drift only
# stirs the Gaussian round its own contours.

# %% [markdown] tags=["slide"]
# ### The Kronecker sum picks one
#
# To solve $G P + P G^\top = D - P'$, ask for a *symmetric* $G$, and turn the axes so that $P$ is diagonal, with eigenvalues $p_i$.

# %% tags=["more"]
G11, G12, G22, p1, p2 = sp.symbols("G_11 G_12 G_22 p_1 p_2")
G_sym, P_diag = sp.Matrix([[G11, G12], [G12, G22]]), sp.diag(p1, p2)
show({"G P + P G": (G_sym * P_diag + P_diag * G_sym).applyfunc(sp.factor)})

# %% [markdown] tags=["more"]
# Entry $(i, j)$ is just multiplied by $p_i + p_j$. So divide $D - P'$ by that, and turn the axes back.

# %%
source(svise_linear.symmetric_G)

# %% [markdown]
# The papers write this as one linear system. Let $\operatorname{vec}$ stack a matrix's entries in a vector, and let $A \otimes M$
# replace each $A_{ij}$ by the block $A_{ij} M$.

# %% [markdown] tags=["more"]
# The matrix of this system is the **Kronecker sum** $P \oplus P$:
#
# $$(P \oplus P)\,\operatorname{vec} G = \operatorname{vec}(D - P'), \qquad P \oplus P = P \otimes I + I \otimes P .$$

# %% [markdown]
# For a diagonal $P$ and $D$ this is the formula that we have used all along. But was it wise to choose no spin? The marginals cannot
# see a spin, but the bending can. Take a prior that spirals inwards,
#
# $$f = Jx, \qquad J = \begin{pmatrix} -1/2 & -w \\ w & -1/2 \end{pmatrix}, \qquad D = I .$$
#
# It settles at $P = I$, and with no data that is the posterior too. We approximate it by $P = pI$, with a spin of our choice.
#
# **Predict, then slide.** Leave $q$'s spin at 0 and raise $w$. Will the best $p$ be too large or too small? What spin will repair it?

# %% [markdown] tags=["slide"]
# ### A spin that the marginals cannot see

# %% tags=["more"]
explore.hidden_spin()

# %% [markdown]
# A $q$ that cannot turn pays for the missing rotation in proportion to its squared distance from the centre. So it
# huddles: the blue disc shrinks inside the true circle. Match the spins, and the cost falls to zero at the true variance.
#
# With no spin, $G = I/2p$ holds the variance still, and the gap is $r = (J + G)\,x$. SymPy finds the bottom of the curve.

# %%
p_, w_ = sp.symbols("p w", positive=True)
gap = sp.Matrix([[-sp.S.Half, -w_], [w_, -sp.S.Half]]) + sp.eye(2) / (2 * p_)
ell_bar = sp.expand(p_ * (gap.T * gap).trace() / 2)  # the mean of |r|²/2, when x has covariance p I
show({r"\bar\ell": ell_bar, r"\text{best } p": sp.solve(ell_bar.diff(p_), p_)[0]}, columns=2)

# %% [markdown]
# Do data help? We add ten readings, and fit $m(t)$ and a full $P(t)$. The model is linear, so lesson 12 has the exact answer.
# We try the symmetric $G$, and also the best one. That has lesson 13's form, $G = -J + 2D\Psi$, with the symmetric
# $\Psi$ that gives the chosen $P'$.

# %%
t_ring, middle = np.arange(1, 11) / 2, [2.25]
y_ring = np.c_[np.cos(3 * t_ring), np.sin(3 * t_ring)]


def against_exact(w, best):
    J = np.array([[-0.5, -w], [w, -0.5]])
    prior = linear_sde.Model(-J, [0, 0], I, B=I, R=0.1, m0=[0, 0], P0=I)
    exact = linear_sde.smooth(prior, t_ring, y_ring, at=middle)
    q = svise_linear.fit(J, t_ring, y_ring, R=0.1, best=best)
    return {
        "C + log p(y)": q.cost + exact.loglik,
        "error in the mean": abs(q.mean(middle) - exact.means).max(),
        "variance / truth": q.covariance(middle)[0, 0, 0] / exact.covs[0, 0, 0],
    }


# %% [markdown] tags=["slide"]
# ### Always a bound, but loose when the flow rotates

# %% tags=["more"]
kinds = {"symmetric G": False, "best G": True}
table = {(name, f"w = {w}"): against_exact(w, kinds[name]) for name in kinds for w in (0, 1, 3)}
pd.DataFrame(table).map("{:.2f}".format)

# %% [markdown]
# The best $G$ is tight every time. The symmetric one loses 5.7 nats at $w = 3$, and a quarter of the variance between two readings. Yet its
# mean is right, and the mean is what reveals the equations. So our cheap road was a fair one, but its bands may be too narrow.

# %% [markdown] tags=["slide"]
# ## Where it breaks
#
# Give the spiral a spline that is too coarse for its first, fast turns, and the method invents terms.

# %% tags=["more"]
seen, fine, theta = runs["spiral", 0]
coarse = svise.fit(seen.t, seen.y, 0.02, xi, intervals=125, progress=False)
print(f"C = {coarse.cost:.0f} on 125 intervals, and {fine.cost:.0f} on 500")
coarse.equations()

# %% [markdown]
# The false terms look significant, and the warning is in $C$. So refine the spline until the answer stops changing.
#
# The second trap is $q(\theta)$ itself. We made it independent of the path, so $\Sigma_i$ is the uncertainty that we would have *if the path were known*.
# The bars that we have printed come from the curvature of $C$ in $\theta$ and the path together, which lets the path give way. Measure the spiral's errors in both units.

# %%
spirals, true = [runs["spiral", seed][1] for seed in range(3)], theta != 0
errors = np.array([(one.theta - theta)[true] for one in spirals])
units = {"q(θ)": [one.q_std[true] for one in spirals], "the printed bars": [one.std[true] for one in spirals]}
for name, unit in units.items():
    print(f"typical error, in standard deviations of {name}: {np.sqrt(np.mean((errors / unit) ** 2)):.1f}")

# %% [markdown]
# An honest bar scores about 1, and $q(\theta)$ claims far too much. Even the wider bars assume that the list of terms is right.
#
# Last, our simulations had no process noise,
# yet their fitted $D$ is not zero. It absorbs the looseness of the bound, so do not report it as physics.

# %% [markdown] tags=["slide"]
# ### What differs from the paper
#
# The bound is Course and Nair's, who call the method SVISE. Our parts are simpler.
#
# | | Their released code | This lesson |
# |---|---|---|
# | Curves | 200 Matérn bumps; full $P$ | cubic splines; diagonal $P$ |
# | Sparsity | horseshoe prior | fitted $\alpha$, then a price per term |
# | Averages | random samples | fixed points |
# | Optimiser | 20,000 steps of Adam | a few dozen of Gauss-Newton |
# | KL of the start | left out | kept, with a broad prior |

# %% [markdown] tags=["slide"]
# ## Summary
#
# - One use of Jensen's inequality gives the whole cost: misfit, start, bending, and the KL of the parameters.
# - Choose $m(t)$ and $P(t)$, and the drift of $q$ follows by algebra. No SDE is solved.
# - Given the path, the equations are a regression. Given the equations, the path is a smoothing problem.
# - The Kronecker sum picks the symmetric $G$. The bound holds, but it is loose where the flow rotates.
# - The answer is only as good as the dictionary and the spline.

# %% [markdown]
# Our splines need new coefficients for every stretch of data. In lesson 15 one network supplies them all. First, work the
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
