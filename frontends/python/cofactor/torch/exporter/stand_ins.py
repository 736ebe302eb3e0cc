"""Replacements for functions that PyTorch cannot trace, or only with fixed sizes.

Their parameters have PyTorch's names, since callers may use those.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, linalg

from .encoder_layer import encoder_layer
from .libraries import truth
from .recurrent import RECURRENT_LAYERS

torch.library.define(
    "cofactor::lstsq", "(Tensor a, Tensor b, float? rtol) -> (Tensor, Tensor, Tensor)"
)


def _lstsq_shapes(a: Tensor, b: Tensor, rtol: float | None) -> tuple[Tensor, Tensor, Tensor]:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return (
        a.new_empty((*batch, a.shape[-1], b.shape[-1])),
        a.new_empty(batch, dtype=torch.int64),
        a.new_empty((*batch, torch.sym_min(*a.shape[-2:])), dtype=a.dtype.to_real()),
    )


torch.library.register_fake("cofactor::lstsq", _lstsq_shapes)


def _describe(x: Tensor) -> str:
    return f"{x.dtype}{list(x.shape)}"


def _lstsq(input: Tensor, b: Tensor, rcond: float | None = None, driver: str | None = None) -> Any:
    """The shapes of torch.linalg.lstsq depend on the rank. These are those for a full one."""
    a = input
    driver = (driver or ("gels" if a.is_cuda else "gelsy")).lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f'torch.linalg.lstsq has no driver "{driver}"')
    is_vector = b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1])
    b = b.unsqueeze(-1) if is_vector else b
    if a.ndim < 2 or a.shape[-2] != b.shape[-2] or a.dtype != b.dtype:
        raise ValueError(f"torch.linalg.lstsq cannot take {_describe(a)} and {_describe(b)}")
    x, rank, values = torch.ops.cofactor.lstsq(a, b, 0.0 if driver == "gels" else rcond)
    nothing = values.new_empty(0)
    has_residuals = driver != "gelsy" and a.shape[-2] > a.shape[-1]
    return torch.return_types.linalg_lstsq(
        (
            x.squeeze(-1) if is_vector else x,
            (a @ x - b).abs().square().sum(-2) if has_residuals else nothing,
            rank.new_empty(0) if driver == "gels" else rank,
            values.detach() if driver in ("gelsd", "gelss") else nothing,
        )
    )


def _cov(
    input: Tensor,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    x = torch.atleast_2d(input) * 1.0
    importance = 1 if aweights is None else aweights
    weights = torch.ones_like(x[0].real) * importance * (1 if fweights is None else fweights)
    total = weights.sum()
    centred = x - (x * weights).sum(1, keepdim=True) / total
    freedom = total - correction * (weights * importance).sum() / total
    return (centred @ (centred * weights).mH / freedom.clamp(min=0)).squeeze()


def _corrcoef(input: Tensor) -> Tensor:
    covariance = torch.atleast_2d(_cov(input))
    deviations = covariance.diagonal().real.sqrt()
    return (covariance / deviations / deviations.unsqueeze(1)).squeeze()


def _svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> Any:
    if compute_uv:
        u, s, vh = linalg.svd(input, full_matrices=not some)
        return torch.return_types.svd((u, s, vh.mH))
    *batch, m, n = input.shape
    u, v = (input.new_zeros((*batch, order, order)) for order in (m, n))
    return torch.return_types.svd((u, linalg.svdvals(input), v))


def _matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    a = input.to(dtype or input.dtype).movedim(tuple(dim), (-2, -1))
    if ord == "fro":
        result: Tensor = linalg.vector_norm(a, dim=(-2, -1))
    elif ord == "nuc":
        result = linalg.svdvals(a).sum(-1)
    elif isinstance(ord, str) or abs(ord) not in (1, 2, math.inf):
        raise ValueError(f"there is no matrix norm of order {ord}")
    else:
        sizes = linalg.svdvals(a) if abs(ord) == 2 else a.abs().sum(-2 if abs(ord) == 1 else -1)
        result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    return result[..., None, None].movedim((-2, -1), tuple(dim)) if keepdim else result


def _norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Any:
    axes = [dim] if isinstance(dim, int) else range(input.ndim) if dim is None else dim
    if ord is not None and len(axes) == 2:
        return _matrix_norm(input, ord, axes, keepdim, dtype)
    return linalg.vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


def _old_norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Any = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Any:
    if p == "nuc":
        return _norm(input, p, dim, keepdim, dtype)
    return linalg.vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


def _cond(input: Tensor, p: float | str | None = None) -> Any:
    if p in (None, 2, -2):
        s = linalg.svdvals(input)
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    assert p is not None
    product = _matrix_norm(input, p) * _matrix_norm(linalg.inv_ex(input).inverse, p)
    return torch.where(product.isnan(), math.inf, product)


def _multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    return functools.reduce(torch.matmul, tensors)


def _mean(input: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    x = input.to(dtype or input.dtype)
    if not x.is_complex():
        return x.mean(dim, keepdim)
    return torch.complex(x.real.mean(dim, keepdim), x.imag.mean(dim, keepdim))


def _kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    first, second = ([1] * (rank - x.ndim) + list(x.shape) for x in (input, other))
    a = input.reshape([size for n in first for size in (n, 1)])
    b = other.reshape([size for n in second for size in (1, n)])
    return (a * b).reshape([m * n for m, n in zip(first, second, strict=True)])


def _linspace(start: Any, end: Any, steps: int, dtype: Any = None, **options: Any) -> Any:
    share = torch.arange(steps, dtype=torch.float64, **options) / torch.sym_max(steps - 1, 1)
    return (start * (1 - share) + end * share).to(dtype or torch.get_default_dtype())


def _gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Any, full: bool, eps: float, reduction: str
) -> Tensor:
    """PyTorch's branches on the sign of the variances."""
    var = torch.as_tensor(var, dtype=input.dtype)
    torch._assert_async((var >= 0).all(), "a variance is negative")
    var = var.unsqueeze(-1) if 0 < var.ndim < input.ndim else var
    var = var + (var.clamp(min=eps) - var).detach()
    loss = 0.5 * (var.log() + (input - target) ** 2 / var + full * math.log(2 * math.pi))
    return {"none": Tensor.clone, "mean": Tensor.mean, "sum": Tensor.sum}[reduction](loss)


