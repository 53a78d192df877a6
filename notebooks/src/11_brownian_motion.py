# %% [markdown] tags=["slide"]
# # 11. Brownian motion and SDEs
#
# A ball sits on the ridge between two valleys, and the ground trembles. **Where will it end up? Will it stay?**

# %%
import numpy as np
import sympy as sp
from IPython.display import Math

from course_lib import data
from course_lib.explore import brownian_motion as explore
from course_lib.models import fokker_planck, sde
from course_lib.numerics.optimise import Diverged
from course_lib.plots import BACKWARD, BLUE, FORWARD, GREEN, GREY, ORANGE, PREDICTION, PURPLE, TRUTH, figure
from course_lib.plots.brownian_motion import Fan


def double_well(t, x):  # downhill, in a landscape with valleys at -1 and 1
    return 2 * x * (1 - x * x)


# %% tags=["more"]
# Figure: one start, many futures
t, grid = np.linspace(0, 6, 601), np.linspace(-2.2, 2.2, 441)
balls = sde.simulate(double_well, lambda t, x: 0.6, 0.0, t, n_paths=4000)
crossed = (balls.min(axis=0) < -1.2) & (balls[-100:].min(axis=0) > 0.5)
balls = np.roll(balls, -crossed.argmax(), axis=1)  # the black path is the first that changes valley
density = fokker_planck.density(double_well, lambda t, x: 0.6, 0.0, t, grid)[-1]
fan = Fan("Paths from one start split between two valleys, and a few later cross from one to the other.", 70)
fan.ax.set(xlim=(0, 6), ylim=(-1.9, 1.9))
fan.show(t, balls, grid, density, double_well)
fan.figure

# %% [markdown]
# The landscape on the left is turned on its side, so that it shares its axis with the paths. Each path is one ball, coloured
# by where it ends, and on the right is a histogram of 4,000 such ends.
#
# The balls all start alike, yet half fall each way. Now and then one climbs back over the ridge, as the black one does.
# No ODE can do this. In lesson 10 all the chance was in the first state, and every path from there was smooth. Here
# chance enters at every instant.
#
# We would like to write $dx/dt = f(x) + \text{noise}$ and integrate. But what is an integral of pure noise?
# The answer changes the chain rule. After this lesson you can
#
# - say what $dx = f\,dt + L\,d\beta$ means, and change variables in it with Itô's formula;
# - sample its paths by two methods, and measure how accurate they are;
# - find the density of all the paths without sampling any.

# %% [markdown] tags=["slide"]
# ## How big is a kick?
#
# Cut the time from 0 to $T$ into $n$ steps of length $\Delta t$. Each step brings a kick $s\,\epsilon_k$, with
# independent $\epsilon_k \sim \mathcal N(0, 1)$. Variances add:
#
# $$\operatorname{Var} \sum_{k} s\,\epsilon_k = n s^2 = T\,\frac{s^2}{\Delta t}.$$

# %% [markdown] tags=["slide"]
# ### Question: the size of a kick
#
# We make the steps four times as short. How must $s$ change, if the sum is to keep its spread?
#
# - [ ] Divide it by 4.
#   That suits a drift, whose steps all point one way. Kicks partly cancel, so the spread would halve.
# - [x] Halve it.
#   Four times as many kicks, each with a quarter of the variance.
# - [ ] Leave it alone, since the kicks average to zero.
#   Their mean does. Their variances add, so the spread would double.

# %% [markdown]
# The first choice is $s = \Delta t$. It gives the Riemann sum of a function that takes a fresh
# $\mathcal N(0, 1)$ value at every instant. Let us try that, and $s = \sqrt{\Delta t}$.

# %% [markdown] tags=["slide"]
# ### Only the square root survives

# %% tags=["more"]
# Figure: sums of kicks on finer and finer grids
kicks = np.random.default_rng(0).normal(size=(1000, 20))
alt = "With kicks of size dt the sums shrink to zero as the grid is refined. With root dt they keep their spread."
fig, axes = figure(alt, 2, 3, size=(9, 3.8), sharex=True, sharey=True)
for column, n in zip(axes.T, (10, 100, 1000)):
    eps = kicks.reshape(n, -1, 20).sum(axis=1) / np.sqrt(1000 / n)  # pooled, and still N(0, 1)
    sums = np.vstack([np.zeros(20), eps.cumsum(axis=0)])
    column[0].plot(np.linspace(0, 1, n + 1), sums / n, color=GREY, linewidth=0.8)
    column[1].plot(np.linspace(0, 1, n + 1), sums / np.sqrt(n), color=BLUE, linewidth=0.7, alpha=0.8)
    column[0].set(title=f"{n} steps")
    column[1].set(xlabel="time $t$")
