"""torch.compile(backend="cofactor").

A captured graph is cut into pieces that Cofactor runs, with the nodes that stay with PyTorch
between them. The logger "cofactor" says which those are, and why.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from .partition import partition
from .piece import LOG

_TRANSFORMS = ("torch._functorch", "torch._C._functorch", "torch.autograd.forward_ad")


def _obstacle(module: fx.GraphModule, arguments: Sequence[Any]) -> str:
    """Why all of a graph stays with PyTorch, if it does."""
    enters_autocast = any("_enter_autocast" in str(node.target) for node in module.graph.nodes)
    if enters_autocast or torch._C._is_any_autocast_enabled():
        return "autocast chooses its types"
    if not _has_transforms(module):
        return ""
    if not all(map(torch.is_tensor, arguments)):
        return "it has both torch.func and open sizes, which only cofactor.torch.export takes"
    if torch.is_grad_enabled() and any(x.requires_grad for x in arguments):
        return "it needs a gradient of torch.func, which only cofactor.torch.export gives"
    return ""


def _has_transforms(module: fx.GraphModule) -> bool:
    modules = (getattr(node.target, "__module__", None) or "" for node in module.graph.nodes)
    return any(name.startswith(_TRANSFORMS) for name in modules)


def _compile(module: fx.GraphModule, arguments: Sequence[Any]) -> fx.GraphModule:
    if reason := _obstacle(module, arguments):
        LOG.warning("PyTorch runs a whole graph: %s", reason)
        return module
    if _has_transforms(module):  # a second trace leaves only the operators that they come to
        module = make_fx(module, tracing_mode="fake", _allow_non_fake_inputs=True)(*arguments)
        module.graph.eliminate_dead_code()
        module.recompile()
    return partition(module, arguments)


def compile_graph(module: fx.GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
    """The work is done in the first call, since an export cannot run inside the compiler."""
    compiled: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if not compiled:
            compiled.append(_compile(module, arguments).forward)
        return compiled[0](*arguments)

    return call
