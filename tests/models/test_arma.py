"""ARMA against a dense Gaussian, the Kalman filter, R's results and statsmodels."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_lyapunov, toeplitz

from course_lib import data
from course_lib.models import arma, kalman
from course_lib.models.arma import Model
from tests.support import reference_cases

pytestmark = pytest.mark.filterwarnings("ignore::course_lib.numerics.results.FitWarning")
nan = np.nan
seeds = st.integers(0, 2**31)
ARMA21 = Model([0.5, -0.3], [0.4], 2.0, 10.0)


def polynomial(rng, order, largest):
    """Random roots of size up to `largest`; the coefficients after the leading 1."""
    pairs = rng.uniform(0, largest, order // 2) * np.exp(1j * rng.uniform(0, np.pi, order // 2))
    single = rng.uniform(-largest, largest, order % 2)
    return np.atleast_1d(np.poly([*pairs, *pairs.conj(), *single])).real[1:]


def random_case(seed, T=25, largest_ma=1.4):
    rng = np.random.default_rng(seed)
    p, q = rng.integers(0, 5, 2)
    model = Model(-polynomial(rng, p, 0.9), polynomial(rng, q, largest_ma), rng.uniform(0.1, 5), rng.normal())
    x = arma.simulate(model, T, seed)
    x[rng.random(T) < rng.choice([0, 0.05, 0.4])] = nan
    return model, x


def covariance(model, T):
    """From the response to one shock, with none of the library's recursions."""
    p, echo = len(model.ar), np.zeros(T + 600)
    echo[: len(model.ma) + 1] = [1, *model.ma]
    for t in range(1, len(echo)):
        echo[t] += sum(model.ar[i] * echo[t - 1 - i] for i in range(min(p, t)))
    return model.sigma2 * toeplitz([echo[k:] @ echo[: len(echo) - k] for k in range(T)])


def dense_loglik(model, x):
    seen = ~np.isnan(x)
    matrix, z = covariance(model, len(x))[np.ix_(seen, seen)], x[seen] - model.mean
    return -(np.linalg.slogdet(2 * np.pi * matrix)[1] + z @ np.linalg.solve(matrix, z)) / 2


def statsmodels_fit(x, p, q, **options):
    from statsmodels.tsa.arima.model import ARIMA

    with warnings.catch_warnings(action="ignore"):
        return ARIMA(np.asarray(x), order=(p, 0, q)).fit(**options)


@pytest.mark.parametrize("case", reference_cases("arma"))
def test_likelihood_forecast_and_fit_match_the_reference_answers(case):
    x = np.array(case["x"], dtype=float)
    model = Model(case["ar"], case["ma"], case["sigma2"], case["mean"])
    assert arma.loglik(model, x) == pytest.approx(case["loglik"], abs=1e-6)
    mean, std = arma.forecast(model, x, 10)
    assert (abs(mean - case["forecast_mean"]) < 1e-6 * std).all()
    np.testing.assert_allclose(std, case["forecast_se"], rtol=1e-6)
    fit = arma.fit(x, p=case["p"], q=case["q"])
    assert fit.converged
    assert fit.loglik > case["best_loglik"] - 1e-4
    assert arma.loglik(fit.model, x) == pytest.approx(fit.loglik, abs=1e-6)


@given(seeds)
def test_likelihood_and_forecast_equal_dense_conditioning(seed):
    model, x = random_case(seed)
    assert arma.loglik(model, x) == pytest.approx(dense_loglik(model, x), abs=1e-6)
    seen, matrix = np.flatnonzero(~np.isnan(x)), covariance(model, len(x) + 4)
    weights = np.linalg.solve(matrix[np.ix_(seen, seen)], matrix[seen, -4:])
    mean, std = arma.forecast(model, x, 4)
    np.testing.assert_allclose(mean, model.mean + (x[seen] - model.mean) @ weights, atol=1e-6)
    np.testing.assert_allclose(std**2, np.diag(matrix[-4:, -4:] - matrix[-4:, seen] @ weights), rtol=1e-6)


@given(seeds)
def test_the_recursion_equals_the_kalman_filter(seed):
    model, x = random_case(seed, T=600)  # long enough for P to settle between gaps
    r = max(len(model.ar), len(model.ma) + 1)
    A, shock = np.eye(r, k=1), np.zeros(r)
    A[: len(model.ar), 0], shock[: len(model.ma) + 1] = model.ar, [1, *model.ma]
    Q = model.sigma2 * np.outer(shock, shock)
    general = kalman.Model(A, np.eye(1, r), Q, 0.0, np.zeros(r), solve_discrete_lyapunov(A, Q))
    assert arma.loglik(model, x) == pytest.approx(kalman.filter(general, x - model.mean).loglik, abs=1e-6)


