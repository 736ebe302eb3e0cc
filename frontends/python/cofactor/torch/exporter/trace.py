"""From a module to a program whose operators have rules."""

import torch
from torch._decomp import decomposition_table
from torch.distributions import Distribution
from torch.export import ExportedProgram

from .errors import ExportError
from .examples import Examples
from .gradient_stops import keep_gradient_stops
from .rules import find_rule
from .rules.registry import operator_name
from .stand_ins import StandIns


def trace(module: torch.nn.Module, examples: Examples) -> ExportedProgram:
    shapes = examples.shapes_for_tracing()
    # A distribution checks its arguments by branching on their values.
    validated = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        # With gradients on, so that the trace shows where the code turns them off.
        with torch.enable_grad(), StandIns():
            return torch.export.export(
                module, examples.args, examples.kwargs, dynamic_shapes=shapes, strict=False
            )
    except Exception as error:
        raise ExportError(f"cannot trace {type(module).__name__}: {error}") from error
    finally:
        Distribution.set_default_validate_args(validated)


def _open_sizes(program: ExportedProgram) -> set[str]:
    """A symbol that turns out to be fixed prints as its value."""
    examples = {x.name: x.meta.get("val") for x in program.graph.find_nodes(op="placeholder")}
    return {
        f"axis {axis} of {name}"
        for name, example in examples.items()
        for axis, size in enumerate(getattr(example, "shape", ()))
        if not str(size).isdigit()
    }


def decompose(program: ExportedProgram) -> ExportedProgram:
    """Removes mutation, and lets PyTorch express what has no rule by other operators."""
    keep_gradient_stops(program.graph_module)
    wider = {op: how for op, how in decomposition_table.items() if op.namespace == "aten"}
    table = wider | dict(torch.export.default_decompositions().items())
    table = {op: how for op, how in table.items() if not find_rule(op)}
    open_before = _open_sizes(program)
    try:
        decomposed = program.run_decompositions(table)
    except Exception as error:
        raise ExportError(f"PyTorch cannot decompose the trace: {error}") from error
    if fixed := open_before - _open_sizes(decomposed):
        suspects = {
            operator_name(node.target) for node in program.graph.nodes if node.target in table
        }
        raise ExportError(
            f"cannot leave {min(fixed)} open, since PyTorch's decomposition of one of these "
            f"fixes it: {', '.join(sorted(suspects))}"
        )
    return decomposed
