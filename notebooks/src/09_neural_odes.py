# %% [markdown] tags=["slide"]
# # 09. Neural ODEs
#
# We watch one point spiral inwards, once. **Can a network learn the law of motion on the right from the path on the left?**

# %%
import numpy as np

from course_lib import data
from course_lib.data import spirals
from course_lib.explore import neural_odes as explore
from course_lib.models import adjoint, neural_ode, ode
from course_lib.numerics import tape
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.results import quietly
from course_lib.numerics.trees import flatten
from course_lib.plots import BACKWARD, BLUE, FORWARD, GREEN, GREY, OBSERVED, ORANGE, PREDICTION, TRUTH, figure
from course_lib.plots.neural_odes import Streaks, one_step, path_and_field, plane
from course_lib.plots.source import source

t, y = spirals.cubic()  # 1000 times from 0 to 25, and the point (y_1, y_2) at each

# %% tags=["more"]
# Figure: a path, and the law behind it
path_and_field(t, y, lambda y: y**3 @ spirals.M)

# %% [markdown]
# The first two panels show the same path, and its colour tells the time. Think of the third as a wind.
# At every place it blows in one direction and at one speed, and the
# point drifts with it. Each streak flies head first, and darker ones are faster.
#
# So far our time has come in ticks. But a planet or a population does not wait for the next tick, and we seldom
# measure it at even intervals. In Part III time is continuous, and a model says how fast the state *changes*.
# After this lesson you can
#
# - solve a differential equation numerically, and measure how good your solver is;
# - train a network that sits inside the solver;
# - derive the adjoint equation from BPTT, and say when a popular shortcut with it fails.

# %% [markdown] tags=["slide"]
# ## A law of motion
#
# A **vector field** $f$ gives the velocity at each state. An **ordinary differential equation** (ODE) says that we follow it:
#
# $$\frac{dy}{dt} = f(t, y), \qquad\text{that is,}\qquad y(t + \Delta t) = y(t) + \int_t^{t + \Delta t} f\big(s, y(s)\big)\, ds .$$
#
# Our spiral cubes each entry of the row $y$:
#
# $$\frac{dy}{dt} = y^3 M, \qquad M = \begin{pmatrix} -0.1 & 2 \\ -2 & -0.1 \end{pmatrix}, \qquad y(0) = (2, 0).$$

# %% [markdown]
# The 2s turn the point, and the $-0.1$s pull it in. The cube squares off the corners, and makes the outer turns
# far quicker than the inner ones. The example comes from a well-known **demo**, which Chen and colleagues
# published in 2018.
#
# The integral is exact, but we cannot evaluate it: it needs the path that we are trying to find. A **solver**
# guesses the integral from a few values of $f$. The simplest guess is **Euler's**, which pretends that the slope
# stays as it was at the start of the step.
#
# The classical **Runge-Kutta** step, RK4, sends out scouts. It follows the first slope, $k_1$, to the middle of the step,
# and finds the slope $k_2$ there. It starts again with $k_2$, and finds $k_3$. It follows $k_3$ right to the end, and
# finds $k_4$. The real step then takes an average of the four, in which the middle two count double.

# %% [markdown] tags=["slide"]
# ### One long step on $dy/dt = -y$

# %% tags=["more"]
# Figure: the slopes that each solver looks at
one_step()

# %% [markdown] tags=["slide"]
# ### The two steps, as the library has them

# %% tags=["more"]
source(ode.euler_step, ode.rk4_step)

# %% [markdown]
# RK4 is far closer, but it has done four times the work. To compare fairly we need to know how the error
# shrinks with the step. On $dy/dt = -y$ the exact step multiplies $y$ by
#
# $$e^{-\Delta t} = 1 - \Delta t + \tfrac12 \Delta t^2 - \tfrac16 \Delta t^3 + \tfrac1{24} \Delta t^4 - \dots$$
#
# Euler's step keeps the first two terms, so it errs by about $\Delta t^2 / 2$. To reach a fixed time we take a number
# of steps proportional to $1/\Delta t$, and so the final error is proportional to $\Delta t$. RK4 keeps all five terms
# shown, and its final error goes as $\Delta t^4$. The power is the solver's **order**. On logarithmic axes it is a
# slope, which we can measure.
#
# We add a third contestant. An **adaptive** solver makes two guesses of different order at every step, and takes
# their gap as an estimate of its error. If the gap exceeds a tolerance, it tries again with a shorter step. If not,
# it moves on, and lengthens the step when it can. `ode.solve` does this by default, with a method of order 8.


