"""Times one contender on some rows, and prints a line of JSON for each.

python -m benchmarks.worker CONTENDER DEVICE ROW...
"""

import json
import os
import statistics
import sys
from typing import Any

from . import fits, minilm, operators, robotics
from .models import model_rows
from .row import NotOfferedError, Row
from .timing import time_runs

# As in `cofactor bench`.
WARM_UP_SECONDS = 0.1
MEASURED_SECONDS = 0.5
MIN_RUNS = 5


def all_rows(device: str) -> list[Row]:
    rows: list[Row] = [
        *operators.ROWS,
        *model_rows(device),
        *minilm.ROWS,
        *robotics.ROWS,
        *fits.ROWS,
    ]
    return [row for row in rows if row.target(device) is not None]


def time_row(contender: str, row: Row, device: str) -> dict[str, Any]:
    inputs = row.inputs(device)
    prepared = row.prepare(contender, inputs, device)
    right = contender == "copy" or row.is_right(inputs, prepared.fetch(prepared.run()))
    time_runs(prepared.run, 1, WARM_UP_SECONDS)
    median = statistics.median(time_runs(prepared.run, MIN_RUNS, MEASURED_SECONDS))
    return {"ms": 1000 * median, "right": right, "version": prepared.version}


def main(contender: str, device: str, *row_names: str) -> None:
    rows = [row for row in all_rows(device) if row.name in row_names]
    if all(row.one_thread for row in rows):  # before any library counts the processors
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for row in rows:
        try:
            result = time_row(contender, row, device)
        except (NotOfferedError, ModuleNotFoundError):
            result = {}
        print(json.dumps({"row": row.name, **result}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
