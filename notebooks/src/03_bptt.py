# %% [markdown] tags=["slide"]
# # 03. Back-propagation through time
#
# This year there are about 60 sunspots. **Will there be more next year, or fewer?**

# %%
import numpy as np
import sympy as sp

from course_lib import data
from course_lib.explore import bptt as explore
from course_lib.models import autoregression, rnn
from course_lib.numerics import optimise
from course_lib.numerics.results import quietly
from course_lib.numerics.trees import flatten, unflatten
from course_lib.plots import BACKWARD, BLUE, GREEN, GREY, ORANGE, PREDICTION, PURPLE, TRUTH, figure
from course_lib.plots.bptt import unrolled
from course_lib.symbolic import derive, indices, show, sigmoid

sunspots = data.sunspots()

# %% tags=["more"]
# Figure: the same count, and two different futures
fig, ax = figure("The sunspot cycle passes through 60 on the way up and again on the way down.", size=(9, 3))
ax.plot(sunspots.loc[1830:1900], **TRUTH)
ax.axhspan(50, 70, color=GREY, alpha=0.15, linewidth=0)
for year in sunspots.loc[1830:1899].loc[lambda count: count.between(50, 70)].index:
    colour = GREEN if sunspots[year] > sunspots[year - 1] else PURPLE
    ax.plot(sunspots.loc[year : year + 1], "o-", color=colour, linewidth=3, markevery=[0])
ax.plot([], [], "o-", color=GREEN, label="arrived from below")
ax.plot([], [], "o-", color=PURPLE, label="arrived from above")
ax.set(xlabel="year", ylabel="sunspots")
ax.legend(loc="upper right")
fig

# %% [markdown]
# You cannot say. On the way up, 60 tends to be followed by more, and on the way down by fewer. A forecaster
# needs a *memory*. In lesson 01 we supplied one by hand, as a window of the last few values. A recurrent
# neural network (RNN) keeps a memory of its own, and learns what to put in it.
#
# That raises a puzzle. If today's forecast is wrong because of something that the network failed to store
# five years ago, how does today's error find its way back to the cause? After this lesson you can
#
# - derive the backward equations of an RNN by hand, and have SymPy derive and program them for a cell of your own;
# - implement them in a dozen lines, check them, and train a forecaster;
# - say what such a network can represent, and why that is not the same as what it can learn.

# %% [markdown] tags=["slide"]
# ## A network with a memory
#
# A **hidden state** $h_t$ sums up the past. One function updates it, and another reads it:
# $h_t = H(h_{t-1}, x_t; \theta)$ and $\hat y_t = F(h_t; \theta)$. Our choice, from $h_0 = 0$:
#
# $$p_{tj} = c_j + \sum_k d_{jk}\, h_{(t-1)k} + \sum_l e_{jl}\, x_{tl}, \qquad h_{tj} = \tanh p_{tj},$$
#
# $$\hat y_{ti} = a_i + \sum_j b_{ij}\, h_{tj}, \qquad C = \tfrac12 \sum_{t,i} (\hat y_{ti} - y_{ti})^2 .$$

# %% [markdown]
# At each step $t = 1, \dots, T$ an input $x_t$ arrives, and we want the output $\hat y_t$ to match a target
# $y_t$. The index $l$ runs over the $N_x$ inputs, $j$ and $k$ over the $N_h$ hidden units, and $i$ over the
# $N_y$ outputs. So $H$ is a tanh layer, whose argument $p_t$ we call the **pre-activation**, and $F$ is affine.
#
# The parameters are $\theta = (a, b, c, d, e)$, and none of them has an index $t$. The same weights serve at
# every step. That is why one network handles sequences of any length, and why what it learns from one year
# applies to all the others. In NumPy the forward pass is a loop.

# %% [markdown] tags=["slide"]
# ### The forward pass


# %% tags=["more"]
def forward(params, x):
    a, b, c, d, e = params
    h = [np.zeros(len(c))]  # h[t] is h_t, from h_0 on
    for x_t in x:
        h.append(np.tanh(c + d @ h[-1] + e @ x_t))
    h = np.array(h)
    return h, a + h[1:] @ b.T


def cost(params, x, y):
    return ((forward(params, x)[1] - y) ** 2).sum() / 2


