"""Keeps detach() and no_grad(), which PyTorch's decomposition forgets."""

import torch
from torch import Tensor, fx

torch.library.define("cofactor::stop_gradient", "(Tensor x) -> Tensor")
torch.library.register_fake("cofactor::stop_gradient", lambda x: torch.empty_like(x))
torch.library.register_vmap(
    "cofactor::stop_gradient", lambda _, axes, x: (torch.ops.cofactor.stop_gradient(x), axes[0])
)


def _ends_gradient(node: fx.Node) -> bool:
    """Whether the node is a detach(), or a result of a block under no_grad()."""
    if node.target is torch.ops.aten.detach.default:
        return True
    block = node.args[0] if node.args else None
    return (
        isinstance(block, fx.Node)
        and getattr(block.target, "__name__", "") == "wrap_with_set_grad_enabled"
        and not block.args[0]
    )


def keep_gradient_stops(module: fx.GraphModule) -> None:
    """Puts an operator of our own after each place where gradients end."""
    for part in module.modules():
        if not isinstance(part, fx.GraphModule):
            continue
        for node in list(filter(_ends_gradient, part.graph.nodes)):
            example = node.meta.get("val")
            if isinstance(example, Tensor) and (
                example.is_floating_point() or example.is_complex()
            ):
                with part.graph.inserting_after(node):
                    stop = part.graph.call_function(torch.ops.cofactor.stop_gradient.default)
                stop.meta = dict(node.meta)
                node.replace_all_uses_with(stop)
                stop.args = (node,)
        part.recompile()
