"""Operators that move data by the values of index tensors."""

import torch

from ..graph import Operand, Size, Value, concat, where
from .elementwise import floored_quotient
from .registry import Call, rule
from .shape import inverse_order, product


def _nonzero(x: Value) -> Value:
    """A row of positions for each axis."""
    return x.to(torch.bool).op("NonZero", dtype=torch.int64).shaped([x.rank, None])


@rule("nonzero")
def nonzero(_: Call, x: Value) -> Value:
    return _nonzero(x).swap()


@rule("nonzero_static")
def nonzero_static(call: Call, x: Value, size: Size, fill_value: int = -1) -> Value:
    filler = call.graph.full([size, x.rank], fill_value, torch.int64)
    return concat([_nonzero(x).swap(), filler], 0).slice(0, 0, size) if x.rank else filler


@rule("masked_select")
def masked_select(_: Call, x: Value, mask: Value) -> Value:
    x, mask = x.expand(mask.sizes()), mask.expand(x.sizes())
    return x.reshape([-1]).op("Gather", _nonzero(mask.reshape([-1])).squeeze(0))


@rule("masked_scatter")
def masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    flags = mask.expand(x.sizes())
    counts = flags.to(torch.int64).reshape([-1]).op("CumSum", 0).reshape(flags.shape_vector())
    # The first element stands for those that are not chosen.
    padded = concat([call.graph.full([1], 0, x.dtype), source.reshape([-1])], 0)
    return where(flags, padded.op("Gather", counts), x)


class _Indexing:
    """NumPy's advanced indexing, as GatherND and ScatterND take it: the indexed axes first."""

    def __init__(self, x: Value, indices: list[Value | None]) -> None:
        by_axis: list[Value | None] = []
        for index in indices:
            if index and index.dtype in (torch.bool, torch.uint8):
                rows = _nonzero(index)
                by_axis += [rows.select(0, i).shaped([None]) for i in range(index.rank)]
            else:
                by_axis.append(index and index.to(torch.int64))
        self.axes = [axis for axis, index in enumerate(by_axis) if index]
        self.indices = [index for index in by_axis if index]
        self.order = self.axes + [axis for axis in range(x.rank) if axis not in self.axes]

        # The axes of the indices stand where the indexed ones did, if those are neighbours.
        rank = max(index.rank for index in self.indices)
        before = self.axes[0] if self.axes[-1] - self.axes[0] < len(self.axes) else 0
        self.result_order = [
            *range(rank, rank + before),
            *range(rank),
            *range(rank + before, rank + x.rank - len(self.axes)),
        ]

    def tuples(self) -> Value:
        shape = sum(self.indices[1:], self.indices[0]).shape_vector()
        return concat([index.expand(shape).unsqueeze(-1) for index in self.indices], -1)


@rule("index.Tensor", "_unsafe_index")
def index(call: Call, x: Value, indices: list[Value | None]) -> Value:
    found = _Indexing(x, indices)
    if len(found.axes) == 1:
        return x.op("Gather", found.indices[0], axis=found.axes[0])
    gathered = x.permute(found.order).op("GatherND", found.tuples())
    return gathered.shaped([None] * len(call.shape)).permute(found.result_order)


@rule("index_put", "_unsafe_index_put")
def index_put(
    call: Call, x: Value, indices: list[Value | None], values: Value, accumulate: bool = False
) -> Value:
    *leading, mask = indices
    values = call.cast(values)
    if mask and mask.dtype == torch.bool and not any(leading) and values.rank == 0:
        # No shape depends on the data this way.
        mask = mask.unsqueeze(*range(mask.rank, x.rank - len(leading)))
        return where(mask, x + values if accumulate else values, x)
    found = _Indexing(x, indices)
    moved, tuples = x.permute(found.order), found.tuples()
    rank = len(found.result_order)
    values = values.reshape(([1] * rank + values.sizes())[values.rank :])
    shape = concat([tuples.shape_vector(end=-1), moved.shape_vector(start=len(found.axes))], 0)
    updates = values.permute(inverse_order(found.result_order)).expand(shape)
    result = moved.op("ScatterND", tuples, updates, reduction="add" if accumulate else "none")
    return result.shaped(moved.shape).permute(inverse_order(found.order))


def _with_an_axis(x: Value) -> Value:
    """PyTorch lets a scalar be indexed along axis 0."""
    return x if x.rank else x.reshape([1])


