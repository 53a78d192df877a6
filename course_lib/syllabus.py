"""The fifteen lessons. A lesson's modules in `checks`, `explore` and `plots` are named by its topic."""

from typing import NamedTuple


class Lesson(NamedTuple):
    number: str
    topic: str
    title: str
    question: str

    @property
    def name(self) -> str:
        """The stem of its notebooks, such as 03_bptt."""
        return f"{self.number}_{self.topic}"


PARTS = {
    "Part I. Gradients through time": (
        Lesson("01", "sequences", "Sequences", "How do you give a probability to a whole history?"),
        Lesson("02", "flow_graphs", "Flow graphs", "Why do a million derivatives cost little more than one?"),
        Lesson(
            "03", "bptt", "Back-propagation through time", "How does an error find its cause in the past?"
        ),
        Lesson("04", "forward_mode", "Forward mode and vanishing gradients", "How far back can a net learn?"),
        Lesson("05", "costs", "Any cost", "Can one backward pass train forecasts and decisions alike?"),
    ),
    "Part II. Hidden random state": (
        Lesson("06", "arma", "ARMA", "What is the likelihood of a series driven by unseen shocks?"),
        Lesson("07", "kalman", "The Kalman filter and smoother", "Where is it now, and where was it then?"),
        Lesson("08", "em", "EM", "How do you learn a model of something that you never see?"),
    ),
    "Part III. Continuous time": (
        Lesson("09", "neural_odes", "Neural ODEs", "Can a network learn a law of motion from one path?"),
        Lesson("10", "latent_odes", "Latent ODEs", "What if the moving state is hidden?"),
        Lesson("11", "brownian_motion", "Brownian motion and SDEs", "What is an integral of pure noise?"),
        Lesson(
            "12", "linear_sdes", "Linear SDEs are Gaussian processes", "When is a kernel a Kalman filter?"
        ),
        Lesson(
            "13", "variational_gp", "The Gaussian-process approximation", "Which linear SDE comes closest?"
        ),
        Lesson("14", "unknown_equations", "Unknown equations", "Can noisy data give up their equations?"),
        Lesson("15", "amortised_sdes", "Amortised inference", "Can we train an SDE without solving it?"),
    ),
}
PRIMER = "00_primer"  # a page to read before the lessons, with no exercises
LESSONS = tuple(lesson for part in PARTS.values() for lesson in part)


def find_lessons(selection: str | None) -> list[Lesson]:
    """The lessons of a selection such as "01-05,07"; or all, if there is none."""
    chosen: set[Lesson] = set()
    for item in ("01-15" if selection is None else selection).split(","):
        first, _, last = item.partition("-")
        start, end = (LESSONS.index(find_lesson(key)) for key in (first, last or first))
        if start > end:
            raise ValueError(f"The range {item} runs backwards. Write it as {last}-{first}.")
        chosen.update(LESSONS[start : end + 1])
    return sorted(chosen)


def find_lesson(key: str) -> Lesson:
    """A lesson by number (7, 07), topic (kalman) or file name (07_kalman.ipynb)."""
    wanted = key.strip().lower().replace("\\", "/").rsplit("/", 1)[-1].removesuffix(".ipynb").zfill(2)
    for lesson in LESSONS:
        if wanted in (lesson.number, lesson.topic, lesson.name):
            return lesson
    raise ValueError(f"There is no lesson {key!r}. The lessons are {', '.join(x.name for x in LESSONS)}.")
