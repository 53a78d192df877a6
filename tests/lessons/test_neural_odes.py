import numpy as np
import pytest

from course_lib.data import spirals
from course_lib.explore import neural_odes as explore
from course_lib.models import neural_ode, ode
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.trees import flatten
from course_lib.syllabus import find_lesson
from tests.support import names_of, numbers_at, reader

said, given = reader("09")


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("09"))


def last_number(explorer):
    return float(explorer.text.split()[-1].rstrip("."))


def test_each_solver_has_its_stated_order(lesson):
    assert lesson.orders["Euler"] == pytest.approx(1, abs=0.15)
    assert lesson.orders["RK4"] == pytest.approx(np.log2(given("divides RK4's by {}.")), abs=0.15)
    assert lesson.orders["adaptive"] == said("a method of order {}")


def test_the_demos_recipe_and_then_a_better_one(lesson):
    for demo, ours in zip(lesson.curves["the demo's recipe"], lesson.curves["growing windows"]):
        assert demo[-1, 0] == said("Repeat {} times") > ours[-1, 0]
        assert 0.1 < demo[-1, 1] < 1
        assert ours[-1, 1] <= said("Growing windows end below {}.")
    windows, points = given("Draw {} random windows of {} points")
    assert next(neural_ode.train_demo(lesson.t, lesson.y)).window == points
    assert len(lesson.t) / (windows * points) == said("about {} times as many points")
    assert np.hypot(*lesson.y[-1]) == said("has a radius of about {}.")


def test_euler_blows_up_on_the_spirals_grid():
    t, y = spirals.cubic()
    assert t[1] == said("Euler's steps of {} go badly").about(abs=1e-4)
    with pytest.raises(Diverged, match=rf"t = {given('overflows soon after $t = {}$')}\.1"):
        ode.solve(lambda t, y: y**3 @ spirals.M, y[0], t, "euler")


def test_long_steps_of_rk4_beat_short_ones_of_euler():
    explorer = explore.steps()
    short, long = given("Euler with steps of {}, or RK4 with steps of {}?")
    euler, rk4 = numbers_at(explorer, dt=short), numbers_at(explorer, method="RK4", dt=long)
    claim = r"RK4 at $\Delta t = {}$ follows the turns with {} calls, and ends closer than Euler does with {} calls"
    assert (long, rk4[0], euler[0]) == said(claim)
    assert euler[0] / rk4[0] == said("Euler, with {} times as many")
    assert rk4[-1] < euler[-1]


def test_the_tape_and_the_library_agree(lesson):
    np.testing.assert_allclose(flatten(lesson.on_tape), flatten(lesson.compiled), atol=1e-14)


def test_the_adjoint_is_the_limit_of_bptt(lesson):
    T = given("with $C = y({})$. Then")
    end = 1 / (1 + 19 * np.exp(-T))
    assert lesson.integral[0] == pytest.approx(T * end * (1 - end), rel=1e-6)
    assert lesson.euler_bptt(10_000)[2] == pytest.approx(lesson.integral[0], rel=1e-3)
    assert lesson.lam.argmax() == 0
    gaps = np.array(list(lesson.gaps.values()))
    assert gaps[:-1] / gaps[1:] == said("about {}fold for each halving").about(rel=0.35)


def test_a_strong_pull_cannot_be_rewound():
    explorer = explore.rewind()
    safe, lost = given("At $k = {}$ we solve forwards, then backwards, and get home safely. At $k = {}$")
    assert abs(numbers_at(explorer, k=safe)[-1]) < 0.01
    assert abs(numbers_at(explorer, k=lost)[-1]) > 0.5
    span, factor, power = said(
        "Over the {} units of time, an error at the end is multiplied by $e^{{}k} = e^{{}}$"
    )
    assert span == factor.value and span.value * lost == power


def test_the_remembered_path_gives_the_true_slope(lesson):
    early, slope = said("is ${}/e = {}$")
    assert slope == [early.value / np.e, lesson.adjoint.gradient_by_adjoint(*lesson.problem)[1]]


def test_without_the_hint_the_law_is_learned_near_the_path_only(lesson):
    assert np.abs(lesson.fit.predict(lesson.y[0], lesson.t) - lesson.y).mean() <= 0.01
    reach = np.abs(lesson.places).max(axis=-1)
    assert lesson.field_error[(reach > 0.5) & (reach < 1.6)].max() < 0.1
    assert lesson.field_error[reach > 3.5].min() > 0.4
    far = lesson.places[reach > 3.5]
    assert (np.hypot(*lesson.fit.field(far).T) < 0.7 * np.hypot(*(far**3 @ spirals.M).T)).all()


def test_the_pelts_are_fitted_far_better_than_they_are_forecast(lesson):
    n, more = given("logarithms on {} years, and forecast {} more")
    assert len(lesson.years) == n + more
    for fit in lesson.fits:
        assert (flatten(fit.params).size, lesson.counts[:n].size) == said("With {} weights for {} numbers")
        miss = np.abs(fit.predict(lesson.counts[0], lesson.years) - lesson.counts)
        assert miss[n:].mean() > 3 * miss[:n].mean()


def test_the_spiral_trains_from_random_weights_and_replays():
    trainer = explore.spiral()
    untrained = bytes(trainer.image.value), last_number(trainer)
    trainer.advance(np.inf)
    assert last_number(trainer) <= 0.01 < 0.5 < untrained[1]
    trainer.scrub.value = 0
    assert (bytes(trainer.image.value), last_number(trainer)) == untrained
    first, later = given("series with windows of {} points"), given("with windows of {}, {} and {} points")
    assert [round(share * len(spirals.cubic().t)) for share, _ in neural_ode.STAGES] == [first, *later]


def test_early_on_the_shape_is_right_and_the_timing_late():
    t, y = spirals.cubic()
    early = said("Go back to about iteration {}:").about(abs=2)
    fit = next(fit for fit in neural_ode.train(t, y, "cube") if fit.iteration == early)
    path = fit.predict(y[0], t)
    gaps = np.linalg.norm(path[:, None] - y, axis=-1)
    assert gaps.min(axis=1).mean() < np.diag(gaps).mean() / 4
    assert t[gaps[-1].argmin()] < t[-1] - 0.5


def test_the_spiral_explorer_takes_a_path_of_ones_own(lesson):
    trainer = explore.spiral(lesson.pelts.index, lesson.pelts)
    trainer.advance(np.inf)
    assert trainer.error is None
    assert last_number(trainer) < 5


def test_the_spiral_is_as_described(lesson):
    *M, y1, y2 = given(r"\begin{pmatrix} {} & {} \\ {} & {} \end{pmatrix}, \qquad y(0) = ({}, {})")
    np.testing.assert_allclose([*np.ravel(spirals.M), *lesson.y[0]], [*M, y1, y2])
    assert len(lesson.t) == said("must cross a {} steps")


def test_a_step_of_rk4_does_several_times_the_work_of_eulers(lesson):
    euler, rk4 = (lesson.work_and_error(method, dt=0.5)[0] for method in ("euler", "rk4"))
    assert rk4 / euler == said("has done {} times the work")
