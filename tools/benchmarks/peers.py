"""How each peer runs a row. A peer is imported only in the process that times it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .rows import Array, Row

Inputs = dict[str, Array]


class NotOfferedError(Exception):
    """The peer has no way to run this row."""


@dataclass(frozen=True)
class Prepared:
    """`run` returns when the device has finished; `fetch` brings its result to the host."""

    version: str
    run: Callable[[], Any]
    fetch: Callable[[Any], Any] = np.asarray


def _array_function(library: Any, row: Row) -> Callable[..., Any]:
    def inverse_gradient(a: Any, y_grad: Any) -> Any:
        transposed = library.linalg.inv(a).swapaxes(-2, -1)
        return -(transposed @ y_grad @ transposed)

    functions: dict[str, Callable[..., Any]] = {
        "Inverse": library.linalg.inv,
        "Solve": library.linalg.solve,
        "Cholesky": library.linalg.cholesky,
        "Eigh": lambda a: library.linalg.eigh(a)[1],
        "Svd": lambda a: library.linalg.svd(a, full_matrices=False)[2],
    }
    return functions.get(row.op, inverse_gradient)


def _finishing(function: Callable[[], Any], wait: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        result = function()
        wait()
        return result

    return run


def numpy(row: Row, inputs: Inputs, device: str) -> Prepared:
    if device != "cpu":
        raise NotOfferedError
    function = _array_function(np, row)
    return Prepared(np.__version__, lambda: function(*inputs.values()))


def cupy(row: Row, inputs: Inputs, device: str) -> Prepared:
    if device == "cpu" or row.n > 1024:  # it takes 19 s for one matrix of 4096
        raise NotOfferedError
    import cupy as cp

    function = _array_function(cp, row)
    arrays = [cp.asarray(values) for values in inputs.values()]
    run = _finishing(lambda: function(*arrays), cp.cuda.get_current_stream().synchronize)
    return Prepared(cp.__version__, run, cp.asnumpy)


def on_torch(function: Callable[..., Any], inputs: Inputs, device: str) -> Prepared:
    import torch as pt

    tensors = [pt.from_numpy(values).to(device) for values in inputs.values()]
    run = _finishing(lambda: function(*tensors), getattr(pt, device).synchronize)
    return Prepared(pt.__version__, run, lambda result: result.cpu().numpy())


def torch(row: Row, inputs: Inputs, device: str) -> Prepared:
    import torch as pt

    return on_torch(_array_function(pt, row), inputs, device)


def torch_compile(row: Row, inputs: Inputs, device: str) -> Prepared:
    import torch as pt

    pt.compiler.reset()
    function = _array_function(pt, row)
    return on_torch(pt.compile(function, dynamic=False), inputs, device)


def jax(row: Row, inputs: Inputs, device: str) -> Prepared:
    import jax as jx

    jx.config.update("jax_enable_x64", True)
    jx.config.update("jax_default_matmul_precision", "highest")
    function = jx.jit(_array_function(jx.numpy, row))
    arrays = jx.device_put(list(inputs.values()), jx.devices(device)[0])
    return Prepared(jx.__version__, lambda: function(*arrays).block_until_ready())


def on_onnxruntime(model: Path | bytes, inputs: Inputs, output: str, device: str) -> Prepared:
    import onnxruntime as ort

    provider = f"{device.upper()}ExecutionProvider"
    if provider not in ort.get_available_providers():
        raise NotOfferedError
    session = ort.InferenceSession(model, providers=[provider])
    binding = session.io_binding()
    for name, values in inputs.items():
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(values, device))
    unwritten = np.zeros_like(session.run([output], inputs)[0])
    binding.bind_ortvalue_output(output, ort.OrtValue.ortvalue_from_numpy(unwritten, device))
    run = _finishing(lambda: session.run_with_iobinding(binding), binding.synchronize_outputs)
    return Prepared(ort.__version__, run, lambda _: binding.copy_outputs_to_cpu()[0])


def onnxruntime(row: Row, inputs: Inputs, device: str) -> Prepared:
    if row.op != "Inverse":
        raise NotOfferedError
    import onnx.parser

    model = onnx.parser.parse_model(row.model("com.microsoft")).SerializeToString()
    return on_onnxruntime(model, inputs, "y", device)


def copy(_row: Row, inputs: Inputs, device: str) -> Prepared:
    """The physical limit: one copy of the matrices, on all threads, into memory that is ready."""
    import torch as pt

    target = pt.empty_like(pt.from_numpy(inputs["a"]), device=device)
    return on_torch(target.copy_, {"a": inputs["a"]}, device)


PEERS = {peer.__name__: peer for peer in (torch, torch_compile, jax, numpy, cupy, onnxruntime)}
