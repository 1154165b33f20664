"""What stands for a tensor: NumPy's arrays, numbers, and lists of numbers or of tensors."""

import numpy as np
import plait as pl
import pytest
from plait import nn

ROWS = [[3.0, 1.0, 2.0], [0.0, 5.0, 4.0]]
x = pl.asarray(ROWS)


@pytest.mark.parametrize("given", [ROWS, tuple(ROWS), np.array(ROWS, np.float32), list(x)])
def test_an_array_or_a_list_serves_as_a_tensor(given):
    layer = nn.Linear(pl.random_key(0), 3, 2)

    def results(a):
        found = [pl.sum(a, axis=0), pl.exp(a), pl.concat([x, a]), pl.einsum("ij->j", a), layer(a)]
        found += [x == a, a - x, pl.reshape(a, -1), pl.astype(a, pl.float32, copy=False)]
        pl.evaluate(found)
        return [(y.dtype, y.tolist()) for y in found]

    assert results(given) == results(x)


def test_lists_and_tuples_serve_as_positions_and_counts():
    assert pl.take(x[0], [2, 0]).tolist() == [2, 3]
    assert x[(0, 1), (1, 2)].tolist() == [1, 4]
    assert pl.repeat([7, 8], np.array([1, 2])).tolist() == [7, 8, 8]


def test_derivatives_pass_through_a_list_of_tensors():
    def loss(a):
        return pl.sum(pl.asarray([[a[0], 1], [a[1] * a[2], a[0]]]))

    row = x[0]
    assert pl.jit(pl.grad(loss))(row).tolist() == [2, 2, 1]
    assert pl.gradients(loss(row), row).tolist() == [2, 2, 1]


def test_a_list_of_tensors_takes_a_dtype_and_names():
    half = pl.asarray(1, dtype=pl.float16)
    assert pl.asarray([half, 0.5]).dtype == pl.stack([half, 0.5]).dtype == pl.float16
    y = pl.asarray([[half], [0.1]], dtype=pl.float64, axes=("row", "column"))
    assert (y.axes, y.tolist()) == (("row", "column"), [[1], [0.1]])
    shape_of = pl.jit(lambda a: pl.asarray(a.shape), dynamic="row")
    assert shape_of(y).tolist() == [2, 1]


def test_what_has_no_numbers_is_refused():
    endless = []
    endless += [endless, endless]
    for given in ("text", None, ["a"], [[1], [2, 3]], [x, None], [x, 1], np.array([1j]), endless):
        for function in (pl.sum, pl.exp, pl.asarray):
            with pytest.raises((TypeError, ValueError, pl.Error)):
                function(given)
    with pytest.raises(TypeError, match="must be a tensor, not a tuple"):
        pl.map_tensors(lambda a: (a, a), [x])