def _masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """PyTorch's trace bounds the count wrongly if the mask is broadcast."""
    values, chosen = torch.broadcast_tensors(input, mask)
    return values.flatten()[chosen.flatten()]


def _equal(input: Tensor, other: Tensor) -> Tensor:
    """A tensor where PyTorch gives a bool, so that its value may depend on the inputs."""
    return (input == other).all() if input.shape == other.shape else torch.tensor(False)


def _allclose(*arguments: Any, **options: Any) -> Tensor:
    return torch.isclose(*arguments, **options).all()


def _spherical_bessel_j0(input: Tensor) -> Tensor:
    x = input * 1.0
    return torch.where(x.isinf(), 0, torch.where(x == 0, 1, x.sin() / x)).detach()


# Older versions of PyTorch cannot trace their own.
torch.library.define(
    "cofactor::gamma", "(Tensor a) -> Tensor", tags=[torch.Tag.nondeterministic_seeded]
)
torch.library.register_fake("cofactor::gamma", lambda a: torch.empty_like(a))


def _sample_dirichlet(concentration: Tensor) -> Tensor:
    x, limits = torch.ops.cofactor.gamma(concentration), torch.finfo(concentration.dtype)
    return (x / x.sum(-1, keepdim=True)).clamp(limits.tiny, 1 - limits.eps / 2)


def _set_data(x: Tensor, values: Tensor) -> None:
    if _describe(values) != _describe(x):
        raise NotImplementedError(f"the data of {_describe(x)} cannot become {_describe(values)}")
    x.detach().copy_(values)


def _refuse_hook(*_: Any) -> None:
    raise NotImplementedError("a hook on a gradient cannot be exported: use an autograd.Function")


_ALWAYS: dict[Callable[..., Any], Callable[..., Any]] = {
    linalg.lstsq: _lstsq,
    torch._sample_dirichlet: _sample_dirichlet,
    torch._standard_gamma: lambda a, generator=None: torch.ops.cofactor.gamma(a),
    torch._transformer_encoder_layer_fwd: encoder_layer,
    torch.allclose: _allclose,
    torch.corrcoef: _corrcoef,
    torch.cov: _cov,
    torch.equal: _equal,
    torch.masked_select: _masked_select,
    torch.nn.functional.gaussian_nll_loss: _gaussian_nll_loss,
    torch.special.spherical_bessel_j0: _spherical_bessel_j0,
    Tensor.__bool__: truth,
    Tensor.allclose: _allclose,
    Tensor.corrcoef: _corrcoef,
    Tensor.cov: _cov,
    Tensor.data.__get__: Tensor.detach,
    Tensor.data.__set__: _set_data,
    Tensor.equal: _equal,
    Tensor.masked_select: _masked_select,
    Tensor.register_hook: _refuse_hook,
}
_FOR_OPEN_SIZES: dict[Callable[..., Any], Callable[..., Any]] = {
    linalg.cond: _cond,
    linalg.matrix_norm: _matrix_norm,
    linalg.multi_dot: _multi_dot,
    linalg.norm: _norm,
    torch.chain_matmul: lambda *tensors: _multi_dot(tensors),
    torch.kron: _kron,
    torch.linspace: _linspace,
    torch.mean: _mean,
    torch.norm: _old_norm,
    torch.svd: _svd,
    Tensor.kron: _kron,
    Tensor.mean: _mean,
    Tensor.norm: _old_norm,
    Tensor.svd: _svd,
    **RECURRENT_LAYERS,
}
# PyTorch takes these too.
_NUMPY_NAMES = {"a": "input", "x": "input", "axis": "dim", "keepdims": "keepdim"}


def _has_open_size(argument: Any) -> bool:
    if isinstance(argument, Tensor):
        return _has_open_size(argument.shape)
    if isinstance(argument, list | tuple):
        return any(map(_has_open_size, argument))
    return isinstance(argument, torch.SymInt)


class StandIns(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if any(isinstance(x, torch.Generator) for x in (*args, *kwargs.values())):
            raise NotImplementedError(
                "a file cannot draw from a Generator: give the session a seed"
            )
        stand_in = _ALWAYS.get(func)
        if func in _FOR_OPEN_SIZES and _has_open_size([*args, *kwargs.values()]):
            stand_in = _FOR_OPEN_SIZES[func]
        if stand_in is None or kwargs.get("out") is not None:
            return func(*args, **kwargs)
        named = {_NUMPY_NAMES.get(key, key): x for key, x in kwargs.items() if key != "out"}
        return stand_in(*args, **named)
