"""Derivatives where a formula's own would cancel, or meet an infinity."""

import math

import numpy as np
import plait as pl
import pytest

# A function, some points, and its first and second derivatives there.
CASES = [
    (pl.log1p, [-1, 0, 1, math.inf], [math.inf, 1, 0.5, 0], [-math.inf, -1, -0.25, 0]),
    (pl.atanh, [-1, 0, 1], [math.inf, 1, math.inf], [-math.inf, 0, math.inf]),
    (pl.expm1, [-20, 0], [math.exp(-20), 1], [math.exp(-20), 1]),
    (pl.cosh, [0, 1e-20, -0.24], [0, 1e-20, math.sinh(-0.24)], [1, 1, math.cosh(0.24)]),
    (lambda x: pl.logaddexp(x, 1), [1, -math.inf, math.inf], [0.5, 0, 1], [0.25, 0, 0]),
]


def in_reverse(f):
    return pl.grad(lambda x: pl.sum(f(x)))


def forwards(f):
    return lambda x: pl.jvp(f, x, pl.ones_like(x))[1]


@pytest.mark.parametrize(("f", "points", "slopes", "curvatures"), CASES)
def test_both_modes_give_the_true_derivatives(f, points, slopes, curvatures):
    x = pl.asarray(points, dtype=pl.float32)
    found = [[mode(f)(x), mode(mode(f))(x)] for mode in (forwards, in_reverse)]
    np.testing.assert_allclose(np.asarray(pl.asarray(found)), [[slopes, curvatures]] * 2, rtol=1e-6)


def test_a_running_product_has_its_second_derivatives_at_zeros():
    x = pl.asarray([[2.0, 0.0, 3.0, 0.0]] * 2)
    gradient = in_reverse(lambda x: pl.cumprod(x, 1))
    # The sum of a row is a + ab + abc + abcd.
    assert gradient(x).tolist() == [[1, 8, 0, 0]] * 2
    along_b = in_reverse(lambda x: gradient(x)[:, 1])
    assert along_b(x).tolist() == [[4, 0, 2, 6]] * 2


def test_the_derivative_of_a_long_running_product_takes_no_square():
    count = 1_000_000
    found = in_reverse(lambda x: pl.cumprod(x, 0))(pl.ones(count))
    assert np.array_equal(found, np.arange(count, 0, -1))
