"""The ops into which ONNX Runtime fuses the parts of a transformer, against its own results."""

import numpy as np
import plait
import pytest
from numpy import float32, int8, int32, int64, uint8

from onnx_models import assert_same
from single_ops import Node, fixed

RANDOM = np.random.default_rng(0)


def reals(*shape):
    return RANDOM.standard_normal(shape, float32)


def fused(op, *inputs, **attributes):
    return Node("com.microsoft." + op, *inputs, **attributes)


def angles(width):
    table = reals(20, width // 2)
    return fixed(np.cos(table)), fixed(np.sin(table))


def grouped(queries, cache, lengths, *more, packed=False, **attributes):
    """Four heads of 16 share two. `lengths` include the queries."""
    batch = len(lengths)
    operands = [reals(batch, queries, width) for width in (64, 32, 32)]
    if packed:
        operands = [np.concatenate(operands, 2), None, None]
    past = reals(batch, 2, cache, 16), reals(batch, 2, cache, 16)
    sizes = int32(lengths) - 1, np.array(max(lengths), int32)
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    return fused("GroupQueryAttention", *operands, *past, *sizes, *more, **attributes)


def encoder(mask, **attributes):
    weights = fixed(reals(6, 24) / 3), fixed(reals(24))
    return fused("Attention", reals(2, 5, 6), *weights, mask, num_heads=2, **attributes)


def bytes_of(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape, dtype)


def quantized_attention(dtype, steps, *more, **attributes):
    weights = fixed(bytes_of(dtype, 8, 24)), fixed(reals(24))
    operands = bytes_of(uint8, 2, 5, 8), *weights, float32(0.02), fixed(steps, float32)
    return fused("QAttention", *operands, *more, num_heads=2, **attributes)


def quantized_embedding(segments):
    def each(values):
        return [fixed(x) if segments or i != 2 else None for i, x in enumerate(values)]

    tables = each(bytes_of(uint8, *shape) for shape in [(7, 8), (9, 8), (2, 8), (8,), (8,)])
    scales = each(float32([0.02, 0.03, 0.04, 0.05, 0.06]))
    zeros = each(uint8([50, 60, 70, 40, 30]))
    inputs = TOKENS, MASK if segments else None, *tables, MASK, *scales, *zeros
    return fused("QEmbedLayerNormalization", *inputs, outputs=2, epsilon=0.01)


def linear(rule, heads, key_heads, value_heads, decay_width=1):
    operands = [reals(2, 5, width) / 2 for width in (heads * 4, key_heads * 4, value_heads * 3)]
    decay = -abs(reals(2, 5, value_heads * decay_width)) if "gated" in rule else None
    rate = abs(reals(2, 5, value_heads)) / 2 if "delta" in rule else None
    attributes = {"q_num_heads": heads, "kv_num_heads": value_heads, "update_rule": rule}
    state = reals(2, value_heads, 4, 3)
    return fused("LinearAttention", *operands, state, decay, rate, outputs=2, **attributes)


MASK = int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
TOKENS = int32([[0, 6, 2, 2, 1], [5, 4, 3, 0, 0]])

CASES = {
    "product": fused(
        "FusedMatMul", reals(4, 2, 3, 5), reals(2, 3, 6, 4), alpha=0.3, transA=1, transB=1,
        transBatchA=1,
    ),
    "gemm and tanh": fused(
        "FusedGemm", reals(2, 3), fixed(reals(4, 3)), reals(4), transB=1, activation="Tanh",
    ),
    "gemm and leaky relu": fused(
        "FusedGemm", reals(2, 3), reals(3, 4), alpha=2.0, activation="LeakyRelu",
        activation_alpha=0.3,
    ),
    "convolution, sum and clip": fused(
        "FusedConv", reals(2, 2, 5, 5), fixed(reals(3, 2, 3, 3)), reals(3), reals(2, 3, 3, 3),
        activation="Clip", activation_params=[-1.0, 2.0],
    ),
    "gelu": fused("Gelu", reals(9)),
    "bias gelu": fused("BiasGelu", reals(2, 9), reals(9)),
    "fast gelu": fused("FastGelu", reals(2, 9), reals(9)),
    "fast gelu, no bias": fused("FastGelu", 30 * reals(2, 9)),
    "quick gelu": fused("QuickGelu", 30 * reals(2, 9)),
    "simplified norm": Node("SimplifiedLayerNormalization", reals(2, 3, 9), reals(9), outputs=2),
    "skip norm": fused(
        "SkipLayerNormalization", reals(2, 3, 9), reals(3, 9), reals(9), reals(9), reals(9),
        outputs=4, epsilon=0.1,
    ),
    "simplified skip norm": fused(
        "SkipSimplifiedLayerNormalization", reals(2, 3, 9), reals(2, 3, 9), reals(9), reals(9),
        outputs=4,
    ),
    "embedding": fused(
        "EmbedLayerNormalization", TOKENS, MASK, fixed(reals(7, 8)), fixed(reals(9, 8)),
        fixed(reals(2, 8)), fixed(reals(8)), fixed(reals(8)), MASK, outputs=3,
    ),
    "encoder attention": fused(
        "Attention", reals(2, 5, 6), fixed(reals(6, 20)), fixed(reals(20)), int32([5, 2]),
        num_heads=2, qkv_hidden_sizes=[8, 8, 4],
    ),
    "decoder attention": fused(
        "Attention", reals(2, 2, 8), fixed(reals(8, 24)), fixed(reals(24)), MASK,
        reals(2, 2, 2, 3, 4), num_heads=2, unidirectional=1, outputs=2,
    ),
    "multi-head attention": fused(
        "MultiHeadAttention", reals(2, 2, 8), reals(2, 2, 8), reals(2, 2, 8), reals(24), MASK,
        reals(1, 2, 2, 5), reals(2, 2, 3, 4), reals(2, 2, 3, 4), num_heads=2, unidirectional=1,
        scale=0.3, outputs=3,
    ),
    "cross attention": fused(
        "MultiHeadAttention", reals(2, 3, 8), reals(2, 2, 5, 4), reals(2, 2, 5, 4), reals(24),
        num_heads=2,
    ),
    "rotation from a position": fused("RotaryEmbedding", reals(2, 3, 16), int64([4]), *angles(8)),
    "partial rotation": fused(
        "RotaryEmbedding", reals(2, 3, 5, 8), TOKENS.astype(int64), *angles(4), interleaved=1,
        rotary_embedding_dim=4, num_heads=3,
    ),
    "grouped prompt": grouped(5, 0, [5, 5], *angles(16), do_rotary=1, packed=True, softcap=2.0),
    "grouped step": grouped(1, 6, [7, 3], *angles(16), do_rotary=1, rotary_interleaved=1),
    "grouped window in a roomy cache": grouped(3, 12, [8], local_window_size=4, scale=0.1),
    "sinks in a prompt": grouped(21, 0, [21, 21], *[None] * 4, reals(4), local_window_size=6),
    "sinks in a step": grouped(1, 6, [7, 3], *[None] * 3, reals(2, 4, 1, 7), reals(4), softcap=2.0),
    "smooth softmax": grouped(3, 5, [8], smooth_softmax=1),
    "ends and starts": encoder(int32([5, 4, 2, 1])),
    "ends and starts, causal": encoder(int32([5, 4, 0, 0]), unidirectional=1),
    "ends and offsets": encoder(int32([5, 2, 0, 5, 10, 0, 5, 10])),
    "a mild penalty": encoder(MASK, mask_filter_value=-1.0),
    "quantized attention": quantized_attention(int8, 0.01),
    "quantized attention by columns": quantized_attention(
        uint8, 0.002 + abs(reals(24)) / 100, int32([5, 4, 2, 1]), uint8(60),
        fixed(bytes_of(uint8, 24)), scale=0.2,
    ),
    "quantized decoder attention": quantized_attention(
        int8, 0.01, None, uint8(60), fixed(3, int8), reals(2, 2, 2, 3, 4), unidirectional=1,
        outputs=2,
    ),
    "quantized embedding": quantized_embedding(segments=True),
    "quantized embedding, no segments": quantized_embedding(segments=False),
    "linear attention": linear("linear", 2, 2, 2),
    "gated linear attention": linear("gated", 4, 2, 2, decay_width=4),
    "delta rule with few queries": linear("delta", 2, 4, 4),
    "gated delta rule with few keys": linear("gated_delta", 2, 2, 4),
    "causal convolution": fused(
        "CausalConvWithState", reals(2, 3, 5), fixed(reals(3, 1, 4)), fixed(reals(3)),
        reals(2, 3, 3), activation="silu", ndim=1, outputs=2,
    ),
    "dilated causal convolution": fused(
        "CausalConvWithState", reals(2, 3, 2), fixed(reals(3, 1, 3)), dilation=2, outputs=2,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_results_are_onnxruntimes(name):
    assert_same(
        CASES[name].by_plait(symbolic=True), CASES[name].by_onnxruntime(), rtol=1e-4, atol=1e-5
    )


def test_an_option_that_would_change_the_result_is_refused():
    with pytest.raises(plait.Error, match="qk_output is not supported"):
        grouped(1, 0, [1], qk_output=1).by_plait(symbolic=True)


def test_a_mask_of_one_axis_has_one_of_three_lengths():
    with pytest.raises(plait.Error, match=r"batch, 2 \* batch or 3 \* batch \+ 2"):
        encoder(int32([5, 5, 5])).by_plait()


def test_a_mask_of_four_axes_is_cut_to_the_positions():
    whole = int32(RANDOM.random((2, 1, 7, 7)) < 0.7) | np.eye(7, dtype=int32)
    node = encoder(whole)
    actual = node.by_plait(symbolic=True)
    inputs = node.feeds["in0"], *map(fixed, node.fixed.values()), whole[:, 0, :5, :5]
    assert_same(actual, fused("Attention", *inputs, num_heads=2).by_onnxruntime())
