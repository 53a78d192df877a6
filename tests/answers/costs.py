import numpy as np
import pandas as pd
import sympy as sp

from course_lib.models import portfolio
from course_lib.numerics import tape
from tests.answers import right, wrong

name = "poisson_slope"
right(name)(lambda y_hat, y: (1 - y * sp.exp(-y_hat)) * sp.exp(y_hat))
wrong(name, "sign")(lambda y_hat, y: y - sp.exp(y_hat))
wrong(name, "stopped at the rate")(lambda y_hat, y: 1 - y / sp.exp(y_hat))
wrong(name, "wrong slope")(lambda y_hat, y: y_hat - y)


def student(z, s, nu):
    return -(1 + 1 / nu) * z / (s + s * z**2 / nu), nu * (1 - z**2) / (nu + z**2)


name = "student_slopes"
right(name)(student)
wrong(name, "slope for the centre wrong")(lambda z, s, nu: (-z / s, 1 - z**2))
wrong(name, "normaliser dropped")(lambda *at: (student(*at)[0], student(*at)[1] - 1))
wrong(name, "slope in s")(lambda z, s, nu: (student(z, s, nu)[0], student(z, s, nu)[1] / s))


def taped_sharpe(w, y, kappa, before=lambda w: w, spread=lambda v: v, first=0):
    def cost(w):
        r = (w * y - kappa * abs(w - tape.concatenate([first * w[:1], before(w)[:-1]]))).sum(1)
        return -r.mean() / spread(((r - r.mean()) ** 2).mean()) ** 0.5

    return tape.value_and_gradient(cost, w)


name = "sharpe_of_weights"
right(name)(taped_sharpe)
wrong(name, "ratio wrong")(lambda *case: taped_sharpe(*case, spread=lambda v: v * 5 / 4))
wrong(name, "slope of the ratio wrong")(lambda *case: taped_sharpe(*case, spread=tape.value))
wrong(name, "trades wrong")(lambda *case: taped_sharpe(*case, first=1))
wrong(name, "second child missed")(lambda *case: taped_sharpe(*case, before=tape.value))


def taped_sortino(r, target, risk=lambda v: v):
    bad = r < target
    return tape.value_and_gradient(
        lambda r: (r.mean() - target) / risk((bad * (r - target) ** 2).mean()) ** 0.5, r
    )


name = "sortino"
right(name)(taped_sortino)
wrong(name, "ratio wrong")(lambda r, target: taped_sortino(r, target, lambda v: v / np.mean(r < target)))
wrong(name, "slope on losses wrong")(lambda r, target: taped_sortino(r, target, tape.value))
wrong(name, "slope on gains wrong")(lambda r, target: (taped_sortino(r, target)[0], portfolio.sharpe(r)[1]))
wrong(name, "target ignored")(lambda r, target: taped_sortino(r, 0))


def rolling(y, window, lag=1, ddof=0, least=None, trusting=False):
    recent = pd.DataFrame(y).shift(lag).rolling(window, min_periods=least)
    ratio = (recent.mean() / recent.std(ddof=ddof)).replace([np.inf, -np.inf], 0).fillna(0)
    return ratio if trusting else ratio.where(recent.max() > recent.min(), 0)


name = "momentum_input"
right(name)(rolling)
# Only before version 3 does pandas give a window of equal numbers a spread of exactly 0.
trusting = right(name) if pd.__version__.startswith("2.") else wrong(name, "no variance")
trusting(lambda y, window: rolling(y, window, trusting=True))
wrong(name, "looks ahead")(lambda y, window: rolling(y, window, lag=0))
wrong(name, "looks ahead")(lambda y, window: rolling(y - y.mean(), window))
wrong(name, "starts too early")(lambda y, window: rolling(y, window, least=2))
wrong(name, "constant factor")(lambda y, window: rolling(y, window, ddof=1))
wrong(name, "no variance")(lambda y, window: rolling(y, window) * y.std(0) / y.std(0))


def pinball(y_hat, y, level):
    miss = y - y_hat
    return np.maximum(level * miss, (level - 1) * miss).sum(), (miss < 0) - level


name = "quantile_cost"
right(name)(pinball)
wrong(name, "wrong sign")(lambda y_hat, y, level: (pinball(y_hat, y, level)[0], level - (y < y_hat)))
wrong(name, "wrong quantile")(lambda y_hat, y, level: pinball(y_hat, y, 1 - level))
wrong(name, "cost and slope disagree")(lambda *case: (pinball(*case)[0] / 20, pinball(*case)[1]))


@right("poisson_slope")
def from_the_whole_density(y_hat, y):
    rate = sp.exp(y_hat)
    return sp.diff(-sp.log(rate**y * sp.exp(-rate) / sp.factorial(y)), y_hat)
