"""The entry point, with the arguments of torch.onnx.export."""

import contextlib
import copy
import inspect
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import onnx
import torch
from onnx.external_data_helper import set_external_data

from .assumptions import find_assumptions
from .examples import Examples
from .graph import OPSET
from .model import make_model
from .trace import decompose, trace

Destination = str | os.PathLike[str] | IO[bytes]

# Arguments of torch.onnx.export that choose its method or its reports, not what the file computes.
_WITHOUT_EFFECT = {
    *("artifacts_dir", "autograd_inlining", "custom_opsets", "do_constant_folding", "dynamo"),
    *("dump_exported_program", "export_modules_as_functions", "fallback", "operator_export_type"),
    *("optimize", "profile", "report", "verbose"),
}
# A protobuf message holds under 2 GiB. This leaves room for the nodes.
_MOST_BYTES_INSIDE = 2**31 - 2**27
_LEAST_BYTES_OUTSIDE = 1024


@dataclass(frozen=True)
class Exported:
    model_proto: onnx.ModelProto

    def save(self, destination: Destination, *, external_data: bool = False) -> None:
        """Writes the model. A file appears whole or not at all.

        With `external_data`, or if they are too large for the model, the weights go into a second
        file, whose name ends in ".data".
        """
        model = self.model_proto
        if not isinstance(destination, str | os.PathLike):
            destination.write(model.SerializeToString())
            return
        path = Path(destination).resolve()
        if not path.parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
        size = sum(len(weight.raw_data) for weight in model.graph.initializer)
        if external_data or size > _MOST_BYTES_INSIDE:
            model = copy.deepcopy(model)  # saving takes the weights out
            for weight in model.graph.initializer:
                if len(weight.raw_data) >= _LEAST_BYTES_OUTSIDE:
                    set_external_data(weight, f"{path.name}.data")
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            onnx.save_model(model, Path(folder, path.name), format="protobuf")
            for written in sorted(Path(folder).iterdir(), reverse=True):  # the model last
                target = path.with_name(written.name)
                if target.is_file():
                    shutil.copymode(target, written)
                written.replace(target)


def _as_module(function: Callable[..., Any]) -> torch.nn.Module:
    module: torch.nn.Module = type(
        getattr(function, "__name__", "function"), (torch.nn.Module,), {}
    )()

    # The tracer needs a Python function, which a builtin or an object with __call__ is not.
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    module.forward = call
    with contextlib.suppress(ValueError):  # a builtin has no signature, nor has a wrapper of one
        vars(call)["__signature__"] = inspect.signature(function)
        module.forward = function if hasattr(function, "__code__") else call
    return module


@contextlib.contextmanager
def _in_mode(module: torch.nn.Module, training: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    choices = torch.onnx.TrainingMode
    if training is not None and training != choices.PRESERVE:
        module.train(training is True or training == choices.TRAINING)
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def _make_weights_inputs(graph: onnx.GraphProto, *, with_defaults: bool) -> None:
    state = {declared.name for declared in graph.input}
    for weight in [weight for weight in graph.initializer if weight.name not in state]:
        graph.input.append(
            onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
        if not with_defaults:
            graph.initializer.remove(weight)


def export(
    model: Callable[..., Any] | torch.export.ExportedProgram,
    args: Any = (),
    f: Destination | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: Any = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    opset_version: int | None = None,
    external_data: bool = False,
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    training: torch.onnx.TrainingMode | bool | None = None,
    **options: Any,
) -> Exported:
    """Traces a module or a function on example arguments, and writes it to `f` if that is given.

    Each tensor among `args` and `kwargs` becomes an input, and other arguments are fixed. Sizes are
    fixed too, but for those in `dynamic_shapes`, such as `({0: "batch"}, None)`, or `dynamic_axes`.
    Raises ExportError, which names the function, for code that a file cannot express.
    """
    for name, value in options.items():
        if value and name not in _WITHOUT_EFFECT:
            raise TypeError(f"cofactor.torch.export does not support the argument {name}")
    if opset_version not in (None, OPSET):
        warnings.warn(f"the file has opset {OPSET}, not {opset_version}", stacklevel=2)
    input_names, output_names = input_names or [], output_names or []

    examples = Examples(tuple(args) if isinstance(args, tuple | list) else (args,), kwargs or {})
    if isinstance(model, torch.export.ExportedProgram):
        program = copy.deepcopy(model)
    else:
        module = model if isinstance(model, torch.nn.Module) else _as_module(model)
        if dynamic_shapes:
            examples.open_shapes(module, dynamic_shapes)
        elif dynamic_axes:
            examples.open_axes(module, input_names, output_names, dynamic_axes)
        with _in_mode(module, training):
            program = trace(module, examples)
    decomposed = decompose(program)
    assumptions = find_assumptions(
        [program, decomposed], with_ranges=isinstance(model, torch.export.ExportedProgram)
    )
    proto = make_model(decomposed, input_names, output_names, examples.axis_names(), assumptions)
    if keep_initializers_as_inputs or not export_params:
        _make_weights_inputs(proto.graph, with_defaults=export_params)
    exported = Exported(proto)
    if f is not None:
        exported.save(f, external_data=external_data)
    return exported
