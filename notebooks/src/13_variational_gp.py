# %% [markdown] tags=["slide"]
# # 13. The Gaussian-process approximation
#
# A particle is shaken about between two valleys, and we glimpse it sixteen times.
# **Where was it in between, and how sure can we be?**

# %%
import numpy as np
import sympy as sp
from sympy import stats

from course_lib import data
from course_lib.data import double_well
from course_lib.explore import variational_gp as explore
from course_lib.models import grid_smoother, linear_sde, vgpa
from course_lib.numerics.results import quietly
from course_lib.plots import BACKWARD, BAND, FORWARD, GREY, OBSERVED, ORANGE, PREDICTION, TRUTH, band, figure
from course_lib.plots.variational_gp import READINGS, moment_graph, shade
from course_lib.symbolic import show

t_obs, y = double_well.readings()

# %% tags=["more"]
# Figure: two valleys, and sixteen readings
alt = "A landscape with valleys at minus one and plus one. Eight readings lie in the first, then eight in the second."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3), width_ratios=(1, 4), sharey=True)
heights = np.linspace(-1.6, 1.6, 200)
left.plot((1 - heights**2) ** 2, heights, **TRUTH)
left.fill_betweenx(heights, -0.3, (1 - heights**2) ** 2, color=GREY, alpha=0.2)
left.set(xlabel="height of the ground", ylabel="position $x$", xlim=(-0.3, 2.2), ylim=(-1.6, 1.6))
right.errorbar(t_obs, y, 0.4, **OBSERVED, elinewidth=1, label="reading ± 2 sd")
right.set(xlabel="time $t$", xlim=(0, 8.1))
right.legend(loc="upper left")
fig

# %% [markdown] tags=["slide"]
# ## The model
#
# $$dx = f(x)\,dt + L\,d\beta, \qquad f(x) = 4x(1 - x^2), \qquad y_n = x(t_n) + \mathcal N(0, R),$$
#
# with $D = L^2 = 0.8$ and $R = 0.04$, from $x(0) \sim \mathcal N(\mu_0, \Sigma_0) = \mathcal N(0, 1)$.
#
# If $f$ were linear, lesson 12's smoother would answer exactly. It is not, so we will ask:
# *of all linear SDEs, which comes closest to the posterior?*

# %% [markdown]
# This is lesson 11's double well, dug twice as deep. The readings are made up, to show one clean crossing.
# After this lesson you can
#
# - compute the KL divergence between two SDEs, and turn it into a cost;
# - derive the backward pass that minimises that cost, and write it in a few short functions;
# - smooth a nonlinear SDE of your own, and tell when not to trust the result;
# - explain why a bound may search for a path, but must not measure the noise.

# %% [markdown] tags=["slide"]
# ## First, the right answer
#
# Cut time into Euler steps and space into 301 points. The SDE becomes lesson 07's hidden Markov model.

# %%
f, D, R, mu0, Sigma0, dt = double_well.drift, 0.8, 0.04, 0.0, 1.0, 0.01
model = vgpa.Model(f, D, R, mu0, Sigma0)
exact = grid_smoother.smooth(model, t_obs, y, states=np.linspace(-3, 3, 301), dt=dt, start=0)

# %% tags=["more"]
# Figure: the exact posterior
fig, ax = figure(
    "The exact posterior is a narrow ribbon that crosses between the valleys just after time 4.", size=(9, 3)
)
shade(ax, exact.t, exact.states, exact.density)
ax.plot(exact.t, exact.mean, **TRUTH, label="mean")
ax.plot(t_obs, y, **READINGS, label="readings")
ax.set(xlabel="time $t$", ylabel="state $x$", ylim=(-1.8, 1.8))
ax.legend(loc="lower right", ncols=2)
fig

# %% [markdown]
# Darker means more likely. Brute force is a dead end, since three dimensions would need $301^3$, or 27 million,
# points. But it gives us a judge, and a hint. Although the model has two valleys, the *posterior* is a single
# ribbon. A Gaussian that moves and breathes could follow it.

# %% [markdown] tags=["slide"]
# ## A spring that moves
#
# Our approximation $q$ is a linear SDE, whose stiffness $G(t)$ and push $u(t)$ we are free to choose:
#
# $$dx = g\,dt + L\,d\beta, \qquad g = -G(t)\,x + u(t).$$
#
# By lesson 12 it is a Gaussian process. One Euler step, with $A_k = 1 - G_k \Delta t$, moves its mean and variance by
#
# $${\color{#0072B2}m_{k+1} = A_k m_k + u_k \Delta t, \qquad P_{k+1} = A_k^2 P_k + D\,\Delta t .}$$

# %% [markdown]
# Since $g = -G\,(x - u/G)$, the particle hangs on a spring whose other end is at $u/G$. The model's drift stays as
# nonlinear as ever; only the approximation is linear. Here is the forward pass, for $K = 800$ steps of $\Delta t = 0.01$.


# %%
def forward(m0, P0, G, u):
    m, P = [m0], [P0]
    for G_k, u_k in zip(G, u):
        A = 1 - G_k * dt
        m.append(A * m[-1] + u_k * dt)
        P.append(A**2 * P[-1] + D * dt)
    return np.array(m), np.array(P)


