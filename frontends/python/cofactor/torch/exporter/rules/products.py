"""Products. They are kept whole, since PyTorch's decompositions copy what they broadcast."""

from typing import Any

from ..graph import Operand, Value, concat
from .registry import Call, rule


@rule("matmul", "mm", "bmm", "mv", "dot")
def matmul(call: Call, a: Value, b: Value, out_dtype: Any = None) -> Value:
    return call.cast(a) @ b


@rule("linear")
def linear(_: Call, x: Value, weight: Value, bias: Value | None = None) -> Value:
    y = x @ (weight.swap() if weight.rank > 1 else weight)
    return y + bias if bias else y


@rule("addmm", "addmv", "baddbmm")
def add_product(
    _: Call, c: Value, a: Value, b: Value, beta: Operand = 1, alpha: Operand = 1
) -> Value:
    product = a @ b if alpha == 1 else a @ b * alpha
    return product if beta == 0 else product + (c if beta == 1 else c * beta)


@rule("addbmm")
def add_products(call: Call, c: Value, a: Value, b: Value, **factors: Operand) -> Value:
    (count, m, k), n = a.sizes(), b.size(2)
    return add_product(
        call, c, a.swap(0, 1).reshape([m, count * k]), b.reshape([count * k, n]), **factors
    )


@rule("linalg_cross")
def cross(_: Call, a: Value, b: Value, dim: int = -1) -> Value:
    def turned(x: Value, by: int) -> Value:
        return concat([x.slice(dim, by), x.slice(dim, 0, by)], dim)

    return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)


@rule("einsum")
def einsum(call: Call, equation: str, tensors: list[Value], path: Any = None) -> Value:
    first, *rest = map(call.cast, tensors)
    return first.op("Einsum", *rest, equation=equation.replace(" ", ""))
