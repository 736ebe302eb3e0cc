"""torch.compile(backend="cofactor").

A captured graph is cut into pieces that Cofactor runs, with the nodes that stay with PyTorch between
them. The logger "cofactor" says which those are, and why.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from .partition import partition


def compile_graph(module: fx.GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
    """The work is done in the first call, since an export cannot run inside the compiler."""
    compiled: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if not compiled:
            compiled.append(partition(module, arguments).forward)
        return compiled[0](*arguments)

    return call