K = 800

# %% [markdown] tags=["slide"]
# ### Dragging steers the mean, and stiffening squeezes the variance

# %% tags=["more"]
# Figure: a spring that we move by hand
alt = "The mean follows the end of the spring from minus one to one. The band narrows while the spring is stiff."
fig, ax = figure(alt, size=(9, 3))
end, stiffness = np.where(exact.t < 4, -1, 1)[:K], np.where(abs(exact.t - 2) < 1, 20, 2)[:K]
centre, variance = forward(-1, 0.2, stiffness, stiffness * end)
band(ax, exact.t, centre, np.sqrt(variance), "$q$: mean ± 2 sd")
ax.plot(exact.t[:K], end, color=ORANGE, zorder=1, label="the spring's other end, $u/G$")
ax.annotate("stiff: $G = 20$", (2, -0.5), ha="center")
ax.annotate("soft: $G = 2$", (6.5, -0.3), ha="center")
ax.set(xlabel="time $t$", ylabel="state $x$", xlim=(0, 8), ylim=(-2.1, 2.1))
ax.legend(loc="upper left")
fig

# %% [markdown]
# Two settings by hand already give a ribbon that crosses. With a new $G$ and $u$ at every step we could come very close
# to the posterior. We only need a cost that tells us how to set them.

# %% [markdown] tags=["slide"]
# ## What does "closest" mean?
#
# Let $x$ stand for a whole path. We minimise $\mathrm{KL}\big(q(x) \,\|\, p(x \mid y)\big) = \mathbb E_q \log [q(x) / p(x \mid y)]$.
# Substitute Bayes' rule, $p(x \mid y) = p(x)\,p(y \mid x) / p(y)$:
#
# $$\mathrm{KL}\big(q \,\|\, \text{posterior}\big) = \underbrace{\mathrm{KL}\big(q \,\|\, \text{prior}\big)
# - \sum_n \mathbb E_q \log p(y_n \mid x(t_n))}_{\text{the free energy } C} \; + \; \log p(y).$$
#
# The last term does not depend on $q$, so we minimise $C$. And a KL is never negative, so $C \ge -\log p(y)$.

# %% [markdown]
# This is lesson 08's bound again, and $-C$ is lesson 10's ELBO. It makes two demands: stay close to the prior, and
# explain the readings. The second, the **misfit**, is easy, because
# $\mathbb E_q (y_n - x)^2 = (y_n - m)^2 + P$. The first is new. What is the KL divergence between two SDEs?
#
# Take one Euler step from the same point $x$. Under $q$ we move by $\mathcal N(g\,\Delta t,\ D_q \Delta t)$, and
# under the prior by $\mathcal N(f \Delta t,\ D\,\Delta t)$. For a moment we let $q$ have a diffusion $D_q$ of its own.

# %% [markdown] tags=["slide"]
# ### Question: a quieter approximation
#
# The posterior is narrower than the prior. Give $q$ the same drift and half the diffusion. As the steps shrink, the KL
#
# - [ ] tends to zero, since both steps shrink to a point.
#   A KL has no units. Shrink two Gaussians alike, and it stays the same.
# - [ ] settles at a modest value, the price of a narrower band.
#   It does for one step. But ever more steps fit into the same time.
# - [x] grows without limit.
#   Each step pays a fixed price, and there are ever more of them.

# %% [markdown] tags=["slide"]
# ## The KL between two SDEs: one step
#
# Average $\log(q/p)$ over a step of $q$, whose diffusion is $D_q$.

# %% tags=["more"]
f_, g_ = sp.symbols("f g", real=True)  # a trailing underscore marks a symbol
D_, Dq_, dt_ = sp.symbols(r"D D_q \Delta{t}", positive=True)


def log_normal(x, mean, variance):
    return -((x - mean) ** 2) / (2 * variance) - sp.log(2 * sp.pi * variance) / 2


move = g_ * dt_ + sp.sqrt(Dq_ * dt_) * stats.Normal("epsilon", 0, 1)  # a step of q
kl = stats.E(sp.expand(log_normal(move, g_ * dt_, Dq_ * dt_) - log_normal(move, f_ * dt_, D_ * dt_)))
show({r"\mathrm{KL}": sp.collect(sp.expand(kl), dt_, sp.factor)})

# %% [markdown]
# One term carries a factor $\Delta t$. The other does not, and it vanishes only if $D_q = D$. We pay it at each of
# $T/\Delta t$ steps, so as the steps shrink the total grows without limit. This is lesson 11's quadratic variation:
# any stretch of path reveals its diffusion exactly, so two diffusions can always be told apart. **The approximation
# must use the prior's $D$.** Only the drift is ours to choose.
#
# Now for the whole path. Both densities are products of a first state and many steps, so $\log(q/p)$ is a sum over
# steps. Each step contributes the term that is left, averaged over where $q$ happens to be.

