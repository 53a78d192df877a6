"""Forward-backward, against a sum over every path."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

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


@pytest.mark.parametrize(
    ("model", "evidence", "message"),
    [
        (STUCK, [[0, -np.inf], [-np.inf, 0]], "Row 1 .* impossible"),
        (STUCK, [[0, np.nan]], "partly NaN"),
        (STUCK, [[0, np.inf]], "^log_evidence must be finite"),
        (STUCK, [[0, 0, 0]], "^log_evidence must have shape"),
        (STUCK._replace(initial=[2, -1]), [[0, 0]], "^initial"),
        (STUCK._replace(transition=[[0.9, 0.3], [0.1, 0.7]]), [[0, 0]], "row of transition"),
    ],
)
def test_faults_are_named(model, evidence, message):
    with pytest.raises(ValueError, match=message):
        hmm.forward_backward(model, evidence)
