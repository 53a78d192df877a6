import numpy as np

from tests.answers import right, wrong


def as_a_mixture(read=lambda r: r * r, turn=lambda w: w, swap=False):
    def answer(weights, h, x):
        c, d, e, u, w = weights
        new = np.tanh(np.column_stack([c, d, e]) @ np.r_[1, h, x])
        z = (1 + np.tanh((u + turn(w) @ read(new - h)) / 2)) / 2
        return z * h + (1 - z) * new if swap else (1 - z) * h + z * new

    return answer


right("surprise_cell")(as_a_mixture())
wrong("surprise_cell", "plain step wrong")(as_a_mixture(swap=True))
wrong("surprise_cell", "route through the gate")(as_a_mixture(read=abs))
wrong("surprise_cell", "other units' gates")(as_a_mixture(turn=np.transpose))


def by_jacobians(gate=2, turn=lambda w: w, direct=1, back=lambda d: d):
    def answer(weights, h, x, lam):
        c, d, e, u, w = weights
        p = c + d @ h + e @ x
        r = np.tanh(p) - h
        z = 1 / (1 + np.exp(-u - w @ r**2))
        dh_dq = np.diag(r * z * (1 - z))
        dh_dr = np.diag(z) + dh_dq @ turn(w) @ np.diag(gate * r)
        dh_dp = dh_dr / np.cosh(p) ** 2
        to_p = (lam @ dh_dp)[:, None]
        to_q = (lam @ dh_dq)[:, None]
        dh_dh = np.eye(len(h)) - direct * dh_dr + dh_dp @ back(d)
        return [lam @ dh_dh, [to_p[:, 0], to_p * h, to_p * x, to_q[:, 0], to_q * r * r]]

    return answer


right("surprise_cell_back")(by_jacobians())
wrong("surprise_cell_back", "plain step wrong, for h")(by_jacobians(direct=0))
wrong("surprise_cell_back", "route through d, for h")(by_jacobians(back=np.transpose))
wrong("surprise_cell_back", "route through the gate")(by_jacobians(gate=0))
wrong("surprise_cell_back", "route through the gate")(by_jacobians(gate=1))
wrong("surprise_cell_back", "other units' gates")(by_jacobians(turn=np.transpose))


def one_error_at_a_time(reach=999, late=0, start=1):
    def answer(cell, cell_back, cost, params, h0, x, y):
        h = [start * h0]
        for row in x:
            h += [cell(params[2:], h[-1], row)]
        C, errors = cost(np.array([params[0] + params[1] @ state for state in h[1:]]), y)
        gradient = [np.zeros_like(array) for array in params]
        for t, error in enumerate(errors):
            gradient[0] += error
            gradient[1] += np.outer(error, h[t + 1])
            lam = error @ params[1]
            for s in range(t, max(t - reach, -1), -1):
                lam, shares = cell_back(params[2:], h[s + late], x[s], lam)
                for total, share in zip(gradient[2:], shares):
                    total += share
        return C, gradient, h[-1]

    return answer


right("window_gradient")(one_error_at_a_time())
wrong("window_gradient", "wrong last state")(one_error_at_a_time(start=0))
wrong("window_gradient", "one step wrong")(one_error_at_a_time(late=1))
wrong("window_gradient", "future wrong")(one_error_at_a_time(reach=1))
wrong("window_gradient", "future wrong")(one_error_at_a_time(reach=2))


def with_a_branch(length=lambda array: np.sqrt((array**2).sum()), tested=lambda move, slope: move):
    def answer(params, gradient, rate, limit):
        result = []
        for theta, slope in zip(params, gradient):
            move = -rate * slope
            if length(tested(move, slope)) > limit + limit * length(theta):
                move *= (limit + limit * length(theta)) / length(move)
            result.append(theta + move)
        return result

    return answer


right("clipped_update")(with_a_branch())
wrong("clipped_update", "constant factor")(with_a_branch(length=lambda array: abs(array).max()))
wrong("clipped_update", "constant factor")(with_a_branch(tested=lambda move, slope: slope))


@wrong("clipped_update", "wrong length")
def entry_by_entry(params, gradient, rate, limit):
    longest = [limit * (1 + np.linalg.norm(theta)) for theta in params]
    return [
        theta - np.clip(rate * slope, -most, most) for theta, slope, most in zip(params, gradient, longest)
    ]


def by_eating(carries=True, fresh=True, leftovers=True, adds=True):
    def answer(gradient_of, update, params, h, x, y, size, k):
        old = params
        total = 0
        while len(x) >= (1 if leftovers else size):
            C, gradient, last = gradient_of(params if fresh else old, h, x[:size], y[:size])
            params = update(params, gradient)
            total = adds * total + C
            h = last if carries else h
            x = x[size:]
            y = y[size:]
            size = k
        return params, total

    return answer


right("truncated_pass")(by_eating())
wrong("truncated_pass", "state not carried")(by_eating(carries=False))
wrong("truncated_pass", "stale parameters")(by_eating(fresh=False))
wrong("truncated_pass", "wrong windows")(by_eating(leftovers=False))
wrong("truncated_pass", "wrong total")(by_eating(adds=False))


def by_counting(known=lambda t, lead: t + 1 - lead, places=1, extra=0):
    def answer(errors, start, lead, tail):
        olds = [sorted(errors[: known(t, lead)]) for t in range(start, len(errors))]
        ranks = [extra + max(k for k in range(len(old)) if k / (len(old) + places) <= tail) for old in olds]
        return [[old[::way][k - 1] for old, k in zip(olds, ranks)] for way in (1, -1)]

    return answer


right("honest_interval")(by_counting())
wrong("honest_interval", "looks ahead")(by_counting(known=lambda t, lead: t))
wrong("honest_interval", "known error unused")(by_counting(known=lambda t, lead: t - lead))
wrong("honest_interval", "too wide")(by_counting(places=0))
wrong("honest_interval", "too narrow")(by_counting(extra=1))


@wrong("honest_interval", "not an old error")
def by_quantiles(errors, start, lead, tail):
    return np.transpose(
        [np.quantile(errors[: t - lead + 1], [tail, 1 - tail]) for t in range(start, len(errors))]
    )