# %%
def work_and_error(method, **options):
    calls = []

    def decay(t, y):
        calls.append(y)
        return -y

    end = ode.solve(decay, 1.0, [0, 20], method, **options)[-1]
    return len(calls), abs(end / np.exp(-20) - 1)


runs = {
    "Euler": [work_and_error("euler", dt=20 / n) for n in (2000, 4000, 8000, 16000)],
    "RK4": [work_and_error("rk4", dt=20 / n) for n in (100, 250, 600, 1500, 4000)],
    "adaptive": [work_and_error("adaptive", rtol=10.0**-n, atol=1e-30) for n in range(8, 14)],
}
orders = {name: -np.polyfit(*np.log(run).T, deg=1)[0] for name, run in runs.items()}

# %% [markdown] tags=["slide"]
# ### The order is a slope

# %% tags=["more"]
# Figure: error against work, on dy/dt = -y
fig, ax = figure(
    "On logarithmic axes the errors of three solvers fall along lines of slope about 1, 4 and 8.",
    size=(9, 3.2),
)
for (name, run), colour, marker in zip(runs.items(), (ORANGE, BLUE, GREEN), "os^"):
    ax.loglog(*np.transpose(run), marker=marker, color=colour, label=f"{name}: order {orders[name]:.2f}")
ax.set(xlabel="calls of $f$", ylabel="relative error at $t = 20$")
fig.legend(loc="outside right center")
fig

# %% [markdown]
# Twice the work halves Euler's error, and divides RK4's by 16. On a smooth problem, a high order repays its
# price many times over.

# %% [markdown] tags=["slide"]
# ### Question: shorter steps, or better ones?
#
# **Predict, then slide.** On the spiral, Euler's steps of 0.025 go badly. Which ends closer: Euler with steps of 0.002, or RK4 with steps of 0.1?
#
# - [ ] Euler, with twelve times as many calls of $f$
#   Twelve times the work only divides its error by twelve.
# - [x] RK4
#   Its error goes as $\Delta t^4$, so even long steps follow the bends.
# - [ ] Neither, since both steps overflow
#   Euler's short steps stay finite, and so do RK4's long ones.

# %% [markdown] tags=["slide"]
# ### Two solvers on the spiral

# %% tags=["more"]
explore.steps()

# %% [markdown]
# Euler leaves along the tangent, so it lands on the outside of the bend. Further out the wind is faster, and the next
# mistake is larger. The spiral turns *outwards*, and overflows soon after $t = 1$. RK4 at $\Delta t = 0.1$ follows the
# turns with 120 calls, and ends closer than Euler does with 1,500 calls. We shall use RK4 from here on.
#
# When a solution does run away, the library tells you when:

# %%
try:
    ode.solve(lambda t, y: y**3 @ spirals.M, y[0], t, method="euler")
except Diverged as error:
    print(error)

# %% [markdown] tags=["slide"]
# ## A network in the solver
#
# A **neural ODE** lets a network be the field. Ours has 50 hidden units:
#
# $$\frac{dy}{dt} = f(y; \theta) = \tanh(u W_1 + \text{bias}_1)\, W_2 + \text{bias}_2, \qquad u = y^3 .$$
#
# Now write down one Euler step, with $y_n$ for the whole state at time $t_n$. **Where have you seen it before?**
#
# $$y_{n+1} = y_n + \Delta t_n\, f(y_n; \theta)$$

# %% [markdown]
# It is an RNN. A state is updated again and again by one function with shared weights. There is no input, and
# there is no output layer either: the state *is* the prediction. (It needs none of the encoders and decoders of lesson 10.)
# Two things are worth a look. The update adds to the old state, as lesson 03's gated cell did. And it is scaled by the gap
# $\Delta t_n = t_{n+1} - t_n$, so uneven times cost us nothing.
#
# Feeding the network $u = y^3$ is a generous **hint**, since the true field is linear in $u$. The demo
# gives it, and so shall we. You will be able to switch it off.
#
# An RK4 step is a larger cell, with four copies of the network in it. Unrolled, any solver is a flow graph, and lesson
# 02's tape can sweep it. For the cost, we cut short **windows** out of the data. We start the solver at each window's
# first point, and take the mean squared error of its path.


