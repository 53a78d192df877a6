"""Derivations on SymPy: scalar flow graphs (lesson 02) and systems with symbolic indices (lesson 03)."""

from course_lib.symbolic.flow_graph import FlowGraph
from course_lib.symbolic.indexed import Derivation, derive
from course_lib.symbolic.system import OutOfReach, indices, sigmoid
from course_lib.symbolic.typeset import show

__all__ = ["Derivation", "FlowGraph", "OutOfReach", "derive", "indices", "show", "sigmoid"]
