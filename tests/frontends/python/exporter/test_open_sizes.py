"""At any size a file gives the function's result, or says what tracing assumed."""

import pytest
import torch
from numpy.testing import assert_allclose
from torch.export import Dim
from torch.nn import functional

import cofactor
from cofactor.torch.exporter import export

# Of a matrix with an open number of rows.
GENERAL = {
    "last rows": lambda x: x[-4:].mean(0),
    "first rows": lambda x: x[:3].flip(0),
    "every other": lambda x: x[1::2] * 2,
    "differences": lambda x: x[1:] - x[:-1],
    "half": lambda x: x[: x.shape[0] // 2].sum(0),
    "divided by the size": lambda x: x / x.shape[0] ** 0.5,
    "rolled": lambda x: x.roll(3, 0),
    "gram": lambda x: (x @ x.T).tril(),
    "padded": lambda x: functional.pad(x, (0, 0, 1, 2)).cumprod(0),
    "sorted": lambda x: (x.sort(0).values, x.cummax(0).values, x.median(0).values),
    "searched": lambda x: torch.searchsorted(x[:, 0].sort().values, x[:, 1].contiguous()),
    "distances": lambda x: torch.cdist(x, x + 1),
    "spectrum": lambda x: torch.fft.rfft(x, dim=0),
}
ASSUMING = {
    "branch": lambda x: x * 2 if x.shape[0] > 4 else x * 3,
    "branch on one": lambda x: x * 2 if x.shape[0] == 1 else x * 3,
    "parity": lambda x: x * (2 if x.shape[0] % 2 else 3),
    "split": lambda x: torch.cat([part.softmax(0) for part in x.split(4)]),
    "chunk": lambda x: torch.cat([part.softmax(0) for part in x.chunk(4)]),
    "squeeze": lambda x: x.squeeze().sum(0),
    "squeeze of the axis": lambda x: x.squeeze(0).sum(0),
    "least": lambda x: x.topk(min(3, x.shape[0]), 0).values,
}


def traced(function):
    example = torch.randn(6, 2, dtype=torch.float64)
    return export(function, example, dynamic_shapes=[{0: "n"}]).model_proto


def assert_same(outputs, results):
    results = [results] if torch.is_tensor(results) else results
    for actual, wanted in zip(outputs, results, strict=True):
        assert_allclose(actual, wanted.numpy(), atol=1e-12, strict=True)


@pytest.mark.parametrize("case", GENERAL)
def test_general_code_takes_any_size(case):
    session = cofactor.Session(traced(GENERAL[case]))
    for n in (1, 2, 3, 6, 13):
        x = torch.randn(n, 2, dtype=torch.float64)
        assert_same(session.run(None, {"x": x.numpy()}), GENERAL[case](x))


@pytest.mark.parametrize("case", ASSUMING)
def test_an_assumption_is_checked_also_after_saving(case):
    session = cofactor.Session(cofactor.Model(traced(ASSUMING[case])).to_bytes())
    refusals = {}
    for n in range(1, 14):
        x = torch.randn(n, 2, dtype=torch.float64)
        try:
            assert_same(session.run(None, {"x": x.numpy()}), ASSUMING[case](x))
        except ValueError as error:
            refusals[n] = str(error)
    assert 6 not in refusals
    assert all("traced for" in message for message in refusals.values()), refusals


def test_a_check_names_the_line_and_fails_in_another_runtime_too(onnxruntime):
    model, small = traced(ASSUMING["branch"]), {"x": torch.ones(2, 2).double().numpy()}
    with pytest.raises(ValueError, match=r"traced for n > 4 at test_open_sizes.py:\d+"):
        cofactor.Session(model).run(None, small)
    with pytest.raises(Exception, match="traced for n > 4"):
        onnxruntime(model.SerializeToString(), small)
    (y,) = onnxruntime(model.SerializeToString(), {"x": small["x"].repeat(3, 0)}).values()
    assert (y == 2).all()


def test_an_example_of_size_one_that_is_special_stays_fixed():
    x = torch.ones(1, 3)
    with pytest.warns(UserWarning, match="fixes it"):
        model = export(ASSUMING["squeeze"], x, dynamic_shapes=[{0: "n"}]).model_proto
    assert cofactor.Session(model).run(None, {"x": x})[0] == 3


def test_assertions_and_the_bounds_of_a_program_fail_the_run():
    class Root(torch.nn.Module):
        def forward(self, x):
            torch._assert_async((x >= 0).all(), "x is negative")
            return x.sqrt()

    program = torch.export.export(Root(), (torch.ones(3),), dynamic_shapes=[{0: Dim("n", max=4)}])
    session = cofactor.Session(export(program).model_proto)
    assert session.run(None, {"x": [4, 9]})[0].tolist() == [2, 3]
    for x, message in [([4, -9], "x is negative"), ([1] * 5, "<= 4")]:
        with pytest.raises(ValueError, match=message):
            session.run(None, {"x": x})


def test_inputs_keep_the_case_of_their_names():
    model = export(lambda P, p: P @ p, (torch.eye(2), torch.ones(2))).model_proto  # noqa: N803
    assert [info.name for info in cofactor.Model(model).inputs] == ["P", "p"]
