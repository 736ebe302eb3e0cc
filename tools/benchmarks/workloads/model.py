"""Models on batches of small matrices, each with inputs for any batch size.

No output depends on the sign or phase of a singular, eigen or QR vector, so that all contenders
give the same numbers.
"""

import zlib
from typing import Any, ClassVar

import torch
from torch import Tensor, linalg, nn, randn

Tensors = tuple[Tensor, ...]
MODELS: dict[str, type["Model"]] = {}


class Model(nn.Module):
    outputs: ClassVar[tuple[str, ...]] = ()
    unbatched: ClassVar[tuple[str, ...]] = ()  # inputs without a leading batch dimension
    dtype = torch.float32

    def __init_subclass__(cls, name: str) -> None:
        MODELS[name] = cls

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        """For a batch of b, in the order of the parameters of `forward`."""
        raise NotImplementedError

    def for_export(self) -> Any:
        """The same function, with a scan for a loop that the exported model should keep."""
        return self

    def const(self, **tensors: Tensor) -> None:
        for key, value in tensors.items():
            self.register_buffer(key, value)


def build(name: str) -> Model:
    with torch.random.fork_rng():
        torch.manual_seed(zlib.crc32(name.encode()))
        model = MODELS[name]()
    model.to(model.dtype).eval().requires_grad_(False)
    return model


def make_inputs(name: str, batch: int, *sizes: int) -> dict[str, Tensor]:
    """The same in every process. Some models take more sizes than the batch."""
    cls = MODELS[name]
    with torch.random.fork_rng():
        torch.manual_seed(zlib.crc32(name.encode()) + 1)
        values = cls.inputs(batch, *sizes)
    return {
        k: (v.to(cls.dtype) if v.is_floating_point() else v).contiguous() for k, v in values.items()
    }


def eye(n: int, like: Tensor) -> Tensor:
    return torch.eye(n, dtype=like.dtype, device=like.device)


def mv(a: Tensor, x: Tensor) -> Tensor:
    return (a @ x.unsqueeze(-1)).squeeze(-1)


def diag(a: Tensor) -> Tensor:
    return a.diagonal(dim1=-2, dim2=-1)


def sym(a: Tensor) -> Tensor:
    return 0.5 * (a + a.mT)


def hat(w: Tensor) -> Tensor:
    x, y, z = w.unbind(-1)
    o = torch.zeros_like(x)
    return torch.stack([o, -z, y, z, o, -x, -y, x, o], -1).unflatten(-1, (3, 3))


def as_complex(x: Tensor) -> Tensor:
    return torch.complex(x, torch.zeros_like(x))


def sqdist(a: Tensor, b: Tensor) -> Tensor:
    return (a.unsqueeze(-2) - b.unsqueeze(-3)).square().sum(-1)


def pixel_grid(h: int, w: int, extent: float = 1.0) -> Tensor:
    y, x = torch.meshgrid(
        torch.linspace(-extent, extent, h), torch.linspace(-extent, extent, w), indexing="ij"
    )
    return torch.stack([x, y], -1).reshape(-1, 2)


def random_spd(*shape: int) -> Tensor:
    a = randn(*shape, shape[-1])
    return sym(a @ a.mT) / shape[-1] + torch.eye(shape[-1])


def random_rotation(*shape: int, scale: float = 1.0) -> Tensor:
    return linalg.matrix_exp(hat(scale * randn(*shape, 3)))


def random_pose(*shape: int, scale: float = 0.3) -> Tensor:
    t = torch.eye(4).repeat(*shape, 1, 1)
    t[..., :3, :3] = random_rotation(*shape, scale=scale)
    t[..., :3, 3] = scale * randn(*shape, 3)
    return t


def random_frame(b: int, n: int, k: int) -> Tensor:
    """Orthonormal columns, so that a spectrum can be chosen with gaps at any batch size."""
    return linalg.qr(randn(b, n, k)).Q
