"""The disk cache of the kernels that fusion compiles for a GPU."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

GRAPH = """g (float[batch,2,2] a) => (float[batch,2,2] y) {
    inverse = cofactor.linalg.Inverse(a)
    y = MatMul(inverse, inverse)
}"""


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_the_cache_changes_no_result(cofactor, model, device, monkeypatch):
    path = model(GRAPH)

    def run(count):
        matrices = ",".join(["[[2,0],[0,4]]"] * count)
        result = cofactor("run", path, "-i", f"[{matrices}]", "--device", device)
        assert result.stdout.count("[[0.25, ") == result.stdout.count(", 0.0625]]") == count

    monkeypatch.setenv("COFACTOR_CACHE_DIR", "cache")
    with ThreadPoolExecutor() as processes:
        list(processes.map(run, [2, 3, 40]))
    [kernel] = Path("cache").iterdir()
    whole, written = kernel.read_bytes(), kernel.stat().st_ino
    run(5)
    assert kernel.stat().st_ino == written

    for damaged in (b"", whole[:-100], whole[:500] + bytes(100) + whole[600:]):
        kernel.write_bytes(damaged)
        run(2)
        assert kernel.read_bytes() == whole

    monkeypatch.setenv("COFACTOR_CACHE_DIR", str(kernel / "not a folder"))
    run(2)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_the_kernels_that_were_used_longest_ago_make_room(evaluate, model, monkeypatch):
    monkeypatch.setenv("COFACTOR_CACHE_DIR", "cache")
    Path("cache").mkdir()
    for age, name in enumerate(["newer.kernel", "older.kernel", "not ours"]):
        Path("cache", name).touch()
        os.truncate(Path("cache", name), 200 << 20)
        os.utime(Path("cache", name), (1000 - age, 1000 - age))
    evaluate(model(GRAPH), {"a": np.float32([np.eye(2)] * 2)})
    names = {path.name for path in Path("cache").iterdir()}
    assert (len(names), names > {"newer.kernel", "not ours"}) == (3, True)
