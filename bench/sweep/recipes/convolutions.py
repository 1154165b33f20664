"""Convolutions, plain and transposed."""

import math
from typing import Any

from sweep.draw import CHANNELS, LEAST_SIDE, Draw
from sweep.graphs import MICROSOFT, Graph, Shape, integers, op
from sweep.recipe import F32, HALF, recipe

CONVOLUTIONS = "Convolutions"
# A layer with few channels is bound by memory. Its images have at most so many times the size's
# elements, whatever multiply-adds that leaves.
MOST_ELEMENTS = 2


def channels_for(d: Draw, rank: int, taps: int) -> int:
    return d.at_most(math.sqrt(d.multiply_adds / (taps * LEAST_SIDE[rank]) ** rank), CHANNELS)


def convolution(
    d: Draw,
    window: Shape,
    inputs: int,
    outputs: int,
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> Graph:
    """Padded to keep the image's size, unless the windows are patches that do not overlap."""
    rank, fan_in = len(window), inputs // groups * math.prod(window)
    widest = max(inputs * stride**rank, outputs)
    positions = min(d.multiply_adds / (fan_in * outputs), MOST_ELEMENTS * d.elements / widest)
    shape = d.grid(rank, max(positions, 16) * stride**rank, inputs)
    pads = [0 if taps == stride else dilation * (taps // 2) for taps in window]
    attributes: dict[str, Any] = {
        **({"pads": pads * 2} if any(pads) else {}),
        **({"strides": [stride] * rank} if stride > 1 else {}),
        **({"dilations": [dilation] * rank} if dilation > 1 else {}),
        **({"group": groups} if groups > 1 else {}),
    }
    weights = d.weights(outputs, inputs // groups, *window, fan_in=fan_in)
    graph = op("Conv", d.input(shape), weights, d.weights(outputs), **attributes)
    return graph.costing(math.prod(shape) / inputs / stride**rank * fan_in * outputs)


@recipe(CONVOLUTIONS, HALF)
def conv_3x3(d: Draw) -> Graph:
    return convolution(d, (3, 3), channels_for(d, 2, 3), channels_for(d, 2, 3))


@recipe(CONVOLUTIONS, HALF)
def conv_1x1(d: Draw) -> Graph:
    return convolution(d, (1, 1), channels_for(d, 2, 1), channels_for(d, 2, 1))


@recipe(CONVOLUTIONS, HALF)
def conv_strided(d: Draw) -> Graph:
    taps = d.pick(1, 2, 3, 3, 5)
    channels = channels_for(d, 2, taps)
    return convolution(d, (taps, taps), channels, 2 * channels, stride=2)


@recipe(CONVOLUTIONS, HALF)
def conv_wide_window(d: Draw) -> Graph:
    channels = channels_for(d, 2, 5)
    return convolution(d, d.pick((5, 5), (7, 7), (1, 7), (7, 1)), channels, channels)


@recipe(CONVOLUTIONS, HALF)
def conv_stem(d: Draw) -> Graph:
    taps, stride, outputs = d.pick((7, 2, 64), (3, 2, 32), (3, 1, 64), (6, 2, 16), (3, 2, 24))
    return convolution(d, (taps, taps), d.pick(3, 3, 3, 1), outputs, stride=stride)


@recipe(CONVOLUTIONS, HALF)
def conv_patches(d: Draw) -> Graph:
    side, outputs = d.pick((4, 96), (4, 128), (14, 384), (16, 192), (16, 768))
    return convolution(d, (side, side), 3, outputs, stride=side)


@recipe(CONVOLUTIONS, HALF)
def conv_few_outputs(d: Draw) -> Graph:
    taps = d.pick(1, 3, 3, 7)
    window = [taps] * d.pick(1, 2, 2)
    return convolution(d, window, d.pick(16, 32, 64), d.pick(1, 2, 3, 4))


@recipe(CONVOLUTIONS, HALF)
def conv_filter(d: Draw) -> Graph:
    """A blur or an edge detector, on each channel of a picture or a signal."""
    channels = d.pick(1, 1, 3)
    window = d.pick((3, 3), (5, 5), (11, 11), (1, 9), (9, 1), (31,), (3, 3, 3))
    return convolution(d, window, channels, channels, groups=channels)


@recipe(CONVOLUTIONS, HALF)
def conv_depthwise(d: Draw) -> Graph:
    channels, taps = d.at_most(d.elements / 49, CHANNELS), d.pick(3, 3, 5)
    return convolution(d, (taps, taps), channels, channels, stride=d.pick(1, 1, 2), groups=channels)


@recipe(CONVOLUTIONS, HALF)
def conv_depthwise_wide(d: Draw) -> Graph:
    channels = d.at_most(d.elements / 200, CHANNELS)
    window = d.pick((7, 7), (7, 7), (9, 9), (15,), (31,), (3, 3, 3))
    return convolution(d, window, channels, channels, groups=channels)


@recipe(CONVOLUTIONS, HALF)
def conv_grouped(d: Draw) -> Graph:
    groups, width = d.pick((32, 4), (32, 8), (8, 8), (4, 16), (2, 48), (3, 40), (10, 24))
    taps = d.pick(3, 3, 1)
    return convolution(d, (taps, taps), groups * width, groups * width, groups=groups)


@recipe(CONVOLUTIONS, HALF)
def conv_dilated(d: Draw) -> Graph:
    channels = channels_for(d, 2, 9)
    return convolution(d, (3, 3), channels, channels, dilation=d.pick(2, 2, 4, 6, 12))


@recipe(CONVOLUTIONS, HALF)
def conv_1d(d: Draw) -> Graph:
    taps = d.pick(3, 5, 7, 11)
    channels = channels_for(d, 1, taps)
    stride, dilation = d.pick((1, 1), (1, 1), (2, 1), (1, 3), (1, 5))
    return convolution(d, [taps], channels, channels, stride=stride, dilation=dilation)


@recipe(CONVOLUTIONS, HALF)
def conv_3d(d: Draw) -> Graph:
    channels = channels_for(d, 3, 3)
    window = d.pick((3, 3, 3), (3, 3, 3), (1, 3, 3), (3, 1, 1))
    return convolution(d, window, d.pick(1, channels, channels), channels, stride=d.pick(1, 1, 2))


def transposed(d: Draw, rank: int, taps: int, stride: int) -> Graph:
    inputs = channels_for(d, rank, taps)
    outputs = d.pick(inputs, inputs // 2, inputs // 2, 3)
    each = inputs * outputs * taps**rank
    widest = max(inputs, outputs * stride**rank)
    shape = d.grid(rank, min(d.multiply_adds / each, MOST_ELEMENTS * d.elements / widest), inputs)
    pad = (taps - stride + 1) // 2
    return op(
        "ConvTranspose",
        d.input(shape),
        d.weights(inputs, outputs, *[taps] * rank, fan_in=inputs),
        d.weights(outputs),
        strides=[stride] * rank,
        pads=[pad] * 2 * rank,
        output_padding=[(taps - stride) % 2] * rank,
    ).costing(math.prod(shape) / inputs * each)


@recipe(CONVOLUTIONS, HALF)
def conv_transpose_1d(d: Draw) -> Graph:
    return transposed(d, 1, *d.pick((16, 8), (4, 2), (8, 4), (10, 5)))


@recipe(CONVOLUTIONS, HALF)
def conv_transpose_2d(d: Draw) -> Graph:
    return transposed(d, 2, d.pick(2, 3, 4), 2)


@recipe(CONVOLUTIONS, HALF)
def conv_transpose_3d(d: Draw) -> Graph:
    return transposed(d, 3, d.pick(2, 2, 3, 4), 2)


@recipe(CONVOLUTIONS, F32)
def col2im(d: Draw) -> Graph:
    taps = d.pick(2, 3, 3)
    batch, channels, rows, columns = d.image(share=taps**-2)
    patches = d.input((batch, channels * taps * taps, (rows - taps + 1) * (columns - taps + 1)))
    return op("Col2Im", patches, integers(rows, columns), integers(taps, taps))


@recipe("Linear attention", F32)
def causal_conv(d: Draw) -> Graph:
    batch, length, channels = d.tokens()
    signal, past = d.input((batch, channels, length)), d.input((batch, channels, 3))
    operands = (signal, d.weights(channels, 1, 4), d.weights(channels), past)
    return op("CausalConvWithState", *operands, outputs=2, domain=MICROSOFT, activation="silu")
