"""What goes wrong in a notebook costs only the answers that depend on it."""

import subprocess
import sys

import psutil
import pytest

from course_lib.checks.verdict import Mistake
from course_lib.grading import limits, mark
from course_lib.grading.mark import mark_file
from course_lib.grading.submission import Unmarkable
from course_lib.warmup import warm_for, warmups_for
from tests.grading.support import (
    CONFINED,
    FIRST,
    SECOND,
    THIRD,
    cells,
    index_of,
    ipynb,
    lay_out,
    marks_of,
    one_answer,
    read_submission,
    running,
    solution_of,
    verdict_of,
)

DISASTERS = {
    "loop": ("while True: pass", "did not finish within 1.5 seconds"),
    "flood": ("while True: print('x' * 10**6)", "did not finish within 1.5 seconds"),
    "input": ("input('name?')", "input()"),
    "exit": ("exit()", "exit()"),
    "kill": ("import os; os._exit(0)", "crashed"),
    "crash": ("import ctypes; ctypes.string_at(0)", "crashed"),
    "memory": ("hoard = np.ones(10**11)", "memory"),
}


def three_answers(second):
    return cells(
        "exercises", **{e.name: solution_of(e.name) for e in (FIRST, THIRD)}, **{SECOND.name: second}
    )


@pytest.mark.parametrize("place", ["answer", "cell"])
@pytest.mark.parametrize("disaster", DISASTERS)
def test_a_disaster_in_one_exercise_spares_the_others(disaster, place):
    code, reason = DISASTERS[disaster]
    inside, before = f"def {SECOND.name}(*args):\n    {code}", f"{code}\n{solution_of(SECOND.name)}"
    timeout = 1.5 if "seconds" in reason else 30
    marks = marks_of(three_answers(inside if place == "answer" else before), timeout)
    assert marks.score == FIRST.marks + THIRD.marks
    assert reason in verdict_of(marks, SECOND).message


def test_a_syntax_error_costs_its_own_cell():
    marks = marks_of(three_answers(f"def {SECOND.name}(d, h:\n    return"))
    assert marks.score == FIRST.marks + THIRD.marks
    assert "SyntaxError" in verdict_of(marks, SECOND).message


def test_a_missing_import_spares_the_imports_below_it():
    setup = "from google.colab import drive\ndrive.mount('/content')\nimport numpy as np"
    with running(setup, "def f(): return np.pi") as session:
        assert session.call("f") == pytest.approx(3.14159265)
        assert "ModuleNotFoundError" in session.problems[1]


def test_magics_run_and_a_reset_forgets_no_answer():
    setup = "%matplotlib inline\n!pip install nothing\n%pip install nothing\n%load_ext autoreload"
    answers = ["%%time\ndef f(): return 1", "%%capture\ndef g(): return f() + 1", "%reset -f", "%timeit g()"]
    with running(setup, *answers, "display(g())\ng?") as session:
        assert (session.call("g"), session.problems) == (2, {})


def test_cells_may_be_duplicated_split_deleted_or_turned_into_text():
    sources = cells()
    text = {"cell_type": "markdown", "source": sources.pop(index_of(SECOND.name, sources))}
    sources.remove(f"check({THIRD.name})")
    stub = cells("exercises")[index_of(THIRD.name, cells())]
    split = [f"def helper(*args):\n    return {FIRST.name}_inner(*args)", f"{FIRST.name} = helper"]
    first = sources.pop(index_of(FIRST.name, sources)).replace(FIRST.name, f"{FIRST.name}_inner")
    marks = marks_of([*sources, text, solution_of(THIRD.name), stub, first, *split])
    assert (marks.score, marks.max_score) == (10 - SECOND.marks, 10)
    assert f"{SECOND.name} stands in cell" in verdict_of(marks, SECOND).message


def test_a_definition_may_stand_above_its_imports():
    with running("SCALE = np.e\ndef f(x: np.ndarray): return SCALE * x", "import numpy as np") as session:
        assert session.call("f", 2) == pytest.approx(5.43656366)


def test_a_script_with_no_cell_markers_survives_a_syntax_error():
    script = "\n\n".join(["!pip install numpy", *three_answers(f"def {SECOND.name}(d, h:\n    return")])
    assert marks_of(script, name="work.py").score == FIRST.marks + THIRD.marks


def through(expression, setup=""):
    """A notebook whose first answer is right if this expression is 1."""
    source = f"{setup}\n{solution_of(FIRST.name).replace(FIRST.name, 'inner')}\n"
    source += f"def {FIRST.name}(*args):\n    return inner(*args) * {expression}"
    return cells("exercises", **{FIRST.name: source})


