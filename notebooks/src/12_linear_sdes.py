# %% [markdown] tags=["slide"]
# # 12. Linear SDEs are Gaussian processes
#
# Thirty noisy readings, at uneven times. **What happened in the gap, and how sure can we be?**

# %%
import timeit

import numpy as np
import sympy as sp
from scipy.linalg import expm

from course_lib import data
from course_lib.explore import linear_sdes as explore
from course_lib.models import gaussian_process, kalman, linear_sde, sde
from course_lib.numerics.results import quietly
from course_lib.plots import (
    BACKWARD,
    BLUE,
    FORWARD,
    GREEN,
    GREY,
    OBSERVED,
    ORANGE,
    PURPLE,
    TRUTH,
    band,
    figure,
)
from course_lib.plots.fits import check_fit

t_seen, y = explore.readings()

# %% tags=["more"]
# Figure: readings with a gap
fig, ax = figure("Thirty readings of a wavy curve, with none between times 4 and 6.5.", size=(9, 2.8))
ax.plot(t_seen, y, **OBSERVED | {"markersize": 5})
ax.axvspan(4, 6.5, color=GREY, alpha=0.1, linewidth=0)
ax.text(5.25, 0, "?", fontsize=30, color=GREY, ha="center", va="center")
ax.set(xlabel="time $t$", ylabel="reading $y$", ylim=(-2, 2))
fig

# %% [markdown]
# A statistician would say how strongly the values at any two times are correlated, and condition one big
# Gaussian on the readings. An engineer would write down an equation of motion with noise, and run a Kalman
# smoother. The first takes $O(N^3)$ time for $N$ readings, and the second $O(N)$. We shall see that they
# compute the very same thing. After this lesson you can
#
# - find the mean and covariance of a linear SDE, at one time and between two;
# - cross a gap of any length in one exact step, and so filter, smooth and fit at uneven times;
# - turn a Matérn covariance function into a Kalman filter;
# - fit a nonlinear SDE by a filter's likelihood, and check the fit.

# %% [markdown] tags=["slide"]
# ## One variable first
#
# The Ornstein-Uhlenbeck process is $dx = (-g x + u)\,dt + \sigma\,d\beta$. One Euler step is
#
# $$x_{k+1} = (1 - g\,\Delta t)\,x_k + u\,\Delta t + \sigma\,\Delta\beta_k .$$
#
# A Gaussian, scaled, plus an independent Gaussian: still Gaussian. So we need only its mean $m$ and variance $P$.

# %% [markdown]
# Here $g > 0$ is the strength of the pull, and $u$ is a steady push. The step is lesson 07's prediction: the mean
# is multiplied by $1 - g\,\Delta t$, and the variance by its square, before the kick adds $\sigma^2 \Delta t$.
# Let SymPy shrink the step.

# %% [markdown] tags=["slide"]
# ### From a step to two ODEs

# %% tags=["more"]
m, P, g, u, sigma, dt = sp.symbols("m P g u sigma dt")
m_next = (1 - g * dt) * m + u * dt
P_next = (1 - g * dt) ** 2 * P + sigma**2 * dt

rates = [sp.limit((after - before) / dt, dt, 0) for before, after in ((m, m_next), (P, P_next))]
sp.Eq(sp.Matrix(sp.symbols(r"\dot{m} \dot{P}")), sp.Matrix(rates))

# %% [markdown]
# A dot means $d/dt$. The mean ignores the noise, and relaxes to $u/g$ at the rate $g$. The variance is fed by
# the noise and drained by the pull, so it relaxes to $\sigma^2/2g$, at twice that rate. Once both have
# arrived, the process is **stationary**. The paths go on moving, but their distribution stands still.

# %% [markdown] tags=["slide"]
# ### Two numbers describe all the paths

# %% tags=["more"]
# Figure: sampled paths, and the solution of the two ODEs
grid = np.linspace(0, 5, 501)
paths = sde.simulate(lambda t, x: -x + 1, lambda t, x: 0.7, 4.0, grid, n_paths=4000)
moments = sde.moments(G=1, u=1, L=0.7, m0=4, P0=0, t=grid)
fig, ax = figure(
    "Paths fall from 4 to a band around 1, and mostly stay within two predicted standard deviations."
)
ax.plot(grid, paths[:, :20], color=GREY, linewidth=0.5, alpha=0.7)
band(ax, grid, moments.mean[:, 0], moments.std[:, 0], label=r"$m$, in a band of $\pm 2\sqrt{P}$")
ax.set(xlabel="time $t$", ylabel="$x(t)$", xlim=(0, 5), title=r"$g = 1,\ u = 1,\ \sigma = 0.7$")
ax.legend()
fig