# %%
def network(params, y):
    return tape.tanh(y**3 @ params.W1 + params.bias1) @ params.W2 + params.bias2


params = neural_ode.init(n_y=2, n_hidden=50)
windows = np.arange(0, 1000, 50)[:, None] + np.arange(10)  # 20 rows of 10 neighbouring indices

# %% [markdown] tags=["slide"]
# ### The gradient through the solver


# %% tags=["more"]
def cost(params):
    path = [y[windows[:, 0]]]  # all 20 windows move together
    for dt in np.diff(t[windows]).T:  # nine steps, with a gap for each window
        path.append(ode.rk4_step(lambda t, y: network(params, y), 0, path[-1], dt[:, None]))
    return ((tape.stack(path, axis=1) - y[windows]) ** 2).mean()


_, on_tape = tape.value_and_gradient(cost, params)
_, compiled = neural_ode.cost_and_gradient(params, t[windows], y[windows], features="cube")
gap = abs(flatten(on_tape) - flatten(compiled)).max()
print(f"The tape's gradient and the library's differ by {gap:.0e}.")

# %% [markdown]
# That is the whole method. The library does the same sweep in a compiled loop, so that we can watch it live.
#
# Why windows? A poor field sends a long path far from the data, where its errors say little about what went wrong.
# Worse, the gradient must cross a thousand steps, and lesson 04 showed what that does. A short window is put back
# on the data before it can stray. What remains is to choose the windows and the optimiser. Here are two recipes.

# %% [markdown] tags=["slide"]
# ### Two recipes
#
# **The demo's.** Draw 20 random windows of 10 points. Take a step of RMSprop on their absolute error. Repeat 2,000 times.
#
# **Growing windows.** Cover the whole series with windows of 10 points, and run L-BFGS on their squared error. Then
# carry on with windows of 50, 250 and 1,000 points.

# %% [markdown]
# RMSprop is Adam without the momentum. L-BFGS watches how the gradient changes from step to step, estimates the
# cost's curvature from that, and jumps towards the bottom of the fitted bowl. It needs the *same* cost at every
# step, which is why the second recipe covers the series instead of sampling it. After the run below, drag *step* to
# replay it. Then try the demo's recipe, and try without the hint.

# %% [markdown] tags=["slide"]
# ### Shape or timing?
#
# **Predict, then press Start.** The dashed path is the network's, solved from $y(0)$ alone. It ends at the orange dot, and
# should end in the ring. Which will it get right first: the shape of the spiral, or its timing?

# %% [markdown] tags=["slide"]
# ### A network learns the spiral

# %% tags=["more"]
explore.spiral()

# %% [markdown]
# Within a few iterations the field has begun to swirl. The shape comes next, and the timing last. Go back to about iteration 50:
# the dashes lie on the track, yet the dot stops short of the ring, and the last waves on the left come late. A speed that
# is slightly wrong is a delay that keeps growing.
#
# Without the hint the network has to build the cube out of tanh units. It takes longer, and it gets there. (For a path
# of your own, call `explore.spiral(t, y)`.) The demo's recipe never quite does. Let us follow the error of the whole path
# under both recipes.


# %%
def whole_path_errors(train, seed):
    fits = list(train(t, y, "cube", seed))  # the network after each iteration
    some = np.unique(np.geomspace(1, len(fits) - 1, 40).round().astype(int))
    return np.array([(k, abs(fits[k].predict(y[0], t) - y).mean()) for k in some])


recipes = {"the demo's recipe": neural_ode.train_demo, "growing windows": neural_ode.train}
curves = {name: [whole_path_errors(train, seed) for seed in (1, 2)] for name, train in recipes.items()}

# %% [markdown] tags=["slide"]
# ### The same network, trained in two ways

# %% tags=["more"]
# Figure: the error of the whole path, from two starts each
fig, ax = figure(
    "The demo's recipe stalls at an error above 0.1, while growing windows fall below 0.01.", size=(9, 3.2)
)
for (name, pair), colour in zip(curves.items(), (GREY, BLUE)):
    for curve, label in zip(pair, (name, None)):
        ax.loglog(*curve.T, color=colour, marker="o", markevery=[-1], label=label)
