# %% [markdown] tags=["slide"]
# # 10. Latent ODEs
#
# Four things moved, and we glimpsed each of them twenty times. **Where was each one between the glimpses, and where will it go next?**

# %%
import numpy as np

from course_lib import data
from course_lib.data import spirals
from course_lib.explore import latent_odes as explore
from course_lib.models import gap_rnn, latent_ode
from course_lib.numerics import optimise, tape
from course_lib.numerics.results import quietly
from course_lib.plots import BAND, BLUE, GREEN, GREY, OBSERVED, ORANGE, PREDICTION, PURPLE, TRUTH, figure
from course_lib.plots.latent_odes import architecture, sightings, square
from course_lib.plots.source import source

training = spirals.noisy(500)  # times .t, of shape (500, 20), and points .y, of shape (500, 20, 2)
held_out = spirals.noisy(200, seed=1)

# %% tags=["more"]
# Figure: four of 500 series
sightings(training.t[:4], training.y[:4])

# %% [markdown]
# Behind each series is a spiral that makes one turn between $t = 0$ and $t = 1$. Each has its own starting radius, and
# its own starting angle within half a radian of due east. Each also has a **sense**: half turn clockwise, and half the
# other way. Every coordinate carries noise of standard deviation
# 0.3, and every series is seen at its own random times. The model will be told none of this. (On the axes of
# our figures, $y_1$ and $y_2$ are the two coordinates. In formulas, $y_n$ is the whole of observation $n$.)
#
# Lesson 09's method cannot work here. It started each path at an observation, and these are far too noisy. Worse, a
# field has one velocity at each place, and here one point goes up where another goes down. *What we see is not the
# state.* We met that in Part II, and the answer is the same: a hidden state, and a posterior over it. After this
# lesson you can
#
# - train a model with a hidden ODE by a lower bound on its likelihood, and differentiate through a random draw;
# - reconstruct and extrapolate noisy, irregular series, with error bars that hold;
# - say what equation a decoded path obeys, and what this kind of model can never do.

# %% [markdown] tags=["slide"]
# ## A hidden ODE
#
# Each series draws its own starting state. Then one shared ODE moves it, and a **decoder** $\varphi$ maps it to what we see:
#
# $$z(0) \sim \mathcal N(0, I), \qquad \frac{dz}{dt} = f(z), \qquad y_n \sim \mathcal N\big(\varphi(z(t_n)),\, R\big).$$
#
# To learn $f$, $\varphi$ and $R$ we want the likelihood of a series $y = (y_1, \dots, y_N)$:
#
# $$p(y) = \int p\big(y \mid z(0)\big)\; p\big(z(0)\big)\; dz(0).$$

# %% [markdown]
# The state $z$ has $N_z$ entries, and it may have more than $y$ has, which leaves room to store the sense of
# rotation. *Latent* is just another word for hidden. The field $f$ is a small network, and the noise covariance $R$ is
# diagonal. Irregular times $t_n$ are no trouble, since $z(t)$ exists at every time.
#
# Compare lesson 07. There the state received fresh noise at each step. Here *all* the state's randomness is in its
# start, which we shall call $z_0$ for short. And there everything was linear, so the integral was Gaussian. Here $z_0$
# passes through a network and a solver, and the integral has no formula.
#
# Could we draw $z_0$ from the prior and average $p(y \mid z_0)$? Nearly every draw would miss twenty observations by
# miles, and contribute nothing. We should draw from a distribution $q(z_0)$ that has *looked at the data*. Lesson 08's
# bound tells us how to correct for that. Take the logarithm of Bayes' rule, and add and subtract $\log q(z_0)$:
#
# $$\log p(y) = \log p(y \mid z_0) - \log \frac{q(z_0)}{p(z_0)} + \log \frac{q(z_0)}{p(z_0 \mid y)} .$$
#
# This holds for every $z_0$, so we may average it over $q$. Each log ratio then becomes a Kullback-Leibler divergence,
# $\mathrm{KL}(q \Vert p) = \mathbb E_q (\log q - \log p)$.

