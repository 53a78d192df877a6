"""Run cells as Jupyter would, but forgive what need not cost an answer."""

import ast
import builtins
import tempfile
from typing import Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

# They would forget the answers, wait for a person, install software or only spend time.
_IGNORED_MAGICS = "reset reset_selective xdel debug pdb pip conda mamba micromamba uv matplotlib timeit"


class NobodyToAsk(EOFError):
    pass


def _no_input(*_: Any) -> NoReturn:
    raise NobodyToAsk("input() waits for someone to type, and nobody can while the work is marked")


class Shell(InteractiveShell):
    too_early: list[ast.stmt]  # definitions that needed a name from a cell further down

    @classmethod
    def start(cls) -> "Shell":
        with tempfile.TemporaryDirectory() as profile:
            shell = cls.instance(ipython_dir=profile, config=Config(HistoryManager={"enabled": False}))
        for name in _IGNORED_MAGICS.split():
            shell.register_magic_function(lambda line, cell=None: None, "line_cell", name)
        builtins.input = _no_input
        shell.too_early = []
        return shell

    def system(self, cmd: str) -> None:  # type: ignore[override]
        """A line such as `!pip install` does nothing."""

    def ask_exit(self) -> NoReturn:
        raise SystemExit("exit() was called")

    def run_source(self, source: str) -> list[BaseException]:
        """Run one cell, and return its errors. A failed import or experiment does not stop the rest of it."""
        try:
            statements = ast.parse(self.transform_cell(source), "the cell").body
        except (SyntaxError, ValueError, RecursionError) as error:
            return [error]
        return self._run(statements)

    def run_postponed(self) -> None:
        """Try again the definitions that stood above what they need, as in a notebook that was reordered."""
        self._run([s for s in self.too_early if not _names_bound(s) & self.user_ns.keys()])

    def _run(self, statements: list[ast.stmt]) -> list[BaseException]:
        errors: list[BaseException] = []
        for statement in statements:
            if is_stub(statement) and _names_bound(statement) <= self.user_ns.keys():
                continue  # a spare copy of the question does not replace its answer
            try:
                with self.builtin_trap:
                    exec(self.compile(ast.Module([statement], []), "<cell>", "exec"), self.user_ns)
            except MemoryError:
                raise
            except (NobodyToAsk, SystemExit, KeyboardInterrupt) as error:
                return [*errors, error]
            except Exception as error:
                errors.append(error)
                if isinstance(error, NameError) and _names_bound(statement):
                    self.too_early.append(statement)
        return errors


def is_stub(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef(body=[*before, ast.Raise(exc=ast.Name(id="NotImplementedError"))]):
            return all(isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant) for s in before)
    return False


def _names_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
