from course_lib.models import hmm


def warm() -> None:
    hmm.forward_backward(hmm.Model([1.0], [[1.0]]), [[0.0]])