ax.set(xlabel="iteration", ylabel="mean absolute error")
ax.legend(loc="lower left")
fig

# %% [markdown]
# The demo's recipe ends with errors of a few tenths, on a path whose last turn has a radius of about 0.5. Its noisy steps of
# fixed size never let the weights settle, and its short windows hardly notice a small error of speed. Growing windows
# end below 0.01. They need fewer iterations, though each reads about five times as many points.
#
# The second recipe is what `neural_ode.fit` runs. So that it suits other data too, it
# also rescales states and times, spreads the starting weights more widely, and shortens the solver's steps if they prove too long.
# On a long, noisy record it trains once more, with small weights, and learns where each window starts.
#
# ## The gradient in continuous time
#
# Our gradient depends on the solver, and it stores every stage of every step. Yet the ODE has a solution whatever
# solver we use, so it should have a gradient of its own. To find it, we write out BPTT for Euler's RNN and let the
# step shrink. Let $y$ and $\theta$ be single numbers, and let the cost depend only on the last state. Write
# $\lambda_n = \partial C/\partial y_n$. The state $y_n$ has one child, $y_{n+1}$, and $\theta$ has a child at every step.

# %% [markdown] tags=["slide"]
# ### BPTT, as the step shrinks
#
# For Euler's RNN, with $\lambda_n = \partial C/\partial y_n$:
#
# $${\color{#0072B2} y_{n+1} = y_n + \Delta t\, f(y_n; \theta)}, \qquad
# {\color{#D55E00} \lambda_n = \lambda_{n+1} \Big(1 + \Delta t\, \frac{\partial f}{\partial y}\Big)}, \qquad
# \frac{\partial C}{\partial \theta} = \sum_n \lambda_{n+1}\, \frac{\partial f}{\partial \theta}\, \Delta t .$$
#
# The middle equation says $(\lambda_{n+1} - \lambda_n)/\Delta t = -\lambda_{n+1}\, \partial f/\partial y$. Let $\Delta t \to 0$, and we have the **adjoint equation**:
#
# $${\color{#0072B2} \frac{dy}{dt} = f}, \qquad
# {\color{#D55E00} \frac{d\lambda}{dt} = -\lambda\, \frac{\partial f}{\partial y}}, \qquad
# \frac{\partial C}{\partial \theta} = \int_0^T \lambda\, \frac{\partial f}{\partial \theta}\, dt .$$

# %% [markdown]
# The state starts from $y(0)$ and runs forwards. The **adjoint** $\lambda(t)$ starts at the final time $T$, from
# $\lambda(T) = \partial C/\partial y(T)$, and runs backwards. It says how much the cost would change if we nudged
# the state at time $t$. This is the course's one idea again, as a pair of differential equations.
#
# Let us try it on a population that grows towards a ceiling, $f = \theta\, y\, (1 - y)$, with $C = y(5)$. Then
# $\partial f/\partial y = \theta\,(1 - 2y)$ and $\partial f/\partial \theta = y\,(1 - y)$. First comes BPTT.

# %%
theta, y_start, T = 1.0, 0.05, 5.0


def euler_bptt(n_steps):
    dt, path = T / n_steps, [y_start]
    for _ in range(n_steps):
        path.append(path[-1] + dt * theta * path[-1] * (1 - path[-1]))
    lam, dC_dtheta = [1.0], 0.0
    for y_n in reversed(path[:-1]):
        dC_dtheta += lam[-1] * y_n * (1 - y_n) * dt
        lam.append(lam[-1] * (1 + dt * theta * (1 - 2 * y_n)))
    return path, lam[::-1], dC_dtheta


# %% [markdown]
# For the adjoint, we hand the solver a *falling* list of times and three quantities: $y$, which the other two need;
# $\lambda$; and the integral from $t$ to $T$. That integral starts at zero and gathers its terms as $t$ falls, so
# its rate has a minus sign, $-\lambda\, \partial f/\partial\theta$.

# %% [markdown] tags=["slide"]
# ### The adjoint is one more call of the solver


# %% tags=["more"]
def backwards(t, state):  # for f = θ y (1 - y) and C = y(T)
    y, lam, integral = state
    return [theta * y * (1 - y), -lam * theta * (1 - 2 * y), -lam * y * (1 - y)]


