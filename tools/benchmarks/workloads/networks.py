"""Ordinary networks, with no linear algebra."""

from torch import Tensor, nn, randn

from .model import (
    Model,
    Tensors,
)


class Mlp(Model, name="mlp"):
    outputs = ("logits",)

    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 10)
        )

    def forward(self, x: Tensor) -> Tensors:
        return (self.net(x),)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(x=randn(b, 64))


class TransformerBlock(Model, name="transformer_block"):
    outputs = ("y",)

    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(
            32, 4, 64, dropout=0.0, activation="gelu", batch_first=True, norm_first=True
        )

    def forward(self, x: Tensor) -> Tensors:
        return (self.layer(x),)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(x=randn(b, 12, 32))


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.branch = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            nn.ReLU(),
            _convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = _convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu()


class ResNet18(Model, name="resnet18"):
    """The network of He, Zhang, Ren and Sun (2015), with random weights."""

    outputs = ("logits",)

    def __init__(self) -> None:
        super().__init__()
        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.net = nn.Sequential(
            _convolution(3, 64, 7, 2),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            *map(_Residual, widths, widths[1:]),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(512, 1000),
        )

    def forward(self, x: Tensor) -> Tensors:
        return (self.net(x),)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(x=randn(b, 3, 224, 224))
