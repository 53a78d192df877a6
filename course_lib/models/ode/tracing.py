"""One call of a field at many points, which also tells between which of them it switches.

The field is handed `Traced` numbers, each with a value for every point. Where Python needs a single value, as
for `if` or an index, the first point decides. The points that would have gone another way get a call of their own.
"""

import contextlib
import dis
import functools
import inspect
import math
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import scipy

from course_lib.numerics.trees import map_leaves
from course_lib.numerics.validate import Array

JUMPS: set[Any] = {np.less, np.less_equal, np.greater, np.greater_equal}
JUMPS |= {np.floor, np.ceil, np.trunc, np.rint, np.floor_divide, np.sign, np.heaviside}
SHARED = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh exp expm1 log log1p log10 sqrt pow fabs fmod copysign"
)
NAMESAKES = {name: getattr(np, name) for name in SHARED.split()}
TWINS: dict[int, Any] = {id(getattr(math, name)): ufunc for name, ufunc in NAMESAKES.items()}
TWINS[id(math)] = SimpleNamespace(**vars(math) | NAMESAKES)
MOST_ENTRIES = 500  # of an array that is worked through entry by entry


class Call:
    """What is known of one call of the field, at each of its points."""

    def __init__(self, points: int, budget: float) -> None:
        self.followed = np.ones(points, bool)  # whether it has taken the first point's way
        self.branch = np.zeros(points)  # a digest of the outcomes of all that switches with time
        self.exact = True  # until a number escapes to code that sees only the first point
        self.budget = budget  # of operations
        self.weight = 1.0  # of the latest outcome


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A number at each point of a call. A `timer` depends on the time alone."""

    def __init__(self, values: Any, call: Call, timer: bool) -> None:
        self.values, self.call, self.timer = values, call, timer

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if type(options.get("out", [None])[0]) is Traced:  # x += 1 makes a new number
            options = {}
        traced = [x for x in inputs if type(x) is Traced]
        sizes = [np.size(x) for x in inputs if not isinstance(x, Traced | float | int | np.generic)]
        spent = any(x.call.budget <= 0 for x in traced)
        if spent or options or method != "__call__" or ufunc.nout > 1 or sum(sizes) > MOST_ENTRIES:
            return getattr(ufunc, method)(*map(_escaped, inputs), **options)
        if sizes:  # NumPy comes back for each entry
            return ufunc(*map(_boxed, inputs))
        self.call.budget -= 1
        if not self.call.budget:
            raise OverflowError("Plain calls would be quicker.")
        values = [x.values if type(x) is Traced else x for x in inputs]
        result = Traced(ufunc(*values), self.call, all(x.timer for x in traced))
        if ufunc in JUMPS:
            result._note(result.values)
        elif ufunc in (np.remainder, np.fmod):
            result._note(values[0] // values[1])
        elif ufunc is np.subtract:  # a narrow bump is written around the zero of some t − c
            result._note(result.values > 0)
        return result

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function is np.interp and len(args) > 1 and args[0] is self and self.call.budget > 0:
            rows = np.interp(self.values, args[1], np.arange(len(args[1])), period=options.get("period"))
            self._note(np.floor(rows))
            return Traced(np.interp(self.values, *args[1:], **options), self.call, self.timer)
        return function(*map_leaves(_boxed, args), **map_leaves(_boxed, options))

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, np.sin looks for a method `sin`."""
        if name.startswith("_"):
            raise AttributeError(name)
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            return functools.partial(ufunc, self)
        return getattr(_escaped(self), name)

    def _note(self, outcome: Any) -> None:
        if self.timer:
            self.call.weight = 1 + (self.call.weight * np.pi) % 1
            self.call.branch += self.call.weight * outcome

    def _decided(self, kind: Any) -> Any:
        outcome = self.values.astype(kind)
        self._note(outcome)
        self.call.followed &= outcome == outcome[0]
        return kind(self.values[0])

    __bool__ = functools.partialmethod(_decided, bool)
    __int__ = __index__ = functools.partialmethod(_decided, int)

    def __float__(self) -> float:
        return float(_escaped(self))

    def __floor__(self) -> Any:
        return np.floor(self)

    def __ceil__(self) -> Any:
        return np.ceil(self)

    def __round__(self, digits: int = 0) -> Any:
        return np.rint(self * 10**digits) / 10**digits

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other


def _boxed(x: Any) -> Any:
    return np.array(x, object) if type(x) is Traced else x


def _escaped(x: Any) -> Any:
    if type(x) is not Traced:
        return x
    x.call.exact = False
    return x.values[0]


