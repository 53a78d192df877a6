"""Forward-backward, against a sum over every path."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from course_lib.models import hmm

STUCK = hmm.Model([0.5, 0.5], np.eye(2))


@given(st.integers(0, 2**32 - 1), st.integers(1, 5), st.integers(1, 3))
def test_it_sums_over_all_paths(seed, T, K):
    rng = np.random.default_rng(seed)
    model = hmm.Model(rng.dirichlet(np.ones(K)), rng.dirichlet(np.ones(K), K))
    evidence = 3 * rng.normal(size=(T, K))
    evidence[rng.random(T) < 0.2] = np.nan
    paths = np.array(list(itertools.product(range(K), repeat=T)))
    prior = model.initial[paths[:, 0]] * model.transition[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    weights = prior[:, None] * np.exp(np.nan_to_num(evidence)[range(T), paths].cumsum(axis=1))
    got = hmm.forward_backward(model, evidence)
    assert got.loglik == pytest.approx(np.log(weights[:, -1].sum()))
    for t in range(T):
        assert_allclose(got.filtered[t], np.bincount(paths[:, t], weights[:, t]) / weights[:, t].sum())
        assert_allclose(got.smoothed[t], np.bincount(paths[:, t], weights[:, -1]) / weights[:, -1].sum())


def test_a_state_too_unlikely_for_a_float_can_come_back():
    got = hmm.forward_backward(STUCK, [[0, -2000], [-np.inf, 0]])
    assert_allclose(got.smoothed, [[0, 1], [0, 1]])
    assert got.loglik == pytest.approx(np.log(0.5) - 2000)


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 100, 400, 2000]), st.sampled_from([0, 1e-200, 1e-100]))
def test_faint_states_and_forbidden_moves_lose_nothing(seed, contrast, rare):
    rng = np.random.default_rng(seed)
    transition = np.where(np.eye(3) + (rng.random((3, 3)) < 0.4), rng.random((3, 3)), rare)
    model = hmm.Model(np.array([1, rare, 0]), transition / transition.sum(axis=1, keepdims=True))
    evidence = contrast * rng.normal(size=(6, 3))
    evidence[:, 1:][rng.random((6, 2)) < 0.2] = -np.inf
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    with np.errstate(divide="ignore"):
        moves = np.log(model.transition)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
        logs = np.log(model.initial)[paths[:, 0]] + moves + evidence[range(6), paths].sum(axis=1)
    got = hmm.forward_backward(model, evidence)
    assert got.loglik == pytest.approx(logsumexp(logs), abs=1e-9)
    assert_allclose(got.smoothed, [np.bincount(states, softmax(logs)) for states in paths.T], 1e-9, 1e-27)


@pytest.mark.parametrize("K", [4, 5, hmm.FEW, hmm.FEW + 1])
def test_many_states_equal_the_recursions_in_logarithms(K):
    rng = np.random.default_rng(K)
    model = hmm.Model(rng.dirichlet(np.ones(K)), rng.dirichlet(np.ones(K), K) * np.tri(K))
    model = model._replace(transition=model.transition / model.transition.sum(axis=1, keepdims=True))
    evidence = rng.normal(size=(30, K)) * rng.choice([1, 500], (30, 1))
    with np.errstate(divide="ignore"):
        moves = np.log(model.transition)
    alpha, lam = [np.log(model.initial) + evidence[0]], [np.zeros(K)]
    for t in range(1, 30):
        alpha.append(logsumexp(alpha[-1][:, None] + moves, axis=0) + evidence[t])
        lam.insert(0, logsumexp(moves + evidence[-t] + lam[0], axis=1))
    got = hmm.forward_backward(model, evidence)
    assert got.loglik == pytest.approx(logsumexp(alpha[-1]), abs=1e-9)
    assert_allclose(got.filtered, softmax(alpha, axis=1), atol=1e-10)
    assert_allclose(got.smoothed, softmax(np.add(alpha, lam), axis=1), atol=1e-10)


def test_a_long_series_does_not_underflow():
    evidence = np.random.default_rng(0).normal(-50, 5, (20_000, 2))
    got = hmm.forward_backward(hmm.Model([0.5, 0.5], np.full((2, 2), 0.5)), evidence)
    assert got.loglik == pytest.approx(logsumexp(evidence, axis=1, b=0.5).sum(), abs=1e-6)
    assert_allclose(got.smoothed, softmax(evidence, axis=1))


@pytest.mark.parametrize(
    ("model", "evidence", "message"),
    [
        (STUCK, [[0, -np.inf], [-np.inf, 0]], "Row 1 .* impossible"),
        (tuple(STUCK), [[0, 0]], "^model must be"),
        (STUCK, [[0, np.nan]], "partly NaN"),
        (STUCK, [[0, np.inf]], "^log_evidence must be finite"),
        (STUCK, [[0, 0, 0]], "^log_evidence must have shape"),
        (STUCK._replace(initial=[1, np.nan]), [[0, 0]], "^initial must be finite"),
        (STUCK._replace(transition=np.eye(3)), [[0, 0]], "^transition must be a matrix"),
        (STUCK, np.zeros((0, 2)), "^log_evidence is empty"),
        (STUCK._replace(initial=[2, -1]), [[0, 0]], "^initial"),
        (STUCK._replace(transition=[[0.9, 0.3], [0.1, 0.7]]), [[0, 0]], "row of transition"),
    ],
)
def test_faults_are_named(model, evidence, message):
    with pytest.raises(ValueError, match=message):
        hmm.forward_backward(model, evidence)
