"""Write files into someone's folder, replacing only what we wrote there and nobody has changed since."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

LEDGER = ".course-files.json"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _ledger(folder: Path) -> dict[str, str]:
    path = folder / LEDGER
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (TypeError, ValueError):
        raise ValueError(
            f"{path} is damaged, so we cannot tell our files from yours. Use a new folder."
        ) from None


def require_ours(folder: Path, names: Iterable[str]) -> None:
    """Refuse if any of these files is already there, and is not one that we made."""
    ours = _ledger(folder)
    if foreign := [name for name in names if name not in ours and os.path.lexists(folder / name)]:
        others = f" and {len(foreign) - 1} more files" * (len(foreign) > 1)
        raise ValueError(
            f"{folder} already holds {foreign[0]}{others}, which this command did not make. "
            "Nothing was written. Choose another folder."
        )


def recorded(folder: Path) -> Callable[[str, bytes], bool]:
    """A test of whether this content is what we last wrote in the folder under this name."""
    ledger = _ledger(folder)
    return lambda name, content: ledger.get(name) == _digest(content)


def remove_stale_library(folder: Path, files: Mapping[str, bytes]) -> None:
    """Remove our unchanged modules that the library no longer has: an old package would hide a new module."""
    unchanged = recorded(folder)
    for path in list(folder.glob("course_lib/**/*.py")) if "course_lib/__init__.py" in files else ():
        name = path.relative_to(folder).as_posix()
        if name not in files and unchanged(name, path.read_bytes()):
            path.unlink()


def write_files(folder: Path, files: Mapping[str, bytes], *, only_missing: bool = False) -> list[str]:
    """Write the files, and return the names of those that were kept because someone has changed them."""
    if not only_missing:
        require_ours(folder, files)
    ledger, kept = _ledger(folder), []
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, content in files.items():
            path = folder / name
            if os.path.lexists(path):
                if only_missing or (present := path.read_bytes()) == content:
                    continue
                if _digest(present) != ledger[name]:
                    kept.append(name)
                    continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            ledger[name] = _digest(content)
    finally:
        (folder / LEDGER).write_text(json.dumps(ledger, indent=0, sort_keys=True), encoding="utf-8")
    return kept
