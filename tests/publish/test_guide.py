import re

from course_lib import data
from tests.support import ROOT


def test_the_guides_snippet_runs_and_rebinds_nothing_of_a_lessons(tmp_path, monkeypatch):
    (snippet,) = re.findall(
        r"(?s)```python\n(.*?)```", (ROOT / "docs/students.md").read_text(encoding="utf-8")
    )
    data.el_nino().iloc[:60].to_csv(tmp_path / "my_data.csv")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(snippet, names)
    assert set(names) == {"__builtins__", "pd", "course_lib"}
