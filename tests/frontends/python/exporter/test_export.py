"""The arguments of `export`, its errors, and what a file does with bad matrices."""

import io
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from comparison import check_batched, compare, run
from numpy.testing import assert_allclose, assert_array_equal
from torch import linalg, nn
from torch.export import Dim

import cofactor
from cofactor.torch.exporter import ExportError, export

SINGULAR = torch.tensor([[[2.0, 0], [0, 1]], [[1, 2], [2, 4]]])


class Whitening(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(20, 20), nn.BatchNorm1d(20)
        self.register_buffer("shift", torch.randn(20))

    def forward(self, x, scale=1.0):
        return {"y": linalg.solve(self.linear.weight, self.norm(x + self.shift).T).T * scale}


class Indefinite(nn.Module):
    def forward(self, a):
        return linalg.ldl_factor(a).LD


def shapes(exported):
    model = cofactor.Model(exported.model_proto)
    return {info.name: info.shape for info in model.inputs}


@pytest.mark.parametrize(
    "options",
    [
        {"dynamic_shapes": ({0: "batch"}, None)},
        {"dynamic_shapes": {"x": [Dim("batch", max=64), Dim.STATIC]}},
        {"dynamic_axes": {"x": {-2: "batch"}, "y": [0]}, "output_names": ["y"], "dynamo": False},
    ],
)
def test_a_batch_of_one_can_be_traced_as_open(options):
    module = Whitening().double().eval()
    exported = export(module, (torch.randn(1, 20).double(),), kwargs={"scale": 0.1}, **options)
    assert shapes(exported) == {"x": ["batch", 20]}
    for batch in (0, 1, 6):
        compare(exported, lambda x: module(x, 0.1), [torch.randn(batch, 20).double()])


def test_nested_repeated_and_strided_arguments():
    def function(pair, named):
        return pair[0] @ pair[1] - named["c"]

    a = torch.randn(3, 3, dtype=torch.complex128)
    specs = [[{0: Dim.DYNAMIC}, None], {"c": {0: Dim.AUTO}}]
    exported = export(function, ([a, a], {"c": a.mH}), dynamic_shapes=specs)
    first, second, third = (torch.randn(n, 3, dtype=a.dtype) for n in (5, 3, 5))
    compare(exported, function, [[first, second], {"c": third}])


def test_builtins_and_exported_programs():
    a = torch.randn(3, 3, dtype=torch.float64)
    compare(export(linalg.inv, a), linalg.inv, [a])
    module, x = Whitening().double().eval(), torch.randn(4, 20, dtype=torch.float64)
    compare(export(torch.export.export(module, (x,))), module, [x])


def test_parameters_are_weights_and_buffers_are_not(tmp_path):
    module, x = Whitening().eval(), torch.randn(4, 20)
    export(module, x, tmp_path / "m.onnx", external_data=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]
    weights = {weight.name for weight in onnx.load(tmp_path / "m.onnx").graph.initializer}
    assert weights == {"linear.weight", "norm.weight", "norm.bias"}
    gradient = cofactor.grad(tmp_path / "m.onnx", wrt="linear.weight", of=None)
    name = cofactor.Model(tmp_path / "m.onnx").outputs[0].name
    module(x)["y"].sum().backward()
    actual = run(gradient, {"x": x, f"{name}_grad": torch.ones(4, 20)})["linear.weight_grad"]
    assert_allclose(actual, module.linear.weight.grad, atol=1e-4 * np.abs(actual).max())
    assert "linear.weight" in shapes(export(module, x, export_params=False))


def test_a_file_without_linear_algebra_is_standard_onnx(onnxruntime, tmp_path):
    def function(x):
        return (x - x.amax().detach()).softmax(-1)[:, 1:].cumsum(0)

    x, stream = torch.randn(3, 4), io.BytesIO()
    export(function, x, stream, output_names=["y"])
    onnx.checker.check_model(stream.getvalue(), full_check=True)
    assert_allclose(onnxruntime(stream.getvalue(), {"x": x.numpy()})["y"], function(x), rtol=1e-5)
    assert Path(__file__).name.encode() not in stream.getvalue()


def test_branches_and_loops():
    def halve_or_invert(a):
        chosen = torch.cond(
            a[0, 0, 0] > 0, lambda a: a / 2, lambda a: a.inverse().contiguous(), (a,)
        )
        _, power = torch.while_loop(
            lambda i, _: i < 3, lambda i, x: (i + 1, x @ a), (torch.tensor(0), chosen)
        )
        return power

    exported = export(halve_or_invert, torch.randn(3, 2, 2), dynamic_shapes=[{0: "batch"}])
    for sign in (1, -1):
        a = sign * (3 * torch.eye(2) + torch.rand(5, 2, 2))
        compare(
            exported, lambda a: (a / 2 if a[0, 0, 0] > 0 else a.inverse()) @ a @ a @ a, [a], 1e-5
        )


@pytest.mark.parametrize(
    "function",
    [
        linalg.inv,
        linalg.cholesky,
        linalg.lu_factor,
        lambda a: linalg.solve(a, a),
        lambda a: linalg.inv_ex(a, check_errors=True),
        lambda a: linalg.matrix_power(a, -1),
        lambda a: linalg.tensorinv(a[1], 1),
        lambda a: torch.cholesky_inverse(a - 4),
    ],
)
def test_a_run_fails_where_pytorch_raises(function):
    with pytest.raises(RuntimeError, match=r"singular|not positive|is zero"):
        function(SINGULAR)
    session = cofactor.Session(export(function, SINGULAR, input_names=["a"]).model_proto)
    with pytest.raises(cofactor.LinAlgError, match="matrix"):
        session.run(None, {"a": SINGULAR.numpy()})


def test_a_run_goes_on_where_pytorch_does():
    def function(a):
        results = [linalg.inv_ex(a), linalg.solve_ex(a, a), linalg.cholesky_ex(a)]
        factors, pivots, info = linalg.lu_factor_ex(a)
        solved = [
            linalg.lu_solve(factors, pivots, a),
            linalg.solve_triangular(factors, a, upper=True),
            torch.cholesky_solve(a, a - 4),
        ]
        good = [x[0] for x in solved + [result[0] for result in results]]
        return good, [result.info for result in results], info, linalg.lu(a), linalg.cond(a, 1)

    exported = export(function, SINGULAR)
    compare(exported, lambda a: function(a.detach()), [SINGULAR.clone()], 1e-6)


def test_default_tolerances_are_pytorchs():
    def function(a, b):
        return (
            linalg.pinv(a),
            torch.pinverse(a),
            linalg.pinv(a, atol=1e-12),
            linalg.matrix_rank(a),
            linalg.lstsq(a, b, driver="gelsd").solution,
            linalg.lstsq(a, b, driver="gels").solution,
        )

    arguments = (torch.diag(torch.tensor([1, 1e-9])), torch.ones(2))
    actual = run(export(function, arguments).model_proto, dict(zip("ab", arguments, strict=True)))
    for result, expected in zip(actual.values(), function(*arguments), strict=True):
        assert_allclose(result, expected, rtol=1e-6)


def test_logdet_does_not_overflow():
    check_batched(torch.logdet, lambda b: (100 * torch.eye(64) + torch.rand(b, 64, 64),), 1e-5)
    negative = -torch.eye(3)
    assert_array_equal(
        *run(export(lambda a: a.logdet(), negative).model_proto, {"a": negative}).values(), np.nan
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (Indefinite(), r"ldl_factor.* at test_export.py:\d+: no operator"),
        (lambda a: torch.geqrf(a).tau, "geqrf"),
        (torch.poisson, "poisson"),
        (lambda a: (a * 1j).atan(), "atan.*no complex"),
        (lambda a: a if a.sum() > 0 else -a, "cannot trace.*data-dependent"),
        (lambda a: linalg.lstsq(a, a[:, :1]), r"lstsq cannot take .*\[2, 2, 2\] and .*\[2, 1, 2\]"),
    ],
)
def test_a_refusal_names_the_function_and_keeps_the_old_file(function, message, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(ExportError, match=message):
        export(function, SINGULAR, path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dynamic_shapes": [{3: "n"}]}, ValueError, r"\[2, 2, 2\], and so no axis 3"),
        ({"dynamic_shapes": {"b": {0: "n"}}}, ValueError, 'names "b"'),
        ({"dynamic_shapes": [None, None]}, ValueError, "does not match"),
        ({"dynamic_axes": {"b": [0]}}, ValueError, r"names \['b'\]"),
        ({"dynamic_axes": {"a": [1]}}, ExportError, "specialized it to be a constant"),
        ({"input_names": ["x"], "output_names": ["x"]}, ValueError, '"x" is given to two'),
        ({"output_names": ["y", "z"]}, ValueError, "2 names, but there are 1"),
        ({"custom_translation_table": {1: 2}}, TypeError, "custom_translation_table"),
        ({"f": "missing/model.onnx"}, FileNotFoundError, "no folder .*missing"),
    ],
)
def test_wrong_arguments(options, error, message):
    with pytest.raises(error, match=message):
        export(lambda a: a.inverse(), SINGULAR, **options)
