# %% [markdown] tags=["slide"]
# # 02. Flow graphs
#
# A model has a million parameters, and computing its cost takes one second.
# **How long does it take to find the slope of the cost in all million directions?**

# %%
import numpy as np
import sympy as sp

from course_lib import data
from course_lib.explore import flow_graphs as explore
from course_lib.numerics import optimise, tape
from course_lib.plots import BACKWARD, GREEN, GREY, OBSERVED, ORANGE, PREDICTION, PURPLE, TRUTH, figure
from course_lib.plots.flow_graphs import draw, two_sweeps
from course_lib.plots.source import source
from course_lib.symbolic import FlowGraph, show

# %% tags=["more"]
# Figure: one sweep forwards, one sweep backwards
w, x, b, y, p, h, y_hat, C = sp.symbols("w x b y p h y_hat C")
two_sweeps(FlowGraph({p: w * x, h: sp.tanh(p), y_hat: p + b * h, C: (y_hat - y) ** 2 / 2}), [w, b])

# %% [markdown]
# If you nudge the parameters one at a time, the answer is a million seconds, or eleven and a half days.
# By the end of this lesson it will be a few seconds, and the picture shows how. We write the computation
# as a graph, run it forwards once for the values, and then run it *backwards* once for all the derivatives.
#
# In lesson 01 least squares handed us the best parameters in closed form. Almost no model after it is so
# kind: we will have to walk downhill, and for that we need gradients. After this lesson you can
#
# - turn any computation into a flow graph, and differentiate it by hand in one backward sweep;
# - explain why that sweep is cheap, and what it does with a parameter that is used many times;
# - read, use and extend the small automatic differentiator on which later lessons train their models.

# %% [markdown] tags=["slide"]
# ## The obvious way: nudge and see
#
# One neuron with a bypass has an input $x$, a target $y$ and two parameters, $w$ and $b$:
#
# $$p = w x, \qquad h = \tanh p, \qquad \hat y = p + b h, \qquad C = \tfrac12 (\hat y - y)^2 .$$


# %% tags=["more"]
def neuron_cost(w, x=2, b=3, y=2):
    p = w * x
    return (p + b * np.tanh(p) - y) ** 2 / 2


print("dC/dw by nudging:", (neuron_cost(0.5 + 0.001) - neuron_cost(0.5)) / 0.001)

# %% [markdown]
# Here $\hat y$ is the neuron's output and $C$ is the **cost**, the number that we want to make small. We
# raised $w$ from 0.5 by a nudge $\delta = 0.001$, and divided the rise in the cost by $\delta$. The slope
# is about 5.8. A smaller nudge should give a better answer. Does it?

# %% [markdown] tags=["slide"]
# ### A smaller nudge is not always better

# %% tags=["more"]
# Figure: the error of a measured slope against the size of the nudge
exact = float(((2 * w + 3 * sp.tanh(2 * w) - 2) ** 2 / 2).diff(w).subs(w, sp.Rational(1, 2)))
nudge = np.logspace(-15, -1, 57)
one_sided = (neuron_cost(0.5 + nudge) - neuron_cost(0.5)) / nudge
central = (neuron_cost(0.5 + nudge) - neuron_cost(0.5 - nudge)) / (2 * nudge)
fig, ax = figure("Two V-shaped error curves: large nudges err by curvature, and tiny ones by rounding.")
ax.loglog(nudge, abs(one_sided - exact), color=ORANGE, label=r"$[C(w+\delta) - C(w)]\,/\,\delta$")
ax.loglog(nudge, abs(central - exact), color=PURPLE, label=r"$[C(w+\delta) - C(w-\delta)]\,/\,2\delta$")
ax.set(xlabel=r"nudge $\delta$", ylabel="error of the slope")
ax.legend(loc="upper center")
fig

# %% [markdown]
# On the right the nudge is so large that it feels the curvature. On the left we subtract two nearly equal
# numbers, and rounding eats the digits. Nudging both ways, the **central difference**, gives nine or ten
# good digits near $\delta = 10^{-5}$. That makes it a fine way to *check* a gradient, and we will use it
# for that all through the course. But it reruns the whole model twice for each parameter. Those runs
# repeat almost all of each other's work, and to see the repetition we need the structure of the computation.

# %% [markdown] tags=["slide"]
# ## A computation is a graph
#
# Each quantity is a **node**. An edge runs from $u$ to $v$ if the formula for $v$ reads $u$.
# Then $v$ is a **child** of $u$, and $u$ is a **parent** of $v$.

