"""Each function gives PyTorch's outputs and gradients, at other sizes than were traced."""

import linalg_cases
import pytest
import tensor_cases
import torch
from comparison import check_cases

LINALG = ["ELIMINATION", "DECOMPOSITIONS", "NORMS_AND_PRODUCTS"]


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("group", LINALG)
@pytest.mark.parametrize(
    ("dtype", "open_axes", "tolerance"),
    [(torch.float64, "bmnk", 1e-9), (torch.complex128, "b", 1e-9), (torch.float32, "", 1e-3)],
    ids=["all_sizes_open", "complex", "fixed_sizes"],
)
def test_linear_algebra(group, dtype, open_axes, tolerance):
    check_cases(getattr(linalg_cases, group), dtype, open_axes, tolerance)


def test_real_tensors():
    check_cases(tensor_cases.ANY_TYPE | tensor_cases.REAL, torch.float64, "bmnk")


def test_complex_tensors():
    check_cases(tensor_cases.ANY_TYPE | tensor_cases.COMPLEX, torch.complex128, "b")


def test_images():
    check_cases(tensor_cases.IMAGES, torch.float64, "b")
