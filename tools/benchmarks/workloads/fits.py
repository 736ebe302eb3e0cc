"""Two least-squares problems. Each takes the array library as `xp`, so that all share one text."""

from typing import Any

import numpy as np

from ..row import Inputs

ROWS, COLUMNS = np.indices((5, 5)).reshape(2, -1).astype(float)
FOCAL_LENGTH = 500.0


def spot(xp: Any, b: Any, counts: Any) -> Any:
    """A Gaussian on 5 by 5 pixels: its height, centre, width and background."""
    square = (xp.asarray(COLUMNS) - b[1]) ** 2 + (xp.asarray(ROWS) - b[2]) ** 2
    return b[0] * xp.exp(square * (-0.5 / b[3] ** 2)) + b[4] - counts


def spot_inputs(count: int) -> Inputs:
    rng = np.random.default_rng(0)
    truth = np.tile([500.0, 2, 2, 1, 10], (count, 1))
    truth[:, 1:3] += rng.uniform(-0.5, 0.5, (count, 2))
    counts = rng.poisson(spot(np, truth.T[..., None], 0)).astype(float)
    return {"b": truth * rng.uniform(0.9, 1.1, truth.shape), "counts": counts}


def pose(xp: Any, b: Any, points: Any, pixels: Any) -> Any:
    """A pinhole camera: the vector part of a quaternion whose real part is 1, and a shift."""
    (i, j, k), (x, y, z) = (b[0], b[1], b[2]), (points[0], points[1], points[2])
    scale = 2 / (1 + i * i + j * j + k * k)
    rotation = [
        [1 - scale * (j * j + k * k), scale * (i * j - k), scale * (i * k + j)],
        [scale * (i * j + k), 1 - scale * (i * i + k * k), scale * (j * k - i)],
        [scale * (i * k - j), scale * (j * k + i), 1 - scale * (i * i + j * j)],
    ]
    u, v, depth = (r[0] * x + r[1] * y + r[2] * z + b[3 + n] for n, r in enumerate(rotation))
    zoom = FOCAL_LENGTH / depth
    return xp.concatenate([u * zoom, v * zoom]) - pixels


def pose_inputs(count: int) -> Inputs:
    rng = np.random.default_rng(0)
    truth = rng.uniform(-0.3, 0.3, (count, 6)) + np.array([0, 0, 0, 0, 0, 5])
    points = rng.uniform(-1, 1, (count, 3, 20))
    pixels = np.stack([pose(np, *item, 0) for item in zip(truth, points, strict=True)])
    error = rng.uniform(-1, 1, truth.shape) * np.repeat([np.tan(np.radians(5)) / 3**0.5, 0.2], 3)
    return {"b": truth + error, "points": points, "pixels": rng.normal(pixels)}
