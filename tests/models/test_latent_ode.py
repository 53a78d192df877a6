import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.interpolate import CubicSpline

from course_lib.data import spirals, systems
from course_lib.models import gap_rnn, latent_ode, ode
from course_lib.models.latent_ode import bound, refinement
from course_lib.numerics import networks, tape
from course_lib.numerics.results import FitWarning, quietly
from course_lib.numerics.trees import flatten, unflatten

DATA = spirals.noisy(6, 5)
TIMES = np.linspace(0, 1, 21)


def brief(t=DATA.t, y=DATA.y, model=latent_ode, **options):
    with quietly():
        return model.fit(t, y, steps=3, progress=False, **options)


def rms(error):
    return np.sqrt(np.mean(error**2))


@given(st.integers(0, 10_000), st.sampled_from(["linear", "nonlinear"]))
def test_the_gradient_of_the_bound_matches_nudges(seed, decoder):
    rng, params = np.random.default_rng(seed), latent_ode.init(2, 3, decoder, seed)
    batch = DATA.t, np.where(rng.random(DATA.y.shape) < 0.2, np.nan, DATA.y), rng.normal(size=(6, 3))
    gradient = flatten(tape.value_and_gradient(latent_ode.negative_elbo, params, *batch)[1])
    nudge = 1e-7 * rng.normal(size=gradient.size)
    up, down = (
        latent_ode.negative_elbo(unflatten(flatten(params) + move, params), *batch)
        for move in (nudge, -nudge)
    )
    assert gradient @ nudge == pytest.approx((up - down) / 2, rel=1e-5, abs=1e-10)


def test_the_bound_is_the_mean_of_log_p_less_log_q():
    params, t, y = latent_ode.init(2, 1), DATA.t[:1], DATA.y[:1]
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    m, log_s = (part.item() for part in latent_ode.encode(params, t, y))
    expected = got = 0
    for eps, weight in zip(nodes, weights / weights.sum()):
        z0 = m + np.exp(log_s) * eps
        z = ode.solve(lambda t, z: bound.PACE * networks.apply(params.field, z), [z0], np.r_[0, t[0]])[1:]
        log_p = stats.norm.logpdf(y[0], networks.apply(params.decoder, z), np.exp(params.log_noise)).sum()
        expected += weight * (log_p + stats.norm.logpdf(z0) - stats.norm.logpdf(z0, m, np.exp(log_s)))
        got -= weight * latent_ode.negative_elbo(params, t, y, np.array([[eps]]))
    assert got == pytest.approx(expected, rel=1e-3)


def test_for_a_linear_field_the_refined_q_its_bound_and_its_errors_are_exact():
    from scipy.linalg import expm

    A, params = np.array([[-0.1, 0.6], [-0.7, 0.0]]), latent_ode.init(2, 2)
    params = params._replace(field=[(1e-4 * np.eye(2), np.zeros(2)), (1e4 * A, np.zeros(2))])
    t, y = DATA.t[:1], DATA.y[:1].copy()
    y[0, 2, 1] = np.nan
    seen = np.isfinite(y).ravel()
    B = np.vstack([(expm(bound.PACE * A * time) @ params.decoder[0][0]).T for time in t[0]])[seen]
    readings, Sigma = y.ravel()[seen], B @ B.T + 0.04 * np.eye(9)
    q = refinement.infer(params, t, y)
    np.testing.assert_allclose(q.m[0], B.T @ np.linalg.solve(Sigma, readings), atol=1e-3)
    np.testing.assert_allclose(q.precision[0], np.eye(2) + B.T @ B / 0.04, rtol=1e-3)
    assert -q.cost[0] == pytest.approx(stats.multivariate_normal(cov=Sigma).logpdf(readings), rel=1e-3)
    errors = refinement.innovations(q).ravel()[seen]
    np.testing.assert_allclose(errors, np.linalg.solve(np.linalg.cholesky(Sigma), readings), atol=0.01)


