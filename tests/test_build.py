import shutil

import nbformat
import pytest

from course_lib.publish.build import build
from course_lib.publish.notebooks import from_source
from course_lib.syllabus import LESSONS
from tests.support import ROOT

SOURCE = """\
# %% [markdown]
# Why σ²?
# ### BEGIN SOLUTION
# Secret.
# ### END SOLUTION

# %%
def f(x):
    ### BEGIN SOLUTION
    return "Secret"
    ### END SOLUTION
"""


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "solutions" / "src" / "03_bptt.py"
    path.parent.mkdir(parents=True)
    path.write_text(SOURCE, encoding="utf-8")
    build(tmp_path, LESSONS)
    return path


def change(path, edit):
    notebook = nbformat.read(path, 4)
    edit(notebook)
    nbformat.write(notebook, path)


def test_the_committed_notebooks_are_level_with_their_sources():
    assert {
        path.name for path, state in build(ROOT, LESSONS, dry_run=True).items() if state != "current"
    } == set()


def test_exercises_lose_their_answers_and_builds_repeat_exactly(source, tmp_path):
    built = tmp_path / "exercises" / "03_bptt.ipynb"
    first = built.read_bytes()
    sources = [cell.source for cell in nbformat.read(built, 4).cells]
    assert sources[0].startswith("Why σ²?\n*Your answer here.*")
    assert "course check exercises/03_bptt.ipynb" in sources[0] and "docs/students.md" in sources[0]
    assert sources[1:] == ["def f(x):\n    raise NotImplementedError"]
    shutil.rmtree(built.parent)
    build(tmp_path, LESSONS)
    assert built.read_bytes() == first


@pytest.mark.parametrize(
    "edit",
    [
        lambda notebook: notebook.cells[1].update(source="def f(x): return 1"),
        lambda notebook: notebook.cells.append(nbformat.v4.new_markdown_cell("My notes")),
        lambda notebook: notebook.cells[0].metadata.update(tags=["slide"]),
        lambda notebook: notebook.cells[0].metadata.update(slideshow={"slide_type": "fragment"}),
        lambda notebook: (notebook.metadata.clear(), notebook.cells.pop()),
    ],
)
def test_an_edited_notebook_is_never_overwritten(source, tmp_path, edit):
    built = tmp_path / "exercises" / "03_bptt.ipynb"
    change(built, edit)
    work = built.read_bytes()
    source.write_text(SOURCE.replace("Why", "Whence"), encoding="utf-8")
    assert build(tmp_path, LESSONS)[built] == "edited"
    assert built.read_bytes() == work


def test_answering_or_running_does_not_put_a_notebook_behind(source, tmp_path):
    change(tmp_path / "exercises" / "03_bptt.ipynb", lambda notebook: notebook.cells[1].update(source="1"))
    solution = tmp_path / "solutions" / "03_bptt.ipynb"
    change(solution, lambda notebook: notebook.cells[1].update(execution_count=4))
    saved = {
        "tags": [],
        "editable": True,
        "slideshow": {"slide_type": ""},
        "jupyter": {"source_hidden": True},
    }
    change(solution, lambda notebook: notebook.cells[1].metadata.update(saved))  # as JupyterLab may
    assert set(build(tmp_path, LESSONS, dry_run=True).values()) == {"current"}
    source.write_text(SOURCE.replace("Secret", "Other"), encoding="utf-8")
    assert build(tmp_path, LESSONS)[solution] == "behind"
    assert "Other" in solution.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("marker", "slip"),
    [
        ("    ### END SOLUTION\n", ""),
        ("    ### BEGIN SOLUTION\n", ""),
        ("    ### END", "    ### BEGIN"),
        ("SOLUTION", "SOLUTON"),
        ("    ### ", "    ## "),
        ("BEGIN SOLUTION\n    return", "BEGIN SOLUTION return"),
        ("    return", "# %%\n    return"),
        ("SOLUTION", "solution"),
    ],
)
def test_a_bad_marker_fails_the_build(source, marker, slip):
    source.write_text(SOURCE.replace(marker, slip), encoding="utf-8")
    with pytest.raises(ValueError, match=r"03_bptt.py, cell \d: .*SOLUTION"):
        from_source(source, "exercises")
