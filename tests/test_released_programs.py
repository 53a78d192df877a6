"""Every program in the docs, lessons and solutions of a release still runs."""

import io
import re
import subprocess
import sys
import tarfile

import pytest

from course_lib.syllabus import LESSONS
from tests.support import ROOT

RELEASE = "f4a841e"
PAGES = (
    "arma autoregression costs forward_mode gradients kalman latent_ode latent_sde linear_sde neural_ode ode"
)
PROGRAMS = [f"{folder}/src/{lesson.name}.py" for folder in ("notebooks", "solutions") for lesson in LESSONS]
PROGRAMS += [f"docs/library/{page}.md" for page in (*PAGES.split(), "sde", "svise", "vgpa")]


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_released_program_runs(name, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE, name], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        code = files.extractfile(name).read().decode()
    if name.endswith(".md"):
        code = "\n".join(re.findall(r"```python\n(.*?)```", code, re.DOTALL))
    program = tmp_path / "program.py"  # a file, since lessons show the source of their functions
    program.write_text(f"display = repr\n{code}", encoding="utf-8")
    ran = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-3000:]
    assert "comes alive once" not in ran.stdout, "a released solution no longer passes its check"