def solved(drift, starts, span, sigma, columns):
    """A simulator like `spirals.noisy`, for random starts of another system. It returns t, y and the truth."""

    def draw(n_series, n_points, seed):
        rng, fine = np.random.default_rng(seed), np.linspace(0, 1, 101)
        x0 = rng.uniform(*starts, (n_series, len(starts[0])))
        x = np.array(ode.unroll(ode.rk4_step, lambda _, x: span * drift(x), x0, fine))[..., :columns]
        t = np.sort(rng.random((n_series, n_points)))
        clean = np.einsum("snk,ksd->snd", CubicSpline(fine, np.eye(101))(t), x)
        return t, clean + sigma * rng.normal(size=clean.shape), x[::5].swapaxes(0, 1)

    return draw


def spiral(n_series, n_points, seed):
    data = spirals.noisy(n_series, n_points, seed=seed)
    return data.t, data.y, data.truth(TIMES)


WORLDS = {
    "spirals": spiral,
    "pendulum": solved(systems.pendulum, ([-2.2, -0.5], [2.2, 0.5]), 8, 0.15, 1),
    "predators": solved(systems.lotka_volterra, ([0.7, 0.2], [1.6, 0.6]), 9, 0.08, 2),
    "van_der_pol": solved(systems.van_der_pol, ([0.5, -1], [2.5, 1]), 7, 0.2, 2),
}
SLOW = [("spirals", seed) for seed in range(1, 20)] + [(world, 0) for world in list(WORLDS)[1:]]


@pytest.mark.parametrize(
    ("world", "seed"), [("spirals", 0), *(pytest.param(*case, marks=pytest.mark.slow) for case in SLOW)]
)
def test_the_fan_covers_and_more_points_never_hurt(world, seed):
    fit, errors = latent_ode.fit(*WORLDS[world](200, 20, seed)[:2], seed=seed, progress=False), []
    assert fit.message.startswith("Converged")
    for n_points in (4, 20, 60):
        t, y, truth = WORLDS[world](100, n_points, 100 + seed)
        fan = fit.sample(t, y, TIMES, 60)
        assert 0.85 < np.mean(np.abs(fan.mean(0) - truth) < 1.96 * fan.std(0)) < 0.99
        errors.append(rms(fit.predict(t, y, TIMES) - truth))
    assert errors == sorted(errors, reverse=True)


def test_ragged_series_on_their_own_dates_with_gaps_are_learned_and_a_stranger_is_named():
    rng, t, y, clean = np.random.default_rng(0), [], [], []
    for _ in range(100):
        days = np.sort(rng.uniform(0, 30, rng.integers(5, 25)))
        t.append(pd.Timestamp("2020") + pd.to_timedelta(rng.uniform(0, 900) + days, "D"))
        angle = days[:, None] / 6 + rng.uniform(0, 7) + [0, 1.5]
        clean.append(1e6 * (5 + rng.uniform(0.5, 1.5) * np.sin(angle)))
        y.append(np.where(rng.random(angle.shape) < 0.15, np.nan, rng.normal(clean[-1], 1e5)))
    fit = latent_ode.fit(t[5:], y[5:], steps=400, progress=False)
    np.testing.assert_allclose(fit.noise, 1e5, rtol=0.1)
    assert rms(np.vstack([fit.predict(t[k], y[k], t[k]) - clean[k] for k in range(5)])) < 0.7e5
    together = fit.predict(t[:2], y[:2], t[1])[1]
    np.testing.assert_allclose(together, fit.predict(t[1], y[1], t[1]), atol=1e3)
    with pytest.warns(FitWarning, match=r"passes near series \[0\]"):
        fit.predict(np.arange(20), np.resize(y[0][:3], (20, 2)), [0])


def test_a_series_long_after_the_window_starts_at_its_own_first_reading():
    fit, t = brief(), DATA.t[0] - DATA.t[0, 0] + DATA.t.min()
    with quietly():
        now, later = (fit.predict(t + shift, DATA.y[0], TIMES + shift) for shift in (0, 1000))
    np.testing.assert_allclose(later, now, atol=1e-6)


