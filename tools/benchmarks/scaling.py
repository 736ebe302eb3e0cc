"""How time grows with the batch and with the graph, and the command's time from start to exit."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from .cliffs import OPERATORS, least_seconds, open_session, operands
from .timing import time_runs

HEADER = '<ir_version: 10, opset_import: ["": 20]>'


def command_seconds(*command: str | Path) -> float:
    return min(time_runs(partial(subprocess.check_output, command), 3, 0.5))


def print_batches(device: str) -> None:
    """Both batches are past the caches."""
    for operator in (
        op for op in OPERATORS if op.node.startswith(("Inverse", "Solve", "Cholesky("))
    ):
        session, names = open_session(operator, "float32", device)
        times = []
        for count in (1 << 18, 10 << 18):
            given = operands(count, 8, "float32", device)
            feed = {name: given[name] for name in names}
            times.append(min(least_seconds(session.run, [None, feed], device) for _ in range(3)))
        print(f"{operator.node}: 10 times the batch takes {times[1] / times[0]:.1f} times as long")


def print_chains(cofactor: str, folder: Path) -> None:
    model, gradient = folder / "chain.onnxtxt", folder / "gradient.onnx"
    for count in (10_000, 100_000):
        steps = ["Sin(v{})", "Add(v{}, w)", "Mul(v{}, w)", "Neg(v{})"]
        nodes = "\n".join(f"v{k + 1} = {steps[k % 4].format(k)}" for k in range(count))
        model.write_text(f"{HEADER} g (double[2] v0, double[2] w) => (v{count}) {{{nodes}}}")
        inputs = [f"--input={name}=[0.5,0.9]" for name in ("v0", "w", f"v{count}_grad")]
        writing = command_seconds(cofactor, "grad", model, "-o", gradient)
        running = command_seconds(cofactor, "run", gradient, *inputs)
        print(
            f"a chain of {count} nodes: grad {writing:.2f} s, run of the gradient {running:.2f} s"
        )


def report(cofactor: str, device: str) -> None:
    print_batches(device)
    if device == "cpu":
        with tempfile.TemporaryDirectory() as folder:
            print_chains(cofactor, Path(folder))
        example = Path(__file__).parents[2] / "examples/kalman_update.onnxtxt"
        seconds = command_seconds(cofactor, "run", example, "-i", "z=[[1,0.5]]")
        print(f"cofactor run on the example: {1e3 * seconds:.0f} ms")
