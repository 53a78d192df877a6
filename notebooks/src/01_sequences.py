# %% [markdown] tags=["slide"]
# # 01. Sequences
#
# For three centuries, people have counted the dark spots on the Sun.
# **Can you say how many there will be next year, and how sure you are?**

# %% [markdown]
# Welcome. Let us begin by trying. Click on a cell and press **Shift + Enter** to run it, or choose *Run All Cells*
# from the *Run* menu. Nothing here can break, so change whatever you like. Cells that only draw a figure are
# folded to one line; click on one if you are curious.

# %%
import numpy as np

from course_lib import check, data
from course_lib.explore import sequences as explore
from course_lib.models import autoregression
from course_lib.numerics.results import quietly
from course_lib.plots import BLUE, GREY, OBSERVED, ORANGE, PREDICTION, TRUTH, figure
from course_lib.plots.sequences import bells, course_map

# %% [markdown] tags=["slide"]
# ## Be the forecaster
#
# Your forecast is last year's count, plus *momentum* times last year's change. The *spread* is how far off you
# expect to be.

# %% [markdown] tags=["more"]
# **Predict, then slide.** A higher score is better. Will the narrowest band win, or the widest? Can you beat $-4.75$?

# %% [markdown] tags=["slide"]
# ### Your forecasts, and their score

# %% tags=["more"]
explore.be_the_forecaster()

# %% [markdown]
# Some momentum helps, since a rising Sun tends to go on rising. Too much overshoots every peak. And neither
# end of the spread wins. A narrow band is punished hard for each miss, and a wide one is punished a little every
# year for saying nothing. The best score is $-4.71$, at a momentum of 0.6 and a spread of 27.
#
# You have just done, by hand, what this whole course does: you chose a model of a sequence, and tuned it to make
# the data as probable as you could. The score was a *log-likelihood*. After this lesson you can
#
# - give a probability to a whole history, one step at a time;
# - turn that into a regression, and fit it in a few lines;
# - decide honestly how much of the past to use, and see why the next fourteen lessons want a better memory.

# %% [markdown] tags=["slide"]
# ## How probable is a whole history?

# %%
sunspots = data.sunspots()  # a pandas Series, indexed by year
y = sunspots.to_numpy()

# %% tags=["more"]
# Figure: the record, and the same numbers shuffled
alt = "Above, the sunspot record rises and falls about every eleven years. Below, the same values in random order."
fig, (top, bottom) = figure(alt, nrows=2, size=(9, 3.6), sharex=True, sharey=True)
top.plot(sunspots, **TRUTH)
top.set(title="the record", ylabel="sunspots")
bottom.plot(sunspots.index, np.random.default_rng(0).permutation(y), color=GREY, linewidth=1.2)
bottom.set(title="the same numbers, shuffled", xlabel="year", ylabel="sunspots")
fig

# %% [markdown]
# One of these could be the Sun, and the other could not. Yet they have the same mean, the same variance and the
# same histogram. A model that treats the years as independent draws, as a first course in statistics does, gives
# both exactly the same probability. All that is interesting here lies in the *order*.
#
# So we need a distribution over whole histories. Write $Y_t$ for the count in year $t = 1, \dots, T$, and $y_t$ for
# the value that it took. We write $y_{1:t}$ for $y_1, \dots, y_t$, and $p(\cdot)$ for a probability density.
# Problems about sequences then come in two kinds.

# %% [markdown] tags=["slide"]
# ### Two kinds of problem
#
# | | We are given | We model | For example |
# |---|---|---|---|
# | **Supervised** | inputs $X_t$ and targets $Y_t$ | $p(y_t \mid x_{1:t})$ | a river's flow, from the rain so far |
# | **Unsupervised** | only $Y_t$ | $p(y_1, \dots, y_T)$ | sunspots, speech, text |
#
# The second looks far harder. We want a density in $T = 309$ dimensions, and we have *one* Sun to learn it from.

