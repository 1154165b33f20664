"""The class `Tensor`: in and out, operators and errors."""

import copy
import inspect
import itertools
import operator
import pickle
import runpy
import weakref

import ml_dtypes
import numpy as np
import plait as pl
import pytest

from folders import ROOT

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NAMES = ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64"]


def address(array):
    return array.__array_interface__["data"][0]


def test_the_stubs_are_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "write_stubs.py"))
    for path, module in script["STUBS"].items():
        assert path.read_text() == script["stub_text"](module), "run `make generated`"


@pytest.mark.parametrize("name", NAMES)
def test_each_dtype_goes_in_and_out(name):
    array = np.array([[0, 1, 1], [1, 0, 1]], np.dtype(name))
    for make in (pl.asarray, lambda a: pl.from_dlpack(Foreign(pl.asarray(a)))):
        x = make(array)
        assert (x.dtype, str(x.dtype)) == (getattr(pl, name), f"plait.{name}")
        assert np.asarray(x).dtype == array.dtype
        assert x.tolist() == array.tolist()
    assert pl.asarray([1], dtype=name).dtype == pl.asarray(1, dtype=array.dtype).dtype == x.dtype


class Foreign:
    """An array of a library that has nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_a_tensor_knows_its_axes():
    x = pl.asarray(np.zeros((2, 3)), axes=("batch", "pixel"))
    assert (x.shape, x.axes, x.ndim, x.size, len(x)) == ((2, 3), ("batch", "pixel"), 2, 6, 2)
    assert (x.extent("pixel"), x.has("batch"), x.has("time")) == (3, True, False)
    assert (x.T.axes, x.T.shape) == (("pixel", "batch"), (3, 2))
    assert pl.asarray(np.zeros((4, 0, 3))).mT.shape == (4, 3, 0)
    assert repr(pl.asarray([1, 2], axes=["i"])) == "i64[i: 2] [1, 2]"


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (True, pl.bool),
        (3, pl.int64),
        (0.5, pl.float32),
        ([[1, 2.5]], pl.float32),
        ([], pl.float32),
        (np.float64(0.1), pl.float64),
        ([np.array([0.1, 0.2])], pl.float64),
        (np.arange(6, dtype=">i4").reshape(2, 3).T, pl.int32),
        (range(3), pl.int64),
    ],
)
def test_values_have_their_default_dtypes(value, dtype):
    x = pl.asarray(value)
    assert (x.dtype, x.tolist()) == (dtype, np.asarray(value).tolist())


@pytest.mark.parametrize("value", ["text", None, [1j], [1.0, None], [[1], [2, 3]], 2**64, 1e300])
def test_what_is_no_array_of_numbers_is_refused(value):
    with pytest.raises((TypeError, ValueError, OverflowError)):
        pl.asarray(value)


def test_asarray_copies_unless_it_is_told_not_to():
    array = np.ones(4, np.float32)
    x = pl.asarray(array)
    array[:] = 7
    assert x.tolist() == [1] * 4
    assert address(np.asarray(pl.asarray(array, copy=False))) == address(array)
    for value, dtype in ((array[::2], None), (array, pl.float64), ([1], None), (x, pl.int8)):
        with pytest.raises(ValueError, match="copy=False"):
            pl.asarray(value, dtype=dtype, copy=False)


def test_a_read_cannot_change_the_tensor():
    x = pl.asarray([1.0, 2.0])
    assert not np.asarray(x).flags.writeable
    assert not np.from_dlpack(x).flags.writeable
    np.array(x)[:] = 0
    np.from_dlpack(x, copy=True)[:] = 0
    assert x.tolist() == [1, 2]


def test_dlpack_shares_memory_both_ways_for_as_long_as_it_is_needed():
    array = np.arange(6.0).reshape(2, 3)
    alive, first = weakref.ref(array), address(array)
    x = pl.from_dlpack(Foreign(array), axes=("i", "j"))
    back = np.from_dlpack(x)
    assert address(back) == first != address(np.asarray(pl.from_dlpack(array, copy=True)))
    assert pl.from_dlpack(array.T).tolist() == array.T.tolist()
    del array, x
    assert alive() is not None
    assert back.sum() == 15
    del back
    pl.evaluate([])
    assert alive() is None


def test_scalars_read_as_pythons():
    x = pl.asarray(2.5)
    assert (float(x), int(x), bool(x), complex(x), f"{x:.2f}") == (2.5, 2, True, 2.5, "2.50")
    assert "abc"[pl.asarray(1)] == "b"
    assert float(pl.asarray(np.array(1.5, ml_dtypes.bfloat16))) == 1.5
    assert int(pl.asarray(2**64 - 1, dtype=pl.uint64)) == 2**64 - 1
    for read, value in ((operator.index, x), (bool, pl.asarray([1, 2])), (len, x), (hash, x)):
        with pytest.raises(TypeError):
            read(value)


def test_copies_and_pickles_keep_names():
    x = pl.asarray([[1, 2]], axes=("i", "j")) + 1
    for other in (copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (other.axes, other.tolist()) == (("i", "j"), [[2, 3]])


def test_dtypes_of_one_kind_promote_as_numpys():
    for names in (INTEGERS, ["float16", "float32", "float64"]):
        for a, b in itertools.product(names, repeat=2):
            x, y, wanted = pl.asarray(1, dtype=a), pl.asarray(1, dtype=b), np.result_type(a, b)
            if wanted.kind == "f" and "int" in a:
                with pytest.raises(TypeError, match="no dtype holds both"):
                    x + y
            else:
                assert (x + y).dtype == getattr(pl, wanted.name)


def test_kinds_give_way_to_later_ones():
    def of(name):
        return pl.asarray([1], dtype=name)

    assert (of("int8") + 1).dtype == (True * of("int8")).dtype == pl.int8
    assert (of("int8") + 0.5).dtype == (of("int8") / 2).dtype == pl.float32
    assert (of("bool") + 1).dtype == pl.int64
    assert (of("int64") * of("float16")).dtype == (of("float16") * 2.0).dtype == pl.float16
    assert (of("float16") + of("bfloat16")).dtype == pl.float32
    assert (np.float64(2) * of("float32")).dtype == pl.float64
    assert (of("uint64") + (2**64 - 2)).tolist() == [2**64 - 1]
    with pytest.raises(pl.Error, match="300 does not fit"):
        of("int8") + 300


@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "truediv", "pow", "and_", "or_", "lt", "le", "gt", "ge", "eq", "ne"],
)
def test_an_operator_is_numpys(name):
    op = getattr(operator, name)
    a, b = np.array([[1, 2, 3], [4, 5, 6]], np.int16), np.array([3, 2, 1], np.uint8)
    x, y = pl.asarray(a), pl.asarray(b)
    results = [op(x, y), op(a, y), op(x, 2), op(2, y)]
    pl.evaluate(results)
    for found, wanted in zip(results, [op(a, b), op(a, b), op(a, 2), op(2, b)], strict=True):
        np.testing.assert_allclose(found, wanted, rtol=2e-7)


def test_the_other_operators():
    x = pl.asarray([[1, -2]])
    assert [y.tolist() for y in (-x, +x, ~x, abs(x))] == [[[-1, 2]], [[1, -2]], [[-2, 1]], [[1, 2]]]
    assert (x @ pl.asarray([0.5, 1.0])).tolist() == [-1.5]
    assert operator.eq(x, None) is False
    with pytest.raises(TypeError):
        x + "text"


def test_an_error_names_the_line_that_made_it():
    x, y = pl.asarray([1, 2], axes=["i"]), pl.asarray([1, 2, 3], axes=["i"])
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(pl.Error, match=f'^test_tensor.py:{line}: add: axis "i" is 2'):
        x + y
    with pytest.raises(pl.Error, match=f'^test_tensor.py:{line + 2}: the axis "i" is repeated'):
        pl.asarray([[1]], axes=["i", "i"])


def test_options_change_one_at_a_time():
    before = pl.tensor_options()
    try:
        pl.set_tensor_options(threads=1)
        pl.set_tensor_options(device="reference")
        assert pl.tensor_options() == before | {"threads": 1, "device": "reference"}
        assert (pl.asarray([1, 2]) * 2).tolist() == [2, 4]
        for wrong in (
            {"device": "tpu"},
            {"fast": True, "precise": True},
            {"threads": "two"},
            {"a": 1},
        ):
            with pytest.raises((pl.Error, TypeError)):
                pl.set_tensor_options(**wrong)
    finally:
        pl.set_tensor_options(**before)
    assert len(pl.devices("cpu")) == 1
