"""The marks folder over a term: no mark is lost, changed or given away."""

import csv
import io
import random
import zipfile
from pathlib import Path

import pytest

from course_lib.grading import batch
from course_lib.grading.grade import grade
from course_lib.grading.mark import mark_file
from course_lib.grading.record import Record
from course_lib.syllabus import find_lesson
from tests.grading.support import (
    CONFINED,
    filled_in,
    graded,
    grades_in,
    ipynb,
    lay_out,
    scores,
    worth,
    zipped,
)

pytestmark = pytest.mark.usefixtures("marked_once")

WEEKS = dict(enumerate(map(find_lesson, ("01", "02", "06", "07")), 1))
NAMES = ("Ada Day", "Bo Li", "Cy Ode", "Di Roy")
TEAMS = {"Group 1": NAMES[:2], "Group 2": NAMES[2:]}


def as_csv(lines):
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue()


class Platform:
    """Names the files, exports the gradebook and takes it back. `cells` is what students would see."""

    def __init__(self, kind):
        self.kind, self.uploads = kind, 0
        self.cells = {(name, week): "" for name in NAMES for week in WEEKS}
        self.comments = {}

    def number(self, name, week):
        k = NAMES.index(name) if name in NAMES else None
        if self.kind == "Moodle":  # new for each assignment; and each group's is that of someone in the other
            return 10 * week + (k if k is not None else 2 * (name == "Group 1"))
        return 501 + (k if k is not None else NAMES.index(TEAMS[name][0]))

    def label(self, name):
        """As the download has it."""
        first, last = name.lower().split()
        if self.kind == "Canvas":
            return f"{first}_{last}" if name in TEAMS else last + first
        return f"{first}_{last}" if self.kind == "Blackboard" and name in NAMES else name

    def file(self, name, week, own="work.ipynb"):
        self.uploads += 1
        label, number, n = self.label(name), self.number(name, week), self.uploads
        return {
            "Canvas": f"{label}_{number}_{9000 + n}_{own}",
            "Moodle": f"{label}_{number}_assignsubmission_file/{own}",
            "Blackboard": f"Week {week}_{label}_attempt_2026-10-05-12-{n:02}-00_{own}",
            "Brightspace": f"{number}-70{week} - {label} - Oct 5, 2026 9{n:02} AM/{own}",
        }[self.kind]

    def export(self, week):
        if self.kind == "Moodle":
            team = {name: group * (week == 3) for group, members in TEAMS.items() for name in members}
            head = ["Identifier", "Full name", "Group", "Grade", "Maximum Grade", "Feedback comments"]
            lines = [
                [f"Participant {self.number(n, week)}", n, team[n], self.cells[n, week], "20.00", ""]
                for n in NAMES
            ]
            return as_csv([head, *lines])
        head, title, start = {
            "Canvas": (
                ["Student", "ID"],
                "HW {0} (7{0})",
                lambda n: [", ".join(n.split()[::-1]), self.number(n, 0)],
            ),
            "Blackboard": (
                ["First Name", "Last Name", "Username"],
                "HW {0} [Total Pts: 20 Score] |7{0}",
                lambda n: [*n.split(), self.label(n)],
            ),
            "Brightspace": (
                ["OrgDefinedId", "First Name", "Last Name"],
                "HW {0} Points Grade <Numeric MaxPoints:20>",
                lambda n: [f"#{len(n)}{n[0]}", *n.split()],
            ),
        }[self.kind]
        points = [["Points Possible", "", *["20.00"] * 4]] * (self.kind == "Canvas")
        lines = [[*start(name), *(self.cells[name, w] for w in WEEKS)] for name in NAMES]
        return as_csv([[*head, *map(title.format, WEEKS)], *points, *lines])

    def take(self, lines, week):
        for name, line in zip(NAMES, lines[-4:]):
            if self.kind == "Moodle":
                self.cells[name, week] = line[3]
                self.comments |= {(name, week): line[5]} if line[5] else {}
            else:
                self.cells |= {(name, w): cell for w, cell in zip(WEEKS, line[-4:])}


