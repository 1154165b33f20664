"""What stands for a tensor: NumPy's arrays, numbers, and lists of numbers or of tensors."""

import contextlib
import os
import subprocess
import sys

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


def test_a_list_of_floats_keeps_its_digits_beside_float64():
    one, tenth = pl.ones(1, dtype=pl.float64), [0.1]
    found = [one * tenth, tenth * one, pl.minimum(one, tenth), pl.where(False, one, tenth)]
    found += [pl.concat([one, tenth])[1:], pl.asarray([one, tenth])[1], pl.vecdot(one, [tenth])]
    found += [
        pl.clip(one, max=tenth),
        pl.astype(tenth, pl.float64),
        one @ [tenth],
        pl.einsum("i,i->i", one, tenth),
    ]
    pl.evaluate(found)
    assert [y.tolist() for y in found] == [tenth] * len(found)


def test_a_list_of_floats_is_otherwise_float32():
    made = [pl.positive([0.1]), pl.clip([0.1]), pl.astype([0.1], pl.float32, copy=False)]
    made += [pl.ones(1, dtype=pl.float16) * [0.1], *pl.broadcast_arrays([0.1])]
    assert {y.dtype for y in made} == {pl.float32}
    assert {pl.astype(y, pl.float64).item() for y in made} == {float(np.float32(0.1))}


def test_divmod_and_round_are_pythons():
    y = pl.asarray([-7.5, 0.5, 2.5])
    assert [part.tolist() for part in divmod(y, 2)] == [[-4, 0, 1], [0.5, 0.5, 0.5]]
    assert [part.tolist() for part in divmod(7, pl.asarray([2, -2]))] == [[3, -4], [1, -1]]
    assert round(y).tolist() == round(y, 0).tolist() == [-8, 0, 2]
    with pytest.raises(pl.Error, match="whole numbers, not to 2 digits"):
        round(y, 2)
    halves = pl.jit(lambda z: pl.zeros(divmod(z.extent("n"), 3)), dynamic="n")
    assert halves(pl.zeros({"n": 8})).shape == (2, 2)


def test_bfloat16_is_imported_only_when_it_is_used():
    script = """
import sys, plait as pl
x = pl.astype(pl.asarray([1.5]), "bfloat16")
assert "ml_dtypes" not in sys.modules
assert pl.OrtValue.ortvalue_from_shape_and_type([1], "bfloat16").data_type() == "tensor(bfloat16)"
assert pl.asarray(x.__array__()).dtype == pl.bfloat16
"""
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=settings, check=True)


def test_a_line_that_repeats_an_op_follows_its_operands():
    """Such steps share their nodes."""
    pairs = [(x, x + 1), (x + 2, x), (x, x), (x[0], x), (x, pl.astype(x, pl.float64))]
    pairs += [(pl.named(x, ["a", "b"]), pl.named(x[0], ["b"])), (pl.named(x, ["c", "d"]), 2.0)]
    for a, b in pairs * 2:
        y, wanted = a * b, np.asarray(a) * (b if isinstance(b, float) else np.asarray(b))
        assert (y.axes, np.asarray(y).dtype, y.tolist()) == (a.axes, wanted.dtype, wanted.tolist())
    for a in (x, x, pl.named(x, ["a", "b"])):
        with pytest.raises(pl.Error) if a.axes else contextlib.nullcontext():
            a + x


def test_one_name_serves_for_a_list_of_names():
    row = pl.asarray(ROWS[0], axes="column")
    assert row.axes == pl.named(x[0], "column").axes == ("column",)
    assert pl.from_dlpack(np.ones(3), axes="column").axes == ("column",)
    assert pl.einsum([row, pl.named(x, ("row", "column"))], "row").tolist() == [14, 13]
    assert pl.trace(pl.exp, row, dynamic="column").inputs[0].shape == ["column"]
    with pytest.raises(pl.Error):
        pl.named(x, "ab")
