import math

import numpy as np
import pytest
import sympy as sp

from course_lib.data import double_well
from course_lib.explore import variational_gp as explore
from course_lib.models import grid_smoother, linear_sde, vgpa
from course_lib.models.vgpa.model import pose
from course_lib.models.vgpa.sweep import forward
from course_lib.numerics.cubature import gauss_hermite
from course_lib.numerics.progress import final
from course_lib.syllabus import find_lesson
from tests.support import drawn_in, names_of, numbers_at, reader

said, given = reader("13")

TIMES = np.arange(1, 11) / 2


@pytest.fixture(scope="module")
def lesson():
    return names_of(find_lesson("13"))


def errors(F, Sigma0, y, dt):
    d = len(F)
    q = final(vgpa.sweeps(vgpa.Model(lambda x: x @ F.T, 1, 0.1, np.zeros(d), Sigma0), TIMES, y, dt, 0))
    model = linear_sde.Model(-F, 0, 1, np.eye(d), 0.1, np.zeros(d), Sigma0, t0=0)
    means, covs, loglik = linear_sde.smooth(model, TIMES, y, at=q.t)
    return q.cost + loglik, abs(q.m - means).max(), (abs(q.P - covs).max((1, 2)) / covs[:, 0, 0]).max()


def test_every_error_halves_with_the_step():
    table = np.array([errors(-np.eye(1), 0.5, np.sin(TIMES), dt) for dt in (0.01, 0.005, 0.0025)])
    np.testing.assert_allclose(table[:, 0], [0.1951, 0.0961, 0.0477], atol=1e-4)
    np.testing.assert_allclose(table[:-1] / table[1:], 2, atol=0.1)
    assert abs(2 * table[2, 0] - table[1, 0]) < 1e-3


def test_every_error_halves_in_two_dimensions():
    F, y = np.array([[-0.5, -3], [3, -0.5]]), np.c_[np.cos(3 * TIMES), np.sin(3 * TIMES)]
    table = np.array([errors(F, 1, y, dt) for dt in (0.01, 0.005, 0.0025)])
    np.testing.assert_allclose(table[:, 0], [0.555, 0.272, 0.135], atol=1e-3)
    np.testing.assert_allclose(table[:-1] / table[1:], 2, atol=0.15)


def compared(R, n=None):
    model, (t, y) = explore.WELL._replace(R=R), double_well.readings(n or given("we glimpse it {} times"))
    dt, order = given(r"steps of $\Delta t = {}$"), given("over the same {} points")
    q = final(vgpa.sweeps(model, t, y, dt, 0, order=order, guess="prior"))
    exact, late = grid_smoother.smooth(model, t, y, np.linspace(-3.5, 3.5, 141), dt, 0), q.t >= 0.5
    error = np.sqrt(np.mean((q.m[late, 0] - exact.mean[late]) ** 2))
    return q, exact, error, np.median(q.std[late, 0] / exact.std[late])


def test_the_double_well_is_close_to_the_exact_posterior():
    q, exact, error, ratio = compared(given("and $R = {}$, from"))
    assert q.converged and q.iteration <= 15
    assert (q.cost, exact.loglik) == pytest.approx((7.400, -4.993), abs=1e-3)
    claim = "typically {} from the exact one, and the standard deviation is typically {} too small"
    assert (error, 1 - ratio) == said(claim)
    assert q.cost + exact.loglik == said("The cost stops {} nats above its floor")
    for mean in (q.m[:, 0], exact.mean):
        assert q.t[np.argmax(mean > 0)] == pytest.approx(4.24, abs=0.011)


def test_the_gaussian_picks_one_valley():
    R = given(r"At $\sqrt R = {}$ the exact posterior") ** 2
    error, ratio = compared(R)[2:]
    assert (error, ratio) == pytest.approx((0.40, 0.31), abs=0.01)
    assert ratio == said("with a {} of the true standard deviation")
    assert compared(R, n=48)[3] > 0.6


