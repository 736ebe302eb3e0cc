"""A builder of ONNX nodes, whose values know their element types and shapes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cofactor._session import Session

LINALG = "cofactor.linalg"
LOCAL = "cofactor.local"  # the domain of models inside this one
OPSETS = [helper.make_opsetid(*pair) for pair in (("", 26), (LINALG, 1), (LOCAL, 1))]

Shape: TypeAlias = tuple[int, ...]
Kind: TypeAlias = tuple[Any, Shape]  # an element type and a shape


class Graph:
    def __init__(self, order: int) -> None:
        self.order = order  # how many derivatives of JAX's own rules are still to be written
        self.label = "function"  # what new nodes are named after
        self.functions: list[onnx.FunctionProto] = []
        self._nodes: list[Node] = []  # of the subgraph that is being built
        self._numbers = itertools.count()

    def variable(self, dtype: Any, shape: Iterable[int], name: str = "") -> Value:
        name = name or f"{self.label} #{next(self._numbers)}"
        return Value(self, name, np.dtype(dtype), tuple(map(int, shape)))

    def apply(
        self, op: str, inputs: Sequence[Value | None], kinds: Iterable[Kind], **attributes: Any
    ) -> list[Value]:
        outputs = [self.variable(*kind) for kind in kinds]
        names = [y.name for y in outputs]
        reads = [x.name if x else "" for x in inputs]
        node = Node(helper.make_node(op, reads, names, names[0], **attributes), inputs)
        self._nodes.append(node)
        if op in ("If", "Loop", "Scan", "Shape") or not all(x.recipe for x in inputs if x):
            return outputs
        return [replace(y, recipe=node) for y in outputs]

    def constant(self, given: Any, dtype: Any = None) -> Value:
        array = np.asarray(given, dtype)
        kind = array.dtype, array.shape
        return self.apply("Constant", [], [kind], value=numpy_helper.from_array(array))[0]

    def proto(
        self,
        inputs: Sequence[Value],
        body: Callable[[], Iterable[Value]],
        names: Sequence[str] = (),
    ) -> onnx.GraphProto:
        """The nodes that `body` adds, and that its results need."""
        outer, self._nodes = self._nodes, []
        try:
            results = list(body())
            outputs = [
                self.variable(y.dtype, y.shape, name)
                for y, name in itertools.zip_longest(results, names)
            ]
            nodes = [node.proto for node in self._nodes]
        finally:
            self._nodes = outer
        for y, output in zip(results, outputs, strict=True):
            nodes.append(helper.make_node("Identity", [y.name], [output.name]))
        return _graph_of(nodes, inputs, outputs)

    def model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        return helper.make_model(
            graph, ir_version=10, opset_imports=OPSETS, functions=self.functions
        )


def _names_read(node: onnx.NodeProto) -> Iterable[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _names_read(inner)


def _graph_of(
    nodes: Sequence[onnx.NodeProto], inputs: Sequence[Value], outputs: Sequence[Value]
) -> onnx.GraphProto:
    def declare(x: Value) -> onnx.ValueInfoProto:
        dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
        return helper.make_tensor_value_info(x.name, dtype, x.shape)

    needed, live = {y.name for y in outputs}, []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(_names_read(node))
            live.append(node)
    return helper.make_graph(live[::-1], "main", [*map(declare, inputs)], [*map(declare, outputs)])


@dataclass(eq=False)
class Node:
    proto: onnx.NodeProto
    inputs: Sequence[Value | None]
    number: int = field(default_factory=itertools.count().__next__)  # which orders all nodes


def _binary(op: str, dtype: Any = None) -> Callable[[Value, Any], Value]:
    return lambda x, y: elementwise(op, x, x.like(y), dtype=dtype)


@dataclass(frozen=True, eq=False)
class Value:
    graph: Graph
    name: str
    dtype: np.dtype[Any]
    shape: Shape
    recipe: Node | None = None  # its node, if it depends on constants alone
    # Fused regions need a batch in front, but vmap moves it about. So a transpose remembers its
    # source and order, and other nodes work with the source's first axis in front.
    transposes: tuple[Value, Shape] | None = None
    # The same numbers as int64 or bool, which fused regions take, as they do not take int32.
    twin: Value | None = None

    __add__, __sub__, __mul__ = _binary("Add"), _binary("Sub"), _binary("Mul")
    __truediv__, __and__, __or__ = _binary("Div"), _binary("And"), _binary("Or")
    __lt__, __gt__, equals = _binary("Less", bool), _binary("Greater", bool), _binary("Equal", bool)
    minimum, maximum = _binary("Min"), _binary("Max")

    def __invert__(self) -> Value:
        return elementwise("Not", self)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def lead(self) -> int:
        """The axis that comes first in memory."""
        return self.transposes[1].index(0) if self.transposes else 0

    def known(self) -> np.ndarray[Any, Any] | None:
        """Its elements, if it depends on constants alone."""
        if not self.recipe:
            return None
        nodes, waiting = {self.recipe}, [self.recipe]
        while waiting:
            new = {x.recipe for x in waiting.pop().inputs if x and x.recipe} - nodes
            nodes |= new
            waiting += new
        protos = [node.proto for node in sorted(nodes, key=lambda node: node.number)]
        model = self.graph.model(_graph_of(protos, [], [self]))
        return np.asarray(Session(model, fuse=False).run(None, {})[0])

    def like(self, x: Any) -> Value:
        return x if isinstance(x, Value) else self.graph.constant(x, self.dtype)

    def op(self, op: str, *others: Any, shape: Iterable[int], **attributes: Any) -> Value:
        """A node of this value's type. Other inputs that are numbers or lists become int64."""
        inputs = [
            x if x is None or isinstance(x, Value) else self.graph.constant(x, np.int64)
            for x in (self, *others)
        ]
        return self.graph.apply(op, inputs, [(self.dtype, tuple(shape))], **attributes)[0]

    def to(self, dtype: Any) -> Value:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if self.twin:
            return self.twin.to(dtype)
        if dtype.kind == "b" and self.dtype.kind == "c":
            return ~self.equals(0)
        y = elementwise("Cast", self, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))
        return replace(y, twin=self) if self.dtype.kind == "b" and dtype.kind == "i" else y

    def conj(self) -> Value:
        return elementwise("Conj", self, domain=LINALG) if self.dtype.kind == "c" else self

    def detach(self) -> Value:
        return (
            self if self.dtype.kind in "biu" else elementwise("StopGradient", self, domain=LINALG)
        )

    def reshape(self, sizes: Iterable[int]) -> Value:
        shape = tuple(sizes)
        return self if shape == self.shape else self.op("Reshape", shape, shape=shape, allowzero=1)

    def expand(self, sizes: Iterable[int]) -> Value:
        shape = tuple(sizes)
        return self if shape == self.shape else self.op("Expand", shape, shape=shape)

    def permute(self, axes: Iterable[int]) -> Value:
        source, before = self.transposes or (self, range(self.rank))
        order = tuple(before[axis] for axis in axes)
        if order == tuple(range(self.rank)):
            return source
        y = source.op("Transpose", shape=[source.shape[axis] for axis in order], perm=order)
        return replace(y, transposes=(source, order))

    def labelled(self, labels: Sequence[Any], wanted: Iterable[Any] | None = None) -> Value:
        """Given a label for each axis, puts the axes in the wanted order, or in ascending order."""
        return self.permute(map(labels.index, sorted(labels) if wanted is None else wanted))

    def slice(self, axis: int, start: int, end: int, step: int = 1) -> Value:
        if (start, end, step) == (0, self.shape[axis], 1):
            return self
        order = with_first(self.lead, self.rank)
        x, axis = self.permute(order), order.index(axis)
        shape = resized(x.shape, axis, len(range(start, end, step)))
        end = end if end >= 0 else np.iinfo(np.int64).min
        return x.op("Slice", [start], [end], [axis], [step], shape=shape).labelled(order)


