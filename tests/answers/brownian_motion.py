import numpy as np
import sympy as sp

from tests.answers import right, wrong


@right("reciprocal_sde")
def by_the_formula(y, mu, sigma):
    x = sp.Symbol("x")
    g = 1 / x
    return [
        e.subs(x, 1 / y)
        for e in (mu * x * g.diff(x) + (sigma * x) ** 2 * g.diff(x, 2) / 2, sigma * x * g.diff(x))
    ]


wrong("reciprocal_sde", "ordinary chain rule")(lambda y, mu, sigma: (-mu * y, -sigma * y))
wrong("reciprocal_sde", "factor of 2 in one term")(lambda y, mu, sigma: ((sigma**2 / 2 - mu) * y, -sigma * y))
wrong("reciprocal_sde", "wrong sign")(lambda y, mu, sigma: ((sigma**2 - mu) * y, sigma * y))
wrong("reciprocal_sde", "wrong without noise")(lambda y, mu, sigma: ((sigma**2 + mu) * y, -sigma * y))

right("ito_drift")(lambda f, L, x: f + (L**2).diff(x) / 4)
wrong("ito_drift", "no correction")(lambda f, L, x: f)
wrong("ito_drift", "wrong direction")(lambda f, L, x: f - L * L.diff(x) / 2)
wrong("ito_drift", "wrong correction")(lambda f, L, x: f + L.diff(x) / 2)
wrong("ito_drift", "changes a constant L")(lambda f, L, x: f + L**2 / 2)


def stepper(scale=np.sqrt, even=False, late=0):
    def paths(f, L, x0, t, eps):
        rows = [x0 + 0 * eps[0]]
        for k, draw in enumerate(eps):
            dt, x = t[1] - t[0] if even else t[k + 1] - t[k], rows[-1]
            rows.append(x + L(t[k + late], x) * draw * scale(dt) + dt * f(t[k + late], x))
        return rows

    return paths


right("euler_maruyama_paths")(stepper())
wrong("euler_maruyama_paths", "noise scaled wrongly")(stepper(scale=lambda dt: dt))
wrong("euler_maruyama_paths", "wrong without noise")(stepper(even=True))
wrong("euler_maruyama_paths", "not the left end")(stepper(late=1))


@wrong("euler_maruyama_paths", "integer array")
def paths_of_the_type_of_x0(f, L, x0, t, eps):
    x = np.full((len(t), eps.shape[1]), x0)
    x[:] = stepper()(f, L, x0, t, eps)
    return x


def refiner(std, share=0.5):
    def refine(t, beta, eps):
        points = [(t[0], beta[0])]
        for k, dt in enumerate(np.diff(t)):
            points += [(t[k] + dt / 2, beta[k] + share * (beta[k + 1] - beta[k]) - std(dt) * eps[k])]
            points += [(t[k + 1], beta[k + 1])]
        return np.array(points).T

    return refine


right("refine_brownian")(refiner(lambda dt: dt**0.5 / 2))
wrong("refine_brownian", "far end ignored")(refiner(lambda dt: (dt / 2) ** 0.5))
wrong("refine_brownian", "wrong spread")(refiner(lambda dt: dt / 4))
wrong("refine_brownian", "wrong mean")(refiner(lambda dt: (dt / 2) ** 0.5, share=0))


def toucher(variance=lambda sigma, dt: sigma**2 * dt, combine=lambda p: 1 - np.prod(1 - p), guarded=True):
    def chance(t, x, sigma, barrier):
        if guarded and max(x) >= barrier:
            return 1
        a, c = x[:-1], x[1:]
        return combine(
            np.exp(((c - a) ** 2 - (2 * barrier - c - a) ** 2) / (2 * variance(sigma, np.diff(t))))
        )

    return chance


right("touch_probability")(toucher())
wrong("touch_probability", "wrong for one interval")(lambda t, x, sigma, barrier: float(max(x) >= barrier))
wrong("touch_probability", "wrong scale")(toucher(variance=lambda sigma, dt: sigma * dt))
wrong("touch_probability", "intervals combined wrongly")(toucher(combine=np.sum))
wrong("touch_probability", "sample above the barrier")(toucher(guarded=False))
