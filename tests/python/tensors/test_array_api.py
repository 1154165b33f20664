"""The array API standard, function by function, against array-api-strict.

Each new shape costs a compilation, so there are few examples. PLAIT_TEST_EXAMPLES asks for more.
"""

import inspect
import operator
import os
from functools import partial

import array_api_strict as strict
import numpy as np
import plait as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from array_arguments import ALL, ARGUMENTS, FLOATS, INTEGERS, NUMBERS, Draws

strict.set_array_api_strict_flags(api_version="2024.12")

EXAMPLES = int(os.environ.get("PLAIT_TEST_EXAMPLES", "4"))


def seeded(test=None, examples=EXAMPLES):
    if test is None:
        return partial(seeded, examples=examples)
    quick = settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    return quick(given(data=st.data())(test))


def converted(xp, value):
    """NumPy's arrays and dtypes in `value`, as those of `xp`."""
    if isinstance(value, np.ndarray):
        return xp.asarray(value)
    if isinstance(value, np.dtype):
        return getattr(xp, value.name)
    if isinstance(value, dict):
        return {key: converted(xp, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(converted(xp, item) for item in value)
    return value


def assert_same(found, wanted, ulps=0, floor=0):
    """`floor` is the magnitude below which an error counts as it would there."""
    if isinstance(wanted, list | tuple):
        assert isinstance(found, list if isinstance(wanted, list) else tuple)
        assert getattr(found, "_fields", None) == getattr(wanted, "_fields", None)
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair, ulps, floor)
        return
    assert isinstance(found, pl.Tensor)
    found, wanted = np.asarray(found), np.from_dlpack(wanted)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind != "f" or ulps == 0:
        np.testing.assert_array_equal(found, wanted)
        return
    info = np.finfo(wanted.dtype)
    least = ulps * max(floor * info.eps, info.smallest_subnormal)
    np.testing.assert_allclose(found, wanted, rtol=ulps * info.eps, atol=least)


def both(function, *args, **kwargs):
    """Plait's result and the standard's. `function` is a name, or takes the arrays themselves."""

    def call(xp):
        apply = getattr(xp, function) if isinstance(function, str) else function
        return apply(*converted(xp, args), **converted(xp, kwargs))

    with np.errstate(all="ignore"):
        return call(pl), call(strict)


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        return np.array(
            [0, 1, 2, 7, info.max, info.min, max(info.min, -1), max(info.min, -7)], dtype
        )
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 0.5, 1, 2, 2.5, 3, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def values(data, dtype, count):
    """Any values at all, and as many that are moderate."""
    drawn = data.draw(hnp.arrays(dtype, count, fill=st.nothing()))
    usual = np.random.default_rng(data.draw(st.integers(0, 999))).normal(0, 2, count)
    return np.concatenate([drawn, (usual if dtype in FLOATS else abs(usual) * 9).astype(dtype)])


# The dtypes that each takes, and by how many units in the last place it may differ from NumPy.
UNARY = {
    **dict.fromkeys(["acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "sin"], (FLOATS, 4)),
    **dict.fromkeys(["exp", "log", "log10", "log1p", "log2", "tan", "tanh"], (FLOATS, 4)),
    **dict.fromkeys(["cosh", "expm1", "sinh"], (FLOATS, 6)),
    **dict.fromkeys(["reciprocal", "signbit", "sqrt"], (FLOATS, 0)),
    **dict.fromkeys(["abs", "ceil", "conj", "floor", "isfinite", "isinf", "isnan"], (NUMBERS, 0)),
    **dict.fromkeys(["negative", "positive", "real", "round", "sign", "square"], (NUMBERS, 0)),
    "trunc": (NUMBERS, 0),
    "bitwise_invert": ([*INTEGERS, "bool"], 0),
    "logical_not": (["bool"], 0),
}
BINARY = {
    **dict.fromkeys(["add", "subtract", "multiply", "maximum", "minimum"], (NUMBERS, 0)),
    **dict.fromkeys(["greater", "greater_equal", "less", "less_equal", "remainder"], (NUMBERS, 0)),
    **dict.fromkeys(["equal", "not_equal"], (ALL, 0)),
    **dict.fromkeys(["copysign", "divide", "nextafter"], (FLOATS, 0)),
    **dict.fromkeys(["atan2", "hypot", "logaddexp"], (FLOATS, 4)),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], ([*INTEGERS, "bool"], 0)),
    **dict.fromkeys(["bitwise_left_shift", "bitwise_right_shift"], (INTEGERS, 0)),
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor"], (["bool"], 0)),
    "floor_divide": (NUMBERS, 0),
    "pow": (NUMBERS, 4),
}


def some_of(dtypes, data):
    """Both floats, as each has formulas of its own, and one of the others."""
    others = [dtype for dtype in dtypes if dtype not in FLOATS]
    drawn = [data.draw(st.sampled_from(others))] if others else []
    return [dtype for dtype in dtypes if dtype in FLOATS] + drawn


def assert_zeros_have_their_signs(found, wanted):
    found, wanted = np.asarray(found), np.from_dlpack(wanted)
    zeros = (wanted == 0) & (found == 0)
    np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(wanted[zeros]))