# %% [markdown]
# Time runs down the rows: `x` has shape `(T, N_x)`, and its first row is $x_1$. Now draw what the loop does,
# with one copy of its body for each step. We call this **unrolling**.

# %% [markdown] tags=["slide"]
# ### Unrolled, the loop is an ordinary flow graph

# %% tags=["more"]
unrolled()

# %% [markdown]
# There is no cycle left, so lesson 02 applies as it stands. Back-propagation through time (BPTT) is the
# backward sweep on this graph, and nothing more. All we have to do is count children with care.

# %% [markdown] tags=["slide"]
# ## One unit, by hand
#
# Let every quantity be a single number. **Who reads $h_2$?**

# %% tags=["more"]
unrolled(children_of=2)

# %% [markdown]
# Start at the top. The output $\hat y_t$ is read by the cost alone, so its derivative is its error. The state
# $h_t$ has *two* children: today's output, through the weight $b$, and tomorrow's pre-activation, through
# the weight $d$. Finally, $p_t$ has the one child $h_t$, and the slope of tanh is $1 - h_t^2$.

# %% [markdown] tags=["slide"]
# ### A recursion that runs backwards
#
# $$\frac{\partial C}{\partial \hat y_t} = \hat y_t - y_t, \qquad
# \frac{\partial C}{\partial h_t} = \underbrace{\frac{\partial C}{\partial \hat y_t}\, b}_{\text{the present}}
# + \underbrace{{\color{#D55E00}\frac{\partial C}{\partial p_{t+1}}\, d}}_{\text{the future}}, \qquad
# \frac{\partial C}{\partial p_t} = \frac{\partial C}{\partial h_t}\,(1 - h_t^2).$$
#
# After the last step there is no future: $\partial C/\partial p_{T+1} = 0$. So we go from $T$ down to 1.
# A shared weight has a child at every step:
#
# $$\frac{\partial C}{\partial d} = \sum_t \frac{\partial C}{\partial p_t}\, h_{t-1}, \qquad
# \frac{\partial C}{\partial e} = \sum_t \frac{\partial C}{\partial p_t}\, x_t .$$

# %% [markdown]
# We call the red term the **recurrent term**. It looks only one step ahead, yet it accounts for *every* later
# error, because $\partial C/\partial p_{t+1}$ is a total derivative: it already holds what step $t + 2$ said
# to step $t + 1$, and so on to the end. Forwards, $h_t$ sums up the whole past. Backwards,
# $\partial C/\partial h_t$ sums up the whole future. That is how an error finds its cause.
#
# Let us watch one error travel. The unit below has $b = e = 1$ and $a = c = 0$. It hears a pulse at step 1,
# then silence. Its outputs are all on target except the last, which is too high by 1. Take *steps back* to 0 and
# raise it again, cut the recurrent term, and try $d = -0.9$.

# %% [markdown] tags=["slide"]
# ### Question: cut the recurrent term
#
# **Predict, then slide.** The only input is at step 1, and the only error at step 6. Without the recurrent term, the
# sweep's $\partial C/\partial e$ is
#
# - [ ] a little too small.
#   There is no other path from step 6 to step 1, so nothing is left.
# - [ ] still right, since $h_6$ remembers the pulse.
#   The forward pass remembers. But blame needs a way back.
# - [x] exactly zero.
#   The error stays at step 6, where the input is 0.

# %% [markdown] tags=["slide"]
# ### An error travels back to its cause

# %% tags=["more"]
explore.flow_back()

# %% [markdown]
# The input is zero after step 1, so $\partial C/\partial e$ stays at zero until the sweep has gone all the
# way back. Then it matches the measured slope exactly. With the recurrent term cut, the bars desert the
# measured dots, and the sweep reports that $e$ has no effect at all. Such a network can never find out that
# the pulse mattered.
#
# Each step back multiplies the bar by $d\,(1 - h_t^2)$. For negative $d$ the signs alternate, and for small $d$
# the bars die away. You might expect them to explode at $d = 1.5$, yet they do not: the state is driven towards
# the flat part of tanh, and $1 - h_t^2$ shrinks. Lesson 04 is about that factor.

# %% [markdown] tags=["slide"]
# ## Many units: let SymPy keep the indices
#
# We type in the four forward equations, and leave every size symbolic.

