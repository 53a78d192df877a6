"""The allow-list: everything that a student may be given, as bytes under relative paths."""

import re
from collections.abc import Collection
from pathlib import Path

from course_lib.assignments import assignments
from course_lib.paths import PACKAGE, checkout
from course_lib.publish.build import as_bytes, notebooks_of, stamped
from course_lib.publish.start_page import start_page
from course_lib.syllabus import LESSONS, PRIMER, Lesson

Files = dict[str, bytes]
_READING = ("docs/notation.md", "docs/students.md", "docs/library/*.md")
_SET_UP = ("LICENSE", "README.md", "Makefile", "environment.yml", "pyproject.toml")
_LIBRARY = ("**/*.py", "py.typed", "data/*.csv", "data/CREDITS.md", "grading/templates/*", "publish/assets/*")
_README = """\
# Recurrent statistical models

A course in Jupyter notebooks. With Python 3.11 or newer, on Linux or macOS:

    make lab

On Windows, or wherever you use conda:

    conda env create -f environment.yml
    conda activate recurrent-course
    course lab

The [guide for students](docs/students.md) explains the rest.
"""


def visible_files(root: Path, patterns: Collection[str]) -> Files:
    paths = sorted(path for pattern in patterns for path in root.glob(pattern) if path.is_file())
    visible = [
        path for path in paths if not any(part.startswith(".") for part in path.relative_to(root).parts)
    ]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in visible}


def from_repository(root: Path) -> Files:
    """Notebooks come from their sources, since the copies in a checkout may hold someone's answers."""
    files = visible_files(root, _READING + _SET_UP)
    for path, notebook in notebooks_of(root):
        if path.parent in (root / "notebooks", root / "exercises"):
            files[path.relative_to(root).as_posix()] = as_bytes(notebook)
    # A student's copy has no tests, benchmarks or sources, so its set-up files lose what is about those.
    project = files["pyproject.toml"].split(b"\n[tool.hatch.build.targets.wheel.hooks")[0]
    return files | {
        "README.md": _README.encode(),
        "Makefile": files["Makefile"].split(b"\n# For developers")[0],
        "environment.yml": files["environment.yml"].replace(b".[test]", b"."),
        "pyproject.toml": re.sub(rb"(?s)\[project.optional-dependencies\].*?\n\n", b"", project),
    }


def materials() -> Files:
    """All lessons and exercises, what to read beside them, and the files that set them up."""
    if root := checkout():
        return from_repository(root)
    shipped = PACKAGE / "materials"
    names = [PRIMER, *(assignment.name for assignment in assignments())]
    notebooks = tuple(f"{folder}/{name}.ipynb" for folder in ("notebooks", "exercises") for name in names)
    return visible_files(shipped if shipped.is_dir() else PACKAGE.parent, _READING + _SET_UP + notebooks)


def coursework(folder: Path, lessons: Collection[Lesson] = LESSONS, *, installable: bool = False) -> Files:
    """What to add to a student's folder for these lessons. `installable` adds the library and its set-up."""
    later = {f"{x.name}.ipynb" for x in assignments() if x.lesson not in lessons}
    files = {name: content for name, content in materials().items() if Path(name).name not in later}
    files["start.ipynb"] = start_for(folder, files)
    if not installable:
        return {name: content for name, content in files.items() if name not in _SET_UP}
    return files | _package()


def start_for(folder: Path, coming: Collection[str]) -> bytes:
    """The start page, with links to what the folder holds already and to the files that are coming."""
    names = {*coming, *(path.relative_to(folder).as_posix() for path in folder.glob("[en]*/**/*.ipynb"))}
    available = [lesson for lesson in LESSONS if f"notebooks/{lesson.name}.ipynb" in names]
    own = [
        found[1] for name in sorted(names) if (found := re.fullmatch(r"exercises/([\w-]+)/\1\.ipynb", name))
    ]
    return as_bytes(stamped(start_page(available, own=own)))


def library() -> Files:
    """The package, with what pip needs to install it."""
    set_up = {name: content for name, content in materials().items() if name in _SET_UP}
    return set_up | _package()


def _package() -> Files:
    return {f"course_lib/{name}": content for name, content in visible_files(PACKAGE, _LIBRARY).items()}
