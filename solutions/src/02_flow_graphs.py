# %% [markdown]
# # 02. Flow graphs: exercises
#
# These go with [lesson 02](../notebooks/02_flow_graphs.ipynb). Replace each `raise NotImplementedError`
# with your answer, and run the `check` cell below it as often as you like. Keep the function names, and let
# each answer depend on its arguments alone. A *derive* exercise passes you SymPy symbols and wants a
# formula back; any equivalent form will do.

# %%
import numpy as np
import sympy as sp  # noqa: F401

from course_lib import check, data, passed
from course_lib.numerics import optimise, tape
from course_lib.plots import OBSERVED, ORANGE, PREDICTION, figure

# %% [markdown]
# ## 1. A node with two children (derive, 2 marks)
#
# Somewhere inside a large graph, the node $u$ is read by exactly two formulas:
#
# $$v = e^{2u}, \qquad w = u\,v .$$
#
# Both $v$ and $w$ have further children that you cannot see. The sweep has already found the *total*
# derivatives `dC_dv` and `dC_dw`. Return $\partial C/\partial u$ as a SymPy expression in the five arguments.
#
# <details><summary>Hint</summary>
#
# Draw the three nodes and their three edges. Which of those edges has the sweep already crossed?
# </details>


# %%
def fork_slope(dC_dv, dC_dw, u, v, w):
    ### BEGIN SOLUTION
    return dC_dv * 2 * v + dC_dw * v
    ### END SOLUTION


# %%
check(fork_slope)

# %% [markdown]
# ## 2. The sweep (rebuild, practice)
#
# Write the backward sweep without looking at the lesson. `nodes` is a list of names in the order of
# computation, with the cost last. `local` is a dict with one entry for each edge, in no special order:
# `local[v, u]` is the number $\partial v/\partial u$ for a child `v` of `u`. Return a dict that gives
# $\partial C/\partial u$ for every node, the cost included.
#
# For `nodes = ["x", "h", "C"]` and `local = {("h", "x"): 2, ("C", "h"): 5}` that is `{"C": 1, "h": 5, "x": 10}`.
#
# <details><summary>Hint</summary>
#
# The children of `u` are the nodes `v` for which `(v, u) in local`. In which order must you visit the nodes
# so that their answers are ready?
# </details>


# %%
def reverse_sweep(nodes, local):
    ### BEGIN SOLUTION
    dC = {nodes[-1]: 1.0}
    for u in reversed(nodes[:-1]):
        dC[u] = sum(dC[v] * local[v, u] for v in nodes if (v, u) in local)
    return dC
    ### END SOLUTION


# %%
check(reverse_sweep)

# %% [markdown]
# ## 3. A shared weight (derive, 2 marks)
#
# $$h_1 = \tanh(d\,h_0), \qquad h_2 = \tanh(d\,h_1), \qquad C = \tfrac12 h_2^2 .$$
#
# Return $\partial C/\partial d$ as a SymPy expression. Try to do it with the stored values `h0`, `h1`, `h2`
# and the weight `d` alone, without calling `tanh` again.
#
# <details><summary>Hint</summary>
#
# Find $\partial C/\partial h_2$ and $\partial C/\partial h_1$ first. The local derivative of
# $h_2$ with respect to $d$ is $(1 - h_2^2)\,h_1$.
# </details>


# %%
def shared_weight_slope(d, h0, h1, h2):
    ### BEGIN SOLUTION
    dC_dh2 = h2
    dC_dh1 = dC_dh2 * (1 - h2**2) * d
    return dC_dh2 * (1 - h2**2) * h1 + dC_dh1 * (1 - h1**2) * h0
    ### END SOLUTION


# %%
check(shared_weight_slope)

# %% [markdown]
# ## 4. A new operation for the tape (extend, 3 marks)
#
# The tape cannot solve linear equations. Teach it. Forwards, `v = np.linalg.solve(W, u)` finds the $v$ with
# $W v = u$. You get `W` of shape `(n, n)`, the solution `v` of shape `(n,)`, and
# `g` $= \partial C/\partial v$ of shape `(n,)`. Return the pair `(dC_dW, dC_du)`, of shapes `(n, n)` and `(n,)`.
# One more solve is enough.
#
# <details><summary>Hint 1</summary>
#
# For fixed $W$, $v = W^{-1} u$ is a matrix times a vector, and the lesson has the rule for that.
# </details>
#
# <details><summary>Hint 2</summary>
#
# Nudge $W$ by $\Delta W$. To first order $W\,\Delta v + \Delta W\, v = 0$, so the effect on $v$ is the same
# as that of nudging $u$ by $-\Delta W\, v$.
# </details>