# %%
t, i, l = indices("t", "T"), indices("i", "N_y"), indices("l", "N_x")  # t runs from 1 to T, and so on
j, k = indices("j k", "N_h")
a, b, c, d, e, x, y, p, h, y_hat = sp.symbols("a b c d e x y p h y_hat", cls=sp.IndexedBase)
C = sp.Symbol("C")

# %% tags=["more"]
drive = sp.Eq(p[t, j], c[j] + sp.Sum(d[j, k] * h[t - 1, k], k) + sp.Sum(e[j, l] * x[t, l], l))
state = sp.Eq(h[t, j], sp.tanh(p[t, j]))
output = sp.Eq(y_hat[t, i], a[i] + sp.Sum(b[i, j] * h[t, j], j))
error = sp.Eq(C, sp.Sum((y_hat[t, i] - y[t, i]) ** 2, t, i) / 2)
show([drive, state, output, error], columns=2)

# %% [markdown]
# Only one step of the derivation is new, so let us do it slowly. We want the share that one particular state,
# unit $m$ at step $s$, receives from the pre-activations. As always, SymPy supplies the local derivative.

# %% [markdown] tags=["slide"]
# ### Which entries read $h_{sm}$?

# %% tags=["more"]
s, m = indices("s", "T"), indices("m", "N_h")
show({r"\frac{\partial p_{tj}}{\partial h_{sm}}": drive.rhs.diff(h[s, m])})

# %% [markdown] tags=["more"]
# The Kronecker $\delta$ is 1 if its two indices are equal, and 0 otherwise. Now sum over all children.
# Each $\delta$ removes one sum, by forcing $k = m$ and $t = s + 1$:
#
# $$\sum_{t,j} \frac{\partial C}{\partial p_{tj}} \sum_k \delta_{t-1,s}\, \delta_{km}\, d_{jk}
# = \sum_j \frac{\partial C}{\partial p_{(s+1)j}}\, d_{jm}.$$

# %% [markdown]
# Look at which index of $d$ is summed. Going forwards it was the second: a unit listens along its *row*.
# Going backwards it is the first: a unit collects blame down its *column*, from everyone who listened to it.
#
# The course's `derive` does just this for every place where an array is read. It takes the local derivative,
# sums over the children, removes the deltas, and tidies the names of the indices. It knows nothing about RNNs.

# %% [markdown] tags=["slide"]
# ### Question: which way round?
#
# Only one recurrent weight is not zero: $d_{12}$, so $p_{t1}$ reads $h_{(t-1)2}$. Where does the recurrent term carry blame?
#
# - [ ] From unit 2 to unit 1, a step earlier
#   That is `d @`, the way that values travel. Blame goes against the arrow.
# - [x] From unit 1 to unit 2, a step earlier
#   The listener blames the unit that it listened to. That is `d.T @`.
# - [ ] From unit 1 to unit 2, a step later
#   A later state cannot have caused this error.

# %% [markdown] tags=["slide"]
# ### The eight backward equations

# %% tags=["more"]
backward_equations = derive([drive, state, output, error], parameters=[a, b, c, d, e])
backward_equations

# %% [markdown]
# The first three are our one-unit recursion, with sums where a node has a whole layer of children. The other
# five share one pattern, which is worth keeping. In the unrolled graph each weight sits on an arrow, and *its gradient is
# the derivative at the arrow's head, times the value at its tail, summed over time.* A bias is a weight whose tail is always 1.

# %% [markdown] tags=["slide"]
# ## From equations to code


# %% tags=["more"]
def bptt(params, x, y, recurrent=True):
    a, b, c, d, e = params
    h, y_hat = forward(params, x)
    dC_dy_hat, dC_dp = y_hat - y, np.zeros((len(x) + 1, len(c)))  # the extra row is step T + 1
    for t in reversed(range(len(x))):  # row t is step t + 1, whose state is h[t + 1]
        dC_dh = b.T @ dC_dy_hat[t] + recurrent * d.T @ dC_dp[t + 1]
        dC_dp[t] = dC_dh * (1 - h[t + 1] ** 2)
    dC_dp = dC_dp[:-1]
    dC_da, dC_db = dC_dy_hat.sum(0), dC_dy_hat.T @ h[1:]
    dC_dc, dC_dd, dC_de = dC_dp.sum(0), dC_dp.T @ h[:-1], dC_dp.T @ x
    return rnn.Params(dC_da, dC_db, dC_dc, dC_dd, dC_de)


