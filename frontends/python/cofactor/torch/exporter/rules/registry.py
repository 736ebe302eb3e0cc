"""The table of rules.

A rule takes a Call and then the operator's arguments, with the names and defaults of its ATen
schema. Tensors and open sizes arrive as Values. It returns a Value or a sequence of them, which the
translator converts to the types that PyTorch gives. A result that it cannot give is None.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ..graph import Graph, Operand, Value

Rule = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)
_RULES: dict[str, Rule] = {}


@dataclass(frozen=True)
class Call:
    graph: Graph
    dtype: torch.dtype  # of the first result
    shape: tuple[int | None, ...]  # of the first result
    examples: tuple[Any, ...]  # the positional arguments as they were traced
    line: str  # of the user's code, as in " at model.py:12"

    def cast(self, x: Operand) -> Value:
        """An argument in the type of the first result."""
        return self.graph.value(x, self.dtype)


def rule(*names: str) -> Callable[[_R], _R]:
    """A name such as "div" stands for all overloads that have no rule of their own.

    One outside ATen has its namespace, as in "prims::iota" or "python::floordiv".
    """

    def register(function: _R) -> _R:
        for name in names:
            assert name not in _RULES, name
            _RULES[name] = function
        return function

    return register


def operator_name(target: Any) -> str:
    """As in "div.Tensor_mode", for the target of an FX node."""
    namespace = getattr(target, "namespace", "python")
    return str(target.__name__) if namespace == "aten" else f"{namespace}::{target.__name__}"


def find_rule(target: Any) -> Rule | None:
    name = operator_name(target)
    if name in _RULES:
        return _RULES[name]
    return _RULES.get(name.partition(".")[0])
