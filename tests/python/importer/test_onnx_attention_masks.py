"""Keys and values reach only the queries that see them, and masks keep attention fused."""

import numpy as np
import onnx
import pytest
from numpy import float32, int32, int64

from onnx_models import assert_same, load, parse
from single_ops import Node, noise

KEYS = 50
POSITIONS = np.arange(KEYS)
LENGTHS = int64([30, 45])
UNPADDED = LENGTHS[:, None] > POSITIONS
HOLES = POSITIONS % int64([[3], [4]]) != 1


def side_by_side(x):
    return x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], -1)


def standard(*more, **attributes):
    return lambda q, k, v: Node("Attention", q, k, v, *more, opset=25, **attributes)


def masked(hidden):
    return standard(np.where(HOLES, 0, hidden).astype(float32)[:, None, None])


def multi_head(mask):
    def node(q, k, v):
        operands = map(side_by_side, (q, k.repeat(2, 1), v.repeat(2, 1)))
        return Node("com.microsoft.MultiHeadAttention", *operands, None, mask, num_heads=4)

    return node


def grouped(*more, **attributes):
    """The last keys of each example are new, and the others are in a cache with room to spare."""

    def node(q, k, v):
        def fresh(x):
            rows = [x[i, :, end - q.shape[2] : end] for i, end in enumerate(LENGTHS)]
            return side_by_side(np.stack(rows))

        inputs = side_by_side(q), fresh(k), fresh(v), k, v, int32(LENGTHS - 1), int32(45), *more
        op = "com.microsoft.GroupQueryAttention"
        return Node(op, *inputs, num_heads=4, kv_num_heads=2, **attributes)

    return node


RECENT = UNPADDED & (LENGTHS[:, None] - 25 <= POSITIONS)

# A node of queries, keys and values, and the keys that some query of each example may see.
FORMS = {
    "lengths": (standard(None, None, None, LENGTHS), UNPADDED),
    "causal window": (
        standard(None, None, None, LENGTHS, is_causal=1, left_window_size=5),
        RECENT,
    ),
    "causal from the first key": (standard(is_causal=1), np.tile(POSITIONS < 20, (2, 1))),
    "bools": (standard(HOLES[:, None, None], softcap=3.0), HOLES),
    "short mask": (standard(np.ones((2, 1, 1, 30), bool)), np.tile(POSITIONS < 30, (2, 1))),
    "minus infinity": (masked(-np.inf), HOLES),
    "least float": (masked(np.finfo(float32).min), HOLES),
    "flags": (multi_head(int32(HOLES)), HOLES),
    "ends": (multi_head(int32(LENGTHS)), UNPADDED),
    "cache": (grouped(), UNPADDED),
    "window and sinks": (grouped(*[None] * 4, noise(4), local_window_size=5), RECENT),
}


def operands(queries):
    return noise(2, 4, queries, 8), noise(2, 2, KEYS, 8), noise(2, 2, KEYS, 8)[::-1, ::-1].copy()