# %% [markdown] tags=["slide"]
# ## The evidence lower bound
#
# For any distribution $q$ of the start $z_0$,
#
# $$\log p(y) = \underbrace{\mathbb E_q \log p(y \mid z_0) - \mathrm{KL}\big(q \,\Vert\, p(z_0)\big)}_{\text{ELBO}}
# + \underbrace{\mathrm{KL}\big(q \,\Vert\, p(z_0 \mid y)\big)}_{\ge\, 0}$$
#
# The **ELBO** rewards paths that fit, and charges for straying from the prior. For a Gaussian $q$ with means $m_j$ and standard deviations $s_j$, the charge is
#
# $$\mathrm{KL}\big(q \,\Vert\, p(z_0)\big) = \sum_j \Big(\tfrac12 (m_j^2 + s_j^2 - 1) - \log s_j\Big).$$

# %% [markdown]
# The entries of $z_0$ are independent under $q$, so their charges add. For one entry, $\mathbb E_q \log q = -\log s - \frac12$ and
# $\mathbb E_q \log p = -\frac12 (m^2 + s^2)$, apart from a constant that cancels. That is all the formula says.
#
# The left side, $\log p(y)$, does not depend on $q$. So raising the ELBO over $q$ pushes $q$ towards the posterior, and raising it
# over the model pushes up a floor under the likelihood. EM did these in turn, and set $q$ to the exact posterior. We
# cannot, so we shall do both at once by gradient descent on $C = -\mathrm{ELBO}$.

# %% [markdown] tags=["slide"]
# ### Question: no charge
#
# Drop the KL charge, and maximise $\mathbb E_q \log p(y \mid z_0)$ alone. What becomes of $q$?
#
# - [ ] It becomes the exact posterior.
#   The posterior needs the prior, which enters only through the charge.
# - [x] It shrinks to a point.
#   Any spread adds paths that fit worse. Only $-\log s$ resisted that.
# - [ ] It spreads until it covers every observation.
#   The average is of a *logarithm*, so each bad path costs dearly.

# %% [markdown]
# One obstacle is left. We can estimate the first term by drawing $z_0$ from $q$. But how do you differentiate a random
# draw with respect to the mean of its distribution?

# %% [markdown] tags=["slide"]
# ### Move the randomness out of the way
#
# Draw $\epsilon \sim \mathcal N(0, I)$ first, and then *compute*
#
# $$z_0 = m + s\, \epsilon .$$
#
# This $z_0$ has the distribution $q$, and it is an ordinary node of the flow graph. This is **reparametrisation**:
#
# $$\frac{\partial}{\partial m}\, \mathbb E_q\, g(z_0) = \mathbb E\, g'(m + s\epsilon), \qquad
# \frac{\partial}{\partial s}\, \mathbb E_q\, g(z_0) = \mathbb E\, \big[g'(m + s\epsilon)\, \epsilon\big].$$

# %% [markdown]
# Here $g$ is any smooth function, such as $\log p(y \mid z_0)$, and for a vector we work entry by entry. The distribution of $\epsilon$ does not depend on $m$ or $s$, so
# the derivative passes inside the average. One draw gives a noisy gradient that is right on average, and Adam needs no more.
#
# Let us test all this where we know the answer. Let $z$ be one number that decays, $dz/dt = -z$, so that
# $z(t) = z_0\, e^{-t}$. We see it once, at $t = 0.5$, as $y = 0.9$ with noise of standard deviation 0.3. That is a
# linear observation of $z_0$, so one Kalman update gives the exact posterior and likelihood.

# %%
y_seen, noise, decay = 0.9, 0.3, np.exp(-0.5)
V = decay**2 + noise**2  # the variance of the innovation
m_exact, s_exact = decay / V * y_seen, np.sqrt(1 - decay**2 / V)
loglik = -0.5 * (y_seen**2 / V + np.log(2 * np.pi * V))

# %% [markdown] tags=["slide"]
# ### One hidden number, inferred by gradient descent
#
# The prior is $z_0 \sim \mathcal N(0, 1)$, and we see $z_0\, e^{-0.5}$ once, with noise.


# %% tags=["more"]
def negative_elbo(q, eps):
    m, log_s = q  # with log s as the parameter, s stays positive
    z0 = m + tape.exp(log_s) * eps
    misfit = 0.5 * ((y_seen - decay * z0) / noise) ** 2 + np.log(noise * np.sqrt(2 * np.pi))
    return misfit.mean() + 0.5 * (m**2 + tape.exp(2 * log_s) - 1) - log_s


def objective(q):
    return tape.value_and_gradient(negative_elbo, q, dice.normal(size=30))


