"""Symbolic extents and old opsets, which ONNX's node tests lack, against ONNX Runtime."""

import numpy as np
import plait
import pytest

from onnx_graphs import with_onnxruntime
from onnx_models import assert_same, load, parse, run

NUMBERS = f"""
    int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] three = {{3}},
    int64[1] minus_one = {{-1}}, int64[1] minus_two = {{-2}}, int64[1] lowest = {{{-(2**63)}}},
    int64[1] highest = {{{2**63 - 1}}}, int64[1] highest_i32 = {{{2**31 - 1}}}
"""

LINES = ("float[n] x", [[(n,)] for n in (0, 1, 2, 7)])
FULL_LINES = ("float[n] x", [[(n,)] for n in (3, 4, 10)])
PAIRS = ("float[n] x, float[m] y", [[(5,), (m,)] for m in (0, 1, 3, 5, 9)])
BLOCKS = ("float[a, b, 6] x", [[(1, 1, 6)], [(2, 3, 6)], [(4, 2, 6)]])
IMAGES = ("float[n, 4, h, w] x", [[(1, 4, 4, 5)], [(2, 4, 7, 6)], [(1, 4, 10, 9)]])
FILTERED = (
    "float[n, 4, h, w] x, float[4, 2, 3, 2] k",
    [[x, (4, 2, 3, 2)] for (x,) in IMAGES[1]],
)