# %% [markdown]
# The sum down a column of $d$ has become `d.T @`. Only two lines need the loop; each sum over time is a
# single matrix product afterwards. Mind the two slices of `h`: the weights $b$ read $h_1, \dots, h_T$, while
# $d$ reads $h_0, \dots, h_{T-1}$. The switch `recurrent` is there for an experiment in a moment.
#
# That translation was mechanical, and `derive` can do it too. Compare its function with ours.

# %%
backward_equations.code

# %% [markdown]
# Never trust a gradient that you have not checked. In lesson 02, nudging lost digits to a subtraction. Here is
# a way round that: nudge by an *imaginary* amount. For a smooth cost,
# $C(\theta + \mathrm{i}\delta) \approx C(\theta) + \mathrm{i}\delta\, C'(\theta)$, so the slope is the
# imaginary part over $\delta$. Nothing is subtracted, and $\delta$ can be as small as we like. This **complex step**
# needs analytic *code*: `abs` and `np.linalg.norm` throw the imaginary part away, and the slope comes out as 0.

# %%
params = rnn.init(n_in=2, n_hidden=3, n_out=2)  # small random weights, as a tuple (a, b, c, d, e)
inputs, targets = np.random.default_rng(0).normal(size=(2, 5, 2))

theta = flatten(params)  # all 26 parameters in one vector; unflatten undoes it
nudged = [unflatten(theta + 1e-20j * direction, params) for direction in np.eye(len(theta))]
complex_step = np.array([cost(one, inputs, targets).imag / 1e-20 for one in nudged])

# %% [markdown] tags=["slide"]
# ### Three gradients, against the measured slopes

# %% tags=["more"]
gradients = {
    "SymPy's code": backward_equations.cost_and_gradient(**params._asdict(), x=inputs, y=targets)[1],
    "our bptt": bptt(params, inputs, targets),
    "the library": rnn.cost_and_gradient(params, inputs, targets)[1],
}
for name, gradient in gradients.items():
    print(f"{name:13} differs by at most {abs(flatten(gradient) - complex_step).max():.0e}")

# %% [markdown]
# All three agree with the measurement to rounding error. The library's version is the same loop, compiled. It
# also takes a list of sequences of different lengths: each starts from $h_0 = 0$, and their costs and gradients add.

# %% [markdown] tags=["slide"]
# ### What BPTT costs
#
# **Time.** Each step multiplies by $d$ going forwards and by $d^\top$ coming back: $O(T N_h^2)$ in all.
#
# **Memory.** The backward pass reads $h_T, h_{T-1}, \dots, h_1$, in the opposite order to that in which they
# were made. So we must store them all: $T N_h$ numbers, on top of the $N_h^2$ weights.
#
# And no weight can change until the sequence has ended.

# %% [markdown] tags=["slide"]
# ### Question: ten times as long
#
# The sequence becomes ten times as long. What happens to the time and the memory of one gradient?
#
# - [x] Both grow about tenfold.
#   One sweep each way, and every state is kept for the second.
# - [ ] Time grows tenfold, and memory stays.
#   The weights stay the same, but the backward pass reads every state.
# - [ ] Time grows a hundredfold.
#   Errors do not travel back one by one. They share one sweep.

# %% [markdown]
# ## Does the recurrent term matter in practice?
#
# It is the one awkward term, and a network that lacks it still has a memory and still trains. So let us try
# to do without. The task is an **echo**: the input is a random string of $+1$ and $-1$, and the target is the
# input from four steps before. We train with lesson 02's Adam, from the same five starting points each way.

# %%
signal = np.random.default_rng(0).choice([-1.0, 1.0], size=(120, 1))
echo = np.vstack([np.zeros((4, 1)), signal[:-4]])


def learning_curve(seed, recurrent):
    def objective(params):
        return rnn.cost_and_gradient(params, signal, echo)[0], bptt(params, signal, echo, recurrent)

    return [2 * step.cost / len(signal) for step in optimise.adam(objective, rnn.init(1, 8, 1, seed), 150)]


curves = {on: np.array([learning_curve(seed, on) for seed in range(5)]) for on in (True, False)}

