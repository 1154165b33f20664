"""`plait convert` to an ONNX file: which ops a reader finds, and how ONNX Runtime takes them."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnx_graphs import floats, with_onnxruntime
from onnx_models import assert_same, load, parse, run
from written_models import open_checked


def written(command, model, *flags):
    """By way of a .plait file, so that nothing of `model` is copied."""
    onnx.save(model, "model.onnx")
    command("convert", "model.onnx", "-o", "model.plait")
    command("convert", "model.plait", "-o", "written.onnx", *flags)
    return onnx.load("written.onnx")


def with_weights(model, **shapes):
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(floats(*shape), name))
    return model


def ops_of(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


@pytest.mark.parametrize(
    ("body", "shapes", "ops"),
    [
        (
            "y = Conv<pads = [1, 1, 1, 1]>(x, w, b) z = Relu(y) out = Conv<group = 4>(z, v)",
            {"w": (4, 4, 3, 3), "b": (4,), "v": (4, 1, 1, 1)},
            "Conv Relu Conv",
        ),
        ("y = Conv(x, w) out = Add(y, b)", {"w": (4, 4, 1, 1), "b": (6,)}, "Conv Add"),
        ("out = AveragePool<kernel_shape = [2, 2]>(x)", {}, "AveragePool"),
        ("out = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)", {}, "AveragePool"),
        ("out = GlobalAveragePool(x)", {}, "ReduceMean"),
        ("y = MatMul(x, w) out = Softmax(y)", {"w": (6, 3)}, "MatMul Softmax"),
        ("out = LayerNormalization(x, w, b)", {"w": (6,), "b": (6,)}, "LayerNormalization"),
        ("y = Gelu(x) out = LogSoftmax<axis = 1>(y)", {}, "Gelu LogSoftmax"),
    ],
)
def test_a_layer_comes_out_as_its_own_op(command, body, shapes, ops):
    model = with_weights(parse("float[n, 4, 5, 6] x", body, opset=20), **shapes)
    result = written(command, model)
    assert ops_of(result) == ops.split()
    assert {tensor.name for tensor in result.graph.initializer} == shapes.keys()
    for x in (floats(2, 4, 5, 6), floats(0, 4, 5, 6)):
        assert_same(run(open_checked("written.onnx"), [x]), run(load(model), [x]))


@pytest.mark.parametrize("kind", ["f16", "bf16", "int8", "int4"])
def test_narrow_weights_stay_narrow(command, kind):
    model = with_weights(parse("float[n, 256] x", "out = MatMul(x, w)"), w=(256, 64))
    written(command, model, "--weights", kind)
    assert Path("written.onnx").stat().st_size < 0.55 * Path("model.onnx").stat().st_size
    command("convert", "model.onnx", "-o", "narrow.plait", "--weights", kind)
    x = floats(3, 256)
    np.save("x.npy", x)
    command("run", "narrow.plait", "-i", "x=x.npy", "-o", "y.npy")
    assert_same(run(open_checked("written.onnx"), [x]), [np.load("y.npy")], atol=1e-4)


@pytest.mark.parametrize("reads_bits", [False, True])
def test_signed_codes_may_be_pooled_and_rearranged(command, reads_bits):
    body = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        p = MaxPool<kernel_shape = [2]>(d) t = Transpose<perm = [0, 2, 1]>(p) out0 = Exp(t)"""
    body += " y, out1 = MaxPool<kernel_shape = [2]>(x)" * reads_bits
    model = parse("float[n, 3, 8] x", body, weights="float s = {0.02}, int8 z = {-5}")
    ops = ops_of(written(command, model))
    assert reads_bits or ops[:3] == ["QuantizeLinear", "DequantizeLinear", "MaxPool"]
    x = [floats(2, 3, 8)]
    assert_same(run(open_checked("written.onnx"), x), run(load(model), x))


def test_an_average_pool_may_lie_between_quantizations(command):
    body = "d = DequantizeLinear(x, s, z) p = AveragePool<kernel_shape = [3]>(d) "
    body += "out = QuantizeLinear(p, s, z)"
    model = parse("uint8[1, 2, 4] x", body, weights="float s = {0.5}, uint8 z = {3}")
    written(command, model)
    x = [np.arange(0, 24, 3, dtype=np.uint8).reshape(1, 2, 4)]
    assert_same(run(open_checked("written.onnx"), x), run(load(model), x))