dice = np.random.default_rng(0)
steps = list(optimise.adam(objective, (0.0, 0.0), steps=200, rate=0.05, final_rate=0.005))

# %% [markdown] tags=["slide"]
# ### The bound rises until it touches the likelihood

# %% tags=["more"]
# Figure: q on its way from the prior to the posterior
alt = "Left, q moves from the prior to the exact posterior. Right, noisy estimates of the bound rise to the log-likelihood."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3.2))
z = np.linspace(-2.5, 3, 300)


def density(m, s):
    return np.exp(-0.5 * ((z - m) / s) ** 2) / (s * np.sqrt(2 * np.pi))


left.plot(z, density(m_exact, s_exact), **TRUTH, label="exact posterior")
for k, alpha in ((0, 0.3), (12, 0.55), (200, 1)):
    m, log_s = steps[k].params
    left.plot(z, density(m, np.exp(log_s)), **PREDICTION, alpha=alpha, label=f"$q$ at step {k}")
left.set(xlabel="$z_0$", ylabel="density")
left.legend(loc="upper left")
right.plot([-step.cost for step in steps], ".", color=BLUE, markersize=4, label="ELBO, from 30 draws")
right.axhline(loglik, **TRUTH, label=r"$\log p(y)$")
right.set(xlabel="step of Adam", ylabel="log density")
right.legend(loc="lower right")
fig

# %% [markdown]
# We began with $q$ equal to the prior, and ended on the Kalman filter's answer without using a gain or an innovation.
# The gap closes completely because this posterior happens to be Gaussian. Single *estimates* of the bound may land
# above the line. Their average cannot.
#
# ## An encoder
#
# We could run that optimisation for each of our 500 series, and again for every new one. It is much cheaper to
# *learn the answer*. An **encoder** is a network that reads a series and returns its $m$ and $\log s$. One set of weights
# serves all series, so the work of inference is spread over them, or **amortised**.
#
# To read a series we use lesson 03's RNN, and we run it from the last observation to the first, so that it finishes at
# the time we are asking about.

# %% [markdown] tags=["slide"]
# ### Backwards to infer, forwards to predict

# %% tags=["more"]
# Figure: the whole model
architecture()

# %% [markdown]
# Here is the course's one idea in a new form. The <span style="color:#0072B2">forward pass</span> computes the path. The
# <span style="color:#D55E00">backward pass</span> gathers what the future says about the present, and the present is $t = 0$. The Kalman
# smoother had a formula for its backward pass. The encoder has to learn one.
#
# The encoder must know the times. The same point means one thing early in a turn and quite another late in it. So each
# input holds $y_n$, its time $t_n$ and the gap before it. (An **ODE-RNN** goes further, and lets the RNN's state follow an ODE of
# its own across each gap. You will write one in the exercises.)
#
# In the code, `memory` is lesson 03's $d$, and `reader` holds its $c$ and $e$. The `head` turns the last state into $m$ and
# $\log s$. Here `networks.apply` is just an affine map, and `PACE` a fixed scale for the times.

# %% [markdown] tags=["slide"]
# ### The encoder: an RNN that reads backwards

# %% tags=["more"]
source(latent_ode.encode)

# %% [markdown] tags=["slide"]
# ### The cost is our scalar example, with networks in it

# %% tags=["more"]
source(latent_ode.negative_elbo)

# %% [markdown]
# The function `generate` takes twenty RK4 steps from $z_0$ for a whole batch of series at once. It interpolates each path at
# that series' own times, and decodes. Then the tape sweeps back through the decoder, the solver, the draw and the encoder,
# and Adam moves all the weights together.
#
# We give $z$ four entries and start with a linear decoder, $\varphi(z) = Bz + \text{bias}$. Training takes a few seconds.

# %%
linear = latent_ode.fit(training.t, training.y, decoder="linear", n_z=4)
linear

# %% [markdown]
# The model has worked out the noise for itself. Now we show it series that it has never seen. We encode each, start the ODE at
# the mean $m$, and run it on to $t = 2$. No training series had an observation after $t = 1$. (For now, `refine=False` asks for
# the encoder's $q$ just as it comes.)

# %%
times = np.linspace(0, 2, 81)
past, future = times <= 1, times > 1
truth = held_out.truth(times)
encoded = linear.predict(held_out.t, held_out.y, times, refine=False)
miss = encoded - truth


