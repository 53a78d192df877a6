"""Where the course's files are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
ASSETS = PACKAGE / "publish" / "assets"


def checkout() -> Path | None:
    """The repository, which has the solutions: the one we are in, else the one we are installed from."""
    here = Path.cwd()
    for folder in (here, *here.parents, PACKAGE.parent):
        if (folder / "solutions" / "src").is_dir() and (folder / "course_lib").is_dir():
            return folder
    return None
