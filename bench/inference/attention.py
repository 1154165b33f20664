"""The memory and the time of attention: a layer as the sequence grows, and the causal op."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from harness.contestants import Contestant, contest, save_feed
from harness.results import Row
from harness.runtimes import REFERENCE
from harness.settings import Settings
from models.inputs import Feed, noise

LENGTHS = (1024, 2048, 4096, 8192)
HEADS, HEAD_SIZE = 4, 64
WIDTH = HEADS * HEAD_SIZE

# As PyTorch exports `scaled_dot_product_attention` with a padding mask.
GRAPH = f"""
<ir_version: 8, opset_import: ["": 17]>
attention (float[batch, sequence, {WIDTH}] x, bool[batch, 1, 1, sequence] mask)
    => (float[batch, sequence, {WIDTH}] y)
    <int64[4] apart = {{0, 0, {HEADS}, {HEAD_SIZE}}}, int64[3] together = {{0, 0, {WIDTH}}},
     float scale = {{{HEAD_SIZE**-0.25}}}, float zero = {{0}}, float hidden = {{-3.4e38}}> {{
    q = MatMul(x, query)
    k = MatMul(x, key)
    v = MatMul(x, value)
    q_apart = Reshape(q, apart)
    k_apart = Reshape(k, apart)
    v_apart = Reshape(v, apart)
    q_heads = Transpose<perm = [0, 2, 1, 3]>(q_apart)
    k_heads = Transpose<perm = [0, 2, 3, 1]>(k_apart)
    v_heads = Transpose<perm = [0, 2, 1, 3]>(v_apart)
    q_scaled = Mul(q_heads, scale)
    k_scaled = Mul(k_heads, scale)
    scores = MatMul(q_scaled, k_scaled)
    bias = Where(mask, zero, hidden)
    masked = Add(scores, bias)
    shares = Softmax<axis = -1>(masked)
    undefined = IsNaN(shares)
    guarded = Where(undefined, zero, shares)
    mixed = MatMul(guarded, v_heads)
    by_token = Transpose<perm = [0, 2, 1, 3]>(mixed)
    joined = Reshape(by_token, together)
    y = MatMul(joined, output)
}}
"""


def write_model(path: Path) -> Path:
    model = onnx.parser.parse_model(GRAPH)
    for seed, name in enumerate(("query", "key", "value", "output"), start=1):
        weight = noise(WIDTH, WIDTH, seed=seed) / np.float32(WIDTH**0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, path)
    return path


def padded_tokens(length: int) -> Feed:
    mask = np.arange(length) < length * 15 // 16
    return {"x": noise(1, length, WIDTH), "mask": mask.reshape(1, 1, 1, length)}


def measure_attention(settings: Settings, length: int) -> Iterator[Row]:
    path = write_model(settings.scratch / "attention.onnx")
    feed = save_feed(settings.scratch / "attention.npz", padded_tokens(length))
    contestants = {runtime: Contestant(runtime, path, feed) for runtime in ("plait", REFERENCE)}
    yield contest(settings, contestants, max(settings.threads)).row("attention", f"{length:,}")


# The op alone, with the heads of Llama 3.2 1B.

QUERY_HEADS, KV_HEADS = 32, 8
PROMPT_LENGTH = 4096


def write_standard_op(settings: Settings, is_causal: bool) -> Path:
    def heads(count: int) -> str:
        return f"float[1, {count}, sequence, {HEAD_SIZE}]"

    text = f"""
    <ir_version: 10, opset_import: ["": 23]>
    attention ({heads(QUERY_HEADS)} q, {heads(KV_HEADS)} k, {heads(KV_HEADS)} v)
        => ({heads(QUERY_HEADS)} y) {{
        y = Attention<is_causal = {int(is_causal)}>(q, k, v)
    }}"""
    path = settings.scratch / f"attention-{is_causal}.onnx"
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def workspace_megabytes(settings: Settings, path: Path, threads: int) -> float:
    flags = f"--dim sequence={PROMPT_LENGTH} --threads {threads} --no-cache --json".split()
    report = subprocess.check_output([settings.build / "bin" / "plait", "bench", path, *flags])
    return float(json.loads(report)["workspace_bytes"]) / 1e6


def measure_causal(settings: Settings) -> Iterator[Row]:
    """ONNX's Attention on a prompt, with `is_causal` and without."""
    counts = {"q": QUERY_HEADS, "k": KV_HEADS, "v": KV_HEADS}
    inputs = {
        name: noise(1, count, PROMPT_LENGTH, HEAD_SIZE, seed=seed)
        for seed, (name, count) in enumerate(counts.items())
    }
    feed = save_feed(settings.scratch / "prompt.npz", inputs)
    causal, unmasked = (write_standard_op(settings, is_causal) for is_causal in (True, False))
    contestants = {
        "plait": Contestant("plait", causal, feed),
        "unmasked": Contestant("plait", unmasked, feed),
        REFERENCE: Contestant(REFERENCE, causal, feed),
    }
    threads = max(settings.threads)
    outcome = contest(settings, contestants, threads)
    del outcome.outputs["unmasked"]
    row = outcome.row("causal", f"{PROMPT_LENGTH:,}")
    yield replace(row, megabytes={"plait": workspace_megabytes(settings, causal, threads)})
