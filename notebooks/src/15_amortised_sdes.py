# %% [markdown] tags=["slide"]
# # 15. Amortised inference
#
# A neural network is to learn the law of motion behind these dots, and the recording could run for years.
# **Can we train an SDE without ever solving it?**

# %%
import numpy as np
import pandas as pd
import sympy as sp

from course_lib import data
from course_lib.data import light_sensors, systems
from course_lib.explore import amortised_sdes as explore
from course_lib.explore.unknown_equations import hidden_spin
from course_lib.models import arma, kalman, latent_sde, linear_sde, rnn, sde, svise_linear, vgpa
from course_lib.models.latent_sde_costs import amortised_cost, encode, net, simulate
from course_lib.models.latent_sde_effort import measure
from course_lib.numerics import splines
from course_lib.numerics.cubature import gauss_hermite
from course_lib.numerics.results import quietly
from course_lib.plots import BLUE, GREEN, GREY, OBSERVED, ORANGE, PREDICTION, PURPLE, TRUTH, band, figure
from course_lib.plots.amortised_sdes import COLOURS, Pass, backward_passes, two_routes
from course_lib.plots.source import source
from course_lib.plots.unknown_equations import same_marginals
from course_lib.symbolic import show

world = systems.observe(systems.lotka_volterra, [0.9, 0.2], np.arange(651) / 10, sigma=0.05)
t, y = world.t[:501], world.y[:501]  # the rest is held out

# %% tags=["more"]
# Figure: prey and predators, seen through noise
fig, ax = figure("Two noisy series rise and fall in turn, six times in fifty units of time.", size=(9, 2.8))
for column, name, colour in ((0, "prey", GREEN), (1, "predators", PURPLE)):
    ax.plot(t, y[:, column], **(OBSERVED | {"color": colour, "markersize": 2.5}), label=name)
ax.set(xlabel="time $t$", ylabel="population", ylim=(0, 2.4))
ax.legend(ncols=2, loc="upper left", markerscale=2.5)
fig

# %% [markdown]
# These are simulated Lotka-Volterra populations, but we will not tell the model so. Lesson 13 was given the drift, and
# lesson 14 a dictionary of terms. Now $f$ is a small tanh network, which makes $dx = f(x)\,dt + L\,d\beta$ a
# **neural SDE**.
#
# A network needs thousands of gradient steps, so each step had better be cheap. In the last two lessons a
# step visited the whole series, and every stretch of time had parameters of its own. After this lesson you can
#
# - estimate the free energy in two ways, with a solver and without, and measure what each costs;
# - train on a series of any length, with a fixed number of parameters and a fixed cost for each step;
# - say what the bound gets wrong about noise and rotation, and repair it;
# - find a small hidden state behind many sensors, and forecast from it.

# %% [markdown] tags=["slide"]
# ## One cost, two routes
#
# The prior's drift $f$ is a network. If $q$ is an SDE with drift $g$ and the same $D$, lesson 13 gave us
#
# $$C = -\sum_n \mathbb E_q \log p(y_n \mid x(t_n)) + \int_0^T \mathbb E_q[\ell]\,dt, \qquad
# \ell = \tfrac12\, r^\top D^{-1} r, \qquad r = f - g .$$
#
# We must estimate the averages from samples of $x$. **Where do we get them?**

# %% [markdown]
# As in lesson 14 we take $D$ to be diagonal. We drop the KL of the first state, which amounts to fitting its prior too. And we
# fit one value for each weight of $f$, so the parameters have no KL either.
#
# The first route is to **simulate** (Tzen and Raginsky 2019; Li et al. 2020). Let $g = f + \Delta f$, where the correction
# $\Delta f$ is a second network that sees the state and the nearby observations. Then $r = -\Delta f$. Run Euler-Maruyama,
# add up $\ell$ and the misfit along the way, and let lesson 02's tape differentiate through the loop. This is lesson 10's
# latent ODE with noise, and its gradient is BPTT. The posterior can have any shape, but every step must wait for the one before.
#
# Now look at $C$ again. Each average involves $x$ at *one* time. As lesson 14 found, we do not need a path.

# %% [markdown] tags=["slide"]
# ### Paths, or points
#
# Either simulate $dx = (f + \Delta f)\,dt + L\,d\beta$, or draw $x = m(t) + s(t)\,\epsilon$ wherever we need it.

# %% tags=["more"]
# Figure: the two routes
two_routes()

# %% [markdown]
# The second route is to **sample** the marginals directly (Course and Nair 2023).

# %% [markdown] tags=["slide"]
# ## The drift of $q$, with no solver
#
# Choose the mean $m(t)$ and the standard deviation $s(t)$ first. Lesson 14 found the linear drift that produces them:
#
# $$x = m + s\,\epsilon, \qquad g = \frac{dm}{dt} + \Big(\frac{ds}{dt} - \frac{D}{2s}\Big)\,\epsilon .$$
#
# Pick a time and draw $\epsilon$. Then $x$, $g$, $f(x)$ and $\ell$ follow at once, whatever happened earlier.

