"""Geometry."""

import torch
from torch import Tensor, linalg, rand, randn
from torch.nn import functional

from .model import (
    Model,
    Tensors,
    eye,
    hat,
    mv,
    pixel_grid,
    random_frame,
    random_pose,
    random_rotation,
    sqdist,
)


class Homography(Model, name="homography"):
    """Perspective transform from four point pairs, then a bilinear warp through its inverse."""

    outputs = ("H", "warped")

    def __init__(self) -> None:
        super().__init__()
        self.const(grid=functional.pad(pixel_grid(10, 12), (0, 1), value=1.0))

    def forward(self, src: Tensor, dst: Tensor, image: Tensor) -> Tensors:
        (x, y), (u, v) = src.unbind(-1), dst.unbind(-1)
        o, i = torch.zeros_like(x), torch.ones_like(x)
        A = torch.cat(
            [
                torch.stack([x, y, i, o, o, o, -x * u, -y * u], -1),
                torch.stack([o, o, o, x, y, i, -x * v, -y * v], -1),
            ],
            1,
        )
        H = functional.pad(linalg.solve(A, torch.cat([u, v], 1)), (0, 1), value=1.0).reshape(
            -1, 3, 3
        )
        p = self.grid @ linalg.inv(H).mT
        return H, functional.grid_sample(
            image, (p[..., :2] / p[..., 2:]).reshape(-1, 10, 12, 2), align_corners=False
        )

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        corners = pixel_grid(2, 2, 0.8)
        return dict(
            src=corners + 0.3 * (rand(b, 4, 2) - 0.5),
            dst=corners + 0.3 * (rand(b, 4, 2) - 0.5),
            image=functional.avg_pool2d(2 * randn(b, 2, 12, 14), 3, 1),
        )


class CameraUnprojection(Model, name="camera_unprojection"):
    """Lift the depth maps of 6 cameras into the vehicle frame. Intrinsics are in pixels."""

    outputs = ("points",)

    def __init__(self) -> None:
        super().__init__()
        self.const(
            pixels=functional.pad(
                (pixel_grid(4, 8) + 1) * torch.tensor([320.0, 240.0]), (0, 1), value=1.0
            )
        )

    def forward(self, depth: Tensor, intrinsics: Tensor, extrinsics: Tensor) -> Tensors:
        rays = self.pixels @ torch.inverse(intrinsics).mT
        camera = functional.pad(rays * depth.flatten(2).unsqueeze(-1), (0, 1), value=1.0)
        return (
            torch.einsum("bcij,bcpj->bcpi", linalg.inv_ex(extrinsics).inverse, camera)[..., :3],
        )

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        K = torch.tensor([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]]).repeat(b, 6, 1, 1)
        K[..., :2, :] *= 1 + 0.05 * randn(b, 6, 2, 3)
        return dict(
            depth=1 + 4 * rand(b, 6, 4, 8), intrinsics=K, extrinsics=random_pose(b, 6, scale=1)
        )


class GaussNewtonPose(Model, name="gauss_newton_pose"):
    """Three damped Gauss-Newton steps on the reprojection of 24 points, and the covariance."""

    outputs = ("rotation", "translation", "covariance")

    def forward(
        self, points: Tensor, observed: Tensor, weight: Tensor, R: Tensor, t: Tensor
    ) -> Tensors:
        for _ in range(3):
            p = points @ R.mT + t.unsqueeze(1)
            d = 1 / p[..., 2]
            u, v, o = p[..., 0] * d, p[..., 1] * d, torch.zeros_like(d)
            J = torch.cat(
                [
                    torch.stack([d, o, -u * d, -u * v, 1 + u * u, -v], -1),
                    torch.stack([o, d, -v * d, -1 - v * v, u * v, u], -1),
                ],
                1,
            )
            r = torch.cat([observed[..., 0] - u, observed[..., 1] - v], 1)
            JtW = J.mT * torch.cat([weight, weight], 1).unsqueeze(1)
            hessian = JtW @ J + 0.25 * eye(6, J)
            step = linalg.solve(hessian, mv(JtW, r))
            w = 0.5 * step[:, 3:]
            W = hat(w)
            dR = eye(3, W) + 2 * (W + W @ W) / (1 + w.square().sum(-1))[:, None, None]  # Cayley map
            R, t = dR @ R, mv(dR, t) + step[:, :3]
        return R, t, torch.cholesky_inverse(linalg.cholesky(hessian))

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        points = (rand(b, 24, 3) - 0.5) * torch.tensor([3.0, 3.0, 1.5]) + torch.tensor([0, 0, 2.5])
        p = points @ random_rotation(b, scale=0.06).mT + 0.08 * randn(b, 1, 3)
        return dict(
            points=points,
            observed=p[..., :2] / p[..., 2:] + 0.01 * randn(b, 24, 2),
            weight=0.5 + rand(b, 24),
            R0=random_rotation(b, scale=0.03),
            t0=0.05 * randn(b, 3),
        )


