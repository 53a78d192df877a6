"""The instructor's adjustments and the platform's gradebook, as spreadsheets save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib.grading.grade import grade
from course_lib.grading.sheets import as_text
from tests.grading.support import CONFINED, filled_in, graded, lay_out, scores, worth

pytestmark = pytest.mark.usefixtures("marked_once")
SEVEN = worth(7)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('student,assignment,adjustment,comment\nZoë,02_flow_graphs,-1.5,"Late, sadly"\n', "utf-8"),
        ('Student,Assignment,Adjustment,Comment,,\r\nzoë ,2,−1.5,"Late, sadly",,\r\n,,,,,\r\n', "utf-8-sig"),
        ("sep=;\nWeek 2;;\n\nstudent;adjustment;comment\nZoë;-1,5;Late, sadly\n", "cp1252"),
        ("comment\tscore\tstudent\nLate, sadly\t5.5\t0042\n", "utf-16"),
    ],
)
def test_adjustments_are_read_however_they_were_saved(tmp_path, text, encoding):
    lay_out(tmp_path, {"out/adjustments.csv": text.encode(encoding)})
    result = graded(tmp_path, {"Zoë_42_9001_x.ipynb": SEVEN, "bo_43_9002_x.ipynb": SEVEN})
    assert [(row.score, row.comments) for row in result.rows] == [(7, []), (5.5, ["Late, sadly"])]
    assert result.warnings == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("student,adjustment\nAda,one\n", "row 2: the adjustment 'one' is not a number"),
        ("student,adjustment\nAda,1,5\n", "more cells than the header"),
        ("student,adjustment,score\nAda,1,5\n", "not both"),
        ("student,assignment,score\nAda,99,5\n", "no lesson '99'"),
        ("student,score,comments\nAda,5,Good\n", "Name it comment"),
        ("student,score,out_of\nAda,5,6\n", "Name it out of"),
        ("name,points\nAda,5\n", "no row that names its columns"),
        ("PK\x03\x04", "workbook"),
        ('student,score,comment\nAda,5,"Late\nBo,3\n', "row 2: a quote is not closed"),
        ('student,score,comment\nAda,5,"Late\nBo,3,"Ill, twice"\n', "row 2: a quote is not closed"),
        ('student,score,comment\nAda,5,"Late\nBo,3,Ill"\n', "row 2: a quote is not closed"),
        ("student,assignment,question,score\nAda,2,A,1\n", "say what question A is worth"),
        ("student,assignment,question,score,out of\nAda,2,A,1,2\nBo,2,A,1,3\n", "the same on every line"),
        ("student,assignment,score,out of\nAda,2,11,12\n", "is out of 10"),
        ("student,assignment,score,out of\nAda,../x,11,12\n", "plain name"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        graded(tmp_path, {"Ada.ipynb": SEVEN}, text)


def test_a_comment_may_run_over_several_lines(tmp_path):
    (row,) = graded(
        tmp_path, {"Ada.ipynb": SEVEN}, 'student,score,comment\nAda,5,"One.\nTwo, three, four."\n'
    ).rows
    assert row.comments == ["One.\nTwo, three, four."]


def test_adjustments_under_another_name_are_not_ignored(tmp_path):
    lay_out(tmp_path, {"out/adjustments.xlsx": b""})
    with pytest.raises(ValueError, match="Save it as CSV"):
        graded(tmp_path, {"Ada.ipynb": SEVEN})


def test_an_adjustment_that_fits_no_one_row_changes_nothing_and_is_listed(tmp_path):
    files = {f"Li_{n}_assignsubmission_file/x.ipynb": SEVEN for n in (1, 2)}
    files |= {"Bo_3_assignsubmission_file/x.pdf": b"", "Cy_4_assignsubmission_file/x.pdf": b""}
    result = graded(
        tmp_path,
        files,
        "student,assignment,adjustment,score\nLi,,1,\nNobody,,1,\nBo,,1,\nLi (2),,1,\nCy,2,,6\n",
    )
    assert [warning.split(":")[0][-5:] for warning in result.warnings] == ["row 2", "row 3", "row 4"]
    assert scores(result) == {("Bo", "02"): "?", ("Cy", "02"): 6, ("Li (1)", "02"): 7, ("Li (2)", "02"): 8}
    assert [row.page.rpartition("/")[2] for row in result.rows[2:]] == ["Li_1.html", "Li_2.html"]


def test_questions_and_projects_are_marked_out_of_what_the_instructor_states(tmp_path):
    sheet = "student,assignment,question,score,out of,comment\n,2,A,,2,\nada,2,a,1.5,,Nearly.\nada,Project,,17,20,\n"
    result = graded(
        tmp_path, {"ada.ipynb": SEVEN, "bo.ipynb": SEVEN}, sheet, "Username,02_flow_graphs\nada,\nbo,\n"
    )
    assert scores(result) == {("ada", "02"): 8.5, ("bo", "02"): "7?", ("ada", "pr"): 17}
    assert [row.max_score for row in result.rows] == [12, 12, 20] and result.rows[0].comments == [
        "A: Nearly."
    ]
    assert filled_in(tmp_path)[1:] == [["ada", "8.5"], ["bo", ""]]
    result = graded(tmp_path, {"bo.pdf": b""}, sheet + "bo,project,,21,,\n", assignment="project")
    assert (result.rows[3].work.file, result.rows[3].score) == (
        "bo.pdf",
        21,
    ) and "Is that meant" in result.warnings[0]


@given(st.text('=+-@;\t\n" a'))
def test_no_text_becomes_a_formula(text):
    assert not any(piece.strip(' "').startswith(tuple("=+-@")) for piece in as_text(text).split(";"))


def filled(folder, text, names, encoding="utf-8", delimiter=",", **options):
    export = lay_out(folder, {"export.csv": text.encode(encoding)}) / "export.csv"
    source = lay_out(folder / "in", {name: SEVEN if name.endswith("b") else b"" for name in names})
    result = grade(source, folder / "out", gradebook=export, confined=CONFINED, workers=1, **options)
    assert export.read_bytes() == text.encode(encoding)
    return filled_in(folder, encoding, delimiter), "\n".join(result.warnings)


CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section,Quiz 2 (76),Week 2: Flow graphs (77),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,5.00,20.00,(read only)
"Lovelace, Ada",501,00502,ada,A,4,,80
"Li, Bo",502,00123,bo,A,3,EX,60
"Day, Cy",503,00124,cy,A,3,,60
"""
ADA, BO, CY = "lovelaceada_501_9001_x.ipynb", "libo_502_9002_x.ipynb", "daycy_503_9003_x.ipynb"


