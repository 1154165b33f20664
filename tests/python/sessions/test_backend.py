"""`plait.backend`. `test_onnx_ops.py` runs ONNX's node tests through it."""

import os
import subprocess
import sys
import unittest
import warnings

import numpy as np
import onnx.backend.test
import plait
import pytest
from onnx import helper

from folders import BUILD
from small_models import dense, dense_feed, identity, with_onnxruntime


def test_onnx_is_imported_only_with_the_backend():
    program = "import sys, plait; assert 'onnx' not in sys.modules; plait.backend.prepare"
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@pytest.mark.parametrize("backend", [plait.backend, plait.backend.Backend], ids=["module", "class"])
def test_the_runner_of_onnx_takes_the_backend(backend):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(backend).include(r"^test_(relu|sign_model)_cpu$")
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert result.wasSuccessful()
    assert result.testsRun - len(result.skipped) == 2


def test_inputs_go_by_position_or_by_name_and_so_do_outputs():
    feed = dense_feed(3)
    scores, active = with_onnxruntime(dense(), feed)
    prepared = plait.backend.prepare(dense())
    for inputs in (feed, list(feed.values()), tuple(feed.values())):
        outputs = prepared.run(inputs)
        np.testing.assert_allclose([outputs[0], outputs["active"]], [scores, active], atol=1e-5)
    with pytest.raises(plait.Error, match=r"\['features', 'offset'\], got 1"):
        prepared.run(feed["features"])


def test_a_lone_array_is_one_input():
    x = np.arange(6, dtype="f4").reshape(1, 6)
    (y,) = plait.backend.run_model(identity("f4", [1, 6]), x)
    np.testing.assert_array_equal(y, x, strict=True)


def test_a_node_runs_alone():
    x = np.array([-2, 0.5, 3], "f4")
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert plait.backend.run_node(clip, [x, np.float32(1)])["y"].tolist() == [-2, 0.5, 1]
    square = helper.make_node("Mul", ["x", "x"], ["y"])
    assert plait.backend.run_node(square, [x, x])[0].tolist() == [4, 0.25, 9]
    old_clip = helper.make_node("Clip", ["x"], ["y"], min=0.0)
    assert plait.backend.run_node(old_clip, [x], opset_version=10)[0].tolist() == [0, 0.5, 3]


def test_cuda_is_supported_only_where_there_is_a_gpu():
    assert plait.backend.supports_device("CPU")
    assert plait.backend.supports_device("CUDA:0") == (plait.get_device() == "GPU")
    with pytest.raises(plait.Error, match='"TPU" is not available'):
        plait.backend.prepare(dense(), "TPU")
