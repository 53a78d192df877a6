"""Run a notebook with no browser, leaving outputs that need no kernel."""

import os
import subprocess
from pathlib import Path

from nbclient import NotebookClient
from nbformat import NotebookNode

CELL_SECONDS = 600
WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(notebook: NotebookNode, folder: Path, *, for_book: bool = False) -> NotebookNode:
    """Run every cell, in place. Each explorer leaves its picture."""
    client = NotebookClient(
        notebook,
        timeout=CELL_SECONDS * (6 if for_book else 1),  # one cell records every explorer
        startup_timeout=180,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(folder)}},
    )
    book = {"COURSE_MODE": "book", "OPENBLAS_NUM_THREADS": "1"}  # its lessons run side by side
    # The kernel's own log would only warn, once a notebook, that it listens on loopback without encryption.
    client.execute(env=os.environ | (book if for_book else {"COURSE_MODE": ""}), stderr=subprocess.DEVNULL)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET, None)
    return notebook
