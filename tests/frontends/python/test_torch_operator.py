"""cofactor.linalg and wrapped sessions under PyTorch's transforms and tracers."""

import copy
import io
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.func import grad, hessian, jacfwd, jacrev, vmap  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import cofactor  # noqa: E402
from cofactor.torch import export, wrap  # noqa: E402
from cofactor.torch._keys import key_of  # noqa: E402


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def matrices(*batch, dtype=torch.float64, device="cpu"):
    a = torch.randn(*batch, 3, 3, dtype=dtype, device=device)
    return a @ a.mH + torch.eye(3, device=device)


def with_torch(a):
    return torch.linalg.solve(a, a.sin()) * torch.linalg.det(a)[..., None, None]


def with_linalg(a):
    return cofactor.linalg.solve(a, a.sin()) * cofactor.linalg.det(a)[..., None, None]


def session_of(function, *arguments, device="cpu", **options):
    return cofactor.Session(export(function, arguments, **options).model_proto, device)


@pytest.fixture(params=["linalg", "wrap"])
def ours(request, device):
    if request.param == "linalg":
        return with_linalg
    return wrap(session_of(with_torch, matrices(2), device=device, dynamic_shapes=[{0: "n"}]))


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, a):
        return self.function(a)


def _dual(f, a):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(a, a.cos()))).tangent


def _with_backward(f, a):
    a = a.clone().requires_grad_()
    y = f(a)
    return y, torch.autograd.grad(y.sin().sum(), a)


def _exported(f, a):
    return torch.export.export(Calls(f), (a,), dynamic_shapes=[{0: torch.export.Dim("n")}]).module()


def _compiled(f, **options):
    return torch.compile(Calls(f), backend="aot_eager", fullgraph=True, **options)


def _through_file(f, a):
    return wrap(session_of(f, a, device=str(a.device), dynamic_shapes=[{0: "n"}]))


TRANSFORMS = {
    "vmap": lambda f, a: vmap(f, 1)(torch.stack([a, 2 * a, 3 * a], 1)),
    "vmap twice": lambda f, a: vmap(vmap(f))(torch.stack([a, 2 * a]).expand(3, 2, *a.shape)),
    "grad": lambda f, a: grad(lambda x: f(x).sum())(a),
    "grad of vmap": lambda f, a: grad(lambda x: vmap(f)(x).sum())(torch.stack([a, 2 * a])),
    "jacrev": lambda f, a: jacrev(f)(a),
    "jacfwd": lambda f, a: jacfwd(f)(a),
    "hessian": lambda f, a: hessian(lambda x: f(x).sum())(a),
    "dual": _dual,
    "vectorize": lambda f, a: torch.autograd.functional.hessian(
        lambda x: f(x).sum(), a, vectorize=True
    ),
    "compile": lambda f, a: _with_backward(_compiled(f), a),
    "compile of vmap": lambda f, a: _compiled(lambda x: vmap(f)(x))(torch.stack([a, 2 * a])),
    "export": lambda f, a: _with_backward(_exported(f, a), torch.cat([a, a, a])),
    "jacfwd of export": lambda f, a: jacfwd(_exported(f, a))(a),
    "dual of export": lambda f, a: _dual(_exported(f, a), a),
    "our export": lambda f, a: _with_backward(_through_file(f, a), torch.cat([a, a, a])),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(name, ours, device):
    a = matrices(2, device=device)
    assert_close(TRANSFORMS[name](ours, a), TRANSFORMS[name](with_torch, a))


def test_forward_mode_twice(ours, device):
    a = matrices(2, device=device)
    found = jacfwd(jacfwd(lambda x: ours(x).sum()))(a)
    assert_close(found, jacrev(jacrev(lambda x: with_torch(x).sum()))(a))


def test_functions_that_prepare_their_arguments_in_python():
    def function(a):
        ours = cofactor.linalg
        product = ours.multi_dot([a[0], a[1], a[0, 0]]) + ours.tensordot(
            a, a, axes=([0, -1], [0, 1])
        )
        return product * ours.matrix_rank(a)[0] + ours.norm(a, "nuc", (0, -1))

    a = matrices(2)
    assert_close(_compiled(function, dynamic=True)(a), function(a))


def test_open_batch_is_compiled_once(ours, device):
    graphs = []

    def backend(graph, examples):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, examples)

    fast = torch.compile(Calls(ours), backend=backend, dynamic=True, fullgraph=True)
    for batch in (4, 5, 9):
        a = matrices(batch, device=device)
        assert_close(fast(a), with_torch(a))
    assert len(graphs) == 1


@pytest.mark.parametrize("requires_grad", [False, True])
def test_opcheck(requires_grad):
    def several(a, b):
        return torch.linalg.solve(a, b), torch.linalg.svdvals(b), b.argmax(-1)

    a, b = matrices(4).requires_grad_(requires_grad), torch.randn(4, 3, 2, dtype=torch.float64)
    session = session_of(several, a, b, dynamic_shapes=[{0: "n"}, {0: "n"}])
    results = torch.library.opcheck(torch.ops.cofactor.run, ([a, b], key_of(session._program)))
    assert set(results.values()) == {"SUCCESS"}


def test_a_saved_graph_runs_in_another_process(tmp_path, python):
    a = matrices(2)
    torch.export.save(torch.export.export(Calls(with_linalg), (a,)), tmp_path / "graph.pt2")
    torch.save((a, with_torch(a)), tmp_path / "case.pt")
    script = """
import os, sys, cofactor.torch, torch
os.chdir(sys.argv[1])
a, expected = torch.load("case.pt")
torch.testing.assert_close(torch.export.load("graph.pt2").module()(a), expected)"""
    python("-c", script, str(tmp_path))