# %% [markdown] tags=["slide"]
# ### Learning an echo, with and without the recurrent term
#
# The target is the input from four steps before.

# %% tags=["more"]
# Figure: ten learning curves
fig, ax = figure("Five runs with the full gradient fall far below five runs that lack the recurrent term.")
ax.semilogy(curves[False].T, color=GREY, linewidth=1.3)[0].set_label("recurrent term cut")
ax.semilogy(curves[True].T, color=BACKWARD, linewidth=1.3)[0].set_label("full gradient")
ax.set(xlabel="step of Adam", ylabel="mean squared error")
ax.legend(loc="lower left")
fig

# %% [markdown]
# Always answering zero would score about 1. With the full gradient, every run learns to hand the input along
# from step to step, and the error falls more than a hundredfold. Without the recurrent term no run comes
# close. The output can pick up traces that happen to linger in the state, but nothing tells the earlier steps
# what they ought to keep.

# %% [markdown] tags=["slide"]
# ## Other cells, at no extra charge
#
# The update $H$ is called the **cell**. In this one a **gate** $z$, between 0 and 1, mixes the old value with a new one:
#
# $$h_{tj} = (1 - z_{tj})\, h_{(t-1)j} + z_{tj} \tanh p_{tj}, \qquad
# z_{tj} = \operatorname{sigmoid}\big(\textstyle\sum_l w_{jl}\, x_{tl}\big).$$

# %% tags=["more"]
w, z = sp.symbols("w z", cls=sp.IndexedBase)
gate = sp.Eq(z[t, j], sigmoid(sp.Sum(w[j, l] * x[t, l], l)))
gated = sp.Eq(h[t, j], (1 - z[t, j]) * h[t - 1, j] + z[t, j] * sp.tanh(p[t, j]))
cell = derive([drive, gate, gated, output, error], parameters=[a, b, c, d, e, w])
cell.only(h)

# %% [markdown]
# Here $\operatorname{sigmoid}(u) = 1/(1 + \exp(-u))$. Count the terms of $\partial C/\partial h_{tj}$. There are now three,
# because the state has gained a child: its own next value. Along that new path the gradient is multiplied by
# $1 - z$, and by no weight and no tanh. While the gate is shut ($z = 0$), it travels back undiminished.
#
# The new cell is ready to train. `cell.init` draws weights of the right shapes, as a dict by name, and
# `cell.cost_and_gradient` runs the code that `derive` wrote.

# %% [markdown] tags=["slide"]
# ### Type a cell, then train it


# %% tags=["more"]
def on_echo(weights):
    return cell.cost_and_gradient(**weights, x=signal, y=echo)


*_, trained = optimise.adam(on_echo, cell.init(N_x=1, N_h=8, N_y=1), steps=300, rate=0.03)
answers = cell.evaluate(**trained.params, x=signal, y=echo)["y_hat"]
print("targets:", echo[-10:, 0])
print("outputs:", answers[-10:, 0].round(1))

# %% [markdown]
# Try a cell of your own. Put a constant `sp.Symbol("alpha")` in place of the gate for a **leaky** cell, or let
# `drive` read `h[t - 2, k]` too. Say how many terms you expect, list any new parameter, and run both cells again.

# %% [markdown]
# ## Back to the sunspots
#
# To forecast, we let $x_t$ be this year's count and $y_t$ next year's, both scaled to mean 0 and standard
# deviation 1. The network sees one number at a time, so whatever it knows about rising and falling it must
# keep in its state. We train on the first 70% of the years, and hold out the rest.

# %% [markdown] tags=["slide"]
# ### Question: how many units?
#
# **Predict, then press Start.** We train 1, 4 and 32 hidden units on 215 years of sunspots. Which ends with the lowest error on the *training* years?
#
# - [ ] 1 unit, which cannot overfit
#   Nor can it tell a rising year from a falling one.
# - [ ] 4 units, which suit the cycle
#   They do well on the held-out years. That is another question.
# - [x] 32 units
#   They can learn the noise by heart. Now watch their held-out error.

# %% [markdown] tags=["slide"]
# ### A network learns the solar cycle

# %% tags=["more"]
explore.forecaster()

