"""Explorers for lesson 06."""

import numpy as np
from numpy.typing import ArrayLike

from course_lib import data
from course_lib.explore import Explorer, explorer, follow, panels, recording, slider
from course_lib.explore.series import own_or
from course_lib.models import arma
from course_lib.numerics.results import quietly
from course_lib.plots import BLUE, GREY, INK, MIST, OBSERVED, ORANGE, PREDICTION, TRUTH, band
from course_lib.plots.arma import unit_circle

LAGS = 25
FREQUENCIES = np.linspace(0, 0.5, 201)


@explorer
def roots() -> Explorer:
    """An ARMA(2, 2) model seen four ways, as its two pairs of roots move."""
    alt = "The roots of an ARMA model, one path, its autocorrelation and its spectrum."
    fig, (plane, path, memory, power) = panels(alt, 1.1, 1.5, 1, 1, size=(9.4, 2.7))
    unit_circle(plane)
    plane.set_title("roots: AR ×, MA ○")
    path.set(title="a path", xlabel="step", ylabel="standard deviations", xlim=(0, 100), ylim=(-3.6, 3.6))
    memory.set(title="autocorrelation", xlabel="lag", xlim=(-1, LAGS + 1), ylim=(-1.05, 1.05))
    memory.axhline(0, color=GREY, linewidth=0.8)
    power.set(title="spectrum", xlabel="cycles per step", xlim=(0, 0.5), ylim=(1e-5, 500), yscale="log")
    power.minorticks_off()
    follow(path, power)

    def draw(ar_size: float, ar_angle: float, ma_size: float, ma_angle: float) -> str:
        turn = np.array([2j, -2j]) * np.pi
        ar, ma = ar_size * np.exp(turn * ar_angle), ma_size * np.exp(turn * ma_angle)
        a, b = -np.poly(ar).real[1:], np.poly(ma).real[1:]
        std = arma.predict(arma.Model(a, b, 1.0), [np.nan]).std[0]
        model = arma.Model(a, b, 1 / std**2)
        plane.plot(ar.real, ar.imag, "x", color=BLUE, markersize=9, markeredgewidth=2.5)
        plane.plot(ma.real, ma.imag, "o", color=ORANGE, markersize=10, fillstyle="none", mew=2)
        path.plot(np.arange(1, 101), arma.simulate(model, 100), color=INK, linewidth=1.1)
        memory.vlines(range(LAGS + 1), 0, arma.autocorrelation(model, LAGS), color=BLUE, linewidth=2.5)
        power.plot(FREQUENCIES, arma.spectrum(model, FREQUENCIES).clip(1e-8), color=BLUE)
        return f"a = ({a[0]:z.2f}, {a[1]:z.2f}) and b = ({b[0]:z.2f}, {b[1]:z.2f}), scaled to variance 1."

    return Explorer(
        fig,
        draw,
        ar_size=slider("AR size", 0.8, 0.0, 0.99, 0.01),
        ar_angle=slider("AR angle, turns", 0.1, 0.0, 0.5, 0.01),
        ma_size=slider("MA size", 0.2, 0.0, 1.0, 0.01),
        ma_angle=slider("MA angle, turns", 0.3, 0.0, 0.5, 0.01),
    )


@explorer
def orders(series: ArrayLike | None = None) -> Explorer:
    """Refit ARMA(p, q) to the sunspots, or to your own series, whenever a slider moves."""
    _, x, labels = own_or(data.sunspots(), "sunspots", series)
    with quietly():
        plain = arma.fit(x, p=0, q=0)
    mean, variance, lags = plain.model.mean, plain.model.sigma2, min(LAGS, len(x) - 1)
    recent, ahead, reach = x[-50:], np.arange(1, 31), 2.2 * np.sqrt(variance)
    low, high = np.nanmin([*recent, mean - 1.3 * reach]), np.nanmax([*recent, mean + 1.3 * reach])
    periodogram = np.abs(np.fft.rfft(np.nan_to_num(x - mean))[1:]) ** 2 / plain.n / variance

    alt = "The fit's forecast, its spectrum over that of the data, and its residuals' autocorrelation."
    fig, (future, power, left) = panels(alt, 1.4, 1.1, 1, size=(9.4, 3.1))
    future.plot(np.arange(1 - len(recent), 1), recent, **TRUTH)
    future.set(title="forecast, with 95% band", xlabel="steps from the end", xlim=(-len(recent), 30))
    future.set(ylabel=labels["ylabel"], ylim=(low, high + 0.05 * (high - low)))
    power.semilogy(np.fft.rfftfreq(len(x))[1:], periodogram, **OBSERVED | {"markersize": 2})
    power.set(title="spectrum / variance", xlabel="cycles per step", xlim=(0, 0.5))
    power.set_ylim(max(1e-9, np.median(periodogram) / 100), 3 * periodogram.max())
    power.minorticks_off()
    left.axhspan(-2 / np.sqrt(plain.n), 2 / np.sqrt(plain.n), color=MIST)
    left.set(title="residual autocorrelation", xlabel="lag", xlim=(0, lags + 1), ylim=(-0.55, 0.85))
    follow(future, power, left)
    tried = {}

    def draw(p: int, q: int) -> str:
        with quietly():  # the right-hand panel shows what a wrong order leaves behind
            fit = arma.fit(x, p=p, q=q, progress=False)
        centre, std = arma.forecast(fit.model, x, len(ahead))
        band(future, ahead, centre, 1.96 / 2 * std)
        power.plot(FREQUENCIES, (arma.spectrum(fit.model, FREQUENCIES) / variance).clip(1e-12), **PREDICTION)
        leftover = arma.sample_autocorrelation(arma.residuals(fit.model, x), lags)
        left.vlines(range(1, lags + 1), 0, leftover[1:], color=BLUE, linewidth=3)
        tried[p, q] = fit.aic
        best = min(tried, key=tried.__getitem__)
        record = "" if recording() else f" The lowest AIC that you have met is {tried[best]:.1f}, at {best}."
        doubt = "" if fit.converged else " (not converged)"
        return f"ARMA({p}, {q}): log-likelihood {fit.loglik:.1f}{doubt}, AIC {fit.aic:.1f}.{record}"

    p, q = slider("AR order p", 1, 0, 4, slow=True), slider("MA order q", 0, 0, 3, slow=True)
    return Explorer(fig, draw, p=p, q=q)
