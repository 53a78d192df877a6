import numpy as np
from scipy.integrate import solve_ivp
from scipy.stats import norm

from course_lib.models import ode
from tests.answers import right, wrong


def in_exponents(crowds=1, sates=1, counts=0):
    def answer(z, theta):
        full = sates * np.logaddexp(0, z[0] - theta[3])
        hares = (
            np.exp(theta[0]) - crowds * np.exp(theta[0] + z[0] - theta[1]) - np.exp(theta[2] + z[1] - full)
        )
        return np.exp(counts * z) * [hares, np.exp(theta[4] + z[0] - full) - np.exp(theta[5])]

    return answer


right("pelt_field")(in_exponents())
wrong("pelt_field", "not in logarithms")(in_exponents(counts=1))
wrong("pelt_field", "crowding wrong")(in_exponents(crowds=0))
wrong("pelt_field", "appetite wrong")(in_exponents(sates=0))


def by_jacobians(order="ijk,ik->jk", bend=1, raw=0, crowded_birth=1):
    def answer(z, theta, lam):
        U, V, birth, room, catch, plenty, gain, death = np.exp(np.vstack([z, theta]))
        share = plenty / (plenty + U)
        slope = -bend * U * plenty / (plenty + U) ** 2
        crowd = birth * U / room
        o = 0 * U
        J = [[-crowd - catch * V * slope, -catch * V * share], [gain * U * (share + slope), o]]
        to_theta = [
            [birth - crowded_birth * crowd, crowd, -catch * V * share, catch * V * slope, o, o],
            [o, o, o, -gain * U * slope, gain * U * share, -death],
        ]
        return np.einsum(order, J, lam), np.einsum("ijk,ik->jk", to_theta, lam) / np.exp(raw * theta)

    return answer


right("pelt_pullback")(by_jacobians())
wrong("pelt_pullback", "plain law wrong")(by_jacobians(order="jik,ik->jk"))
wrong("pelt_pullback", "not in logarithms")(by_jacobians(raw=1))
wrong("pelt_pullback", "crowding wrong")(by_jacobians(crowded_birth=0))
wrong("pelt_pullback", "appetite wrong")(by_jacobians(bend=0))


@right("across_gap")
def by_quadrature(pullback, z_at, theta, lam, early, late, dt):
    def rate(t, flat):
        return -pullback(z_at(t), theta, flat.reshape(lam.shape))[0].ravel()

    lam_at = solve_ivp(
        rate, [late, early], lam.ravel(), "DOP853", dense_output=True, rtol=1e-9, atol=1e-9
    ).sol
    nodes, weights = np.polynomial.legendre.leggauss(8)
    times = early + (late - early) * (nodes + 1) / 2
    terms = [w * pullback(z_at(t), theta, lam_at(t).reshape(lam.shape))[1] for t, w in zip(times, weights)]
    return lam_at(early).reshape(lam.shape), sum(terms) * (late - early) / 2


def stacked(method="rk4", signs=(-1, -1), when=lambda t, late: t):
    def answer(pullback, z_at, theta, lam, early, late, dt):
        def rate(t, both):
            pulled = pullback(z_at(when(t, late)), theta, both[: len(lam)])
            return np.vstack([sign * part for sign, part in zip(signs, pulled)])

        end = ode.solve(rate, np.vstack([lam, 0 * theta]), [late, early], method, dt=dt)[1]
        return np.split(end, [len(lam)])

    return answer


wrong("across_gap", "low order")(stacked(method="euler"))
wrong("across_gap", "wrong adjoint")(stacked(signs=(1, -1)))
wrong("across_gap", "wrong sign")(stacked(signs=(-1, 1)))
wrong("across_gap", "wrong adjoint")(stacked(when=lambda t, late: late))


@wrong("across_gap", "wrong share")
def by_one_rectangle(pullback, z_at, theta, lam, early, late, dt):
    lam_early, _ = stacked()(pullback, z_at, theta, lam, early, late, dt)
    return lam_early, (late - early) * pullback(z_at(late), theta, lam)[1]


def reading_by_reading(power=2, first=0, keeps=1, charges_gaps=False):
    def answer(across, t, y, path, log_sigma):
        C = np.zeros(path.shape[2])
        lam, to_noise = np.zeros((2, *log_sigma.shape))
        to_theta = 0
        for n in range(len(t))[::-1]:
            for j, sigma in enumerate(np.exp(log_sigma)):
                if not np.isnan(y[n, j]):
                    C -= norm.logpdf(y[n, j], path[n, j], sigma)
                    lam[j] += (n >= first) * (path[n, j] - y[n, j]) / sigma**power
                    to_noise[j] -= ((path[n, j] - y[n, j]) / sigma) ** 2
                to_noise[j] += charges_gaps or not np.isnan(y[n, j])
            if n:
                lam, share = across(lam, t[n - 1], t[n])
                to_theta = keeps * to_theta + share
        return C, to_theta, lam, to_noise

    return answer


right("record_gradient")(reading_by_reading())
wrong("record_gradient", "one gap wrong")(reading_by_reading(first=1))
wrong("record_gradient", "noise wrong")(reading_by_reading(power=1))
wrong("record_gradient", "gaps not chained")(reading_by_reading(keeps=0))
wrong("record_gradient", "missing reading")(reading_by_reading(charges_gaps=True))


def draw_by_draw(entropy=1, chain=1, mask=np.tril, mean=np.mean):
    def answer(cost, m, W, eps):
        S = np.tril(W)
        np.fill_diagonal(S, np.exp(W.diagonal()))
        values, slopes = cost((m + eps.T @ S.T).T)
        to_W = mask(mean([np.outer(slope, draw) for slope, draw in zip(slopes.T, eps.T)], axis=0))
        to_W[np.diag_indices(len(m))] *= S.diagonal() ** chain
        C = np.mean(values) - norm.entropy(scale=S.diagonal()).sum()
        return C, np.mean(slopes, axis=1), to_W - entropy * np.eye(len(m))

    return answer


right("slanting_gradient")(draw_by_draw())
wrong("slanting_gradient", "entropy wrong")(draw_by_draw(entropy=0))
wrong("slanting_gradient", "one draw wrong")(draw_by_draw(chain=0))
wrong("slanting_gradient", "slopes above the diagonal")(draw_by_draw(mask=np.array))
wrong("slanting_gradient", "draws not averaged")(draw_by_draw(mean=np.sum))


def by_halving(reach=10):
    def answer(centres, sigmas, level):
        low = (centres - reach * sigmas).min(1)
        high = (centres + reach * sigmas).max(1)
        for _ in range(50):
            middle = (low + high) / 2
            below = norm.cdf((middle[:, None] - centres) / sigmas).mean(1) < level
            low, high = np.where(below, [middle, high], [low, middle])
        return low

    return answer


right("forecast_quantile")(by_halving())
wrong("forecast_quantile", "tail wrong")(by_halving(reach=2))
wrong("forecast_quantile", "one Gaussian wrong")(lambda c, s, level: np.quantile(c, level, axis=1))
wrong("forecast_quantile", "mixture wrong")(lambda c, s, level: norm.ppf(level, c, s).mean(1))
wrong("forecast_quantile", "mixture wrong")(
    lambda c, s, level: norm.ppf(level, c.mean(1), np.sqrt(c.var(1) + (s**2).mean(1)))
)


wrong("forecast_quantile", "tail wrong")(by_halving(reach=3))
wrong("across_gap", "wrong adjoint")(lambda *given: stacked()(*given[:-1], 0.01))
