"""What a call changes: buffers become state, and any other lasting change is refused."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import cofactor
from cofactor.torch.exporter import ExportError, export


class Stateful(nn.Module):
    """Has the buffers P and p, and `step` for its forward."""

    def __init__(self, step):
        super().__init__()
        self.step = step
        self.register_buffer("P", torch.eye(2, dtype=torch.float64) + 1)
        self.register_buffer("p", torch.tensor([[1.0, 2], [3, 4]], dtype=torch.float64))

    def forward(self, z):
        return self.step(self, z)


def assigned(self, z):
    self.P = torch.linalg.inv(self.P + z)
    return self.P @ self.p


def in_place(self, z):
    before = self.P + self.p
    self.P.mul_(0.5).add_(z)
    self.p[0] += z[1]
    return before


def swapped(self, z):
    self.P, self.p = self.p + z, self.P
    return self.p * 2


def returns_the_old(self, z):
    old, self.P = self.P, self.P * z
    return old


def through_data(self, z):
    self.P.data = self.P + z
    self.p.data.sub_(z)
    return self.P * self.p


def without_gradients(self, z):
    with torch.no_grad():
        self.P.copy_(self.P @ z)
    return self.P + z


def draw():
    return torch.randn(2, 2, dtype=torch.float64)


def session_of(step, device="cpu"):
    return cofactor.Session(export(Stateful(step), draw(), output_names=["y"]).model_proto, device)


@pytest.mark.parametrize(
    "step", [assigned, in_place, swapped, returns_the_old, through_data, without_gradients]
)
def test_a_session_follows_the_module_from_call_to_call(step, device):
    module, untouched = Stateful(step), Stateful(step).state_dict()
    session = cofactor.Session(export(module, draw()).model_proto, device)
    torch.testing.assert_close(module.state_dict(), untouched)
    assert [info.name for info in session.get_inputs()] == ["z"]
    for _ in range(4):
        z = draw()
        (y,) = session.run(None, {"z": z.numpy()})
        assert_allclose(y, module(z), rtol=1e-9)
        for name, value in session.state.items():
            assert_allclose(value, getattr(module, name), rtol=1e-9)
    session.reset_state()
    assert_array_equal(session.state["P"], untouched["P"])


def test_a_run_without_outputs_moves_the_state_once():
    def accumulate(self, z):
        self.P.add_(z)
        return ()

    z = draw()
    session = cofactor.Session(export(Stateful(accumulate), z).model_proto)
    before = session.state["P"]
    assert session.run(None, {"z": z.numpy()}) == session.run(None, {"z": z}) == []
    assert_allclose(session.state["P"], before + 2 * z.numpy())


def test_batch_norm_keeps_its_statistics_unless_told_to_evaluate():
    module, x = nn.BatchNorm1d(3), torch.randn(8, 3)
    training = cofactor.Session(export(module, x).model_proto)
    evaluating = cofactor.Session(export(module, x, training=False).model_proto)
    assert module.training
    assert not evaluating.state
    assert_allclose(
        evaluating.run(None, {"input": x})[0], copy.deepcopy(module).eval()(x).data, 1e-5
    )
    for _ in range(2):
        assert_allclose(training.run(None, {"input": x})[0], module(x).data, atol=1e-5)
    for name, buffer in module.named_buffers():
        assert_allclose(training.state[name], buffer, atol=1e-6)


def test_state_can_be_set_and_pickled_and_survives_a_failure():
    session, z = session_of(assigned), np.zeros((2, 2))
    session.state["P"] = np.eye(2) * 4
    with pytest.raises(cofactor.LinAlgError):
        session.run(None, {"z": np.eye(2) * -4})
    with pytest.raises(ValueError, match=r'"P" is float64\[2,2\], and cannot become'):
        session.state["P"] = np.eye(3)
    copied = pickle.loads(pickle.dumps(session))
    copied.run(None, {"z": z})
    assert_array_equal(copied.state["P"], np.eye(2) / 4)
    assert_array_equal(session.state["P"], np.eye(2) * 4)
    copied.reset_state()
    assert_array_equal(copied.state["P"], np.eye(2) + 1)


def test_runs_take_turns():
    session = session_of(lambda self, z: self.p.add_(z) * 1)
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda _: session.run(None, {"z": np.ones((2, 2))}), range(400))
    assert sorted(y[0, 0] for (y,) in runs) == list(range(2, 402))


def test_another_runtime_carries_the_state_by_hand(onnxruntime):
    module, z = Stateful(swapped), draw()
    model = export(module, z, output_names=["y"]).model_proto
    onnx.checker.check_model(model, full_check=True)
    first = onnxruntime(model.SerializeToString(), {"z": z.numpy()})
    pairs = {
        entry.key.removeprefix("cofactor.state."): entry.value for entry in model.metadata_props
    }
    state = {name: first[output] for name, output in pairs.items()}
    second = onnxruntime(model.SerializeToString(), {"z": z.numpy(), **state})
    assert_allclose([first["y"], second["y"]], [module(z), module(z)])


def test_a_backward_pass_sees_the_state_of_its_own_run():
    module, layer = Stateful(assigned), cofactor.torch.wrap(session_of(assigned))
    inputs = [draw().requires_grad_() for _ in range(3)]
    outputs = [layer(z) for z in inputs]
    for z, y in zip(inputs, outputs, strict=True):
        module.P = module.P.detach()
        torch.testing.assert_close(*(torch.autograd.grad(x.sum(), z) for x in (y, module(z))))


def test_a_gradient_model_keeps_the_state():
    session = session_of(assigned)
    gradient = cofactor.Session(cofactor.grad(session.model).to_bytes())
    z = draw().numpy()
    for _ in range(2):
        y, _ = gradient.run(None, {"z": z, "y_grad": z})
        assert_allclose(y, session.run(None, {"z": z})[0])


def in_an_attribute(self, z):
    self.last = z + getattr(self, "last", 0)
    return self.last


def in_a_counter(self, z):
    self.calls = getattr(self, "calls", 0) + 1
    return z if self.calls < 100 else -z


def growing(self, z):
    self.P = torch.cat([self.P, z])
    return self.P.sum()


OUTSIDE = torch.zeros(2, 2, dtype=torch.float64)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (in_an_attribute, "keeps state in last"),
        (in_a_counter, "keeps state in calls"),
        (growing, "must keep its type and shape"),
        (lambda _, z: OUTSIDE.add_(z) * 1, "outlives the call"),
        (lambda _, z: z + random.random(), "random numbers"),
    ],
)
def test_other_state_is_refused(step, message):
    with pytest.raises(ExportError, match=rf"test_state.py:\d+.*{message}"):
        session_of(step)
    assert not OUTSIDE.any()


def test_a_cache_is_no_state():
    def step(self, z):
        self.latest = z * 2
        return self.latest

    assert_array_equal(session_of(step).run(None, {"z": np.eye(2)})[0], 2 * np.eye(2))
