"""Applies the rules to the nodes of an FX graph."""

import functools
import operator
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .errors import ExportError, UnsupportedError, line_of_node
from .graph import Graph, Value
from .rules import Call, find_rule, moves_data
from .rules.control import assertion
from .rules.registry import operator_name

_HALF_TYPES = (torch.float16, torch.bfloat16)


def describe(example: Any) -> tuple[torch.dtype, tuple[Any, ...]]:
    """The type and shape that a traced tensor or number has in a file."""
    if isinstance(example, torch.Tensor):
        return example.dtype, tuple(example.shape)
    if isinstance(example, bool | torch.SymBool):
        return torch.bool, ()
    return torch.int64 if isinstance(example, int | torch.SymInt) else torch.float64, ()


def as_traced(graph: Graph, result: Any, example: Any) -> Any:
    """Gives results the types and shapes of their examples."""
    if isinstance(example, list | tuple):
        return [as_traced(graph, *pair) for pair in zip(result, example, strict=True)]
    if result is None:
        return None
    dtype, shape = describe(example)
    return graph.value(result, dtype).shaped(shape)


def _example(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, fx.Node) else node


def _origin(node: fx.Node) -> str:
    """The function that the user called, the operator that it came to, and the line."""
    name = operator_name(node.target).partition(".")[0]
    function = node.meta.get("torch_fn", ("", name))[1].rpartition(".")[2]
    origin = name if function == name else f"{function} (traced as {name})"
    return origin + line_of_node(node)


def _widened(x: Any) -> Any:
    return x.to(torch.float32) if isinstance(x, Value) and x.dtype in _HALF_TYPES else x


def _apply(graph: Graph, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
    arguments: Any = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    # What cannot be exported is an error only if something needs it.
    is_custom = node.target is torch.ops.cofactor.custom_gradient.default
    for x in pytree.tree_leaves(arguments[0][:3] if is_custom else arguments):
        if isinstance(x, ExportError):
            raise x
    if node.target is operator.getitem:
        results, position = arguments[0]
        if results[position] is None:
            raise ExportError(f"cannot export result {position} of {_origin(node.args[0])}")
        return results[position]
    example = _example(node)
    dtype, shape = describe(example[0] if isinstance(example, list | tuple) else example)
    sizes = tuple(n if isinstance(n, int) else None for n in shape)

    graph.label = node.name
    try:
        rule = find_rule(node.target)
        if rule is None:
            is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            raise UnsupportedError(
                "a file has no random numbers: pass them in, or call eval() to turn dropout off"
                if is_random
                else "no operator of ONNX or cofactor.linalg is known to compute it"
            )
        if not moves_data(rule):  # as in PyTorch, 16-bit floats are rounded once for each function
            arguments = fx.node.map_aggregate(arguments, _widened)
            dtype = torch.float32 if dtype in _HALF_TYPES else dtype
        call = Call(graph, dtype, sizes, tuple(map(_example, node.args)), line_of_node(node))
        return as_traced(graph, rule(call, *arguments[0], **arguments[1]), example)
    except UnsupportedError as reason:
        raise ExportError(f"cannot export {_origin(node)}: {reason}") from None


def translate(
    graph: Graph, module: fx.GraphModule, *inputs: Any, results: list[Any] | None = None
) -> list[Value]:
    """Adds what the module needs for its outputs, or for `results` among them, and returns them."""
    if results is None:
        outputs = module.graph.output_node().args[0]
        results = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))

    for node in module.graph.nodes:
        if node.op == "call_function":
            try:
                values[node] = _apply(graph, node, values)
            except ExportError as error:
                if node in results or find_rule(node.target) is assertion:
                    raise
                values[node] = error
        elif node.op == "get_attr":
            member = operator.attrgetter(node.target)(module)
            values[node] = (
                graph.tensor(member, node.name)
                if isinstance(member, torch.Tensor)
                else functools.partial(translate, graph, member)
            )
    return [
        as_traced(graph, values[y] if isinstance(y, fx.Node) else y, _example(y)) for y in results
    ]
