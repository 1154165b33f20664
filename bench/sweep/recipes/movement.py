"""Ops that copy elements to places that shapes alone decide."""

import math

from sweep.draw import CHANNELS, Draw
from sweep.graphs import Graph, integers, op
from sweep.recipe import ANY, recipe

RESHAPING = "Reshaping"
SLICING = "Slicing and joining"


@recipe(RESHAPING, ANY)
def transpose_matrix(d: Draw) -> Graph:
    side = d.extent(math.sqrt(d.elements))
    shape = d.pick((side, d.extent(side)), d.tokens(), d.matrix((3, 4, 85)))
    *batch, rows, columns = range(len(shape))
    return op("Transpose", d.input(shape), perm=[*batch, columns, rows])


@recipe(RESHAPING, ANY)
def transpose_channels(d: Draw) -> Graph:
    batch, channels, *sides = shape = d.image(d.rank())
    axes = range(1, len(shape))
    if d.pick(True, False):
        return op("Transpose", d.input(shape), perm=[0, *axes[1:], 1])
    return op("Transpose", d.input((batch, *sides, channels)), perm=[0, axes[-1], *axes[:-1]])


@recipe(RESHAPING, ANY)
def transpose_heads(d: Draw) -> Graph:
    heads = d.pick(4, 8, 12)
    batch, length, width = d.tokens((32, 64, 80, 128), 1 / heads)
    order = d.pick([0, 2, 1, 3], [0, 2, 3, 1])
    return op("Transpose", d.input((batch, length, heads, width)), perm=order)


@recipe(RESHAPING, ("f32", "f64", "u8"))
def depth_to_space(d: Draw) -> Graph:
    block = d.pick(2, 2, 3, 4)
    shape = d.image(channels=[block * block * count for count in (1, 3, 16, 64)])
    return op("DepthToSpace", d.input(shape), blocksize=block, mode=d.pick("DCR", "CRD"))


@recipe(RESHAPING, ("f32", "f64"))
def space_to_depth(d: Draw) -> Graph:
    block = d.pick(2, 2, 4)
    batch, channels, rows, columns = d.image(channels=(3, 16, 64), share=block**-2)
    image = d.input((batch, channels, rows * block, columns * block))
    return op("SpaceToDepth", image, blocksize=block)


@recipe(RESHAPING, ANY)
def expand(d: Draw) -> Graph:
    shape = list(map(int, d.tokens()))
    axis = d.pick(1, 2)
    return op("Expand", d.input([*shape[:axis], 1, *shape[axis + 1 :]]), integers(*shape))


@recipe(RESHAPING, ANY)
def tile(d: Draw) -> Graph:
    repeats = d.pick((4, 1, 1), (1, 4, 1), (1, 1, 4), (1, 2, 2))
    return op("Tile", d.input(d.tokens(share=1 / 4)), integers(*repeats))


@recipe(RESHAPING, ANY)
def flatten(d: Draw) -> Graph:
    return op("Flatten", d.input(d.image()))


@recipe(SLICING, ANY)
def concat(d: Draw) -> Graph:
    parts = d.pick(2, 2, 3, 4)
    shape, axis = d.pick(
        (d.image(d.rank(), share=1 / parts), 1),
        (d.tokens(share=1 / parts), d.pick(1, 2)),
        (d.matrix((1, 2, 4), 1 / parts), 1),
    )
    return op("Concat", *(d.input(shape) for _ in range(parts)), axis=axis)


@recipe(SLICING, ANY)
def split(d: Draw) -> Graph:
    shape, axis, parts = d.pick(
        (d.image(channels=CHANNELS), 1, 2),
        (d.tokens((192, 384, 1152, 2304)), 2, 3),
        (d.matrix((4,)), 1, 4),
    )
    return op("Split", d.input(shape), outputs=parts, axis=axis, num_outputs=parts)


@recipe(SLICING, ANY)
def crop(d: Draw) -> Graph:
    rank = d.rank()
    bounds = ([1] * rank, [-2] * rank, range(2, 2 + rank))
    return op("Slice", d.input(d.image(rank)), *(integers(*it) for it in bounds)).reading_part()


@recipe(SLICING, ANY)
def slice_with_step(d: Draw) -> Graph:
    far = 1 << 30
    axes = d.pick((3,), (2, 3))
    start, end, step = d.pick((0, far, 2), (1, far, 2), (-1, -far, -1))
    starts, ends, steps = (integers(*[value] * len(axes)) for value in (start, end, step))
    return op("Slice", d.input(d.image()), starts, ends, integers(*axes), steps).reading_part()


def pad(d: Draw, mode: str) -> Graph:
    rank = d.rank()
    margins = [0, 0, *[d.pick(1, 1, 2, 3, 4)] * rank]
    return op("Pad", d.input(d.image(rank)), integers(*margins, *margins), mode=mode)


@recipe(SLICING, ANY)
def pad_constant(d: Draw) -> Graph:
    return pad(d, "constant")


@recipe(SLICING, ANY)
def pad_from_image(d: Draw) -> Graph:
    return pad(d, d.pick("reflect", "reflect", "edge", "wrap"))
