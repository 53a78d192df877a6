"""What crosses the pipe. Anything may go down to the worker; only data comes up.

A reply is JSON, a zero byte, and the contents of its arrays. The worker may send any bytes at all, so
nothing in a reply is unpickled, evaluated or simplified.
"""

import io
import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np
import sympy as sp

from course_lib.checks.formulas import MAX_NODES, OPERATIONS, unfinished
from course_lib.checks.verdict import Mistake
from course_lib.grading import limits

Symbols = dict[str, sp.Symbol]
Reply = tuple[str, list[str], Any]  # a status, words for people to read, and a value for a check

_MOST = limits.RESULT // 8  # entries of an array
_COLLECTIONS = {"tuple": tuple, "list": list, "set": set}
_OPERATIONS = {kind.__name__: kind for kind in OPERATIONS}
_SPECIAL = (sp.pi, sp.E, sp.I, sp.oo, -sp.oo, sp.zoo, sp.nan, sp.EulerGamma, sp.GoldenRatio)
_CONSTANTS = {type(constant).__name__: constant for constant in _SPECIAL}
# SymPy evaluates text that it is handed, so text comes up only if it could not be a call or a power.
_UNSAFE = re.compile(r"[^\w {}\\,:+\-/]")


def pack_request(request: Any) -> tuple[bytes, Symbols]:
    """The request as bytes, and the symbols in it, onto which those of the reply are mapped."""
    symbols: Symbols = {}

    class Noting(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, sp.Symbol):
                symbols[value.name] = value
            return super().reducer_override(value)

    Noting(packed := io.BytesIO()).dump(request)
    return packed.getvalue(), symbols


def pack_reply(status: str, words: Sequence[str] = (), value: Any = None) -> bytes:
    arrays: list[bytes] = []
    tree = _encode(value, arrays)
    return b"".join([json.dumps([status, words, tree]).encode(), b"\0", *arrays])


def unpack_reply(reply: bytes, symbols: Symbols) -> Reply:
    """Undo `pack_reply`, or raise a Mistake."""
    text, _, arrays = reply.partition(b"\0")
    if len(text) > limits.RESULT_TEXT:
        raise Mistake("result too large", "Your result is far larger than the statement asks for.")
    try:
        status, words, tree = json.loads(text)
        value = _decode(tree, io.BytesIO(arrays), symbols)
        return str(status), [str(word)[:500] for word in words[:50]], value
    except Mistake:
        raise
    except Exception:
        raise Mistake("unusable result", "Your result is not made of numbers, arrays and formulas.") from None


def _encode(value: Any, arrays: list[bytes]) -> Any:
    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays) for item in items]

    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str):
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            return ["objects", array.shape, each(array.ravel().tolist())]
        arrays.append(array.tobytes())
        return ["array" if isinstance(value, np.ndarray) else "scalar", array.shape, array.dtype.str]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, complex):
        return ["complex", value.real, value.imag]
    if isinstance(value, Fraction | Decimal):
        return ["fraction", *value.as_integer_ratio()]
    if isinstance(value, dict):
        return ["dict", each(value), each(value.values())]
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return [tag, each(value)]
    if isinstance(value, sp.MatrixBase):
        return ["matrix", value.shape, each(value.flat())]
    if isinstance(value, sp.Expr) and not value.is_Matrix:
        return ["formula", [_node(node) for node in islice(sp.preorder_traversal(value), MAX_NODES + 2)]]
    if hasattr(value, "__array__") or isinstance(value, Sequence | sp.NDimArray | sp.Tuple):
        return _encode(np.asarray(value), arrays)
    return ["other", type(value).__name__]


def _node(node: Any) -> list[Any]:
    if isinstance(node, sp.Symbol):
        return ["Symbol", node.name]
    if isinstance(node, sp.Rational):
        return ["Rational", int(node.p), int(node.q)]
    return ["Float", float(node)] if isinstance(node, sp.Float) else [type(node).__name__, len(node.args)]


def _decode(tree: Any, arrays: io.BytesIO, symbols: Symbols) -> Any:
    def each(trees: Any) -> list[Any]:
        return [_decode(branch, arrays, symbols) for branch in trees]

    match tree:
        case None | bool() | int() | float():
            return tree
        case str():
            return _stand_in("str") if _UNSAFE.search(tree) else tree
        case ["array" | "scalar" as tag, shape, str(code)] if re.fullmatch(r"[<>|][biufc]\d+", code):
            content = bytearray(arrays.read(_size(shape) * np.dtype(code).itemsize))
            array = np.frombuffer(content, code).reshape(shape)
            return array if tag == "array" else array[()]
        case ["objects", shape, entries]:
            return np.fromiter(each(entries), object, _size(shape)).reshape(shape)
        case ["complex", float(real), float(imaginary)]:
            return complex(real, imaginary)
        case ["fraction", int(p), int(q)]:
            return Fraction(p, q)
        case ["dict", keys, values]:
            return dict(zip(each(keys), each(values)))
        case ["matrix", [rows, columns], entries]:
            flat = [sp.sympify(entry, strict=True) for entry in each(entries)]
            return sp.Matrix(rows, columns, flat[: _size([rows, columns])])
        case ["formula", nodes]:
            return _formula(nodes, symbols)
        case ["other", str(name)]:
            return _stand_in(name)
        case [tag, items]:
            return _COLLECTIONS[tag](each(items))
    raise ValueError("unknown form")


def _size(shape: list[int]) -> int:
    if any(type(n) is not int or n < 0 for n in shape) or math.prod(n or 1 for n in shape) > _MOST:
        raise ValueError("impossible shape")
    return math.prod(shape)


def _stand_in(name: str) -> Any:
    """An object with nothing but its type's name, so that the check says what it says in the notebook."""
    name = _UNSAFE.sub("_", name[:80])
    return type(name, (), {"__repr__": lambda _: f"<{name}>"})()


def _formula(nodes: list[Any], symbols: Symbols) -> sp.Expr:
    """Rebuild a tree from its nodes in pre-order. Read backwards, each node's arguments come before it."""
    for kind, *_ in nodes[: MAX_NODES + 1]:
        if kind not in ("Symbol", "Rational", "Float", *_CONSTANTS, *_OPERATIONS):
            raise unfinished(str(kind)[:80])
    if len(nodes) > MAX_NODES + 1:
        raise Mistake("formula too large", f"Your result has over {MAX_NODES} nodes. Simplify it.")
    stack = []
    for node in reversed(nodes):
        match node:
            case ["Symbol", str(name)]:
                stack.append(symbols[name] if name in symbols else sp.Symbol(_UNSAFE.sub("_", name[:80])))
            case ["Rational", int(p), int(q)]:
                stack.append(sp.Rational(p, q))
            case ["Float", float(number)]:
                stack.append(sp.Float(number))
            case [kind, 0]:
                stack.append(_CONSTANTS[kind])
            case [kind, count]:
                stack.append(_OPERATIONS[kind](*[stack.pop() for _ in range(count)], evaluate=False))
    (expression,) = stack
    return expression