@pytest.mark.parametrize("kind", ["Canvas", "Moodle", "Blackboard", "Brightspace"])
def test_a_term_of_four_weeks_ends_with_the_marks_worked_out_beforehand(kind, tmp_path, monkeypatch):
    site = Platform(kind)
    ada, bo, cy, di = NAMES
    sheet = ["student,assignment,question,adjustment,score,out of,comment"]

    def batch_of(week, earned):
        return {site.file(name, week): worth(score, WEEKS[week], name) for name, score in earned.items()}

    def run(week, files=None, **options):
        options |= {} if files else {"assignment": WEEKS[week].number}
        options |= {} if kind == "Moodle" else {"column": f"HW {week}"}
        result = graded(tmp_path, files, "\n".join(sheet), site.export(week), **options)
        site.take(filled_in(tmp_path), week)
        return result

    # Week 1: Bo is penalised, Cy hands in a PDF, and Di's file comes late and alone.
    first = batch_of(1, {ada: 10, bo: 7}) | {site.file(cy, 1, "work.pdf"): b"%PDF"}
    sheet += [f"{site.label(bo)},,,-3,,,Late <3 days>", f"{site.label(cy)},01,,,8.5,,"]
    run(1, first)
    run(1, batch_of(1, {di: 4}))

    # Week 2: Di is excused. The first run is killed. Ada hands in again, and then the old zip is given again.
    site.cells[di, 2] = "EX"
    second = batch_of(2, {ada: 4, bo: 10, cy: 7, di: 2})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        remembered, calls = batch.mark, iter(range(2))
        patch.setattr(
            batch, "mark", lambda *job: remembered(*job) if next(calls, None) is not None else _killed()
        )
        run(2, second)
    assert run(2, second).newly_marked == 2
    again = run(2, batch_of(2, {ada: 10}))
    assert "4 is now 10" in again.changes[0] and site.cells[ada, 2] == "8"
    run(2, second, replace=True)

    # Week 3 is done in groups.
    members = [
        (group, name if kind != "Blackboard" else site.label(name))
        for group in TEAMS
        for name in TEAMS[group]
    ]
    lay_out(
        tmp_path,
        {} if kind == "Moodle" else {"out/groups.csv": as_csv([("group", "student"), *members]).encode()},
    )
    run(3, batch_of(3, {"Group 1": 7, "Group 2": 10}))

    # Week 4 has a written question. Cy hands in a blank week 2, and Di is examined aloud.
    fourth = batch_of(4, {ada: 10, bo: 4}) | {site.file(cy, 4): worth(0, WEEKS[2])}
    sheet += [f"{site.label(n)},07,A,,{mark},6," for n, mark in ((ada, 6), (bo, 2), (di, 4))]
    sheet += [f"{site.label(di)},07,,,8,,"]
    run(4, fourth)

    # The checks of week 1 are made kinder: nothing moves until the regrade, which keeps Bo's penalty.
    def kinder(*job):
        marks = remembered(*job)
        return marks._replace(
            results=[r._replace(score=r.max_score) for r in marks.results[:-1]] + marks.results[-1:]
        )

    monkeypatch.setattr(batch, "mark", kinder)
    assert run(1, first, timeout=31).changes == []
    last = run(1, regrade=True, replace=True)

    expected = {
        "01": {ada: 10, bo: 4, cy: 8.5, di: 7},
        "02": {ada: 10, bo: 10, cy: 7, di: 2},
        "06": {"Group 1": 7, "Group 2": 10},
        "07": {ada: 16, bo: 6, cy: "?", di: 12},
    }
    assert scores(last) == {(site.label(n), week): s for week in expected for n, s in expected[week].items()}
    assert [[site.cells[name, week] for week in WEEKS] for name in NAMES] == [
        ["20", "20", "14", "20"],
        ["8", "20", "14", "7.5"],
        ["17", "14", "20", ""],
        ["14", "EX", "20", "15"],
    ]
    out = tmp_path / "out"
    with (out / "history.csv").open(encoding="utf-8-sig") as file:
        history = [(line["student"], line["assignment"][:2], line["score"]) for line in csv.DictReader(file)]
    assert (site.label(ada), "02", "4") in history and (site.label(di), "01", "4") in history
    assert all((out / row.page).is_file() for row in last.rows) and not list(out.rglob("*kept*"))
    assert kind != "Moodle" or site.comments == {(bo, 1): "Late &lt;3 days&gt;"}
    replies = {
        "Canvas": ["group1_501_9010_feedback.html", "group2_503_9011_feedback.html"],
        "Moodle": [f"Group {g}_assignsubmission_file_feedback.html" for g in ("1_32", "2_30")],
    }
    assert (
        [zipfile.ZipFile(path).namelist() for path in out.glob("feedback/06*.zip")] == [replies[kind]]
        if kind in replies
        else not list(out.glob("feedback/*.zip"))
    )


