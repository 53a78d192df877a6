"""Latent ODEs."""

import numpy as np

from benchmarks.harness import Race
from course_lib.data import spirals
from course_lib.models import gap_rnn, latent_ode, ode
from course_lib.models.latent_ode.bound import PACE, STEPS
from course_lib.numerics import tape
from course_lib.numerics.results import quietly
from course_lib.numerics.trees import map_leaves


def with_torch(params, t, y, eps):
    """The same bound on PyTorch's tape, with the same RK4 steps."""
    import torch
    from scipy.interpolate import CubicSpline

    grid, pace, leaves = np.linspace(0, 1, STEPS + 1), PACE, []
    p = map_leaves(lambda leaf: leaves.append(torch.tensor(leaf, requires_grad=True)) or leaves[-1], params)
    x = torch.tensor(np.dstack([y, pace * (t - 0.5), pace * np.diff(t, prepend=0)]))
    weights, y, eps = map(torch.tensor, (CubicSpline(grid, np.eye(len(grid)))(t), y, eps))

    def net(layers, x):
        for W, bias in layers[:-1]:
            x = torch.tanh(x @ W + bias)
        return x @ layers[-1][0] + layers[-1][1]

    def call():
        h = torch.zeros(len(t), len(p.memory), dtype=torch.float64)
        for n in reversed(range(t.shape[1])):
            h = torch.tanh(h @ p.memory + net(p.reader, x[:, n]))
        m, log_s = net(p.head, h).chunk(2, dim=1)
        path = ode.unroll(ode.rk4_step, lambda _, z: pace * net(p.field, z), m + log_s.exp() * eps, grid)
        miss = (y - net(p.decoder, weights @ torch.stack(path, dim=1))) / p.log_noise.exp()
        misfit = (0.5 * miss * miss + p.log_noise + 0.5 * np.log(2 * np.pi)).sum()
        cost = (misfit + (0.5 * (m * m + (2 * log_s).exp() - 1) - log_s).sum()) / len(t)
        return cost.item(), [part.numpy() for part in torch.autograd.grad(cost, leaves)]

    return call


def races():
    data, params = spirals.noisy(32), latent_ode.init(2)
    batch = data.t, data.y, np.random.default_rng(0).normal(size=(32, 4))
    yield Race(
        "Latent ODE: the bound and its gradient, 32 series of 20 points",
        lambda: tape.value_and_gradient(latent_ode.negative_elbo, params, *batch),
        {"torch": with_torch(params, *batch)},
    )


def calls():
    for n_series, n_points in ((40, 8), (2000, 120)):
        with quietly():  # these fits are cut short
            yield from calls_of(*spirals.noisy(n_series, n_points)[:2])


def calls_of(t, y):
    size, times = f"{len(t)} series of {t.shape[1]}", np.linspace(1, 2, 25)
    fit, baseline = latent_ode.fit(t, y, steps=5, progress=False), gap_rnn.fit(t, y, steps=5)
    yield f"latent_ode.fit, 100 steps, {size}", lambda: latent_ode.fit(t, y, steps=100, progress=False)
    yield f"Fit.posterior, {size}", lambda: fit.posterior(t, y)
    yield f"Fit.predict, {size}", lambda: fit.predict(t, y, times)
    yield f"Fit.sample, 10 paths each, {size}", lambda: fit.sample(t, y, times, 10)
    yield f"gap_rnn.fit, 100 steps, {size}", lambda: gap_rnn.fit(t, y, steps=100)
    yield f"gap_rnn forecast, {size}", lambda: baseline.forecast(t, y, times)
