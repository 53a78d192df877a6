"""Whose file it is, from its path: a learning platform's naming, or a folder or file for each student."""

import contextlib
import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from course_lib.assignments import assignments
from course_lib.grading.files import Parts
from course_lib.grading.sheets import key, plain, unaccented, words

# Ada Lovelace_4711_assignsubmission_file_/work.ipynb; the folder is optional, and a group may have no number
_MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_(?:file_?)?(?P<file>.*)")
# Homework 3_alovelace_attempt_2026-10-05-23-59-01_work.ipynb
_BLACKBOARD = re.compile(r"(?P<head>[^_]+_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})_?(?P<file>.*)")
# 10001-500001 - Ada Lovelace - Oct 5, 2026 1130 PM/work.ipynb
_BRIGHTSPACE = re.compile(r"(?P<id>\d+)-\d+ - (?P<name>.+?) - (?P<day>.*?\d{4}) (?P<time>\d{3,4}( [AP]M)?)")
# lovelaceada_LATE_4711_90210_work-1.ipynb: the user's id, then the upload's
_UPLOAD = r"_(?P<upload>[1-9]\d{2,}(?=_)|text|link)[_.](?P<file>.*)"
_CANVAS = re.compile(rf"(?P<name>.*?)_(?P<late>(?:LATE|late)_)?(?P<id>[1-9]\d*){_UPLOAD}")
_ANONYMOUS = re.compile(rf"(?P<late>LATE_)?(?P<name>anon_(?P<id>[A-Za-z0-9]{{5}})){_UPLOAD}")

_NAMES = "|".join(assignment.name for assignment in assignments())
_NUMBER = r"(?:[ _-]*\d\d?(?!\d))?"
_TITLE = (
    rf"(?:{_NAMES}|(?:section|class|tutorial)[ _-][a-z](?![a-z])|(?:home ?work|hw|week|assignment|problem[ _-]?set"
    rf"|pset|lab|lesson|exercises?|section|class|tutorial|exam|midterm|project|late){_NUMBER})"
)
_VERSION = (
    r"attempt|draft|final|copy(?: of)?|old|new|work|untitled|solutions?|answers?|notebook|backup|v(?=\d)"
)
_LABEL = rf"(?i)(?<![a-z])(?:{_TITLE}|(?:{_VERSION}){_NUMBER})(?![a-z])"
_NOBODYS = re.compile(rf"{_LABEL}|\(\d+\)|\.\w{{2,5}}$")
_DAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)days?"
_MEETING = re.compile(rf"(?i)(?<![a-z])(?:{_DAY}|morning|afternoon|evening|\d[\d.: ]*[ap]m)(?![a-z])")
_CONTAINER = re.compile(rf"(?i)submissions?\b.*|submitted|(?:{_NAMES})(\.zip)?")
LASTING_IDS = ("Canvas", "Blackboard", "Brightspace")  # Moodle's are new for each assignment


class Student(NamedTuple):
    name: str  # or a group's
    id: str = ""  # the platform's
    platform: str = ""


class Origin(NamedTuple):
    student: Student
    file: str  # the name that the student gave it
    series: str = ""  # files of one series are attempts at the same thing
    attempt: int = 0  # larger is later; 0 is unknown
    late: bool = False
    reply: str = ""  # the name under which the platform takes feedback on it
    loose: bool = False  # nothing but the file's own name says that it is a student's
    authors: Parts = ("",)  # what may be a person's name, on each folder and file within the student's


def personal(name: str) -> str:
    """What is left of a file's name without the words that anyone might use, such as "hw3 final"."""
    return plain(_NOBODYS.sub("", name))


def stands_for(name: str, student: Student) -> bool:
    """Whether a name that someone typed, such as "Bo Li v2", may be this student's, such as Canvas's libo."""
    return not _typed(name).isdisjoint(_spellings(student))