@given(seeds)
def test_independent_sequences_add_and_time_can_run_backwards(seed):
    model, x = random_case(seed, T=80)
    apart = arma.loglik(model, x[:50]) + arma.loglik(model, x[50:51]) + arma.loglik(model, x[51:])
    assert arma.loglik(model, x[:50], x[50:51], x[51:]) == pytest.approx(apart)
    assert arma.loglik(model, x[::-1]) == pytest.approx(arma.loglik(model, x))


@given(seeds)
def test_autocorrelation_and_spectrum_describe_the_same_covariance(seed):
    model, _ = random_case(seed)
    expected = covariance(model, 8)[0]
    np.testing.assert_allclose(arma.autocorrelation(model, 7), expected / expected[0], atol=1e-8)
    transform = np.fft.ifft(arma.spectrum(model, np.arange(1024) / 1024)).real[:8]
    np.testing.assert_allclose(transform, expected, atol=1e-8 * expected[0])


def test_a_simulation_is_stationary_from_its_first_value():
    model = Model([1.2, -0.5], [0.6, 0.3, -0.4], 2.0, 5.0)
    paths, expected = np.array([arma.simulate(model, 4, seed) for seed in range(3000)]), covariance(model, 4)
    np.testing.assert_allclose(np.cov(paths.T), expected, atol=0.1 * expected[0, 0])
    np.testing.assert_allclose(paths.mean(axis=0), 5, atol=0.35)
    errors = arma.residuals(model, arma.simulate(model, 20_000))
    assert errors.std() == pytest.approx(1, abs=0.02)
    assert abs(arma.sample_autocorrelation(errors, 10)[1:]).max() < 0.03


def test_sample_autocorrelation_and_roots():
    np.testing.assert_allclose(arma.sample_autocorrelation([1, 2, 3, 6], 3), [1, 2 / 14, -3 / 14, -6 / 14])
    ar, ma = arma.roots(Model([0.7, -0.1], [2.0], 1.0))
    np.testing.assert_allclose([*sorted(ar.real), *ma], [0.2, 0.5, -2])


def test_the_mean_is_no_intercept_and_ma_has_a_plus_sign():
    assert arma.loglik(Model([0.5], [0.4], 2, 10), [11, 9, 12, 10]) == pytest.approx(-9.91447592, abs=1e-8)


def test_stationarity_is_judged_by_the_roots():
    x = [1, 2, 1.5]
    assert arma.loglik(Model([0.999999], [], 1), x) == pytest.approx(-9.94299854, abs=1e-8)
    assert arma.loglik(Model([1.2, -0.5], [], 1), x) == pytest.approx(-4.31032330, abs=1e-8)
    for ar in ([0.7, 0.4], [1], [0.7, 0.3], [0.1] * 10, [0, -1], [2, -1]):
        with pytest.raises(ValueError, match="not stationary"):
            arma.loglik(Model(ar, [], 1), x)


def test_gaps_are_neither_closed_nor_counted():
    assert arma.loglik(Model([0.8], [], 1), [1, nan, nan, 2]) == pytest.approx(-3.42766553, abs=1e-8)
    assert arma.loglik(ARMA21, [nan, nan]) == 0
    fit = arma.fit([1, 2, nan, 3, 6], p=0, q=0)
    assert (fit.model.mean, fit.model.sigma2, fit.loglik, fit.n) == pytest.approx((3, 3.5, -8.18128007, 4))
    assert fit.aic == pytest.approx(4 - 2 * fit.loglik)
    assert fit.std_errors[2:] == pytest.approx((3.5 * np.sqrt(2 / 4), np.sqrt(3.5 / 4)), rel=1e-3)


def test_a_trend_is_fitted_and_a_larger_model_scores_no_worse():
    x = [1, 2, 4, 5, 8, 9, 13, 15, 20, 24]
    fit = arma.fit(x, p=1, q=0)
    assert fit.model.ar == pytest.approx([0.9609], abs=1e-4)
    assert (fit.model.mean, fit.model.sigma2) == pytest.approx((12.09, 8.48), abs=0.005)
    assert fit.loglik == pytest.approx(-26.16364, abs=1e-5)
    assert arma.fit(x, p=1, q=1).loglik >= -24.82
    table = np.array([[arma.fit(data.nile(), p=p, q=q).loglik for q in range(4)] for p in range(4)])
    assert min(np.diff(table, axis=0).min(), np.diff(table, axis=1).min()) > -1e-8


