"""Derivatives inside exported code: torch.func, torch.autograd.grad and autograd.functional.

PyTorch's own would be traced operator by operator, which fixes open sizes and fails on loops and on
much of the linear algebra. Here the function is traced as it is, and one node asks for its
derivative, which the runtime's transforms then write into the file. `jacfwd`, `jacrev` and
`hessian` are PyTorch's own code on top of these and of vmap.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch import eager_transforms
from torch.utils import _pytree as pytree

from .bodies import define_operator

_SIGNATURE = "(Tensor[] outputs, Tensor[] inputs, Tensor[] seeds) -> Tensor[]"
VJP = define_operator("vjp", _SIGNATURE, lambda _y, xs, _g: [x.new_empty(x.shape) for x in xs])
JVP = define_operator("jvp", _SIGNATURE, lambda ys, _x, _t: [y.new_empty(y.shape) for y in ys])


def _is_inexact(x: Tensor) -> bool:
    return bool(x.is_floating_point() or x.is_complex())


def _check_seeds(values: Sequence[Tensor], seeds: Sequence[Tensor], what: str) -> None:
    for x, seed in zip(values, seeds, strict=True):
        if not _is_inexact(x):
            raise TypeError(f"a tensor of {x.dtype} has no derivative")
        if x.shape != seed.shape:
            raise ValueError(f"a {what} has the shape {list(seed.shape)}, not {list(x.shape)}")


def _pull_back(ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Tensor]) -> list[Tensor]:
    _check_seeds([*ys, *xs], [*seeds, *xs], "cotangent")
    return list(VJP(ys, xs, [g.to(y.dtype) for y, g in zip(ys, seeds, strict=True)]))


def _call_on_variables(
    func: Any, args: Sequence[Any], argnums: Any, has_aux: bool
) -> tuple[Any, Any, list[Any]]:
    """Returns the variables, the results, and a list with any auxiliary result.

    A variable is a copy of an argument, so that other uses of that are constant. The function gets
    a copy of the variable, which it may overwrite.
    """
    chosen = args if argnums is None else eager_transforms._slice_argnums(args, argnums, False)
    with torch.enable_grad():
        variables = pytree.tree_map(torch.clone, chosen)
        own = pytree.tree_map(torch.clone, variables)
        if argnums is not None:
            own = eager_transforms._replace_args(
                args, (own,) if isinstance(argnums, int) else own, argnums
            )
        results = func(*own)
    if has_aux and not (isinstance(results, tuple) and len(results) == 2):
        raise TypeError("with has_aux, the function must return a pair")
    return (variables, results[0], [results[1]]) if has_aux else (variables, results, [])


def _vjp(func: Any, *primals: Any, argnums: Any = None, has_aux: bool = False) -> Any:
    variables, results, aux = _call_on_variables(func, primals, argnums, has_aux)
    xs, structure = pytree.tree_flatten(variables)
    ys = pytree.tree_leaves(results)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool = True) -> Any:
        gradients = _pull_back(ys, xs, pytree.tree_leaves(cotangents))
        return pytree.tree_unflatten(
            [g.detach() if create_graph is False else g for g in gradients], structure
        )

    return pytree.tree_map(torch.clone, results), pull_back, *aux


def _grad_and_value(func: Any, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> Any:
    loss, pull_back, *aux = _vjp(
        lambda *own: func(*own, **kwargs), *args, argnums=argnums, has_aux=has_aux
    )
    if not isinstance(loss, Tensor) or loss.ndim != 0 or loss.is_complex():
        raise ValueError("grad needs a function that returns a real scalar")
    return pull_back(torch.ones_like(loss)), (loss, *aux) if has_aux else loss


def _jvp(func: Any, primals: Any, tangents: Any, argnums: Any, *, has_aux: bool, **_: Any) -> Any:
    variables, results, aux = _call_on_variables(func, primals, argnums, has_aux)
    xs, seeds = pytree.tree_leaves(variables), pytree.tree_leaves(tangents)
    _check_seeds(xs, seeds, "tangent")
    leaves, structure = pytree.tree_flatten(results)
    seeds = [t.to(x.dtype) for x, t in zip(xs, seeds, strict=True)]
    found = iter(JVP(list(filter(_is_inexact, leaves)), xs, seeds))
    moved = [next(found) if _is_inexact(y) else torch.zeros_like(y) for y in leaves]
    return results, pytree.tree_unflatten(moved, structure), *aux


def _unit_vectors(tensors: Sequence[Tensor], counts: Sequence[Any], chunk_size: Any = None) -> Any:
    """The rows of an identity matrix, cut into the shapes of the tensors. PyTorch's fixes sizes."""
    total, parts = sum(counts), []
    for i, x in enumerate(tensors):
        columns = torch.arange(counts[i], device=x.device) + sum(counts[:i])
        rows = torch.arange(total, device=x.device).unsqueeze(1) == columns
        parts.append(rows.to(x.dtype).reshape(total, *x.shape))
    if chunk_size == 1:
        return [tuple(part[i : i + 1] for part in parts) for i in range(total)]
    return [tuple(parts)]


def _as_list(x: Any) -> list[Any]:
    return list(x) if isinstance(x, Sequence) else [x]


def _autograd_grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """An input that is not used has zeros, where PyTorch gives None."""
    ys, xs = _as_list(outputs), [inputs] if isinstance(inputs, Tensor) else list(inputs)
    given = [None] * len(ys) if grad_outputs is None else _as_list(grad_outputs)
    if any(g is None and y.numel() != 1 for y, g in zip(ys, given, strict=True)):
        raise ValueError("an output that is no scalar needs grad_outputs")
    seeds = [torch.ones_like(y) if g is None else g for y, g in zip(ys, given, strict=True)]

    def pull_back(*own: Tensor) -> list[Tensor]:
        return _pull_back(ys, xs, own)

    with torch.enable_grad():
        found = (torch.vmap(pull_back) if is_grads_batched else pull_back)(*seeds)
    return tuple(g if create_graph else g.detach() for g in found)


def _functional_inputs(inputs: Any, create_graph: bool, need_graph: bool) -> tuple[Tensor, ...]:
    return tuple(x.clone() if create_graph else x.detach() for x in inputs)


def _functional_jacobian(
    func: Any, inputs: Any, create_graph: bool = False, *_: Any, **_options: Any
) -> Any:
    """PyTorch's makes a backward pass for each element."""
    xs = tuple(inputs) if isinstance(inputs, tuple) else (inputs,)
    found = torch.func.jacrev(func, tuple(range(len(xs))) if isinstance(inputs, tuple) else 0)(*xs)
    return found if create_graph else pytree.tree_map(torch.detach, found)


DERIVATIVES: dict[str, Callable[..., Any]] = {
    "torch._functorch.eager_transforms:_chunked_standard_basis_for_": _unit_vectors,
    "torch._functorch.eager_transforms:_jvp_with_argnums": _jvp,
    "torch._functorch.eager_transforms:_vjp_with_argnums": _vjp,
    "torch._functorch.eager_transforms:grad_and_value_impl": _grad_and_value,
    "torch.autograd.functional:_autograd_grad": _autograd_grad,
    "torch.autograd.functional:_check_requires_grad": lambda *_, **_options: None,
    "torch.autograd.functional:_grad_preprocess": _functional_inputs,
    "torch.autograd.functional:jacobian": _functional_jacobian,
    "torch.autograd:grad": _autograd_grad,
}
