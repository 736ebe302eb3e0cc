"""Times cofactor.linalg.inv beside NumPy's, and beside the same kernel in `cofactor bench`.

Run it with a Python that has the wheel installed.
"""

import json
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np

import cofactor

SIZES = [(1, 4), (1000, 4), (2**18, 4), (10**6, 4), (2**16, 8), (2**14, 16), (10**5, 16)]
ROUNDS = 5  # of all contenders in turn, since a machine's speed drifts
MODEL = """<ir_version: 10, opset_import: ["": 20, "cofactor.linalg": 1]>
g (float[{0},{1},{1}] a) => (float[] y) {{y = cofactor.linalg.Inverse(a)}}"""


def time_call(call: Callable[[], object]) -> float:
    number = max(1, int(0.01 / min(timeit.repeat(call, number=1, repeat=2))))
    return 1e6 * median(timeit.repeat(call, number=number, repeat=5)) / number


def time_command(count: int, order: int) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".onnxtxt") as model:
        print(MODEL.format(count, order), file=model, flush=True)
        command = [sys.executable, "-m", "cofactor", "bench", model.name, "--json"]
        return 1e3 * float(json.loads(subprocess.check_output(command))["median_ms"])


def main() -> None:
    print("| float32 | C++, µs | `cofactor.linalg.inv` | `numpy.linalg.inv` |\n|---|---|---|---|")
    for count, order in SIZES:
        a = np.random.default_rng(0).random((count, order, order), np.float32) + np.eye(
            order, dtype="f"
        )
        calls = [partial(module.inv, a) for module in (cofactor.linalg, np.linalg)]
        rounds = [[time_command(count, order), *map(time_call, calls)] for _ in range(ROUNDS)]
        cells = [f"{best:,.1f}" for best in np.min(rounds, axis=0)]
        print(f"| {count:,} of order {order} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
