"""A notebook's cells as the HTML of a page of the book."""

import base64
import io
import json
import re
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

from nbconvert.filters.markdown_mistune import markdown2html_mistune
from nbformat import NotebookNode
from PIL import Image

from course_lib.publish.materials import Files

_IMPORTS = re.compile(r"(?:(?:import|from) [^(\n]*(?:\([^)]*\))?\n+)*")


def markdown(text: str) -> str:
    html = re.sub(r'href="([^":]+)\.(?:ipynb|md)(?=["#])', r'href="\1.html', markdown2html_mistune(text))
    html = re.sub(r'<a class="anchor-link".*?</a>', "", html)
    return html.replace("<table>", '<div class="wide"><table>').replace("</table>", "</table></div>")


def body(notebook: NotebookNode, stem: str, files: Files, explorers: Mapping[str, Any] | None = None) -> str:
    """Pictures are added to `files`, in the folder `stem`. `explorers` has recordings by execution count."""
    parts = []
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "markdown":
            parts.append(markdown(cell.source))
        elif cell.cell_type == "code":
            parts.append(_code(cell))
            for k, output in enumerate(cell.outputs):
                if recorded := (explorers or {}).get(str(output.get("execution_count"))):
                    parts.append(_player(recorded, Path(stem).name, output.metadata["image/png"]["alt"]))
                else:
                    parts.append(_output(output, stem, f"{number}-{k}", files))
    return "\n".join(parts)


def _code(cell: NotebookNode) -> str:
    def block(source: str, folded: str = "") -> str:
        html = markdown(f"````python\n{source.strip()}\n````") if source.strip() else ""
        return (
            f'<details class="code"><summary>{folded}</summary>{html}</details>' if html and folded else html
        )

    if cell.metadata.get("jupyter", {}).get("source_hidden"):
        return block(cell.source, "Code of the figure")
    end = len(next(_IMPORTS.finditer(cell.source + "\n"))[0])
    return block(cell.source[:end], "Imports") + block(cell.source[end:])


def _output(output: NotebookNode, stem: str, name: str, files: Files) -> str:
    data = output.get("data", {"text/plain": output.get("text", "")})
    if "image/png" in data:
        about, path = output.metadata.get("image/png", {}), f"{Path(stem).name}/{name}.webp"
        picture, encoded = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))), io.BytesIO()
        picture.save(encoded, "webp", quality=76)
        files[f"{stem}/{name}.webp"] = encoded.getvalue()
        width = about.get("width", picture.width)
        size = f'width="{width}" height="{round(width * picture.height / picture.width)}"'
        image = f'<div class="picture"><img src="{path}" alt="{escape(about.get("alt", ""))}" {size}></div>'
        return f"<figure>{image}<figcaption>{escape(about.get('caption', ''))}</figcaption></figure>"
    if "text/latex" in data:
        return f'<div class="wide">$${escape(data["text/latex"].strip().strip("$"))}$$</div>'
    if "text/markdown" in data:
        return markdown(data["text/markdown"])
    if "text/html" in data:
        return f'<div class="wide">{data["text/html"]}</div>'
    text = data.get("text/plain", "")
    return f'<pre class="output">{escape(text)}</pre>' if text.strip() else ""


def _player(recorded: dict[str, Any], lesson: str, alt: str) -> str:
    """The first frame, to which site.js adds the controls. On paper, a training run shows its end."""
    folder, film = f"{lesson}/{recorded['folder']}", recorded["film"]

    def frame(kind: str, step: int, behind: int, over: int, caption: str) -> str:
        images = (
            f'<img src="{folder}/{behind}.webp" alt="{escape(alt)}"><img src="{folder}/{over}.webp" alt="">'
        )
        return f'<div class="{kind}"><div class="picture">{images}</div><p>{escape(caption)}</p></div>'

    frames = frame("frame on-screen", *film[0]) + frame("frame on-paper", *film[-1])
    about = recorded | {"folder": folder, "film": len(film)}
    return f'<figure class="explorer" data-recording="{escape(json.dumps(about))}">{frames}</figure>'
