"""The examples, and the README's commands for them, give the values worked out here."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

ROOT = Path(__file__).parent.parent
A_INVERSE = np.linalg.inv([[4, 2], [2, 5]])


def test_kalman_update(cofactor, device):
    path = ROOT / "examples/kalman_update.onnxtxt"
    cofactor("run", path, "-i", "z=[[1,0.5],[-2,3]]", "-o", "out.npz", "--device", device)
    z = np.array([[1, 0.5], [-2, 3]])
    cross = np.array([[2, 0.5], [0.5, 1], [1, 0], [0, 0.5]])
    s = cross[:2] + 0.5 * np.eye(2)
    weighted = np.linalg.solve(s, z.T).T
    density = np.exp(-0.5 * (z * weighted).sum(1)) / (2 * np.pi * np.sqrt(np.linalg.det(s)))
    assert_allclose(np.load("out.npz")["state"], [0, 0, 1, 0.5] + weighted @ cross.T, atol=1e-6)
    assert_allclose(np.load("out.npz")["log_likelihood"], np.log(density), rtol=1e-6)


def test_the_readmes_commands_print_what_it_shows(cofactor):
    Path("examples").symlink_to(ROOT / "examples")
    readme = (ROOT / "README.md").read_text()
    commands = [line for line in readme.splitlines() if line.startswith("./dev run ")]
    printed = [cofactor(*shlex.split(command, comments=True)[2:]).stdout for command in commands]
    assert [line for line in printed[0].splitlines() if ":" in line and line in readme] == [
        "state: float32[1,4]",
        "log_likelihood: float32[1]",
    ]


def test_inverse_gradient(programs, device):
    words = subprocess.check_output([programs / "inverse_gradient", device], text=True).split()
    assert_allclose(float(words[1]), 0.5 * A_INVERSE.sum(), rtol=1e-5)
    gradient = -0.5 * A_INVERSE @ np.ones((2, 2)) @ A_INVERSE
    assert_allclose([float(word) for word in words[3:]], gradient.ravel(), rtol=1e-5)


def test_custom_operator(programs, device):
    lines = subprocess.check_output([programs / "custom_operator", device], text=True).splitlines()
    assert lines[0].startswith("2 fused nodes from Inverse")
    assert_allclose(float(lines[1].split()[-1]), A_INVERSE.trace(), rtol=1e-5)
    assert lines[2] == "passed: 11 derivatives compared"


def test_kalman_noise_finds_the_deviations_that_made_the_data(programs, device):
    lines = subprocess.check_output([programs / "kalman_noise", device], text=True).splitlines()
    found = {line.split()[0]: [float(word) for word in line.split()[2:]] for line in lines[:2]}
    assert_allclose(found["process"], [0.5, 0.2], rtol=0.08)
    assert_allclose(found["sensor"], [0.3, 1.5], rtol=0.08)


def test_from_c_gives_the_kalman_gain(programs, device):
    command = [programs / "from_c", ROOT / "examples/kalman_update.onnxtxt", device]
    name, *gain = subprocess.check_output(command, text=True).split()
    cross = np.array([[2, 0.5], [0.5, 1], [1, 0], [0, 0.5]])
    assert name == "d_state_d_z:"
    assert_allclose(
        np.float64(gain), (cross @ np.linalg.inv(cross[:2] + 0.5 * np.eye(2))).ravel(), 1e-5
    )