# %% [markdown]
# These are twenty of 4,000 sampled paths. The band opens quickly, and then keeps its width. In lesson 11 we needed a whole grid to follow a density.
# Here two numbers do it exactly.
#
# ## Many variables
#
# Now let $x$ be a vector, $G$ and $L$ matrices and $u$ a vector. All three may change with time, but not with
# $x$. The noise scale $L$ gives the diffusion matrix $D = L L^\top$. The Euler step multiplies the state by $I - G\,\Delta t$, so the covariance becomes
#
# $$(I - G\,\Delta t)\,P\,(I - G\,\Delta t)^\top + D\,\Delta t = P + (-G P - P G^\top + D)\,\Delta t + O(\Delta t^2).$$

# %% [markdown] tags=["slide"]
# ### The moment equations
#
# If $dx = \big(-G(t)\,x + u(t)\big)\,dt + L(t)\,d\beta$ and $x(0)$ is Gaussian, then $x(t) \sim \mathcal N(m, P)$ with
#
# $${\color{#0072B2}\frac{dm}{dt} = -G m + u, \qquad \frac{dP}{dt} = -G P - P G^\top + D.}$$
#
# $P$ is a covariance, not a standard deviation. The two terms in $G$ are each other's transposes, which keeps it symmetric.

# %% [markdown]
# The library's `sde.moments` solves these, for constants or for functions of time. It drew the band above.

# %% [markdown] tags=["slide"]
# ### A noisy spring
#
# Take a mass on a spring, with position $x_1$, velocity $x_2$ and friction $\gamma$. Random forces kick the velocity alone:
#
# $$dx_1 = x_2\,dt, \quad dx_2 = (-x_1 - \gamma x_2)\,dt + \sigma\,d\beta, \qquad
# G = \begin{pmatrix} 0 & -1 \\ 1 & \gamma \end{pmatrix}, \quad L = \begin{pmatrix} 0 \\ \sigma \end{pmatrix}.$$

# %% [markdown] tags=["slide"]
# ### Question: noise on the velocity alone
#
# **Predict, then slide.** Raise $\sigma$ from 0.1 to 0.8, and run the time on to 12. What happens to the position?
#
# - [ ] Nothing, since no noise touches it.
#   It adds up the velocity, and inherits its doubt.
# - [ ] Its mean dies away sooner.
#   In a linear SDE the equation for $m$ holds no $\sigma$.
# - [x] It spreads more, about the same mean.
#   $D$ feeds the velocity's variance, and $G$ passes it on.

# %% [markdown] tags=["slide"]
# ### A cloud that stays Gaussian

# %% tags=["more"]
explore.cloud()

# %% [markdown]
# The cloud first stretches along the velocity, and the flow then turns that spread into position. The position's
# paths are smooth, because the noise reaches them only through an integral. Remember that: it is how we will
# build smooth processes. The mean never feels $\sigma$. With friction the ellipse settles, where
# $G P + P G^\top = D$. With friction 0 nothing drains it, and it grows for ever.
#
# ## Between two times
#
# From here on $G$, $u$ and $L$ are constant. Without noise or push, $dx/dt = -G x$ has the solution
# $e^{-Gt} x(0)$, where the **matrix exponential** is the series $I - G t + G^2 t^2/2 - \cdots$. The equation is
# linear, so effects add: the state at an earlier time $s$ decays in this way, and so does each push and kick
# from the moment $r$ at which it arrives.

# %% [markdown] tags=["slide"]
# ### The solution, and the covariance between two times
#
# $$x(t) = e^{-G(t-s)}\,x(s) + \int_{s}^t e^{-G(t-r)}\,u\,dr + \int_{s}^t e^{-G(t-r)} L\,d\beta(r)$$
#
# The kicks after $s$ are independent of $x(s)$. So for $t \ge s$,
#
# $$k(t, s) = \operatorname{Cov}\big(x(t), x(s)\big) = e^{-G(t-s)}\,P(s).$$

# %% [markdown]
# For $t < s$, swap the times and transpose.
#
# There is more in the first line. Every $x(t)$ is a linear function of
# the same Gaussian ingredients, $x(0)$ and the kicks. So the values at any set of times are *jointly* Gaussian.
# That is the definition of a **Gaussian process**, and $k$ is its **covariance function**, or kernel.
# Let us hold the formula against the 4,000 paths that we sampled above.

# %% [markdown] tags=["slide"]
# ### How long is a kick remembered?

# %% tags=["more"]
# Figure: the covariance function, by formula and from the samples
earlier = np.minimum.outer(range(len(grid)), range(len(grid)))
Sigma = np.exp(-abs(grid[:, None] - grid)) * moments.covs[earlier, 0, 0]
alt = "The covariance is a ridge along the diagonal. Three slices through it match the sampled covariances."
fig, (left, right) = figure(alt, ncols=2, width_ratios=(2, 3))
fig.colorbar(left.imshow(Sigma, origin="lower", extent=(0, 5, 0, 5), cmap="Blues"))
left.set(xlabel="time $t$", ylabel="time $s$", title="$k(t, s)$")
centred = paths - paths.mean(axis=1, keepdims=True)
for row, colour in ((30, ORANGE), (150, GREEN), (350, PURPLE)):
    left.axhline(grid[row], color=colour, linewidth=1.2)
    right.plot(grid, Sigma[row], color=colour, label=f"$s = {grid[row]:g}$")
    right.plot(grid[::10], (centred[::10] * centred[row]).mean(axis=1), **OBSERVED)
