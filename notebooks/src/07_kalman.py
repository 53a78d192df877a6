# %% [markdown] tags=["slide"]
# # 07. The Kalman filter and smoother
#
# A boat reports a noisy position, or *fix*, every second. For fifteen seconds it reports nothing.
# **Where is it now, and where was it then?**

# %%
import numpy as np
import sympy as sp

from course_lib import data
from course_lib.data.boat import voyage
from course_lib.explore import kalman as explore
from course_lib.models import arma, hmm, kalman
from course_lib.numerics import tape
from course_lib.plots import BACKWARD, FORWARD, GREY, OBSERVED, ORANGE, PREDICTION, figure
from course_lib.plots.kalman import chart, draw_voyage, mean_graph, trace
from course_lib.symbolic import show

track, fixes = voyage()
nile = data.nile()

# %% tags=["more"]
# Figure: the track that we want, and the fixes that we get
fig, ax = chart("A boat's smooth track, and noisy fixes that are missing in the middle.", track, fixes)
ax.legend()
fig

# %% [markdown]
# Cover the black line, and you can still sketch it. You know that boats do not jump, so you let neighbouring
# dots correct each other. Notice that you face two different problems. The navigator, on board, has only the
# fixes *so far*: that is **filtering**. An investigator, afterwards, has them all: that is **smoothing**.
#
# In lesson 06 we carried a Gaussian belief about ARMA's hidden state from step to step. Now we let the hidden
# state be anything that moves linearly. After this lesson you can
#
# - derive and implement the Kalman filter, and get a likelihood from it;
# - derive the smoother as back-propagation through that filter;
# - handle gaps, and recognise ARMA and the hidden Markov model as the same recursion.

# %% [markdown] tags=["slide"]
# ## A state that moves, and a sensor that errs
#
# $$S_t = A\,S_{t-1} + \varepsilon_t, \qquad \varepsilon_t \sim \mathcal N(0, Q),$$
#
# $$X_t = B\,S_t + \gamma_t, \qquad \gamma_t \sim \mathcal N(0, R).$$
#
# We never see the **state** $S_t$, only the **reading** $X_t$. The first state is
# $S_1 \sim \mathcal N(m_0, P_0)$, and all the noises are independent.

# %% [markdown]
# The matrix $A$ says how the state moves, and the covariance $Q$ how much it strays from that plan. The matrix
# $B$ says what the sensors measure, and $R$ how badly. The state must hold all that the past can tell us about
# the future, so the boat's has four entries: position east and north, then velocity east and north. Each second
# the velocity is added to the position, and takes a small random step of its own.

# %%
boat = kalman.Model(
    A=np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]),
    B=np.eye(2, 4),  # we measure position only
    Q=np.diag([0, 0, 0.3**2, 0.3**2]),
    R=3**2 * np.eye(2),
    m0=np.zeros(4),
    P0=5**2 * np.eye(4),
)

# %% [markdown] tags=["slide"]
# ## Two moves: a sum and a product
#
# To **predict**, sum over where the state may have been:
#
# $$p(s_t \mid x_{1:t-1}) = \int p(s_t \mid s_{t-1})\; p(s_{t-1} \mid x_{1:t-1})\, ds_{t-1}.$$
#
# To **update**, multiply by the evidence of the new reading (Bayes' rule):
#
# $$p(s_t \mid x_{1:t}) \propto p(x_t \mid s_t)\; p(s_t \mid x_{1:t-1}).$$

# %% [markdown]
# The second line ends where the first began, one step later. That is the whole filter. What makes it practical
# is that both moves turn a Gaussian into a Gaussian, so we need to carry only a mean and a covariance. We write
# $m_t^-, P_t^-$ for the prediction, and $m_t, P_t$ for the belief after the update.
# We begin with a state and a reading that are single numbers, and let SymPy do the algebra.

# %%
s, x, A, B, m_pred = sp.symbols("s x A B m^-", real=True)
Q, R, P_pred = sp.symbols("Q R P^-", positive=True)
s_old, m_old, P_old = sp.symbols("s_old m_old P_old", real=True)  # one step earlier

# %% [markdown] tags=["slide"]
# ### A Gaussian is a parabola
#
# Up to a constant, minus the logarithm of a Gaussian density is $(s - m)^2/(2P)$. Its lowest point is the mean, and
# its second derivative is one over the variance. So we can read a Gaussian off any parabola.


