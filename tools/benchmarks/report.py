"""The table of times, with each ratio beside its target."""

from typing import Any

from .operators import OperatorRow
from .row import Row
from .vendors import VENDORS

Results = dict[str, dict[str, Any]]  # of one contender, by the name of the row

# A full batch that takes at most this many copies has met its target, whatever the rivals do.
NEAR_THE_COPY = 1.2


def _cell(result: dict[str, Any]) -> str:
    if "ms" not in result:
        return "failed" if result.get("failed") else ""
    return f"{result['ms']:.3g}" + ("" if result["right"] else " (wrong)")


def _verdict(row: Row, results: dict[str, Results], device: str) -> list[str]:
    """The ratios to the vendors' libraries and to the rivals, the target, and whether it is met."""
    own = {name: found.get(row.name, {}) for name, found in results.items()}
    times = {name: result["ms"] for name, result in own.items() if result.get("right")}
    target = row.target(device) or 0
    rivals = [times[name] for name in row.rivals(device) if name in times]
    if not rivals or "cofactor" not in times:
        return ["", "", f"{target:.3g}", ""]
    ours, vendors = times["cofactor"], [times[name] for name in VENDORS if name in times]
    ratio = min(rivals) / ours
    is_full_batch = isinstance(row, OperatorRow) and row.count is None
    near_copy = is_full_batch and ours <= NEAR_THE_COPY * times.get("copy", 0)
    met = "yes" if ratio >= target else "by the copy" if near_copy else "**no**"
    return [f"{min(vendors) / ours:.3g}" if vendors else "", f"{ratio:.3g}", f"{target:.3g}", met]


def print_report(rows: list[Row], results: dict[str, Results], device: str) -> None:
    shown = {name: found for name, found in results.items() if any(map(_cell, found.values()))}
    table = [["row", *shown, "ratio to libraries", "ratio", "target", "met"]]
    for row in rows:
        times = [_cell(found.get(row.name, {})) for found in shown.values()]
        table.append([row.name, *times, *_verdict(row, results, device)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
    versions = {
        name: r["version"] for name, found in shown.items() for r in found.values() if "ms" in r
    }
    named = [
        f"{name} {version}" for name, version in versions.items() if version and name != "copy"
    ]
    print("\nMedian milliseconds.", ", ".join(named))