right.set(xlabel="time $t$", ylabel="$k(t, s)$", ylim=(-0.01, 0.31), title="Lines: formula. Dots: samples")
right.legend(ncols=3, loc="upper left")
fig

# %% [markdown]
# Each slice peaks at $t = s$, where it is the variance, and dies away on both sides. The first is low because
# the paths have only just parted. Once the process is stationary only the gap matters, and
# $k = \frac{\sigma^2}{2g}\,e^{-g \lvert t - s \rvert}$.
#
# Now read the solution again, with $t - s = \Delta t$. It says that the next state is a matrix times this one,
# plus a constant, plus Gaussian noise. Lesson 11's rule for the variance of an Itô integral gives the noise's
# covariance: add up the kicks' $D\,dr$, each decayed for the time that is left. We have met this model before.

# %% [markdown] tags=["slide"]
# ## One exact step, of any length
#
# $$x(t + \Delta t) = A\,x(t) + c + \varepsilon, \qquad \varepsilon \sim \mathcal N(0, Q)$$
#
# $$A = e^{-G\Delta t}, \qquad c = \int_0^{\Delta t} e^{-Gr} u\,dr, \qquad Q = \int_0^{\Delta t} e^{-Gr} D\,e^{-G^\top r}\,dr$$
#
# For one variable, $A = e^{-g\Delta t}$ and $Q = \sigma^2 (1 - A^2)/2g$: an AR(1) process.

# %% [markdown] tags=["slide"]
# ### Question: a very long gap
#
# For the Ornstein-Uhlenbeck process, we double a gap that is already far longer than $1/g$. What happens to $Q$?
#
# - [ ] It doubles, as variances add.
#   That is $Q = D\,\Delta t$, which holds only while no kick has had time to decay.
# - [x] It hardly changes.
#   Only the recent kicks survive. $Q$ has reached the stationary variance $\sigma^2/2g$.
# - [ ] It falls to zero, as $A$ does.
#   The old state is forgotten, but new kicks keep coming.

# %% [markdown]
# For a short step $A$, $c$ and $Q$ are Euler's $I - G\,\Delta t$, $u\,\Delta t$ and $D\,\Delta t$. To compute them for a long
# one, notice that two equal steps make a step with matrix $A^2$ and noise $A Q A^\top + Q$. So we can start from
# a tiny Euler step, and double it until it is long enough. We leave out $c$, which doubles to $A c + c$.

# %% [markdown] tags=["slide"]
# ### A million Euler steps in twenty doublings


# %% tags=["more"]
def discretise(G, L, dt, doublings=20):
    tiny = dt / 2**doublings
    A, Q = np.eye(len(G)) - G * tiny, L @ L.T * tiny
    for _ in range(doublings):
        A, Q = A @ A, A @ Q @ A.T + Q
    return A, Q


G, L = np.array([[0, -1], [1, 0.5]]), np.array([[0], [0.7]])  # the spring
A, Q = discretise(G, L, dt=2.0)
print(f"A differs from the matrix exponential by {abs(A - expm(-2 * G)).max():.0e}.")
print(f"Q differs from the library's by {abs(Q - sde.discretise(G, 0, L, 2.0).Q).max():.0e}.")

# %% [markdown]
# The library's `sde.discretise` doubles in the same way. It starts from a Taylor series in place of Euler's
# step, which makes it exact to rounding error, and it handles many gaps at once.

# %% [markdown] tags=["slide"]
# ## Readings at uneven times
#
# The state moves continuously, and we read it at times $t_1 \le \dots \le t_N$:
#
# $$y_n = B\,x(t_n) + \mathcal N(0, R).$$
#
# This **continuous-discrete** model is lesson 07's, with a new $A$ and $Q$ for each gap. A time that we only
# want to ask about is a reading that is missing.

# %% [markdown]
# So there is no new filter to write. We merge the readings with the times that we want to draw, discretise each
# gap, and call lesson 07. (This short form takes $u = 0$, and starts from $m_0, P_0$ at the earliest time.)
#
# We try it with an Ornstein-Uhlenbeck process that is stationary from the start. For now we guess $g = 0.5$ and $\sigma = 1$,
# and noise of standard deviation 0.2 in the readings.

# %% [markdown] tags=["slide"]
# ### The whole algorithm