# %% [markdown]
# One unit lags behind the cycle. A few units keep up with it, and they cut the held-out error by about a quarter. With 32
# units there are over a thousand weights for 215 training years: the training error heads for zero, while the
# held-out error bottoms out early and then creeps up. (For your own data, call `explore.forecaster(series)`.)
#
# What has the network chosen to remember? With two units we can draw its whole state. `rnn.train` runs Adam on
# our gradient, and `*_, last =` keeps only the last of its steps.

# %%
split = int(0.7 * len(sunspots))
centre, spread = sunspots.iloc[:split].mean(), sunspots.iloc[:split].std()
scaled = ((sunspots - centre) / spread).to_numpy()
*_, last = rnn.train(rnn.init(1, 2, 1), scaled[: split - 1], scaled[1:split], steps=600)
states, forecasts = rnn.forward(last.params, scaled[:-1])

# %% [markdown] tags=["slide"]
# ### Two units learn to tell rising from falling

# %% tags=["more"]
# Figure: the state in every year, and the forecasts on the held-out years
alt = "Left, the two hidden units trace a loop, with rising and falling years on opposite sides. Right, forecasts."
fig, (left, right) = figure(alt, ncols=2, width_ratios=(2, 3))
rising = np.diff(scaled[:-1]) > 0
left.plot(*states[1:].T, color=GREY, linewidth=0.3, alpha=0.6)
left.plot(*states[1:][rising].T, "^", color=GREEN, markersize=4, label="rising")
left.plot(*states[1:][~rising].T, "v", color=PURPLE, markersize=4, label="falling")
left.set(xlabel="first unit, $h_{t1}$", ylabel="second unit, $h_{t2}$")
left.legend()
right.plot(sunspots.iloc[split:], **TRUTH, label="observed")
right.plot(sunspots.index[split:], centre + spread * forecasts[split - 1 :], **PREDICTION, label="forecast")
right.set(xlabel="year", ylabel="sunspots", ylim=(-5, 230))
right.legend(ncols=2, loc="upper left")
fig

# %% [markdown]
# The state goes round a loop once in each solar cycle, with the rising years on one side and the falling years
# on the other. Nobody told the network that this was worth knowing. The backward pass did. Before we celebrate,
# we should ask lesson 01's linear regression to forecast the same held-out years.


# %%
def held_out_error(forecast):
    return spread * np.sqrt(np.mean((forecast - scaled[split:]) ** 2))


print(f"RNN, 2 units: {held_out_error(forecasts[split - 1 :, 0]):.1f}")
for order in (1, 2, 9):
    with quietly():  # the library would warn that a short window misses something
        linear = autoregression.predict(autoregression.fit(scaled[:split], p=order), scaled)
    print(f"AR({order}):        {held_out_error(linear[split:]):.1f}")

# %% [markdown]
# Two learned numbers of memory do better than a window of two years, but no better than a window of nine.
# On three hundred noisy points, a linear model is hard to beat. Always run it.

# %% [markdown] tags=["slide"]
# ## What can an RNN compute?
#
# **Universal approximation.** Take any continuous map from bounded input sequences of length $T$ to output
# sequences, in which $y_t$ depends only on $x_1, \dots, x_t$. With enough hidden units, an RNN comes as close
# to it as you like.
#
# Some things it can do *for every length*, with a handful of units. Let us set the weights by hand, and add.

# %% [markdown]
# Feed two binary numbers, one pair of digits a step, the last digits first. The only thing to remember is the
# carry. With large weights tanh acts as a switch between $-1$ and $+1$, so three units can count.

# %% [markdown] tags=["slide"]
# ### Three switches make an adder
#
# The units say whether *digit + digit + carry* has reached 1, 2 and 3.
#
# | total | $h_{t1}$ | $h_{t2}$ | $h_{t3}$ | next carry, $(1 + h_{t2})/2$ | output, $(1 + h_{t1} - h_{t2} + h_{t3})/2$ |
# |:-:|:-:|:-:|:-:|:-:|:-:|
# | 0 | −1 | −1 | −1 | 0 | 0 |
# | 1 | +1 | −1 | −1 | 0 | 1 |
# | 2 | +1 | +1 | −1 | 1 | 0 |
# | 3 | +1 | +1 | +1 | 1 | 1 |

