"""Finds the centres of many spots in a microscope's image, each to a small part of a pixel.

The model is written for one spot. Its solver is batched, and each fit stops by itself.
"""

import argparse
import time

import torch
from matplotlib import pyplot
from torch import Tensor

import cofactor

PIXELS = torch.arange(5.0)


def image(b: Tensor) -> Tensor:
    height, x, y, width, background = b
    square = (PIXELS - x) ** 2 + (PIXELS[:, None] - y) ** 2
    return height * torch.exp(-square / (2 * width**2)) + background


def residuals(b: Tensor, counts: Tensor) -> Tensor:
    """The root of a Poisson count has the deviation 1/2, so these have the deviation 1."""
    return 2 * ((image(b) + 3 / 8).sqrt() - (counts + 3 / 8).sqrt())


def plot(counts: Tensor, centre: Tensor, errors: Tensor, deviation: Tensor, path: str) -> None:
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(7.5, 3.2), layout="constrained")
    figure.colorbar(left.imshow(counts, cmap="gray"), label="photons")
    left.plot(*centre, "+", color="crimson", markersize=14)
    left.set(title="one spot, and its fitted centre")
    _, edges, _ = right.hist(errors, 80, density=True, color="silver", label="all spots")
    predicted = torch.distributions.Normal(0, deviation).log_prob(torch.tensor(edges)).exp()
    right.plot(edges, predicted, color="crimson", label="from the covariance")
    right.set(xlabel="error of the centre, in pixels", yticks=[], ylim=(0, 1.25 * predicted.max()))
    right.legend(loc="upper left", fontsize="small", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spots", type=int, default=100_000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot", default="spots.png")
    options = parser.parse_args()
    torch.manual_seed(0)
    truth = torch.tensor([500.0, 2, 2, 1, 10]).repeat(options.spots, 1)
    truth[:, 1:3] += torch.rand(options.spots, 2) - 0.5
    counts = torch.poisson(torch.vmap(image)(truth))
    start = truth * (0.9 + 0.2 * torch.rand_like(truth))

    model = cofactor.torch.export(residuals, (start[0], counts[0])).model_proto
    solver = cofactor.vmap(cofactor.least_squares(model, wrt=["b"]))
    session = cofactor.Session(solver, options.device)
    feed = {"b": start.to(options.device), "counts": counts.to(options.device)}
    session.run(None, feed)  # The first run compiles.
    began = time.perf_counter()
    results = session.run(None, feed)
    seconds = time.perf_counter() - began

    b, _, covariance, _, status = (x.cpu() for x in results)
    errors, deviation = (b - truth)[:, 1], covariance[:, 1, 1].mean().sqrt()
    print(f"{(status == 0).sum()} of {options.spots} fits converged, in {1000 * seconds:.1f} ms")
    print(f"error of the centre: {errors.std():.4f}")
    print(f"from the covariance: {deviation:.4f}")
    plot(counts[0], b[0, 1:3], errors, deviation, options.plot)


if __name__ == "__main__":
    main()
