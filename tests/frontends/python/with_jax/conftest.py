"""JAX is the reference of these tests, which are left out without it."""

import importlib.util
import os

import pytest

if importlib.util.find_spec("jax") is None and "COFACTOR_REQUIRE_DOWNLOADS" not in os.environ:
    collect_ignore_glob = ["test_*.py"]

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # other tests share the GPU


@pytest.fixture(autouse=True)
def _on_the_cpu():
    import jax

    jax.config.update("jax_disable_most_optimizations", True)  # the reference compiles faster
    with jax.default_device(jax.devices("cpu")[0]):
        yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64():
        yield