def test_autocast_keeps_linear_algebra_in_float32():
    a = matrices(2, dtype=torch.float32)
    layer = wrap(session_of(lambda x: torch.linalg.inv(x), a))
    with torch.autocast("cpu", torch.bfloat16):
        square = a @ a
        for function in (layer, cofactor.linalg.inv, cofactor.torch.linalg.inv):
            assert_close(function(square), torch.linalg.inv(square), rtol=1e-3, atol=1e-5)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(2))

    def forward(self, x):
        y = self.total * x
        self.total += 1
        return y


def test_state_is_updated_once_under_compile_and_refused_by_export():
    layer, x = wrap(session_of(Counter(), torch.ones(2))), torch.ones(2)
    fast = torch.compile(lambda x: layer(x) + layer(x), backend="aot_eager")
    assert [fast(x)[0].item(), fast(x)[0].item()] == [3, 7]
    assert grad(lambda x: layer(x).sum())(x).tolist() == [5, 5]
    with pytest.raises(NotImplementedError, match="state or random"):
        torch.export.export(layer, (x,))
    with pytest.raises(NotImplementedError, match=r"cofactor\.vmap"):
        vmap(layer)(torch.ones(3, 2))


@pytest.mark.parametrize("as_inputs", [False, True])
def test_trainable_layer(as_inputs, tmp_path, device):
    eager = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
    x = torch.randn(5, 3)
    session = session_of(eager, x, device=device, keep_initializers_as_inputs=as_inputs)
    layer, x, before = wrap(session, trainable=True), x.to(device), eager(x).detach()
    for module in (eager.to(device), layer):
        optimiser = torch.optim.SGD(module.parameters(), 0.05)
        for _ in range(3):
            optimiser.zero_grad()
            module(x).square().sum().backward()
            optimiser.step()
    assert_close(layer.state_dict(), eager.state_dict())
    layer.save(tmp_path / "trained.onnx")
    stored = io.BytesIO(pickle.dumps(layer))
    reloaded = wrap(cofactor.Session(tmp_path / "trained.onnx", device))
    for version in (reloaded, copy.deepcopy(layer), pickle.load(stored), _compiled(layer)):
        assert_close(version(x), eager(x))
    assert_close(wrap(session)(x).cpu(), before)
    assert [name for name, _ in wrap(session, ["2.bias"]).named_parameters()] == ["2.bias"]
    with pytest.raises(ValueError, match="nothing"):
        wrap(session, "nothing")


def _cases():
    a, b = matrices(2, dtype=torch.complex128), torch.randn(2, 3, 3, dtype=torch.complex128)
    factors = torch.linalg.lu_factor(b)
    singular = torch.stack([torch.eye(3), torch.ones(3, 3)])
    for name in ("inv", "inv_ex", "det", "slogdet", "matrix_exp"):
        yield name, (b,), {}
    for name in ("lu_factor", "lu_factor_ex", "qr", "svdvals"):
        yield name, (b,), {}
    for name in ("cholesky", "cholesky_ex"):
        yield name, (a,), {"upper": True}
    yield "eigvalsh", (a.triu(), "U"), {}
    yield "qr", (b, "r"), {}
    yield "solve", (b, a[:, 0]), {}
    yield "solve", (b, a[0, 0]), {}
    yield "solve_ex", (b, a), {"left": False}
    for left in (False, True):
        yield "solve_triangular", (b, a), {"upper": True, "left": left, "unitriangular": left}
        for adjoint in (False, True):
            yield "lu_solve", (*factors, a), {"left": left, "adjoint": adjoint}
    yield "lu_factor_ex", (singular,), {}
    yield "norm", (b,), {"dim": -1}


@pytest.mark.parametrize(("name", "arguments", "options"), list(_cases()))
def test_torch_linalg(name, arguments, options):
    function = getattr(cofactor.torch.linalg, name)
    expected = getattr(torch.linalg, name)(*arguments, **options)
    found = function(*arguments, **options)
    assert type(found) is type(expected)
    assert_close(found, expected)
    fast = torch.compile(lambda *x: function(*x, **options), backend="eager", fullgraph=True)
    assert_close(fast(*arguments), expected)


def test_torch_linalg_failures():
    ours, singular = cofactor.torch.linalg, torch.stack([torch.eye(2), torch.ones(2, 2)])
    for name in ("inv", "cholesky", "lu_factor"):
        with pytest.raises(torch.linalg.LinAlgError):
            getattr(ours, name)(singular)
        assert_close(*(getattr(m, f"{name}_ex")(singular).info for m in (ours, torch.linalg)))
    with pytest.raises(RuntimeError, match="int64"):
        ours.inv(torch.eye(2).long())
    with pytest.raises(RuntimeError, match=r"float32, torch\.float64"):
        ours.solve(singular[0], singular[0].double())
    out = torch.empty(0)
    assert ours.inv(2 * singular[0], out=out) is out
    assert_close(out, torch.eye(2) / 2)


def test_torch_linalg_decompositions_give_the_matrix_back():
    ours, a = cofactor.torch.linalg, matrices(2)
    svd, eigh, eig = ours.svd(a), ours.eigh(a), ours.eig(a)
    assert_close(svd.U * svd.S[:, None] @ svd.Vh, a)
    for found in (eigh, eig):
        v = found.eigenvectors
        assert_close(v * found.eigenvalues[:, None], a.to(v.dtype) @ v)