# %% [markdown]
# With several states, the same formula holds for each. What remains is to supply the two curves. In lesson 14, $m$ and
# $\log s$ were cubic splines with free coefficients, so twice the data meant twice the parameters. Yet the job is the same
# everywhere: look at the nearby observations, and say where the state is. So let us learn the *job*, once.

# %% [markdown] tags=["slide"]
# ## Amortise: one encoder for all times
#
# Each observation gets one bump of the spline. A network, the **encoder**, reads the 17 nearest observations and returns
# that bump's coefficients for $m$ and $\log s$.

# %%
series = latent_sde.prepare(t, y, sigma=0.05)  # gives each column mean 0 and spread 1
params = latent_sde.init(series)
coef_m, coef_log_s = encode(params, series, np.arange(-1, 502))  # one bump beyond each end

# %% tags=["more"]
# Figure: from observations to a coefficient, and from coefficients to a curve
alt = (
    "Seventeen observations set the height of one bump. The bumps add up to a smooth curve through the data."
)
fig, ax = figure(alt, size=(9, 3))
fine = np.linspace(0.3, 4.8, 900)
bumps = splines.basis(fine, 0, 50, 500).matrices()[0] * coef_m[:, 0]
ax.axvspan(1.55, 3.25, color=ORANGE, alpha=0.13, linewidth=0)
ax.plot(t[3:49], series.y[3:49, 0], **OBSERVED)
ax.plot(t[16:33], series.y[16:33, 0], "o", color=ORANGE, markersize=5, label="what the encoder reads")
ax.plot(fine, bumps[:, 2:52], color=GREY, linewidth=0.5)
ax.fill_between(fine, bumps[:, 25], color=ORANGE, linewidth=0, zorder=3, label="the bump that it sets")
ax.plot(fine, bumps.sum(axis=1), **PREDICTION, label="$m(t)$, the sum of the bumps")
ax.set(xlabel="time $t$", ylabel="prey, standardised", xlim=(0.3, 4.8))
fig.legend(loc="outside upper center", ncols=3)
fig

# %% [markdown]
# To **amortise** a cost is to spread it over many uses. The encoder's weights are shared over time, just as an RNN's are, so
# their number does not depend on the length of the series. We start it off as a local average plus a small learned
# correction, which is why this untrained curve already looks sensible. Course and Nair interpolate with a learned kernel
# where we use a spline.
#
# With $m$ and $s$ in hand, $\ell$ takes a few lines. The call `net(params.drift, x)` is our $f(x)$.


# %%
def curves(times):
    """m, s and their time derivatives."""
    basis = splines.basis(times, 0, 50, 500)
    s = np.exp(basis.value(coef_log_s))
    return basis.value(coef_m), s, basis.slope(coef_m), s * basis.slope(coef_log_s)


def ell(times, eps):
    (m, s, dm_dt, ds_dt), D = curves(times), np.exp(params.log_D)
    r = net(params.drift, m + s * eps) - dm_dt - (ds_dt - D / (2 * s)) * eps
    return (r**2 / D).sum(axis=-1) / 2


# %% [markdown]
# The misfit has lesson 13's closed form, once we return to the units of the data. For the bending we use three times in each
# interval of the spline, and $5 \times 5$ Gauss-Hermite points for $\epsilon$.

# %%
m, s, _, _ = curves(t)
squares = (y - series.centre - series.scale * m) ** 2 + (series.scale * s) ** 2
misfits = np.sum(squares / 0.05**2 + np.log(2 * np.pi * 0.05**2), axis=1) / 2  # one for each observation


def ell_bar(times):
    return sum(w * ell(times, eps) for eps, w in zip(*gauss_hermite(2)))


nodes, weights = splines.quadrature(0, 50, 500)
C = misfits.sum() + weights @ ell_bar(nodes)
print(f"C = {C:.1f}, from {25 * len(nodes):,} values of the drift")

# %% [markdown]
# That is the free energy, by careful quadrature over all of time. (It is negative because a density can exceed 1.) But a gradient
# step does not need a careful answer. It needs one that is *right on average*.

# %% [markdown] tags=["slide"]
# ### An integral is a length times an average
#
# In each strip, draw one time and one $\epsilon$. On average, the bar has the area under the curve.

# %% tags=["more"]
# Figure: the bending of one unit of time, and two estimates of it
alt = "Twice, ten bars of random height stand over the same curve. Their area is near the area under it."
fig, axes = figure(alt, ncols=2, size=(9, 2.8), sharey=True)
fine, strips, dice = np.linspace(2, 3, 300), 2 + np.arange(10) / 10, np.random.default_rng(0)
for ax in axes:
    drawn = strips + dice.random(10) / 10
    heights = ell(drawn, dice.normal(size=(10, 2)))
    ax.bar(strips, heights, 0.1, align="edge", color=BLUE, alpha=0.2, edgecolor="white")
    ax.plot(drawn, heights, "o", color=BLUE, markersize=4, label=r"$\ell$ at one draw")
    ax.plot(fine, ell_bar(fine), **TRUTH, label=r"$\mathbb{E}_q[\ell]$")
    areas = heights.mean(), np.trapezoid(ell_bar(fine), fine)
    ax.set(xlabel="time $t$", title="area of the bars {:.1f}, under the curve {:.1f}".format(*areas))
