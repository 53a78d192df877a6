"""ARMA and autoregression."""

import warnings
from functools import partial

import numpy as np

from benchmarks.harness import Race
from course_lib import data
from course_lib.models import arma, autoregression
from course_lib.numerics.results import FitWarning

warnings.simplefilter("ignore", FitWarning)  # some of these orders are too low
AR, MA = np.array([0.5, -0.3]), np.array([0.4])
MODEL = arma.Model(AR, MA, 1.0)


def statsforecast_loglik(x):
    from statsforecast.arima import arima_like, make_arima

    parts = make_arima(AR, MA, np.zeros(0))
    names = ("phi", "theta", "delta", "a", "P", "Pn")
    squares, log_det, n, _ = arima_like(x, *(parts[name] for name in names), 0, False)
    return -(n * np.log(2 * np.pi) + log_det + squares) / 2


def statsforecast_fit(x, p, q, method):
    from statsforecast.arima import arima

    with warnings.catch_warnings(action="ignore"):
        return arima(x, order=(p, 0, q), method=method)["loglik"]


def statsmodels_fit(x, p, q):
    from statsmodels.tsa.arima.model import ARIMA

    with warnings.catch_warnings(action="ignore"):
        return ARIMA(x, order=(p, 0, q)).fit().llf


def fit_race(workload, x, p, q, target=None):
    peers = {
        "statsforecast ML": partial(statsforecast_fit, x, p, q, "ML"),
        "statsforecast CSS-ML": partial(statsforecast_fit, x, p, q, "CSS-ML"),
        "statsmodels": partial(statsmodels_fit, x, p, q),
    }
    return Race(
        f"ARMA({p},{q}) fit, {workload}, likelihood no lower",
        lambda: arma.fit(x, p=p, q=q).loglik,
        peers,
        target,
        agree=lambda ours, theirs: ours >= theirs - 1e-4,
    )


def races():
    from statsmodels.tsa.ar_model import AutoReg
    from statsmodels.tsa.innovations.arma_innovations import arma_loglike

    short, long = arma.simulate(MODEL, 1000), arma.simulate(MODEL, 100_000)
    ours = partial(arma.loglik, MODEL, short)
    yield Race(
        "ARMA(2,1) likelihood, T=1,000", ours, {"statsmodels": partial(arma_loglike, short, AR, MA)}, 5
    )
    bare = {"statsforecast": partial(statsforecast_loglik, short)}
    yield Race("the same, against a C++ kernel that checks no input", ours, bare)
    peers = {
        "statsmodels": partial(arma_loglike, long, AR, MA),
        "statsforecast": partial(statsforecast_loglik, long),
    }
    yield Race("ARMA(2,1) likelihood, T=100,000", partial(arma.loglik, MODEL, long), peers, 3)
    yield fit_race("T=1,000", short, 2, 1, target=5)
    cancelling = arma.simulate(arma.Model([0.5, 0.1], [-0.45], 1.0), 1000)
    yield fit_race("nearly cancelling roots, T=1,000", cancelling, 2, 1)
    sunspots = data.sunspots().to_numpy()
    yield fit_race("sunspots", sunspots, 2, 1)
    yield fit_race("sunspots", sunspots, 2, 2)
    yield fit_race("sunspots", sunspots, 3, 3)
    yield Race(
        "AR(9) by least squares, sunspots",
        lambda: autoregression.fit(sunspots, p=9).ar,
        {"statsmodels": lambda: AutoReg(sunspots, 9).fit().params[1:]},
    )


def calls():
    model = arma.Model([0.9, -0.4, 0.2], [-0.3, 0.5], 2.0, 10.0)
    for T in (300, 100_000, 1_000_000):
        x = arma.simulate(model, T, seed=1)
        gappy = np.where(np.random.default_rng(0).random(T) < 0.1, np.nan, x)
        yield f"arma.simulate, T={T:,}", partial(arma.simulate, model, T)
        yield f"arma.loglik (3,2), T={T:,}", partial(arma.loglik, model, x)
        yield f"arma.loglik (3,2), 10% missing, T={T:,}", partial(arma.loglik, model, gappy)
        yield f"arma.fit (1,1), T={T:,}", partial(arma.fit, x, p=1, q=1)
        if T == 1_000_000:
            break
        yield f"arma.fit (3,2), T={T:,}", partial(arma.fit, x, p=3, q=2)
        yield f"arma.predict, T={T:,}", partial(arma.predict, model, x)
        yield f"arma.residuals, T={T:,}", partial(arma.residuals, model, x)
        yield f"arma.forecast, {T:,} steps", partial(arma.forecast, model, x, T)
        yield f"arma.autocorrelation, {T:,} lags", partial(arma.autocorrelation, model, T)
        yield f"arma.sample_autocorrelation, 40 lags, T={T:,}", partial(arma.sample_autocorrelation, x, 40)
        yield f"arma.spectrum, {T:,} frequencies", partial(arma.spectrum, model, np.linspace(0, 0.5, T))
        fitted = autoregression.fit(x, p=12)
        yield f"autoregression.lagged, p=12, T={T:,}", partial(autoregression.lagged, x, 12)
        yield f"autoregression.fit, p=12, T={T:,}", partial(autoregression.fit, x, p=12)
        yield f"autoregression.predict, T={T:,}", partial(autoregression.predict, fitted, x)
        yield f"autoregression.log_densities, T={T:,}", partial(autoregression.log_densities, fitted, x)
        yield f"autoregression.held_out, p=12, T={T:,}", partial(autoregression.held_out, x, 12, T // 2)
        yield f"autoregression.continued, {T:,} steps", partial(autoregression.continued, fitted, x, T)
    yield "arma.roots", partial(arma.roots, model)
