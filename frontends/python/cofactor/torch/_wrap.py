"""Sessions as layers of a PyTorch model."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from cofactor._arrays import LITERALS, Array, library_of, read_literal
from cofactor._model import Model, list_names
from cofactor._session import Session
from cofactor.torch._autograd import run
from cofactor.torch._keys import key_of

_TORCH = library_of(Tensor)


class SessionModule(torch.nn.Module):
    def __init__(self, session: Session, weights: Sequence[str]) -> None:
        super().__init__()
        self._original, self.session = session.model, session
        self._places: dict[str, list[str]] = {}  # for each weight, the attributes that lead to it
        self._needed = [info.name for info in session.get_inputs()]
        if weights:
            model = Model(session.model)
            model._graph = model._graph.with_required_inputs(weights)
            self.session = session._with_options()(model, session.device)
            self.session.state = session.state
        self._connect()
        for name in weights:
            value = _TORCH.give(session.model._graph.weight(name))
            self._places[name] = self._add_parameter(name, value.to(session.device, copy=True))

    def _connect(self) -> None:
        """Copies what `forward` needs to where torch.compile can read it."""
        program = self.session._program
        self._key = key_of(program) if program.is_pure else None
        self._inputs = {info.name: info.dtype for info in self.session._inputs}
        self._outputs = len(program.output_names) - len(program.state_names)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._connect()

    def _add_parameter(self, name: str, value: Tensor) -> list[str]:
        """Under its name in the model, so that a state_dict fits the exported module."""
        owner: torch.nn.Module = self
        place = name.split(".")
        for i, part in enumerate(place):
            is_last = i == len(place) - 1
            while not part or (hasattr(owner, part) and (is_last or part not in owner._modules)):
                part += "_"
            if not hasattr(owner, part):
                setattr(owner, part, torch.nn.Parameter(value) if is_last else torch.nn.Module())
            place[i], owner = part, getattr(owner, part)
        return place

    def _weights(self) -> dict[str, Any]:
        return {
            name: functools.reduce(getattr, place, self) for name, place in self._places.items()
        }

    def forward(self, *inputs: Array, **named: Array) -> Tensor | tuple[Tensor, ...]:
        if len(inputs) > len(self._needed):
            raise TypeError(f"the model needs {len(self._needed)} inputs, not {len(inputs)}")
        feed = dict(**dict(zip(self._needed, inputs, strict=False)), **named, **self._weights())
        for name, array in feed.items():
            if name not in self._inputs:
                self.session._program.graph.find_input(name)  # which lists the inputs
            if type(array) in LITERALS:
                feed[name] = read_literal(array, self._inputs[name])
        arrays = [feed.get(name) for name in self._inputs]
        if not torch.compiler.is_dynamo_compiling():
            outputs = run(self.session._program, arrays)
        elif self._key is None:  # a compiler could drop or repeat what it takes to be pure
            outputs = torch.compiler.disable(run)(self.session._program, arrays)
        else:
            from cofactor.torch import _dynamo

            outputs = _dynamo.run_by_key(arrays, self._key)
        return outputs[0] if self._outputs == 1 else tuple(outputs[: self._outputs])

    def to_model(self) -> Model:
        """The model with the values that the parameters have now."""
        model = Model(self._original)
        weights = {name: _TORCH.take(value) for name, value in self._weights().items()}
        model._graph = model._graph.with_weights(weights)
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes `to_model()`."""
        self.to_model().save(path)


def wrap(session: Session, trainable: bool | str | Iterable[str] = False) -> SessionModule:
    """A module that runs the session, and that autograd goes through.

    It takes the model's inputs by position or by name, and returns its output or a tuple of them.
    With `trainable`, its parameters are the model's weights, or those that are named, and it has a
    session of its own.
    """
    weights = (
        (session.model._trainable if trainable else [])
        if isinstance(trainable, bool)
        else list_names(trainable)
    )
    if isinstance(weights, str):
        raise ValueError(weights)
    return SessionModule(session, weights)
