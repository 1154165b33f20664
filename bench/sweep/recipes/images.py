"""Pools, resizing, sampling and regions of interest."""

import math
from typing import Any

import numpy as np

from sweep.draw import CHANNELS, Draw
from sweep.graphs import Graph, Input, Shape, integers, op, program
from sweep.recipe import F32, HALF, recipe

POOLS = "Pools"
RESIZING = "Resizing"
SAMPLING = "Sampling"
REGIONS = "Regions of interest"
# A coordinate in f32 is good to about 1e-7 of the image's side, and noise changes by its whole
# range from one pixel to the next.
INTERPOLATED = 2e-3


def pool(d: Draw, name: str, shape: Shape, taps: int, stride: int, **more: Any) -> Graph:
    rank = len(shape) - 2
    pads = [0 if taps == stride else taps // 2] * 2 * rank
    window, strides = [taps] * rank, [stride] * rank
    return op(name, d.input(shape), kernel_shape=window, strides=strides, pads=pads, **more)


@recipe(POOLS, ("f32", "f16", "f64", "u8"))
def max_pool(d: Draw) -> Graph:
    return pool(d, "MaxPool", d.image(channels=CHANNELS), d.pick(2, 3), 2)


@recipe(POOLS, HALF)
def max_pool_stride_1(d: Draw) -> Graph:
    return pool(d, "MaxPool", d.image(share=1 / 2), d.pick(3, 3, 5, 9, 13), 1)


@recipe(POOLS, HALF)
def pool_1d_or_3d(d: Draw) -> Graph:
    return pool(d, d.pick("MaxPool", "AveragePool"), d.image(d.pick(1, 3)), d.pick(2, 3), 2)


@recipe(POOLS, F32)
def max_pool_indices(d: Draw) -> Graph:
    return pool(d, "MaxPool", d.image(), d.pick(2, 3), 2, outputs=2)


@recipe(POOLS, HALF)
def average_pool(d: Draw) -> Graph:
    taps, stride = d.pick((2, 2), (3, 1), (3, 2), (5, 3), (7, 7), (7, 1))
    return pool(d, "AveragePool", d.image(), taps, stride, count_include_pad=d.pick(0, 1))


@recipe(POOLS, F32)
def lp_pool(d: Draw) -> Graph:
    return pool(d, "LpPool", d.image(d.rank()), d.pick(2, 3), 2)


@recipe(POOLS, F32)
def max_unpool(d: Draw) -> Graph:
    window = "<kernel_shape = [2, 2], strides = [2, 2]>"
    lines = (f"most, places = MaxPool {window} (x)", f"y = MaxUnpool {window} (most, places)")
    batch, channels, rows, columns = d.image(share=1 / 4)
    return program(*lines, x=d.input((batch, channels, 2 * rows, 2 * columns)))


def resize(d: Draw, rank: int, scale: float, **attributes: Any) -> Graph:
    shape = d.image(rank, share=min(scale**-rank, 1))
    scales = np.array([1, 1, *[scale] * rank], np.float32)
    return op("Resize", d.input(shape), None, scales, **attributes)


@recipe(RESIZING, ("f32", "f16", "u8"))
def resize_nearest(d: Draw) -> Graph:
    rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return resize(d, d.rank(), d.pick(2, 2, 4), **rule)


@recipe(RESIZING, HALF, INTERPOLATED)
def resize_linear(d: Draw) -> Graph:
    rule = d.pick("half_pixel", "align_corners")
    rank, scale = d.pick((2, 2), (2, 2), (2, 4), (2, 8), (3, 2), (1, 2))
    return resize(d, rank, scale, mode="linear", coordinate_transformation_mode=rule)


@recipe(RESIZING, F32, INTERPOLATED)
def resize_picture(d: Draw) -> Graph:
    batch, channels, *sides = shape = d.image(channels=(1, 3, 3))
    scale = d.random.uniform(0.3, 1.3)
    sizes = integers(batch, channels, *(round(scale * side) for side in sides))
    mode = d.pick("linear", "cubic")
    return op("Resize", d.input(shape), None, None, sizes, mode=mode, antialias=d.pick(0, 1))


@recipe(SAMPLING, F32, INTERPOLATED)
def grid_sample(d: Draw) -> Graph:
    """A warp by a flow of a few pixels."""
    batch, _, *sides = shape = d.image(d.pick(2, 2, 2, 3), share=1 / 2)
    identity = np.meshgrid(*(np.linspace(-1, 1, side) for side in sides), indexing="ij")
    flow = d.input((batch, *sides, len(sides)))
    grid = d.constant(np.stack(identity[::-1], -1) + flow.array * 4 / max(sides))
    padding = d.pick("zeros", "border")
    return op("GridSample", d.input(shape), Input(grid, flow.shape), padding_mode=padding)


@recipe(SAMPLING, F32)
def affine_grid(d: Draw) -> Graph:
    batch, *rest = d.image(channels=(2,))
    return op("AffineGrid", d.input((int(batch), 2, 3)), integers(batch, *rest))


@recipe(SAMPLING, F32, INTERPOLATED)
def deform_conv(d: Draw) -> Graph:
    channels = d.at_most(math.sqrt(d.multiply_adds / 2000), CHANNELS)
    batch, _, *sides = shape = d.grid(2, d.multiply_adds / 36 / channels**2, channels)
    weights = d.weights(channels, channels, 3, 3, fan_in=9 * channels)
    offsets, mask = d.input((batch, 18, *sides)), d.uniform((batch, 9, *sides), 0, 1)
    graph = op("DeformConv", d.input(shape), weights, offsets, None, mask, pads=[1] * 4, opset=22)
    return graph.costing(math.prod(shape) * 9 * channels)


def regions(d: Draw, side: int) -> tuple[Input, Input]:
    """A feature map, and boxes on it of which most are small."""
    _, channels, rows, columns = d.image(channels=(32, 64, 256))
    count = d.extent(d.elements / 2 / channels / side**2)
    limits = np.array([columns, rows]) - 1
    sizes = limits * 2 ** d.values.uniform(-4, -0.5, (count, 2))
    corners = (limits - sizes) * d.values.random((count, 2))
    boxes = Input(d.constant(np.hstack([corners, corners + sizes])), (count, 4))
    return d.input((1, channels, rows, columns)), boxes


@recipe(REGIONS, ("f32", "f64"), INTERPOLATED)
def roi_align(d: Draw) -> Graph:
    side = d.pick(7, 7, 14)
    image, boxes = regions(d, side)
    output = {"output_height": side, "output_width": side, "sampling_ratio": d.pick(0, 2)}
    return op("RoiAlign", image, boxes, d.indices(boxes.shape[:1], 1), **output)


@recipe(REGIONS, F32)
def max_roi_pool(d: Draw) -> Graph:
    image, boxes = regions(d, 7)
    numbered = Input(np.pad(boxes.array, ((0, 0), (1, 0))), (boxes.shape[0], 5))
    return op("MaxRoiPool", image, numbered, pooled_shape=[7, 7])
