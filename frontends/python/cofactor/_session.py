"""Sessions, whose interface is that of ONNX Runtime."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from cofactor import _core
from cofactor._arrays import LITERALS, NUMPY, Array, Stream, library_of, read_literal
from cofactor._model import Metadata, Model, ModelSource, ValueInfo, gives_nan, list_names
from cofactor._program import Options, Program

Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]


def _choose_device(providers: Sequence[Provider]) -> str:
    reason = "Cofactor has CPUExecutionProvider and CUDAExecutionProvider"
    for provider in providers:
        name, options = (provider, {}) if isinstance(provider, str) else provider
        if name == "CPUExecutionProvider":
            return "cpu"
        if name == "CUDAExecutionProvider":
            device = f"cuda:{options.get('device_id', 0)}"
            reason = _core.why_unavailable(device)
            if not reason:
                return device
    raise ValueError(f"none of the providers {providers} can be used: {reason}")


class State(Mapping[str, Array]):
    """The state of a session by name. Reading gives a copy in NumPy, and assigning takes one."""

    def __init__(self, program: Program) -> None:
        self._session = program.session
        inputs = program.graph.inputs()
        self._dtypes = {name: dtype for name, dtype, *_ in inputs if name in program.state_names}

    def __getitem__(self, name: str) -> Array:
        if name not in self._dtypes:
            raise KeyError(name)
        return NUMPY.give(self._session.state(name))

    def __setitem__(self, name: str, array: Array) -> None:
        if name in self._dtypes:
            array = read_literal(array, self._dtypes[name])
        self._session.set_state(name, library_of(type(array)).take(array))

    def __iter__(self) -> Iterator[str]:
        return iter(self._dtypes)

    def __len__(self) -> int:
        return len(self._dtypes)

    def __repr__(self) -> str:
        return repr(dict(self))

    def update(self, arrays: Mapping[str, Array] | None = None, /, **named: Array) -> None:
        for name, array in {**(arrays or {}), **named}.items():
            self[name] = array


class Session:
    """A model that is ready to run on one device. It is thread-safe, and can be pickled."""

    def __init__(
        self,
        model: ModelSource,
        device: str = "cpu",
        *,
        threads: int | None = None,
        on_failure: Literal["error", "nan"] = "error",
        check_condition: bool = False,
        fuse: bool = True,
        seed: int | None = None,
        providers: Sequence[Provider] | None = None,
    ) -> None:
        """The options are the flags of the command. `device` is "cpu", "cuda" or "cuda:N".

        In place of `device`, `providers` lists ONNX Runtime's. The first that is here is used.
        """
        if device != "cpu" and providers:
            raise ValueError("`device` and `providers` cannot both be given")
        if seed is not None and not 0 <= seed < 2**64:
            raise ValueError(f"the seed must be from 0 to 2**64 - 1, not {seed}")
        self.model = Model(model)
        self.device = _choose_device(providers) if providers else str(device)
        options = Options(
            self.device, threads or 0, gives_nan(on_failure), check_condition, fuse, seed=seed
        )
        self._program = Program(self.model._graph, options)
        self._inputs = [ValueInfo(*port) for port in self._program.graph.inputs()]
        self._positions = {info.name: i for i, info in enumerate(self._inputs)}
        self._num_state = len(self._program.state_names)

    @property
    def state(self) -> State:
        """What the model carries from run to run, such as the buffers that a module updates."""
        return State(self._program)

    @state.setter
    def state(self, arrays: Mapping[str, Array]) -> None:
        self.state.update(arrays)

    def reset_state(self) -> None:
        """Restores the state that the model was saved with."""
        self._program.session.reset_state()

    def get_inputs(self) -> list[ValueInfo]:
        """The inputs that a run needs. `model.inputs` also has those that may be left out."""
        return [info for info in self._inputs if not info.has_default]

    def get_outputs(self) -> list[ValueInfo]:
        """The outputs of a run. `model.outputs` also has those that update the state."""
        outputs = self._program.graph.outputs()
        return [ValueInfo(*port) for port in outputs[: len(outputs) - self._num_state]]

    def get_modelmeta(self) -> Metadata:
        return Metadata(*copy.deepcopy(self.model._metadata))

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Array],
        run_options: object = None,
        *,
        timeout: float | None = None,
        stream: Stream | None = None,
    ) -> list[Array]:
        """Returns the named outputs, or all. After `timeout` seconds it raises TimeoutError.

        The outputs are arrays of PyTorch or CuPy if an input is one, and otherwise of NumPy. They
        are on the session's device if any input is, and otherwise on the CPU.

        On a GPU, the run follows the work of `stream`, which by default is the current one of the
        inputs' library. It may be queued there, as that library's own functions are.

        `run_options` is for ONNX Runtime's callers, and has no effect.
        """
        is_simple = output_names is None and timeout is None and stream is None
        if is_simple and (found := self._program.on_numpy.run_by_name(input_feed)) is not None:
            return found
        return self._run(output_names, self._arrange(input_feed), timeout, stream)

    def _run(
        self,
        output_names: Iterable[str] | None,
        arrays: list[Array | None],
        timeout: float | None,
        stream: Stream | None,
    ) -> list[Array]:
        if output_names is None and not self._num_state:
            return self._program.run(arrays, timeout, stream)
        chosen = [self._find_output(name) for name in list_names(output_names)]
        count = len(self._program.output_names) - self._num_state
        fixed = len(arrays) - self._num_state
        state_is_fed = any(x is not None for x in arrays[fixed:])
        if not state_is_fed and all(position < count for position in chosen):
            del arrays[fixed:]  # which spares its copies
        outputs = self._program.run(arrays, timeout, stream)
        return [outputs[position] for position in chosen] or outputs[:count]

    def _find_output(self, name: str) -> int:
        if name not in self._program.output_names:
            raise ValueError(f'the model has no output "{name}"')
        return self._program.output_names.index(name)

    def _arrange(self, input_feed: Mapping[str, Array]) -> list[Array | None]:
        arrays: list[Array | None] = [None] * len(self._inputs)
        for name, array in input_feed.items():
            position = self._positions.get(name)
            if position is None:
                position = self._program.graph.find_input(name)  # which lists the inputs
            if type(array) in LITERALS:
                array = read_literal(array, self._inputs[position].dtype)
            arrays[position] = array
        return arrays

    def _with_options(self) -> Callable[[Model, str], "Session"]:
        options = self._program.options
        return functools.partial(
            Session,
            threads=options.threads,
            on_failure="nan" if options.nan_on_failure else "error",
            check_condition=options.check_condition,
            fuse=options.fuse,
            seed=options.seed,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        progress = dict(self.state), self._program.session.random_counter
        return self._with_options(), (self.model, self.device), progress

    def __setstate__(self, progress: tuple[Mapping[str, Array], int]) -> None:
        self.state, self._program.session.random_counter = progress
