"""The numbers in lab 1's prose."""

import numpy as np
import pytest
from scipy.stats import norm

from course_lib.assignments import find_assignment
from tests.support import reader, worked_through

said, given = reader("lab1")


@pytest.fixture(scope="module")
def lab():
    return worked_through(find_assignment("lab1"))


def test_a_networks_own_intervals_hold_on_the_training_years_alone(lab):
    years = lab.dates[[lab.n_train, lab.n_known]].year
    assert tuple(years) == said("since {}, and test it from {} on")
    assert years[0] - lab.dates[0].year == said("on the first {} years")
    promise, width = said(r"own {} interval is $m \pm {}\,s$")
    assert norm.ppf((1 + promise.value) / 2) == width
    assert lab.truth.mean() > lab.y[: lab.n_train].mean() + 0.3
    for m, s in lab.networks.values():
        inside = abs(lab.y - m) <= width.value * s
        assert inside[: lab.n_train].mean() == promise.about(abs=0.015)
        assert (
            inside[lab.n_known :].mean()
            == said("they hold about {}.").about(abs=0.02)
            == given("held from about {} to")
        )


def test_calibration_brings_every_forecaster_near_its_promise(lab):
    for name, forecast in (lab.rivals | lab.networks).items():
        held = np.mean(lab.outside(*lab.calibrated(*forecast)) == 0)
        stated = said("to about {}, close to") if name in lab.networks else said("The promise was {}.")
        assert held == stated.about(abs=0.02)
        assert 10 * held == said("about {} months in ten")


def test_the_networks_beat_the_calendar_and_not_the_regression(lab):
    def measured(m, s):
        lower, upper = lab.calibrated(m, s)
        error = np.sqrt(np.mean((lab.truth - m[lab.n_known :]) ** 2))
        return np.array([error, np.mean(upper - lower), lab.interval_scores(lower, upper).mean()])

    usual, regression = (measured(*forecast) for forecast in lab.rivals.values())
    ours, calendar = (error.about(abs=0.03) for error in said("to about {} °C, against {} °C"))
    assert (usual[0], regression[0]) == (calendar, ours)
    for forecast in lab.networks.values():
        network = measured(*forecast)
        assert network[0] == ours
        assert (regression < network).all() and (network < usual).all()


def test_the_forecast_meets_its_ceiling_in_the_great_el_nino(lab):
    year, ceiling, peak = said("So in {} the forecast stops near {} °C, while the sea goes on past {}.")
    then = lab.dates.year == year.value
    assert lab.y[: lab.n_train].max() < said("was even {} °C too warm") and lab.y[then].max() > peak
    assert lab.m[then].max() == ceiling.about(abs=0.2)
    run = np.convolve(lab.missed, np.ones(6), "valid") == 6
    assert set(lab.dates[lab.n_known :][:-5][run].year) == {given("the El Niño of {},")}


def test_the_interval_keeps_its_promise_on_independent_lopsided_errors(lab):
    errors = np.random.default_rng(0).exponential(size=(4000, 22))
    lower, upper = np.array([lab.honest_interval(row, 21, 3, 0.1) for row in errors])[..., 0].T
    assert [np.mean(errors[:, -1] < lower), np.mean(errors[:, -1] > upper)] == pytest.approx(
        [0.1] * 2, abs=0.015
    )


def test_the_factor_of_the_written_question(lab):
    u, w, h = -0.4, 3.0, np.array([0.2])
    weights = np.array([1.0]), np.zeros((1, 1)), np.zeros((1, 1)), np.array([u]), np.array([[w]])
    r = np.tanh(1) - h
    z = 1 / (1 + np.exp(-u - w * r**2))
    slope = lab.surprise_cell(weights, h + 1e-20j, np.zeros(1)).imag / 1e-20
    assert slope == pytest.approx(1 - z - 2 * w * r**2 * z * (1 - z))