# %% [markdown]
# The way out is a rule that you have known for years. For two values, the definition of conditional probability
# says that $p(y_1, y_2) = p(y_1)\, p(y_2 \mid y_1)$. For three, treat the first two as one block, and use it again:
# $p(y_1, y_2, y_3) = p(y_1)\, p(y_2 \mid y_1)\, p(y_3 \mid y_1, y_2)$. Keep going.

# %% [markdown] tags=["slide"]
# ## The chain rule of probability
#
# $$\boxed{\;p(y_1, \dots, y_T) = \prod_{t=1}^{T} p(y_t \mid y_{1:t-1})\;}$$
#
# Each factor is a forecast: the next value, given the past.
#
# So the unsupervised problem *is* a supervised one, whose input is $X_t = $ the past.

# %% [markdown] tags=["slide"]
# ### Question: the price of the chain rule
#
# What must be true of a sequence for the boxed rule to hold?
#
# - [ ] Each value depends only on the one before.
#   That is a Markov assumption. Here every factor may use the whole past.
# - [ ] Its behaviour does not change with time.
#   We will need that to *learn* the factors, but the rule lets each be different.
# - [x] Nothing.
#   It is the definition of conditional probability, used again and again.

# %% [markdown]
# The first factor has no past, and is just $p(y_1)$. Now we add one assumption: *the same forecaster serves at every step*. That turns our one history into about
# three hundred examples of a past and what came next. A large language model is trained in just this way, with
# words in place of sunspots.
#
# A product of hundreds of small numbers is too small for a computer, so we take logarithms. The result, seen as a
# function of the forecaster's parameters $\theta$, is the **log-likelihood**.

# %% [markdown] tags=["slide"]
# ### A history's score is the sum of its forecasts' scores
#
# $$\log p(y_{1:T}; \theta) = \sum_t \log p(y_t \mid y_{1:t-1}; \theta)$$

# %% tags=["more"]
# Figure: twelve forecasts, and how each was scored
years = np.arange(1952, 1964)
last, before = sunspots[years - 1].to_numpy(), sunspots[years - 2].to_numpy()
bells(years, sunspots[years].to_numpy(), last + 0.6 * (last - before), sigma=27)

# %% [markdown]
# These are the best forecasts from your sliders. Each year's forecast is a whole bell curve, drawn sideways. Then
# the year arrives (the dot), and we read off the bell's height there (the blue bar). In 1956 the count leapt far out
# into the tail, where the bell has less than a hundredth of its full height. The explorer's score was
# the average of these logarithms.
#
# ## Your first check
#
# Let us compute one. Our bell is the Gaussian $\mathcal N(m, \sigma^2)$, with mean $m$ and variance $\sigma^2$. Its
# standard deviation $\sigma$ was your *spread*.

# %% [markdown] tags=["slide"]
# ### The score of one forecast
#
# $$\log p(y) = -\underbrace{\frac{(y - m)^2}{2\sigma^2}}_{\text{the price of missing}}
# - \underbrace{\tfrac12 \log (2\pi\sigma^2)}_{\text{the price of vagueness}}$$

# %% [markdown]
# In this course, you answer an exercise by writing a function and handing it to `check`, which tries it on inputs
# that you have not seen. Here is a hasty first attempt.


# %% tags=["more"]
def forecast_score(y, m, sigma):
    return -((y - m) ** 2) / (2 * sigma**2)


check(forecast_score)

# %% [markdown]
# A check tells you what works, what fails, and where to look. **Mend the function above**, and run the cell again
# until the bar turns green. Try as often as you like. Then compare yours with ours.


# %%
def forecast_score(y, m, sigma):
    return -((y - m) ** 2) / (2 * sigma**2) - np.log(2 * np.pi * sigma**2) / 2


check(forecast_score)

# %% [markdown]
# That is your first exercise passed. The two terms are the tug of war that you felt on the slider: a larger
# $\sigma$ makes misses cheaper, and every year dearer. We keep the right answer under a name of its own, so that you
# can go on experimenting above.

# %%
log_bell = forecast_score

