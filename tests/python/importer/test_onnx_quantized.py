"""The quantized ops, against exact arithmetic and ONNX Runtime."""

import gzip
import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import plait
import pytest
from ml_dtypes import float8_e4m3fn, iinfo, int2, int4, uint4
from numpy import float16, float32, int8, int16, int32, int64, uint8, uint16
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from folders import ROOT
from onnx_models import assert_same, load, parse, run
from single_ops import Node, fixed

RANDOM = np.random.default_rng(0)
MICROSOFT = "com.microsoft."


def reals(*shape, dtype=float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def codes(dtype, *shape):
    return np.asarray(RANDOM.integers(iinfo(dtype).min, iinfo(dtype).max + 1, shape)).astype(dtype)


def scales(*shape, size=0.05):
    return fixed(size * (1 + RANDOM.random(shape)), float32)


def quantized(dtype, *shape):
    """The three inputs that stand for a tensor of floats."""
    return codes(dtype, *shape), scales(), fixed(codes(dtype))


@pytest.mark.parametrize("dtype", [int8, uint8, int16, uint16])
def test_quantizing_rounds_to_even_before_the_zero_point_and_saturates(dtype):
    x = float32([1, 3, 5, -1, -3, 1e30, np.inf, -1e30, -np.inf, np.nan])
    low, high = iinfo(dtype).min, iinfo(dtype).max
    results = Node("QuantizeLinear", x, float32(2), dtype(7)).by_plait(symbolic=True)
    assert_same(results, [dtype([7, 9, 9, 7, 5, high, high, low, low, low])])


def test_the_division_has_the_precision_of_the_scale_or_the_stated_one():
    def result(**attributes):
        inputs = float32([2049]), float16(1)
        node = Node(
            "QuantizeLinear", *inputs, output_dtype=TensorProto.INT16, opset=23, **attributes
        )
        return node.by_plait(symbolic=True)[0].tolist()

    assert (result(), result(precision=TensorProto.FLOAT)) == ([2048], [2049])


def test_dequantizing_to_f16_does_not_overflow_on_the_way():
    node = Node("DequantizeLinear", uint16([65535]), float32(0.25), output_dtype=10, opset=23)
    assert_same(node.by_plait(symbolic=True), [float16([16384])], rtol=0)


@pytest.mark.parametrize("dtype", [int4, uint4])
@pytest.mark.parametrize("zero", ["zero point", "attribute"])
def test_quantizing_to_4_bits_feeds_dequantizing_and_casts(dtype, zero):
    data_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    more = ", zero" if zero == "zero point" else ""
    stated = "" if more else f", output_dtype = {data_type}"
    model = parse(
        "float[n, 5] x",
        f"""q = QuantizeLinear<block_size = 2{stated}>(x, scale{more})
            out = DequantizeLinear<block_size = 2>(q, scale{more})
            out_codes = Cast<to = 6>(q)""",
        opset=21,
    )
    scale, zeros = scales(3, 3, size=0.2).value, codes(dtype, 3, 3)
    model.graph.initializer.append(numpy_helper.from_array(scale, "scale"))
    model.graph.node.insert(
        0, helper.make_node("Constant", [], ["zero"], value=numpy_helper.from_array(zeros))
    )
    x = 3 * reals(3, 5)
    scale, zeros = (a.repeat(2, 1)[:, :5] for a in (scale, zeros.astype(float32) * bool(more)))
    q = (np.rint(x / scale) + zeros).clip(iinfo(dtype).min, iinfo(dtype).max)
    assert_same(run(load(model), [x]), [(q - zeros) * scale, q.astype(int32)], rtol=0, atol=0)


def test_4_bit_weights_may_be_stored_as_integers_or_outside(tmp_path):
    node = Node("DequantizeLinear", fixed([-8, 7, -1], int4), float32(2))
    onnx.save(node.model(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    outside = plait.InferenceSession(tmp_path / "m.onnx")
    model = node.model()
    model.graph.initializer[0].CopyFrom(
        helper.make_tensor("in0", TensorProto.INT4, [3], [-8, 7, -1])
    )
    for session in [outside, load(model)]:
        assert_same(session.run(None, node.feeds), [float32([-16, 14, -2])])


@pytest.mark.parametrize(
    ("left", "right", "left_zero", "right_zero"),
    [
        (uint8((0, 255)).repeat(300)[None], np.full((600, 3), -128, int8), uint8(255), int8(127)),
        (codes(int8, 5, 9), codes(uint8, 9, 17), codes(int8, 5), codes(uint8, 17)),
        (codes(uint8, 2, 1, 5, 9), codes(int8, 3, 9, 4), codes(uint8, 2, 1, 5, 1), None),
        (codes(int8, 5, 9), codes(int8, 3, 9, 4), None, codes(int8, 3, 1, 4)),
        (codes(uint8, 9), codes(uint8, 2, 9, 4), codes(uint8, 1), codes(uint8, 4)),
        (codes(uint8, 2, 5, 9), codes(int8, 9), codes(uint8, 5), codes(int8)),
        (codes(uint8, 2, 0), codes(int8, 0, 3), codes(uint8), codes(int8)),
    ],
)
def test_integer_products_are_exact(left, right, left_zero, right_zero):
    per_row = left_zero is not None and left_zero.ndim == 1 and left.ndim > 1
    a = left.astype(int32) - (
        0 if left_zero is None else left_zero[:, None] if per_row else left_zero
    )
    b = right.astype(int32) - (0 if right_zero is None else right_zero)
    assert_same(
        Node("MatMulInteger", left, right, left_zero, right_zero).by_plait(symbolic=True), [a @ b]
    )


@pytest.mark.parametrize(
    ("shape", "kernel", "attributes"),
    [
        ((2, 4, 7, 6), (6, 2, 3, 2), {"group": 2, "pads": [1, 0, 2, 3], "dilations": [1, 2]}),
        ((1, 9, 8, 7), (9, 1, 3, 3), {"group": 9, "strides": [2, 4], "auto_pad": "SAME_LOWER"}),
        ((1, 3, 9), (5, 3, 4), {"auto_pad": "SAME_UPPER"}),
    ],
)
def test_integer_convolutions_pad_with_the_zero_point(shape, kernel, attributes):
    x, x_zero = codes(uint8, *shape), codes(uint8)
    w, w_zero = codes(int8, *kernel), codes(int8, kernel[0])
    centered = x - x_zero.astype(float32), (w.T - w_zero.astype(float32)).T.copy()
    (exact,) = Node("Conv", *centered, **attributes).by_onnxruntime()
    node = Node("ConvInteger", x, fixed(w), x_zero, fixed(w_zero), **attributes)
    assert_same(node.by_plait(symbolic=True), [exact.astype(int32)])


def test_a_quantized_product_saturates():
    one, zero = float32(1), int8(0)
    inputs = int8([[100], [-100]]), one, zero, int8([[2, 1]]), one, zero, one, zero
    assert_same(
        Node("QLinearMatMul", *inputs).by_plait(symbolic=True), [int8([[127, 100], [-128, -100]])]
    )


def test_dynamic_quantization_covers_zero_and_survives_an_empty_range():
    model = Node("DynamicQuantizeLinear", reals(1, 1), outputs=3).model(symbolic=True)
    ours, theirs = load(model), onnxruntime.InferenceSession(model.SerializeToString())
    for x in [reals(9, 33), abs(reals(2, 3)), -abs(reals(2, 3)), 0 * reals(2, 2), reals(0, 3)]:
        assert_same(run(ours, [x]), run(theirs, [x]), rtol=0, atol=0)


def matmul_n_bits(bits, depth, zero, *more, dtype=float32, n=7, block=16, x=None, **attributes):
    blocks = -(-depth // block)
    zero = {
        "none": None,
        "packed": fixed(codes(uint8, n, -(-blocks * bits // 8))),
        "float": fixed(2 ** (bits - 1) + reals(n, blocks)),
    }[zero]
    packed = fixed(codes(uint8, n, blocks, block * bits // 8))
    x = reals(2, 3, depth, dtype=dtype) if x is None else x
    inputs = x, packed, fixed(scales(n * blocks).value, dtype), zero, *more
    attributes |= {"K": depth, "N": n, "bits": bits, "block_size": block}
    return Node(MICROSOFT + "MatMulNBits", *inputs, **attributes)


def layer(op, *inputs, size=0.05, dtype=uint8, **attributes):
    output = scales(size=size), fixed(100, dtype)
    return Node(MICROSOFT + op, *inputs, *output, **attributes)


def gemm_inputs(bias):
    return *quantized(uint8, 9, 5), codes(uint8, 4, 9), scales(4), fixed(codes(uint8, 4)), bias


# ONNX Runtime's products of u8 and i8 saturate on some CPUs, so these have one signedness.
EXACTLY_AS_ONNXRUNTIME = {
    "quantize per axis": Node("QuantizeLinear", reals(2, 3, 9), scales(9), axis=-1, opset=13),
    "quantize nothing": Node("QuantizeLinear", reals(0, 3), scales(1), opset=10),
    "quantize blocks": Node(
        "QuantizeLinear", reals(7, 3), scales(3, 3).value, codes(int8, 3, 3), axis=0, block_size=3
    ),
    "dequantize a bias": Node("DequantizeLinear", int32([2**31 - 1, -5]), scales(2), axis=0),
    "dequantize nibbles": Node(
        "DequantizeLinear", fixed(codes(int4, 3, 7)), scales(3), fixed(codes(int4, 3)), axis=0
    ),
    "microsoft quantize": Node(MICROSOFT + "QuantizeLinear", reals(9), scales(), fixed(9, uint16)),
    "microsoft dequantize": Node(MICROSOFT + "DequantizeLinear", *quantized(int16, 9)),
    "product": Node(
        "QLinearMatMul", *quantized(uint8, 2, 5, 30), codes(uint8, 30, 9), scales(9),
        fixed(codes(uint8, 9)), scales(size=4), fixed(101, uint8),
    ),
    "convolution": Node(
        "QLinearConv", *quantized(uint8, 2, 4, 6, 5), fixed(codes(uint8, 6, 4, 3, 3)), scales(6),
        fixed([120] * 6, uint8), scales(size=3), fixed(101, uint8),
        fixed(codes(int16, 6), int32), pads=[1, 1, 1, 1],
    ),
    "gemm": layer("QGemm", *gemm_inputs(int32([9, -900, 0, 5])), size=2, transA=1, transB=1),
    "gather nibbles": Node(
        MICROSOFT + "GatherBlockQuantized", fixed(codes(int4, 5, 40)), int64([[4, -1], [0, 5]]),
        scales(5, 3), fixed(codes(int4, 5, 3)), block_size=16,
    ),
    "gather packed bytes": Node(
        MICROSOFT + "GatherBlockQuantized", fixed(codes(uint8, 5, 24)), int64([3, 0]),
        scales(5, 3), fixed(codes(uint8, 5, 2)), block_size=16,
    ),
}  # fmt: skip

CLOSE_TO_ONNXRUNTIME = {
    "4 bits": matmul_n_bits(4, 40, "none", None, fixed(reals(7))),
    "4 bits, packed zeros": matmul_n_bits(4, 40, "packed"),
    "4 bits, float zeros": matmul_n_bits(4, 32, "float"),
    "4 bits, groups": matmul_n_bits(4, 48, "float", fixed(np.arange(48) % 3, int32)),
    "4 bits, f16": matmul_n_bits(4, 32, "none", dtype=float16),
    "4 bits, wide": matmul_n_bits(4, 300, "packed", None, fixed(reals(83)), n=83, block=128),
    "4 bits, wide, f16": matmul_n_bits(4, 64, "packed", dtype=float16, n=83, block=32),
    "4 bits, reordered": matmul_n_bits(
        4, 90, "none", fixed(RANDOM.permutation(90) // 16, int32), n=83
    ),
    "4 bits, uneven groups": matmul_n_bits(
        4, 96, "float", fixed(RANDOM.integers(0, 6, 96), int32), n=83
    ),
    "8 bits": matmul_n_bits(8, 20, "none"),
    "8 bits, packed zeros": matmul_n_bits(8, 48, "packed"),
    "2 bits": matmul_n_bits(2, 40, "none", None, fixed(reals(7))),
    "2 bits, packed zeros": matmul_n_bits(2, 300, "packed", n=83, block=32),
    "2 bits, float zeros": matmul_n_bits(2, 128, "float", n=83, block=64),
    "gemm to floats": Node(MICROSOFT + "QGemm", *gemm_inputs(None), transA=1, transB=1, alpha=0.5),
    "dynamic product": Node(
        MICROSOFT + "DynamicQuantizeMatMul", reals(2, 3, 9), *quantized(uint8, 9, 4), reals(4)
    ),
    "product to floats": Node(
        MICROSOFT + "MatMulIntegerToFloat", codes(uint8, 3, 9), codes(uint8, 9, 4), scales(1),
        scales(4), codes(uint8, 1), codes(uint8, 4), reals(4),
    ),
    "add": layer("QLinearAdd", *quantized(int8, 3, 9), *quantized(int8, 9), dtype=int8),
    "multiply": layer("QLinearMul", *quantized(uint8, 3, 1), *quantized(uint8, 3, 9), size=0.5),
    "sigmoid": layer("QLinearSigmoid", *quantized(uint8, 40), size=0.005),
    "leaky relu": layer("QLinearLeakyRelu", *quantized(uint8, 40), alpha=0.3),
    "where": layer("QLinearWhere", reals(9) > 0, *quantized(uint8, 9), *quantized(uint8, 9)),
    "global pool": layer("QLinearGlobalAveragePool", *quantized(uint8, 2, 3, 4, 5)),
    "global pool, channels last": layer(
        "QLinearGlobalAveragePool", *quantized(uint8, 2, 3, 4, 5), channels_last=1
    ),
    "pool": layer(
        "QLinearAveragePool", *quantized(uint8, 1, 2, 6, 5), kernel_shape=[3, 2], pads=[1, 0, 1, 1]
    ),
    "concat": Node(
        MICROSOFT + "QLinearConcat", scales(), fixed(9, uint8), *quantized(uint8, 2, 3),
        *quantized(uint8, 2, 4), axis=-1,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", EXACTLY_AS_ONNXRUNTIME)
def test_results_are_onnxruntimes(name):
    node = EXACTLY_AS_ONNXRUNTIME[name]
    assert_same(node.by_plait(symbolic=True), node.by_onnxruntime(), rtol=0, atol=0)


@pytest.mark.parametrize("name", CLOSE_TO_ONNXRUNTIME)
def test_results_are_close_to_onnxruntimes(name):
    """The integers may differ where a tie is broken by rounding in another order."""
    node = CLOSE_TO_ONNXRUNTIME[name]
    for got, wanted in zip(node.by_plait(symbolic=True), node.by_onnxruntime(), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        rtol, atol = {float32: (1e-5, 1e-4), float16: (2e-3, 2e-3)}.get(got.dtype.type, (0, 1))
        np.testing.assert_allclose(got.astype("f8"), wanted.astype("f8"), rtol, atol)


@pytest.mark.parametrize("groups", [RANDOM.permutation(90) // 16, RANDOM.integers(0, 6, 90)])
def test_packed_zero_points_follow_the_groups_too(groups):
    """ONNX Runtime's CPU kernel does not apply packed zero points by their groups."""
    node = matmul_n_bits(4, 90, "packed", fixed(groups, int32), n=83)
    weights, scale, zero, _ = (x.reshape(len(x), -1) for x in node.fixed.values())
    weights, zero = (np.stack([x & 15, x >> 4], -1).reshape(83, -1) for x in (weights, zero))
    exact = (weights[:, :90] - float32(zero)[:, groups]) * scale.reshape(83, -1)[:, groups]
    assert_same(node.by_plait(symbolic=True), [node.feeds["in0"] @ exact.T], 1e-5, 1e-4)


def by_precise_plait(node):
    options = plait.SessionOptions()
    options.precise = True
    return plait.InferenceSession(node.model().SerializeToString(), options).run(None, node.feeds)


@pytest.mark.parametrize(
    ("bits", "zero", "block"), [(2, "packed", 32), (4, "none", 32), (8, "packed", 128)]
)
def test_8_bit_activations_err_no_more_than_onnxruntimes(bits, zero, block):
    node = matmul_n_bits(bits, 300, zero, n=83, block=block, accuracy_level=4)
    (exact,) = by_precise_plait(node)
    ours, theirs = (np.linalg.norm(y - exact) for (y,) in (node.by_plait(), node.by_onnxruntime()))
    assert ours <= 1.2 * theirs < 0.02 * np.linalg.norm(exact)


def test_8_bit_activations_keep_each_row_and_each_block_to_itself():
    x = reals(8, 128)
    x[1] = 0
    x[2] *= 1e-36
    x[3] *= 1e30
    x[4, :32] *= 1e6
    x[5, 70], x[6, 3] = np.nan, np.inf
    node = matmul_n_bits(4, 128, "none", n=83, block=32, x=x, accuracy_level=4)
    node.fixed["in2"].reshape(83, 4)[:, 0] *= 1e-6  # So that the large block hides no other.
    session = load(node.model(symbolic=True))
    (y,), (exact,) = session.run(None, node.feeds), by_precise_plait(node)
    assert not np.isfinite(y[5:7]).any()
    for row in (0, 1, 2, 3, 4, 7):
        assert abs(y[row] - exact[row]).max() <= 0.02 * abs(exact[row]).max()
        assert_same(session.run(None, {"in0": x[row : row + 1]}), [y[row : row + 1]], 0, 0)


def test_quantized_weights_of_a_released_file_stay_narrow(command):
    """It has MatMulNBits in six forms, and GatherBlockQuantized in two."""
    released = ROOT / "tests" / "cases" / "plait" / "released" / "quantized_forms.plait.gz"
    Path("old.plait").write_bytes(gzip.decompress(released.read_bytes()))
    graph = command("show", "old.plait", "--stage", "optimized").stdout
    assert Counter(re.findall(r"= from_(\w*)panels", graph)) == {"u4_": 4, "u8_": 2}
    gathered = Counter(re.findall(r": (\w+)\[.*= gather", graph))
    assert gathered["f32"] == 2 <= gathered["u8"], "only scales are gathered as floats"


def network():
    shapes = {
        "filters": (8, 3, 3, 3),
        "shift": (8,),
        "gate": (8, 8, 1, 1),
        "mix": (8, 6),
        "last": (5, 6),
    }
    model = parse(
        "float[n, 3, 8, 8] x",
        """a = Conv<pads = [1, 1, 1, 1]>(x, filters, shift)
           b = Relu(a)
           c = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(b)
           d = Conv(c, gate)
           e = Add(c, d)
           f = GlobalAveragePool(e)
           g = Flatten(f)
           h = MatMul(g, mix)
           i = Gemm<transB = 1>(h, last)
           out = Softmax(i)""",
    )
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(0.3 * reals(*shape), name))
    return onnx.shape_inference.infer_shapes(model)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_what_onnxruntime_quantizes_runs_and_keeps_its_scales(command, form):
    x = reals(16, 3, 8, 8)
    options = {"per_channel": True, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(network(), "q.onnx", **options)
    else:
        options |= {"activation_type": quantization.QuantType.QUInt8}
        form = quantization.QuantFormat[form]
        quantization.quantize_static(network(), "q.onnx", Calibration(x), form, **options)
    model = onnx.load("q.onnx")
    expected = run(onnxruntime.InferenceSession("q.onnx"), [x])
    assert_same(run(load(model), [x]), expected, rtol=0, atol=2 / 255)

    np.savez("data.npz", x=x, label=np.zeros(16, int64))
    flags = ["--data", "data.npz", "--label", "label", "--only", ".*scale.*", "-o", "out.onnx"]
    assert "weight" in command.refuses("train", "q.onnx", *flags)


REFUSED = {
    "float8e4m3fn is not": Node("QuantizeLinear", reals(2), scales(), fixed(0, float8_e4m3fn)),
    "int2 is not": Node("DequantizeLinear", fixed([1], int2), float32(1), opset=25),
    "int4 is supported only": Node("DequantizeLinear", codes(int4, 2), scales()),
    "a cast to 4-bit": Node("CastLike", reals(2), fixed(0, int4)),
    "zero point of u8 values": Node("DequantizeLinear", codes(uint8, 2), scales(), int8(0)),
    "number of blocks": Node("QuantizeLinear", reals(7), scales(2), axis=0, block_size=3),
    "8-bit integers": Node("MatMulInteger", codes(int16, 2), codes(int8, 2)),
    "3-bit weights": matmul_n_bits(3, 16, "none"),
    "domain ai.onnx.ml": Node("ai.onnx.ml.Binarizer", reals(2)),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_is_not_supported_is_named(words):
    with pytest.raises(plait.Error, match=words):
        REFUSED[words].by_plait(symbolic=True)


def test_a_4_bit_output_is_refused():
    node = Node("QuantizeLinear", reals(2), scales(), fixed(0, int4))
    with pytest.raises(plait.Error, match="int4"):
        load(onnx.shape_inference.infer_shapes(node.model(symbolic=True)))
