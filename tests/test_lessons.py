"""Every notebook runs to its end without a browser, and every lesson has what a lesson needs."""

import copy
import random
import re

import nbformat
import pytest
from nbconvert import HTMLExporter

from course_lib.checks import exercises_of
from course_lib.publish.execute import execute
from tests.support import each_lesson, notebook_of


def on_a_slide(cell):
    return cell.metadata.get("slideshow", {}).get("slide_type") != "skip"


def shown(cell):
    """What a reader sees of a cell's output."""
    parts = [out.get("data", {"text/plain": out.get("text")}) for out in cell.outputs]
    return [part for part in parts if any(part.values())]  # a progress bar leaves an empty one


def run(lesson, edition, folder, again=lambda cells: []):
    """Run a notebook, and then the slides' cells that `again` picks, which must show the same as before."""
    notebook = notebook_of(lesson, edition)
    cells = list(notebook.cells)
    repeated = again([cell for cell in cells if cell.cell_type == "code" and on_a_slide(cell)])
    notebook.cells += [copy.deepcopy(cell) for cell in repeated]
    execute(notebook, folder)
    changed = [
        first.source
        for first, second in zip(repeated, notebook.cells[len(cells) :])
        if shown(first) != shown(second) and "# timed" not in first.source.lower()
    ]
    assert changed == [], "these cells show something else when they are run again"
    notebook.cells = cells
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    pictures = [out.metadata.get("image/png", {}) for out in outputs if "image/png" in out.get("data", {})]
    assert all(len(picture.get("alt", "")) > 20 for picture in pictures), "a picture has no alt text"
    assert [picture["caption"] for picture in pictures if picture.get("failed")] == []
    return notebook, outputs, pictures


@each_lesson
def test_a_lesson_runs_has_its_pictures_and_its_slides_run_again_backwards(lesson, tmp_path):
    notebook, _, pictures = run(lesson, "lesson", tmp_path, again=lambda cells: cells[::-1])
    explorers = sum(picture.get("explorer", False) for picture in pictures)
    assert explorers >= 2
    assert len(pictures) - explorers >= 5
    assert HTMLExporter().from_notebook_node(notebook)[0].count("data:image/png;base64") >= len(pictures)


@pytest.mark.slow
@each_lesson
def test_slides_run_again_in_any_order(lesson, tmp_path):
    run(lesson, "lesson", tmp_path, again=lambda cells: cells + random.Random(0).sample(cells, len(cells)))


@each_lesson
def test_a_lesson_has_all_its_parts(lesson):
    cells = notebook_of(lesson, "lesson").cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert cells[0].source.startswith(f"# {lesson.number}. ")
    words = re.sub(r"\$\$.*?\$\$|\$.*?\$|</?[a-z][^>]*>", "", prose, flags=re.DOTALL)
    assert 1500 <= len(re.findall(r"[A-Za-z]{2,}", words)) <= 3000
    prompts = [cell for cell in cells if "**Predict" in cell.source]
    questions = [cell for cell in cells if 'class="choice"' in cell.source]
    assert len(prompts) >= 2
    assert 3 <= len(questions) <= 4
    assert all(map(on_a_slide, prompts + questions))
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
