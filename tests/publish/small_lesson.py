"""A lesson with one of everything, which runs in a moment."""

from course_lib.publish.build import as_bytes
from course_lib.publish.notebooks import from_source

SOURCE = """
# %% [markdown] tags=["slide"]
# # A small lesson
# It has some mathematics, $e^{i\\pi} = -1$.

# %%
import itertools

from course_lib.explore.base import Explorer, choice, slider, switch
from course_lib.explore.trainer import Trainer
from course_lib.plots import figure

# %%
def ramp(draw, **settings):
    fig, ax = figure("A line whose slope follows the controls.")
    ax.set(xlim=(0, 1), ylim=(-100, 100))
    (line,) = ax.plot([0, 1], [0, 0], animated=True)
    return fig, lambda *history, **values: line.set_ydata([0, slope := draw(*history, **values)]) or f"<Slope> {slope}."

# %% [markdown] tags=["slide"]
# ## Some code

# %% tags=["more"]
print(6 * 7)

# %% [markdown] tags=["slide"]
# ## An explorer

# %% [markdown]
# **Predict, then slide.** What happens at a slope of 37?

# %% tags=["more"]
Explorer(*ramp(lambda slope, flip: -slope if flip else slope), slope=slider("slope", 5, 0, 90), flip=switch("flip"))

# %% [markdown] tags=["slide"]
# ### Question: which way?
#
# - [ ] Down.
#   That needs the flip.
# - [x] Up.
#   The slope is positive.

# %% [markdown] tags=["slide"]
# ## A trainer

# %% tags=["more"]
fig, draw = ramp(lambda history: history[-1])
Trainer(fig, lambda stride: iter(range(0, 31 * stride, stride)), draw, pace=20, stride=choice("stride", [1, 3]))
"""


def small_lesson(folder, source=SOURCE):
    """The bytes of the notebook."""
    (folder / "small.py").write_text(source, encoding="utf-8")
    return as_bytes(from_source(folder / "small.py", "lesson"))
