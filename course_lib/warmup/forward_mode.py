import numpy as np

from course_lib.models import rnn


def warm() -> None:
    rnn.rtrl(rnn.init(1, 2, 1), np.zeros(3), np.zeros(3))
