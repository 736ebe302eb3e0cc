"""What sessions, eager functions and PyTorch's autograd share: a graph that runs on arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cofactor import _core
from cofactor._arrays import NUMPY, Array, library_of


class Options(NamedTuple):
    device: str = "cpu"
    threads: int = 0
    nan_on_failure: bool = False
    check_condition: bool = False
    fuse: bool = True
    keep_workspace: bool = True
    seed: int | None = None


class Program:
    def __init__(self, graph: _core.Graph, options: Options) -> None:
        self.session = _core.Session.create(graph, *options)
        self.state_names = self.session.state_names()
        # The state comes last among these inputs and outputs.
        self.graph = graph = graph.without_state() if self.state_names else graph
        self.options = options
        self.input_names = [name for name, *_ in graph.inputs()]
        self.output_names = [name for name, *_ in graph.outputs()]
        self._gpu = int(options.device.partition(":")[2] or 0) if options.device != "cpu" else None
        # The element types of NumPy's arrays that need no conversion.
        types = [dtype for _, dtype, *_ in [*graph.inputs(), *graph.outputs()]]
        self._plain = set() if "bfloat16" in types else set(map(np.dtype, types))
        self._gradients: dict[tuple[tuple[int, ...], tuple[int, ...]], Program] = {}

    def run(
        self, arrays: Sequence[Array | None], timeout: float | None = None, with_key: bool = False
    ) -> list[Array]:
        """Inputs and outputs go by position, and an input that is None is left out.

        The outputs belong to the first library among the inputs that is not NumPy.

        If the inputs have places for the state, it can be given there. The outputs then end with
        the new state, and after it the state that the run started from. If it draws random
        numbers, `with_key` adds its key.
        """
        if timeout is None and not with_key and self._are_plain(arrays):
            return self.session.run_on_numpy(list(arrays))
        tensors: list[_core.Tensor] = []
        leader = NUMPY
        for array in arrays:
            library = library_of(type(array))
            if leader is NUMPY:
                leader = library
            try:
                tensors.append(_core.Tensor() if array is None else library.take(array))
            except (TypeError, ValueError, BufferError) as error:
                name = self.input_names[len(tensors)]
                kind = getattr(array, "dtype", type(array).__name__)
                raise TypeError(f'input "{name}" ({kind}) is unusable: {error}') from error
        made: dict[int, Array] = {}

        def allocate(position: int, dtype: str, shape: list[int]) -> _core.Tensor:
            assert leader.empty
            assert self._gpu is not None
            made[position] = leader.empty(dtype, shape, self._gpu)
            return leader.take(made[position])

        allocates = self._gpu is not None and leader.empty is not None
        outputs = self.session.run(tensors, timeout, allocate if allocates else None, with_key)
        return [made[i] if i in made else leader.give(y) for i, y in enumerate(outputs)]

    def _are_plain(self, arrays: Sequence[Array | None]) -> bool:
        for array in arrays:  # a generator would add a tenth to a small run
            if type(array) is not np.ndarray or array.dtype not in self._plain:
                return False
        return True

    def gradient(self, wrt: tuple[int, ...], of: tuple[int, ...]) -> "Program":
        """From the inputs, any random key and the cotangents of `of` to the gradients of `wrt`."""
        if (wrt, of) not in self._gradients:
            graph = self.graph.with_random_key().gradient(
                [self.input_names[i] for i in wrt],
                [self.output_names[i] for i in of],
                f"_grad#{len(self.input_names)}",  # which differs from one order to the next
            )
            options = self.options._replace(check_condition=False)  # the forward run has warned
            self._gradients[wrt, of] = Program(graph.with_last_outputs(len(wrt)), options)
        return self._gradients[wrt, of]
