"""Complex signal processing. Complex data enters and leaves as real [..., 2]."""

import math

import torch
from torch import Tensor, linalg, rand, randn

from .model import (
    Model,
    Tensors,
    as_complex,
    diag,
    eye,
)


class Mvdr(Model, name="mvdr_beamformer"):
    """Mask-based MVDR (Souden's form): 9 frequencies, 4 microphones, 20 frames."""

    outputs = ("enhanced",)

    def forward(self, spectrum: Tensor, mask: Tensor) -> Tensors:
        y = torch.view_as_complex(spectrum)
        m = mask.unsqueeze(2)
        speech = (y * as_complex(m)) @ y.mH
        noise = (y * as_complex(1 - m)) @ y.mH + as_complex(0.1 * eye(4, m))
        ratio = linalg.solve(noise, speech)
        w = ratio[..., :1] / diag(ratio).sum(-1)[..., None, None]
        return (torch.view_as_real((w.mH @ y).squeeze(2)),)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        mask = rand(b, 9, 20)
        source = (
            randn(b, 9, 4, 1, dtype=torch.cfloat)
            * randn(b, 9, 1, 20, dtype=torch.cfloat)
            * mask.unsqueeze(2)
        )
        return dict(
            spectrum=torch.view_as_real(source + 0.7 * randn(b, 9, 4, 20, dtype=torch.cfloat)),
            mask=mask,
        )


class Music(Model, name="music_doa"):
    """MUSIC null spectrum of a 6-element array with two sources."""

    outputs = ("null_spectrum", "eigenvalues")

    def __init__(self) -> None:
        super().__init__()
        phase = math.pi * torch.arange(6.0)[:, None] * torch.linspace(-0.9, 0.9, 19)
        self.const(steering=torch.stack([phase.cos(), phase.sin()], -1))

    def forward(self, snapshots: Tensor) -> Tensors:
        x = torch.view_as_complex(snapshots)
        w, V = linalg.eigh(x @ x.mH)
        projection = torch.view_as_real(V[..., :4].mH @ torch.view_as_complex(self.steering))
        return projection.square().sum((1, 3)), w / 24

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        phase = (
            math.pi
            * torch.arange(6.0)[:, None]
            * (torch.tensor([-0.4, 0.3]) + 0.05 * randn(b, 1, 2))
        )
        x = torch.polar(torch.tensor([1.0, 0.6]).expand_as(phase), phase) @ randn(
            b, 2, 24, dtype=torch.cfloat
        )
        return dict(snapshots=torch.view_as_real(x + 0.5 * randn(b, 6, 24, dtype=torch.cfloat)))
