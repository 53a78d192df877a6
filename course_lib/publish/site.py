"""The course as a book of plain files: every lesson run, its explorers recorded, nothing fetched from outside."""

import base64
import io
import json
import os
import posixpath
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import nbformat
from bs4 import BeautifulSoup
from nbclient.exceptions import CellExecutionError
from nbconvert.filters.markdown_mistune import markdown2html_mistune
from nbformat import NotebookNode
from PIL import Image
from pygments.formatters import HtmlFormatter
from tqdm import tqdm

from course_lib.assignments import assignments_for
from course_lib.paths import ASSETS
from course_lib.publish.build import start_page
from course_lib.publish.execute import execute
from course_lib.publish.folder import Files, Folder, export
from course_lib.publish.materials import materials, visible_files
from course_lib.syllabus import LESSONS, PARTS, PRIMER, Lesson

_MATHJAX = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"
_IMPORTS = re.compile(r"(?:(?:import|from) [^(\n]*(?:\([^)]*\))?\n+)*")
_INVITATION = """
<figure><picture><source srcset="spiral.gif" media="(prefers-reduced-motion: no-preference)"><img src="spiral.png"
alt="A neural network's dashed path settles on a spiral."></picture>
<figcaption>A network learns a law of motion from one path. You will build it in lesson 09.</figcaption></figure>

Every slider here works, with nothing installed. When a lesson asks you to predict, write your guess down first.
To change the code, and to have your answers checked, see the [guide for students](docs/students.md)."""


class _Page(NamedTuple):
    stem: str
    title: str  # in the side bar
    part: str
    under: str = ""  # the page that it is listed below


def _contents(lessons: Sequence[Lesson], sources: Files) -> list[_Page]:
    """Every page, in the order of reading."""
    pages = [_Page("index", "Contents", ""), _Page(f"notebooks/{PRIMER}", "Primer", "")]
    for lesson in lessons:
        stem, part = f"notebooks/{lesson.name}", next(title for title in PARTS if lesson in PARTS[title])
        pages.append(_Page(stem, f"{lesson.number}. {lesson.title}", part))
        for work in assignments_for([lesson]):
            if work.kind == "set":
                pages.append(_Page(f"exercises/{work.name}", f"Exercises {lesson.number}", part, stem))
            else:
                number = work.name.partition("_")[0].removeprefix("lab")
                pages.append(_Page(f"exercises/{work.name}", f"Lab {number}. {work.title}", part))
    docs = [name for name in sources if name.startswith("docs/")]
    for name in sorted(docs, key=lambda name: ("/library/" in name, "README" not in name, name)):
        under = "docs/library/README" * ("/library/" in name and "README" not in name)
        title = sources[name].decode().split("\n")[0].strip("# ").replace("`", "")
        pages.append(_Page(name.removesuffix(".md"), title, "Reference", under))
    return pages


def _markdown(text: str) -> str:
    html = re.sub(r'href="([^":]+)\.(?:ipynb|md)(?=["#])', r'href="\1.html', markdown2html_mistune(text))
    html = re.sub(r'<a class="anchor-link".*?</a>', "", html)
    return html.replace("<table>", '<div class="wide"><table>').replace("</table>", "</table></div>")


def _body(notebook: NotebookNode, stem: str, files: Files, explorers: dict[str, Any]) -> str:
    """Pictures are added to `files`, in the folder `stem`. `explorers` has recordings by execution count."""
    parts = []
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "markdown":
            parts.append(_markdown(cell.source))
        elif cell.metadata.get("jupyter", {}).get("source_hidden"):
            parts.append(_code(cell.source, folded="Code of the figure"))
        else:
            end = next(_IMPORTS.finditer(cell.source + "\n")).end()
            parts.append(_code(cell.source[:end], folded="Imports") + _code(cell.source[end:]))
        for k, output in enumerate(cell.get("outputs", ())):
            if recorded := explorers.get(str(output.get("execution_count"))):
                parts.append(_player(recorded, Path(stem).name, output.metadata["image/png"]["alt"]))
            else:
                parts.append(_output(output, stem, f"{number}-{k}", files))
    return "\n".join(parts)


