"""Recurrent layers of an open length, as scans. PyTorch's decomposition unrolls them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from .bodies import scan

# From the projections of the input and of the output, and the state, to the next state. The output
# is its first part.
Cell = Callable[[Tensor, Tensor, list[Tensor]], list[Tensor]]


def _lstm_cell(x: Tensor, h: Tensor, state: list[Tensor]) -> list[Tensor]:
    admit, forget, new, emit = (x + h).chunk(4, -1)
    memory = forget.sigmoid() * state[1] + admit.sigmoid() * new.tanh()
    return [emit.sigmoid() * memory.tanh(), memory]


def _gru_cell(x: Tensor, h: Tensor, state: list[Tensor]) -> list[Tensor]:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = x.chunk(3, -1), h.chunk(3, -1)
    new = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
    return [new + (x_keep + h_keep).sigmoid() * (state[0] - new)]


def _direction(
    cell: Cell, x: Tensor, state: list[Tensor], weights: Sequence[Tensor], reverse: bool
) -> tuple[list[Tensor], Tensor]:
    """The weights are two matrices, then perhaps two biases, and then perhaps a projection."""
    biases = weights[2:4] if len(weights) >= 4 else (None, None)

    def step(state: list[Tensor], projected: Tensor) -> tuple[list[Tensor], Tensor]:
        h, *rest = cell(projected, linear(state[0], weights[1], biases[1]), state)
        h = linear(h, weights[-1]) if len(weights) % 2 else h
        return [h, *rest], h

    return scan(step, state, linear(x, weights[0], biases[0]), reverse=reverse)


def _layers(cell: Cell, x: Tensor, initial: Any, weights: Any, *options: Any) -> Any:
    if len(options) != 6 or isinstance(weights, Tensor):
        raise NotImplementedError("a packed sequence cannot have an open size")
    _, layers, dropout, train, bidirectional, batch_first = options
    initial = [initial] if isinstance(initial, Tensor) else initial
    directions = 2 if bidirectional else 1
    count = len(weights) // (layers * directions)
    x, last = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        x = torch.dropout(x, dropout, train) if layer and dropout else x
        outputs = []
        for i in range(layer * directions, (layer + 1) * directions):
            own = weights[i * count : (i + 1) * count]
            state, y = _direction(cell, x, [s[i] for s in initial], own, i % directions == 1)
            last.append(state)
            outputs.append(y)
        x = torch.cat(outputs, -1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*last, strict=True))


_CELLS: dict[Callable[..., Any], Cell] = {
    torch.gru: _gru_cell,
    torch.lstm: _lstm_cell,
    torch.rnn_relu: lambda x, h, _: [(x + h).relu()],
    torch.rnn_tanh: lambda x, h, _: [(x + h).tanh()],
}
RECURRENT_LAYERS = {layer: functools.partial(_layers, cell) for layer, cell in _CELLS.items()}
