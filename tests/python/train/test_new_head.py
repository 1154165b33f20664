"""`plait train --classes`: which layer it replaces, and what else changes with it."""

import numpy as np
import onnx
import pytest

from adapted_models import four_bits, op_types, outputs_of, save_typed, with_constant_nodes
from training_runs import changed, cross_entropy, losses, normal, train, weights_of

QUICK = "--classes 5 --batch 6 --device reference"
# The old head has 3 classes, and so many are there of other things too.
ROWS, TOKENS, IMAGES = normal(6, 16), normal(6, 3, 16), normal(6, 16, 3, 3)
MATRIX, KERNEL, BIAS = normal(3, 16), normal(3, 16, 3, 3), normal(3)
CODES, SCALES, _ = four_bits(3, 16)
BYTES = np.round(MATRIX * 30).astype("i1")
STEP, ZERO = np.float32(0.03), np.uint8(128)
DYNAMIC = "q, scale, zero = DynamicQuantizeLinear(h) both = Mul(scale, s)"


def extents(*values):
    return np.array(values, "i8")


# The input, the nodes from `h` on, their weights, the output's shape with None for the classes,
# and whether the weights keep their names.
HEADS = {
    "Gemm": (ROWS, "out = Gemm<transB = 1>(h, w, b)", {"w": MATRIX, "b": BIAS}, [None], True),
    "no bias": (ROWS, "p = Gemm(h, w) out = Softmax(p)", {"w": MATRIX.T}, [None], True),
    "tagger": (
        TOKENS,
        "t = Transpose(w) p = MatMul(h, t) z = Add(b, p) out = LogSoftmax(z)",
        {"w": MATRIX, "b": BIAS},
        [3, None],
        True,
    ),
    "reshaped": (
        TOKENS,
        "flat = Reshape(h, rows) p = Gemm(flat, w, b) out = Reshape(p, shape)",
        {"w": MATRIX.T, "b": BIAS[None], "rows": extents(-1, 16), "shape": extents(-1, 3, 3)},
        [3, None],
        True,
    ),
    "as Keras's Dense": (
        TOKENS,
        """s = Shape<end = 2>(h) low = Cast<to = 6>(s) flat = Reshape(h, rows) p = MatMul(flat, w)
        all = Concat<axis = 0>(low, three) shape = Cast<to = 7>(all) r = Reshape(p, shape)
        out = Add(r, b)""",
        {"w": MATRIX.T, "b": BIAS, "rows": extents(-1, 16), "three": np.array([3], "i4")},
        [3, None],
        True,
    ),
    "an unused node": (
        TOKENS,
        "p = MatMul(h, w) t = Transpose<perm = [0, 2, 1]>(p) out = Add(p, b)",
        {"w": MATRIX.T, "b": BIAS},
        [3, None],
        True,
    ),
    "resized along listed axes": (
        IMAGES,
        "p = Conv(h, w) out = Resize<axes = [-1, 1, 2]>(p, , , sizes)",
        {"w": KERNEL[..., :1, :1], "sizes": extents(3, 3, 6)},
        [None, 6, 3],
        True,
    ),
    "centered": (
        ROWS,
        "p = MatMul(h, w) mean = ReduceMean(p, one) out = Sub(p, mean)",
        {"w": MATRIX.T, "one": extents(1)},
        [None],
        True,
    ),
    "pooled": (
        IMAGES,
        """p = Conv<pads = [1, 1, 1, 1]>(h, w, b) r = Relu(p) m = MaxPool<kernel_shape = [2, 2]>(r)
        g = GlobalAveragePool(m) out = Flatten(g)""",
        {"w": KERNEL, "b": BIAS},
        [None],
        True,
    ),
    "segmenter": (
        IMAGES,
        """p = Conv(h, w) z = Add(p, b) count = Shape<end = 1>(x)
        sizes = Concat<axis = 0>(count, three, six, three)
        r = Resize<mode = "linear">(z, , , sizes) out = Softmax<axis = 1>(r)""",
        {
            "w": KERNEL[..., :1, :1],
            "b": BIAS[:, None, None],
            "three": extents(3),
            "six": extents(6),
        },
        [None, 6, 3],
        True,
    ),
    "siamese": (
        ROWS,
        "p = Gemm(h, w, b) q = Gemm(x, w, b) out = Add(p, q)",
        {"w": MATRIX.T, "b": BIAS},
        [None],
        True,
    ),
    "tied": (
        ROWS,
        "p = Gemm<transB = 1>(h, w, b) back = MatMul(p, v) out = Gemm<transB = 1>(back, w, b)",
        {"w": MATRIX, "b": BIAS, "v": normal(3, 16, seed=1) / 9},
        [None],
        False,
    ),
    "MatMulNBits": (
        ROWS,
        "out = com.microsoft.MatMulNBits<K = 16, N = 3, bits = 4, block_size = 16>(h, w, s, , , b)",
        {"w": CODES, "s": SCALES, "b": BIAS},
        [None],
        False,
    ),
    "QDQ": (
        ROWS,
        """d = DequantizeLinear(w, s) p = MatMul(h, d) q = QuantizeLinear(p, s, z)
        r = DequantizeLinear(q, s, z) sum = Add(r, b) t = QuantizeLinear(sum, s, z)
        out = DequantizeLinear(t, s, z)""",
        {"w": BYTES.T, "s": STEP, "z": ZERO, "b": BIAS},
        [None],
        False,
    ),
    "MatMulInteger": (
        ROWS,
        f"""{DYNAMIC} p = MatMulInteger(q, w, zero) f = Cast<to = 1>(p)
        m = Mul(f, both) out = Add(m, b)""",
        {"w": BYTES.T, "s": STEP, "b": BIAS},
        [None],
        False,
    ),
    "ConvInteger": (
        IMAGES,
        f"""{DYNAMIC} p = ConvInteger<pads = [1, 1, 1, 1]>(q, w, zero) f = Cast<to = 1>(p)
        m = Mul(f, both) r = Reshape(b, shape) out = Add(m, r)""",
        {"w": (KERNEL * 30).astype("u1"), "s": STEP, "b": BIAS, "shape": extents(1, -1, 1, 1)},
        [None, 3, 3],
        False,
    ),
    "ConvTranspose": (
        IMAGES,
        "out = ConvTranspose<strides = [2, 2]>(h, w, b)",
        {"w": normal(16, 3, 2, 2), "b": BIAS},
        [None, 6, 6],
        True,
    ),
}
ONLY_IN_ONNX = {"MatMulInteger", "ConvInteger", "ConvTranspose"}


