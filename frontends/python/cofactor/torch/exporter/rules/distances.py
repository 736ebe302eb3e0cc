"""Distances between all pairs of rows, in memory that does not grow with the length of a row."""

import torch

from ..graph import Value, larger
from .reduce import norm, root
from .registry import Call, rule

_SHORT_ROW = 8
_FEW_ROWS = 25  # up to which PyTorch takes differences for the Euclidean distance
_ALWAYS_BY_PRODUCT, _NEVER_BY_PRODUCT = 1, 2


def _by_differences(x: Value, y: Value, p: float) -> Value:
    length = x.shape[-1]
    if length is not None and length <= _SHORT_ROW:
        return norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, [-1])
    rank = max(x.rank, y.rank)
    rows = x.permute([-2, *range(x.rank - 2), -1])
    (distances,) = x.graph.scan(lambda row: [norm(row.unsqueeze(-2) - y, p, [-1])], [], [rows])
    return distances.shaped([None] * rank).permute([*range(1, rank - 1), 0, -1])


def _by_product(x: Value, y: Value) -> Value:
    """|x|² + |y|² - 2·x·y cancels for close points, so it is taken in float64."""

    def extended(rows: Value, scale: int, order: int) -> Value:
        rows = rows.to(torch.float64)
        squares = (rows * rows).op("ReduceSum", [-1])
        ones = rows.graph.full(squares.shape_vector(), 1, rows.dtype)
        return (rows * scale).op("Concat", *[squares, ones][::order], axis=-1).shaped(rows.shape)

    return root((extended(x, -2, 1) @ extended(y, 1, -1).swap()).to(x.dtype).op("Relu"), 2)


@rule("cdist", "_cdist_forward")
def distances(
    call: Call, x: Value, y: Value, p: float = 2, compute_mode: int | None = None
) -> Value:
    if p != 2 or compute_mode == _NEVER_BY_PRODUCT or (x.shape[-1] or _SHORT_ROW + 1) <= _SHORT_ROW:
        return _by_differences(x, y, p)
    rows = larger(x.size(-2), y.size(-2))
    if compute_mode == _ALWAYS_BY_PRODUCT or max(x.shape[-2] or 0, y.shape[-2] or 0) > _FEW_ROWS:
        return _by_product(x, y)
    if isinstance(rows, int):
        return _by_differences(x, y, p)
    return call.graph.branch(
        rows > _FEW_ROWS, lambda: [_by_product(x, y)], lambda: [_by_differences(x, y, p)]
    )[0]


@rule("pdist", "_pdist_forward")
def distances_within(call: Call, x: Value, p: float = 2) -> Value:
    rows = call.graph.range(0, x.size(0))
    pairs = (rows.unsqueeze(1) < rows).op("NonZero", dtype=torch.int64).shaped([2, None]).swap()
    return _by_differences(x, x, p).op("GatherND", pairs)