axes[0].set_ylabel("nats per unit time")
axes[0].legend()
fig

# %% [markdown]
# The same trick works once more. A sum over many stretches of time is their number times their average, so we need only visit a few.

# %% [markdown] tags=["slide"]
# ## A few windows stand for them all
#
# Cut the series into $N_w$ windows of length $\tau$, each with ten observations. Draw $N_b$ of them. In each, draw one time
# $t_j$ from every tenth of the window, and one $\epsilon_j$ for each time:
#
# $$\hat C = \frac{N_w}{N_b} \sum_{\text{windows drawn}} \Big[ -\sum_{n \text{ in it}} \mathbb E_q \log p(y_n \mid x(t_n))
# + \frac{\tau}{10} \sum_{j=1}^{10} \ell(t_j, \epsilon_j) \Big], \qquad \mathbb E[\hat C] = C .$$

# %% [markdown]
# Our series has $N_w = 50$ windows, with $\tau = 1$. The very first observation lies in none of them, so we add it separately.


# %%
def estimate(windows, rng):
    strips = (10 * windows[:, None] + np.arange(10)).ravel()  # strip k ends at observation k + 1
    times, eps = (strips + rng.random(len(strips))) / 10, rng.normal(size=(len(strips), 2))
    return misfits[0] + 50 / len(windows) * np.sum(misfits[strips + 1] + ell(times, eps) / 10)


# %% [markdown]
# The library's `amortised_cost` does the same on lesson 02's tape, and runs the encoder only on the windows that were drawn.

# %% [markdown] tags=["slide"]
# ### Is it really unbiased?

# %% tags=["more"]
rng = np.random.default_rng(0)
batches = rng.integers(50, size=(1000, 16))
ours = np.array([estimate(windows, rng) for windows in batches])
library = np.array([amortised_cost(params, series, windows, rng) for windows in batches])
print(f"by quadrature:              {C:.0f}")
print(f"one estimate:               {ours[0]:.0f}, from 160 values of the drift")
for name, values in (("ours", ours), ("the library's", library)):
    print(f"{'mean of ' + name + ':':27} {values.mean():.0f} ± {values.std() / np.sqrt(1000):.0f}")

# %% [markdown]
# One estimate is well off, and the average of 1,000 is right, within its error.
#
# The windows are only a way to sample a sum. Neighbours share the bumps at their border, so there is still *one* continuous
# $q$, and $C$ still bounds $-\log p(y)$. If each window could start wherever it liked, the path could jump for free, and the
# bound would be lost.

# %% [markdown] tags=["slide"]
# ### Question: fewer windows
#
# **Predict, then slide.** The parameters stay fixed. A step draws 1 window, and not 16. What happens to its estimates?
#
# - [ ] They come out too low.
#   The factor $N_w / N_b$ makes up for the windows left out.
# - [x] They scatter 4 times as much.
#   The variance of an average is one over its size.
# - [ ] They scatter 16 times as much.
#   That is the variance. The scatter is its root.

# %% [markdown] tags=["slide"]
# ### The windows drawn at each step

# %% tags=["more"]
explore.windows()

# %% [markdown]
# Four times the windows halves the scatter, and even one window is right on average. A darker stripe is a window that was drawn
# twice, which does no harm. The gradient of $\hat C$ is unbiased too, so we hand it to Adam, and train the encoder, the drift
# and $D$ together. We will report errors as root mean squares.


# %%
def rms(values):
    return np.sqrt(np.mean(values**2))


# %% [markdown] tags=["slide"]
# ## Training

# %% tags=["more"]
fit = latent_sde.fit(t, y, sigma=0.05)
forecast = fit.model.forecast(world.t[501:])  # solves dx/dt = f(x) from the last mean

true_drift = systems.lotka_volterra(world.x[:501])
print(fit.message)
print(f"error of the state     {rms(fit.m - world.x[:501]):.3f}, against a noise of 0.05")
print(f"error of the drift     {rms(fit.model.drift(world.x[:501]) - true_drift) / rms(true_drift):.0%}")
print(f"error of the forecast  {rms(forecast - world.x[501:]):.3f}")

# %% [markdown] tags=["slide"]
# ### Trained without a solver, and yet it forecasts

