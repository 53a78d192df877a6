"""From a download, as the platforms and the students make it, to who handed in what."""

import codecs
import contextlib
import json
import unicodedata

import jupytext
import nbconvert
import pytest

from course_lib.assignments import assignments
from course_lib.grading import limits
from course_lib.grading.collect import collect
from course_lib.grading.record import Record
from course_lib.syllabus import find_lesson
from tests.grading.support import (
    CONFINED,
    FIRST,
    LESSON,
    cells,
    ipynb,
    lay_out,
    one_answer,
    read_submission,
    zipped,
)
from tests.support import notebook_of

WORK, DRAFT, BLANK = ipynb(cells()), ipynb(one_answer()), ipynb(cells("exercises"))
OTHER = find_lesson("bptt")


def works_in(source, names=()):
    with contextlib.closing(Record(source.parent / "out")) as record:
        return collect(source, record, tuple(assignments()), names)[0]


@pytest.fixture(params=["folder", "zip"])
def collected(request, tmp_path):
    def entries(files, names=()):
        source = tmp_path / "download.zip"
        if request.param == "zip":
            source.write_bytes(zipped(files))
        else:
            source = lay_out(tmp_path / "download", files)
        return works_in(source, names)

    return entries


@pytest.mark.parametrize(
    ("paths", "students"),
    [
        (["ada/x.ipynb", "bo/deep/er/y.ipynb", "cy.ipynb"], [("ada", ""), ("bo", ""), ("cy", "")]),
        (["ada/hw_3_2026_final.ipynb"], [("ada", "")]),
        (["Autumn class/ada/x.ipynb", "Autumn class/bo/x.ipynb"], [("ada", ""), ("bo", "")]),
        (["submissions/ada.ipynb", "submissions/bo.ipynb"], [("ada", ""), ("bo", "")]),
        ([f"submitted/ada/{LESSON.name}/x.ipynb"], [("ada", "")]),
        ([f"{LESSON.name}/ada/x.ipynb"], [("ada", "")]),
        (
            [
                "lovelaceada_4711_90210_hw_3_2026_x-1.ipynb",
                "o'neil_bo_LATE_12_90211_x.ipynb",
                "_77_90212_x.ipynb",
            ],
            [("77", "77"), ("lovelaceada", "4711"), ("o'neil_bo", "12")],
        ),
        (["week 2/ada_1_9001_x.ipynb", "week 2/bo_2_9002_x.ipynb"], [("ada", "1"), ("bo", "2")]),
        (
            [
                "Ada Lovelace_4711_assignsubmission_file_/x.ipynb",
                "Participant_12_assignsubmission_file/hw_3_2026_x.ipynb",
                "Ёлкин Пётр_13_assignsubmission_file_x.ipynb",
            ],
            [("Ada Lovelace", "4711"), ("Participant", "12"), ("Ёлкин Пётр", "13")],
        ),
        (
            [f"HW_2 graphs_{user}_attempt_2026-10-05-23-59-01_my_x.ipynb" for user in ("a_lovelace", "bo7")],
            [("a_lovelace", "a_lovelace"), ("bo7", "bo7")],
        ),
        (
            [f"HW_{n}_attempt_2026-10-05-23-59-01_x.ipynb" for n in ("2_ada", "3_bo")],
            [("ada", "ada"), ("bo", "bo")],
        ),
        (["HW_ada_attempt_2026-10-05-23-59-01_a b_bo_attempt_2030-01-01-00-00-00.ipynb"], [("ada", "ada")]),
        (["ada/hw_2_2026_x.ipynb", "ada/hw_3_2026_x.ipynb"], [("ada", "")]),
        (["HW_2_ada_attempt_2026-10-05-23-59-01_x.ipynb"], [("ada", "ada")]),
        (["Homework 1/student1.ipynb", "Homework 1/student2.ipynb"], [("student1", ""), ("student2", "")]),
        (["Tuesday/ada.ipynb", "Tuesday/bo.ipynb"], [("ada", ""), ("bo", "")]),
        ([f"Section {s}/x.ipynb" for s in ("A/ada", "A/bo", "B/cy")], [("ada", ""), ("bo", ""), ("cy", "")]),
        (["all/Section A/ada/x.ipynb", "all/Section A/bo/x.ipynb"], [("ada", ""), ("bo", "")]),
        (
            [f"{s}.ipynb" for s in ("Mon/ada", "Mon/bo", "Tue/cy", "Tue/di")],
            [(s, "") for s in ("ada", "bo", "cy", "di")],
        ),
        (["ada/x.ipynb", "ada/code/x.ipynb", "ada/final.ipynb", "bo/x.ipynb"], [("ada", ""), ("bo", "")]),
        (["ada_1_9001_one.ipynb", "ada_1_9002_two.ipynb", "bo_2_9003_x.ipynb"], [("ada", "1"), ("bo", "2")]),
        ([f"{d}/{s}.ipynb" for d in ("first", "again") for s in ("ada", "bo")], [("ada", ""), ("bo", "")]),
        (["hw_1_20231234.ipynb", "hw_1_20231235.ipynb"], [("20231234", ""), ("20231235", "")]),
        (["hw_1_2026_ada.ipynb", "hw_1_2027_bo.ipynb"], [("2026_ada", ""), ("2027_bo", "")]),
        (
            ["cs_101_2026_ada.ipynb", "cs_101_2026_bo.ipynb"],
            [("cs_101_2026_ada", ""), ("cs_101_2026_bo", "")],
        ),
        (["ada_hw3.ipynb", "Week 3 - bo.ipynb"], [("ada", ""), ("bo", "")]),
        (
            ["anon_aB3xZ_9001_hw_3_2026_x.ipynb", "LATE_anon_12345_9002_x.ipynb"],
            [("anon_12345", "12345"), ("anon_aB3xZ", "aB3xZ")],
        ),
        (
            ["group_1_501_9001_x.ipynb", "group_2_LATE_502_9002_x.ipynb"],
            [("group_1", "501"), ("group_2", "502")],
        ),
        (["ada_12_9001_20231234_x.ipynb", "bo_13_9002_x.ipynb"], [("ada", "12"), ("bo", "13")]),
        (["Default group_assignsubmission_file/x.ipynb"], [("Default group", "")]),
        (
            [f"Week_1_Group {n}_attempt_2026-10-05-23-59-01_x.ipynb" for n in (1, 2)],
            [("Group 1",) * 2, ("Group 2",) * 2],
        ),
        (["10001-500001 - Ada Day-Li - Oct 5, 2026 1130 PM/x.ipynb"], [("Ada Day-Li", "10001")]),
        ([unicodedata.normalize("NFD", "Zoë/x.ipynb"), "李雷/x.ipynb"], [("Zoë", ""), ("李雷", "")]),
    ],
)
def test_students_are_known_by_their_paths(collected, paths, students):
    entries = collected(dict.fromkeys(paths, WORK))
    assert [entry.student[:2] for entry in entries] == students
    assert all(entry.digest and entry.assignment == LESSON.name for entry in entries)


