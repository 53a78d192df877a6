# %% [markdown]
# # 09. Neural ODEs: exercises
#
# These go with [lesson 09](../notebooks/09_neural_odes.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. Unless an exercise says otherwise, a state `y` is an array of shape
# `(N_y,)`, and `f(t, y)` returns $dy/dt$ in the same shape.

# %%
import numpy as np
import sympy as sp

from course_lib import check, passed
from course_lib.data import spirals
from course_lib.plots import PREDICTION, TRUTH, figure

# %% [markdown]
# ## 1. When does Euler spiral outwards? (derive, 1 mark)
#
# A linear spiral decays at the rate $a$ and turns at the rate $w$:
#
# $$\frac{dy_1}{dt} = -a\, y_1 - w\, y_2, \qquad \frac{dy_2}{dt} = w\, y_1 - a\, y_2 .$$
#
# One Euler step of length `dt` multiplies the squared radius $y_1^2 + y_2^2$ by a factor that is the same everywhere.
# Return that factor, as a SymPy expression in `a`, `w` and `dt`. Then find the step at which it reaches 1,
# for the lesson's $a = 0.1$ and $w = 2$.
#
# <details><summary>Hint</summary>
#
# Since the factor is the same everywhere, you may start from the point $(1, 0)$.
# </details>


# %%
def euler_growth(a, w, dt):
    ### BEGIN SOLUTION
    return (1 - a * dt) ** 2 + (w * dt) ** 2  # it is 1 at dt = 2a / (a² + w²), which is about 0.05
    ### END SOLUTION


# %%
check(euler_growth)

# %% [markdown]
# ## 2. The adjoint of a pendulum (derive, 2 marks)
#
# A pendulum has an angle $x$, a speed $v$ and a friction $k$:
#
# $$\frac{dx}{dt} = v, \qquad \frac{dv}{dt} = -\sin x - k\, v .$$
#
# A cost depends on its state at the final time. Its adjoints are $\lambda_x(t) = \partial C/\partial x(t)$ and
# $\lambda_v(t) = \partial C/\partial v(t)$. Return the pair $(d\lambda_x/dt,\; d\lambda_v/dt)$, as SymPy expressions in
# the arguments. SymPy's cosine is `sp.cos`.
#
# <details><summary>Hint</summary>
#
# Write one Euler step, and ask who reads $x_n$ and who reads $v_n$. Then let the step shrink.
# </details>


# %%
def pendulum_adjoint(x, v, lam_x, lam_v, k):
    ### BEGIN SOLUTION
    return lam_v * sp.cos(x), k * lam_v - lam_x
    ### END SOLUTION


# %%
check(pendulum_adjoint)

# %% [markdown]
# ## 3. A Runge-Kutta step (rebuild, practice)
#
# Close the lesson, and return the state after one step of the classical RK4, from `y` at time `t` to time `t + dt`.
# The field may depend on the time, and `dt` may be negative.
#
# <details><summary>Hint</summary>
#
# There are four slopes: one at the start, two at the middle and one at the end. Each peek starts from `y` and uses
# the slope before it. The middle ones count double.
# </details>


# %%
def runge_kutta_step(f, t, y, dt):
    ### BEGIN SOLUTION
    k1 = f(t, y)
    k2 = f(t + dt / 2, y + dt / 2 * k1)
    k3 = f(t + dt / 2, y + dt / 2 * k2)
    k4 = f(t + dt, y + dt * k3)
    return y + dt * (k1 + 2 * k2 + 2 * k3 + k4) / 6
    ### END SOLUTION


# %%
check(runge_kutta_step)

# %% [markdown]
# ## 4. A step that knows its own error (extend, 2 marks)
#
# **Heun's method** takes an Euler step, finds the slope where it lands, and then takes the step again with the average
# of the two slopes. It has order 2. Along the way you get Euler's answer for nothing, and the gap between the two
# answers tells you roughly how wrong Euler's is.
#
# Return the pair `(y_next, gap)`: Heun's state at `t + dt`, of shape `(N_y,)`, and one number, the Euclidean distance
# between Heun's state and Euler's. As in exercise 3, `dt` may be negative.
#
# <details><summary>Hint</summary>
#
# You need just two calls of `f`. At what *time* is the second?
# </details>


# %%
def heun_with_gap(f, t, y, dt):
    ### BEGIN SOLUTION
    first = f(t, y)
    euler = y + dt * first
    heun = y + dt * (first + f(t + dt, euler)) / 2
    return heun, np.linalg.norm(heun - euler)
    ### END SOLUTION


# %%
check(heun_with_gap)

# %% [markdown]
# ## 5. An adaptive solver (extend, 3 marks)
#
# Now let the gap choose the steps. You are given `step(t, y, dt)`, which returns `(y_next, gap)` as in exercise 4,
# with the field already inside it. The gap is roughly proportional to `dt` squared. Go from `y0` at time 0 to time `T`:
#
# - accept a step only if its gap is at most `tol`, and otherwise try a shorter one from the same place;
# - lengthen the steps again where the path is easy, so that if a hundred or more are needed, you take no more than twice as many;
# - end exactly at `T`.
#
# Return `(times, states)`, of shapes `(n,)` and `(n, N_y)`: the start, and the end of every accepted step.
#
# <details><summary>Hint 1</summary>
#
# If a step of `dt` gave this gap, what step would give exactly `tol`? Aim a little short of that, say at 90% of it.
# </details>
#
# <details><summary>Hint 2</summary>
#
# Use the same rule after an accepted step and after a rejected one. Let a step grow at most fivefold, since a gap can
# be zero by luck.
# </details>


