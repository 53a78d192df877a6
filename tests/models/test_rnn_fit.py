import numpy as np
import pandas as pd
import pytest

from course_lib import data
from course_lib.models import autoregression, rnn
from course_lib.models.rnn import forecaster
from course_lib.numerics.prediction import Prediction
from course_lib.numerics.results import FitWarning, quietly
from tests.support import assert_trees_close, complex_step


def lagged(y):
    return np.r_[np.nan, y[:-1]]


def simulated(name, T, seed):
    """A series, and the mean and standard deviation that each value was drawn with."""
    y, mean, std = np.zeros((3, T + 1)) + [[0], [0], [1]]
    for t, shock in enumerate(np.random.default_rng(seed).normal(size=T), 1):
        mean[t] = {"walk": y[t - 1] + 0.2, "bent": 1 - 2.7 * np.tanh(y[t - 1]) ** 2}.get(name, 0.0)
        std[t] = {"bent": 0.1, "storms": np.sqrt(0.05 + 0.2 * y[t - 1] ** 2 + 0.75 * std[t - 1] ** 2)}.get(
            name, 1
        )
        y[t] = mean[t] + std[t] * shock
    return y[1:], mean[1:], std[1:]


@pytest.mark.parametrize("seeds", [2, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "T", "loss"),
    [("noise", 100, 0.05), ("walk", 200, None), ("bent", 400, 0.2), ("storms", 1500, 0.05)],
)
def test_held_out_scores_near_the_truths_and_honest_bands(name, T, loss, seeds):
    """The walk goes five times as far as it did in training. No fitted slope is exact, so its rival is AR(2)."""
    linear = []
    gaps, inside = [], []
    for seed in range(seeds):
        y, mean, std = simulated(name, T + 1000, seed)
        with quietly():
            fit = rnn.fit(lagged(y)[:T], y[:T], seed=seed)
            ar = autoregression.fit(y[:T], p=2)
        truth = -0.5 * ((y - mean) / std) ** 2 - np.log(std * np.sqrt(2 * np.pi))
        gaps.append(np.mean((truth - fit.log_densities(lagged(y), y))[T:]))
        rival = Prediction(autoregression.predict(ar, y), ar.sigma2**0.5)
        linear.append(np.mean((truth - rival.log_densities(y))[T:]))
        inside.append(np.mean(abs(fit.predict(lagged(y)).residuals(y)[T:]) < 1.96))
    assert np.mean(gaps) < (loss or np.mean(linear))
    assert 0.92 < np.mean(inside) < 0.98


def test_temperatures_in_degrees_beat_last_month():
    y = data.el_nino()
    with quietly():
        fit = rnn.fit(y.shift(1)[:500], y[:500])
        linear = autoregression.fit(y[:500], p=1)
    errors = (y - fit.predict(y.shift(1)).mean)[500:]
    assert errors.std() < 0.6 * (y - autoregression.predict(linear, y))[500:].std()


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e6, 1e9)])
def test_the_units_do_not_matter(unit, offset):
    y = data.sunspots().to_numpy()
    with quietly():
        plain, scaled = (rnn.fit(lagged(v), v) for v in (y, offset + unit * y))
    np.testing.assert_allclose((scaled.mean - offset) / unit, plain.mean, atol=1)
    np.testing.assert_allclose(scaled.std / unit, plain.std, rtol=0.03)


def test_bands_widen_in_a_gap_although_training_had_none():
    y = simulated("walk", 2300, 0)[0] - 0.2 * np.arange(2300)
    fit, x = rnn.fit(lagged(y)[:2000], y[:2000]), lagged(y)
    x[:2000][np.arange(2000) % 20 >= 12] = np.nan
    z = fit.predict(x).residuals(y)[np.isnan(x)]
    assert 0.7 < z.std() < 1.3


def test_dates_that_are_absent_or_reversed_mean_what_they_say():
    y = pd.Series(simulated("walk", 120, 0)[0], pd.date_range("2020-01-01", periods=120))
    y.iloc[[30, 31, 70]] = np.nan
    plain, dated = rnn.fit(lagged(y.to_numpy()), y.to_numpy()), rnn.fit(y.shift(1)[::-1], y.dropna())
    np.testing.assert_allclose(dated.mean, plain.mean)
    assert np.flatnonzero(np.isnan(dated.log_densities(y.shift(1), y.dropna()))).tolist() == [30, 31, 70]


