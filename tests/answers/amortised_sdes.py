import numpy as np

from tests.answers import right, wrong


@right("mirrored_variance")
def by_moments(r0, r1, D):
    return r1**2 * (2 * r0**2 + r1**2) / (4 * D**2), r1**4 / (2 * D**2)


wrong("mirrored_variance", "factor of 2")(
    lambda *symbols: (2 * by_moments(*symbols)[0], by_moments(*symbols)[1])
)
wrong("mirrored_variance", "wrong cross term")(lambda r0, r1, D: by_moments(0, r1, D))
wrong("mirrored_variance", "wrong mirror")(lambda *symbols: (by_moments(*symbols)[0], 0))

right("window_variance")(lambda n, b, v: n**2 * v / b * (n - b) / (n - 1))
wrong("window_variance", "draws taken as independent")(lambda n, b, v: n**2 * v / b)
wrong("window_variance", "sample variance")(lambda n, b, v: n**2 * v / b * (1 - b / n))
wrong("window_variance", "wrong for one window")(lambda n, b, v: n * v / b * (n - b) / (n - 1))
wrong("window_variance", "wrong in between")(lambda n, b, v: n**2 * v * (n - b) / (n - 1))


def integral(spring=0.5, over_states=np.sum, over_points=np.mean):
    def answer(f, D, m, s, dm_dt, ds_dt, eps, tau, n_windows):
        g = dm_dt + ds_dt * eps - spring * D * eps / s
        return tau * n_windows * over_points(over_states((g - f(m + s * eps)) ** 2 / (2 * D), axis=2))

    return answer


right("sampled_integral")(integral())
wrong("sampled_integral", "wrong away from the mean")(integral(spring=0))
wrong("sampled_integral", "factor of 2")(integral(over_states=np.mean))
wrong("sampled_integral", "wrong scale")(integral(over_points=np.sum))


def odds(power, weight=1.0):
    def answer(mean_squares):
        w = np.array([sum((other / own) ** power for other in mean_squares) for own in mean_squares])
        return 1 / w, weight * w

    return answer


right("window_odds")(odds(0.5))
wrong("window_odds", "not the least variance")(odds(1))
wrong("window_odds", "biased")(odds(0.5, weight=0.5))
wrong("window_odds", "not probabilities")(lambda squares: (squares**0.5, squares**-0.5))


def step(ddof=0, power=1, own_drift=True, averaged=True):
    def answer(f, D, m, P, dt):
        values, vectors = np.linalg.eigh(P)
        x = np.array([m + sign * arm for arm in (vectors * np.sqrt(len(m) * values)).T for sign in (1, -1)])
        moved = x + dt * f(x if own_drift else m[None])
        mean = moved.mean(0) if averaged else m + dt * f(m[None])[0]
        return mean, np.cov(moved.T, ddof=ddof) + np.diag(D * dt**power)

    return answer


right("gaussian_euler_step")(step())
wrong("gaussian_euler_step", "constant factor")(step(ddof=1))
wrong("gaussian_euler_step", "wrong noise")(step(power=2))
wrong("gaussian_euler_step", "wrong for a linear drift")(step(own_drift=False))
wrong("gaussian_euler_step", "drift taken at the mean")(step(averaged=False))
