"""The gradients of attention against NumPy in f64, with and without `fast`."""

import numpy as np
import plait as pl
import pytest

# A panel and a part of one, two blocks of keys, and odd widths.
QUERIES, KEYS, WIDTH, FEATURES = 37, 107, 35, 19
SCALE = 1 / 6
# Query `i` sees the keys up to `i + 70`, but for every fifth.
IS_TOKEN = np.arange(KEYS) % 5 != 3
IS_SEEN = IS_TOKEN & (np.arange(KEYS) <= np.arange(QUERIES)[:, None] + KEYS - QUERIES)


@pytest.fixture(autouse=True)
def restored_options():
    before = pl.tensor_options()
    yield
    pl.set_tensor_options(**before)


def noise(examples):
    """The queries, the keys, the values and the result's cotangent."""
    shapes = [(QUERIES, WIDTH), (KEYS, WIDTH), (KEYS, FEATURES), (QUERIES, FEATURES)]
    random = np.random.default_rng(0)
    return [random.uniform(-2, 2, (examples, *shape)).astype("f4") for shape in shapes]


def as_an_op(q, k, v):
    return pl.attention(q, k, v, causal=True, mask=pl.asarray(IS_TOKEN), scale=SCALE)


def gradients(attend, q, k, v, cotangent):
    def loss(x, cotangent):
        return pl.sum(attend(*x) * cotangent)

    return [np.asarray(x) for x in pl.jit(pl.grad(loss))([q, k, v], cotangent)]


def expected(q, k, v, cotangent, is_seen=IS_SEEN, factors=1):
    q, k, v, cotangent = (x.astype("f8") for x in (q, k, v, cotangent))
    scores = np.where(is_seen, q @ k.swapaxes(-1, -2) * SCALE, -np.inf)
    terms = np.exp(scores - scores.max(-1, keepdims=True))
    weights = terms / terms.sum(-1, keepdims=True)
    d_weights = cotangent @ v.swapaxes(-1, -2) * factors
    d_products = weights * (d_weights - (weights * d_weights).sum(-1, keepdims=True)) * SCALE
    d_values = (weights * factors).swapaxes(-1, -2) @ cotangent
    return [d_products @ k, d_products.swapaxes(-1, -2) @ q, d_values]


def error_of(found, wanted, axis=(-2, -1)):
    """The worst along the other axes, as a share of the norm."""
    norms = np.linalg.norm(wanted, axis=axis)
    return np.max(np.linalg.norm(found - wanted, axis=axis) / np.maximum(norms, 1e-300))


def test_fast_gradients_keep_their_accuracy_on_awkward_data():
    q, k, v, cotangent = x = noise(10)
    # Scores on both sides of what i16 may multiply.
    q[1] *= 8
    # Cotangents of any size, and none for some queries.
    cotangent[2] *= 1e-20
    cotangent[3] *= 1e25
    cotangent[4, ::2] = 0
    cotangent[5] = 0
    v[6] *= 1e-20
    q[7] *= 1e-15
    k[7] *= 1e15
    # A key that takes most of every query's weight.
    q[8, :, 0], k[8, 0, 0] = 2, 16
    # Equal weights on equal rows give the largest integer sums.
    q[9], cotangent[9] = 0, -1
    pl.set_tensor_options(fast=True)
    for found, wanted in zip(gradients(as_an_op, *x), expected(*x), strict=True):
        assert error_of(found, wanted) < 5e-4


def test_the_rounding_of_a_value_cancels_where_its_key_takes_all_the_weight():
    q, k, *_ = x = noise(10)
    q[:, :, 0], k[:, :, 0], k[:, 0, 0] = 24, 0, 9
    pl.set_tensor_options(fast=True)
    d_queries, _, _ = gradients(as_an_op, *x)
    # Two roundings that differ would leave about 1e-3.
    assert np.abs(d_queries).max() < 3e-5