@pytest.mark.parametrize("name", UNARY)
@seeded(examples=EXAMPLES // 2)
def test_a_function_of_one_element(name, data):
    dtypes, ulps = UNARY[name]
    for dtype in some_of(dtypes, data):
        found, wanted = both(name, np.concatenate([edges(dtype), values(data, dtype, 16)]))
        assert_same(found, wanted, ulps)
        if name != "sign":  # The standard leaves that of sign(-0) open.
            assert_zeros_have_their_signs(found, wanted)


@pytest.mark.parametrize("name", BINARY)
@seeded(examples=EXAMPLES // 2)
def test_a_function_of_two_elements(name, data):
    dtypes, ulps = BINARY[name]
    for dtype in some_of(dtypes, data):
        x, y = (np.concatenate([edges(dtype), values(data, dtype, 6)]) for _ in range(2))
        if dtype in INTEGERS and (name == "pow" or "shift" in name):
            y = y[y >= 0]  # The standard leaves the others open.
        found, wanted = both(name, x[:, None], y)
        if name == "floor_divide" and dtype in FLOATS:
            # At infinities NumPy follows Python, where the standard prefers this.
            with np.errstate(all="ignore"):
                preferred = np.floor(x[:, None] / y)
            wanted = np.where(np.isinf(x[:, None]) | np.isinf(y), preferred, np.from_dlpack(wanted))
        assert_same(found, wanted, ulps, floor=name == "logaddexp")
        if name not in ("maximum", "minimum", "logaddexp"):
            assert_zeros_have_their_signs(found, wanted)


# These round in another order than NumPy does. The terms of their sums are up to about this large.
INEXACT = {"arange", "cumulative_prod", "cumulative_sum", "linspace", "matmul", "mean", "prod"}
INEXACT |= {"std", "sum", "tensordot", "var", "vecdot"}
TERMS = 4


@pytest.mark.parametrize("name", ARGUMENTS)
@seeded
def test_a_function_of_whole_arrays(name, data):
    args, options = ARGUMENTS[name](Draws(data))
    found, wanted = both(name, *args, **options)
    if name == "unique_values":  # The standard leaves the order open.
        wanted = np.sort(np.from_dlpack(wanted))
    assert_same(found, wanted, ulps=16 * (name in INEXACT), floor=TERMS)


@seeded(examples=8 * EXAMPLES)
def test_indexing_with_slices_and_integers(data):
    x = Draws(data).array(least_rank=1)
    key = data.draw(hnp.basic_indices(x.shape, allow_newaxis=True))
    assert_same(pl.asarray(x)[key], np.asarray(x[key]))


@seeded(examples=8 * EXAMPLES)
def test_indexing_with_arrays_is_numpys(data):
    d = Draws(data)
    x = d.array((*d.shape(1, least=1), 2))
    shape, key = d.shape(1), []
    for extent in x.shape:
        indices = d.indices(d.broadcasting_to(shape), extent)
        key += [d.one(indices, slice(None, None, -1), -1), *d.one([], [], [None])]
    assert_same(pl.asarray(x)[converted(pl, tuple(key))], np.asarray(x[tuple(key)]))


@seeded(examples=2 * EXAMPLES)
def test_indexing_with_a_mask(data):
    d = Draws(data)
    x = d.array()
    assert_same(*both(operator.getitem, x, d.array(x.shape[: d.one(1, 2, 0)], ["bool"])))


OPERATORS = [
    "add",
    "sub",
    "mul",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
]


@pytest.mark.parametrize("name", [*OPERATORS, "lt", "le", "gt", "ge", "eq", "ne", "matmul"])
def test_an_operator_promotes_and_is_reflected(name):
    x, y = np.array([-7, 5, 3], "int8"), np.array([1, 2, 3], "uint8")
    small = y.astype("int8")
    cases = [(x, y), (x, small)] + ([] if name == "matmul" else [(x, 2), (-3, small)])
    results = [both(getattr(operator, name), *case) for case in cases]
    pl.evaluate([found for found, _ in results])
    for pair in results:
        assert_same(*pair)


def test_floor_division_rounds_as_numpys_where_floats_are_halves():
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 200)).astype("float32")
    assert_same(*both("floor_divide", np.stack([x, -x]) * 2**23, y))


