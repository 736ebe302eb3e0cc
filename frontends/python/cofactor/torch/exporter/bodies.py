"""Traces the functions that are given to cond, while_loop, scan, map and vmap.

Such a body is called once, on stand-ins for its parameters, between the operators `enter` and
`leave`. So it may do whatever other exported code does, and the translator makes a subgraph of the
nodes between the two. PyTorch's own way would compile it apart, with other limits.
"""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from .subclasses import in_class_of

Body = Callable[..., Sequence[Tensor]]


def define_operator(name: str, signature: str, shapes: Callable[..., Any]) -> Any:
    """An operator that only a trace has. `shapes` makes empty tensors like its results."""
    torch.library.define(f"cofactor::{name}", signature)
    torch.library.register_fake(f"cofactor::{name}", shapes)
    return getattr(torch.ops.cofactor, name).default


def _new_like(x: Tensor, shape: Sequence[Any] | None = None) -> Tensor:
    return x.new_empty(x.shape if shape is None else shape)


def _either(a: Tensor, b: Tensor) -> Tensor:
    sizes = [
        m if statically_known_true(m == n) else torch.library.get_ctx().new_dynamic_size()
        for m, n in zip(a.shape, b.shape, strict=True)
    ]
    return a.new_empty(sizes)


# The first result stands for the body. It keeps the tracer from taking a parameter for a constant.
ENTER = define_operator(
    "enter",
    "(Tensor start, Tensor[] carried, Tensor[] sequences) -> Tensor[]",
    lambda start, carried, sequences: [
        *map(_new_like, [start, *carried]),
        *(_new_like(x, x.shape[1:]) for x in sequences),
    ],
)
LEAVE = define_operator(
    "leave", "(Tensor entered, Tensor[] results) -> Tensor", lambda *_: torch.empty(0)
)
torch.fx.node.has_side_effect(LEAVE)
# The arguments `like` and `unlike` only give the shapes of results.
_BRANCH = define_operator(
    "branch",
    "(Tensor condition, Tensor then, Tensor otherwise, Tensor[] like, Tensor[] unlike) -> Tensor[]",
    lambda _c, _t, _o, like, unlike: list(map(_either, like, unlike)),
)
_LOOP = define_operator(
    "loop",
    "(Tensor body, Tensor condition, Tensor[] initial) -> Tensor[]",
    lambda _b, _c, initial: list(map(_new_like, initial)),
)
_SCAN = define_operator(
    "scan",
    "(Tensor body, Tensor[] initial, Tensor[] sequences, Tensor[] like) -> Tensor[]",
    lambda _b, initial, _s, like: list(map(_new_like, [*initial, *like])),
)
_VMAP = define_operator(
    "vmap",
    "(Tensor body, Tensor[] batches, Tensor[] like, str randomness) -> Tensor[]",
    lambda _b, _s, like, _r: list(map(_new_like, like)),
)


def _trace(
    body: Body, carried: Sequence[Tensor] = (), sequences: Sequence[Tensor] = ()
) -> tuple[Tensor, list[Tensor]]:
    """What stands for the body, and its results."""
    entered, *parameters = ENTER(torch.empty(0, dtype=torch.bool), carried, sequences)
    results = list(body(*map(in_class_of, [*carried, *sequences], parameters)))
    return LEAVE(entered, results), results


def _shapes_of(results: Sequence[Tensor], *first: Any) -> list[Tensor]:
    return [torch.empty((*first, *y.shape), dtype=y.dtype, device=y.device) for y in results]


def _describe(values: Sequence[Tensor]) -> str:
    return ", ".join(f"{x.dtype}{list(x.shape)}" for x in values)


def _check_carried(before: Sequence[Tensor], after: Sequence[Tensor]) -> None:
    if [(x.dtype, x.shape) for x in before] != [(x.dtype, x.shape) for x in after]:
        raise ValueError(f"the loop carries {_describe(before)}, and gets back {_describe(after)}")