# %% tags=["more"]
# Figure: the learned drift, and its forecast
alt = "Left, arrows of the learned drift circle along the data. Right, the forecast lies on the true path."
fig, (left, right) = figure(alt, ncols=2, width_ratios=(2, 3))
mesh = np.stack(np.meshgrid(np.linspace(0.2, 2.3, 12), np.linspace(0.1, 1.15, 10)), axis=-1)
left.plot(*y.T, **(OBSERVED | {"markersize": 1.5}))
left.quiver(*mesh.T, *fit.model.drift(mesh).T, color=BLUE, angles="xy", width=0.005)
left.set(xlabel="prey", ylabel="predators")
right.plot(t[400:], y[400:], **(OBSERVED | {"markersize": 2.5}))
right.plot(world.t[400:], world.x[400:], **TRUTH)[0].set_label("truth")
right.plot(world.t[501:], forecast, **(PREDICTION | {"linewidth": 2.6}))[0].set_label("forecast")
right.set(xlabel="time $t$", ylabel="population", ylim=(0, 2.6))
right.legend(ncols=2, loc="upper left")
fig

# %% [markdown]
# The state is known about five times as precisely as one observation gives it, and the learned equation stays on the truth for
# almost two cycles. Training asked only that $f$ agree with the velocity of $q$, point by point.
#
# ## The bound searches, and a filter measures
#
# Those populations had no noise in their dynamics. Here is a system that has: a particle in a double well,
# $dx = (x - x^3)\,dt + 0.7\,d\beta$, so $D = 0.49$. We read it every 0.1 with $\sigma = 0.05$, and lose the readings from $t = 10$ to 13.

# %%
ticks = np.arange(3000) / 10
particle = sde.simulate(lambda t, x: x - x**3, lambda t, x: 0.7, [1.0], ticks, substeps=10)[:, 0, 0]
glimpses = particle + 0.05 * np.random.default_rng(1).normal(size=3000)
glimpses[100:130] = np.nan

# %% [markdown] tags=["slide"]
# ### Question: who should measure $D$?
#
# The true path is rough, and $q$'s mean is a smooth spline. Which $D$ minimises $C$?
#
# - [ ] The true one, given enough data.
#   The bound's gap grows with the data too.
# - [ ] A larger one, to excuse the spline.
#   A larger $D$ puts sharper cusps in the posterior, and widens the gap.
# - [x] A smaller one.
#   The gap grows with $D$, so the bound buys tightness by denying noise.

# %% [markdown]
# Lesson 13's explorer of the bound and the likelihood against $D$ showed this. And the drift follows: with half the noise, half the
# pull keeps the particle where we saw it. So `fit` has a last stage. It hands $D$, $\sigma$ and a gain on the network's drift
# to lesson 12's `sde.fit`. It also tries a linear drift and a reshaped one, and charges a nat for each parameter.
# The filter also gives the path and its band, and checks the one-step errors. With one state, half the usual steps of Adam will do.

# %% [markdown] tags=["slide"]
# ### Measured by the likelihood

# %% tags=["more"]
wells = latent_sde.fit(ticks, glimpses, sigma=0.05, steps=1000)
print(f"D is 0.49. The bound says {wells.bound.D[0]:.2f}, and the likelihood {wells.model.D[0]:.2f}.")
print(
    f"The band holds the path {np.mean(abs(wells.m[:, 0] - particle) < 2 * wells.s[:, 0]):.0%} of the time."
)
print(wells.check)

# %% [markdown] tags=["slide"]
# ### The bound finds the wells, and the filter their depth

# %% tags=["more"]
# Figure: the drift before and after the last stage, and the path across the gap
alt = "Left, the bound's drift is too flat, and the measured one lies near the truth. Right, a band swells over the gap."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3), width_ratios=(2, 3))
places = np.linspace(-1.5, 1.5, 100)[:, None]
left.axhline(0, color=GREY, linewidth=0.6)
left.plot(places, places - places**3, **TRUTH, label="truth")
left.plot(places, wells.bound.drift(places), ":", color=ORANGE, label="by the bound")
left.plot(places, wells.model.drift(places), **PREDICTION, label="measured")
left.set(xlabel="state $x$", ylabel="drift $f$")
left.legend(loc="upper right")
right.plot(ticks[50:180], particle[50:180], **(TRUTH | {"linewidth": 0.8}))
right.plot(ticks[50:180], glimpses[50:180], **(OBSERVED | {"markersize": 2.5}))
band(right, ticks[50:180], wells.m[50:180, 0], wells.s[50:180, 0])
right.set(xlabel="time $t$", ylabel="state $x$")
fig

# %% [markdown] tags=["slide"]
# ## One Gaussian, many drifts
#
# In one dimension, $m$ and $P$ fix the drift of $q$. In two they do not. Each of these flows holds the same Gaussian still.

# %% tags=["more"]
# Figure: three drifts with the same marginals
same_marginals()

# %% [markdown]
# Our simple $q$ has a second price. For a full covariance, its drift $-Gx + u$ must solve
#
# $$G P + P G^\top = D - \dot P.$$
#
# Both sides are symmetric, so in two dimensions this is three equations for four unknowns. The freedom that is left is a **spin**.
# Add $\Omega P^{-1}$ to $G$, where $\Omega = -\Omega^\top$, and the left side gains $\Omega + \Omega^\top = 0$. The extra drift only
# stirs the Gaussian round its own contours.