class Kabsch(Model, name="kabsch"):
    """Weighted rigid alignment. Every other target is mirrored, so the sign matters."""

    outputs = ("rotation", "translation", "rmsd")

    def forward(self, src: Tensor, dst: Tensor, weight: Tensor) -> Tensors:
        w = (weight / weight.sum(1, keepdim=True)).unsqueeze(-1)
        cs, cd = (w * src).sum(1, keepdim=True), (w * dst).sum(1, keepdim=True)
        U, _, Vh = linalg.svd((w * (dst - cd)).mT @ (src - cs))
        sign = linalg.det(U @ Vh).sign()[:, None, None]
        R = torch.cat([U[..., :2], U[..., 2:] * sign], -1) @ Vh
        t = cd - cs @ R.mT
        return R, t.squeeze(1), (w * (src @ R.mT + t - dst).square()).sum((1, 2)).sqrt()

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        src = (random_frame(b, 32, 3) * torch.tensor([10.0, 6.0, 3.0])) @ random_rotation(b)
        dst = src @ random_rotation(b) + randn(b, 1, 3) + 0.2 * randn(b, 32, 3)
        dst[1::2, :, 0] *= -1
        return dict(src=src, dst=dst, weight=0.7 + 0.6 * rand(b, 32))


class PointNormals(Model, name="point_normals"):
    """Surface variation, and normals that face the viewpoint, from given neighbour lists."""

    outputs = ("normals", "variation")
    unbatched = ("neighbours",)

    def forward(self, points: Tensor, viewpoint: Tensor, neighbours: Tensor) -> Tensors:
        patch = points[:, neighbours]
        c = patch - patch.mean(2, keepdim=True)
        w, V = linalg.eigh(c.mT @ c / 10)
        n = V[..., 0]
        facing = (n * (viewpoint.unsqueeze(1) - points)).sum(-1, keepdim=True)
        return torch.where(facing > 0, n, -n), w[..., 0] / w.sum(-1)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        grid = pixel_grid(6, 8) * torch.tensor([2.0, 1.1])
        xy = grid + 0.05 * randn(b, 48, 2)
        z = 0.3 * torch.sin(xy[..., :1] + 6 * rand(b, 1, 1)) + 0.05 * randn(b, 48, 1)
        return dict(
            points=torch.cat([xy, z], -1),
            viewpoint=torch.tensor([0, 0, 10.0]) + 0.5 * randn(b, 3),
            neighbours=sqdist(grid, grid).topk(10, largest=False).indices,
        )


class Triangulation(Model, name="triangulation"):
    """Linear triangulation of 7 points from 4 views."""

    outputs = ("points",)

    def forward(self, cameras: Tensor, observed: Tensor) -> Tensors:
        P = cameras.unsqueeze(1)
        rows = (observed.unsqueeze(-1) * P[..., 2:, :] - P[..., :2, :]).flatten(2, 3)
        return (linalg.lstsq(rows[..., :3], -rows[..., 3:]).solution.squeeze(-1),)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        cameras = torch.cat(
            [random_rotation(b, 4), torch.tensor([0, 0, 4.0]).expand(b, 4, 3).unsqueeze(-1)], -1
        )
        p = torch.einsum(
            "bvij,bnj->bnvi", cameras, functional.pad(2 * rand(b, 7, 3) - 1, (0, 1), value=1.0)
        )
        return dict(cameras=cameras, observed=p[..., :2] / p[..., 2:] + 0.01 * randn(b, 7, 4, 2))