def _killed(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(k, marks=pytest.mark.slow) for k in range(4, 30))]
)
def test_no_sequence_of_runs_loses_a_mark_or_changes_a_filled_cell(seed, tmp_path, monkeypatch):
    """The expected marks follow one rule: the last worked file for its own week, with the lines written for it."""
    rng, students = random.Random(seed), ("ada", "bo", "cy", "di", "ed")
    expected, batches, sheet = {}, [], ["student,assignment,adjustment"]
    cells = {(s, week): rng.choice(["", "", "", "EX", "3"]) for s in students for week in WEEKS}
    for step in range(14):
        week, files, now = rng.choice(list(WEEKS)), {}, dict(expected)
        action = (
            rng.choice(["batch", "batch", "batch", "repeat", "adjust", "regrade", "kill"])
            if batches
            else "batch"
        )
        if action in ("batch", "kill"):
            for k, student in enumerate(rng.sample(students, rng.choice([1, 2, 5]))):
                score, other = rng.choice([2, 4, 7, 10]), WEEKS[week % 4 + 1]
                odd = [worth(0, WEEKS[week]), worth(0, other), worth(2, other, step), b"{ cut short"]
                usual = k < 4 and rng.random() < 0.85 or k < 2
                files[f"{student}/work.ipynb"] = (
                    worth(score, WEEKS[week], step) if usual else rng.choice(odd[: 2 + 2 * (k == 4)])
                )
                now |= {(student, week): score} if usual else {}
        elif action == "repeat":
            files = rng.choice(batches)
        elif action == "adjust":
            student, week = rng.choice(sorted(expected))
            sheet.append(f"{student},{WEEKS[week].number},-0.25")
            now[student, week] -= 0.25
        lines = [["Username", *(lesson.name for lesson in WEEKS.values())]]
        lines += [[s, *(cells[s, w] for w in WEEKS)] for s in students]
        options = {"regrade": True, "assignment": WEEKS[week].number} if action == "regrade" else {}
        if action == "kill":
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                moment = rng.choice(["save", "write"])
                patch.setattr(Record, moment, _killed)
                graded(tmp_path, files, "\n".join(sheet), as_csv(lines))
            now, files = (expected, None) if moment == "save" else (now, files)
            batches += [files] if files else []
            files = None
        rows = graded(tmp_path, files or None, "\n".join(sheet), as_csv(lines), **options).rows
        expected = now
        batches += [files] if action == "batch" else []
        found = {(row.name, row.assignment): row.score for row in rows if row.score is not None}
        assert found == {(student, WEEKS[w].name): score for (student, w), score in expected.items()}, action
        for student, *theirs in filled_in(tmp_path)[1:]:
            for w, cell in zip(WEEKS, theirs):
                assert cell == cells[student, w] or (
                    not cells[student, w] and float(cell) == expected[student, w]
                )
                cells[student, w] = cell
    assert not list((tmp_path / "out").rglob("*kept*"))


