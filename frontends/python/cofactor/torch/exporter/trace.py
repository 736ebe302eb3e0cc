"""From a module to a program whose operators have rules."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch._C import _functorch
from torch._decomp import decomposition_table
from torch.autograd import forward_ad
from torch.distributions import Distribution
from torch.export import ExportedProgram
from torch.fx.experimental import _config as shape_config

from .assumptions import hold_for
from .bodies import CONTROL_FLOW
from .custom_gradients import keeping_custom_gradients
from .derivatives import DERIVATIVES
from .errors import ExportError, line_of_error
from .examples import Examples
from .gradient_stops import keep_gradient_stops
from .libraries import library_settings
from .replacing import replacing
from .rules import find_rule
from .rules.registry import operator_name
from .side_effects import Watch, refuse_hidden_state
from .stand_ins import StandIns
from .subclasses import keeping_subclasses


@contextlib.contextmanager
def _tracer(failure: str) -> Iterator[None]:
    """Reports an error as an ExportError, and undoes the transforms that it left open."""
    depth, level = len(_functorch.get_interpreter_stack() or ()), forward_ad._current_level
    try:
        # Otherwise PyTorch takes an open size to be at least 2, and notes no guard for that.
        with (
            torch.inference_mode(False),
            shape_config.patch(backed_size_oblivious=True),
        ):
            yield
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(f"{failure}{line_of_error(error)}: {error}") from error
    finally:
        _functorch.pop_dynamic_layer_stack_and_undo_to_depth(depth)
        while forward_ad._current_level > level:
            forward_ad.exit_dual_level()


def _enter_as_no_grad(context: Any) -> None:
    context.grad_mode = torch.set_grad_enabled(not context.mode)


def _refuse_seeding(_: int) -> None:
    raise NotImplementedError("a file cannot seed its random numbers: give the session a seed")


def _leave_in_place(module: torch.nn.Module, convert: Any, recurse: bool = True) -> torch.nn.Module:
    """For `self.to(x)` in a forward, which PyTorch cannot trace even if it changes nothing."""
    for x in (*module.parameters(recurse), *module.buffers(recurse)):
        if convert(x).dtype != x.dtype:
            raise NotImplementedError("it changes the type of a module: do that before the export")
    return module


_REPLACEMENTS: dict[str, Callable[..., Any]] = {
    **CONTROL_FLOW,
    **DERIVATIVES,
    "torch.nn:Module._apply": _leave_in_place,
    "torch.random:manual_seed": _refuse_seeding,
}


def _export(module: torch.nn.Module, examples: Examples, watch: Watch) -> ExportedProgram:
    shapes = examples.shapes_for_tracing()
    with (
        _tracer(f"cannot trace {type(module).__name__}"),
        watch.tracing(),
        keeping_custom_gradients(),
        # A distribution checks its arguments by branching on their values.
        mock.patch.object(Distribution, "_validate_args", False),
        # The one in C takes no open sizes.
        mock.patch.object(torch._C, "_infer_size", torch.broadcast_shapes),
        # A trace shows where the code turns gradients off, but not by inference_mode().
        torch.enable_grad(),
        mock.patch.multiple(
            torch.inference_mode,
            __enter__=_enter_as_no_grad,
            __exit__=lambda context, *error: context.grad_mode.__exit__(*error),
        ),
        StandIns(),
        keeping_subclasses(module, examples.given),
        library_settings(),
        replacing(_REPLACEMENTS),
    ):
        return torch.export.export(
            module, examples.args, examples.kwargs, dynamic_shapes=shapes, strict=False
        )


def trace(module: torch.nn.Module, examples: Examples) -> ExportedProgram:
    if any(part._backward_hooks or part._backward_pre_hooks for part in module.modules()):
        raise ExportError(
            f"cannot export {type(module).__name__}: it has hooks for its backward pass"
        )
    watch = Watch(module)
    program = _export(module, examples, watch)
    if examples.are_widened() and not hold_for(program, examples.given_shapes()):
        warnings.warn(
            "the code treats an open size of 0 or 1 unlike a larger one, so the file fixes it",
            stacklevel=3,
        )
        examples.fix_small_sizes()
        program = _export(module, examples, watch)
    if watch.changed:
        refuse_hidden_state(module, *examples.given, watch.changed)
    return program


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
    keep_gradient_stops(program)
    wider = {op: how for op, how in decomposition_table.items() if op.namespace == "aten"}
    table = wider | dict(torch.export.default_decompositions().items())
    table = {op: how for op, how in table.items() if not find_rule(op)}
    open_before = _open_sizes(program)
    with _tracer("PyTorch cannot decompose the trace"):
        decomposed = program.run_decompositions(table)
    if fixed := open_before - _open_sizes(decomposed):
        suspects = {
            operator_name(node.target) for node in program.graph.nodes if node.target in table
        }
        raise ExportError(
            f"cannot leave {min(fixed)} open, since PyTorch's decomposition of one of these "
            f"fixes it: {', '.join(sorted(suspects))}"
        )
    return decomposed