axes[0, 0].set(ylabel=r"sum, $s = \Delta t$")
axes[1, 0].set(ylabel=r"sum, $s = \sqrt{\Delta t}$")
fig

# %% [markdown]
# In the top row the kicks cancel, and the noise disappears: the variance is $T \Delta t$. Only
# $s \propto \sqrt{\Delta t}$ keeps it from vanishing or exploding.
#
# The "function" that we are summing then has height
# $s\,\epsilon_k/\Delta t$, whose variance $1/\Delta t$ grows without bound. This is **white noise**. It has no
# value at any instant, so it has no Riemann integral. But its running sum is perfectly good. So we give up on
# the noise, and take the sum as our starting point.

# %% [markdown] tags=["slide"]
# ## Brownian motion
#
# $\beta(t)$ starts at 0 and is continuous. Its increments over separate intervals are independent, and
#
# $$\Delta\beta = \beta(t + \Delta t) - \beta(t) \sim \mathcal N(0,\ Q_c\, \Delta t).$$
#
# $Q_c$ is a variance per unit time. From here on $Q_c = 1$ (for a vector, $I$).

# %% tags=["more"]
t = np.linspace(0, 1, 2**16 + 1)
dbeta = np.sqrt(np.diff(t)) * np.random.default_rng(0).normal(size=len(t) - 1)
beta = np.append(0, dbeta.cumsum())

# %% [markdown]
# Those three lines are exact on any grid, and `sde.brownian` does the same for many paths. An increment is
# Gaussian, so it has a finite variance but no bound: any size is possible, though a large one is very unlikely.

# %% [markdown] tags=["slide"]
# ### Does it straighten?
#
# **Predict, then slide.** We look at a window of half-width $w$, and shrink it by 10, 100 and 1000. A smooth curve becomes a straight
# line, which is what having a derivative means. What becomes of a Brownian path? What happens to the slopes of its little segments?

# %% [markdown] tags=["slide"]
# ### Under the magnifying glass

# %% tags=["more"]
explore.zoom()

# %% [markdown]
# The path never straightens, though its heights are magnified less. Stretch time by 100 and height by only 10, and you have Brownian motion again.
# The slopes $\Delta\beta/\Delta t$ grow like $1/\sqrt{\Delta t}$, so there is no derivative anywhere.
#
# The roughness is very orderly, though. A squared increment has mean $\Delta t$ and variance $2\Delta t^2$.
# Add $n$ of them, and the sum has mean $T$ and variance $2T\Delta t$. On a fine grid that variance vanishes.

# %% [markdown] tags=["slide"]
# ### The squares add up to the time

