"""What exporters write beyond the specification, and ONNX Runtime runs."""

import numpy as np
import onnx
import plait
import pytest
from onnx import helper, numpy_helper

from onnx_graphs import assert_agrees, floats, model_of
from onnx_models import assert_same, load, parse, run
from single_ops import Node, fixed, integers, noise
from single_ops import floats as reals

IMAGES = noise(2, 3, 6, 7)
KERNELS = noise(3, 3, 2, 2)
MATRICES = noise(2, 3, 4, 4)

LIKE_ONNXRUNTIME = [
    Node("Conv", IMAGES, KERNELS, auto_pad="", pads=[1, 0, 0, 1]),
    Node("ConvTranspose", IMAGES, KERNELS, auto_pad=""),
    Node("AveragePool", IMAGES, auto_pad="", kernel_shape=[2, 2]),
    Node("Resize", IMAGES, None, reals(1, 1, 0.6, 1.7), nearest_mode=""),
    Node("ImageScaler", IMAGES, opset=7, scale=0.5, bias=[1.0, 2.0, 3.0]),
    Node("Affine", IMAGES, opset=7, alpha=2.0, beta=-1.0),
    Node("Scale", IMAGES, opset=7, scale=3.0),
    Node("ScaledTanh", IMAGES, opset=7, alpha=2.0, beta=0.5),
    Node("ParametricSoftplus", IMAGES, opset=7, alpha=2.0, beta=0.5),
    Node("ThresholdedRelu", IMAGES, opset=7, alpha=0.5),
    Node("Crop", IMAGES, opset=7, border=[1, 2, 0, 3]),
    Node("Crop", IMAGES, opset=7, border=[1, 2, 3, 3], scale=[2, 4]),
    Node("DynamicSlice", IMAGES, integers(1, -4), integers(5, 99), integers(2, 3), opset=9),
    Node("MeanVarianceNormalization", IMAGES, opset=7, across_channels=1),
    Node("MeanVarianceNormalization", IMAGES, opset=7, normalize_variance=0),
    Node("com.microsoft.Inverse", MATRICES),
    Node("com.microsoft.Inverse", np.eye(3, dtype="f8")[::-1] * [1, 2, 4]),
    Node("com.microsoft.Trilu", MATRICES, fixed(1, "i8"), upper=0),
    Node("com.microsoft.GridSample", IMAGES, noise(2, 4, 5, 2), mode="bicubic"),
    Node("com.microsoft.ExpandDims", IMAGES, fixed(-2, "i4")),
    Node("com.microsoft.Range", fixed(2, "i8"), np.array(5)),
    Node("com.microsoft.GatherND", IMAGES, fixed([[1, 2], [0, 0]])),
    Node("com.microsoft.TransposeMatMul", MATRICES, MATRICES + 1, transA=1, alpha=0.5),
]


@pytest.mark.parametrize("node", LIKE_ONNXRUNTIME, ids=lambda node: node.name)
def test_an_op_agrees_with_onnxruntime(node):
    assert_same(node.by_plait(symbolic=True), node.by_onnxruntime())


def test_only_a_singular_matrix_has_no_inverse():
    (y,) = Node("com.microsoft.Inverse", np.array([np.ones((2, 2)), 2 * np.eye(2)])).by_plait()
    assert_same([y], [np.array([np.full((2, 2), np.nan), np.eye(2) / 2])])


@pytest.mark.parametrize("name", ["pads", "strides", "kernel_shape", "output_shape"])
def test_an_empty_list_is_an_unset_attribute(name):
    node = Node("ConvTranspose", IMAGES, KERNELS)
    expected = node.by_onnxruntime()
    node.node.attribute.add(name=name, type=onnx.AttributeProto.INTS)
    assert_same(node.by_plait(), expected)


