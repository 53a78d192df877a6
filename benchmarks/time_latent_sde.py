"""Latent SDEs, amortised and simulated."""

from functools import partial

import numpy as np
from scipy.interpolate import BSpline

from benchmarks.harness import Race
from course_lib.data import light_sensors, systems
from course_lib.models import latent_sde, svise_linear

T, _, Y = systems.observe(systems.lotka_volterra, [0.9, 0.2], np.arange(501) / 10, 0.05)
BUMPS = BSpline(0.1 * np.arange(-3, 14), np.eye(13), 3)  # those that reach a window


def draws(series):
    """The windows, times and noise that `cost_and_gradient` draws from seed 0, ready for a peer."""
    rng = np.random.default_rng(0)
    windows = rng.integers(series.n_windows, size=16)
    times = 0.1 * (np.arange(10) + rng.random((16, 10)))
    values, slopes, slots = BUMPS(times), BUMPS(times, nu=1), series.slots(windows, 1)
    near, (y, counts, _) = series.near(slots), series.owned(slots[:, 1:-1])
    return near, near @ series.guess, values, slopes, rng.normal(size=(16, 10, 2)), y, counts


def peer_cost(xp, sigma, weights, near, guess, values, slopes, eps, y, counts):
    def net(layers, x):
        for W, bias in layers[:-1]:
            x = xp.tanh(x @ W + bias)
        return x @ layers[-1][0] + layers[-1][1]

    def at_slots(c):
        return (c[:, :-2] + 4 * c[:, 1:-1] + c[:, 2:]) / 6

    output, D = net(weights[0], near), xp.exp(weights[2])
    m, log_s = guess + 0.2 * output[..., :2], np.log(0.04) + output[..., 2:]
    s = xp.exp(values @ log_s)
    r = net(weights[1], values @ m + s * eps) - slopes @ m - (s * (slopes @ log_s) - D / (2 * s)) * eps
    squares = ((at_slots(m) - y) ** 2 + xp.exp(2 * at_slots(log_s))) / sigma**2
    return ((counts * (squares + np.log(2 * np.pi * 0.05**2))).sum() + 0.1 * (r * r / D).sum()) * 25 / 16


def races():
    import jax
    import torch

    series = latent_sde.prepare(T, Y, 0.05)
    params = latent_sde.init(series)
    compiled = jax.jit(jax.value_and_grad(partial(peer_cost, jax.numpy, series.sigma)))
    on_jax = jax.tree.map(jax.numpy.asarray, params[:3])
    on_torch = jax.tree.map(lambda w: torch.tensor(w, requires_grad=True), params[:3])

    def ours():
        cost, gradient = latent_sde.cost_and_gradient(params, series, np.random.default_rng(0))
        return cost, gradient[:3]

    def by_torch():
        cost = peer_cost(
            torch, torch.from_numpy(series.sigma), on_torch, *map(torch.from_numpy, draws(series))
        )
        return cost.item(), [g.numpy() for g in torch.autograd.grad(cost, jax.tree.leaves(on_torch))]

    peers = {"jax": lambda: jax.device_get(compiled(on_jax, *draws(series))), "torch": by_torch}
    yield Race("Amortised cost and gradient, 16 windows", ours, peers)


def calls():
    rng = np.random.default_rng(0)
    for N in (501, 100_001):
        t, y = np.arange(N) / 10, np.resize(Y, (N, 2))
        yield f"prepare, N={N:,}", partial(latent_sde.prepare, t, y)
        series = latent_sde.prepare(t, y, 0.05)
        for method in latent_sde.METHODS:
            params = latent_sde.init(series, method)
            yield (
                f"cost_and_gradient, {method}, N={N:,}",
                partial(latent_sde.cost_and_gradient, params, series, rng),
            )
        model = latent_sde.Learned(series, latent_sde.init(series))
        yield f"free_energy, N={N:,}", partial(latent_sde.free_energy, model.params, series)
        yield f"states, N={N:,}", model.states
        yield f"forecast, 150 slots, N={N:,}", partial(model.forecast, t[-1] + np.arange(150) / 10)
    fit, lamp = partial(latent_sde.fit, progress=False), light_sensors.watch(np.arange(501) / 5)
    for method in latent_sde.METHODS:
        yield f"fit, {method}, Lotka-Volterra, 2,000 steps", partial(fit, T, Y, 0.05, method=method)
    yield "fit, 12 sensors and 2 hidden states, 2,000 steps", partial(fit, lamp.t, lamp.y, n_latent=2)
    ring = np.c_[np.cos(3 * T[5:55:5]), np.sin(3 * T[5:55:5])]
    yield (
        "svise_linear.fit, 10 readings",
        partial(svise_linear.fit, [[-1, 2], [-2, -1]], T[5:55:5], ring, 0.1),
    )
