"""Draws arguments for the functions of the array API standard, as NumPy's arrays and dtypes."""

import numpy as np
from hypothesis import strategies as st

FLOATS = ["float32", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS + INTEGERS
ALL = [*NUMBERS, "bool"]


class Draws:
    """Hypothesis starts with the first of all choices, so those are not the trivial ones."""

    def __init__(self, data):
        self.draw = data.draw
        self.random = np.random.default_rng(self.draw(st.integers(0, 999)))

    def one(self, *choices):
        return self.draw(st.sampled_from(choices))

    def flag(self):
        return self.one(True, False)

    def dtype(self, dtypes=ALL):
        return np.dtype(self.one(*dtypes))

    def extent(self, least=0):
        return self.one(*(extent for extent in (3, 2, 5, 4, 1, 0) if extent >= least))

    def shape(self, least_rank=0, least=0):
        rank = self.one(*(rank for rank in (2, 3, 1, 0) if rank >= least_rank))
        return tuple(self.extent(least) for _ in range(rank))

    def array(self, shape=None, dtypes=ALL, least_rank=0, least=0):
        """Few distinct values, so that there are ties and zeros."""
        shape = self.shape(least_rank, least) if shape is None else shape
        dtype = self.dtype(dtypes)
        numbers = self.random.integers(-3 if dtype.kind in "fi" else 0, 4, shape)
        return np.asarray(numbers * 0.7 if dtype.kind == "f" else numbers).astype(dtype)

    def like(self, x, shape):
        """Of a dtype that promotes with that of `x`."""
        kin = FLOATS if x.dtype.kind == "f" else [*SIGNED, "uint8"] if x.dtype.kind == "i" else None
        return self.array(shape, kin or [x.dtype.name])

    def broadcasting_to(self, shape):
        return tuple(self.one(extent, 1) for extent in shape[self.one(0, 1) :])

    def axis(self, rank):
        return self.one(*range(-rank, rank))

    def axes(self, rank):
        order = self.draw(st.permutations(range(rank)))[: self.one(2, 1, 0, 3)]
        return tuple(self.one(axis - rank, axis) for axis in order)

    def any_axes(self, rank):
        return self.one(self.axes(rank), None, *([self.axis(rank)] if rank else []))

    def indices(self, shape, extent):
        return np.asarray(self.random.integers(-extent, extent, shape), self.dtype(SIGNED))


def call(*args, **kwargs):
    return args, kwargs


def reducing(d, dtypes, least=0, **options):
    x = d.array(dtypes=dtypes, least=least)
    return call(x, axis=d.any_axes(x.ndim), keepdims=d.flag(), **options)


def totalling(d):
    args, options = reducing(d, NUMBERS)
    return call(*args, **options, dtype=d.one(None, np.dtype("float64")))


def spreading(d):
    x = d.array(dtypes=FLOATS, least_rank=1, least=2)
    return call(x, axis=d.one(d.axis(x.ndim), None), correction=d.one(1, 0, 0.5), keepdims=d.flag())


def along(d, dtypes=ALL, least=0, or_none=False, **options):
    x = d.array(dtypes=dtypes, least_rank=1, least=least)
    return call(x, axis=d.one(d.axis(x.ndim), *[None] * or_none), **options)


def with_nans(d, arguments):
    (x,), options = arguments
    if x.dtype.kind == "f":
        x = np.where(d.random.random(x.shape) < 0.2, x.dtype.type("nan"), x)
    return call(x, **options)


def running(d):
    return along(d, NUMBERS, dtype=d.one(None, np.dtype("float64")), include_initial=d.flag())


def with_extent(shape, axis, extent):
    changed = list(shape)
    changed[axis] = extent
    return tuple(changed)


def filling(d, *value):
    return call(d.shape(), *value, dtype=d.dtype(NUMBERS if value else ALL))


def for_arange(d):
    if d.flag():
        return call(d.one(-2, 3), d.one(9, -6, None), d.one(2, -3, 1), dtype=d.dtype(SIGNED))
    return call(d.one(0.5, 2), d.one(3.1, -1, None), d.one(0.3, -0.25), dtype=d.dtype(FLOATS))


def for_broadcasting(d):
    shape = d.shape()
    return call(*(d.array(d.broadcasting_to(shape)) for _ in range(d.one(3, 2, 1))))


def for_broadcast_to(d):
    shape = d.shape()
    return call(d.array(d.broadcasting_to(shape)), shape)


def for_clip(d):
    x = d.array(dtypes=NUMBERS)
    lowest = np.minimum(d.array(d.broadcasting_to(x.shape), [x.dtype.name]), 1)
    return call(x, min=d.one(np.asarray(lowest), 1, None), max=d.one(2, None))


def for_concat(d):
    (x,), options = along(d, or_none=True)
    other = d.like(x, with_extent(x.shape, options["axis"] or 0, d.extent()))
    return call(d.one([x, other], (other, x, x)), **options)


def for_diff(d):
    (x,), options = along(d, NUMBERS)
    end = d.array(with_extent(x.shape, options["axis"], 2), [x.dtype.name])
    times = d.one(2, 1, 0)
    ends = {"prepend": d.one(end, None), "append": d.one(None, end)}
    return call(x, **options, n=times, **(ends if times else {}))  # For 0, NumPy drops the ends.


def for_matmul(d):
    inner, batch = d.extent(), d.shape()[:2]
    x = d.array(d.one((*batch, d.extent(), inner), (inner,)), NUMBERS)
    return call(x, d.like(x, d.one((*d.broadcasting_to(batch), inner, d.extent()), (inner,))))


def for_meshgrid(d):
    dtypes = [d.one(*NUMBERS)]
    lists = [d.array((d.extent(),), dtypes) for _ in range(d.one(3, 2, 1))]
    return call(*lists, indexing=d.one("xy", "ij"))


def for_moveaxis(d):
    x = d.array(least_rank=1)
    source = d.axes(x.ndim)
    places = tuple(d.draw(st.permutations(range(-x.ndim, 0)))[: len(source)])
    return d.one(call(x, source, places), call(x, d.axis(x.ndim), d.axis(x.ndim)))


def for_repeat(d):
    (x,), options = along(d, or_none=True)
    extent = x.size if options["axis"] is None else x.shape[options["axis"]]
    counts = d.random.integers(0, 3, d.one(extent, 1))
    return call(x, d.one(counts, 2, 0), **options)


def for_reshape(d):
    x = d.array()
    inferred = [(-1, *x.shape[:1]), (1, -1)] if x.size else []
    return call(x, d.one(*inferred, x.shape[::-1], (x.size,)), copy=d.one(None, True))


def for_roll(d):
    x = d.array(least_rank=1)
    axes = d.axes(x.ndim) or (0,)
    shifts = tuple(d.one(1, -4, 7) for _ in axes)
    return d.one(call(x, shifts, axis=axes), call(x, -2), call(x, 4, axis=d.one(axes, -1)))


def for_searchsorted(d):
    (x,), _ = with_nans(d, call(d.array((d.extent(),), NUMBERS)))
    sought, side = d.like(x, d.shape()), d.one("right", "left")
    if d.flag():
        return call(x, sought, side=side, sorter=np.argsort(x))
    return call(np.sort(x), sought, side=side)


def for_squeeze(d):
    shape = d.shape(least_rank=1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape = with_extent(shape, axis, 1)
    return call(d.array(shape), axis=axes)


def for_stack(d):
    x = d.array()
    return call([x, d.like(x, x.shape)], axis=d.axis(x.ndim + 1))


def for_take(d):
    (x,), options = along(d, least=1)
    indices = d.indices(d.extent(), x.shape[options["axis"]])
    return call(x, indices, **(options if x.ndim > 1 else {}))


def for_take_along_axis(d):
    (x,), options = along(d, least=1)
    shape = with_extent([d.one(extent, 1) for extent in x.shape], options["axis"], d.extent())
    return call(x, d.indices(shape, x.shape[options["axis"]]), **options)


def for_tensordot(d):
    shared = d.shape()[:2]
    x = d.array((d.extent(), *shared), NUMBERS)
    if d.flag():
        pairs = (tuple(range(1, x.ndim)), tuple(range(-1, -x.ndim, -1)))
        return call(x, d.like(x, (d.extent(), *shared[::-1])), axes=pairs)
    return call(x, d.like(x, (*shared, d.extent())), axes=len(shared))


def for_vecdot(d):
    x = d.array(dtypes=NUMBERS, least_rank=1)
    axis = d.one(*range(-x.ndim, 0))
    shape = (*d.broadcasting_to(x.shape[:axis]), *x.shape[axis:])
    return call(x, d.like(x, shape), axis=axis)


def for_where(d):
    x = d.array(dtypes=NUMBERS)
    other = d.one(d.like(x, d.broadcasting_to(x.shape)), 2)
    return call(d.array(d.broadcasting_to(x.shape), ["bool"]), *d.one((x, other), (other, x)))


def with_array(arguments, **kinds):
    def draw(d):
        x = d.array(**kinds)
        args, options = arguments(d, x)
        return call(x, *args, **options)

    return draw


ARGUMENTS = {
    "all": lambda d: reducing(d, ALL),
    "any": lambda d: reducing(d, ALL),
    "arange": for_arange,
    "argmax": lambda d: along(d, NUMBERS, 1, or_none=True, keepdims=d.flag()),
    "argmin": lambda d: along(d, NUMBERS, 1, or_none=True, keepdims=d.flag()),
    "argsort": lambda d: along(d, NUMBERS, descending=d.flag()),
    "asarray": lambda d: call(
        d.array(dtypes=SIGNED, least=1).tolist(), dtype=d.one(None, d.dtype(FLOATS))
    ),
    "astype": lambda d: call(np.asarray(abs(d.array())), d.dtype(), copy=d.flag()),
    "broadcast_arrays": for_broadcasting,
    "broadcast_to": for_broadcast_to,
    "clip": for_clip,
    "concat": for_concat,
    "count_nonzero": lambda d: reducing(d, ALL),
    "cumulative_prod": running,
    "cumulative_sum": running,
    "diff": for_diff,
    "expand_dims": with_array(lambda d, x: call(axis=d.axis(x.ndim + 1))),
    "eye": lambda d: call(d.extent(), d.one(4, None), k=d.one(1, 0, -2), dtype=d.dtype()),
    "flip": with_array(lambda d, x: call(axis=d.any_axes(x.ndim)), least_rank=1),
    "from_dlpack": lambda d: call(d.array()),
    "full": lambda d: filling(d, d.one(3, 0)),
    "full_like": with_array(
        lambda d, _: call(2, dtype=d.one(None, d.dtype(FLOATS))), dtypes=NUMBERS
    ),
    "linspace": lambda d: call(
        -1, d.one(2.3, -7), d.extent(), dtype=d.dtype(FLOATS), endpoint=d.flag()
    ),
    "matmul": for_matmul,
    "matrix_transpose": lambda d: call(d.array(least_rank=2)),
    "max": lambda d: with_nans(d, reducing(d, NUMBERS, 1)),
    "mean": lambda d: reducing(d, FLOATS, 1),
    "meshgrid": for_meshgrid,
    "min": lambda d: with_nans(d, reducing(d, NUMBERS, 1)),
    "moveaxis": for_moveaxis,
    "nonzero": lambda d: with_nans(d, call(d.array(least_rank=1))),
    "ones": filling,
    "ones_like": lambda d: call(d.array(), dtype=d.one(None, d.dtype())),
    "permute_dims": with_array(lambda d, x: call(tuple(d.random.permutation(x.ndim).tolist()))),
    "prod": totalling,
    "repeat": for_repeat,
    "reshape": for_reshape,
    "roll": for_roll,
    "searchsorted": for_searchsorted,
    "sort": lambda d: with_nans(d, along(d, NUMBERS, descending=d.flag())),
    "squeeze": for_squeeze,
    "stack": for_stack,
    "std": spreading,
    "sum": totalling,
    "take": for_take,
    "take_along_axis": for_take_along_axis,
    "tensordot": for_tensordot,
    "tile": lambda d: call(d.array(), d.shape()),
    "tril": lambda d: call(d.array(least_rank=2), k=d.one(1, 0, -1)),
    "triu": lambda d: call(d.array(least_rank=2), k=d.one(1, 0, -1)),
    "unique_all": lambda d: call(d.array()),
    "unique_counts": lambda d: with_nans(d, call(d.array())),
    "unique_inverse": lambda d: call(d.array()),
    "unique_values": lambda d: with_nans(d, call(d.array())),
    "unstack": along,
    "var": spreading,
    "vecdot": for_vecdot,
    "where": for_where,
    "zeros": filling,
    "zeros_like": lambda d: call(d.array(), dtype=d.one(None, d.dtype())),
}
