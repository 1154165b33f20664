"""Models whose inputs decide ranks and axes, and inputs that have initializers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import plait
import pytest

from onnx_graphs import assert_agrees, floats, model_of, with_onnxruntime
from onnx_models import assert_same, load, run

SUM = "(float[n, 3] x, int64[k] axes) => (float[?, m] y) {y = ReduceSum(x, axes)}"

MODELS = {
    "axes_are_an_input": (
        SUM,
        [[floats(n, 3), np.array(axes, "i8")] for n in (2, 4) for axes in ([0], [-1], [], [0, 1])],
    ),
    "axes_are_computed_from_inputs": (
        """(float[2, 3] x, int32 first, int64 count) => (float[] y) <int64 one = {1}> {
        start = Cast<to = 7>(first) end = Add(start, count) axes = Range(start, end, one)
        y = Unsqueeze(x, axes)}""",
        [[floats(2, 3), np.int32(first), count] for first, count in [(0, 1), (1, 2), (0, 2)]],
    ),
    "a_shape_has_any_length": (
        "(float[12] x, int64[k] shape) => (float[] y) {y = Reshape(x, shape)}",
        [[floats(12), shape] for shape in ([3, 4], [2, -1, 2], [6, 2], [12])],
    ),
    "an_input_has_any_rank": (
        "(float[] x) => (float[] y, int64[?] shape) {y = Transpose(x) shape = Shape(y)}",
        [[floats(*shape)] for shape in [(2, 3), (4,), (), (1, 5)]],
    ),
    "squeeze_finds_its_axes": (
        "(float[n, 1, m] x) => (float[] y) {y = Squeeze(x)}",
        [[floats(n, 1, m)] for n, m in [(3, 2), (1, 2), (1, 1), (0, 4), (1, 3)]],
    ),
    "a_model_relies_on_squeezing_its_batch": (
        "(float[n, 2, 3] x) => (float[3, 2] y) {u = Squeeze(x) y = Transpose<perm = [1, 0]>(u)}",
        [[floats(1, 2, 3)]],
    ),
    "axes_are_captured_by_a_loop": (
        """(float[2, 3] x, int64[1] axes) => (float[2, 3] y) <int64 two = {2}> {
        y = Loop<body = b (int64 i, bool go, float[2, 3] s) => (bool go_on, float[2, 3] next)
            {go_on = Identity(go) total = ReduceSum(s, axes) next = Sub(s, total)}>(two, "", x)}""",
        [[floats(2, 3), [axis]] for axis in (0, 1)],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_one_session_agrees_with_onnxruntime(name):
    text, runs = MODELS[name]
    assert_agrees(model_of(text), runs)


def test_the_ports_come_from_the_file():
    session = load(model_of(SUM))
    assert [(port.name, port.type, port.shape) for port in session.get_outputs()] == [
        ("y", "tensor(float)", [None, "m"])
    ]
    assert [port.shape for port in session.get_inputs()] == [["n", 3], ["k"]]


def test_threads_share_the_variants():
    session, x = load(model_of(SUM)), floats(4, 3)
    axes = [0, 1] * 8
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda axis: run(session, [x, np.array([axis])])[0], axes)
    assert_same(list(sums), [x.sum(axis, keepdims=True) for axis in axes])


@pytest.mark.parametrize(
    ("x", "axes", "message"),
    [
        (floats(2, 3), np.array([2]), "axis 2 is out of range"),
        (floats(2, 4), np.array([0]), 'input "x" has the wrong extent'),
        (floats(2, 3), np.array([[0]]), 'input "axes" has the wrong rank'),
        (floats(2, 3), np.zeros(2000, "i8"), "short"),
    ],
)
def test_a_bad_call_leaves_the_session_whole(x, axes, message):
    session, good = load(model_of(SUM)), floats(2, 3)
    with pytest.raises(plait.Error, match=message):
        run(session, [x, axes])
    assert_same(run(session, [good, np.array([0])]), [good.sum(0, keepdims=True)])


def test_the_command_runs_such_a_model_and_says_why_it_has_no_graph(command):
    onnx.save(model_of(SUM), "m.onnx")
    np.savez("in.npz", x=np.ones((2, 3), "f4"), axes=np.array([1]))
    assert "3, 3" in command("run", "m.onnx", "-i", "in.npz").stdout
    assert "y: f32" in command("show", "m.onnx").stdout
    message = command.refuses("show", "m.onnx", "--stage", "graph")
    assert "no single graph" in message
    assert "(ReduceSum): axes" in message


def test_an_input_that_has_an_initializer_may_be_given():
    model = model_of(
        """(float[2, 3] x, float[k] w, int64[1] axes) => (float[?, ?] y)
        <float[3] w = {1, 2, 3}, int64[1] axes = {0}> {u = Mul(x, w) y = ReduceSum(u, axes)}"""
    )
    ours, theirs = load(model), with_onnxruntime(model)
    assert [port.name for port in ours.get_inputs()] == ["x"]
    for more in [{}, {"w": floats(1)}, {"axes": np.array([1])}, {"w": floats(3)}, {}]:
        feed = {"x": floats(2, 3), **more}
        assert_same(ours.run(None, feed), theirs.run(None, feed))
