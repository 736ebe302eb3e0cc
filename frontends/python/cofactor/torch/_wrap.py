"""Sessions as layers of a PyTorch model."""

import torch

from cofactor._arrays import Array
from cofactor._session import Session
from cofactor.torch._autograd import run_differentiably


class SessionModule(torch.nn.Module):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session

    def forward(self, *inputs: Array, **named: Array) -> torch.Tensor | tuple[torch.Tensor, ...]:
        names = [info.name for info in self.session.get_inputs()]
        if len(inputs) > len(names):
            raise TypeError(f"the model needs {len(names)} inputs, not {len(inputs)}")
        feed = dict(**dict(zip(names, inputs, strict=False)), **named)
        outputs = run_differentiably(self.session._program, self.session._arrange(feed))
        del outputs[len(outputs) - len(self.session._program.state_names) :]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def wrap(session: Session) -> SessionModule:
    """A module that runs the session, and that autograd goes through.

    It takes the model's inputs by position or by name, and returns its output or a tuple of them.
    """
    return SessionModule(session)
