"""Models for ONNX Runtime, and the library with which it runs them."""

import os
from pathlib import Path

from cofactor._model import Model, ModelSource


class OnnxRuntimeModel:
    """An ONNX file for an ONNX Runtime session that has `onnxruntime_library()`."""

    def __init__(self, original: Model) -> None:
        self._original = original
        self._content = original._graph.serialize(for_onnxruntime=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._original._graph.save(path, for_onnxruntime=True)

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return self._content


def for_onnxruntime(model: ModelSource) -> OnnxRuntimeModel:
    """The model with each part that ONNX Runtime cannot run in one node, which Cofactor runs."""
    return OnnxRuntimeModel(Model(model))


def onnxruntime_library() -> Path:
    """The library to give to `SessionOptions.register_custom_ops_library`."""
    return (Path(__file__).parent / "lib/libcofactor_onnxruntime.so").resolve()
