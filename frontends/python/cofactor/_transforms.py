"""Transforms from model to model. Their results can be saved, run and transformed again."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from cofactor._model import Model, ModelSource, list_names

Names: TypeAlias = str | Iterable[str] | None

_MODES = ("auto", "forward", "reverse")


def grad(model: ModelSource, wrt: Names = None, of: Names = None, suffix: str = "_grad") -> Model:
    """The model with one more input for each output in `of`, and an output for each of `wrt`.

    The new names end in `suffix`. `wrt` names inputs or weights. By default it has the
    floating-point inputs, and `of` the floating-point outputs.
    """
    new = Model(model)
    new._graph = new._graph.gradient(list_names(wrt), list_names(of), suffix)
    return new


def jvp(model: ModelSource, wrt: Names = None, of: Names = None, suffix: str = "_tangent") -> Model:
    """Forward mode: one more input for each of `wrt`, and one more output for each of `of`."""
    new = Model(model)
    new._graph = new._graph.jvp(list_names(wrt), list_names(of), suffix)
    return new


def jacobian(
    model: ModelSource,
    wrt: Names = None,
    of: Names = None,
    batch_dims: int = 0,
    mode: Literal["auto", "forward", "reverse"] = "auto",
) -> Model:
    """The model with the outputs `d_<of>_d_<wrt>`, with the output's axes and then the input's.

    The first `batch_dims` axes are independent items, and appear once. The mode "auto" is the one
    with fewer passes.
    """
    if mode not in _MODES:
        raise ValueError(f'mode is "auto", "forward" or "reverse", not {mode!r}')
    new = Model(model)
    new._graph = new._graph.jacobian(
        list_names(wrt), list_names(of), batch_dims, _MODES.index(mode)
    )
    return new


def hessian(model: ModelSource, wrt: Names = None, of: Names = None, batch_dims: int = 0) -> Model:
    """The model with the outputs `d2_<of>_d_<a>_d_<b>`, for each ordered pair of `wrt`."""
    new = Model(model)
    new._graph = new._graph.hessian(list_names(wrt), list_names(of), batch_dims)
    return new


def vmap(model: ModelSource, shared: Names = None, axis_name: str = "batch") -> Model:
    """The model with a new first axis on each output, and on each input that is not `shared`.

    Weights and inputs with a default are shared. Each item has its own state and random numbers.
    """
    new = Model(model)
    new._graph = new._graph.vmap(list_names(shared), axis_name)
    return new