# %% tags=["more"]
def continuous_discrete(run, model, t, y, at):
    times, values = np.append(t, at), np.append(y, np.full(len(at), np.nan))
    order = np.argsort(times, kind="stable")
    A, _, Q = sde.discretise(model.G, 0, model.L, np.diff(times[order]))
    beliefs = run(kalman.Model(A, model.B, Q, model.R, model.m0, model.P0), values[order])
    asked = np.argsort(order)[len(t) :]  # where each time of `at` went
    return beliefs.means[asked, 0], beliefs.covs[asked, 0, 0]


at = np.linspace(-0.5, 11, 600)
ou = linear_sde.stationary(G=0.5, u=0, L=1.0, B=1, R=0.04)
filtered = continuous_discrete(kalman.filter, ou, t_seen, y, at)
smoothed = continuous_discrete(kalman.smooth, ou, t_seen, y, at)

# %% [markdown] tags=["slide"]
# ### The past alone, and the past with the future

# %% tags=["more"]
# Figure: the filter and the smoother
alt = "The filter jumps at each reading and fans out in the gap. The smoother bridges the gap from both ends."
fig, axes = figure(alt, nrows=2, size=(9, 3.8), sharex=True, sharey=True)
rows = (filtered, "filtered", FORWARD), (smoothed, "smoothed", BACKWARD)
for ax, ((mean, variance), name, colour) in zip(axes, rows):
    band(ax, at, mean, np.sqrt(variance), color=colour)
    ax.plot(t_seen, y, **OBSERVED)
    ax.set(ylabel=f"{name} $x(t)$", xlim=at[[0, -1]])
axes[1].set(xlabel="time $t$")
fig

# %% [markdown]
# <span style="color:#0072B2">**Forwards**</span>, the filter follows the moment equations between readings: its
# mean sags towards zero and its band opens. At each reading it jumps. The first reading after the gap takes it
# by surprise. <span style="color:#D55E00">**Backwards**</span>, the smoother carries that surprise into the gap,
# through $A^\top$ as ever, so that the mean starts to climb in good time. Once more the backward pass tells us
# what the future says about the present. The library has both, as `sde.filter` and `sde.smooth`.

# %% [markdown] tags=["slide"]
# ## The statistician's route
#
# Forget the state, and keep only the kernel $k$ of the one entry that we read.
#
# Let $\Sigma$ be the $N \times N$ matrix of $k(t_i, t_j)$, and $k_*$ the vector of
# covariances between the readings and the time $t_*$ that we ask about.
#
# Everything is jointly Gaussian with
# mean zero, so we condition, just as in the Kalman update but with all the readings at once.

# %% [markdown] tags=["slide"]
# ### Gaussian-process regression
#
# $$m(t_*) = k_*^\top (\Sigma + R I)^{-1} y, \qquad P(t_*) = k(t_*, t_*) - k_*^\top (\Sigma + R I)^{-1} k_*$$


# %% tags=["more"]
def regress(k, t, y, R, at):
    cross = k(t[:, None], at)
    weights = np.linalg.solve(k(t[:, None], t) + R * np.eye(len(t)), cross)
    return y @ weights, k(at, at) - (cross * weights).sum(axis=0)


dense = regress(lambda t1, t2: np.exp(-0.5 * abs(t1 - t2)), t_seen, y, 0.04, at)
print(f"The two routes differ by at most {abs(np.subtract(dense, smoothed)).max():.0e}.")

# %% [markdown]
# With $g = 0.5$ and $\sigma = 1$ the kernel is $e^{-0.5 \lvert t - s \rvert}$, and the two routes agree to rounding
# error. They must, since they condition the same Gaussian on the same data. The smoother is faster because it
# knows something that the dense solve does not: given the present state, the past says nothing more about the future.
#
# ## Paths with a derivative
#
# Our readings look smoother than an Ornstein-Uhlenbeck path. The spring showed us the remedy: let the noise
# drive a derivative. Take a spring with stiffness $a^2$ and friction $2a$, which is just enough to stop it from
# swinging. Its stationary covariance solves $G P + P G^\top = D$, and then $e^{-G\Delta} P$ holds the covariances
# at a lag $\Delta = \lvert t - s \rvert$. We want the top left entry, which belongs to the position.

# %% [markdown] tags=["slide"]
# ### The kernel of a spring that does not swing

# %% tags=["more"]
a, std, lag, p11, p12, p22 = sp.symbols("a sigma_x Delta p11 p12 p22", real=True)
G = sp.Matrix([[0, -1], [a**2, 2 * a]])
D = sp.diag(0, 4 * a**3 * std**2)  # chosen to give the position this standard deviation
P = sp.Matrix([[p11, p12], [p12, p22]])
P = P.subs(sp.solve(G * P + P * G.T - D, [p11, p12, p22]))

sp.factor(((-G * lag).exp() * P)[0, 0])

# %% [markdown] tags=["more"]
# With $a = \sqrt3/\ell$, this is the **Matérn 3/2** kernel at the lag $\Delta$, for a length scale $\ell$.

