"""Least squares for a PyTorch function, in one call."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from cofactor import _solvers
from cofactor._session import Session
from cofactor._transforms import vmap
from cofactor.torch._wrap import wrap
from cofactor.torch.exporter.export import export

Function: TypeAlias = Callable[..., Any]
# The function of (x, δ), and the number of elements of δ.
Manifold: TypeAlias = tuple[Function, int]


class LeastSquaresResult(NamedTuple):
    x: Any  # a tensor or a tuple of them, as the start was
    cost: torch.Tensor
    covariance: torch.Tensor
    iterations: torch.Tensor
    status: torch.Tensor


def least_squares(
    f: Function,
    x0: torch.Tensor | Sequence[torch.Tensor],
    args: Sequence[Any] = (),
    *,
    in_dims: Sequence[int | None] | None = None,
    plus: Manifold | Sequence[Manifold | None] | None = None,
    **options: Any,
) -> LeastSquaresResult:
    """Minimises the squares of `f(x, *args)`. Autograd goes from the result to `args`.

    `x0` is the start, or a tuple of starts, which `f` then takes one by one. For a batch of
    problems, `in_dims` has the batch axis, or None, for each argument of `f`. `plus` is a function
    of (x, δ) with the length of δ, or a list of those for a tuple. The `options` are those of
    `cofactor.least_squares`.

    `f` is exported once for each choice of shapes and options, so pass whatever changes in `args`.
    """
    starts = [x0] if isinstance(x0, torch.Tensor) else list(x0)
    if not starts or not all(isinstance(x, torch.Tensor) for x in starts):
        raise TypeError(f"x0 is a tensor or a tuple of tensors, not {x0!r}")
    given = [*starts, *([args] if isinstance(args, torch.Tensor) else args)]
    given = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in given]
    axes = [None] * len(given) if in_dims is None else list(in_dims)
    if len(axes) != len(given):
        raise ValueError(f"in_dims has {len(axes)} entries, but `f` takes {len(given)} arguments")
    for i, (x, axis) in enumerate(zip(given, axes, strict=True)):
        if not isinstance(x, torch.Tensor | int | float | str | None):
            raise TypeError(
                f"argument {i} of `f` is a {type(x).__name__}, not a tensor or a number"
            )
        if axis is not None:
            given[i] = torch.movedim(x, axis, 0)
    manifolds: Any = [plus] if isinstance(x0, torch.Tensor) else plus or [None] * len(starts)
    if len(manifolds) != len(starts) or any(m and not isinstance(m, Sequence) for m in manifolds):
        raise TypeError("`plus` has a pair (function, length of δ), or None, for each start")

    kinds = [_kind(x, axis is not None) for x, axis in zip(given, axes, strict=True)]
    slot = _slot(f, _frozen([kinds, manifolds, sorted(options.items())]))
    if not slot or not slot[0].is_current():
        slot[:] = [_Solver(f, given, [axis is not None for axis in axes], manifolds, options)]
    *x, cost, covariance, iterations, status = slot[0].layer(*filter(torch.is_tensor, given))
    solution = x[0] if isinstance(x0, torch.Tensor) else tuple(x)
    return LeastSquaresResult(solution, cost, covariance, iterations, status)


def _kind(x: Any, is_batched: bool) -> Hashable:
    if isinstance(x, torch.Tensor):
        return is_batched, tuple(x.shape[is_batched:]), x.dtype, x.device
    return type(x), x


def _frozen(x: Any) -> Any:
    x = x.tolist() if hasattr(x, "tolist") else x
    x = sorted(x.items()) if isinstance(x, dict) else x
    return tuple(map(_frozen, x)) if isinstance(x, list | tuple) else x


@functools.lru_cache(maxsize=32)
def _slot(*key: Hashable) -> list["_Solver"]:
    return []


def _first(batch: torch.Tensor) -> torch.Tensor:
    return batch[0] if len(batch) else batch.new_ones(batch.shape[1:])


def _tensors(residuals: Any) -> list[torch.Tensor]:
    return [residuals] if isinstance(residuals, torch.Tensor) else list(residuals)


class _Solver:
    def __init__(
        self,
        f: Function,
        given: list[Any],
        is_batched: list[bool],
        manifolds: Sequence[Manifold | None],
        options: dict[str, Any],
    ) -> None:
        item = [_first(x) if batched else x for x, batched in zip(given, is_batched, strict=True)]
        item = [x.detach().clone() if torch.is_tensor(x) else x for x in item]
        names = {i: f"argument_{i}" for i, x in enumerate(item) if torch.is_tensor(x)}
        # Off the start, which may be 0 and hide what `f` reads.
        moved = [x + (x.abs() + (x == 0)) / 1024 for x in item[: len(manifolds)]]
        self._probe = functools.partial(f, *moved, *item[len(manifolds) :])
        self._expected = self._residuals()

        plus = {
            names[i]: export(manifold[0], (item[i], item[i].new_zeros(manifold[1]))).model_proto
            for i, manifold in enumerate(manifolds)
            if manifold
        }
        model = export(f, tuple(item), input_names=list(names.values())).model_proto
        unknowns = [names[i] for i in range(len(manifolds))]
        solver = _solvers.least_squares(model, unknowns, plus=plus, **options)
        if any(is_batched):
            solver = vmap(solver, [name for i, name in names.items() if not is_batched[i]])
        self.layer = wrap(Session(solver, device=str(item[0].device)))

    def _residuals(self) -> list[torch.Tensor]:
        try:
            residuals = _tensors(self._probe())
        except (torch.linalg.LinAlgError, IndexError):  # which the solver reports in a status
            return []
        if any(r.requires_grad for r in residuals):
            raise ValueError("`f` reads a tensor that requires a gradient: pass it in `args`")
        return residuals

    def is_current(self) -> bool:
        """Whether `f` still gives what it gave, as it may not if a tensor that it reads changed."""
        now = self._residuals()
        return len(now) == len(self._expected) > 0 and all(map(torch.equal, now, self._expected))