times = np.linspace(0, T, 101)
y_end = ode.solve(lambda t, y: theta * y * (1 - y), y_start, [0, T])[-1]
path, lam, integral = ode.solve(backwards, [y_end, 1, 0], times[::-1])[::-1].T
print("∂C/∂θ by BPTT:       ", ", ".join(f"{euler_bptt(n)[2]:.4f} ({n} steps)" for n in (5, 20, 1000)))
print(f"∂C/∂θ by the adjoint: {integral[0]:.4f}")

# %% [markdown] tags=["slide"]
# ### The adjoint is the limit of BPTT

# %% tags=["more"]
# Figure: the state forwards, and the adjoint backwards
fig, axes = figure(
    "Euler's states and BPTT's slopes approach the ODE's solution and its adjoint.", ncols=2, size=(9, 3.2)
)
for part, (ax, exact, colour) in enumerate(zip(axes, (path, lam), (FORWARD, BACKWARD))):
    for n, marker, alpha in ((5, "s", 0.45), (20, "o", 1)):
        style = {"color": colour, "linewidth": 1, "marker": marker, "markersize": 4, "alpha": alpha}
        ax.plot(np.linspace(0, T, n + 1), euler_bptt(n)[part], **PREDICTION | style, label=f"{n} steps")
    ax.plot(times, exact, color=colour, label="the limit")
    ax.legend()
axes[0].set(xlabel="time $t$", ylabel="$y$", title="State, forwards →")
axes[1].set(xlabel="time $t$", ylabel=r"$\lambda$", title="← Adjoint, backwards")
fig

# %% [markdown]
# A nudge matters most early on, while the population is small and has all its growth ahead of it.

# %% [markdown] tags=["slide"]
# ### Question: which way does the adjoint go?
#
# Let $dy/dt = -y$ and $C = y(T)$, so that $\lambda(T) = 1$. What is $\lambda(0)$?
#
# - [x] $e^{-T}$
#   A nudge at the start has decayed by the end. $d\lambda/dt = \lambda$, solved backwards, shrinks.
# - [ ] $e^{T}$
#   That is $y$ run backwards. The adjoint equation has the opposite sign.
# - [ ] 1, since the cost reads only $y(T)$
#   $\lambda$ is a total derivative: $y(0)$ acts through all that follows.

# %% [markdown] tags=["slide"]
# ### The adjoint of a vector
#
# As in lesson 03, the backward pass uses the transpose. With $J_{jk} = \partial f_j/\partial y_k$,
#
# $$\frac{d\lambda}{dt} = -J^\top \lambda, \qquad \frac{\partial C}{\partial \theta} = \int_0^T \Big(\frac{\partial f}{\partial \theta}\Big)^{\!\top} \lambda\, dt .$$
#
# We never form these matrices. Both products are gradients of the single number $\lambda^\top f$, so one sweep of the
# tape gives them.

# %% [markdown]
# If the cost also reads the state at an earlier time $t_n$, that state has a second child, and
# $\lambda$ jumps as it passes $t_n$, by that child's share. The library's `adjoint` module does all this. How does it
# compare with going through the solver, on our network?

# %% [markdown] tags=["slide"]
# ### Two gradients of a neural ODE


# %% tags=["more"]
def f(params, t, y):
    return network(params, y)


problem = f, params, [2, 0], [0, 1, 2], lambda path: (path**2).sum()  # f, θ, y(0), times, cost
continuous = flatten(adjoint.gradient_by_adjoint(*problem)[1])
gaps = {}
for n in (8, 16, 32):
    discrete = flatten(adjoint.gradient_through_solver(*problem, dt=1 / n)[1])
    gaps[n] = np.linalg.norm(discrete - continuous) / np.linalg.norm(continuous)
    print(f"Through RK4 with steps of 1/{n}: relative gap from the adjoint {gaps[n]:.1e}")

# %% [markdown]
# The gap closes at RK4's own rate, about sixteenfold for each halving. Neither gradient is wrong. One is the exact
# gradient of the approximate path, and the other is an approximate gradient of the exact path. An optimiser
# is happiest with the first, since it belongs to the very cost that is being computed.
#
# The adjoint's attraction is memory. Look again at our function `backwards`: it stored nothing, and *rebuilt* $y$ on the
# way back. That seems too good to be true. Try it on a state that is pulled towards 1, $dy/dt = -k\,(y - 1)$.

