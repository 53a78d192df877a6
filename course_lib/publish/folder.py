"""Write files into someone's folder, replacing only what we wrote there and nobody has changed since."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

Files = dict[str, bytes]  # under relative paths
LEDGER = ".course-files.json"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, ledger = path, path / LEDGER
        try:
            self._digests = dict(json.loads(ledger.read_bytes())) if ledger.exists() else {}
        except (TypeError, ValueError):
            raise ValueError(f"{ledger} is damaged, so we cannot tell our files. Use a new folder.") from None

    def wrote(self, name: str, content: bytes) -> bool:
        """Whether this is what we last wrote under this name."""
        return self._digests.get(name) == hashlib.sha256(content).hexdigest()

    def require_ours(self, names: Iterable[str]) -> None:
        """Refuse if any of these files is already there, and is not one that we made."""
        for name in names:
            if name not in self._digests and os.path.lexists(self.path / name):
                cause = f"{self.path} already holds {name}, which this command did not make."
                raise ValueError(f"{cause} Nothing was written. Choose another folder.")

    def write(self, files: Files) -> list[str]:
        """Write the files, and return the names of those that were kept because they are someone's work."""
        self.path.mkdir(parents=True, exist_ok=True)
        for path in list(self.path.glob("course_lib/**/*.py")) if "course_lib/__init__.py" in files else ():
            name = path.relative_to(self.path).as_posix()
            if name not in files and self.wrote(name, path.read_bytes()):
                path.unlink()  # an old package would hide a new module
        kept = []
        try:
            for name, content in files.items():
                path = self.path / name
                present = path.read_bytes() if os.path.lexists(path) else None
                if present is None or (present != content and self.wrote(name, present)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
                    self._digests[name] = hashlib.sha256(content).hexdigest()
                elif present != content:
                    kept.append(name)
        finally:
            (self.path / LEDGER).write_text(json.dumps(self._digests, indent=0, sort_keys=True), "utf-8")
        return kept


def export(folder: Path, files: Files) -> list[str]:
    """Write all the files, or none if one is in the way. Returns those that were kept for their changes."""
    Folder(folder).require_ours(files)
    return Folder(folder).write(files)