# %% [markdown]
# The Matérn family is the workhorse of Gaussian-process regression. Its smoothness $\nu = \frac12, \frac32, \frac52$
# needs a state of 1, 2 or 3 entries: the process and its $\nu - \frac12$ derivatives. Matérn 1/2 is
# Ornstein-Uhlenbeck. We read only the first entry, so $B = (1, 0, \dots)$, and `sde.matern` builds the model.

# %% [markdown] tags=["slide"]
# ### Each extra state buys one derivative

# %% tags=["more"]
# Figure: samples of three Matérn processes
t = np.linspace(0, 6, 601)
fig, axes = figure(
    "Matérn samples are rough for one state, and smoother for two and three.", 1, 3, (9, 2.8), sharey=True
)
for ax, nu in zip(axes, (0.5, 1.5, 2.5)):
    model = sde.matern(nu, length=1.0)
    A, _, Q = sde.discretise(model.G, 0, model.L, t[1])
    for seed, colour in enumerate((BLUE, ORANGE, GREEN)):
        drawn = kalman.simulate(kalman.Model(A, model.B, Q, 0, model.m0, model.P0), len(t), seed)
        ax.plot(t, drawn.states[:, 0], color=colour, linewidth=1.1)
    ax.set(title=rf"$\nu = {2 * nu:.0f}/2$, $\ell = 1$", xlabel="time $t$")
axes[0].set(ylabel="$x(t)$")
fig

# %% [markdown]
# The explorer computes the posterior by both routes, and draws one on top of the other.

# %% [markdown] tags=["slide"]
# ### Question: can the routes disagree?
#
# **Predict, then slide.** Try lengths from 0.1 to 9, with little noise and with much. When do the two posteriors differ?
#
# - [ ] At long lengths, since the smoother links only neighbouring times.
#   The state carries everything that far readings say, from neighbour to neighbour.
# - [ ] In the gap, where the smoother takes long steps.
#   Its steps are exact at any length.
# - [x] Never.
#   Both condition the same Gaussian on the same readings.

# %% [markdown] tags=["slide"]
# ### One posterior, by two routes

# %% tags=["more"]
explore.two_routes()

# %% [markdown]
# Nothing pulls them apart: means, bands and likelihoods all agree. With a short length scale the readings say
# nothing about the gap, and the mean falls back to their average. With $\nu = 1/2$, a long one and little noise, you are joining
# the dots with straight lines. (For your own data, call `explore.two_routes(t, y)`.)
#
# So what happened in the gap depends on what you assume, and $\log p(y)$ tells you which assumptions the data prefer. Let it
# choose $\nu$ and $\ell$. Then we uncover the curve that the readings came from.

# %%
choices = [(nu, length) for nu in (0.5, 1.5, 2.5) for length in np.arange(0.2, 4, 0.1)]
chosen = max(choices, key=lambda choice: sde.filter(sde.matern(*choice, R=0.04), t_seen, y).loglik)
best = sde.smooth(sde.matern(*chosen, R=0.04), t_seen, y, at)

# %% [markdown] tags=["slide"]
# ### What happened in the gap

# %% tags=["more"]
# Figure: the likeliest model's posterior, and the truth
fig, ax = figure("The true curve wiggles in the gap, and stays inside the posterior's band.", size=(9, 3))
nu, length = chosen
band(ax, at, best.mean[:, 0], best.std[:, 0], label=rf"$\nu = {2 * nu:.0f}/2$, $\ell = {length:.1f}$")
ax.plot(at, explore.hidden_curve(at), **TRUTH, label="the truth")
ax.plot(t_seen, y, **OBSERVED)
ax.set(xlabel="time $t$", ylabel="$x(t)$", xlim=at[[0, -1]])
ax.legend(loc="upper left", ncols=2)
fig

# %% [markdown]
# The mean could not know of the wiggle in the gap, but the band left room for it. Now for the cost of the two routes.

# %%
matern, k = sde.matern(1.5, length=1.0, R=0.04), gaussian_process.matern_kernel(1.5, length=1.0)
times = np.random.default_rng(0).exponential(0.1, 100_000).cumsum()


def seconds(route, sizes):
    return {N: min(timeit.repeat(lambda N=N: route(times[:N]), number=1, repeat=2)) for N in sizes}


by_smoother = seconds(lambda t: sde.smooth(matern, t, np.sin(t)), (100, 1000, 10_000, 100_000))
by_solve = seconds(lambda t: regress(k, t, np.sin(t), 0.04, t), (100, 250, 600, 1500))

# %% [markdown] tags=["slide"]
# ### The same answer, at a different price

# %% tags=["more"]
# Figure: time against the number of readings, on this computer
fig, ax = figure(
    "The time of dense regression climbs far more steeply than that of the smoother.", size=(9, 3)
)
ax.loglog(list(by_solve), list(by_solve.values()), "o-", color=PURPLE, label="dense regression, $O(N^3)$")
ax.loglog(list(by_smoother), list(by_smoother.values()), "s-", color=GREEN, label="smoother, $O(N)$")
ax.set(xlabel="number of readings $N$", ylabel="seconds")
ax.legend(loc="lower right")
fig