def test_with_four_noisy_readings_the_ridge_is_a_local_minimum():
    R, n = given(r"At $\sqrt R = {}$ the exact posterior") ** 2, given("Cut the readings to {} as well")
    q, exact, _, _ = compared(R, n)
    assert q.converged and abs(q.m).max() < 0.2
    assert exact.density[400, 70] < 0.15 * exact.density[400].max()
    chain = pose(explore.WELL._replace(R=R), *double_well.readings(n), 0).cut(q.t[1])
    G = np.full_like(q.G, 7.0)
    in_a_valley = forward(chain._replace(rule=gauss_hermite(1)), G, -G[:, 0], -np.ones(1), np.eye(1) / 10)
    assert in_a_valley.cost < q.cost - 5


def test_the_first_sweep_is_timid_and_four_do_most_of_the_work(lesson):
    states = list(vgpa.sweeps(lesson.model, lesson.t_obs, lesson.y, lesson.dt, 0, guess="prior"))
    assert abs(states[1].m).max() < 0.6
    assert states[given("after {} sweeps there is little")].cost - states[-1].cost < 0.3


def test_the_lessons_own_sweeps_agree_with_the_library(lesson):
    assert lesson.free_energy(*lesson.ours) == pytest.approx(lesson.q.cost, abs=1e-5)
    lam, Psi = lesson.lam, lesson.Psi
    assert lam[0] == pytest.approx(lesson.measured)
    assert lam[:300].min() > 0 > lam[400:].max() and Psi.min() > 0


def test_sympy_finds_the_kl_and_the_best_spring(lesson):
    n = lesson
    assert sp.simplify(n.kl.subs(n.Dq_, n.D_) - (n.f_ - n.g_) ** 2 * n.dt_ / (2 * n.D_)) == 0
    assert sp.simplify(n.best_G.subs(n.dt_, 0) - (2 * n.D_ * n.Psi_ - n.J_)) == 0
    assert sp.simplify(n.best_u - (n.f_bar_ + n.G_ * n.m_ - n.D_ * n.lam_)) == 0


def test_sympy_finds_the_slopes_of_the_density(lesson):
    eps, P = lesson.eps_, lesson.P_
    for found, stated in zip(lesson.slopes.values(), (eps / sp.sqrt(P), (eps**2 - 1) / (2 * P))):
        assert sp.simplify(found - stated) == 0


def test_the_curvature_in_the_mean_is_twice_psi(lesson):
    def to_come(m0):
        return lesson.free_energy(m0, 1, np.ones(lesson.K), np.zeros(lesson.K)) - m0**2 / 2

    curvature = (to_come(1e-3) - 2 * to_come(0) + to_come(-1e-3)) / 1e-6
    assert curvature == pytest.approx(2 * lesson.Psi[0], rel=1e-4)


def test_at_the_old_prices_the_cost_falls_and_then_bounces(lesson):
    G, u, costs = np.ones(lesson.K), np.zeros(lesson.K), []
    for _ in range(13):
        m, P = lesson.forward(0, 1, G, u)
        prices = lesson.jumps(m)
        for k in reversed(range(lesson.K)):
            prices[k] += lesson.step_back(m[k], P[k], G[k], u[k], *prices[k + 1])
        G, u, _ = np.transpose(list(map(lesson.best_spring, m, P, G, u, *prices[1:].T)))
        costs.append(lesson.free_energy(0, 1, G, u))
    assert np.diff(costs)[:5].max() < 0 and np.diff(costs).max() > 0.2


def test_the_gaps_in_the_figure_halve(lesson):
    for gaps in (lesson.scalar, lesson.rotating):
        np.testing.assert_allclose(np.divide(gaps[:-1], gaps[1:]), 2, atol=0.1)


