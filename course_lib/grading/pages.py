"""The feedback pages and the reports: plain HTML files that stand alone."""

import ast
import contextlib
import io
import re
import statistics
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, count
from typing import Any

import jinja2

from course_lib.assignments import Assignment
from course_lib.grading.record import Record, digest_of
from course_lib.grading.rows import Row
from course_lib.grading.submission import Submission, read_submissions

_LOADER = jinja2.PackageLoader("course_lib.grading")
_TEMPLATES = jinja2.Environment(loader=_LOADER, autoescape=True, trim_blocks=True, lstrip_blocks=True)
_TEMPLATES.filters |= {"g": "{:g}".format, "mean": statistics.mean, "median": statistics.median}
_TEMPLATES.filters |= {"counted": Counter, "bin": lambda score, step, most: min(score, most) // step * step}
_SOLUTION = re.compile(r"### BEGIN SOLUTION([\s\S]*?)### END SOLUTION")
_SHORTEST = 60  # nodes, or about three lines: shorter answers agree by chance


def write_pages(record: Record, rows: list[Row], known: dict[str, Assignment], changes: list[str]) -> None:
    """Each row learns the path of its page. An assignment in which nothing has changed is not drawn again."""
    taken: set[str] = set()
    files = {who: _file_name(who, taken) for who in dict.fromkeys(work.who for work in record.works)}
    weeks = defaultdict(list)
    for row in filter(lambda row: row.assignment, rows):
        row.page = f"feedback/{row.assignment}/{files[row.name]}"
        weeks[row.assignment].append(row)
    for name, theirs in weeks.items():
        source = path.read_bytes() if name in known and (path := known[name].source) else b""
        state = digest_of([repr(theirs), digest_of(source)])
        outputs = map(record.path, [f"reports/{name}.html", *(row.page for row in theirs)])
        if record.get(f"drew {name}") != state or not all(output.exists() for output in outputs):
            model = read_submissions(".py", source, (known[name],))[0] if source else Submission(name, [])
            _write_assignment(record, theirs, model)
            record.put(f"drew {name}", state)
    record.write("report.html", _page("report", rows=rows, weeks=weeks, messages=changes + record.warnings))


def _write_assignment(record: Record, rows: list[Row], model: Submission) -> None:
    name = model.assignment
    questions = {letter: text.partition("### BEGIN")[0] for letter, text in model.words.items()}
    shared = {"title": record.assignments.get(name, [name])[0], "questions": questions}
    results, once = defaultdict(list), dict[Any, Any]()  # most verdicts repeat
    answers: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    with zipfile.ZipFile(replies := io.BytesIO(), "w") as archive:
        for row in rows:
            marks, work = record.marks(row.work), record.submission(row.work)
            written = {q: _answer(text, model.words.get(q, "")) for q, text in work.words.items()}
            for letter, text in written.items():
                answers[letter][text].append(row)
            for result in marks.results if row.work.counts else ():
                results[result.verdict.name].append(once.setdefault(result, result))
            page = _page("feedback", row=row, marks=marks, submission=work, written=written, **shared)
            record.write(row.page, page)
            if row.reply and not row.doubt:
                archive.writestr(zipfile.ZipInfo(row.reply), page, zipfile.ZIP_DEFLATED)
    record.write(f"feedback/{name}.zip", replies.getvalue() if archive.filelist else None)
    models = {letter: " ".join(_SOLUTION.findall(text)) for letter, text in model.words.items()}
    record.write(f"reports/{name}-written.html", _page("written", answers=answers, models=models, **shared))

    everyone = chain([("the solution", model)], ((row.name, record.submission(row.work)) for row in rows))
    failures = [result for theirs in results.values() for result in theirs if result.verdict.misconception]
    shared["hints"] = {(r.title, r.verdict.misconception): r.verdict.message for r in failures}
    shared["mistakes"] = Counter((r.title, r.verdict.misconception) for r in failures).most_common(12)
    page = _page("week", rows=rows, results=results, alike=groups_alike(everyone, list(results)), **shared)
    record.write(f"reports/{name}.html", page)


def _answer(passage: str, original: str) -> str:
    """What the student added to the question, be it between its lines or below them."""
    given = {line.strip() for line in _SOLUTION.sub("", original).splitlines()} - {""}
    lines = passage.replace("*Your answer here.*", "").splitlines()
    return re.sub(r"\n\s*\n", "\n\n", "\n".join(line for line in lines if line.strip() not in given)).strip()


def _file_name(label: str, taken: set[str]) -> str:
    """Safe on every file system, and unlike any other even where case is ignored."""
    stem = re.sub(r'[\s<>:"/\\|?*()\x00-\x1f]+', "_", label).strip("._")[:50] or "student"
    names = (x for x in chain([stem], (f"{stem}_{n}" for n in count(2))) if x.casefold() not in taken)
    name = next(x for x in names if not re.fullmatch(r"(?i)con|prn|aux|nul|com\d|lpt\d", x))
    taken.add(name.casefold())
    return f"{name}.html"


def _page(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template("base.html").render(values, template=template).encode(errors="replace")


def groups_alike(works: Iterable[tuple[str, Submission]], answers: list[str]) -> list[tuple[str, list[str]]]:
    """Those whose answers are the same but for names, comments and layout. Those that share most come first."""
    authors, groups = defaultdict(list), defaultdict(list)
    for name, submission in works:
        functions = _functions(submission)
        for answer in filter(functions.get, answers):
            if len(shape := _shape(answer, functions)) >= _SHORTEST:
                authors[answer, digest_of(shape)].append(name)
    for (answer, _), names in authors.items():
        if len(names) > 1:
            groups[", ".join(names)].append(answer)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _functions(submission: Submission) -> dict[str, ast.FunctionDef]:
    statements = []
    for source in filter(lambda source: "def " in source, submission.sources()):
        lines = [line for line in source.splitlines() if not line.startswith(("%", "!"))]
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            statements += ast.parse("\n".join(lines)).body
    return {node.name: node for node in statements if isinstance(node, ast.FunctionDef)}


def _shape(answer: str, functions: dict[str, ast.FunctionDef]) -> list[str]:
    """The nodes of an answer and its helpers, with each name replaced by the order in which it first came."""
    names, shape = {answer: "0"}, []
    pending: list[ast.AST] = [functions[answer]]
    while pending:
        match node := pending.pop():
            case ast.Name(id=name) | ast.arg(arg=name):
                pending += [functions[name]] if name in functions and name not in names else []
                shape.append(names.setdefault(name, str(len(names))))
            case ast.Constant(value=value):
                shape.append(hex(value) if isinstance(value, int) else repr(value))
            case ast.FunctionDef(args=arguments, body=body):
                pending += [*body[ast.get_docstring(node) is not None :], arguments]
            case _:
                shape.append(type(node).__name__ + getattr(node, "attr", ""))
                pending += ast.iter_child_nodes(node)
    return shape
