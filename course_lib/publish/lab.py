"""Open JupyterLab on the course, as a notebook or as a deck."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import uuid
from pathlib import Path
from typing import Any

from course_lib.paths import ASSETS, PACKAGE, checkout
from course_lib.publish.execute import WIDGET
from course_lib.publish.folder import Folder
from course_lib.publish.materials import coursework
from course_lib.syllabus import Lesson

_DECK_SETTINGS = {
    "docmanager-extension/plugin": {"autosave": False},
    "notebook-extension/tracker": {"windowingMode": "none", "codeCellConfig": {"lineWrap": True}},
}


def course_folder(chosen: Path | None) -> Path:
    """The folder to work in. Unless it is the course's own, whatever it lacks is copied there first."""
    here = Path.cwd()
    inside = [folder for folder in (here, here.parent) if (folder / "start.ipynb").exists()]
    homes = [home for home in (checkout(), PACKAGE.parent) if home and (home / "start.ipynb").exists()]
    folder = (chosen or [*inside, *homes, here / "recurrent-course"][0]).resolve()
    if not (folder / "course_lib").is_dir():
        files = coursework(folder)
        Folder(folder).write({name: files[name] for name in files if not os.path.lexists(folder / name)})
    return folder


def keep_stills(model: dict[str, Any], **_: Any) -> None:
    """Save each explorer as its picture. A saved widget outlives its kernel, and reopens as an error."""
    advice = "*A still picture. To bring back its controls, choose **Run ▸ Run All Cells**.*"
    note = {"output_type": "display_data", "data": {"text/markdown": advice}, "metadata": {}}
    for cell in model["content"]["cells"] if model.get("type") == "notebook" else ():
        for output in list(cell.get("outputs", ())):
            about = output.get("metadata", {}).get("image/png", {})
            if about.get("explorer") and output["data"].pop(WIDGET, None):
                cell["outputs"].append(note)


def serve(folder: Path, page: str, port: int, browser: bool, *options: str, **variables: str) -> int:
    """Run JupyterLab until it is stopped. It listens on loopback, and keeps its token."""
    command = [
        *(sys.executable, "-m", "jupyterlab", "--ServerApp.ip=127.0.0.1", f"--port={port}", *options),
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{page}",
        f"--ContentsManager.pre_save_hook={__name__}.keep_stills",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *([] if browser else ["--no-browser"]),
    ]
    # `course` must be found in JupyterLab's terminal. A login shell, its usual choice, would reset the path.
    env = os.environ | variables
    env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if os.name != "nt":
        command.append(f"--ServerApp.terminado_settings=shell_command={shlex.quote(env.get('SHELL', 'sh'))}")
    with tempfile.TemporaryDirectory() as config:
        no_news = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
        _write_json(Path(config, "labconfig", "page_config.json"), no_news)
        env["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, [config, env.get("JUPYTER_CONFIG_PATH")]))
        server = subprocess.Popen(command, cwd=folder, env=env)
        signal.signal(signal.SIGINT, lambda *_: None)  # the server hears Ctrl-C too, and asks before it stops
        for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
            signal.signal(ending, lambda *_: server.terminate())
        return server.wait()


def _write_json(path: Path, values: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(values), encoding="utf-8")


def present(folder: Path, lesson: Lesson, port: int, browser: bool) -> int:
    """Run a throwaway copy of a lesson, with throwaway settings, and show it as a deck."""
    from jupyterlab.commands import get_app_dir

    original = folder / "notebooks" / f"{lesson.name}.ipynb"
    if not original.exists():
        raise ValueError(f"{folder} does not hold lesson {lesson.number}.")
    # The copy lies beside the lesson, so that a lecturer's own pictures and data are found as usual.
    copy = original.with_stem(f"{lesson.name}-throwaway-{uuid.uuid4().hex[:6]}")
    page = copy.relative_to(folder).as_posix()
    style, script = ((ASSETS / f"deck.{kind}").read_text(encoding="utf-8") for kind in ("css", "js"))
    addition = f"<style>{style}</style><script>const LESSON = {json.dumps(page)};\n{script}</script>"
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(get_app_dir(), "static", "index.html").read_text(encoding="utf-8")
        index = index.replace("</body>", "{% raw %}" + addition + "{% endraw %}</body>")
        Path(scratch, "index.html").write_text(index, encoding="utf-8")
        env = {f"JUPYTERLAB_{kind}_DIR": str(Path(scratch, kind)) for kind in ("SETTINGS", "WORKSPACES")}
        for plugin, values in _DECK_SETTINGS.items():
            _write_json(Path(scratch, "SETTINGS", "@jupyterlab", f"{plugin}.jupyterlab-settings"), values)
        deck = [f"--LabApp.templates_dir={scratch}", "--LabApp.expose_app_in_browser=True"]
        try:
            shutil.copyfile(original, copy)
            return serve(folder, page, port, browser, *deck, **env, COURSE_MODE="slides")
        finally:
            for path in (copy, *copy.parent.glob(f".ipynb_checkpoints/{copy.stem}-*")):
                path.unlink(missing_ok=True)
