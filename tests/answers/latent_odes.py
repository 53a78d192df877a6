import numpy as np
import sympy as sp

from course_lib.models import ode
from tests.answers import right, wrong
from tests.answers.neural_odes import variant


@right("start_state_kl")
def standardised(m, s, mu, sigma):
    return (((m - mu) / sigma) ** 2 + (s / sigma) ** 2 - 1 - sp.log(s**2 / sigma**2)) / 2


wrong("start_state_kl", "arguments swapped")(lambda m, s, mu, sigma: standardised(mu, sigma, m, s))
wrong("start_state_kl", "variance for deviation")(lambda m, s, mu, v: standardised(m, s**0.5, mu, v**0.5))
wrong("start_state_kl", "not zero at the prior")(lambda *symbols: standardised(*symbols) + 0.5)
wrong("start_state_kl", "wrong divergence")(lambda m, s, mu, sigma: (m - mu) ** 2 / (2 * sigma**2))

right("decoded_velocity")(lambda y, a, k: k * y * sp.log(sp.exp(a) / y))
wrong("decoded_velocity", "velocity decoded")(lambda y, a, k: sp.exp(k * (a - sp.log(y))))
wrong("decoded_velocity", "Jacobian dropped")(lambda y, a, k: k * (a - sp.log(y)))
wrong("decoded_velocity", "wrong law")(lambda y, a, k: k * y * (a - y))


def log_normal(x, mean, spread):
    return np.sum(-(((x - mean) / spread) ** 2) / 2 - np.log(2 * np.pi * spread**2) / 2)


@right("one_draw_elbo")
def by_entropy(m, s, eps, generate, y, noise, sign=1, charge=1, power=1):
    entropy, cross = np.log(s).sum() + len(s) / 2, (m @ m + s @ s) / 2
    return sign * (log_normal(y, generate(m + s**power * eps), noise) + charge * (entropy - cross))


wrong("one_draw_elbo", "wrong sign")(variant(by_entropy, sign=-1))
wrong("one_draw_elbo", "wrong charge")(variant(by_entropy, charge=-1))
wrong("one_draw_elbo", "wrong draw")(variant(by_entropy, power=2))


@right("importance_bound")
def by_shifting(m, s, eps, loglik, prior=1, pool=lambda v: v.max() + np.log(np.exp(v - v.max()).mean())):
    return pool(
        np.array([loglik(z) + prior * log_normal(z, 0, 1) - log_normal(z, m, s) for z in m + s * eps])
    )


wrong("importance_bound", "wrong weight")(variant(by_shifting, prior=0))
wrong("importance_bound", "sum for mean")(variant(by_shifting, pool=np.logaddexp.reduce))
wrong("importance_bound", "mean of logarithms")(variant(by_shifting, pool=np.mean))
wrong("importance_bound", "underflow")(variant(by_shifting, pool=lambda v: np.log(np.exp(v).mean())))


@right("ode_rnn_state")
def flow_then_jump(f, c, d, e, t, y, order=-1, finish=True, span=lambda now, then: [now, then]):
    h, now = 0 * c, t[-1]
    for time, seen in zip(t[::-1], y[::order]):
        h, now = np.tanh(c + d @ ode.solve(f, h, span(now, time))[1] + e @ seen), time
    return ode.solve(f, h, [now, 0])[1] if finish else h


wrong("ode_rnn_state", "wrong order")(variant(flow_then_jump, order=1))
wrong("ode_rnn_state", "constant factor")(variant(flow_then_jump, finish=False))
wrong("ode_rnn_state", "wrong gap")(variant(flow_then_jump, span=lambda now, then: [then, now]))
wrong("ode_rnn_state", "wrong clock")(variant(flow_then_jump, span=lambda now, then: [now - then, 0]))
