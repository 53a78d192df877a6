"""The allow-list: everything that a student may be given, as bytes under relative paths."""

import re
from collections.abc import Collection
from pathlib import Path

from course_lib.assignments import assignments
from course_lib.paths import PACKAGE, checkout
from course_lib.publish.build import as_bytes, notebooks_of, start_page
from course_lib.publish.folder import Files
from course_lib.syllabus import LESSONS, PRIMER, Lesson

_SHIPPED = PACKAGE / "materials" if (PACKAGE / "materials").is_dir() else PACKAGE.parent
_NAMES = (PRIMER, *(assignment.name for assignment in assignments()))
_NOTEBOOKS = tuple(f"{folder}/{name}.ipynb" for folder in ("notebooks", "exercises") for name in _NAMES)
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
    paths = {path.relative_to(root).as_posix(): path for pattern in patterns for path in root.glob(pattern)}
    names = [name for name in sorted(paths) if not re.search(r"(^|/)(\.|__pycache__)", name)]
    return {name: paths[name].read_bytes() for name in names if paths[name].is_file()}


def from_repository(root: Path) -> Files:
    """Notebooks come from their sources, since the copies in a checkout may hold someone's answers."""
    built = {path.relative_to(root).as_posix(): as_bytes(notebook) for path, notebook in notebooks_of(root)}
    return visible_files(root, _READING) | _set_up(root) | {x: built[x] for x in _NOTEBOOKS if x in built}


def _set_up(root: Path) -> Files:
    """A student's copy has no tests, benchmarks or sources, so its set-up files lose what is about those."""
    files = visible_files(root, _SET_UP)
    project = files["pyproject.toml"].split(b"\n[tool.hatch.build.targets.wheel.hooks")[0]
    return files | {
        "README.md": _README.encode(),
        "Makefile": files["Makefile"].split(b"\n# For developers")[0],
        "environment.yml": files["environment.yml"].replace(b".[test]", b"."),
        "pyproject.toml": re.sub(rb"(?s)\[project.optional-dependencies\].*?\n\n", b"", project),
    }


def materials() -> Files:
    """All lessons and exercises, what to read beside them, and the files that set them up."""
    root = checkout()
    return from_repository(root) if root else visible_files(_SHIPPED, _READING + _SET_UP + _NOTEBOOKS)


def coursework(folder: Path, lessons: Collection[Lesson] = LESSONS) -> Files:
    """What to add to a student's folder for these lessons."""
    later = {f"{x.name}.ipynb" for x in assignments() if x.lesson not in lessons}
    files = {name: content for name, content in materials().items() if name not in _SET_UP}
    files = {name: content for name, content in files.items() if Path(name).name not in later}
    return files | {"start.ipynb": start_for(folder, files)}


def start_for(folder: Path, coming: Collection[str]) -> bytes:
    """The start page, with links to what the folder holds already and to the files that are coming."""
    names = {*coming, *(path.relative_to(folder).as_posix() for path in folder.glob("[en]*/**/*.ipynb"))}
    available = [lesson for lesson in LESSONS if f"notebooks/{lesson.name}.ipynb" in names]
    own = re.findall(r"(?m)^exercises/([\w-]+)/\1\.ipynb$", "\n".join(sorted(names)))
    return as_bytes(start_page(available, own=own))


def library() -> Files:
    """The package, with what pip needs to install it."""
    package = {f"course_lib/{name}": content for name, content in visible_files(PACKAGE, _LIBRARY).items()}
    return _set_up(checkout() or _SHIPPED) | package