def test_output_shape_may_list_a_batch_that_is_free():
    def transposed(shape):
        return Node("ConvTranspose", IMAGES, KERNELS, strides=[2, 2], output_shape=shape)

    assert_same(transposed([-1, 3, 11, 14]).by_plait(), transposed([11, 14]).by_onnxruntime())
    with pytest.raises(plait.Error, match="output_shape must have 2 entries, not 3"):
        transposed([3, 11, 14]).by_plait()


def stored_twice(second):
    model = parse("float[2] x", "out = Add(x, w)", weights="float[2] w = {1, 2}")
    model.graph.initializer.append(numpy_helper.from_array(np.array(second, "f4"), "w"))
    return model


def test_the_last_initializer_of_a_name_counts():
    assert_agrees(stored_twice([5, 7]), [[floats(2)]])


@pytest.mark.parametrize("count", [1, 2])
def test_a_constant_may_repeat_an_initializer(count):
    constants = [f"w = Constant<value = float[2] {{{i}, 9}}>()" for i in range(count)]
    body = f"{' '.join(constants)} y = Mul(x, w)"
    model = model_of(f"(float[2] x) => (float[2] y) <float[2] w = {{2, 3}}> {{{body}}}")
    assert_agrees(model, [[floats(2)]])


def test_initializers_of_one_name_must_have_one_type():
    with pytest.raises(plait.Error, match='"w" is defined twice'):
        load(stored_twice([5]))


@pytest.mark.parametrize("opsets", [[("", 11), ("ai.onnx", 13)], [("", 13), ("", 11)]])
def test_the_highest_version_of_a_domain_counts(opsets):
    node = Node("Softmax", IMAGES, axis=1, opset=13)
    model = node.model()
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in opsets)
    assert_same(run(load(model), [IMAGES]), node.by_onnxruntime())


def test_a_newer_opset_is_refused():
    newest = onnx.defs.onnx_opset_version()
    assert_same(Node("Neg", IMAGES, opset=newest).by_plait(), [-IMAGES])
    with pytest.raises(plait.Error, match=f"opset {newest + 1}, .* is {newest}; .*convert_version"):
        Node("Neg", IMAGES, opset=newest + 1).by_plait()

    text = """(float x) => (float y) {y = local.F(x)}
        <domain: "local", opset_import: ["": 99]> F (a) => (b) {b = Neg(a)}"""
    with pytest.raises(plait.Error, match="the function F: it is of opset 99"):
        load(model_of(text))


def test_a_newer_opset_of_another_domain_is_refused_only_if_it_is_used():
    used, unused = Node("com.microsoft.Gelu", IMAGES).model(), Node("Neg", IMAGES).model()
    for model in (used, unused):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 2))
    assert_same(run(load(unused), [IMAGES]), [-IMAGES])
    with pytest.raises(plait.Error, match=r"opset 2 of com\.microsoft, .* is 1"):
        load(used)


def centered(x):
    return x - x.mean(-1, keepdims=True)


def over_rms(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 2**-10)


