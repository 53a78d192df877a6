"""The Kalman smoother, EM and the hidden Markov model."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_smoother
from dynamax.linear_gaussian_ssm import lgssm_smoother
from dynamax.linear_gaussian_ssm.inference import make_lgssm_params
from statsmodels.tsa.statespace import kalman_smoother as sm

from benchmarks.harness import Race
from course_lib.models import hmm, kalman


def problem(T, n=4, d=2, missing=0.0, seed=0):
    """A stable model with full covariances, and its own data."""
    rng = np.random.default_rng(seed)
    A, Q, R = rng.normal(size=(n, n)), rng.normal(size=(n, 2 * n)), rng.normal(size=(d, 2 * d))
    A *= 0.9 / np.abs(np.linalg.eigvals(A)).max()
    model = kalman.Model(
        A, rng.normal(size=(d, n)), np.cov(Q), np.cov(R).reshape(d, d), np.zeros(n), np.eye(n)
    )
    x = kalman.simulate(model, T, seed).x
    x[rng.random(x.shape) < missing] = np.nan
    return model, x


def statsmodels_smoother(x, n, output=sm.SMOOTHER_STATE | sm.SMOOTHER_STATE_COV):
    """Bound to the data once, and asked for nothing that we do not compute."""
    smoother = sm.KalmanSmoother(x.shape[1], n, n, smoother_output=output)
    smoother.bind(x.copy())
    smoother["selection"] = np.eye(n)

    def run(model):
        for name, matrix in zip(("transition", "design", "state_cov", "obs_cov"), model):
            smoother[name] = matrix
        smoother.initialize_known(model.m0, model.P0)
        return smoother.smooth()

    return run


def smoother_race(T, missing, target):
    model, x = problem(T, missing=missing)
    run = statsmodels_smoother(x, 4)

    def statsmodels():
        result = run(model)
        return result.smoothed_state.T, result.smoothed_state_cov.T

    peers = {"statsmodels": statsmodels}
    if not missing:  # dynamax takes no gaps
        A, B, Q, R, m0, P0 = map(jnp.asarray, model)
        params, data, compiled = (
            make_lgssm_params(m0, P0, A, Q, B, R),
            jnp.asarray(x),
            jax.jit(lgssm_smoother),
        )

        def dynamax():
            result = compiled(params, data)
            return np.asarray(result.smoothed_means), np.asarray(result.smoothed_covariances)

        peers["dynamax"] = dynamax
    workload = f"Kalman smoother, 4 states, 2 sensors, T={T:,}" + f", {missing:.0%} missing" * bool(missing)
    return Race(workload, lambda: kalman.smooth(model, x)[:2], peers, target)


def em_race(iterations=50):
    x, start = problem(1000)[1], problem(1, seed=1)[0]
    run = statsmodels_smoother(x, 4, sm.SMOOTHER_STATE | sm.SMOOTHER_STATE_COV | sm.SMOOTHER_STATE_AUTOCOV)

    def peer():
        model = start
        for _ in range(iterations):
            result = run(model)
            m, P = result.smoothed_state.T, result.smoothed_state_cov
            every = P.sum(axis=2) + m.T @ m
            earlier = every - P[..., -1] - np.outer(m[-1], m[-1])
            later = every - P[..., 0] - np.outer(m[0], m[0])
            lag = result.smoothed_state_autocov[..., :-1].sum(axis=2) + m[1:].T @ m[:-1]
            A, B = np.linalg.solve(earlier, lag.T).T, np.linalg.solve(every, m.T @ x).T
            Q, R = (later - A @ lag.T) / (len(x) - 1), (x.T @ x - B @ m.T @ x) / len(x)
            model = kalman.Model(A, B, (Q + Q.T) / 2, (R + R.T) / 2, m[0], P[..., 0])
        return model

    def ours():
        return kalman.em(start, x, max_iter=iterations, tol=0).model

    return Race(f"{iterations} EM iterations, T=1,000", ours, {"statsmodels + NumPy": peer}, 10, 1e-5)


def chain(T, K):
    rng = np.random.default_rng(0)
    return hmm.Model(np.full(K, 1 / K), rng.dirichlet(np.ones(K), K)), rng.normal(size=(T, K))


def hmm_race(T, K):
    model, evidence = chain(T, K)
    arguments = [jnp.asarray(array) for array in (*model, evidence)]
    compiled = jax.jit(lambda *arrays: hmm_smoother(*arrays).smoothed_probs)
    peers = {"dynamax": lambda: np.asarray(compiled(*arguments))}
    return Race(
        f"Forward-backward, {K} states, T={T:,}",
        lambda: hmm.forward_backward(model, evidence).smoothed,
        peers,
    )


def races():
    yield smoother_race(1000, 0, target=10)
    yield smoother_race(100_000, 0, target=10)
    yield smoother_race(1000, 0.1, target=2)
    yield smoother_race(100_000, 0.1, target=2)
    yield em_race()
    yield hmm_race(10_000, 4)
    yield hmm_race(2000, 30)


def calls():
    for T, n, d, missing in ((100, 1, 1, 0), (10**5, 3, 2, 0.05), (10**6, 3, 2, 0.05), (2000, 20, 8, 0.05)):
        model, x = problem(T, n, d, missing)
        size = f"T={T:,}, n={n}, d={d}, {missing:.0%} missing"
        for function in (kalman.filter, kalman.smooth, kalman.lag_covariances, kalman.sample):
            yield f"kalman.{function.__name__}, {size}", partial(function, model, x)
        yield f"kalman.simulate, T={T:,}, n={n}, d={d}", partial(kalman.simulate, model, T)
        yield f"kalman.em, one step, {size}", partial(kalman.em, model, x, max_iter=1)
    for T, K in ((100, 2), (10**6, 3), (2000, 50)):
        yield f"hmm.forward_backward, T={T:,}, K={K}", partial(hmm.forward_backward, *chain(T, K))
