"""Times Cofactor and the rivals that are installed, and prints the ratios beside their targets."""

import argparse
import json
import os
import re
import subprocess
import sys

from . import plot
from .operators import OperatorRow
from .report import Results, print_report
from .row import Row
from .runners import built
from .vendors import VENDORS
from .worker import all_rows

PEERS = [
    "copy",
    "torch",
    "torch_compile",
    "jax",
    "numpy",
    "cupy",
    "onnxruntime",
    "by_hand",
    "ceres",
    "tiny_solver",
    "scipy",
    "batched",  # Cofactor too, on a model that was written with a batch
    *VENDORS,
]


def measure(contender: str, names: list[str], options: argparse.Namespace) -> Results:
    """In a process of its own. If that hangs or crashes, another goes on after the row at fault."""
    # These two hold OpenBLAS to an older processor's kernels.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    results: Results = {}
    while left := [name for name in names if name not in results]:
        print(f"timing {contender}", file=sys.stderr)
        try:
            output = subprocess.run(
                [sys.executable, "-m", "benchmarks.worker", contender, options.device, *left],
                env=environment,
                stdout=subprocess.PIPE,
                timeout=options.time_limit,
                check=False,
            ).stdout
        except subprocess.TimeoutExpired as expired:
            output = expired.output or b""
        lines = [json.loads(line) for line in output.splitlines() if line.startswith(b'{"row"')]
        results |= {line["row"]: line for line in lines}
        if len(lines) < len(left):
            results[left[len(lines)]] = {"failed": True}
    return results


def measure_its_rows(contender: str, rows: list[Row], options: argparse.Namespace) -> Results:
    own = [
        row
        for row in rows
        if contender in ("cofactor", *row.rivals(options.device))
        or (contender in ("copy", *VENDORS) and isinstance(row, OperatorRow))
    ]
    results: Results = {}
    for one_thread in (False, True):
        results |= measure(contender, [r.name for r in own if r.one_thread == one_thread], options)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", default="", help="a regular expression, such as 'Solve|/16$'")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--time-limit", type=float, default=900, help="seconds for each process")
    parser.add_argument("--plot", help="an image file for the time of Inverse against n")
    parser.add_argument("--cliffs", action="store_true", help="sweep the sizes of each operator")
    parser.add_argument("--scaling", action="store_true", help="time larger batches and graphs")
    parser.add_argument("--latency", action="store_true", help="time one step of a filter from C++")
    options = parser.parse_args()
    if options.scaling:
        from .scaling import report

        report(str(built("bin/cofactor")), options.device)
        return 0
    if options.cliffs:
        from .cliffs import sweep

        sweep(options.rows, options.device)
        return 0
    if options.latency:
        from .latency import race

        return race()
    rows = [row for row in all_rows(options.device) if re.search(options.rows, row.name)]
    if not rows:
        parser.error(f"no row matches {options.rows!r}")
    results = {name: measure_its_rows(name, rows, options) for name in ["cofactor", *options.peers]}
    print_report(rows, results, options.device)
    if options.plot:
        plot.draw(results, options.device, options.plot)
    return (
        0
        if all(
            result.get("right")
            for result in results["cofactor"].values()
            if result.keys() != {"row"}
        )
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
