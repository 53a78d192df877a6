from functools import partial

import numpy as np

from course_lib.numerics import tape
from tests.answers import right, wrong

right("feedback_state_slope")(lambda y_hat, y, g, b, d, w: g * (d + b * w) - b * (y - y_hat))
wrong("feedback_state_slope", "feedback path dropped")(lambda y_hat, y, g, b, d, w: (y_hat - y) * b + g * d)
wrong("feedback_state_slope", "recurrent term dropped")(lambda y_hat, y, g, b, d, w: (y_hat - y + g * w) * b)
wrong("feedback_state_slope", "wrong feedback path")(
    lambda y_hat, y, g, b, d, w: (y_hat - y) * b + g * (d + w)
)
wrong("feedback_state_slope", "wrong without feedback")(lambda y_hat, y, g, b, d, w: y_hat - y + g * d)


def on_tape(params, x, y, alpha=1.0, h=0.0, fed=None):
    a, b, c, d, e = params
    h, cost, x_t = h + np.zeros(len(c)), 0, x[0]
    for t in range(len(y)):
        h = (1 - alpha) * h + alpha * tape.tanh(c + d @ h + e @ (x_t if fed else x[t]))
        cost = cost + ((a + b @ h - y[t]) ** 2).sum() / 2
        x_t = fed and fed(a + b @ h, y[t])
    return cost


def by_hand(params, alpha, x, y, slip=None, h0=0.0):
    """BPTT for a leaky cell, with one slip. Returns the gradient, dC/dalpha, dC/dh0 and dC/dx."""
    a, b, c, d, e = params
    h, new = [h0 + np.zeros(len(c))], []
    for x_t in x:
        new.append(np.tanh(c + d @ h[-1] + e @ x_t))
        h.append((1 - alpha) * h[-1] + alpha * new[-1])
    total, d_alpha, d_x, dh, dp = [0 * array for array in params], 0, [], 0 * c, 0 * c
    for t in reversed(range(len(x))):
        error = a + b @ h[t + 1] - y[t]
        future = {"cut": 0, "row": d @ dp, "dh": d.T @ dh}.get(slip, d.T @ dp)
        dh = b.T @ error + future + (slip != "no leak") * (1 - alpha) * dh
        dp = dh * alpha * (1 - (h[t + 1] if slip == "slope of h" else new[t]) ** 2)
        tail = h[t + 1] if slip == "h_t" else h[t]
        shares = error, np.outer(error, h[t + 1]), dp, np.outer(dp, tail), np.outer(dp, x[t])
        total = [(slip != "=") * before + share for before, share in zip(total, shares)]
        d_alpha += dh @ (new[t] - (slip != "alpha once") * h[t])
        d_x.insert(len(d_x) if slip == "appended" else 0, e.T @ (dh if slip == "skips tanh" else dp))
    return total, d_alpha, dh if slip == "h_1" else d.T @ dp, d_x


right("bptt_gradient")(lambda params, x, y: tape.value_and_gradient(on_tape, params, x, y)[1])
for slip, misconception in {
    "cut": "recurrent term dropped",
    "row": "d not transposed",
    "dh": "wrong recurrent term",
    "=": "steps not summed",
    "h_t": "wrong state in dC/dd",
}.items():
    wrong("bptt_gradient", misconception)(lambda params, x, y, slip=slip: by_hand(params, 1, x, y, slip)[0])


@right("input_slopes")
def inputs_on_tape(params, h0, x, y):
    return tape.value_and_gradient(lambda both: on_tape(params, both[1], y, h=both[0]), (h0, x))[1]


wrong("input_slopes", "h0 ignored")(lambda params, h0, x, y: inputs_on_tape(params, 0 * h0, x, y))
for slip, misconception in {
    "cut": "wrong before the last step",
    "skips tanh": "wrong input rule",
    "h_1": "wrong first state",
    "appended": "reversed order",
}.items():
    wrong("input_slopes", misconception)(lambda p, h0, x, y, slip=slip: by_hand(p, 1, x, y, slip, h0)[2:])


@right("leaky_gradient")
def leaky_on_tape(params, alpha, x, y):
    return tape.value_and_gradient(lambda both: on_tape(both[0], x, y, both[1]), (params, alpha))[1]


for slip, misconception in {
    "cut": "recurrent term dropped",
    "no leak": "leak path wrong",
    "slope of h": "wrong slope of the leaky tanh",
    "alpha once": "wrong slope for alpha",
}.items():
    wrong("leaky_gradient", misconception)(lambda *args, slip=slip: by_hand(*args, slip)[:2])


def free_run(params, x1, y, fed=lambda y_hat, y: y_hat):
    return tape.value_and_gradient(partial(on_tape, fed=fed), params, [x1], y)[1]


def as_data(*args):
    return free_run(*args, fed=lambda y_hat, y: y_hat.value)


right("free_run_gradient")(free_run)
wrong("free_run_gradient", "feedback path dropped")(as_data)
wrong("free_run_gradient", "targets fed back")(lambda *args: free_run(*args, fed=lambda y_hat, y: y))
wrong("free_run_gradient", "output gradient not total")(
    lambda *args: as_data(*args)[:2] + free_run(*args)[2:]
)