def _from_the_start(index: Value) -> Value:
    """For a function that takes no negative index, which ONNX would count from the end.

    The run fails with an index such as -1000000000000000001, whose last digits are the user's.
    """
    index = index.to(torch.int64)
    return where(index < 0, index - 10**18, index).shaped(index.shape)


@rule("index_select")
def index_select(_: Call, x: Value, dim: int, index: Value) -> Value:
    return x.op("Gather", _from_the_start(_with_an_axis(index)), axis=dim) if x.rank else x


def _spread(index: Value, dim: int, source: Value) -> Value:
    """The index of whole slices, as that of their elements."""
    source = _with_an_axis(source)
    along = _with_an_axis(index).unsqueeze(*range(1, source.rank - dim % source.rank))
    return along.expand(source.sizes()).shaped(source.shape)


@rule("index_add")
def index_add(
    call: Call, x: Value, dim: int, index: Value, source: Value, alpha: Operand = 1
) -> Value:
    scaled = source if alpha == 1 else (source * alpha).shaped(source.shape)
    return _scatter(x, dim, _spread(index, dim, source), scaled, "add")


@rule("index_copy")
def index_copy(_: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _scatter(x, dim, _spread(index, dim, source), source, "none")


@rule("index_reduce")
def index_reduce(
    call: Call, x: Value, dim: int, index: Value, source: Value, reduce: str, **options: bool
) -> Value:
    return scatter_reduce(call, x, dim, _spread(index, dim, source), source, reduce, **options)


@rule("put")
def put(_: Call, x: Value, index: Value, source: Value, accumulate: bool = False) -> Value:
    flat, *rest = (y.reshape([-1]) for y in (x, index, source))
    written = flat.op("ScatterElements", *rest, reduction="add" if accumulate else "none")
    return written.reshape(x.sizes())


@rule("embedding")
def embedding(
    call: Call,
    weight: Value,
    indices: Value,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Value:
    rows = weight.op("Gather", _from_the_start(indices))
    if scale_grad_by_freq:
        none = call.graph.full([weight.size(0)], 0, torch.int64).shaped([None])
        uses = _scatter(none, 0, indices.reshape([product(indices.sizes())]), 1, "add").op(
            "Gather", indices
        )
        rows = rows.with_gradients((rows, lambda g, _: g / uses.unsqueeze(-1)))
    if padding_idx < 0:
        return rows
    return where(indices.equals(padding_idx).unsqueeze(-1), rows.detach(), rows)


@rule("gather")
def gather(_: Call, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    if 0 in index.shape:  # it may then have any rank
        return x.reshape([-1]).slice(0, 0, 0).reshape(index.sizes())
    result = _with_an_axis(x).op("GatherElements", _from_the_start(_with_an_axis(index)), axis=dim)
    return result if index.rank else result.squeeze(0)


def _scatter(x: Value, dim: int, index: Value, source: Operand, reduction: str) -> Value:
    index = _from_the_start(_with_an_axis(index))
    updates = x.graph.value(source, x.dtype)
    zeros: list[Size] = [0] * index.rank
    # The source may be larger than the index.
    sizes = index.sizes()
    updates = updates.op("Slice", zeros, sizes) if updates.rank else updates.expand(sizes)
    result = _with_an_axis(x).op("ScatterElements", index, updates, axis=dim, reduction=reduction)
    return (result if x.rank else result.squeeze(0)).shaped(x.shape)


@rule("scatter")
def scatter(
    _: Call, x: Value, dim: int, index: Value, source: Operand, reduce: str = "none"
) -> Value:
    return _scatter(x, dim, index, source, "mul" if reduce == "multiply" else reduce)


@rule("scatter_add")
def scatter_add(_: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _scatter(x, dim, index, source, "add")


@rule("scatter_reduce")
def scatter_reduce(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    reduce: str,
    include_self: bool = True,
) -> Value:
    reduction = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}[reduce]
    is_float = x.dtype.is_floating_point or x.dtype.is_complex
    if not include_self:
        limits = torch.finfo(x.dtype) if is_float else torch.iinfo(x.dtype)
        low, high = (-torch.inf, torch.inf) if is_float else (limits.min, limits.max)
        neutral = {"add": 0, "mul": 1, "max": low, "min": high}[reduction]
        x = _scatter(x, dim, index, neutral, "none")
    result = _scatter(x, dim, index, source, reduction)
    if reduce != "mean":
        return result
    initial = call.graph.full(x.sizes(), include_self, torch.int64).shaped(x.shape)
    counts = call.cast(_scatter(initial, dim, index, 1, "add").op("Max", 1))
    return result / counts if is_float else floored_quotient(result, counts)
