"""Models that one scale for each block of 16-bit integers would ruin."""

import numpy as np
import plait
import pytest
from onnx import TensorProto, helper

from small_models import make_model, port

node = helper.make_node
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def fast_and_plain(nodes, x, dtype="f4", **weights):
    model = make_model(nodes, [port("x", x.dtype, x.shape)], [port("y", dtype, None)], **weights)
    sessions = (
        plait.InferenceSession(model.SerializeToString(), plait.SessionOptions(fast=fast))
        for fast in (True, False)
    )
    return [session.run(None, {"x": x})[0] for session in sessions]


def error_of(y, exact):
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


PRODUCT = node("MatMul", ["x", "w"], ["p"])
INTEGERS = RNG.integers(0, 500, (256, 64)).astype("f4")


def test_a_one_hot_product_selects_exactly():
    nodes = [node("OneHot", ["x", "depth", "values"], ["h"]), node("MatMul", ["h", "w"], ["y"])]
    weights = {"depth": np.int64(256), "values": np.float32([0, 1]), "w": INTEGERS}
    x = np.arange(0, 256, 3)
    assert np.array_equal(fast_and_plain(nodes, x, **weights)[0], INTEGERS[x])


def test_a_triangular_matrix_counts_exactly():
    nodes = [node("Cast", ["x"], ["h"], to=TensorProto.FLOAT), node("MatMul", ["h", "w"], ["y"])]
    x = INTEGERS.T > 250
    y, _ = fast_and_plain(nodes, x, w=np.triu(np.ones((256, 256), "f4")))
    assert np.array_equal(y, x.cumsum(1))


@pytest.mark.parametrize(
    ("last", "dtype"),
    [(node("Floor", ["p"], ["y"]), "f4"), (node("Cast", ["p"], ["y"], to=TensorProto.INT64), "i8")],
    ids=["floor", "cast"],
)
def test_a_product_that_is_truncated_is_exact(last, dtype):
    x = INTEGERS.T % 5
    assert np.array_equal(fast_and_plain([PRODUCT, last], x, dtype, w=INTEGERS)[0], x @ INTEGERS)


def test_a_phase_of_many_turns_keeps_its_sine():
    nodes = [PRODUCT, node("Sin", ["p"], ["y"])]
    assert error_of(*fast_and_plain(nodes, normal(100, 64), w=60 * normal(64, 128))) < 2e-4


def test_a_log_mel_spectrum_keeps_its_faint_bins():
    nodes = [
        PRODUCT,
        node("Mul", ["p", "p"], ["power"]),
        node("MatMul", ["power", "filters"], ["mel"]),
        node("Log", ["mel"], ["y"]),
    ]
    tone = np.sin(np.arange(40 * 400, dtype="f4") / 10).reshape(40, 400) + 1e-4 * normal(40, 400)
    dft = np.cos(np.outer(np.arange(400), np.arange(200)) * np.pi / 200) * np.hanning(400)[:, None]
    filters = np.maximum(0, 1 - abs(np.arange(200)[:, None] - np.linspace(2, 198, 80)) / 2.5)
    y, plain = fast_and_plain(nodes, tone, w=dft.astype("f4"), filters=filters.astype("f4"))
    assert error_of(y, plain) < 2e-4


@pytest.mark.parametrize(
    ("op", "attributes", "inputs", "x_shape", "w_shape", "axes"),
    [
        ("MatMul", {}, "xw", (100, 64), (64, 128), (1, 0)),
        ("Gemm", {"transB": 1}, "xw", (100, 70), (128, 70), (1, 1)),
        ("MatMul", {}, "wx", (128, 200), (1000, 128), (0, 1)),
        ("Conv", {"pads": [1, 1]}, "xw", (2, 64, 50), (128, 64, 3), (1, 1)),
        ("Conv", {"pads": [1] * 4}, "xw", (1, 128, 28, 28), (128, 128, 3, 3), (1, 1)),
    ],
    ids=["matmul", "transposed", "weights_on_the_left", "conv", "winograd"],
)
def test_features_may_be_in_different_units(op, attributes, inputs, x_shape, w_shape, axes):
    def in_units(shape, axis, power):
        units = np.logspace(-2, 4, shape[axis], dtype="f4") ** power
        return normal(*shape) * units.reshape(-1, *[1] * (len(shape) - 1 - axis))

    x, w = in_units(x_shape, axes[0], 1), in_units(w_shape, axes[1], -1)
    assert error_of(*fast_and_plain([node(op, list(inputs), ["y"], **attributes)], x, w=w)) < 1e-3


def test_uneven_weights_keep_an_infinity_to_its_column():
    w = normal(64, 128) * np.logspace(-3, 3, 64, dtype="f4")[:, None]
    w[5, 7], w[9] = np.inf, 0
    y, plain = fast_and_plain([node("MatMul", ["x", "w"], ["y"])], normal(100, 64), w=w)
    assert np.array_equal(np.isfinite(y), np.isfinite(plain))
    assert error_of(np.delete(y, 7, 1), np.delete(plain, 7, 1)) < 1e-3
