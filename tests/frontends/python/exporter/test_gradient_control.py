"""Code that stops or replaces a gradient keeps PyTorch's values and gradients in a file."""

import pytest
import torch
from comparison import compare
from numpy.testing import assert_allclose
from torch.autograd import Function

import cofactor
from cofactor.torch.exporter import Exported, ExportError, export


def write_through_detach(x):
    y = x * 2
    y.detach().clamp_(max=1)
    return y * x


def write_through_data(x):
    y = x + 1
    y.data[0] = 5
    y.data /= 3
    return y * x


def detached_sees_a_later_write(x):
    y = x + 1
    twin = y.detach()
    y += x
    return twin * x


def write_under_no_grad(x):
    y = x * 2
    with torch.no_grad():
        y[1:].clamp_(max=0.5)
        scale = y.sum()
    return y * scale


def detach_in_place(x):
    y = x * 2
    y.detach_()
    return y * x


def under_inference_mode(x):
    with torch.inference_mode():
        y = x * 2
    return y.clone() * x


def enabled_again(x):
    with torch.no_grad():
        fixed = x.exp()
        with torch.enable_grad():
            varying = x.sin()
    return fixed * varying


class StraightThrough(Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, g: g)


class Scaled(Function):
    """In the style with `setup_context`, with two results and an argument that is no tensor."""

    @staticmethod
    def forward(x, y, factor=3.0):
        return x * y, (x + y).sum()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[1], output[0])
        ctx.factor = inputs[2]

    @staticmethod
    def backward(ctx, g, h):
        y, product = ctx.saved_tensors
        return ctx.factor * g * y + h, g * product, None


class Clipped(Function):
    """Its backward is not linear."""

    forward = staticmethod(lambda ctx, x: x.view_as(x))
    backward = staticmethod(lambda ctx, g: g.clamp(-0.1, 0.1))


rounded = StraightThrough.apply


def custom_under_no_grad(x):
    with torch.no_grad():
        y = rounded(x)
    return y * x


CASES = {
    **{
        function.__name__: function
        for function in (
            write_through_detach,
            write_through_data,
            detached_sees_a_later_write,
            write_under_no_grad,
            detach_in_place,
            under_inference_mode,
            enabled_again,
            custom_under_no_grad,
        )
    },
    "bound_earlier": lambda x: rounded(3 * x) * x,
    "twice": lambda x: rounded(x) * rounded(x * 4) + rounded(x),
    "two_results": lambda x: Scaled.apply(x, x.cos(), 2.0),
    "one_result_unused": lambda x: Scaled.apply(x, x.cos())[1],
    "not_linear": lambda x: Clipped.apply(x) * 7,
    "detached_under_vmap": lambda x: torch.vmap(lambda row: row.detach() * row)(x),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_also_after_saving(case):
    exported = export(CASES[case], torch.randn(3, 2).double(), dynamic_shapes=[{0: "n"}])
    compare(exported, CASES[case], [torch.randn(5, 2).double()])
    saved = type(exported.model_proto).FromString(cofactor.Model(exported.model_proto).to_bytes())
    compare(Exported(saved), CASES[case], [torch.randn(4, 2).double()])


def test_another_runtime_gets_the_values(onnxruntime):
    x = torch.tensor([0.3, 1.7])
    model = export(lambda x: rounded(x), x, output_names=["y"]).model_proto
    assert onnxruntime(model.SerializeToString(), {"x": x.numpy()})["y"].tolist() == [0, 2]


def test_a_backward_that_cannot_be_traced_refuses_only_the_gradient():
    class InNumPy(Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, g: g if g.sum() > 0 else -g)

    model = export(lambda x: InNumPy.apply(x), torch.ones(2)).model_proto
    assert cofactor.Session(model).run(None, {"x": [1, 2]})[0].tolist() == [2, 4]
    with pytest.raises(NotImplementedError, match="InNumPy"):
        cofactor.grad(model)


def with_a_hook(x):
    y = x * 2
    y.register_hook(torch.neg)
    return y


def test_a_hook_is_refused():
    with pytest.raises(ExportError, match=r"test_gradient_control.py:\d+.*hook"):
        export(with_a_hook, torch.ones(2))


def test_a_failed_export_leaves_pytorch_usable():
    def fails(x):
        with torch.no_grad():
            return torch.func.jacfwd(lambda y: y if y.sum() > 0 else -y)(x)

    with pytest.raises(ExportError):
        export(fails, torch.ones(2))
    x = torch.tensor([0.4, 2.0], requires_grad=True)
    (rounded(x) * torch.func.jacfwd(torch.sum)(x.detach())).sum().backward()
    assert x.grad.tolist() == [1, 1]


class Normalised(Function):
    """Its backward branches on the cotangent."""

    forward = staticmethod(lambda ctx, x: 2 * x)
    backward = staticmethod(
        lambda ctx, g: torch.cond(g.norm() > 1, lambda: g / g.norm(), lambda: g.clone())
    )


def test_a_branch_in_a_backward_is_decided_by_the_cotangent():
    model = export(Normalised.apply, torch.ones(2), input_names=["x"], output_names=["y"])
    session = cofactor.Session(cofactor.grad(model.model_proto))
    for g, expected in [([3, 4], [0.6, 0.8]), ([0.3, 0.4], [0.3, 0.4])]:
        assert_allclose(session.run(["x_grad"], {"x": [1, 1], "y_grad": g})[0], expected, 1e-6)


class Doubled(Function):
    """Its backward applies it again."""

    forward = staticmethod(lambda ctx, x: 2 * x)
    backward = staticmethod(lambda ctx, g: Doubled.apply(g))


def test_a_backward_that_applies_its_own_function_gives_two_orders():
    cubic = export(lambda x: Doubled.apply(x) ** 3, torch.ones(()), output_names=["y"])
    second = cofactor.hessian(cubic.model_proto)
    assert_allclose(cofactor.Session(second).run(["d2_y_d_x_d_x"], {"x": 2}), [96])