def test_a_fixed_size_is_the_only_one(command):
    onnx.save(parse("float[n] x", "out = Relu(x)"), "model.onnx")
    command("convert", "model.onnx", "-o", "written.onnx", "--dim", "n=3")
    assert open_checked("written.onnx").get_inputs()[0].shape == [3]


def test_an_unchanged_model_keeps_its_file(command):
    model = parse("float[2] x", "out = Celu(x)")
    onnx.save(model, "model.onnx")
    command("convert", "model.onnx", "-o", "copy.onnx")
    assert Path("copy.onnx").read_bytes() == model.SerializeToString()


def test_a_size_that_plait_refuses_is_refused_there_too(command):
    written(command, parse("float[n] x", "out0, out1 = Split(x, s)", weights="int64[2] s = {1, 2}"))
    session = open_checked("written.onnx")
    assert [y.shape for y in run(session, [floats(3)])] == [(1,), (2,)]
    with pytest.raises(Exception, match=r"check: .*Split|check: .*out0"):
        run(session, [floats(4)])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_strided_window_that_exceeds_its_image_gives_no_partial_result(command, op):
    model = parse("float[1, 2, n] x", f"out = {op}<kernel_shape=[3], strides=[2]>(x)")
    written(command, model)
    session = open_checked("written.onnx")
    for x in (floats(1, 2, 3), floats(1, 2, 8)):
        assert_same(run(session, [x]), run(load(model), [x]))
    with pytest.raises(Exception, match="a window must fit its image"):
        run(session, [floats(1, 2, 2)])


def test_a_nan_and_minus_infinity_pass_through_a_pool(command):
    model = parse("float[1, 16, 2, 6] x", "out = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)")
    written(command, model)
    x = floats(1, 16, 2, 6)
    x[..., :2] = -np.inf
    x[:, ::2, 0, 2] = x[:, 1::2, 1, 3] = np.nan
    assert_same(run(open_checked("written.onnx"), [x]), run(load(model), [x]))


@pytest.mark.parametrize("reads_bits", [False, True])
def test_random_ops_draw_anew_and_a_seed_repeats_the_calls(command, reads_bits):
    body = "out0 = RandomUniformLike<seed = 3.0>(x) out1 = RandomNormalLike(x)"
    body += " y, out2 = MaxPool<kernel_shape = [2]>(x)" * reads_bits
    result = written(command, parse("float[1, 1, 4000] x", body))
    assert result.opset_import[0].version == (26 if reads_bits else 20)
    x, session = [floats(1, 1, 4000)], open_checked("written.onnx")
    first, second = run(session, x), run(session, x)
    assert (first[0] != second[0]).mean() > 0.99
    assert (first[1] != second[1]).mean() > 0.99
    assert abs(first[1].std() - 1) < 0.2
    np.testing.assert_array_equal(run(with_onnxruntime(result), x)[0], first[0])


def test_a_norm_that_is_spelled_out_in_f16_opens_in_onnx_runtime(command):
    body = """mean = ReduceMean<axes = [-1]>(x) centered = Sub(x, mean) square = Pow(centered, two)
        variance = ReduceMean<axes = [-1]>(square) safe = Add(variance, epsilon) spread = Sqrt(safe)
        unit = Div(centered, spread) scaled = Mul(unit, scale) out = Add(scaled, bias)"""
    model = parse("float16[n, 8] x", body)
    for name, value in {"two": 2, "epsilon": 1e-3, "scale": floats(8), "bias": floats(8)}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(value, "f2"), name))
    written(command, model)
    x = floats(3, 8).astype("f2")
    assert_same(run(open_checked("written.onnx"), [x]), run(load(model), [x]), 2e-3, 2e-3)


def test_an_onnx_file_without_an_extension_is_not_converted_over_itself(command):
    stored = parse("float[2] x", "out = Relu(x)").SerializeToString()
    Path("model").write_bytes(stored)
    assert "both the model and the output" in command.refuses("convert", "model", "-o", "model")
    assert Path("model").read_bytes() == stored