# %% [markdown] tags=["slide"]
# ### Question: a score above zero
#
# You measure the sunspots in thousands, so that your spread is 0.027. Your score is now $+2.2$. What has happened?
#
# - [x] Only the units changed, and every score rose by $\log 1000$.
#   A density is probability *per unit*, so it can exceed 1. Compare scores only in the same units.
# - [ ] There is a bug: a log probability is never positive.
#   A log *probability* is not, but this is a log density.
# - [ ] The forecasts are better, since their errors are smaller numbers.
#   Errors and spread shrank together, so the price of missing is the same.

# %% [markdown]
# ## Let the data move the sliders
#
# Start with the smallest memory that there is, one year. We plot each count against the one before.

# %% [markdown] tags=["slide"]
# ### A sequence becomes a regression

# %% tags=["more"]
# Figure: this year against last year
fig, ax = figure(
    "This year's count against last year's: a rising cloud of points with a straight line through it.",
    size=(6, 3.4),
)
slope, intercept = np.polyfit(y[:-1], y[1:], 1)
ax.plot(y[:-1], y[1:], **OBSERVED, label="one pair of years")
ax.plot(
    [0, 195],
    [intercept, intercept + 195 * slope],
    **PREDICTION,
    label=f"${intercept:.1f} + {slope:.2f}\\, y_{{t-1}}$",
)
ax.set(xlabel="input: last year's count, $y_{t-1}$", ylabel="target: this year's, $y_t$")
ax.legend(loc="lower right")
fig

# %% [markdown]
# Time has vanished from the picture, and what is left is a line-fitting problem. Regressing a series on its own
# past is called **autoregression**. Nothing stops us from looking further back, over a window of $p$ years. We call
# $p$ the **order**, and the model AR$(p)$. (The letter also names densities, but then it always has an argument.)

# %% [markdown] tags=["slide"]
# ## Autoregression
#
# $$Y_t = c + a_1 Y_{t-1} + \dots + a_p Y_{t-p} + \varepsilon_t, \qquad \varepsilon_t \sim \mathcal N(0, \sigma^2).$$
#
# Given the first $p$ values, the other $n = T - p$ have the log-likelihood
#
# $$-\frac{1}{2\sigma^2} \sum_{t > p} (y_t - \hat y_t)^2 - \frac n2 \log (2\pi\sigma^2),
# \qquad \hat y_t = c + \sum_i a_i\, y_{t-i}.$$

# %% [markdown]
# The noise $\varepsilon_t$ is drawn afresh each year, so each forecast is a Gaussian with mean $\hat y_t$, and we
# have simply added up their scores. The parameters are $\theta = (c, a, \sigma^2)$. Which are best?
#
# The intercept $c$ and the weights $a_i$ appear only in the sum of squares, so *maximum likelihood is least squares*.
# Call that smallest sum $E$, and set the derivative in $\sigma^2$ to zero:
#
# $$\frac{E}{2\sigma^4} - \frac{n}{2\sigma^2} = 0 \qquad\Longrightarrow\qquad \sigma^2 = \frac En .$$
#
# The best spread is just the typical size of our errors.

# %% [markdown] tags=["slide"]
# ### Maximum likelihood in four lines


# %% tags=["more"]
def fit(y, p):
    inputs = np.array([[1, *y[t - p : t][::-1]] for t in range(p, len(y))])  # a row is 1, y[t-1], ..., y[t-p]
    weights = np.linalg.lstsq(inputs, y[p:])[0]
    errors = y[p:] - inputs @ weights
    return weights[0], weights[1:], np.mean(errors**2)


c, a, sigma2 = fit(y, p=2)
print(f"c = {c:.1f}, a = {a.round(2)}, sigma = {np.sqrt(sigma2):.1f}")