def test_the_encoder_uses_the_times():
    params = latent_ode.init(2)
    assert (
        np.ptp([latent_ode.encode(params, t, DATA.y)[0] for t in (DATA.t, DATA.t / 2)], axis=0).max() > 0.01
    )


def test_prediction_follows_the_paths_that_training_scored():
    fit = brief()
    z0, times = fit.posterior(DATA.t[:1], DATA.y[:1]).m, DATA.t[0]
    trained = fit.window.units.restore(latent_ode.generate(fit.params, z0, fit.window.times(times)[None]))
    np.testing.assert_allclose(fit.predict(times, DATA.y[0], times), trained[0], atol=5e-3)


def test_a_fit_does_not_depend_on_the_units():
    times, t, y = np.array([-0.2, 0.5, 2]), 1990 + 12 * DATA.t, 1e-6 * DATA.y + 1e-4
    rescaled = (brief(t, y).predict(t, y, 1990 + 12 * times) - 1e-4) / 1e-6
    np.testing.assert_allclose(rescaled, brief().predict(DATA.t, DATA.y, times), atol=1e-5)


def test_shapes_for_one_series_and_for_many():
    fit, baseline = brief(), brief(model=gap_rnn)
    assert fit.sample(DATA.t, DATA.y, [0, 1, 2], 7).shape == (7, 6, 3, 2)
    assert fit.sample(DATA.t[0], DATA.y[0], [0, 1, 2], 7).shape == (7, 3, 2)
    assert brief(y=DATA.y[..., 0]).predict(DATA.t, DATA.y[..., 0], [1]).shape == (6, 1, 1)
    many = baseline.forecast(DATA.t, DATA.y, [1, 2, 3])
    np.testing.assert_allclose(baseline.forecast(DATA.t[2], DATA.y[2], [1, 2, 3]), many[2])


def test_the_baseline_can_continue_a_clean_and_evenly_spaced_spiral():
    data, t = spirals.noisy(50), np.tile(np.linspace(0, 1, 21), (50, 1))
    y = data.truth(t)
    y[::5, 15:] = np.nan
    with quietly():  # errors without noise are all pattern
        baseline = gap_rnn.fit(t, y)
    forecast = baseline.forecast(t[:, :11], data.truth(t[:, :11]), t[0, 11:])
    assert np.abs(forecast - data.truth(t[0, 11:])).mean() < 0.1


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: brief(t=np.roll(DATA.t, 2, axis=1)), "t must"),
        (lambda: brief(t=0 * DATA.t), "t must"),
        (lambda: brief(y=DATA.y[:, 1:]), "y must"),
        (lambda: brief(decoder="cubic"), "decoder"),
        (lambda: brief().predict(DATA.t, DATA.y[..., 0], [0]), "y must"),
        (lambda: brief(y=DATA.y * [1, np.nan]), "column 1 has none"),
        (lambda: brief(t=list(DATA.t), y=list(DATA.y[1:])), "each of the 6 series"),
        (lambda: brief().predict(DATA.t, DATA.y, []), "times"),
        (lambda: brief().predict(100 * DATA.t, DATA.y, [0]), "training window"),
        (lambda: brief().sample(DATA.t, DATA.y, [0], 10**10), "n_paths"),
        (lambda: brief(model=gap_rnn).forecast(DATA.t, DATA.y, [0.1]), "times"),
    ],
)
def test_bad_arguments_are_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()


def test_paths_that_miss_the_signal_are_reported():
    swinging = spirals.noisy(40, 30, noise=0.1)
    with pytest.warns(FitWarning, match="correlated.*Raise n_z"):
        latent_ode.fit(swinging.t, swinging.y, n_z=1, steps=100, progress=False)


@pytest.mark.parametrize("model", [latent_ode, gap_rnn])
def test_a_short_run_is_not_called_converged(model):
    with pytest.warns(FitWarning, match="Not converged"):
        fit = model.fit(DATA.t, DATA.y, steps=2, progress=False)
    assert not fit.converged and fit.message in repr(fit)
