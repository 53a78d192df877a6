# %% [markdown]
# # 04. Forward mode and vanishing gradients: exercises
#
# These go with [lesson 04](../notebooks/04_forward_mode.ipynb). Replace each `raise NotImplementedError`
# with your answer, and run the `check` cell below it as often as you like. Keep the function names, and let
# each answer depend on its arguments alone. Unless an exercise says otherwise, the network is
#
# $$h_t = \tanh(c + d\,h_{t-1} + e\,x_t), \quad h_0 = 0, \qquad \hat y_t = a + b\,h_t, \qquad C = \tfrac12 \sum_t \|\hat y_t - y_t\|^2 .$$
#
# `params` is the tuple `(a, b, c, d, e)`, of shapes `(N_y,)`, `(N_y, N_h)`, `(N_h,)`, `(N_h, N_h)` and `(N_h, N_x)`.
# `x` has shape `(T, N_x)` and `y` has shape `(T, N_y)`.

# %%
import numpy as np
import sympy as sp  # noqa: F401

from course_lib import check, passed
from course_lib.plots import GREY, figure

# %% [markdown]
# ## 1. The influence of an input weight (derive, 1 mark)
#
# Let everything be a single number. Nudging $e$ by $\delta$ moves $h_t$ by $m_t\,\delta$. Return $m_t$ as a SymPy
# expression in `m_before` ($m_{t-1}$), `h` ($h_t$), `x` ($x_t$) and `d`.
#
# <details><summary>Hint</summary>
#
# Two terms of the pre-activation change when $e$ does. One holds $e$ itself. What does the other hold?
# </details>


# %%
def input_weight_influence(m_before, h, x, d):
    ### BEGIN SOLUTION
    return (1 - h**2) * (x + d * m_before)
    ### END SOLUTION


# %%
check(input_weight_influence)

# %% [markdown]
# ## 2. One step back through a gate (derive, 2 marks)
#
# A single gated unit has the old state $h$, and computes
#
# $$z = \operatorname{sigmoid}(c_z + d_z h), \qquad g = \tanh(c + d\,h), \qquad h_{\text{new}} = (1 - z)\,h + z\,g .$$
#
# By what factor is the gradient multiplied on its way from $h_{\text{new}}$ back to $h$, along all paths together?
# Return a SymPy expression in `h`, `z`, `g`, `d` and `d_gate` ($d_z$). Then see what it becomes as $z \to 0$.
#
# <details><summary>Hint</summary>
#
# There are three paths: straight through, through $g$ and through $z$. The slope of the sigmoid is $z(1 - z)$.
# </details>


# %%
def gate_factor(h, z, g, d, d_gate):
    ### BEGIN SOLUTION
    return (1 - z) + z * (1 - g**2) * d + (g - h) * z * (1 - z) * d_gate
    ### END SOLUTION


# %%
check(gate_factor)

# %% [markdown]
# ## 3. Real-time recurrent learning (rebuild, practice)
#
# Return $\partial C/\partial d$, of shape `(N_h, N_h)`, from one loop that runs forwards and stores no past state.
#
# <details><summary>Hint</summary>
#
# Carry `M[j, k, l]`, the influence of $d_{kl}$ on $h_{tj}$. The direct term needs the state *before* this step,
# and the slope of tanh the state *after* it.
# </details>


# %%
def rtrl_for_d(params, x, y):
    ### BEGIN SOLUTION
    a, b, c, d, e = params
    N_h = len(c)
    h, M, dC_dd = np.zeros(N_h), np.zeros((N_h, N_h, N_h)), np.zeros((N_h, N_h))
    for x_t, y_t in zip(x, y):
        M = np.tensordot(d, M, 1)
        M[range(N_h), range(N_h)] += h
        h = np.tanh(c + d @ h + e @ x_t)
        M *= (1 - h**2)[:, None, None]
        dC_dd += np.tensordot((a + b @ h - y_t) @ b, M, 1)
    return dC_dd
    ### END SOLUTION


# %%
check(rtrl_for_d)

# %% [markdown]
# ## 4. One direction is cheap (extend, 3 marks)
#
# RTRL is expensive because it follows every weight separately. Suppose that we care about just one direction: how will the
# optimiser's next step change each forecast? `direction` is a tuple $(\dot a, \dot b, \dot c, \dot d, \dot e)$ with the shapes
# of `params`. Give the network the parameters $a + \delta \dot a, \dots, e + \delta \dot e$, and return
# $\partial \hat y_t/\partial \delta$ at $\delta = 0$ for all steps, as an array of shape `(T, N_y)`.
#
# Use one forward loop that takes $O(N_h^2)$ a step, and is exact: do not nudge. How many backward passes would the same answer need?
#
# <details><summary>Hint</summary>
#
# There is now one parameter, $\delta$, so the influence is one vector $\dot h_t$. Put a dot on each forward equation.
# The product rule turns $d\,h_{t-1}$ into two terms, and does the same to $b\,h_t$.
# </details>


# %%
def outputs_along(params, direction, x):
    ### BEGIN SOLUTION
    a, b, c, d, e = params
    a_dot, b_dot, c_dot, d_dot, e_dot = direction
    h, h_dot, y_hat_dot = np.zeros(len(c)), np.zeros(len(c)), []
    for x_t in x:
        p_dot = c_dot + d_dot @ h + d @ h_dot + e_dot @ x_t
        h = np.tanh(c + d @ h + e @ x_t)
        h_dot = (1 - h**2) * p_dot
        y_hat_dot.append(a_dot + b_dot @ h + b @ h_dot)
    return np.array(y_hat_dot)
    ### END SOLUTION


