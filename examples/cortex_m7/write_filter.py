"""Writes one step of the filter of extended_kalman.py as filter.c, and some data for it."""

import runpy
from pathlib import Path

import torch
from torch import Tensor

import cofactor

tutorial = runpy.run_path(str(Path(__file__).parents[1] / "extended_kalman.py"))
LOG_NOISE = tutorial["NOISE"].log()


def update(x: Tensor, p: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor]:
    (x, p), _ = tutorial["step"]((x, p), ranges, LOG_NOISE)
    return x, p


torch.manual_seed(0)
ranges = tutorial["simulate"](tracks=1, steps=50)[1][0]
belief = tutorial["START"], torch.zeros(4, 4)
cofactor.torch.export(update, (*belief, ranges[0]), "filter.onnx", output_names=["x_new", "p_new"])
cofactor.Model("filter.onnx").to_c("filter.c")

Path("ranges.txt").write_text("".join(f"{a} {b} {c}\n" for a, b, c in ranges.tolist()))
for z in ranges:
    belief = update(*belief, z)
print("PyTorch:  ", *(f"{number:.9f}" for number in belief[0]))
