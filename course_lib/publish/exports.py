"""The course for students, Gradescope and nbgrader; and taking a later hand-out into a student's own folder.

Each export returns the files that it kept, because they have been changed since it wrote them.
"""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Collection
from pathlib import Path

from course_lib.assignments import PUBLIC, Assignment
from course_lib.paths import ASSETS, checkout
from course_lib.publish.build import as_bytes, has_edits, hashes
from course_lib.publish.folder import LEDGER, Files, Folder, export
from course_lib.publish.materials import coursework, library, start_for, visible_files
from course_lib.publish.notebooks import BEGIN, from_source, own_notebook
from course_lib.syllabus import Lesson

_NBGRADER_CONFIG = b"""\
c = get_config()  # noqa: F821
c.CourseDirectory.course_id = "recurrent-models"
c.ClearSolutions.code_stub = {"python": "raise NotImplementedError"}
c.ExecutePreprocessor.timeout = 60
c.Execute.timeout = 60
"""


def for_gradescope(folder: Path, chosen: list[Assignment]) -> list[str]:
    """A zip for each assignment, so that the answers to one earn nothing for another."""
    scripts = {name: (ASSETS / name).read_bytes() for name in ("setup.sh", "run_autograder")}
    common, zips = library() | scripts, {}
    if any(assignment.folder for assignment in chosen):
        _require_no_handout(folder, "private checks")
    for assignment in chosen:
        files = common | {"assignment.txt": assignment.name.encode()}
        files |= {f"own/{assignment.name}/{path.name}": path.read_bytes() for path in assignment.own_checks}
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (0o100755 if name in scripts else 0o100644) << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        zips[f"{assignment.name}.zip"] = packed.getvalue()
    return export(folder, zips)


def for_nbgrader(folder: Path, chosen: list[Assignment]) -> list[str]:
    """A course folder, whose test cells call the same checks."""
    _require_no_handout(folder, "solutions")
    files = {f"source/{a.name}/{a.name}.ipynb": _with_nbgraders_roles(a) for a in chosen}
    return export(folder, files | {"nbgrader_config.py": _NBGRADER_CONFIG})


def _require_no_handout(folder: Path, secrets: str) -> None:
    for home in (folder.resolve(), *folder.resolve().parents):
        if (home / LEDGER).exists() and (home / "start.ipynb").exists():
            raise ValueError(
                f"{home} is for students, and this export holds {secrets}. Choose another folder."
            )


def _with_nbgraders_roles(assignment: Assignment) -> bytes:
    if assignment.folder:
        raise ValueError("nbgrader cannot keep checks private. Use `export student` and `grade --own`.")
    if not assignment.source:
        raise ValueError("The nbgrader export needs the solutions, which only the repository has.")
    notebook = from_source(assignment.source, "nbgrader")
    marks = {exercise.name: exercise.marks for exercise in assignment.exercises}
    for number, cell in enumerate(notebook.cells, 1):
        cell.source = re.sub(r"\[([^]]+)\]\(\.\./[^)]+\)", r"\1", cell.source)  # the lessons are elsewhere
        if checked := re.fullmatch(r"check\((\w+)\)", cell.source):
            name = checked[1]
            cell.source = f'from course_lib.checks import require\n\nrequire("{name}", {name})'
            role = {"grade_id": name, "solution": False, "locked": True, "points": marks[name]}
        elif BEGIN in cell.source:
            role = {"grade_id": f"answer-{number}", "solution": True, "locked": False}
            role |= {"points": 0} if cell.cell_type == "markdown" else {}  # nbgrader insists on some
        else:
            continue
        cell.metadata["nbgrader"] = role | {"grade": "points" in role, "schema_version": 3, "task": False}
    return as_bytes(notebook)