# %% tags=["more"]
for n in (16, 256, 4096, 65536):
    steps = np.diff(beta[:: 2**16 // n])  # the same path, on a grid of n steps
    print(f"{n:6} steps:   Σ|Δβ| = {abs(steps).sum():6.1f}    Σ(Δβ)² = {(steps**2).sum():.3f}")

# %% [markdown] tags=["more"]
# The path is infinitely long, but its **quadratic variation** $\sum (\Delta\beta)^2$ tends to $T$, with no
# randomness left. In shorthand,
#
# $$(d\beta)^2 = dt, \qquad d\beta\, dt = 0, \qquad (dt)^2 = 0.$$

# %% [markdown]
# The last two rules say that $n$ terms of size $\Delta t^{3/2}$ or $\Delta t^2$ add up to nothing. For a smooth
# curve the squared increments vanish too, and ordinary calculus relies on dropping them. We no longer can.
# Everything that is strange in this lesson follows from that.

# %% [markdown] tags=["slide"]
# ## Where in the step?
#
# We need integrals such as $\int g\,d\beta$, where $g$ is itself random. Take the simplest, $g = \beta$. A sum
# for it multiplies each increment by the value of $\beta$ at a fraction $\alpha$ of the way through the step:
#
# $$\sum_k \beta(t_k + \alpha\,\Delta t)\,\big(\beta(t_{k+1}) - \beta(t_k)\big).$$

# %% [markdown] tags=["slide"]
# ### Question: does the point matter?
#
# **Predict, then slide.** Set $\alpha$ to 0, 0.5 and 1. As the step shrinks, what do the three sums do?
#
# - [ ] All tend to $\beta^2/2$.
#   They would for a smooth curve, whose squared increments add up to nothing.
# - [ ] None of them settles, since the path is infinitely long.
#   The increments have both signs, and cancel well enough.
# - [x] They tend to three different curves.
#   The right end exceeds the left by $\sum (\Delta\beta)^2$, which tends to $T$.

# %% [markdown] tags=["slide"]
# ### The integral of $\beta\,d\beta$ depends on where you look

# %% tags=["more"]
explore.evaluation_point()

# %% [markdown]
# The differences do not fade. The left end, the middle and the right end lead to three different curves. To see why, write
# $\beta_k$ for $\beta(t_k)$, expand $\beta_{k+1}^2 = (\beta_k + \Delta\beta_k)^2$, and add up the steps:
#
# $$\sum_k \beta_k\, \Delta\beta_k = \tfrac12 \underbrace{\sum_k \big(\beta_{k+1}^2 - \beta_k^2\big)}_{\text{telescopes to } \beta(T)^2}
# - \tfrac12 \underbrace{\sum_k (\Delta\beta_k)^2}_{\text{tends to } T} .$$
#
# That is the left end. Moving the point into the step lets $\beta$ see the first part of the very kick that it
# multiplies. That part times the whole kick has mean $\alpha\,\Delta t$, and over all the steps these add $\alpha T$.

# %% [markdown] tags=["slide"]
# ### Itô takes the left end
#
# $$\sum_k \beta(t_k + \alpha\,\Delta t)\,\Delta\beta_k \ \longrightarrow\ \tfrac12\beta(T)^2 + \big(\alpha - \tfrac12\big)\,T$$
#
# **Stratonovich**, $\alpha = \frac12$, keeps the ordinary chain rule.
#
# **Itô**, $\alpha = 0$, places each bet before the kick arrives. Every term has mean zero, and so
#
# $$\mathbb E \int_0^T g\,d\beta = 0, \qquad \operatorname{Var} \int_0^T g\,d\beta = \int_0^T \mathbb E\, g^2\,dt.$$

# %% [markdown]
# This holds for any $g$ that depends only on the past and has a finite right-hand side. The terms are
# uncorrelated, since each new kick has mean zero whatever came before, and so their variances $\mathbb E\, g^2\, \Delta t$ add.
# Neither convention is wrong, but a model must say
# which it means. This course always means Itô.

# %% [markdown] tags=["slide"]
# ## Stochastic differential equations
#
# $$dx = f(t, x)\,dt + L(t, x)\,d\beta \qquad\text{is short for}\qquad x(t) = x(0) + \int_0^t f\,ds + \int_0^t L\,d\beta .$$
#
# We call $f$ the **drift** and $L$ the **noise scale**. Left-end sums give the **Euler-Maruyama** method:
#
# $$x_{k+1} = x_k + f(t_k, x_k)\,\Delta t + L(t_k, x_k)\,\Delta\beta_k .$$


# %% tags=["more"]
def euler_maruyama(f, L, x0, t, dbeta):  # dbeta has a row for each step and a column for each path
    x = [np.full(dbeta.shape[1], x0)]
    for k, dt in enumerate(np.diff(t)):
        x.append(x[k] + f(t[k], x[k]) * dt + L(t[k], x[k]) * dbeta[k])
    return np.array(x)


# %%
t = np.linspace(0, 4, 401)
dbeta = np.diff(sde.brownian(t, n_paths=100), axis=0)
ours = euler_maruyama(double_well, lambda t, x: 0.6, 0.0, t, dbeta)
library = sde.simulate(double_well, lambda t, x: 0.6, 0.0, t, n_paths=100, noise=dbeta)
print(f"Our paths and the library's differ by at most {abs(ours - library).max():.1g}.")

# %% [markdown]
# This is lesson 09's Euler step with a kick added, or an RNN whose inputs are noise. The library's `simulate`
# runs the same loop if you pass it the `noise`, or a number of `substeps`. Otherwise it draws the noise, and
# chooses steps that are short enough. For a vector $x$ each entry gets its
# own Brownian motion. With `matrix=True`, $L$ is a matrix that mixes them, and the kicks have covariance
# $D\,\Delta t$, where $D = L L^\top$ is the **diffusion matrix**. (In code, the function that
# returns $L$ goes by the customary name `diffusion`.)
#
# The explorer holds three classic equations, each with a noise scale $\sigma$. The **double well** is our ball.
# The **Ornstein-Uhlenbeck** process is pulled back to zero. In **geometric Brownian motion**,
# $dx = \mu x\,dt + \sigma x\,d\beta$, both the growth and the noise are in proportion to $x$, as for a price.
# Drag *time* to watch the balls roll. The kicks stay the same as you move $\sigma$.

# %% [markdown] tags=["slide"]
# ### Question: fair kicks
#
# **Predict, then slide.** Choose the geometric equation, $dx = 0.5\,x\,dt + \sigma x\,d\beta$, and raise $\sigma$ from 0.1 to 1.5. What becomes of a typical path?
#
# - [x] It does worse, though the mean is unchanged.
#   Up by half and down by half leaves three quarters. A few huge winners keep the mean.
# - [ ] It does as well as before, since the kicks have mean zero.
#   That fixes the mean of $x$, and the mean is not typical.
# - [ ] It does better: it can gain without limit, and lose only what it has.
#   The large gains go to very few paths.

# %% [markdown] tags=["slide"]
# ### One set of kicks, at any volume

# %% tags=["more"]
explore.paths()

# %% [markdown]
# Try the other two as well. With little noise the balls linger on the ridge, and then stay in their valleys. With much, they leave at once
# and cross so often that the colours mix. The Ornstein-Uhlenbeck paths forget their start and settle into a band.
# (You can give an equation of your own: `explore.paths(drift=lambda t, x: -np.sin(6 * x))` makes a washboard. It takes a
# `diffusion` too.)
#
# The surprise is the price. The mean stays near $e^{0.5} = 1.65$, but the median sinks, and beyond $\sigma = 1$
# most paths *lose*. A few lucky ones, far above the top of the picture, hold the average up.
# To see why, we need the new chain rule.

# %% [markdown] tags=["slide"]
# ## Itô's formula
#
# How does $g(t, x)$ change? We must expand to *second* order, since $(dx)^2 = (f\,dt + L\,d\beta)^2 = L^2\,dt$:
#
# $$dg = \frac{\partial g}{\partial t}\,dt + \frac{\partial g}{\partial x}\,dx + \frac12 \frac{\partial^2 g}{\partial x^2}\,(dx)^2 .$$
#
# Put in $dx$, and collect the terms:
#
# $$\boxed{\;dg = \Big(\frac{\partial g}{\partial t} + f\,\frac{\partial g}{\partial x} + \frac12 L^2\,\frac{\partial^2 g}{\partial x^2}\Big)\,dt + L\,\frac{\partial g}{\partial x}\,d\beta\;}$$

# %% [markdown] tags=["slide"]
# ### Question: the square of a Brownian motion
#
# What is $d(\beta^2)$?
#
# - [ ] $2\beta\,d\beta$
#   That has mean zero, yet the mean of $\beta^2$ grows as $t$.
# - [x] $dt + 2\beta\,d\beta$
#   Here $f = 0$, $L = 1$ and $g'' = 2$. The $dt$ makes the mean grow.
# - [ ] $dt$
#   That is $(d\beta)^2$, the square of the change. We want the change of the square.

# %% [markdown] tags=["slide"]
# ### SymPy needs only the three rules

# %% tags=["more"]
time, x, f, L, dt, db = sp.symbols("t x f L dt db")


def ito(g, f, L):
    dx = f * dt + L * db
    taylor = g.diff(time) * dt + g.diff(x) * dx + g.diff(x, 2) * dx**2 / 2
    dg = taylor.expand().subs({db * dt: 0, dt**2: 0}).subs(db**2, dt)
    return Math(rf"dg = \left({sp.latex(dg.coeff(dt))}\right) dt + {sp.latex(dg.coeff(db))}\; d\beta")


ito(sp.Function("g")(time, x), f, L)

# %% [markdown]
# SymPy agrees. (All the derivatives here are partial.) This is the ordinary chain rule with one extra term,
# $\frac12 L^2\,\partial^2 g/\partial x^2\,dt$. Shake $x$ evenly up and down, and a function that curves
# downwards loses more than it gains. The logarithm is such a function.

# %% [markdown] tags=["slide"]
# ### Noise drags on growth
#
# Take $g = \log x$, with $dx = \mu x\,dt + \sigma x\,d\beta$.

# %% tags=["more"]
mu, sigma = sp.symbols("mu sigma")
ito(sp.log(x), mu * x, sigma * x)

# %% [markdown] tags=["more"]
# No $x$ is left on the right, so we can integrate $d \log x$ at sight:
#
# $$x(t) = x(0) \exp\!\big((\mu - \tfrac12\sigma^2)\,t + \sigma \beta(t)\big).$$
#
# The mean grows at the rate $\mu$, but the median at $\mu - \sigma^2/2$.

# %% [markdown]
# For the median, put $\beta = 0$. For the mean, average the SDE itself: the $d\beta$ term drops out.
# The explorer has $\mu = 0.5$, so its median stands still at $\sigma = 1$. We have also gained something rare:
# an exact solution for every single path, against which to test a solver.
#
# ## A better step
#
# Euler-Maruyama freezes $L$ for a whole step. But during the step $x$ has moved by about
# $L \cdot (\beta(t) - \beta_k)$, so a noise scale $L(x)$ has changed by $L' L \cdot (\beta(t) - \beta_k)$.
# Integrating that change against $d\beta$ is the very integral that we worked
# out above, over one step:
#
# $$\int_{t_k}^{t_{k+1}} \big(\beta(t) - \beta_k\big)\,d\beta = \tfrac12\big((\Delta\beta_k)^2 - \Delta t\big).$$

# %% [markdown] tags=["slide"]
# ### Milstein's method
#
# For one variable, add the change of $L(x)$ within the step:
#
# $$x_{k+1} = x_k + f\,\Delta t + L\,\Delta\beta_k + \tfrac12 L' L\,\big((\Delta\beta_k)^2 - \Delta t\big)$$
#
# Is it better? That depends on what you want. With $\hat x$ the computed value at $T$:
#
# $$\underbrace{\mathbb E\,\lvert \hat x - x(T) \rvert}_{\text{strong error: each path}} \qquad\qquad
# \underbrace{\lvert \mathbb E\, g(\hat x) - \mathbb E\, g(x(T)) \rvert}_{\text{weak error: averages}}$$

# %% [markdown]
# In code it is one more term. The library finds $L'$ by a small difference, so you need not supply it. Here is one
# step of $dx = \sin x\,d\beta$, both ways.

# %%
x0, step, kick = 1.0, 0.01, 0.25
by_hand = x0 + np.sin(x0) * kick + np.cos(x0) * np.sin(x0) * (kick**2 - step) / 2
drift, diffusion = (lambda t, x: 0), (lambda t, x: np.sin(x))
library = sde.simulate(drift, diffusion, x0, [0, step], method="milstein", noise=[[kick]])
print(f"by hand: {by_hand:.6f}, library: {library[-1, 0]:.6f}")

# %% [markdown]
# For a vector this step serves only if each entry has its own noise, scaled by that entry alone. A matrix $L(x)$ brings in
# integrals of one Brownian motion against another, which the increments do not determine.
#
# As in lesson 09, a method's **order** is the power of $\Delta t$ in its error. We measure both errors, with $g(x) = x$,
# on geometric Brownian motion. Every grid and the exact solution must share the *same* Brownian paths.
# Otherwise we would be measuring the difference between two throws of the dice.

# %%
counts, fine = np.array([16, 32, 64, 128]), np.linspace(0, 1, 129)
betas = sde.brownian(fine, n_paths=50_000)
exact = np.exp(1.5 - 1 / 2 + betas[-1])  # for μ = 1.5 and σ = 1


def error(method, n):
    coarse, noise = fine[:: 128 // n], np.diff(betas[:: 128 // n], axis=0)
    ends = sde.simulate(lambda t, x: 1.5 * x, lambda t, x: x, 1, coarse, 50_000, method=method, noise=noise)[
        -1
    ]
    return ends - exact


errors = {method: np.array([error(method, n) for n in counts]) for method in ("euler", "milstein")}
strong = {method: abs(e).mean(axis=1) for method, e in errors.items()}
weak = {method: abs(e.mean(axis=1)) for method, e in errors.items()}

# %% [markdown] tags=["slide"]
# ### The orders, measured

# %% tags=["more"]
# Figure: errors against the step, on logarithmic axes
alt = (
    "Strong errors fall with slope one half for Euler and one for Milstein. Both weak errors have slope one."
)
fig, axes = figure(alt, ncols=2, sharey=True)
for ax, title, measured in zip(axes, ("Strong: each path", "Weak: the mean"), (strong, weak)):
    for method, name, style in (("euler", "Euler-Maruyama", "o-"), ("milstein", "Milstein", "s:")):
        slope = np.polyfit(np.log(1 / counts), np.log(measured[method]), 1)[0]
        colour = PURPLE if method == "euler" else GREEN
        ax.loglog(1 / counts, measured[method], style, color=colour, label=f"{name}, slope {slope:.2f}")
    ax.set(title=title, xlabel=r"step $\Delta t$")
    ax.set_xticks(1 / counts, [f"1/{n}" for n in counts])
    ax.set_xticks([], minor=True)
    ax.legend(loc="lower right")
axes[0].set(ylabel="error at $T = 1$", ylim=(0.02, 0.8))
axes[0].set_yticks([0.02, 0.05, 0.1, 0.2, 0.5], ["0.02", "0.05", "0.1", "0.2", "0.5"])
axes[0].set_yticks([], minor=True)
fig

# %% [markdown]
# Euler's method had order 1 for an ODE. Here its strong order is only $\frac12$: ten times the accuracy costs a
# hundred times the steps. The term that it leaves out has size $\Delta t$ and a random sign, and $n$ of those add
# up to $\sqrt n\,\Delta t \propto \sqrt{\Delta t}$. Milstein restores order 1.
#
# That term has mean zero, so it does little for averages, and both methods have weak order 1. If $L$ is
# constant, they are the same method. Beware of borrowing a higher-order step from lesson 09. It looks at $L$
# inside the step, and so converges, without a warning, to the Stratonovich solution.
#
# ## All the paths at once
#
# Where did the black curve beside the histograms come from? Let $p(x, t)$ be the density of $x(t)$, and let
# $g(x)$ be any smooth function that vanishes far away. Average Itô's formula. The $d\beta$ term drops out:
#
# $$\int g\,\frac{\partial p}{\partial t}\,dx = \frac{d}{dt}\,\mathbb E\,g(x(t)) = \int \big(f g' + \tfrac12 L^2 g''\big)\,p\,dx .$$
#
# Integrate by parts, once for $g'$ and twice for $g''$, until $g$ stands alone. Since $g$ was arbitrary, what
# multiplies it must be the same on both sides.

# %% [markdown] tags=["slide"]
# ### The Fokker-Planck equation
#
# $${\color{#0072B2}\frac{\partial p}{\partial t} = -\frac{\partial}{\partial x}\big(f\,p\big) + \frac12 \frac{\partial^2}{\partial x^2}\big(L^2 p\big)}$$
#
# The drift carries the density along, and the noise spreads it. If $L = \sigma$ and $f = -U'(x)$ points downhill
# in a landscape $U$, the two balance at
#
# $$p(x) \propto \exp\!\big(-2U(x)/\sigma^2\big).$$

# %% [markdown]
# The equation's right side is minus the slope of a flow of probability, $f p - \frac12 \sigma^2\,\partial p/\partial x$. Put in that $p$, and
# the flow is zero everywhere. Our ball has
# $U = (x^2 - 1)^2/2$. Let us start it in the left valley, and solve the equation on a grid of $x$.

# %%
t, places = np.linspace(0, 40, 41), np.linspace(-2.2, 2.2, 441)
p = fokker_planck.density(double_well, lambda t, x: 0.8, -1.0, t, places)
leaking = sde.simulate(double_well, lambda t, x: 0.8, -1.0, t, n_paths=4000, substeps=100)
balance = np.exp(-((places**2 - 1) ** 2) / 0.8**2)
balance /= np.trapezoid(balance, places)

# %% [markdown] tags=["slide"]
# ### Probability leaks over the ridge

# %% tags=["more"]
# Figure: sampled paths and the equation, at three times
alt = "The density starts in the left valley, and leaks into the right until both are equally full."
fig, axes = figure(alt, ncols=3, size=(9, 3), sharey=True)
for ax, moment in zip(axes, (1, 8, 40)):
    ax.hist(
        leaking[moment], np.linspace(-2, 2, 41), density=True, color=GREY, alpha=0.35, label="4,000 paths"
    )
    ax.plot(places, balance, **TRUTH | {"linewidth": 0.9}, label="the balance")
    ax.plot(places, p[moment], **PREDICTION, label="Fokker-Planck")
    ax.set(title=f"$t = {moment}$", xlabel="position $x$", xlim=(-2, 2))
axes[0].set(ylabel="density")
axes[2].legend(loc="upper right")
fig

# %% [markdown]
# That answers our opening question. No ball stays for good, and in the long run each spends half its time in
# either valley. The density obeys a deterministic, *linear* equation, but a grid is affordable only in a few
# dimensions. Lessons 12 and 13 will follow just a mean and a covariance.
#
# The course's one idea is here too. The density runs <span style="color:#0072B2">**forwards**</span>. Now charge a cost
# for the final position, and let $g(t, x)$ be its expected value for a ball that is at $x$ at time $t$. Today's forecast is
# the average of the forecasts that we might make a moment later, since both average the same final cost. So along a path
# $dg$ has mean zero, wherever the ball is. Its $d\beta$ term has mean zero anyway, so the bracket in Itô's formula must vanish:
#
# $${\color{#D55E00}-\frac{\partial g}{\partial t} = f\,\frac{\partial g}{\partial x} + \frac12 L^2\,\frac{\partial^2 g}{\partial x^2}} .$$
#
# We know $g$ at the end, so this runs <span style="color:#D55E00">**backwards**</span>: what the future says about the present.
#
# ### A word on diffusion models
#
# Run $dx = -x\,dt + \sqrt2\,d\beta$ from any data, and it dissolves them into $\mathcal N(0, 1)$. Remarkably, the
# film played in reverse is an SDE too (Anderson, 1982). It has the same $L$, and the drift
# $-f + L^2\,\partial \log p/\partial x$. A diffusion model learns the slope of $\log p$, called the **score**, with a network.
# If the data are two narrow Gaussians, $p$ stays a pair of Gaussians and we can write the score down.


# %%
def bells(t):  # the two Gaussians, which start at ±2 with variance 0.04
    return 2 * np.exp(-t), 1 - 0.96 * np.exp(-2 * t)


def score(t, x):
    centre, variance = bells(t)
    return (centre * np.tanh(centre * x / variance) - x) / variance


def run(drift, starts, seed):
    return sde.simulate(drift, lambda t, x: np.sqrt(2), starts, clock, len(starts), seed, x0_per_path=True)


clock, rng = np.linspace(0, 3, 601), np.random.default_rng(0)
dissolving = run(lambda t, x: -x, rng.normal(np.tile([-2, 2], 6), 0.2), seed=1)
forming = run(lambda s, x: x + 2 * score(3 - s, x), rng.normal(size=12), seed=2)  # at time t = 3 - s

# %% [markdown] tags=["slide"]
# ### A diffusion model: data into noise, and fresh noise into data

# %% tags=["more"]
# Figure: a diffusion model whose score is known
alt = (
    "Left, paths from two clusters merge into one cloud. Right, paths from a cloud gather into two clusters."
)
fig, (left, right) = figure(alt, ncols=2, size=(9, 3), sharey=True)
(centre, variance), grid = bells(clock), np.linspace(-3.6, 3.6, 200)[:, None]
shade = sum(np.exp(-((grid - side * centre) ** 2) / (2 * variance)) for side in (-1, 1)) / np.sqrt(variance)
for ax, times, film, colour in ((left, clock, dissolving, FORWARD), (right, 3 - clock, forming, BACKWARD)):
    ax.imshow(np.sqrt(shade), extent=(0, 3, -3.6, 3.6), aspect="auto", cmap="Greys", vmin=0, vmax=4)
    ax.plot(times, film, color=colour, linewidth=0.6, alpha=0.8)
    ax.plot(
        np.zeros(12),
        film[times.argmin()],
        "o",
        color=colour,
        markeredgecolor="white",
        clip_on=False,
        zorder=3,
    )
left.set(title="Forwards", xlabel="time $t$", ylabel="$x$", xlim=(0, 3), ylim=(-3.6, 3.6))
right.set(title="Backwards, steered by the score", xlabel="time $t$, reversed", xlim=(3, 0))
fig

# %% [markdown]
# The grey shade is $p$. The paths on the right never saw those on the left, yet they land in the same two clusters. Give $x$ a million
# entries, and this is how such a model draws a picture.
#
# ## Is a real price Brownian?
#
# If the price of the euro in dollars is a geometric Brownian motion, its logarithm makes two promises. The
# squared increments add up to the straight line $\sigma^2 t$, on any fine grid. And the increments are Gaussian.

# %%
log_price = np.log(data.exchange_rates()["USD"])
daily = log_price.diff().dropna()
years = (log_price.index[-1] - log_price.index[0]).days / 365.25
volatility = np.sqrt((daily**2).sum() / years)
largest = abs(daily).max() / daily.std()
print(f"σ = {volatility:.3f} per √year. The largest daily move is {largest:.1f} standard deviations.")

# %% [markdown] tags=["slide"]
# ### The euro keeps one promise, roughly

# %% tags=["more"]
# Figure: quadratic variation, and the daily increments
alt = "Sums of squared daily, weekly and monthly changes nearly agree. The daily changes have heavy tails."
fig, (left, right) = figure(alt, ncols=2, width_ratios=(3, 2))
for days, name, colour in ((1, "daily", BLUE), (5, "weekly", GREEN), (21, "monthly", ORANGE)):
    left.plot((log_price.iloc[::days].diff() ** 2).cumsum(), color=colour, linewidth=1.4, label=name)
left.plot(log_price.index[[0, -1]], [0, volatility**2 * years], "--", color=GREY, label=r"$\sigma^2 t$")
left.set(xlabel="year", ylabel="sum of squared increments")
left.legend()
z = np.linspace(-8.5, 8.5, 69)
right.hist(daily / daily.std(), z, density=True, log=True, color=GREY, alpha=0.5)
right.plot(z, np.exp(-z * z / 2) / np.sqrt(2 * np.pi), **PREDICTION, label="Gaussian")
right.set(xlabel="daily move, in standard deviations", ylabel="density", ylim=(2e-4, 2))
right.legend(loc="upper right")
fig

# %% [markdown]
# Daily, weekly and monthly squares add up to much the same total. A month has 21 trading days, so for a smooth curve
# the monthly sum would be 21 times the daily one. The square-root law is real.
#
# But the line bends, most sharply in 2008, and the tails are
# far too heavy. A better model would let $\sigma$ wander, as a hidden state.
#
# ## Where it breaks
#
# The true ball never escapes, since the walls get steeper the higher it climbs. But a long step from high on one
# wall overshoots to higher on the other, and with enough paths some kick will send one there.

# %%
t = np.linspace(0, 20, 101)
for substeps in (1, 10):
    try:
        balls = sde.simulate(double_well, lambda t, x: 1.0, 0.0, t, n_paths=1000, substeps=substeps)
        print(f"Δt = {0.2 / substeps}: no path goes beyond {abs(balls).max():.1f}.")
    except Diverged as blow_up:
        print(f"Δt = {0.2 / substeps}: {blow_up}")

# %% [markdown] tags=["slide"]
# ### A long step, and one unlucky path
#
# With $\Delta t = 0.2$, a kick high up one wall makes the solver overshoot to the other.

# %% tags=["more"]
# Figure: the first of 1,000 paths to run away, with steps of 0.2
t = np.linspace(0, 20, 101)
with np.errstate(all="ignore"):
    balls = euler_maruyama(double_well, lambda t, x: 1.0, 0.0, t, np.diff(sde.brownian(t, 1000), axis=0))
last, unlucky = np.argwhere(abs(balls) > 10)[0]
fig, ax = figure("One path is kicked high up a wall, and then zigzags ever wider.", size=(9, 3))
ax.plot(t, balls[:, :30], color=GREY, linewidth=0.6, alpha=0.5)
ax.plot(t[: last + 1], balls[: last + 1, unlucky], "o-", color=PURPLE, markersize=5)
ax.set(
    xlabel="time $t$", ylabel="position $x$", xlim=(0, t[last] + 0.6), ylim=(-6, 6), yticks=range(-6, 7, 2)
)
fig

# %% [markdown]
# The orders that we measured assume slopes that are bounded, and a cubic's is not. A shorter step makes the
# accident very rare, though never impossible. Without `substeps`, the library shortens any step over which the
# drift changes much. In a loop of your own, halve the step, and see whether your answer moves.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - Brownian increments are independent and of size $\sqrt{\Delta t}$. So $(d\beta)^2 = dt$.
# - A stochastic integral depends on the evaluation point. Itô's left end gives it mean zero.
# - The chain rule gains $\frac12 L^2\,\partial^2 g/\partial x^2\,dt$.
# - Euler-Maruyama has strong order $\frac12$ and Milstein 1. Both have weak order 1.
# - The paths are random. Their density, by Fokker-Planck, is not.

# %% [markdown]
# Lesson 12 studies the one family of SDEs that needs neither small steps nor a grid. First, work the
# [exercises](../exercises/11_brownian_motion.ipynb), where you will find out what a path did between its samples.
#
# ## References
#
# - S. Särkkä and A. Solin (2019). *Applied Stochastic Differential Equations*. Cambridge University Press.
# - D. J. Higham (2001). An algorithmic introduction to numerical simulation of stochastic differential
#   equations. *SIAM Review* 43. The best next thing to read.
# - P. E. Kloeden and E. Platen (1992). *Numerical Solution of Stochastic Differential Equations*. Springer.
# - B. D. O. Anderson (1982). Reverse-time diffusion equation models. *Stochastic Processes and their
#   Applications* 12.
# - Y. Song and others (2021). Score-based generative modeling through stochastic differential equations. *ICLR*.
# - Source of the data: European Central Bank. We take logarithms of its reference rates.