# %% tags=["more"]
def parabola(value, mean, variance):
    return (value - mean) ** 2 / (2 * variance)


def read_off(cost, s):
    return sp.factor(sp.solve(cost.diff(s), s)[0]), sp.factor(1 / cost.diff(s, 2))


# %% [markdown]
# Multiplying densities adds their parabolas. And to integrate a variable out, complete the square in it: the
# square integrates to a constant, and what is left is the parabola's value at its lowest point.

# %% [markdown] tags=["slide"]
# ### Predict: integrate the old state out

# %% tags=["more"]
joint = parabola(s_old, m_old, P_old) + parabola(s, A * s_old, Q)
lowest, _ = read_off(joint, s_old)
moved, widened = read_off(joint.subs(s_old, lowest), s)
show({m_pred: moved, P_pred: widened}, columns=2)

# %% [markdown] tags=["more"]
# ### Update: multiply by the reading's density

# %% tags=["more"]
mean, variance = read_off(parabola(s, m_pred, P_pred) + parabola(x, B * s, R), s)
show({"m - m^-": sp.factor(mean - m_pred), "P": variance}, columns=2)

# %% [markdown]
# Predicting moves the mean, and adds the variance $Q$. Updating shifts the mean in proportion to $x - B m^-$,
# the amount by which the reading surprised us. Set $B = 1$, and the proportion is $P^-/(P^- + R)$: our share of
# the total doubt. If we are sure and the sensor is poor, we barely move. If we are lost, we believe the sensor.

# %% [markdown] tags=["slide"]
# ### One step, for a single number