def _as_tensor(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x
    kind = torch.bool if isinstance(x, bool | torch.SymBool) else torch.int64
    if not isinstance(x, int | torch.SymInt | torch.SymBool):
        raise TypeError(f"control flow passes on tensors and integers, not {type(x).__name__}")
    return torch.scalar_tensor(x, dtype=kind)


def _as_given(tensors: Sequence[Tensor], given: Sequence[Any]) -> list[Any]:
    return [
        in_class_of(x, y) if isinstance(x, Tensor) else y.item()
        for x, y in zip(given, tensors, strict=True)
    ]


def _cond(pred: Any, true_fn: Any, false_fn: Any, operands: Sequence[Any] = ()) -> Any:
    if isinstance(pred, int | float):
        return (true_fn if pred else false_fn)(*operands)
    returned: list[Any] = []

    def branch(function: Any) -> list[Tensor]:
        returned.append(pytree.tree_flatten(function(*operands)))
        return [_as_tensor(y) for y in returned[-1][0] if y is not None]

    (then, yes), (otherwise, no) = (
        _trace(lambda: branch(true_fn)),
        _trace(lambda: branch(false_fn)),
    )
    (leaves, structure), (_, other) = returned
    if structure != other or [(y.dtype, y.ndim) for y in yes] != [(y.dtype, y.ndim) for y in no]:
        raise ValueError(f"one branch returns {_describe(yes)}, and the other {_describe(no)}")
    results = _BRANCH(_as_tensor(pred), then, otherwise, _shapes_of(yes), _shapes_of(no))
    found = iter(_as_given(results, [y for y in leaves if y is not None]))
    return pytree.tree_unflatten([y if y is None else next(found) for y in leaves], structure)


def _while_loop(cond_fn: Any, body_fn: Any, carried_inputs: Sequence[Any]) -> Any:
    given, structure = pytree.tree_flatten(carried_inputs)
    initial = list(map(_as_tensor, given))
    returned: list[Any] = []

    def arguments(carried: Sequence[Tensor]) -> Any:
        return pytree.tree_unflatten(_as_given(carried, given), structure)

    def iterate(*carried: Tensor) -> list[Tensor]:
        returned[:] = pytree.tree_flatten(body_fn(*arguments(carried)))
        results = list(map(_as_tensor, returned[0]))
        _check_carried(initial, results)
        return [_as_tensor(cond_fn(*arguments(results))), *results]

    goes_on = _as_tensor(cond_fn(*arguments(initial)))
    last = _LOOP(_trace(iterate, initial)[0], goes_on, initial)
    return pytree.tree_unflatten(_as_given(last, given), returned[1])


def scan(
    combine_fn: Any, init: Any, xs: Any, *, dim: int = 0, reverse: bool = False, length: Any = None
) -> tuple[Any, Any]:
    initial, carry_structure = pytree.tree_flatten(init)
    given = [x for x in pytree.tree_leaves(xs) if x is not None]
    if not given and length is None:
        return init, []
    axis = dim % given[0].ndim if given else 0
    sequences = [x.movedim(axis, 0) for x in given] or [torch.arange(length)]
    for size in [x.shape[0] for x in sequences] + ([] if length is None else [length]):
        torch._check(size == sequences[0].shape[0], lambda: "the sequences differ in length")
    sequences = [x.flip(0) if reverse else x for x in sequences]
    returned: list[Any] = []

    def step(*values: Tensor) -> list[Tensor]:
        items = iter(values[len(initial) :])
        carry, y = combine_fn(
            pytree.tree_unflatten(values[: len(initial)], carry_structure),
            pytree.tree_map_only(Tensor, lambda _: next(items), xs),
        )
        _check_carried(initial, pytree.tree_leaves(carry))
        returned.append(y)
        return [x for x in pytree.tree_leaves((carry, y)) if x is not None]

    body, results = _trace(step, initial, sequences)
    like = _shapes_of(results[len(initial) :], sequences[0].shape[0])
    found = _as_given(_SCAN(body, initial, sequences, like), results)
    stacks = (y.flip(0) if reverse else y for y in found[len(initial) :])
    moved = (y.movedim(0, axis) if axis < y.ndim else y for y in stacks)
    return (
        pytree.tree_unflatten(found[: len(initial)], carry_structure),
        pytree.tree_map_only(Tensor, lambda _: next(moved), returned[0]),
    )


def _map(f: Any, xs: Any, *args: Any) -> Any:
    return scan(lambda _, x: ((), f(x, *args)), (), xs)[1]


def _vmap(
    func: Any,
    in_dims: Any,
    out_dims: Any,
    randomness: str,
    _chunks: Any,
    /,
    *args: Any,
    **named: Any,
) -> Any:
    functorch = importlib.import_module("torch._functorch.vmap")
    size, axes, given, structure = functorch._process_batched_inputs(in_dims, args, func)
    batches = [x.movedim(axis, 0) for x, axis in zip(given, axes, strict=True) if axis is not None]
    returned: list[Any] = []

    def for_one(*parameters: Tensor) -> list[Tensor]:
        items = iter(parameters)
        own = [x if axis is None else next(items) for x, axis in zip(given, axes, strict=True)]
        returned[:] = pytree.tree_flatten(func(*pytree.tree_unflatten(own, structure), **named))
        return [y for y in returned[0] if isinstance(y, Tensor)]

    body, results = _trace(for_one, sequences=batches)
    stacks = iter(_VMAP(body, batches, _shapes_of(results, size), randomness))
    leaves, shape = returned
    is_one = shape.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
    places = pytree._broadcast_to_and_flatten(out_dims[0] if is_one else out_dims, shape)
    if places is None:
        raise ValueError(
            f"out_dims is {out_dims}, which does not match the results of the function"
        )

    def placed(y: Any, axis: int | None) -> Any:
        if not isinstance(y, Tensor):
            return y
        return next(stacks)[0] if axis is None else next(stacks).movedim(0, axis)

    return pytree.tree_unflatten(list(map(placed, leaves, places)), shape)


CONTROL_FLOW: dict[str, Callable[..., Any]] = {
    "torch._functorch.vmap:vmap_impl": _vmap,
    "torch._higher_order_ops.cond:cond": _cond,
    "torch._higher_order_ops.map:map": _map,
    "torch._higher_order_ops.scan:scan": scan,
    "torch._higher_order_ops.while_loop:while_loop": _while_loop,
}
