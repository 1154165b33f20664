"""A session frees each weight as it packs it, and rebuilds it if a variant needs it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest
from ml_dtypes import int4
from onnx import helper, numpy_helper

from onnx_graphs import floats, model_of, with_onnxruntime
from onnx_models import assert_same, run

K = 256


def joiner(body, weights, dtype="float"):
    """`body` takes `x` to `y`. Inputs whose lengths differ need a variant."""
    inputs = f"{dtype}[n, {K}] u, {dtype}[n, {K}] v"
    model = model_of(f"({inputs}) => ({dtype}[] y) {{x = Concat<axis = 0>(u, v) {body}}}", 21)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def codes(*shape, dtype="u1"):
    return np.random.default_rng(shape).integers(0, 256, shape, "u1").view(dtype)


def in_blocks(bits, columns, depth=K, block=32, name="w"):
    """The attributes and the weights of a MatMulNBits."""
    blocks = depth // block
    weights = {name: codes(columns, blocks, block * bits // 8)}
    weights[f"{name}_scales"] = floats(columns * blocks) / 100
    return f"<K = {depth}, N = {columns}, bits = {bits}, block_size = {block}>", weights


def quantized_product(bits, columns):
    attributes, weights = in_blocks(bits, columns)
    return f"y = com.microsoft.MatMulNBits{attributes}(x, w, w_scales)", weights


LAYERS = {
    "panels": ("y = MatMul(x, w)", {"w": floats(K, 192)}),
    "padded_panels": ("y = MatMul(x, w)", {"w": floats(K, 203)}),
    "transposed": ("y = Gemm<transB = 1>(x, w)", {"w": floats(101, K)}),
    "side_by_side": (
        "p = MatMul(x, a) q = MatMul(x, b) y = Concat<axis = 1>(p, q)",
        {"a": floats(K, 70), "b": floats(K, 90)},
    ),
    "joined": (
        "w = Concat<axis = 1>(a, b) y = MatMul(x, w)",
        {"a": floats(K, 70), "b": floats(K, 90)},
    ),
    "cropped": (
        "c = Pad(w, pads) y = MatMul(x, c)",
        {"w": floats(K, 200), "pads": [0, 3, 0, -50]},
    ),
    "scaled": ("s = Mul(w, g) y = MatMul(x, s)", {"w": floats(K, 96), "g": floats(96)}),
    "tied": (
        "s = MatMul(x, w) t = Transpose(w) i = ArgMax<axis = 1>(s) y = Gather(t, i)",
        {"w": floats(K, 300)},
    ),
    "table": ("i = ArgMax<axis = 1>(x) y = Gather(w, i)", {"w": floats(K, 3000)}),
    "halves": ("s = Cast<to = 1>(w) y = MatMul(x, s)", {"w": floats(K, 203).astype("f2")}),
    "filter": (
        "r = Reshape(x, shape) y = Conv<group = 2>(r, w)",
        {"w": floats(72, 8, 3, 3), "shape": [-1, 16, 4, 4]},
    ),
    "bytes": (
        "q, s, z = DynamicQuantizeLinear(x) m = MatMulInteger(q, w, z) y = Cast<to = 1>(m)",
        {"w": codes(K, 203, dtype="i1") // 2},
    ),
    "4_bits": quantized_product(4, 523),
    "signed_4_bits": (
        "d = DequantizeLinear<axis = 0, block_size = 32>(w, scales) y = MatMul(x, d)",
        {"w": (codes(K, 400, dtype="i1") // 16).astype(int4), "scales": floats(8, 400) / 100},
    ),
    "signed_8_bits": (
        "d = DequantizeLinear<axis = 0, block_size = 32>(w, scales) y = MatMul(x, d)",
        {"w": codes(K, 200, dtype="i1"), "scales": floats(8, 200) / 100},
    ),
    "2_bits": quantized_product(2, 600),
    "8_bits": quantized_product(8, 300),
}


def inputs_of(*lengths):
    return [floats(length, K) + i for i, length in enumerate(lengths)]


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_a_variant_has_the_weights_that_were_freed(name, external, tmp_path):
    # The first weight makes the file large enough to be freed page by page.
    body, weights = LAYERS[name]
    model = joiner(body, {"unused": floats(20_001)} | weights)
    theirs = with_onnxruntime(model)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=external, location="weights")
    session = plait.InferenceSession(tmp_path / "m.onnx")
    for file in tmp_path.iterdir():
        os.truncate(file, 0)

    alike, unlike = inputs_of(2, 2), inputs_of(3, 1)
    assert_same(run(session, alike), run(theirs, alike), rtol=1e-3, atol=1e-3)
    with pytest.raises(plait.Error):
        run(session, [floats(2, K), floats(2, K + 1)])
    assert_same(run(session, unlike), run(theirs, unlike), rtol=1e-3, atol=1e-3)
    assert_same(run(session, alike), run(theirs, alike), rtol=1e-3, atol=1e-3)


def test_weights_may_share_their_bytes(tmp_path):
    """`b` overlaps `a`, `c` is `a` again, and only a variant reads `d`, which lies within both."""
    data = floats(K * 150)
    parts = {"a": (1, 100), "b": (K * 40 + 3, 100), "c": (1, 100), "d": (K * 50, 100 // 4)}
    body = """
        p = MatMul(x, a) q = MatMul(x, b) twice = Add(c, c) r = MatMul(x, twice)
        m = Shape<end = 1>(u) n = Shape<end = 1>(v) same = Equal(m, n)
        s = If<then_branch = t () => (float[] o) {o = Identity(x)},
               else_branch = e () => (float[] o) {o = MatMul(x, d)}>(same)
        y = Concat<axis = 1>(p, q, r, s)"""
    weights = {
        name: data[start : start + K * columns].reshape(K, columns)
        for name, (start, columns) in parts.items()
    }
    model = joiner(body, weights)
    theirs = with_onnxruntime(model)
    for tensor in model.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, "data", 4 * parts[tensor.name][0])
        tensor.ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    data.tofile(tmp_path / "data")

    session = plait.InferenceSession(tmp_path / "m.onnx")
    calls = [inputs_of(*lengths) for lengths in [(2, 2), (3, 1), (1, 2), (1, 1)] * 2]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: run(session, inputs), calls))
    for inputs, result in zip(calls, results, strict=True):
        assert_same(result, run(theirs, inputs), rtol=1e-3, atol=1e-3)


# Prints the bytes that a session adds to the process: at most, and in the end.
MEASURE = """
import re, sys, plait
def status(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
make = plait.InferenceSession
if sys.argv[2] == "stateful":
    make = lambda path: plait.StatefulSession(path, keep={"y": "v"})
before = status("VmRSS")
session = make(sys.argv[1])
print(status("VmHWM") - before, status("VmRSS") - before)
"""


def memory_of_session(path, kind):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    arguments = [sys.executable, "-c", MEASURE, path, kind]
    return np.array(subprocess.check_output(arguments, env=environment).split(), int)


def stack_of_layers(width, bits):
    body, weights = "h0 = Identity(x)", {}
    for i, (depth, columns) in enumerate([(K, width), (width, K)] * 8):
        if bits == 32:
            op, more = f"MatMul(h{i}, w{i})", {f"w{i}": floats(depth, columns)}
        else:
            attributes, more = in_blocks(bits, columns, depth, name=f"w{i}")
            op = f"com.microsoft.MatMulNBits{attributes}(h{i}, w{i}, w{i}_scales)"
        body += f" p{i} = {op} h{i + 1} = Relu(p{i})"
        weights |= more
    return joiner(body + " y = Identity(h16)", weights)


@pytest.mark.parametrize(
    ("suffix", "bits", "kind"),
    [(".onnx", 32, ""), (".onnx", 4, ""), (".onnx", 32, "stateful"), (".plait", 32, "")],
)
def test_a_session_has_its_weights_once(suffix, bits, kind, command):
    """A narrow model tells what the compiler takes."""
    memory = []
    for width in (256, 4096 * 32 // bits):
        onnx.save(stack_of_layers(width, bits), "m.onnx")
        if suffix == ".plait":
            command("convert", "m.onnx", "-o", "m.plait")
        memory.append(memory_of_session("m" + suffix, kind))
    peak, steady = (memory[1] - memory[0]) / Path("m" + suffix).stat().st_size
    assert peak < 1.4
    assert steady < 1.25
