"""`sde.fit` against exact likelihoods and known truths, and on the records that people really have."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares, minimize

from course_lib.data.systems import lorenz
from course_lib.models import sde, svise
from course_lib.numerics.results import FitWarning, quietly
from tests.models import sde_systems as s
from tests.models.sde_systems import SYSTEMS, Known

pytestmark = pytest.mark.filterwarnings("error")
slow = pytest.mark.slow


def columns(*parts):
    return np.stack(parts, axis=-1)


def proportional(t, x, p):
    return p["L"] * x


def predation(t, x, p):
    u, v = x.T
    return columns(p["a"] * u - p["b"] * u * v, p["c"] * u * v - p["d"] * v)


def fitzhugh_nagumo(t, x, p):
    u, v = x.T
    return columns(p["c"] * (u - u * u * u / 3 + v), (p["a"] - u - 0.2 * v) / p["c"])


def duffing(t, x, p):
    u, v = x.T
    return columns(v, u - u * u * u - p["friction"] * v + p["force"] * np.cos(p["w"] * t))


def epidemic(t, x, p):
    caught = p["beta"] * x[:, 0] * x[:, 1]
    return columns(-caught, caught - p["gamma"] * x[:, 1])


def chaos(t, x, p):
    return lorenz(x) + (p["r"] - 28) * x[:, :1] * [0, 1, 0]


HUNT = {"a": 0.55, "b": 0.028, "c": 0.024, "d": 0.8, "L": 0.05}
OTHERS = {
    "geometric": Known(lambda t, x, p: p["mu"] * x, proportional, {"mu": 0.1, "L": 0.3}, (100,), 10, 500, 1.0),
    "logistic, read as a logarithm": Known(
        lambda t, x, p: p["r"] * x * (1 - x / p["K"]), proportional, {"r": 0.8, "K": 1e3, "L": 0.15},
        (5,), 40, 200, 0.1, lambda x, p: np.log(x),
    ),
    "gompertz, with readings below zero": Known(
        lambda t, x, p: p["r"] * x * np.log(p["K"] / x), proportional, {"r": 0.3, "K": 10, "L": 0.1},
        (0.3,), 40, 200, 0.3,
    ),
    "epidemic, by its cases": Known(
        epidemic, lambda t, x, p: 0, {"beta": 5e-5, "gamma": 0.15}, (9900, 100), 60, 60, 50, lambda x, p: x[:, 1]
    ),
    "neuron, by its voltage": Known(
        fitzhugh_nagumo, s.on_the_speed, {"a": 0.2, "c": 3, "L": 0.1}, (-1, 1), 60, 400, 0.1, s.position
    ),
    "forced at an unknown frequency": Known(
        duffing, s.on_the_speed, {"friction": 0.3, "force": 0.5, "w": 1.2, "L": 0.1}, (1, 0), 60, 300, 0.05
    ),
    "pendulum, by its sine": SYSTEMS["pendulum"]._replace(observe=lambda x, p: np.sin(x[:, 0]), x0=(1, 0)),
    "sparse van der pol": SYSTEMS["van_der_pol"]._replace(span=120, readings=100, substeps=100),
    "sparse double well": SYSTEMS["double_well"]._replace(span=200, readings=400, substeps=50),
    "chaos": Known(chaos, s.constant, {"r": 28, "L": 1.0}, (-8, 7, 27), 10, 200, 1.0, substeps=50),
}  # fmt: skip


def fitted(system, seed, t, y, **options):
    x0 = np.multiply(system.x0, 1.3 if seed % 2 else 0.7) if system.observe else None
    options = {"x0": x0, "observe": system.observe} | options
    return sde.fit(system.drift, system.diffusion, system.guess(seed), t, y, **options)


def misses(fit, truth):
    return np.array([(fit.params[name] - value) / fit.std_errors[name] for name, value in truth.items()])


@pytest.mark.parametrize("name", SYSTEMS | OTHERS)
def test_one_draw_of_each_system_is_fitted_without_a_warning(name):
    system = (SYSTEMS | OTHERS)[name]
    t, _, y = system.draw(0)
    fit = fitted(system, 0, t, y)
    assert fit.converged and np.abs(misses(fit, system.truth)).max() < 3.5


@slow
@pytest.mark.parametrize("name", SYSTEMS | OTHERS)
def test_bars_noise_and_bands_are_honest_on_twenty_draws(name):
    system = (SYSTEMS | OTHERS)[name]
    scores, D, inside, ahead, doubted = [], [], [], [], 0
    for seed in range(20):
        t, x, y = system.draw(seed)
        with quietly():
            fit = fitted(system, seed, t[:-10], y[:-10])
        assert fit.converged
        doubted += not fit.message.startswith("Converged")
        scores.append(misses(fit, system.truth))
        D.append((fit.params.get("L", 1) / system.truth.get("L", 1)) ** 2)
        for found, belief, truth in (
            (inside, fit.state(t[:-10]), x[:-10]),
            (ahead, fit.forecast(t[-10:]), x[-10:]),
        ):
            found.append(np.abs(belief.mean - truth) < 1.96 * belief.std)
    assert np.mean(np.abs(scores) < 2) >= 0.85 and doubted <= 1
    assert min(np.mean(inside), np.mean(ahead)) >= 0.85
    if name in SYSTEMS:  # the other records are too short or sparse to pin both kinds of noise
        assert np.mean(np.abs(np.subtract(D, 1)) < 0.2) >= 0.75 and np.median(D) == pytest.approx(1, abs=0.1)
        assert max(np.mean(inside), np.mean(ahead)) <= 0.99


SHORT = {
    "ou": SYSTEMS["ou"]._replace(span=15, readings=15),
    "logistic": OTHERS["logistic, read as a logarithm"]._replace(span=12, readings=15, x0=(50,)),
    "rotating": SYSTEMS["rotating"]._replace(span=7.5, readings=15),
    "pendulum": SYSTEMS["pendulum"]._replace(span=6, readings=15, sigma=0.1),
}


@slow
@pytest.mark.parametrize("name", SHORT)
def test_bars_hold_the_truth_on_fifteen_readings_with_both_noises_learned(name):
    system = SHORT[name]
    with quietly():
        fits = [fitted(system, seed, *system.draw(seed)[::2]) for seed in range(30)]
    scores = np.abs([misses(fit, system.truth) for fit in fits])
    assert np.mean(scores < 2) >= 0.88 and np.median(scores) > 0.2


@pytest.mark.parametrize("seed", [2009, 2025, 2081])
def test_a_sharp_summit_without_noise_gets_the_bars_of_the_exact_posterior(seed):
    system = SHORT["rotating"]
    t, _, y = system.draw(seed)
    fit = fitted(system, seed, t, y)
    draws = np.random.default_rng(0).uniform([-0.5, 2, 0, 0, 0], [2, 4.5, 2, 0.9, 0.9], (40_000, 5))
    damping, w, L = draws.T[:3, :, None, None]
    A = np.exp(-damping / 2) * (np.cos(w / 2) * np.eye(2) + np.sin(w / 2) * [[0, -1], [1, 0]])
    Q, R = -(L**2) * np.expm1(-damping) / (2 * damping) * np.eye(2), draws[:, 3:, None] ** 2 * np.eye(2)
    m, P, loglik = y[0, :, None], R, 0
    for reading in y[1:]:
        m, P = A @ m, A @ P @ A.mT + Q
        for i in range(2):
            V, miss = P[:, [i]][..., [i]] + R[:, [i]][..., [i]], reading[i] - m[:, [i]]
            m, P = m + P[..., [i]] * miss / V, P - P[..., [i]] * P[:, [i]] / V
            loglik -= (miss**2 / V + np.log(V)).ravel() / 2
    squares = np.average((draws[:, :3] - [*fit.params.values()]) ** 2, 0, np.exp(loglik))
    assert fit.params["L"] < 0.2 and [*fit.std_errors.values()] == pytest.approx(squares**0.5, rel=0.4)


def test_the_bar_of_a_samples_mean_has_the_variance_of_students_t():
    y = np.random.default_rng(0).normal(size=10)
    fit = sde.fit(
        lambda t, x, p: 0 * x, lambda t, x, p: 0, {"mean": 0.5}, np.arange(10), y, x0=0,
        observe=lambda x, p: p["mean"] + 0 * x,
    )  # fmt: skip
    assert fit.params["mean"] == pytest.approx(y.mean(), abs=0.01)
    assert fit.std_errors["mean"] == pytest.approx(y.std(ddof=1) / np.sqrt(10) * np.sqrt(9 / 7), rel=0.06)


def brusselator(t, x, p):
    u, v = x.T
    return columns(p["a"] - (p["b"] + 1) * u + u * u * v, p["b"] * u - u * u * v)


BLURRED = {
    "van der pol": Known(s.van_der_pol, s.constant, {"mu": 1, "k": 1, "L": 0.1}, (2, 0), 40, 200, 3.0),
    "brusselator": Known(brusselator, s.constant, {"a": 1, "b": 2.5, "L": 0.06}, (1, 1), 30, 300, 3.0),
    "predation": Known(predation, proportional, HUNT, (30, 4), 40, 200, 30.0),
    "pendulum": SYSTEMS["pendulum"]._replace(span=30, readings=300, sigma=1.5),
}


@slow
@pytest.mark.parametrize("name", BLURRED)
def test_bars_hold_the_truth_under_noise_larger_than_the_signal(name):
    system = BLURRED[name]
    with quietly():
        fits = [fitted(system, seed, *system.draw(seed)[::2]) for seed in range(200, 212)]
    scores = np.abs([misses(fit, system.truth) for fit in fits])
    assert np.mean(scores < 2) >= 0.85 and scores.max() < 4 and np.median(scores) > 0.2
    assert sum(not fit.message.startswith("Converged") for fit in fits) <= 2


@pytest.mark.parametrize(
    ("name", "seed"),
    [("van der pol", 9), ("van der pol", 111), ("brusselator", 8)],
    ids=["a plateau beside a sharp top", "a quiet summit beside a noisy one", "sweeps that would ring"],
)
def test_blurred_readings_do_not_make_a_fit_sure_and_wrong(name, seed):
    system = BLURRED[name]
    fit = fitted(system, seed, *system.draw(seed)[::2])
    assert np.abs(misses(fit, system.truth)).max() < 3 and max(fit.std_errors.values()) < 1


@slow
def test_where_the_readings_mislead_a_bar_reaches_along_the_plateau():
    system = BLURRED["van der pol"]
    t, _, y = system.draw(4020)
    fit = fitted(system, 4020, t, y)

    def cost(mu):  # of the best path without noise
        def errors(v):
            p = {"mu": mu, "k": v[0]}
            path = solve_ivp(lambda t, x: s.van_der_pol(t, x, p), (0, 40), v[1:], t_eval=t, rtol=1e-6)
            return (path.y.T - y).ravel() / 3

        return least_squares(errors, [0.88 + 0.12 * mu, 2, 0], diff_step=1e-4, ftol=1e-4).cost

    assert abs(misses(fit, {"mu": 1})) < 1.7 * np.sqrt(2 * (cost(1) - cost(fit.params["mu"])))


def test_a_fit_that_extra_noise_would_better_says_so_though_its_errors_pass():
    system = Known(s.van_der_pol, s.constant, {"mu": 1, "k": 1, "L": 0.1}, (2, 0), 60, 300, 0.5)
    with pytest.warns(FitWarning, match="the model lacks a noise"):
        fit = sde.fit(s.van_der_pol, lambda t, x, p: 0, {"mu": 1.3, "k": 0.7}, *system.draw(2)[::2])
    assert fit.check.passed  # on most draws the check would catch it


@pytest.mark.parametrize("hidden", [False, True])
def test_a_linear_model_gets_its_exact_maximum_likelihood(hidden):
    t, _, y = SYSTEMS["rotating"].draw(1)
    kept = np.sort(np.random.default_rng(0).choice(200, 150, replace=False))
    t, y = t[kept], y[kept, :1] if hidden else y[kept]
    B = np.eye(2)[: y.shape[1]]
    spent = 2 if hidden else 1

    def cost(v):
        model = sde.Model([[v[0], v[1]], [-v[1], v[0]]], 0, v[2], B, np.diag(v[3:] ** 2), [0, 0], 1e8, None)
        return sde.filter(model, t[:spent], y[:spent]).loglik - sde.filter(model, t, y).loglik

    fit = fitted(SYSTEMS["rotating"], 1, t, y, x0=[1, 0], observe=s.position if hidden else None)
    ours = np.r_[list(fit.params.values()), fit.sigma]
    errors = np.r_[list(fit.std_errors.values()), fit.sigma_error]
    best = minimize(cost, 1.1 * ours)
    assert np.abs((ours - best.x) / errors).max() < 0.15
    assert fit.loglik == pytest.approx(-best.fun, abs=0.02)
    h = np.diag(errors / 100)
    H = [
        [cost(ours + a + b) - cost(ours + a - b) - cost(ours - a + b) + cost(ours - a - b) for a in h]
        for b in h
    ]
    np.testing.assert_allclose(np.linalg.inv(np.array(H) * 2500).diagonal() ** 0.5, 1, atol=0.2)
    np.testing.assert_allclose(fit.cov.diagonal() ** 0.5, errors)


def test_chaos_read_seldom_is_found_from_a_poor_guess_or_else_doubted():
    system = Known(chaos, s.constant, {"r": 28, "L": 0.3}, (-8, 7, 27), 16, 40, 1.0, substeps=200)

    def fit(seed):
        return sde.fit(chaos, s.constant, {"r": 36.4, "L": 0.4}, *system.draw(seed)[::2], sigma=1)

    assert abs(misses(fit(2), {"r": 28})) < 3
    with pytest.warns(FitWarning, match="two ways"):  # on this path even the true model's filter is lost once
        fit(0)


def test_a_looser_tolerance_stops_sooner_but_near_the_top():
    t, _, y = SYSTEMS["rotating"].draw(0)
    exact, rough = (fitted(SYSTEMS["rotating"], 0, t, y, tolerance=nats) for nats in (1e-4, 1))
    assert rough.converged and 0 < exact.loglik - rough.loglik < 1


def test_exact_readings_give_the_closed_form():
    t, x, _ = SYSTEMS["ou"].draw(0)
    fit, exact = fitted(SYSTEMS["ou"], 0, t, x, sigma=0), sde.fit_ou(t, x)
    assert np.abs(misses(fit, {"rate": exact.rate, "mean": exact.mean, "L": exact.sigma})).max() < 0.03
    assert fit.loglik == pytest.approx(exact.loglik, abs=0.02)


def test_without_noise_in_the_system_it_is_least_squares_and_finds_no_noise():
    t, truth = np.linspace(0, 40, 120), {"mu": 1.0, "k": 1.0}

    def path(v):
        def slope(_, x):
            return s.van_der_pol(0, x[None], {"mu": v[0], "k": v[1]})[0]

        return solve_ivp(slope, t[[0, -1]], v[2:], "DOP853", t, rtol=1e-8, atol=1e-8).y.T

    x = path([1, 1, 2, 0])
    y = x + 0.1 * np.random.default_rng(0).normal(size=x.shape)
    best = least_squares(lambda v: (path(v) - y).ravel(), [1, 1, 2, 0], diff_step=1e-5, xtol=1e-5).x
    fit = sde.fit(s.van_der_pol, lambda t, x, p: 0, {"mu": 1.3, "k": 0.7}, t, y, sigma=0.1)
    assert np.abs(misses(fit, dict(zip(truth, best)))).max() < 0.15
    guess = {"mu": 0.7, "k": 1.3, "L": 0.3}
    assert sde.fit(s.van_der_pol, s.constant, guess, t, y).params["L"] < 0.02
    clean = sde.fit(s.van_der_pol, s.constant, guess, t, x)
    assert clean.params == pytest.approx(truth | {"L": 0}, abs=1e-3) and clean.sigma.max() < 1e-3


@pytest.mark.parametrize(("unit", "zero", "second"), [(1e-6, 0, 1e5), (1e6, 0, 1e-6), (1, 1e6, 1)])
@pytest.mark.parametrize("name", ["double_well", "pendulum"])
def test_the_units_do_not_matter(name, unit, zero, second):
    system = SYSTEMS[name]._replace(span=20, readings=200)
    t, _, y = system.draw(0)
    plain = fitted(system, 0, t, y)

    def drift(t, x, p):
        return (
            unit * system.drift(t, (x - zero) / unit, p | {k: p[k] * second for k in p if k != "L"}) / second
        )

    guess = {k: v * unit / second**0.5 if k == "L" else v / second for k, v in system.guess(0).items()}
    x0 = zero + 0.7 * unit * np.array(system.x0)
    moved = sde.fit(
        drift,
        system.diffusion,
        guess,
        1e3 * second + second * t,
        zero + unit * y,
        x0=x0,
        observe=system.observe,
    )
    factors = {k: guess[k] / system.guess(0)[k] for k in guess}
    assert np.abs(misses(plain, {k: moved.params[k] / factors[k] for k in guess})).max() < 0.15
    for k in guess:
        assert moved.std_errors[k] / factors[k] == pytest.approx(plain.std_errors[k], rel=0.05)


def test_dates_gaps_and_several_runs():
    system = SYSTEMS["van_der_pol"]._replace(span=20, readings=200)
    (t, x, first), (_, _, second) = system.draw(0), system.draw(1)
    first[50:80], first[::7, 1], second[:3] = np.nan, np.nan, np.nan
    dates = pd.Timestamp("2021-03-01") + pd.to_timedelta(t, "D")
    both = fitted(system, 0, [dates[::-1], t[:150] + 500], [first[::-1], second[:150]])
    swapped = fitted(system, 0, [t[:150], t], [second[:150], first])
    assert np.abs(misses(both, swapped.params)).max() < 0.15 and np.abs(misses(both, system.truth)).max() < 3
    state = both.state(dates)
    np.testing.assert_allclose(state.mean, swapped.state(t, run=1).mean, atol=0.01)
    assert np.mean(np.abs(state.mean - x) < 2 * state.std) > 0.85 and state.std[65, 0] > 2 * state.std[20, 0]
    assert both.forecast("2021-03-23").std.min() > both.forecast(dates[-1]).std.max()


def test_many_short_runs_and_a_long_gap():
    system = SYSTEMS["double_well"]
    t, _, y = system.draw(2)
    short = fitted(system, 0, np.split(t, 200), np.split(y, 200), sigma=0.05)
    apart = fitted(system, 0, t + 300 * (t >= 50), y, sigma=0.05)
    assert max(np.abs(misses(fit, system.truth)).max() for fit in (short, apart)) < 3


def test_a_forecast_from_a_given_state_adds_the_doubt_in_the_parameters():
    t, _, y = SYSTEMS["ou"].draw(0)
    fit = fitted(SYSTEMS["ou"], 0, t, y, sigma=0.05)
    (rate, mean, L), ahead = fit.params.values(), fit.forecast([0, 1], x0=10)
    decay = np.exp(-rate)
    slopes = np.array([-(10 - mean) * decay, 1 - decay, 0])
    np.testing.assert_allclose(ahead.mean[:, 0], [10, mean + (10 - mean) * decay], rtol=1e-3)
    assert ahead.covs[1].item() == pytest.approx(
        L * L * (1 - decay**2) / 2 / rate + slopes @ fit.cov @ slopes, rel=0.02
    )


def test_a_forecast_far_ahead_spreads_round_the_cycle():
    system = SYSTEMS["van_der_pol"]
    t, x, y = system.draw(0)
    ahead = fitted(system, 0, t, y).forecast(t[-1] + [5, 15, 50])
    later = system._replace(x0=tuple(x[-1]), span=55, readings=11, substeps=200)
    paths = np.array([later.draw(seed)[1][[1, 3, 10]] for seed in range(100)])
    assert np.mean(np.abs(paths - ahead.mean) < 1.96 * ahead.std, axis=(0, 2)).min() > 0.85
    np.testing.assert_allclose(ahead.std, paths.std(axis=0), rtol=0.3)


def test_arrays_of_parameters_find_an_equation_among_cubics():
    def cubics(t, x, p):
        u, v = x.T
        return (
            columns(u**0, u, v, u * u, u * v, v * v, u * u * u, u * u * v, u * v * v, v * v * v) @ p["theta"]
        )

    truth = np.zeros((10, 2))
    truth[[2, 1, 2, 7], [0, 1, 1, 1]] = 1, -1, 1, -1
    t, x, y = SYSTEMS["van_der_pol"].draw(0)
    fit = sde.fit(cubics, s.constant, {"theta": 0.8 * truth, "L": [0.2, 0.2]}, t, y, path=y)
    miss = (fit.params["theta"] - truth).ravel()
    assert fit.cov.shape == (24, 24) and 8 < miss @ np.linalg.solve(fit.cov[:20, :20], miss) < 40


def test_a_noise_matrix_and_a_variance_as_parameters():
    L, t = np.array([[1.0, 0.0], [-0.8, 0.6]]), np.arange(600) / 10
    x = sde.simulate(lambda t, x: -x, lambda t, x: L, [0, 0], t, matrix=True, substeps=20)[:, 0]

    def mixed(t, x, p):
        return np.sqrt(p["D"]) * np.array([[1, 0], [p["rho"], np.sqrt(1 - p["rho"] ** 2)]])

    fit = sde.fit(lambda t, x, p: -x, mixed, {"D": 30, "rho": 0.3}, t, x, sigma=0)
    assert np.abs(misses(fit, {"D": 1, "rho": -0.8})).max() < 3


def pushed(push, seed, level=0.0, d=1):
    """Readings of a state that relaxes to a level, under a push that depends on the time."""
    t = np.linspace(0, 30, 300)
    x = sde.simulate(lambda t, x: push(t) - x, lambda t, x: 0.2, np.zeros(d), t, seed=seed, substeps=20)
    return t, level + np.random.default_rng(seed).normal(x[:, 0], 0.05)


@pytest.mark.parametrize("d", [1, 2])
def test_the_time_may_stand_beside_x_as_it_does_in_simulate(d):
    t, y = pushed(np.sin, 0, d=d)
    plain, careful = (
        sde.fit(drift, s.constant, {"a": 1.3, "L": 0.3}, t, y)
        for drift in (lambda t, x, p: p["a"] * np.sin(t) - x, lambda t, x, p: p["a"] * np.sin(t)[:, None] - x)
    )
    assert plain.params == pytest.approx(careful.params)
    assert np.abs(misses(plain, {"a": 1, "L": 0.2})).max() < 3


@pytest.mark.parametrize("level", [101_325, 1e8])
@pytest.mark.parametrize("share", [0.7, 1.3])
def test_a_level_that_dwarfs_the_spread_is_found_from_a_rough_guess(level, share):
    t, y = pushed(lambda t: 0, 0, level)
    far = sde.fit(s.ou, s.constant, {"rate": 1.3, "mean": share * level, "L": 0.3}, t, y)
    near = sde.fit(s.ou, s.constant, {"rate": 1, "mean": 0, "L": 0.2}, t, y - level)
    assert np.abs(misses(far, near.params | {"mean": near.params["mean"] + level})).max() < 0.1


@pytest.mark.parametrize(("seed", "guess"), [(0, 8.4), (1, 15.6)])
def test_the_time_of_a_switch_is_at_the_top_of_its_exact_likelihood(seed, guess):
    t, y = pushed(lambda t: 2 * (t > 12.03), seed)
    start = {"a": 1.4, "on": guess, "L": 0.3}
    fit = sde.fit(lambda t, x, p: p["a"] * (t > p["on"]) - x, s.constant, start, t, y)
    K = fit.params["L"] ** 2 / 2 * np.exp(-abs(t[:, None] - t)) + fit.sigma**2 * np.eye(len(t))
    times = np.r_[fit.params["on"], np.linspace(5, 20, 1501)]
    r = y - fit.params["a"] * (1 - np.exp(-np.maximum(t[:, None] - times, 0)))
    costs = (r * np.linalg.solve(K, r)).sum(axis=0) / 2
    assert costs[0] < costs.min() + 0.25
    assert fit.std_errors["on"] == pytest.approx(np.ptp(times[costs < costs.min() + 2]) / 4, rel=0.5)


def test_a_nudge_that_changes_the_steps_across_a_gap_does_not_stop_the_search():
    t, _, y = SYSTEMS["rotating"].draw(11)  # its top lies just beside such a change
    assert svise.fit(t, y, SYSTEMS["rotating"].sigma).converged


def test_parameters_that_the_data_cannot_tell_apart_are_named():
    t, _, y = SYSTEMS["rotating"].draw(0)
    guess = {"a": 1.0, "b": 0.4, "unused": 1.0, "w": 2.5, "L": 1.2}
    with pytest.warns(FitWarning, match="cannot tell apart a, b:"):
        fit = sde.fit(
            lambda t, x, p: s.rotating(t, x, p | {"damping": p["a"] * p["b"]}), s.constant, guess, t, y
        )
    assert fit.confounded == ["a", "b", "unused"] and fit.std_errors["unused"] == np.inf
    assert fit.std_errors["w"] == pytest.approx(
        fitted(SYSTEMS["rotating"], 0, t, y).std_errors["w"], rel=0.05
    )


def test_the_scale_of_a_hidden_coordinate_is_named_too():
    system = Known(predation, proportional, HUNT, (30, 4), 30, 120, 1.0, s.position)
    t, _, y = system.draw(0)
    with pytest.warns(FitWarning, match="cannot tell b:"):
        fit = fitted(system, 0, t, y)
    assert fit.converged and np.abs(misses(fit, HUNT)).max() < 3


@pytest.mark.parametrize(
    ("name", "drift", "options", "fault"),
    [
        ("van_der_pol", s.rotating, {}, "correlated|depend on the state"),
        ("cir", s.ou, {}, "change size with the state"),
        ("ou", s.ou, {"sigma": 1.0}, "too wide"),
        ("ou", s.ou, {"max_iter": 0, "sigma": 0}, "Not converged"),
    ],
)
def test_a_wrong_model_does_not_look_like_a_success(name, drift, options, fault):
    t, _, y = SYSTEMS[name].draw(0)
    guess = {"rate": 3, "mean": 1, "L": 0.5} if drift is s.ou else {"damping": 0.1, "w": -1, "L": 0.5}
    with pytest.warns(FitWarning, match=fault):
        sde.fit(drift, s.constant, guess, t, y, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"guess": [1, 1]}, "guess must be a dict"),
        ({"guess": {"rate": 1, "L": 1}}, r"p\['mean'\]"),
        ({"guess": {"rate": np.nan, "mean": 0, "L": 1}}, r"guess\['rate'\] must be finite"),
        ({"diffusion": 0.5}, "diffusion must be a function"),
        ({"drift": lambda t, x, p: -x[0]}, "drift .* depends on the other rows"),
        ({"drift": lambda t, x, p: -x * np.linalg.norm(x)}, "drift .* depends on the other rows"),
        ({"diffusion": lambda t, x, p: x[0]}, "diffusion .* depends on the other rows"),
        ({"observe": lambda x, p: x[0], "x0": 0}, "observe .* depends on the other rows"),
        ({"drift": lambda t, x, p: -x if t > 5 else x}, "np.where for if"),
        ({"diffusion": lambda t, x, p: [0, x[:, 0]]}, "diffusion fails on x of shape"),
        ({"drift": lambda t, x, p: np.log(-x * x)}, "finite at the guess"),
        ({"drift": lambda t, x, p: None}, "finite at the guess"),
        ({"observe": lambda x, p: x}, "pass x0"),
        ({"x0": [0, 0]}, "say what is read"),
        ({"sigma": -1}, "sigma"),
        ({"tolerance": 0}, "tolerance"),
        ({"t": np.r_[:10, :10]}, "several runs"),
        ({"t": np.zeros(20)}, "different times"),
        ({"t": [np.arange(20)] * 2}, "2 runs"),
        ({"y": np.full(20, np.nan)}, "readings"),
        ({"t": [0, 1, 2], "y": [1, 2, 0]}, "too few"),
        ({"path": np.zeros(3)}, "path"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"drift": s.ou, "diffusion": s.constant, "guess": {"rate": 1, "mean": 0, "L": 1}}
    with pytest.raises(ValueError, match=message):
        sde.fit(**good | {"t": np.arange(20), "y": np.sin(np.arange(20))} | change)
