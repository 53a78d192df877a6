import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from course_lib.numerics import optimise
from course_lib.numerics.tanh import tanh_inplace
from course_lib.numerics.validate import as_array, as_covariance


def test_tanh_is_accurate_bounded_and_keeps_nan():
    x = np.r_[np.linspace(-25, 25, 20_001), 1e-300, np.inf, -np.inf, np.nan]
    y = x.copy()
    tanh_inplace(y)
    np.testing.assert_allclose(y, np.tanh(x), rtol=1.5e-15)
    assert np.nanmax(abs(y)) == 1


def test_adam_first_moves_by_its_rate_and_finds_the_bottom_of_a_bowl():
    scale, start = np.array([1e-2, 1e3]), np.array([1.0, -2.0])
    steps = list(optimise.adam(lambda u: (scale @ u**2, 2 * scale * u), start, 500, 0.1, final_rate=1e-3))
    np.testing.assert_allclose(steps[1].params, [0.9, -1.9], rtol=1e-6)
    np.testing.assert_allclose(steps[-1].params, 0, atol=1e-4)
    assert steps[-1].cost == scale @ steps[-1].params ** 2
    assert start.tolist() == [1, -2]


def test_a_descent_that_diverges_says_when():
    with pytest.raises(optimise.Diverged, match="step 1"):
        list(optimise.adam(lambda u: (1.0 if u == 1 else np.inf, u), 1.0, 5))


def test_clipping_keeps_the_direction_of_a_huge_gradient():
    np.testing.assert_allclose(optimise.clip(np.array([3e200, -4e200]), 5), [3, -4])
    np.testing.assert_allclose(optimise.clip(np.array([0.3, 0.4]), 5), [0.3, 0.4])


def test_a_tree_is_clipped_as_one_vector():
    clipped = optimise.clip({"a": np.array([[3.0, 0.0]]), "b": (4.0,)}, 1)
    np.testing.assert_allclose(clipped["a"], [[0.6, 0]])
    assert clipped["b"][0] == pytest.approx(0.8)


@pytest.mark.parametrize(
    "gappy", [[1, None], pd.Series([1, pd.NA], dtype="Int64"), np.ma.masked_equal([1, -9], -9)], ids=type
)
def test_each_way_of_marking_a_gap(gappy):
    np.testing.assert_array_equal(as_array("x", gappy, missing=True), [1, np.nan])
    with pytest.raises(ValueError, match=r"x\[1\] is nan"):
        as_array("x", gappy)


@pytest.mark.parametrize(
    "bad", [None, "one", [[1], [1, 2]], [1j], pd.date_range("2020", periods=2), [np.inf]]
)
def test_what_is_not_real_numbers(bad):
    with pytest.raises(ValueError, match="^x must"):
        as_array("x", bad, missing=True)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_covariance_is_judged_alike_in_any_units(unit):
    units = np.outer([unit, 1], [unit, 1])
    np.testing.assert_array_equal(as_covariance("Q", units, 2), units)
    for bad, cause in [([[1, 2], [2, 1]], "semi-definite"), ([[1, 0.5], [0, 1]], "symmetric")]:
        with pytest.raises(ValueError, match=cause):
            as_covariance("Q", units * bad, 2)


def test_a_cached_kernel_sees_a_change_to_a_callee_in_another_file(tmp_path):
    head = "from course_lib.numerics.jit import kernel\n"
    (tmp_path / "caller.py").write_text(f"{head}from callee import g\n@kernel\ndef f(): return g()\n")
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for value in ("1", "2"):
        (tmp_path / "callee.py").write_text(f"{head}@kernel\ndef g(): return {value}\n")
        command = [sys.executable, "-B", "-c", "import caller; print(caller.f())"]
        assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip() == value
    assert list((tmp_path / "cache").rglob("*.nbi"))


def test_every_kernel_also_runs_as_plain_python():
    script = "from course_lib import warmup\nfor name in warmup.WARMUPS: warmup.warm(name); print(name)"
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert "rnn" in subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()
