import math

import numpy as np
import sympy as sp
from scipy.stats import norm

from course_lib.models import autoregression
from tests.answers import right, wrong


def bell(y, m, sigma):
    return math.exp(-0.5 * ((y - m) / sigma) ** 2) / (sigma * math.sqrt(math.tau))


right("forecast_score")(norm.logpdf)
wrong("forecast_score", "not finite")(lambda y, m, sigma: np.log(bell(y, m, sigma)))
wrong("forecast_score", "no logarithm")(bell)
wrong("forecast_score", "sign flipped")(lambda y, m, sigma: -math.log(bell(y, m, sigma)))
wrong("forecast_score", "constant factor")(lambda y, m, sigma: math.log(bell(y, m, sigma**2)))
wrong("forecast_score", "wrong price of missing")(lambda y, m, sigma: -abs(y - m) / sigma)
wrong("forecast_score", "vagueness is free")(lambda y, m, sigma: -(((y - m) / sigma) ** 2) / 2)
wrong("forecast_score", "wrong area")(lambda y, m, sigma: -(((y - m) / sigma) ** 2) / 2 - math.log(sigma))

right("two_years_ahead")(lambda c, a, s, y: [c * (1 + a) + a**2 * y, s * (1 - a**4) / (1 - a**2)])
wrong("two_years_ahead", "wrong mean")(lambda c, a, s, y: (c + a**2 * y, s * (1 + a**2)))
wrong("two_years_ahead", "first noise forgotten")(lambda c, a, s, y: (c + a * c + a**2 * y, s))
wrong("two_years_ahead", "wrong variance")(lambda c, a, s, y: (c + a * c + a**2 * y, s * (1 + a)))


@right("best_growth_rate")
def solved_by_sympy(y1, y2, y3):
    a = sp.Symbol("a")
    return sp.solve(((y2 - a * y1) ** 2 / y1 + (y3 - a * y2) ** 2 / y2).diff(a), a)[0]


wrong("best_growth_rate", "equal variances")(lambda y1, y2, y3: (y1 * y2 + y2 * y3) / (y1**2 + y2**2))
wrong("best_growth_rate", "spread for variance")(lambda y1, y2, y3: (y2 / y1 + y3 / y2) / 2)
wrong("best_growth_rate", "not a maximum")(lambda y1, y2, y3: sp.sqrt(y3 / y1))


def factors(start, table, diaries):
    return [table[days[t - 1], day] if t else start[day] for days in diaries for t, day in enumerate(days)]


def logs(*arguments):
    return sum(map(math.log, factors(*arguments)))


right("weather_loglik")(logs)
wrong("weather_loglik", "first day")(lambda start, table, diaries: logs(np.ones(3), table, diaries))
wrong("weather_loglik", "table transposed")(lambda start, table, diaries: logs(start, table.T, diaries))
wrong("weather_loglik", "wrong step")(lambda start, table, diaries: np.log(start[np.hstack(diaries)]).sum())
wrong("weather_loglik", "diaries not independent")(lambda s, table, days: logs(s, table, [np.hstack(days)]))
wrong("weather_loglik", "underflow")(lambda *arguments: np.log(np.prod(factors(*arguments))))


def walker(known, order=-1):
    def walk(y, p, first):
        models = {t: autoregression.fit(y[known(t, first)], p=p) for t in range(first, len(y))}
        return [c + a @ y[t - p : t][::order] for t, (c, a, _) in models.items()]

    return walk


right("walk_forward")(walker(lambda t, first: slice(t)))
wrong("walk_forward", "sees the future")(walker(lambda t, first: slice(t + 1)))
wrong("walk_forward", "not refitted")(walker(lambda t, first: slice(first)))
wrong("walk_forward", "wrong fit")(walker(lambda t, first: slice(t - 1)))
wrong("walk_forward", "wrong for several lags")(walker(lambda t, first: slice(t), order=1))


@wrong("walk_forward", "no intercept")
def through_the_origin(y, p, first):
    inputs, targets = autoregression.lagged(y, p)
    return [inputs[n] @ np.linalg.lstsq(inputs[:n], targets[:n])[0] for n in range(first - p, len(inputs))]