# %% [markdown] tags=["slide"]
# ### The Kronecker sum picks one
#
# Ask for a *symmetric* $G$, and turn the axes so that $P$ is diagonal, with eigenvalues $p_i$.

# %% tags=["more"]
G11, G12, G22, p1, p2 = sp.symbols("G_11 G_12 G_22 p_1 p_2")
G_sym, P_diag = sp.Matrix([[G11, G12], [G12, G22]]), sp.diag(p1, p2)
show({"G P + P G": (G_sym * P_diag + P_diag * G_sym).applyfunc(sp.factor)})

# %% [markdown] tags=["more"]
# Entry $(i, j)$ is just multiplied by $p_i + p_j$. So divide $D - \dot P$ by that, and turn the axes back.

# %% [markdown]
# The papers write this as one linear system. Let $\operatorname{vec}$ stack a matrix's entries in a vector, and let $A \otimes M$
# replace each $A_{ij}$ by the block $A_{ij} M$. The system's matrix is the **Kronecker sum** $P \oplus P$:
#
# $$(P \oplus P)\,\operatorname{vec} G = \operatorname{vec}(D - \dot P), \qquad P \oplus P = P \otimes I + I \otimes P .$$
#
# For a diagonal $P$ and $D$ this is the formula that we have used all along. But was it wise to choose no spin? The marginals cannot
# see a spin, but the bending can. Take a prior that spirals inwards,
#
# $$f = Jx, \qquad J = \begin{pmatrix} -1/2 & -w \\ w & -1/2 \end{pmatrix}, \qquad D = I .$$
#
# It settles at $P = I$, and with no data that is the posterior too.

# %% [markdown] tags=["slide"]
# ### Question: a $q$ that cannot turn
#
# **Predict, then slide.** The prior has variance 1 and spins at the rate $w$. Leave $q$'s spin at 0, and raise $w$ to 3. What is $q$'s best variance $p$?
#
# - [x] Less than 1.
#   The missing turn costs $w^2 p$, so $q$ huddles.
# - [ ] Still 1.
#   A spin leaves the marginals alone, but $C$ compares drifts.
# - [ ] More than 1.
#   Far from the centre, the two drifts differ most.

# %% [markdown] tags=["slide"]
# ### A spin that the marginals cannot see

# %% tags=["more"]
hidden_spin()

# %% [markdown]
# The blue disc shrinks inside the true circle. Set both spins to 3, and the cost falls to zero at the true variance. That is the
# **best** $G$, which has lesson 13's form $-J + 2D\Psi$, with the symmetric $\Psi$ that gives the chosen $\dot P$.
#
# Lesson 14 found too slow a rate of turning. Is the spin to blame? Take 200 readings of this system with $w = 3$, and hand $q$ the exact $m$ and $P$ from lesson 12's
# smoother. Then regress $q$'s drift on $q$'s state, as lesson 14 did:
# $\hat J = \int (\dot m\, m^\top - G P)\,dt\; \big[\int (m m^\top + P)\,dt\big]^{-1}$.

# %%
J, I = np.array([[-0.5, -3], [3, -0.5]]), np.eye(2)
t_spin, between = np.arange(1, 201) / 2, np.arange(0.525, 100, 0.05)
prior = linear_sde.Model(-J, [0, 0], I, B=I, R=0.1, m0=[0, 0], P0=I)


def regressed_w(seed):
    x = sde.simulate(lambda t, x: x @ J.T, lambda t, x: 1.0, [1.0, 0.0], t_spin, seed=seed, substeps=100)[
        :, 0
    ]
    seen = x + np.sqrt(0.1) * np.random.default_rng([seed, 1]).normal(size=x.shape)
    now, soon = (linear_sde.smooth(prior, t_spin, seen, at=between + nudge) for nudge in (0, 1e-5))
    m, P = now.means, now.covs
    dm_dt, dP_dt = (soon.means - m) / 1e-5, (soon.covs - P) / 1e-5
    both = {
        "symmetric G": svise_linear.symmetric_G(P, dP_dt, I),
        "best G": svise_linear.best_G(P, dP_dt, I, J),
    }
    J_hat = {
        name: (dm_dt.T @ m - (G @ P).sum(0)) @ np.linalg.inv(m.T @ m + P.sum(0)) for name, G in both.items()
    }
    return {name: (one[1, 0] - one[0, 1]) / 2 for name, one in J_hat.items()}


# %% [markdown] tags=["slide"]
# ### The symmetric $G$ slows the rotation, whose true rate is 3

# %% tags=["more"]
rates = pd.DataFrame({f"record {seed}": regressed_w(seed) for seed in range(4)})
rates.round(2)

