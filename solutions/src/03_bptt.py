# %% [markdown]
# # 03. Back-propagation through time: exercises
#
# These go with [lesson 03](../notebooks/03_bptt.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. Unless an exercise says otherwise, the network is the lesson's:
#
# $$p_t = c + d\,h_{t-1} + e\,x_t, \quad h_t = \tanh p_t, \quad \hat y_t = a + b\,h_t, \quad
# C = \tfrac12 \sum_t \lVert \hat y_t - y_t \rVert^2, \quad h_0 = 0.$$
#
# `params` unpacks as `a, b, c, d, e`, with shapes `(N_y,)`, `(N_y, N_h)`, `(N_h,)`, `(N_h, N_h)` and
# `(N_h, N_x)`. A *gradient* is five arrays of those shapes, in that order: a tuple or an `rnn.Params`.
# The inputs `x` have shape `(T, N_x)`, and the targets `y` have shape `(T, N_y)`.

# %%
import numpy as np
import sympy as sp  # noqa: F401

from course_lib import check, passed
from course_lib.explore import bptt as explore
from course_lib.models import rnn

# %% [markdown]
# ## 1. Feeding the output back (derive, 2 marks)
#
# A network with one unit also hears its own last output, through a new weight $w$:
#
# $$p_t = c + d\,h_{t-1} + w\,\hat y_{t-1} + e\,x_t .$$
#
# Return the total derivative $\partial C/\partial h_t$ as a SymPy expression in the arguments: this step's
# `y_hat` and `y`, the next step's `dC_dp_next` $= \partial C/\partial p_{t+1}$, and the weights `b`, `d`, `w`.
#
# <details><summary>Hint</summary>
#
# Add the new edge to the unrolled graph. The state still has two children. Does the output still have one?
# </details>


# %%
def feedback_state_slope(y_hat, y, dC_dp_next, b, d, w):
    ### BEGIN SOLUTION
    dC_dy_hat = y_hat - y + dC_dp_next * w
    return dC_dy_hat * b + dC_dp_next * d
    ### END SOLUTION


# %%
check(feedback_state_slope)

# %% [markdown]
# ## 2. Back-propagation through time (rebuild, practice)
#
# Close the lesson, and write BPTT from the four forward equations. Return the gradient. The exercises that
# follow are all variations on this one, so it pays to get it right first.
#
# <details><summary>Hint 1</summary>
#
# Run forwards and keep every state, $h_0$ included. Then go from the last step to the first, and carry one
# vector with you: $\partial C/\partial p_{t+1}$, which starts as zero.
# </details>
#
# <details><summary>Hint 2</summary>
#
# At each step, a matrix of weights gains `np.outer(derivative at its head, value at its tail)`.
# </details>


# %%
def bptt_gradient(params, x, y):
    ### BEGIN SOLUTION
    a, b, c, d, e = params
    h = np.zeros((len(x) + 1, len(c)))
    for t in range(len(x)):
        h[t + 1] = np.tanh(c + d @ h[t] + e @ x[t])
    dC_dy_hat, dC_dp = a + h[1:] @ b.T - y, np.zeros_like(h)
    for t in reversed(range(len(x))):
        dC_dh = b.T @ dC_dy_hat[t] + d.T @ dC_dp[t + 1]
        dC_dp[t] = dC_dh * (1 - h[t + 1] ** 2)
    dC_dp = dC_dp[:-1]
    return rnn.Params(dC_dy_hat.sum(0), dC_dy_hat.T @ h[1:], dC_dp.sum(0), dC_dp.T @ h[:-1], dC_dp.T @ x)
    ### END SOLUTION


# %%
check(bptt_gradient)

# %% [markdown]
# Once it passes, run this cell and press Start. Every step of the training uses *your* gradient.

# %%
if passed(bptt_gradient):
    display(explore.forecaster(gradient=bptt_gradient))

# %% [markdown]
# ## 3. Blaming the inputs (extend, 2 marks)
#
# The sweep does not care which nodes we call parameters. The slope for an input tells us which parts of the
# data the cost is sensitive to, and the slope for the first state lets us learn that state.
#
# Start the network from the given `h0`, of shape `(N_h,)`, instead of from zero. Return the pair
# `(dC_dh0, dC_dx)`, of shapes `(N_h,)` and `(T, N_x)`. You may call `rnn.forward` for the states.
#
# <details><summary>Hint</summary>
#
# You need $\partial C/\partial p_t$ for every step, as before. Then find $x_t$ and $h_0$ in the unrolled
# graph. Each has a single child.
# </details>


# %%
def input_slopes(params, h0, x, y):
    ### BEGIN SOLUTION
    h, y_hat = rnn.forward(params, x, h0)
    dC_dp = np.zeros((len(x) + 1, len(h0)))
    for t in reversed(range(len(x))):
        dC_dh = params.b.T @ (y_hat[t] - y[t]) + params.d.T @ dC_dp[t + 1]
        dC_dp[t] = dC_dh * (1 - h[t] ** 2)
    return params.d.T @ dC_dp[0], dC_dp[:-1] @ params.e
    ### END SOLUTION


