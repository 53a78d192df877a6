"""From a download to one work for each student and assignment: the file to mark, or why there is none."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from course_lib.assignments import Assignment
from course_lib.grading import limits
from course_lib.grading.files import File, Parts, decoded, files_in
from course_lib.grading.names import Origin, Student, origins, personal, stands_for
from course_lib.grading.record import NAMELESS, SEVERAL, Record, Work
from course_lib.grading.sheets import key, plain
from course_lib.grading.submission import OWN_ADVICE, Unmarkable, Unrelated, read_submissions

_PAPERWORK = (".csv", ".tsv", ".xls", ".xlsx", ".md", ".txt", "index.html")


class _Seen(NamedTuple):
    """What is held of a file once it has been read. Its content waits in the record, and takes no memory."""

    parts: Parts
    path: str
    stamp: int
    assignment: str = ""
    digest: str = ""
    untouched: bool = False
    fault: str = ""
    unrelated: str = ""
    script: str = ""  # the digest of its text, if it could be imported
    origin: Origin = Origin(Student(""), "")


def collect(
    source: Path, record: Record, known: tuple[Assignment, ...], names: Collection[str] = (), week: str = ""
) -> tuple[list[Work], str]:
    """The works, and the assignment that the batch is for, if it is for one. `names` are of known students."""
    seen = [found for file in files_in(source, record.folder) for found in _look_at(file, record, known)]
    by_student: dict[Student, list[_Seen]] = defaultdict(list)
    answers = [file.assignment if file.digest else "" for file in seen]
    is_project = week and all(week != assignment.name for assignment in known)  # any file may be its work
    found = origins([file.parts for file in seen], answers, names)
    if _is_one_students(source, {origin.student for origin in found if origin}, record):
        found = [origin and origin._replace(student=Student(source.stem), loose=False) for origin in found]
    for file, origin in zip(seen, found):
        paperwork = file.path.lower().endswith("index.html" if is_project else _PAPERWORK) and not file.digest
        if origin and not (origin.loose and paperwork and plain(origin.student.name) not in names):
            by_student[origin.student].append(file._replace(origin=origin))
    _join_spellings(by_student, record)
    by_student = {student: _with_modules(files, record) for student, files in by_student.items()}
    if not by_student:
        raise ValueError(f"{source} holds no submissions.")
    if not (is_project or any(answers)) and any(f.unrelated and f.path.endswith(".ipynb") for f in seen):
        record.warn(f"No file answers an assignment that is known here. {OWN_ADVICE}")
    worked = ({f.assignment for f in files if f.digest and not f.untouched} for files in by_student.values())
    counts = Counter(name for theirs in worked for name in theirs)
    if week and (most := max(counts.values(), default=0)) > counts[week] and 2 * most > len(by_student):
        record.warn(f"Most of these files answer another assignment. Only those for {week} were taken.")
        by_student = {s: [f for f in files if f.assignment == week] for s, files in by_student.items()}
    usual = [week] if week else [name for name, n in counts.items() if 2 * n > max(counts.values())]
    week = usual[0] if len(usual) == 1 else ""
    works = [work for files in by_student.values() if files for work in _works(files, usual, week)]
    works.sort(key=lambda w: (w.doubt == NAMELESS, w.student.name.casefold(), w.student, w.assignment))
    return works, week


def _is_one_students(source: Path, inside: set[Student], record: Record) -> bool:
    """Whether it is a zip or folder with the name of a student on record, and names no other."""
    name = source.stem
    if not (source.is_dir() or source.suffix.lower() == ".zip") or not personal(name) or len(name) < 3:
        return False
    theirs = record.meant(name)
    whos, doubts = {work.who for work in theirs}, {work.doubt for work in theirs}
    others = (x for x in inside if personal(x.name) and {work.who for work in record.meant(x.name)} - whos)
    return len(whos) == 1 and SEVERAL not in doubts and not (any(x.id for x in inside) or any(others))


def _join_spellings(by_student: dict[Student, list[_Seen]], record: Record) -> None:
    """Files that were named by hand go to the one student, on record or in the batch, whom they can mean."""
    keys = {x: (key(x.name), key(x.id)) for x in by_student}
    for student in [student for student in by_student if not (student.id or student.platform)]:
        whos = {work.who for work in record.meant(student.name)}
        own = keys[student]
        others = [x for x in by_student if keys.get(x) != own]
        if len(whos) == 1:
            sought = key(who := whos.pop())
            meant = [x for x in others if sought in keys.get(x, ())] or [Student(who)]
        else:
            meant = [x for x in others if not whos and stands_for(student.name, x)]
        if len(meant) == 1 and meant != [student]:
            files = by_student.pop(student)
            by_student[meant[0]][:0] = [f._replace(origin=f.origin._replace(student=meant[0])) for f in files]


def _look_at(file: File, record: Record, known: tuple[Assignment, ...]) -> list[_Seen]:
    name = file.parts[-1].lower()
    seen, cause = _Seen(file.parts, "/".join(filter(None, file.parts)), file.stamp), file.fault
    if file.data is not None and (name.endswith((".ipynb", ".py", ".py.txt")) or b'"cells"' in file.data):
        if name.endswith(".py") and len(file.data) <= limits.CODE:
            seen = seen._replace(script=record.keep(decoded(file.data).unicode_markup))
        try:
            found = read_submissions(name, file.data, known)
            return [seen._replace(assignment=one.assignment, digest=record.keep(one)) for one in found]
        except Unrelated as reason:
            return [seen._replace(unrelated=str(reason))]
        except Unmarkable as reason:
            cause = str(reason)
    if cause and (name.endswith((".ipynb", ".py", ".zip")) or not name):
        guess = next((other.name for other in known if other.name.lower() in seen.path.lower()), "")
        return [seen._replace(assignment=guess, fault=cause)]
    return [seen._replace(unrelated=cause)]  # more likely data than a rival to a notebook beside it


def _with_modules(files: list[_Seen], record: Record) -> list[_Seen]:
    """A script that another file imports is a part of that one, and no rival to it."""
    imported: set[str] = set()

    def joined(file: _Seen) -> _Seen:
        home, scripts = file.parts[:-1], {}
        others = [other for other in files if other.script and other.parts != file.parts]
        for other in sorted(others, key=lambda other: (other.parts[:-1] == home, other.origin.attempt)):
            package = other.parts[len(home) : -1] if other.parts[: len(home)] == home else ()
            name = other.origin.file.removesuffix(".py")
            scripts[name] = scripts["/".join([*package, name])] = other.script
        found = record.submission(file).with_modules(
            lambda name: {path: record.get(scripts[path]) for path in scripts if path.split("/")[0] == name}
        )
        imported.update(f"{Path(name).name}.py" for name in found.modules)
        return file._replace(digest=record.keep(found), untouched=found.untouched)

    files = [joined(file) if file.digest else file for file in files]
    return [file for file in files if file.origin.file not in imported] or files


def _works(files: list[_Seen], usual: list[str], week: str) -> Iterator[Work]:
    by_assignment = defaultdict(list)
    for file in files:
        if file.digest or file.fault:
            by_assignment[file.assignment or week].append(file)
    unrelated = [file for file in files if file.unrelated]
    others = _listed([file for file in unrelated if not file.script])
    for assignment, candidates in by_assignment.items():
        work = _choose(assignment, candidates)
        work.notes += [f"Not recognised as an answer: {others}."] * bool(others)
        expected = not usual or assignment in ("", *usual) or assignment in candidates[0].parts[:-1]
        if not expected:
            cause = f"It answers {assignment}, and the rest of its batch {' and '.join(usual)}."
            if week and week not in by_assignment:
                yield _work(candidates, week, file=work.file, doubt=f"{cause} {work.doubt}")
            if week and all(file.untouched for file in candidates):
                continue  # a blank copy of another week is nothing to that week
            work.doubt = work.doubt or f"{cause} To count it, give it again with --assignment {assignment}."
            work.reply = ""
        yield work
    if not by_assignment:
        named = [file for file in files if file.parts[-1]]
        cause = "No notebook or Python script was handed in." if named else "Nothing was handed in."
        cause = unrelated[0].unrelated if unrelated else cause
        yield _work(files, week, file=_listed(named), doubt=cause)


def _choose(assignment: str, candidates: list[_Seen]) -> Work:
    """Worked on rather than blank; the last attempt; a notebook rather than its export. Never a guess."""
    left = [file for file in candidates if not file.untouched] or candidates
    latest = dict(sorted((file.origin.series, file.origin.attempt) for file in left))
    left = [file for file in left if file.origin.attempt in (0, latest[file.origin.series])]
    notebooks = {(f.parts[:-1], f.origin.file.removesuffix("ipynb")) for f in left if f.digest}
    left = [f for f in left if not (f.script and (f.parts[:-1], f.origin.file[:-2]) in notebooks)]
    chosen, origin = left[0], left[0].origin
    work = _work(left, assignment, file=_listed(left), attempt=origin.attempt)
    authors, own = {file.origin.authors[0] for file in candidates} - {""}, personal(origin.student.name)
    signed = own and any(author in own or own in author for author in authors)
    named = [
        {*file.origin.authors} - {""} for file in left
    ]  # copies are one's own if one bears all the names
    copied = len({file.digest for file in left}) == 1 and any(x - max(named, key=len) for x in named)
    if faults := [f"{file.parts[-1]}: " * (len(left) > 1) + file.fault for file in left if file.fault]:
        work.doubt = " ".join(faults[:5])
    elif copied or (len(authors) > 1 and not signed and len({file.digest for file in candidates}) > 1):
        work.file, work.doubt = _listed(candidates), SEVERAL
    elif len({file.digest for file in left}) > 1:
        work.doubt = f"{len(left)} different files answer this assignment. Give the one to be marked alone."
    else:
        work.file, work.digest = chosen.path, chosen.digest
        work.doubt = "No exercise in it has been started." * chosen.untouched
        work.notes += ["Handed in late."] * origin.late
        if others := _listed([file for file in candidates if file is not chosen]):
            work.notes.append(f"Not marked, being an earlier attempt, a copy or an export: {others}.")
        work.doubt = work.doubt if origin.student.id or own else NAMELESS
    return work


def _work(files: list[_Seen], assignment: str, **rest: Any) -> Work:
    origin = files[-1].origin
    return Work(origin.student, assignment, reply=origin.reply, stamp=sum(f.stamp for f in files), **rest)


def _listed(files: list[_Seen]) -> str:
    return "; ".join(file.path for file in files[:5]) + f"; and {len(files) - 5} more" * (len(files) > 5)