# %% tags=["more"]
w, x, b, y, p, h, y_hat, C = sp.symbols("w x b y p h y_hat C")
neuron = FlowGraph({p: w * x, h: sp.tanh(p), y_hat: p + b * h, C: (y_hat - y) ** 2 / 2})
print("the children of p:", neuron.children[p])

# %% [markdown]
# `sp.symbols` makes SymPy symbols, which stand for numbers that we have not chosen yet, and `FlowGraph`
# takes the formulas in the order in which they are computed. The node $p$ has two children. It will be
# the interesting one.
#
# Each formula is short, so it is easy to differentiate with respect to any one parent, *holding its other
# parents fixed*. We call this the **local derivative** $\partial v/\partial u$, and write it on the edge.
# Finding these is the only calculus that we ask of SymPy.

# %% [markdown] tags=["slide"]
# ### Each edge carries a local derivative

# %% tags=["more"]
draw(neuron, parameters=[w, b], edges=True)

# %% [markdown]
# Look at the edge from $p$ to $h$. The slope of $\tanh p$ is $1 - \tanh^2 p$, and since we have already
# computed $\tanh p$ and called it $h$, that is just $1 - h^2$. Now look at the edge from $p$ to $\hat y$.
# It says 1, although a change in $p$ also reaches $\hat y$ through $h$. A local derivative knows about its
# own edge and nothing else.
#
# What we want is different: the **total derivative** $\partial C/\partial u$. Nudge $u$, recompute
# *everything* downstream of it, and see how far the cost moves. In this course a derivative of the cost is
# always total, and any other derivative of a child with respect to its parent is local.

# %% [markdown] tags=["slide"]
# ## One rule
#
# Nudge $u$ by $\delta$. Each child $v$ is pushed by $\frac{\partial v}{\partial u}\delta$, each push moves
# the cost by $\frac{\partial C}{\partial v}$ times its size, and small effects add:
#
# $$\boxed{\;\frac{\partial C}{\partial u} = \sum_{v \text{ child of } u}
# {\color{#D55E00}\frac{\partial C}{\partial v}}\; \frac{\partial v}{\partial u}\;}$$
#
# A node needs the answers of its children. So start from $\partial C/\partial C = 1$, and go backwards.

# %% [markdown]
# This is the chain rule, arranged so that nothing is computed twice. The number $\partial C/\partial v$
# sums up *all* that happens after $v$, however long and tangled that future is. Node $u$ does not need to
# know any of it. It asks its children, weighs each reply by the edge between them, and adds.
#
# The order takes care of itself. In the forward computation every parent came before its children, so in
# the reversed list every child comes before its parents. The whole algorithm is one loop.

# %% [markdown] tags=["slide"]
# ### Question: two children
#
# The node $u$ has children $v = 2u$ and $w = u + v$. The sweep has found $\partial C/\partial v = 5$
# and $\partial C/\partial w = 1$. What is $\partial C/\partial u$?
#
# - [ ] 10
#   That is the share of $v$ alone. The formula for $w$ reads $u$ too.
# - [x] 11
#   It is $5 \times 2 + 1 \times 1$: a total derivative times a local one, for each child.
# - [ ] 13
#   That puts 3 on the edge to $w$. The path through $v$ is already inside the 5.

# %% [markdown] tags=["slide"]
# ### The backward sweep


# %% tags=["more"]
def sweep(graph, inputs):
    value = graph.forward(inputs)
    dC = {graph.cost: 1}
    for u in reversed(graph.nodes[:-1]):
        dC[u] = sum(dC[v] * graph.local[v, u].subs(value) for v in graph.children[u])
    return dC


inputs = {w: 0.5, x: 2, b: 3, y: 2}
print("dC/dw by the sweep:", sweep(neuron, inputs)[w])

# %% [markdown]
# There is our 5.8 again, this time with every digit right, and the same sweep has also found the
# derivatives for $b$, $x$ and $y$. Let us watch it in slow motion. Blue values appear above the nodes,
# then red derivatives below them.

# %% [markdown] tags=["slide"]
# ### Be the sweep
#
# **Predict, then slide.** Drag the slider to 0, and move it one step at a time. At step 6 you learn that
# $\partial C/\partial \hat y = 1.28$. Before you go on, work out $\partial C/\partial h$ and then
# $\partial C/\partial p$ on paper. How many terms does each have?

