"""SDE paths, linear SDEs and Gaussian processes."""

import numpy as np

from benchmarks.harness import Race
from course_lib.models import fokker_planck, gaussian_process, linear_sde, sde
from tests.models.sde_systems import SYSTEMS


def drift(t, x):
    return 4 * x * (1 - x * x)


def diffusion(t, x):
    return 0.9


def same_law(ours, theirs):
    """The generators differ, so compare the first moments of the paths."""
    return ours.shape == theirs.shape and all(
        abs(np.mean(ours**k) - np.mean(theirs**k)) < tolerance for k, tolerance in ((1, 0.15), (2, 0.01))
    )


def double_well(n_paths=1000, steps=1000, dt=0.01):
    import diffrax
    import jax
    import jax.numpy as jnp
    import lineax

    t = dt * np.arange(steps + 1)

    def numpy_loop():
        noise = np.random.Generator(np.random.SFC64(0)).standard_normal((steps, n_paths))
        noise *= np.sqrt(dt)
        x = np.zeros((steps + 1, n_paths))
        for k in range(steps):
            x[k + 1] = x[k] + drift(t[k], x[k]) * dt + diffusion(t[k], x[k]) * noise[k]
        return x

    @jax.jit
    def scan(key):
        def step(x, inputs):
            now, dbeta = inputs
            return x + drift(now, x) * dt + diffusion(now, x) * dbeta, x

        noise = jnp.sqrt(dt) * jax.random.normal(key, (steps + 1, n_paths))
        return jax.lax.scan(step, jnp.zeros(n_paths), (t, noise), unroll=4)[1]

    @jax.jit
    def with_diffrax(key):
        beta = diffrax.UnsafeBrownianPath((n_paths,), key)
        terms = diffrax.MultiTerm(
            diffrax.ODETerm(lambda t, x, _: drift(t, x)),
            diffrax.ControlTerm(lambda t, x, _: lineax.DiagonalLinearOperator(diffusion(t, x) + 0 * x), beta),
        )
        options = {"saveat": diffrax.SaveAt(ts=t), "adjoint": diffrax.ForwardMode(), "max_steps": steps + 2}
        return diffrax.diffeqsolve(terms, diffrax.Euler(), 0, t[-1], dt, jnp.zeros(n_paths), **options).ys

    key = jax.random.key(0)
    return Race(
        "Double well, 1,000 paths x 1,000 Euler steps, drift in Python",
        lambda: sde.simulate(drift, diffusion, 0.0, t, n_paths, substeps=1),
        {
            "NumPy loop": numpy_loop,
            "jax scan": lambda: np.asarray(scan(key)),
            "diffrax": lambda: np.asarray(with_diffrax(key)),
        },
        target=1.5,
        agree=same_law,
    )


def readings(N):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, N / 5, N))
    return t, np.sin(t) + 0.3 * rng.normal(size=N)


def matern_posterior(N):
    t, y = readings(N)
    model, k = sde.matern(1.5, 1.0, R=0.09), gaussian_process.matern_kernel(1.5, 1.0)

    def smoothed():
        posterior = sde.smooth(model, t, y)
        return posterior.means[:, 0], posterior.covs[:, 0, 0], posterior.loglik

    peers = {"dense Cholesky in LAPACK": lambda: gaussian_process.regress(k, t, y, 0.09, t)}
    return Race(f"Matérn 3/2 posterior at {N:,} uneven times", smoothed, peers)


