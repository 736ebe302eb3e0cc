"""Applies the rules to the nodes of an FX graph."""

import functools
import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .bodies import ENTER, LEAVE
from .derivatives import JVP, VJP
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


def _refuse_no_grad(jvp: fx.Node) -> None:
    """PyTorch's forward mode goes through no_grad(), and ours is the transpose of reverse mode."""
    outputs, inputs, _ = jvp.args
    varying = dict.fromkeys(inputs, "")  # with the line of a no_grad() on the way
    for node in jvp.graph.nodes:
        is_custom = node.target is torch.ops.cofactor.custom_gradient.default
        sources = [node.args[0], *node.args[2]] if is_custom else node.all_input_nodes
        lines = [varying[x] for x in sources if x in varying]
        is_inexact = any(
            x.is_floating_point() or x.is_complex()
            for x in pytree.tree_leaves(_example(node))
            if isinstance(x, torch.Tensor)
        )
        if lines and is_inexact and node.target is not torch.ops.cofactor.stop_gradient.default:
            is_stop = node.target is torch.ops.cofactor.no_grad.default
            varying[node] = line_of_node(node) or " " if is_stop else max(lines)
    if line := max(varying.get(y, "") for y in outputs):
        raise UnsupportedError(f"forward mode cannot go through no_grad(){line}: use detach()")


def _apply(graph: Graph, node: fx.Node, value_of: Callable[[fx.Node], Any]) -> Any:
    arguments: Any = fx.node.map_arg((node.args, node.kwargs), value_of)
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
            raise UnsupportedError("no operator of ONNX or cofactor.linalg is known to compute it")
        if node.target is JVP:
            _refuse_no_grad(node)
        if not moves_data(rule):  # as in PyTorch, 16-bit floats are rounded once for each function
            arguments = fx.node.map_aggregate(arguments, _widened)
            dtype = torch.float32 if dtype in _HALF_TYPES else dtype
        call = Call(graph, dtype, sizes, tuple(map(_example, node.args)), line_of_node(node))
        return as_traced(graph, rule(call, *arguments[0], **arguments[1]), example)
    except UnsupportedError as reason:
        raise ExportError(f"cannot export {_origin(node)}: {reason}") from None


def _is_variable(node: fx.Node) -> bool:
    return any(user.target in (VJP, JVP) and node in user.args[1] for user in node.users)


class _Scope:
    """The values of the nodes, in the main graph of a module or in a body."""

    def __init__(
        self, graph: Graph, module: fx.GraphModule, values: ChainMap[fx.Node, Any]
    ) -> None:
        self._graph, self._module, self._values = graph, module, values

    def run(self, first: fx.Node, results: Sequence[Any]) -> list[Value]:
        """Goes from `first` to the end of its body, and skips the bodies within."""
        node, depth = first, 0
        while node.op != "output" and (depth or node.target is not LEAVE):
            if not depth and node.op != "placeholder" and node.target is not ENTER:
                self._value_of(node, in_turn=True)
            depth += (node.target is ENTER) - (node.target is LEAVE)
            node = node.next
        found = [self._value_of(y) if isinstance(y, fx.Node) else y for y in results]
        for y in found:
            if isinstance(y, ExportError):
                raise y
        return [
            as_traced(self._graph, *pair)
            for pair in zip(found, map(_example, results), strict=True)
        ]

    def _body(self, leave: fx.Node, *parameters: Value) -> list[Value]:
        entered, results = leave.args
        enter = entered.args[0]
        given = as_traced(self._graph, [None, *parameters], _example(enter))
        inner = self._values.new_child({enter: given, entered: None})
        return _Scope(self._graph, self._module, inner).run(enter.next, results)

    def _value_of(self, node: fx.Node, in_turn: bool = False) -> Any:
        if node not in self._values:
            self._values[node] = self._translate(node, in_turn)
        return self._values[node]

    def _translate(self, node: fx.Node, in_turn: bool) -> Any:
        """The tracer makes sizes and views where they are first needed, which may be in a body."""
        if node.op == "get_attr":
            member = operator.attrgetter(node.target)(self._module)
            if isinstance(member, torch.Tensor):
                return self._graph.tensor(member, node.name)
            return functools.partial(translate, self._graph, member)
        if node.target is LEAVE:
            return functools.partial(self._body, node)
        is_new_tensor = torch.is_tensor(_example(node)) and not getattr(
            node.target, "is_view", False
        )
        if node.target is ENTER or (not in_turn and is_new_tensor):
            return ExportError(
                f"cannot export the use of a tensor that a branch, a loop or vmap makes or changes"
                f"{line_of_node(node)}: its function must return it, "
                "in a shape that does not differ between items or iterations"
            )
        try:
            value = _apply(self._graph, node, self._value_of)
        except ExportError as error:
            if find_rule(node.target) is assertion:
                raise
            return error
        # A rule may have returned its operand, from which a derivative must tell this tensor.
        return value.op("Identity").shaped(value.shape) if _is_variable(node) else value


def translate(
    graph: Graph, module: fx.GraphModule, *inputs: Any, results: list[Any] | None = None
) -> list[Value]:
    """Adds what the module needs for its outputs, or for `results` among them, and returns them."""
    if results is None:
        outputs = module.graph.output_node().args[0]
        results = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    values = ChainMap(dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True)))
    return _Scope(graph, module, values).run(next(iter(module.graph.nodes)), results)
