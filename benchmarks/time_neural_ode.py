"""ODEs and neural ODEs."""

import math
from collections import deque

import numpy as np
from scipy.interpolate import CubicSpline

from benchmarks.harness import Race
from course_lib.data import spirals
from course_lib.models import adjoint, neural_ode, ode

FORCING = CubicSpline(np.arange(51), np.cos(1.3 * np.arange(51)))
COUPLING = 0.01 * np.random.default_rng(0).normal(size=(200, 200))


def one_batch(t, y):
    """The demo's batch: 20 windows of 10 points."""
    batch = np.random.default_rng(0).permutation(len(t) - 10)[:20, None] + np.arange(10)
    return t[batch], y[batch]


def with_jax(params, t, y):
    """The same cost and gradient by jax's scan, rolled and unrolled, and by diffrax."""
    import diffrax
    import jax
    import jax.numpy as jnp

    dt = float(t[0, 1] - t[0, 0])

    def field(_, y, p):
        return jnp.tanh((y * y * y) @ p.W1 + p.bias1) @ p.W2 + p.bias2

    def scanned(unroll):
        def cost(p, y):
            def step(state, _):
                return (ode.rk4_step(lambda t, y: field(t, y, p), 0.0, state, dt),) * 2

            path = jax.lax.scan(step, y[0], length=len(y) - 1, unroll=unroll)[1]
            return jnp.abs(path - y[1:]).sum() / y.size

        return cost

    class RK4(diffrax.Euler):
        def step(self, terms, t0, t1, y0, args, solver_state, made_jump):
            y1 = ode.rk4_step(lambda t, y: terms.vf(t, y, args), t0, y0, t1 - t0)
            return y1, None, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful

    def by_diffrax(p, y):
        times = dt * jnp.arange(len(y))
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field), RK4(), times[0], times[-1], None, y[0], p,
            saveat=diffrax.SaveAt(steps=True), stepsize_controller=diffrax.StepTo(times),
            max_steps=len(y) - 1, adjoint=diffrax.RecursiveCheckpointAdjoint(len(y)), throw=False,
        )  # fmt: skip
        return jnp.abs(solution.ys - y[1:]).sum() / y.size

    def call(cost):
        compiled = jax.jit(jax.value_and_grad(cost))
        return lambda: jax.block_until_ready(compiled(*inputs))

    inputs = jax.tree.map(jnp.asarray, (params, y.swapaxes(0, 1)))
    return {"jax scan": call(scanned(1)), "jax unrolled": call(scanned(True)), "diffrax": call(by_diffrax)}


def torch_cost(weights, t, y):
    """The demo's cost for y (N, windows, 2). torchdiffeq's "rk4" is the 3/8 rule, so it differs a little."""
    import torch
    from torchdiffeq import odeint

    W1, bias1, W2, bias2 = weights
    path = odeint(lambda _, y: torch.tanh((y * y * y) @ W1 + bias1) @ W2 + bias2, y[0], t, method="rk4")
    return (path - y).abs().mean()


def with_torch(params, t, y):
    import torch

    weights = [torch.tensor(part, requires_grad=True) for part in params]
    times, states = torch.tensor(t[0]), torch.tensor(y.swapaxes(0, 1))

    def call():
        cost = torch_cost(weights, times, states)
        return cost.item(), tuple(part.numpy() for part in torch.autograd.grad(cost, weights))

    return call


def torch_demo(t, y):
    """The demo's 2000 steps, with RK4 and no plots or tests; the error of the whole path at the end."""
    import torch

    start, rng = next(neural_ode.train_demo(t, y, "cube")).params, np.random.default_rng(0)
    weights = [torch.tensor(part, requires_grad=True) for part in start]
    optimiser, times, states = torch.optim.RMSprop(weights, lr=1e-3), torch.tensor(t), torch.tensor(y)
    for _ in range(2000):
        optimiser.zero_grad()
        batch = np.arange(10)[:, None] + rng.permutation(len(t) - 10)[:20]
        torch_cost(weights, times[:10], states[batch]).backward()
        optimiser.step()
    with torch.no_grad():
        return torch_cost(weights, times, states).item()