def over_length(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


RMS = "s = ReduceMean(q, last) e = Add(s, eps)"
NORMS = {
    "power": (f"q = Pow(x, two) {RMS} r = Sqrt(e) out = Div(x, r)", over_rms),
    "product": (f"q = Mul(x, x) {RMS} r = Sqrt(e) i = Reciprocal(r) out = Mul(i, x)", over_rms),
    "masked": (f"p = Mul(x, x) q = Mul(p, mask) {RMS} r = Pow(e, half) out = Div(x, r)", over_rms),
    "cast": (
        """p = Pow(x, two) q = Cast<to = 1>(p) s = ReduceSum(q, last) r = Sqrt(s)
        w = Cast<to = 1>(x) y = Div(w, r) out = Cast<to = 10>(y)""",
        over_length,
    ),
    "deviations": (
        f"m = ReduceMean(x, last) d = Sub(x, m) q = Mul(d, d) {RMS} r = Sqrt(e) out = Div(d, r)",
        lambda x: over_rms(centered(x)),
    ),
    "moments": (
        """m = ReduceMean(x, last) q = Mul(x, x) s = ReduceMean(q, last) n = Mul(m, m) v = Sub(s, n)
        e = Add(v, eps) r = Sqrt(e) d = Sub(x, m) out = Div(d, r)""",
        lambda x: over_rms(centered(x)),
    ),
    "sum_of_squares": ("s = ReduceSumSquare(x, last) r = Sqrt(s) out = Div(x, r)", over_length),
    "normalize": (
        "n = ReduceL2(x, last) c = Clip(n, eps) z = Shape(x) r = Expand(c, z) out = Div(x, r)",
        over_length,
    ),
    "einsum": (
        """s = Einsum<equation = "ij,ij->i">(x, x) u = Unsqueeze(s, last) r = Sqrt(u)
        out = Div(x, r)""",
        over_length,
    ),
    "dot": (
        "y = Mul(x, mask) q = Mul(x, y) s = ReduceSum(q, last) r = Sqrt(s) out = Div(x, r)",
        over_length,
    ),
}


def halves_model(body):
    model = parse("float16[n, 32] x", body, opset=18, weights="int64[1] last = {-1}")
    for name, value in {"two": 2, "half": 0.5, "eps": 2**-10, "mask": np.ones(32)}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(value, "f2"), name))
    return model


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_that_is_written_out_in_f16_does_not_overflow(name):
    body, norm = NORMS[name]
    x = (floats(3, 32) * [[1], [400], [15000]]).astype("f2")
    assert_same(run(load(halves_model(body)), [x]), [norm(x.astype("f8")).astype("f2")])


def test_a_softmax_that_is_written_out_in_f16_does_not_overflow():
    x = (floats(3, 32) * 10).astype("f2")
    model = halves_model("e = Exp(x) s = ReduceSum(e, last) out = Div(e, s)")
    e = np.exp(x.astype("f8"))
    assert_same(run(load(model), [x]), [(e / e.sum(-1, keepdims=True)).astype("f2")])


def test_other_ops_still_see_f16():
    x = np.full((1, 32), 300, "f2")
    body = "q = Mul(x, x) out = IsNaN(d) r = Add(q, x) d = Sub(r, r) out_q = Identity(q)"
    is_nan, square = run(load(halves_model(body)), [x])
    assert is_nan.all()
    assert_same([square], [np.full((1, 32), np.inf, "f2")])


@pytest.mark.parametrize(
    "positions",
    [
        "u = Unsqueeze(n, zeros) p = Slice(table, zeros, u, zeros)",
        "r = Range(zero, n, one) p = Gather(table, r)",
    ],
)
def test_too_long_an_input_is_told_the_limit(positions):
    model = parse(
        "float[sequence_length, 2] x",
        f"s = Shape(x) n = Gather(s, zero) {positions} out = Add(x, p)",
        weights="int64 zero = {0}, int64 one = {1}, int64[1] zeros = {0}",
    )
    model.graph.initializer.append(numpy_helper.from_array(floats(512, 2), "table"))
    assert_agrees(model, [[floats(512, 2)]])
    with pytest.raises(plait.Error, match=r"^sequence_length is 600, but .* takes at most 512 "):
        run(load(model), [floats(600, 2)])


def test_too_small_an_image_is_told_the_limit():
    model = parse("float[1, 1, height] x", "out = MaxPool<kernel_shape = [9]>(x)")
    with pytest.raises(plait.Error, match=r"^height is 3, but the model takes at least 8 "):
        run(load(model), [floats(1, 1, 3)])


def test_a_size_that_must_be_a_multiple_is_told_no_limit():
    model = parse("float[n] x", "out = Reshape(x, shape)", weights="int64[2] shape = {-1, 4}")
    with pytest.raises(plait.Error, match=r'^node "out".* n = 30 is not'):
        run(load(model), [floats(30)])
