"""torch.compile(backend="cofactor") against eager PyTorch."""

import copy
import logging
import re

import pytest

torch = pytest.importorskip("torch")

from torch.testing import assert_close  # noqa: E402

from cofactor import linalg  # noqa: E402


@pytest.fixture(autouse=True)
def _fresh(caplog):
    torch.compiler.reset()
    torch.manual_seed(0)
    caplog.set_level(logging.INFO, "cofactor")


def compiled(function, **options):
    return torch.compile(function, backend="cofactor", **options)


def shares(caplog):
    """For each graph: the nodes that Cofactor runs, all nodes, and the pieces."""
    found = re.findall(r"Cofactor runs (\d+) of (\d+) nodes, in (\d+)", caplog.text)
    return [tuple(map(int, numbers)) for numbers in found]


def assert_whole(caplog):
    ((ours, total, pieces),) = shares(caplog)
    assert (ours, pieces) == (total, 1)


def assert_agrees(function, *arguments, fast=None):
    """In outputs, their strides and gradients, and in what becomes of the arguments."""
    results = []
    for version in (function, fast or compiled(function)):
        leaves = [x.detach().clone().requires_grad_(x.requires_grad) for x in arguments]
        given = [x.clone() for x in leaves]
        torch.manual_seed(1)
        outputs = version(*given)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        if losses := [y.sin().sum() for y in outputs if y.requires_grad]:
            sum(losses).backward()
        facts = [(y.requires_grad, *y.stride()) for y in outputs]
        results.append((outputs, facts, given, [x.grad for x in leaves]))
    assert_close(*results)


def matrices(*batch, device="cpu"):
    a = torch.randn(*batch, 3, 3, dtype=torch.float64, device=device)
    return (a @ a.mT + torch.eye(3, device=device)).requires_grad_()


class Filter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.motion = torch.nn.Linear(3, 3, dtype=torch.float64)
        self.log_noise = torch.nn.Parameter(torch.zeros((), dtype=torch.float64))

    def forward(self, p, z):
        noise = self.log_noise.exp() * torch.eye(3, device=p.device)
        x = torch.zeros(z.shape[0], 3, dtype=z.dtype, device=z.device)
        for _ in range(2):
            gain = torch.linalg.solve(p + noise, p).mT
            x = self.motion(x + (gain @ (z - x)[..., None]).reshape(z.shape[0], -1))
            p = p - gain @ p
        return x, torch.linalg.slogdet(p)[1]


def test_training_at_new_batch_sizes_compiles_once(caplog, device):
    eager = Filter().to(device)
    ours = copy.deepcopy(eager)
    versions = [(eager, eager), (ours, compiled(ours, dynamic=True, fullgraph=True))]
    optimisers = [torch.optim.Adam(module.parameters(), 0.1) for module, _ in versions]
    for batch in (5, 7, 64, 2):
        p, z = matrices(batch, device=device), torch.randn(batch, 3, device=device).double()
        losses = []
        for (_, forward), optimiser in zip(versions, optimisers, strict=True):
            optimiser.zero_grad()
            x, volume = forward(p, z)
            losses.append(x.square().sum() + volume.sum())
            losses[-1].backward()
            optimiser.step()
        assert_close(*losses)
    assert_close(ours.state_dict(), eager.state_dict())
    assert_whole(caplog)


def _in_place_inside(a):
    b = a * 2
    b[:, 0] += a[:, 1]
    return torch.linalg.inv(b)


def _under_torch_func(a):
    return torch.vmap(torch.func.jacrev(lambda m: (m @ m).sum(0)))(a) + 1


def _fills_a_buffer(a):
    buffer = torch.zeros(4, 3, 4, dtype=a.dtype)
    buffer[..., 1:] = a
    buffer[0] = 7
    return buffer, buffer.sum()


WHOLE = {
    "a buffer that is filled": _fills_a_buffer,
    "columns first": lambda a: torch.linalg.inv(a),
    "outputs without a gradient": lambda a: (a.sum(), a.detach() * 2, a.argmax(-1)),
    "in place inside": _in_place_inside,
    "cofactor.linalg": lambda a: linalg.inv(a @ a).sum(-1),
    "a branch": lambda a: torch.cond(a.sum() > 0, torch.sin, torch.cos, (a,)),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_graph_that_is_one_model(name, caplog):
    assert_agrees(WHOLE[name], matrices(4))
    assert_whole(caplog)


def test_torch_func(caplog):
    assert_agrees(_under_torch_func, matrices(4).detach())
    assert_whole(caplog)
    assert_agrees(_under_torch_func, matrices(4))
    assert "gradient of torch.func" in caplog.text


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, g):
        return -g


