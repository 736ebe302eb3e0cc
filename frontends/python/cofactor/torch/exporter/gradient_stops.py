"""Keeps detach() and no_grad(), which PyTorch's decomposition forgets.

A detached tensor shares its memory with another, but not its gradient. In the trace it becomes a
copy that passes no gradient back. After a write to either of the two, the other takes the new
values and keeps its own gradient. So does a tensor that is written under no_grad().
"""

import operator
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from . import custom_gradients as _  # noqa: F401 (defines the operators)
from .errors import ExportError, line_of_node

_aten, _own = torch.ops.aten, torch.ops.cofactor
# By their schemas these are views, but they copy where they have to.
_MAY_COPY = {_aten.to, _aten.contiguous, _aten.reshape, _aten.reshape_as, _aten.flatten}


def _is_inexact(node: fx.Node) -> bool:
    example = node.meta.get("val")
    return isinstance(example, Tensor) and (example.is_floating_point() or example.is_complex())


def _written_by(node: fx.Node) -> list[fx.Node]:
    schema = getattr(node.target, "_schema", None)
    if schema is None or torch.Tag.inplace_view in node.target.tags:
        return []
    given = {
        **dict(zip((a.name for a in schema.arguments), node.args, strict=False)),
        **node.kwargs,
    }
    written = [
        given.get(a.name) for a in schema.arguments if a.alias_info and a.alias_info.is_write
    ]
    return [x for x in pytree.tree_leaves(written) if isinstance(x, fx.Node)]


def _aliased_by(node: fx.Node) -> fx.Node | None:
    """The tensor whose memory the node's result is in, if that is not new."""
    if node.target is operator.getitem:
        return node.args[0] if _aliased_by(node.args[0]) else None
    schema = getattr(node.target, "_schema", None)
    if schema is None or not any(result.alias_info for result in schema.returns):
        return None
    source = (_written_by(node) or node.args)[0]
    if getattr(node.meta.get("val"), "is_sparse", False):
        return None
    if node.target.overloadpacket in _MAY_COPY:
        storages = [x.meta["val"].untyped_storage() for x in (node, source)]
        return source if storages[0] is storages[1] else None
    return source


def _inline_grad_modes(module: fx.GraphModule) -> set[fx.Node]:
    """Dissolves the blocks under no_grad() and enable_grad(). Returns the nodes of the former."""
    graph, without_gradients = module.graph, set()
    for block in list(graph.nodes):
        if getattr(block.target, "__name__", "") != "wrap_with_set_grad_enabled":
            continue
        enabled, reference, *arguments = block.args
        body = getattr(module, reference.target)
        for name, child in body.named_children():
            module.add_module(f"{reference.target}_{name}", child)
        copies = dict(zip(body.graph.find_nodes(op="placeholder"), arguments, strict=True))
        with graph.inserting_before(block):
            results = graph.graph_copy(body.graph, copies)
        for original, copy in copies.items():
            if original.op == "get_attr":
                copy.target = f"{reference.target}_{original.target}"
            elif original.op == "call_function" and not enabled:
                without_gradients.add(copy)
        for user in list(block.users):
            user.replace_all_uses_with(results[user.args[1]])
            graph.erase_node(user)
        graph.erase_node(block)
        graph.erase_node(reference)
        delattr(module, reference.target)
    return without_gradients


class _Stopper:
    def __init__(self, module: fx.GraphModule, constants: set[str]) -> None:
        self._graph, self._constants = module.graph, constants
        self._off = _inline_grad_modes(module)
        self._bases: dict[fx.Node, fx.Node] = {}  # of each view
        self._ended: set[fx.Node] = set()  # the results that no_grad() leaves without a gradient
        # For each base: one of its views, and a copy that stands for the same memory.
        self._twins: dict[fx.Node, list[tuple[fx.Node, fx.Node]]] = defaultdict(list)
        self._place: fx.Node  # where nodes are added
        for node in list(self._graph.nodes):
            if node.op == "call_function":
                self._visit(node)

    def _base(self, node: fx.Node) -> fx.Node:
        return self._bases.get(node, node)

    def _add(self, op: Any, like: fx.Node, *arguments: Any) -> fx.Node:
        with self._graph.inserting_before(self._place):
            node = self._graph.call_function(op.default, arguments)
        node.meta = dict(like.meta)
        return node

    def _assign(self, stop: Any, target: fx.Node, values: fx.Node, history: fx.Node) -> None:
        """Gives `target` these values, and the gradient of `history`."""
        y = self._add(stop, target, values)
        g = self._add(_own.cotangent, target, y)
        result = self._add(_own.custom_gradient, target, y, g, [history], [g], "")
        self._add(_aten.copy_, target, target, result)

    def _detach(self, op: Any, source: fx.Node, replaced: fx.Node, users: list[fx.Node]) -> None:
        stop = self._add(op, replaced, source)
        replaced.replace_all_uses_with(stop, lambda user: user in users)
        self._twins[self._base(source)].append((source, stop))
        self._twins[stop].append((stop, source))

    def _spread(self, base: fx.Node, write: fx.Node) -> None:
        """Brings a write to all that shares the memory."""
        reached = [base]
        for current in reached:
            if current.name in self._constants:
                raise ExportError(
                    f"cannot export the write{line_of_node(write)}: it changes a tensor that "
                    "outlives the call, which must be a buffer of the exported module"
                )
            for view, twin in self._twins[current]:
                if self._base(twin) not in reached:
                    reached.append(self._base(twin))
                    self._assign(_own.stop_gradient, twin, view, twin)

    def _visit(self, node: fx.Node) -> None:
        following, written, source = node.next, _written_by(node), _aliased_by(node)
        self._place = node
        if node.target in (_aten.detach.default, _aten.detach_.default) and _is_inexact(node):
            self._detach(_own.stop_gradient, node.args[0], node, list(node.users))
            self._graph.erase_node(node)
            return
        if source:
            self._bases[node] = self._base(source)
        is_off = node in self._off
        kept = [
            x for x in written if is_off and _is_inexact(x) and self._base(x) not in self._ended
        ]
        histories = [self._add(_aten.clone, x, x) for x in kept]

        self._place = following
        for target, history in zip(kept, histories, strict=True):
            self._assign(_own.no_grad, target, target, history)
        for target in written:
            self._spread(self._base(target), node)
        if is_off and (not written or source in self._ended):
            self._ended.add(node)
            readers = [user for user in node.users if user not in self._off]
            if _is_inexact(node) and (
                outside := [x for x in readers if x > following or x is following]
            ):
                self._detach(_own.no_grad, node, node, outside)


def keep_gradient_stops(program: ExportedProgram) -> None:
    signature = program.graph_signature
    pending = [program.graph_module]
    for module in pending:
        with module._set_replace_hook(signature.get_replace_hook()):
            is_main = module is program.graph_module
            _Stopper(module, {*signature.inputs_to_lifted_tensor_constants} if is_main else set())
        module.recompile()
        pending += [child for child in module.children() if isinstance(child, fx.GraphModule)]
