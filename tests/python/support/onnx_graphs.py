"""Whole models in ONNX's text syntax, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

from onnx_models import assert_same, load, run


def model_of(text, opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(f"{header} test {text}")


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def with_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_agrees(model, runs):
    """One session serves all `runs`, each of which is a list of inputs."""
    ours, theirs = load(model), with_onnxruntime(model)
    for inputs in runs:
        arrays = [np.asarray(x) for x in inputs]
        assert_same(run(ours, arrays), run(theirs, arrays))
