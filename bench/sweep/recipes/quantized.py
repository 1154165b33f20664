"""Ops on 8-bit activations, and on weights of 8 bits or fewer."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.draw import CHANNELS, Draw
from sweep.graphs import MICROSOFT, Graph, op
from sweep.recipe import F32, ROUNDED, recipe
from sweep.recipes.convolutions import channels_for
from sweep.recipes.products import dense_sizes, few_row_sizes

QUANTIZATION = "Quantization"
PRODUCTS = "Quantized products"
LAYERS = "Quantized layers"
PACKED = "Packed weights"
U8 = ("u8",)


def coding(scale: float, signed: bool = False) -> tuple[NDArray[Any], NDArray[Any]]:
    """A scale, and a zero point in the middle of the range."""
    return np.array(scale, np.float32), np.array(0, np.int8) if signed else np.array(128, np.uint8)


def sum_coding(terms: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Spreads a sum of so many products of codes over a byte's range."""
    return coding(80 * math.sqrt(terms))


@recipe(QUANTIZATION, F32, ROUNDED)
def quantize(d: Draw) -> Graph:
    return op("QuantizeLinear", d.input(d.activations()), *coding(0.03, d.pick(False, True)))


@recipe(QUANTIZATION, U8)
def dequantize(d: Draw) -> Graph:
    shape = d.image(channels=CHANNELS)
    per_channel = d.noise(shape[1:2], np.float32), d.noise(shape[1:2])
    return op("DequantizeLinear", d.input(shape), *d.pick(coding(0.03), per_channel))


@recipe(QUANTIZATION, F32, ROUNDED)
def dynamic_quantize(d: Draw) -> Graph:
    return op("DynamicQuantizeLinear", d.input(d.tokens()), outputs=3)


@recipe(PRODUCTS, U8)
def matmul_integer(d: Draw) -> Graph:
    m, k, n = d.pick(dense_sizes, dense_sizes, few_row_sizes)(d)
    graph = op("MatMulInteger", d.input((m, k)), d.noise((k, n), np.int8), coding(1)[1])
    return graph.costing(m * k * n)


@recipe(PRODUCTS, U8, ROUNDED)
def qlinear_matmul(d: Draw) -> Graph:
    m, k, n = dense_sizes(d)
    weights = (d.noise((k, n), np.int8), *coding(1, signed=True))
    graph = op("QLinearMatMul", d.input((m, k)), *coding(1), *weights, *sum_coding(k))
    return graph.costing(m * k * n)


@recipe(PRODUCTS, F32, ROUNDED)
def dynamic_quantize_matmul(d: Draw) -> Graph:
    m, k, n = d.pick(dense_sizes, dense_sizes, few_row_sizes)(d)
    weights = (d.noise((k, n), np.int8), *coding(0.01, signed=True))
    graph = op("DynamicQuantizeMatMul", d.input((m, k)), *weights, domain=MICROSOFT)
    return graph.costing(m * k * n)


@recipe(PRODUCTS, U8, ROUNDED)
def qlinear_conv(d: Draw) -> Graph:
    taps, depthwise = d.pick((1, False), (3, False), (3, True))
    channels = channels_for(d, 2, taps)
    inputs = 1 if depthwise else channels
    fan_in = inputs * taps**2
    shape = d.grid(2, min(d.multiply_adds / fan_in, d.elements) / channels, channels)
    weights = (d.noise((channels, inputs, taps, taps), np.int8), *coding(1, signed=True))
    operands = (d.input(shape), *coding(1), *weights, *sum_coding(fan_in))
    graph = op("QLinearConv", *operands, pads=[taps // 2] * 4, group=channels // inputs)
    return graph.costing(math.prod(shape) * fan_in)


@recipe(LAYERS, U8, ROUNDED)
def qlinear_binary(d: Draw) -> Graph:
    shape = d.image()
    operands = (d.input(shape), *coding(0.02), d.input(shape), *coding(0.03), *coding(0.06))
    return op(d.pick("QLinearAdd", "QLinearMul"), *operands, domain=MICROSOFT)


@recipe(LAYERS, U8, ROUNDED)
def qlinear_unary(d: Draw) -> Graph:
    name = d.pick("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool")
    return op(name, d.input(d.image()), *coding(0.03), *coding(0.01), domain=MICROSOFT)


def product_of_4_bits(d: Draw, accuracy_level: int) -> Graph:
    m, k, n = d.pick(dense_sizes, few_row_sizes)(d)
    block = d.pick(32, 32, 128)
    blocks = -(-k // block)
    weights = (d.noise((n, blocks, block // 2), np.uint8), d.weights(n * blocks, fan_in=k))
    layout = {"K": k, "N": n, "block_size": block, "accuracy_level": accuracy_level}
    graph = op("MatMulNBits", d.input((m, k)), *weights, domain=MICROSOFT, bits=4, **layout)
    return graph.costing(m * k * n)


@recipe(PACKED, F32)
def matmul_4_bits(d: Draw) -> Graph:
    return product_of_4_bits(d, accuracy_level=0)


@recipe(PACKED, F32, ROUNDED)
def matmul_4_by_8_bits(d: Draw) -> Graph:
    """The file allows the activations to be rounded."""
    return product_of_4_bits(d, accuracy_level=4)


@recipe(PACKED, F32)
def gather_4_bits(d: Draw) -> Graph:
    count, width = d.matrix((256, 768, 1024))
    rows = 4 * count
    table, scales = d.noise((rows, width // 2), np.uint8), d.weights(rows, width // 32)
    operands = (table, d.indices([count], rows), scales)
    graph = op("GatherBlockQuantized", *operands, domain=MICROSOFT, bits=4, block_size=32)
    return graph.reading_part()
