"""Back-propagation through time (4 inputs, 4 outputs)."""

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.harness import Race
from course_lib.models import rnn
from course_lib.numerics import tape

torch.set_num_threads(1)


def problem(T, n_hidden, sequences):
    x, y = np.random.default_rng(0).normal(size=(2, sequences, T, 4))
    return rnn.init(4, n_hidden, 4), *((x[0], y[0]) if sequences == 1 else (x, y))


def with_jax(params, x, y, unroll):
    def cost(params, x, y):
        a, b, c, d, e = params

        def step(h, drive):
            h = jnp.tanh(drive + h @ d.T)
            return h, h

        drive = c + x @ e.T
        h = jax.lax.scan(step, jnp.zeros_like(drive[0]), drive, unroll=unroll)[1]
        return 0.5 * jnp.sum((a + h @ b.T - y) ** 2)

    compiled = jax.jit(jax.value_and_grad(cost))
    arguments = jax.device_put((tuple(params), np.moveaxis(x, -2, 0), np.moveaxis(y, -2, 0)))
    return lambda: jax.block_until_ready(compiled(*arguments))


def with_torch(params, x, y):
    a, b, c, d, e = leaves = [torch.tensor(array, requires_grad=True) for array in params]
    x, y = torch.tensor(x), torch.tensor(y)
    cell = torch.nn.RNN(4, len(c), batch_first=True, dtype=torch.float64)
    weights = {"weight_ih_l0": e, "weight_hh_l0": d, "bias_ih_l0": c, "bias_hh_l0": torch.zeros_like(c)}

    def call():
        cost = 0.5 * ((a + torch.func.functional_call(cell, weights, x)[0] @ b.T - y) ** 2).sum()
        return cost.item(), [gradient.numpy() for gradient in torch.autograd.grad(cost, leaves)]

    return call


def races():
    for T, n_hidden, sequences, target in [(100, 16, 1, 2), (200, 64, 32, 1.5), (5000, 7, 3, None)]:
        case = problem(T, n_hidden, sequences)
        peers = {f"jax scan, unroll {unroll}": with_jax(*case, unroll) for unroll in (1, 4)}
        yield Race(
            f"BPTT, T={T}, N_h={n_hidden}, {sequences} sequence{'s' * (sequences > 1)}",
            lambda case=case: rnn.cost_and_gradient(*case),
            peers | {"torch": with_torch(*case)},
            target,
        )


def on_tape(params, x, y):
    a, b, c, d, e = params
    drive, h, states = c + x @ e.T, np.zeros(len(c)), []
    for t in range(len(x)):
        h = tape.tanh(drive[t] + d @ h)
        states.append(h)
    return 0.5 * ((a + tape.stack(states) @ b.T - y) ** 2).sum()


def calls():
    for T in (300, 3000, 30_000):
        case = params, x, y = problem(T, 12, 1)
        yield f"rnn.predict, T={T:,}", lambda params=params, x=x: rnn.predict(params, x)
        yield f"rnn.backward, T={T:,}", lambda case=case: rnn.backward(*case)
        yield f"rnn.train, 10 steps, T={T:,}", lambda case=case: list(rnn.train(*case, steps=10))
        yield (
            f"the same gradient on the tape, T={T:,}",
            lambda case=case: tape.value_and_gradient(on_tape, *case),
        )
    ragged = [np.ones((T, 4)) for T in range(20, 220)]
    yield (
        "rnn.cost_and_gradient, 200 lengths from 20 to 219",
        lambda: rnn.cost_and_gradient(params, ragged, ragged),
    )
    for T in (300, 20_000):
        walk = np.random.default_rng(0).normal(size=T + 1).cumsum()
        yield f"rnn.fit, T={T:,}", lambda walk=walk: rnn.fit(walk[:-1], walk[1:], progress=False)
