"""Makes an ONNX model of a traced program: its inputs, weights and outputs, and their names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import helper
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from cofactor._model import Model

from .assumptions import Assumption, add_checks
from .errors import ExportError, UnsupportedError
from .graph import (
    LINALG_DOMAIN,
    OPSET_WITH_CUMPROD,
    TRANSFORM_DOMAIN,
    Graph,
    Value,
    all_nodes,
    element_type,
    live_nodes,
    names_read,
    tensor_proto,
)
from .subclasses import plain
from .translate import describe, translate

AxisNames = Mapping[int, str]

_STATE_KEY = "cofactor.state."
_UPDATES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def _reserve(graph: Graph, given: Sequence[str], count: int, what: str) -> None:
    if len(given) > count:
        raise ValueError(f"{what}_names has {len(given)} names, but there are {count} {what}s")
    for name in given:
        if graph.unique_name(name) != name:
            raise ValueError(f'the name "{name}" is given to two inputs or outputs')


def _as_functions(nodes: Sequence[onnx.NodeProto], opset: int) -> list[onnx.FunctionProto]:
    """With these bodies, other runtimes can run the operators that only change gradients."""
    functions = []
    for op in ("StopGradient", "CustomGradient"):
        if count := max((len(node.input) for node in nodes if node.op_type == op), default=0):
            inputs, body = (
                [f"X{i}" for i in range(count)],
                [helper.make_node("Identity", ["X0"], ["Y"])],
            )
            opsets = [helper.make_opsetid("", opset)]
            functions.append(helper.make_function(LINALG_DOMAIN, op, inputs, ["Y"], body, opsets))
    return functions


def _argument_names(program: torch.export.ExportedProgram) -> list[str]:
    """For each leaf of the arguments: its parameter and keys. The tracer's are in lower case."""
    spec = program.call_spec.in_spec
    args, kwargs = pytree.tree_unflatten(range(spec.num_leaves), spec)
    parameters = program.module_call_graph[0].signature.forward_arg_names or []
    by_name = dict(zip(parameters, args, strict=False)) | kwargs
    names = {
        leaf: "_".join(re.findall(r"\w+", pytree.keystr(path)))
        for path, leaf in pytree.tree_leaves_with_path(by_name)
    }
    return [names.get(leaf, "input") for leaf in range(spec.num_leaves)]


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


def _with_transforms_applied(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        applied = onnx.load_from_string(Model(model).to_bytes())
    except (ValueError, NotImplementedError) as error:
        raise ExportError(f"cannot export a derivative or a vmap: {error}") from None
    for output, declared in zip(applied.graph.output, model.graph.output, strict=True):
        output.type.CopyFrom(declared.type)
    return applied


def make_model(
    program: torch.export.ExportedProgram,
    input_names: Sequence[str],
    output_names: Sequence[str],
    axis_names: Sequence[AxisNames],
    assumptions: Sequence[Assumption],
) -> onnx.ModelProto:
    """Parameters become initializers, and other tensors Constant nodes. Those that the program
    updates become state: an input with a default, an output, and an entry in the metadata.

    `axis_names` has an entry for each of the first inputs.
    """
    signature, fx_graph = program.graph_signature, program.graph
    placeholders = list(
        zip(signature.input_specs, fx_graph.find_nodes(op="placeholder"), strict=True)
    )
    given = [(spec, node) for spec, node in placeholders if spec.kind == InputKind.USER_INPUT]
    arguments = {
        node: name
        for (spec, node), name in zip(given, _argument_names(program), strict=True)
        if not isinstance(spec.arg, ConstantArgument)
    }
    returned = list(zip(signature.output_specs, fx_graph.output_node().args[0], strict=True))
    results = [y for spec, y in returned if spec.kind == OutputKind.USER_OUTPUT and y is not None]
    updates = {spec.target: y for spec, y in returned if spec.kind in _UPDATES}

    graph = Graph()
    _reserve(graph, input_names, len(arguments), "input")
    _reserve(graph, output_names, len(results), "output")
    inputs = [*input_names, *map(graph.unique_name, list(arguments.values())[len(input_names) :])]
    state = {target: graph.unique_name(target) for target in updates}
    outputs = [*output_names] + [
        graph.unique_name(getattr(y, "name", "output")) for y in results[len(output_names) :]
    ]
    next_state = {name: graph.unique_name(f"{name}_next") for name in state.values()}
    results, outputs = [*results, *updates.values()], [*outputs, *next_state.values()]

    tensors = {name: plain(x) for name, x in (program.state_dict | program.constants).items()}
    weights: dict[str, torch.Tensor] = {}
    values: dict[torch.fx.Node, Any] = {}
    input_of = dict(zip(arguments, inputs, strict=True))
    for spec, node in placeholders:
        if node in arguments:
            dtype, shape = describe(node.meta["val"])
            values[node] = Value(graph, input_of[node], dtype).shaped(shape)
        elif spec.kind == InputKind.PARAMETER or spec.target in state:
            name = state.get(spec.target) or graph.unique_name(spec.target)
            weights[name] = weight = tensors[spec.target]
            values[node] = Value(graph, name, weight.dtype).shaped(weight.shape)
        elif spec.kind in (InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
            values[node] = graph.tensor(tensors[spec.target], spec.target)
        else:
            values[node] = getattr(spec.arg, "value", None)

    named = [
        (values[node], node.meta["val"], names)
        for node, names in zip(arguments, [*axis_names, *[{}] * len(inputs)], strict=False)
    ]
    graph.label = "sizes"
    add_checks(graph, assumptions, named)
    computed = translate(graph, program.graph_module, *values.values(), results=results)
    for value, name in zip(graph.after_checks(computed), outputs, strict=True):
        graph.nodes.append(helper.make_node("Identity", [value.name], [name]))
    nodes = live_nodes(graph.constants + graph.nodes, outputs)

    declarations = _Signature()
    for _, example, names in named:
        declarations.learn(example, names)
    proto = helper.make_graph(
        nodes,
        "main",
        [declarations.declare(x.name, example, names) for x, example, names in named]
        + [declarations.declare(name, weights[name], {}) for name in next_state],
        [
            declarations.declare(name, y.meta["val"] if isinstance(y, torch.fx.Node) else y, {})
            for name, y in zip(outputs, results, strict=True)
        ],
    )
    every_node = list(all_nodes(nodes))
    if any(node.op_type == "CumProd" for node in every_node):
        graph.opsets[""] = OPSET_WITH_CUMPROD
    model = helper.make_model(
        proto,
        ir_version=10,
        producer_name="cofactor",
        opset_imports=[helper.make_opsetid(*opset) for opset in graph.opsets.items()],
        functions=_as_functions(every_node, graph.opsets[""]),
    )
    helper.set_model_props(model, {_STATE_KEY + name: y for name, y in next_state.items()})
    read = names_read(nodes) | next_state.keys()
    for name, weight in weights.items():
        if name in read:
            model.graph.initializer.append(tensor_proto(weight, name))
    has_transforms = any(node.domain == TRANSFORM_DOMAIN for node in every_node)
    return _with_transforms_applied(model) if has_transforms else model