def test_canvas_is_filled_by_id_and_scaled(tmp_path):
    lines, warnings = filled(tmp_path, CANVAS, [ADA, BO, "x_123_9003_x.ipynb"])
    assert [line[5:7] for line in lines[3:]] == [["4", "14"], ["3", "EX"], ["3", ""]]
    assert (lines[2][0], lines[3][2]) == ("    Points Possible", "00502")
    assert "x (id 123) has no row" in warnings and "no submission matches Day, Cy (503)" in warnings
    assert "scaled from 10" in warnings and "Li, Bo (502) keeps EX, where the record has 14" in warnings
    assert "in the column 'Week 2: Flow graphs (77)'" in warnings


def test_a_filled_cell_changes_only_when_told_to_and_an_excusal_never(tmp_path):
    text = CANVAS.replace("4,,80", "4,11,80")
    lines, warnings = filled(tmp_path, text, [ADA, BO, CY], column="week 2")
    assert [line[6] for line in lines[3:]] == ["11", "EX", "14"] and "keeps 11" in warnings
    lines, warnings = filled(tmp_path, text, [ADA, BO, CY], replace=True)
    assert [line[6] for line in lines[3:]] == [
        "14",
        "EX",
        "14",
    ] and "had 11, which was replaced by 14" in warnings


def test_a_folder_name_is_matched_in_any_id_column_if_it_fits_one_row(tmp_path):
    lines, warnings = filled(tmp_path, CANVAS, ["cy/x.ipynb", "502/x.ipynb"])
    assert [line[6] for line in lines[3:]] == ["", "EX", "14"]
    assert "502 matches 2 rows" in warnings


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("Midterm exam", ""),
        ("Reading quiz: flow graphs", ""),
        ("Flow graphs", "3"),
        ("Flow graphs and BPTT", ""),
    ],
)
def test_no_column_is_guessed_from_being_alone_or_from_a_topic_in_passing(tmp_path, title, cell):
    text = f"Student,ID,{title} (77)\nPoints Possible,,\nAda Lovelace,501,\nBo Li,502,{cell}\n"
    lines, warnings = filled(tmp_path, text, [ADA])
    assert [line[2:] for line in lines] == [
        [f"{title} (77)", "02_flow_graphs"],
        ["", "10"],
        ["", "7"],
        [cell, ""],
    ]
    assert "one was added" in warnings


def test_a_column_that_is_not_one_is_refused_with_the_choices(tmp_path):
    with pytest.raises(ValueError, match="2 of .* quiz 2 .* week 2"):
        filled(tmp_path, CANVAS, [ADA], column="2")