def test_a_key_with_tiny_weights_keeps_the_precision_of_its_fast_gradients():
    q, k, *_ = x = noise(10)
    # Its norm is so large that its scores stay in f32. That leaves the other products' errors.
    q[:, :, 0], k[:, 9, 0] = 2, -90
    pl.set_tensor_options(fast=True)
    for found, wanted in zip(gradients(as_an_op, *x)[1:], expected(*x)[1:], strict=True):
        assert error_of(found[:, 9], wanted[:, 9], axis=-1) < 5e-4


@pytest.mark.parametrize("fast", [False, True])
def test_padding_changes_no_bit_of_a_gradient(fast):
    pl.set_tensor_options(fast=fast)
    _, k, v, _ = x = noise(10)
    before = gradients(as_an_op, *x)
    for example, factor in enumerate([1e6, 1e30, np.inf, np.nan]):
        k[example, ~IS_TOKEN] *= factor
        v[example, ~IS_TOKEN] *= factor
    for a, b in zip(before, gradients(as_an_op, *x), strict=True):
        np.testing.assert_array_equal(a, b)


def test_what_is_hidden_enters_no_scale_of_a_fast_gradient():
    pl.set_tensor_options(fast=True)
    _, k, v, cotangent = x = noise(10)
    before = gradients(as_an_op, *x)
    # Neither of the first two queries sees a key from 72 on.
    k[0, 72] *= 1e6
    v[0, 74] *= 1e6
    cotangent[1, :2] *= 1e6
    after = gradients(as_an_op, *x)
    np.testing.assert_array_equal(before[0][0, :2], after[0][0, :2])
    for a, b in zip(before[1:], after[1:], strict=True):
        np.testing.assert_array_equal(a[1, 72:], b[1, 72:])


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_fast_loses_no_nan_and_gives_none_to_another_example(number):
    x = noise(10)
    for example, operand in enumerate(x):
        operand[example, 5, 7] = number
    exact = gradients(as_an_op, *x)
    pl.set_tensor_options(fast=True)
    for found, wanted in zip(gradients(as_an_op, *x), exact, strict=True):
        assert not np.isfinite(found[~np.isfinite(wanted)]).any()
        assert error_of(found[4:], wanted[4:]) < 5e-4


@pytest.mark.parametrize("fast", [False, True])
def test_a_window_with_dropout_has_the_same_bits_on_any_threads(fast):
    def dropped(weights):
        return pl.nn.Dropout(0.25)(weights, pl.random_key(3))

    def is_within_window(positions):
        distance = positions[:, None] - positions
        return (distance >= 0) & (distance < 120)

    def written_out(q, k, v):
        bias = pl.where(is_within_window(pl.arange(300)), 0.0, -np.inf)
        return dropped(pl.softmax(q @ k.mT * SCALE + bias)) @ v

    x = np.random.default_rng(0).normal(size=(4, 1, 300, 16)).astype("f4")
    factors = np.asarray(dropped(pl.asarray(np.ones((1, 300, 300), "f4"))))
    pl.set_tensor_options(fast=fast, threads=1)
    alone = gradients(written_out, *x)
    wanted = expected(*x, is_within_window(np.arange(300)), factors)
    assert error_of(np.stack(alone), np.stack(wanted)) < (5e-4 if fast else 2e-6)
    pl.set_tensor_options(threads=3)
    np.testing.assert_array_equal(gradients(written_out, *x), alone)


@pytest.mark.parametrize("query", [0, 20, QUERIES - 1])
def test_a_single_sliced_query_keeps_its_causal_offset(query):
    q, k, v, cotangent = noise(2)
    cotangent[:, np.arange(QUERIES) != query] = 0
    found = gradients(lambda *x: as_an_op(*x)[:, query], q, k, v, cotangent[:, query])
    for a, b in zip(found, expected(q, k, v, cotangent), strict=True):
        assert error_of(a, b) < 2e-6