# %%
check(outputs_along)

# %% [markdown]
# ## 5. Units that keep to themselves (extend, 2 marks)
#
# Let each unit listen only to its own past, so that `d` is a vector of shape `(N_h,)`:
#
# $$h_{tj} = \tanh\Big(c_j + d_j\,h_{(t-1)j} + \sum_l e_{jl}\,x_{tl}\Big).$$
#
# Almost all of RTRL's influences are then zero, and the exact gradient needs little more work than the forward pass.
# Return an array of shape `(T, N_h)` whose row for step $t$ holds that step's share $\partial C_t/\partial d$, where
# $C_t = \frac12 \|\hat y_t - y_t\|^2$. These are the updates that an online learner would make, but keep the parameters fixed.
#
# <details><summary>Hint</summary>
#
# Which states can $d_j$ ever influence? Carry one number for each unit.
# </details>


# %%
def diagonal_shares(params, x, y):
    ### BEGIN SOLUTION
    a, b, c, d, e = params
    h, m, shares = np.zeros(len(c)), np.zeros(len(c)), []
    for x_t, y_t in zip(x, y):
        h_before, h = h, np.tanh(c + d * h + e @ x_t)
        m = (1 - h**2) * (h_before + d * m)
        shares.append((a + b @ h - y_t) @ b * m)
    return np.array(shares)
    ### END SOLUTION


# %%
check(diagonal_shares)

# %% [markdown]
# ## 6. The edge of chaos (extend, 2 marks)
#
# Run $h_t = \tanh(d\,h_{t-1} + u_t)$ from $h_0 = 0$, where $u_t$ is a row of `drive`, of shape `(T, N_h)`. Nudge $h_0$ by
# $\delta\,v_0$, and $h_t$ moves by $\delta\,v_t$. The vector `v` is $v_0$, of shape `(N_h,)` and length 1. Return the mean
# rate at which the nudge grows,
#
# $$\frac1T \log \|v_T\| .$$
#
# For large $T$ this is the **Lyapunov exponent**. Below zero gradients vanish, and above zero they explode. Your function must work
# for thousands of steps, although $\|v_T\|$ itself may then be far too large or too small for floating point.
#
# <details><summary>Hint</summary>
#
# The recursion for $v_t$ is linear. So you may rescale $v_t$ at every step, as long as you keep a record of the factors.
# </details>


# %%
def lyapunov_exponent(d, drive, v):
    ### BEGIN SOLUTION
    h, log_length = np.zeros(len(v)), 0.0
    for u_t in drive:
        h = np.tanh(d @ h + u_t)
        v = (1 - h**2) * (d @ v)
        length = np.linalg.norm(v)
        v, log_length = v / length, log_length + np.log(length)
    return log_length / len(drive)
    ### END SOLUTION


# %%
check(lyapunov_exponent)

# %% [markdown]
# People often say that a network turns chaotic at a spectral radius of 1. Let your function test that, on a random
# network of 64 units that is driven by noise. Where does each curve cross zero?

# %%
# Figure: your Lyapunov exponents
fig = None
if passed(lyapunov_exponent):
    rng = np.random.default_rng(0)
    matrix, noise = rng.normal(size=(64, 64)), rng.normal(size=(400, 64))
    matrix /= abs(np.linalg.eigvals(matrix)).max()
    radii = np.linspace(0.5, 4, 15)
    fig, ax = figure(
        "The exponent rises with the spectral radius, and crosses zero later the louder the input is."
    )
    for scale in (0.1, 1, 2):
        exponents = [lyapunov_exponent(radius * matrix, scale * noise, np.eye(64)[0]) for radius in radii]
        ax.plot(radii, exponents, "o-", markersize=4, label=f"input scale {scale}")
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel=r"spectral radius $\rho$", ylabel="Lyapunov exponent")
    ax.legend()
fig

# %% [markdown]
# ## Two questions to answer in words
#
# **A.** A colleague's network cannot learn a dependence that spans 200 steps. She uses BPTT truncated at 50 steps, and
# proposes to switch to RTRL. When will that help, and when will it not? What could she measure first?

# %% [markdown]
# ### BEGIN SOLUTION
# Truncation drops every path that spans 200 steps, so her present gradient cannot see the dependence. RTRL restores
# those paths, but so would a longer window, at a far lower price. Neither helps if the exact gradient has vanished by
# then, since they compute the same gradient. She should run one full backward pass from a single error, and plot
# $\|\partial C/\partial h_t\|$ against $t$. If it is tiny 200 steps back, she needs gates or a better start, as well as a longer window.
# ### END SOLUTION

# %% [markdown]
# **B.** The matrix $d = \begin{pmatrix} 0.5 & 100 \\ 0 & 0.5 \end{pmatrix}$ has spectral radius 0.5. Near $h = 0$, can a
# gradient grow on its way back through it? Does that contradict the lesson?

# %% [markdown]
# ### BEGIN SOLUTION
# It can. The corner entry of $d^k$ is $100\,k\,0.5^{k-1}$, so one step back stretches the gradient $(1, 0)$ about a hundredfold,
# and it is still longer than 1 after ten steps. But the power of 0.5 wins in the end. The spectral radius gives the
# trend over many steps. What bounds a single step is the largest singular value, which here is about 100.
# ### END SOLUTION
