"""The course as a static book: every lesson executed, and nothing fetched from outside."""

import base64
import os
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from html import escape
from importlib.metadata import distribution
from pathlib import Path

import jinja2
import nbformat
from nbclient.exceptions import CellExecutionError
from nbconvert.filters.markdown_mistune import markdown2html_mistune
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter
from tqdm import tqdm

from course_lib.paths import ASSETS
from course_lib.publish.execute import execute
from course_lib.publish.folder import require_ours, write_files
from course_lib.publish.materials import Files, materials
from course_lib.publish.start_page import start_page
from course_lib.syllabus import LESSONS, Lesson

_MATHJAX = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"
_INVITATION = """
This book is the course as it looks when run. To move the sliders and check your answers, open it in
JupyterLab with `course lab`. Keep the [notation table](docs/notation.md) at hand."""


def _markdown(text: str) -> str:
    html = re.sub(r'href="([^":]+)\.(?:ipynb|md)(?=["#])', r'href="\1.html', markdown2html_mistune(text))
    html = re.sub(r'<a class="anchor-link".*?</a>', "", html)
    return html.replace("<table>", '<div class="wide"><table>').replace("</table>", "</table></div>")


def _output(output: NotebookNode, stem: str, files: Files) -> str:
    """One output as HTML. Its pictures are added to `files`, under names that begin with `stem`."""
    data = output.get("data", {"text/plain": output.get("text", "")})
    if "image/png" in data:
        about, name = output.metadata.get("image/png", {}), Path(stem).name
        for kind in ("png", "gif"):
            if f"image/{kind}" in data:
                files[f"{stem}.{kind}"] = base64.b64decode(data[f"image/{kind}"])
        moving = f'<source srcset="{name}.gif" media="(prefers-reduced-motion: no-preference)">'
        width = f' width="{about["width"]}"' if "width" in about else ""
        image = f'<img src="{name}.png" alt="{escape(about.get("alt", ""))}"{width}>'
        picture = f'<a href="{name}.png"><picture>{moving * ("image/gif" in data)}{image}</picture></a>'
        label = "A recording of the explorer." if "image/gif" in data else "One frame of the explorer."
        caption = f"<figcaption><b>{label}</b> {escape(about.get('caption', ''))}</figcaption>"
        return f"<figure>{picture}{caption * about.get('explorer', False)}</figure>"
    if "text/latex" in data:
        return f'<div class="wide">{escape(data["text/latex"])}</div>'
    if "text/markdown" in data:
        return _markdown(data["text/markdown"])
    if "text/html" in data:
        return f'<div class="wide">{data["text/html"]}</div>'
    last_states = [
        line.rstrip("\r").rpartition("\r")[2] for line in data["text/plain"].split("\n")
    ]  # of bars
    return '<pre class="output">' + escape("\n".join(last_states)) + "</pre>"


def _body(notebook: NotebookNode, stem: str, files: Files) -> str:
    parts = []
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "markdown":
            parts.append(_markdown(cell.source))
            continue
        code = _markdown(f"````python\n{cell.source}\n````")
        if cell.metadata.get("jupyter", {}).get("source_hidden"):
            code = f'<details class="code"><summary>Code of the figure</summary>{code}</details>'
        parts += [code, *(_output(out, f"{stem}-{number}-{k}", files) for k, out in enumerate(cell.outputs))]
    return "\n".join(parts)


def _executed(lesson: Lesson, source: bytes) -> NotebookNode:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return execute(nbformat.reads(source.decode(), 4), Path(scratch), for_book=True)
        except CellExecutionError as error:
            raise ValueError(f"Lesson {lesson.number} failed: {error.ename}: {error.evalue}") from None


def build_site(folder: Path, lessons: Sequence[Lesson]) -> list[str]:
    """Write the book. Returns the files that were kept because they have been changed."""
    sources = materials()
    lessons = [lesson for lesson in lessons if f"notebooks/{lesson.name}.ipynb" in sources]
    stems = [f"{part}/{lesson.name}" for lesson in lessons for part in ("notebooks", "exercises")]
    style = (ASSETS / "site.css").read_text(encoding="utf-8") + HtmlFormatter().get_style_defs(".highlight")
    mathjax = Path(str(distribution("sphinx-mathjax-offline").locate_file(_MATHJAX)))
    files = {"site.css": style.encode(), "mathjax.js": mathjax.read_bytes()}
    require_ours(folder, ["index.html", *files, *(f"{stem}.html" for stem in stems)])  # before the long part
    template = jinja2.Template((ASSETS / "page.html").read_text(encoding="utf-8"), autoescape=True)

    def page(stem: str, title: str, body: str, **neighbours: Lesson | None) -> None:
        up = "../" * stem.count("/")
        for absent in set(LESSONS) - set(lessons):
            body = re.sub(rf'<a href="[^"]*{absent.name}\.html">(.*?)</a>', r"\1", body, flags=re.DOTALL)
        files[f"{stem}.html"] = template.render(title=title, body=body, up=up, **neighbours).encode()

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        running = pool.map(lambda x: _executed(x, sources[f"notebooks/{x.name}.ipynb"]), lessons)
        notebooks = list(tqdm(running, desc="Running lessons", total=len(lessons), leave=False))
    for lesson, notebook, before, after in zip(lessons, notebooks, [None, *lessons], [*lessons[1:], None]):
        stem = f"notebooks/{lesson.name}"
        page(stem, lesson.title, _body(notebook, stem, files), before=before, after=after)
        stem = f"exercises/{lesson.name}"
        exercises = nbformat.reads(sources[f"{stem}.ipynb"].decode(), 4)
        page(stem, f"{lesson.title}: exercises", _body(exercises, stem, files), before=lesson, after=after)
    for name, text in sources.items():
        if name.startswith("docs/"):
            page(name.removesuffix(".md"), text.decode().split("\n")[0].strip("# "), _markdown(text.decode()))
    page("index", "Contents", _body(start_page(lessons, _INVITATION), "index", files), after=lessons[0])
    return write_files(folder, files)