@pytest.mark.parametrize("beside", ["ada/x.ipynb", "ada.ipynb", "ada_1_9001_x.ipynb"])
@pytest.mark.parametrize("inside", ["{}.ipynb", "{}/work.ipynb"])
@pytest.mark.parametrize("folder", ["Tuesday lab", "lab_friday_2pm", "Monday morning"])
def test_a_loose_folder_that_is_named_for_a_class_holds_students(collected, beside, inside, folder):
    files = {f"{folder}/{inside.format(name)}": work for name, work in (("bo", WORK), ("cy", DRAFT))}
    entries = collected(files | {beside: WORK})
    assert [(entry.student.name, entry.doubt) for entry in entries] == [("ada", ""), ("bo", ""), ("cy", "")]


@pytest.mark.parametrize("second", [DRAFT, BLANK, WORK], ids=["worked", "blank", "identical"])
def test_any_other_folder_of_several_names_needs_attention_unless_they_are_known(collected, second):
    files = {"ada/x.ipynb": WORK, "Room 4/bo.ipynb": WORK, "Room 4/cy.ipynb": second}
    _, room = collected(files)
    assert not room.digest and "several students" in room.doubt and "cy.ipynb" in room.file
    assert [entry.student.name for entry in collected(files, {"bo", "cy"})] == ["ada", "bo", "cy"]


@pytest.mark.parametrize("path", ["Bonus/{}.ipynb", "Room 4/{}/work.ipynb", "Room 4/in/{}.ipynb"])
def test_identical_notebooks_under_different_names_are_not_one_students(collected, path):
    _, room = collected(dict.fromkeys(["ada.ipynb", path.format("bo"), path.format("cy")], WORK))
    assert not room.digest and "several students" in room.doubt


