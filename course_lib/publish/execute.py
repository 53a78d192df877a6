"""Run a notebook with no browser, leaving outputs that need no kernel."""

import os
import subprocess
from pathlib import Path

from nbclient import NotebookClient
from nbformat import NotebookNode

CELL_SECONDS = 600
WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(notebook: NotebookNode, folder: Path, *, for_book: bool = False) -> NotebookNode:
    """Run every cell, in place. Each explorer leaves its picture; for the book, after training."""
    client = NotebookClient(
        notebook,
        timeout=CELL_SECONDS,
        startup_timeout=180,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(folder)}},
    )
    # The kernel's own log would only warn, once a notebook, that it listens on loopback without encryption.
    client.execute(env=os.environ | {"COURSE_MODE": "book" if for_book else ""}, stderr=subprocess.DEVNULL)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET, None)
    return notebook
