"""The model projects run from top to bottom, and their conclusions follow from what they compute."""

import runpy

import numpy as np
import pytest
from scipy.signal import find_peaks
from scipy.stats import norm

from course_lib.numerics.trees import flatten
from course_lib.publish.exports import for_students
from course_lib.syllabus import LESSONS
from tests.support import PROJECTS, reader


@pytest.mark.slow
def test_the_rnn_wins_the_forecasting_contest_and_the_linear_models_tie(monkeypatch):
    monkeypatch.chdir(PROJECTS)
    names, (said, given) = runpy.run_path("forecasting_contest.py"), reader("forecasting_contest")
    years, days = names["wind"].index.year, len(names["wind"]) - names["split"]
    assert (years[0], years[-1]) == said("in m/s, {} to {}.") and days == said("on the same {} days")
    assert years[: names["split"]].nunique() == said("We fit on {} years")
    table, tails = names["table"], names["tails"]
    networks, models = table.filter(like="RNN", axis=0), table.drop("no memory")
    assert repr(names["linear"]).startswith(f"ARMA{given('BIC picks ARMA({}, {}).')}")
    loose = min(names["orders"].values(), key=lambda fit: fit.aic)
    assert repr(loose).startswith(f"ARMA{given('would pick ARMA({}, {}),')}")
    count, states = given("The {} starts with {} states end on different")
    assert len({round(fit.aic, 1) for (n, _), fit in names["states"].items() if n == states}) == count
    assert np.abs(np.roots([1, *loose.model.ma])) == pytest.approx([1, 1], abs=0.01)
    assert -table.gain["no memory"] == said("ARMA by {} nats a day")
    assert (
        abs(table.gain["state space"])
        < given("less than {} standard error") * table["± error"]["state space"]
    )
    least, most, errors = said("by {} to {} nats a day and over {} standard errors")
    wins = networks.gain[networks.gain > errors.value * networks["± error"]]
    assert (len(wins), wins.min(), wins.max()) == (
        said("from {} seeds of"),
        least,
        most,
    ) and networks.gain.min() > 0
    least, most = given("bands holds {} to {}% of the days")
    assert (100 * models["in 95% band"]).between(least, most).all() and (models["Ljung-Box p"] > 0.05).all()
    assert (tails["above the band"] > 2 * tails["below the band"]).all()
    std = names["honest"]["RNN, seed 0"].std[-days:]
    assert std[180:240].mean() < 0.8 * std[:60].mean()


@pytest.mark.slow
def test_the_new_cell_has_the_right_gradient_and_learns_further_back():
    names = runpy.run_path(str(PROJECTS / "new_cell.py"))
    said, given = reader("new_cell")
    assert names["from_derive"] < 1e-12 and names["from_steps"] < 1e-12
    sizes = tuple(flatten(names["fits"][cell, 2, 0]).size for cell in ("LSTM", "plain"))
    assert sizes == (said("units has {} parameters"), said("has {}. Both get"))
    errors = names["errors"]
    learnt = (errors < 0.25).sum(axis=1)
    sure, far, most, seeds = given("a lag of {} from every seed, and one of {} from {} of the {}.")
    assert (
        learnt["LSTM", sure] == seeds
        and (learnt["LSTM"].loc[:sure] == seeds).all()
        and learnt["LSTM", far] == most
    )
    near, beyond = given("learns a lag of {} and not one of {}.")
    assert (
        learnt["plain", near] == seeds and learnt["plain", beyond] == learnt["plain"].loc[beyond:].max() == 0
    )
    partly, nowhere = given("part of the way at {}, and nowhere at {}.")
    assert 0.25 < errors.loc["orthogonal", partly].median() < 0.9 < errors.loc["orthogonal", nowhere].min()
    back, power = given("{} steps back, the plain RNN's gradient is under $10^{{}}$")
    plain, orthogonal, h, s, unbiased = np.array(list(names["reach"].values()))[..., back]
    assert plain.max() < 10.0**power and unbiased.max() < 1e-6 and np.min([orthogonal, h, s]) > 1e-3
    assert names["unbiased"].min() > 0.9 and names["longer"].min() > 1
    bias, gate = said(r"near $\sigma({}) = {}$")
    assert 1 / (1 + np.exp(-bias.value)) == gate
    asked, trained = given("Asked about {} steps, a network trained on {} is")
    assert asked / trained == said("has {} times as long")


@pytest.mark.slow
def test_the_chemical_clock_is_recovered_and_forecast_with_honest_bands():
    names = runpy.run_path(str(PROJECTS / "chemical_clock.py"))
    said, given = reader("chemical_clock")
    misses = np.abs(np.hstack(list(names["misses"].values())))
    entries, close, edge, expected = said(
        "Of these {} entries {} lie close to {}, none further, and we would expect {}"
    )
    assert names["right_terms"] == len(names["records"]) and len(names["xi"].terms) == said(
        "the {} monomials"
    )
    assert (misses.size, (misses > edge.value - 0.1).sum()) == (
        entries,
        close,
    ) and misses.max() == edge.about(abs=0.1)
    assert misses.size * 2 * norm.sf(edge.value) == expected
    assert np.allclose(list(names["noises"].values()), given(r"tell $L = {}$ from $\sigma = {}$"), rtol=0.2)
    scores, trials = names["scores"], names["trials"]
    errors = scores.actual["forecast"]
    best = np.sqrt(names["futures"][1:].var(axis=1).mean())
    assert errors["sde.fit"] < errors["svise"] < 1.1 * best < 0.6 * errors["linear"]
    assert errors["linear"] / errors["svise"] == said("errs {} as much")
    assert scores["in 95% band"].drop("linear", level=1).to_numpy() == said(
        "hold about {} of the truth"
    ).about(abs=0.015)
    assert scores.stated["state", "linear"] / scores.actual["state", "linear"] < said("less than {} as wide")
    assert names["fits"]["linear"][0].check.message
    draws = given("with {} draws each")
    readings, fewest, most = given("with {} readings, which is {} or {} a cycle")
    x = names["states"][:, 0]
    period = np.median(np.diff(names["t"][find_peaks(x, prominence=1)[0]]))
    assert fewest <= readings * period / np.ptp(names["t"]) <= most

    def first_trials(method, holds):
        """The least noise, and the most readings, at which the count of right fits is such."""
        rows = trials.index[holds(trials[method, "right"])]
        return min(sigma for _, sigma in rows if sigma > names["SIGMA"]), max(
            N for N, sigma in rows if sigma == names["SIGMA"]
        )

    assert first_trials("svise", lambda right: right < draws) == said(
        r"starts to fail at $\sigma = {}$, or with {} readings"
    )
    assert first_trials("svise", lambda right: right == 0) == said(
        r"At $\sigma = {}$, or with {} readings, it never"
    )
    assert trials["svise", "silent"].sum() == 0
    right = trials["sde.fit", "right"]
    few, noisy = given(r"finds them from {} readings, and at $\sigma = {}$")
    assert right.xs(few).item() == right.xs(noisy, level=1).item() == draws
    wild, missed = given(r"At $\sigma = {}$, where the noise is several times the signal, {} of its")
    assert draws - right.xs(wild, level=1).item() == missed == (draws - right).sum()
    assert trials["sde.fit", "silent"].sum() == 0


def test_students_are_given_no_model_project(tmp_path):
    for_students(tmp_path, LESSONS)
    given = {path.name for path in tmp_path.rglob("*")}
    secret = {path.name for path in PROJECTS.iterdir() if path.suffix in (".py", ".csv")}
    assert "start.ipynb" in given and secret and not secret & given
