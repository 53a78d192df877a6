"""Markets for lesson 05: one simulated, whose best strategy is known, and one real."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from course_lib.data import exchange_rates
from course_lib.numerics.validate import Array, Seed, as_count, as_positive, as_rng

PERSISTENCE = 0.95  # of the signal from one day to the next
DAILY_SPREAD = 0.01  # the standard deviation of a forecast's error


class Market(NamedTuple):
    y: Array  # (T, 1) daily returns: signal plus noise
    signal: Array  # (T, 1) their hidden mean
    forecast: Array  # (T, 1) its expectation given the earlier returns, by the Kalman filter


def simulate(days: int, best: float, seed: Seed = 0) -> Market:
    """One asset whose mean return is a hidden AR(1) series.

    The signal is so strong that weights in proportion to `forecast` have the yearly Sharpe ratio `best`.
    """
    days = as_count("days", days)
    best = as_positive("best", best, or_zero=True)
    if best > 8:
        raise ValueError(f"best must be at most 8, got {best:g}.")
    # In units of the forecast's error, a forecast of variance q earns SR² = q / (1 + 2q) a day.
    A = PERSISTENCE
    q = best**2 / (252 - 2 * best**2)
    gain = (q * (1 - A * A)) ** 0.5 / A  # the filter's, once it has settled
    variance = q + gain  # of the signal
    R = 1 - gain
    Q = variance * (1 - A * A)

    rng = as_rng(seed)
    s = variance**0.5 * rng.normal()
    m, P = 0.0, variance
    rows = []
    for noise, shock in rng.normal(size=(days, 2)).tolist():
        y = s + R**0.5 * noise
        K = P / (P + R)
        rows.append((y, s, m))
        s = A * s + Q**0.5 * shock
        m = A * (m + K * (y - m))
        P = A * A * (1 - K) * P + Q
    return Market(*np.hsplit(DAILY_SPREAD * np.array(rows), 3))


def currency_returns() -> pd.DataFrame:
    """The daily return, in euros and without interest, on each of six currencies; dated by its end."""
    rates = exchange_rates()  # the price of a euro, so a currency gains when its rate falls
    return (rates.shift() / rates - 1).iloc[1:]
