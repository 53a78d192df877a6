# %% [markdown]
# # Tomorrow's wind in Seattle
#
# A model answer to "A forecasting contest that could be lost". Run it in its own folder.
#
# `seattle_wind.csv` holds the daily mean wind speed in m/s, 2012 to 2015. It is NOAA's, through the vega_datasets package,
# and in the public domain. One column was selected and the dates rewritten; no value was changed.
#
# ## The split
#
# We fit on three years, and score the fourth once. Every choice below sees only `past`.

# %%
import numpy as np
import pandas as pd
from course_lib.models import arma, compare, kalman, rnn
from course_lib.numerics.results import quietly
from course_lib.plots import GREY, band, figure
from course_lib.plots.fits import check_fit

wind = pd.read_csv("seattle_wind.csv", index_col="date", parse_dates=True)["wind"]
past = wind[:"2014"]
split = len(past)

# %% [markdown]
# ## Orders and sizes
#
# BIC chooses ARMA's order, and the number of hidden states. A state-space model has no intercept, so it gets the wind less
# its past mean. `kalman.fit` starts with EM, and finishes by a quicker climb.


# %%
def guess(n, seed):
    A, B = np.random.default_rng(seed).normal(size=(2, n, n))
    return kalman.Model(0.7 * A / np.linalg.norm(A, 2), B[0], Q=1, R=1, m0=np.zeros(n), P0=1)


with quietly():  # most of the candidates are wrong, and would say so
    orders = {(p, q): arma.fit(past, p=p, q=q) for p in range(4) for q in range(3)}
    starts = {(n, seed): guess(n, seed) for n in (1, 2, 3) for seed in range(3)}
    states = {
        key: kalman.fit(start, past - past.mean(), learn=("A", "B", "Q", "R"))
        for key, start in starts.items()
    }
linear, hidden = (min(fits.values(), key=lambda fit: fit.bic) for fits in (orders, states))
print(linear, hidden, pd.Series({key: fit.bic for key, fit in states.items()}).unstack().round(1), sep="\n\n")

# %% [markdown]
# BIC picks ARMA(1, 0). AIC, which charges less for a parameter, would pick ARMA(3, 2), whose extra roots lie by the unit
# circle and nearly cancel. The three starts with three states end on different summits.
#
# The RNN reads the day before. Its size is chosen by fitting two years and scoring the third, and a tie to two
# decimals goes to the smaller. Then it is fitted to all three, from five seeds.


# %%
def validation_score(n_hidden):
    early = past[:"2013"]
    fit = rnn.fit(early.shift(1), early, n_hidden)
    return fit.log_densities(past.shift(1), past)[len(early) :].mean()


sizes = pd.Series({n_hidden: validation_score(n_hidden) for n_hidden in (2, 4, 8)})
networks = [rnn.fit(past.shift(1), past, sizes.round(2).idxmax(), seed=seed) for seed in range(5)]
print(sizes.round(3), networks[0], sep="\n\n")

# %% [markdown]
# ## No forecast sees its future
#
# We add a gale to every day from one in the test year. The forecasts up to and including that day must not move, and the next one must.


# %%
def predictions(x):
    centred = kalman.predict(hidden.model, x - past.mean())
    made = {
        "ARMA": arma.predict(linear.model, x),
        "state space": centred._replace(mean=centred.mean + past.mean()),
    }
    return made | {f"RNN, seed {seed}": net.predict(x.shift(1)) for seed, net in enumerate(networks)}


day = split + 100
honest, tampered = predictions(wind), predictions(wind + 20 * (np.arange(len(wind)) >= day))
for name in honest:
    moved = (np.array(honest[name]) != np.array(tampered[name])).any(axis=0)
    assert moved.argmax() == day + 1, name

# %% [markdown]
# ## The test year
#
# Gains are over ARMA, in nats a day, on the same 365 days. "No memory" forecasts the past's mean and spread.

# %%
table = compare.table(wind, honest | {"no memory": (past.mean(), past.std())}, split)
print(table.round(3).to_string())
scores = {name: prediction.log_densities(wind)[split:] for name, prediction in honest.items()}
over_state_space = [
    compare.difference(scores[f"RNN, seed {seed}"], scores["state space"]) for seed in range(5)
]
print("RNN less state space:", over_state_space)

# %% [markdown]
# ## Residuals and coverage

# %%
check_fit(linear)

# %%
check_fit(networks[0])


# %%
def misses(prediction):
    z = pd.Series(prediction.residuals(wind)[split:])
    return {"below the band": (z < -1.96).sum(), "above the band": (z > 1.96).sum(), "skew": z.skew()}


tails = pd.DataFrame({name: misses(prediction) for name, prediction in honest.items()}).T
print(tails.round(2))

fig, ax = figure("The wind of 2015, and the RNN's band, which is narrower in summer.")
mean, std = honest["RNN, seed 0"]
band(ax, wind.index[split:], mean[split:], std[split:], "RNN")
ax.plot(wind.iloc[split:], ".", color=GREY)
ax.set(ylabel="wind, m/s")
fig


# %% [markdown]
# ## Conclusion
#
# - Yesterday helps: every model beats "no memory", ARMA by 0.09 nats a day.
# - This year cannot tell ARMA from the state-space model. They differ by less than one standard error.
# - The RNN beats ARMA from four seeds of five, by 0.03 to 0.06 nats a day and over two standard errors. The fifth leads too, but within two errors. They share one
#   test year, so they are not four confirmations. Its band narrows in summer, which the others' cannot do, and that may be the whole of its gain.
# - Each of the three 95% bands holds 95 to 98% of the days, and Ljung-Box finds no pattern left. But the misses are mostly above the band. Wind is
#   skewed, and a Gaussian understates the chance of a gale.
#
# None of this speaks of another city, or of forecasts beyond a day.