def rms(error, axis=None):
    return np.sqrt(np.mean(error**2, axis=axis))


print(f"observations miss the truth by {rms(held_out.y - held_out.truth(held_out.t)):.2f}")
print(f"reconstruction, up to t = 1:   {rms(miss[:, past]):.2f}")
print(f"extrapolation, up to t = 2:    {rms(miss[:, future]):.2f}")

# %% [markdown] tags=["slide"]
# ### New series: one turn reconstructed, and a second foretold

# %% tags=["more"]
# Figure: the first four held-out series
fig, axes = figure(
    "Dashed paths follow four true spirals through noisy points and on for a second turn.",
    ncols=4,
    size=(9.6, 3),
    sharey=True,
)
for k, ax in enumerate(axes):
    ax.plot(*held_out.y[k].T, **OBSERVED, label="observed")
    ax.plot(*truth[k].T, **TRUTH | {"linewidth": 1}, label="true")
    ax.plot(*encoded[k, past].T, **PREDICTION, label="reconstructed")
    ax.plot(*encoded[k, times >= 1].T, **PREDICTION | {"color": PURPLE}, label="extrapolated")
    square(ax, 2.8)
    ax.set_box_aspect(None)
    ax.label_outer()
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
fig

# %% [markdown]
# The reconstruction is about twice as close to the truth as the observations are. It can be, because twenty points
# pool their evidence about one starting state. Even the second turn, with no data at all, is closer than a typical observation.
#
# What has the encoder put in $z_0$? We draw its means along the two directions in which they vary most.

# %%
means = linear.posterior(held_out.t, held_out.y, refine=False).m
centred = means - means.mean(0)
codes = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T

# %% [markdown] tags=["slide"]
# ### Nobody told it that there are two ways round

# %% tags=["more"]
# Figure: the starting states of 200 new series
fig, ax = figure(
    "The encoded states form two clusters, one for each sense, each ordered by starting angle.", size=(8, 3.1)
)
for sense, marker, name in ((1, "^", "anticlockwise"), (-1, "o", "clockwise")):
    chosen = held_out.sense == sense
    dots = ax.scatter(
        *codes[chosen].T, c=held_out.phase[chosen], marker=marker, s=24, cmap="viridis", vmin=-0.5, vmax=0.5
    )
    ax.plot([], [], marker, color=GREY, label=name)
ax.set(xlabel="first direction of $m$", ylabel="second direction of $m$")
ax.legend(loc="upper left")
fig.colorbar(dots, label="true starting angle")
fig

# %% [markdown]
# The two senses have separate regions of the hidden space. That is how paths can cross in the picture while their
# states never meet. Within a cluster, the position records the starting angle.
#
# So far we have used only the mean of $q$. Each *draw* from $q$ gives a whole path, and together they make a fan.
# During training one batch in four was thinned at random, so the encoder has met short series too.

# %% [markdown] tags=["slide"]
# ### Question: fewer points
#
# **Predict, then slide.** Take observations away, from 20 down to 4. What will the encoder's fan do?
#
# - [ ] Keep its width, which the noise sets.
#   The fan is doubt about the path, and that depends on the evidence.
# - [ ] Widen just enough to cover the truth.
#   The exact posterior would. The encoder only guesses at it.
# - [x] Widen, but too little.
#   Nothing in training checks the encoder's answer for *this* series.

# %% [markdown] tags=["slide"]
# ### The posterior is a fan of paths

# %% tags=["more"]
explore.fan(linear)

# %% [markdown]
# Compare the two numbers under the picture, for several series. With 4 points, the fan often misses the truth by much more than
# its own width. It is *too sure of itself*.
#
# The encoder is at its worst on lengths that it has seldom met. And its $q$ has independent entries, whereas a reading fixes only
# *combinations* of them. The true posterior is a long, slanting ellipse. The ELBO punishes $q$ heavily for paths that do not fit,
# and only lightly for leaving good ones out, so $q$ shrinks to a small blob inside it.
#
# The cure is to treat the encoder's answer as a first guess. Near $m$, the path at the observed times is almost a straight
# function of the start, $\hat y + J\,(z_0 - m)$, and we know the exact posterior for that.