# %% [markdown] tags=["slide"]
# ### Question: the way back
#
# **Predict, then slide.** At $k = 7$ we solve forwards, then backwards, and get home safely. At $k = 20$ the way back is
#
# - [ ] safer still, since the system is more stable.
#   It is stable forwards. What shrinks on the way there grows on the way back.
# - [ ] the same, since an ODE can be reversed.
#   The exact solution can. The solver's tiny error is reversed with it.
# - [x] lost.
#   Over the two units of time, an error at the end is multiplied by $e^{2k} = e^{40}$.

# %% [markdown] tags=["slide"]
# ### Can we retrace our steps?

# %% tags=["more"]
explore.rewind()

# %% [markdown]
# Forwards, every start is squeezed towards 1, and differences shrink by $e^{-kt}$. Backwards, they grow by the same
# factor, and so does the solver's tiny error: that is the straight line on the right. By $k = 20$ the rebuilt path has nothing
# to do with the real one. *A system that forgets cannot be rewound.*
#
# The adjoint equation itself is innocent. Here it is $d\lambda/dt = k \lambda$, which decays as we go back. So the cure is
# to take $y$ from a forward solution, which is what the library does unless you ask it to rebuild. We can test
# that, since the path from 0 is $y = 1 - e^{-kt}$, with $\partial y/\partial k = t\, e^{-kt}$.

# %% [markdown] tags=["slide"]
# ### Remember the path, and the gradient is right
#
# With $k = 50$ and $C = y(0.02) + y(2)$, the true slope $\partial C/\partial k$ is $0.02/e = 0.0073576$.


# %% tags=["more"]
def pull(k, t, y):
    return -k * (y - 1)


problem = pull, 50, 0, [0, 0.02, 2], lambda path: path[1] + path[2]  # f, k, y(0), times, cost
print(f"remembered: {adjoint.gradient_by_adjoint(*problem)[1]:.7f}")
try:
    adjoint.gradient_by_adjoint(*problem, rebuild=True)
except Diverged as error:
    print("rebuilt:   ", error)

# %% [markdown]
# ## Where it breaks
#
# Back to our opening question. The network has learned the *path*. Has it learned the *law*? We take away the hint,
# fit again, and compare the two fields everywhere, including where the point never went.

# %%
fit = neural_ode.fit(t, y)  # no hint

places = np.stack(np.meshgrid(*[np.linspace(-4, 4, 100)] * 2), axis=-1)
wind = places**3 @ spirals.M
field_error = np.linalg.norm(fit.field(places) - wind, axis=-1) / np.linalg.norm(wind, axis=-1)

# %% [markdown] tags=["slide"]
# ### The law is learned only where the path went

# %% tags=["more"]
# Figure: the true field, the learned field, and their relative gap
alt = "The learned field matches the true one among the turns of the spiral, and not far outside them or at the centre."
fig, axes = figure(alt, ncols=3, size=(9.6, 3.1))
for ax, title in zip(axes, ("True field", "Learned field", "Relative error")):
    plane(ax, places.reshape(-1, 2) / 1.16, title)
for ax, field in zip(axes, (lambda y: y**3 @ spirals.M, fit.field)):
    Streaks(ax, typical_speed=40).show(field)
shades = axes[2].imshow(field_error, extent=(-4, 4, -4, 4), origin="lower", cmap="Oranges", vmin=0, vmax=1)
axes[2].plot(*y.T, **TRUTH | {"linewidth": 0.7})
fig.colorbar(shades, shrink=0.8)
fig

# %% [markdown]
# Among the turns, the field is right even where the point never was, because a smooth network fills narrow gaps well.
# Far outside, the tanh units saturate and the learned wind is far too slow. At the very centre the true wind drops to nothing, so the
# smallest error is large beside it.
#
# Now for real data. Here are the Hudson's Bay Company's yearly counts of hare and lynx pelts. Hares feed
# lynxes and lynxes eat hares, so the pair goes round in a cycle. We fit their logarithms on 15 years, and forecast six more.

# %%
pelts = data.hare_lynx()
years, counts = pelts.index.to_numpy(), np.log(pelts.to_numpy())
fine = np.linspace(1900, 1920, 201)
with quietly():  # we judge these fits ourselves, on the held-out years
    fits = [neural_ode.fit(years[:15], counts[:15], seed=seed) for seed in range(4)]
