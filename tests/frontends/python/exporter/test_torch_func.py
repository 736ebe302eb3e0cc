"""Derivatives, vmap and control flow inside exported code, against PyTorch's own."""

import pytest
import torch
from comparison import check_batched, compare, flatten, positive_definite
from torch import autograd, linalg, nn
from torch._higher_order_ops.scan import scan
from torch.func import functional_call, grad, hessian, jacfwd, jacrev, jvp, vjp, vmap

from cofactor.torch.exporter import ExportError, export


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def compare_with_plain(function, plain, *shapes):
    """Compares vmap of the function with `plain` on the items in turn."""
    exported = export(
        vmap(function),
        tuple(randn(2, *shape) for shape in shapes),
        dynamic_shapes=[{0: "batch"}] * len(shapes),
    )

    def in_turn(*batches):
        results = [flatten(plain(*item)) for item in zip(*batches, strict=True)]
        return list(map(torch.stack, zip(*results, strict=True)))

    compare(exported, in_turn, [randn(7, *shape) for shape in shapes], 1e-8)


TABLE = torch.linspace(-1, 1, 9, dtype=torch.float64).reshape(3, 3)


def solution(x, a):
    return linalg.solve(positive_definite(a * x), x.sin())


def energy(x, a):
    matrix = positive_definite(a * x)
    return linalg.cholesky(matrix).diagonal().log().sum() + linalg.eigvalsh(matrix)[-1]


def with_aux(x, a):
    jacobians, aux = jacrev(lambda x, a: (solution(x, a), x.cos()), (0, 1), has_aux=True)(x, a)
    return *jacobians, aux


def of_a_dict(x, a):
    return jacfwd(lambda p: {"y": solution(p["x"], p["a"])})({"x": x, "a": a})


FOR_ONE_ITEM = {
    "jacfwd": jacfwd(solution),
    "jacrev": jacrev(solution, argnums=1),
    "hessian": hessian(lambda x, a: solution(x, a).square().sum()),
    "grad": grad(energy, argnums=(0, 1)),
    "jvp": lambda x, a: jvp(solution, (x, a), (x.cos(), a.mT)),
    "vjp": lambda x, a: vjp(solution, x, a)[1](x.exp()),
    "nested": jacfwd(jacfwd(lambda x, a: x * grad(energy)(x, a).detach() + solution(x, a))),
    "aux": with_aux,
    "dict": of_a_dict,
    "captured": lambda x, a: grad(lambda y: (y * x).sum() ** 2)(x) @ a,
    "inner_vmap": lambda x, a: vmap(torch.outer, in_dims=(None, 1), out_dims=2)(x, a),
}


@pytest.mark.parametrize("name", FOR_ONE_ITEM)
def test_a_transform_under_vmap_with_an_open_batch(name):
    compare_with_plain(FOR_ONE_ITEM[name], FOR_ONE_ITEM[name], (3,), (3, 3))


def test_an_item_is_not_taken_for_a_constant():
    def pick(x):
        i = (x.sum() > 0).long()
        return torch.cond(i > 0, torch.sin, torch.exp, (x,)) * TABLE.index_select(0, i[None])[0]

    compare_with_plain(
        pick, lambda x: x.sin() * TABLE[1] if x.sum() > 0 else x.exp() * TABLE[0], (3,)
    )


def test_a_transform_of_a_builtin():
    check_batched(vmap(jacrev(torch.sin)), lambda b: (randn(b, 3),))


def test_a_jacobian_with_an_open_size():
    check_batched(jacfwd(lambda x: x.cumsum(0).sin()), lambda n: (randn(n),))


def test_torch_autograd():
    def derivatives(x, a):
        x = x.requires_grad_()
        (force,) = autograd.grad(energy(x, a), x, create_graph=True)
        return force, *autograd.functional.jacobian(solution, (x, a), create_graph=True)

    compare(export(derivatives, (randn(3), randn(3, 3))), derivatives, (randn(3), randn(3, 3)))


def test_a_gradient_for_each_sample():
    network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).double()
    weights = {name: x.detach() for name, x in network.named_parameters()}
    loss = grad(lambda weights, x: functional_call(network, weights, x).square().sum())
    check_batched(lambda x: vmap(loss, (None, 0))(weights, x), lambda b: (randn(b, 3),))


def newton_step(x, target):
    def residual(x):
        return x + 0.3 * (TABLE @ x).tanh() - target

    return x - linalg.solve(jacfwd(residual)(x), residual(x))


def test_a_jacobian_inside_a_while_loop():
    def solve(target):
        def body(x, _):
            new = newton_step(x, target)
            return new, (new - x).norm().detach()

        start = (torch.zeros_like(target), target.new_ones(()))
        return torch.while_loop(lambda _, change: change > 1e-3, body, start)[0]

    def plain(target):
        x = torch.zeros_like(target)
        while ((new := newton_step(x, target)) - x).norm() > 1e-3:
            x = new
        return new

    compare_with_plain(solve, plain, (3,))


def test_a_jacobian_inside_a_scan_that_reads_a_constant():
    def track(targets):
        return scan(lambda x, target: (newton_step(x, target), x.clone()), TABLE[0], targets)[0]

    def plain(targets):
        x = TABLE[0]
        for target in targets:
            x = newton_step(x, target)
        return x

    compare_with_plain(track, plain, (4, 3))


def test_a_jacobian_inside_and_around_a_cond():
    def left(x):
        return jacrev(lambda y: y.sin() * y.sum().sqrt())(x) @ x

    def branching(x):
        return torch.cond(x.sum() > 0, left, torch.exp, (x,))

    compare_with_plain(
        jacfwd(branching), lambda x: jacfwd(left if x.sum() > 0 else torch.exp)(x), (3,)
    )


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_recurrent_layer_has_an_open_length(layer):
    network = layer(3, 4, num_layers=2, bidirectional=True).double()
    check_batched(network, lambda length: (randn(length, 2, 3),))


def stopped(x):
    with torch.no_grad():
        return x.sin()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (grad(torch.sin), "real scalar"),
        (lambda x: grad(torch.sum)(x.long()), "int64 has no derivative"),
        (jacfwd(stopped), "no_grad"),
        (vmap(lambda x: x[x > 0]), "differ between items"),
        (vmap(lambda x: x + torch.rand(()), randomness="same"), "randomness"),
    ],
)
def test_a_refusal(function, message):
    with pytest.raises(ExportError, match=message):
        export(function, randn(2, 3))
