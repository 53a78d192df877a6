# %% [markdown]
# # Primer: four tools
#
# The course assumes NumPy, the chain rule and a first course in probability. Beyond those it leans on four tools.
# Try the question under each heading first. If it is easy, move on.
#
# ## Nats (from lesson 01)
#
# Our logarithms are natural, and a log-probability is counted in **nats**. Independent things multiply their
# probabilities, so they add their nats. For a Gaussian of mean $m$ and variance $P$,
#
# $$\log p(x) = -\frac{(x - m)^2}{2P} - \frac12 \log 2\pi P .$$
#
# A density has units, so its logarithm can be positive, and changes if you swap metres for millimetres. Only the
# *difference* between two models on the same data means anything: one nat is a factor of $e \approx 2.7$.
#
# **Test yourself.** On 100 readings, one model beats another by 0.05 nats a reading. How much more probable does it find the data?
#
# - [ ] About 5% more.
#   That is the gain on one reading. There are a hundred of them, and their factors multiply.
# - [ ] 5 times.
#   The total is 5 nats, but that is the logarithm of the factor.
# - [x] About 150 times.
#   The nats add up to 5, and $e^5 \approx 148$.

# %% [markdown]
# ## Derivatives of matrices (from lesson 03; log det from lesson 08)
#
# For a number $C$, the derivative $\partial C/\partial A$ has the shape of $A$, and holds $\partial C/\partial A_{ij}$
# in place $ij$. When in doubt, write the sum out with indices. Since $u^\top A v = \sum_{ij} u_i A_{ij} v_j$, its slope in
# $A_{ij}$ is $u_i v_j$. That is the first line of this table.
#
# | $C$ | With respect to | Derivative |
# |---|---|---|
# | $u^\top A v$ | $A$ | $u v^\top$ |
# | $u^\top A v$ | $v$ | $A^\top u$ |
# | $\operatorname{tr}(A S)$ | $A$ | $S^\top$ |
# | $\log \det A$ | $A$ | $(A^{-1})^\top$ |
# | $u^\top A^{-1} v$ | $A$ | $-(A^{-1})^\top u v^\top (A^{-1})^\top$ |
#
# For the last two, nudge $A$ by a small matrix $E$, so that $A + E = A\,(I + A^{-1}E)$. Close to $I$, a determinant is
# the product of the diagonal, so $\log\det$ gains $\operatorname{tr}(A^{-1}E)$. And the inverse gains $-A^{-1} E A^{-1}$:
# multiply the two, and the terms in $E$ cancel.
#
# **Test yourself.** A layer computes $p = A h$, and you know $\lambda = \partial C/\partial p$. What is $\partial C/\partial h$?
#
# - [ ] $A \lambda$
#   That sends $\lambda$ forwards again. If $A$ is not square, the shapes do not even fit.
# - [x] $A^\top \lambda$
#   $h_j$ reaches every $p_i$ through $A_{ij}$, so we sum over the first index: the table's second line.
# - [ ] $A^{-1} \lambda$
#   Going backwards does not undo the layer. If $A$ doubles $h$, then $h$ matters twice as much, not half.

# %% [markdown]
# ## Conditioning a Gaussian (from lesson 06)
#
# Let $s$ and $x$ be jointly Gaussian, with means $m_s, m_x$, covariances $P$ and $V$, and $\operatorname{Cov}(s, x) = \Sigma_{sx}$.
# Once we have seen $x$, $s$ is still Gaussian:
#
# $$s \mid x \sim \mathcal N\big(m_s + K\,(x - m_x),\ \ P - K V K^\top\big), \qquad K = \Sigma_{sx} V^{-1} .$$
#
# This is linear regression. $K$ is chosen so that the rest, $s - Kx$, is uncorrelated with $x$. For Gaussians that means
# independent, so seeing $x$ fixes the part $Kx$ and tells us nothing about the rest.
#
# **Test yourself.** You believe $s \sim \mathcal N(0, 1)$. A sensor adds noise of variance 1, and reads $x = 6$. What do you believe now?
#
# - [x] $\mathcal N(3,\ 0.5)$
#   Here $V = 2$ and $\Sigma_{sx} = 1$, so $K = \frac12$. The variance would be the same for any reading.
# - [ ] $\mathcal N(6,\ 1)$
#   That is the sensor alone. Your prior was just as precise, and gets an equal say.
# - [ ] Mean 3, and a variance above 1, since the reading was such a surprise.
#   The reading does not appear in the variance. A surprise may make you doubt the model, but not within it.

# %% [markdown]
# ## Jensen's inequality (from lesson 08)
#
# The logarithm bends downwards, so it lies below each of its tangents. Take the tangent at the mean of a positive $w$, and average:
#
# $$\mathbb E[\log w] \le \log \mathbb E[w], \qquad \text{with equality only if } w \text{ is constant.}$$
#
# Now draw $x$ from a density $q$, and put $w = p(x)/q(x)$, whose mean is 1. It follows that the
# **Kullback-Leibler divergence** $\mathrm{KL}(q \,\|\, p) = \mathbb E_q \log (q/p)$ is never negative, and is zero only
# if $q = p$. Every bound in this course is that one line.
#
# **Test yourself.** Each year your savings double or halve, on the toss of a coin. On average they are multiplied by 1.25.
# What is the average of the factor's logarithm?
#
# - [ ] $\log 1.25$
#   That is the logarithm of the average, which Jensen says is larger.
# - [ ] More than $\log 1.25$
#   The inequality runs that way for a curve that bends upwards, such as a square.
# - [x] Zero
#   $\frac12 \log 2 + \frac12 \log \frac12 = 0$. The average saver gets rich, and the typical one stands still.
#
# Now begin with [lesson 01](01_sequences.ipynb).