# %% [markdown]
# Even with perfect marginals, the symmetric $G$ is biased. The mean turns, the cloud around it does not, and the regression averages
# the two. The best $G$ is right, but it needs a full $P$ and the drift's Jacobian. We keep the cheap one for the search, and the
# filter's gain, a matrix, puts the rotation back.
#
# ## Which route is cheaper?
#
# For comparison, here is the heart of the simulated method. The encoder gives each window its first state, so the windows do not
# join up: we give up the bound to keep the loop short. Read just that loop. The `correction` is $\Delta f$, which sees the state and the
# observations `ahead`, and the next line is an Euler-Maruyama step.

# %%
source(simulate)

# %% [markdown]
# Li et al. save memory with a stochastic version of lesson 09's adjoint. Our windows are short enough for the tape.
#
# We measure one step of each method, from the same untrained drift. To see how noisy a gradient is, we compute it 30 times with
# fresh draws, and add up the variances of its entries for the drift's weights.

# %% [markdown] tags=["slide"]
# ### The price of one step

# %% tags=["more"]
methods = "amortised", "simulated"  # timed on this computer
efforts = {name: measure(latent_sde.init(series, name), series, repeats=30) for name in methods}
rows = ["parameters", "calls of f, in turn", "values of f", "milliseconds", "gradient variance"]
pd.DataFrame(efforts, index=rows).map(lambda value: f"{value:,.0f}" if value > 10 else f"{value:.2g}")

# %% [markdown]
# The simulation needs twice the values of $f$, and as many again of $\Delta f$. Worse, it needs them in twenty calls, one after
# another. That makes a step several times as slow. Its gradient is also over a hundred times as noisy at the start, since an
# untrained path wanders far from the data. That gap narrows to a small factor once $\Delta f$ has learned to steer.

# %% [markdown] tags=["slide"]
# ### Question: the race
#
# **Predict, then press Start.** Each method gets the same time on your computer. Whose drift will be nearer the truth?
#
# - [ ] The simulated, whose posterior can have any shape.
#   With such clean data the posterior is a single ribbon, so flexibility buys nothing.
# - [x] The amortised.
#   Its steps are cheaper, and its gradients less noisy.
# - [ ] Neither: they estimate the same cost.
#   Equal averages can come with very unequal noise.

# %% [markdown] tags=["slide"]
# ### Both methods on the same clock

# %% tags=["more"]
explore.race()

# %% [markdown]
# The amortised drift is soon within about 10% of the truth, while the simulated one lags, and its cycle fades or slips out of
# step. It is not only the price of a step: the amortised $q$ follows the data from the start, whereas $\Delta f$ must first learn how.
# Give both more time and the gap shrinks.
#
# Now let us check the promise about long series.

# %%
lengths, scaling = [500, 5_000, 50_000, 500_000], {name: [] for name in methods}
for N in lengths:
    repeated = np.resize(y, (N, 2))
    longer = latent_sde.prepare(np.arange(N) / 10, repeated, sigma=0.05)
    for method, results in scaling.items():
        results.append(measure(latent_sde.init(longer, method), longer, 10))

# %% [markdown] tags=["slide"]
# ### A thousand times the data, at the same price

# %% tags=["more"]
# Figure: parameters and time against the length of the series
alt = "The number of parameters and the time of a step are flat in the length of the series; free coefficients would grow."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3), sharex=True)
for method, results in scaling.items():
    left.loglog(lengths, [one.parameters for one in results], "o-", color=COLOURS[method], label=method)
    right.plot(lengths, [one.milliseconds for one in results], "o-", color=COLOURS[method])
left.loglog(lengths, [4 * (N + 2) for N in lengths], ":", color=GREY, label="free spline coefficients")
left.set(xlabel="observations $N$", ylabel="parameters")
right.set(xlabel="observations $N$", ylabel="milliseconds a step", ylim=(0, 1.3 * right.get_ylim()[1]))
left.legend()
fig

# %% [markdown]
# Both methods are flat, because both use the shared encoder and a few windows. Of course, a longer series that holds more *kinds* of
# behaviour will need more steps. The filter measures on a sample of about 4,000 readings.

# %% [markdown] tags=["slide"]
# ## A state behind many sensors
#
# A lamp swings past twelve light sensors. As in lesson 10, a **decoder** network $\varphi$ maps a small state to what we see:
#
# $$y_n = \varphi(x(t_n)) + \text{noise}.$$
#
# One picture shows where the lamp is, but not which way it is going. So we ask for *two* hidden states.

# %% [markdown]
# Our lamp rides on a simulated Van der Pol oscillator. In the method, little changes. The misfit has no closed form now, so we estimate it with one more draw of $x$ for each observation. The encoder
# starts from the two leading principal components of what it reads.

# %% tags=["more"]
lamp = light_sensors.watch(np.arange(321) / 5, n_sensors=12, sigma=0.1)
hidden = latent_sde.fit(lamp.t[:251], lamp.y[:251], sigma=0.1, n_latent=2, steps=1000)
pictures = hidden.model.decode(hidden.model.forecast(lamp.t[251:]))