# %% [markdown] tags=["slide"]
# ## Refine the guess
#
# Stack the series in one vector $y$. Let $\hat y$ be the path from $m$, and $J = \partial \hat y / \partial z_0$.
# One Kalman update of the prior $\mathcal N(0, I)$ gives
#
# $$K = J^\top (J J^\top + R)^{-1}, \qquad m_{\text{new}} = K\,(y - \hat y + J m), \qquad P = I - K J .$$
#
# Draw the straight line again at $m_{\text{new}}$, and repeat. $P$ is a *full* covariance.

# %%
t_few, y_few = held_out.t[0, 2::5], held_out.y[0, 2::5]  # four points of one series
R = np.diag(np.tile(linear.noise**2, 4))


def y_hat(z0):
    return linear.decode(linear.states(z0, t_few)).ravel()


def update(m):
    J = np.transpose([y_hat(m + nudge) - y_hat(m) for nudge in 1e-6 * np.eye(4)]) / 1e-6
    K = J.T @ np.linalg.inv(J @ J.T + R)
    return K @ (y_few.ravel() - y_hat(m) + J @ m), np.eye(4) - K @ J


first, refined = (linear.posterior(t_few, y_few, refine=choice) for choice in (False, True))
m_ours = first.m
for _ in range(5):
    m_ours, P_ours = update(m_ours)
print("encoder:  m =", first.m.round(2), " s =", first.s.round(2))
print("ours:     m =", m_ours.round(2), " s =", np.sqrt(P_ours.diagonal()).round(2))
print("library:  m =", refined.m.round(2), " s =", refined.s.round(2))

# %% [markdown]
# The refined $q$ is over twice as wide, and the library agrees with ours. It takes its slopes across the width of $q$, and keeps an update only if the ELBO rises. It does this
# by default, and `fit` ends by improving the model under the refined $q$, so that the encoder's faults do not stay in the field.
# Its fan also allows for doubt about the weights.
#
# An error bar is a promise, so let us count. How often does the truth lie within two standard deviations of the fan's mean?


# %%
def score(n_points, refine):
    new = spirals.noisy(100, n_points, seed=2)
    draws = linear.sample(new.t, new.y, times[past], n_paths=40, refine=refine)
    off = draws.mean(0) - new.truth(times[past])
    return np.mean(abs(off) < 2 * draws.std(0)), rms(off)


counts = [2, 4, 8, 20, 60]
scores = {refine: np.transpose([score(n, refine) for n in counts]) for refine in (False, True)}

# %% [markdown] tags=["slide"]
# ### The refined fan keeps its promise

# %% tags=["more"]
# Figure: 100 new series of each length, from a model trained on 20 points a series
alt = "The refined fan covers about 95% at every length, and its error keeps falling. The encoder's does neither."
fig, axes = figure(alt, ncols=2, size=(9, 3), sharex=True)
for refine, name, style in ((False, "the encoder's $q$", "s-C3"), (True, "refined", "o-C0")):
    axes[0].semilogx(counts, 100 * scores[refine][0], style, label=name)
    axes[1].semilogx(counts, scores[refine][1], style)
axes[0].axhline(95, color=GREY, linestyle=":", label="promised")
for ax, label in zip(axes, ("truth inside the fan, %", "root mean square error")):
    ax.set(xlabel="observations in the series", ylabel=label, ylim=(0, None))
    ax.set_xticks(counts, counts)
    ax.minorticks_off()
axes[0].set_ylim(0, 102)
axes[0].legend(loc="lower right")
fig

# %% [markdown]
# The encoder even does *worse* with 60 points than with 20, since it never met so many. The refined $q$ gains from every point.
# Go back to the explorer and switch to it. One limit stays: a Gaussian has one peak, while a lone point near $t = 0.5$ fits
# either sense. The fan then takes in paths between the two, which no spiral follows.

# %% [markdown] tags=["slide"]
# ## What equation does the decoded path obey?
#
# Leave out the noise. A linear decoder, $y = Bz + \text{bias}$, passes through the integral, and the bias cancels:
#
# $$y(t + \Delta t) = y(t) + \int_t^{t + \Delta t} B\, f\big(z(\tau)\big)\, d\tau .$$
#
# It is tempting to do the same for any decoder. **Is this true?**
#
# $$y(t + \Delta t) \overset{?}{=} y(t) + \int_t^{t + \Delta t} \varphi\big(f(z(\tau))\big)\, d\tau$$

