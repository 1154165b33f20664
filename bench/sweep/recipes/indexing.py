"""Ops that read or write at places that an operand gives."""

import numpy as np

from sweep.draw import Draw
from sweep.graphs import Graph, Input, integers, op
from sweep.recipe import ANY, HALF, NUMBERS, recipe

INDEXING = "Indexing"


@recipe(INDEXING, ANY)
def gather_rows(d: Draw) -> Graph:
    count, width = d.matrix((4, 16, 64, 128, 384, 768))
    rows = int(4 * d.elements / width)
    return op("Gather", d.weights(rows, width), d.indices([count], rows)).reading_part()


@recipe(INDEXING, ANY)
def gather_columns(d: Draw) -> Graph:
    shape = d.matrix()
    return op("Gather", d.input(shape), d.indices([shape[1] // 2], shape[1]), axis=1)


@recipe(INDEXING, ANY)
def gather_elements(d: Draw) -> Graph:
    shape, axis = d.matrix(), d.pick(0, 1, 1)
    return op("GatherElements", d.input(shape), d.indices(shape, shape[axis]), axis=axis)


@recipe(INDEXING, ANY)
def gather_nd(d: Draw) -> Graph:
    batch, channels, rows, columns = d.image()
    places = d.indices([d.extent(rows * columns / 2), 3], min(rows, columns))
    places.array[:, 0] %= batch
    return op("GatherND", d.input((batch, rows, columns, channels)), places).reading_part()


@recipe(INDEXING, NUMBERS)
def scatter_elements(d: Draw) -> Graph:
    rows, width = d.matrix()
    shape = (rows, width // d.pick(1, 8))
    places = d.values.permuted(np.tile(np.arange(width), (rows, 1)), axis=1)[:, : shape[1]].copy()
    data = d.input((rows, width))
    return op("ScatterElements", data, Input(places, shape), d.input(shape), axis=1)


@recipe(INDEXING, ("f32", "f64", "i64"))
def scatter_add(d: Draw) -> Graph:
    """A graph network sums the messages of its edges at its nodes."""
    edges, width = shape = d.matrix((1, 16, 64, 128))
    nodes = d.extent(edges / 8)
    targets = Input(d.indices((edges, 1), nodes).array.repeat(width, axis=1), shape)
    return op("ScatterElements", d.input((nodes, width)), targets, d.input(shape), reduction="add")


@recipe(INDEXING, NUMBERS)
def scatter_nd(d: Draw) -> Graph:
    rows, width = d.matrix((1, 4, 64, 256, 768))
    count = d.extent(rows / 4)
    places = Input(d.values.permutation(rows)[:count, None].copy(), (count, 1))
    return op("ScatterND", d.input((rows, width)), places, d.input((count, width)))


@recipe(INDEXING, HALF)
def tensor_scatter(d: Draw) -> Graph:
    heads = d.pick(2, 4, 8)
    length, width = d.matrix((64, 128), 1 / heads)
    cache, token = d.input((1, heads, length, width)), d.input((1, heads, 1, width))
    return op("TensorScatter", cache, token, Input(integers(length // 2), [1]), opset=24)


@recipe(INDEXING)
def reverse_sequence(d: Draw) -> Graph:
    batch = d.pick(2, 8, 16)
    length, width = d.matrix((64, 128, 256), 1 / batch)
    lengths = Input(d.values.integers(1, length + 1, batch), [batch])
    return op("ReverseSequence", d.input((length, batch, width)), lengths)
