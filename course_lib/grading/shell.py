"""Run cells as Jupyter would, but forgive what need not cost an answer."""

import ast
import builtins
import re
import tempfile
from typing import Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

# They would forget the answers, wait for a person, install software or only spend time.
_IGNORED_MAGICS = "reset reset_selective xdel debug pdb pip conda mamba micromamba uv matplotlib timeit"
# They only time the cell or hide its output, but would run it as a whole, and stop at its first error.
_WRAPPERS = re.compile(r"\A(\s*%%(capture|time|prun)\b.*)+")


class NobodyToAsk(EOFError):
    pass


def _no_input(*_: Any) -> NoReturn:
    raise NobodyToAsk("input() waits for someone to type, and nobody can while the work is marked")


class Shell(InteractiveShell):
    too_early: list[ast.stmt]  # definitions that needed a name from a cell further down
    read: set[str]  # every name that some function uses
    stood: dict[str, dict[str, Any]]  # for each function, the globals where it was last defined or checked
    set_aside: dict[str, Any]  # the last values of those that are rewound

    @classmethod
    def start(cls) -> "Shell":
        with tempfile.TemporaryDirectory() as profile:
            shell = cls.instance(ipython_dir=profile, config=Config(HistoryManager={"enabled": False}))
        for name in _IGNORED_MAGICS.split():
            shell.register_magic_function(lambda line, cell=None: None, "line_cell", name)
        builtins.input = _no_input
        shell.too_early, shell.read, shell.stood, shell.set_aside = [], set(), {}, {}
        return shell

    def system(self, cmd: str) -> None:  # type: ignore[override]
        """A line such as `!pip install` does nothing."""

    def ask_exit(self) -> NoReturn:
        raise SystemExit("exit() was called")

    def run_source(self, source: str) -> list[BaseException]:
        """Run one cell, and return its errors. A failed import or experiment does not stop the rest of it."""
        try:
            statements = ast.parse(self.transform_cell(_WRAPPERS.sub("", source)), "the cell").body
        except (SyntaxError, ValueError, RecursionError) as error:
            return [error]
        return self._run(statements)

    def run_postponed(self) -> None:
        """Try again the definitions that stood above what they need, as in a notebook that was reordered."""
        self._run([s for s in self.too_early if not _names_bound(s) & self.user_ns.keys()])

    def rewind(self, answer: str) -> bool:
        """Undo what cells below this answer did to its globals, such as `np = n * p`. Say if any changed."""
        self.user_ns.update(self.set_aside)
        now = vars(builtins) | self.user_ns
        then = vars(builtins) | self.stood.get(answer, self.user_ns)
        changed = [name for name in {answer, *self.read} & then.keys() if then[name] is not now.get(name)]
        self.set_aside = {name: now.get(name) for name in changed}
        self.user_ns.update({name: then[name] for name in changed})
        return bool(changed)

    def _remember(self, statement: ast.stmt) -> None:
        names = _names_bound(statement)
        for node in ast.walk(statement):
            match node:
                case ast.Call(func=ast.Name(id="check"), args=[ast.Name(id=name)]):
                    names.add(name)
                case ast.FunctionDef() | ast.Lambda():
                    self.read.update(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
        self.stood |= {name: dict(self.user_ns) for name in names if callable(self.user_ns.get(name))}

    def _run(self, statements: list[ast.stmt]) -> list[BaseException]:
        errors: list[BaseException] = []
        for statement in statements:
            if _is_stub(statement) and _names_bound(statement) <= self.user_ns.keys():
                continue  # a spare copy of the question does not replace its answer
            try:
                with self.builtin_trap:
                    exec(self.compile(ast.Module([statement], []), "<cell>", "exec"), self.user_ns)
                self._remember(statement)
            except MemoryError:
                raise
            except (NobodyToAsk, SystemExit, KeyboardInterrupt) as error:
                return [*errors, error]
            except Exception as error:
                errors.append(error)
                if isinstance(error, NameError) and _names_bound(statement):
                    self.too_early.append(statement)
        return errors


def _is_stub(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef(body=[*before, ast.Raise(exc=ast.Name(id="NotImplementedError"))]):
            return all(isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant) for s in before)
    return False


def _names_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
