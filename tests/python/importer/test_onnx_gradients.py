"""The slopes of imported ops at awkward inputs, read from one step of `plait train`."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnx_models import load, parse, run

WIDE = [-100, -0.5, 0, 0.5, 100]
NARROW = [-0.5, 0, 1e-9, 0.5]
AROUND_KINK = [-100, -0.75, 0.75, 100]
ZEROS = [0, 0]

SMOOTH = ["Asinh", "Celu", "Elu", "Erf", "Gelu", 'Gelu<approximate = "tanh">', "HardSigmoid"]
SMOOTH += ["HardSwish", "Mish", "Shrink<lambd = 0.25>", "Sigmoid", "Softplus", "Softsign", "Swish"]
SMOOTH += ["Atan", "Tanh", "ThresholdedRelu"]
SLOPES = [
    *[(op, WIDE) for op in SMOOTH],
    *[(op, AROUND_KINK) for op in ("LeakyRelu", "Relu", "Selu")],
    *[(op, NARROW) for op in ("Acos", "Asin", "Atanh", "Cosh", "Expm1", "Log1p", "Sinh")],
    ("Acosh", [1.5, 100]),
]
FLAT_AT_ZERO = [
    "GlobalLpPool",
    "LpNormalization",
    "LpNormalization<p = 1>",
    "LpPool<kernel_shape = [2], p = 3>",
    "ReduceL2",
    "Sign",
]


def save(body, values):
    """`body` leads from the weight `a` to `z`, which the input scales."""
    weight = f"float[1, 1, {len(values)}] a = {{{', '.join(map(str, values))}}}"
    onnx.save(parse("float[1, 1, 1] x", f"{body} out = Mul(z, x)", 24, weight), "model.onnx")


def train(labels):
    np.savez("data.npz", x=np.ones((1, 1, 1), "f4"), y=labels)
    flags = f"--loss mse --optimizer sgd --lr {labels.size / 2} --steps 1 -o out.onnx"
    return f"train model.onnx --data data.npz --label y {flags}".split()


def slopes(command, op, values):
    """With each error 1, the step takes from each weight the slope of the outputs' sum."""
    save(f"z = {op}(a)", values)
    (outputs,) = run(load(onnx.load("model.onnx")), [np.ones((1, 1, 1), "f4")])
    command(*train(outputs - 1))
    return values - numpy_helper.to_array(onnx.load("out.onnx").graph.initializer[0]).ravel()


@pytest.mark.parametrize(("op", "values"), SLOPES, ids=[op for op, _ in SLOPES])
def test_a_slope_agrees_with_differences_in_f64(command, op, values):
    session = load(parse("double[n] a", f"out = {op}(a)", 24))
    above, below = (run(session, [np.add(values, step)])[0] for step in (1e-6, -1e-6))
    np.testing.assert_allclose(slopes(command, op, values), (above - below) / 2e-6, atol=1e-4)


def assert_flat_at_zero(command, body):
    save(f"{body} z = Add(flat, a)", ZEROS)
    command(*train(np.full((1, 1, 2), -1, "f4")))
    weight = numpy_helper.to_array(onnx.load("out.onnx").graph.initializer[0])
    np.testing.assert_array_equal(weight.ravel(), [-1, -1])


@pytest.mark.parametrize("op", FLAT_AT_ZERO)
def test_an_op_has_no_slope_at_zero(command, op):
    assert_flat_at_zero(command, f"flat = {op}(a)")


def test_a_query_that_sees_no_key_passes_no_gradient(command):
    body = """mask = Constant<value = bool[1, 1] {0}>()
        flat = Attention<q_num_heads = 1, kv_num_heads = 1>(a, a, a, mask)"""
    assert_flat_at_zero(command, body)


def test_training_without_any_gradient_is_refused(command):
    save("z = Floor(a)", ZEROS)
    assert "gets a gradient" in command.refuses(*train(np.ones((1, 1, 2), "f4")))
