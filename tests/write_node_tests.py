"""write_node_tests.py FOLDER writes the node tests of the onnx package, which generates them."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


def tolerances(case):
    """Where a Fourier transform is 0, its tests hold NumPy's own rounding errors."""
    if any(
        y.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for y in case.model.graph.output
    ):
        return {
            "rtol": max(case.rtol, 2**-6),
            "atol": case.atol,
        }  # as the runner of ONNX 1.24 has it
    if not case.name.startswith(("test_dft", "test_stft")):
        return {"rtol": case.rtol, "atol": case.atol}
    ((_, (y,)),) = case.data_sets
    return {"rtol": case.rtol, "atol": float(4 * np.finfo(y.dtype).eps * np.abs(y).max())}


def write(case, folder):
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps(tolerances(case)))
    for number, data_set in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, values in zip(("input", "output"), data_set, strict=True):
            for position, value in enumerate(values):
                if isinstance(value, np.ndarray | np.generic):
                    value = numpy_helper.from_array(np.asarray(value))
                if isinstance(value, onnx.TensorProto):  # sequences are out of scope
                    onnx.save_tensor(value, data / f"{kind}_{position}.pb")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases(None):
            write(case, Path(sys.argv[1], case.name))