# %%
check(input_slopes)

# %% [markdown]
# ## 4. A leaky cell (extend, 3 marks)
#
# A leaky unit moves only part of the way to its new value. For one number $\alpha$ between 0 and 1,
#
# $$h_t = (1 - \alpha)\,h_{t-1} + \alpha \tanh p_t .$$
#
# A small $\alpha$ makes a slow network with a long memory. Return the pair `(gradient, dC_dalpha)`: the five
# arrays, and one number. You may ask the lesson's `derive` for the equations; the code is yours to write.
#
# <details><summary>Hint 1</summary>
#
# The state has three children now. You must carry *two* vectors back from step $t + 1$.
# </details>
#
# <details><summary>Hint 2</summary>
#
# The slope of tanh is no longer $1 - h_t^2$, because $h_t$ is no longer $\tanh p_t$. Store both.
# </details>


# %%
def leaky_gradient(params, alpha, x, y):
    ### BEGIN SOLUTION
    a, b, c, d, e = params
    h, new = np.zeros((len(x) + 1, len(c))), np.zeros((len(x), len(c)))
    for t in range(len(x)):
        new[t] = np.tanh(c + d @ h[t] + e @ x[t])
        h[t + 1] = (1 - alpha) * h[t] + alpha * new[t]
    dC_dy_hat, dC_dh, dC_dp = a + h[1:] @ b.T - y, np.zeros_like(h), np.zeros_like(h)
    for t in reversed(range(len(x))):
        dC_dh[t] = b.T @ dC_dy_hat[t] + d.T @ dC_dp[t + 1] + (1 - alpha) * dC_dh[t + 1]
        dC_dp[t] = dC_dh[t] * alpha * (1 - new[t] ** 2)
    dC_dh, dC_dp = dC_dh[:-1], dC_dp[:-1]
    gradient = dC_dy_hat.sum(0), dC_dy_hat.T @ h[1:], dC_dp.sum(0), dC_dp.T @ h[:-1], dC_dp.T @ x
    return gradient, np.sum(dC_dh * (new - h[:-1]))
    ### END SOLUTION


# %%
check(leaky_gradient)

# %% [markdown]
# ## 5. Running free (extend, 3 marks)
#
# To forecast far ahead, a network must take its own forecasts as input. If it was trained only on true inputs,
# it has never met its own mistakes, and they pile up. So let us train it the way it will be used.
#
# Only the first input `x1`, of shape `(N_x,)`, is given. After that $x_{t+1} = \hat y_t$, so $N_x = N_y$. The
# network runs for as many steps as `y` has rows, and the cost is the usual one. Return the gradient.
#
# <details><summary>Hint</summary>
#
# This is exercise 1 with matrices, and with $e$ in the place of $w$. You can no longer find
# $\partial C/\partial \hat y_t$ before the backward loop begins.
# </details>


# %%
def free_run_gradient(params, x1, y):
    ### BEGIN SOLUTION
    a, b, c, d, e = params
    h, x = np.zeros((len(y) + 1, len(c))), np.tile(x1, (len(y) + 1, 1)).astype(float)
    for t in range(len(y)):
        h[t + 1] = np.tanh(c + d @ h[t] + e @ x[t])
        x[t + 1] = a + b @ h[t + 1]
    dC_dy_hat, dC_dp = x[1:] - y, np.zeros_like(h)
    for t in reversed(range(len(y))):
        dC_dy_hat[t] += e.T @ dC_dp[t + 1]
        dC_dp[t] = (b.T @ dC_dy_hat[t] + d.T @ dC_dp[t + 1]) * (1 - h[t + 1] ** 2)
    dC_dp = dC_dp[:-1]
    return dC_dy_hat.sum(0), dC_dy_hat.T @ h[1:], dC_dp.sum(0), dC_dp.T @ h[:-1], dC_dp.T @ x[:-1]
    ### END SOLUTION


# %%
check(free_run_gradient)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A friend starts training with all five parameters at zero, "to be fair to every unit". Which of them
# ever change, and what does the network end up predicting?
#
# ### BEGIN SOLUTION
# Only $a$. Every state is zero, so $\partial C/\partial b$ is zero. With $b = 0$ no error reaches any state, so
# $\partial C/\partial p_t = 0$ and the gradients of $c$, $d$ and $e$ vanish too. Changing $a$ alters none of this.
# The network learns the mean of the targets and nothing else. That is why we start from random weights.
# ### END SOLUTION
#
# **B.** Another friend wants to save memory. "Keep only $h_T$. On the way back, undo the tanh and solve for
# $h_{t-1}$." When is that possible on paper, and why does it fail on a computer? Suggest another way to store
# far fewer than $T$ states.
#
# ### BEGIN SOLUTION
# On paper it needs only an invertible $d$. But a network that forgets maps very different pasts to nearly the
# same state, so undoing it multiplies rounding error at every step, and a saturated tanh cannot be undone at
# all. Instead, store every $\sqrt T$-th state, and recompute each stretch forwards when the sweep reaches it.
# That takes about $2\sqrt T$ states and one extra forward pass. Lesson 09 meets both ideas again.
# ### END SOLUTION