# %% [markdown] tags=["slide"]
# ### The KL between two SDEs: the whole path
#
# Give both the same $D$, and let $r = f - g$ be the gap between their drifts. Then
#
# $$\boxed{\;\mathrm{KL}(q \,\|\, p) = \mathrm{KL}\big(q(x(0)) \,\|\, p(x(0))\big) + \int_0^T \bar\ell(t)\,dt,
# \qquad \bar\ell = \mathbb E_q[\ell], \qquad \ell = \frac{r^2}{2D}\;}$$
#
# For a vector, $\ell = \frac12 r^\top D^{-1} r$, so $D$ must be invertible. On our grid the integral is $\sum_k \bar\ell_k\,\Delta t$.
#
# We call the integral the **bending**: the squared force that it takes to steer the path, in units of the noise.

# %% [markdown]
# The continuous-time statement follows from **Girsanov's theorem**. We never used the linearity of $g$, so it holds
# for any two drifts, and lessons 14 and 15 rest on it. Notice that the average is under $q$. The drifts need to
# agree only where $q$ goes. But a coordinate with no noise of its own, such as a pendulum's angle, cannot be bent at any
# price. To use this method on it, give it a little.

# %% [markdown] tags=["slide"]
# ### A line can match a cubic, locally

# %% tags=["more"]
# Figure: the drift, and the line that costs least under each of three Gaussians
alt = "A cubic drift with a straight line. The line fits under a narrow Gaussian and misses under a wide one."
fig, axes = figure(alt, ncols=3, size=(9, 3), sharey=True)
xs = np.linspace(-1.7, 1.7, 300)
for ax, (centre, spread, title) in zip(
    axes, [(-1, 0.12, "in a valley"), (0, 0.25, "on the ridge"), (0, 0.8, "over both valleys")]
):
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    points, weights = centre + spread * nodes, weights / weights.sum()
    line = np.poly1d(np.polyfit(points, f(points), 1, w=np.sqrt(weights)))
    ax.fill_between(xs, -6, -6 + 3 * np.exp(-0.5 * ((xs - centre) / spread) ** 2), **BAND, label="$q$")
    ax.plot(xs, f(xs), **TRUTH, label="$f$")
    ax.plot(xs, line(xs), **PREDICTION, label="$g$")
    price = weights @ (f(points) - line(points)) ** 2 / (2 * D)
    ax.set(xlabel="state $x$", ylim=(-6, 6), title=rf"{title}: $\bar\ell$ = {price:.2g}")
axes[0].set_ylabel("drift")
axes[0].legend(loc="upper right", ncols=3, columnspacing=0.8, handlelength=1.4)
fig

# %% [markdown]
# Under a narrow Gaussian some line follows $f$ closely. Under one that covers both valleys no line can, and the bending
# is hundreds of times higher. Remember that when the method breaks.
#
# To compute $\bar\ell$, write $x = m + \sqrt P\,\epsilon$ with $\epsilon$ standard normal. **Gauss-Hermite cubature**
# replaces the average over $\epsilon$ by a weighted sum over a few points. Five are exact for polynomials up to degree nine.

# %%
eps, w = np.polynomial.hermite_e.hermegauss(5)
w = w / w.sum()
print("points ", eps.round(2), "\nweights", w.round(2))

# %% [markdown] tags=["slide"]
# ### The slopes of an average
#
# We will need the slopes of $\bar\ell = \int \ell(x)\,q(x)\,dx$. Only the density $q$ depends on $m$ and $P$.

# %% tags=["more"]
x_, m_, P_, eps_ = sp.symbols("x m P epsilon")
q_ = sp.exp(log_normal(x_, m_, P_))
slopes = {v: (q_.diff(v) / q_).subs(x_, m_ + sp.sqrt(P_) * eps_).simplify() for v in (m_, P_)}
show({rf"\partial q/\partial {v}": sp.Symbol("q") * slope for v, slope in slopes.items()}, columns=2)

# %% [markdown] tags=["more"]
# Each slope is $q$ times a factor, so the slopes of $\bar\ell$ are averages too, over the same five points:
#
# $$\frac{\partial \bar\ell}{\partial m} = \frac{\mathbb E[\epsilon\,\ell]}{\sqrt P}, \qquad
# \frac{\partial \bar\ell}{\partial P} = \frac{\mathbb E[(\epsilon^2 - 1)\,\ell]}{2P}.$$


# %%
def ell_bar(m, P, G, u):
    """The mean of ell, and its slopes in m and P."""
    x = m + np.sqrt(P) * eps
    ell = (f(x) + G * x - u) ** 2 / (2 * D)
    return w @ ell, w @ (eps * ell) / np.sqrt(P), w @ ((eps**2 - 1) * ell) / (2 * P)


seen = np.round(t_obs / dt).astype(int)  # the steps that have a reading

# %% [markdown] tags=["slide"]
# ### The free energy, in code


# %% tags=["more"]
def free_energy(m0, P0, G, u):
    m, P = forward(m0, P0, G, u)
    start = ((P0 + (m0 - mu0) ** 2) / Sigma0 - 1 - np.log(P0 / Sigma0)) / 2
    bending = sum(ell_bar(m[k], P[k], G[k], u[k])[0] for k in range(K)) * dt
    misfit = np.sum(((y - m[seen]) ** 2 + P[seen]) / R + np.log(2 * np.pi * R)) / 2
    return start + bending + misfit


