"""The copy of the course that students get."""

from collections.abc import Collection
from pathlib import Path

import nbformat

from course_lib.publish.build import state_of
from course_lib.publish.folder import require_ours, write_files
from course_lib.publish.materials import coursework
from course_lib.syllabus import Lesson


def export_student(folder: Path, lessons: Collection[Lesson]) -> list[str]:
    """Add these lessons to the folder. Returns the files that were kept because they have been changed."""
    files = coursework(folder, lessons, installable=True)
    require_ours(folder, files)
    start = folder / "start.ipynb"
    if state_of(start, nbformat.reads(files[start.name].decode(), 4)) == "behind":
        # JupyterLab may have saved it, but nobody wrote in it, and it needs new links.
        start.unlink(missing_ok=True)
    return write_files(folder, files)
