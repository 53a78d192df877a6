"""The explorers of lesson 04: what becomes of a gradient on its way back, and a cliff in the cost."""

import math

import numpy as np

from course_lib.explore import view
from course_lib.explore.base import Explorer, explorer, slider
from course_lib.models import rnn
from course_lib.numerics import optimise
from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, FORWARD, GREY, INK, PARAMETER, figure


@explorer
def gradient_flow() -> Explorer:
    """The length of dC/dh_t in a random network whose cost reads the last step alone."""
    T, N_h = 101, 64
    rng = np.random.default_rng(0)
    d, e, b, x = (rng.normal(size=shape) for shape in ((N_h, N_h), (N_h, 1), (1, N_h), (T, 1)))
    d, b = d / np.abs(np.linalg.eigvals(d)).max(), b / np.linalg.norm(b)
    steps = np.arange(1, T + 1)
    at_the_end = np.eye(T)[-1]

    fig, (left, right) = figure(
        "Left: the states of a random network pile up at plus and minus one as they saturate. Right: the "
        "length of the gradient at each step, on a log axis, beside a power of the spectral radius.",
        ncols=2,
        size=(9, 3.2),
        width_ratios=(1, 2),
    )
    left.set(xlabel="state $h_{tj}$", ylabel="share of all states", xlim=(-1.05, 1.05), ylim=(0, 1.02))
    right.set(xlabel="step $t$", ylabel=r"$\|\partial C/\partial h_t\|$", xlim=(1, T), yscale="log")
    right.set(ylim=(1e-20, 1e10))
    view.follow(right)
    right.axhline(1, color=GREY, linewidth=0.6)
    edges = np.linspace(-1, 1, 16)
    states = left.stairs(np.zeros(15), edges, color=FORWARD, fill=True, animated=True)
    (power,) = right.plot([], [], ":", color=INK, label=r"$\rho^{\,T-t}$", animated=True)
    (line,) = right.plot([], [], color=BACKWARD, label="gradient", animated=True)
    right.legend(loc="lower right")

    def draw(radius: float, scale: float) -> str:
        params = rnn.Params(np.zeros(1), b, np.zeros(N_h), radius * d, e)
        h = rnn.forward(params, scale * x).h
        lengths = np.linalg.norm(rnn.backward(params, scale * x, at_the_end).dC_dh, axis=1)
        states.set_data(np.histogram(h, edges)[0] / h.size)
        power.set_data(steps, radius ** (T - steps))
        line.set_data(steps, lengths)
        return (
            f"Each step back multiplies the gradient by {lengths[0] ** (1 / (T - 1)):.2f} on average. "
            f"The mean slope of tanh is {np.mean(1 - h * h):.2f}."
        )

    return Explorer(
        fig,
        draw,
        radius=slider("spectral radius ρ", 0.8, 0.5, 3.0, 0.05),
        scale=slider("input scale", 0.0, 0.0, 5.0, 0.1),
    )


@explorer
def cliff() -> Explorer:
    """Gradient descent on the bias and the recurrent weight of one neuron, with clipping."""
    T, target, steps = 30, 0.3, 100

    def objective(theta: Array) -> tuple[float, Array]:
        (c, d) = theta.tolist()
        h = 0.0
        m_c = 0.0
        m_d = 0.0
        for _ in range(T):  # forward mode
            before, h = h, math.tanh(c + d * h)
            m_c, m_d = (1 - h * h) * (1 + d * m_c), (1 - h * h) * (before + d * m_d)
        return 0.5 * (h - target) ** 2, (h - target) * np.array([m_c, m_d])

    c, d = np.meshgrid(np.linspace(-0.3, 1.2, 300), np.linspace(0, 1.5, 120))
    h = np.zeros_like(c)
    for _ in range(T):
        h = np.tanh(c + d * h)
    fig, (left, right) = figure(
        "Left: a cost surface with a cliff, and the path of gradient descent across it. Right: the cost at "
        "each update, which jumps when the path meets the cliff.",
        ncols=2,
        size=(9, 3.2),
        width_ratios=(3, 2),
    )
    shading = left.contourf(c, d, 0.5 * (h - target) ** 2, np.linspace(0, 0.8, 17), cmap="Greys")
    fig.colorbar(shading, ticks=(0, 0.4, 0.8))
    left.plot(np.arctanh(target) - target * d[d[:, 0] < 1.02, 0], d[d[:, 0] < 1.02, 0], ":", color=INK)
    left.set(xlabel="bias $c$", ylabel="recurrent weight $d$", xlim=(-0.3, 1.2), ylim=(0, 1.5))
    right.set(xlabel="update", ylabel="cost", xlim=(0, steps), ylim=(0, 0.45))
    view.follow(right)
    (path,) = left.plot([], [], ".-", color=PARAMETER, linewidth=1, markersize=4, animated=True)
    (curve,) = right.plot([], [], color=PARAMETER, animated=True)

    def draw(limit: float, rate: float) -> str:
        run = list(
            optimise.descend(objective, np.array([0.3, 1.3]), lambda g, _: g, steps, rate, None, limit)
        )
        points = np.array([step.params for step in run])
        path.set_data(*points.T)
        curve.set_data(range(len(run)), [step.cost for step in run])
        moves = np.linalg.norm(np.diff(points, axis=0), axis=1)
        return (
            f"The first step has length {moves[0]:.3f} and the longest {moves.max():.3f}. "
            f"The last cost is {run[-1].cost:.4f}."
        )

    return Explorer(
        fig,
        draw,
        limit=slider("clip at", 100.0, 0.1, 100.0, log=True),
        rate=slider("learning rate η", 0.05, 0.02, 0.2, 0.01),
    )