# %% [markdown] tags=["slide"]
# ### Forwards, then backwards

# %% tags=["more"]
explore.sweep(neuron, inputs)

# %% [markdown]
# The node $h$ has one child, so it has one term: $1.285 \times 3 \approx 3.85$. The node $p$ has two. Through
# $h$ it gets $3.85 \times 0.42$, through the bypass it gets $1.28 \times 1$, and the sum is 2.9. Forgetting
# one child is the commonest mistake in this subject, and it raises no error: you just get a wrong number.
# Notice too that the backward sweep kept reading the blue values. We must *store* the forward sweep.
#
# Nothing in the sweep requires numbers. If we leave the inputs as symbols it returns a formula, which we
# can compare with what SymPy finds by differentiating the **flattened** cost, with all four lines
# substituted into one. The library's `backward` is the loop that we just wrote.

# %% [markdown] tags=["slide"]
# ### The sweep agrees with ordinary calculus

# %% tags=["more"]
by_sweep = neuron.backward()[w]
by_calculus = sp.diff(neuron.flatten(), w)
difference = sp.expand(by_sweep - by_calculus)
show({r"\text{sweep}": sp.factor(by_sweep), r"\text{sweep} - \text{calculus}": difference})

# %% [markdown] tags=["slide"]
# ### Try a graph of your own

# %% tags=["more"]
mine = FlowGraph.of(sp.sin(w * x) * sp.log(w * x) + w)
draw(mine, edges=True)

# %% [markdown]
# `FlowGraph.of` breaks any expression into single operations. Change the expression, or step through it
# with `explore.sweep(mine, {w: 0.5, x: 2})`.

# %% [markdown] tags=["slide"]
# ## Why it is cheap
#
# In a ladder, each rung reads the two before it: $v_k = \tanh(w_k v_{k-1} + v_{k-2})$.
# How many paths lead from $v_0$ to the end?


# %%
def ladder(n):
    v, w = sp.symbols(f"v_0:{n + 1}"), sp.symbols(f"w_0:{n + 1}")
    return FlowGraph({v[k]: sp.tanh(w[k] * v[k - 1] + v[k - 2]) for k in range(2, n + 1)}), w[2:]


# %% tags=["more"]
draw(*ladder(7), alt="A ladder of nodes v0 to v7, in which each node feeds the next two.")

# %% [markdown]
# Apply the rule again and again until only local derivatives are left. You get one term for each *path*
# from a node to the cost, the product of the edges along it. A path from a rung goes first to one of the next two
# rungs, so their counts add. From $v_6$ back to $v_1$ there are 1, 2, 3, 5, 8 and 13 paths, and $v_0$ shares the 8 of its
# only child. These are the Fibonacci numbers, and they grow exponentially.
#
# A flattened formula spells out every path. The sweep crosses each *edge* once, because all
# the paths that pass through a node share that node's one stored answer.
#
# Let us count the arithmetic needed for the whole gradient as the ladder grows: by flattening, by nudging each weight
# both ways, and by the sweep. `graph.operations()` counts the additions, products and tanhs in each of the two sweeps.


# %%
def count_operations(n):
    graph, weights = ladder(n)
    forward, backward = graph.operations()
    formulas = sum(sp.count_ops(graph.flatten().diff(w)) for w in weights) if n <= 8 else np.nan
    nudging = 2 * len(weights) * forward
    return formulas, nudging, forward + backward, forward


sizes = np.array([3, 4, 5, 6, 7, 8, 12, 20, 30, 45, 65])
counts = np.array([count_operations(n) for n in sizes])

# %% [markdown] tags=["slide"]
# ### Question: twice the ladder
#
# We double the ladder's length, and so the number of weights. The work of the sweep, for the whole gradient, is
#
# - [x] about twice as much.
#   It crosses each edge once, and there are twice as many edges.
# - [ ] about four times as much.
#   That is nudging: twice as many runs, each twice as long.
# - [ ] squared, like the number of paths.
#   Paths through a node share its one stored answer, so nobody walks them.

# %% [markdown] tags=["slide"]
# ### Paths explode; edges do not

# %% tags=["more"]
# Figure: operations for the whole gradient, by three methods
fig, ax = figure(
    "Operations against parameters: flattening explodes, nudging is quadratic, the sweep is linear."
)
names = ["flattened formulas", "central differences", "forward and backward sweep", "the cost alone"]
for column, name, colour in zip(counts.T, names, [GREEN, PURPLE, BACKWARD, GREY]):
    ax.loglog(sizes - 1, column, "o-", color=colour, markersize=4, label=name)
