"""The interface of onnx.backend. Pass this module wherever a backend is expected."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from cofactor._arrays import Array
from cofactor._model import Model
from cofactor._session import Session

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_SESSION_OPTIONS = {"threads", "on_failure", "check_condition", "fuse"}


class PreparedModel(base.BackendRep):
    def __init__(self, session: Session) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [o.name for o in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping by name, a list in the model's order, or the only input."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [info.name for info in self.session.get_inputs()]
            if len(arrays) != len(names):
                raise ValueError(f"the model needs {len(names)} inputs, not {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        return self._outputs(*self.session.run(None, inputs))


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    """`device` is "CPU", "CUDA" or "CUDA:N". Keywords that a Session does not take are ignored."""
    options = {key: kwargs[key] for key in kwargs.keys() & _SESSION_OPTIONS}
    return PreparedModel(Session(model, device.lower(), **options))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Array],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int = onnx.defs.onnx_opset_version(),
    **kwargs: Any,
) -> tuple[Any, ...]:
    """`inputs` has an array for each input that the node names. The outputs' types are inferred."""
    feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in feed.items()
    ]
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = onnx.helper.make_graph([node], node.op_type, declared, outputs)
    opsets = [onnx.helper.make_opsetid("", opset_version)]
    return run_model(onnx.helper.make_model(graph, opset_imports=opsets), feed, device, **kwargs)


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether the model's operators and types are all supported. An invalid model raises."""
    try:
        Model(model)
    except NotImplementedError:
        return False
    return True


def supports_device(device: str) -> bool:
    try:
        run_node(onnx.helper.make_node("Identity", ["x"], ["y"]), [0.0], device, opset_version=21)
    except (RuntimeError, ValueError):
        return False
    return True