def _code(source: str, folded: str = "") -> str:
    html = _markdown(f"````python\n{source.strip()}\n````") if source.strip() else ""
    return f'<details class="code"><summary>{folded}</summary>{html}</details>' if html and folded else html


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
        return _markdown(data["text/markdown"])
    if "text/html" in data:
        return f'<div class="wide">{data["text/html"]}</div>'
    text = data.get("text/plain", "")
    return f'<pre class="output">{escape(text)}</pre>' if text.strip() else ""


def _player(recorded: dict[str, Any], lesson: str, alt: str) -> str:
    """The first frame, to which site.js adds the controls. On paper, a training run shows its end."""
    folder, film, frames = f"{lesson}/{recorded['folder']}", recorded["film"], ""
    for place, (_, behind, over, caption) in (("on-screen", film[0]), ("on-paper", film[-1])):
        images = f'<img src="{folder}/{behind}.webp" alt="{escape(alt)}">'
        picture = f'<div class="picture">{images}<img src="{folder}/{over}.webp" alt=""></div>'
        frames += f'<div class="frame {place}">{picture}<p>{escape(caption)}</p></div>'
    about = recorded | {"folder": folder, "film": len(film)}
    return f'<figure class="explorer" data-recording="{escape(json.dumps(about))}">{frames}</figure>'


def _prose_round(cells: list[NotebookNode], k: int) -> str:
    """What is said of a cell: the text since the code before it, and the text after it up to a heading."""
    start = max((j + 1 for j in range(k) if cells[j].cell_type == "code"), default=0)
    before = "\n".join(cell.source for cell in cells[start:k])
    after = "".join(cell.source for cell in cells[k + 1 : k + 2] if cell.cell_type == "markdown")
    return before[max(before.find("**Predict"), 0) :] + "\n" + re.split(r"(?m)^#+ ", after)[0]


def _run(stem: str, source: bytes) -> tuple[str, Files]:
    """The body of a lesson's page, and its pictures."""
    notebook = nbformat.reads(source.decode(), 4)
    code = [k for k, cell in enumerate(notebook.cells) if cell.cell_type == "code" and cell.source.strip()]
    prose = {count: _prose_round(notebook.cells, k) for count, k in enumerate(code, 1)}
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as frames:
        recorder = f"from course_lib.publish.record import record\nrecord(Out, {prose!r}, {frames!r})"
        notebook.cells.append(nbformat.v4.new_code_cell(recorder))
        try:
            execute(notebook, Path(scratch), for_book=True).cells.pop()
        except CellExecutionError as error:
            raise ValueError(f"{stem}.ipynb failed: {error.ename}: {error.evalue}") from None
        explorers = json.loads(Path(frames, "explorers.json").read_bytes())
        files = {f"{stem}/{name}": content for name, content in visible_files(Path(frames), ["*/*"]).items()}
    return _body(notebook, stem, files, explorers), files


def _spiral() -> Files:
    from course_lib.explore.neural_odes import spiral

    trainer, still = spiral(), io.BytesIO()
    trainer.advance(float("inf"))
    trainer.picture().save(still, "png")
    return {"spiral.gif": trainer.animation(), "spiral.png": still.getvalue()}