ax.set(xlabel="number of parameters", ylabel="arithmetic operations")
ax.set_xticks([2, 4, 8, 16, 32, 64], [2, 4, 8, 16, 32, 64])
ax.tick_params(which="minor", bottom=False, labelbottom=False)
fig.legend(loc="outside right center")
fig

# %% [markdown]
# The sweep's line runs *parallel* to the line of the cost alone. On this graph the cost and its whole
# gradient take about five times the work of the cost, whether there are two parameters or 64.
# The factor depends on the kind of node, never on how many there are. Central differences fall behind in
# proportion to the number of parameters, and we had to give up on flattening at seven. (SymPy could hunt
# through those formulas for repeated parts, but that would only rebuild the graph that we threw away.)
#
# So that is the answer to our opening question: a few seconds. It rests on there being *one* cost and many
# parameters. Lesson 04 asks when it pays to sweep the other way.

# %% [markdown] tags=["slide"]
# ## A parameter that is used many times
#
# Now let one weight $d$ serve at every step: $h_t = \tanh(d\, h_{t-1})$, with $C = h_3$.

# %%
d, h0, h1, h2, h3 = sp.symbols("d h_0:4")
shared = FlowGraph({h1: sp.tanh(d * h0), h2: sp.tanh(d * h1), h3: sp.tanh(d * h2)})

# %% tags=["more"]
draw(shared, parameters=[d], edges=True)

# %% [markdown]
# Do we need a new rule? No: $d$ is a node with three children, so its derivative has three terms. There is
# a useful way to read them. Pretend that each step has a private weight, $d_1$, $d_2$ and $d_3$, which
# happen to be equal. Nudging $d$ nudges all three at once, and small effects add.

# %% [markdown] tags=["slide"]
# ### The gradient of a shared parameter is the sum over its uses

# %% tags=["more"]
d1, d2, d3 = sp.symbols("d_1:4")
private = FlowGraph({h1: sp.tanh(d1 * h0), h2: sp.tanh(d2 * h1), h3: sp.tanh(d3 * h2)})
dC = private.backward({h0: 0.5, d1: 0.9, d2: 0.9, d3: 0.9})

print("three private weights:", dC[d1] + dC[d2] + dC[d3])
print("one shared weight:    ", shared.backward({h0: 0.5, d: 0.9})[d])

# %% [markdown]
# Keep this little graph in mind. Give it an input and an output at each step, and it is a recurrent network.

# %% [markdown] tags=["slide"]
# ### Question: one weight, a hundred uses
#
# A weight is used at 100 steps, and each use sends it a share of 0.02. What is its gradient?
#
# - [ ] 0.02, the mean of the shares
#   Nudging the weight nudges all its uses at once, and nothing divides by 100.
# - [ ] $0.02^{100}$, by the chain rule
#   Derivatives multiply *along* a path. Different paths add.
# - [x] 2
#   The weight has a hundred children, and their shares add.

# %% [markdown] tags=["slide"]
# ## The same sweep on arrays
#
# Let a node hold a whole array, and let $\partial C/\partial v$ have the shape of $v$.
# For $v = W u$, that is $v_j = \sum_k W_{jk} u_k$, the rule gives
#
# $$\frac{\partial C}{\partial u_k} = \sum_j \frac{\partial C}{\partial v_j} W_{jk},
# \qquad \frac{\partial C}{\partial W_{jk}} = \frac{\partial C}{\partial v_j}\, u_k .$$
#
# What goes forwards through $W$ comes back through $W^\top$.

# %% [markdown]
# Count children to see why. The entry $u_k$ is read by every $v_j$, so it has a sum. The entry $W_{jk}$ is
# read by $v_j$ alone, so it has a single term. We never write down the table of all local derivatives,
# which would be huge and mostly zero. An edge now carries a **rule**: a function that takes
# $g = \partial C/\partial v$ and returns that child's share of $\partial C/\partial u$.
#
# We also stop building graphs by hand. Each operation, as it runs, writes its result and its rules at the
# end of a list called the **tape**. Here is a complete tape, for a language with two operations.

# %% [markdown] tags=["slide"]
# ### Each operation records its rules


# %% tags=["more"]
def record(steps, value, *edges):
    steps.append({"value": value, "edges": edges, "dC": 0})
    return steps[-1]