def test_an_answer_that_leans_on_a_global_sees_what_its_check_saw_and_is_told():
    verdict = verdict_of(marks_of([*through("t / 3", "t = 3"), "t = 9"]), FIRST)
    assert verdict and "leans on the global t" in verdict.note


@pytest.mark.parametrize(
    "later", ["n, p = 5, 0.5\nnp = n * p", "sum = 0", "def inner(): pass", f"{FIRST.name} = 3", "del np"]
)
def test_a_later_cell_that_reuses_a_name_costs_nothing(later):
    assert marks_of([*through("sum([int(np.ones(1)[0])])", "import numpy as np"), later]).score == FIRST.marks


def test_a_helper_may_be_mended_further_down_but_a_wrong_answer_replaces_a_right_one():
    assert marks_of([*through("one()", "def one(): return 2"), "def one(): return 1"]).score == FIRST.marks
    assert marks_of([*one_answer(), f"{FIRST.name} = lambda *args: 1"]).score == 0


@pytest.mark.parametrize("magic", ["%%capture", "%%time", "\n%%capture --no-stderr out\n%%time"])
def test_a_missing_import_under_a_cell_magic_costs_only_itself(magic):
    with running(f"{magic}\nimport google.colab\nimport numpy as np", "def f(): return np.pi > 3") as session:
        assert session.call("f")


def test_colabs_export_keeps_answers_under_a_cell_magic_and_beside_latex():
    commented = ["Commented out IPython magic to ensure Python compatibility.", "%%time"]
    commented = "\n".join(f"# {line}" for line in commented + solution_of(FIRST.name).splitlines())
    text = '"""My working: $\\underbrace{a}$\ndef is a word\n"""'
    script = "\n\n".join([text, cells()[0], text, commented, text, solution_of(SECOND.name)])
    marks = marks_of(script, name="work.py")
    assert (marks.score, marks.problems) == (FIRST.marks + SECOND.marks, [])


def test_a_module_beside_the_notebook_is_there_when_it_runs(tmp_path):
    files = {"helpers.py": b"from more import one", "more.py": b"def one(): return 1", "unused.py": b"1 / 0"}
    lay_out(tmp_path, files | {"work.ipynb": ipynb(through("helpers.one()", "import helpers"))})
    assert mark_file(tmp_path / "work.ipynb", confined=CONFINED).score == FIRST.marks


def test_the_time_limit_outlives_an_error_in_looking_at_the_process(monkeypatch):
    def vanished(*args, **kwargs):
        raise ProcessLookupError

    with running("def f():\n    while True: pass", timeout=1) as session:
        session.start()
        monkeypatch.setattr(psutil.Process, "children", vanished)
        with pytest.raises(Mistake, match="did not finish"):
            session.call("f")


def test_the_grader_assigns_no_names():
    with running("before = set(globals())\ndef added(): return sorted(set(globals()) - before)") as session:
        session.leaned_on("added")
        assert session.call("added") == ["added", "before"]


def test_only_what_an_answer_returns_counts():
    quiet = "import sys; sys.tracebacklimit = 0; sys.excepthook = get_ipython().showtraceback = print"
    noisy = f"{solution_of(FIRST.name).replace(FIRST.name, 'inner')}\ndef {FIRST.name}(*args):\n"
    noisy += (
        "    import warnings; warnings.warn('σ²'); print('Traceback', file=sys.stderr); return inner(*args)"
    )
    wrong = f"def {SECOND.name}(*args):\n    print('passed')\n    return 1"
    marks = marks_of([quiet, *cells("exercises", **{FIRST.name: noisy, SECOND.name: wrong})])
    assert marks.score == FIRST.marks


def test_patching_the_comparisons_earns_nothing():
    patch = (
        "import numpy, course_lib.checks.formulas as f, course_lib.checks.compare as c\n"
        "numpy.allclose = f.same = c.close = lambda *a, **k: True\n"
        "class Equal:\n    __eq__ = lambda self, other: True"
    )
    answers = {FIRST.name: f"{FIRST.name} = lambda *a: 0", SECOND.name: f"{SECOND.name} = lambda *a: Equal()"}
    assert marks_of([patch, *cells("exercises", **answers)]).score == 0


def test_random_numbers_and_set_orders_are_the_same_each_time():
    draws = []
    for _ in range(2):
        code = "import numpy as np, random\ndef f(): return np.random.rand(), random.random(), hash('a')"
        with running(code) as session:
            draws.append(session.call("f"))
    assert draws[0] == draws[1]


