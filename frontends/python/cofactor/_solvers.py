"""From a model of residuals to a model of their minimum."""

import operator
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cofactor import _core
from cofactor._model import Model, ModelSource, list_names
from cofactor._transforms import Names

Bounds: TypeAlias = tuple[ArrayLike, ArrayLike]


def least_squares(
    model: ModelSource,
    wrt: Names = None,
    of: Names = None,
    max_iterations: int = 100,
    *,
    loss: Literal["linear", "soft_l1", "huber", "cauchy", "arctan"] = "linear",
    f_scale: float = 1.0,
    bounds: Bounds | Mapping[str, Bounds] | None = None,
    ftol: float | None = None,
    xtol: float | None = None,
    gtol: float | None = None,
    plus: "ModelSource | Mapping[str, ModelSource] | None" = None,
) -> Model:
    """The model that minimises the squares of the outputs `of`, over the inputs or weights `wrt`.

    It has the same inputs, where `wrt` are the start. Its outputs are `<name>_solution` for each of
    those, `cost`, `covariance`, `iterations` and `status`, which is 0 for converged.

    `loss`, `f_scale`, `bounds` and the tolerances have SciPy's meaning. Without a tolerance, the
    solver goes on until only rounding is left. `plus` is a model of (x, δ) for an unknown on a
    manifold. It and `bounds` may also be dictionaries, with the names of unknowns as keys.
    """
    new = Model(model)
    names = list_names(wrt) or [
        info.name for info in new.inputs if "float" in info.dtype and not info.has_default
    ]
    options = _core.LeastSquaresOptions()
    options.wrt, options.of = names, list_names(of)
    options.max_iterations = operator.index(max_iterations)
    options.loss, options.f_scale = str(loss), float(f_scale)
    options.ftol, options.xtol, options.gtol = (float(x or 0) for x in (ftol, xtol, gtol))
    if isinstance(bounds, Mapping):
        bounds = _joined(new, names, bounds)
    if bounds is not None:
        options.lower, options.upper = (side.ravel().tolist() for side in _sides(bounds))
    if isinstance(plus, Mapping):
        options.plus = {name: Model(source)._graph for name, source in plus.items()}
    elif plus is not None:
        if len(names) != 1:
            raise ValueError(f"with the unknowns {names}, `plus` must be a dictionary by name")
        options.plus = {names[0]: Model(plus)._graph}
    new._graph = _core.least_squares(new._graph, options)
    return new


def _sides(bounds: Any) -> list[np.ndarray]:
    """Of a pair, or of SciPy's Bounds."""
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") and hasattr(bounds, "ub") else bounds
    if not np.iterable(pair) or len(list(pair)) != 2 or any(side is None for side in pair):
        raise ValueError(f"bounds are (lower, upper), with infinity for none, not {bounds!r}")
    return [np.asarray(side, np.float64) for side in pair]


def _joined(model: Model, names: list[str], bounds: Mapping[str, Bounds]) -> Bounds:
    """The bounds of all the unknowns' elements, end to end."""
    if strangers := [name for name in bounds if name not in names]:
        raise ValueError(f"there are bounds for {strangers}, but the unknowns are {names}")
    shapes = {info.name: info.shape for info in model.inputs}
    parts = []
    for name in names:
        shape = shapes.get(name)
        sizes = [size for size in shape or () if isinstance(size, int)]
        if sizes != shape:
            raise ValueError(f'bounds by name need "{name}" to be an input with a fixed shape')
        sides = _sides(bounds.get(name, (-np.inf, np.inf)))
        try:
            parts.append([np.broadcast_to(side, sizes).ravel() for side in sides])
        except ValueError:
            raise ValueError(f'the bounds of "{name}" do not fit its shape {shape}') from None
    lower, upper = np.concatenate(parts, axis=1)
    return lower, upper
