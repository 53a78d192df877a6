import numpy as np

from course_lib.models import rnn


def warm() -> None:
    rnn.cost_and_gradient(rnn.init(1, 2, 1), np.zeros(3), np.zeros(3))
    rnn.backward(rnn.init(1, 2, 1), np.zeros(3), np.zeros(3))