# %% [markdown]
# For a hundred readings it hardly matters. For a hundred thousand, $\Sigma$ alone would fill 80 GB, while the smoother
# is done in a moment. The trick has limits. It needs an input with an order, such as time, and a kernel that comes
# from a finite state. The infinitely smooth kernel $e^{-\Delta^2/2\ell^2}$ does not, and can only be approximated.
#
# ## Do interest rates return to a mean?
#
# Vasicek (1977) modelled the short-term interest rate as $dx = g\,(\mu - x)\,dt + \sigma\,d\beta$, so that
# $u = g\mu$. We have fifty years of the US Treasury bill rate, a value each quarter, and we treat them as free of
# noise. The exact step then gives the likelihood at once, as a product of lesson 01's conditionals. With even
# gaps, maximising it is just the regression of each value on the last. That gives $A$, $c$ and $Q$, and we solve the exact
# step's formulas backwards:
#
# $$g = -\frac{\log A}{\Delta t}, \qquad \mu = \frac{c}{1 - A}, \qquad \sigma^2 = \frac{2 g\, Q}{1 - A^2} .$$

# %% [markdown] tags=["slide"]
# ### Treasury bills: an AR(1) regression, translated into continuous time

# %% tags=["more"]
rate = data.us_macro()["tbill_rate"].to_numpy()
years = 1959 + 0.25 * np.arange(len(rate))
A, c = np.polyfit(rate[:-1], rate[1:], 1)
shocks = rate[1:] - A * rate[:-1] - c

g = -np.log(A) / 0.25
mu, sigma = c / (1 - A), np.sqrt(2 * g * shocks.var() / (1 - A**2))
print(f"by hand: g = {g:.4f}, μ = {mu:.4f}, σ = {sigma:.4f}")
with quietly():  # the fit would warn us of what we are about to see for ourselves
    fit = sde.fit_ou(years, rate)
print(f"library: g = {fit.rate:.4f}, μ = {fit.mean:.4f}, σ = {fit.sigma:.4f}, log p = {fit.loglik:.2f}")

# %% [markdown]
# The library's fit also takes uneven gaps. Both condition on the first value. The rate is drawn towards 5.0%, and
# a disturbance halves in $(\log 2)/g = 4.0$ years. Unlike $A$, the parameters $g$ and $\sigma$ do not depend on how
# often we looked, so we can forecast for any date.

# %% [markdown] tags=["slide"]
# ### A forecast, and two reasons to doubt it

# %% tags=["more"]
# Figure: the Treasury bill rate, and the fitted shocks
ahead = years[-1] + np.linspace(0, 15, 100)
future = sde.moments(fit.rate, fit.rate * fit.mean, fit.sigma, rate[-1], 0, ahead)
alt = "The forecast climbs towards five per cent, with a band that dips below zero. The largest shocks cluster near 1980."
fig, (left, right) = figure(alt, ncols=2, width_ratios=(3, 2))
left.plot(years, rate, **TRUTH)
band(left, ahead, future.mean[:, 0], future.std[:, 0], label="forecast")
left.axhline(0, color=GREY, linewidth=0.6)
left.set(xlabel="year", ylabel="Treasury bill rate, %")
left.legend()
right.axhspan(-2, 2, color=BLUE, alpha=0.12, linewidth=0)
right.vlines(years[1:], 0, shocks / shocks.std(), color=GREY, linewidth=1)
right.set(xlabel="year", ylabel="shock, in standard deviations")
fig

# %% [markdown]
# The band reaches well below zero, where this rate never went. And the shocks are not of one size: the largest
# crowd around 1980, when rates were high. Both faults suggest noise that grows with $x$, such as
# $L = \sigma\sqrt x$.
#
# Be wary of $g$, too. On records as long as this one, drawn from the fitted model with $g = 0.17$, the estimate averages
# 0.26, with a standard deviation of 0.12. A slow process seems to return sooner than it does, because its mean is fitted to
# the same record. Only more years would help, not more frequent readings.
#
# ## Where it breaks
#
# Let the drift $f$ be nonlinear, or the reading $y_n = \varphi(x(t_n)) + \mathcal N(0, R)$. Then the state is no
# longer Gaussian. The oldest remedy is to pretend that it is, and replace each function by its tangent at the
# current mean.

# %% [markdown] tags=["slide"]
# ### The extended Kalman filter
#
# Between readings, with $J = \partial f/\partial x$ at $m$ in the place of $-G$:
#
# $$\frac{dm}{dt} = f(m), \qquad \frac{dP}{dt} = J P + P J^\top + D .$$
#
# At a reading, make the usual update with the innovation $y_n - \varphi(m)$, and $B = \partial\varphi/\partial x$ at $m$.

