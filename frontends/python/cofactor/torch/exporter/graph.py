"""A builder of ONNX nodes, whose values know their element type."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import onnx
import torch
from onnx import TensorProto, helper

from .errors import UnsupportedError

OPSET = 20
OPSET_WITH_CUMPROD = 26  # in which the other operators that are written mean the same
LINALG_DOMAIN = "cofactor.linalg"
TRANSFORM_DOMAIN = "cofactor.transforms"  # of the nodes that the runtime replaces as it reads them
END = 2**63 - 1  # of any axis, in a slice
_CHECK_MARK = " [check: "  # in the name of a node, as the runtime writes and reads it

_ELEMENT_TYPES = {
    torch.bool: TensorProto.BOOL,
    torch.int8: TensorProto.INT8,
    torch.int16: TensorProto.INT16,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
    torch.uint8: TensorProto.UINT8,
    torch.uint16: TensorProto.UINT16,
    torch.uint32: TensorProto.UINT32,
    torch.uint64: TensorProto.UINT64,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float16: TensorProto.FLOAT16,
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
    torch.complex64: TensorProto.COMPLEX64,
    torch.complex128: TensorProto.COMPLEX128,
}
_EXACT_TYPES: dict[type, torch.dtype] = {float: torch.float64, complex: torch.complex128}

# The standard operators for which the runtime takes complex tensors.
_TAKE_COMPLEX = {
    *("Abs", "Add", "Div", "Equal", "Exp", "Log", "Mul", "Neg", "Pow", "Sqrt", "Sub", "Where"),
    *("CumProd", "CumSum", "Einsum", "MatMul", "ReduceL1", "ReduceL2", "ReduceMean", "ReduceProd"),
    *("ReduceSum", "Cast", "Concat", "Expand", "Identity", "Pad", "Reshape", "Shape", "Slice"),
    *("Squeeze", "Tile", "Transpose", "Trilu", "Unsqueeze", "Gather", "GatherElements"),
    *("GatherND", "ScatterElements", "ScatterND", "If", "Loop", "Scan"),
}

# A size is a Value if it is known only in a run.
Size: TypeAlias = "int | Value"
Operand: TypeAlias = "Value | complex"
# In the place of a Value, a number has the type of the first input and a list is an int64 vector.
Input: TypeAlias = "Operand | Sequence[Size] | None"


def element_type(dtype: torch.dtype) -> int:
    if dtype not in _ELEMENT_TYPES:
        raise UnsupportedError(f"the type {dtype} is not supported")
    return _ELEMENT_TYPES[dtype]


def tensor_proto(tensor: torch.Tensor, name: str = "") -> TensorProto:
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().flatten()
    data = flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()
    kind = element_type(tensor.dtype)
    return TensorProto(name=name, data_type=kind, dims=tensor.shape, raw_data=data)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []  # of the subgraph that is being built
        self.constants: list[onnx.NodeProto] = []  # these go before the nodes of the main graph
        self.label = "value"  # what new nodes are named after
        self.opsets = {"": OPSET, LINALG_DOMAIN: 1}  # the least that the nodes need
        self._uses: dict[str, int] = {}
        self._checks: list[Value] = []  # of the subgraph that is being built
        self._literals: dict[tuple[str, torch.dtype], Value] = {}

    def unique_name(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}/{self._uses[wanted]}"
        self._uses[name] = 0
        return name

    def apply(
        self, op: str, inputs: Iterable[Value | None], types: Sequence[torch.dtype], **options: Any
    ) -> list[Value]:
        """Adds a node with an output of each type. `options` are its attributes and its domain."""
        inputs = list(inputs)
        is_complex = any(x and x.dtype.is_complex for x in inputs)
        if is_complex and op not in _TAKE_COMPLEX and "domain" not in options:
            raise UnsupportedError(f"it needs {op}, which takes no complex tensors")
        outputs = [Value(self, self.unique_name(self.label), dtype) for dtype in types]
        input_names = [x.name if x else "" for x in inputs]
        names = [y.name for y in outputs]
        self.nodes.append(helper.make_node(op, input_names, names, names[0], **options))
        return outputs

    def tensor(self, tensor: torch.Tensor, name: str) -> Value:
        name = self.unique_name(name)
        self.constants.append(helper.make_node("Constant", [], [name], value=tensor_proto(tensor)))
        return Value(self, name, tensor.dtype, tuple(tensor.shape))

    def value(self, x: Operand | Sequence[int], dtype: torch.dtype) -> Value:
        """A value, a number or a list of numbers, converted to a type."""
        if isinstance(x, Value):
            return x.to(dtype)
        key = (repr(x), dtype)
        if key not in self._literals:
            exact = torch.tensor(x, dtype=_EXACT_TYPES.get(type(x)))
            self._literals[key] = self.tensor(exact.to(dtype), "constant")
        return self._literals[key]

    def vector(self, sizes: Sequence[Size]) -> Value:
        known = [size for size in sizes if isinstance(size, int)]
        if len(known) == len(sizes):
            return self.value(known, torch.int64)
        parts = [
            self.vector([size]) if isinstance(size, int) else size.to(torch.int64).reshape([1])
            for size in sizes
        ]
        return concat(parts, 0)

    def full(self, sizes: Sequence[Size] | Value, fill: Operand, dtype: torch.dtype) -> Value:
        return self.value(fill, dtype).expand(sizes)

    def range(self, start: Size, end: Size, step: Size = 1) -> Value:
        first, *rest = (self.value(x, torch.int64) for x in (start, end, step))
        return first.op("Range", *rest)

    def require(self, condition: Value, message: str) -> None:
        """Fails the run, in any runtime, unless all of `condition` is true.

        That is by reshaping an empty vector to the number of elements that are false.
        """
        failures = (~condition).to(torch.int64).op("ReduceSum").reshape([1])
        self._checks.append(self.vector([]).reshape(failures))
        self.nodes[-1].name += f"{_CHECK_MARK}{message}]"

    def after_checks(self, results: Sequence[Value]) -> list[Value]:
        """The results of a graph, so that a runtime that drops unused nodes still checks."""
        checks, self._checks = self._checks, []
        if not checks:
            return list(results)
        empty = concat(checks, 0)
        return [replace(y.expand(empty), known_shape=y.known_shape) for y in results]

    def parameter(self, dtype: torch.dtype, shape: Sequence[int | None]) -> Value:
        """A new input for a subgraph."""
        return Value(self, self.unique_name(self.label), dtype, tuple(shape))

    def subgraph(
        self, inputs: Sequence[Value], body: Callable[[], Sequence[Value]]
    ) -> tuple[onnx.GraphProto, list[torch.dtype]]:
        """The nodes that `body` adds, and the types that it returns. `inputs` need new names."""
        outer = self.nodes, self._checks
        self.nodes, self._checks = [], []
        try:
            outputs = [y.op("Identity") for y in self.after_checks(body())]
            nodes = live_nodes(self.nodes, [y.name for y in outputs])
        finally:
            self.nodes, self._checks = outer
        declared = ([x.declaration() for x in inputs], [y.declaration() for y in outputs])
        return helper.make_graph(nodes, "body", *declared), [y.dtype for y in outputs]

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        (first, types), (second, _) = self.subgraph([], then), self.subgraph([], otherwise)
        return self.apply("If", [condition], types, then_branch=first, else_branch=second)

    def loop(
        self, body: Callable[..., Sequence[Value]], condition: Value, initial: Sequence[Value]
    ) -> list[Value]:
        """`body` gives the next condition, and then the carried values. Those need known ranks."""
        carried = [self.parameter(x.dtype, x.shape) for x in initial]

        def iterate() -> list[Value]:
            goes_on, *results = body(*carried)
            return [goes_on.to(torch.bool).reshape([]), *results]

        counters = [self.parameter(dtype, []) for dtype in (torch.int64, torch.bool)]
        proto, types = self.subgraph([*counters, *carried], iterate)
        return self.apply("Loop", [None, condition, *initial], types[1:], body=proto)

    def powers_of_two(self, limit: Size) -> Value:
        """1, 2, 4, … up to the limit."""
        powers = self.vector([2**k for k in range(63)])
        count = (powers <= limit).to(torch.int64).op("ReduceSum", keepdims=0)
        return powers.slice(
            0, 0, count if isinstance(limit, Value) else max(limit, 0).bit_length()
        ).shaped([None])

    def scan(
        self,
        step: Callable[..., Sequence[Value]],
        initial: Sequence[Value],
        sequences: Sequence[Value],
    ) -> list[Value]:
        """`step` takes the carried values and an item of each sequence. All need known ranks."""
        parameters = [self.parameter(x.dtype, x.shape) for x in initial]
        parameters += [self.parameter(x.dtype, x.shape[1:]) for x in sequences]
        body, types = self.subgraph(parameters, lambda: step(*parameters))
        inputs = [*initial, *sequences]
        return self.apply("Scan", inputs, types, body=body, num_scan_inputs=len(sequences))


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those of subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def names_read(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    return {name for node in all_nodes(nodes) for name in node.input}


def live_nodes(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    """Those that the outputs need, and those that may fail the run."""
    needed = set(outputs)
    live = []
    for node in reversed(nodes):
        checks = any(attribute.name == "check" and attribute.i for attribute in node.attribute)
        if checks or needed.intersection(node.output):
            needed.update(names_read([node]))
            live.append(node)
    return live[::-1]


def _binary(op: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(x: Value, y: Operand) -> Value:
        other = x.graph.value(y, x.dtype)
        dtype = torch.bool if op.startswith(("Equal", "Less", "Greater")) else x.dtype
        return x.graph.apply(op, (other, x) if reflected else (x, other), [dtype])[0]

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the file. Its operators convert the other operand to its type."""

    graph: Graph
    name: str
    dtype: torch.dtype
    # None for an open size. The arguments of a rule have one; what it computes mostly has not.
    known_shape: tuple[int | None, ...] | None = None

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__ = _binary("And"), _binary("Or")
    __pow__, __matmul__ = _binary("Pow"), _binary("MatMul")
    equals = _binary("Equal")

    def __neg__(self) -> Value:
        return self.op("Neg")

    def __invert__(self) -> Value:
        return self.op("Not")

    def __abs__(self) -> Value:
        return self.op("Abs", dtype=self.dtype.to_real())

    def op(self, op: str, *others: Input, dtype: torch.dtype | None = None, **named: Any) -> Value:
        """A node whose first input is this. Its output has this type too, or `dtype`."""
        inputs = [self, *map(self._input, others)]
        return self.graph.apply(op, inputs, [dtype or self.dtype], **named)[0]

    def linalg(self, op: str, *others: Input, **named: Any) -> Value:
        return self.op(op, *others, domain=LINALG_DOMAIN, **named)

    def _input(self, x: Input) -> Value | None:
        if x is None or isinstance(x, Value):
            return x
        return self.graph.vector(x) if isinstance(x, Sequence) else self.graph.value(x, self.dtype)

    def declaration(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), self.known_shape)

    @property
    def shape(self) -> tuple[int | None, ...]:
        assert self.known_shape is not None
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def shaped(self, shape: Iterable[object]) -> Value:
        """The same value, known to have this shape, in which all but an int is an open size."""
        return replace(self, known_shape=tuple(n if isinstance(n, int) else None for n in shape))

    def size(self, axis: int) -> Size:
        known = self.shape[axis]
        if known is not None:
            return known
        return self.shape_vector().op("Gather", self.graph.value(axis % self.rank, torch.int64))

    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.rank)]

    def shape_vector(self, **start_and_end: int) -> Value:
        return self.graph.apply("Shape", [self], [torch.int64], **start_and_end)[0]

    def to(self, dtype: torch.dtype) -> Value:
        if dtype == self.dtype:
            return self
        if dtype == torch.bool and self.dtype.is_complex:
            cast = ~self.equals(0)
        else:
            cast = self.op("Cast", dtype=dtype, to=element_type(dtype))
        return replace(cast, known_shape=self.known_shape)

    def reshape(self, sizes: Sequence[Size] | Value) -> Value:
        result = self.op("Reshape", sizes, allowzero=1)
        return result if isinstance(sizes, Value) else result.shaped(sizes)

    def expand(self, sizes: Sequence[Size] | Value) -> Value:
        return self.op("Expand", sizes)

    def unsqueeze(self, *axes: int) -> Value:
        return self.op("Unsqueeze", axes) if axes else self

    def squeeze(self, *axes: int) -> Value:
        return self.op("Squeeze", axes) if axes else self

    def permute(self, axes: Iterable[int]) -> Value:
        order = [axis % self.rank for axis in axes]
        if order == sorted(order):
            return self
        return self.op("Transpose", perm=order).shaped(self.shape[axis] for axis in order)

    def swap(self, first: int = -2, second: int = -1) -> Value:
        order = list(range(self.rank))
        order[first], order[second] = order[second], order[first]
        return self.permute(order)

    def slice(self, axis: int, start: Size, end: Size = END, step: Size = 1) -> Value:
        return self.op("Slice", [start], [end], [axis], [step])

    def select(self, axis: int, index: Size) -> Value:
        return self.op("Gather", self.graph.value(index, torch.int64), axis=axis)

    def conj(self) -> Value:
        if not self.dtype.is_complex:
            return self
        return replace(self.linalg("Conj"), known_shape=self.known_shape)

    def adjoint(self) -> Value:
        return self.swap().conj()

    def detach(self) -> Value:
        return self.linalg("StopGradient")

    def with_gradients(self, *pairs: tuple[Value, Callable[[Value, Value], Value]]) -> Value:
        """This value y, whose gradient by each x is that x's function of the cotangent and y."""
        y = self.detach()
        g = self.graph.full(y.shape_vector(), 0, y.dtype)
        return y.linalg("CustomGradient", g, *(v for x, dx in pairs for v in (x, dx(g, y))))


def concat(parts: Sequence[Value], axis: int) -> Value:
    return parts[0].op("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """One of `a` and `b` must be a Value, which gives the type."""
    typed = a if isinstance(a, Value) else b
    assert isinstance(typed, Value)
    choices = [condition.graph.value(x, typed.dtype) for x in (a, b)]
    return condition.op("Where", *choices, dtype=typed.dtype)


def smaller(a: Size, b: Size) -> Size:
    if isinstance(a, Value):
        return a.op("Min", b)
    return b.op("Min", a) if isinstance(b, Value) else min(a, b)


def larger(a: Size, b: Size) -> Size:
    return -smaller(-a, -b)
