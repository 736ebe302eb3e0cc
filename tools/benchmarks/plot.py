"""The time for each matrix against its order, for the full batches of float32 inverses."""

from typing import Any

from .operators import ROWS

LINES: dict[str, dict[str, Any]] = {
    "cofactor": {"color": "crimson", "linewidth": 3, "marker": "o"},
    "copy": {"color": "black", "linestyle": ":"},
}


def draw(results: dict[str, dict[str, Any]], device: str, path: str) -> None:
    """`results` has the rows of each contender."""
    from matplotlib import pyplot

    rows = [r for r in ROWS if (r.op, r.dtype, r.count) == ("Inverse", "float32", None)]
    figure, axes = pyplot.subplots(figsize=(5.4, 4), layout="constrained")
    for name, found in results.items():
        if timed := [row for row in rows if "ms" in found.get(row.name, {})]:
            nanoseconds = [1e6 * found[row.name]["ms"] / row.batch(device) for row in timed]
            style = LINES.get(name, {"linewidth": 1, "marker": "."})
            axes.loglog([row.n for row in timed], nanoseconds, label=name, **style)
    axes.set_xticks([row.n for row in rows], [str(row.n) for row in rows])
    axes.set_xticks([], minor=True)
    axes.set(title=f"Inverse, float32, {device}", xlabel="n", ylabel="ns for each matrix")
    axes.grid(alpha=0.3)
    axes.legend(ncols=2, fontsize="small")
    figure.savefig(path, dpi=110)