# %% [markdown] tags=["slide"]
# ### Twelve sensors, two states, one loop

# %% tags=["more"]
# Figure: the encoder's hidden state, and the pictures that it forecasts
alt = "Left, the hidden state runs round a loop. Right, the forecast continues the zigzag of light across the sensors."
fig, (left, right) = figure(alt, ncols=2, width_ratios=(2, 4))
encoded, _ = hidden.bound.states()
for side, colour, name in ((1, GREEN, "lamp going up"), (-1, PURPLE, "lamp going down")):
    left.plot(*encoded[side * lamp.x[:251, 1] > 0].T, "o", color=colour, markersize=2.5, label=name)
left.set(xlabel="first hidden state", ylabel="second hidden state")
left.legend(loc="center", handletextpad=0, markerscale=2)
film, extent = np.r_[lamp.y[180:251], pictures].T, (35.9, 64.1, 0.5, 12.5)
right.imshow(film, cmap="gray", vmin=0, vmax=1, aspect="auto", origin="lower", extent=extent)
right.plot(lamp.t[251:], 6.5 + 2.2 * lamp.x[251:, 0], color=ORANGE, linewidth=1.4, label="true position")
right.axvline(50.1, color="white")
right.set(xlabel="time $t$", ylabel="sensor", title="observed")
right.set_title("forecast", loc="right")
right.legend(loc="lower right")
fig

# %% [markdown]
# The model has put the two directions of travel on opposite sides of a loop. It has invented something like a velocity, which no sensor
# measures. The axes themselves mean nothing, since the decoder could undo any warping of them.
#
# A decoder can also have *fewer* outputs than the state. So let us end where the course began, with the sunspots. We give two hidden
# states the square root of the yearly count up to 1969, and ask for the next 39 years. A linear model gets the same task.

# %%
root = np.sqrt(data.sunspots())
past, future = root.loc[:1969], root.loc[1970:]
sun = latent_sde.fit(past.index, past, n_latent=2)
with quietly():
    ar9 = arma.fit(past, p=9, q=0).model
outlooks = {
    "latent SDE": sun.model.decode(sun.model.forecast(future.index))[:, 0],
    "AR(9)": arma.forecast(ar9, past, len(future)).mean,
}
for name, outlook in (outlooks | {"the mean": past.mean()}).items():
    print(f"{name:11} misses by {rms(outlook - future):.1f}")

# %% [markdown] tags=["slide"]
# ### The sunspots, one last time

# %% tags=["more"]
# Figure: two forecasts of 39 years
fig, ax = figure(
    "Both forecasts continue the solar cycle after 1969, with peaks that are too low.", size=(9, 3)
)
ax.plot(root.loc[1930:], **TRUTH, label="observed")
for (name, outlook), colour in zip(outlooks.items(), (BLUE, ORANGE)):
    ax.plot(future.index, outlook, **(PREDICTION | {"color": colour}), label=name)
ax.set(xlabel="year", ylabel="square root of the count", ylim=(0, 16.5))
ax.legend(ncols=3, loc="upper right")
fig

# %% [markdown]
# Two hidden states have found a cycle of about eleven years. Both models beat the mean, both miss the height of the peaks, and thousands of
# weights do worse than nine. Our forecast keeps its swing only because it leaves out the noise. Noisy paths lose step with each
# other, so their average fades. `sun.forecast` gives that average of the state, with its spread.

# %% [markdown] tags=["slide"]
# ## Where it breaks
#
# Back to the prey and predators. Start them somewhere that the data never went.

# %% tags=["more"]
# Figure: the true and the learned equation, from a new start
alt = "From a point inside the observed orbit, the true path is a small closed loop, and the learned one leaves it."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3), width_ratios=(2, 3))
elsewhere = systems.observe(systems.lotka_volterra, [1.0, 0.35], world.t[:301], 0).x
imagined = fit.model.forecast(50 + world.t[:301], x0=[1.0, 0.35])
left.plot(*y.T, **(OBSERVED | {"markersize": 1.5}))
for path, style, name in ((elsewhere, TRUTH, "truth"), (imagined, PREDICTION, "learned")):
    left.plot(*path.T, **style)
    right.plot(world.t[:301], path[:, 0], **style, label=name)
left.set(xlabel="prey", ylabel="predators")
right.set(xlabel="time since the start", ylabel="prey", ylim=(0.3, 2.2))
right.legend(ncols=2, loc="upper left")
fig

# %% [markdown]
# The true populations keep to their small loop. The learned equation sends them out to the only orbit that it knows.
# The cost compares $f$ with $g$ only where $q$ goes, and one orbit says little about the others. Lesson 14's dictionary carries a law to
# new places because it assumes more. A network assumes less, and must be shown.
#
# And our $q$ and our filter are both Gaussian, so they inherit lesson 13's trouble with two valleys.

