"""The other functions on tensors."""

import torch
import torch.nn.functional as F  # noqa: N812


def assigned(x, y, mask, rows):
    z = x.clone()
    z[:, 1:3] = y[:, :2] * 2
    z[..., -1] += y[..., 0]
    z[:, ::2, 0] = 1
    z[:, rows] = y[:, :1]
    z[mask] = 0.5
    z.diagonal(dim1=1, dim2=2).mul_(3)
    z.mT[:, 1] *= y[..., 1]
    return z


def without_gradient(x):
    with torch.no_grad():
        scale = x.abs().amax()
    return x / scale + x.detach() * x


# For real and complex tensors.
ANY_TYPE = {
    "arithmetic": lambda x, y: (x * y - 2 / x, torch.add(x, y, alpha=0.1), 1 - x, x**2, x**-3),
    "promotion": lambda x, count, mask: (x * count + mask, x * 1j, x + x.real.float(), count / 2),
    "exponentials": lambda x: (x.exp(), x.expm1(), x.sin(), x.cos(), x.tan(), x.tanh(), x.sinh()),
    "logarithms": lambda x: [f(x * x) for f in (torch.log, torch.log1p, torch.sqrt, torch.rsqrt)],
    "parts": lambda x: (x.real, x.abs(), x.angle(), x.sgn(), x.conj(), x.mH, x.conj_physical()),
    "comparisons": lambda x, y: (x == y, x != 0, x.isnan(), x.isinf(), x.isfinite(), x.bool()),
    "where": lambda x, y, mask: (torch.where(mask, x, y), x.masked_fill(mask, 2)),
    "sums": lambda x: (x.sum(), x.mean((0, 2), True), x.prod(1), x.cumsum(1), x.cumprod(-1)),
    "variance": lambda x: (x.var(1), x.std((1, 2), correction=0), torch.var_mean(x, -1)),
    "reshapes": lambda x: (x.flatten(1), x.reshape(-1, x.shape[2]), x[:, None].squeeze((1, 2))),
    "slices": lambda x: (x[:, 1:-1:2, -2], x.flip(0, 2), x.roll(1, 1), x.movedim(0, 2)),
    "joins": lambda x, y: (
        torch.cat([x, y.real], 1),
        torch.stack([x, y], -1),
        x.repeat(2, 1, 1, 2),
    ),
    "splits": lambda triples: (triples.unbind(-1), triples.split([1, 2], -1), triples.chunk(2, 2)),
    "pads": lambda x: [F.pad(x, (1, 2), mode) for mode in ("constant", "reflect", "replicate")],
    "triangles": lambda x, v, w: (x.tril(-1), x.triu(1), torch.diag_embed(v, 1), w.diag()),
    "creation": lambda x: (torch.eye(x.shape[1], dtype=x.dtype), x.new_ones(x.shape[0], 2), x * 0),
    "indexing": lambda x, rows: (x[:, rows], x[:, rows, rows], x[None][[0], :, rows[:, None]]),
    "masks": lambda x, mask: (x[mask], x[mask[..., 0]], x.masked_select(mask[0])),
    "gather": lambda x, index, rows: (x.gather(2, index[:, 1:]), x.index_select(1, rows)),
    "scatter": lambda x, y, index: (
        x.scatter(2, index[..., :2], y.detach()),
        x.scatter_add(2, index // 2, y),
    ),
    "index_add": lambda x, rows: x.index_add(1, rows // 2, x[:, rows] ** 2),
    "assignment": assigned,
    "unfold": lambda x: x.unfold(1, 3, 2),
    "fft": lambda x: (torch.fft.fft(x), torch.fft.ifft2(x, norm="ortho"), torch.fft.irfft(x, 7, 1)),
    "no_gradient": without_gradient,
}

COMPLEX = {
    "imaginary": lambda x: (x.imag, x.conj().imag, x.mH.real, torch.view_as_real(x)),
    "from_parts": lambda x: (torch.complex(x.imag, x.real), torch.polar(x.real.abs(), x.imag)),
    "from_pairs": lambda x: torch.view_as_complex(torch.stack([x.imag, x.real], -1)),
    "power": lambda x, y: (x**y, 2**x, x**0.5, x.sigmoid()),
}

REAL = {
    "rounding": lambda x: (x.floor(), x.ceil(), x.trunc(), x.round(decimals=1), x.frac(), x.long()),
    "division": lambda x, y: (x % y, x.fmod(y), x.detach() // 0.3, x.div(y, rounding_mode="trunc")),
    "integers": lambda count: (count // 3, count % -3, count.div(2, rounding_mode="trunc"), ~count),
    "logic": lambda x, mask: ((x > 0) & mask, mask ^ (x <= 1), mask.any(1), mask.all(), mask.sum()),
    "bounds": lambda x, y: (x.clamp(-0.5, 1), x.clamp(max=y), x.maximum(y), x.fmin(y), x.relu()),
    "angles": lambda x, y, unit: (x.atan2(y), x.hypot(y), unit.acos(), unit.atanh(), x.copysign(y)),
    "powers": lambda positive, x: (positive**x, positive.log2(), x.exp2(), x.xlogy(positive)),
    "gamma": lambda x: ((5 * x).lgamma(), (5 * x).digamma(), torch.mvlgamma(x.abs() + 2, 3)),
    "error_function": lambda x, unit: (x.erf(), (3 * x).erfc().log(), unit.erfinv()),
    "extremes": lambda x: (x.max(1), x.min(-1, True), x.amax((0, 1)), x.argmax(), x.min()),
    "sorting": lambda x: (x.sort(1), x.topk(2, largest=False), x.median(1), x.kthvalue(2)),
    "search": lambda x, w: (torch.searchsorted(w.sort()[0], x), torch.bucketize(x, w.sort()[0])),
    "softmax": lambda x: (x.softmax(1), x.log_softmax(-1), x.logsumexp((1, 2))),
    "scatter_reduce": lambda x, y, index: [
        x.scatter_reduce(2, index // 2, y, how, include_self=how == "sum")
        for how in ("sum", "prod", "mean", "amax")
    ],
    "distances": lambda x, c: (torch.cdist(x, c), torch.cdist(x, c, p=1), F.normalize(x, dim=-1)),
    "ranges": lambda x: (
        torch.arange(1, x.shape[1] * 2 // 3),
        torch.linspace(0.1, 1, x.shape[1], dtype=x.dtype),
        x / x.shape[2] ** 0.5,
    ),
    "nonzero": lambda mask: mask.nonzero(),
    "rfft": lambda x: (torch.fft.rfft(x), torch.fft.irfft2(torch.fft.rfft2(x) ** 2, x.shape[1:])),
    "activations": lambda x: [
        f(x) for f in (F.gelu, F.elu, F.selu, F.softplus, F.silu, F.leaky_relu, F.logsigmoid)
    ],
    "attention": lambda x, y: (
        F.scaled_dot_product_attention(x, y, y, is_causal=True),
        F.scaled_dot_product_attention(x, y, y, x @ y.mT > 1, scale=0.3),
    ),
}

# With a fixed height and width.
IMAGES = {
    "convolution": lambda image: (
        F.conv2d(image, image[:2, :, :3, :2], padding=1, stride=(2, 1)),
        F.conv_transpose2d(image, image[:2, :, :3, :2], stride=2, output_padding=1),
    ),
    "pools": lambda image: (
        F.max_pool2d(image, 2, ceil_mode=True),
        F.avg_pool2d(image, 3, 2, 1),
        F.adaptive_avg_pool2d(image, (3, 3)),
    ),
    "normalisation": lambda image: (F.layer_norm(image, [4], eps=2**-10), F.group_norm(image, 2)),
    "resize": lambda image: [F.interpolate(image, (9, 6), mode=m) for m in ("nearest", "bilinear")],
    "grid_sample": lambda image: F.grid_sample(image, image.movedim(1, 3), align_corners=True),
    "windows": lambda image: (
        torch.hamming_window(5, False, dtype=image.dtype) * image.sum(),
        torch.hann_window(1, dtype=image.dtype) * image.sum(),
    ),
    "stft": lambda image: torch.stft(
        image.flatten(1), 8, window=torch.hann_window(8, dtype=image.dtype), return_complex=True
    ),
}
