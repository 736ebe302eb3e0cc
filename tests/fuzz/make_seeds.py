"""make_seeds.py FOLDER writes the fuzzers' first inputs to FOLDER/onnx, npy, npz and literal."""

import sys
from pathlib import Path

import numpy as np
import onnx

TESTS = Path(__file__).parent.parent
LITERALS = [
    "[[1., 4.], [2, -3e0]]",
    "[(1 - 2j), -j, nan+infj]",
    "[[true], [False]]",
    "[[], []]",
    "7",
]


def node_test_model(folder):
    """Small inputs of integers, and small vectors, become weights, so that shape rules see them."""
    model = onnx.load(folder / "model.onnx")
    for position, value in reversed(list(enumerate(model.graph.input))):
        path = folder / f"test_data_set_0/input_{position}.pb"
        if value.type.HasField("tensor_type") and path.stat().st_size < 100:
            tensor = onnx.load_tensor(path)
            if tensor.data_type == onnx.TensorProto.INT64 or (position and len(tensor.dims) < 2):
                tensor.name = model.graph.input.pop(position).name
                model.graph.initializer.append(tensor)
    for output in model.graph.output:
        output.ClearField("type")
    return model


def main(root):
    folders = {name: Path(root, name) for name in ("onnx", "npy", "npz", "literal")}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    for test in TESTS.parent.glob(".dev/test-packages/node-tests/*"):
        if "expanded" not in test.name:
            onnx.save(node_test_model(test), folders["onnx"] / f"{test.name}.onnx")
    for stored in TESTS.glob("compatibility/stored/*/*.onnx"):
        (folders["onnx"] / stored.name).write_bytes(stored.read_bytes())
    for code in ("?", "i1", ">u4", "f2", ">f8", "c8"):
        x = np.arange(6).reshape(2, 3).astype(code)
        np.save(folders["npy"] / x.dtype.name, x.T)
        np.savez(folders["npz"] / x.dtype.name, x=x, y=x[0, 0])
        np.savez_compressed(folders["npz"] / f"compressed_{x.dtype.name}", x=x.T)
    for number, text in enumerate(15 * LITERALS):
        (folders["literal"] / str(number)).write_text(chr(number // len(LITERALS)) + text)


if __name__ == "__main__":
    main(sys.argv[1])
