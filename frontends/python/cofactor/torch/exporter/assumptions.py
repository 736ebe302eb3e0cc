"""What tracing assumed about the open sizes, which the file must check.

A branch on a size or a split into a number of parts is decided once, by the example. PyTorch notes
each such decision as a guard: a SymPy condition on the symbols of the inputs' sizes.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import sympy
import torch
from torch.export import ExportedProgram

from .errors import ExportError, at_line
from .graph import Graph, Value

_TRACER = (str(Path(torch.__file__).parent / "_"), str(Path(torch.__file__).parent / "fx"))


class Assumption(NamedTuple):
    condition: sympy.Basic
    line: str  # as in " at model.py:12", if it is known


def input_examples(program: ExportedProgram) -> list[Any]:
    names = program.graph_signature.user_inputs
    return [x.meta["val"] for x in program.graph.find_nodes(op="placeholder") if x.name in names]


def _sizes(example: Any) -> Sequence[Any]:
    return example.shape if isinstance(example, torch.Tensor) else [example]


def _only_picks_a_layout(guard: Any) -> bool:
    """The tracer asks whether sizes are 0, 1 or equal to find strides, which no file has."""
    frame = guard.sloc.framework_loc
    if not (
        getattr(frame, "filename", "").startswith(_TRACER)
        or getattr(frame, "name", "") in ("__torch_function__", "_call_impl")
    ):
        return False
    large = {s: sympy.Dummy(integer=True, nonnegative=True) + 2 for s in guard.expr.free_symbols}
    asked = guard.expr.xreplace(large)
    expanded = asked.xreplace({part: sympy.expand(part) for part in asked.atoms(sympy.Rel)})
    return isinstance(guard.expr, sympy.Ne) or bool(expanded == sympy.true)


def find_assumptions(programs: Sequence[ExportedProgram], with_ranges: bool) -> list[Assumption]:
    """Of a program before and after its decomposition. The ranges are those of its `Dim`s."""
    found: dict[sympy.Basic, str] = {}
    for program in programs:
        sizes = [
            n for x in input_examples(program) for n in _sizes(x) if isinstance(n, torch.SymInt)
        ]
        if not sizes:
            continue
        environment = sizes[0].node.shape_env
        for guard in environment.guards:
            if not _only_picks_a_layout(guard):
                frame = guard.sloc.framework_loc
                line = at_line([(frame.filename, frame.lineno)]) if hasattr(frame, "lineno") else ""
                found.setdefault(environment.replace(guard.expr), line)
        for size in (n.node.expr for n in sizes if with_ranges):
            bounds = program.range_constraints.get(size)
            if bounds is not None and bounds.lower > 2:  # which PyTorch assumes of any size
                found.setdefault(size >= bounds.lower, "")
            if bounds is not None and isinstance(bounds.upper, sympy.Integer):
                found.setdefault(size <= bounds.upper, "")
    return [Assumption(*entry) for entry in found.items() if entry[0] != sympy.true]


def hold_for(program: ExportedProgram, shapes: Sequence[Sequence[int]]) -> bool:
    """Whether the trace is right for tensors of these shapes, where those differ from its own."""
    tensors = [x for x in input_examples(program) if isinstance(x, torch.Tensor)]
    actual = {
        n.node.expr: sympy.Integer(size)
        for x, shape in zip(tensors, shapes, strict=True)
        for n, size in zip(x.shape, shape, strict=True)
        if isinstance(n, torch.SymInt)
    }
    conditions = [condition for condition, _ in find_assumptions([program], with_ranges=False)]
    for node in program.graph.nodes:
        if getattr(node.target, "__name__", "").startswith("squeeze"):
            x, *dims = node.args
            sizes = [x.meta["val"].shape[axis] for axis in squeezed_axes(x.meta["val"].ndim, *dims)]
            conditions += [sympy.Ne(n.node.expr, 1) for n in sizes if isinstance(n, torch.SymInt)]
    return all(condition.xreplace(actual) not in (False, sympy.false) for condition in conditions)


def squeezed_axes(rank: int, dim: int | list[int] | None = None) -> Sequence[int]:
    return range(rank) if dim is None or rank == 0 else [dim] if isinstance(dim, int) else dim


def _floor_quotient(a: Value, b: Value) -> Value:
    return (a / b).op("Floor")


def _remainder(a: Value, b: Value) -> Value:
    return a - _floor_quotient(a, b) * b


# By the name of SymPy's class. Sizes are exact in float64. More than two operands are folded.
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.invert,
    "Equality": Value.equals,
    "Unequality": lambda a, b: ~a.equals(b),
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Abs": abs,
    "Max": lambda a, b: a.op("Max", b),
    "Min": lambda a, b: a.op("Min", b),
    "OpaqueUnaryFn_sqrt": lambda a: a.op("Sqrt"),
    "RoundToInt": lambda a: a.op("Round"),
    **dict.fromkeys(["FloorDiv", "CleanDiv"], _floor_quotient),
    **dict.fromkeys(["Mod", "PythonMod"], _remainder),
    **dict.fromkeys(["Pow", "PowByNatural", "FloatPow"], operator.pow),
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], operator.truediv),
    **dict.fromkeys(["ToFloat", "Identity"], lambda a: a),
    **dict.fromkeys(["floor", "FloorToInt"], lambda a: a.op("Floor")),
    **dict.fromkeys(["ceiling", "CeilToInt"], lambda a: a.op("Ceil")),
    **dict.fromkeys(["TruncToInt", "TruncToFloat"], lambda a: a.to(torch.int64).to(a.dtype)),
}


def _evaluate(graph: Graph, expression: sympy.Basic, sizes: Mapping[sympy.Basic, Value]) -> Value:
    if expression in sizes:
        return sizes[expression]
    if expression.is_Number:
        return graph.value(float(expression), torch.float64)
    function = _FUNCTIONS[type(expression).__name__]
    operands = [_evaluate(graph, part, sizes) for part in expression.args]
    return functools.reduce(function, operands) if len(operands) > 1 else function(*operands)


def add_checks(
    graph: Graph,
    assumptions: Sequence[Assumption],
    inputs: Sequence[tuple[Value, Any, Mapping[int, str]]],
) -> None:
    """`inputs` has the value of each, its example, and the names of its axes."""
    sizes: dict[sympy.Basic, Value] = {}
    names: dict[sympy.Basic, sympy.Symbol] = {}
    checks = list(assumptions)
    for x, example, axis_names in inputs:
        for axis, n in enumerate(_sizes(example)):
            if not isinstance(n, torch.SymInt):
                continue
            name = sympy.Symbol(
                axis_names.get(axis) or (f"{x.name}.shape[{axis}]" if x.rank else x.name)
            )
            if names.get(n.node.expr) == name:
                continue  # a session checks sizes of one name by itself
            # The trace may have replaced this size by a formula of the others.
            own = (
                n.node.expr if n.node.expr.is_Symbol and n.node.expr not in sizes else sympy.Dummy()
            )
            sizes[own], names[own] = graph.value(x.size(axis) if x.rank else x, torch.float64), name
            if own != n.node.expr:
                checks.append(Assumption(sympy.Eq(own, n.node.expr, evaluate=False), ""))
    for condition, line in checks:
        with sympy.evaluate(False):
            text = sympy.sstr(condition.xreplace(names))
        try:
            graph.require(
                _evaluate(graph, condition, sizes), f"the model was traced for {text}{line}"
            )
        except KeyError:
            raise ExportError(f"cannot check {text}, which tracing assumed{line}") from None