@pytest.mark.parametrize(
    ("x", "p", "q", "cause"),
    [
        ([3] * 12, 1, 1, "constant"),
        ([0.1, nan] * 12, 0, 0, "constant"),
        ([1, 4, 2], 2, 2, "too few observations"),
        ([nan] * 9, 0, 0, "too few observations"),
        (np.arange(50), 2, 0, "predicted almost exactly"),
        (np.sin(np.arange(50)), 2, 1, "predicted almost exactly"),
        ([1, 2, np.inf, 3], 0, 0, "x must be finite"),
        (np.ones((9, 2)), 1, 0, "x must have shape"),
        ([], 0, 0, "x is empty"),
        ([1, 4, 2, 5], -1, 0, "p must be a whole number"),
        ([1, 4, 2, 5], 0, 0.5, "q must be a whole number"),
        (np.arange(200) % 7, 100, 0, "at most 30"),
        ([1e200, 3e200, 2e200], 0, 0, "Rescale"),
    ],
)
def test_degenerate_data_get_their_cause(x, p, q, cause):
    with pytest.raises(ValueError, match=cause):
        arma.fit(x, p=p, q=q)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Model([0.5], [], 0), "sigma2 must be positive"),
        (Model([[0.5, 0.1]], [], 1), "ar must have shape"),
        (Model([], [nan], 1), "ma must be finite"),
        (Model([], [], 1, [1, 2]), "mean must be one number"),
        (Model(np.zeros(5000), [], 1), "at most 400"),
        (([0.5], [], 1), "arma.Model"),
    ],
)
def test_a_malformed_model_is_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        arma.loglik(model, [1, 2])


def test_pandas_and_integers_are_accepted_and_left_unchanged():
    x = data.nile().astype("Int64")
    x.iloc[5] = pd.NA
    before, plain = x.copy(), x.to_numpy(float, na_value=nan)
    assert arma.fit(x, p=1, q=1).loglik == arma.fit(plain, p=1, q=1).loglik
    assert x.equals(before)
    np.testing.assert_array_equal(plain, before.to_numpy(float, na_value=nan))


@given(seeds, st.floats(-12, 12), st.sampled_from([-1, 1]))
def test_a_fit_is_the_same_in_any_units_and_beats_the_truth(seed, power, sign):
    rng, unit = np.random.default_rng(seed), sign * 10**power
    truth = Model(-polynomial(rng, 2, 0.95), [rng.choice([-1, 1, rng.uniform(-1, 1)])], 1.0)
    x = np.where(rng.random(120) < 0.1, nan, arma.simulate(truth, 120, seed))
    fit, other = arma.fit(x, p=2, q=1), arma.fit(unit * (x + 100), p=2, q=1)
    assert fit.loglik >= arma.loglik(truth, x)
    assert other.loglik + fit.n * np.log(abs(unit)) == pytest.approx(fit.loglik, abs=1e-4)
    np.testing.assert_allclose(other.model.ar, fit.model.ar, atol=5e-3)
    assert abs(fit.model.ma[0]) <= 1


def test_an_overfitted_model_is_the_same_in_any_units():
    x = arma.simulate(Model([0.4], [], 1.0), 150)  # the spare roots make many nearly equal summits
    fit = arma.fit(x, p=4, q=3)
    for unit, zero in ((-1, 0), (3e-9, 50), (-7e11, -273.15)):
        other = arma.fit(unit * (x + zero), p=4, q=3)
        np.testing.assert_array_equal(np.hstack(other.model[:2]), np.hstack(fit.model[:2]))
        assert other.model.mean / unit - zero == pytest.approx(fit.model.mean)
        assert other.loglik + fit.n * np.log(abs(unit)) == pytest.approx(fit.loglik, abs=1e-7)


def test_a_climb_reaches_the_top_where_roots_near_one_make_the_likelihood_rough():
    x, rng = np.log(data.us_macro().real_gdp), np.random.default_rng(0)
    fits = [arma.fit(x + 1e-7 * rng.normal(size=len(x)), p=4, q=3) for _ in range(4)]
    assert np.ptp([fit.loglik for fit in fits]) < 0.005


