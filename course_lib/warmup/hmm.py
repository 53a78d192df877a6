from course_lib.models import hmm


def warm() -> None:
    stuck = hmm.Model([0.5, 0.5], [[1.0, 0.0], [0.0, 1.0]])
    hmm.forward_backward(stuck, [[0.0, -1000.0], [0.0, 0.0]])  # so faint that it needs logarithms too