# %%
def adaptive_path(step, y0, T, tol):
    ### BEGIN SOLUTION
    times, states, dt = [0.0], [y0], T / 100
    while times[-1] < T:
        end = min(times[-1] + dt, T)
        dt = end - times[-1]
        y_next, gap = step(times[-1], states[-1], dt)
        if gap <= tol:
            times.append(end)
            states.append(y_next)
        dt *= min(5, 0.9 * np.sqrt(tol / (gap + 1e-300)))
    return np.array(times), np.array(states)
    ### END SOLUTION


# %%
check(adaptive_path)

# %% [markdown]
# Once both pass, this cell sends *your* solver round the spiral. Where will it take its shortest steps?

# %%
if passed(heun_with_gap) and passed(adaptive_path):

    def spiral_step(t, y, dt):
        return heun_with_gap(lambda t, y: y**3 @ spirals.M, t, y, dt)

    times, states = map(np.asarray, adaptive_path(spiral_step, np.array([2.0, 0.0]), 25.0, 0.01))
    alt = "The solver's points crowd at the corners of the spiral, and its steps lengthen as the point slows down."
    fig, (left, right) = figure(alt, ncols=2, width_ratios=(1, 2))
    left.plot(*spirals.cubic().y.T, **TRUTH | {"linewidth": 0.8})
    left.plot(*states.T, **PREDICTION | {"linewidth": 1}, marker="o", markersize=3)
    left.set(xlabel="$y_1$", ylabel="$y_2$", aspect="equal")
    right.semilogy(times[:-2], np.diff(times)[:-1], ".-", linewidth=0.8)
    right.set(xlabel="time $t$", ylabel="length of the step", title=f"{len(times) - 1} steps")
    display(fig)

# %% [markdown]
# ## 6. What if the clock was wrong? (extend, 2 marks)
#
# The gaps between observations are nodes of the flow graph too. Euler takes $N$ steps of different lengths,
#
# $$y_{n+1} = y_n + \Delta t_n\, f(y_n), \qquad n = 0, \dots, N - 1, \qquad C = \tfrac12 \lVert y_N \rVert^2 .$$
#
# Here `f(y)` has no time argument, `jacobian(y)` returns the `(N_y, N_y)` matrix $J_{jk} = \partial f_j/\partial y_k$, and `dt`
# has shape `(N,)`. Return $\partial C/\partial \Delta t_n$ for every $n$, an array of shape `(N,)`, from one backward sweep.
#
# Afterwards, try it with many short steps. All the entries come out nearly equal. Why must that be so?
#
# <details><summary>Hint</summary>
#
# $\Delta t_n$ has one child. Which $\lambda$ belongs to that child? As for the puzzle: does it matter *when* the point is given
# a little extra time?
# </details>


# %%
def step_length_slopes(f, jacobian, y0, dt):
    ### BEGIN SOLUTION
    path = [y0]
    for length in dt:
        path.append(path[-1] + length * f(path[-1]))
    lam, dC_ddt = path[-1], np.zeros(len(dt))
    for n in reversed(range(len(dt))):
        dC_ddt[n] = lam @ f(path[n])
        lam = lam + dt[n] * jacobian(path[n]).T @ lam
    return dC_ddt  # in the limit, λ·f is constant: extra time at any moment only moves the end along the path
    ### END SOLUTION


# %%
check(step_length_slopes)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** You want a neural ODE in one dimension to carry every start $y(0)$ to $y(1) = -y(0)$. Show that no smooth field
# can do it, even one that depends on time. Can a single Euler step do it? What is the smallest change that lets an ODE do it?
#
# ### BEGIN SOLUTION
# The paths from $1$ and from $-1$ must swap their order, so at some time they meet. From then on they have the same
# state and the same field, and they never part. One Euler step of length 1 with $f = -2y$ does it at once, because a
# step can jump over another path. A network trained with coarse steps may rely on such jumps, and then fail with a better
# solver. For a true ODE, add a second coordinate that starts at zero, and rotate the plane by half a turn.
# ### END SOLUTION
#
# **B.** A friend trains with an adaptive solver and rebuilds $y$ backwards, "for exact gradients in constant memory". It works
# at first. As the network learns that all paths settle on one cycle, the training goes wild. What has happened, how could your
# friend have noticed, and what would you do?
#
# ### BEGIN SOLUTION
# The learned field now squeezes paths together, so the backward solve pulls them apart and magnifies its own errors. The
# Jacobians are evaluated on the wrong path, and the gradient is wrong without any warning. The test is free: the rebuilt
# $y(0)$ should equal the real one. Store the path and go back through the solver. If memory is short, store some states
# and solve each stretch forwards again when the sweep reaches it.
# ### END SOLUTION
