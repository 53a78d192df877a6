"""The verdict, the self-check, the clock and the units that every fit shares."""

import datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from statsmodels.stats.diagnostic import acorr_ljungbox

from course_lib.numerics import results, small_matrices
from course_lib.numerics.clock import Clock, as_record
from course_lib.numerics.self_check import check_errors, ljung_box
from course_lib.numerics.units import Units
from course_lib.numerics.validate import as_rng
from course_lib.plots.fits import check_fit


def test_only_a_plain_success_comes_without_a_warning():
    results.concluded(SimpleNamespace(message=results.verdict(True, "the cost settled", "")))
    for message in (results.verdict(False, "no steps left"), results.verdict(True, "done", "Too wide.")):
        with pytest.warns(results.FitWarning, match=message) as caught:
            results.concluded(SimpleNamespace(message=message))
        assert caught[0].filename == __file__
        with results.quietly():
            results.concluded(SimpleNamespace(message=message))


def test_a_summary_writes_estimates_with_their_errors():
    text = results.summary(
        "AR(2)", "Converged.", {"ar": ([0.51234, -0.2], [0.0312, 0.04]), "loglik": -123.456}
    )
    assert text == "AR(2)\n  ar      [0.5123, -0.2] ± [0.031, 0.04]\n  loglik  -123.456\nConverged."


def test_ljung_box_equals_statsmodels():
    e = lfilter([1], [1, -0.1], np.random.default_rng(0).normal(size=300))
    assert ljung_box(e, 7) == pytest.approx(acorr_ljungbox(e, 7).lb_pvalue.to_numpy())


@pytest.mark.parametrize("n", [3, 12, 60, 400])
def test_a_right_model_is_rarely_blamed(n):
    rng, blamed = np.random.default_rng(n), 0
    for _ in range(200):
        z = np.where(rng.random((n, 2)) < 0.1, np.nan, rng.normal(size=(n, 2)))
        blamed += not check_errors([z], [rng.normal(size=(n, 2)).cumsum(axis=0)]).passed
    assert blamed <= 3


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda z, x: 1.5 * z, "too narrow"),
        (lambda z, x: 0.5 * z, "too wide"),
        (lambda z, x: lfilter([0.95], [1, -0.3], z), "at lag 1"),
        (lambda z, x: z + 0.4, "not 0"),
        (lambda z, x: z + 0.25 * (x * x - 1), "wrong shape"),
        (lambda z, x: z * np.exp(0.3 * x - 0.1), "change size"),
    ],
)
def test_the_check_names_what_is_wrong(spoil, said):
    z, x = np.random.default_rng(1).normal(size=(2, 500))
    check = check_errors([spoil(z, x)], [x])
    assert said in check.message
    assert said in check_fit(SimpleNamespace(check=check)).alt


@pytest.mark.parametrize(("season", "n"), [(12, 300), (24, 500), (168, 1500), (365, 3000)])
def test_the_check_sees_a_season_as_long_as_the_record_allows(season, n):
    rng = np.random.default_rng(season)
    z = np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n))
    echo = check_errors([0.9 * (z + 0.6 * np.roll(z, season))])
    assert f"at lag {season})" in echo.message and len(echo.correlations) == season
    assert f"at lag {season})" in check_fit(SimpleNamespace(check=echo)).alt


def test_the_check_sees_a_wave_too_faint_for_any_one_lag():
    z = np.random.default_rng(0).normal(size=2000) + 0.3 * np.sin(2 * np.pi * np.arange(2000) / 24)
    assert "every 24 steps" in check_errors([z]).message


def test_two_outliers_make_no_season_and_no_pair_spans_two_runs():
    z = np.random.default_rng(0).normal(size=400)
    assert check_errors([z[:40]] * 3).correlations == pytest.approx(check_errors([z[:40]] * 2).correlations)
    z[[100, 150]] = 15
    assert check_errors([z / z.std()]).passed


DATES = pd.to_datetime(["2026-03-28", "2026-03-30", "2026-04-04"])


@pytest.mark.parametrize(
    "t",
    [
        DATES,
        DATES.to_numpy(),
        DATES.to_series(),
        DATES.to_period("D"),
        DATES.tz_localize("Asia/Tokyo"),
        DATES - DATES[0],
        list(DATES.date),
        list(DATES.strftime("%Y-%m-%d")),
    ],
)
def test_dates_are_days_since_the_first_in_any_spelling_and_order(t):
    _, times, rows = as_record(t[::-1], [3, 2, 1])
    assert times.tolist() == [0, 2, 7]
    assert rows.ravel().tolist() == [1, 2, 3]


def test_a_clock_reads_later_dates_and_refuses_a_mixture():
    assert Clock.of(DATES).read("at", datetime.datetime(2026, 4, 7, 12)) == 10.5
    with pytest.raises(ValueError, match="at holds dates"):
        Clock.of([0.0, 1.0]).read("at", DATES)
    with pytest.raises(ValueError, match="several runs"):
        as_record([0, 1, 0, 1], np.zeros(4))


def test_units_skip_gaps_and_leave_a_constant_alone():
    units = Units.of(np.array([[1, 0.1, np.nan], [np.nan, 0.1, np.nan], [5, 0.1, np.nan]]))
    np.testing.assert_allclose(units, [[3, 0.1, 0], [2, 1, 1]])


def test_a_seed_repeats_and_none_does_not():
    assert as_rng(3).random() == as_rng(3).random() != as_rng(3, 1).random()
    assert as_rng(None).random() != as_rng(None).random()


@given(st.integers(1, 6), st.integers(0, 999))
def test_the_small_solve_pivots(n, seed):
    rng = np.random.default_rng(seed)
    M, X = rng.normal(size=(n, n)), rng.normal(size=(n, 2))
    M[0, 0] *= n == 1
    expected = np.linalg.solve(M, X)
    small_matrices.solve(M, X)
    np.testing.assert_allclose(X, expected, rtol=1e-7)
