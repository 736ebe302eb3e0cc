"""Sessions, models and gradients, with NumPy's arrays."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cofactor import LinAlgError, Model, Session, grad, linalg

INVERSE = "g (float[batch,2,2] a) => (float[batch,2,2] y) {y = cofactor.linalg.Inverse(a)}"
WEIGHTED = """g (double[n,n] a, double scale) => (double[n,n] y, double d)
    <double scale = {2}, double shift = {1}>
    {s = Mul(a, scale) y = Add(s, shift) d = cofactor.linalg.Det(a)}"""
A = np.float32([[[4, 1], [2, 3]], [[0, 1], [-2, 5]]])
SINGULAR = np.float32([[[4, 1], [2, 3]], [[1, 2], [2, 4]]])


@pytest.fixture(scope="module")
def session(parse):
    return Session(parse(INVERSE))


def test_a_model_is_a_path_bytes_or_a_proto(parse, inverse):
    proto = parse(INVERSE)
    onnx.save(proto, "model.onnx")
    for source in [inverse, Path("model.onnx"), proto.SerializeToString(), proto, Model(proto)]:
        assert_allclose(Session(source).run(None, {"a": A})[0], np.linalg.inv(A), atol=1e-6)


def test_outputs_are_chosen_and_inputs_have_defaults(parse):
    session, a = Session(parse(WEIGHTED)), np.float64(A[0])
    d, y = session.run(["d", "y"], {"a": a})
    assert_allclose(d, 10.0, strict=True)
    assert_array_equal(y, 2 * a + 1)
    assert_array_equal(session.run(["y"], {"a": [[1]], "scale": 3}), [[[4.0]]])
    assert [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()] == [
        ("a", "tensor(double)", ["n", "n"]),
        ("y", "tensor(double)", ["n", "n"]),
        ("d", "tensor(double)", []),
    ]


@pytest.mark.parametrize(
    "dtype", [*"?bBhHiIlLqefdFD", ml_dtypes.bfloat16], ids=lambda dtype: np.dtype(dtype).name
)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_element_type_passes(parse, dtype, shape):
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
    session = Session(parse(f"g ({name}[] x) => ({name}[] y) {{y = Identity(x)}}"))
    assert_array_equal(session.run(None, {"x": x})[0], x, strict=True)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack_device__, self._array = array.__dlpack_device__, array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


LAYOUTS = {
    "fortran": np.asfortranarray(A),
    "reversed": A[::-1].copy()[::-1],
    "strided": np.repeat(A, 2, axis=-1)[..., ::2],
    "read_only": np.frombuffer(A.tobytes(), A.dtype).reshape(A.shape),
    "misaligned": np.frombuffer(b"." + A.tobytes(), A.dtype, offset=1).reshape(A.shape),
    "big_endian": A.astype(">f4"),
    "dlpack": OnlyDlpack(np.asfortranarray(A)),
    "buffer": memoryview(A),
    "list": A.tolist(),
}


@pytest.mark.parametrize("a", LAYOUTS.values(), ids=LAYOUTS.keys())
def test_any_layout_passes(session, a):
    assert_allclose(session.run(None, {"a": a})[0], np.linalg.inv(A), atol=1e-6)
    assert_allclose(linalg.inv(a), np.linalg.inv(A), atol=1e-6)


def test_outputs_are_writable_and_outlive_their_session(parse):
    session = Session(parse(INVERSE))
    (first,) = session.run(None, {"a": A})
    (second,) = session.run(None, {"a": A})
    second[:] = 0
    del session
    gc.collect()
    assert_allclose(first, np.linalg.inv(A), atol=1e-6)


def test_large_outputs_reuse_only_memory_that_is_free(parse):
    session = Session(parse("g (double x, int64[1] n) => (double[] y) {y = Expand(x, n)}"))
    size = 5_000_000
    kept, dropped = (session.run(None, {"x": x, "n": [size]})[0] for x in (1, 2))
    address = dropped.ctypes.data
    del dropped
    between = np.zeros(size)  # which would get that address, had it gone back to the system
    again, larger = (session.run(None, {"x": 3, "n": [n]})[0] for n in (size, 2 * size))
    assert again.ctypes.data == address
    assert [np.unique(y).tolist() for y in (kept, between, again, larger)] == [[1], [0], [3], [3]]


@pytest.mark.parametrize(
    ("feed", "error"),
    [
        ({"a": np.float16(A)}, ValueError),
        ({"a": A[0]}, ValueError),
        ({"b": A}, ValueError),
        ({}, ValueError),
        ({"a": SINGULAR}, np.linalg.LinAlgError),
    ],
)
def test_errors_have_the_commands_message(cofactor, inverse, feed, error):
    session = Session(inverse)
    with pytest.raises(error) as raised:
        session.run(None, feed)
    flags = []
    for name, array in feed.items():
        np.save(name, array)
        flags += ["-i", f"{name}={name}.npy"]
    assert cofactor("run", inverse, *flags, status=None).stderr == f"cofactor: {raised.value}\n"
    assert_allclose(session.run(None, {"a": A})[0], np.linalg.inv(A), atol=1e-6)


@pytest.mark.parametrize(
    ("a", "error", "says"),
    [
        (np.float64(A), ValueError, r"is float64\[2,2,2\], but the model needs float32"),
        ([[[1j, 0], [0, 1]]], ValueError, "is complex128"),
        (np.array(["text"]), TypeError, r"\(<U4\) is unusable"),
        (np.longdouble(A), TypeError, r"\(float128\) is unusable"),
        (object(), TypeError, r"\(object\) is unusable"),
        (None, ValueError, "is missing"),
    ],
)
def test_bad_arrays_are_refused(session, a, error, says):
    with pytest.raises(error, match=f'input "a" {says}'):
        session.run(None, {"a": a})


def test_bad_requests_are_refused(session, parse, tmp_path):
    with pytest.raises(ValueError, match='no output "z"'):
        session.run(["z"], {"a": A})
    with pytest.raises(FileNotFoundError, match=r"cannot read .*absent\.onnx"):
        Session(tmp_path / "absent.onnx")
    with pytest.raises(ValueError, match="cut off or damaged"):
        Session(session.model.to_bytes()[:-9])
    with pytest.raises(TypeError, match="not int"):
        Session(3)
    with pytest.raises(NotImplementedError, match="StringNormalizer"):
        Session(parse("g (float[1,2] x) => (int32[1,1] y) {y = StringNormalizer(x)}"))
    with pytest.raises(ValueError, match='unknown device "tpu"'):
        Session(session.model, "tpu")
    with pytest.raises(RuntimeError, match=r"CUDA is not available|no device cuda:99"):
        Session(session.model, "cuda:99")
    with pytest.raises(ValueError, match="on_failure"):
        Session(session.model, on_failure="ignore")
    with pytest.raises(ValueError, match='no value named "b"'):
        grad(session.model, wrt="b")


def test_failures_of_a_run_have_pythons_types(parse):
    gather = Session(parse("g (float[2] x, int64 i) => (float y) {y = Gather(x, i)}"))
    with pytest.raises(IndexError, match='Gather "y"'):
        gather.run(None, {"x": [1, 2], "i": 2})
    expand = Session(parse("g (float x, int64[1] n) => (float[] y) {y = Expand(x, n)}"))
    with pytest.raises(MemoryError, match="cannot allocate"):
        expand.run(None, {"x": 1, "n": [2**47]})


def test_a_nearly_singular_matrix_is_warned_of(parse):
    session = Session(parse(INVERSE), check_condition=True)
    with pytest.warns(RuntimeWarning, match='Inverse "y"'):
        session.run(None, {"a": [[[1, 0], [0, 1e-9]]]})


def test_gradients_by_inputs_and_weights(parse, tmp_path):
    a, cotangent = np.float64(A[0]), np.float64(A[1])
    grad(parse(WEIGHTED), wrt=["a", "shift"]).save(tmp_path / "gradient.onnx")
    *_, by_a, by_shift = Session(tmp_path / "gradient.onnx").run(
        None, {"a": a, "y_grad": cotangent, "d_grad": 3}
    )
    assert_allclose(by_a, 2 * cotangent + 3 * np.linalg.det(a) * np.linalg.inv(a).T)
    assert_allclose(by_shift, cotangent.sum())


def test_threads_share_a_session(session):
    batches = [A.repeat(size, axis=0) * size for size in range(1, 200)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda a: session.run(None, {"a": a})[0], batches)
    for a, result in zip(batches, results, strict=True):
        assert_allclose(result, np.linalg.inv(a), atol=1e-6)


def test_a_pickle_holds_the_options_and_external_weights(parse, tmp_path):
    proto = parse(
        "g (float[2,2,2] a) => (float[] y) {s = Mul(a, w) y = cofactor.linalg.Inverse(s)}"
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2, 4]), "w"))
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    session = Session(tmp_path / "model.onnx", on_failure="nan")
    for file in tmp_path.iterdir():
        file.unlink()
    (y,) = pickle.loads(pickle.dumps(session)).run(None, {"a": SINGULAR})
    assert_allclose(y[0], np.linalg.inv(SINGULAR[0] * [2, 4]), rtol=1e-6)
    assert np.isnan(y[1]).all()


def test_a_failure_can_be_pickled(session):
    with pytest.raises(LinAlgError) as raised:
        session.run(None, {"a": SINGULAR})
    assert repr(pickle.loads(pickle.dumps(raised.value))) == repr(raised.value)


def test_the_dask_example_runs_in_two_other_processes(python, downloaded, tmp_path):
    downloaded("distributed")
    examples = Path(__file__).parents[3] / "examples"
    z = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float32)
    np.save(tmp_path / "z.npy", z)
    printed = python(examples / "dask_map.py", tmp_path / "z.npy", tmp_path / "y.npy", "--rows=64")
    assert "16 chunks ran on 2 workers" in printed
    s = np.array([[2.5, 0.5], [0.5, 1.5]])
    distances = np.einsum("bi,ij,bj->b", z, np.linalg.inv(s), z)
    expected = -0.5 * (distances + np.log(np.linalg.det(2 * np.pi * s)))
    assert_allclose(np.load(tmp_path / "y.npy"), expected, rtol=1e-5)


def test_the_arguments_of_onnx_runtime(parse):
    model = parse("main (float[1] x) => (float[1] y) {y = Neg(x)}")
    model.producer_name, model.model_version = "maker", 3
    model.metadata_props.add(key="classes", value="a, b")
    providers = ["TensorrtExecutionProvider", ("CUDAExecutionProvider", {"device_id": 99})]
    session = pickle.loads(
        pickle.dumps(Session(model, providers=[*providers, "CPUExecutionProvider"]))
    )
    assert (session.device, session.run(None, {"x": [1]}, None)) == ("cpu", [-1])
    assert session.get_modelmeta() == ("maker", "main", "", "", "", 3, {"classes": "a, b"})
    with pytest.raises(ValueError, match=r"none of the providers.*(cuda:99|CUDA is not)"):
        Session(model, providers=providers)


def test_an_axis_that_changes_in_a_loop(parse, device):
    graph = """g (float[2,2] x) => (float[2,2] y) <int64 n = {2}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[2,2] s) => (bool d, float[2,2] t) {
            d = Identity(c) t = CumSum(s, i) }> }"""
    (y,) = Session(parse(graph), device).run(None, {"x": A[0]})
    assert_array_equal(y, A[0].cumsum(0).cumsum(1))


def test_a_size_that_grows_in_a_loop_is_read_in_each_iteration(parse, device):
    graph = """g (float[n] x) => (float[1] total) <int64 k = {3}, float[1] zero = {0}> {
        y, total = Loop(k, "", x, zero) <body = b (int64 i, bool c, float[n] u, float[1] t)
            => (bool d, float[n] v, float[1] more) {
            d = Identity(c)  v = Concat <axis=0> (u, u)
            size = Shape(u)  f = Cast <to=1> (size)  more = Add(t, f) }> }"""
    assert_array_equal(Session(parse(graph), device).run(None, {"x": [1, 2]}), [[2 + 4 + 8]])


def test_bfloat16_from_jax(parse, downloaded):
    x = downloaded("jax.numpy").array([1.5, -2], "bfloat16")
    (y,) = Session(parse("g (bfloat16[2] x) => (bfloat16[2] y) {y = Neg(x)}")).run(None, {"x": x})
    assert_array_equal(y, np.array([-1.5, 2], ml_dtypes.bfloat16), strict=True)
