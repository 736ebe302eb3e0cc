"""Statistics and learning."""

import math

import torch
from torch import Tensor, linalg, nn, rand, randn
from torch.nn import functional

from .model import (
    Model,
    Tensors,
    diag,
    eye,
    random_frame,
    sqdist,
)


class GaussianProcess(Model, name="gaussian_process"):
    """Exact regression with an RBF kernel on 32 points: marginal likelihood and posterior."""

    outputs = ("log_likelihood", "mean", "variance")
    unbatched = ("log_lengthscale", "log_noise")

    def forward(
        self, x: Tensor, y: Tensor, x_test: Tensor, log_lengthscale: Tensor, log_noise: Tensor
    ) -> Tensors:
        n = x.shape[1]
        x, x_test = x / log_lengthscale.exp(), x_test / log_lengthscale.exp()
        L = linalg.cholesky(torch.exp(-0.5 * sqdist(x, x)) + log_noise.exp() * eye(n, x))
        cross = torch.exp(-0.5 * sqdist(x, x_test))
        alpha = torch.cholesky_solve(y.unsqueeze(-1), L)
        ll = (
            -0.5 * (y * alpha.squeeze(-1)).sum(-1)
            - diag(L).log().sum(-1)
            - 0.5 * n * math.log(2 * math.pi)
        )
        v = linalg.solve_triangular(L, cross, upper=False)
        return ll, (cross.mT @ alpha).squeeze(-1), 1 - v.square().sum(-2)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        x = randn(b, 32, 3)
        return dict(
            x=x,
            y=x.sin().sum(-1) + 0.3 * randn(b, 32),
            x_test=randn(b, 8, 3),
            log_lengthscale=0.2 * randn(3),
            log_noise=torch.tensor(-1.5),
        )


class GaussianMixture(Model, name="gaussian_mixture"):
    """Four full-covariance components in 6-D for each item, as from a mixture-density head."""

    outputs = ("log_likelihood", "responsibilities")

    def forward(self, x: Tensor, logits: Tensor, means: Tensor, factors: Tensor) -> Tensors:
        L = linalg.cholesky(factors @ factors.mT + 0.5 * eye(6, x))
        white = linalg.solve_triangular(L, (x.unsqueeze(1) - means.unsqueeze(2)).mT, upper=False)
        norm = logits.log_softmax(-1) - diag(L).log().sum(-1) - 3 * math.log(2 * math.pi)
        joint = norm.unsqueeze(-1) - 0.5 * white.square().sum(-2)
        return joint.logsumexp(1), joint.softmax(1)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(
            x=randn(b, 16, 6),
            logits=randn(b, 4),
            means=0.7 * randn(b, 4, 6),
            factors=0.4 * randn(b, 4, 6, 6),
        )


class QrRegression(Model, name="qr_regression"):
    """Weighted least squares by QR, with leverages and standard errors."""

    outputs = ("coefficients", "leverage", "standard_error")

    def forward(self, x: Tensor, y: Tensor, weight: Tensor) -> Tensors:
        w = weight.sqrt().unsqueeze(-1)
        Q, R = linalg.qr(x * w)
        beta = linalg.solve_triangular(R, Q.mT @ (y * w), upper=True)
        Ri = linalg.solve_triangular(R, eye(6, x), upper=True, left=False)
        return beta, Q.square().sum(-1), linalg.vector_norm(Ri, dim=-1)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(x=randn(b, 20, 6), y=randn(b, 20, 2), weight=0.5 + rand(b, 20))


class GlowStep(Model, name="glow_step"):
    """Sampling direction of one Glow step: affine coupling, inverse 1x1 convolution, actnorm."""

    outputs = ("x", "log_det")
    unbatched = ("weight",)

    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(4, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 8, 3, padding=1)
        )
        self.const(log_scale=0.2 * randn(8, 1, 1), shift=randn(8, 1, 1))

    def forward(self, z: Tensor, weight: Tensor) -> Tensors:
        a, b = z.chunk(2, 1)
        h = self.net(a)
        scale = torch.sigmoid(h[:, 1::2] + 2)
        x = functional.conv2d(
            torch.cat([a, b / scale - h[:, 0::2]], 1), torch.inverse(weight)[:, :, None, None]
        )
        log_det = -scale.log().sum((1, 2, 3)) - 36 * (
            torch.slogdet(weight)[1] + self.log_scale.sum()
        )
        return x * torch.exp(-self.log_scale) - self.shift, log_det

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(z=randn(b, 8, 6, 6), weight=random_frame(1, 8, 8)[0] + 0.08 * randn(8, 8))
