"""Answers that students might give, one module a lesson: right ones unlike the solution, and wrong ones."""

from collections import defaultdict

RIGHT = defaultdict(list)
WRONG = defaultdict(list)


def right(name):
    def register(answer):
        RIGHT[name].append(answer)
        return answer

    return register


def wrong(name, misconception):
    def register(answer):
        WRONG[name].append((answer, misconception))
        return answer

    return register
