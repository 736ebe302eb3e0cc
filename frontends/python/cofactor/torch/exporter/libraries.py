"""What some libraries need to be traced: GPyTorch, BoTorch and torch-kf.

They branch on values, to take a shortcut or to mend a matrix. A trace cannot, so this file knows
which side of each such branch to take.
"""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor


class _Side(NamedTuple):
    truth: bool
    unless: str = ""  # the error for a run that needs the other side; empty if this one serves all


# By the module and the function that asks.
_SIDES = {
    ("botorch.models.transforms.outcome", "untransform_posterior"): _Side(
        True, "an outcome transform has not seen the training data"
    ),
    ("gpytorch.distributions.multivariate_normal", "variance"): _Side(True),
    ("gpytorch.kernels.kernel", "covar_dist"): _Side(False),
    ("gpytorch.kernels.kernel", "dist"): _Side(False),
    ("gpytorch.kernels.kernel", "sq_dist"): _Side(False),
    ("linear_operator.utils.cholesky", "_psd_safe_cholesky"): _Side(
        False, "a covariance is not positive definite, and a file adds no jitter"
    ),
    ("torch_kf.kalman_filter", "filter"): _Side(False, "a measurement is NaN"),
}


def truth(condition: Tensor) -> bool:
    """Stands in for Tensor.__bool__."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name == "__torch_function__":
        frame = frame.f_back
    side = _SIDES.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
    if side is None:
        return bool(condition)
    if side.unless:
        torch._assert_async(condition == side.truth, side.unless)
    return side.truth


@contextlib.contextmanager
def library_settings() -> Iterator[None]:
    """Exact solves for any size, no checks that read values, and no caches of earlier calls."""
    strategies: dict[Any, Any] = {}
    own_strategy = property(strategies.get, strategies.__setitem__)
    with contextlib.ExitStack() as stack:
        if gpytorch := sys.modules.get("gpytorch"):
            settings = gpytorch.settings
            for setting in (
                warnings.catch_warnings(),
                mock.patch.object(
                    gpytorch.models.ExactGP, "prediction_strategy", own_strategy, create=True
                ),
                settings.trace_mode(),
                settings.debug(False),
                settings.fast_computations(False, False, False),
                settings.max_cholesky_size(2**62),
                settings.max_eager_kernel_size(-1),
                sys.modules["linear_operator"].settings.debug(False),
            ):
                stack.enter_context(setting)
            warnings.filterwarnings("ignore", "Negative variance values")
        if constants := sys.modules.get("botorch.utils.constants"):
            stack.callback(constants.get_constants.cache_clear)  # which would keep traced tensors
        yield
