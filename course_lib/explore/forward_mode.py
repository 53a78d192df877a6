"""The explorers of lesson 04: what becomes of a gradient on its way back, and a cliff in the cost."""

import math

import numpy as np

from course_lib.explore import Explorer, explorer, follow, legend, panels, slider
from course_lib.models import rnn
from course_lib.numerics import optimise
from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, FORWARD, GREY, INK, PARAMETER


@explorer
def gradient_flow() -> Explorer:
    """The length of dC/dh_t in a random network whose cost reads the last step alone."""
    T, N_h = 101, 64
    rng = np.random.default_rng(0)
    d, e, b, x = (rng.normal(size=shape) for shape in ((N_h, N_h), (N_h, 1), (1, N_h), (T, 1)))
    d, b = d / np.abs(np.linalg.eigvals(d)).max(), b / np.linalg.norm(b)
    steps = np.arange(1, T + 1)
    at_the_end = np.eye(T)[-1]

    alt = (
        "Left: the states of a random network pile up at plus and minus one as they saturate. Right: the "
        "length of the gradient at each step, on a log axis, beside a power of the spectral radius."
    )
    fig, (left, right) = panels(alt, 1, 2)
    left.set(xlabel="state $h_{tj}$", ylabel="share of all states", xlim=(-1.05, 1.05), ylim=(0, 1.02))
    right.set(xlabel="step $t$", ylabel=r"$\|\partial C/\partial h_t\|$", xlim=(1, T), yscale="log")
    right.set(ylim=(1e-20, 1e10))
    follow(right)
    right.axhline(1, color=GREY, linewidth=0.6)
    legend(right, loc="lower right")

    def draw(radius: float, scale: float) -> str:
        params = rnn.Params(np.zeros(1), b, np.zeros(N_h), radius * d, e)
        h = rnn.forward(params, scale * x).h
        lengths = np.linalg.norm(rnn.backward(params, scale * x, at_the_end).dC_dh, axis=1)
        counts, edges = np.histogram(h, 15, (-1, 1))
        left.stairs(counts / h.size, edges, color=FORWARD, fill=True)
        right.plot(steps, radius ** (T - steps), ":", color=INK, label=r"$\rho^{\,T-t}$")
        right.plot(steps, lengths, color=BACKWARD, label="gradient")
        return (
            f"Each step back multiplies the gradient by {lengths[0] ** (1 / (T - 1)):.2f} on average. "
            f"The mean slope of tanh is {np.mean(1 - h * h):.2f}."
        )

    radius = slider("spectral radius ρ", 0.8, 0.5, 3.0, 0.05)
    return Explorer(fig, draw, radius=radius, scale=slider("input scale", 0.0, 0.0, 5.0, 0.1))


@explorer
def cliff() -> Explorer:
    """Gradient descent on the bias and the recurrent weight of one neuron, with clipping."""
    T, target, steps = 30, 0.3, 100

    def objective(theta: Array) -> tuple[float, Array]:
        c, d = theta.tolist()
        h = m_c = m_d = 0.0
        for _ in range(T):  # forward mode
            before, h = h, math.tanh(c + d * h)
            m_c, m_d = (1 - h * h) * (1 + d * m_c), (1 - h * h) * (before + d * m_d)
        return 0.5 * (h - target) ** 2, (h - target) * np.array([m_c, m_d])

    c, d = np.meshgrid(np.linspace(-0.3, 1.2, 300), np.linspace(0, 1.5, 120))
    h = np.zeros_like(c)
    for _ in range(T):
        h = np.tanh(c + d * h)
    alt = (
        "Left: a cost surface with a cliff, and the path of gradient descent across it. Right: the cost at "
        "each update, which jumps when the path meets the cliff."
    )
    fig, (left, right) = panels(alt, 3, 2)
    shading = left.contourf(c, d, 0.5 * (h - target) ** 2, np.linspace(0, 0.8, 17), cmap="Greys")
    fig.colorbar(shading, ticks=(0, 0.4, 0.8))
    left.plot(np.arctanh(target) - target * d[d[:, 0] < 1.02, 0], d[d[:, 0] < 1.02, 0], ":", color=INK)
    left.set(xlabel="bias $c$", ylabel="recurrent weight $d$", xlim=(-0.3, 1.2), ylim=(0, 1.5))
    right.set(xlabel="update", ylabel="cost", xlim=(0, steps), ylim=(0, 0.45))
    follow(right)

    def draw(limit: float, rate: float) -> str:
        start = np.array([0.3, 1.3])
        run = list(optimise.descend(objective, start, lambda g, _: g, steps, rate, None, limit))
        points = np.array([step.params for step in run])
        left.plot(*points.T, ".-", color=PARAMETER, linewidth=1, markersize=4)
        right.plot([step.cost for step in run], color=PARAMETER)
        moves = np.linalg.norm(np.diff(points, axis=0), axis=1)
        return (
            f"The first step has length {moves[0]:.3f} and the longest {moves.max():.3f}. "
            f"The last cost is {run[-1].cost:.4f}."
        )

    limit = slider("clip at", 100.0, 0.1, 100.0, log=True)
    return Explorer(fig, draw, limit=limit, rate=slider("learning rate η", 0.05, 0.02, 0.2, 0.01))
