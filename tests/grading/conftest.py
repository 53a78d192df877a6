import pytest

from course_lib.grading import batch

_MARKED = {}


@pytest.fixture
def marked_once(monkeypatch):
    """For tests of the record: the same code is really marked, but only once in a session."""
    mark = batch.mark

    def remembered(submission, *options):
        code = submission.assignment, *(text for text in submission.sources() if not text.startswith("# "))
        if code not in _MARKED:
            _MARKED[code] = mark(submission, *options)
        return _MARKED[code]

    monkeypatch.setattr(batch, "mark", remembered)