# %% [markdown]
# Read the weights: $1.39\, y_{t-1} - 0.69\, y_{t-2} = 0.70\, y_{t-1} + 0.69\,(y_{t-1} - y_{t-2})$. Least squares has
# found your momentum. It has also found something that your sliders could not say. It keeps only 70% of last year's
# level, and so pulls the count back towards its mean. Momentum and a restoring force make a pendulum, and that is
# how two weights can describe a cycle.
#
# From now on we use the course library's version, which also copes with missing values. It gives the same answer.
# Every fit in the library also runs a **check** of its own, kept as `.check`: it divides each one-step error by the
# predicted spread, and asks whether the results look like independent draws from $\mathcal N(0, 1)$. If they are too
# large, too small or hold a pattern, the check fails and the fit warns. Inside `with quietly():` it only makes a note.

# %%
with quietly():
    print(autoregression.fit(y, p=2))

# %% [markdown]
# So two years are not the whole story. We will try more shortly.
#
# ## Do the pieces really add up?
#
# We claimed that small forecasts multiply to one density in 309 dimensions. In this course we test such claims
# by a second route, and here is one. Each $Y_t$ is a constant plus a weighted sum of past noise,
# so the whole history is one big Gaussian vector. We only need its mean and its covariance matrix.
#
# Suppose that the process has run for a long time before our record starts. Its mean $\mu$ no longer changes, so
# $\mu = c + a_1 \mu + a_2 \mu$. Subtract this from the model, and write $U_t = Y_t - \mu$. That leaves one equation for
# each year, $U_t - a_1 U_{t-1} - a_2 U_{t-2} = \varepsilon_t$. Stack them:
#
# $$\underbrace{\begin{pmatrix} 1 \\ -a_1 & 1 \\ -a_2 & -a_1 & 1 \\ & \ddots & \ddots & \ddots \end{pmatrix}}_{D}
# \begin{pmatrix} U_1 \\ U_2 \\ U_3 \\ \vdots \end{pmatrix}
# = \begin{pmatrix} \varepsilon_1 \\ \varepsilon_2 \\ \varepsilon_3 \\ \vdots \end{pmatrix}.$$
#
# So $U = D^{-1} \varepsilon$, whose covariance is $\Sigma = \sigma^2 D^{-1} (D^{-1})^\top$. The first rows pretend that
# nothing came before them. We therefore start 200 years early, and keep only the years that we observed. Their log
# density is that of a multivariate Gaussian:
#
# $$\log p(y_{1:T}) = -\tfrac12 (y - \mu)^\top \Sigma^{-1} (y - \mu) - \tfrac12 \log \det (2\pi\Sigma).$$

# %%
T, mu = len(y), c / (1 - a.sum())
D = np.eye(T + 200) - a[0] * np.eye(T + 200, k=-1) - a[1] * np.eye(T + 200, k=-2)
noise_weights = np.linalg.inv(D)[200:]
Sigma = sigma2 * noise_weights @ noise_weights.T
joint = -(np.linalg.slogdet(2 * np.pi * Sigma)[1] + (y - mu) @ np.linalg.solve(Sigma, y - mu)) / 2

# %% [markdown]
# On the other side stand our forecasts, and we must not
# forget the first two, whose windows are not yet full. With no past, $Y_1$ is $\mathcal N(\mu, \Sigma_{11})$. With one
# year of past, we condition a Gaussian pair whose correlation is $\rho$. Then $Y_2$ has mean $\mu + \rho\,(y_1 - \mu)$,
# and variance $(1 - \rho^2)\,\Sigma_{11}$.

# %% [markdown] tags=["slide"]
# ### 309 small forecasts make one big Gaussian

# %% tags=["more"]
spread, rho = np.sqrt(Sigma[0, 0]), Sigma[0, 1] / Sigma[0, 0]
first = log_bell(y[0], mu, spread)
second = log_bell(y[1], mu + rho * (y[0] - mu), spread * np.sqrt(1 - rho**2))
rest = log_bell(y[2:], c + a[0] * y[1:-1] + a[1] * y[:-2], np.sqrt(sigma2))

print(f"the forecasts, added: {first + second + rest.sum():.6f}")
print(f"one big Gaussian:     {joint:.6f}")

# %% [markdown]
# They agree to every digit shown. But the big Gaussian took of the order of $T^3$ operations, and the forecasts only
# $T$. Much of this course is about keeping that bargain for richer models.
#
# Often we have several sequences: many patients, many sentences, many runs of one experiment. If they are
# independent, their densities multiply.