def fitting(name):
    """The peer has the same averaged moment equations, one Runge-Kutta step a gap, and exact gradients."""
    import jax
    import jax.numpy as jnp
    from scipy.optimize import minimize

    system = SYSTEMS[name]
    (t, _, y), guess = system.draw(0), system.guess(0)
    B, dt = jnp.eye(2)[: y.shape[1]], t[1]

    def cost(v):
        a, b, L = v[:3]
        R, D = jnp.diag(v[3:] ** 2), jnp.diag(jnp.array([0 if system.observe else L * L, L * L]))

        def f(x):
            u, w = x[..., 0], x[..., 1]
            return jnp.stack(
                [w, -a * jnp.sin(u) - b * w if system.observe else a * (1 - u * u) * w - b * u], -1
            )

        def rates(state):
            m, P = state[0], state[1:]
            first = jnp.sqrt(3 * P[0, 0])
            side = 3 * P[0, 1] / first
            axes = jnp.array([[first, side], [0, jnp.sqrt(abs(3 * P[1, 1] - side * side))]])
            up, down, centre = f(m + axes), f(m - axes), f(m)
            JP = (up - down).T @ axes / 6
            return jnp.vstack([centre + (up + down - 2 * centre).sum(axis=0) / 6, JP + JP.T + D])

        def step(state, reading):
            k1 = rates(state)
            k2 = rates(state + dt / 2 * k1)
            k3 = rates(state + dt / 2 * k2)
            state = state + dt / 6 * (k1 + 2 * (k2 + k3) + rates(state + dt * k3))
            m, P, total = state[0], state[1:], 0
            for i in range(len(B)):
                V, miss = P[i, i] + R[i, i], reading[i] - m[i]
                m, P = m + P[i] * miss / V, P - jnp.outer(P[i], P[i]) / V
                total += (jnp.log(V) + miss * miss / V) / 2
            return jnp.vstack([m, P]), total

        start = jnp.vstack([B.T @ y[0], B.T @ R @ B + jnp.eye(2) - B.T @ B])
        return jax.lax.scan(step, start, y[1:])[1].sum()

    def theirs():
        jax.clear_caches()  # a student fits a model once, so its compilation counts
        both = jax.jit(jax.value_and_grad(lambda logs: cost(jnp.exp(logs))))
        start = np.log([*guess.values(), *[1.3 * system.sigma] * len(B)])
        found = minimize(lambda logs: tuple(map(np.asarray, both(logs))), start, jac=True, method="L-BFGS-B")
        return np.exp(found.x[:3])

    def ours():
        return sde.fit(
            system.drift, system.diffusion, guess, t, y, x0=y[0, 0] * np.eye(2)[0], observe=system.observe
        )

    def agree(fit, found):
        return (np.abs(found - list(fit.params.values())) < 0.5 * np.array([*fit.std_errors.values()])).all()

    title = f"sde.fit, {name.replace('_', ' ')}, 600 readings of {len(B)} of 2 states"
    return Race(title, ours, {"jax scan under L-BFGS, with compilation": theirs}, target=2, agree=agree)


def races():
    yield fitting("van_der_pol")
    yield fitting("pendulum")
    yield double_well()
    yield matern_posterior(2000)


def calls():
    for N in (600, 60_000):
        system = SYSTEMS["van_der_pol"]._replace(span=N / 10, readings=N, substeps=4)
        t, _, y = system.draw(0)
        yield (
            f"sde.fit, van der Pol, {N:,} readings",
            lambda s=system, t=t, y=y: sde.fit(s.drift, s.diffusion, s.guess(0), t, y, progress=False),
        )
    for n_paths, steps in ((1, 20_000), (30, 150), (50_000, 300)):
        t, size = np.linspace(0, 3, steps + 1), f"{n_paths:,} paths x {steps:,} steps"
        beta = sde.brownian(t, n_paths)
        for method in ("euler", "milstein"):
            yield (
                f"sde.simulate, {method}, {size}",
                lambda t=t, n=n_paths, m=method: sde.simulate(drift, diffusion, 0.0, t, n, method=m),
            )
        yield (
            f"sde.simulate, 3 x 3 matrix, {size}",
            lambda t=t, n=n_paths: sde.simulate(
                drift, lambda t, x: np.tri(3) / 2, [0] * 3, t, n, matrix=True
            ),
        )
        yield f"sde.brownian, {size}", lambda t=t, n=n_paths: sde.brownian(t, n)
        yield f"sde.stochastic_sum, {size}", lambda beta=beta: sde.stochastic_sum(beta, beta, 0.5)
    yield "sde.matern, 5/2", lambda: sde.matern(2.5, 1.0, R=0.09)
    model = sde.matern(2.5, 1.0, R=0.09)
    G, u, L, B, R, m0, P0, _ = model
    yield "linear_sde.stationary, 3 states", lambda: linear_sde.stationary(G, u, L, B, R)
    for N in (70, 70_000):
        t, y = readings(N)
        yield f"sde.discretise, 3 states, {N:,} gaps", lambda t=t: sde.discretise(G, u, L, np.diff(t))
        yield f"sde.moments, 3 states, {N:,} times", lambda t=t: sde.moments(G, u, L, m0, P0, t)
        yield f"sde.filter, 3 states, {N:,} times", lambda t=t, y=y: sde.filter(model, t, y)
        yield f"sde.smooth, 3 states, {N:,} times", lambda t=t, y=y: sde.smooth(model, t, y)
        yield f"sde.fit_ou, {N:,} times", lambda t=t: sde.fit_ou(t, np.sin(t))
    k = gaussian_process.matern_kernel(2.5, 1.0)
    for N in (70, 700):
        t, y = readings(N)
        x, fine = np.linspace(-3, 3, N), np.linspace(0, 3, N)
        yield (
            f"sde.moments, changing G, {N:,} times",
            lambda t=t: sde.moments(lambda t: 1 + np.sin(t), 0, 1, 0, 1, t),
        )
        yield (
            f"sde.extended_filter, {N:,} times",
            lambda t=t, y=y: sde.extended_filter(drift, 1, R, 0, 1, t, y),
        )
        yield (
            f"gaussian_process.regress, {N:,} times",
            lambda t=t, y=y: gaussian_process.regress(k, t, y, R, t),
        )
        yield (
            f"fokker_planck.density, {N:,} times x {N:,} points",
            lambda t=fine, x=x: fokker_planck.density(drift, diffusion, 0, t, x),
        )
