"""The copy of the course that students get, and taking a later one into a student's own folder."""

import shutil
import tempfile
import zipfile
from collections.abc import Collection
from pathlib import Path

from course_lib.assignments import PUBLIC, Assignment
from course_lib.paths import checkout
from course_lib.publish.build import as_bytes, has_edits, hashes, stamped
from course_lib.publish.folder import recorded, remove_stale_library, require_ours, write_files
from course_lib.publish.materials import Files, coursework, start_for, visible_files
from course_lib.publish.notebooks import own_notebook
from course_lib.syllabus import Lesson


def export_student(
    folder: Path, lessons: Collection[Lesson], own: Collection[Assignment] = ()
) -> tuple[list[str], list[Path]]:
    """Add these to the folder. Returns its files that were kept, and the notebooks whose edits were left out."""
    files = coursework(folder, lessons, installable=True)
    originals = {name: (checkout() or Path.cwd()) / name for name in files if name.endswith(".ipynb")}
    for assignment in own:
        assert assignment.folder
        home, notebook = f"exercises/{assignment.name}", f"{assignment.name}.ipynb"
        files[f"{home}/{notebook}"] = as_bytes(stamped(own_notebook(assignment, "exercises")))
        originals[f"{home}/{notebook}"] = assignment.folder / notebook
        if assignment.public_exercises:
            files[f"{home}/{PUBLIC}"] = (assignment.folder / PUBLIC).read_bytes()
    files["start.ipynb"] = start_for(folder, files)
    require_ours(folder, files)
    left_out = [
        path
        for name, path in originals.items()
        if has_edits(path)
        and path != folder.resolve() / name
        and hashes(path.read_bytes())[1] != hashes(files[name])[1]
    ]
    if not has_edits(folder / "start.ipynb"):  # JupyterLab may have saved it, but it needs new links
        (folder / "start.ipynb").unlink(missing_ok=True)
    remove_stale_library(folder, files)
    return write_files(folder, files), left_out


def take_in(handout: Path, folder: Path) -> tuple[list[str], list[str]]:
    """Bring a student's folder level with a hand-out. Returns the files written, and what to tell the student."""
    if not (folder / "start.ipynb").exists():
        raise ValueError(f"{folder.resolve()} is not your course folder: it has no start.ipynb.")
    files, unchanged, news, chosen = _unpacked(handout, folder), recorded(folder), [], {}
    if len(set(hashes(files["start.ipynb"]))) == 1:  # the hand-out may hold only this week's lessons
        files["start.ipynb"] = start_for(folder, files)
    remove_stale_library(folder, files)
    for name, content in files.items():
        path = folder / name
        if not path.exists():
            chosen[name] = content
        elif (present := path.read_bytes()) == content or unchanged(name, content):
            continue  # the hand-out has nothing new here
        elif unchanged(name, present):
            path.unlink()
            chosen[name] = content
        elif path.suffix != ".ipynb":  # the library must be all of one edition
            news.append(f"Your version of {name} is now {path.rename(_spare(path, 'mine', present)).name}.")
            chosen[name] = content
        elif hashes(content)[1] in hashes(present):
            continue
        elif not has_edits(path):
            path.unlink()
            chosen[name] = content
        else:
            spare = _spare(path, "new", content)
            chosen[spare.relative_to(folder).as_posix()] = content
            news.append(
                f"Kept your work in {name}. The hand-out's version differs, and is beside it as {spare.name}."
            )
    written = [name for name in chosen if not (folder / name).exists()]
    write_files(folder, chosen, only_missing=True)
    return written, news


def _spare(path: Path, label: str, content: bytes) -> Path:
    """A name beside this one that is free, or holds this content already."""
    while path := path.with_stem(f"{path.stem}.{label}"):
        if not path.exists() or path.read_bytes() == content:
            break
    return path


def _unpacked(handout: Path, folder: Path) -> Files:
    with tempfile.TemporaryDirectory() as scratch:
        if handout.is_file():
            try:
                shutil.unpack_archive(handout, scratch, "zip")
            except (shutil.ReadError, zipfile.BadZipFile):
                raise ValueError(f"{handout} is not a folder or a whole zip file.") from None
        top = Path(scratch) if handout.is_file() else handout
        homes = (
            [top] if (top / "start.ipynb").exists() else [path.parent for path in top.glob("*/start.ipynb")]
        )
        if len(homes) != 1 or homes[0].samefile(folder):
            raise ValueError(
                f"{handout} is not a new hand-out: a copy of the course, with its own start.ipynb."
            )
        return {
            name: content
            for name, content in visible_files(homes[0], ["**/*"]).items()
            if "__pycache__" not in name
        }