def save_model(x, nodes, weights, *shapes, dtypes=("f4",)):
    """Gives the labels, of which some are beyond the old classes."""
    signature = f"float[n, {str(x.shape)[4:-1]}] x"
    positions = [6, *(extent for extent in shapes[0] if extent)]
    labels = np.arange(np.prod(positions)).reshape(positions) % 5
    outputs = [
        (dtype, ["n", *(n or 3 for n in shape)])
        for dtype, shape in zip(dtypes, shapes, strict=True)
    ]
    body = f"scaled = Mul(x, gain) h = Tanh(scaled) {nodes}"
    stored = weights | {"gain": np.full(x.shape[1:], 0.7, "f4")}
    save_typed(signature, body, stored, outputs, x=x, y=labels)
    return labels


@pytest.mark.parametrize("kind", HEADS)
def test_the_output_has_the_new_classes_and_computes_what_was_trained(command, kind):
    x, nodes, weights, shape, keeps_names = HEADS[kind]
    labels = save_model(x, nodes, weights, shape)
    axis = shape.index(None) + 1
    flags = f"{QUICK} --lr 0.01 --class-axis {axis}"
    assert (
        "a fresh layer of 5 outputs replaces its 3" in command(*train(f"{flags} --steps 3")).stderr
    )
    first, _, third = losses()
    assert third < first

    command("convert", "model.onnx", "-o", "model.plait")
    for suffix in ["onnx"] if kind in ONLY_IN_ONNX else ["onnx", "plait"]:
        command(*train(f"{flags} --steps 2 -o out.{suffix}", f"model.{suffix}"))
        (scores,) = outputs_of(command, f"out.{suffix}")
        assert scores.shape == (6, *(extent or 5 for extent in shape))
        logits = np.log(scores) if " Softmax" in nodes else scores
        assert cross_entropy(logits, labels, axis) == pytest.approx(third, 1e-5)
        if kind == "centered":
            np.testing.assert_allclose(scores.mean(axis=1), 0, atol=1e-6)
        if keeps_names:
            assert 5 in weights_of(f"out.{suffix}")["w"].shape

    graph = onnx.load("out.onnx").graph
    read = {name for node in graph.node for name in node.input}
    assert {tensor.name for tensor in graph.initializer} <= read
    assert not any("uantize" in op or "Integer" in op for op in op_types("out.onnx"))


