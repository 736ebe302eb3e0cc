from pathlib import Path

import pytest
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def example(python, downloaded, device, tmp_path):
    """Runs one, checks that it plots, and returns the lines that it printed."""
    downloaded("torch"), downloaded("matplotlib")

    def run(name, *flags):
        printed = python(EXAMPLES / name, *flags, "--device", device, "--plot", tmp_path / "a.png")
        assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
        return printed.splitlines()

    return run


def test_the_covariance_predicts_the_errors_of_the_spots(example):
    count, *deviations = example("gaussian_spots.py", "--spots", "20000")
    assert count.startswith("20000 of 20000 fits converged")
    assert_allclose(*(float(line.split()[-1]) for line in deviations), rtol=0.03)


def test_learned_weights_halve_the_error_of_the_pose(example):
    before, after = (
        float(line.split()[-1]) for line in example("learned_pose.py", "--steps", "60")
    )
    assert after < before / 2
