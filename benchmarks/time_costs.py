"""Likelihood costs and the Sharpe-ratio portfolio."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Race
from course_lib.data import market
from course_lib.models import costs, portfolio, rnn


def minus_sharpe(params, x, y, kappa):
    a, b, c, d, e = params

    def step(h, drive):
        h = jnp.tanh(drive + d @ h)
        return h, h

    w = jnp.tanh(a + jax.lax.scan(step, jnp.zeros_like(c), c + x @ e.T)[1] @ b.T) / len(a)
    r = (w * y - kappa * jnp.abs(jnp.diff(w, axis=0, prepend=0.0))).sum(axis=1)
    return -r.mean() / r.std()


def races():
    compiled = jax.jit(jax.value_and_grad(minus_sharpe))
    for y, n_hidden in ((market.simulate(10_000, 3.9).y, 4), (market.currency_returns().to_numpy(), 16)):
        params, x = rnn.init(y.shape[1], n_hidden, y.shape[1]), portfolio.inputs(y)
        params = params._replace(a=params.a + 0.1)  # off the corner of |trade|, where conventions differ
        arguments = jax.device_put((tuple(params), x, y, 2e-4))
        yield Race(
            f"Sharpe ratio and gradient, T={len(y):,}, N_y={y.shape[1]}, N_h={n_hidden}",
            partial(rnn.cost_and_gradient, params, x, y, portfolio.sharpe_cost(2e-4)),
            {"jax scan": lambda arguments=arguments: jax.block_until_ready(compiled(*arguments))},
        )


def calls():
    for T in (700, 70_000):
        y_hat, y = np.random.default_rng(0).normal(0, 0.01, size=(2, T, 4))
        params, r = rnn.init(4, 6, 4), y[:, 0]
        for label, call in {
            "costs.bernoulli": partial(costs.bernoulli, y_hat, y > 0),
            "costs.categorical": partial(costs.categorical, y_hat, y.argmax(axis=1)),
            "costs.gaussian": partial(costs.gaussian, y_hat, y[:, :2]),
            "costs.sigmoid": partial(costs.sigmoid, y_hat),
            "costs.log_softmax": partial(costs.log_softmax, y_hat),
            "portfolio.inputs": partial(portfolio.inputs, y),
            "portfolio.weights": partial(portfolio.weights, params, y),
            "portfolio.returns": partial(portfolio.returns, y_hat, y, 1e-4),
            "portfolio.sharpe": partial(portfolio.sharpe, r),
            "portfolio.yearly": partial(portfolio.yearly, r),
            "portfolio.sharpe_cost": partial(portfolio.sharpe_cost(1e-4), y_hat, y),
            "portfolio.backtest, 10 steps of train": partial(portfolio.backtest, y, T // 2, steps=10),
            "market.simulate": partial(market.simulate, T, 2.0),
        }.items():
            yield f"{label}, T={T:,}", call