# %% [markdown]
# For a linear model this is exact. We try it on lesson 11's double well, from a start that slightly favours the
# upper valley: once with a good reading every half unit of time, and once with no readings at all.


# %%
def double_well(t, x):
    return 2 * x * (1 - x * x)


clock, rng = np.linspace(0, 10, 501), np.random.default_rng(0)
starts = rng.normal(0.1, 0.5, size=2000)
balls = sde.simulate(double_well, lambda t, x: 0.8, starts, clock, len(starts), x0_per_path=True)
nothing, seen = np.full((2, len(clock)), np.nan)
seen[::25] = rng.normal(balls[::25, 0], 0.2)  # readings of the first ball

tracking = sde.extended_filter(double_well, L=0.8, R=0.04, m0=0.1, P0=0.25, t=clock, y=seen)
guessing = sde.extended_filter(double_well, L=0.8, R=0.04, m0=0.1, P0=0.25, t=clock, y=nothing)
print(f"At the end, {np.mean(balls[-1] < 0):.0%} of the balls are below zero.")
print(f"Without readings the filter says {guessing.mean[-1, 0]:.2f} ± {guessing.std[-1, 0]:.2f}.")

# %% [markdown] tags=["slide"]
# ### Good when led by the hand, and confidently wrong alone

# %% tags=["more"]
# Figure: the extended filter in the double well
alt = "With readings the filter follows one path. Without them it sits in the upper valley, while paths fill both."
fig, (left, right) = figure(alt, ncols=2, sharey=True)
left.plot(clock, balls[:, 0], **TRUTH | {"linewidth": 0.8})
left.plot(clock, seen, **OBSERVED)
right.plot(clock, balls[:, :16], color=GREY, linewidth=0.4, alpha=0.6)
for ax, belief, title in (
    (left, tracking, "One ball, with readings"),
    (right, guessing, "Many balls, no readings"),
):
    band(ax, clock, belief.mean[:, 0], belief.std[:, 0])
    ax.set(title=title, xlabel="time $t$", xlim=(0, 10), ylim=(-2.6, 2.6))
left.set(ylabel="position $x(t)$")
fig

# %% [markdown]
# With frequent readings the filter is pulled back whenever it strays. Alone, its band first balloons on the ridge.
# Then its mean rolls into the nearer valley, and the tangent there knows nothing of the other.
# The filter calls a negative position a fluke of more than three
# standard deviations, when about half the balls are there. Yet its band looks perfectly healthy.
#
# So trust it only as far as the next reading. Happily, that is all that a likelihood asks.

# %% [markdown] tags=["slide"]
# ## Learning a nonlinear SDE
#
# Say that we read the state itself. Before reading $n$, the filter predicts $y_n \sim \mathcal N(m_n, V_n)$, with $V_n = P_n + R$. As in lesson 07,
#
# $$\log p(y) \approx -\frac12 \sum_n \big(\log 2\pi V_n + z_n^2\big), \qquad z_n = \frac{y_n - m_n}{\sqrt{V_n}} .$$
#
# The drift moves the means $m_n$, and the noise sets the variances $V_n$. To learn both, maximise this.

# %% [markdown]
# We read one ball 801 times, with errors of standard deviation 0.2, and pretend to know only that
# $dx = (a x - b x^3)\,dt + L\,d\beta$. The truth is $a = b = 2$ and $L = 0.8$.

# %%
t_ball = np.linspace(0, 200, 801)
x_ball = sde.simulate(double_well, lambda t, x: 0.8, 1.0, t_ball, substeps=25)[:, 0]
y_ball = np.random.default_rng(1).normal(x_ball, 0.2)

# %% [markdown] tags=["slide"]
# ### The filter's likelihood


# %% tags=["more"]
def loglik(a, b, L, R, t, y, steps=50):
    m, P, total = y[0], R, 0  # the first reading is spent on finding the start
    for dt, reading in zip(np.diff(t) / steps, y[1:]):
        for _ in range(steps):  # Euler's method on the moment equations
            m, P = m + (a * m - b * m**3) * dt, P + (2 * (a - 3 * b * m**2) * P + L**2) * dt
        V = P + R
        total -= (np.log(2 * np.pi * V) + (reading - m) ** 2 / V) / 2
        m, P = m + P / V * (reading - m), P * R / V
    return total


for scale in (0.4, 0.8, 1.6):
    library = sde.extended_filter(double_well, scale, 0.04, y_ball[0], 0.04, t_ball[1:], y_ball[1:])
    print(f"L = {scale}: ours {loglik(2, 2, scale, 0.04, t_ball, y_ball):.0f}, library {library.loglik:.0f}")

# %% [markdown]
# The true $L$ wins by far. Too little noise is punished through $z_n^2$, and too much through $\log V_n$.
#
# `sde.fit` climbs this likelihood in all the parameters, and learns the readings' noise too. Its filter is a little
# better than ours: it averages the drift over $\mathcal N(m, P)$, where we took the tangent at $m$. The
# curvature at the top gives the standard errors, which it widens where the record is short. We give it a guess, as a dict `p`. Its `x` has a row for each of many states.