def test_a_run_without_the_gradebook_leaves_no_stale_copy(tmp_path):
    filled(tmp_path, CANVAS, [ADA])
    assert "taken away" in graded(tmp_path, sheet="student,score\n501,1\n").warnings[0]
    assert not list((tmp_path / "out").glob("gradebook*"))


def test_a_german_moodle_worksheet_is_filled(tmp_path):
    text = "ID;Vollständiger Name;Bewertung;Bestwertung\nTeilnehmer/in4711;Zoë O'Day;;5,00\n"
    lines, _ = filled(tmp_path, text, ["Zoë ODay_4711_assignsubmission_file/x.ipynb"], "cp1252", ";")
    assert lines[1] == ["Teilnehmer/in4711", "Zoë O'Day", "3,5", "5,00"]


def test_a_moodle_groups_number_is_not_taken_for_a_participants(tmp_path):
    names = ["Team Red_2_assignsubmission_file/x.ipynb", "Team Blue_1_assignsubmission_file/x.pdf"]
    text = "Identifier,Full name,Group,Grade\nParticipant 1,Ada,Team Red,\n"
    text += "Participant 2,Bo,Team Blue,\nParticipant 3,Cy,Team Red,\n"
    assert [line[3] for line in filled(tmp_path, text, names)[0][1:]] == ["7", "", "7"]
    lines, warnings = filled(tmp_path, text.replace("Group", "Status"), names)
    assert [line[3] for line in lines[1:]] == ["", "", ""] and "Team Red (id 2) has no row" in warnings


def test_a_moodle_scale_is_refused(tmp_path):
    with pytest.raises(ValueError, match="scale"):
        filled(tmp_path, "Identifier,Grade,Scale\nParticipant 1,,Pass\n", [ADA])


def test_anonymous_canvas_names_are_matched_through_the_groups_sheet(tmp_path):
    assert "has no row" in filled(tmp_path, CANVAS, ["anon_aB3xZ_501_x.ipynb"])[1]
    lay_out(tmp_path, {"out/groups.csv": b"group,student\nanon_aB3xZ,cy\n"})
    assert [line[6] for line in filled(tmp_path, CANVAS, [])[0][3:]] == ["", "EX", "14"]


@pytest.mark.parametrize(
    ("points", "cell"),
    [
        ("10 Score", "7"),
        ("1,000 Score", "700"),
        ("1.000,5 Score", "700.35"),
        ("2.5 Score", "1.75"),
        ("10 Letter", "Needs Grading"),
    ],
)
def test_a_blackboard_download_is_filled(tmp_path, points, cell):
    columns = [
        "Last Name",
        "Username",
        "Total [Total Pts: up to 10 Score] |1",
        f"HW 2 [Total Pts: {points}] |2",
    ]
    text = "\t".join(f'"{name}"' for name in columns) + '\r\n"李"\t"li7"\t""\t"Needs Grading"\r\n'
    filled(tmp_path, text, ["HW 2_li7_attempt_2026-10-05-23-59-01_x.ipynb"], "utf-16", "\t", column="HW 2")
    assert (tmp_path / "out" / "gradebook-filled.csv").read_bytes().decode("utf-16") == text.replace(
        "Needs Grading", cell
    )


def test_a_new_brightspace_column_stands_before_the_end_of_the_line(tmp_path):
    text = "OrgDefinedId,Username,Last Name,First Name,End-of-Line Indicator\n#900,#ada,Day,Ada,#\n#1,#bo,Li,Bo,#\n"
    lines, _ = filled(tmp_path, text, ["1-5 - Ada Day - Oct 5, 2026 1130 PM/x.ipynb"])
    assert [line[4:] for line in lines] == [
        ["02_flow_graphs Points Grade", "End-of-Line Indicator"],
        ["7", "#"],
        ["", "#"],
    ]


def test_a_roster_of_ones_own_is_matched_by_name_with_or_without_accents(tmp_path):
    roster = "Name,Email\nJosé García,jg@x.edu\nLê An,a@x.edu\nLe An,b@x.edu\n"
    lines, _ = filled(tmp_path, roster, ["Jose Garcia.ipynb", "Lê An.ipynb"])
    assert [line[2] for line in lines[1:]] == ["7", "7", ""]


def test_two_rows_of_one_student_fill_the_cell_once_they_agree(tmp_path):
    result = graded(tmp_path, {ADA: SEVEN, CY: SEVEN, "ada.ipynb": worth(4)}, gradebook=CANVAS)
    assert filled_in(tmp_path)[3][6] == "" and "Give each the same score" in " ".join(result.warnings)
    graded(tmp_path, sheet="student,score\nada,7\n", gradebook=CANVAS)
    assert filled_in(tmp_path)[3][6] == "14"
