"""The modules of torch_models.py, which lies beside the folder COFACTOR_MODEL_CASES."""

import functools
import os
import runpy
from pathlib import Path

import pytest
from comparison import compare

from cofactor.torch.exporter import export

if "COFACTOR_MODEL_CASES" not in os.environ:
    pytest.skip("COFACTOR_MODEL_CASES is not set", allow_module_level=True)

SOURCE = runpy.run_path(Path(os.environ["COFACTOR_MODEL_CASES"]).parent / "torch_models.py")


@pytest.mark.parametrize("name", SOURCE["MODELS"])
def test_outputs_and_gradients_at_another_batch_size(name, device):
    module = SOURCE["build"](name)
    traced, inputs = SOURCE["make_inputs"](name, 3), SOURCE["make_inputs"](name, 5, seed=1)
    # The count of an unrolled loop is no input.
    fixed = {"horizon": int(traced.pop("horizon"))} if inputs.pop("horizon", None) else {}
    exported = export(
        module,
        tuple(traced.values()),
        kwargs=fixed,
        input_names=list(traced),
        output_names=module.outputs,
        dynamic_axes={key: {0: "batch"} for key in traced if key not in module.unbatched},
    )
    tolerance = 1e-4 if module.dtype.itemsize == 4 else 1e-10
    compare(exported, functools.partial(module, **fixed), [*inputs.values()], tolerance, device)