# %% [markdown] tags=["slide"]
# ### Write the model down, and fit it


# %% tags=["more"]
def cubic(t, x, p):
    return p["a"] * x - p["b"] * x**3


def steady(t, x, p):
    return p["L"]


well = sde.fit(cubic, steady, {"a": 1, "b": 1, "L": 0.5}, t_ball, y_ball)
well

# %% [markdown]
# Each estimate is within two standard errors of the truth. `well.state(t)` gives the smoothed path, and
# `well.forecast(t)` the future. The same call takes several coordinates, and with `observe` some may be hidden: it can
# get from a pendulum's angle to its law.
#
# But a likelihood has a top even if the model is wrong. How would we know? If the model is right, the
# **standardised errors** $z_n$ are independent $\mathcal N(0, 1)$ draws, whatever the state was.

# %% [markdown] tags=["slide"]
# ### Question: a wrong drift
#
# We fit a *linear* drift to the same readings, and learn its noise. What will give it away?
#
# - [ ] The search will not converge.
#   It will find the best straight line without trouble.
# - [x] A pattern in the $z_n$.
#   Where the line is wrong, the errors lean one way. More noise cannot hide that.
# - [ ] The $z_n$ will be too large.
#   The fit chooses the noise, and so makes their size 1.

# %% [markdown] tags=["slide"]
# ### Every fit checks itself


# %% tags=["more"]
def linear(t, x, p):
    return p["g"] * (p["mu"] - x)


with quietly():  # otherwise the message would come as a warning
    line = sde.fit(linear, steady, {"g": 1, "mu": 0, "L": 0.5}, t_ball, y_ball)
print(f"log p(y) is {well.loglik - line.loglik:.0f} lower. {line.message}")
check_fit(line)

# %% [markdown]
# `check_fit` draws the check of any fit in the library. The errors have the right size, and little memory. But on the right,
# their mean depends on the state.
# The line pulls everything towards the middle, while a ball near the ridge rolls away
# from it, and one high on a wall falls back faster than the line expects. The wave is the shape of the missing term.
#
# Last, we can try the noise that the Treasury bills asked for, with the scale $L x^\gamma$. In `sde.fit`, `sigma` is the
# *readings'* noise, so `sigma=0` says that they are exact.

# %% [markdown] tags=["slide"]
# ### Treasury bills again: noise that grows with the rate

# %% tags=["more"]
guess = {"g": 0.17, "mu": 5, "L": 0.8, "gamma": 0.5}
with quietly():
    bills = sde.fit(linear, lambda t, x, p: p["L"] * x ** p["gamma"], guess, years, rate, sigma=0)
bills

# %% [markdown]
# The log-likelihood beats Vasicek's by 59, with $\gamma$ near 0.7. And the pull $g$ is now within one standard error of zero: this
# model trusts the wild years less, and little evidence of a return to the mean is left. But the check is still not
# content, as `check_fit(bills)` shows. A rate has more memory than one state can hold.
#
# All this rests on readings that come before the belief can split in two. Across a long gap, the tangent is only one
# way to choose a linear SDE. Which linear SDE comes *closest* to the true
# posterior, and can we put a number on how close? That is lesson 13.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A linear SDE from a Gaussian start is a Gaussian process. Two ODEs give its mean and covariance.
# - Between two times, $k(t, s) = e^{-G(t-s)} P(s)$.
# - One exact step crosses any gap, so lesson 07 handles uneven times.
# - Matérn regression and the Kalman smoother give one posterior, in $O(N^3)$ and $O(N)$.
# - The extended filter linearises at the mean, and may be confidently wrong.
# - Its one-step predictions give a likelihood for a nonlinear SDE, and their errors check the fit.

# %% [markdown]
# In the [exercises](../exercises/12_linear_sdes.ipynb) you will multiply two kernels without leaving the state
# space, and forecast the CO₂ record with the result.
#
# ## References
#
# - S. Särkkä and A. Solin (2019). *Applied Stochastic Differential Equations*. Cambridge University Press.
#   Chapters 6, 10 and 12.
# - J. Hartikainen and S. Särkkä (2010). Kalman filtering and smoothing solutions to temporal Gaussian process
#   regression models. *IEEE Workshop on Machine Learning for Signal Processing*.
# - C. E. Rasmussen and C. K. I. Williams (2006). *Gaussian Processes for Machine Learning*. MIT Press.
# - A. H. Jazwinski (1970). *Stochastic Processes and Filtering Theory*. Academic Press. The extended filter.
# - O. Vasicek (1977). An equilibrium characterization of the term structure. *Journal of Financial Economics* 5.
# - Data: FRED, Federal Reserve Bank of St. Louis.