# %% [markdown]
# The last column gives us $a$ and $b$. For $c$, $d$ and $e$, write out how far the total lies above a unit's threshold,
# and multiply by a large *gain*:
#
# $$p_{tj} = \text{gain} \times \Big(x_{t1} + x_{t2} + \frac{1 + h_{(t-1)2}}{2} - \text{threshold}_j\Big).$$
#
# One detail: $h_0 = 0$ reads as half a carry. So we put the thresholds at 0.75, 1.75 and 2.75, where half a carry does no harm.

# %% [markdown] tags=["slide"]
# ### Three units add numbers of any length

# %% tags=["more"]
gain, thresholds = 40, np.array([0.75, 1.75, 2.75])
from_carry, from_digits = [[0, gain / 2, 0]] * 3, [[gain, gain]] * 3
adder = rnn.Params(a=[0.5], b=[[0.5, -0.5, 0.5]], c=gain * (0.5 - thresholds), d=from_carry, e=from_digits)


def add(first, second):  # number >> n & 1 is the digit of 2ⁿ
    digits = [[first >> n & 1, second >> n & 1] for n in range(max(first, second).bit_length() + 1)]
    return sum(round(digit) << n for n, digit in enumerate(rnn.predict(adder, digits)[:, 0]))


print("19 + 23 =", add(19, 23))
print("error in 3⁵⁰⁰ + 7³⁰⁰:", add(3**500, 7**300) - (3**500 + 7**300))

# %% [markdown] tags=["slide"]
# ### Inside the adder: 19 + 23

# %% tags=["more"]
# Figure: inputs, hidden units and output, step by step
digits = np.array([[19 >> n & 1, 23 >> n & 1] for n in range(6)])
units, total = rnn.forward(adder, digits)
table = np.column_stack([digits, units, total]).T.round().astype(int)
fig, ax = figure(
    "A table of six steps: the digits of 19 and 23, three hidden units, and the digits of 42.", size=(9, 3)
)
ax.imshow(table > 0, cmap="Blues", vmax=2.5, aspect="auto")
for (row, column), entry in np.ndenumerate(table):
    ax.text(column, row, f"{entry:+}".replace("-", "−") if 2 <= row <= 4 else entry, ha="center", va="center")
ax.hlines([1.5, 4.5], -0.5, 5.5, color="white", linewidth=5)
ax.set_yticks(
    range(6), ["digit of 19", "digit of 23", "total ≥ 1", "total ≥ 2: carry", "total ≥ 3", "digit of 42"]
)
ax.set_xticks(range(6), [f"{n + 1}  ({2**n}s)" for n in range(6)])
ax.set(xlabel="step $t$ (place value)")
fig

# %% [markdown]
# Follow the carry row: each $+1$ there joins the total in the next column. The same three units have just added
# two numbers of about 800 binary digits.
#
# The adder is a **finite automaton**: it has a few states (carry, no carry) and a table that gives the next
# state for each input symbol. Any such table can be turned into weights.
#
# Feed each symbol as a vector with a single 1, and let the output name the state in the same way. Give every entry of the
# table one unit, which fires when *the last output named my state, and the input is my symbol*. That is a threshold of 1.5
# on the sum of two numbers. (A unit can read the last output, since it is just $a + b\,h_{t-1}$.) Exactly one unit fires,
# and the output layer looks up where its entry leads.
#
# At the start $h_0 = 0$, so $a$ alone must name the first state. One extra unit is on at every later step, and cancels $a$.


# %%
def automaton(table, gain=20):
    """Weights that follow table[state, symbol], starting in state 0."""
    (n_states, n_symbols), n = table.shape, table.size + 1  # the last unit is the extra one
    a, b = np.eye(n_states)[0], np.zeros((n_states, n))
    c, d, e = np.ones(n), np.zeros((n, n)), np.zeros((n, n_symbols))
    b[:, -1] = -a
    for unit, next_state in enumerate(table.flat):
        b[next_state, [unit, -1]] += 0.5  # (h + 1) / 2 is 1 if the unit fires, and 0 if not
    for unit, (state, symbol) in enumerate(np.ndindex(table.shape)):
        c[unit], d[unit], e[unit, symbol] = a[state] - 1.5, b[state], 1
    return rnn.Params(a, b, gain * c, gain * d, gain * e)


parity = automaton(np.array([[0, 1], [1, 0]]))  # a 1 flips the state between even and odd
bits = np.random.default_rng(0).integers(2, size=10_000)
print("mistakes:", np.sum(rnn.predict(parity, np.eye(2)[bits]).argmax(1) != bits.cumsum() % 2))