# %% [markdown]
# ## Looking back
#
# Why does the encoder read eight observations *after* its own time? Because the future has something to say about the present. Again and
# again in this course, a backward pass has brought that news. Let us give four of them one small problem: a state starts near 1, decays,
# and meets two readings.

# %%
times, readings = np.array([1.0, 2.0]), np.array([1.2, -0.8])
steps, target = np.arange(1, 21) / 10, np.full(20, np.nan)
target[[9, 19]] = readings

# %% [markdown]
# Lesson 03's neuron gets one pulse, and back-propagates its errors.

# %%
network, pulse = rnn.Params(a=0, b=1, c=0, d=0.95, e=1), 2 * np.eye(20, 1)
h = rnn.forward(network, pulse).h[:, 0]
dC_dh = rnn.backward(network, pulse, np.nan_to_num(h - target)).dC_dh[:, 0]

# %% [markdown]
# Lesson 07's smoother moves each predicted mean to $m^s = m^- - P^- \lambda$, so we can read off its $\lambda$.

# %%
chain = kalman.Model(A=0.9, B=1, Q=0.05, R=0.5, m0=1, P0=0.1)
filtered, smoothed = kalman.filter(chain, target), kalman.smooth(chain, target)
m_pred = np.r_[chain.m0, chain.A * filtered.means[:-1, 0]]
P_pred = np.r_[chain.P0, chain.A**2 * filtered.covs[:-1, 0, 0] + chain.Q]
dC_dm = (m_pred - smoothed.means[:, 0]) / P_pred

# %% [markdown]
# For $dz/dt = -z$, lesson 09's adjoint obeys $d\lambda/dt = \lambda$, so each error fades exponentially into the past.
# And lesson 13's fit returns its multipliers.

# %%
clock = np.linspace(0, 2, 201)
z, errors = np.exp(-clock), np.exp(-times) - readings
adjoint = sum(error * np.exp(clock - t_n) * (clock <= t_n) for t_n, error in zip(times, errors))

decay = vgpa.Model(lambda x: -x, D=0.5, R=0.5, mu0=1, Sigma0=0.1)
q = vgpa.fit(decay, times, readings, start=0, progress=False)

# %% [markdown] tags=["slide"]
# ### One idea, four times

# %% tags=["more"]
# Figure: the backward passes of the course
passes = [
    Pass("03. BPTT", steps, h, dC_dh, "h_t", r"\partial C/\partial h_t", True),
    Pass("07. Kalman smoother", steps, m_pred, dC_dm, "m_t^-", r"\partial(-\log p)/\partial m_t^-", True),
    Pass("09. Adjoint ODE", clock, z, adjoint, "z(t)", r"\partial C/\partial z(t)", False),
    Pass("13. Multipliers", q.t, q.m[:, 0], q.lam[:, 0], "m(t)", r"\partial C/\partial m(t)", False),
]
backward_passes(passes, times, readings)

# %% [markdown]
# A network, a statistician's filter, a differential equation and a variational bound, each with its own literature and its own name for
# the red curve. Read any of them from right to left. It jumps at a reading in proportion to the error there, and then travels into the past through
# the transpose of whatever carried the state forwards. It is lesson 02's one rule: ask your children, and add up their answers.
#
# Today's method has no pass through time. Its encoder *learns* to guess what the nearby future would have said. And we trained that
# encoder with a backward pass.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - The free energy needs the state at single times, so we can sample points and skip the solver.
# - A shared encoder fixes the number of parameters. Random windows fix the cost of a step, without bias.
# - Simulation allows any posterior, with slower steps and noisier gradients.
# - The bound shrinks $D$, and the symmetric $G$ slows a rotation. A likelihood repairs both.
# - A learned drift is good only where the data went.
#
# **A recursion forwards computes a value. A recursion backwards computes what the future says about the present.**

# %% [markdown]
# That is the course. When you meet a new model of sequences, ask what its state is, what carries it forwards, and what the cost is. The
# backward pass will follow, and you can now derive it yourself. The last [exercises](../exercises/15_amortised_sdes.ipynb) take some noise
# out of the estimate, and put some back into the forecast.
#
# ## References
#
# - K. Course and P. B. Nair (2023). Amortized reparametrization: efficient and scalable variational inference for latent SDEs. *NeurIPS* 36.
# - K. Course and P. B. Nair (2023). State estimation of a physical system with unknown governing equations. *Nature* 622. The Kronecker sum.
# - X. Li, T.-K. L. Wong, R. T. Q. Chen and D. Duvenaud (2020). Scalable gradients for stochastic differential equations. *AISTATS*.
# - B. Tzen and M. Raginsky (2019). Neural stochastic differential equations: deep latent Gaussian models in the diffusion limit.
#   arXiv:1905.09883.
# - D. P. Kingma and M. Welling (2014). Auto-encoding variational Bayes. *ICLR*. The encoder, and $x = m + s\,\epsilon$.
# - Data: NOAA National Geophysical Data Center.
