"""What sessions, eager functions and PyTorch's autograd share: a graph that runs on arrays."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from cofactor import _core
from cofactor._arrays import (
    NUMPY,
    Array,
    NumPy,
    PyTorch,
    Stream,
    WithStreams,
    cuda_index,
    library_of,
    stream_handle,
)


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
        self.gpu = int(options.device.partition(":")[2] or 0) if options.device != "cpu" else None
        self.draws = self.session.draws()
        # Whether the outputs follow from the inputs alone.
        self.is_pure = not self.state_names and not self.draws
        self.on_numpy = _core.NumpyRunner(self.session, self.input_names)
        self._derived: dict[Hashable, Program] = {}

    def run(
        self,
        arrays: list[Array | None],
        timeout: float | None = None,
        stream: Stream | None = None,
        with_key: bool = False,
    ) -> list[Array]:
        """Inputs and outputs go by position, and an input that is None is left out.

        The outputs belong to the first library among the inputs that is not NumPy.

        If the inputs have places for the state, it can be given there. The outputs then end with
        the new state, and after it the state that the run started from. If it draws random
        numbers, `with_key` adds its key.
        """
        is_simple = timeout is None and stream is None and not with_key
        if is_simple and (found := self.on_numpy.run(arrays)) is not None:
            return found
        for array in arrays:
            if (leader := library_of(type(array))) is not NUMPY:
                break
        else:
            leader = NUMPY
        if (
            is_simple
            and type(leader) is PyTorch
            and (found := leader.runner.run(self.session, arrays)) is not None
        ):
            return found
        handle = None if stream is None else stream_handle(stream)
        if self.gpu is None:
            return self._convert_and_run(arrays, leader, timeout, handle, with_key)
        on_gpus = [x for x in arrays if library_of(type(x)) is not NUMPY]
        on_gpus = [x for x in on_gpus if cuda_index(x) is not None]
        is_alone = all(type(library_of(type(x))) is type(leader) for x in on_gpus)
        if not (on_gpus and is_alone and isinstance(leader, WithStreams)):
            # Nothing would keep the memory of a copy from being used again, so the run must finish.
            limit = math.inf if timeout is None and handle is not None else timeout
            return self._convert_and_run(arrays, leader, limit, handle, with_key)
        current = leader.current_stream(self.gpu)
        if handle is None or handle == current:
            return self._convert_and_run(arrays, leader, timeout, current, with_key)
        with leader.on_stream(handle, self.gpu):
            return self._convert_and_run(arrays, leader, timeout, handle, with_key)

    def _convert_and_run(
        self,
        arrays: Sequence[Array | None],
        leader: NumPy,
        timeout: float | None,
        stream: int | None,
        with_key: bool,
    ) -> list[Array]:
        tensors: list[_core.Tensor] = []
        for name, array in zip(self.input_names, arrays, strict=False):
            library = library_of(type(array))
            try:
                tensors.append(
                    _core.Tensor() if array is None else library.take(array, stream or 0)
                )
            except (TypeError, ValueError, BufferError) as error:
                kind = getattr(array, "dtype", type(array).__name__)
                raise TypeError(f'input "{name}" ({kind}) is unusable: {error}') from error
        made: dict[int, Array] = {}

        def allocate(position: int, dtype: str, shape: list[int]) -> _core.Tensor:
            assert isinstance(leader, WithStreams)
            assert self.gpu is not None
            made[position] = leader.empty(dtype, shape, self.gpu)
            return leader.take(made[position], stream or 0)

        allocates = self.gpu is not None and isinstance(leader, WithStreams)
        outputs = self.session.run(
            tensors, timeout, allocate if allocates else None, with_key, stream
        )
        return [made[i] if i in made else leader.give(y) for i, y in enumerate(outputs)]

    def gradient(self, wrt: tuple[int, ...], of: tuple[int, ...]) -> "Program":
        """From the inputs, any random key and the cotangents of `of` to the gradients of `wrt`."""

        def make() -> _core.Graph:
            graph = self.graph.with_random_key().gradient(*self._names(wrt, of, "grad"))
            return graph.with_last_outputs(len(wrt))

        return self._derive(("gradient", wrt, of), make)

    def tangents(self, wrt: tuple[int, ...], of: tuple[int, ...]) -> "Program":
        """From the inputs, any random key and the tangents of `wrt` to the tangents of `of`."""

        def make() -> _core.Graph:
            graph = self.graph.with_random_key().jvp(*self._names(wrt, of, "tangent"))
            return graph.with_last_outputs(len(of))

        return self._derive(("tangents", wrt, of), make)

    def mapped(self, batched: tuple[int, ...]) -> "Program":
        """With a new first axis on these inputs, and on all outputs."""

        def make() -> _core.Graph:
            names = [self.input_names[i] for i in batched]
            shared = [name for name in self.input_names if name not in names]
            return self.graph.with_required_inputs(names).vmap(shared, "batch")

        return self._derive(batched, make, warns=True)

    def _names(
        self, wrt: tuple[int, ...], of: tuple[int, ...], kind: str
    ) -> tuple[list[str], list[str], str]:
        suffix = f"_{kind}#{len(self.input_names)}"  # which differs from one order to the next
        return [self.input_names[i] for i in wrt], [self.output_names[i] for i in of], suffix

    def _derive(
        self, key: Hashable, make: Callable[[], _core.Graph], *, warns: bool = False
    ) -> "Program":
        """A derivative does not repeat the warnings of the forward run."""
        if key not in self._derived:
            options = self.options._replace(check_condition=warns and self.options.check_condition)
            self._derived[key] = Program(make(), options)
        return self._derived[key]
