"""Makes an ONNX model of a traced program: its inputs, weights and outputs, and their names."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import helper
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from .errors import ExportError, UnsupportedError
from .graph import (
    LINALG_DOMAIN,
    OPSET,
    Graph,
    Value,
    all_nodes,
    element_type,
    live_nodes,
    names_read,
    tensor_proto,
)
from .translate import describe, translate

AxisNames = Mapping[int, str]


def _reserve(graph: Graph, given: Sequence[str], count: int, what: str) -> None:
    if len(given) > count:
        raise ValueError(f"{what}_names has {len(given)} names, but there are {count} {what}s")
    for name in given:
        if graph.unique_name(name) != name:
            raise ValueError(f'the name "{name}" is given to two inputs or outputs')


def _stop_gradient_function() -> onnx.FunctionProto:
    """With this body, other runtimes can run the operator."""
    body, opsets = [helper.make_node("Identity", ["X"], ["Y"])], [helper.make_opsetid("", OPSET)]
    return helper.make_function(LINALG_DOMAIN, "StopGradient", ["X"], ["Y"], body, opsets)


class _Signature:
    """Declares inputs and outputs. An open size that one input has named keeps that name."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def learn(self, example: Any, names: AxisNames) -> None:
        for axis, name in names.items():
            self._names.setdefault(str(example.shape[axis]), name)

    def declare(self, name: str, example: Any, names: AxisNames) -> onnx.ValueInfoProto:
        dtype, shape = describe(example)
        sizes = [
            n if isinstance(n, int) else names.get(axis) or self._names.get(str(n), str(n))
            for axis, n in enumerate(shape)
        ]
        try:
            return helper.make_tensor_value_info(name, element_type(dtype), sizes)
        except UnsupportedError as reason:
            raise ExportError(f'cannot export "{name}": {reason}') from None


def make_model(
    program: torch.export.ExportedProgram,
    input_names: Sequence[str],
    output_names: Sequence[str],
    axis_names: Sequence[AxisNames],
) -> onnx.ModelProto:
    """Parameters become initializers. Buffers and other tensors become Constant nodes.

    `axis_names` has an entry for each of the first inputs.
    """
    signature, fx_graph = program.graph_signature, program.graph
    placeholders = list(
        zip(signature.input_specs, fx_graph.find_nodes(op="placeholder"), strict=True)
    )
    arguments = [
        node
        for spec, node in placeholders
        if spec.kind == InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    ]
    results = [
        result
        for spec, result in zip(signature.output_specs, fx_graph.output_node().args[0], strict=True)
        if spec.kind == OutputKind.USER_OUTPUT and result is not None
    ]
    graph = Graph()
    _reserve(graph, input_names, len(arguments), "input")
    _reserve(graph, output_names, len(results), "output")
    inputs = [*input_names, *(graph.unique_name(x.name) for x in arguments[len(input_names) :])]
    outputs = [*output_names] + [
        graph.unique_name(getattr(y, "name", "output")) for y in results[len(output_names) :]
    ]

    tensors = {**program.state_dict, **program.constants}
    weights: dict[str, torch.Tensor] = {}
    values: list[Any] = []
    for spec, node in placeholders:
        if node in arguments:
            dtype, shape = describe(node.meta["val"])
            values.append(Value(graph, inputs[arguments.index(node)], dtype).shaped(shape))
        elif spec.kind == InputKind.PARAMETER:
            name, weight = graph.unique_name(spec.target), tensors[spec.target]
            weights[name] = weight
            values.append(Value(graph, name, weight.dtype).shaped(weight.shape))
        elif spec.kind in (InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
            values.append(graph.tensor(tensors[spec.target], spec.target))
        else:
            values.append(getattr(spec.arg, "value", None))
    computed = translate(graph, program.graph_module, *values, results=results)
    for value, name in zip(computed, outputs, strict=True):
        graph.nodes.append(helper.make_node("Identity", [value.name], [name]))
    nodes = live_nodes(graph.constants + graph.nodes, outputs)

    declarations = _Signature()
    named = list(zip(inputs, arguments, [*axis_names, *[{}] * len(inputs)], strict=False))
    for _, node, names in named:
        declarations.learn(node.meta["val"], names)
    proto = helper.make_graph(
        nodes,
        "main",
        [declarations.declare(name, node.meta["val"], names) for name, node, names in named],
        [
            declarations.declare(name, y.meta["val"] if isinstance(y, torch.fx.Node) else y, {})
            for name, y in zip(outputs, results, strict=True)
        ],
    )
    detaches = any(node.op_type == "StopGradient" for node in all_nodes(nodes))
    model = helper.make_model(
        proto,
        ir_version=10,
        producer_name="cofactor",
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(LINALG_DOMAIN, 1)],
        functions=[_stop_gradient_function()] if detaches else [],
    )
    read = names_read(nodes)
    for name, weight in weights.items():
        if name in read:
            model.graph.initializer.append(tensor_proto(weight, name))
    return model