@functools.cache
def _typed(name: str) -> set[str]:
    """With and without its labels; and as a platform may write it, with the surname first and no accents."""
    found = set()
    for text in name, re.sub(rf"{_LABEL}|\(\d\)", " ", name):
        parts = words(unaccented(text))
        found |= {" ".join(words(text)), *("=" + "".join(parts[k:] + parts[:k]) for k in range(len(parts)))}
    return found - {""}


@functools.cache
def _spellings(student: Student) -> set[str]:
    """Only a platform's name is read loosely: folders named Li Wei and Wei Li are two students'."""
    loosely = bool(student.id) and not re.search(r"\d", student.name)
    return {" ".join(words(student.name)), key(student.id), f"={plain(unaccented(student.name))}" * loosely}


def origins(paths: list[Parts], answers: list[str], known: Collection[str] = ()) -> list[Origin | None]:
    """The origin of each path; None for a folder that merely holds students. One name alone can mislead.

    `answers` has the assignment that each path answers, if any; `known`, the `plain` names met before.
    """
    folders: dict[Parts, set[str]] = defaultdict(set)
    for parts in paths:
        for depth, part in enumerate(parts):
            folders[parts[:depth]].add(part)
    classes = _classes(paths, answers, known)
    named = {folder: _on_platform(names, folder in classes, known) for folder, names in folders.items()}
    classes |= {folder[:n] for folder, found in named.items() if found for n in range(len(folder) + 1)}

    def origin(parts: Parts) -> Origin | None:
        for depth, part in enumerate(parts):
            if found := named[parts[:depth]].get(part):
                return found if depth == len(parts) - 1 else found._replace(file=parts[-1])
        first, *rest = parts[max(n for n in range(len(parts)) if parts[:n] in classes) :]
        stem = os.path.splitext(first)[0] if not rest or first.lower().endswith(".zip") else first
        name = re.sub(rf"(?i)^{_TITLE}[ _-]+|[ _-]+{_TITLE}$", "", stem)
        numbers = re.findall(r"(?i)attempt[ _-]?(\d+)", "/".join(rest))
        student = Student(name if personal(name) and not re.fullmatch(r"\w|\d\d", name) else stem)
        authors = tuple(map(personal, rest or [""]))
        found = Origin(student, parts[-1], attempt=int([*numbers, 0][0]), loose=not rest, authors=authors)
        return found if first else None

    return list(map(origin, paths))


def _classes(paths: list[Parts], answers: list[str], known: Collection[str]) -> set[Parts]:
    """The folders that hold several students' work, and not one student's files."""
    authors: dict[Parts, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))  # by assignment
    inside: dict[Parts, set[Parts]] = defaultdict(set)
    recognised = any(answers)
    for parts, answer in zip(paths, answers):
        for depth in range(len(parts)) if answer or (parts[-1] and not recognised) else ():
            inside[parts[:depth]].add(parts[: depth + 1])
            if answer or depth < len(parts) - 1 or _is_title(parts[depth - 1]):
                authors[parts[:depth]][answer] |= {personal(parts[depth])} - {""}

    def crowd(folder: Parts) -> int:
        return max(map(len, authors[folder].values()), default=0)

    def crowded(folder: Parts) -> bool:
        return crowd(folder) > 1 or any(_is_title(inner[-1]) and crowd(inner) > 1 for inner in inside[folder])

    classes: list[Parts] = [()]
    for outer in classes:
        alike = all(map(crowded, inside[outer]))  # beside one student's folder, another is a student's too
        for folder in inside[outer]:
            met = {name for names in authors[folder].values() for name in names if name in known}
            by_content = alike or len(met) > 1 or (_is_title(folder[-1]) and crowd(folder))
            if _CONTAINER.fullmatch(folder[-1]) or (by_content and plain(folder[-1]) not in known):
                classes.append(folder)
    return set(classes)


def _is_title(name: str) -> bool:
    """Whether it names a week or a class, such as "Homework 3" or "Tuesday lab", and nobody."""
    name = _MEETING.sub("class", name)
    return not personal(name) and bool(re.match(rf"(?i){_TITLE}", name))