def test_it_remembers_across_sequences_of_unequal_length_with_two_targets():
    rng = np.random.default_rng(0)
    x = [rng.choice([-1.0, 1.0], T) for T in rng.integers(20, 40, 16)]
    y = [np.c_[np.r_[[np.nan] * 3, u[:-3]], 50 * u] + rng.normal(0, 0.1, (len(u), 2)) for u in x]
    with quietly():
        fit = rnn.fit(x[:12], y[:12])
    assert max(np.nanstd(one.mean - v) for one, v in zip(fit.predict(x[12:]), y[12:])) < 0.2


def test_the_search_follows_the_gradient_of_its_cost(monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 5, 1, 1))
    y[2] = np.nan
    params = rnn.init(1, 2, 2)
    monkeypatch.setattr(
        forecaster, "lbfgs", lambda objective, start, _: [rnn.optimise.Step(0, *objective(start))]
    )

    def cost(q):
        h = np.zeros(2)
        m, ell = np.transpose([q.a + q.b @ (h := np.tanh(q.c + q.d @ h + q.e @ x_t)) for x_t in x[:, 0]])
        v = np.exp(2 * ell) + 0.3
        return (
            np.delete((y.ravel() - m) ** 2 / v + np.log(v), 2).sum() + 700 * sum((w * w).sum() for w in q[1:])
        ) / 8

    step = next(forecaster._descend(params, x, y, np.full(y.shape, 0.3), 700.0, 1))
    assert_trees_close(step[1:], (cost(params), complex_step(cost, params)))


def test_a_search_cut_short_says_so():
    y = simulated("bent", 100, 0)[0]
    with pytest.warns(FitWarning, match="max_iter = 2"):
        assert not rnn.fit(lagged(y), y, max_iter=2).converged


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (range(30), [1] * 30, "must vary"),
        (range(5), range(5), "at least 12"),
        (range(30), range(29), "a row for each"),
    ],
)
def test_bad_data_are_named(x, y, cause):
    with pytest.raises(ValueError, match=cause):
        rnn.fit(x, y)


@pytest.mark.filterwarnings("error")
def test_an_input_that_never_changed_in_training_is_named_once_it_does():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"load": rng.normal(size=120), "valve": np.where(np.arange(120) < 100, 0.1, 0.2)})
    fit = rnn.fit(x[:80], x.load[:80] + rng.normal(size=80))
    fit.predict(x[:100])
    with pytest.warns(FitWarning, match="Input valve never changed"):
        fit.predict(x)


@pytest.mark.parametrize("fit", [lambda y: rnn.fit(lagged(y), y), lambda y: autoregression.fit(y, p=1)])
def test_a_code_for_a_missing_value_is_found_though_the_bands_stretch_to_hold_it(fit):
    y = np.random.default_rng(0).normal(size=200)
    y[[70, 150]] = -999, -99
    with pytest.warns(FitWarning, match=r"outliers, such as \S+ in row 70"):
        fit(y)


@pytest.mark.parametrize(
    "grown",
    [
        lambda rng: np.exp(np.cumsum(rng.normal(0.01, 0.02, 301))),
        lambda rng: -np.exp(np.cumsum(rng.normal(0.01, 0.02, 301))),
        lambda rng: rng.poisson(5 * np.exp(0.012 * np.arange(301))),
    ],
    ids=["a price", "a debt", "counts"],
)
def test_the_band_keeps_widening_with_a_level_that_outgrows_the_training_range(grown):
    held = []
    for seed in range(20, 25):
        z = grown(np.random.default_rng(seed))
        with quietly():
            mean, std = rnn.fit(z[:200], z[1:201], progress=False).predict(z[:-1])
        held.append(np.abs(mean - z[1:])[200:] < 2 * std[200:])
    assert 0.88 < np.mean(held) < 0.99