G, u = np.ones(K), np.zeros(K)  # a first guess: a spring tied to zero
print(f"C = {free_energy(mu0, Sigma0, G, u):.1f}, and its floor is {-exact.loglik:.1f}")

# %% [markdown]
# The term `start` is the KL between two Gaussians, as in lesson 10. We have a long way to fall, and 1,600 numbers to
# adjust. Each of them changes $m$ and $P$ at every later time. You have seen this before.

# %% [markdown] tags=["slide"]
# ## The backward pass, again
#
# $(m_k, P_k)$ is the state of a recurrent network, and $C$ adds up a cost along the way. So count children.

# %% tags=["more"]
# Figure: the flow graph of the free energy
moment_graph()

# %% [markdown] tags=["slide"]
# ### Three children, three terms
#
# Let $\lambda_k = \partial C/\partial m_k$ and $\Psi_k = \partial C/\partial P_k$. Ask the next state, the bending and the misfit:
#
# $$\lambda_k = {\color{#D55E00}A_k\,\lambda_{k+1}} + \frac{\partial \bar\ell_k}{\partial m}\,\Delta t + \Big[\frac{m_k - y_n}{R}\Big],
# \qquad \Psi_k = {\color{#D55E00}A_k^2\,\Psi_{k+1}} + \frac{\partial \bar\ell_k}{\partial P}\,\Delta t + \Big[\frac{1}{2R}\Big].$$
#
# The bracketed **jumps** appear only at a reading. At the last step there is nothing else.
#
# Think of $\lambda$ and $\Psi$ as **prices**: what one more unit of mean, or of variance, would cost from here on.


# %%
def jumps(m):
    prices = np.zeros((K + 1, 2))  # row k holds λ and Ψ
    prices[seen, 0], prices[seen, 1] = (m[seen] - y) / R, 1 / (2 * R)
    return prices


def step_back(m, P, G, u, lam, Psi):
    _, dl_dm, dl_dP = ell_bar(m, P, G, u)
    A = 1 - G * dt
    return A * lam + dl_dm * dt, A**2 * Psi + dl_dP * dt


# %%
m, P = forward(mu0, Sigma0, G, u)
prices = jumps(m)
for k in reversed(range(K)):
    prices[k] += step_back(m[k], P[k], G[k], u[k], *prices[k + 1])
lam, Psi = prices.T

measured = (free_energy(mu0 + 1e-5, Sigma0, G, u) - free_energy(mu0 - 1e-5, Sigma0, G, u)) / 2e-5
print(f"dC/dm_0 is {lam[0]:.5f} by the backward pass, and {measured:.5f} by nudging")

# %% [markdown] tags=["slide"]
# ### What the future says about the first guess

# %% tags=["more"]
# Figure: m and P forwards, λ and Ψ backwards
alt = "The first guess stays at zero. Lambda is positive early and negative later; Psi is positive. Both jump at each reading."
fig, (top, middle, bottom) = figure(alt, nrows=3, size=(9, 4), sharex=True)
band(top, exact.t, m, np.sqrt(P))
top.plot(t_obs, y, **OBSERVED)
top.set_ylabel(r"$m \pm 2\sqrt{P}$  →", color=FORWARD)
for ax, values, name in ((middle, lam, r"←  $\lambda$"), (bottom, Psi, r"←  $\Psi$")):
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.plot(exact.t, values, color=BACKWARD)
    ax.set_ylabel(name, color=BACKWARD)
bottom.set(xlabel="time $t$", xlim=(0, 8.05))
fig.align_ylabels()
fig

# %% [markdown]
# Read the red curves from right to left. Each reading adds a jump, which then fades as it travels into the past.
# Early on $\lambda$ is positive: raising $m$ would raise the cost, so the future says *go down*. Later it says
# *go up*. And $\Psi$ is positive throughout: *be narrower*.
#
# The papers call $\lambda$ and $\Psi$ **Lagrange multipliers**. They treat the forward pass as a list of constraints, and add
#
# $$\lambda_{k+1}\,(A_k m_k + u_k \Delta t - m_{k+1}) + \Psi_{k+1}\,(A_k^2 P_k + D\,\Delta t - P_{k+1})$$
#
# to the cost for each step. Set the derivatives in $m_k$ and $P_k$ to zero, and out comes our recursion. A multiplier is a
# back-propagated gradient. We could now take small gradient steps, but we can do far better.

# %% [markdown] tags=["slide"]
# ## The best spring
#
# In the graph, the spring at step $k$ has two children: the bending, and the next state. The prices tell us what
# that state will cost. So the spring should minimise its **bill**,
#
# $$\bar\ell_k\,\Delta t + \lambda_{k+1}\, m_{k+1} + \Psi_{k+1}\, P_{k+1}.$$

