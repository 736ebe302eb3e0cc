"""Times one contender on some rows, and prints a line of JSON for each.

python -m benchmarks.worker CONTENDER DEVICE COFACTOR MODELS ROW...
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from . import peers
from .models import ModelRow, model_rows
from .networks import network_rows
from .rows import ROWS, Row
from .timing import time_runs
from .vendors import VENDORS

# As in `cofactor bench`.
WARM_UP_SECONDS = 0.1
MEASURED_SECONDS = 0.5
MIN_RUNS = 5


def time_peer(name: str, row: Row | ModelRow, device: str) -> dict[str, Any]:
    inputs = row.inputs(device)
    if isinstance(row, ModelRow):
        prepared = row.prepare(name, inputs, device)
    else:
        prepared = (peers.PEERS | VENDORS | {"copy": peers.copy})[name](row, inputs, device)
    right = name == "copy" or row.is_right(inputs, prepared.fetch(prepared.run()))
    time_runs(prepared.run, 1, WARM_UP_SECONDS)
    median = statistics.median(time_runs(prepared.run, MIN_RUNS, MEASURED_SECONDS))
    return {"ms": 1000 * median, "right": right, "version": prepared.version}


def time_cofactor(command: str, row: Row | ModelRow, device: str) -> dict[str, Any]:
    def cofactor(*arguments: str | Path) -> bytes:
        return subprocess.run([command, *arguments], check=True, stdout=subprocess.PIPE).stdout

    inputs = row.inputs(device)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(row, ModelRow):
            model, result = row.path, row.result(inputs)
        else:
            model, result = folder / "model.onnxtxt", "a_grad" if "y_grad" in inputs else "y"
            model.write_text(row.model())
        if result.endswith("_grad"):
            cofactor("grad", model, "-o", folder / "gradient.onnx")
            model = folder / "gradient.onnx"
        for key, values in inputs.items():
            np.save(folder / key, values)
        flags = [f"--input={key}={folder / key}.npy" for key in inputs]
        report = cofactor(
            "bench", model, *flags, "-o", folder / "out.npz", "--json", "--device", device
        )
        right = row.is_right(inputs, np.load(folder / "out.npz")[result])
    version = cofactor("--version").decode().strip()
    return {"ms": json.loads(report)["median_ms"], "right": right, "version": version}


def all_rows(models: str, device: str) -> list[Row | ModelRow]:
    return [*ROWS, *model_rows(models, device), *network_rows(models)]


def main(contender: str, device: str, command: str, models: str, *row_names: str) -> None:
    rows = {row.name: row for row in all_rows(models, device)}
    for row in (rows[name] for name in row_names):
        try:
            if contender == "cofactor":
                result = time_cofactor(command, row, device)
            else:
                result = time_peer(contender, row, device)
        except (peers.NotOfferedError, ModuleNotFoundError):
            result = {}
        print(json.dumps({"row": row.name, **result}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
