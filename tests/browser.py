"""Real JupyterLab in Chromium, started by the `course` command as a user would start it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

COURSE = Path(sys.executable).with_name("course")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
needs_browser = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH")
expect.set_options(timeout=120_000)


@contextlib.contextmanager
def page_without_network(width=1280, height=720):
    """A page on which a request to any other machine fails the test."""
    outside = []
    with sync_playwright() as playwright:
        flags = [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-gpu",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(180_000)
        local = ("http://127.0.0.1:", "file:", "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(local) or outside.append(request.url))
        yield page
        browser.close()
    assert outside == []


@contextlib.contextmanager
def server(folder, *arguments, course=COURSE):
    """Run `course ARGUMENTS` in the folder. Yields what the server says of itself, and the link to open."""
    private = {f"JUPYTER_{kind}_DIR": str(folder / f".jupyter-{kind}") for kind in ("RUNTIME", "CONFIG")}
    with (folder / "server.log").open("w") as log:
        command = [course, *arguments, "--no-browser", "--port=0"]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | private, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 900
        while "Control-C" not in (said := (folder / "server.log").read_text()) or not (
            found := [path for path in folder.glob(".jupyter-RUNTIME/jpserver-*.json") if path.stat().st_size]
        ):
            assert process.poll() is None and time.monotonic() < deadline, said
            time.sleep(0.2)
        about = json.loads(found[0].read_text())
        yield about, f"{about['url']}?token={about['token']}"
    finally:
        process.terminate()
        process.wait(60)


def move(slider):
    """Drag a widget's slider to its far end."""
    handle = slider.locator(".noUi-handle")
    handle.hover()
    track, start = slider.locator(".noUi-base").bounding_box(), handle.bounding_box()
    far_end = track["x"] + (track["width"] if start["x"] < track["x"] + track["width"] / 2 else 0)
    slider.page.mouse.down()
    slider.page.mouse.move(far_end, start["y"] + start["height"] / 2, steps=3)
    slider.page.mouse.up()


def train_and_stop(widget):
    step = widget.locator(".widget-slider", has_text="step").last.locator(".widget-readout")
    stop = widget.get_by_role("button", name="Stop")
    widget.get_by_role("button", name="Start").click()
    expect(step).not_to_have_text("0")
    stop.evaluate("button => button.click()")  # a short run may be over, and the button disabled
    expect(stop).to_be_disabled()
    return int(step.inner_text())
