"""Whose file it is, from its path: a learning platform's naming, or a folder or file for each student."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from course_lib.grading.files import Parts
from course_lib.syllabus import LESSONS

# Ada Lovelace_4711_assignsubmission_file_/work.ipynb; the last underscore and the folder are optional
_MOODLE = re.compile(r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_")
# Homework 3_alovelace_attempt_2026-10-05-23-59-01_work.ipynb
_BLACKBOARD = re.compile(r"(?P<head>[^_]+_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})")
# lovelaceada_LATE_4711_90210_work-1.ipynb: the user's id, then the upload's
_CANVAS = re.compile(
    r"(?P<name>.*?)_(?P<late>(?:LATE|late)_)?(?P<id>[1-9]\d*)_(?P<upload>[1-9]\d{2,}|text|link)[_.](?P<file>.*)"
)
_ATTEMPT = re.compile(r"attempt[ _-]?(\d+)", re.IGNORECASE)
_CONTAINER = re.compile(
    "|".join([r"submissions?\b.*", "submitted", *(rf"{lesson.name}(\.zip)?" for lesson in LESSONS)]),
    re.IGNORECASE,
)


class Student(NamedTuple):
    name: str
    id: str = ""  # the platform's
    platform: str = ""


class Origin(NamedTuple):
    student: Student
    series: str = ""  # files of one series are attempts at the same thing
    attempt: int = 0  # larger is later; 0 is unknown
    late: bool = False
    loose: bool = False  # nothing but the file's own name says that it is a student's


def origins(paths: Sequence[Parts]) -> list[Origin | None]:
    """The origin of each path; None for a folder that merely holds students. One name alone can mislead."""
    wrapper = _wrapper(paths)
    canvas_ids: dict[Parts, dict[str, str]] = defaultdict(dict)  # in each folder, by name
    blackboard_heads = defaultdict(set)
    for parts in paths:
        for depth, part in enumerate(parts):
            if found := _BLACKBOARD.match(part):
                blackboard_heads[parts[:depth]].add(found["head"])
            elif found := _CANVAS.match(part):
                canvas_ids[parts[:depth]][found["name"]] = found["id"]
    on_canvas = {folder for folder, ids in canvas_ids.items() if len(set(ids.values())) > 1}
    titles = {folder: _shared_title(heads) for folder, heads in blackboard_heads.items()}

    def on_platform(parts: Parts, top: int) -> tuple[int, Origin] | None:
        for depth, part in enumerate(parts):
            if found := _MOODLE.match(part):
                return depth, Origin(Student(found["name"], found["id"], "Moodle"))
            if found := _BLACKBOARD.match(part):
                user = found["head"].removeprefix(titles[parts[:depth]])
                user = user if titles[parts[:depth]] else user.rpartition("_")[2]
                return depth, Origin(
                    Student(user, user, "Blackboard"), found["head"], int(found["time"].replace("-", ""))
                )
            # In a student's own folder, hw_3_2026_final.ipynb is not one of Canvas's names.
            if (found := _CANVAS.match(part)) and (depth == top or parts[:depth] in on_canvas):
                student = Student(found["name"] or found["id"], found["id"], "Canvas")
                series = re.sub(r"-\d+(?=\.\w+$)", "", found["file"])  # Canvas numbers a name used before
                upload = int(found["upload"]) if found["upload"].isdigit() else 0
                return depth, Origin(student, series, upload, bool(found["late"]))
        return None

    tops = [_top(parts, wrapper) for parts in paths]
    named = [on_platform(parts, top) for parts, top in zip(paths, tops)]
    downloads = {parts[:n] for parts, hit in zip(paths, named) if hit for n in range(hit[0] + 1)}
    return [
        hit[1]
        if hit
        else _by_place(parts, max(top, *(n * (parts[:n] in downloads) for n in range(len(parts)))))
        for parts, top, hit in zip(paths, tops, named)
    ]


def _by_place(parts: Parts, top: int) -> Origin | None:
    first, *rest = parts[top:]
    if not first:
        return None
    name = os.path.splitext(first)[0] if not rest or first.lower().endswith(".zip") else first
    numbers = _ATTEMPT.findall("/".join(rest))
    return Origin(Student(name), "", int(numbers[0]) if numbers else 0, loose=not rest)


def _top(parts: Parts, wrapper: bool) -> int:
    """How many folders lie above the student's own."""
    depth = min(int(wrapper), len(parts) - 1)
    while depth < len(parts) - 1 and _CONTAINER.fullmatch(parts[depth]):
        depth += 1
    return depth


def _wrapper(paths: Sequence[Parts]) -> bool:
    """Whether one folder holds the whole class, as when a folder of students' folders is zipped."""
    inner = {parts[1] for parts in paths if len(parts) > 2}
    students = [name for name in inner if not (_CONTAINER.fullmatch(name) or _ATTEMPT.search(name))]
    return len({parts[0] for parts in paths if len(parts) > 1}) == 1 and len(students) > 1


def _shared_title(heads: set[str]) -> str:
    """Titles and user names may both hold underscores. The title is what a whole download has in common."""
    shared = os.path.commonprefix(sorted(heads))
    title = shared[: shared.rfind("_") + 1]
    # What is left over of several titles, such as "2_ada" or "two b_ada", is no user's name.
    return "" if any(re.match(r"\d+_|.* ", head.removeprefix(title)) for head in heads) else title
