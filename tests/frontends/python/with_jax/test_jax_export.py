"""Models that cofactor.jax.export writes, and the programs of the benchmark."""

import importlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from jax import lax
from jax_comparison import agrees, assert_same, normal

import cofactor
from cofactor import Session
from cofactor.jax import export


def operators(graph):
    inner = (operators(a.g) for node in graph.node for a in node.attribute)
    return {node.op_type for node in graph.node}.union(*inner)


def test_a_file_has_names_loops_and_linear_algebra(tmp_path):
    def f(weights, z):
        def step(x, row):
            x = lax.cond(row[0] > 0, jnp.linalg.solve, jnp.matmul, weights["a"], x)
            return lax.while_loop(lambda x: x @ x > 1, lambda x: x / 2, x + row), x

        la, a = jnp.linalg, weights["a"]
        return lax.scan(step, z[0], z)[1], {
            "more": jax.vmap(la.inv)(a[None]) * la.det(a) + jax.scipy.linalg.expm(a)
        }

    a, z = normal(2, 2, dtype=np.float32), normal(5, 2, dtype=np.float32)
    model = export(f, ({"a": a}, z), tmp_path / "f.onnx")
    assert [y.name for y in model.outputs] == ["output_0", "output_1_more"]
    found = operators(onnx.load(tmp_path / "f.onnx").graph)
    assert found >= {"Scan", "Loop", "If", "Solve", "Inverse", "Det", "MatrixExp"}
    assert "LuFactor" not in found
    results = Session(tmp_path / "f.onnx").run(None, {"weights_a": a, "z": z})
    assert_same(results, jax.tree.leaves(jax.jit(f)({"a": a}, z)))


def test_a_function_that_shares_a_name_with_jax_keeps_its_meaning():
    @jax.jit
    def inv(a):
        return 1 / a

    agrees(lambda a: inv(a), normal(2, 2, dtype=np.float32))


def test_custom_rules_are_written_up_to_an_order():
    @jax.custom_jvp
    def f(x):
        return x

    f.defjvp(lambda x, t: (f(*x), 3 * f(*x) * t[0]))
    model = export(lambda x: f(x), (1.0,), input_names=["x"], output_names=["y"])
    second = cofactor.hessian(model, ["x"], ["y"])
    assert Session(second).run(["d2_y_d_x_d_x"], {"x": 2.0}) == [jax.grad(jax.grad(f))(2.0)]
    with pytest.raises(NotImplementedError, match="custom_jvp_call at test_jax_export"):
        cofactor.grad(second, ["x"], ["d2_y_d_x_d_x"])


def test_bad_arguments():
    with pytest.raises(TypeError, match="tuple"):
        export(jnp.sin, jnp.ones(2))
    with pytest.raises(ValueError, match="2 names for 1 inputs"):
        export(jnp.sin, (1.0,), input_names=["a", "b"])
    with pytest.raises(ValueError, match='named "a"'):
        export(jnp.sin, (1.0,), input_names=["a"], output_names=["a"])
    with pytest.raises(ValueError, match="no array"):
        export(lambda x: None, (1.0,))


@pytest.fixture
def plan_of(cofactor):
    def plan(f, *args):
        names = [x.name for x in export(f, args, "model.onnx").inputs]
        np.savez("in.npz", **dict(zip(names, args, strict=True)))
        return cofactor("inspect", "model.onnx", "--plan", "-i", "in.npz").stdout

    return plan


def _rows(z):
    return lax.fori_loop(0, len(z), lambda i, x: jnp.sin(x + z[i] * i).at[0].add(1), z[0])


def _windows(z):
    return lax.fori_loop(0, 90, lambda i, x: x / 2 + lax.dynamic_slice_in_dim(z, i, 4), z[:4])


def _newton(z):
    def step(carry):
        return carry[0] + 1, (carry[1] + z[0] ** 2 / carry[1]) / 2

    return lax.while_loop(lambda c: (c[0] < 20) & (c[1].max() > 1e-3), step, (0, z[1] ** 2))[1]


@pytest.mark.parametrize("f", [_rows, _windows, _newton])
def test_loops_with_counters_are_fused(plan_of, f):
    z = normal(100, 3, dtype=np.float32)
    assert "stage 1 of 1\n" in plan_of(f, z)
    agrees(f, z, gradient=False, tolerance=1e-3)


@pytest.mark.usefixtures("torch", "x64")
@pytest.mark.parametrize(
    ("family", "name", "count"),
    [
        ("tracking", "rts_smoother", 32),
        ("tracking", "ukf", 32),
        ("tracking", "particles", 100),
        ("control", "ilqr", None),
        ("control", "riccati", None),
        ("navigation", "eskf", 32),
        ("kinematics", "ik", 32),
    ],
)
def test_the_programs_of_the_benchmark(monkeypatch, plan_of, family, name, count):
    monkeypatch.syspath_prepend(Path(__file__).parents[4] / "tools")
    make = getattr(importlib.import_module(f"benchmarks.workloads.{family}"), name)
    f = getattr(importlib.import_module("benchmarks.workloads.jax_robotics"), name)
    arguments = [x.numpy() for x in (make(count) if count else make())[1]]
    agrees(f, *arguments, gradient=False, tolerance=1e-6)
    if name != "ik":  # whose loop tests the whole batch
        assert "stage 1 of 1\n" in plan_of(f, *arguments)