# %% [markdown] tags=["slide"]
# ### Independent sequences add their log-likelihoods
#
# $$\log p\big(y^{(1)}, y^{(2)}, \dots\big) = \log p\big(y^{(1)}\big) + \log p\big(y^{(2)}\big) + \dots$$
#
# So pool their rows in one regression. Never glue them end to end.

# %% tags=["more"]
one, other = sunspots.loc[1700:1778], sunspots.loc[1900:1950]  # as if they were two stars
with quietly():
    print("pooled:", autoregression.fit(one, other, p=2).ar.round(2))
    print("glued: ", autoregression.fit([*one, *other], p=2).ar.round(2))

# %% [markdown]
# We cut the first piece at a peak on purpose. Gluing then invents a crash from a peak to a trough in one year, and two false
# rows are enough to bend the weights.
#
# ## How much of the past?
#
# If two years of memory beat one, why not twenty? A larger model contains the smaller one, so on the years that it
# was fitted to it can never score worse. That score tells us nothing about which to choose. We must test on years that
# the fit has not seen, and two rules keep the test fair.

# %% [markdown] tags=["slide"]
# ### A fair contest
#
# **Split in time.** Fit on the early years, and score on the **held-out** later ones. A random split would let the fit
# study the neighbours of every test year, and learn from the future.
#
# **Score every order on the same years.** AR(25) cannot forecast the first 25, so nobody is scored on them.

# %% [markdown]
# The second rule is easy to miss. A sum with fewer terms has fewer prices to pay, so a large order could win merely by
# sitting out more years. In the held-out years the parameters stay frozen, but each forecast still sees the true
# counts before it, as a real forecaster would.

# %% [markdown] tags=["slide"]
# ### Question: more memory
#
# **Predict.** We fit to the first 100 years, and raise $p$ from 0 to 25. What do the two scores do?
#
# - [ ] Both rise, since a larger model contains the smaller.
#   That protects only the years that were fitted.
# - [x] Training rises. Held-out rises, then falls.
#   The later weights fit accidents of the first century.
# - [ ] Both rise, then fall once the extra weights are useless.
#   A useless weight can be zero, so the training score never falls.

# %% [markdown] tags=["slide"]
# ### Order against held-out score
#
# Raise $p$, and follow the two dots. Then move the split from 100 to 250.

# %% tags=["more"]
explore.order()

# %% [markdown]
# The first two years of memory bring most of the gain. After that the training score goes on creeping up, while the
# held-out score reaches its best at 8 or 9, and then falls. With a century to learn from, AR(25) has the best training
# score, yet forecasts worse than AR(1). It has fitted the accidents of those years, which we call **overfitting**.
#
# Give it 250 years, and the gap between its two scores nearly halves, while AR(9) now stands clear of AR(2). How much
# memory you can afford depends on how much data you have. (Compare orders within one split only. A later split changes
# the test, too: the years that are left hold the tallest cycles.)
#
# Try a series of your own with `explore.order(series)`. Any list of numbers will do, or a column from
# `pandas.read_csv`. If its index holds dates, they set the order of the rows and show the gaps. To borrow one, use `data.el_nino()`.
#
# ## Where it breaks
#
# The chain rule also tells us how to *generate*. Draw a value from the forecast, append it to the past, and repeat: the model
# writes a history of its own. This is how a language model writes, and it is a merciless test.

# %%
nine = autoregression.fit(y, p=9)
futures = np.array([autoregression.continued(nine, y, steps=80, seed=seed) for seed in range(200)])

# %% [markdown] tags=["slide"]
# ### The model dreams of the future