# The inputs with their shapes in each run, the opset, and the nodes.
MODELS = {
    "slices_to_each_end": (
        LINES,
        17,
        """out0 = Slice(x, one, highest) out1 = Slice(x, minus_two, highest_i32)
        out2 = Slice(x, lowest, minus_one) out3 = Slice(x, minus_one, lowest, zero, minus_two)
        out4 = Slice(x, one, three, zero, highest)
        out5 = Slice(x, highest, zero, zero, minus_one)""",
    ),
    "running_sums": (
        LINES,
        17,
        """out0 = CumSum(x, zero) out1 = CumSum<exclusive = 1>(x, minus_one)
        out2 = CumSum<exclusive = 1, reverse = 1>(x, zero)""",
    ),
    "slice_bounds_of_either_sign": (
        PAIRS,
        17,
        """m = Shape(y) k = Sub(m, three) out0 = Slice(x, k, highest) out1 = Slice(x, zero, k)
        out2 = Slice(x, k, lowest, zero, minus_one)""",
    ),
    "integer_arithmetic_of_either_sign": (
        PAIRS,
        17,
        """n = Shape(x) m = Shape(y) k = Sub(m, n) out0 = Div(k, three) out1 = Mod(k, three)
        out2 = Mod<fmod = 1>(k, three) out3 = Abs(k) same = Equal(n, m) out4 = Where(same, n, k)
        out5 = Cast<to = 9>(k) out6 = Mod(m, minus_two) out7 = LessOrEqual(m, n)""",
    ),
    "extents_through_floats": (
        ("float[n] x", [[(n,)] for n in (0, 10, 14, 15)]),
        17,
        """n = Shape(x) f = Cast<to = 1>(n) seven = Constant<value_float = 7.0>()
        part = Constant<value_float = 0.7>() q = Div(f, seven) c = Ceil(q) up = Mul(c, seven)
        padded = Cast<to = 7>(up) out0 = ConstantOfShape(padded)
        p = Mul(f, part) rounded = Cast<to = 7>(p) out1 = ConstantOfShape(rounded)""",
    ),
    "an_i32_made_of_an_extent_wraps": (
        LINES,
        17,
        """n = Shape(x) i = Cast<to = 6>(n) big = Cast<to = 6>(highest_i32) p = Mul(i, big)
        wide = Cast<to = 7>(p) out = Less(wide, zero)""",
    ),
    "a_computed_zero_copies_the_extent": (
        ("float[n, 3] x, float[m] y", [[(2, 3), (2,)], [(2, 3), (0,)]]),
        17,
        """m = Shape(y) s = Concat<axis = 0>(m, three) out0 = Reshape(x, s)
        t = Concat<axis = 0>(m, minus_one) out1 = Reshape(x, t)""",
    ),
    "heads_merged_into_the_batch": (
        BLOCKS,
        17,
        """a = Shape<end = 1>(x) b = Shape<start = 1, end = 2>(x) rows = Mul(a, three)
        s = Concat<axis = 0>(rows, minus_one, two) y = Reshape(x, s)
        t = Concat<axis = 0>(b, a, minus_one) out = Reshape(y, t)""",
    ),
    "ranges": (
        LINES,
        17,
        """n = Size(x) z = Squeeze(zero) d = Squeeze(minus_two) t = Squeeze(three)
        out0 = Range(z, n, t) out1 = Range(n, z, d) out2 = Range(t, n, t)""",
    ),
    "uneven_split": (FULL_LINES, 18, "out0, out1 = Split<num_outputs = 2>(x)"),
    "pads_that_also_crop": (
        FULL_LINES,
        19,
        """p = Concat<axis = 0>(minus_one, one) out0 = Pad<mode = "reflect">(x, p)
        out1 = Pad<mode = "edge">(x, p) q = Concat<axis = 0>(two, one)
        out2 = Pad<mode = "wrap">(x, q) out3 = Pad(x, p)""",
    ),
    "convolutions": (
        FILTERED,
        17,
        """out0 = Conv<group = 2, auto_pad = "SAME_LOWER", strides = [2, 3]>(x, k)
        out1 = ConvTranspose<group = 2, strides = [2, 3], pads = [1, 0, 0, 1],
            output_padding = [1, 0], dilations = [1, 2]>(x, k)""",
    ),
    "pools": (
        IMAGES,
        19,
        """out0 = MaxPool<kernel_shape = [3, 2], strides = [2, 3], ceil_mode = 1>(x)
        out1 = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],
            ceil_mode = 1, count_include_pad = 1>(x)
        out2 = AveragePool<kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)""",
    ),
    "resizes": (
        IMAGES,
        17,
        """s = Constant<value_floats = [1.0, 1.0, 2.0, 0.7]>()
        out0 = Resize<mode = "linear">(x, "", s)
        out1 = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
            (x, "", s)""",
    ),
    "old_upsample": (
        IMAGES,
        7,
        'out = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 3.0]>(x)',
    ),
    "old_softmax_flattens": (
        BLOCKS,
        11,
        "out0 = Softmax(x) out1 = LogSoftmax<axis = 0>(x) out2 = Hardmax<axis = -2>(x)",
    ),
    "old_attributes": (
        BLOCKS,
        9,
        """out0, out1 = Split<axis = 2, split = [1, 5]>(x) out2 = Squeeze<axes = [2]>(out0)
        out3 = ReduceL2<axes = [2, 0], keepdims = 0>(x) out4 = Clip<max = 0.5>(x)
        out5 = Pad<pads = [0, 1, 0, 0, 0, 2], value = 3.0>(x)""",
    ),
    "a_long_chain_of_broadcasts": (
        ("float[?] y0, float[?] x", [[(3,), (3,)], [(1,), (4,)], [(4,), (1,)]]),
        17,
        " ".join(f"y{i + 1} = Add(y{i}, x)" for i in range(40)) + " out = Neg(y40)",
    ),
    "many_unnamed_extents": (
        (
            ", ".join(f"float[?] x{i}" for i in range(16)),
            [[(3,)] * 16, [(1,)] * 9 + [(5,)] + [(1,)] * 6],
        ),
        17,
        f"out = Sum({', '.join(f'x{i}' for i in range(16))})",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_one_compilation_agrees_with_onnxruntime_at_each_size(name):
    (signature, runs), opset, body = MODELS[name]
    model = parse(signature, body, opset, NUMBERS)
    ours, theirs = load(model), with_onnxruntime(model)
    generator = np.random.default_rng(0)
    for shapes in runs:
        inputs = [generator.standard_normal(shape, np.float32) for shape in shapes]
        assert_same(run(ours, inputs), run(theirs, inputs))


def test_a_shape_from_data_may_change_between_runs():
    session = load(parse("float[2, 6] x, int64[2] shape", "out = Reshape(x, shape)"))
    x = np.arange(12, dtype="f4").reshape(2, 6)
    for stated, meant in [((3, 4), (3, 4)), ((-1, 2), (6, 2)), ((0, -1), (2, 6))]:
        assert_same(run(session, [x, np.array(stated)]), [x.reshape(meant)])
    for wrong in [(5, 2), (-3, -4), (-1, -1)]:
        with pytest.raises(plait.Error):
            run(session, [x, np.array(wrong)])


@pytest.mark.parametrize(
    ("inputs", "shape"), [("int64[1] y", "Identity(y)"), ("float[m] y", "Shape(y)")]
)
def test_expand_checks_its_shape(inputs, shape):
    session = load(parse(f"float[n] x, {inputs}", f"shape = {shape} out = Expand(x, shape)"))

    def expanded(extent, wanted):
        y = np.array([wanted]) if "int64" in inputs else np.zeros(wanted, "f4")
        return len(run(session, [np.zeros(extent, "f4"), y])[0])

    assert [expanded(4, 4), expanded(4, 1), expanded(1, 3), expanded(1, 0)] == [4, 4, 3, 0]
    for extent, wanted in [(4, 3), (4, 5), (4, 0), (0, 4)]:
        with pytest.raises(plait.Error):
            expanded(extent, wanted)


def test_cumsum_checks_an_axis_from_data():
    session = load(parse("float[2, 2] x, int64 axis", "out = CumSum(x, axis)"))
    for axis in (-3, 2):
        with pytest.raises(plait.Error, match="axis"):
            run(session, [np.zeros((2, 2), "f4"), np.array(axis)])


def test_squeeze_without_axes_changes_rank_with_data():
    session = load(parse("int64[2] shape", "x = ConstantOfShape(shape) out = Squeeze(x)"))
    assert run(session, [np.array([3, 2])])[0].shape == (3, 2)
    assert run(session, [np.array([3, 1])])[0].shape == (3,)


def test_gather_nd_checks_each_coordinate():
    session = load(parse("float[3, 3] x, int64[1, 2] indices", "out = GatherND(x, indices)"))
    with pytest.raises(plait.Error, match="range"):
        run(session, [np.zeros((3, 3), "f4"), np.array([[0, 4]])])
