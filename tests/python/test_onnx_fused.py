"""The ops into which ONNX Runtime fuses the parts of a transformer, against its own results."""

import numpy as np
import plait
import pytest
from numpy import float32, int32, int64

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
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_results_are_onnxruntimes(name):
    assert_same(
        CASES[name].by_plait(symbolic=True), CASES[name].by_onnxruntime(), rtol=1e-4, atol=1e-5
    )


def test_an_option_that_would_change_the_result_is_refused():
    with pytest.raises(plait.Error, match="smooth_softmax is not supported"):
        grouped(1, 0, [1], smooth_softmax=1).by_plait(symbolic=True)