@pytest.mark.parametrize("seed", range(8))
def test_no_peak_beside_a_notch_beats_the_fit(seed):
    x = np.random.default_rng(seed).normal(size=120)  # so all four roots are spare
    heights = []
    for angle in np.linspace(0.1, 3.04, 250):
        for size, offset in ((0.9, 0), (0.98, 0.04), (0.98, -0.04)):
            ar = [2 * size * np.cos(angle + offset), -size * size]
            heights.append(arma.loglik(Model(ar, [-2 * np.cos(angle), 1], 0.9 * x.var(), x.mean()), x))
    assert arma.fit(x, p=2, q=2).loglik >= max(heights)


def test_a_fit_checks_its_own_residuals():
    x = np.where(np.arange(300) % 9, arma.simulate(ARMA21, 300), nan)
    for sign in (1, -1):
        fit = arma.fit(sign * x, p=2, q=1)
        np.testing.assert_allclose(fit.check.errors[:, 0], arma.residuals(fit.model, sign * x), atol=1e-9)
        assert fit.message.startswith("Converged") and "±" in repr(fit)
    assert "correlated" in arma.fit(x, p=0, q=0).message


def test_a_fit_to_many_short_sequences_finds_the_truth():
    sequences = [arma.simulate(ARMA21, 6, seed) for seed in range(400)]
    fit = arma.fit(*sequences, p=2, q=1)
    assert fit.loglik == pytest.approx(arma.loglik(fit.model, *sequences))
    assert (abs(np.hstack(fit.model) - np.hstack(ARMA21)) < 3 * np.hstack(fit.std_errors)).all()


def test_sequences_that_are_too_short_or_still_in_a_list_are_named():
    with pytest.raises(ValueError, match="too short"):
        arma.fit(*np.random.default_rng(0).normal(size=(50, 2)), p=1, q=1)
    with pytest.raises(ValueError, match=r"unpack it: \*x"):
        arma.fit([[1, 4, 2], [3, 1, 5, 2]], p=1, q=0)


def test_a_fit_leaves_the_saddle_when_every_other_value_is_missing():
    x = arma.simulate(Model([0.9], [], 1.0), 400)
    x[::2] = nan
    assert abs(arma.fit(x, p=1, q=0).model.ar[0]) == pytest.approx(0.9, abs=0.07)


def test_standard_errors_equal_those_of_statsmodels():
    x = np.sqrt(data.sunspots())
    ar, ma, sigma2, mean = arma.fit(x, p=2, q=1).std_errors
    np.testing.assert_allclose(
        [mean, *ar, *ma, sigma2], statsmodels_fit(x, 2, 1, cov_type="approx").bse, 2e-3
    )


@pytest.mark.slow
def test_no_fit_is_below_that_of_statsmodels():
    macro = data.us_macro()
    real = [data.nile().diff(), data.co2()[:300], data.el_nino()[:200], *(macro[name] for name in macro)]
    rng = np.random.default_rng(0)
    for x in [*real, *real, *(random_case(seed, 150, largest_ma=1.0)[1] for seed in range(40))]:
        p, q = rng.integers(0, 4, 2)
        assert arma.fit(x, p=p, q=q).loglik > statsmodels_fit(x, p, q, cov_type="none").llf - 0.01


@pytest.mark.slow
def test_a_million_steps_take_linear_memory():
    x, peaks = arma.simulate(ARMA21, 1_000_000), []
    x[::1000] = nan
    for T in (100_000, 1_000_000):
        tracemalloc.start()
        fit = arma.fit(x[:T], p=2, q=1)
        assert arma.loglik(fit.model, x[:T]) == pytest.approx(fit.loglik, abs=1e-5)
        peaks.append(tracemalloc.get_traced_memory()[1] / T)
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0] < 200
    assert (abs(np.hstack(fit.model) - np.hstack(ARMA21)) < 4 * np.hstack(fit.std_errors)).all()


def test_bic_counts_the_observed_values_and_mostly_finds_the_order_of_a_short_series():
    winners = []
    for seed in range(20):
        x = np.r_[arma.simulate(arma.Model([0.7], [], 1), 60, seed), np.nan]
        best = min((arma.fit(x, p=p, q=q) for p, q in np.ndindex(4, 3)), key=lambda fit: fit.bic)
        winners.append(order := (len(best.model.ar), len(best.model.ma)))
        assert best.bic == pytest.approx((sum(order) + 2) * np.log(60) - 2 * arma.loglik(best.model, x))
    assert winners.count((1, 0)) >= 13
