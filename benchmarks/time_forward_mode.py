"""Forward mode and truncated BPTT (2 inputs, 2 outputs)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Race
from course_lib.models import forward_mode, rnn


def problem(T, n_hidden):
    return rnn.init(2, n_hidden, 2), *np.random.default_rng(0).normal(size=(2, T, 2))


def cost(params, x, y, window):
    a, b, c, d, e = params

    def step(h, row):
        x_t, y_t, cut = row
        h = jnp.tanh(c + d @ (jnp.where(cut, jax.lax.stop_gradient(h), h) if window else h) + e @ x_t)
        return h, 0.5 * jnp.sum((a + b @ h - y_t) ** 2)

    total = jax.lax.scan(step, jnp.zeros_like(c), (x, y, jnp.arange(len(x)) % (window or 1) == 0))[1].sum()
    return total, total


def with_jax(mode, params, x, y, window=None):
    compiled = jax.jit(mode(partial(cost, window=window), has_aux=True))
    arguments = jax.device_put((tuple(params), x, y))
    return lambda: jax.block_until_ready(compiled(*arguments))[::-1]


def races():
    for T, n_hidden in [(1000, 4), (300, 24)]:
        case = problem(T, n_hidden)
        peers = {"jax jacfwd": with_jax(jax.jacfwd, *case)}
        yield Race(f"RTRL, T={T}, N_h={n_hidden}", partial(rnn.rtrl, *case), peers)
    case = problem(2000, 32)
    peers = {"jax scan, keeping all states": with_jax(jax.grad, *case, 50)}
    yield Race("Truncated BPTT, T=2000, N_h=32, window 50", partial(rnn.truncated_bptt, *case, 50), peers)


def calls():
    for T in (300, 30_000):
        case = problem(T, 12)
        yield f"rnn.rtrl, T={T:,}", partial(rnn.rtrl, *case)
        yield f"rnn.truncated_bptt, window 30, T={T:,}", partial(rnn.truncated_bptt, *case, 30)
        yield f"forward_mode.prices, T={T:,}", partial(forward_mode.prices, 2, 12, 2, T)
