"""The explorers, a module for each lesson, and what they are built from."""

from course_lib.explore.base import Explorer, choice, explorer, panels, recording, slider, switch
from course_lib.explore.trainer import Trainer
from course_lib.explore.view import follow, legend

__all__ = [
    "Explorer",
    "Trainer",
    "choice",
    "explorer",
    "follow",
    "legend",
    "panels",
    "recording",
    "slider",
    "switch",
]