def races():
    t, y = spirals.cubic()
    params, batch = neural_ode.init(2), one_batch(t, y)
    yield Race(
        "Spiral: cost and gradient of one batch",
        lambda: neural_ode.cost_and_gradient(params, *batch, "cube", "absolute"),
        with_jax(params, *batch) | {"torchdiffeq": with_torch(params, *batch)},
        target=2,
        tolerance=1e-5,
    )
    yield Race(
        "Spiral: the whole fit, to an error under 0.01 and under the peer's",
        lambda: np.abs(neural_ode.fit(t, y, "cube", progress=False).predict(y[0], t) - y).mean(),
        {"torchdiffeq's demo": lambda: torch_demo(t, y)},
        target=2,
        agree=lambda ours, theirs: ours <= min(0.01, theirs),
    )
    yield solving("Spiral: adaptive solve", cubic, y[0], t, target=2)
    yield solving("Forced oscillator: adaptive solve, 500 times", forced, [1.0, 0.0], np.linspace(0, 50, 500))
    yield solving("The same, written with math.cos", forced_by_math, [1.0, 0.0], np.linspace(0, 50, 500))
    yield solving("The same, filling np.zeros", forced_into_zeros, [1.0, 0.0], np.linspace(0, 50, 500))
    yield solving("The same, forced by a spline", forced_by_spline, [1.0, 0.0], np.linspace(0, 50, 500))
    yield solving("Square wave: adaptive solve, 20 jumps", square_wave, [1.0], np.linspace(0, 50, 500))
    yield solving("Seasonal epidemic: 301 times", epidemic, [0.99, 0.01, 0.0], np.linspace(0, 30, 301))
    yield solving("Forced network of 200 states: 500 times", coupled, np.ones(200), np.linspace(0, 50, 500))
    yield solving("Decay: adaptive solve, 11 times", lambda t, y: -y, [1.0], np.linspace(0, 1, 11))


def solving(workload, f, y0, t, target=None):
    """The peer has our method and tolerances, and does not look for pulses."""
    from scipy.integrate import solve_ivp

    options = {"method": "DOP853", "t_eval": t, "rtol": 1e-9, "atol": 1e-12 * np.abs(y0).max()}
    peers = {"solve_ivp": lambda: solve_ivp(f, (t[0], t[-1]), y0, **options).y.T}
    return Race(workload, lambda: ode.solve(f, y0, t), peers, target)


def forced(t, y):
    return [y[1], -y[0] - 0.1 * y[1] + np.cos(1.3 * t)]


def forced_by_math(t, y):
    return [y[1], -y[0] - 0.1 * y[1] + math.cos(1.3 * t)]


def forced_into_zeros(t, y):
    slope = np.zeros(2)
    slope[0] = y[1]
    slope[1] = -y[0] - 0.1 * y[1] + np.cos(1.3 * t)
    return slope


def forced_by_spline(t, y):
    return [y[1], -y[0] - 0.1 * y[1] + FORCING(t)]


def epidemic(t, y):
    infections = 0.5 * (1 + 0.3 * np.sin(t)) * y[0] * y[1]
    return [-infections, infections - 0.1 * y[1], 0.1 * y[1]]


def coupled(t, y):
    return COUPLING @ y - y + np.cos(t)


def square_wave(t, y):
    return (t % 5 < 2) - y


def cubic(t, y):
    return y**3 @ spirals.M


def network(params, t, y):
    return neural_ode.field(params, y)


def size_of(path):
    return (path * path).sum()


def calls():
    for n in (150, 4000):
        yield from calls_of(*spirals.cubic([[-0.2, -1.5], [1.5, -0.1]], (0, 1.5), np.linspace(0, 15, n)))


def calls_of(t, y):
    size, fit, few = f"T={len(t)}", neural_ode.fit(t, y, "cube", progress=False), t[: len(t) // 30]
    yield f"ode.solve, adaptive, {size}", lambda: ode.solve(cubic, y[0], t)
    yield f"ode.solve, rk4, {size}", lambda: ode.solve(cubic, y[0], t, "rk4")
    yield f"neural_ode.fit, {size}", lambda: neural_ode.fit(t, y, "cube", progress=False)
    yield f"neural_ode.train_demo, {size}", lambda: deque(neural_ode.train_demo(t, y, "cube"), maxlen=1)
    yield f"Fit.predict, {size}", lambda: fit.predict(y[0], t)
    yield (
        f"cost_and_gradient, one window, {size}",
        lambda: neural_ode.cost_and_gradient(fit.params, [t], [y], "cube"),
    )
    problem = network, neural_ode.init(2), y[0], few, size_of
    yield f"gradient_through_solver, T={len(few)}", lambda: adjoint.gradient_through_solver(*problem)
    yield f"gradient_by_adjoint, T={len(few)}", lambda: adjoint.gradient_by_adjoint(*problem)