# %% [markdown]
# Try it on a state that goes round a circle, with the decoder $\varphi(z) = \big(z_1,\; (1 - b)\, z_2 + 2 b\, z_1 z_2\big)$.
# The number $b$ bends it.

# %% [markdown] tags=["slide"]
# ### Question: decode the velocity
#
# **Predict, then slide.** The bend $b$ runs from 0, a linear decoder, to 1. When does the integral of $\varphi(f)$ follow the decoded path?
#
# - [x] Only at $b = 0$.
#   Only a linear map passes through an integral.
# - [ ] Always, since $\varphi$ is smooth.
#   Smoothness gives us a Jacobian, and that is what acts on a velocity.
# - [ ] Until the decoded path crosses itself.
#   A crossing rules out an ODE in $y$. This formula fails much sooner.

# %% [markdown] tags=["slide"]
# ### Bend the decoder

# %% tags=["more"]
explore.decoder()

# %% [markdown]
# A nonlinear $\varphi$ does not commute with an integral: it was made to be fed states, and we fed it a
# velocity. The second choice in the menu is right for every $b$, and it is just the chain rule.

# %% [markdown] tags=["slide"]
# ### The chain rule, and when it closes
#
# $$\frac{dy}{dt} = J_\varphi(z)\, f(z), \qquad (J_\varphi)_{ij} = \frac{\partial \varphi_i}{\partial z_j}.$$
#
# This is an ODE *in $y$* if $y$ tells us $z$. For a linear decoder with a left inverse, $B^+ B = I$:
#
# $$\frac{dy}{dt} = B\, f\big(B^+ (y - \text{bias})\big).$$
#
# That is lesson 09's model in other coordinates. A hidden state earns its keep when the decoder *loses* information.

# %% [markdown]
# In the explorer, the path crosses itself once $b$ passes $\frac13$. At the crossing, one $y$ has two velocities, so no ODE in $y$
# could draw it. Our spirals' decoder maps four numbers to two, so it has no left inverse either.
#
# ## Which decoder sees further?
#
# A nonlinear decoder can express more than a linear one. Is it better? Let us train one, with a tanh layer. And let us add the
# obvious rival, a plain RNN on the same data. It reads each observation and the gap to the next, and is trained to predict
# that next observation. To extrapolate, it feeds on its own outputs.

# %%
nonlinear = latent_ode.fit(training.t, training.y, decoder="nonlinear", n_z=4)
models = {"linear decoder": linear, "nonlinear decoder": nonlinear}
paths = {name: model.predict(held_out.t, held_out.y, times) for name, model in models.items()}
later = times[future][1::2]  # steps of 0.05, the usual gap in the RNN's training
by_rnn = gap_rnn.fit(training.t, training.y).forecast(held_out.t, held_out.y, later)

# %% [markdown] tags=["slide"]
# ### Reconstruction is easy; extrapolation tells the models apart

# %% tags=["more"]
# Figure: error on 200 held-out series
alt = "Both latent ODEs beat the noise up to time 1. After it, only the one with a linear decoder stays close to the truth."
fig, ax = figure(alt, size=(9, 3.2))
ax.axvspan(1, 2, color=GREY, alpha=0.1, linewidth=0)
for (name, path), colour, marker in zip(paths.items(), (BLUE, GREEN), "os"):
    style = {"color": colour, "marker": marker, "markersize": 4, "markevery": 4}
    ax.plot(times, rms(path - truth, (0, 2)), **style, label=f"latent ODE, {name}")
rnn_error, radius = rms(by_rnn - held_out.truth(later), (0, 2)), rms(truth, (0, 2))
ax.plot(later, rnn_error, "^-", color=ORANGE, markersize=5, markevery=2, label="plain RNN")
ax.plot(times[future], radius[future], "-.", color=GREY, linewidth=1, label="always guess the centre")
ax.axhline(0.3, color=GREY, linestyle=":", label="noise of one observation")
ax.set(xlabel="time $t$", ylabel="root mean square error", xlim=(0, 2), ylim=(0, None))
ax.legend(loc="upper left")
fig

# %% [markdown]
# The RNN starts well, and within half a turn it is no better than guessing the centre. It was trained to look one step ahead from noisy
# inputs, and its small errors compound. The latent ODE was trained on whole paths, and it keeps motion and noise apart.
#
# The surprise is the nonlinear decoder. It reconstructs nearly as well, and then it fails completely. To see why, we look
# at what the hidden state does in each model.

