"""Code is compiled without the weights, which are packed once before the first call."""

import re
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest
from onnx import numpy_helper

from onnx_graphs import floats, with_onnxruntime
from onnx_models import assert_same, parse, run


def model_with(signature, body, weights):
    model = parse(signature, body, opset=18)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def drawing(seed):
    generator = np.random.default_rng(seed)
    return lambda *shape, low=-1, high=1: generator.uniform(low, high, shape).astype("f4")


def classifier(seed):
    """Its batch norm is folded, its table is a node, and its last bias is a single number."""
    draw = drawing(seed)
    body = """
        c = Conv<pads = [1, 1, 1, 1]>(x, filter)
        b = BatchNormalization(c, gain, shift, mean, variance)
        r = Relu(b) p = GlobalAveragePool(r) f = Flatten(p) t = Add(f, table)
        out = Gemm(t, matrix, bias)"""
    weights = {name: draw(8) for name in ("gain", "shift", "mean")}
    weights |= {"variance": draw(8, low=0.5), "filter": draw(8, 4, 3, 3)}
    weights |= {"matrix": draw(8, 1), "bias": draw(1)}
    model = model_with("float[n, 4, 6, 6] x", body, weights)
    table = numpy_helper.from_array(weights.setdefault("table", draw(8)))
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["table"], value=table))
    return model, weights, floats(2, 4, 6, 6)


def quantized(seed):
    draw = drawing(seed)
    body = """
        q = QuantizeLinear(x, x_scale, x_zero) d = DequantizeLinear(q, x_scale, x_zero)
        w = DequantizeLinear(codes, w_scale) out = MatMul(d, w)"""
    weights = {"x_scale": draw(low=0.02, high=0.03), "w_scale": draw(low=0.01, high=0.02)}
    weights |= {
        "x_zero": np.uint8(100 + seed),
        "codes": draw(16, 24, low=-60, high=60).astype("i1"),
    }
    return model_with("float[n, 16] x", body, weights), weights, floats(3, 16)


def dynamically_quantized(seed):
    draw = drawing(seed)
    body = """
        q, x_scale, x_zero = DynamicQuantizeLinear(x) sums = MatMulInteger(q, codes, x_zero, w_zero)
        scale = Mul(x_scale, w_scale) wide = Cast<to = 1>(sums) out = Mul(wide, scale)"""
    weights = {"w_scale": draw(low=0.01, high=0.02), "w_zero": np.uint8(100 + seed)}
    weights |= {"codes": draw(16, 24, low=0, high=255).astype("u1")}
    return model_with("float[n, 16] x", body, weights), weights, floats(3, 16)


