"""The claims and numbers of lesson 14."""

import functools

import numpy as np
import pytest
import sympy as sp

from course_lib import data
from course_lib.data import systems
from course_lib.explore import unknown_equations as explore
from course_lib.models import dictionary, linear_sde, svise, svise_linear
from course_lib.syllabus import find_lesson
from tests.support import notebook_of

CUBIC, QUADRATIC = dictionary.polynomials("x y", 3), dictionary.polynomials("x y z", 2)
x, y, z = QUADRATIC.symbols
SPIRAL = CUBIC.coefficients(-(x**3) / 10 - 2 * y**3, 2 * x**3 - y**3 / 10)
LORENZ = QUADRATIC.coefficients(10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3)


def draws(quick, total):
    marks = [() if seed < quick else pytest.mark.slow for seed in range(total)]
    return pytest.mark.parametrize(
        "seed", [pytest.param(seed, marks=mark) for seed, mark in enumerate(marks)]
    )


def assert_recovered(seen, found, theta, rmse):
    m, s = found.state(seen.t)
    assert found.converged
    np.testing.assert_array_equal(found.theta != 0, theta != 0)
    assert np.linalg.norm(found.theta - theta) < 0.02 * np.linalg.norm(theta)
    assert np.sqrt(np.mean((m - seen.x) ** 2)) < rmse
    assert np.mean(abs(m - seen.x) < 2 * s) > 0.85


@pytest.mark.parametrize(
    ("w", "best", "gap", "ratio"),
    [
        pytest.param(0, False, 0, 1, marks=pytest.mark.slow),
        pytest.param(1, False, 0.734, 0.96, marks=pytest.mark.slow),
        (3, False, 5.742, 0.75),
        pytest.param(1, True, 0, 1, marks=pytest.mark.slow),
        (3, True, 0, 1),
    ],
)
def test_must_show_b1_the_symmetric_drift_is_loose_under_rotation(w, best, gap, ratio):
    t, J, eye = np.arange(1, 11) / 2, np.array([[-0.5, -w], [w, -0.5]]), np.eye(2)
    readings = np.c_[np.cos(3 * t), np.sin(3 * t)]
    exact = linear_sde.smooth(
        linear_sde.Model(-J, [0, 0], eye, eye, 0.1, [0, 0], eye), t, readings, at=[2.25]
    )
    q = svise_linear.fit(J, t, readings, 0.1, best)
    assert q.converged and exact.loglik + q.cost > 0
    assert exact.loglik + q.cost == pytest.approx(gap, abs=1e-3)
    assert q.covariance([2.25])[0, 0, 0] / exact.covs[0, 0, 0] == pytest.approx(ratio, abs=0.005)
    np.testing.assert_allclose(q.mean([2.25]), exact.means, atol=1e-4)


@draws(1, 10)
def test_must_show_b2_the_spiral(seed):
    seen = systems.observe(systems.spiral, [2, 0], np.linspace(0, 25, 500), 0.02, seed)
    assert_recovered(seen, svise.fit(seen.t, seen.y, 0.02, progress=False), SPIRAL, 0.007)


@draws(1, 10)
def test_must_show_b3_lorenz(seed):
    seen = systems.observe(systems.lorenz, [-8, 7, 27], np.linspace(0, 10, 1000), 0.5, seed)
    assert_recovered(
        seen, svise.fit(seen.t, seen.y, 0.5, QUADRATIC, intervals=250, progress=False), LORENZ, 0.1
    )


def test_must_show_hares_and_lynxes_give_lotka_and_volterra():
    pelts, xi = data.hare_lynx(), dictionary.polynomials("x y", 2)
    found = svise.fit(pelts.index, pelts, 2, xi, progress=False)
    np.testing.assert_array_equal(np.sign(found.theta), xi.coefficients(x - x * y, x * y - y))


def test_the_spin_explorer():
    explorer = explore.hidden_spin()
    explorer.controls["w"].value = 3
    assert "variance is 0.16 " in explorer.text
    explorer.controls["spin"].value = 3
    assert "variance is 1.00 " in explorer.text and "costs 0.00" in explorer.text


