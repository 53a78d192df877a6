"""Everything that is handed in for marks: the lessons' sets, the labs, and an instructor's own assignments."""

import ast
import functools
import re
from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal

from course_lib.paths import PACKAGE, checkout
from course_lib.syllabus import LESSONS, Lesson, find_lesson

if TYPE_CHECKING:
    from course_lib.checks.exercise import Exercise

# The files of an instructor's folder.
SOURCE, PRIVATE, PUBLIC = "source.py", "private_checks.py", "public_checks.py"


@dataclass(frozen=True)
class Assignment:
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
    def exercises(self) -> list["Exercise"]:
        if self.folder:
            return _own_exercises(*((path, path.read_bytes()) for path in self.check_files))
        return list(_declared(import_module(f"course_lib.checks.{self.topic}")).values())

    @property
    def public_exercises(self) -> list["Exercise"]:
        """Those whose checks a student's copy holds."""
        if self.folder:
            return _own_exercises(
                *((path, path.read_bytes()) for path in self.check_files if path.name == PUBLIC)
            )
        return self.exercises

    @property
    def total(self) -> int:
        return sum(exercise.marks for exercise in self.exercises)

    @property
    def check_files(self) -> list[Path]:
        """What a machine needs to mark it."""
        if self.folder:
            return [self.folder / name for name in (PUBLIC, PRIVATE) if (self.folder / name).is_file()]
        return [PACKAGE / "checks" / f"{self.topic}.py"]

    @property
    def source(self) -> Path | None:
        """The statements with their answers. A student's machine does not have them."""
        if self.folder:
            path = self.folder / SOURCE
        else:
            path = (checkout() or PACKAGE) / "solutions" / "src" / f"{self.name}.py"
        return path if path.is_file() else None


def assignments(*own: Path) -> list[Assignment]:
    """The sets, the labs, and then those in these folders."""
    found = [*SETS, *LABS, *map(own_assignment, dict.fromkeys(folder.resolve() for folder in own))]
    if own:  # the grader tells a file's assignment by the functions that it defines
        owners: dict[str, Assignment] = {}
        for assignment in found:
            if assignment.folder and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", assignment.name):
                raise ValueError(
                    f"{assignment.folder} needs a name of a letter, then letters, digits, - and _."
                )
            for name in (assignment.name, *(f"{exercise.name}()" for exercise in assignment.exercises)):
                if (first := owners.setdefault(name, assignment)) != assignment:
                    raise ValueError(
                        f"{assignment.folder}: {first.name} has the name {name} too. Rename yours."
                    )
    return found


def assignments_for(lessons: Collection[Lesson]) -> list[Assignment]:
    """The sets of these lessons, and the labs that follow them."""
    return [assignment for assignment in assignments() if assignment.lesson in lessons]


def find_assignment(key: str, *own: Path) -> Assignment:
    """An assignment by name (lab1_gated_cell, midterm), a lab by number (lab1), or a lesson's set (3, bptt)."""
    wanted = Path(key.strip()).name.lower().removesuffix(".ipynb")
    others = assignments(*own)[len(SETS) :]
    for other in others:
        if wanted == other.name.lower() or (other.kind == "lab" and wanted == other.name.partition("_")[0]):
            return other
    try:
        return SETS[LESSONS.index(find_lesson(key))]
    except ValueError as error:
        raise ValueError(f"{error}{''.join(f' There is also {x.name}.' for x in others)}") from None


def own_assignment(folder: Path) -> Assignment:
    """The assignment in an instructor's folder, which gives it its name."""
    folder = folder.resolve()
    files = [folder / name for name in (PRIVATE, PUBLIC) if (folder / name).is_file()]
    if not files:
        raise ValueError(f"{folder} is not an assignment: it holds neither {PRIVATE} nor {PUBLIC}.")
    title = next(filter(None, (_constants(path).get("TITLE") for path in files)), folder.name)
    return Assignment(folder.name, title, "own", folder=folder)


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


def _declared(module: ModuleType) -> dict[str, "Exercise"]:
    from course_lib.checks.exercise import Exercise

    members = [member for member in vars(module).values() if isinstance(member, Exercise)]
    retired = [member.replaces for member in members]
    return {x.name: x for x in members if x.check.__module__ == module.__name__ and x not in retired}


@functools.cache
def _own_exercises(*files: tuple[Path, bytes]) -> list["Exercise"]:
    """The private checks in order, and then each public one that has no private one of its name."""
    found: dict[str, Exercise] = {}
    for path, code in reversed(files):
        # Not in sys.modules, so a function of it goes down to a worker whole, and not as a name to import.
        spec = spec_from_file_location(f"own checks.{path.parent.name}", path)
        assert spec
        module = module_from_spec(spec)
        try:
            exec(compile(code, path, "exec"), vars(module))
        except Exception as error:
            raise ValueError(f"{path} raised {type(error).__name__}: {error}") from error
        found |= {name: exercise for name, exercise in _declared(module).items() if name not in found}
    return list(found.values())


SETS = tuple(Assignment(lesson.name, lesson.title, "set", lesson) for lesson in LESSONS)
LABS = tuple(map(_lab, sorted((PACKAGE / "checks").glob("lab[0-9]*_*.py"))))
