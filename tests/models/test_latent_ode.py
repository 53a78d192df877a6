import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from course_lib.data import spirals
from course_lib.models import gap_rnn, latent_ode, ode
from course_lib.numerics import networks, tape
from course_lib.numerics.trees import flatten, unflatten

DATA = spirals.noisy(6, 5)


def brief(t=DATA.t, y=DATA.y, **options):
    return latent_ode.fit(t, y, steps=3, progress=False, **options)


@given(st.integers(0, 10_000), st.sampled_from(["linear", "nonlinear"]))
def test_the_gradient_of_the_bound_matches_a_complex_step(seed, decoder):
    rng, params = np.random.default_rng(seed), latent_ode.init(2, 3, decoder, seed)
    batch = DATA.t, DATA.y, rng.normal(size=(6, 3))
    gradient = flatten(tape.value_and_gradient(latent_ode.negative_elbo, params, *batch)[1])
    direction = rng.normal(size=gradient.size)
    nudged = latent_ode.negative_elbo(unflatten(flatten(params) + 1e-30j * direction, params), *batch)
    assert gradient @ direction == pytest.approx(nudged.imag / 1e-30, rel=1e-8)


def test_the_bound_is_the_mean_of_log_p_less_log_q():
    params, t, y = latent_ode.init(2, 1), DATA.t[:1], DATA.y[:1]
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    m, log_s = (part.item() for part in latent_ode.encode(params, t, y))
    expected = got = 0
    for eps, weight in zip(nodes, weights / weights.sum()):
        z0 = m + np.exp(log_s) * eps
        z = ode.solve(lambda t, z: latent_ode.field(params, t, z), [z0], np.r_[0, t[0]])[1:]
        log_p = stats.norm.logpdf(y[0], networks.apply(params.decoder, z), np.exp(params.log_noise)).sum()
        expected += weight * (log_p + stats.norm.logpdf(z0) - stats.norm.logpdf(z0, m, np.exp(log_s)))
        got -= weight * latent_ode.negative_elbo(params, t, y, np.array([[eps]]))
    assert got == pytest.approx(expected, rel=1e-3)


def test_the_encoder_uses_the_times():
    fit = brief()
    assert np.abs(fit.posterior(DATA.t, DATA.y).m - fit.posterior(DATA.t / 2, DATA.y).m).max() > 0.01


def test_prediction_follows_the_paths_that_training_scored():
    fit = brief()
    z0, times = fit.posterior(DATA.t[:1], DATA.y[:1]).m, DATA.t[0]
    trained = fit.units.restore(latent_ode.generate(fit.params, z0, fit.units.times(DATA.t[:1])))
    np.testing.assert_allclose(fit.predict(times, DATA.y[0], times), trained[0], atol=1e-3)


def test_a_fit_does_not_depend_on_the_units():
    times, t, y = np.array([-0.2, 0.5, 2]), 1990 + 12 * DATA.t, 1e-6 * DATA.y + 1e-4
    rescaled = (brief(t, y).predict(t, y, 1990 + 12 * times) - 1e-4) / 1e-6
    np.testing.assert_allclose(rescaled, brief().predict(DATA.t, DATA.y, times), atol=1e-5)


def test_shapes_for_one_series_and_for_many():
    fit, baseline = brief(), gap_rnn.fit(DATA.t, DATA.y, steps=3)
    assert fit.sample(DATA.t, DATA.y, [0, 1, 2], 7).shape == (7, 6, 3, 2)
    assert fit.sample(DATA.t[0], DATA.y[0], [0, 1, 2], 7).shape == (7, 3, 2)
    assert brief(y=DATA.y[..., 0]).predict(DATA.t, DATA.y[..., 0], [1]).shape == (6, 1, 1)
    many = baseline.forecast(DATA.t, DATA.y, [1, 2, 3])
    np.testing.assert_allclose(baseline.forecast(DATA.t[2], DATA.y[2], [1, 2, 3]), many[2])


def test_the_baseline_can_continue_a_clean_and_evenly_spaced_spiral():
    data, t = spirals.noisy(50), np.tile(np.linspace(0, 1, 21), (50, 1))
    baseline = gap_rnn.fit(t, data.truth(t))
    forecast = baseline.forecast(t[:, :11], data.truth(t[:, :11]), t[0, 11:])
    assert np.abs(forecast - data.truth(t[0, 11:])).mean() < 0.1


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: brief(t=DATA.t[:, ::-1]), "t must"),
        (lambda: brief(t=0 * DATA.t), "t must"),
        (lambda: brief(y=DATA.y[:, 1:]), "y must"),
        (lambda: brief(decoder="cubic"), "decoder"),
        (lambda: brief().predict(DATA.t, DATA.y[..., 0], [0]), "y must"),
        (lambda: brief().predict(DATA.t, DATA.y, [1, 0]), "times"),
        (lambda: brief().sample(DATA.t, DATA.y, [0], 10**10), "n_paths"),
        (lambda: gap_rnn.fit(DATA.t, DATA.y, steps=1).forecast(DATA.t, DATA.y, [0.1]), "times"),
    ],
)
def test_bad_arguments_are_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()


def test_paths_that_miss_the_signal_are_reported():
    many_turns = spirals.noisy(20, 30, noise=0.1, span=5)
    with pytest.warns(RuntimeWarning, match="not converged"):
        latent_ode.fit(many_turns.t, many_turns.y, steps=10, progress=False)
