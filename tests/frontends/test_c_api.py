"""cofactor/c_api.h through ctypes."""

import ctypes as c
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose

ROOT = Path(__file__).parents[2]
INVALID, FAILED, TIMED_OUT = 1, 2, 3
HEADER = '<ir_version: 10, opset_import: ["": 20, "cofactor.linalg": 1]>\n'
INVERSE = "g (double[n,2,2] a) => (double[n,2,2] y) {y = cofactor.linalg.Inverse(a)}"
A = np.array([[[4.0, 1], [2, 3]]])


class Port(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("dtype", c.c_int),
        ("rank", c.c_int),
        ("shape", c.POINTER(c.c_int64)),
        ("dim_names", c.POINTER(c.c_char_p)),
        ("has_default", c.c_int),
    )


class View(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("dtype", c.c_int),
        ("rank", c.c_int),
        ("shape", c.c_void_p),
        ("device", c.c_int),
        ("device_index", c.c_int),
    )


class Options(c.Structure):
    _fields_ = (
        ("device", c.c_char_p),
        ("threads", c.c_int),
        ("nan_on_failure", c.c_int),
        ("no_fusion", c.c_int),
        ("seed", c.c_void_p),
    )


class RunOptions(c.Structure):
    _fields_ = (("timeout_seconds", c.c_double),)


class StatusError(Exception):
    pass


def views(*arrays):
    shapes = [np.int64(a.shape) for a in arrays]
    fields = [
        (a.ctypes.data, onnx.helper.np_dtype_to_tensor_dtype(a.dtype), a.ndim, shape.ctypes.data)
        for a, shape in zip(arrays, shapes, strict=True)
    ]
    made = (View * len(arrays))(*fields)
    made.kept = arrays, shapes
    return made


def counted(items):
    return items, c.c_size_t(len(items))


def names(*words):
    return (c.c_char_p * (len(words) + 1))(*(word.encode() for word in words))


class Library:
    def __init__(self, path):
        self.raw = c.CDLL(str(path))
        self.raw.cofactor_status_message.restype = c.c_char_p

    def call(self, name, *arguments):
        function = self.raw[f"cofactor_{name}"]
        function.restype = c.c_void_p
        if status := c.c_void_p(function(*arguments)):
            found = self.raw.cofactor_status_code(status), self.raw.cofactor_status_message(status)
            self.raw.cofactor_status_free(status)
            raise StatusError(*found)

    def make(self, name, *arguments):
        handle = c.c_void_p()
        self.call(name, *arguments, c.byref(handle))
        return handle

    def model(self, graph, edit=lambda model: None):
        model = onnx.parser.parse_model(HEADER + graph)
        edit(model)
        return self.make("model_parse", *counted(model.SerializeToString()))

    def session(self, model, **options):
        session = self.make("session_create", model, c.byref(Options(**options)))
        self.raw.cofactor_model_free(model)
        return session

    def run(self, session, inputs, outputs, options=None):
        self.call(
            "session_run", session, *counted(views(*inputs)), *counted(views(*outputs)), options
        )
        return outputs

    def ports(self, name, handle):
        function, count = self.raw[f"cofactor_{name}"], c.c_size_t()
        function.restype = c.POINTER(Port)
        return function(handle, c.byref(count))[: count.value]


@pytest.fixture(scope="module")
def api(request, programs):
    if request.config.getoption("--sanitized"):
        pytest.skip("this interpreter cannot load a library that has a sanitizer")
    return Library(programs.parent / "lib/libcofactor.so")


def test_the_header_is_c99():
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc"]
    assert subprocess.run(["gcc", *flags, ROOT / "frontends/c/c_api.h"]).returncode == 0


def test_a_model_names_its_ports_and_runs_in_place(api, device):
    model = api.model(INVERSE)
    (port,) = api.ports("model_inputs", model)
    assert (port.name, port.dtype, port.has_default) == (b"a", 11, 0)
    assert (port.shape[: port.rank], port.dim_names[:3]) == ([-1, 2, 2], [b"n", b"", b""])
    a = A.copy()
    api.run(api.session(model, device=device.encode()), [a], [a])
    assert_allclose(a, np.linalg.inv(A))