# %% [markdown] tags=["slide"]
# ### The bill is a quadratic
#
# The best line through $f$, under $q$, has the height $\bar f = \mathbb E_q[f]$ and the slope $J = \mathbb E[\epsilon f]/\sqrt P$. So
#
# $$r = \underbrace{\bar f + J\,(x - m) + \text{rest}}_{f} + G x - u = (\bar f + G m - u) + (J + G)(x - m) + \text{rest}.$$
#
# The three parts are uncorrelated, so their mean squares add:
#
# $$2D\,\bar\ell = (\bar f + G m - u)^2 + (J + G)^2 P + \mathbb E_q[\text{rest}^2].$$

# %% [markdown]
# We drew three such lines through the cubic above. By the rule for the slope of an average, $J$ is also the
# mean slope $\mathbb E_q[f']$. No spring can change the last term, so we leave it out.

# %% [markdown] tags=["slide"]
# ### SymPy minimises the bill

# %% tags=["more"]
G_, u_, f_bar_, J_, lam_, Psi_ = sp.symbols(r"G u \bar{f} J lambda Psi")
ell_bar_ = ((f_bar_ + G_ * m_ - u_) ** 2 + (J_ + G_) ** 2 * P_) / (2 * D_)
A_ = 1 - G_ * dt_
bill = ell_bar_ * dt_ + lam_ * (A_ * m_ + u_ * dt_) + Psi_ * (A_**2 * P_ + D_ * dt_)

(best_u,) = sp.solve(bill.diff(u_), u_)
(best_G,) = sp.solve(bill.subs(u_, best_u).diff(G_), G_)
show({G_: best_G, u_: best_u}, columns=2)

# %% [markdown] tags=["more"]
# As $\Delta t \to 0$, the drift of $q$ is the model's best line, plus a pull from the future:
#
# $$g = {\color{#0072B2}\bar f + J\,(x - m)} - {\color{#D55E00}D\,\big(\lambda + 2\Psi\,(x - m)\big)} .$$

# %% [markdown]
# The pull is proportional to $D$: the noisier the dynamics, the cheaper they are to bend. Lesson 12's extended filter
# also replaces $f$ by a line, but it takes the tangent at a mean that knows only the past. We fit the line over the
# whole width of a posterior that knows the future too.
#
# One danger remains. Every spring hears the same complaint from the future, and knows nothing of what the others do about it.
# If we change them all at the old prices, the cost falls at first, and then bounces about.

# %% [markdown] tags=["slide"]
# ### Prices move when we do
#
# If a new spring shifts $m_{k+1}$ by $\delta$, the price there becomes $\lambda + 2\Psi\delta$.
#
# The mean has the speed $v = u - G m$, and we found that the best speed is $\bar f - D\lambda$. At the new price,
#
# $$v + \frac{\delta}{\Delta t} = \bar f - D\,(\lambda + 2\Psi\delta), \qquad \text{so} \qquad
# \delta = \frac{\bar f - D\lambda - v}{1 + 2D\Psi\,\Delta t}\,\Delta t .$$

# %% [markdown]
# Why $2\Psi$? With the springs fixed, a particle now at $x$ has some expected cost to come, $c(x)$. So the cost to come
# under $q$ is $\mathbb E[c(m + \sqrt P\,\epsilon)]$. Differentiate it twice in $m$, and you get $\mathbb E[c'']$. Now add a small
# $\delta^2$ to $P$ instead. That is the same as adding to $x$ an independent nudge of size $\delta$, which by Taylor's theorem
# costs $\frac12 \mathbb E[c'']\,\delta^2$ on average. So $\Psi = \frac12 \mathbb E[c'']$, and $2\Psi$ is the curvature in $m$: the slope of $\lambda$.
#
# So we revise each spring *during* the backward pass, and hand back the new price. Earlier springs then hear only what is left
# of the complaint.


# %%
def best_spring(m, P, G, u, lam, Psi):
    values = f(m + np.sqrt(P) * eps)
    f_bar, J, v = w @ values, w @ (eps * values) / np.sqrt(P), u - G * m
    new_G = (2 * D * Psi - J) / (1 + 2 * D * Psi * dt)
    delta = (f_bar - D * lam - v) / (1 + 2 * D * Psi * dt) * dt
    return new_G, v + delta / dt + new_G * m, delta


# %% [markdown]
# The first state has a bill too. If $m_0$ moves by $\delta$, it pays `start` plus $\lambda\delta + \Psi\delta^2 + \Psi P_0$.
# Setting both slopes to zero gives two more lines.


# %%
def best_start(m0, lam, Psi):
    P0 = 1 / (1 / Sigma0 + 2 * Psi)
    return m0 - P0 * (lam + (m0 - mu0) / Sigma0), P0


# %% [markdown] tags=["slide"]
# ### A sweep: forwards, then backwards, revising as we go


# %% tags=["more"]
def sweep(m0, P0, G, u):
    (m, P), G, u = forward(m0, P0, G, u), G.copy(), u.copy()
    prices = jumps(m)
    for k in reversed(range(K)):
        lam_next, Psi_next = prices[k + 1]
        G[k], u[k], delta = best_spring(m[k], P[k], G[k], u[k], lam_next, Psi_next)
        prices[k] += step_back(m[k], P[k], G[k], u[k], lam_next + 2 * Psi_next * delta, Psi_next)
    return *best_start(m0, *prices[0]), G, u