def with_first(axis: int, rank: int) -> list[int]:
    return sorted(range(rank), key=lambda other: other != axis)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _common_order(values: Sequence[Value]) -> list[int]:
    rank = max(x.rank for x in values)
    leads = [(-x.shape[x.lead], x.lead) for x in values if x.rank == rank > 0]
    return with_first(min(leads)[1], rank) if leads else []


def elementwise(op: str, *inputs: Value, dtype: Any = None, **attributes: Any) -> Value:
    """Broadcasts as NumPy does. By default the result has the type of the last input."""
    order = _common_order(inputs)
    moved = [
        x.reshape((1,) * (len(order) - x.rank) + x.shape).permute(order) if x.rank else x
        for x in inputs
    ]
    kind = dtype or inputs[-1].dtype, np.broadcast_shapes(*(x.shape for x in moved))
    return inputs[0].graph.apply(op, moved, [kind], **attributes)[0].labelled(order)


def where(condition: Value, a: Any, b: Value) -> Value:
    return elementwise("Where", condition, b.like(a), b)


def concat(parts: Sequence[Value], axis: int) -> Value:
    order = _common_order(parts)
    first, *rest = (x.permute(order) for x in parts)
    shape = resized(first.shape, order.index(axis), sum(x.shape[axis] for x in parts))
    return first.op("Concat", *rest, shape=shape, axis=order.index(axis)).labelled(order)