def sweep(f: Callable[..., Any], times: Array, states: Array, whole: bool) -> tuple[Any, Any]:
    """f at each time and state, or None if that takes plain calls; and the branch that it takes there.

    Unless the `whole` point is traced, only the time is, and the state is held at the first.
    The branches are None if tracing the whole fails, or is slower than plain calls.
    """
    slopes = np.empty((states[0].size if whole else 0, len(times)))
    branches = np.zeros(len(times))
    left = np.arange(len(times))
    budget, exact = max(len(times) // 2, 300) if whole else np.inf, whole
    for _ in range(min(2 + 2**17 // len(times), 20)):  # a table has a branch for each entry
        call = Call(len(left), budget)
        y = np.array(states[0])
        if whole:
            columns = states.take(left, axis=0).reshape(len(left), -1).T.copy()
            y = np.array([Traced(column, call, False) for column in columns]).reshape(y.shape)
        try:
            result = f(Traced(times[left], call, True), y)
            for row, slope in zip(slopes, np.ravel(result) * 1.0 if exact else []):
                row[left] = slope.values if type(slope) is Traced else slope
        except Exception:  # if the field itself is at fault, a plain call will say so
            call.budget = 0 if whole else budget
        finally:
            budget, call.budget = call.budget, 0  # a number that the field keeps now acts as a plain one
        if budget <= 0:
            return None, None
        branches[left], exact = call.branch, exact and call.exact
        if not len(left := left[~call.followed]):
            return slopes.T if exact else None, branches
    return None, branches


def closed_in(
    times: Array, branches_at: Callable[[Array], Array], span: float, size: int = 1, branches: Any = None
) -> Array:
    """Both sides of each switch. A gap over which the branch changes is cut up until its ends are neighbours."""
    rows = times[None]
    while True:
        branches = (branches_at(rows.ravel()) if branches is None else branches).reshape(rows.shape)
        if not (changes := abs(branches[:, 1:] - branches[:, :-1]) > 0).any():
            return times[:0]
        left, right = (ends[changes][: 9 + 2**16 // size] for ends in (rows[:, :-1], rows[:, 1:]))
        if (right - left <= np.spacing(np.maximum(abs(left), 1e-4 * span))).all():
            return np.union1d(left, right)
        rows, branches = np.linspace(left, right, 9 + 500 // len(left), axis=1), None


def traceable(value: Any, twins: dict[int, Any] = TWINS, depth: int = 3) -> Any:
    """A stand-in for what takes plain numbers only, as `math` or a SciPy curve, or for a function that names it."""
    if isinstance(value, scipy.interpolate.PPoly | scipy.interpolate.interp1d):
        return functools.partial(_looked_up, value, value.x)
    if isinstance(value, functools.partial):
        return functools.partial(traceable(value.func, twins, depth), *value.args, **value.keywords)
    if not inspect.isfunction(value) or not depth:
        return twins.get(id(value), value)
    code, scope = value.__code__, value.__globals__
    names = {name: traceable(scope[name], twins, depth - 1) for name in code.co_names if name in scope}
    if all(twin is scope[name] for name, twin in names.items()):
        return value
    copy = FunctionType(code, scope | names, None, value.__defaults__, value.__closure__)
    copy.__kwdefaults__ = value.__kwdefaults__
    return copy


class _NumPy:
    """Its zeros can take traced numbers, if they are made at one of these places in the code."""

    def __init__(self) -> None:
        self.places: set[Any] = set()
        self.learning = True

    def zeros(self, *args: Any, **options: Any) -> Any:
        zeros = np.zeros(*args, **options)
        caller = inspect.currentframe().f_back  # type: ignore[union-attr]
        place = caller and (caller.f_code, caller.f_lasti)
        if self.learning:
            self.places.add(place)
        elif place in self.places and zeros.dtype == float and zeros.size <= MOST_ENTRIES:
            return zeros.astype(object)
        return zeros

    empty = zeros

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def traceable_into_blanks(f: Callable[..., Any], time: float, y: Array) -> Any:
    """`traceable`, and f may write its slopes into `np.zeros` or `np.empty`.

    Code that refuses such an array would hide the switches after it, so this serves only for the whole point.
    An array that f does not make again for the same point stays plain, since f keeps it for later calls.
    """
    twin = _NumPy()
    f = traceable(f, TWINS | {id(np): twin, id(np.zeros): twin.zeros, id(np.empty): twin.empty})
    with contextlib.suppress(Exception):  # tracing will fail too, and plain calls take over
        f(time, y.copy())
        if twin.places:
            twin.places.clear()
            f(time, y.copy())
    twin.learning = False
    return f


def _looked_up(curve: Callable[[Any], Any], knots: Any, x: Any) -> Any:
    if type(x) is not Traced or x.call.budget <= 0:
        return curve(_escaped(x))
    x._note(np.searchsorted(knots, x.values, "right"))
    values = curve(x.values)
    if values.shape == x.values.shape:
        return Traced(values, x.call, x.timer)
    return curve(_escaped(x))


def reads(f: Any, argument: int = 0) -> bool:
    """False only for a plain function whose code never mentions this argument."""
    if isinstance(f, functools.partial):
        return reads(f.func, argument + len(f.args))
    return not inspect.isfunction(f) or f.__code__.co_argcount <= argument or _mentions(f.__code__, argument)


@functools.lru_cache
def _mentions(code: Any, argument: int) -> bool:
    named = [op.argval if isinstance(op.argval, tuple) else [op.argval] for op in dis.get_instructions(code)]
    return any(name in names for names in named for name in (code.co_varnames[argument], "locals"))
