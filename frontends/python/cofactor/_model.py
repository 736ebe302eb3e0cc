"""Models."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from cofactor import _core
from cofactor._arrays import Array, library_of, read_literal

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


class ValueInfo(NamedTuple):
    """An input or output. A dimension is a size, a name or None, and an unknown shape is None."""

    name: str
    dtype: str
    shape: list[int | str | None] | None
    has_default: bool

    @property
    def type(self) -> str:
        """As ONNX Runtime spells it, such as "tensor(float)"."""
        return f"tensor({_ONNX_TYPE_NAMES.get(self.dtype, self.dtype)})"


class Metadata(NamedTuple):
    """What a file says of itself, under ONNX Runtime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


ModelSource: TypeAlias = "str | os.PathLike[str] | bytes | _ModelProto | Model"


class Model:
    """A checked graph with its weights. It never changes, and can be pickled."""

    def __init__(self, source: ModelSource) -> None:
        """Takes the path of a .onnx or .onnxtxt file, the bytes of the former, or a ModelProto."""
        if isinstance(source, Model):
            file = source._graph, source._metadata, source._trainable
        elif isinstance(source, str | os.PathLike):
            file = _core.read_path(source)
        elif isinstance(source, bytes):
            file = _core.read_bytes(source)
        elif hasattr(source, "SerializeToString"):
            file = _core.read_bytes(source.SerializeToString())
        else:
            raise TypeError(
                f"a model is a path, bytes or a ModelProto, not {type(source).__name__}"
            )
        self._graph: _core.Graph = file[0]
        self._metadata: tuple[Any, ...] = file[1]
        self._trainable: list[str] | str = file[2]  # the weights, or why the file does not say

    @property
    def inputs(self) -> list[ValueInfo]:
        return [ValueInfo(*port) for port in self._graph.inputs()]

    @property
    def outputs(self) -> list[ValueInfo]:
        return [ValueInfo(*port) for port in self._graph.outputs()]

    def save(self, path: str | os.PathLike[str], *, strict: bool = False) -> None:
        """With `strict`, writes only standard ONNX and com.microsoft::Inverse, or says why not."""
        self._graph.save(path, strict)

    def to_bytes(self, *, strict: bool = False) -> bytes:
        """What `save` writes."""
        return self._graph.serialize(strict)

    def to_c(
        self,
        path: str | os.PathLike[str],
        dims: Mapping[str, int] | None = None,
        *,
        constants: Mapping[str, Array] | None = None,
        name: str | None = None,
        on_failure: Literal["error", "nan"] = "error",
        fuse: bool = True,
    ) -> None:
        """Writes the .c file at `path` and the .h file beside it, as `cofactor compile` does.

        `dims` sizes the named dimensions, and the inputs in `constants` are fixed.
        """
        fixed = {}
        for key, given in (constants or {}).items():
            array = read_literal(given, self.inputs[self._graph.find_input(key)].dtype)
            fixed[key] = library_of(type(array)).take(array)
        self._graph.save_c(path, name or "", dict(dims or {}), fixed, gives_nan(on_failure), fuse)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            Model,
            (self.to_bytes(),),
            {"_metadata": self._metadata, "_trainable": self._trainable},
        )


def gives_nan(on_failure: str) -> bool:
    if on_failure not in ("error", "nan"):
        raise ValueError(f'on_failure is "error" or "nan", not {on_failure!r}')
    return on_failure == "nan"


def list_names(names: str | Iterable[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)
