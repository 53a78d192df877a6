"""The instructor's adjustments and the platform's gradebook, as spreadsheets save them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib.grading.adjustments import apply_adjustments, read_adjustments
from course_lib.grading.gradebook import fill_gradebook, read_gradebook
from course_lib.grading.names import Student
from course_lib.grading.rows import Row, tell_namesakes_apart
from course_lib.grading.sheets import as_text


def row(name, id="", platform="", score=7, assignment="02_flow_graphs"):
    return Row(Student(name, id, platform), name, assignment, "x.ipynb", "", score, score, [])


def adjusted(folder, text, rows, encoding="utf-8"):
    (folder / "adjustments.csv").write_bytes(text.encode(encoding))
    return apply_adjustments(read_adjustments(folder), rows)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('student,assignment,adjustment,comment\nZoë,02_flow_graphs,-1.5,"Late, sadly"\n', "utf-8"),
        ('Student,Assignment,Adjustment,Comment,,\r\nzoë ,2,−1.5,"Late, sadly",,\r\n,,,,,\r\n', "utf-8-sig"),
        ("sep=;\nWeek 2;;\n\nstudent;adjustment;comment\nZoë;-1,5;Late, sadly\n", "cp1252"),
        ("comment\tscore\tstudent\nLate, sadly\t5.5\t42\n", "utf-16"),
    ],
)
def test_adjustments_are_read_however_they_were_saved(tmp_path, text, encoding):
    rows = [row("Zoë", "0042"), row("Bo")]
    assert adjusted(tmp_path, text, rows, encoding) == []
    assert [(r.marked, r.score, r.comments) for r in rows] == [(7, 5.5, ["Late, sadly"]), (7, 7, [])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("student,adjustment\nAda,one\n", "row 2: the adjustment 'one' is not a number"),
        ("student,adjustment\nAda,1,5\n", "more cells than the header"),
        ("student,adjustment,score\nAda,1,5\n", "not both"),
        ("student,assignment,score\nAda,99,5\n", "no lesson '99'"),
        ("student,score,comments\nAda,5,Good\n", "Name it comment"),
        ("name,points\nAda,5\n", "no row that names its columns"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        adjusted(tmp_path, text, [row("Ada")])


def test_adjustments_under_another_name_are_not_ignored(tmp_path):
    (tmp_path / "adjustments.xlsx").touch()
    with pytest.raises(ValueError, match="Save it as CSV"):
        read_adjustments(tmp_path)


def test_an_adjustment_that_fits_no_one_row_changes_nothing_and_is_listed(tmp_path):
    rows = [row("Li", "1"), row("Li", "2"), row("Bo", score=None), row("Cy", score=None, assignment="")]
    tell_namesakes_apart(rows)
    text = "student,assignment,adjustment,score\nLi,,1,\nNobody,,1,\nBo,,1,\nLi (2),,1,\nCy,2,,6\n"
    warnings = adjusted(tmp_path, text, rows)
    assert [warning.split(":")[0][-5:] for warning in warnings] == ["row 2", "row 3", "row 4"]
    assert [(r.score, r.status) for r in rows] == [
        (7, "graded"),
        (8, "graded"),
        (None, "needs attention"),
        (6, "graded"),
    ]


@given(st.text('=+-@;\t\n" a'))
def test_no_text_becomes_a_formula(text):
    assert not any(piece.strip(' "').startswith(tuple("=+-@")) for piece in as_text(text).split(";"))


def filled(folder, text, rows, encoding="utf-8", delimiter=","):
    (folder / "export.csv").write_bytes(text.encode(encoding))
    warnings = fill_gradebook(read_gradebook(folder / "export.csv"), rows, folder / "copy.csv")
    assert (folder / "export.csv").read_bytes() == text.encode(encoding)
    copy = (folder / "copy.csv").read_bytes().decode(encoding)
    return list(csv.reader(io.StringIO(copy), delimiter=delimiter)), "\n".join(warnings)


CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section,Quiz 2 (76),Week 2: Flow graphs (77),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,5.00,20.00,(read only)
"Lovelace, Ada",501,00502,ada,A,4,,80
"Li, Bo",502,00123,bo,A,3,11,60
"Day, Cy",503,00124,cy,A,3,,60
"""


def test_canvas_is_filled_by_id_and_scaled(tmp_path):
    rows = [
        row("lovelaceada", "501", "Canvas"),
        row("libo", "502", "Canvas", None),
        row("x", "123", "Canvas"),
    ]
    lines, warnings = filled(tmp_path, CANVAS, rows)
    assert [line[5:7] for line in lines[3:]] == [["4", "14"], ["3", "11"], ["3", ""]]
    assert (lines[2][0], lines[3][2]) == ("    Points Possible", "00502")
    assert "x (id 123) has no row" in warnings and "no submission matches Day, Cy (503)" in warnings
    assert "scaled from 10 to 20" in warnings and "Li, Bo" not in warnings


def test_a_folder_name_is_matched_in_any_id_column_if_it_fits_one_row(tmp_path):
    lines, warnings = filled(tmp_path, CANVAS, [row("cy"), row("502")])
    assert [line[6] for line in lines[3:]] == ["", "11", "14"]
    assert "502 matches 2 rows" in warnings


def test_an_assignment_with_no_column_gets_a_new_one(tmp_path):
    lines, warnings = filled(tmp_path, CANVAS.replace("Flow graphs", "homework"), [row("ada")])
    assert (lines[0][-1], lines[3][5:]) == ("02_flow_graphs", ["4", "", "80", "7"])
    assert "one was added" in warnings


def test_a_moodle_worksheet_is_filled(tmp_path):
    text = "Identifier;Full name;Status;Grade;Maximum Grade\nParticipant 4711;Zoë;Submitted;;5,00\n"
    lines, _ = filled(tmp_path, text, [row("Zoë", "4711", "Moodle")], "cp1252", ";")
    assert lines[1] == ["Participant 4711", "Zoë", "Submitted", "3,5", "5,00"]


def test_a_blackboard_download_is_filled(tmp_path):
    columns = [
        "Last Name",
        "Username",
        "Total [Total Pts: up to 10 Score] |1",
        "HW 2 [Total Pts: 10 Score] |2",
    ]
    text = "\t".join(f'"{name}"' for name in columns) + '\n"李"\t"li7"\t""\t"Needs Grading"\n'
    lines, warnings = filled(tmp_path, text, [row("li7", "li7", "Blackboard")], "utf-16", "\t")
    assert (lines, warnings) == ([columns, ["李", "li7", "", "7"]], "")