def test_the_transforms_and_a_saved_file(api, tmp_path):
    cube = api.model(
        "g (double[2] x) => (double y) {s = Mul(x, x) t = Mul(s, x) y = ReduceSum<keepdims = 0>(t)}"
    )
    x, one = np.array([1.0, 2]), np.array(1.0)
    for made, inputs, expected in [
        (api.make("grad", cube, names("x"), None), [x, one], [3, 12]),
        (api.make("jvp", cube, None, names("y")), [x, x], 27),
        (api.make("jacobian", cube, None, None, 0, 1), [x], [3, 12]),
        (api.make("hessian", cube, None, None, 0), [x], [[6, 0], [0, 12]]),
    ]:
        api.call("model_save", made, bytes(tmp_path / "m.onnx"))
        session = api.session(api.make("model_load", bytes(tmp_path / "m.onnx")))
        assert_allclose(
            api.run(session, inputs, [np.empty(()), np.empty(np.shape(expected))])[1], expected
        )
    batched = api.session(api.make("vmap", cube, None, b"items"))
    assert api.ports("session_outputs", batched)[0].dim_names[0] == b"items"
    assert_allclose(api.run(batched, [np.array([x, 2 * x])], [np.empty(2)])[0], [9, 72])


def test_dlpack_in_and_out(api):
    pointer_in = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
        ("PyCapsule_GetPointer", c.pythonapi)
    )
    wrap = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
        ("PyCapsule_New", c.pythonapi)
    )

    def view_of(array):
        capsule, view = array.__dlpack__(), View()
        api.call("tensor_from_dlpack", c.c_void_p(pointer_in(capsule, b"dltensor")), c.byref(view))
        return capsule, view

    class Result:
        def __dlpack__(self, **_):
            return wrap(managed[0], b"dltensor_versioned", None)

    _kept, view = view_of(A)
    managed = (c.c_void_p * 1)()
    api.call(
        "session_run_to_dlpack",
        api.session(api.model(INVERSE)),
        *counted((View * 1)(view)),
        *counted(managed),
        None,
    )
    assert_allclose(np.from_dlpack(Result()), np.linalg.inv(A))
    with pytest.raises(StatusError, match="not dense"):
        view_of(A.mT)


def test_state(api):
    def add_state(model):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1), "total"))
        model.metadata_props.add(key="cofactor.state.total", value="next")

    graph = "g (double[1] x, double[1] total) => (double[1] y, double[1] next)"
    session = api.session(api.model(graph + "{y = Add(x, total) next = Identity(y)}", add_state))
    assert [port.name for port in api.ports("session_inputs", session)] == [b"x"]
    x, y = np.array([2.0]), np.empty(1)
    assert [api.run(session, [x], [y])[0][0] for _ in range(2)] == [3, 5]
    api.call("session_set_state", session, b"total", views(10 * x))
    api.run(session, [x], [y])
    api.call("session_get_state", session, b"total", views(y))
    assert y == 22
    api.call("session_reset_state", session)
    assert api.run(session, [x], [y])[0] == 3


def test_each_kind_of_error_has_its_code_and_names_its_cause(api):
    session, y = api.session(api.model(INVERSE)), np.empty_like(A)
    endless = api.session(
        api.model("""g (double[1] x, bool c) => (double[1] y) {
        y = Loop("", c, x) <body = b (int64 i, bool d, double[1] s) => (bool e, double[1] t) {
            e = Identity(d) t = Sin(s)}> }""")
    )
    for code, says, call in [
        (FAILED, 'Inverse "y".*singular', lambda: api.run(session, [0 * A], [y])),
        (INVALID, 'input "a" is float32', lambda: api.run(session, [np.float32(A)], [y])),
        (INVALID, 'output "y" is float64.3', lambda: api.run(session, [A], [np.empty(3)])),
        (INVALID, "has 1 inputs, not 2", lambda: api.run(session, [A, A], [y])),
        (
            INVALID,
            'input "a": its shape is NULL',
            lambda: api.call(
                "session_run", session, *counted((View * 1)((1, 11, 3))), *counted(views(y)), None
            ),
        ),
        (INVALID, "session is NULL", lambda: api.run(None, [A], [y])),
        (INVALID, "cannot read", lambda: api.make("model_load", b"missing.onnx")),
        (INVALID, '"b"', lambda: api.make("grad", api.model(INVERSE), names("b"), None)),
        (
            TIMED_OUT,
            "time limit",
            lambda: api.run(
                endless, [np.ones(1), np.array(True)], [np.ones(1)], c.byref(RunOptions(0.05))
            ),
        ),
    ]:
        with pytest.raises(StatusError, match=says) as error:
            call()
        assert error.value.args[0] == code
    assert np.isnan(api.run(api.session(api.model(INVERSE), nan_on_failure=1), [0 * A], [y])).all()