@pytest.mark.parametrize("name", FORMS)
def test_keys_and_values_that_no_query_sees_change_nothing(name):
    node, used = FORMS[name]
    session = load(node(*operands(20)).model(symbolic=True))
    junk = np.resize(float32([np.nan, np.inf, 2, -np.inf, 3]), (KEYS, 8))
    for queries in (1, 20):  # The kernel has a form for each.
        q, k, v = operands(queries)
        spoiled = [np.where(used[:, None, :, None], x, junk) for x in (k, v)]
        expected = session.run(None, node(q, k, v).feeds)
        assert np.isfinite(expected[0]).all()
        assert_same(session.run(None, node(q, *spoiled).feeds), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", FORMS)
def test_attention_stays_fused(command, name):
    onnx.save(FORMS[name][0](*operands(20)).model(symbolic=True), "model.onnx")
    text = command("show", "model.onnx", "--stage", "optimized").stdout
    assert "dot_product_attention(" in text
    assert "attention" not in command("show", "model.onnx", "--stage", "remarks").stdout.lower()


@pytest.mark.parametrize("is_used", [False, True])
def test_only_weights_that_are_used_leave_a_remark(command, is_used):
    body = "out, a, b, weights = Attention<qk_matmul_output_mode = 3>(x, x, x)"
    body = body.replace("out", "y", 1) + " out = Concat<axis = 3>(y, weights)" if is_used else body
    onnx.save(parse("float[1, 2, n, 4] x", body, 23), "model.onnx")
    text = command("show", "model.onnx", "--stage", "remarks").stdout
    assert ("weights are also an output" in text) == is_used


def test_a_key_reaches_only_the_queries_that_see_it():
    q, k, v = operands(KEYS)
    (expected,) = standard(is_causal=1)(q, k, v).by_reference()
    k[0, :, 30, 2] = expected[0, :, 30:] = np.nan
    assert_same(standard(is_causal=1)(q, k, v).by_plait(), [expected])


LOWER = np.tri(KEYS, dtype=bool)
SCATTERED = (POSITIONS[:, None] * 3 + POSITIONS) % 7 < 3

# A node, and the keys that each query sees.
SIGHTS = {
    "causal": (standard(is_causal=1), LOWER),
    "window": (standard(is_causal=1, left_window_size=4), LOWER & ~np.tri(KEYS, k=-5, dtype=bool)),
    "bools": (standard(SCATTERED), SCATTERED),
    "floats": (standard(np.where(SCATTERED, 0, -np.inf).astype(float32)), SCATTERED),
}


@pytest.mark.parametrize("name", SIGHTS)
@pytest.mark.parametrize("dtype", [float32, np.float64])  # The kernel, and the decomposition.
def test_a_value_reaches_only_the_queries_that_see_it(name, dtype):
    node, seen = SIGHTS[name]
    q, k, v = (x.astype(dtype) for x in operands(KEYS))
    (expected,) = node(q, k, v).by_reference()
    for key, feature, number in [(30, 2, np.nan), (20, 3, np.inf), (23, 3, -np.inf)]:
        v[0, :, key, feature] = number
        with np.errstate(invalid="ignore"):
            expected[0, :, seen[:, key], feature] += number
    assert_same(node(q, k, v).by_plait(), [expected])


def test_a_value_that_is_seen_keeps_its_nan_and_infinity():
    q, k, v = operands(20)
    v[0, 0, 0, :2] = np.nan, np.inf
    node = standard(HOLES[:, None, None])(q, k, v)
    with np.errstate(invalid="ignore"):
        assert_same(node.by_plait(), node.by_reference())


def test_a_query_that_sees_no_key_gives_zeros_whatever_the_others_see():
    q, k, v = operands(2)
    (y,) = standard(np.tile([[False], [True]], KEYS))(q, k, v * np.nan).by_plait()
    assert (y[:, :, 0] == 0).all()
    assert np.isnan(y[:, :, 1]).all()


@pytest.mark.parametrize("hidden", [np.nan, np.inf])
def test_unused_keys_and_values_do_not_reach_the_gradients(command, hidden):
    signature = "float[n, 1, 2, 2] k, float[n, 1, 2, 2] v, int64[n] lengths"
    body = "out = Attention(q, k, v, , , , lengths)"
    onnx.save(parse(signature, body, 24, "float[1, 1, 1, 2] q = {1, 2}"), "model.onnx")
    x = float32([[[[1, 2], [hidden, hidden]]]])
    np.savez("data.npz", k=x, v=x, lengths=int64([1]), y=np.zeros((1, 1, 1, 2), float32))
    flags = "--data data.npz --label y --loss mse --optimizer sgd --lr 1 --steps 1 -o out.onnx"
    command("train", "model.onnx", *flags.split())
    # With one key, the query has no say.
    (query,) = onnx.load("out.onnx").graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(query).ravel(), [1, 2])


def test_a_scale_of_masked_keys_is_not_trained(command):
    body = "y = MatMul(x, w) k = Mul(y, scale) out = Attention(x, k, x, mask)"
    weights = "float[2, 2] w = {1, 2, 3, 4}, float[1] scale = {0.5}, bool[2] mask = {1, 0}"
    onnx.save(parse("float[n, 1, 2, 2] x", body, 24, weights), "model.onnx")
    np.savez("data.npz", x=noise(2, 1, 2, 2), y=noise(2, 1, 2, 2))
    flags = "--data data.npz --label y --loss mse --steps 1 -o out.onnx"
    assert "(attention's scale)" in command("train", "model.onnx", *flags.split()).stdout