def test_nested_zips_are_opened_and_litter_is_left(collected):
    litter = {"__MACOSX/._x.ipynb": b"\0\5", ".ipynb_checkpoints/x-checkpoint.ipynb": DRAFT, ".DS_Store": b""}
    inner = zipped({"hw/more.zip": zipped({"x.ipynb": WORK, "plot.png": b""}), "util.py": b"x = 1", **litter})
    (entry,) = collected({"ada.zip": inner, "roster.csv": b"ada", **litter})
    assert (entry.student.name, entry.file, entry.notes) == ("ada", "ada.zip/hw/more.zip/x.ipynb", [])


@pytest.mark.parametrize("name", ["Zoë".encode(), "Zoë".encode("cp437")])
def test_a_name_in_a_zip_is_read_without_the_flag_for_utf8(tmp_path, name):
    blank = "X" * len(name) + "/x.ipynb"
    (tmp_path / "in.zip").write_bytes(zipped({blank: WORK}).replace(blank.encode(), name + b"/x.ipynb"))
    assert works_in(tmp_path / "in.zip")[0].student.name == "Zoë"


@pytest.mark.parametrize(
    ("passed_over", "chosen"),
    [
        ("HW_ada_attempt_2026-10-05-09-00-00_z.ipynb", "HW_ada_attempt_2026-10-05-10-00-00_a.ipynb"),
        ("ada_1_999_x.ipynb", "ada_1_1000_x-1.ipynb"),
        ("ada/attempt 9/x.ipynb", "ada/attempt 10/x.ipynb"),
        ("ada/x.py", "ada/x.ipynb"),
        ("ada_1_9002_x.py", "ada_1_9001_x.ipynb"),
        ("1-5 - Ada L - Oct 5, 2026 105 PM/x.ipynb", "1-5 - Ada L - Oct 5, 2026 1130 PM/x.ipynb"),
        ("1-5 - Ada L - Sep 30, 2026 1130 PM/x.ipynb", "1-5 - Ada L - Oct 1, 2026 1205 AM/x.ipynb"),
    ],
)
def test_the_last_attempt_counts(collected, passed_over, chosen):
    (entry,) = collected({passed_over: WORK, chosen: DRAFT})
    assert entry.file == chosen and passed_over in entry.notes[0]


def test_copies_and_the_blank_notebook_are_no_rivals(collected):
    (entry,) = collected({"ada/work.ipynb": BLANK, "ada/b.ipynb": DRAFT, "ada/b (1).ipynb": DRAFT})
    assert entry.digest and entry.file.startswith("ada/b")


def test_an_archive_of_data_does_not_hold_up_the_notebook_beside_it(collected):
    (entry,) = collected({f"ada/{LESSON.name}/x.ipynb": WORK, f"ada/{LESSON.name}/data.csv.gz": b""})
    assert entry.digest and "data.csv.gz" in entry.notes[0]


def test_several_assignments_are_told_apart_by_content(collected):
    other = ipynb([*cells(lesson=OTHER), f"def {FIRST.name}(): 'borrowed'"])
    entries = collected({f"ada/{OTHER.name}.ipynb": WORK, f"ada/{LESSON.name}.ipynb": other})
    assert [(e.assignment, e.file) for e in entries] == [
        (LESSON.name, f"ada/{OTHER.name}.ipynb"),
        (OTHER.name, f"ada/{LESSON.name}.ipynb"),
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"ada/draft.ipynb": DRAFT, "ada/final.ipynb": WORK}, "2 different files"),
        ({"ada_1_9001_draft.ipynb": DRAFT, "ada_1_9002_final.ipynb": WORK}, "2 different files"),
        ({"ada/x.ipynb": WORK[:500]}, "cut short"),
        ({"ada/x.ipynb": b"<!DOCTYPE html>"}, "not a notebook"),
        ({"ada/x.ipynb": b'{"cells": 3}'}, "not a notebook"),
        ({"ada/x.ipynb": b""}, "empty"),
        ({"ada/x.ipynb": ipynb(["x = 1"])}, "no function that an assignment asks for"),
        ({"ada/x.py": b"#" * (limits.CODE + 1)}, "MB of code"),
        ({"ada/x.pdf": b"%PDF"}, "No notebook"),
        ({"HW_ada_attempt_2026-10-05-09-00-00.txt": b"Name: Ada"}, "No notebook"),
        ({"ada.zip": zipped({"x.ipynb": WORK})[:200]}, "cannot be read"),
        ({"ada.zip": zipped({})}, "Nothing"),
        ({"ada.rar": b"Rar!"}, "only zips"),
    ],
)
def test_what_is_ambiguous_or_unreadable_needs_attention(collected, files, cause):
    (entry,) = collected(files)
    assert (entry.student.name, entry.digest) == ("ada", "") and cause in entry.doubt