# %% [markdown] tags=["slide"]
# ### Who does the turning, the field or the decoder?

# %% tags=["more"]
# Figure: the hidden path of one series, along the two directions in which it moves most up to t = 1
alt = "With a linear decoder the hidden state goes round twice. With a nonlinear decoder it makes one open arc and wanders off."
fig, axes = figure(alt, ncols=2, size=(9, 3.1))
for ax, model, name in zip(axes, (linear, nonlinear), ("Linear decoder", "Nonlinear decoder")):
    z = model.states(model.posterior(held_out.t[0], held_out.y[0]).m, times)
    z = z - z[past].mean(0)
    z = z @ np.linalg.svd(z[past]).Vh[:2].T
    ax.plot(*z[past].T, **PREDICTION, marker="o", markevery=[0], label="from $t = 0$ to 1")
    ax.plot(*z[times >= 1].T, **PREDICTION | {"color": PURPLE}, label="from 1 to 2")
    ax.set(title=name, xlabel="first direction of $z$", ylabel="second direction")
    ax.set_aspect("equal", adjustable="datalim")
fig.legend(*ax.get_legend_handles_labels(), loc="outside right center")
fig

# %% [markdown]
# With a linear decoder, $y$ can go round only if $z$ goes round. So the *field* has to learn rotation, and it carries on
# rotating. A flexible decoder can bend an open arc of $z$ into one turn. That fits the data too, and says nothing about a
# second turn. If you want to extrapolate, keep the decoder simple, so that the dynamics have to do the work.
#
# ## Real data: a year from four months
#
# The sea off Peru warms and cools with the seasons, and in an El Niño year it stays warm. We treat each year as one series
# of temperatures, and keep only four of its months, chosen at random. We train on 1950 to 1994, so the model never
# sees a complete year. Then we ask for the missing months of 1995 to 2010.

# %%
temperature = data.el_nino().to_numpy().reshape(61, 12)  # a row for each year
shuffled = np.random.default_rng(0).random((61, 12)).argsort()  # each year's months, 0 to 11, in random order
kept = np.sort(shuffled[:, :4])
readings = np.take_along_axis(temperature, kept, axis=1)
sea = latent_ode.fit(kept[:45], readings[:45], steps=500)  # the first 45 years

# %% [markdown] tags=["slide"]
# ### The sea off Peru: a whole year from four months

# %% tags=["more"]
# Figure: the years around the great El Niño of 1997
alt = "From four months the model draws a smooth seasonal curve for each year. It misses the sustained warming of late 1997."
fig, axes = figure(alt, ncols=4, size=(9.6, 3.1), sharey=True)
months = np.linspace(0, 11, 45)
for ax, year in zip(axes, range(1996, 2000)):
    row = year - 1950
    draws = sea.sample(kept[row], readings[row], months, n_paths=200)[..., 0]
    ax.fill_between(months, *np.quantile(draws, [0.025, 0.975], axis=0), **BAND, label="95% of the fan")
    ax.plot(months, draws.mean(0), **PREDICTION, label="its mean")
    ax.plot(temperature[row], **TRUTH, label="all twelve months")
    ax.plot(kept[row], readings[row], **OBSERVED | {"markersize": 7}, label="the four shown")
    ax.set(title=year, xlabel="month")
    ax.set_xticks([0, 3, 6, 9], ["Jan", "Apr", "Jul", "Oct"])
axes[0].set(ylabel="sea temperature, °C")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
fig

# %% [markdown]
# It has pieced the seasons together from scraps, and it raises the curve in a warm year. As always, we run the simple
# rivals too. One joins the dots. One gives each month its average over the training readings. The last shifts those averages by
# how warm this year's four readings were.

# %%
average = np.array([readings[:45][kept[:45] == month].mean() for month in range(12)])
guesses = {
    "join the dots": np.array([np.interp(range(12), *year) for year in zip(kept, readings)]),
    "monthly averages": average,
    "shifted averages": average + (readings - average[kept]).mean(1, keepdims=True),
    "latent ODE": sea.predict(kept, readings, range(12))[..., 0],
}
asked = np.arange(45, 61)[:, None], shuffled[45:, 4:]  # the later years, and their other eight months
errors = {name: rms((guess - temperature)[asked]) for name, guess in guesses.items()}
for name, error in errors.items():
    print(f"{name:17} misses by {error:.2f} °C")

