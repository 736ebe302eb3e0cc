"""The entry point, with the arguments of torch.onnx.export."""

import copy
import inspect
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import onnx
import torch

from .examples import Examples
from .graph import OPSET
from .model import make_model
from .trace import decompose, trace

Destination = str | os.PathLike[str] | IO[bytes]

# Arguments of torch.onnx.export that choose its method or its reports, not what the file computes.
_WITHOUT_EFFECT = {
    *("artifacts_dir", "autograd_inlining", "custom_opsets", "do_constant_folding", "dynamo"),
    *("dump_exported_program", "export_modules_as_functions", "fallback", "operator_export_type"),
    *("optimize", "profile", "report", "training", "verbose"),
}
# A protobuf message holds under 2 GiB. This leaves room for the nodes.
_MOST_BYTES_INSIDE = 2**31 - 2**27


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
        path = Path(destination)
        if not path.parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
        size = sum(len(weight.raw_data) for weight in model.graph.initializer)
        external_data = external_data or size > _MOST_BYTES_INSIDE
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            onnx.save_model(
                copy.deepcopy(model) if external_data else model,  # saving takes the weights out
                Path(folder, path.name),
                format="protobuf",
                save_as_external_data=external_data,
                location=f"{path.name}.data",
            )
            for written in sorted(Path(folder).iterdir(), reverse=True):  # the model last
                written.replace(path.with_name(written.name))


def _as_module(function: Callable[..., Any]) -> torch.nn.Module:
    module: torch.nn.Module = type(
        getattr(function, "__name__", "function"), (torch.nn.Module,), {}
    )()
    is_builtin = inspect.isbuiltin(function)  # these have no signature
    module.forward = (lambda *args, **kw: function(*args, **kw)) if is_builtin else function
    return module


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
        program = trace(module, examples)
    proto = make_model(decompose(program), input_names, output_names, examples.axis_names())

    if keep_initializers_as_inputs or not export_params:
        for weight in proto.graph.initializer:
            declared = onnx.helper.make_tensor_value_info(
                weight.name, weight.data_type, weight.dims
            )
            proto.graph.input.append(declared)
    if not export_params:
        proto.graph.ClearField("initializer")
    exported = Exported(proto)
    if f is not None:
        exported.save(f, external_data=external_data)
    return exported
