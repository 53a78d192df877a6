# %% [markdown]
# # 07. The Kalman filter and smoother: exercises
#
# These go with [lesson 07](../notebooks/07_kalman.ipynb). Replace each `raise NotImplementedError` with your
# answer, and run the `check` cell below it. The model is the lesson's:
#
# $$S_1 \sim \mathcal N(m_0, P_0), \qquad S_t = A\,S_{t-1} + \mathcal N(0, Q), \qquad X_t = B\,S_t + \mathcal N(0, R).$$
#
# With $n$ states and $d$ sensors, `model` unpacks as `A, B, Q, R, m0, P0`: arrays of shapes `(n, n)`, `(d, n)`,
# `(n, n)`, `(d, d)`, `(n,)` and `(n, n)`. The readings `x` have shape `(T, d)`.

# %%
import numpy as np
import sympy as sp

from course_lib import check, passed
from course_lib.data.boat import voyage
from course_lib.plots import FORWARD, ORANGE, PREDICTION
from course_lib.plots.kalman import chart, trace

# %% [markdown]
# ## 1. Two sensors at once (derive, 2 marks)
#
# You believe that a number $S$ is $\mathcal N(m, P)$. Two sensors then read it: $x_1 = S + \gamma_1$ and
# $x_2 = S + \gamma_2$, with independent Gaussian errors of variances $R_1$ and $R_2$. Return the mean of $S$ given
# both readings, as a SymPy expression in the six arguments.
#
# <details><summary>Hint</summary>
#
# Add three parabolas, and find the lowest point. Or update twice, with no prediction in between.
# </details>


# %%
def two_sensor_mean(m, P, x1, R1, x2, R2):
    ### BEGIN SOLUTION
    return (m / P + x1 / R1 + x2 / R2) / (1 / P + 1 / R1 + 1 / R2)
    ### END SOLUTION


# %%
check(two_sensor_mean)

# %% [markdown]
# ## 2. Where the doubt settles (derive, 2 marks)
#
# In the local level model ($A = B = 1$), each update shrinks the variance and each prediction adds to it. After many
# steps the two balance. Return the limit of the *predicted* variance $P_t^-$, as a SymPy expression in the positive
# symbols `Q` and `R`. The square root is `sp.sqrt`.
#
# <details><summary>Hint</summary>
#
# Write $P_{t+1}^-$ in terms of $P_t^-$, and set the two equal. Only one root of the quadratic is a variance.
# </details>


# %%
def settled_variance(Q, R):
    ### BEGIN SOLUTION
    return (Q + sp.sqrt(Q**2 + 4 * Q * R)) / 2
    ### END SOLUTION


# %%
check(settled_variance)

# %% [markdown]
# ## 3. The filter (rebuild, practice)
#
# Write the filter without looking at the lesson. Return `(means, covs, loglik)`: the filtered means, of shape
# `(T, n)`, their covariances, of shape `(T, n, n)`, and the number $\log p(x_{1:T})$. A row of `x` is either complete
# or wholly NaN.
#
# <details><summary>Hint</summary>
#
# The prior is already the prediction of the first state, so begin with an update. `np.linalg.slogdet(V)[1]` is
# $\log \det V$.
# </details>


# %%
def filter_by_hand(model, x):
    ### BEGIN SOLUTION
    A, B, Q, R, m, P = model
    means, covs, loglik = [], [], 0.0
    for x_t in x:
        if not np.isnan(x_t).any():
            v, V = x_t - B @ m, B @ P @ B.T + R
            loglik -= (v @ np.linalg.solve(V, v) + np.linalg.slogdet(2 * np.pi * V)[1]) / 2
            K = np.linalg.solve(V, B @ P).T
            m, P = m + K @ v, P - K @ B @ P
        means.append(m)
        covs.append(P)
        m, P = A @ m, A @ P @ A.T + Q
    return np.array(means), np.array(covs), loglik
    ### END SOLUTION


# %%
check(filter_by_hand)

# %% [markdown]
# ## 4. A filter that doubts its sensor (extend, 3 marks)
#
# In the lesson, one wild fix dragged the boat off course. Add a **gate**. At each step, work out the innovation $v_t$
# and its covariance $V_t$. If $v_t^\top V_t^{-1} v_t$ is above the number `limit`, treat the whole reading as missing.
# Rows of `x` that are NaN are missing too, and no row is partly NaN.
#
# Return `(means, covs)`, the filtered means and covariances, of shapes `(T, n)` and `(T, n, n)`.
#
# <details><summary>Hint</summary>
#
# You cannot find the outliers first and filter afterwards. Each verdict changes the predictions on which the later
# verdicts rest.
# </details>


