"""Splits, concats and sequences of so many parts that they share a kernel or become a loop."""

import numpy as np
import onnx
import pytest

from onnx_models import assert_same, load, parse, run
from single_ops import Node, noise

EXACT = {"rtol": 0, "atol": 0}


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("width", [5, 512])
def test_many_parts_of_any_width_are_split_and_joined(width, symbolic):
    x = noise(4, 17 * width)
    parts = np.split(x, 17, axis=1)
    split = Node("Split", x, axis=1, num_outputs=17, outputs=17)
    assert_same(split.by_plait(symbolic), parts, **EXACT)
    assert_same(Node("Concat", *parts, axis=1).by_plait(symbolic), [x], **EXACT)


@pytest.mark.parametrize("size", [5, 2**60, 2**62, 2**63 - 1])
def test_a_chunk_may_be_longer_than_any_array(size):
    body = (
        "p = SplitToSequence(x, k) q = SequenceInsert(p, x) out = ConcatFromSequence<axis = 0>(q)"
    )
    x = noise(5)
    actual = run(load(parse("float[t] x, int64 k", body)), [x, np.array(size)])
    assert_same(actual, [np.tile(x, 2)], **EXACT)


def mapped(step, axis=1):
    return f"""s = SequenceMap<body = g (float[?, ?] u) => (float[?, ?] r) {{{step}}}>(p)
        out = ConcatFromSequence<axis = {axis}>(s)"""


# Each gives `w` times what the second makes of `x`.
MAPS = {
    "chunks_of_a_symbolic_axis": (
        f"p = SplitToSequence<axis = 1>(h, two) {mapped('r = Neg(u)')}",
        np.negative,
    ),
    "chunks_of_the_batch": (
        f"p = SplitToSequence(h, two) {mapped('r = Neg(u)', axis=0)}",
        np.negative,
    ),
    "results_that_data_cut": (
        f"p = SequenceConstruct({', '.join(['h'] * 17)}) "
        + mapped(
            "c = Cast<to = 7>(u) z = ReduceMin(c) l = Squeeze(z, zero) "
            "k = Add(l, one) r, i = TopK(u, k)"
        ),
        lambda x: np.tile(x.max(axis=1, keepdims=True), 17),
    ),
}
WEIGHTS = "int64 two = {2}, int64[1] zero = {0}, int64[1] one = {1}, float[1, 1] w = {1}"


def save(name):
    model = parse("float[b, t] x", f"h = Mul(x, w) {MAPS[name][0]}", weights=WEIGHTS)
    onnx.save(model, "model.onnx")


@pytest.mark.parametrize("name", MAPS)
def test_a_map_over_parts_of_several_shapes_trains(command, name):
    save(name)
    x = np.random.default_rng(0).random((3, 5), "f4")
    slopes = MAPS[name][1](x)
    np.savez("data.npz", x=x, y=np.zeros_like(slopes))
    flags = "--label y --loss mse --optimizer sgd --lr 0.5 --steps 1 --only w -o out.onnx"
    command("train", "model.onnx", "--data", "data.npz", *flags.split())
    trained = onnx.numpy_helper.to_array(onnx.load("out.onnx").graph.initializer[-1])
    np.testing.assert_allclose(trained, 1 - np.mean(slopes**2), rtol=1e-5)


def test_a_map_over_chunks_has_a_standalone_library_once_their_number_is_fixed(command, tmp_path):
    save("chunks_of_a_symbolic_axis")
    command("compile", "model.onnx", "--dim", "t=5", "-o", tmp_path / "out", "--name", "chunks")
    assert (tmp_path / "out" / "libchunks.a").exists()
