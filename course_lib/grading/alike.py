"""Find answers that are the same but for names, comments and layout."""

import ast
import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterable

from course_lib.grading.record import digest_of
from course_lib.grading.submission import Submission

_SHORTEST = 60  # nodes, or about three lines: shorter answers agree by chance


def groups_alike(works: Iterable[tuple[str, Submission]], answers: list[str]) -> list[tuple[str, list[str]]]:
    """Each group of names, with the answers that they have in common. Those that share most come first."""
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
