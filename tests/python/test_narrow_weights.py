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
DTYPES["U8"] = "u1"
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


def restored_rows(tensors, name, length):
    """Of int4 weights, which have a row for each channel."""
    pairs = tensors[name]
    codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)[..., :length]
    scales = tensors[f"{name}.scale"].astype("f4").repeat(32, -1)[..., :length]
    return (codes.astype("f4") - 8) * scales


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


@pytest.mark.parametrize("case", READERS)
def test_int4_blocks_lie_along_each_channel(command, case):
    signature, body, shape, scales = READERS[case]
    w = normal(*shape) / 8
    report, tensors = convert(command, model_of(signature, body, {"w": w}), "int4")
    viewed = w.reshape(-1, 48) if case == "flat" else w
    along = [axis for axis, extent in enumerate(scales) if extent < viewed.shape[axis]]
    length = w.size // np.prod(scales)
    if length < 32:
        assert "1 weight stored as i8" in report
        rounded = restored(tensors, "w", w)
    else:
        assert tensors["w.scale"].size == np.prod(scales) * -(-length // 32)
        last = range(-len(along), 0)
        rows = restored_rows(tensors, "w", length).reshape(np.moveaxis(viewed, along, last).shape)
        rounded = np.ascontiguousarray(np.moveaxis(rows, last, along)).reshape(shape)
    assert percentages(report)[0] == pytest.approx(relative(rounded, w), rel=0.01)
    assert relative(rounded, w) < 0.09
    feed = {"x": normal(3, *map(int, re.findall(r"\d+", signature)))}
    peer = onnxruntime.InferenceSession(
        model_of(signature, body, {"w": rounded}).SerializeToString()
    )
    assert_same(plait.InferenceSession("m.plait").run(None, feed), peer.run(None, feed))


@pytest.mark.parametrize("magnitude", [1e-30, 1, 1e30])
def test_int4_errs_less_than_scaling_by_the_extreme(command, magnitude):
    w = normal(64, 128) * magnitude
    model = model_of("float[n, 128] x", "out = Gemm<transB = 1>(x, w)", {"w": w})
    report, tensors = convert(command, model, "int4")
    assert f"stored as i4: {w.size * 9 // 16:,} bytes" in report
    blocks = w.astype("f8").reshape(-1, 32)
    scales = np.take_along_axis(blocks, abs(blocks).argmax(1, keepdims=True), 1) / -8
    plain = np.round(blocks / scales).clip(-8, 7) * scales
    rounded = restored_rows(tensors, "w", 128).reshape(-1, 32)
    assert relative(rounded, blocks) < 0.98 * relative(plain, blocks)


@pytest.mark.parametrize(("change", "copies"), [(0, 1), (1, 2)])
def test_a_head_that_repeats_the_embedding_is_stored_once(command, change, copies):
    table = normal(32, 64)
    weights = {"table": table, "head": table.T.copy()}
    weights["head"][-1, -1] += change
    body = f"{INDICES} e = Gather(table, i) out = MatMul(e, head)"
    _, tensors = convert(command, model_of(ROWS, body, weights), "int4")
    assert sum(t.dtype == np.uint8 and t.shape == (32, 32) for t in tensors.values()) == copies
    rows = restored_rows(tensors, "table" if change else "head", 64)
    x = normal(5, 32)
    [y] = plait.InferenceSession("m.plait").run(None, {"x": x})
    assert relative(y, rows[x.argmax(1)] @ restored_rows(tensors, "head", 64).T) < 1e-6


@pytest.mark.parametrize(("dtype", "depth"), [("float", 96), ("float", 77), ("float16", 64)])
def test_int8_activations_are_rounded_and_reported(command, dtype, depth):
    stored = "f4" if dtype == "float" else "f2"
    w, x = normal(depth, 40).astype(stored), normal(6, depth).astype(stored)
    x[:, 0] = 300
    w[0] = 0
    np.savez("feed.npz", x=x)
    model = model_of(f"{dtype}[n, {depth}] x", "out = MatMul(x, w)", {"w": w})
    report, tensors = convert(command, model, "int4", "--activations", "int8", "-i", "feed.npz")
    rounded = restored_rows(tensors, "w", depth).T

    def run(**options):
        session = plait.InferenceSession("m.plait", plait.SessionOptions(**options))
        return session.run(None, {"x": x})[0]

    assert relative(run(precise=True), x.astype("f8") @ rounded) < 1e-3
    # The outlier flattens the first block alone.
    blocks = np.pad(x.astype("f4"), [(0, 0), (0, -depth % 32)]).reshape(6, -1, 32)
    steps = abs(blocks).max(2, keepdims=True) / 127
    coarse = (np.round(blocks / steps) * steps).reshape(6, -1)[:, :depth]
    assert relative(run(), coarse.astype("f8") @ rounded) < 1e-3
    assert percentages(report)[-1] == pytest.approx(relative(run(), x.astype("f8") @ w), rel=0.01)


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


@pytest.mark.parametrize("kind", ["int8", "int4"])
@pytest.mark.parametrize("case", ["left", "batched", "tied", "joined", "pointwise"])
def test_int8_activations_add_little_error(command, kind, case):
    pointwise = ("float[n, 40, 3, 2] x", "out = Conv(x, w)", (48, 40, 1, 1), None)
    signature, body, shape, _ = READERS.get(case, pointwise)
    convert(
        command, model_of(signature, body, {"w": normal(*shape)}), kind, "--activations", "int8"
    )
    feed = {"x": normal(3, *map(int, re.findall(r"\d+", signature)))}
    exact, rounded = (
        plait.InferenceSession("m.plait", plait.SessionOptions(precise=precise)).run(None, feed)[0]
        for precise in (True, False)
    )
    assert 0 < relative(rounded, exact) < 0.01


@pytest.mark.parametrize("kind", ["int8", "int4"])
@pytest.mark.parametrize("magnitude", [1e-30, 1e8, 1e37])
def test_int8_activations_suit_weights_of_any_magnitude(command, kind, magnitude):
    w, x = normal(32, 48) * magnitude, normal(3, 32) / 100
    convert(command, model_of(ROWS, "out = MatMul(x, w)", {"w": w}), kind, "--activations", "int8")
    [y] = plait.InferenceSession("m.plait").run(None, {"x": x})
    assert relative(y, x.astype("f8") @ w) < {"int8": 0.02, "int4": 0.1}[kind]


def test_int4_keeps_what_is_not_finite_and_holds_zeros(command):
    weights = {name: normal(32, 32) for name in ("nan", "infinite", "dead")}
    for w, value in zip(weights.values(), (np.nan, np.inf, 0), strict=True):
        w[:, 3] = value
    body = " ".join(f"out_{name} = MatMul(x, {name})" for name in weights)
    report, tensors = convert(command, model_of(ROWS, body, weights), "int4")
    for name in ("nan", "infinite"):
        assert f'kept "{name}" as it is: it has a NaN or an infinity' in report
        np.testing.assert_array_equal(tensors[name], weights[name], strict=True)
    assert not restored_rows(tensors, "dead", 32)[3].any()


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
    assert "int3" in command.refuses(*start, "--weights", "int3", status=2)
    assert "int4" in command.refuses(*start, "--weights", "int4", "--activations", "int4", status=2)
    for weights in ((), ("--weights", "f16")):
        error = command.refuses(*start, *weights, "--activations", "int8", status=2)
        assert "needs --weights int8 or --weights int4" in error
    rounding = ("--weights", "int4", "--activations", "int8", "-i", "x=x.npy")
    assert "--precise keeps activations" in command.refuses(*start, *rounding, "--precise")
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
