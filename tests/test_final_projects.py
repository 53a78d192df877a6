"""The model projects run from top to bottom, and their conclusions follow from what they compute."""

import runpy

import numpy as np
import pytest

from course_lib.numerics.trees import flatten
from course_lib.publish.exports import for_students
from course_lib.syllabus import LESSONS
from tests.support import ROOT

PROJECTS = ROOT / "solutions" / "projects"


@pytest.mark.slow
def test_the_rnn_wins_the_forecasting_contest_and_the_linear_models_tie(monkeypatch):
    monkeypatch.chdir(PROJECTS)
    names = runpy.run_path("forecasting_contest.py")
    table, tails = names["table"], names["tails"]
    networks, models = table.filter(like="RNN", axis=0), table.drop("no memory")
    assert repr(names["linear"]).startswith("ARMA(3, 2)")
    assert np.abs(np.roots([1, *names["linear"].model.ma])) == pytest.approx([1, 1], abs=0.01)
    assert table.gain["no memory"] == pytest.approx(-0.08, abs=0.005)
    assert abs(table.gain["state space"]) < table["± error"]["state space"]
    wins = networks.gain > 2 * networks["± error"]
    assert (
        wins.sum() == 4 and networks.gain[wins].round(2).between(0.05, 0.06).all() and networks.gain.min() > 0
    )
    assert models["in 95% band"].between(0.95, 0.98).all() and (models["Ljung-Box p"] > 0.05).all()
    assert (tails["above the band"] > 2 * tails["below the band"]).all()
    std = names["honest"]["RNN, seed 0"].std[-365:]
    assert std[180:240].mean() < 0.8 * std[:60].mean()


@pytest.mark.slow
def test_the_new_cell_has_the_right_gradient_and_learns_further_back():
    names = runpy.run_path(str(PROJECTS / "new_cell.py"))
    assert names["from_derive"] < 1e-12 and names["from_steps"] < 1e-12
    assert [flatten(names["fits"][cell, 2, 0]).size for cell in ("LSTM", "plain")] == [223, 222]
    errors = names["errors"]
    learnt = (errors < 0.25).sum(axis=1)
    assert learnt["LSTM"].tolist() == [5, 5, 5, 4] and learnt["plain"].tolist() == [5, 0, 0, 0]
    assert 0.25 < errors.loc["orthogonal", 10].median() < 0.9 < errors.loc["orthogonal", 30].min()
    plain, orthogonal, h, s, unbiased = np.array(list(names["reach"].values()))[..., 60]
    assert plain.max() < 1e-12 and unbiased.max() < 1e-6 and np.min([orthogonal, h, s]) > 1e-3
    assert names["unbiased"].min() > 0.9 and names["longer"].min() > 1


@pytest.mark.slow
def test_the_chemical_clock_is_recovered_and_forecast_with_honest_bands():
    names = runpy.run_path(str(PROJECTS / "chemical_clock.py"))
    misses = np.abs(np.hstack(list(names["misses"].values())))
    assert (
        names["right_terms"] == 5 and misses.size == 40 and (misses > 1.9).sum() == 3 and misses.max() < 2.1
    )
    assert np.allclose(list(names["noises"].values()), [0.06, 0.05], rtol=0.2)
    scores, trials = names["scores"], names["trials"]
    errors = scores.actual["forecast"]
    best = np.sqrt(names["futures"][1:].var(axis=1).mean())
    assert errors["sde.fit"] < errors["svise"] < 1.1 * best < 0.6 * errors["linear"]
    assert scores["in 95% band"].drop("linear", level=1).round(2).between(0.93, 0.95).all()
    assert scores.stated["state", "linear"] < scores.actual["state", "linear"] / 2
    assert names["fits"]["linear"][0].check.message
    assert trials["sde.fit", "right"].tolist() == [3, 3, 3, 1, 3, 3, 3]
    assert trials["svise", "right"].tolist() == [3, 2, 0, 0, 3, 2, 0]
    assert trials["sde.fit", "silent"].sum() == 0 and trials["svise", "silent"].sum() == 1


def test_students_are_given_no_model_project(tmp_path):
    for_students(tmp_path, LESSONS)
    given = {path.name for path in tmp_path.rglob("*")}
    secret = {path.name for path in PROJECTS.iterdir() if path.suffix in (".py", ".csv")}
    assert "start.ipynb" in given and secret and not secret & given