def test_a_line_stays_with_its_work_when_it_is_edited_and_goes_when_it_is_removed(tmp_path):
    head = "student,assignment,adjustment,comment\n"
    graded(tmp_path, {"ada.ipynb": worth(10)}, head + "ada,,-3,Three days late.")
    assert [row.score for row in graded(tmp_path, {"ada.ipynb": worth(10, WEEKS[3])}).rows] == [7, 10]
    for line, score in (("ada,,-2,Three days late.", 8), ("ada,02,-2,Two days late.", 8)):
        assert [row.score for row in graded(tmp_path, sheet=head + line).rows] == [score, 10]
    result = graded(tmp_path, sheet=head + "ada,,-1,Late again.")
    assert "8 is now 10" in result.changes[0] and "needs an assignment" in result.warnings[0]
    graded(tmp_path, sheet=head + "ada,02,-1,")
    (tmp_path / "out" / "adjustments.csv").unlink()
    with pytest.raises(ValueError, match="is gone"):
        graded(tmp_path)


def test_a_line_stays_with_the_file_that_a_new_one_replaces_and_may_be_written_again(tmp_path):
    sheet = "student,assignment,adjustment\nada,02,-1\n"
    graded(tmp_path, {"ada.ipynb": worth(4)}, sheet)
    result = graded(tmp_path, {"ada.ipynb": worth(10)})
    assert "3 is now 10" in result.changes[0] and "stays with that" in result.changes[0]
    assert graded(tmp_path, sheet=sheet + "ada,02,-1\n").rows[0].score == 9


def test_a_line_for_one_week_does_not_claim_another_weeks_pdf(tmp_path):
    graded(tmp_path, {"ada/week2.pdf": b"", "bo.ipynb": worth(4)}, "student,assignment,score\nada,02,6\n")
    result = graded(tmp_path, {"ada/week6.pdf": b"", "bo.ipynb": worth(4, WEEKS[3])})
    assert scores(result) == {("ada", "02"): 6, ("bo", "02"): 4, ("ada", "06"): "?", ("bo", "06"): 4}


def test_a_file_for_another_week_waits_until_it_is_given_for_that_week(tmp_path):
    graded(tmp_path, {"ada.ipynb": worth(7)})
    files = {"ada.ipynb": worth(2), "bo.ipynb": worth(4, WEEKS[3]), "cy.ipynb": worth(4, WEEKS[3])}
    found = scores(graded(tmp_path, files))
    assert (found["ada", "02"], found["ada", "06"]) == ("7?", "?")
    assert scores(graded(tmp_path, sheet="student,assignment,adjustment\nada,02,0\n"))["ada", "02"] == 7
    found = scores(graded(tmp_path, files, assignment="02"))
    assert found == {("ada", "02"): 2, ("ada", "06"): "?", ("bo", "06"): 4, ("cy", "06"): 4}


def test_an_untouched_file_is_no_zero(tmp_path):
    assert scores(graded(tmp_path, {"ada.ipynb": worth(0), "bo.ipynb": worth(2)}))["ada", "02"] == "?"


def test_a_file_by_email_joins_its_student_unless_two_have_the_name(tmp_path):
    graded(
        tmp_path,
        {f"{name}_900{k}_x.ipynb": worth(2) for k, name in enumerate(("li_501", "li_502", "ada_503"))},
    )
    result = graded(tmp_path, {f"{name}.ipynb": worth(4) for name in ("li", "502", "Ada")})
    assert scores(result) == {("ada", "02"): 4, ("li (501)", "02"): 2, ("li (502)", "02"): 4}
    assert "li.ipynb was left out" in result.warnings[0]


@pytest.mark.parametrize("name", ["grades.csv", "report.html", "history.csv"])
def test_a_file_of_the_instructors_is_never_overwritten(tmp_path, name):
    mine = lay_out(tmp_path / "out", {name: b"mine"}) / name
    with pytest.raises(ValueError, match=f"already holds {name}"):
        graded(tmp_path, {"ada.ipynb": worth(2)})
    assert list(mine.parent.iterdir()) == [mine]
    mine.unlink()
    graded(tmp_path, {"ada.ipynb": worth(2)})
    mine.write_text("edited")
    assert "is kept as" in graded(tmp_path).warnings[0]
    assert mine.with_stem(f"{mine.stem} (kept 1)").read_text() == "edited"


