"""Learns how far to trust each point of a camera's pose, by the gradient of the solved pose.

A detector gives each point a score, and points with a low score are noisier. A small network turns
scores into weights. It is trained on the error of the pose alone, and never sees the noise.
"""

import argparse

import torch
from matplotlib import pyplot
from torch import Tensor

import cofactor

POINTS = 12
FOCAL_LENGTH = 500


def project(rotation: Tensor, shift: Tensor, points: Tensor) -> Tensor:
    seen = points @ rotation.T + shift
    return FOCAL_LENGTH * seen[:, :2] / seen[:, 2:]


def residuals(
    rotation: Tensor, shift: Tensor, points: Tensor, pixels: Tensor, weights: Tensor
) -> Tensor:
    return weights * (project(rotation, shift, points) - pixels)


def turned(rotation: Tensor, step: Tensor) -> Tensor:
    """Cayley's map, which keeps the matrix a rotation."""
    half = torch.linalg.cross(torch.eye(3, device=step.device), step[None] / 2)
    return rotation + 2 / (1 + step @ step / 4) * (half + half @ half) @ rotation


def noise_of(scores: Tensor) -> Tensor:
    return 10 ** (1 - 1.5 * scores)


def pose_error(network: torch.nn.Module, cameras: int, device: str) -> Tensor:
    """The mean squared error of the poses of new, random cameras."""
    rotations = torch.vmap(turned, (None, 0))(torch.eye(3), 0.1 * torch.randn(cameras, 3))
    ahead = torch.tensor([0.0, 0, 5])
    shifts = ahead + 0.2 * torch.randn(cameras, 3)
    points, scores = 2 * torch.rand(cameras, POINTS, 3) - 1, torch.rand(cameras, POINTS, 1)
    pixels = torch.normal(torch.vmap(project)(rotations, shifts, points), noise_of(scores))
    found = cofactor.torch.least_squares(
        residuals,
        (torch.eye(3, device=device), ahead.to(device)),
        [x.to(device) for x in (points, pixels, network(scores).exp())],
        in_dims=(None, None, 0, 0, 0),
        plus=[(turned, 3), None],
    )
    rotation, shift = (x.cpu() for x in found.x)
    return ((rotation - rotations).square().sum() + (shift - shifts).square().sum()) / cameras


def plot(errors: list[float], network: torch.nn.Module, path: str) -> None:
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(7.5, 3.2), layout="constrained")
    left.plot(errors, color="crimson")
    left.set(xlabel="step of training", ylabel="error of the pose", ylim=(0, None))
    scores = torch.linspace(0, 1, 100)[:, None]
    learned, best = network(scores).detach().exp(), 1 / noise_of(scores)
    right.semilogy(scores, learned / learned[50], color="crimson", label="learned")
    right.semilogy(scores, best / best[50], "--", color="black", label="1 / noise")
    right.set(xlabel="score of a point", ylabel="its relative weight")
    right.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot", default="pose.png")
    options = parser.parse_args()
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    errors = []
    for _ in range(options.steps):
        optimiser.zero_grad()
        loss = pose_error(network, 1024, options.device)
        loss.log().backward()
        optimiser.step()
        errors.append(loss.sqrt().item())
    print(f"error of the pose at first: {errors[0]:.4f}")
    print(f"after training: {errors[-1]:.4f}")
    plot(errors, network, options.plot)


if __name__ == "__main__":
    main()