def product(steps, W, u):
    to_W, to_u = (lambda g: np.outer(g, u["value"])), (lambda g: W["value"].T @ g)
    return record(steps, W["value"] @ u["value"], (W, to_W), (u, to_u))


def tanh(steps, p):
    h = np.tanh(p["value"])
    return record(steps, h, (p, lambda g: g * (1 - h**2)))


# %% [markdown] tags=["slide"]
# ### Run the model, then read the tape backwards

# %% tags=["more"]
steps = []
W, state = record(steps, np.array([[0.2, -0.7], [0.9, 0.4]])), record(steps, np.array([1.0, 0.5]))
for _ in range(3):
    state = tanh(steps, product(steps, W, state))

state["dC"] = np.ones(2)  # the cost is the sum of the last state's entries
for node in reversed(steps):
    for parent, rule in node["edges"]:
        parent["dC"] = parent["dC"] + rule(node["dC"])
print("dC/dW =", W["dC"].round(4).tolist())

# %% [markdown]
# One thing has changed. A node on a tape knows its parents but not its children, so each child *sends* its
# share back, and the parent adds up what arrives. The sum is the same. The matrix $W$ was used three
# times, and received three shares.
#
# The library's `tape` is this idea with more operations, and with `+`, `*` and `@` defined on nodes so that
# a model reads like NumPy. Its sweep is no longer than ours:

# %%
source(tape.backward)


# %% [markdown] tags=["slide"]
# ### The library's tape gives the same gradient


# %% tags=["more"]
def three_steps(W):
    state = np.array([1.0, 0.5])
    for _ in range(3):
        state = tape.tanh(W @ state)
    return state.sum()


_, dC_dW = tape.value_and_gradient(three_steps, W["value"])
print("dC/dW =", dC_dW.round(4).tolist())

# %% [markdown]
# `value_and_gradient` returns the cost, and a gradient shaped like the parameters. PyTorch and JAX are
# much larger than this, but their gradients come from the same sweep.

# %% [markdown] tags=["slide"]
# ## On real data: the breathing of the planet
#
# Carbon dioxide at Mauna Loa rises, ever faster, and swings with the seasons. With $t$ in years since 1980:
#
# $$\hat y(t) = \theta_1 + \theta_2\, e^{\theta_3 t / 100} + \theta_4 \cos 2\pi\left(t - \theta_5 / 12\right).$$
#
# The excess over $\theta_1$ grows by $\theta_3$ percent a year, and the wave peaks after $\theta_5$ months.
# With $\theta_3$ inside an exponential, this is no linear regression.

# %% [markdown]
# We write the model and its cost as we would in NumPy. To keep the numbers near 1, we measure the
# concentration in tens of parts per million (ppm) above 300.

# %%
co2 = data.co2().dropna()
years = (co2.index.year + co2.index.day_of_year / 365.25).to_numpy() - 1980
level = (co2.to_numpy() - 300) / 10


def curve(theta):
    trend = theta[0] + theta[1] * tape.exp(theta[2] * years / 100)
    return trend + theta[3] * tape.cos(2 * np.pi * (years - theta[4] / 12))


def cost(theta):
    return ((curve(theta) - level) ** 2).mean() / 2


# %% [markdown]
# **Gradient descent** repeats the step $\theta \leftarrow \theta - \eta\, \partial C/\partial\theta$, for a
# small learning rate $\eta$. One rate seldom suits all the parameters, so we use a variant called **Adam**.
# It steps along a running mean of the gradient, and divides each entry by its own running root mean square.
# Every parameter then moves by roughly $\eta$ at most, however steep its slope. We let $\eta$ shrink as we go.
#
# `optimise.adam` takes a function that returns the cost and its gradient. It yields one record for each step, which
# holds that step's `params` and `cost`.

# %% [markdown] tags=["slide"]
# ### Walk downhill


# %% tags=["more"]
def objective(theta):
    return tape.value_and_gradient(cost, theta)


start = np.array([0.0, 3.0, 1.0, 0.1, 6.0])
history = list(optimise.adam(objective, start, steps=2000, rate=0.2, final_rate=0.01))
theta = history[-1].params
print(f"growth {theta[2]:.1f}% a year; peak after {theta[4]:.1f} months")
print(f"root mean square error {10 * np.sqrt(2 * history[-1].cost):.1f} ppm")

# %% [markdown] tags=["slide"]
# ### Five parameters, and no derivative written by hand

