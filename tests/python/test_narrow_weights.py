import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import plait
import pytest
import safetensors

from onnx_models import assert_same, parse

DTYPES = {"F32": "f4", "F16": "f2", "BF16": ml_dtypes.bfloat16, "I8": "i1", "I64": "i8"}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("f4")


def model_of(signature, body, weights):
    model = parse(signature, body)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def convert(command, model, kind, *flags):
    """Gives the report, and the file's tensors."""
    onnx.save(model, "model.onnx")
    report = command("convert", "model.onnx", "-o", "m.plait", "--weights", kind, *flags).stdout
    return report, {
        name: np.frombuffer(tensor["data"], DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(Path("m.plait").read_bytes())
        if tensor["dtype"] in DTYPES
    }


def restored(tensors, name, like):
    return (tensors[name].astype("f4") * tensors.get(f"{name}.scale", 1)).reshape(like.shape)


def relative(actual, expected):
    return np.linalg.norm(actual.astype("f8") - expected) / np.linalg.norm(expected)


def percentages(report):
    return [float(number) / 100 for number in re.findall(r"([\d.e+-]+)%", report)]


@pytest.mark.parametrize("kind", ["f16", "bf16", "int8"])
def test_large_weights_are_rounded_and_the_report_is_true(command, kind):
    body = "p = MatMul(x, a) q = Add(p, bias) r = Gemm<transB = 1>(q, b) out = MatMul(r, small)"
    weights = {"a": normal(64, 1024), "bias": normal(1024), "b": normal(30, 1024) ** 3}
    weights["small"] = normal(30, 4)
    feed = {"x": normal(5, 64)}
    np.savez("feed.npz", **feed)
    model = model_of("float[n, 64] x", body, weights)
    report, tensors = convert(command, model, kind, "-i", "feed.npz")

    for name in ("bias", "small"):
        np.testing.assert_array_equal(tensors[name], weights[name], strict=True)
    for name, axis in (("a", 0), ("b", 1)):
        w = weights[name]
        scale = abs(w).max(axis, keepdims=True) / 127
        wanted = np.round(w / scale).astype("i1") if kind == "int8" else w.astype(FLOATS[kind])
        np.testing.assert_array_equal(tensors[name], wanted, strict=True)
    stored = sum(w.nbytes for name, w in tensors.items() if name.split(".")[0] in ("a", "b"))
    assert f"{stored:,} bytes, from {weights['a'].nbytes + weights['b'].nbytes:,}" in report
    assert Path("m.plait").stat().st_size < stored + 16_000

    a, b = (restored(tensors, name, weights[name]) for name in "ab")
    [before] = plait.InferenceSession("model.onnx").run(None, feed)
    [after] = plait.InferenceSession("m.plait").run(None, feed)
    assert relative(after, (feed["x"] @ a + weights["bias"]) @ b.T @ weights["small"]) < 1e-5
    errors = {"a": relative(a, weights["a"]), "b": relative(b, weights["b"])}
    overall = relative(np.append(a, b), np.append(weights["a"], weights["b"]))
    wanted = [overall, max(errors.values()), relative(after, before)]
    assert percentages(report) == pytest.approx(wanted, rel=0.01)
    assert f'in "{max(errors, key=errors.get)}"' in report


ROWS = "float[n, 32] x"
IMAGE = "float[n, 16, 5, 5] x"
INDICES = "i = ArgMax<axis = 1, keepdims = 0>(x)"
BRANCH = "g () => (float[n, 48] y) { y = MatMul(x, w) }"
STEP = "g (float[n, 32] h, float[32, 32] layer) => (float[n, 32] y) { y = MatMul(h, layer) }"
# The input, the body, the shape of w and that of its scales.
READERS = {
    "left": (ROWS, "out = Gemm<transB = 1>(w, x)", (48, 32), (48, 1)),
    "flat": (
        ROWS,
        "s = Constant<value = int64[2] {32, 48}>() v = Reshape(w, s) out = MatMul(x, v)",
        (32 * 48,),
        (1, 48),
    ),
    "joined": (ROWS, "v = Concat<axis = 1>(w, w) out = MatMul(x, v)", (32, 48), (1, 48)),
    "batched": (ROWS, "out = MatMul(x, w)", (3, 32, 16), (3, 1, 16)),
    "table": (ROWS, f"{INDICES} out = Gather(w, i)", (32, 48), (32, 1)),
    "tied": (
        ROWS,
        f"{INDICES} e = Gather(w, i) v = Transpose(w) out = MatMul(e, v)",
        (32, 48),
        (32, 1),
    ),
    "conv": (IMAGE, "out = Conv<group = 2>(x, w)", (20, 8, 3, 3), (20, 1, 1, 1)),
    "transposed_conv": (
        IMAGE,
        "out = ConvTranspose<strides = [2, 2]>(x, w)",
        (16, 10, 4, 4),
        (1, 10, 1, 1),
    ),
    "outputs_for_each_tap": (
        IMAGE,
        "out = ConvTranspose<strides = [3, 3]>(x, w)",
        (16, 10, 3, 3),
        (1, 10, 3, 3),
    ),
    "branch": (
        ROWS,
        "s = ReduceMax<keepdims = 0>(x) c = Cast<to = 9>(s)"
        f"out = If<then_branch = {BRANCH}, else_branch = {BRANCH}>(c)",
        (32, 48),
        (1, 48),
    ),
    "scanned": (
        ROWS,
        f"out = Scan<num_scan_inputs = 1, body = {STEP}>(x, w)",
        (2, 32, 32),
        (2, 1, 32),
    ),
    "recurrent": (
        "float[n, 1, 32] x",
        "out = GRU<hidden_size = 32>(x, w, w)",
        (1, 96, 32),
        (1, 96, 1),
    ),
}


@pytest.mark.parametrize("case", READERS)
def test_there_is_a_scale_for_each_output_channel_or_row(command, case):
    signature, body, shape, scales = READERS[case]
    w = normal(*shape) / 8
    _, tensors = convert(command, model_of(signature, body, {"w": w}), "int8")
    assert tensors["w"].dtype == np.int8
    assert tensors["w.scale"].shape == scales
    assert all(t.dtype == np.int8 or t.size < w.size for t in tensors.values())
    rounded = restored(tensors, "w", w)
    assert relative(rounded, w) < 0.01
    feed = {"x": normal(3, *map(int, re.findall(r"\d+", signature)))}
    peer = onnxruntime.InferenceSession(
        model_of(signature, body, {"w": rounded}).SerializeToString()
    )
    assert_same(plait.InferenceSession("m.plait").run(None, feed), peer.run(None, feed))


@pytest.mark.parametrize(
    ("kind", "kept"),
    [
        ("f16", {"huge": "too large", "largest": "too large", "tiny": "too small"}),
        ("bf16", {"largest": "too large"}),
        ("int8", {"nan": "NaN", "infinite": "infinity", "largest": "too large"}),
    ],
)
def test_a_weight_that_the_dtype_cannot_hold_is_kept(command, kind, kept):
    columns = {"huge": 7e4, "largest": np.finfo("f4").max, "nan": np.nan, "infinite": -np.inf}
    weights = {"tiny": normal(32, 32) * 1e-9, "zeros": np.zeros((32, 32), "f4")}
    for name, value in (columns | {"dead": 0}).items():
        weights[name] = normal(32, 32)
        weights[name][:, 3] = value
    body = " ".join(f"out_{name} = MatMul(x, {name})" for name in weights)
    report, tensors = convert(command, model_of(ROWS, body, weights), kind)
    assert all(0 < error < 0.01 for error in percentages(report))
    for name, w in weights.items():
        assert (tensors[name].dtype == np.float32) == (name in kept), name
        assert name not in kept or re.search(f'kept "{name}".*{kept[name]}', report)
        np.testing.assert_allclose(restored(tensors, name, w), w, rtol=0.01, atol=0.02)
    assert not restored(tensors, "dead", weights["dead"])[:, 3].any()


def test_a_narrowed_file_can_be_narrowed_again_and_trained(command):
    weights = {"w": normal(32, 48), "bias": normal(48)}
    convert(command, model_of(ROWS, "p = MatMul(x, w) out = Add(p, bias)", weights), "f16")
    again = ("convert", "m.plait", "-o", "m.plait", "--weights")
    assert "no weight to store as bf16" in command(*again, "bf16").stdout
    assert "1 weight stored as i8: 1,728 bytes, from 3,072" in command(*again, "int8").stdout
    assert "no weight to store as i8" in command(*again, "int8").stdout
    np.savez("data.npz", x=normal(8, 32), y=np.arange(8))
    command("train", "m.plait", "--data", "data.npz", "--label", "y", "-o", "trained.plait")
    before, after = (
        dict(safetensors.deserialize(Path(name).read_bytes()))
        for name in ("m.plait", "trained.plait")
    )
    assert [name for name in before if before[name] != after[name]] == ["bias"]


def test_bad_flags_or_inputs_leave_no_file(command):
    onnx.save(model_of(ROWS, "out = MatMul(x, w)", {"w": normal(32, 48)}), "model.onnx")
    np.save("x.npy", normal(2, 31))
    start = ("convert", "model.onnx", "-o", "m.plait")
    assert "int4" in command.refuses(*start, "--weights", "int4", status=2)
    assert "--weights" in command.refuses(*start, "-i", "x=x.npy", status=2)
    assert "31" in command.refuses(*start, "--weights", "int8", "-i", "x=x.npy")
    assert not Path("m.plait").exists()


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize(("scales", "stays_narrow"), [((512,), True), ((256, 512), False)])
def test_bytes_that_are_cast_and_scaled_stay_bytes(command, dtype, scales, stays_narrow):
    codes = np.random.default_rng(0).integers(0, 256, (256, 512), "u1").view(dtype)
    weights = {"codes": codes, "scales": normal(*scales)}
    body = "wide = Cast<to = 1>(codes) w = Mul(scales, wide) out = MatMul(x, w)"
    onnx.save(model_of("float[n, 256] x", body, weights), "model.onnx")
    x = normal(3, 256)
    (y,) = plait.InferenceSession("model.onnx").run(None, {"x": x})
    assert relative(y, x.astype("f8") @ (codes * weights["scales"])) < 1e-6
    graph = command("show", "model.onnx", "--stage", "optimized").stdout
    sizes = re.findall(r"f32\[([\d, ]+)\] = constant", graph)
    largest = max(np.prod([int(extent) for extent in size.split(",")]) for size in sizes)
    assert (largest < codes.size) == stays_narrow
