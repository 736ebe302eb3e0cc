"""Decides which nodes of a captured graph stay with PyTorch, and makes pieces of the rest."""

import bisect
import itertools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator

from cofactor.torch.exporter.errors import line_of_node

from .observe import Layout, observe
from .piece import LOG, REFUSALS, Piece

Nodes = tuple[fx.Node, ...]

_CONTROL_FLOW = ("cond", "while_loop", "scan", "map_impl")


def _name(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


class _Partition:
    def __init__(self, module: fx.GraphModule, arguments: Sequence[Any]) -> None:
        self.module, self.seen = module, observe(module, arguments)
        self.written = set().union(*(found.written for found in self.seen.values()))
        self.reshaped = set().union(*(found.reshaped for found in self.seen.values()))
        self._read_numbers_first()
        self.calls = [node for node in module.graph.nodes if node.op.startswith("call")]
        devices = [x.device for found in self.seen.values() for x in found.layouts()]
        self.device = next((d for d in devices if d.type == "cuda"), torch.device("cpu"))
        # The nodes that stay, with the reason, or "" if there is no arithmetic in them.
        self.kept = {n: reason for n in self.calls if (reason := self._objection(n)) is not None}
        self.pieces: dict[Nodes, Piece] = {}

    def _read_numbers_first(self) -> None:
        """With dynamic=True, a float such as a layer's epsilon arrives in a tensor."""
        inputs = self.module.graph.find_nodes(op="placeholder")
        for node in self.module.graph.find_nodes(op="call_method", target="item"):
            if node.args[0] in inputs and not self.seen[node.args[0]].memory & self.written:
                inputs[-1].append(node)

    def _objection(self, node: fx.Node) -> str | None:
        found = self.seen[node]
        if found.draws:
            return "it draws from PyTorch's generator"
        if any(self.seen[x].memory & self.reshaped for x in node.all_input_nodes):
            return "its operand changes shape in place"
        if node.op == "call_module" or (
            isinstance(node.target, HigherOrderOperator) and _name(node) not in _CONTROL_FLOW
        ):
            return "it has a backward pass or a state of its own"
        if any(x.device != self.device for x in found.layouts()):
            return f"its result is not on {self.device}"
        is_size = isinstance(found.value, int | float | tuple | list) and node.target != "item"
        return None if found.layouts() or found.written or is_size else ""

    def groups(self) -> Iterator[Nodes]:
        for stays, group in itertools.groupby(self.calls, self.kept.__contains__):
            if not stays:
                yield tuple(group)

    def _must_stay(self, group: Nodes) -> dict[fx.Node, str]:
        """A piece returns new tensors. So what shares memory with the outside, where that can be
        noticed, cannot be in it."""
        inside = set(group)
        inputs = {x for node in group for x in node.all_input_nodes} - inside
        outputs = [node for node in group if node.users.keys() - inside]
        from_outside = set().union(*(self.seen[x].memory for x in inputs))
        returned = Counter(memory for y in outputs for memory in self.seen[y].memory)
        noticed = self.written | self.seen[self.module.graph.output_node()].memory
        shared = noticed & (from_outside | {m for m, count in returned.items() if count > 1})
        if not any(x.device == self.device for y in inputs for x in self.seen[y].layouts()):
            return dict.fromkeys(group, "")
        found = {n: "it changes a tensor in place" for n in group if self.seen[n].written & shared}
        for y in outputs:
            is_view = any(self.seen[x].memory & self.seen[y].memory for x in y.all_input_nodes)
            if not isinstance(self.seen[y].value, Layout):
                found.setdefault(y, "it has several results" if self.seen[y].layouts() else "")
            elif self.seen[y].memory & shared and is_view:
                found.setdefault(y, "")
        return found if outputs or found else dict.fromkeys(group, "")

    def _refusal(self, nodes: Nodes) -> str:
        try:
            self.pieces[nodes] = Piece(self.module, nodes, self.seen, self.device)
        except REFUSALS as reason:
            return str(reason).partition("\n")[0]
        return ""

    def _first_refused(self, group: Nodes) -> fx.Node:
        ends = range(1, len(group))
        node = group[bisect.bisect(ends, False, key=lambda end: bool(self._refusal(group[:end])))]
        is_selection = node.target is operator.getitem and node.args[0] in group
        has_several = is_selection and not isinstance(self.seen[node.args[0]].value, Layout)
        return node.args[0] if has_several else node

    def _keep_more(self) -> bool:
        """Returns whether a node had to be taken out of its group."""
        for group in self.groups():
            if found := self._must_stay(group):
                self.kept |= found
                return True
        for group in self.groups():
            if group in self.pieces or not (reason := self._refusal(group)):
                continue
            kind = self._first_refused(group).target
            self.kept |= {node: reason for node in group if node.target == kind}
            return True
        return False

    def settle(self) -> None:
        while self._keep_more():
            pass

    def assemble(self) -> fx.GraphModule:
        graph = fx.Graph()
        values: dict[fx.Node, fx.Node] = {}
        ending_at = {group[-1]: self.pieces[group] for group in self.groups()}
        for node in self.module.graph.nodes:
            if not node.op.startswith("call") or node in self.kept:
                values[node] = graph.node_copy(node, values.__getitem__)
            elif piece := ending_at.get(node):
                # The backward pass needs the inputs as they are now.
                inputs = [
                    graph.call_method("clone", (values[x],))
                    if self.seen[x].memory & self.written
                    else values[x]
                    for x in piece.inputs
                ]
                outputs = graph.call_function(piece.__call__, tuple(inputs))
                for i, y in enumerate(piece.outputs):
                    values[y] = graph.call_function(operator.getitem, (outputs, i))
        return fx.GraphModule(self.module, graph)

    def report(self) -> None:
        by_reason: dict[str, list[fx.Node]] = {}
        for node in self.calls:
            by_reason.setdefault(self.kept.get(node, ""), []).append(node)
        for reason, (first, *rest) in by_reason.items():
            if reason:
                more = f" and {len(rest)} more" if rest else ""
                LOG.warning(
                    "PyTorch runs %s%s%s: %s", _name(first), line_of_node(first), more, reason
                )
        LOG.info(
            "Cofactor runs %d of %d nodes, in %d pieces",
            len(self.calls) - len(self.kept),
            len(self.calls),
            len(list(self.groups())),
        )


def partition(module: fx.GraphModule, arguments: Sequence[Any]) -> fx.GraphModule:
    """A graph that does the same, and calls pieces."""
    found = _Partition(module, arguments)
    found.settle()
    found.report()
    return found.assemble()