def _changes_its_argument(a):
    before = torch.linalg.det(a + 1)
    a[0].mul_(2)
    return before * torch.linalg.det(a)


def _changes_a_view_across_pieces(a):
    b = a * 2
    row = b[0]
    noise = torch.rand_like(row)
    row.add_(noise)
    return b * 3


def _without_gradient_in_part(a):
    b = a.exp()
    with torch.no_grad():
        c = b * 2
    return b * c


def _under_autocast(a):
    with torch.autocast("cpu", torch.bfloat16):
        return a.float() @ a.float()


def _reshapes_in_place(a):
    b = a * 2
    b.transpose_(0, 1)
    noise = torch.rand_like(b)
    b.unsqueeze_(0)
    return b + noise


IN_PART = {
    "shape": (_reshapes_in_place, "transpose_.*in place", 1),
    "no operator": (lambda a: torch.special.airy_ai(a.detach() * 2) + a.exp(), "airy_ai", 2),
    "random": (lambda a: torch.nn.functional.dropout(a * 2) @ a, "dropout.*generator", 2),
    "own backward": (lambda a: Reversed.apply(a * 2).exp(), "backward pass", 2),
    "argument": (_changes_its_argument, "mul_.*in place", 2),
    "view": (_changes_a_view_across_pieces, "add_.*in place", 2),
    "no_grad": (_without_gradient_in_part, "", 3),
    "autocast": (_under_autocast, "autocast", None),
}


@pytest.mark.parametrize("name", IN_PART)
def test_what_stays_with_pytorch(name, caplog):
    function, logged, pieces = IN_PART[name]
    assert_agrees(function, matrices(4))
    assert re.search(logged, caplog.text)
    assert [count for *_, count in shares(caplog)] == ([pieces] if pieces else [])


def test_what_only_decides_has_no_gradient():
    assert_agrees(lambda a, b: torch.where(b > 1, a, -a), matrices(4), matrices(4))


def test_outputs_share_memory_as_in_pytorch():
    def function(a):
        b = a * 2
        return a[0].T, b, b[1]

    a = torch.ones(2, 3, 3)
    view, b, row = compiled(function)(a)
    view += 1
    row += 5
    assert_close(a[:, 0, 0], torch.tensor([2.0, 1]))
    assert_close(b[:, 0, 0], torch.tensor([2.0, 7]))


def test_running_statistics_are_updated():
    eager = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.Tanh())
    ours = copy.deepcopy(eager)
    fast = compiled(ours)
    for x in torch.randn(2, 8, 3):
        assert_close(fast(x), eager(x))
    assert_close(ours.state_dict(), eager.state_dict())


def test_numbers_that_change(caplog):
    fast = compiled(lambda x, n, scale: x[:, :n].sum(1) * scale + n, dynamic=True)
    x = torch.randn(4, 20)
    for n in range(2, 14):
        assert_close(fast(x, n, 0.5), x[:, :n].sum(1) * 0.5 + n)
    assert "values for its numbers" in caplog.text


def test_a_layer_with_floats_and_open_sizes(caplog):
    layer = torch.nn.Sequential(
        torch.nn.Linear(3, 3), torch.nn.LayerNorm(3), torch.nn.Dropout()
    ).eval()
    fast = compiled(layer, dynamic=True)
    for batch in (4, 5):
        assert_agrees(layer, torch.randn(batch, 3), fast=fast)
    assert ([count for *_, count in shares(caplog)], "PyTorch runs" in caplog.text) == ([1], False)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_path_of_a_transformer(norm_first, caplog):
    options = {"activation": "gelu" if norm_first else "relu", "norm_first": norm_first}
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options).eval()
    for weight in layer.requires_grad_(False).parameters():
        weight.normal_(std=0.5)
    assert_agrees(layer, torch.randn(3, 5, 8))
    assert shares(caplog) == [(1, 1, 1)]


def test_a_singular_matrix_raises_and_the_next_call_is_ours(caplog):
    fast = compiled(lambda a: torch.linalg.inv(a * 2))
    fast(torch.eye(2))
    with pytest.raises(torch.linalg.LinAlgError):
        fast(torch.zeros(2, 2))
    assert_close(fast(torch.eye(2)), torch.eye(2) / 2)
    assert "goes back" not in caplog.text
