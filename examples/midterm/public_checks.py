"""The checks that students get. Each tries one small example, and the marks come from other inputs."""

import numpy as np

from course_lib.checks.compare import arrays, numbers
from course_lib.checks.exercise import exercise
from course_lib.checks.slips import expect
from course_lib.checks.verdict import Mistake

TITLE = "Midterm: lessons 01 to 08"
FINE = "Right on one small example. The marks come from longer ones, so test those yourself."


@exercise("A connection that skips a step", "extend", marks=9, exact=True)
def check_skip_gradient(answer, rng):
    example = {"d": 0.0, "w": 0.0, "x": np.array([np.arctanh(0.5), 0.0]), "y": np.array([0.0, 1.0])}
    got = arrays(answer(*example.values()), dC_dd=(), dC_dw=())
    expect("the pair", got, [-0.5, 0.0], Mistake("example", "Off for two steps with d = w = 0.", **example))
    return FINE


@exercise("Tuning a moving average as it runs", "extend", marks=6, exact=True)
def check_smoothing_influence(answer, rng):
    x = np.array([3.0])
    got = numbers(answer(0.5, x), (1,))
    expect("the result", got, [3.0], Mistake("example", "Off for one step.", alpha=0.5, x=x))
    return FINE


@exercise("Polls of different sizes", "extend", marks=11, library="models")
def check_poll_filter(answer, rng):
    example = {"m0": 0.0, "P0": 1.0, "Q": 1.0, "R": 4.0, "x": np.array([2.0]), "n": np.array([4])}
    got = arrays(answer(*example.values()), means=(1,), variances=(1,), loglik=())
    for name, yours, right in zip(("means", "variances", "loglik"), got, ([1.0], [0.5], -2.2655121)):
        expect(name, yours, right, Mistake("example", "Off for a single poll.", **example))
    return FINE