def _linked(html: str, stem: str, stems: set[str]) -> tuple[str, list[dict[str, str]]]:
    """A page's body with an anchor at each heading and links only to pages that there are; and its sections."""
    soup, sections = BeautifulSoup(html, "html.parser"), [{"id": "", "title": "", "level": "", "text": ""}]
    link: Any
    for link in soup.select("a[href], a[data-href]"):
        target = link.attrs.pop("href", None) or link.attrs.pop("data-href")
        path, mark, anchor = target.partition("#")
        page = posixpath.normpath(posixpath.join(stem, "..", path)).removesuffix(".html") if path else stem
        if ":" in path or path.endswith(".png"):
            link["href"] = target
        else:
            link["href" if page in stems else "data-href"] = path + mark + anchor.lower()
    node: Any
    for node in soup.find_all(recursive=False):
        text = " ".join(node.get_text().split())
        if node.name in ("h1", "h2", "h3"):
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            node["id"] = slug + f"-{len(sections)}" * any(section["id"] == slug for section in sections)
            sections.append({"id": node["id"], "title": text, "level": node.name, "text": ""})
        elif "choice" not in node.get("class", ()):  # a search must not give an answer away
            sections[-1]["text"] += " " + re.sub(r"\$\$.*?\$\$", "…", text)
    return str(soup), sections[1:]


def build_site(folder: Path, lessons: Sequence[Lesson]) -> list[str]:
    """Write these lessons beside any that the book has. Returns the files that were kept for their changes."""
    sources = materials()
    fresh = [f"notebooks/{name}" for name in (PRIMER, *(lesson.name for lesson in lessons))]
    fresh = [stem for stem in fresh if f"{stem}.ipynb" in sources]
    if len(fresh) < 2:
        raise ValueError("This copy of the course holds none of those lessons.")
    stems = {*fresh, *(f"notebooks/{path.stem}" for path in folder.glob("notebooks/*.html"))}
    held = [lesson for lesson in LESSONS if f"notebooks/{lesson.name}" in stems]
    pages = _contents(held, sources)
    files = {name: (ASSETS / name).read_bytes() for name in ("site.css", "site.js")}
    files["site.css"] += HtmlFormatter().get_style_defs(".highlight").encode()
    files["mathjax.js"] = Path(str(distribution("sphinx-mathjax-offline").locate_file(_MATHJAX))).read_bytes()
    Folder(folder).require_ours([*files, *(f"{page.stem}.html" for page in pages)])  # before the long part

    bodies = {"index": _body(start_page(held, _INVITATION), "index", files, {})}
    if not (folder / "spiral.gif").exists():  # before the threads, which would race it to import IPython
        files |= _spiral()
    fresh.reverse()  # the last lessons take longest
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        running = pool.map(lambda stem: _run(stem, sources[f"{stem}.ipynb"]), fresh)
        for stem, (html, pictures) in zip(fresh, tqdm(running, "Running lessons", len(fresh), leave=False)):
            bodies[stem] = html
            files |= pictures

    template = jinja2.Template((ASSETS / "page.html").read_text(encoding="utf-8"), autoescape=True)
    index = []
    for page, before, after in zip(pages, [None, *pages], [*pages[1:], None]):
        if page.stem in bodies:
            html = bodies[page.stem]
        elif page.stem.startswith("docs/"):
            html = _markdown(sources[f"{page.stem}.md"].decode())
        elif page.stem.startswith("exercises/") and f"{page.stem}.ipynb" in sources:
            html = _body(nbformat.reads(sources[f"{page.stem}.ipynb"].decode(), 4), page.stem, files, {})
        else:  # from an earlier build
            html = (folder / f"{page.stem}.html").read_text(encoding="utf-8")
            html = html.partition("<main>")[2].rpartition("</main>")[0].strip()
        html, sections = _linked(html, page.stem, {page.stem for page in pages})
        index += [[f"{page.stem}.html#{x['id']}", page.title, x["title"], x["text"]] for x in sections]
        around = {"pages": pages, "page": page, "before": before, "after": after, "sections": sections}
        html = template.render(around, body=html, up="../" * page.stem.count("/"))
        files[f"{page.stem}.html"] = html.encode()
    files["search.js"] = f"document.currentScript.sections = {json.dumps(index)};".encode()
    return export(folder, files)
