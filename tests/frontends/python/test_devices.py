"""The arrays of each library: their memory, their device and the order of their streams."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cofactor import Session, _arrays, linalg

on_gpus = pytest.mark.parametrize("arrays", ["torch_cuda", "cupy_cuda"], indirect=True)

SOLVE = "g (double[] a, double[] b) => (double[] x) {x = cofactor.linalg.Solve(a, b)}"
NEGATE = "g (float[] x) => (float[] y) {y = Neg(x)}"
A, B = np.random.default_rng(0).normal(size=(2, 6, 3, 3))


def test_memory_is_shared_both_ways(arrays):
    x = arrays.send(np.zeros(4))
    library = _arrays.library_of(type(x))
    library.give(library.take(x))[:] = 7
    assert_array_equal(arrays.fetch(x), [7] * 4)


def test_outputs_follow_the_inputs(arrays, parse):
    session = pickle.loads(pickle.dumps(Session(parse(SOLVE), arrays.device)))
    a, b = arrays.send(A), arrays.send(B)
    for feed, expected in [
        ({"a": a, "b": b}, np.linalg.solve(A, B)),
        ({"a": A, "b": b}, np.linalg.solve(A, B)),
        ({"a": a[::2].swapaxes(1, 2), "b": b[3:, :, 1:]}, np.linalg.solve(A[::2].mT, B[3:, :, 1:])),
        ({"a": a[:0], "b": b[:0]}, B[:0]),
    ]:
        assert_allclose(arrays.fetch(session.run(None, feed)[0]), expected, strict=True)
    (on_host,) = session.run(None, {"a": A, "b": B})
    assert isinstance(on_host, np.ndarray)


def test_pairs_at_an_odd_address_can_be_viewed_as_complex(arrays, parse):
    graph = "g (double[n,2] x) => (double[n] y) {z = cofactor.linalg.ViewAsComplex(x) y = Abs(z)}"
    x = arrays.send(np.float64([0, 3, 4, 5, 12]))[1:].reshape(2, 2)
    (y,) = Session(parse(graph), arrays.device).run(None, {"x": x})
    assert_allclose(arrays.fetch(y), [5, 13])


@on_gpus
def test_a_session_on_the_cpu_reads_from_the_gpu(arrays, parse):
    (x,) = Session(parse(SOLVE)).run(None, {"a": arrays.send(A), "b": B})
    assert_allclose(np.from_dlpack(x), np.linalg.solve(A, B))


@on_gpus
def test_another_library_gets_dlpack_back(arrays, parse, torch):
    x = arrays.send(np.float32([1, 2]))

    class Foreign:
        __dlpack__, __dlpack_device__ = map(staticmethod, (x.__dlpack__, x.__dlpack_device__))

    (y,) = Session(parse(NEGATE), "cuda").run(None, {"x": Foreign()})
    tensor = torch.from_dlpack(y)
    assert (tensor.is_cuda, tensor.tolist()) == (True, [-1, -2])


def queue_slow_work(large):
    for _ in range(1000):
        large += 1


@pytest.fixture
def large(arrays):
    """A GPU takes far longer to pass over it than the host takes to ask for that."""
    return arrays.send(np.zeros(1, np.float32)).repeat(2**26)


@on_gpus
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_run_waits_for_the_current_stream(arrays, parse, large, device):
    session = Session(parse(NEGATE), device)
    session.run(None, {"x": large[-4:]})  # the first run may wait for other reasons
    with arrays.new_stream():
        queue_slow_work(large)
        (y,) = session.run(None, {"x": large[-4:]})
        assert y.tolist() == [-1000] * 4


@on_gpus
def test_an_output_is_not_reused_while_a_stream_has_yet_to_read_it(arrays, parse, large):
    session = Session(parse(NEGATE), "cuda")
    ones, copy = arrays.send(np.ones(4, np.float32)), arrays.send(np.zeros(4, np.float32))
    session.run(None, {"x": ones})
    stream = arrays.new_stream()
    with stream:
        (y,) = session.run(None, {"x": ones})
        queue_slow_work(large)
        copy[:] = y
    del y
    session.run(None, {"x": np.full(4, 5, np.float32)})
    with stream:
        assert copy.tolist() == [-1] * 4


@pytest.mark.parametrize("arrays", ["torch_cuda"], indirect=True)
def test_record_stream_protects_an_output(arrays, torch, parse, large):
    session, side = Session(parse(NEGATE), "cuda"), torch.cuda.Stream()
    ones, copy = arrays.send(np.ones(4, np.float32)), arrays.send(np.zeros(4, np.float32))
    fives = 5 * ones
    (y,) = session.run(None, {"x": ones})
    with torch.cuda.stream(side):
        queue_slow_work(large)
        copy[:] = y
    y.record_stream(side)
    del y
    session.run(None, {"x": fives})
    side.synchronize()
    assert copy.tolist() == [-1] * 4


def test_any_nonzero_byte_is_true(device, parse):
    graph = "g (bool[n] x) => (float[n] y, bool[n] z) {y = Cast<to=1>(x) z = Not(x)}"
    y, z = Session(parse(graph), device).run(None, {"x": np.uint8([0, 1, 2, 255]).view(bool)})
    assert (y.tolist(), z.view(np.uint8).tolist()) == ([0, 1, 1, 1], [1, 0, 0, 0])


def test_a_sum_of_more_inputs_than_a_kernel_has_parameters(device, parse):
    feed = {"x": np.zeros((8, 4096), "f")} | {f"b{i}": np.ones((8, 1), "f") for i in range(1500)}
    inputs = ",".join(f"float{list(x.shape)} {name}" for name, x in feed.items())
    graph = f"g ({inputs}) => (float[] y) {{y = Sum({','.join(feed)})}}"
    assert_array_equal(Session(parse(graph), device).run(None, feed)[0], 1500)


@on_gpus
def test_a_run_on_the_gpu_can_be_stopped(arrays, parse):
    graph = """g (int64 n, double[] a) => (double[] y) {
        y = Loop <body = b (int64 i, bool c, double[] x) => (bool d, double[] z) {
            d = Identity(c) z = cofactor.linalg.Inverse(x)
        }> (n, "", a)}"""
    session, a = Session(parse(graph), "cuda"), arrays.send(A)
    with pytest.raises(TimeoutError):
        session.run(None, {"n": 2**62, "a": a}, timeout=0.1)
    assert_allclose(arrays.fetch(session.run(None, {"n": 3, "a": a})[0]), np.linalg.inv(A))
    assert_allclose(arrays.fetch(linalg.inv(a)), np.linalg.inv(A))
