"""Derivations on SymPy: scalar flow graphs (lesson 02) and systems with symbolic indices (lesson 03)."""

from course_lib.symbolic.flow_graph import FlowGraph
from course_lib.symbolic.functions import sigmoid
from course_lib.symbolic.indexed import Derivation, derive
from course_lib.symbolic.printer import at
from course_lib.symbolic.system import OutOfReach, indices
from course_lib.symbolic.typeset import show

__all__ = ["Derivation", "FlowGraph", "OutOfReach", "at", "derive", "indices", "show", "sigmoid"]