# %% tags=["more"]
# Figure: futures drawn from AR(9)
alt = "Simulated futures cycle in step at first, then drift apart, and some go below zero. Their mean flattens out."
fig, ax = figure(alt)
ahead = np.arange(2009, 2089)
ax.axhspan(-70, 0, color=ORANGE, alpha=0.2, linewidth=0)
ax.plot(ahead, futures[:12].T, color=BLUE, alpha=0.3, linewidth=0.8)[0].set_label("twelve futures")
ax.plot(ahead, futures.mean(axis=0), **PREDICTION | {"linewidth": 2.5}, label="the mean of 200")
ax.plot(sunspots.loc[1950:], **TRUTH, label="the record")
ax.text(1952, -45, "fewer than no sunspots")
ax.set(xlabel="year", ylabel="sunspots", ylim=(-70, 230), xlim=(1950, 2088))
ax.legend(ncols=3, loc="upper right")
fig

# %% [markdown]
# Look at the thin lines, and then at the thick one.

# %% [markdown] tags=["slide"]
# ### Question: the mean flattens
#
# The mean of the futures loses its cycle. What does the model believe?
#
# - [ ] That the cycle will die away.
#   Each thin line is still swinging in 2088: fresh noise keeps it going.
# - [ ] Nothing, since 80 years is beyond its window of nine.
#   Each drawn value joins the window, so the model speaks of any year.
# - [x] That the Sun will go on cycling, at a phase that it cannot tell.
#   The futures fall out of step, and their peaks and troughs average out.

# %% [markdown]
# The flat mean is honest doubt. But some of the futures
# count fewer than no sunspots: a *linear* forecast with Gaussian noise knows of no floor.
#
# The window has deeper faults. It forgets everything older than $p$ steps, and each further step of memory costs
# another weight. It trusts each reading completely, although instruments are noisy. And it needs readings on a regular
# grid, which a hospital or a telescope will not give you.

# %% [markdown] tags=["slide"]
# ### One cure for the window's faults
#
# Replace the window by a **hidden state**: a few numbers that sum up the whole past, and are updated as each value arrives.
#
# A model that does so is **recurrent**. The course has three parts, for three kinds of state.

# %% [markdown] tags=["slide"]
# ## Where we are going

# %% tags=["more"]
course_map()

# %% [markdown]
# In **Part I** the state is *computed* from the past by a neural network, and we learn how to send a gradient back
# through time. In **Part II** the state is *random*, so we can only hold a belief about it. That brings noisy readings,
# gaps and honest error bars within reach. In **Part III** time is *continuous*, and the state follows a differential
# equation. By the end you will recover such an equation from noisy data alone.
#
# These subjects grew up in different fields, under different names. One idea runs through them all, and we will always
# draw it in the same two colours. A recursion $\color{#0072B2}\text{forwards}$ computes a value, as our sum of scores
# did today. A recursion $\color{#D55E00}\text{backwards}$ computes what the future says about the present. You will meet
# it as back-propagation, as the Kalman smoother, and as the adjoint equation. Learn it once, and the rest are variations.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - The chain rule turns a density over histories into one forecast a step. Unsupervised becomes supervised.
# - The log-likelihood adds over steps, and over independent sequences. It charges for misses and for vagueness.
# - For AR$(p)$, maximum likelihood is least squares on a window of the past.
# - Judge a model on later data, and compare models on the same points.
#
# **A recurrent model swaps the window for a state.**

# %% [markdown]
# Now open the [exercises](../exercises/01_sequences.ipynb). You have already solved the first. Then
# [lesson 02](02_flow_graphs.ipynb) builds the backward recursion, for models that least squares cannot fit.
#
# ## References
#
# - G. U. Yule (1927). On a method of investigating periodicities in disturbed series, with special reference to Wolfer's
#   sunspot numbers. *Philosophical Transactions of the Royal Society A* 226. Autoregression was invented for this very
#   series, with a pendulum pelted by peas as its picture.
# - C. E. Shannon (1948). A mathematical theory of communication. *Bell System Technical Journal* 27. Text, drawn one symbol at a time.
# - T. Gneiting and A. E. Raftery (2007). Strictly proper scoring rules, prediction, and estimation. *Journal of the
#   American Statistical Association* 102. Why the log score rewards honesty.
# - Data: NOAA National Geophysical Data Center. The "count" is the yearly mean of an index that weighs spots and groups of spots.