def _on_platform(names: set[str], is_class: bool, known: Collection[str]) -> dict[str, Origin]:
    """Those of one folder's names that a platform made."""
    found = {}
    title = _shared_title({match["head"] for match in map(_BLACKBOARD.match, names) if match})
    for name in names:
        if match := _MOODLE.match(name):
            student = Student(match["name"], match["id"] or "", "Moodle")
            reply = f"{student.name.replace('_', ' ')}_{student.id}_assignsubmission_file_feedback.html"
            found[name] = Origin(student, match["file"], reply=reply * bool(student.id))
        elif match := _BLACKBOARD.match(name):
            head = match["head"]
            ends = [head[k + 1 :] for k, letter in enumerate(head) if letter == "_"]
            user = next((end for end in ends if plain(end) in known and not end.isdigit()), "")
            user = user or (head.removeprefix(title) if title else ends[-1])
            when = int(match["time"].replace("-", ""))
            found[name] = Origin(Student(user, user, "Blackboard"), match["file"], head, when)
        elif match := _BRIGHTSPACE.match(name):
            when = 0
            with contextlib.suppress(ValueError):  # in another language, the order stays unknown
                time = f"{match['day']} {match['time']:0>7}"
                when = int(f"{datetime.strptime(time, '%b %d, %Y %I%M %p'):%Y%m%d%H%M}")
            file = name[match.end() :].lstrip(" -")
            found[name] = Origin(Student(match["name"], match["id"], "Brightspace"), file, attempt=when)
    return _on_canvas(names - found.keys(), is_class, known) | found


def _on_canvas(names: set[str], is_class: bool, known: Collection[str]) -> dict[str, Origin]:
    matches = [match for name in names if (match := _ANONYMOUS.match(name) or _CANVAS.match(name))]
    # In group_1_4711_90210_work the first number is part of the name; in ada_12_90210_2026_work it is not.
    shifted = {m: n for m in matches if (n := _CANVAS.match(m.string, m.end("id"))) and not n["name"]}
    widths = {len(match["upload"]) for match in matches if match not in shifted}
    found = {}
    for match in matches:
        name, other = match["name"], shifted.get(match)
        if other and match.re is _CANVAS and not match["late"]:
            group = match.string[: match.end("id")]
            fits = len(other["upload"]) in widths or len(match["upload"]) not in widths
            likely = fits and len(match["id"]) < 4 and other["upload"].zfill(20) > match["upload"].zfill(20)
            if plain(group) in known or (likely and plain(name) not in known):
                name, match = group, other
        if name and not personal(name) and match is not other:
            continue  # such as hw_1_20231234_ada
        student = Student(name or match["id"], match["id"], "Canvas" if match.re is _CANVAS else "anonymous")
        file = re.sub(r"-\d+(?=\.\w+$)", "", match["file"])  # Canvas numbers a name that was used before
        upload = int(match["upload"][:20]) if match["upload"].isdigit() else 0
        start = f"{re.sub(r'^(?=[0-9]*$)', 'x', plain(name))}_{student.id}"  # no number before the id
        reply = f"{start if match.re is _CANVAS else name}_{upload}_feedback.html" * bool(upload)
        found[match.string] = Origin(student, file, file, upload, bool(match["late"]), reply)
    if len({origin.student.id for origin in found.values()}) > 1:
        return found
    notebooks = Counter(o.attempt for o in found.values() if o.file.endswith(".ipynb"))
    authors = {personal(o.file) for o in found.values() if o.file.endswith(".ipynb")} - {""}
    # One number for all: a student's own hw_3_2026_final.ipynb, or a class's cs_101_2026_NAME.ipynb.
    return found if is_class and len(authors) < 3 and max(notebooks.values(), default=0) < 2 else {}


def _shared_title(heads: set[str]) -> str:
    """Titles and user names may both hold underscores. The title is what a whole download has in common."""
    shared = os.path.commonprefix(sorted(heads))
    title = shared[: shared.rfind("_") + 1]
    # What is left over of several titles, such as "2_ada" or "two b_ada", is no user's name.
    return "" if any(re.match(r"\d+_|.* ", head.removeprefix(title)) for head in heads) else title
