"""Runs that are queued on the caller's stream, and captured in the caller's CUDA Graph."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cofactor import LinAlgError, Session

# Several steps, with intermediate values and a weight. The larger order goes through cuBLAS.
MODEL = """g (double[b,n,n] a) => (double[b,n,n] y) <double[1] w = {2}> {
    i = cofactor.linalg.Inverse(a) p = MatMul(i, i) s = Softmax(p)
    t = Mul(s, w) y = MatMul(t, a)}"""
ORDERS = [3, 20, 100]


def expected(a):
    e = np.exp(np.linalg.matrix_power(a, -2))
    return 2 * e / e.sum(-1, keepdims=True) @ a


def matrices(order, seed=0):
    return np.random.default_rng(seed).normal(size=(64, order, order)) / order + 2 * np.eye(order)


@pytest.fixture
def cuda(torch, without_gpu):
    if not torch.cuda.is_available():
        without_gpu("PyTorch finds no GPU")
    return torch.cuda


@pytest.fixture
def unchecked(cuda, parse):
    return Session(parse(MODEL), "cuda", on_failure="nan")


def hold_up(cuda):
    """Keeps the current stream busy for a good part of a second."""
    cuda._sleep(400_000_000)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("named", [False, True])
def test_a_run_without_checks_is_queued(torch, cuda, unchecked, order, named):
    a, stream = torch.tensor(matrices(order), device="cuda"), cuda.Stream()
    with cuda.stream(stream):
        for _ in range(3):
            unchecked.run(None, {"a": a.mul_(1).mT})
        hold_up(cuda)
        a.mul_(2)
    with cuda.stream(None if named else stream):
        (y,) = unchecked.run(None, {"a": a.mT}, stream=stream if named else None)
    assert not stream.query()
    stream.synchronize()
    assert_allclose(y.cpu(), expected(2 * matrices(order).mT), atol=1e-12)


def test_a_run_with_a_check_or_a_time_limit_has_finished(torch, cuda, parse, unchecked):
    a, checked = torch.tensor(matrices(3), device="cuda"), Session(parse(MODEL), "cuda")
    with cuda.stream(cuda.Stream()):
        for session, timeout in [(checked, None), (unchecked, 60)] * 2:
            hold_up(cuda)
            session.run(None, {"a": a}, timeout=timeout)
            assert cuda.current_stream().query()
        hold_up(cuda)
        with pytest.raises(LinAlgError):
            checked.run(None, {"a": a.zero_()})


def test_runs_on_two_streams_do_not_share_memory_at_once(torch, cuda, unchecked):
    inputs = [torch.tensor(matrices(100, seed), device="cuda") for seed in range(2)]
    streams, found = [cuda.Stream(), cuda.Stream()], []
    for _ in range(20):
        for a, stream in zip(inputs, streams, strict=True):
            found += unchecked.run(None, {"a": a}, stream=stream.cuda_stream)
    cuda.synchronize()
    for seed in range(2):
        for y in found[seed::2]:
            assert_allclose(y.cpu(), expected(matrices(100, seed)), atol=1e-12)


@pytest.mark.parametrize("order", ORDERS)
def test_a_capture_outlives_its_session(torch, cuda, parse, order):
    session = Session(parse(MODEL), "cuda", on_failure="nan")
    a, graph = torch.tensor(matrices(order), device="cuda"), cuda.CUDAGraph()
    session.run(None, {"a": a})
    with cuda.graph(graph):
        (y,) = session.run(None, {"a": a})
    del session
    gc.collect()
    Session(parse(MODEL.replace("{2}", "{7}")), "cuda").run(None, {"a": a})
    for seed in (1, 2):
        a.copy_(torch.tensor(matrices(order, seed)))
        graph.replay()
        assert_allclose(y.cpu(), expected(matrices(order, seed)), atol=1e-12)


def test_captures_that_have_gone_give_their_memory_back(torch, cuda, unchecked, memory_limit):
    a = torch.tensor(matrices(100), device="cuda")
    unchecked.run(None, {"a": a})
    memory_limit(100 * a.nbytes)  # each capture takes at least twice the size of `a`
    for _ in range(100):
        graph = cuda.CUDAGraph()
        with cuda.graph(graph):
            (y,) = unchecked.run(None, {"a": a})
    graph.replay()
    assert_allclose(y.cpu(), expected(matrices(100)), atol=1e-12)


def test_a_check_cannot_be_captured(torch, cuda, parse):
    session, a = Session(parse(MODEL), "cuda"), torch.tensor(matrices(3), device="cuda")
    session.run(None, {"a": a})
    with cuda.graph(cuda.CUDAGraph()):
        a.mul_(1)
        with pytest.raises(NotImplementedError, match=r"cannot be captured.*has a check"):
            session.run(None, {"a": a})
    assert_allclose(session.run(None, {"a": a})[0].cpu(), expected(matrices(3)), atol=1e-12)


@pytest.mark.parametrize("arrays", ["cupy_cuda"], indirect=True)
def test_cupy_captures_too(arrays, unchecked):
    a, stream = arrays.send(matrices(3)), arrays.new_stream()
    with stream:
        unchecked.run(None, {"a": a})
        stream.begin_capture()
        (y,) = unchecked.run(None, {"a": a})
        graph = stream.end_capture()
        a *= 2
        graph.launch()
        assert_allclose(arrays.fetch(y), expected(2 * matrices(3)), atol=1e-12)


def test_a_stream_means_nothing_without_a_gpu(parse):
    (y,) = Session(parse(MODEL)).run(None, {"a": matrices(3)}, stream=0)
    assert_allclose(y, expected(matrices(3)), atol=1e-12)