def for_students(
    folder: Path, lessons: Collection[Lesson], own: Collection[Assignment] = ()
) -> tuple[list[str], list[Path]]:
    """Add these to the folder. Also returns the instructor's notebooks whose edits were left out."""
    for inside in (x.folder for x in own if x.folder and x.folder.is_relative_to(folder.resolve())):
        raise ValueError(f"Students would get the answers in {inside}. Keep that folder outside {folder}.")
    files = coursework(folder, lessons) | library()
    originals = {name: (checkout() or Path.cwd()) / name for name in files if name.endswith(".ipynb")}
    for assignment in own:
        home, notebook = f"exercises/{assignment.name}", f"{assignment.name}.ipynb"
        files[f"{home}/{notebook}"] = as_bytes(own_notebook(assignment, "exercises"))
        files |= {f"{home}/{PUBLIC}": x.read_bytes() for x in assignment.own_checks if x.name == PUBLIC}
        originals[f"{home}/{notebook}"] = assignment.own_checks[0].with_name(notebook)
    files["start.ipynb"] = start_for(folder, files)
    Folder(folder).require_ours(files)
    edited = {name: x for name, x in originals.items() if has_edits(x) and x != folder.resolve() / name}
    left_out = [x for name, x in edited.items() if hashes(x.read_bytes()).now != hashes(files[name]).now]
    if not has_edits(folder / "start.ipynb"):  # JupyterLab may have saved it, but it needs new links
        (folder / "start.ipynb").unlink(missing_ok=True)
    return export(folder, files), left_out


def take_in(handout: Path, folder: Path) -> tuple[list[str], list[str]]:
    """Bring a student's folder level with a hand-out. Returns the files written, and what to tell the student."""
    if not (folder / "start.ipynb").exists():
        raise ValueError(f"{folder.resolve()} is not your course folder: it has no start.ipynb.")
    files, theirs, news = _unpacked(handout, folder), Folder(folder), []
    if len(set(hashes(files["start.ipynb"]))) == 1:  # the hand-out may hold only this week's lessons
        files["start.ipynb"] = start_for(folder, files)
    # A package that has since become one module would hide that module.
    hiding = {f"{name[:-3]}/__init__.py": b"" for name in files if name.endswith(".py")}
    for name, content in (hiding | files).items():
        path = folder / name
        present = path.read_bytes() if path.exists() else content
        if present == content or theirs.wrote(name, present) or theirs.wrote(name, content):
            continue  # at most one side has changed it
        if path.suffix != ".ipynb":  # the library must be all of one edition
            news.append(f"Your version of {name} is now {path.rename(_spare(path, 'mine', present)).name}.")
        elif hashes(content).now in hashes(present):
            continue
        elif has_edits(path):
            spare = _spare(path, "new", content)
            files[spare.relative_to(folder).as_posix()] = content
            news.append(f"Kept your work in {name}. The hand-out's version is beside it as {spare.name}.")
        else:
            path.unlink()
    before = {name: (folder / name).read_bytes() for name in files if (folder / name).exists()}
    kept = theirs.write(files)
    return [name for name in files if files[name] != before.get(name) and name not in kept], news


def _spare(path: Path, label: str, content: bytes) -> Path:
    """A name beside this one that is free, or holds this content already."""
    spare = path.with_stem(f"{path.stem}.{label}")
    return _spare(spare, label, content) if spare.exists() and spare.read_bytes() != content else spare


def _unpacked(handout: Path, folder: Path) -> Files:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if handout.is_file():
                shutil.unpack_archive(handout, scratch, "zip")
        except (shutil.ReadError, zipfile.BadZipFile):
            raise ValueError(f"{handout} is not a folder or a whole zip file.") from None
        top = Path(scratch) if handout.is_file() else handout
        starts = list(top.glob("start.ipynb")) or list(top.glob("*/start.ipynb"))
        if len(starts) != 1 or starts[0].parent.samefile(folder):
            raise ValueError(f"{handout} is not a new hand-out: a copy of the course, with a start.ipynb.")
        return visible_files(starts[0].parent, ["**/*"])
