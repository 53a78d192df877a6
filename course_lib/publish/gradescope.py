"""Gradescope autograders: a zip for each assignment, so that the answers to one earn nothing for another."""

import io
import zipfile
from collections.abc import Collection
from pathlib import Path

from course_lib.assignments import Assignment
from course_lib.paths import ASSETS
from course_lib.publish.folder import write_files
from course_lib.publish.materials import library


def export_gradescope(folder: Path, chosen: Collection[Assignment]) -> list[str]:
    """Write the zips. Returns those that were kept because they have been changed."""
    scripts = {name: (ASSETS / name).read_bytes() for name in ("setup.sh", "run_autograder")}
    common, zips = library() | scripts, {}
    for assignment in chosen:
        files = {"assignment.txt": assignment.name.encode()}
        if assignment.folder:
            files |= {
                f"own/{assignment.name}/{path.name}": path.read_bytes() for path in assignment.check_files
            }
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as contents:
            for name, content in (common | files).items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (0o100755 if name in scripts else 0o100644) << 16
                contents.writestr(entry, content, zipfile.ZIP_DEFLATED)
        zips[f"{assignment.name}.zip"] = archive.getvalue()
    return write_files(folder, zips)
