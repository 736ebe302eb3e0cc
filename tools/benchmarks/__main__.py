"""Times Cofactor and the peers that are installed, and prints the ratios beside their targets."""

import argparse
import json
import os
import re
import subprocess
import sys
from typing import Any

from . import plot
from .models import ModelRow
from .peers import PEERS
from .rows import Row
from .vendors import VENDORS
from .worker import all_rows

AnyRow = Row | ModelRow
Results = dict[str, dict[str, Any]]  # by the name of the row

# A row that takes at most this many copies has met its target, whatever the peers do.
NEAR_THE_COPY = 1.2


def measure(contender: str, rows: list[AnyRow], options: argparse.Namespace) -> Results:
    """In a process of its own. If that hangs or crashes, another goes on after the row at fault."""
    # These two hold OpenBLAS to an older processor's kernels.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    results: Results = {}
    while names := [row.name for row in rows if row.name not in results]:
        print(f"timing {contender}", file=sys.stderr)
        worker = [
            "-m",
            "benchmarks.worker",
            contender,
            options.device,
            options.cofactor,
            options.models,
            *names,
        ]
        try:
            output = subprocess.run(
                [sys.executable, *worker],
                env=environment,
                stdout=subprocess.PIPE,
                timeout=options.time_limit,
                check=False,
            ).stdout
        except subprocess.TimeoutExpired as expired:
            output = expired.output or b""
        lines = [json.loads(line) for line in output.splitlines() if line.startswith(b'{"row"')]
        results |= {line["row"]: line for line in lines}
        if len(lines) < len(names):
            results[names[len(lines)]] = {"failed": True}
    return results


def cell(result: dict[str, Any]) -> str:
    if "ms" not in result:
        return "failed" if result.get("failed") else ""
    return f"{result['ms']:.3g}" + ("" if result["right"] else " (wrong)")


def verdict(row: AnyRow, results: dict[str, Results], device: str) -> list[str]:
    """The ratio to the fastest peer, the target, and whether it is met."""
    times = {
        name: found[row.name]["ms"] for name, found in results.items() if "ms" in found[row.name]
    }
    peer_times = [ms for name, ms in times.items() if name in PEERS]
    target = row.target(device)
    if not peer_times or target is None or not results["cofactor"][row.name].get("right"):
        return ["", f"{target:g}", ""]
    ratio = min(peer_times) / times["cofactor"]
    near_copy = row.count is None and times["cofactor"] <= NEAR_THE_COPY * times.get("copy", 0)
    return [
        f"{ratio:.1f}",
        f"{target:g}",
        "yes" if ratio >= target else "by the copy" if near_copy else "NO",
    ]


def print_report(rows: list[AnyRow], results: dict[str, Results], device: str) -> None:
    shown = {name: found for name, found in results.items() if any(map(cell, found.values()))}
    table = [["row", *shown, "ratio", "target", "met"]]
    for row in rows:
        times = [cell(found[row.name]) for found in shown.values()]
        table.append([row.name, *times, *verdict(row, results, device)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
    versions = {
        name: r["version"] for name, found in shown.items() for r in found.values() if "ms" in r
    }
    versions.pop("copy", None)
    print("\nMedian milliseconds.", ", ".join(map(" ".join, versions.items())))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    others = [*PEERS, *VENDORS]
    parser.add_argument("--cofactor", default="cofactor", help="the command to time")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", default="", help="a regular expression, such as 'Solve|/16$'")
    parser.add_argument("--peers", nargs="*", choices=others, default=others)
    parser.add_argument("--time-limit", type=float, default=900, help="seconds for each process")
    parser.add_argument("--models", default="", help="a folder of whole models to time as well")
    parser.add_argument("--plot", help="an image file for the time of Inverse against n")
    parser.add_argument("--cliffs", action="store_true", help="sweep the sizes of each operator")
    parser.add_argument("--scaling", action="store_true", help="time larger batches and graphs")
    options = parser.parse_args()
    if options.scaling:
        from .scaling import report

        report(options.cofactor, options.device)
        return 0
    if options.cliffs:
        from .cliffs import sweep

        sweep(options.rows, options.device)
        return 0
    known = all_rows(options.models, options.device)
    rows = [r for r in known if r.target(options.device) and re.search(options.rows, r.name)]
    if not rows:
        parser.error(f"no row matches {options.rows!r}")
    results = {name: measure(name, rows, options) for name in ["cofactor", "copy", *options.peers]}
    print_report(rows, results, options.device)
    if options.plot:
        plot.draw(results, options.device, options.plot)
    return 0 if all(result.get("right") for result in results["cofactor"].values()) else 1


if __name__ == "__main__":
    sys.exit(main())
