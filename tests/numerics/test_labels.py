"""Labelled input means the same in any order."""

import numpy as np
import pandas as pd
import pytest

from course_lib.models import gap_rnn, hmm, kalman, latent_ode, latent_sde, neural_ode, rnn, sde
from course_lib.numerics.clock import Clock
from course_lib.numerics.results import quietly
from course_lib.numerics.trees import flatten

T = 0.5 * np.arange(80)


def run(seed):
    x = sde.simulate(lambda t, x: -x * [0.3, 1.2], lambda t, x: [0.6, 3.0], [0.0, 0.0], T, seed=seed)[:, 0]
    return pd.DataFrame(x + np.random.default_rng(seed).normal(0, [0.05, 0.2], x.shape), columns=["a", "b"])


FIRST, SECOND, SIGMA = run(1), run(2), pd.Series({"a": 0.05, "b": 0.2})
WEIGHTS = rnn.init(2, 3, 2)


def by_filter(y, sigma):
    guess = {"k": [1.0, 1.0], "L": [1.0, 1.0]}
    fit = sde.fit(
        lambda t, x, p: -p["k"] * x, lambda t, x, p: p["L"], guess, [T, T], y, sigma=sigma, progress=False
    )
    return fit.loglik


@pytest.mark.parametrize(
    "result",
    [
        by_filter,
        lambda y, sigma: np.vstack(
            [(series := latent_sde.prepare([T, T], y, sigma)).runs[1].y, series.sigma]
        ),
        lambda y, _: latent_ode.irregular.as_irregular([T, T], y).y,
        lambda y, _: neural_ode.windows.Record.of([T, T], y, False).runs[1][1],
        lambda y, _: latent_ode.irregular.as_irregular(np.array([T, T]), y).y,
        lambda y, _: flatten(rnn.cost_and_gradient(WEIGHTS, y, y)),
        lambda y, _: flatten(rnn.rtrl(WEIGHTS, y, y)),
        lambda y, _: flatten(rnn.truncated_bptt(WEIGHTS, y, y, 10)),
        lambda y, _: next(rnn.train(WEIGHTS, y, y)).cost,
        lambda y, _: rnn.predict(WEIGHTS, y),
        lambda y, _: rnn.forecaster._examples(y, y, ["a", "b"]),
    ],
)
def test_runs_and_noises_are_matched_by_their_columns(result):
    swapped = result([FIRST, SECOND[["b", "a"]]], SIGMA[::-1])
    np.testing.assert_array_equal(swapped, result([FIRST.to_numpy(), SECOND.to_numpy()], SIGMA.to_numpy()))


@pytest.mark.parametrize("train", [neural_ode.train, neural_ode.train_demo])
def test_a_neural_ode_keeps_the_names_that_it_saw(train):
    fit, swapped = next(train(T, FIRST)), SECOND[["b", "a"]]
    np.testing.assert_array_equal(fit.field(swapped), fit.field(SECOND.to_numpy()))
    for y0 in swapped.iloc[3], swapped[3:4], [swapped.iloc[3]]:
        np.testing.assert_array_equal(fit.predict(y0, T).squeeze(), fit.predict(SECOND.to_numpy()[3], T))


def test_a_latent_ode_and_its_baseline_keep_the_names_that_they_saw():
    runs, swapped = [FIRST, SECOND], SECOND[["b", "a"]]
    latent = next(latent_ode.train([T, T], runs))
    with quietly():
        baseline = gap_rnn.fit([T, T], runs, n_hidden=2, steps=0, progress=False)
        for ask in latent.predict, latent.sample, baseline.forecast:
            for t, y in (T, swapped), ([T], [swapped]):
                np.testing.assert_array_equal(
                    ask(t, y, [41]).ravel(), ask(T, SECOND.to_numpy(), [41]).ravel()
                )


@pytest.mark.parametrize("initial", [pd.Series({"dry": 0.7, "wet": 0.3}), [0.7, 0.3]])
def test_an_hmms_states_are_matched_by_name(initial):
    transition = pd.DataFrame({"wet": [0.1, 0.5], "dry": [0.9, 0.5]}, ["dry", "wet"])
    transition = transition[::-1] if isinstance(initial, pd.Series) else transition
    evidence = pd.DataFrame({"wet": [0.0, -1.0], "dry": [-2.0, 0.0]})
    joint = np.outer([0.7 * np.exp(-2), 0.3], [1, np.exp(-1)]) * [[0.9, 0.1], [0.5, 0.5]]
    found = hmm.forward_backward(hmm.Model(initial, transition), evidence)
    np.testing.assert_allclose(found.smoothed, [joint.sum(axis=1), joint.sum(axis=0)] / joint.sum())


def test_probabilities_in_single_precision_sum_to_one():
    found = hmm.forward_backward(hmm.Model([1, 0], np.float32([[0.9, 0.1], [0.2, 0.8]])), np.zeros((2, 2)))
    np.testing.assert_allclose(found.filtered[1], [0.9, 0.1], rtol=1e-6)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_column_of_dates_is_not_read_as_a_sensor(zone):
    table = pd.DataFrame({"when": pd.date_range("2020", periods=9, tz=zone), "v": np.ones(9)})
    with pytest.raises(ValueError, match=r"set_index\('when'\)"):
        kalman.smooth(kalman.Model(1, [[1], [1]], 1, 1, 0, 1e7), table)


def test_dates_with_and_without_a_zone_are_not_mixed():
    local = pd.date_range("2024-01-01", periods=4, freq="h", tz="America/Los_Angeles")
    assert Clock.of(local).read("at", "2024-01-01 14:00+00:00") == 0.25
    for record, asked in [(local, "2024-01-01 06:00"), (local.tz_localize(None), local)]:
        with pytest.raises(ValueError, match="time zone"):
            Clock.of(record).read("at", asked)
    both = latent_ode.irregular.as_irregular([local[1:], local.tz_convert("CET")], [np.ones(3), np.ones(4)])
    np.testing.assert_allclose(24 * both.t[:, 0], [1, 0])
