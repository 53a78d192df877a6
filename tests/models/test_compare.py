"""Comparing forecasters, and dated series in every model that counts time in steps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.stats import norm

from course_lib.models import arma, autoregression, compare, hmm, kalman, rnn
from course_lib.numerics.results import quietly
from tests.support import ROOT

PROCESS = arma.Model([0.8], [], 1.0)
LEVEL = kalman.Model(0.8, 1, 1, 0.1, 0, 3)
KEPT = np.r_[True, np.random.default_rng(0).random(398) > 0.2, True]
X = np.where(KEPT, arma.simulate(PROCESS, 400), np.nan)
DATED = pd.Series(X, pd.bdate_range("2020-01-01", periods=400))[KEPT][::-1]
AR = autoregression.Model(0.0, [0.8], 1.0)
CHAIN = hmm.Model([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: arma.fit(x, p=1, q=0).loglik,
        lambda x: arma.forecast(PROCESS, x, 3),
        lambda x: arma.log_densities(PROCESS, x),
        lambda x: arma.sample_autocorrelation(x, 3),
        lambda x: autoregression.fit(x, x, p=2).ar,
        lambda x: autoregression.lagged(x, 2)[0],
        lambda x: autoregression.residuals(AR, x),
        lambda x: autoregression.continued(AR, x, 3),
        lambda x: kalman.smooth(LEVEL, x).std,
        lambda x: kalman.sample(LEVEL, x),
        lambda x: np.ravel(kalman.forecast(LEVEL, x, 3)),
        lambda x: kalman.residuals(LEVEL, x).ravel(),
        lambda x: kalman.fit(LEVEL, x).loglik,
        lambda x: kalman.em(LEVEL, x, learn="Q").logliks,
        lambda x: hmm.forward_backward(CHAIN, pd.DataFrame(x).iloc[:, [0, 0]] * [1, -1]).smoothed,
    ],
)
def test_a_dated_series_newest_first_with_absent_rows_is_the_array_with_gaps(call):
    assert_allclose(call(DATED), call(X))
    assert_allclose(call(DATED.to_frame()), call(X))


def test_dates_as_text_are_read_unless_day_and_month_may_be_swapped():
    x = pd.Series([3.0, 1.0, 2.0], pd.to_datetime(["2024-01-05", "2024-01-02", "2024-01-03"]))
    model = arma.Model([0.5], [], 1.0)
    assert arma.loglik(model, x.set_axis(x.index.strftime("%Y/%m/%d"))) == arma.loglik(
        model, [1, 2, np.nan, 3]
    )
    for style in ("%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y"):
        with pytest.raises(ValueError, match="day or the month"):
            arma.loglik(model, x.set_axis(x.index.strftime(style)))


def test_predictions_and_scores_are_matched_by_date():
    x = pd.Series(np.random.default_rng(0).normal(size=80), pd.date_range("2024-01-01", periods=80))
    table = compare.table(x[::-1], {"rising": (x.shift(1), 1), "falling": (x.shift(1)[::-1], 1)}, 40)
    assert_allclose(table.loc["rising"], table.loc["falling"])
    assert compare.difference(x, x[::-1]) == (0, 0)


def test_inputs_whose_dates_were_shifted_do_not_show_an_rnn_its_target():
    walk = np.random.default_rng(0).normal(size=120).cumsum()
    y = pd.Series(walk, pd.date_range("2024-01-01", periods=120))
    with quietly():
        fit = rnn.fit(y[:80].shift(1), y[:80], 2, max_iter=5)
    by_value = fit.predict(y.shift(1))
    by_date = fit.predict(y.shift(1, freq="D"))
    assert_allclose(by_date.log_densities(y)[80:], by_value.log_densities(y)[80:], atol=1e-3)
    assert abs(compare.table(y, {"values": by_value, "dates": by_date}, 80).gain["dates"]) < 1e-3


def test_an_rnn_reads_the_columns_of_a_table_by_name():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "y"])
    y = x.pop("y") + 5 * x.a
    with quietly():
        fit = rnn.fit(x, y, 2, max_iter=5)
    assert_allclose(fit.predict(x[["b", "a"]]), fit.predict(x))
    assert_allclose(fit.log_densities(x[["b", "a"]], y), fit.log_densities(x, y))


def test_a_split_counts_the_rows_that_were_given():
    step = np.flatnonzero(KEPT)[200]
    assert autoregression.held_out(DATED, 1, 200) == autoregression.held_out(X, 1, step)
    predictions = {"ARMA": arma.predict(PROCESS, X)}
    assert compare.table(DATED, predictions, 200).equals(compare.table(X, predictions, step))


def test_a_stack_of_transitions_says_itself_what_lies_between_uneven_dates():
    x = pd.Series([1.0, 2, 0], pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-08"]))
    model = LEVEL._replace(A=0.8 ** np.array([[[2]], [[5]]]))
    assert kalman.filter(model, x).loglik == kalman.filter(model, x.to_numpy()).loglik


def test_gaps_do_not_shrink_the_sample_autocorrelation():
    x = np.where(np.random.default_rng(1).random(20_000) < 0.5, np.nan, arma.simulate(PROCESS, 20_000))
    assert_allclose(arma.sample_autocorrelation(x, 3), 0.8 ** np.arange(4), atol=0.03)
    assert np.isnan(arma.sample_autocorrelation([1, np.nan, 2, np.nan, 4], 1)[1])


@pytest.mark.parametrize("n", [60, 400])
@pytest.mark.parametrize(
    ("ma", "ar"),
    [([1], [1]), ([1], [1, -0.5]), ([1], [1, -0.9]), ([1, 1, 1, 1], [1]), ([1, 0, 0.8], [1, -0.3])],
)
def test_two_errors_of_a_difference_hold_the_truth_though_scores_are_correlated(n, ma, ar):
    noise = np.random.default_rng(0).standard_t(5, size=(400, n + 100))
    found = np.array([compare.difference(d, np.zeros(n)) for d in lfilter(ma, ar, noise)[:, 100:]])
    assert 0.88 < np.mean(abs(found[:, 0]) < 2 * found[:, 1]) < 0.995


@pytest.mark.parametrize(("n", "df", "least"), [(60, 5, 0.91), (400, 5, 0.935), (60, 10, 0.94)])
def test_two_errors_hold_the_truth_though_log_scores_are_skewed(n, df, least):
    draws = np.random.default_rng(1).standard_t(df, size=(2000, n)) * np.sqrt(1 - 2 / df)
    found = np.array(
        [compare.difference(*pair) for pair in zip(*(norm.logpdf(draws, 0, s) for s in (1, 1.3)))]
    )
    truth = np.log(1.3) + (1.3**-2 - 1) / 2
    assert least < np.mean(abs(found[:, 0] - truth) < 2 * found[:, 1]) < 0.98


def test_symmetric_scores_get_the_plain_error():
    errors = [
        compare.difference(d, np.zeros(400)).error for d in np.random.default_rng(1).normal(size=(400, 400))
    ]
    assert np.median(errors) == pytest.approx(400**-0.5, rel=0.08)


def test_the_table_scores_all_on_the_same_steps_and_finds_each_fault():
    mean, std = arma.predict(PROCESS, X)
    partial = autoregression.predict(AR, X)
    predictions = {
        "constant": (0, 1 / 0.6),
        "right": (mean, std),
        "too sure": (mean, std / 2),
        "AR": (partial, 1),
    }
    table = compare.table(X, predictions, 100)
    shared = 100 + np.flatnonzero(np.isfinite(partial + X)[100:])
    assert table.score["constant"] == pytest.approx(norm.logpdf(X[shared], 0, 1 / 0.6).mean())
    assert_allclose(table.loc["right"], table.loc["AR"])
    assert table.gain["right"] == pytest.approx(table.score["right"] - table.score["constant"])
    assert table.gain["right"] > 2 * table["± error"]["right"] > 0
    assert table["in 95% band"]["too sure"] < 0.8 < 0.9 < table["in 95% band"]["right"]
    assert table["error size"]["too sure"] == pytest.approx(2, abs=0.2)
    assert table["Ljung-Box p"]["constant"] < 1e-9 < 0.01 < table["Ljung-Box p"]["right"]


@pytest.mark.parametrize(
    ("prediction", "split", "cause"),
    [
        (arma.predict(PROCESS, X[300:]), 300, "Predict the whole series"),
        (autoregression.predict(AR, X), 300, "pair"),
        ((0, 0), 300, "positive"),
        ((0, 1), 395, "Only"),
        ((0, 1), 400, "split"),
    ],
)
def test_a_contest_that_makes_no_sense_is_named(prediction, split, cause):
    with pytest.raises(ValueError, match=cause):
        compare.table(X, {"mine": prediction}, split)


def test_the_forecasting_project_takes_a_page_of_code():
    code = (
        (ROOT / "docs/library/compare.md").read_text(encoding="utf-8").split("```python\n")[1].split("```")[0]
    )
    names = {}
    exec(code, names)
    table = names["table"]
    assert len(code.splitlines()) <= 45 and len(table) == 5
    constant = norm.logpdf(names["x"][550:], 0, names["past"].std()).mean()
    assert (table.score > constant + 1).all() and (table["± error"].iloc[1:] > 0).all()
    assert table["in 95% band"].between(0.85, 0.99).all()
    scores = names["networks"][0].log_densities(names["lagged"](names["x"]), names["x"])
    assert scores[550:].mean() == pytest.approx(table.score["RNN, seed 0"])