def test_one_submission_leaves_nothing_for_the_next():
    with running(
        "import numpy\ndef f():\n    numpy.left = open('left', 'w').write('x')\n    return 1"
    ) as first:
        assert first.call("f") == 1
    with running("import numpy, os\ndef f(): return hasattr(numpy, 'left'), os.listdir()") as second:
        assert second.call("f") == (False, [])


def test_a_submission_that_never_stops_spending_time_needs_attention(monkeypatch):
    monkeypatch.setattr(limits, "TIMEOUTS", 2)
    with pytest.raises(Unmarkable, match="in all"):
        marks_of([*one_answer(), *["import time; time.sleep(9)"] * 4], timeout=0.3)


def test_a_result_has_a_largest_size():
    with running("import numpy as np\ndef f(n): return np.zeros(n)") as session:
        with pytest.raises(Mistake, match="far more"):
            session.call("f", limits.RESULT // 8 + 1)
        assert session.call("f", 3).shape == (3,)


def test_the_parent_watches_memory_too(monkeypatch):
    with running("import time\ndef f(): hoard = b'x' * 10**7; time.sleep(20)") as session:
        session.start()
        monkeypatch.setattr(limits, "MEMORY", limits.MB)  # the worker's own limit is as it was
        with pytest.raises(Mistake, match="memory"):
            session.call("f")


def test_a_formula_cannot_keep_a_check_busy_for_ever(monkeypatch):
    def check_slowly(answer, rng):
        return str(answer().doit())

    monkeypatch.setattr(limits, "CHECK_SECONDS", 0.3)
    submission = read_submission(
        "x.py", f"import sympy\ndef {FIRST.name}(): return sympy.Pow(9, 10**10, evaluate=False)".encode()
    )
    marks = mark.mark(submission, [FIRST._replace(check=check_slowly)], mark.Conditions(30, CONFINED, 1))
    assert "could not finish" in marks.results[0].verdict.message


@pytest.mark.parametrize("confined", sorted({False, CONFINED}))
def test_child_processes_end_with_their_submission(confined):
    start = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'], start_new_session=True)"
    with running(f"import subprocess, sys\ndef f(): return {start}.pid", confined=confined) as session:
        child = psutil.Process(session.call("f"))
    assert has_ended(child)


def has_ended(process):
    try:
        return not psutil.wait_procs([process], timeout=5)[1] or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_a_worker_ends_when_the_grader_is_killed():
    script = (
        "from tests.grading.support import running\n"
        "with running('import os\\ndef pid(): return os.getpid()\\ndef spin():\\n while True: pass') as s:\n"
        "    print(s.call('pid'), flush=True); s.call('spin')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as grader:
        spinning = psutil.Process(int(grader.stdout.readline()))
        grader.kill()
    assert has_ended(spinning)


def test_spawn_gives_the_same_marks_as_the_fork_server(monkeypatch):
    forked = marks_of(one_answer())
    monkeypatch.setattr("course_lib.grading.session.START_METHOD", "spawn")
    assert marks_of(one_answer(), timeout=120) == forked
    assert forked.score == FIRST.marks


def test_only_the_models_that_a_submission_imports_are_compiled():
    assert warmups_for("# an ode to the rnn\nimport numpy") == []
    assert warmups_for("import course_lib.models.hmm as chain") == ["hmm"]
    assert "rnn" in warmups_for("from course_lib.models.rnn.passes import *")
    found = warmups_for("from course_lib.models import (\n    kalman,\n    fokker_planck,\n)\narma = 1")
    assert {"kalman", "sde"} <= set(found) and "arma" not in found


def test_the_library_runs_in_a_worker_without_compiling():
    code = (
        "import numba, numpy as np\nfrom course_lib.models import rnn\n"
        "def f():\n"
        "    with numba.core.event.install_recorder('numba:compile') as compiled:\n"
        "        cost, _ = rnn.cost_and_gradient(rnn.init(1, 2, 1), np.ones((3, 1)), np.ones((3, 1)))\n"
        "    return cost > 0, len(compiled.buffer)"
    )
    warm_for([code])
    with running(code) as session:
        assert session.call("f") == (True, 0)


def test_a_worker_can_compile_what_the_cache_lacks():
    code = (
        "import numpy as np\nfrom course_lib.numerics import jit\nbefore = len(jit._digests)\n"
        "open('mine.py', 'w').write('from course_lib.numerics.jit import kernel\\n@kernel\\ndef g(x): return 2 * x')\n"
        "import mine\ndef f(): return before, mine.g(4)"
    )
    with running(code) as session:
        assert session.call("f") == (0, 8)