def reordered(seed):
    """Its positions are in blocks by their activations, as GPTQ has them."""
    draw = drawing(seed)
    body = """out = com.microsoft.MatMulNBits<K = 64, N = 8, bits = 4, block_size = 16>(
        x, bytes, scales, "", groups)"""
    weights = {"bytes": draw(8, 4, 8, low=0, high=255).astype("u1"), "scales": draw(8, 4)}
    weights |= {"groups": draw(64).argsort().astype("i4") // 16}
    model = model_with("float[n, 64] x", body, weights)
    del weights["groups"]  # Any file has the bytes of such small numbers.
    return model, weights, floats(3, 64)


def recurrent(seed):
    draw = drawing(seed)
    weights = {"w": draw(1, 32, 5), "r": draw(1, 32, 8), "b": draw(1, 64)}
    body = "out = LSTM<hidden_size = 8>(x, w, r, b)"
    return model_with("float[steps, n, 5] x", body, weights), weights, floats(4, 2, 5)


def learnt_scalars(seed):
    """A slope, a layer's scale, a temperature and a logit scale, all of rank 0."""
    draw = drawing(seed)
    body = """
        p = PRelu(x, slope) s = Mul(p, gain) t = Div(s, temperature) b = Add(t, shift)
        e = Exp(logit_scale) out = Mul(b, e)"""
    names = ("slope", "gain", "temperature", "shift", "logit_scale")
    weights = {name: draw(low=0.1, high=3) for name in names}
    return model_with("float[n, 16] x", body, weights), weights, floats(3, 16)


def attention_with_a_learnt_scale(seed):
    body = """
        k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, k) t = Mul(s, scale)
        p = Softmax(t) out = MatMul(p, x)"""
    weights = {"scale": drawing(seed)(low=0.1, high=0.3)}
    return model_with("float[2, n, 16] x", body, weights), weights, floats(2, 40, 16)


FINE_TUNED = [classifier, quantized, dynamically_quantized, reordered, recurrent]
FINE_TUNED += [learnt_scalars, attention_with_a_learnt_scale]


@pytest.mark.parametrize("suffix", [".onnx", ".plait"])
@pytest.mark.parametrize("make", FINE_TUNED)
def test_fine_tunes_share_a_cache_that_has_no_weight(make, suffix, command, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(Path("cache").absolute()))
    monkeypatch.delenv("PLAIT_CACHE_MIB")
    contents = []
    for seed in (1, 2):
        model, weights, x = make(seed)
        onnx.save(model, "model.onnx")
        command("convert", "model.onnx", "-o", "model.plait")
        results = run(plait.InferenceSession("model" + suffix), [x])
        assert_same(results, run(with_onnxruntime(model), [x]), rtol=1e-4)

        contents.append({file.name: file.read_bytes() for file in Path("cache").iterdir()})
        for name, value in weights.items():
            start = value.tobytes()[:4]
            assert len(start) < 4 or start not in b"".join(contents[-1].values()), name
    assert contents[0] == contents[1] != {}


def test_attention_with_a_learnt_scale_is_fused(command):
    onnx.save(attention_with_a_learnt_scale(1)[0], "model.onnx")
    assert "attention" in command("show", "model.onnx", "--stage", "optimized").stdout


@pytest.mark.parametrize(
    "number", [2**0.5, 32**0.5, 96**-0.5, 64**-0.25, 0.044715, (2 / np.pi) ** 0.5, 2.0**-23]
)
def test_a_number_of_a_formula_is_part_of_the_code(number, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(cache := tmp_path / "cache"))
    monkeypatch.delenv("PLAIT_CACHE_MIB")
    counts = []
    for factor in (0.731946, 0.912837, number):
        model = model_with("float[n] x", "out = Mul(x, c)", {"c": np.float32(factor)})
        plait.InferenceSession(model.SerializeToString())
        counts.append(len(list(cache.iterdir())))
    assert counts[0] == counts[1] < counts[2]


def test_a_large_narrow_weight_is_widened_by_its_reader(command):
    weights = {"w": floats(300, 300).astype("f2"), "b": floats(300).astype("f2")}
    body = "a = Cast<to = 1>(w) c = Cast<to = 1>(b) y = Add(x, a) out = Mul(y, c)"
    onnx.save(model_with("float[300, 300] x", body, weights), "model.onnx")
    graph = command("show", "model.onnx", "--stage", "optimized").stdout
    constants = [line for line in graph.splitlines() if "constant" in line]
    assert {re.search(r"f\d+\[.*?\]", line)[0] for line in constants} == {
        "f16[300, 300]",
        "f32[300]",
    }


SCAN = """out = Scan<num_scan_inputs = 1, body = step (float[n, 32] h, float[32, 32] layer)
    => (float[n, 32] next) { next = MatMul(h, layer) }>(x, stack)"""

BRANCH = """c = Cast<to = 9>(gain) m = If(c) <
    then_branch = yes () => (float[32, 32] a) { a = Identity(w) },
    else_branch = no () => (float[32, 32] b) { b = Neg(w) }> out = MatMul(x, m)"""

FOUR_BITS = "com.microsoft.MatMulNBits<K = 32, N = 32, block_size = 32>"

# What the remark says, or nothing for a weight that is packed ahead.
PRODUCTS = {
    "plain": ("out = MatMul(x, w)", None),
    "transposed": ("t = Transpose(w) out = MatMul(x, t)", None),
    "merged_with_an_adapter": ("d = MatMul(w, w) m = Add(w, d) out = MatMul(x, m)", None),
    "on_the_left": ("t = Transpose(x) out = MatMul(w, t)", None),
    "embedded_rows": ("e = Gather(w, ids) t = Transpose(e) out = MatMul(x, t)", None),
    "padded_to_size": (
        "n = Shape(ids) p = Concat<axis = 0>(zero, zero, zero, n) m = Pad(w, p) out = MatMul(x, m)",
        None,
    ),
    "scaled_by_an_input": ("m = Mul(w, gain) out = MatMul(x, m)", '"w" is combined with a value'),
    "scaled_and_transposed": (
        "m = Mul(w, gain) t = Transpose(m) out = MatMul(x, t)",
        '"w" is combined with a value',
    ),
    "cut_to_size": (
        "n = Shape(ids) m = Slice(w, zero, n, one) out = MatMul(x, m)",
        '"w" is cut or repeated by the size "k"',
    ),
    "scanned": (SCAN, '"stack" is scanned'),
    "from_a_branch": (BRANCH, '"w" is chosen by a branch'),
    "four_bits": (f"out = {FOUR_BITS}(x, bytes, scales)", None),
    "four_bits_scaled_by_an_input": (
        f"s = Mul(scales, gain) out = {FOUR_BITS}(x, bytes, s)",
        '"bytes" is combined with a value',
    ),
    "one_of_quantized_experts": (
        "d = DequantizeLinear<axis = 2>(codes, scales) e = Gather(d, ids) out = MatMul(x, e)",
        '"codes" is chosen by indices',
    ),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_weight_that_is_packed_in_each_call_has_a_remark(name, command):
    body, reason = PRODUCTS[name]
    weights = {"w": floats(32, 32), "stack": floats(3, 32, 32), "zero": [0], "one": [1]}
    weights |= {"bytes": np.ones((32, 1, 16), "u1"), "codes": np.ones((3, 32, 32), "i1")}
    weights |= {"scales": floats(32)}
    onnx.save(model_with("float[n, 32] x, float gain, int64[k] ids", body, weights), "model.onnx")
    remarks = command("show", "model.onnx", "--stage", "remarks").stdout
    if reason is None:
        assert remarks == ""
    else:
        assert re.fullmatch(f'node ".*": a weight is repacked .* because {reason}.*\n', remarks)


SQUARINGS = " ".join(f"t{i + 1} = Mul(t{i}, t{i})" for i in range(14))


@pytest.mark.parametrize(
    ("table", "most_gathers"),
    [("t0 = Add(bias, x)", 1), ("t0 = Add(bias, w)", 1), ("t0 = Cast<to = 1>(halves)", 16)],
)
def test_a_gather_is_not_repeated_for_each_path_through_a_formula(table, most_gathers, command):
    weights = {"bias": floats(8) / 1e5, "w": 1 + floats(50, 8) / 1e5}
    weights |= {"halves": np.float16(floats(50, 8) > 0)}
    body = f"{table} {SQUARINGS} out = Gather(t14, ids)"
    model = model_with("float[50, 8] x, int64[k] ids", body, weights)
    onnx.save(model, "model.onnx")
    assert len(command("rewrites", "model.onnx").stdout.splitlines()) < 200
    graph = command("show", "model.onnx", "--stage", "optimized").stdout
    assert graph.count("gather(") <= most_gathers
    inputs = [weights["w"], np.array([49, 0, 7])]
    actual = run(plait.InferenceSession("model.onnx"), inputs)
    assert_same(actual, run(with_onnxruntime(model), inputs))