def test_a_file_that_answers_two_assignments_is_marked_for_each(collected):
    entries = collected({"ada.ipynb": ipynb(one_answer() + cells(lesson=OTHER))})
    assert [(entry.assignment, entry.doubt) for entry in entries] == [(LESSON.name, ""), (OTHER.name, "")]


def test_a_blank_last_attempt_does_not_hide_the_worked_one(collected):
    (entry,) = collected({"ada_1_9001_work.ipynb": WORK, "ada_1_9002_work-1.ipynb": BLANK})
    assert (entry.file, entry.doubt) == ("ada_1_9001_work.ipynb", "")


def test_names_met_before_settle_what_one_file_cannot(collected):
    files = {"HW_3_a_lovelace_attempt_2026-10-05-23-59-01_x.ipynb": WORK}
    assert collected(files, {"alovelace"})[0].student.name == "a_lovelace"


def test_rival_files_for_another_week_do_not_vanish(collected):
    files = {f"{name}/x.ipynb": ipynb(cells(lesson=OTHER)) for name in ("ada", "bo", "cy")}
    entries = collected(files | {"ada/draft.ipynb": DRAFT, "ada/final.ipynb": WORK})
    assert entries[0].assignment == LESSON.name and "2 different files" in entries[0].doubt


def test_a_file_that_names_nobody_needs_attention(collected):
    assert "whose" in collected({"hw3 final.ipynb": WORK})[0].doubt


def test_files_and_zips_have_limits(collected, monkeypatch):
    monkeypatch.setattr(limits, "FILE", len(WORK))
    deep = zipped({"x.ipynb": WORK})
    for _ in range(limits.ZIP_DEPTH):
        deep = zipped({"z.zip": deep})
    many = zipped(dict.fromkeys(map("{}.png".format, range(limits.ZIP_ENTRIES + 1)), b""))
    big, deep, many = collected({"big/x.ipynb": WORK + b" ", "deep.zip": deep, "many.zip": many})
    assert "larger than" in big.doubt and "inside more than" in deep.doubt and "holds more" in many.doubt


@pytest.mark.skipif(not CONFINED, reason="making links may need privileges here")
def test_a_link_is_not_followed(tmp_path):
    source = lay_out(tmp_path / "in", {"ada/x.ipynb": WORK, "bo/notes.txt": b""})
    (source / "bo" / "x.ipynb").symlink_to(source / "ada" / "x.ipynb")
    _, entry = works_in(source)
    assert not entry.digest and "link" in entry.doubt


def saved_forms():
    notebook = notebook_of(LESSON, "solutions")
    lines = [{"cell_type": "code", "source": source.splitlines(True)} for source in cells()]
    yield "x.ipynb", codecs.BOM_UTF8 + WORK
    yield "x.ipynb", WORK.decode().encode("utf-16")
    yield "x.ipynb", json.dumps({"cells": lines}, indent=1).replace("\n", "\r\n").encode()
    yield "x.ipynb.txt", ipynb(lines, colab={"provenance": []}, widgets={"no state": {}})
    yield "x.py", jupytext.writes(notebook, "py:percent").replace("\n", "\r\n").encode()
    yield "x.py", nbconvert.PythonExporter().from_notebook_node(notebook)[0].encode()
    yield "x.py", ('"""x.ipynb\n\ndef in prose\n"""\n' + "\n\n".join(cells())).encode()


def test_the_answers_survive_however_the_file_was_saved():
    for name, data in saved_forms():
        submission = read_submission(name, data)
        assert submission.assignment == LESSON.name
        (home,) = [cell for cell in submission.cells if FIRST.name in cell.defines()]
        assert "return" in home.source and home.source.count("def ") == 1
        for cell in submission.cells:
            compile(cell.source, name, "exec")
