"""A course folder for nbgrader, whose test cells call the same checks."""

import re
from collections.abc import Collection
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from course_lib.assignments import assignments_for
from course_lib.checks import find_exercise
from course_lib.publish.build import as_bytes
from course_lib.publish.folder import write_files
from course_lib.publish.notebooks import BEGIN, assemble, from_source
from course_lib.syllabus import Lesson

_CONFIG = """\
c = get_config()  # noqa: F821
c.CourseDirectory.course_id = "recurrent-models"
c.ClearSolutions.code_stub = {"python": "raise NotImplementedError"}
c.ExecutePreprocessor.timeout = 60
c.Execute.timeout = 60
"""


def _role(
    cell: NotebookNode, name: str, *, solution: bool = False, points: int | None = None
) -> NotebookNode:
    role = {"grade_id": name, "solution": solution, "locked": not solution, "grade": points is not None}
    cell.metadata["nbgrader"] = role | {"schema_version": 3, "task": False}
    if points is not None:
        cell.metadata["nbgrader"]["points"] = points
    return cell


def _assignment(source: Path) -> NotebookNode:
    cells = []
    for number, cell in enumerate(from_source(source, "nbgrader").cells, 1):
        cell.source = re.sub(r"\[([^]]+)\]\(\.\./[^)]+\)", r"\1", cell.source)  # the lessons are elsewhere
        cells.append(cell)
        if BEGIN in cell.source:  # nbgrader insists on points for a written answer
            _role(cell, f"answer-{number}", solution=True, points=0 if cell.cell_type == "markdown" else None)
        if checked := re.fullmatch(r"check\((\w+)\)", cell.source):
            name = checked[1]
            cell.source = f'from course_lib.checks import require\n\nrequire("{name}", {name})'
            _role(cell, name, points=find_exercise(name).marks)
    return assemble([nbformat.from_dict(cell) for cell in cells])


def export_nbgrader(folder: Path, lessons: Collection[Lesson]) -> list[str]:
    """Write the course. Returns the files that were kept because they have been changed."""
    files = {"nbgrader_config.py": _CONFIG.encode()}
    for assignment in assignments_for(lessons):
        if assignment.source is None:
            raise ValueError(
                "The nbgrader export needs the solutions, which only the repository has. Run it there."
            )
        files[f"source/{assignment.name}/{assignment.name}.ipynb"] = as_bytes(_assignment(assignment.source))
    return write_files(folder, files)