# %%
def gated_filter(model, x, limit):
    ### BEGIN SOLUTION
    A, B, Q, R, m, P = model
    means, covs = [], []
    for x_t in x:
        v, V = x_t - B @ m, B @ P @ B.T + R
        if not np.isnan(v).any() and v @ np.linalg.solve(V, v) <= limit:
            K = np.linalg.solve(V, B @ P).T
            m, P = m + K @ v, P - K @ B @ P
        means.append(m)
        covs.append(P)
        m, P = A @ m, A @ P @ A.T + Q
    return np.array(means), np.array(covs)
    ### END SOLUTION


# %%
check(gated_filter)

# %% [markdown]
# Now your filter takes the helm, with four fixes out by 40 metres. With two sensors, an honest reading exceeds the
# limit 13.8 once in a thousand steps. Try a limit of 2 as well, and then answer question B.

# %%
if passed(gated_filter):
    track, fixes = voyage()
    fixes[[8, 16, 46, 53], 1] += [40, -40, -40, -40]
    boat = (
        np.eye(4) + np.eye(4, k=2),
        np.eye(2, 4),
        np.diag([0, 0, 0.09, 0.09]),
        9 * np.eye(2),
        np.zeros(4),
        25 * np.eye(4),
    )
    fig, ax = chart(
        "Without a gate the estimate chases four wild fixes. With one it ignores them.", track, fixes
    )
    ax.plot(*gated_filter(boat, fixes, np.inf)[0][:, :2].T, **PREDICTION | {"color": ORANGE}, label="no gate")
    trace(ax, *gated_filter(boat, fixes, 13.8), FORWARD, "your gate")
    ax.legend()
    display(fig)

# %% [markdown]
# ## 5. The likeliest path (extend, 3 marks)
#
# Forward-backward gives the likeliest state of a hidden Markov model at each step. Strung together, those states need
# not form the likeliest *path*, or even a possible one. Find the path $s_1, \dots, s_T$ that maximises
#
# $$\pi(s_1)\, e_1(s_1) \prod_{t=2}^T M_{s_{t-1} s_t}\, e_t(s_t).$$
#
# With $K$ states, `initial` is $\pi$, of shape `(K,)`. The matrix `M` has shape `(K, K)`, and `M[j, k]` is the
# probability of going from `j` to `k`. The evidence `e` has shape `(T, K)`. All their entries are positive. Return `T`
# whole numbers from 0 to `K - 1`. Your function must cope with a thousand steps. This is the **Viterbi algorithm**.
#
# <details><summary>Hint</summary>
#
# Run the forward recursion with a maximum in place of the sum, and remember which earlier state won each maximum. Then
# start from the best last state, and follow those choices backwards.
# </details>
#
# <details><summary>Another hint</summary>
#
# A product of a thousand small numbers is zero in floating point. Their logarithms add safely.
# </details>


# %%
def likeliest_path(initial, M, e):
    ### BEGIN SOLUTION
    best, came_from = np.log(initial * e[0]), []
    for e_t in e[1:]:
        scores = best[:, None] + np.log(M)  # [j, k]: the best path to j, and then on to k
        came_from.append(scores.argmax(axis=0))
        best = scores.max(axis=0) + np.log(e_t)
    path = [best.argmax()]
    for choices in reversed(came_from):
        path.append(choices[path[-1]])
    return np.array(path[::-1])
    ### END SOLUTION


# %%
check(likeliest_path)

# %% [markdown]
# ## Two questions to answer in words
#
# These carry no marks.
#
# **A.** A colleague tests a trading rule on the *smoothed* level of a price series, and it makes a fortune. What has
# gone wrong? Point to the term in $m_t^s = m_t^- - P_t^- \lambda_t$ that is to blame.
#
# ### BEGIN SOLUTION
# The term $\lambda_t$ is made of the innovations from step $t$ to the end, so the smoothed level knows the future. It
# starts to fall before the price does, as it did for the Nile. A decision at step $t$ may use only the filtered $m_t$.
# ### END SOLUTION
#
# **B.** With a tight gate, or after a sharp turn that the model did not expect, a gated filter can reject many good
# readings in a row. Why does one rejection invite the next? What may rescue the filter in the end?
#
# ### BEGIN SOLUTION
# The gate assumes that a big surprise is the sensor's fault. If the prediction was at fault, we have thrown away the very
# reading that would have corrected it, and the next prediction is worse. But with no updates $P_t^-$ grows, and $V_t$
# with it, so the gate widens. If it widens faster than the error grows, a reading gets through and the filter recovers.
# ### END SOLUTION
