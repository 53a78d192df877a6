"""A dated series means the same as the array with its rows in order and NaN in its gaps."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from course_lib import data
from course_lib.models import portfolio
from course_lib.numerics.clock import as_record
from course_lib.numerics.dates import aligned, in_order, on_one_calendar, regular
from course_lib.numerics.validate import as_array, as_sequences, as_steps, as_vector

N = 120
DAYS = pd.date_range("2021-03-01", periods=N)
INDEXES = {
    **{
        step: pd.date_range("2021-03-01", periods=N, freq=step)
        for step in (
            "250ms",
            "5min",
            "h",
            "D",
            "B",
            "3D",
            "W",
            "4W",
            "MS",
            "ME",
            "BME",
            "WOM-3FRI",
            "QE",
            "YS",
        )
    },
    **{f"periods of {step}": pd.period_range("2021-03", periods=N, freq=step) for step in "hDWMQY"},
    **{
        f"{step} through a change of the clocks on {day}": pd.date_range(day, periods=N, freq=step, tz="CET")
        for step in ("30min", "h", "2h", "6h", "D", "B", "MS")
        for day in ("2021-03-27", "2021-10-30")
    },
    "six hours on the local clock": pd.date_range("2021-03-20", periods=N, freq="6h").tz_localize("CET"),
    "midnight in UTC, seen from London": DAYS.tz_localize("UTC").tz_convert("Europe/London"),
    "a logger that is a little late": DAYS + pd.to_timedelta(np.random.default_rng(0).random(N), "h"),
    "weekly, moved by holidays": pd.date_range("2021", periods=N, freq="W")
    + pd.to_timedelta(1 * (np.arange(N) % 9 == 4), "D"),
    "text": DAYS.strftime("%Y-%m-%d"),
    "text with offsets": pd.date_range("2021-03-27", periods=N, freq="h", tz="CET").astype(str),
    **{
        f"business days as text, in {zone}": pd.date_range("2021-03-01", periods=N, freq="B", tz=zone).astype(
            str
        )
        for zone in ("CET", "Asia/Tokyo", "America/New_York")
    },
    "date objects": pd.Index(DAYS.date),
    "durations": DAYS - DAYS[0],
    "years": pd.Index(range(1900, 1900 + N), name="Year"),
}
MONTHS, WORKDAYS, HOURS = INDEXES["MS"], INDEXES["B"], INDEXES["h"]


def counted(dates, origin, unit):
    return np.asarray((dates - pd.Timestamp(origin)) / pd.Timedelta(1, unit))


NUMBERS = {
    "serial days": counted(DAYS, "1899-12-30", "D").astype(int),
    "serial workdays": counted(WORKDAYS, "1899-12-30", "D"),
    "serial months": counted(MONTHS, "1899-12-30", "D").astype(int),
    "serial hours": counted(HOURS, "1899-12-30", "D").round(5),
    "plain years": np.arange(1900, 1900 + N),
    "years as text": np.arange(1900, 1900 + N).astype(str),
    "decimal years": (1990 + np.arange(N) / 12).round(2),
    "decimal years in mid-month": (1990 + counted(MONTHS, "2021-02-14", "D") / 365.25).round(4),
    "yyyymm": MONTHS.strftime("%Y%m").astype(int),
    "yyyymmdd": WORKDAYS.strftime("%Y%m%d").astype(int),
    "yyyymmdd as floats": DAYS.strftime("%Y%m%d").astype(float),
    "yyyymmddhh": HOURS.strftime("%Y%m%d%H").astype(int),
    "Unix seconds": counted(HOURS, "1970", "s").astype(int),
    "Unix milliseconds": counted(MONTHS, "1970", "ms").astype(int),
    "Unix nanoseconds": counted(INDEXES["250ms"], "1970", "ns").astype(int),
}
INDEXES |= {f"{kind}, named": pd.Index(numbers, name="Date") for kind, numbers in NUMBERS.items()}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_shuffled_rows_are_sorted_and_absent_ones_become_gaps(index):
    rng = np.random.default_rng(1)
    x = pd.Series(rng.normal(size=N), index)
    assert_array_equal(as_steps("x", x[::-1])[:, 0], x)
    for share in (0.02, 0.3, 0.6):
        kept = np.r_[True, rng.random(N - 2) > share, True]
        assert_array_equal(as_steps("x", x[kept].sample(frac=1, random_state=0))[:, 0], x.where(kept))


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.filterwarnings("error")
def test_a_clock_with_no_name_is_read_rightly_or_else_doubted(kind):
    rng = np.random.default_rng(2)
    x = pd.Series(rng.normal(size=N), NUMBERS[kind])
    assert_array_equal(regular(x), x)
    for share, order in itertools.product((0, 0.03, 0.2, 0.6, 0.8), (1, -1)):
        kept = np.r_[True, rng.random(N - 2) >= share, True]
        try:
            assert_array_equal(regular(x[kept].iloc[::order]), x.where(kept))
        except UserWarning:
            assert share > 0.5 or (order < 0 and kind.startswith(("serial", "plain", "years")))


@pytest.mark.parametrize("name", ["t", "step", "Time (s)", "week"])
@pytest.mark.parametrize("step", [1, 5, 0.1])
def test_any_numbers_count_time_under_a_name_that_says_so(name, step):
    x = pd.Series([6.0, 3, 2, 1, 0], pd.Index(step * np.array([6, 3, 2, 1, 0]), name=name))
    assert_array_equal(regular(x), [0, 1, 2, 3, np.nan, np.nan, 6])
    assert_allclose(regular(x).index, step * np.arange(7))


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("share", [0.03, 0.3, 0.6])
def test_the_row_numbers_left_by_dropna_are_doubted_and_the_advice_works(every, share):
    x = pd.Series(np.arange(N, dtype=float), every * np.arange(N))
    x = x.where(np.r_[True, np.random.default_rng(3).random(N - 2) > share, True])
    with pytest.warns(UserWarning, match=r"skips from .*dropna.*rename_axis\('step'\)"):
        assert_array_equal(regular(x.dropna()), x.dropna())
    assert_array_equal(regular(x.dropna().rename_axis("step")), x)


@pytest.mark.parametrize(
    "codes",
    [
        [100 * year + week for year in (2023, 2024) for week in range(1, 53)],
        [10 * year + quarter for year in (2023, 2024) for quarter in range(1, 5)],
        [year + month / 100 for year in (2023, 2024) for month in range(1, 13)],
        [100 * hour + minute for hour in (9, 10) for minute in range(60)],
    ],
)
def test_the_jumps_of_a_code_are_no_gaps(codes):
    x = pd.Series(1.0, pd.Index(codes, name="time"))
    with pytest.warns(UserWarning, match="like a code"):
        assert regular(x) is x


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", [0, 1800, 45_000])
def test_the_rows_of_one_series_in_a_longer_table_stay_as_they_are(first):
    rows = first + np.arange(N)
    for index in (
        rows,
        first + 2 * np.arange(N),
        pd.Index(np.arange(N) % 12, name="month"),
        np.r_[rows, rows],
    ):
        x = pd.Series(1.0, index)
        assert regular(x) is x
    x = pd.Series(np.arange(N), rows)
    assert_array_equal(np.subtract(*map(np.asarray, aligned(x.iloc[1:], x.iloc[:-1]))), 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sites", [3, 5, 30])
def test_so_do_those_of_a_sorted_table_and_of_one_where_other_series_have_holes(sites):
    rng = np.random.default_rng(4)
    site = np.tile(np.arange(sites), 500)
    table = pd.Series(site[(site == 0) | (rng.random(len(site)) > 0.1)])
    for x in (table[table == 0], table.iloc[::-1], table.sample(frac=1, random_state=0)):
        assert regular(x) is x


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", " %Y/%m/%d ", "%Y.%m.%d", "%Y%m%d", "%Y-%m-%dT%H:%MZ", "%d/%m/%Y", "%m/%d/%Y %I:%M %p"]
    + ["%d.%m.%Y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y", "%a, %d %b %Y"],
)
def test_steps_and_clocks_read_the_same_spellings(spelling):
    days = np.array([40, 0, 1, 2, 3, 5, 20])
    x = pd.Series(1.0 * days, DAYS[days].strftime(spelling))
    assert_array_equal(np.flatnonzero(regular(x).notna()), np.sort(days))
    for t in (x.index, list(x.index), x.index.to_numpy(str)):
        assert_array_equal(as_record(t, x)[1], np.sort(days))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (["01/02/2024", "01/03/2024"], "day or the month"),
        (["13/02/2024", "02/14/2024"], "day or the month"),
        (["24/03/13", "24/03/14"], "no full year"),
        (["01-Mar-58", "02-Mar-58"], "no full year"),
        (["2024-03-01", "Total"], "cannot be read.*Total"),
        ([np.nan, "2024-03-01"], "missing date"),
    ],
)
def test_no_date_is_guessed(text, cause):
    for read in (lambda: regular(pd.Series(1.0, text)), lambda: as_record(text, [1, 2])):
        with pytest.raises(ValueError, match=cause):
            read()


@pytest.mark.parametrize(
    ("step", "spelling"),
    [("M", form) for form in ("%m/%Y", "%m-%Y", "%YM%m", "%Y m%m", "%Y/%m", "%Y-%b", "%Y %B")]
    + [("Q", form) for form in ("Q%q %Y", "q%q-%Y", "%Y Q%q", "%Y-q%q", "%Yq%q")]
    + [("W", form) for form in ("%G-W%V", "%Gw%V")],
)
def test_months_quarters_and_weeks_as_statistical_offices_spell_them(step, spelling):
    kept = np.delete(np.arange(60), [5, 6])
    periods = pd.period_range("2020-03", periods=60, freq=step)[kept[::-1]]
    text = (periods.to_timestamp() if step == "W" else periods).strftime(spelling)
    assert_array_equal(regular(pd.Series(kept[::-1], text)).iloc[kept], kept)


def test_levels_of_years_and_months_are_dates():
    months = pd.MultiIndex.from_product([[2020, 2021], range(1, 13)], names=["Year", "Month"])
    x = pd.Series(np.arange(24.0), months)
    assert_array_equal(regular(x.drop((2020, 3))[::-1]), x.replace(2, np.nan))


@pytest.mark.parametrize(
    "index", [["10:00:01", "10:00:05"], ["Winter 2019", "Spring 2020"], pd.Index(["I", "II"], name="Quarter")]
)
def test_labels_that_look_like_times_but_cannot_be_read_are_doubted(index):
    with pytest.warns(UserWarning, match="cannot be read as a date"):
        regular(pd.Series(1.0, index))


def test_the_date_that_is_out_of_step_is_the_one_named():
    weeks = pd.date_range("2020-01-03", periods=30, freq="7D") + pd.to_timedelta(
        3 * (np.arange(30) == 9), "D"
    )
    with pytest.raises(ValueError, match="2020-03-09"):
        regular(pd.Series(1.0, weeks))


def test_the_columns_of_several_sequences_are_matched_by_name():
    x = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})
    assert_array_equal(*on_one_calendar([x, x[["b", "a"]]], "x"))


@pytest.mark.parametrize("labels", [["run 24", "a"], ["May", "June"], ["market 12", "b"], [(1, 2), (0, 1)]])
def test_other_labels_are_no_dates(labels):
    x = pd.Series(1.0, pd.Index(labels))
    assert regular(x) is x


@pytest.mark.parametrize("kind", ["h", "B", "W", "MS", "ME", "QE", "periods of M", "years"])
def test_the_rows_put_in_get_their_own_dates(kind):
    x = pd.Series(1.0, INDEXES[kind])
    assert list(regular(x.drop(x.index[[3, 4, 50]])).index) == list(x.index)


def test_the_bundled_series_keep_their_rows_and_market_holidays_are_gaps():
    for series in (data.sunspots(), data.nile(), data.el_nino(), data.co2(), data.us_macro()):
        assert regular(series).equals(series)
    assert_array_equal(regular(data.co2().dropna()), data.co2())
    rates = data.exchange_rates()
    assert regular(rates).index.equals(pd.bdate_range(rates.index[0], rates.index[-1]))
    assert in_order(rates[::-1]).equals(rates)


def test_a_stated_frequency_and_an_index_that_is_no_date_are_left_alone():
    offices = pd.date_range("2021-03-01", periods=N, freq="bh")
    for index in (offices, pd.date_range("2021", periods=N, freq="SMS"), np.arange(N)[::-1]):
        assert len(regular(pd.Series(1.0, index))) == N


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (DAYS[[0, 1, 1, 2]], "2021-03-02.* more than once"),
        (DAYS.insert(2, pd.NaT), "missing date"),
        (DAYS.insert(9, pd.Timestamp("2021-03-09 12:00")), "uneven: 2021-03-09 00:00:00 is followed by"),
        (DAYS[0] + pd.to_timedelta(np.random.default_rng(0).random(N).cumsum(), "D"), "uneven"),
        (
            pd.to_datetime(["2021-01-01 00:00:00.000", "2021-01-01 00:00:00.001", "2201-01-01 00:00:00.000"]),
            "mistyped",
        ),
    ],
)
def test_dates_that_fit_no_grid_get_their_cause(index, cause):
    with pytest.raises(ValueError, match=cause):
        regular(pd.Series(1.0, index))


def test_inputs_and_targets_are_matched_by_date_or_else_by_row():
    x = pd.Series([0.0, 1, 2, 4], DAYS[[0, 1, 2, 4]])
    inputs, targets = aligned(x, 10 * x[:0:-1])
    assert_array_equal(np.c_[inputs, targets].T, [[0, 1, 2, np.nan, 4], [np.nan, 10, 20, np.nan, 40]])
    for pair in (aligned(x[::-1], [4, 2, 1, 0]), aligned(np.array([4, 2, 1, 0]), x[::-1])):
        assert_array_equal(*map(np.ravel, pair))
    for other in (x.shift(freq="1h"), x.tz_localize("UTC"), x.to_period("D")):
        with pytest.raises(ValueError, match="no date in common"):
            aligned(x, other)


@pytest.mark.parametrize(
    "kind", ["h", "D", "B", "ME", "periods of M", "years", "2h through a change of the clocks on 2021-03-27"]
)
def test_sequences_share_one_step(kind):
    x = pd.Series(1.0, INDEXES[kind])
    parts = [x.iloc[rows] for rows in (range(30), [40, 42, 44], [57, 52, 50], [60], [3, 4, 7], [70, 79])]
    assert [len(part) for part in as_sequences("x", [*parts, [1, 2]], 1)] == [30, 5, 8, 1, 5, 10, 2]


def test_sequences_may_keep_different_hours_but_not_different_steps():
    x = pd.Series(1.0, DAYS)
    assert [len(part) for part in as_sequences("x", [x, x.shift(freq="12h")], 1)] == [N, N]
    with pytest.raises(ValueError, match="different steps"):
        as_sequences("x", [x[::2], x[::3].shift(freq="5h")], 1)


def test_masks_survive_in_a_list_and_a_table_of_one_column_is_a_vector():
    row = np.ma.masked_equal([1, -999], -999)
    assert_array_equal(as_array("x", [[row], [row]], missing=True), [[[1, np.nan]]] * 2)
    assert_array_equal(as_array("x", list(row), missing=True), [1, np.nan])
    r = pd.DataFrame({"r": np.random.default_rng(0).normal(size=50)})
    assert as_vector("r", r).shape == (50,)
    assert_allclose(portfolio.yearly(r), portfolio.yearly(r["r"]))


@pytest.mark.parametrize(
    "newest_first", [["March 4, 2024", "March 2, 2024", "March 1, 2024"], ["2024Q4", "2024Q2", "2024Q1"]]
)
def test_one_digit_days_and_quarters_are_dates(newest_first):
    assert_array_equal(regular(pd.Series([4.0, 2.0, 1.0], newest_first)), [1, 2, np.nan, 4])
