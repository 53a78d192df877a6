"""Everything that is handed in for marks: the lessons' sets, the labs, and an instructor's own assignments."""

import ast
import functools
import re
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal, NamedTuple

from course_lib.paths import PACKAGE, checkout
from course_lib.syllabus import LESSONS, Lesson, find_lesson

if TYPE_CHECKING:
    from course_lib.checks.exercise import Exercise

# The files of an instructor's folder.
SOURCE, PRIVATE, PUBLIC = "source.py", "private_checks.py", "public_checks.py"


class Assignment(NamedTuple):
    name: str  # the stem of its notebook: 03_bptt, lab1_gated_cell, midterm
    title: str
    kind: Literal["set", "lab", "own"]
    lesson: Lesson | None = None  # the one that it follows
    folder: Path | None = None  # an instructor's

    @property
    def topic(self) -> str:
        """The name of its module in `checks`."""
        return self.lesson.topic if self.lesson and self.kind == "set" else self.name

    @property
    def own_checks(self) -> list[Path]:
        """An instructor's files of checks, the private one first."""
        paths = [self.folder / PRIVATE, self.folder / PUBLIC] if self.folder else []
        return [path for path in paths if path.is_file()]

    @property
    def exercises(self) -> list["Exercise"]:
        """Of an instructor's, the private checks, and then each public one that has no private one of its name."""
        if not self.folder:
            return _declared(import_module(f"course_lib.checks.{self.topic}"))
        found: dict[str, Exercise] = {}
        for path in self.own_checks:
            found |= {x.name: x for x in _own_exercises(path, path.read_bytes()) if x.name not in found}
        return list(found.values())

    @property
    def public_exercises(self) -> list["Exercise"]:
        """Those of an instructor's whose checks a student's copy holds."""
        public = [path for path in self.own_checks if path.name == PUBLIC]
        return _own_exercises(public[0], public[0].read_bytes()) if public else []

    @property
    def total(self) -> int:
        return sum(exercise.marks for exercise in self.exercises)

    @property
    def source(self) -> Path | None:
        """The statements with their answers. A student's machine does not have them."""
        ours = (checkout() or PACKAGE) / "solutions" / "src" / f"{self.name}.py"
        path = self.folder / SOURCE if self.folder else ours
        return path if path.is_file() else None


def assignments(*own: Path) -> list[Assignment]:
    """The sets, the labs, and then those in these folders."""
    found = [*SETS, *LABS, *map(own_assignment, dict.fromkeys(folder.resolve() for folder in own))]
    owners: dict[str, Assignment] = {}
    for assignment in found if own else ():  # the grader tells a file's assignment by its functions' names
        if assignment.folder and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", assignment.name):
            raise ValueError(f"{assignment.folder} needs a name of a letter, then letters, digits, - and _.")
        for name in (assignment.name, *(f"{exercise.name}()" for exercise in assignment.exercises)):
            if (first := owners.setdefault(name, assignment)) != assignment:
                raise ValueError(f"{assignment.folder}: {first.name} has the name {name} too. Rename yours.")
    return found


def assignments_for(lessons: Collection[Lesson]) -> list[Assignment]:
    """The sets of these lessons, and the labs that follow them."""
    return [assignment for assignment in assignments() if assignment.lesson in lessons]


def find_assignment(key: str) -> Assignment:
    """A lab by name or number (lab1_el_nino, lab1), or a lesson's set (3, bptt)."""
    for lab in LABS:
        if Path(key.strip()).name.lower().removesuffix(".ipynb") in (lab.name, lab.name.partition("_")[0]):
            return lab
    try:
        return SETS[LESSONS.index(find_lesson(key))]
    except ValueError as error:
        raise ValueError(f"{error} The labs are {', '.join(lab.name for lab in LABS)}.") from None


def own_assignment(folder: Path) -> Assignment:
    """The assignment in an instructor's folder, which gives it its name."""
    found = Assignment(folder.resolve().name, "", "own", folder=folder.resolve())
    if not found.own_checks:
        raise ValueError(f"{found.folder} is not an assignment: it holds neither {PRIVATE} nor {PUBLIC}.")
    titles = (_constants(path).get("TITLE") for path in found.own_checks)
    return found._replace(title=next(filter(None, titles), found.name))


def _lab(path: Path) -> Assignment:
    about = _constants(path)
    return Assignment(path.stem, about["TITLE"], "lab", find_lesson(about["AFTER"]))


def _constants(path: Path) -> dict[str, str]:
    """A module's texts, read without running it: the wheel is built where NumPy is not installed."""
    found = {}
    try:
        for statement in ast.parse(path.read_bytes()).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str(text))):
                    found[name] = text
    except SyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno}: {error.msg}.") from None
    return found


def _declared(module: ModuleType) -> list["Exercise"]:
    from course_lib.checks.exercise import Exercise

    members = [member for member in vars(module).values() if isinstance(member, Exercise)]
    retired = [member.replaces for member in members]
    return [x for x in dict.fromkeys(members) if x.check.__module__ == module.__name__ and x not in retired]


@functools.cache
def _own_exercises(path: Path, code: bytes) -> list["Exercise"]:
    # Not in sys.modules, so a function of it goes down to a worker whole, and not as a name to import.
    module = ModuleType(f"own checks.{path.parent.name}")
    module.__file__ = str(path)
    try:
        exec(compile(code, path, "exec"), vars(module))
    except Exception as error:
        raise ValueError(f"{path} raised {type(error).__name__}: {error}") from error
    return _declared(module)


SETS = tuple(Assignment(lesson.name, lesson.title, "set", lesson) for lesson in LESSONS)
LABS = tuple(map(_lab, sorted((PACKAGE / "checks").glob("lab[0-9]*_*.py"))))
