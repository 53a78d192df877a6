"""`vgpa` with default settings, on records drawn from its own model."""

import numpy as np
import pandas as pd
import pytest

from course_lib.data import systems
from course_lib.models import grid_smoother, linear_sde, vgpa
from course_lib.numerics.results import FitWarning, quietly
from tests.models.sde_systems import SYSTEMS, Known, constant


def lorenz_96(t, x, p):
    return (np.roll(x, -1, 1) - np.roll(x, 2, 1)) * np.roll(x, 1, 1) - x + 8


def forced_duffing(t, x, p):
    u, v = x.T
    return np.c_[v, u - u * u * u - 0.25 * v + 0.4 * np.cos(t)]


KNOWN = {
    name: SYSTEMS[name]._replace(span=20, readings=200) for name in ("ou", "double_well", "rotating")
} | {
    "van_der_pol": SYSTEMS["van_der_pol"]._replace(span=20, readings=100),
    "pendulum": SYSTEMS["pendulum"]._replace(span=20, readings=100),
    "lorenz": Known(
        lambda t, x, p: systems.lorenz(x), constant, {"L": 0.1**0.5}, (-8, 7, 27), 4.1, 41, 1.0, substeps=200
    ),
    "ten_states": Known(
        lorenz_96, constant, {"L": 0.5}, tuple(np.sin(range(10)) * 4), 2, 20, 0.5, substeps=100
    ),
    "forced": Known(forced_duffing, constant, {"L": 0.1}, (1, 0), 30, 60, 0.1, substeps=100),
    "curved_sensor": SYSTEMS["ou"]._replace(
        span=30, readings=100, sigma=0.1, observe=lambda x, p: np.sinh(x)
    ),
}
KNOWN["sparse_lorenz"] = KNOWN["lorenz"]._replace(
    span=6, readings=15, substeps=400
)  # a filter loses this one


def model_of(system, seed):
    p, d = system.truth, len(system.x0)
    L = np.broadcast_to(system.diffusion(0, None, p), d)
    D = np.diag(np.maximum(L, 0.01) ** 2)  # the pendulum's angle needs a little noise
    observe = system.observe and (lambda x: system.observe(x, p))
    mu0 = system.x0 + 0.5 * np.random.default_rng(seed).normal(size=d)
    return vgpa.Model(lambda t, x: system.drift(t, x, p), D, system.sigma**2, mu0, 0.25, observe=observe)


def held_and_doubted(name, draws):
    held, doubted = [], 0
    for seed in range(draws):
        t, x, y = KNOWN[name].draw(seed)
        with quietly():
            q = vgpa.fit(model_of(KNOWN[name], seed), t, y)
        state = q.state(t)
        held.append(np.mean(np.abs(state.mean - x) < 1.96 * state.std))
        doubted += not q.message.startswith("Converged")
    return np.mean(held), doubted


@pytest.mark.parametrize("name", KNOWN)
def test_one_draw_converges_near_the_truth(name):
    held, doubted = held_and_doubted(name, 1)
    assert held > 0.8 and not doubted


@pytest.mark.slow
@pytest.mark.parametrize("name", KNOWN)
def test_bands_hold_the_truth_as_often_as_they_claim(name):
    held, doubted = held_and_doubted(name, 20)
    print(f"{name}: {held:.1%} held, {doubted} doubted")
    assert 0.85 < held < 0.99 and doubted <= 1


@pytest.mark.parametrize(
    ("G", "D", "R", "gap"),
    [([[1]], 1, 0.01, 45), ([[1]], 1, 1e-6, 0.1), ([[0.01, -5], [5, 0.01]], 1e-5, 0.1, 7)],
    ids=["long gaps", "precise readings", "many turns with little noise"],
)
def test_the_chosen_steps_give_the_exact_smoother(G, D, R, gap):
    G, d = np.array(G, float), len(G)
    t, y = gap * np.arange(6), np.random.default_rng(0).normal(size=(6, d)) * 0.3
    with quietly():
        q = vgpa.fit(vgpa.Model(lambda x: -x @ G.T, D, R, np.zeros(d), 1), t, y)
    exact = linear_sde.smooth(linear_sde.Model(G, 0, D**0.5, np.eye(d), R, np.zeros(d), 1), t, y, q.t)
    std = np.sqrt(exact.covs.diagonal(axis1=1, axis2=2))
    np.testing.assert_allclose(q.std, std, rtol=0.08)
    assert (np.abs(q.mean - exact.means) < 0.05 * std).all()


def test_the_grid_smoother_chooses_its_steps_from_the_drift_too():
    t = 45.0 * np.arange(30)
    exact = grid_smoother.smooth(
        vgpa.Model(lambda x: -x, 1, 0.04, 0, 0.5), t, np.sin(t), np.linspace(-4, 4, 61)
    )
    assert np.median(exact.std) == pytest.approx(0.5**0.5, rel=0.03)


def test_a_forced_drift_and_a_curved_sensor_agree_with_the_grid_smoother():
    model = vgpa.Model(lambda t, x: np.sin(3 * t)[:, None] - x, 0.3, 0.04, 0, 0.2, observe=np.exp)
    t = np.arange(1, 9) / 4
    y = np.exp(0.4 * np.cos(2 * t))
    with quietly():
        q = vgpa.fit(model, t, y, 0.01)
    exact = grid_smoother.smooth(model, t, y, np.linspace(-3, 3, 151), 0.01)
    assert 0 < q.cost + exact.loglik < 0.5
    np.testing.assert_allclose(q.m[:, 0], exact.mean, atol=0.01)


def test_one_step_errors_are_the_kalman_filters_for_a_linear_model():
    t, _, y = KNOWN["ou"].draw(0)
    q = vgpa.fit(vgpa.Model(lambda x: -x, 1, 0.05**2, 0, 1), t[:40], y[:40], 0.001)
    before = linear_sde.filter(linear_sde.Model(1, 0, 1, 1, 0.05**2, 0, 1), t[:40], y[:40], t[1:40] - 1e-9)
    expected = (y[1:40] - before.means) / np.sqrt(before.covs[:, 0] + 0.05**2)
    np.testing.assert_allclose(q.check.errors[1:], expected, atol=0.01)


@pytest.mark.parametrize(
    ("D", "rate", "said"), [(0.2, 1, "too narrow"), (6, 1, "too wide"), (2, 10, "correlated")]
)
def test_a_wrong_model_is_no_success(D, rate, said):
    t, _, y = KNOWN["ou"].draw(0)
    with pytest.warns(FitWarning, match=said):
        vgpa.fit(vgpa.Model(lambda x: rate * (0.5 - x), D, 0.05**2, 0, 1), t, y)


def test_dates_count_in_days():
    t, _, y = KNOWN["ou"].draw(0)
    dates, model = pd.Timestamp("2026-03-01") + pd.to_timedelta(t[:30], "D"), model_of(KNOWN["ou"], 0)
    by_date, by_number = vgpa.fit(model, dates[::-1], y[29::-1]), vgpa.fit(model, t[:30], y[:30])
    np.testing.assert_allclose(by_date.state(dates[5:9]).mean, by_number.state(t[5:9]).mean, atol=1e-4)
    with pytest.raises(ValueError, match="row of NaN"):
        by_date.state(pd.Timestamp("2027-01-01"))
