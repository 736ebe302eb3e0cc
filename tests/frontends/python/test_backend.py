"""cofactor.backend, under the runner that ONNX has for backends."""

import unittest

import numpy as np
import onnx
import onnx.backend.test
import pytest
from node_tests import FOLDER, is_in_scope
from numpy.testing import assert_array_equal
from onnx.backend.test.loader import load_model_tests

from cofactor import backend


def test_onnxs_runner_passes_the_node_tests_in_scope(node_tests, device, monkeypatch):
    def load_ours(kind):
        return load_model_tests(FOLDER.parent, FOLDER.name) if kind == "node" else []

    monkeypatch.setattr(onnx.backend.test.runner, "load_model_tests", load_ours)
    in_scope = filter(is_in_scope, node_tests)
    cases = onnx.backend.test.BackendTest(backend).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    unittest.TestSuite(cases(f"{folder.name}_{device}") for folder in in_scope).run(result)
    assert result.errors + result.failures + result.skipped == []
    assert result.testsRun >= 1420


def test_a_node_runs_by_itself():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_array_equal(backend.run_node(node, [np.int32([1, 5]), np.int32(3)])["y"], [1, 3])


def test_inputs_and_options_reach_the_session(parse):
    model = parse("g (double[1,1] a) => (double[1,1] y) {y = cofactor.linalg.Inverse(a)}")
    for inputs in [np.full((1, 1), 4.0), [np.full((1, 1), 4.0)], {"a": [[4]]}]:
        assert backend.run_model(model, inputs).y == 0.25
    assert np.isnan(backend.run_model(model, np.zeros((1, 1)), on_failure="nan")[0])
    with pytest.raises(ValueError, match="needs 1 inputs, not 0"):
        backend.run_model(model, [])


def test_it_says_what_it_supports(parse, why_no_gpu):
    assert backend.is_compatible(parse("g (float x) => (float y) {y = Neg(x)}"))
    assert not backend.is_compatible(parse("g (float x) => (float y) {y = StringNormalizer(x)}"))
    supported = [backend.supports_device(device) for device in ("CPU", "CUDA", "TPU")]
    assert supported == [True, not why_no_gpu, False]