def test_two_runs_at_once_cannot_lose_each_others_marks(tmp_path):
    first = Record(tmp_path / "out")
    with pytest.raises(OSError, match="Another run"):
        graded(tmp_path, {"ada.ipynb": worth(2)})
    first.close()
    assert graded(tmp_path, {"ada.ipynb": worth(2)}).newly_marked == 1


def test_a_folder_of_the_first_release_opens_whole(tmp_path):
    """The zip holds week 2's download, and the marks folder that version 0.1 made of it, with three adjustments."""
    zipfile.ZipFile(Path(__file__).with_name("first_release.zip")).extractall(tmp_path)
    out = (tmp_path / "marks").rename(tmp_path / "out")
    before, pages = grades_in(out), {path: path.read_bytes() for path in out.glob("feedback/*")}
    with (out / "adjustments.csv").open("a") as sheet:
        sheet.write("student5,,-1,,Meant for the next week.\n")

    result = graded(tmp_path, {"student2_102_9102_work.ipynb": worth(10, WEEKS[3])})
    assert scores(result).pop(("student2", "06")) == 10 and result.changes == []
    assert "'student5' needs an assignment" in result.warnings[0] and (out / "grades (kept 1).csv").exists()
    with (out / "grades.csv").open(encoding="utf-8-sig") as file:
        after = {row["student"]: row for row in csv.DictReader(file) if row["assignment"] != WEEKS[3].name}
    for column in ("id", "assignment", "score", "max_score", "status", "marked", "comment", "file"):
        assert {s: row[column] for s, row in after.items()} == {s: row[column] for s, row in before.items()}
    assert pages == {path: path.read_bytes() for path in pages}
    page = (out / after["student2"]["feedback"]).read_text(encoding="utf-8")
    assert "Three days late." in page and "def fork_slope" in page and "fork_slope: passed" in page

    again = grade(tmp_path / "week2.zip", out, confined=CONFINED, workers=1)
    assert (again.changes, again.newly_marked, len(again.rows)) == ([], 0, 6)
    assert "Each path is counted once." in (out / after["student1"]["feedback"]).read_text(encoding="utf-8")
    renewed = graded(tmp_path, regrade=True, assignment="02")
    assert (renewed.changes, renewed.newly_marked) == ([], 3)


@pytest.mark.parametrize(
    ("stub", "is_plain"),
    [
        ('def twice(x: float, shape=(1,)) -> float:\n    """Return "2 x"."""\n', True),
        ("def twice(x):\n    x = float(x)  # starter code\n", False),
    ],
)
def test_a_blank_assignment_of_ones_own_is_no_zero_and_replaces_no_mark(tmp_path, stub, is_plain):
    checks = "from course_lib.checks.exercise import exercise\n@exercise('Twice', 'extend', marks=3)\n"
    checks += "def check_twice(answer, rng):\n    assert answer(2) == 4\n    return 'Yes.'\n"
    own = [lay_out(tmp_path / "quiz", {"private_checks.py": checks.encode()})]
    blank, done = (ipynb([f"{stub}    {end}"]) for end in ("raise NotImplementedError", "return 2 * x"))
    graded(tmp_path, {"ada.ipynb": done}, own=own)
    result = graded(
        tmp_path, {"ada.ipynb": blank, "bo.ipynb": blank, "cy/v1.ipynb": blank, "cy/v2.ipynb": done}
    )
    assert scores(result) == {("ada", "qu"): "3?", ("bo", "qu"): "?", ("cy", "qu"): 3 if is_plain else "?"}


CLASS = {"libo_501_9001_x.ipynb": worth(2), "garciajose_502_9002_x.ipynb": worth(2), "cy.ipynb": worth(2)}


