"""The first sample of docs/reference/python-tensors.md, with its files and a check of its work."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from manual import samples
from small_models import make_model, port

SOURCE = samples("python")["python-tensors_1"]
REPORT = "\nnp.savez('report', values=values, dw=dw, losses=losses)\n"

RANDOM = np.random.default_rng(0)
INPUT = RANDOM.normal(size=(8, 5)).astype(np.float32)
LABEL = RANDOM.integers(3, size=8)
WEIGHT = RANDOM.normal(size=(5, 3)).astype(np.float32)


def write_files():
    nodes = [helper.make_node("MatMul", ["input", "weight"], ["logits"])]
    ports = [port("input", "f4", ["batch", 5])], [port("logits", "f4", ["batch", 3])]
    onnx.save(make_model(nodes, *ports, weight=WEIGHT), "model.onnx")
    np.savez("data", input=INPUT, label=LABEL)


def run_file(path, x):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def check_files():
    """After `SOURCE + REPORT` has run."""
    report = np.load("report.npz")
    np.testing.assert_allclose(report["values"], [[0] * 4, [0.2] * 4], atol=1e-6)
    x = np.arange(6).reshape(2, 3)
    slopes = (1 - np.tanh(0.1 * x.sum(1)) ** 2) / 8
    np.testing.assert_allclose(report["dw"], [slopes @ x] * 4, rtol=1e-5)

    weight, losses = WEIGHT, []
    for _ in range(5):
        odds = np.exp(INPUT @ weight)
        chances = odds / odds.sum(1, keepdims=True)
        losses.append(-np.log(chances[range(8), LABEL]).mean())
        weight = weight - 0.05 * INPUT.T @ (chances - np.eye(3)[LABEL]) / 8
    np.testing.assert_allclose(report["losses"], losses, rtol=1e-5)
    np.testing.assert_allclose(run_file("tuned.onnx", INPUT), INPUT @ weight, atol=1e-5)

    a = INPUT[:3, :3].copy()
    np.testing.assert_allclose(run_file("traced.onnx", a), np.sort(np.exp(a) @ a[::-1]), atol=1e-5)