# %% tags=["more"]
# Figure: predicting spreads a belief, and updating sharpens it
def bell(grid, mean, variance):
    return np.exp(-((grid - mean) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)


grid = np.linspace(-4, 8, 300)
fig, (left, right) = figure(
    "A bell curve widens, then narrows towards a reading.", ncols=2, size=(9, 3), sharey=True
)
left.plot(grid, bell(grid, 1, 0.5), color=GREY, label="old belief")
for ax, title in ((left, "predict: $A = 1$, $Q = 1.5$"), (right, "update: $x = 4$, $B = 1$, $R = 1$")):
    ax.plot(grid, bell(grid, 1, 2), **PREDICTION, label="prediction")
    ax.set(xlabel="state $s$", title=title, ylim=(0, 0.68))
right.plot(grid, bell(grid, 4, 1), color=ORANGE, label="reading")
right.plot(grid, bell(grid, 3, 2 / 3), color=FORWARD, label="new belief")
left.set(ylabel="density")
left.legend()
right.legend(loc="upper left")
fig

# %% [markdown]
# The prediction has twice the sensor's variance, so the new mean lies two thirds of the way to the reading. The
# new belief is narrower than either source: two rough opinions make a better one.
#
# For vectors, prediction is the rule for the mean and covariance of $A S + \varepsilon$. The update is lesson 06's
# Gaussian fact, with matrices. Before we see it, the surprise is
# $v_t = X_t - B m_t^- = B\,(S_t - m_t^-) + \gamma_t$, and so
#
# $$\operatorname{Cov}(v_t) = B P_t^- B^\top + R = V_t, \qquad \operatorname{Cov}(S_t, v_t) = P_t^- B^\top .$$
#
# The slope of the state on the surprise is again their covariance over its variance, $K_t = P_t^- B^\top V_t^{-1}$.
# Split the state in two:
#
# $$S_t = \underbrace{K_t v_t}_{\text{revealed}} + \underbrace{(S_t - K_t v_t)}_{\text{remainder}}, \qquad
# \operatorname{Cov}(\text{remainder}, v_t) = P_t^- B^\top - K_t V_t = 0 .$$
#
# The reading says nothing about the remainder, which keeps its mean $m_t^-$. Our doubt loses the covariance of the
# revealed part, $K_t V_t K_t^\top = K_t B P_t^-$.

# %% [markdown] tags=["slide"]
# ## The Kalman filter
#
# $$\begin{aligned}
# \text{predict} \qquad & m_t^- = A\, m_{t-1}, & P_t^- &= A P_{t-1} A^\top + Q, \\
# \text{compare} \qquad & v_t = x_t - B\, m_t^-, & V_t &= B P_t^- B^\top + R, \\
# \text{update} \qquad & {\color{#0072B2}m_t = m_t^- + K_t v_t}, & P_t &= P_t^- - K_t B P_t^- .
# \end{aligned}$$
#
# The surprise $v_t$ is the **innovation**, and the slope $K_t = P_t^- B^\top V_t^{-1}$ is the **gain**.
# We start from $m_1^- = m_0$ and $P_1^- = P_0$.

# %% [markdown]
# Let us watch it track a cart on a rail. The state is position and velocity, and the sensor measures position
# alone. An ellipse marks two standard deviations of our belief. The slider moves half a step at a time: an update, then
# a prediction.

# %% [markdown] tags=["slide"]
# ### Question: a sensor for position only
#
# **Predict.** At first, position and velocity are independent. When does the filter first learn about the velocity?
#
# - [ ] Never, since $B$ has a zero there.
#   The gain is $P^- B^\top V^{-1}$, and $P^-$ can link the two.
# - [ ] At the first reading, which narrows the whole ellipse.
#   A reading moves only what is correlated with it.
# - [x] At the second reading.
#   The prediction in between has made position and velocity correlated.

# %% [markdown] tags=["slide"]
# ### Learning a velocity that nobody measures
#
# Go from half step 0 to 1, 2 and 3. Which way does a prediction tilt the ellipse?

# %% tags=["more"]
explore.predict_and_update()

# %% [markdown]
# The first reading squeezes the ellipse sideways, and leaves its height alone. The prediction then shears it:
# *if* the cart is fast, it is further along by now. Position and velocity have become correlated, so the second
# reading, which cuts a vertical strip from a tilted ellipse, pins down both. With a noisier sensor the strip is
# wider, and the same lesson takes more steps to learn.
#
# Now the code. A missing reading needs no new theory: there is nothing to multiply by. We keep only those rows
# of $B$, and those rows and columns of $R$, whose sensors have reported. If none has, the update does nothing.
# At each step we `yield` all that we have computed, because the smoother will want it.

# %% [markdown] tags=["slide"]
# ### The filter in ten lines


# %% tags=["more"]
def kalman_filter(model, x):
    A, B_all, Q, R, m_pred, P_pred = model
    for x_t in x:
        seen = ~np.isnan(x_t)
        B = B_all[seen]
        v, V = x_t[seen] - B @ m_pred, B @ P_pred @ B.T + R[seen][:, seen]
        K = np.linalg.solve(V, B @ P_pred).T
        m, P = m_pred + K @ v, P_pred - K @ B @ P_pred
        yield dict(m_pred=m_pred, P_pred=P_pred, B=B, v=v, V=V, K=K, m=m, P=P)
        m_pred, P_pred = A @ m, A @ P @ A.T + Q


# %%
steps = list(kalman_filter(boat, fixes))
filtered = kalman.filter(boat, fixes)
print("same means:      ", np.allclose([step["m"] for step in steps], filtered.means))
print("same covariances:", np.allclose([step["P"] for step in steps], filtered.covs))

# %% [markdown]
# Our loop agrees with the library's `kalman.filter`.

# %% [markdown] tags=["slide"]
# ### Question: a wild reading
#
# A fix lands far from where we expected. What does that do to $P_t$, compared with a fix that lands on the prediction?
#
# - [ ] It is larger: we were wrong, so we should doubt more.
#   A person would. But the filter trusts its model, and $v_t$ moves only the mean.
# - [x] Nothing.
#   The readings never enter $P$, $V$ or $K$. We could work these out before the boat leaves harbour.
# - [ ] It is smaller: a big surprise carries more information.
#   How much we learn is set by $B$, $R$ and $P_t^-$ alone.

# %% [markdown] tags=["slide"]
# ### Where is it now?

# %% tags=["more"]
# Figure: the filtered track, with two standard deviations of doubt
fig, ax = chart("The filtered track runs straight through the outage, and its ellipses swell.", track, fixes)
trace(ax, filtered.means, filtered.covs, FORWARD, "filtered")
ax.legend()
fig

# %% [markdown]
# In the outage the estimate sails straight on, while its doubt swells. (A forecast is just such a gap, at the end
# of the data. `kalman.forecast` gives it for the readings.) With the first new fix it jumps back towards the truth.
#
# That fix plainly says something about where the boat *was*, too, but the filter never revises the past.
# To do that we need a backward pass, and for a backward pass we need a cost.

# %% [markdown] tags=["slide"]
# ## The likelihood comes free
#
# By lesson 01, $p(x_{1:T}) = \prod_t p(x_t \mid x_{1:t-1})$. The filter has already found each factor: it is the
# Gaussian with mean $B m_t^-$ and covariance $V_t$. So
#
# $$C = -\log p(x_{1:T}) = \tfrac12 \sum_t \left[\, v_t^\top V_t^{-1} v_t + \log\det(2\pi V_t) \,\right].$$

# %% [markdown]
# The first term punishes surprises, and the second punishes hedging against them. Look at what we have built: a
# recurrent network with hidden state $(m_t, P_t)$, input $x_t$ and a cost summed over time. It is a flow graph,
# so lesson 02's tape can differentiate it.
#
# We try it on the yearly flow of the Nile, with the simplest model
# there is. In the **local level** model $A = B = 1$: a level wanders, and we see it through noise.

# %% [markdown] tags=["slide"]
# ### The filter is a flow graph: a local level on the Nile


# %% tags=["more"]
def level_cost(params):
    Q, R, m = params
    P, C = 1e7, 0  # a vague prior: P0 is huge
    for x_t in nile:
        v, V = x_t - m, P + R
        C = C + (v * v / V + tape.log(2 * np.pi * V)) / 2
        m, P = m + P / V * v, P * R / V + Q  # update, then predict
    return C


# %% tags=["more"]
theta = np.array([1000.0, 10000.0, 0.0])  # Q, R, m0
_, gradient = tape.value_and_gradient(level_cost, theta)
measured = [(level_cost(theta + nudge) - level_cost(theta - nudge)) / 0.2 for nudge in 0.1 * np.eye(3)]
for name, slope, difference in zip(["Q", "R", "m0"], gradient, measured):
    print(f"dC/d{name:2}   tape {slope:.6e}   central difference {difference:.6e}")

# %% [markdown]
# The sweep and the nudges agree. The first two slopes are negative, so both variances ought to be larger, and we
# could fit them by descent. But it is the third slope that hides a surprise. Take one step downhill from $m_0 = 0$, with
# $P_0$ as the learning rate. Then ask the library for its best estimate of the level in the first year, *given all
# hundred years*. (In its models a plain number may stand for that multiple of the identity.)

# %% [markdown] tags=["slide"]
# ### A coincidence?

# %% tags=["more"]
m0, P0, dC_dm0 = 0, 1e7, gradient[2]
hindsight = kalman.smooth(kalman.Model(A=1, B=1, Q=1000, R=10000, m0=m0, P0=P0), nile)
print(f"one step of gradient descent:  {m0 - P0 * dC_dm0:.4f}")
print(f"the first level, in hindsight: {hindsight.means[0, 0]:.4f}")

# %% [markdown]
# That is no accident, and it holds at every step. Write $m_t^s$ and $P_t^s$ for the **smoothed** mean and covariance of
# $S_t$, given all the readings. The past speaks to the future only through the prediction, so $m_t^-$ matters only to the
# likelihood of the readings from step $t$ on. Call that $Z$, so that $\partial C/\partial m_t^- = -\partial \log Z/\partial m_t^-$.
#
# Now $Z$ is an average over the prediction: that of $g(s)$, the likelihood of those readings if the state were $s$. So we
# need one fact about Gaussian averages of a smooth function $g$. The slope of a standard Gaussian density is $-z$ times
# the density, so integrating by parts gives $\mathbb E[z\, g(z)] = \mathbb E[\nabla g(z)]$. Any Gaussian is $S = m + W z$, with $W W^\top = P$, and so
#
# $$\mathbb E[(S - m)\, g(S)] = P\; \mathbb E[\nabla g(S)] = P\, \frac{\partial}{\partial m} \mathbb E[g(S)] .$$
#
# Nothing is inverted, so $P$ may be singular.

# %% [markdown] tags=["slide"]
# ### Why a slope knows the future
#
# Let $g(s) = p(x_{t:T} \mid S_t = s)$, and average over the prediction $\mathcal N(m_t^-, P_t^-)$. Then $Z = \mathbb E[g(S_t)]$.
#
# By Bayes' rule, hindsight weights each state by $g/Z$. So
#
# $$m_t^s - m_t^- = \frac{\mathbb E[(S_t - m_t^-)\, g(S_t)]}{Z} = \frac{P_t^-}{Z}\, \frac{\partial Z}{\partial m_t^-}
# = P_t^-\, \frac{\partial \log Z}{\partial m_t^-} .$$

# %% [markdown] tags=["slide"]
# ## The smoother is the backward pass
#
# Let $\lambda_t = \partial C/\partial m_t^-$, and let $\Lambda_t$ be the matrix of second derivatives. Given all the
# readings, the state has mean and covariance
#
# $$\boxed{\; m_t^s = {\color{#0072B2}m_t^-} - {\color{#0072B2}P_t^-}\, {\color{#D55E00}\lambda_t} \;}
# \qquad\qquad P_t^s = {\color{#0072B2}P_t^-} - {\color{#0072B2}P_t^-}\, {\color{#D55E00}\Lambda_t}\, {\color{#0072B2}P_t^-} .$$
#
# Hindsight is one step of gradient descent on the prediction, with our own doubt as the learning rate.

# %% [markdown]
# For the covariance, drop the indices. Use the fact with $(S - m)^\top g$ in place of $g$, and then again with $\nabla g$:
#
# $$\mathbb E[(S - m)(S - m)^\top g] = P\, \mathbb E[g\, I + \nabla g\, (S - m)^\top] = P Z + P\,(\nabla^2 Z)\,P .$$
#
# Divide by $Z$ for the mean square of $S - m$ in hindsight. Now $\lambda = -\nabla Z/Z$, and the quotient rule differentiates the $Z$ below as well:
#
# $$\Lambda = -\frac{\nabla^2 Z}{Z} + \lambda \lambda^\top, \qquad \text{so the mean square is} \qquad
# P - P \Lambda P + (P \lambda)(P \lambda)^\top .$$
#
# The last term is the square of the shift in the mean. Take it away, and you have $P_t^s$. (An exact sensor is the limit
# $R \to 0$. The formulas survive it, as long as $V_t$ can be inverted.)
#
# Here is the course's one idea again. <span style="color:#0072B2">Forwards, the prediction sums up the past.</span>
# <span style="color:#D55E00">Backwards, $\lambda_t$ is what the future says about the present.</span> To find
# $\lambda_t$ we count children, as in lesson 03. The covariances do not depend on the means, so they are constants.

# %% [markdown] tags=["slide"]
# ### Who reads the prediction?

# %% tags=["more"]
mean_graph()

# %% [markdown] tags=["more"]
# $$\lambda_t = \underbrace{-B^\top V_t^{-1} v_t}_{\text{the present}}
# + \underbrace{{\color{#D55E00}(I - K_t B)^\top A^\top \lambda_{t+1}}}_{\text{the future}}, \qquad \lambda_{T+1} = 0 .$$

# %% [markdown]
# One path leads through $v_t$ straight to the cost. Two lead to $m_t$, with local derivatives $I$ and $-K_t B$, and
# go on through $A$ to the next prediction. Together they give the slope $F_t$ of $m_{t+1}^-$ in $m_t^-$. Differentiate the
# recursion once more, using the slope $-B$ for $v_t$, and $\Lambda_{t+1} F_t$ for $\lambda_{t+1}$:
#
# $$F_t = A\,(I - K_t B), \qquad \Lambda_t = B^\top V_t^{-1} B + F_t^\top \Lambda_{t+1} F_t, \qquad \Lambda_{T+1} = 0 .$$

# %% [markdown] tags=["slide"]
# ### The smoother, in one more loop


# %% tags=["more"]
def kalman_smoother(A, steps):
    lam, Lam = np.zeros(len(A)), np.zeros(A.shape)
    means, covs = [], []
    for step in reversed(steps):
        B, P_pred = step["B"], step["P_pred"]
        F, weight = A - A @ step["K"] @ B, np.linalg.solve(step["V"], B).T  # weight is Bᵀ V⁻¹
        lam = -weight @ step["v"] + F.T @ lam
        Lam = weight @ B + F.T @ Lam @ F
        means.append(step["m_pred"] - P_pred @ lam)
        covs.append(P_pred - P_pred @ Lam @ P_pred)
    return means[::-1], covs[::-1]


# %%
means, covs = kalman_smoother(boat.A, steps)
smoothed = kalman.smooth(boat, fixes)
print("same means:      ", np.allclose(means, smoothed.means))
print("same covariances:", np.allclose(covs, smoothed.covs))

# %% [markdown]
# The library agrees again. Like BPTT, the smoother needs all that the forward pass stored, and its time and memory grow in proportion to $T$.

# %% [markdown] tags=["slide"]
# ### Where was it then?

# %% tags=["more"]
# Figure: the smoothed track
fig, ax = chart("The smoothed track bridges the outage, with small ellipses all the way.", track, fixes)
ax.plot(*filtered.means[:, :2].T, **PREDICTION | {"linewidth": 1}, label="filtered")
trace(ax, smoothed.means, smoothed.covs, BACKWARD, "smoothed")
ax.legend()
fig

# %%
for name, beliefs in (("filtered", filtered), ("smoothed", smoothed)):
    error = np.sqrt(np.mean(np.sum((beliefs.means[:, :2] - track) ** 2, axis=1)))
    doubt = np.sqrt(beliefs.covs[:, 0, 0].max())
    print(f"{name}: typical error {error:.1f} m, largest standard deviation {doubt:.1f} m")

# %% [markdown]
# The jump has gone. The gap is now a bridge held at both ends, and the doubt is greatest in its middle. At the
# very last step the two estimates coincide, because there is no future left to consult.
#
# The ellipses are no
# fence, and here the truth slips outside several in a row. Over many voyages drawn from the model, a two-standard-deviation ellipse
# holds the truth 86% of the time.

# %% [markdown] tags=["slide"]
# ### Question: testing a forecaster
#
# You test a method by forecasting each fix from the estimated state one second earlier. Which estimate may you use?
#
# - [x] Only the filtered one.
#   It is built from the fixes so far.
# - [ ] The smoothed one, since its errors are smaller.
#   They are smaller because it has already seen the fix that you are forecasting.
# - [ ] Either, since both describe the earlier second.
#   They describe the same moment, but $\lambda_t$ carries in the future.

# %% [markdown]
# ## How much does the Nile change?
#
# For the boat we knew $Q$ and $R$. For the Nile we must ask the likelihood. With a vague prior, only the *ratio*
# $Q/R$ affects the gain, and so the estimated level. Scaling both variances just scales every $V_t$, and the best
# scale is the one at which $v_t^2/V_t$ averages 1. The explorer refits that scale each time you move the slider.

# %% [markdown] tags=["slide"]
# ### Question: joining the dots
#
# **Predict.** At $Q/R = 100$ the estimated level passes through every dot. What does the likelihood make of that?
#
# - [ ] It is at its highest, since no error is left.
#   No error is left *after* the update. The likelihood is scored before it.
# - [x] It prefers a smaller ratio.
#   Joining the dots forecasts each year by the last, noise and all.
# - [ ] It cannot tell, since $Q$ and $R$ only appear as a sum.
#   Noise from $Q$ stays in the level, and noise from $R$ is gone next year.

# %% [markdown] tags=["slide"]
# ### Signal or noise?
#
# Try the ratios 0.0001, 100 and 0.1. Then switch the smoother on.

# %% tags=["more"]
explore.level()

# %% [markdown]
# At a tiny ratio the level is believed constant: the filter gives the running mean, and the smoother a nearly flat line.
# At a huge ratio the sensor is believed exact, and the estimate joins the dots.
#
# The likelihood scores *predictions*, so joining the dots does not impress it. It prefers a ratio near 0.1. There the filter
# falls only after the dry years begin in 1899, while the smoother starts down before they do. (Your own series
# goes in as `explore.level(series)`.)

# %% [markdown] tags=["slide"]
# ## ARMA is a special case
#
# For $X_t = a_1 X_{t-1} + a_2 X_{t-2} + \varepsilon_t + b\,\varepsilon_{t-1}$, let the state hold today's value, and
# what is already owed to tomorrow:
#
# $$S_t = \begin{bmatrix} X_t \\ a_2 X_{t-1} + b\,\varepsilon_t \end{bmatrix}
# = \begin{bmatrix} a_1 & 1 \\ a_2 & 0 \end{bmatrix} S_{t-1} + \begin{bmatrix} 1 \\ b \end{bmatrix} \varepsilon_t,
# \qquad X_t = \begin{bmatrix} 1 & 0 \end{bmatrix} S_t .$$

# %% [markdown]
# The sensor is exact, so $R = 0$, and one shock drives both entries, so $Q$ has rank one. A stationary start means
# that $P_0$ is unchanged by a prediction, and we can find it by predicting until nothing changes.

# %%
process = arma.Model(ar=[1.2, -0.5], ma=[0.4], sigma2=1.0)
series = arma.simulate(process, 200)

move = np.array([[1.2, 1], [-0.5, 0]])
shock = np.outer([1, 0.4], [1, 0.4])
settled = np.zeros((2, 2))
for _ in range(200):
    settled = move @ settled @ move.T + shock
same_process = kalman.Model(A=move, B=[1, 0], Q=shock, R=0, m0=[0, 0], P0=settled)
print(f"log-likelihood by lesson 06:  {arma.loglik(process, series):.8f}")
print(f"log-likelihood by the filter: {kalman.filter(same_process, series).loglik:.8f}")

# %% [markdown]
# The two agree. Lesson 06 left today's shock out of its state, but its recursion was a Kalman filter all along.
#
# Our two moves never needed Gaussians, only sums that we can do. So let the state take one of a few values.
# The belief $\alpha_t$ is then a list of probabilities, and the integral is a sum.

# %% [markdown] tags=["slide"]
# ## The same recursion, with sums
#
# A **hidden Markov model** goes from state $j$ to state $k$ with probability $M_{jk}$. The evidence is
# $e_t(k) = p(x_t \mid S_t = k)$.
#
# $${\color{#0072B2}\alpha_t(k)} = \frac{e_t(k)}{c_t} \sum_j {\color{#0072B2}\alpha_{t-1}(j)}\, M_{jk}, \qquad
# {\color{#D55E00}\lambda_t(j)} = \sum_k M_{jk}\, \frac{e_{t+1}(k)}{c_{t+1}}\, {\color{#D55E00}\lambda_{t+1}(k)} .$$
#
# The number $c_t = p(x_t \mid x_{1:t-1})$ makes $\alpha_t$ sum to one. From $\alpha_1(k) = e_1(k)\, p(S_1 = k)/c_1$ and $\lambda_T = 1$, the smoothed
# probability of state $k$ is ${\color{#0072B2}\alpha_t(k)}\,{\color{#D55E00}\lambda_t(k)}$.

# %% [markdown]
# The first equation is our two moves: a sum to predict, and a product to update. In the second, beware: $\lambda$
# changes its meaning and its sign. It was a slope of $-\log p$. Here $\lambda_t(j)$ is a positive ratio, which says how
# much likelier the later readings become if we learn that $S_t = j$:
#
# $$\lambda_t(j) = \frac{p(x_{t+1:T} \mid S_t = j)}{p(x_{t+1:T} \mid x_{1:t})} .$$
#
# Its recursion sums over the next state $k$: go there, give the reading $x_{t+1}$, and then give all the rest. Bayes' rule
# makes $\alpha_t \lambda_t$ the smoothed probability. And since the denominator is
# $\sum_j \alpha_t(j)\, p(x_{t+1:T} \mid S_t = j)$, this $\lambda_t$ is again a derivative: that of $+\log p$ with respect to $\alpha_t$.


# %%
def forward_backward(initial, M, e):
    alpha, lam, c = np.zeros(e.shape), np.ones(e.shape), np.zeros(len(e))
    for t in range(len(e)):
        product = e[t] * (alpha[t - 1] @ M if t else initial)
        alpha[t], c[t] = product / product.sum(), product.sum()
    for t in reversed(range(len(e) - 1)):
        lam[t] = M @ (e[t + 1] * lam[t + 1]) / c[t + 1]
    return alpha, alpha * lam


# %% [markdown]
# Perhaps the Nile does not wander at all, but has a wet regime and a dry one? With an eye on the data, we give them means
# of 1100 and 850, a standard deviation of 125, and a 2% chance of switching each year.

# %%
regimes = hmm.Model(initial=np.array([0.5, 0.5]), transition=np.array([[0.98, 0.02], [0.02, 0.98]]))
flow, levels = nile.to_numpy()[:, None], np.array([1100, 850])
evidence = np.exp(-parabola(flow, levels, 125**2)) / np.sqrt(2 * np.pi * 125**2)  # a column for each regime
at_the_time, afterwards = forward_backward(*regimes, evidence)
library = hmm.forward_backward(regimes, np.log(evidence))
print("same as the library:", np.allclose(afterwards, library.smoothed))

# %% [markdown] tags=["slide"]
# ### When did the Nile change?

# %% tags=["more"]
# Figure: the flow, and the probability of the dry regime
alt = "The filtered probability of a dry regime has false alarms; the smoothed one switches once, in 1899."
fig, (top, bottom) = figure(alt, nrows=2, size=(9, 3.6), sharex=True)
top.plot(nile, **OBSERVED)
top.hlines(levels, 1871, 1970, color=GREY, linewidth=0.7)
top.set(ylabel="flow ($10^8$ m³)")
bottom.plot(nile.index, at_the_time[:, 1], **PREDICTION, label="filtered")
bottom.plot(nile.index, afterwards[:, 1], **PREDICTION | {"color": BACKWARD}, label="smoothed")
bottom.set(xlabel="year", ylabel="$P$(dry)")
bottom.legend(loc="lower center", bbox_to_anchor=(0.68, 0), ncols=2)
fig

# %% [markdown]
# The filter twitches at each unusual year, since it cannot know what comes next. The smoother sees one change, in 1899.
#
# ## Where it breaks
#
# **Rounding.** Measure a constant three times with $R = 1$, and get 1, 2 and 6. With no prior knowledge the estimate
# should be the running mean: 1, then 1.5, then 3. So let us say "no knowledge" emphatically.

# %% [markdown] tags=["slide"]
# ### A vague prior breaks the textbook update

# %% tags=["more"]
one = np.eye(1)
vague = kalman.Model(A=one, B=one, Q=0 * one, R=one, m0=np.zeros(1), P0=1e18 * one)
readings = np.array([[1.0], [2.0], [6.0]])
print("running mean, by our loop:   ", np.ravel([step["m"] for step in kalman_filter(vague, readings)]))
print("running mean, by the library:", kalman.filter(vague, readings).means.ravel())

# %% [markdown]
# In floating point $10^{18} + 1$ is $10^{18}$. So the gain is exactly 1, the subtraction $P^- - K B P^-$ gives
# exactly 0, and our filter, now certain, never listens again. The library carries a square root of each covariance,
# and subtracts none. That is why its source looks different from our loop.
#
# **A wrong model.** The filter trusts its Gaussians completely. Let one fix be out by 40 metres.

# %%
glitchy = fixes[:25].copy()
glitchy[12, 1] += 40
fooled = kalman.filter(boat, glitchy)
surprises = [step["v"] @ np.linalg.solve(step["V"], step["v"]) for step in kalman_filter(boat, glitchy)]

# %% [markdown] tags=["slide"]
# ### One wild fix, and no loss of confidence

# %% tags=["more"]
# Figure: the filter follows an outlier, although its innovation gives the outlier away
alt = "One outlier pulls the filtered track and its small ellipses off course. Its surprise towers over the rest."
fig, (left, right) = figure(alt, ncols=2, size=(9, 3.4), width_ratios=(3, 2))
draw_voyage(left, track[:25], glitchy)
trace(left, fooled.means, fooled.covs, FORWARD, "filtered")
left.legend(loc="upper left")
right.bar(np.arange(1, 26), surprises, color=FORWARD)
right.set(xlabel="step $t$", ylabel=r"surprise $v_t^\top V_t^{-1} v_t$")
fig

# %% [markdown]
# The estimate is dragged off course, and its ellipses are as small as ever, because covariances never look at the
# data. Yet the filter had the evidence in its hands: $v_t^\top V_t^{-1} v_t$ should average 2 here, one for each
# sensor, and at that step it exceeded 100. Always look at the innovations. In the exercises you will act on them.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - Predicting is a sum, and updating is a product. For Gaussians, that is the Kalman filter.
# - The innovations give the likelihood. A gap is an update that we skip.
# - The smoother is back-propagation through the filter: $m_t^s = m_t^- - P_t^- \lambda_t$.
# - ARMA and the hidden Markov model run on the same recursion.
#
# **Forwards, $m_t^-$ sums up the past. Backwards, $\lambda_t$ is what the future says about the present.**

# %% [markdown]
# We tuned one ratio by hand. Lesson 08 learns all six parameters, with the smoother as its engine. First, work the
# [exercises](../exercises/07_kalman.ipynb), where your own filter will track the boat.
#
# ## References
#
# - R. E. Kalman (1960). A new approach to linear filtering and prediction problems. *Journal of Basic Engineering* 82.
# - H. E. Rauch, F. Tung and C. T. Striebel (1965). Maximum likelihood estimates of linear dynamic systems. *AIAA
#   Journal* 3. Another form of the smoother, with the same answer.
# - J. Durbin and S. J. Koopman (2012). *Time Series Analysis by State Space Methods*, 2nd edition. Oxford. Chapter 2
#   studies the Nile. Their $r_{t-1}$ and $N_{t-1}$ are our $-\lambda_t$ and $\Lambda_t$.
# - L. R. Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech recognition.
#   *Proceedings of the IEEE* 77.
# - Data: G. W. Cobb (1978). The problem of the Nile. *Biometrika* 65.
