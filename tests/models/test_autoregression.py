import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib import data
from course_lib.models import arma
from course_lib.models import autoregression as ar

pytestmark = pytest.mark.filterwarnings("ignore::course_lib.numerics.results.FitWarning")
SUNSPOTS = data.sunspots().to_numpy()
MODEL = ar.Model(1.0, [1.2, -0.5], 2.0)


def test_the_table_holds_the_latest_value_first():
    inputs, targets = ar.lagged([1, 2, 3, 4], 2)
    assert (inputs.tolist(), targets.tolist()) == ([[2, 1], [3, 2]], [3, 4])
    assert ar.lagged([1, 2], 0)[0].shape == (2, 0)
    assert np.isnan(ar.predict(MODEL, [1])).all()


@pytest.mark.parametrize("p", [0, 1, 9])
def test_fit_and_likelihood_equal_those_of_statsmodels(p):
    from statsmodels.tsa.ar_model import AutoReg

    model, theirs = ar.fit(SUNSPOTS, p=p), AutoReg(SUNSPOTS, p).fit()
    np.testing.assert_allclose(np.hstack(model), [*theirs.params, theirs.sigma2])
    assert ar.log_densities(model, SUNSPOTS)[p:].sum() == pytest.approx(theirs.llf)


def test_log_densities_are_the_exact_likelihood_given_the_first_p():
    x, exact = SUNSPOTS[:30] / 20, arma.Model([1.2, -0.5], [], 2.0, mean=1 / 0.3)
    assert ar.log_densities(MODEL, x)[2:].sum() == pytest.approx(
        arma.loglik(exact, x) - arma.loglik(exact, x[:2])
    )


@given(st.integers(0, 6), st.floats(-12, 12), st.integers(1, 300))
def test_units_do_not_matter_and_a_gap_parts_two_sequences(p, power, gap):
    x, unit = SUNSPOTS.copy(), 10**power
    x[gap] = np.nan
    model, other = ar.fit(x[:gap], x[gap + 1 :], p=p), ar.fit(unit * (x + 1e6), p=p)
    np.testing.assert_allclose(other.ar, model.ar, atol=1e-8)
    assert other.sigma2 / unit**2 == pytest.approx(model.sigma2)


def test_held_out_fits_the_past_only_and_scores_every_order_on_the_same_steps():
    scores = ar.log_densities(ar.fit(SUNSPOTS[8:100], p=2), SUNSPOTS)
    expected = ar.held_out(SUNSPOTS, 2, 100, max_p=10)
    assert expected == pytest.approx((scores[10:100].mean(), scores[100:].mean()))
    assert (
        ar.held_out(np.append(SUNSPOTS[:100], SUNSPOTS[:9]), 2, 100, max_p=10).training == expected.training
    )
    training = [ar.held_out(data.co2(), p, 1000, max_p=8).training for p in range(9)]  # it has gaps
    assert (np.diff(training) > 0).all()


def test_a_continued_path_obeys_its_model():
    path = ar.continued(MODEL, [0, 0], 20_000, seed=1)
    np.testing.assert_allclose(np.hstack(ar.fit(path, p=2)), np.hstack(MODEL), atol=0.06)
    assert ar.continued(MODEL._replace(sigma2=1e-30), [9, 2, 4], 2) == pytest.approx([4.8, 4.76])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ar.fit([0.1] * 12, p=1), "constant"),
        (lambda: ar.fit(np.arange(20), p=1), "predicted exactly"),
        (lambda: ar.fit([1, 4, 2], p=2), "too few observations"),
        (lambda: ar.fit(1e-170 * SUNSPOTS, p=2), "Rescale"),
        (lambda: ar.fit(1e170 * SUNSPOTS, p=2), "Rescale"),
        (lambda: ar.fit(SUNSPOTS, p=-1), "p must be"),
        (lambda: ar.fit(SUNSPOTS, p=10**6), "at most 500"),
        (lambda: ar.held_out(SUNSPOTS, 2, 400), "split"),
        (lambda: ar.held_out(SUNSPOTS, 5, 100, max_p=3), "max_p"),
        (lambda: ar.continued(MODEL, [1, np.nan], 5), "must end with 2 observed"),
        (lambda: ar.continued(ar.Model(0, [9.0], 1), [1], 500), "explosive"),
        (lambda: ar.predict(ar.Model(0, [0.5], -1), [1, 2]), "sigma2"),
    ],
)
def test_bad_input_gets_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
