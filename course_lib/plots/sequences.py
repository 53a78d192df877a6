"""Drawings for lesson 01."""

import numpy as np
from matplotlib.patches import FancyBboxPatch

from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, BAND, BLUE, GREY, INK, MIST, TRUTH, Picture, arrow, figure, sketch
from course_lib.syllabus import PARTS


def bells(times: Array, values: Array, means: Array, sigma: float) -> Picture:
    """A series, with each step's predictive density drawn sideways and its log at the outcome above."""
    alt = "Each year has a bell curve of its own. A bar marks its height at the value that came."
    fig, ax = figure(alt, size=(9, 3.4))
    ax.plot(times, values, "o", **TRUTH, zorder=3)
    z = np.linspace(-3.2, 3.2, 80)
    low, high = min(means.min() - 3.3 * sigma, values.min()), max(means.max() + 3.3 * sigma, values.max())
    for time, value, mean in zip(times, values, means):
        height = np.exp(-(((value - mean) / sigma) ** 2) / 2)
        ax.fill_betweenx(mean + sigma * z, time, time + 0.7 * np.exp(-(z**2) / 2), **BAND | {"alpha": 0.25})
        ax.plot([time, time + 0.7 * height], [value, value], color=BLUE, linewidth=3, solid_capstyle="butt")
        ax.text(time, high, f"{np.log(height / np.sqrt(2 * np.pi) / sigma):.1f}", color=BLUE, ha="center")
    ax.set(xlabel="year", ylabel="sunspots", xticks=times, ylim=(low, high + sigma))
    ax.set_title("log of each bell's height at the value that came", color=BLUE)
    return fig


def course_map() -> Picture:
    """The three parts, each with a sketch of its hidden state above its lessons."""
    alt = (
        "The course map. Part I, lessons 1 to 5: a computed state. Part II, lessons 6 to 8: a random state. "
        "Part III, lessons 9 to 15: continuous time. Values run forwards, and corrections backwards."
    )
    fig, ax = sketch(alt, (9, 4.4), xlim=(0, 9), ylim=(0, 4.4))
    for k, (part, lessons) in enumerate(PARTS.items()):
        left = 3 * k + 0.12
        number, heading = part.split(". ")
        ax.add_patch(FancyBboxPatch((left, 0.95), 2.76, 3.3, "round,pad=0.08", fc="#F7F7F7", ec=MIST))
        ax.text(left, 4.07, number, color=GREY)
        ax.text(left, 3.82, heading, weight="bold")
        for row, lesson in enumerate(lessons):
            ax.text(left, 2.55 - 0.255 * row, f"{lesson.number}  {lesson.title}", size=9.3)
    ax.text(1.35, 2.55, "← you are here", color=BLUE, size=9.3)

    steps, heights = np.linspace(0.5, 2.5, 5), 3.25 + 0.2 * np.array([-0.7, 0.5, 0.9, -0.3, 0.3])
    for shift in (0, 3):
        ax.plot(steps + shift, heights, "o", color=INK, markersize=8 if shift == 0 else 4)
        for n in range(4):
            arrow(ax, (steps[n] + shift, heights[n]), (steps[n + 1] + shift, heights[n + 1]), INK, 6)
    for size in (17, 28):
        ax.plot(steps + 3, heights, "o", color=BLUE, alpha=0.17, markersize=size, markeredgewidth=0)
    t = np.linspace(0.4, 2.6, 150)
    smooth = np.polyval(np.polyfit(steps, heights, 3), t)
    noise = np.random.default_rng(0).normal(0, 0.013, (150, 6)).cumsum(axis=0)
    ax.plot(t + 6, smooth[:, None] + noise, color=BLUE, alpha=0.45, linewidth=0.7)
    ax.plot(t + 6, smooth, **TRUTH)

    arrow(ax, (0.1, 0.5), (8.9, 0.5), BLUE, 0)
    ax.text(0.1, 0.58, "forwards: compute a value", color=BLUE)
    arrow(ax, (8.9, 0.32), (0.1, 0.32), BACKWARD, 0)
    ax.text(8.9, 0.08, "backwards: what the future says about the present", color=BACKWARD, ha="right")
    return fig
