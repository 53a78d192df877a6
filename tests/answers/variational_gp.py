import numpy as np
import sympy as sp

from tests.answers import right, wrong

right("cubic_price")(lambda a, G, P, D: P * ((G - 3 * a * P) ** 2 + 6 * a**2 * P**2) / D / 2)
wrong("cubic_price", "wrong moments")(lambda a, G, P, D: P * (G - a * P) ** 2 / (2 * D))
wrong("cubic_price", "sign of the gap")(
    lambda a, G, P, D: P * ((G + 3 * a * P) ** 2 + 6 * a**2 * P**2) / D / 2
)
wrong("cubic_price", "factor of 2")(lambda a, G, P, D: P * ((G - 3 * a * P) ** 2 + 6 * a**2 * P**2) / D)

right("closest_variance")(lambda a, D: sp.sqrt(D / (6 * a * (sp.sqrt(6) - 1))))
wrong("closest_variance", "variance held fixed")(lambda a, D: sp.sqrt(D / (6 * a)))
wrong("closest_variance", "squared")(lambda a, D: (1 + sp.sqrt(6)) * D / (30 * a))
wrong("closest_variance", "not a variance")(lambda a, D: sp.sqrt((1 - sp.sqrt(6)) * D / (30 * a)))


def multipliers(turn=np.transpose, totals=True, twice=True):
    def answer(G, dt, own_m, own_P):
        lam, Psi = [own_m[-1]], [own_P[-1]]
        for k in range(len(G) - 1, -1, -1):
            back = turn(np.eye(G.shape[1]) - dt * G[k])
            vector, matrix = (lam[0], Psi[0]) if totals else (own_m[k + 1], own_P[k + 1])
            lam.insert(0, own_m[k] + back @ vector)
            Psi.insert(0, own_P[k] + (back @ matrix @ back.T if twice else back @ matrix))
        return lam, Psi

    return answer


right("moment_multipliers")(multipliers())
wrong("moment_multipliers", "missing transpose")(multipliers(turn=np.asarray))
wrong("moment_multipliers", "wrong through time")(multipliers(totals=False))
wrong("moment_multipliers", "wrong for one step")(multipliers(twice=False))


def jumps(spread=0.5, half=0.5, sign=1):
    def answer(m, P, b, y):
        outer = b[:, None] * b
        rate = np.exp(m @ b) * np.exp(spread * (outer * P).sum())
        return sign * (rate * b - y * b), sign * half * rate * outer

    return answer


right("count_jumps")(jumps())
wrong("count_jumps", "rate taken at the mean")(jumps(spread=0))
wrong("count_jumps", "wrong jump of λ")(jumps(spread=1))
wrong("count_jumps", "factor of 2")(jumps(half=1))
wrong("count_jumps", "wrong sign")(jumps(sign=-1))


@right("best_well")
def by_moments(m, P, G, u):
    moments = [np.ones_like(m), m]
    for n in range(2, 7):
        moments.append(m * moments[-1] + (n - 1) * P * moments[-2])
    gram = [[moments[i + j].sum() for j in (1, 3)] for i in (1, 3)]
    return np.linalg.solve(gram, [u @ moments[i] - G @ moments[i + 1] for i in (1, 3)])


wrong("best_well", "means only")(lambda m, P, G, u: by_moments(m, 0 * P, G, u))
wrong("best_well", "wrong average")(lambda m, P, G, u: by_moments(m, P * P, G, u))
wrong("best_well", "wrong target")(lambda m, P, G, u: by_moments(m, P, -G, u))