def test_the_hidden_hares_boom_before_the_lynx(lesson):
    q, hares = lesson.populations, lesson.pelts["hare"]
    assert q.converged
    assert np.corrcoef(np.exp(np.interp(hares.index, q.t, q.m[:, 0])), hares)[0, 1] > 0.9
    for decade in (q.t < 1909, q.t > 1909):
        hare_peak, lynx_peak = q.t[decade][q.m[decade].argmax(0)]
        assert 0.5 < lynx_peak - hare_peak < 2.5


@pytest.mark.parametrize("build", [explore.sweeps, explore.breaking_point])
def test_explorers_take_a_model_of_your_own(build):
    t = np.array([3.0, 0.2, 1.1, 4.0])
    assert build(vgpa.Model(lambda x: -np.sin(x), 0.5, 0.1, 0, 1), t, np.cos(t)).error is None


def test_one_width_costs_what_the_lesson_says(lesson):
    n = lesson
    assert sp.simplify(n.G_squared - (1 + n.D_ / (n.R_ * n.tau_))) == 0
    at_best = n.width.subs(n.R_, n.D_ / (n.tau_ * (n.G_**2 - 1)))
    assert sp.simplify(at_best - (n.G_ - 1) * n.tau_ / 2) == 0


def test_the_steady_springs_bound_is_its_free_energy():
    D, R, t, y = 0.7, 0.04, np.arange(8) / 10, np.sin(np.arange(8))
    loglik, bound, G = explore.steady_spring(D, R, y)
    chain = pose(vgpa.Model(lambda x: -x, D, R, 0, D / 2), t, y, None).cut(1e-4)
    exact = linear_sde.smooth(linear_sde.stationary(1, 0, np.sqrt(D), 1, R), t, y, chain.grid)
    m, springs = exact.means, np.full((len(chain.grid) - 1, 1, 1), G)
    q = forward(chain, springs, np.diff(m, axis=0) / 1e-4 + G * m[:-1], m[0], [[D / 2 / G]])
    assert (loglik, bound) == pytest.approx((exact.loglik, -q.cost), abs=0.01)


def test_the_bound_peaks_at_under_half_of_the_true_diffusion_until_the_cusps_fade():
    shown = explore.noise_level()
    count, truth = said("We take {} precise readings, with a true $D = {}$")
    likelihood, bound = numbers_at(shown)[-2:]
    assert count == explore.N_READINGS and likelihood == truth.about(rel=0.15)
    assert truth == given("[x] Well below {}.")
    assert bound / truth.value < said("the bound at less than {} of it")
    likelihood, bound = numbers_at(shown, sigma=given(r"Raise $\sqrt R$ to {},"))[-2:]
    assert 0.9 < bound / likelihood < 1


def test_the_sizes_and_the_model_are_as_stated(lesson):
    assert said("with $D = L^2 = {}$ and $R = {}$") == (lesson.D, lesson.R)
    assert (lesson.D, lesson.R) == (explore.WELL.D, explore.WELL.R)
    assert (2 * lesson.K, len(lesson.y)) == said("as {} numbers overfit {} readings")
    points = len(lesson.exact.states)
    assert (points, points**3 / 1e6) == said("would need ${}^3$, or {} million")
    count, degree = given("{} are exact for polynomials up to degree {}.")
    assert len(lesson.eps) == count and degree == 2 * count - 1
    assert lesson.w @ lesson.eps ** (degree - 1) == pytest.approx(math.prod(range(degree - 2, 0, -2)))


def test_covering_both_valleys_costs_hundreds_of_times_more():
    axes = drawn_in(find_lesson("13"), "the line that costs least").axes
    valley, _, both = (float(ax.get_title("left").split()[-1]) for ax in axes)
    said("the bending is hundreds of times higher")
    assert 200 < both / valley < 1000


def test_the_well_is_deeper_than_lesson_elevens(lesson):
    x = np.linspace(0.1, 0.9, 5)
    assert lesson.f(x) / (2 * x * (1 - x * x)) == said("dug {} as deep")
