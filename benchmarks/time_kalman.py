"""The Kalman smoother, EM and the hidden Markov model."""

import warnings
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_smoother
from dynamax.linear_gaussian_ssm import lgssm_smoother
from dynamax.linear_gaussian_ssm.inference import make_lgssm_params
from statsmodels.tsa.statespace import kalman_smoother as sm
from statsmodels.tsa.statespace.mlemodel import MLEModel

from benchmarks.harness import Race
from course_lib import data
from course_lib.models import hmm, kalman
from course_lib.models.kalman.model import as_arrays
from course_lib.numerics.results import FitWarning

warnings.simplefilter("ignore", FitWarning)  # some of these models are wrong, or stopped early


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


def worst_of(count, race_of):
    """Of the races on `count` random models, the one that we do worst in. Some covariances are slow to settle."""

    def ratio(race):
        times = race.run(seconds=0.02)
        ours = times.pop("ours")
        return min(times.values()) / ours

    race = min(map(race_of, range(count)), key=ratio)
    return replace(race, workload=f"{race.workload}, the worst of {count} models")


def smoother_race(T, missing, target, seed=0):
    model, x = problem(T, missing=missing, seed=seed)
    run = statsmodels_smoother(x, 4)

    def statsmodels():
        result = run(model)
        return result.smoothed_state.T, result.smoothed_state_cov.T

    peers = {"statsmodels": statsmodels}
    if not missing:  # dynamax takes no gaps
        A, B, Q, R, m0, P0 = map(jnp.asarray, model)
        params, readings, compiled = (
            make_lgssm_params(m0, P0, A, Q, B, R),
            jnp.asarray(x),
            jax.jit(lgssm_smoother),
        )

        def dynamax():
            result = compiled(params, readings)
            return np.asarray(result.smoothed_means), np.asarray(result.smoothed_covariances)

        peers["dynamax"] = dynamax
    workload = f"Kalman smoother, 4 states, 2 sensors, T={T:,}" + f", {missing:.0%} missing" * bool(missing)
    return Race(workload, lambda: kalman.smooth(model, x)[:2], peers, target)


def em_race(seed, iterations=50):
    x, start = problem(1000, seed=seed)[1], problem(1, seed=seed + 1)[0]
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


class Peer(MLEModel):
    """The same model, prior and start. It learns the variances by their roots, and with `moves` A too."""

    def __init__(self, model, x, moves):
        n = len(model.A)
        super().__init__(
            x, k_states=n, initialization="known", initial_state=model.m0, initial_state_cov=model.P0
        )
        self["transition"], self["design"], self["selection"] = model.A, model.B, np.eye(n)
        self.noisy, self.d = np.flatnonzero(model.Q.diagonal()), len(model.B)
        roots = np.sqrt(np.r_[model.R.diagonal(), model.Q.diagonal()[self.noisy]])
        self._start_params = np.r_[roots, model.A.ravel() if moves else []]

    def update(self, params, **options):
        R, Q, A = np.split(super().update(params, **options), [self.d, self.d + len(self.noisy)])
        self["obs_cov"] = np.diag(R**2)
        self["state_cov", self.noisy, self.noisy] = Q**2
        if len(A):
            self["transition"] = A.reshape(self.k_states, -1)


def fit_race(workload, model, x, moves=False):
    model, learn = as_arrays(model), ("A", "Q", "R")[not moves :]

    def ours():
        return kalman.fit(model, x, learn=learn, diagonal=("Q", "R")).loglik

    def statsmodels():
        with warnings.catch_warnings(action="ignore"):
            return Peer(model, x, moves).fit(disp=False, maxiter=500).llf

    workload = f"kalman.fit, {workload}, likelihood no lower"
    return Race(
        workload, ours, {"statsmodels": statsmodels}, 5, agree=lambda ours, theirs: ours > theirs - 1e-4
    )


def fit_races():
    level = kalman.Model(1, 1, 1, 1, 0, 1e7)
    trend = kalman.Model([[1, 1], [0, 1]], [1, 0], 1, 1, [0, 0], 1e7)
    yield fit_race("local level, the Nile", level._replace(Q=1e4, R=1e4), data.nile().to_numpy())
    noisy = kalman.simulate(kalman.Model(0.95, 1, 4, 0.5, 0, 40), 1461).x
    yield fit_race("AR(1) in noise, T=1,461", level._replace(A=0.5, P0=40), noisy, moves=True)
    yield fit_race("local trend, weekly CO₂ with gaps", trend, data.co2().to_numpy())
    months = np.eye(12, k=-1)
    months[:2] = [[1] + [0] * 11, [0] + [-1] * 11]
    seasons = kalman.Model(months, [1, 1] + [0] * 10, np.diag([1, 1] + [0] * 10), 1, np.zeros(12), 1e4)
    yield fit_race("level and 12 months, El Niño", seasons, data.el_nino().to_numpy())
    for missing in (0, 0.1):
        model, x = problem(1000, n=2, d=3, missing=missing)
        start = model._replace(A=np.eye(2) / 2, Q=1, R=1)
        yield fit_race(f"2 states, 3 sensors, T=1,000, {missing:.0%} missing", start, x, moves=True)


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
    yield worst_of(100, partial(smoother_race, 1000, 0, 10))
    yield smoother_race(100_000, 0, target=10)
    yield smoother_race(1000, 0.1, target=2)
    yield smoother_race(100_000, 0.1, target=2)
    yield worst_of(30, em_race)
    yield from fit_races()
    yield hmm_race(100, 2)
    yield hmm_race(100, 4)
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
