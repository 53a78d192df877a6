"""Gradescope autograders: a zip for each lesson, so that one lesson's answers earn nothing for another."""

import io
import zipfile
from collections.abc import Collection
from pathlib import Path

from course_lib.paths import ASSETS
from course_lib.publish.folder import write_files
from course_lib.publish.materials import library
from course_lib.syllabus import Lesson


def export_gradescope(folder: Path, lessons: Collection[Lesson]) -> list[str]:
    """Write the zips. Returns those that were kept because they have been changed."""
    scripts = {name: (ASSETS / name).read_bytes() for name in ("setup.sh", "run_autograder")}
    common, zips = library() | scripts, {}
    for lesson in lessons:
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as contents:
            for name, content in (common | {"lesson.txt": lesson.name.encode()}).items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (0o100755 if name in scripts else 0o100644) << 16
                contents.writestr(entry, content, zipfile.ZIP_DEFLATED)
        zips[f"{lesson.name}.zip"] = archive.getvalue()
    return write_files(folder, zips)