def test_dtypes_promote_and_cast_as_the_standard_says():
    for first in ALL:
        for second in ALL:
            ours, theirs = ([getattr(xp, name) for name in (first, second)] for xp in (pl, strict))
            assert pl.can_cast(*ours) == strict.can_cast(*theirs)
            try:
                wanted = strict.result_type(*theirs)
            except TypeError:  # The standard leaves it open.
                continue
            name = next(name for name in ALL if getattr(strict, name) == wanted)
            assert pl.result_type(pl.zeros((), dtype=ours[0]), ours[1], True) == getattr(pl, name)


def test_dtypes_are_described_as_the_standard_says():
    ours, theirs = pl.__array_namespace_info__(), strict.__array_namespace_info__()
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating"]
    for kind in [*kinds, ("bool", "integral")]:
        assert ours.dtypes(kind=kind).keys() == theirs.dtypes(kind=kind).keys()
    assert ours.dtypes() == {name: getattr(pl, name) for name in ALL}
    assert [name for name in ALL if pl.isdtype(getattr(pl, name), "numeric")] == NUMBERS
    for name in NUMBERS:
        found, wanted = (
            vars((xp.finfo if name in FLOATS else xp.iinfo)(getattr(xp, name)))
            for xp in (pl, strict)
        )
        assert found == wanted | {"dtype": getattr(pl, name)}
    assert pl.finfo(pl.zeros((), dtype=pl.bfloat16)).eps == 2**-7
    assert ours.capabilities().keys() == theirs.capabilities().keys()
    most = ours.capabilities()["max dimensions"]
    assert pl.zeros((1,) * most).ndim == most
    with pytest.raises(pl.Error, match="too high"):
        pl.zeros((1,) * (most + 1))
    assert ours.devices() == [ours.default_device()] == [pl.ones(1).device]
    defaults = ours.default_dtypes()
    assert defaults["real floating"] == pl.full((), 0.5).dtype == pl.arange(0.5).dtype
    assert defaults["integral"] == pl.full((), 1).dtype == pl.arange(1).dtype
    assert defaults["indexing"] == pl.argmax(pl.ones(1)).dtype


def test_empty_arrays_have_their_shape_and_dtype():
    x = pl.empty((2, 0), dtype=pl.int8)
    assert (
        (x.shape, x.dtype) == (pl.empty_like(x).shape, pl.empty_like(x).dtype) == ((2, 0), pl.int8)
    )


def test_the_whole_main_namespace_is_there_and_is_tested():
    left_out = {"complex64", "complex128", "imag", "fft", "linalg"}
    later = {"broadcast_shapes", "isin"}
    names = {name for name in strict.__all__ if "strict" not in name.lower()}
    names -= {"Device", "__version__", *left_out, *later}
    assert names <= set(pl.__all__)
    functions = {name for name in names if inspect.isfunction(getattr(strict, name))}
    apart = {"can_cast", "empty", "empty_like", "finfo", "iinfo", "isdtype", "result_type"}
    assert functions - {"__array_namespace_info__"} == {*UNARY, *BINARY, *ARGUMENTS, *apart}
    assert (pl.e, pl.pi, pl.inf, pl.newaxis) == (np.e, np.pi, np.inf, None)
    assert np.isnan(pl.nan)