# %%
ours = mu0, Sigma0, G, u
for _ in range(13):
    ours = sweep(*ours)
q = vgpa.fit(model, t_obs, y, dt=dt, start=0)
print(f"C = {free_energy(*ours):.4f} by our sweeps, and {q.cost:.4f} by the library")

# %% [markdown]
# The library runs the same loop, compiled, with safeguards. It moves each spring only a fraction $\omega$ of the way
# to its best, and halves $\omega$ whenever the cost would rise. It starts from the path of lesson 12's filter, because
# from a spring tied to zero a chaotic system may never find its way. And if you leave `dt` out, it chooses the steps.
# The explorer starts from zero, as we did.

# %% [markdown] tags=["slide"]
# ### Question: the floor
#
# **Predict, then press Start.** Will the cost reach its floor, $-\log p(y)$?
#
# - [ ] Yes, given enough sweeps.
#   Sweeps find the best linear SDE. The posterior is not one.
# - [x] No: it settles above.
#   What is left is the KL from the best $q$ to the posterior.
# - [ ] It sinks below, as 1,600 numbers overfit 16 readings.
#   These numbers describe $q$, not the model. More of them only bring $q$ closer.

# %% [markdown] tags=["slide"]
# ### Watch it converge

# %% tags=["more"]
explore.sweeps()

# %% [markdown]
# The first sweep is timid, because its lines were fitted under a band that covered both valleys. As the band narrows the
# lines improve, and after four sweeps there is little left to do.
#
# From the first reading on, the mean is typically 0.005 from the exact one,
# and the standard deviation is typically 7% too small. The cost stops 2.4 nats above its floor. That is the
# KL from $q$ to the posterior, and no sweep can remove it. Tick the box to draw paths from $q$. They are as rough
# as the prior's, since they share its $D$.
#
# Now let the steps shrink. Put $A_k = 1 - G_k \Delta t$ into the recursion for $\lambda$, and between readings it says
#
# $$\frac{\lambda_{k+1} - \lambda_k}{\Delta t} = G_k\,\lambda_{k+1} - \frac{\partial \bar\ell_k}{\partial m}.$$
#
# That is an ODE which runs backwards, like lesson 09's adjoint. For a vector it takes a transpose, as in BPTT.

# %% [markdown] tags=["slide"]
# ## Any dimension
#
# With $y_n = B x + \mathcal N(0, R)$, and $\Delta t \to 0$:
#
# $${\color{#0072B2}\frac{dm}{dt} = -G m + u, \qquad \frac{dP}{dt} = -G P - P G^\top + D,}$$
#
# $${\color{#D55E00}\frac{d\lambda}{dt} = G^\top \lambda - \frac{\partial \bar\ell}{\partial m}, \qquad
# \frac{d\Psi}{dt} = G^\top \Psi + \Psi G - \frac{\partial \bar\ell}{\partial P},}$$
#
# $$G = -J + 2 D \Psi, \qquad u = \bar f + G m - D \lambda .$$

# %% [markdown]
# Going back past a reading, $\lambda$ gains $B^\top R^{-1}(B m - y_n)$ and $\Psi$ gains $\frac12 B^\top R^{-1} B$. Now
# $J$ is the mean Jacobian matrix. Five points an axis would make $5^d$ in $d$ dimensions, so beyond three the library
# takes a sparser rule, of $2d^2 + 1$. It also takes a drift that depends on time, and a nonlinear sensor.
#
# Here is a test that we must pass. If $f$ is linear, the posterior is itself a linear SDE, so $C$ should reach its floor.
# We try a scalar Ornstein-Uhlenbeck process, and a rotating one that would expose a wrong transpose.


# %%
def excess(F, t, y, dt):
    """C + log p(y) for the drift F x, with the likelihood from lesson 12's exact smoother."""
    zero, I = np.zeros(len(F)), np.eye(len(F))
    truth = linear_sde.smooth(linear_sde.Model(-F, 0, 1, B=I, R=0.1, m0=zero, P0=I, t0=0), t, y)
    linear = vgpa.Model(lambda x: x @ F.T, D=1, R=0.1, mu0=zero, Sigma0=I)
    with quietly():  # the readings below are too tidy for the model, and the fit would say so
        return vgpa.fit(linear, t, y, dt, start=0).cost + truth.loglik


t, steps = np.arange(1, 11) / 2, 0.02 / 2 ** np.arange(5)
spin, ring = np.array([[-0.5, -3], [3, -0.5]]), np.c_[np.cos(3 * t), np.sin(3 * t)]
scalar = [excess(-np.eye(1), t, np.sin(t), step) for step in steps]
rotating = [excess(spin, t, ring, step) for step in steps]

# %% [markdown] tags=["slide"]
# ### For a linear drift, only the time step is in the way