# %%
def solve_rules(W, v, g):
    ### BEGIN SOLUTION
    dC_du = np.linalg.solve(W.T, g)
    return -np.outer(dC_du, v), dC_du
    ### END SOLUTION


# %%
check(solve_rules)

# %% [markdown]
# Now put your rules to work. To smooth the yearly flow of the Nile, we look for a curve that is close to
# the *even* years and takes small steps. That is a linear solve, with a penalty that sets how stiff the curve
# is. How stiff should it be? We let the error on the *odd* years decide, by gradient descent through the solve.

# %%
if passed(solve_rules):
    nile = data.nile()
    flow, even = nile.to_numpy() / 100, (nile.index % 2 == 0).astype(float)
    differences = np.diff(np.eye(len(flow)), axis=0)

    def smooth(log_penalty):
        W = np.diag(even) + tape.exp(log_penalty) * (differences.T @ differences)
        v = np.linalg.solve(tape.value(W), even * flow)
        return tape.record(v, (W, lambda g: solve_rules(W.value, v, g)[0]))

    def error_on_odd_years(log_penalty):
        return ((1 - even) * (smooth(log_penalty) - flow) ** 2).mean()

    *_, last = optimise.adam(lambda start: tape.value_and_gradient(error_on_odd_years, start), -3.0, 80, 0.2)
    fig, ax = figure("The Nile's flow, with a jagged starting curve and the smoother one that descent chose.")
    ax.plot(nile.index, nile, **OBSERVED)
    ax.plot(nile.index, 100 * smooth(-3.0), "--", color=ORANGE, linewidth=1, label="start: penalty 0.05")
    ax.plot(nile.index, 100 * smooth(last.params), **PREDICTION, label=f"learned: {np.exp(last.params):.1f}")
    ax.set(xlabel="year", ylabel="flow ($10^8$ m$^3$)")
    ax.legend()
    display(fig)

# %% [markdown]
# ## 5. Curvature without the Hessian (extend, 3 marks)
#
# For one layer, $p = W x$, $h = \tanh p$ and $C = \frac12 \sum_j (h_j - y_j)^2$, the sweep gives
#
# $$\frac{\partial C}{\partial p_j} = (h_j - y_j)(1 - h_j^2), \qquad
# \frac{\partial C}{\partial W_{jk}} = \frac{\partial C}{\partial p_j}\, x_k .$$
#
# These lines are a computation too, so we can differentiate *them*. Move the weights to $W + \delta V$, and
# return the rate at which the gradient $\partial C/\partial W$ changes with $\delta$, at $\delta = 0$. This is
# the matrix of second derivatives, the Hessian, applied to the direction $V$. Newton's method needs no more.
#
# Find it exactly, without nudging. `W`, `V` and your result have shape `(m, n)`; `x` has shape `(n,)` and `y` has shape `(m,)`.
#
# <details><summary>Hint</summary>
#
# Go through the lines in order, and beside each quantity compute its rate of change with $\delta$. The first
# is easy: $p$ changes at the rate $V x$.
# </details>


# %%
def curvature_along(W, x, y, V):
    ### BEGIN SOLUTION
    h = np.tanh(W @ x)
    h_rate = (1 - h**2) * (V @ x)
    dC_dp_rate = h_rate * (1 - h**2) - (h - y) * 2 * h * h_rate
    return np.outer(dC_dp_rate, x)
    ### END SOLUTION


# %%
check(curvature_along)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A program has one input and a million outputs, and you want the derivative of every output. How many
# backward sweeps does that take? Suggest something better.
#
# ### BEGIN SOLUTION
# A backward sweep starts from one output, so it takes a million. Go the other way: start at the input with
# rate 1, and give each node the sum over its *parents* of the parent's rate times the local derivative. One
# such forward sweep reaches all the outputs. Exercise 5 did just that, and lesson 04 builds on it.
# ### END SOLUTION
#
# **B.** `x + bias` adds a vector of shape `(3,)` to each row of an array of shape `(100, 3)`. What is the
# backward rule for `bias`, and which part of the lesson is it an example of?
#
# ### BEGIN SOLUTION
# Sum the incoming derivative over its 100 rows. Broadcasting uses each entry of `bias` a hundred times, so
# it is a shared parameter with a hundred children, each with local derivative 1.
# ### END SOLUTION
