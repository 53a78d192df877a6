"""Put the lessons and exercises into the wheel, built afresh so that no one's answers go with them."""

import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Materials(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            return
        sys.path.insert(0, self.root)
        from course_lib.publish.materials import from_repository

        self.folder = tempfile.TemporaryDirectory()
        for number, (name, content) in enumerate(from_repository(Path(self.root)).items()):
            path = Path(self.folder.name, str(number))
            path.write_bytes(content)
            build_data["force_include"][str(path)] = f"course_lib/materials/{name}"

    def finalize(self, version, build_data, artifact_path):
        if version != "editable":
            self.folder.cleanup()
