"""Runs a function or a model in one library, which only the process that times it imports."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .row import Inputs, NotOfferedError, Prepared


def finishing(function: Callable[[], Any], wait: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        result = function()
        wait()
        return result

    return run


def on_cofactor(model: Any, inputs: Inputs, output: str, device: str) -> Prepared:
    """All outputs are computed, and one is fetched."""
    import cofactor

    session = cofactor.Session(model, device)
    index = [info.name for info in session.get_outputs()].index(output)
    if device == "cpu":
        return Prepared(
            cofactor.__version__, lambda: session.run(None, inputs), lambda ys: ys[index]
        )
    import torch

    feed = {name: torch.from_numpy(values).to(device) for name, values in inputs.items()}
    run = finishing(lambda: session.run(None, feed), torch.cuda.current_stream().synchronize)
    return Prepared(cofactor.__version__, run, lambda ys: ys[index].cpu().numpy())


def on_torch(function: Callable[..., Any], inputs: Inputs, device: str) -> Prepared:
    import torch

    tensors = [torch.from_numpy(values).to(device) for values in inputs.values()]
    run = finishing(lambda: function(*tensors), getattr(torch, device).synchronize)
    return Prepared(torch.__version__, run, lambda result: result.cpu().numpy())


def on_jax(
    function: Callable[..., Any],
    arguments: list[Any],
    device: str,
    leaf: int = 0,
    library: Any = None,
) -> Prepared:
    """With `library.jax.jit` in the place of JAX's own, if that is given."""
    import jax

    jax.config.update(
        "jax_enable_x64", any(x.dtype in ("float64", "complex128") for x in arguments)
    )
    jax.config.update("jax_default_matmul_precision", "highest")
    compiled = (library.jax if library else jax).jit(function)
    arrays = jax.device_put(arguments, jax.devices(device)[0])
    return Prepared(
        (library or jax).__version__,
        lambda: jax.block_until_ready(compiled(*arrays)),
        lambda ys: np.asarray(jax.tree.leaves(ys)[leaf]),
    )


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
    run = finishing(lambda: session.run_with_iobinding(binding), binding.synchronize_outputs)
    return Prepared(ort.__version__, run, lambda _: binding.copy_outputs_to_cpu()[0])


def built(path: str) -> Path:
    """A file in the build folder, which the environment variable COFACTOR_BUILD names."""
    found = Path(os.environ.get("COFACTOR_BUILD", "build"), path).resolve()
    if not found.exists():
        raise NotOfferedError(f"{found} has not been built")
    return found
