"""Ops that sort, or keep what passes a test."""

import numpy as np

from sweep.draw import Draw
from sweep.graphs import Graph, Input, Shape, integers, op
from sweep.recipe import F32, recipe

SELECTION = "Selection and sorting"
KEYS = ("f32", "f64", "i32", "i64")


def top(d: Draw, shape: Shape, count: int, axis: int = -1) -> Graph:
    return op("TopK", d.input(shape), integers(min(count, shape[axis])), outputs=2, axis=axis)


@recipe(SELECTION, KEYS)
def top_k_long_rows(d: Draw) -> Graph:
    return top(d, d.matrix((8400, 32000, 50257, 151936)), d.pick(1, 5, 50, 300, 1000))


@recipe(SELECTION, KEYS)
def top_k_short_rows(d: Draw) -> Graph:
    width, count = d.pick((8, 2), (64, 6), (128, 8), (1000, 5), (1024, 20))
    return top(d, d.matrix([width], 1 / 2), count)


@recipe(SELECTION, KEYS)
def top_k_channels(d: Draw) -> Graph:
    return top(d, d.image(channels=(21, 80), share=1 / 2), d.pick(1, 2, 5), axis=1)


@recipe(SELECTION, KEYS)
def sort(d: Draw) -> Graph:
    shape = d.matrix((16, 100, 1000, 32000, int(d.elements / 8)), 1 / 8)
    return top(d, shape, shape[1])


def mask(d: Draw, shape: Shape) -> Input:
    return Input(d.values.random(shape) < d.pick(0.01, 0.1, 0.5), shape)


@recipe(SELECTION, ("f32", "i64", "u8"))
def non_zero(d: Draw) -> Graph:
    shape = d.pick([d.extent(d.elements / 2)], d.matrix(share=1 / 2), d.image(share=1 / 2))
    return op("NonZero", Input(d.constant(mask(d, shape).array), shape))


@recipe(SELECTION, KEYS)
def compress(d: Draw) -> Graph:
    shape = d.matrix((1, 4, 85, 256))
    return op("Compress", d.input(shape), mask(d, shape[:1]), axis=0).reading_part()


@recipe(SELECTION, ("i64", "f32"))
def unique(d: Draw) -> Graph:
    count = d.extent(d.elements / 16)
    values = d.indices([count], d.pick(100, count))
    return op("Unique", Input(d.constant(values.array), values.shape), outputs=d.pick(1, 4))


def suppression(d: Draw, classes: int, count: int, threshold: float) -> Graph:
    """Boxes cluster round objects, about 20 to each, and few of their scores are high."""
    objects = d.values.uniform((0, 0, 20, 20), (640, 640, 200, 200), (count // 20 + 1, 4))
    near = d.values.choice(objects, count) + d.values.normal(0, 4, (count, 4))
    corners = np.hstack([near[:, :2] - near[:, 2:] / 2, near[:, :2] + near[:, 2:] / 2])
    boxes = Input(d.constant(corners[None]), (1, count, 4))
    ranks = d.values.permutation(classes * count).reshape(1, classes, count) / (classes * count)
    scores = Input(d.constant(ranks**8), (1, classes, count))
    limits = (integers(d.pick(100, 300, count)), d.constant([0.5]), d.constant([threshold]))
    return op("NonMaxSuppression", boxes, scores, *limits)


@recipe(SELECTION, F32)
def suppress_one_class(d: Draw) -> Graph:
    return suppression(d, 1, d.extent(4 * d.elements**0.5), d.pick(0, 0.05))


@recipe(SELECTION, F32)
def suppress_many_classes(d: Draw) -> Graph:
    return suppression(d, d.pick(20, 80), d.extent(2 * d.elements**0.5), d.pick(0.25, 0.5))
