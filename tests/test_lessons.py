"""Every notebook runs to its end without a browser, and every lesson has what a lesson needs."""

import re

import nbformat
import pytest
from nbconvert import HTMLExporter

from course_lib.checks import exercises_of
from course_lib.publish.execute import execute
from tests.support import each_lesson, notebook_of


def run(lesson, edition, folder):
    notebook = execute(notebook_of(lesson, edition), folder)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    pictures = [out.metadata.get("image/png", {}) for out in outputs if "image/png" in out.get("data", {})]
    assert all(len(picture.get("alt", "")) > 20 for picture in pictures), "a picture has no alt text"
    assert [picture["caption"] for picture in pictures if picture.get("failed")] == []
    return notebook, outputs, pictures


@each_lesson
def test_a_lesson_runs_and_has_its_pictures(lesson, tmp_path):
    notebook, _, pictures = run(lesson, "lesson", tmp_path)
    explorers = sum(picture.get("explorer", False) for picture in pictures)
    assert explorers >= 2
    assert len(pictures) - explorers >= 5
    assert HTMLExporter().from_notebook_node(notebook)[0].count("data:image/png;base64") >= len(pictures)


@each_lesson
def test_a_lesson_has_all_its_parts(lesson):
    cells = notebook_of(lesson, "lesson").cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert cells[0].source.startswith(f"# {lesson.number}. ")
    assert (
        len(re.findall(r"[A-Za-z]{2,}", re.sub(r"\$\$.*?\$\$|\$.*?\$", "", prose, flags=re.DOTALL))) >= 1500
    )
    assert prose.count("**Predict") >= 2
    for part in ("## Summary", "## References", f"../exercises/{lesson.name}.ipynb"):
        assert part in prose
    assert sum(cell.metadata.get("slideshow", {}).get("slide_type") == "slide" for cell in cells) >= 12


@each_lesson
@pytest.mark.parametrize(("edition", "status"), [("exercises", "not started"), ("solutions", "passed")])
def test_an_exercise_notebook_runs_to_its_end(lesson, edition, status, tmp_path):
    _, outputs, pictures = run(lesson, edition, tmp_path)
    texts = [output.get("data", {}).get("text/plain", "") for output in outputs]
    for exercise in exercises_of(lesson.topic):
        assert any(text.startswith(f"{exercise.name}: {status}.") for text in texts), exercise.name
    assert pictures or edition == "exercises", "no passed answer drives a picture"