# %% tags=["more"]
# Figure: the fitted curve, and the cost on the way
alt = "Left, a fitted rising wave follows 44 years of carbon dioxide. Right, the cost falls and levels off."
fig, (left, right) = figure(alt, ncols=2, width_ratios=(5, 2))
left.plot(1980 + years, co2, **OBSERVED | {"markersize": 2}, label="weekly measurement")
left.plot(1980 + years, 300 + 10 * curve(theta), **PREDICTION | {"linewidth": 1.1}, label="fit")
left.set(xlabel="year", ylabel="CO$_2$ (ppm)")
left.legend()
right.semilogy([step.cost for step in history], **TRUTH)
right.set(xlabel="step", ylabel="cost $C$")
fig

# %% [markdown]
# The curve follows 44 years of measurements to about 1 ppm. Its wave peaks in spring, just before the
# northern forests come into leaf and begin to draw the gas down.

# %% [markdown]
# ## Where it breaks
#
# A gradient is exact, but it is short-sighted. To see what that means, we take four years of the data, remove
# the trend, and fit one parameter by hand: the month of the peak.

# %% [markdown] tags=["slide"]
# ### Question: the worst fit
#
# **Predict, then slide.** The best peak is in April, at 3.7 on the slider. At 9.7 the wave is upside down, and the fit
# is as bad as it can be. The gradient there is
#
# - [ ] at its largest, like the error.
#   The cost is largest there, but the gradient is its slope.
# - [x] zero.
#   The top of a hill is as flat as the bottom of a valley.
# - [ ] pointing to April by the shorter way.
#   It knows only the ground under its feet, and both ways are equally long.

# %% [markdown] tags=["slide"]
# ### A gradient is short-sighted

# %% tags=["more"]
explore.seasons()

# %% [markdown]
# At the worst fit the red tangent is flat, just as it is at the best. A small gradient does not mean a good
# model. And since descent feels only the ground under its feet, a cost with several valleys will keep it in the one
# where it starts.
#
# There is a second trap. The sweep differentiates the *program*, one node at a time, and it needs every
# local derivative to exist. The function $\sqrt{u^4}$ is just $u^2$, whose slope at zero is zero. But the
# square root is infinitely steep there, and the sweep multiplies infinity by zero.

# %% [markdown] tags=["slide"]
# ### The sweep differentiates the program, not the function

# %% tags=["more"]
with np.errstate(all="ignore"):
    print("u²:     ", tape.value_and_gradient(lambda u: u**2, 0.0)[1])
    print("√(u⁴):  ", tape.value_and_gradient(lambda u: (u**4) ** 0.5, 0.0)[1])

# %% [markdown]
# When a gradient comes out as `nan`, look for a root, a logarithm or a division at zero, or for an overflow. The cure is
# one node for the whole function, with a rule of its own, as `tape.sigmoid` is for $1/(1 + e^{-u})$. And remember the
# price of the sweep's speed: the tape keeps every value until the backward pass has used it. A computation
# a million steps long needs a million steps of memory.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A computation is a graph, with a local derivative on each edge.
# - $\frac{\partial C}{\partial u} = \sum_{\text{children } v} \frac{\partial C}{\partial v}\frac{\partial v}{\partial u}$,
#   in reverse order, gives every total derivative.
# - It takes a fixed multiple of the forward work, and it needs the stored forward values.
# - A shared parameter has many children. Their shares add.
#
# **Forwards we compute a value. Backwards we compute what the future says about the present.**

# %% [markdown]
# That last sentence is the idea of the whole course, and you will see its two colours in every part of it.
# Next, in lesson 03, the graph gets a time axis.
#
# Now work the [exercises](../exercises/02_flow_graphs.ipynb). You will teach the tape a new operation, and
# differentiate a backward sweep itself.
#
# ## References
#
# - S. Linnainmaa (1976). Taylor expansion of the accumulated rounding error. *BIT* 16. The reverse sweep,
#   invented to trace rounding errors.
# - A. Griewank and A. Walther (2008). *Evaluating Derivatives*, 2nd edition. SIAM. Operation counts, with proofs.
# - A. G. Baydin, B. A. Pearlmutter, A. A. Radul and J. M. Siskind (2018). Automatic differentiation in
#   machine learning: a survey. *JMLR* 18.
# - D. P. Kingma and J. Ba (2015). Adam: a method for stochastic optimization. *ICLR*.
# - Data: C. D. Keeling and T. P. Whorf (2004), Carbon Dioxide Information Analysis Center.