# %% [markdown]
# Five units keep track of **parity**, whether they have seen an odd number of ones, for ten thousand steps, without a slip.
# A Turing machine with a finite tape has finitely many configurations, so it is a finite automaton too, if an
# enormous one. So is your laptop.
#
# ## Where it breaks
#
# That the weights exist does not mean that gradient descent will find them. Let us ask it to learn parity,
# with twelve units where five would do, and with fresh examples at each step. We score only the *last* output.
# For that we hand the library our own cost, a function that returns $C$ and $\partial C/\partial \hat y$.


# %%
def last_step_only(y_hat, y):
    error = np.zeros_like(y_hat)
    error[-1] = y_hat[-1] - y[-1]
    return error[-1, 0] ** 2 / 2, error


def accuracy_after_training(T, seed):
    def examples(count):  # a bit is ±1, so parity is a running product
        signs = rng.choice([-1.0, 1.0], size=(count, T, 1))
        return signs, signs.cumprod(axis=1)

    def objective(params):
        return rnn.cost_and_gradient(params, *examples(16), last_step_only)

    rng = np.random.default_rng(seed)
    *_, last = optimise.adam(objective, rnn.init(1, 12, 1, seed), steps=400)
    signs, truth = examples(1000)
    return np.mean(np.sign(rnn.predict(last.params, signs)[:, -1]) == truth[:, -1])


lengths = [3, 5, 7, 10, 15, 20]
accuracy = np.array([[accuracy_after_training(T, seed) for T in lengths] for seed in range(4)])

# %% [markdown] tags=["slide"]
# ### The weights exist, but descent does not find them
#
# Is the number of ones among $T$ bits odd or even? Each dot is one trained network.

# %% tags=["more"]
# Figure: accuracy against the length of the sequence
fig, ax = figure(
    "Trained networks get parity right on short sequences, and are at chance on long ones.", size=(9, 3)
)
ax.axhline(1, **TRUTH, label="weights set by hand")
for seed, row in enumerate(accuracy):
    ax.plot(
        np.add(lengths, 0.15 * (seed - 1.5)), row, "o", color=BLUE, label="trained" if seed == 0 else None
    )
ax.axhline(0.5, color=ORANGE, linestyle=":", label="guessing")
ax.set(xlabel="length $T$", ylabel="accuracy on new sequences", xticks=lengths, ylim=(0.4, 1.05))
ax.legend(loc="center right")
fig

# %% [markdown]
# Three bits are easy. From ten on, all four runs end no better than a coin, and our gradient is not to
# blame: it is exact. Parity gives no credit for a partial answer, since knowing all the bits but one tells you
# nothing. And what little signal there is must cross many factors of $d\,(1 - h^2)$ to reach the first bit.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - An RNN applies one update at every step. Unrolled, it is a flow graph with shared parameters.
# - The state has two children, so $\partial C/\partial h_t$ has two terms: the present and the future.
# - A weight's gradient is the derivative at its head times the value at its tail, summed over time.
# - BPTT takes $O(T N_h^2)$ time, and stores all $T$ states.
# - What a network can represent, it cannot always learn.
#
# **Forwards, $h_t$ sums up the past. Backwards, $\partial C/\partial h_t$ is what the future says about the present.**

# %% [markdown]
# Lesson 04 takes up the two debts that we have left: the stored states, and the fading gradient. First, work
# the [exercises](../exercises/03_bptt.ipynb), where your own backward pass will train the forecaster.
#
# ## References
#
# - D. E. Rumelhart, G. E. Hinton and R. J. Williams (1986). Learning representations by back-propagating
#   errors. *Nature* 323. It already unrolls a recurrent network.
# - P. J. Werbos (1990). Backpropagation through time: what it does and how to do it. *Proceedings of the IEEE* 78.
# - J. L. Elman (1990). Finding structure in time. *Cognitive Science* 14. The network of this lesson.
# - A. M. Schäfer and H. G. Zimmermann (2006). Recurrent neural networks are universal approximators. *ICANN*.
# - M. Minsky (1967). *Computation: Finite and Infinite Machines*. Prentice-Hall. Automata from threshold units.
# - Data: NOAA National Geophysical Data Center.