@pytest.mark.parametrize(
    ("name", "who"),
    [
        ("Bo Li", "libo"),
        ("Li, Bo (1)", "libo"),
        ("501_v2", "libo"),
        ("José_García_hw2_final", "garciajose"),
        ("Copy of cy", "cy"),
        ("cy (1)", "cy"),
    ],
)
def test_a_resubmission_under_another_spelling_replaces_the_mark(tmp_path, name, who):
    before = scores(graded(tmp_path, CLASS))
    for _ in range(2):
        assert scores(graded(tmp_path, {f"{name}.ipynb": worth(4)})) == before | {(who, "02"): 4}
    assert scores(graded(tmp_path, CLASS)) == before | {(who, "02"): 4}


@pytest.mark.parametrize("on_record", [False, True])
@pytest.mark.parametrize(
    ("name", "who"), [("Bo Li", "libo"), ("libo", "libo"), ("501", "libo"), ("cy (1)", "cy")]
)
def test_two_spellings_in_one_batch_are_rival_files(tmp_path, name, who, on_record):
    if on_record:
        graded(tmp_path, dict.fromkeys(CLASS, worth(2, WEEKS[1])))
    result = scores(graded(tmp_path, CLASS | {f"{name}.ipynb": worth(4)}))
    assert result[who, "02"] == "?" and len({student for student, _ in result}) == 3
    assert scores(graded(tmp_path, {f"{name}.ipynb": worth(4)})) == result | {(who, "02"): 4}


@pytest.mark.parametrize(
    ("earlier", "name"),
    [
        (["Li Wei"], "Wei Li"),
        (["Anna"], "An Na"),
        (["ada"], "ada.king"),
        (["ada"], "ada2"),
        (["group_12_501_9001_x", "ada_502_9002_x"], "Group 1 2"),
        (["liwei_501_9001_x", "weili_502_9002_x", "ada_503_9003_x"], "Wei Li"),
    ],
)
def test_a_name_that_may_be_someone_elses_replaces_no_mark(tmp_path, earlier, name):
    before = scores(graded(tmp_path, {f"{other}.ipynb": worth(2) for other in earlier}))
    assert scores(graded(tmp_path, {f"{name}.ipynb": worth(4)})) == before | {(name, "02"): 4}


@pytest.mark.parametrize("name", ["Bo Li.zip", "libo", "501.zip"])
def test_a_students_own_zip_or_folder_may_be_given_alone(tmp_path, name):
    before = scores(graded(tmp_path, CLASS))
    files = {"my answers.ipynb": worth(4), "plot.png": b""}
    lay_out(tmp_path, {name: zipped(files)}) if "." in name else lay_out(tmp_path / name, files)
    assert scores(grade(tmp_path / name, tmp_path / "out", confined=CONFINED)) == before | {("libo", "02"): 4}


def test_a_score_under_the_students_real_name_makes_no_second_row(tmp_path):
    before = scores(graded(tmp_path, CLASS))
    result = graded(tmp_path, sheet="student,assignment,score\nBo Li,02,9\n")
    assert scores(result) == before | {("libo", "02"): 9}


def test_an_edit_to_the_line_of_a_replaced_file_is_said_to_change_nothing(tmp_path):
    graded(tmp_path, {"ada.ipynb": worth(4)}, "student,adjustment\nada,-1\n")
    assert not graded(tmp_path, sheet="student,adjustment\nada,-2\n").warnings
    graded(tmp_path, {"ada.ipynb": worth(10)})
    result = graded(tmp_path, sheet="student,adjustment\nada,-3\n")
    assert result.rows[0].score == 10 and "row 2 stays with" in result.warnings[0]


def test_an_assignment_that_is_not_known_points_to_own(tmp_path):
    work = {"ada.ipynb": ipynb(["def twice(x):\n    return 2 * x"])}
    assert "--own" in graded(tmp_path, work).warnings[0]
    with pytest.raises(ValueError, match="--own"):
        mark_file(lay_out(tmp_path, work) / "ada.ipynb", confined=CONFINED)