# %% tags=["more"]
# Figure: the excess cost against the time step
fig, ax = figure(
    "On logarithmic axes, both excesses fall along lines of slope one as the step shrinks.", size=(9, 3)
)
ax.loglog(steps, rotating, "s-", color=ORANGE, label="rotating, two dimensions")
ax.loglog(steps, scalar, "o-", label="scalar")
ax.minorticks_off()
ax.set_xticks(steps, [f"{step:g}" for step in steps])
ax.set_yticks([0.025, 0.05, 0.1, 0.2, 0.4, 0.8], ["0.025", "0.05", "0.1", "0.2", "0.4", "0.8"])
ax.set(xlabel=r"time step $\Delta t$", ylabel=r"$C + \log p(y)$, nats")
ax.legend()
fig

# %% [markdown]
# Halve the step and the excess halves. On a grid, a true posterior step is slightly less noisy than $D\,\Delta t$, and ours
# cannot be. In the limit we have the Kalman smoother, by a new route.
#
# ## Counting hares by counting lynx
#
# The Hudson's Bay Company recorded the pelts of snowshoe hares and of the lynx that eat them. In the Lotka-Volterra
# model, hares multiply unless they are eaten, and lynx die out unless they eat. We let $x$ hold the logarithms of the
# two counts, take the four rates from Carpenter (2018), and add a little noise to the dynamics. Then we **hide the hares**.

# %% [markdown] tags=["slide"]
# ### Hares and lynx, of which we see only the lynx


# %% tags=["more"]
def hare_and_lynx(x):  # any function from states (n, d) to drifts (n, d) will do
    hares, lynx = np.exp(x).T
    return np.c_[0.55 - 0.028 * lynx, 0.024 * hares - 0.80]


pelts = data.hare_lynx()
forest = vgpa.Model(hare_and_lynx, D=0.02, R=0.25**2, mu0=[3, 3], Sigma0=1, B=[[0, 1]])
populations = vgpa.fit(forest, pelts.index, np.log(pelts["lynx"]))

# %% [markdown] tags=["slide"]
# ### The lynx give the hares away

# %% tags=["more"]
# Figure: both populations, from the lynx alone
alt = "The band for the lynx follows their counts. The band for the hares, which were hidden, follows theirs too."
fig, axes = figure(alt, ncols=2, size=(9, 3.2), sharey=True)
for ax, column, name, title in zip(
    axes, (1, 0), ("lynx", "hare"), ("lynx: seen", "hares: hidden from the fit")
):
    centre, spread = populations.m[:, column], populations.std[:, column]
    ax.fill_between(populations.t, np.exp(centre - 2 * spread), np.exp(centre + 2 * spread), **BAND)
    ax.plot(populations.t, np.exp(centre), **PREDICTION, label="$q$, with 2 sd each side")
    ax.plot(pelts[name], **OBSERVED, label="pelts")
    ax.set(xlabel="year", title=title, xticks=range(1900, 1921, 5))
axes[0].set(ylabel="thousands")
axes[0].legend(loc="upper left", ncols=2)
fig

# %% [markdown]
# The method finds both booms of the hares, each ahead of the lynx's, without one count of a hare. A rise in the lynx
# means that there was food *earlier*, and $\lambda$ carries that news back. Be a little sceptical, though. The four
# rates were fitted to both series, so the hares did have a say. Lesson 14 will have to find the equations for itself.
#
# ## Where it breaks
#
# Back to the double well. We keep the same readings, but tell the model to trust them less.

# %% [markdown] tags=["slide"]
# ### Question: two valleys, one Gaussian
#
# **Predict, then slide** $\sqrt R$ up to 2. The particle could be in either valley. What will $q$ do?
#
# - [x] Pick one, and be too sure of it.
#   The bending is averaged under $q$, so a place that $q$ avoids costs almost nothing.
# - [ ] Widen to cover both.
#   Matching the mean and variance would. But no line follows the cubic across both valleys.
# - [ ] Split in two.
#   At each time, a linear SDE has one Gaussian bump.

# %% [markdown] tags=["slide"]
# ### When one Gaussian is not enough

# %% tags=["more"]
explore.breaking_point()

# %% [markdown] tags=["slide"]
# ### Two ways to settle on a wrong answer

# %% tags=["more"]
# Figure: very noisy readings, sixteen of them and four
alt = "The exact posterior fills both valleys. Left, the Gaussian follows one at a time. Right, it sits on the ridge."
fig, axes = figure(alt, ncols=2, size=(9, 3), sharey=True)
for ax, n in zip(axes, (16, 4)):
    doubtful, readings = model._replace(R=4), double_well.readings(n)
    truth = grid_smoother.smooth(doubtful, *readings, np.linspace(-3.5, 3.5, 141), dt, start=0)
    with quietly():
        found = vgpa.fit(doubtful, *readings, dt, start=0, guess="prior")
    shade(ax, truth.t, truth.states, truth.density)
    band(ax, found.t, found.m[:, 0], found.std[:, 0], "$q$: mean ± 2 sd")
    ax.plot(*readings, **READINGS)
    ax.set(xlabel="time $t$", ylim=(-2, 2), title=rf"$\sqrt{{R}} = 2$, {n} readings")
axes[0].set_ylabel("state $x$")
axes[0].legend(loc="lower right")
fig

