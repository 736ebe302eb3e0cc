"""An extended Kalman filter, written for one track and with no Jacobian by hand.

A vehicle turns and speeds up at random, and three beacons measure its distance. The filter is
exported, batched over many tracks, and its noise is fitted by the gradient of the likelihood.
"""

import argparse
import time

import torch
from matplotlib import pyplot
from torch import Tensor, linalg
from torch._higher_order_ops.scan import scan
from torch.func import jacfwd

import cofactor

torch.set_default_dtype(torch.float64)

# The filter.
BEACONS = torch.tensor([[-10.0, 25], [30, -25], [50, 30]])
START = torch.tensor([0.0, 0, 0, 2])  # east, north, heading and speed
Belief = tuple[Tensor, Tensor]  # a mean and its covariance


def move(state: Tensor) -> Tensor:
    east, north, heading, speed = state
    way = speed / 2
    return torch.stack([east + way * heading.cos(), north + way * heading.sin(), heading, speed])


def measure(state: Tensor) -> Tensor:
    return (BEACONS - state[:2]).norm(dim=-1)


def step(belief: Belief, z: Tensor, log_noise: Tensor) -> tuple[Belief, tuple[Tensor, Tensor]]:
    """The next belief; its mean again, and minus the log-likelihood of z up to a constant."""
    turning, speeding, ranging = (2 * log_noise).exp()
    process = torch.stack([0 * turning, 0 * turning, turning, speeding]).diag()
    x, p = belief
    f = jacfwd(move)(x)
    x, p = move(x), f @ p @ f.T + process
    h = jacfwd(measure)(x)
    root = linalg.cholesky(h @ p @ h.T + ranging * torch.eye(3))
    gain = linalg.solve_triangular(root, h @ p, upper=False)
    surprise = linalg.solve_triangular(root, (z - measure(x))[:, None], upper=False)[:, 0]
    x, p = x + surprise @ gain, p - gain.T @ gain
    return (x, p), (x, surprise @ surprise / 2 + root.diagonal().log().sum())


def track(ranges: Tensor, log_noise: Tensor) -> tuple[Tensor, Tensor]:
    """The states, and the cost of ranges [steps, 3]."""
    start = START, torch.zeros(4, 4)
    _, (states, costs) = scan(lambda belief, z: step(belief, z, log_noise), start, ranges)
    return states, costs.sum()


# What is done with it.
NOISE = torch.tensor([0.1, 0.05, 0.5])  # the deviations of heading, speed and range


def simulate(tracks: int, steps: int) -> tuple[Tensor, Tensor]:
    """The true states [tracks, steps, 4], and the ranges."""
    states = [START.expand(tracks, 4)]
    for _ in range(steps):
        kicks = torch.cat([torch.zeros(2), NOISE[:2]]) * torch.randn(tracks, 4)
        states.append(torch.vmap(move)(states[-1]) + kicks)
    truth = torch.stack(states[1:], 1)
    return truth, torch.vmap(torch.vmap(measure))(truth) + NOISE[2] * torch.randn(tracks, steps, 3)


def fit_noise(session: cofactor.Session, ranges: Tensor) -> Tensor:
    """PyTorch's optimiser, on Cofactor's gradient."""
    layer = cofactor.torch.wrap(session)
    log_noise = torch.full((3,), -1.0, requires_grad=True)
    optimiser = torch.optim.LBFGS([log_noise], line_search_fn="strong_wolfe", tolerance_change=1e-5)

    def loss() -> Tensor:
        optimiser.zero_grad()
        mean = layer(ranges, log_noise)[1].mean()
        mean.backward()
        return mean

    optimiser.step(loss)
    return log_noise.detach()


def plot(truth: Tensor, states: Tensor, path: str) -> None:
    figure, axes = pyplot.subplots(figsize=(5.4, 4), layout="constrained")
    axes.plot(*truth[:, :2].T, color="black", label="true track")
    axes.plot(*states[:, :2].T, ".", color="crimson", label="estimate")
    axes.plot(*BEACONS.T, "^", label="beacons")
    axes.set(xlabel="east", ylabel="north", aspect="equal")
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracks", type=int, default=10_000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot", default="track.png")
    options = parser.parse_args()
    torch.manual_seed(0)
    truth, ranges = simulate(options.tracks, steps=50)

    cofactor.torch.export(
        track, (ranges[0], NOISE.log()), "track.onnx", dynamic_shapes=[{0: "steps"}, None]
    )
    session = cofactor.Session(cofactor.vmap("track.onnx", shared=["log_noise"]), options.device)

    log_noise = fit_noise(session, ranges)
    print("fitted deviations:", *(f"{x:.4f}" for x in log_noise.exp()))
    start = time.perf_counter()
    states, _ = session.run(None, {"ranges": ranges, "log_noise": log_noise})
    print(f"{options.tracks} tracks took {1000 * (time.perf_counter() - start):.0f} ms")
    print(f"position error: {(states - truth)[..., :2].square().sum(-1).mean().sqrt():.3f}")
    plot(truth[0], states[0], options.plot)


if __name__ == "__main__":
    main()