# %% [markdown]
# The latent ODE beats all three, from only 180 readings. It has learned more than a seasonal shape and a level: a year can also
# warm or cool as it goes.
#
# ## Where it breaks
#
# Look at 1997 again. The sea left its usual course in the middle of the year. No reading came after June, so the fan
# widens. But the sea runs along its very edge. The model can explain a late warming only as a rare start, because once $z_0$ is
# drawn, the whole future is fixed.
#
# We can see this more cleanly on a spiral. Halfway round, we give it a kick that
# moves it a quarter of a turn ahead.

# %% [markdown] tags=["slide"]
# ### Question: a kick
#
# A spiral jumps a quarter of a turn at $t = 0.5$. We see twenty points, before and after. What does the refined fan do?
#
# - [ ] It jumps too.
#   Every path solves one smooth ODE.
# - [ ] It widens around $t = 0.5$.
#   Its width comes from $J$ and $R$, and takes no notice of a bad fit.
# - [x] It stays narrow, and misses on both sides.
#   All that the data can change is the start.


# %%
def kicked(t):
    return held_out.truth(t + 0.25 * (t > 0.5))[0]


t_kick, fine = np.linspace(0.025, 0.975, 20), np.linspace(0, 1, 101)
y_kick = kicked(t_kick) + 0.3 * np.random.default_rng(0).normal(size=(20, 2))
with quietly():  # or it would warn that no path passes near these points
    fan = linear.sample(t_kick, y_kick, fine, n_paths=30)

# %% [markdown] tags=["slide"]
# ### Every path is smooth, and nothing can happen on the way

# %% tags=["more"]
# Figure: a spiral that is kicked at t = 0.5
fig, axes = figure(
    "The true path jumps halfway. Every sampled path glides past the jump and misses the points after it.",
    ncols=2,
    size=(9, 3.1),
)
for k, ax in enumerate(axes):
    ax.axvline(0.5, color=ORANGE, linestyle=":", label="the kick")
    ax.plot(fine, fan[..., k].T, color=BLUE, alpha=0.25, linewidth=1)[0].set_label("sampled paths")
    ax.plot(fine, kicked(fine)[:, k], **TRUTH, label="true")
    ax.plot(t_kick, y_kick[:, k], **OBSERVED, label="observed")
    ax.set(xlabel="time $t$", ylabel=f"$y_{k + 1}$")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
fig

# %% [markdown]
# The fan is narrow, smooth and wrong. The only way that this model can explain a surprise is to revise the *start*, and no
# start leads to a jump at an unforeseen time. Lesson 07's state could absorb a surprise at every step. To get that back in continuous
# time, we need a differential equation with noise inside it. That is lesson 11.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A latent ODE is a random start, a deterministic flow and a decoder.
# - We climb the ELBO, which is the fit minus a KL charge. Writing $z_0 = m + s\,\epsilon$ puts the draw on the tape.
# - A decoded path obeys $dy/dt = J_\varphi f$. A simple decoder makes the field do the work.
# - An encoder's $q$ is quick and overconfident. Kalman updates refine it for each series.
# - Every path is smooth: nothing can happen on the way.
#
# **<span style="color:#0072B2">Forwards, the ODE computes the path.</span> <span style="color:#D55E00">Backwards, the encoder gathers what the future says about its start.</span>**

# %% [markdown]
# In the [exercises](../exercises/10_latent_odes.ipynb) you will tighten the bound, and write an encoder that runs in continuous time.
#
# ## References
#
# - R. T. Q. Chen, Y. Rubanova, J. Bettencourt and D. Duvenaud (2018). Neural ordinary differential equations.
#   *NeurIPS*. The latent ODE, with spirals of both senses.
# - Y. Rubanova, R. T. Q. Chen and D. Duvenaud (2019). Latent ODEs for irregularly-sampled time series. *NeurIPS*. The ODE-RNN.
# - D. P. Kingma and M. Welling (2014). Auto-encoding variational Bayes. *ICLR*.
# - D. J. Rezende, S. Mohamed and D. Wierstra (2014). Stochastic backpropagation and approximate inference in deep generative models. *ICML*.
# - Y. Burda, R. Grosse and R. Salakhutdinov (2016). Importance weighted autoencoders. *ICLR*. The tighter bound of the exercises.
# - Data: NOAA National Weather Service, ERSST.V3B.