@pytest.mark.slow
def test_a_high_price_removes_true_terms():
    explorer = explore.search()
    for price, terms in ((3, 4), (300, 0)):
        explorer.controls["price"].value = price
        explorer.advance(600)
        assert np.count_nonzero(explorer.history[-1][-1].theta) == terms


@pytest.mark.parametrize("build", [explore.search, explore.recovery])
def test_explorers_take_a_students_series(build):
    assert build(data.hare_lynx()).error is None


@pytest.mark.slow
def test_noise_loses_terms_and_more_readings_bring_them_back():
    explorer = explore.recovery()
    explorer.controls["sigma"].value = 1
    for count, usual in ((40, 2), (400, 4)):
        explorer.controls["count"].value, found = count, []
        for seed in range(5):
            explorer.controls["seed"].value = seed
            found.append(explorer.text.count("±"))
        assert np.median(found) == usual


@functools.cache
def lesson():
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COURSE_MODE", "grading")
        for cell in notebook_of(find_lesson("14"), "lesson").cells:
            if cell.cell_type == "code":
                exec(cell.source, names)
    return type("Lesson", (), names)


@pytest.mark.slow
def test_the_numbers_of_the_derivation():
    at = lesson()
    assert float(at.whole.subs(at.best)) == pytest.approx(2.266, abs=1e-3)
    assert float(at.path_cost.subs({at.mu_: 2, at.v_: 0})) == pytest.approx(0.967, abs=1e-3)
    assert sp.solve(at.ell_bar.diff(at.p_), at.p_) == [1 / sp.sqrt(4 * at.w_**2 + 1)]
    np.testing.assert_allclose(np.std(at.x, axis=1), 0.3 + 0.2 * np.cos(2 * at.t), rtol=0.12)
    assert at.optimum[at.mu_] == at.b_ / (at.a_ + at.alpha_)
    assert at.optimum[at.alpha_] == 1 / at.square
    assert at.table["symmetric G", "w = 3"]["C + log p(y)"] == pytest.approx(5.7, abs=0.05)
    assert at.ours == pytest.approx(at.fit.cost, abs=0.01)


@pytest.mark.slow
def test_the_numbers_of_the_experiments():
    at = lesson()
    assert (abs(at.naive - at.true_theta)[1, at.true_theta[1] != 0] > 0.15).all()
    np.testing.assert_array_equal(at.fit.theta != 0, at.true_theta != 0)
    assert 4.4 < 0.2 / np.sqrt(np.mean((at.fit.state(at.t_obs)[0] - at.truth) ** 2)) < 5.6
    assert all(
        row["terms missed or invented"] == 0 and float(row["error in θ"][:-1]) < 1
        for row in at.scores.values()
    )
    assert list(np.flatnonzero(at.cubic.theta[1])) == [1, 2, 6, 7]
    assert list(np.flatnonzero(at.with_sine.theta[1])) == [2, 10] and at.with_sine.cost < at.cubic.cost - 10
    assert at.rival.cost > at.ecology.cost and at.rival.theta[:, 6:].any()
    late = at.years > 1908
    peaks = [at.years[late][path[late].argmax(axis=0)] for path in (at.ecology.state(at.years)[0], at.free)]
    assert ((peaks[0] - peaks[1] > 0.5) & (peaks[0] - peaks[1] < 1)).all()
    assert np.count_nonzero(at.coarse.theta) > 4 and at.coarse.cost > at.fine.cost + 100
    errors = np.array(
        [[(f.theta - SPIRAL)[SPIRAL != 0] / s[SPIRAL != 0] for s in (f.q_std, f.std)] for f in at.spirals]
    )
    narrow, wide = np.sqrt((errors**2).mean(axis=(0, 2)))
    assert narrow > 2.5 and 0.5 < wide < 1.5


@pytest.mark.slow
def test_a_poorer_record_of_lorenz_sometimes_gives_a_wrong_term():
    records = [
        systems.observe(systems.lorenz, [-8, 7, 27], np.linspace(0, 10, 500), 1, seed) for seed in range(4)
    ]
    fits = [svise.fit(t, readings, 1, QUADRATIC, intervals=250, progress=False) for t, _, readings in records]
    assert {np.array_equal(found.theta != 0, LORENZ != 0) for found in fits} == {True, False}
