"""Applies the rules to the nodes of an FX graph."""

import functools
import operator
import re
from pathlib import Path
from typing import Any

import torch
from torch import fx

from .errors import ExportError, UnsupportedError
from .graph import Graph, Value
from .rules import Call, find_rule
from .rules.registry import operator_name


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


def _needed(module: fx.GraphModule, results: list[Any]) -> set[fx.Node]:
    """Leaves out assertions about sizes, and what only they or updates of buffers read."""
    needed = {result for result in results if isinstance(result, fx.Node)}
    for node in reversed(module.graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return needed


def _example(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, fx.Node) else node


def _origin(node: fx.Node) -> str:
    """The function that the user called, the operator that it came to, and the line."""
    name = operator_name(node.target).partition(".")[0]
    function = node.meta.get("torch_fn", ("", name))[1].rpartition(".")[2]
    origin = name if function == name else f"{function} (traced as {name})"
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return f"{origin} at {Path(frames[-1][0]).name}:{frames[-1][1]}" if frames else origin


def _apply(graph: Graph, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
    arguments: Any = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    if node.target is operator.getitem:
        results, position = arguments[0]
        if results[position] is None:
            raise ExportError(f"cannot export result {position} of {_origin(node.args[0])}")
        return results[position]
    example = _example(node)
    dtype, shape = describe(example[0] if isinstance(example, list | tuple) else example)
    sizes = tuple(n if isinstance(n, int) else None for n in shape)
    call = Call(graph, dtype, sizes, tuple(map(_example, node.args)))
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
    needed = _needed(module, results)
    for node in module.graph.nodes:
        if node.op == "call_function" and node in needed:
            values[node] = _apply(graph, node, values)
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