forecasts = np.array([one.predict(counts[0], fine) for one in fits])

# %% [markdown] tags=["slide"]
# ### Hares and lynxes: thirty numbers are not many

# %% tags=["more"]
# Figure: four networks, trained from four random starts
alt = "Four networks pass close to the hare and lynx counts that they were trained on, and drift from the later ones."
fig, axes = figure(alt, ncols=2, size=(9, 3.2), sharey=True)
for k, (ax, animal) in enumerate(zip(axes, ("Hares", "Lynxes"))):
    ax.axvspan(1914.5, 1920.5, color=GREY, alpha=0.12, linewidth=0)
    ax.semilogy(fine, np.exp(forecasts[..., k]).T, **PREDICTION | {"linewidth": 1.2})
    ax.semilogy(years, np.exp(counts[:, k]), **OBSERVED | {"markersize": 5})
    ax.text(1917.5, 110, "held out", ha="center")
    ax.set(xlabel="year", title=animal, xticks=range(1900, 1921, 5), xlim=(1899.5, 1920.5))
axes[0].set(ylabel="thousands of pelts", ylim=(3, 160))
axes[0].set_yticks([5, 10, 20, 50, 100], [5, 10, 20, 50, 100])
fig

# %% [markdown]
# All four networks find the cycle and carry it on. With 252 weights for 30 numbers, they pass very near
# every training point, and that proves little. They replay the one trough that they have seen, while the real hares fall much
# further. That the four agree is no comfort: they learned from the same single cycle.
#
# There are two deeper troubles. We started every path at an observation, as if it had no noise. And *the paths of our field
# can never cross*. To see why, let $K$ bound the field's slope, as some number does for any tanh network of $y$. The gap $g$ between two
# paths then changes no faster than $K g$, so over a time $t$ it grows or shrinks by at most a factor $e^{Kt}$. A gap that is not zero
# never becomes zero, and one that is zero stays so. (The bound matters: $dy/dt = 2\sqrt y$ is infinitely steep at 0, and both
# $y = 0$ and $y = t^2$ start there.)

# %% [markdown] tags=["slide"]
# ### Question: only the lynx
#
# Suppose that we had counted only the lynx. Could $dy/dt = f(y)$, with one number for $y$, follow its cycle?
#
# - [ ] Yes, with enough hidden units.
#   No function has two values, and the same count must lead both up and down.
# - [ ] Yes, with shorter steps.
#   That only follows the ODE more closely. The ODE itself cannot turn.
# - [x] No.
#   To turn, it must reach $f = 0$. The path that rests there is one that it cannot meet.

# %% [markdown]
# Both troubles say that what we see is not the state. That is the subject of lesson 10.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A solver guesses an integral. Its error goes as $\Delta t$ for Euler, and as $\Delta t^4$ for RK4.
# - With a network for $f$, a solver is an RNN, and the tape differentiates it.
# - Train on short windows first, and judge the whole path.
# - The adjoint equation is the limit of BPTT. Do not rewind a system that forgets.
#
# **Forwards, ${\color{#0072B2} dy/dt = f}$ computes the state. Backwards, ${\color{#D55E00} d\lambda/dt = -J^\top \lambda}$ is what the future says about the present.**

# %% [markdown]
# In the [exercises](../exercises/09_neural_odes.ipynb) you will build an adaptive solver of your own, and send it round the spiral.
#
# ## References
#
# - R. T. Q. Chen, Y. Rubanova, J. Bettencourt and D. Duvenaud (2018). Neural ordinary differential equations.
#   *NeurIPS*. The spiral and the first recipe are those of `ode_demo.py` in their package torchdiffeq.
# - E. Hairer, S. P. Nørsett and G. Wanner (1993). *Solving Ordinary Differential Equations I*, 2nd edition. Springer.
# - A. Gholami, K. Keutzer and G. Biros (2019). ANODE: unconditionally accurate memory-efficient gradients for neural
#   ODEs. *IJCAI*. Why rewinding fails.
# - P. Kidger (2021). *On Neural Differential Equations*. Doctoral thesis, University of Oxford.
# - D. C. Liu and J. Nocedal (1989). On the limited memory BFGS method for large scale optimization. *Mathematical Programming* 45.
# - Data: Hudson's Bay Company, via Howard (2009) and PINTS.
