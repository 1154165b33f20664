"""Attention in its standard and its fused forms."""

import math

import numpy as np

from sweep.draw import Draw
from sweep.graphs import MICROSOFT, Graph, Input, op
from sweep.recipe import F32, HALF, recipe

ATTENTION = "Attention"
FUSED = "Fused attention"


def prompt_sizes(d: Draw) -> tuple[int, int, int]:
    """The heads, the tokens and the width of a head."""
    heads, width = d.pick(4, 8, 12), d.pick(32, 64, 64, 80, 128)
    return heads, d.extent(math.sqrt(d.multiply_adds / (2 * heads * width))), width


@recipe(ATTENTION, HALF)
def attention(d: Draw) -> Graph:
    heads, length, width = prompt_sizes(d)
    operands = (d.input((1, heads, length, width)) for _ in "qkv")
    graph = op("Attention", *operands, opset=23, is_causal=d.pick(0, 1))
    return graph.costing(2 * heads * length**2 * width)


@recipe(ATTENTION, HALF)
def attention_one_query(d: Draw) -> Graph:
    shared, group = d.pick((2, 4), (4, 3), (8, 1))
    length, width = d.matrix((64, 128), 1 / shared)
    keys, values = (d.input((1, shared, length, width)) for _ in "kv")
    graph = op("Attention", d.input((1, shared * group, 1, width)), keys, values, opset=23)
    return graph.costing(2 * shared * group * length * width)


@recipe(ATTENTION, HALF)
def rotary(d: Draw) -> Graph:
    heads = d.pick(4, 8, 12)
    length, width = d.matrix((64, 128), 1 / heads)
    cosines, sines = (d.weights(length, width // 2) for _ in range(2))
    positions = Input(np.arange(length)[None], (1, length))
    operands = (d.input((1, heads, length, width)), cosines, sines, positions)
    return op("RotaryEmbedding", *operands, opset=23, interleaved=d.pick(0, 1))


@recipe(FUSED, F32)
def multi_head_attention(d: Draw) -> Graph:
    heads, length, width = prompt_sizes(d)
    others = d.pick(length, 77)
    operands = (d.input((1, count, heads * width)) for count in (length, others, others))
    graph = op("MultiHeadAttention", *operands, domain=MICROSOFT, num_heads=heads)
    return graph.costing(2 * heads * length * others * width)


@recipe(FUSED, HALF)
def group_query_attention(d: Draw) -> Graph:
    heads, length, width = prompt_sizes(d)
    shared = heads // d.pick(2, 4)
    operands = (d.input((1, length, count * width)) for count in (heads, shared, shared))
    last, total = Input(np.array([length - 1], np.int32), [1]), np.array(length, np.int32)
    counts = {"num_heads": heads, "kv_num_heads": shared}
    lengths = (None, None, last, Input(total, []))
    graph = op("GroupQueryAttention", *operands, *lengths, outputs=3, domain=MICROSOFT, **counts)
    return graph.costing(heads * length**2 * width)


@recipe(FUSED, F32)
def bert_attention(d: Draw) -> Graph:
    heads = d.by_size(2, 6, 12)
    width = 64 * heads
    length = d.extent(d.multiply_adds / (3 * width**2))
    weights = (d.weights(width, 3 * width, fan_in=width), d.weights(3 * width))
    tokens = d.input((1, length, width))
    graph = op("Attention", tokens, *weights, domain=MICROSOFT, num_heads=heads)
    return graph.costing(length * width * (3 * width + 2 * length))


@recipe("Linear attention", F32)
def linear_attention(d: Draw) -> Graph:
    heads, width = d.pick(2, 4, 8), d.pick(64, 128)
    each = 3 * heads * width**2
    length = d.extent(d.multiply_adds / 4 / each)
    limit = math.sqrt(3 / width)  # So that a key's norm is about 1.
    operands = [d.uniform((1, length, heads * width), -limit, limit) for _ in "qkv"]
    state = d.input((1, heads, width, width))
    decay, rate = d.uniform((1, length, heads), -0.2, 0), d.uniform((1, length, heads), 0, 1)
    counts = {"q_num_heads": heads, "kv_num_heads": heads}
    operands += [state, decay, rate]
    graph = op(
        "LinearAttention",
        *operands,
        outputs=2,
        domain=MICROSOFT,
        update_rule="gated_delta",
        **counts,
    )
    return graph.costing(length * each)
