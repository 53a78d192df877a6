import numpy as np
import pytest

from course_lib.numerics import networks, tape
from tests.support import assert_trees_close, complex_step


def test_the_tape_differentiates_a_network():
    rng = np.random.default_rng(0)
    layers, x = networks.init((3, 4, 5, 2), rng), rng.normal(size=(6, 3))

    def cost(layers):
        return (networks.apply(layers, x) ** 2).sum()

    assert_trees_close(tape.value_and_gradient(cost, layers)[1], complex_step(cost, layers))


def test_a_last_scale_of_zero_gives_a_silent_network():
    layers = networks.init((3, 4, 2), np.random.default_rng(0), last_scale=0)
    assert networks.apply(layers, np.ones(3)).tolist() == [0, 0]


@pytest.mark.parametrize("sizes", [(3,), (3, 0)])
def test_bad_sizes_are_named(sizes):
    with pytest.raises(ValueError, match="sizes"):
        networks.init(sizes, np.random.default_rng(0))