# %% [markdown]
# It picks one. At $\sqrt R = 2$ the exact posterior has a second, fainter ribbon, and $q$ sits in one at a time, with a third of the
# true standard deviation. We saw why: $\mathrm{KL}(q \,\|\, p)$ charges for going where the posterior is not, and
# hardly notices a place that $q$ leaves out.
#
# Cut the readings to four as well, and the sweeps settle on the ridge, where
# the particle seldom is. That is a local minimum, and its cost settles like any other.
#
# More readings ease both faults. But without the exact answer beside it, **a narrow band is no proof that you know
# where the particle is**. (To try a scalar model of your own, pass `model, t, y` to either explorer.)
#
# ## Can the bound measure the noise?
#
# So far we have known $D$. It is tempting to learn it by raising the bound $-C$, as EM did. But EM's bound touched the
# likelihood. Ours falls short by a KL, and so prefers any $D$ that makes that KL small (Turner and Sahani, 2011).
#
# Our springs can change at every step. Lessons 14 and 15 will save work with a *smooth* $q$, so let us try the smoothest: one
# stiffness $G$ for all time, and hence one variance, $P = D/2G$. The model is $f = -x$, read every $\tau$ units of time.
# The mean can still follow the exact one, so only the width is at fault. With $J = -1$, each reading's share of the bending
# and the misfit holds two terms in $G$.

# %% [markdown] tags=["slide"]
# ### What one width costs, for each reading

# %% tags=["more"]
tau_, R_ = sp.symbols("tau R", positive=True)
width = (G_ - 1) ** 2 * P_ / (2 * D_) * tau_ + P_ / (2 * R_)
width = width.subs(P_, D_ / (2 * G_))
(G_squared,) = sp.solve(sp.expand(width).diff(G_), G_**2)
show({r"\text{cost}": width, "G^2": G_squared}, columns=2)

# %% [markdown] tags=["more"]
# At that $G$ the cost is $(G - 1)\,\tau/2$. It grows like $\sqrt D$, where the likelihood's own term grows like $\log D$.

# %% [markdown] tags=["slide"]
# ### Question: learning $D$ from the bound
#
# **Predict, then slide.** We take 1,000 precise readings, with a true $D = 1$. Where does the bound peak?
#
# - [ ] At 1: it is the likelihood, shifted down.
#   It would be, if the gap were the same for every $D$.
# - [ ] Near 1, and closer with more readings.
#   Every reading adds its own share to the gap, so the bias stays.
# - [x] Well below 1.
#   A smaller $D$ has a posterior that $q$ can match, and the bound rewards that.

# %% [markdown] tags=["slide"]
# ### The bound prefers a model that it can fit

# %% tags=["more"]
explore.noise_level()

# %% [markdown]
# The true posterior is pinched at each reading and swells in between, and the larger $D$ is, the more so. Slide $D$ from 0.2 to 2, and watch the gap
# open. The likelihood peaks near the truth, and the bound at less than half of it. Nothing warns you: that peak is sharp, and an
# optimiser would converge on it. Raise $\sqrt R$ to 0.5, and the cusps and the bias fade together.
#
# So **the bound may search, but it must not measure the noise**. The next two lessons take $D$ from lesson 12's likelihood.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - Two SDEs with the same $D$ have a KL of $\frac12 \int \mathbb E_q[r^\top D^{-1} r]\,dt$, plus that of their first states.
# - The free energy adds the misfit of the readings, and never falls below $-\log p(y)$.
# - For a linear $q$, a sweep improves every $G$ and $u$ in closed form.
# - The result is exact for a linear drift, good for one ribbon, and overconfident for two.
# - A bound whose gap depends on $D$ gives a biased $D$.
#
# **Forwards, $m$ and $P$ say where $q$ goes. Backwards, $\lambda$ and $\Psi$ say what the future wants of it.**

# %% [markdown]
# We chose $G$ and $u$, and had to integrate to find $m$ and $P$. Lesson 14 turns that round, and no longer assumes
# that we know $f$. First, the [exercises](../exercises/13_variational_gp.ipynb), where you will learn the shape of the
# valleys from data.
#
# ## References
#
# - C. Archambeau, D. Cornford, M. Opper and J. Shawe-Taylor (2007). Gaussian process approximations of stochastic
#   differential equations. *JMLR Workshop and Conference Proceedings* 1. They write $A$ and $b$ for our $G$ and $u$,
#   and work in continuous time. We discretise first, and revise each spring during the backward pass.
# - C. Archambeau, M. Opper, Y. Shen, D. Cornford and J. Shawe-Taylor (2007). Variational inference for diffusion
#   processes. *NeurIPS* 20.
# - S. Särkkä and A. Solin (2019). *Applied Stochastic Differential Equations*, section 12.8. Cambridge University Press.
# - R. E. Turner and M. Sahani (2011). Two problems with variational expectation maximisation for time-series models.
#   In *Bayesian Time Series Models*. Cambridge University Press.
# - B. Carpenter (2018). Predator-prey population dynamics: the Lotka-Volterra model in Stan. A Stan case study.
# - Data: Hudson's Bay Company, via Howard (2009) and PINTS.