@pytest.mark.parametrize("suffix", ["onnx", "plait"])
def test_what_only_happens_to_have_the_old_count_stays(command, suffix):
    nodes = """p = MatMul(h, w) t = Transpose<perm = [0, 2, 1]>(p) out = Add(t, positions)
        total = ReduceSum<keepdims = 0>(out, one) out_third = Div(total, three)"""
    stored = {"w": MATRIX.T, "positions": BIAS, "one": extents(1), "three": np.float32(3)}
    save_model(TOKENS, nodes, stored, [None, 3], [3], dtypes=["f4"] * 2)
    command("convert", "model.onnx", "-o", "model.plait")
    command(*train(f"{QUICK} --class-axis 1 --freeze . -o out.{suffix}", f"model.{suffix}"))
    np.testing.assert_array_equal(weights_of(f"out.{suffix}")["positions"], BIAS)
    scores, third = outputs_of(command, f"out.{suffix}")
    np.testing.assert_allclose(third, scores.sum(axis=1) / 3, atol=1e-5)


def test_only_the_head_changes_and_it_starts_as_in_pytorch(command):
    save_model(*HEADS["Gemm"][:4])
    command(*train("--classes 200 --steps 0"))
    assert changed() == {"w", "b"}
    assert onnx.load("out.onnx").graph.node == onnx.load("model.onnx").graph.node
    start = weights_of("out.onnx")
    assert (start["w"].shape, start["b"].shape) == ((200, 16), (200,))
    for name in "wb":
        np.testing.assert_allclose(np.quantile(start[name] * 4, [0, 0.5, 1]), [-1, 0, 1], atol=0.2)
    command(*train("--classes 200 --steps 0 --seed 1"))
    assert not np.array_equal(weights_of("out.onnx")["w"], start["w"])


@pytest.mark.parametrize("flags", ["--freeze .", "--only gain", "--lora 2"])
def test_the_new_head_trains_whatever_else_does(command, flags):
    save_model(*HEADS["Gemm"][:4])
    command(*train(f"{QUICK} --steps 0 -o start.onnx"))
    command(*train(f"{QUICK} {flags}"))
    start, tuned = weights_of("start.onnx"), weights_of("out.onnx")
    moved = {name for name in start if not np.array_equal(start[name], tuned[name])}
    assert moved == {"w", "b", *(["gain"] if "gain" in flags else [])}


@pytest.mark.parametrize("suffix", ["onnx", "plait"])
@pytest.mark.parametrize("old", [1, 3])
def test_other_outputs_follow_the_head_or_stay(command, suffix, old):
    nodes = """p = MatMul(h, w) out = Reshape(p, shape) out_chances = Softmax(out)
        out_other = MatMul(h, w) out_moved = Reshape(out_other, shape)"""
    shapes, dtypes = [[old]] * 4, ["f4"] * 4
    if old > 1:
        nodes += " out_label = ArgMax<axis = 1, keepdims = 0>(out)"
        shapes, dtypes = [*shapes, []], [*dtypes, "i8"]
    save_model(
        ROWS, nodes, {"w": MATRIX.T[:, :old], "shape": extents(-1, old)}, *shapes, dtypes=dtypes
    )
    np.savez("data.npz", x=ROWS, y=np.arange(6) % 5)
    with_constant_nodes("shape")
    before = outputs_of(command, "model.onnx")
    command("convert", "model.onnx", "-o", "model.plait")
    command(*train(f"{QUICK} --freeze . -o out.{suffix}", f"model.{suffix}"))
    scores, chances, other, moved, *label = outputs_of(command, f"out.{suffix}")
    assert scores.shape == (6, 5)
    np.testing.assert_allclose(chances, np.exp(scores) / np.exp(scores).sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose([other, moved], before[2:4], atol=1e-5)
    if old > 1:
        np.testing.assert_array_equal(label[0], scores.argmax(axis=1))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("out = Relu(h)", "no linear layer or convolution"),
        ("p = MatMul(h, w) [norm] out = Mul(p, b)", 'node "norm" combines its result with other'),
        ("p = MatMul(h, w) q = MatMul(h, v) out = Add(p, q)", "combines its result with other"),
        ("p = MatMul(h, w) out = Gather<axis = 1>(p, order)", "looks up classes by their numbers"),
        ("p = MatMul(h, w) out = Concat<axis = 1>(p, p)", "picks, adds or mixes classes"),
        ("p = MatMul(h, w) out = Reshape(p, flat)", "no axis of their own"),
    ],
)
def test_a_model_without_a_head_is_refused_with_the_cause(command, nodes, cause):
    stored = {
        "w": MATRIX.T,
        "v": -MATRIX.T,
        "b": BIAS,
        "order": extents(2, 0, 1),
        "flat": extents(-1, 1),
    }
    save_model(ROWS, nodes, stored, [None])
    message = command.refuses(*train(QUICK))
    assert cause in message
    assert "linear layer or" in message
