"""An expected size chooses schedules, and limits nothing."""

import numpy as np
import onnx
import plait
import pytest

from onnx_models import assert_same
from small_models import make_model, port
from training_runs import normal


def network():
    """Which of Winograd's tiles pays depends on the size of the image."""
    nodes = [
        onnx.helper.make_node("Conv", ["x", "w"], ["features"], pads=[1] * 4),
        onnx.helper.make_node("Softmax", ["features"], ["y"]),
    ]
    shape = ["n", 64, "h", "w"]
    weights = normal(64, 64, 3, 3) / 24
    return make_model(nodes, [port("x", "f4", shape)], [port("y", "f4", shape)], w=weights)


def session(**sizes):
    options = plait.SessionOptions(expected_sizes=sizes)
    return plait.InferenceSession(network().SerializeToString(), options)


@pytest.mark.parametrize("size", [0, 1, 3, 2**62])
def test_every_size_runs_whatever_was_expected(size):
    usual, expecting = session(), session(n=size, h=size, w=size)
    assert expecting.get_inputs()[0].shape == ["n", 64, "h", "w"]
    for shape in [(1, 64, 1, 1), (2, 64, 9, 17), (0, 64, 3, 3)]:
        feed = {"x": normal(*shape)}
        assert_same(expecting.run(None, feed), usual.run(None, feed))


def test_an_expected_size_chooses_the_algorithm(command):
    onnx.save(network(), "model.onnx")
    show = ["show", "model.onnx", "--stage", "optimized"]
    assert "winograd" in command(*show).stdout
    assert "winograd" not in command(*show, "--expect", "h=1", "--expect", "w=1").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["bench"],
        ["show", "--stage", "loops"],
        ["compile", "-o", "library"],
        ["train", "--data", "data.npz", "--label", "y", "--loss", "mse", "-o", "out.onnx"],
    ],
)
def test_a_symbol_that_the_model_lacks_is_refused(command, arguments):
    onnx.save(network(), "model.onnx")
    np.savez("data.npz", x=normal(2, 64, 1, 1), y=normal(2, 64, 1, 1))
    name, *flags = arguments
    message = command(name, "model.onnx", *flags, "--expect", "batch=2", status=1).stderr
    assert '"batch", but the model has no such symbol; it has [h, n, w]' in message


def test_a_bad_size_is_refused(command):
    with pytest.raises(plait.Error, match='"n" is -1, but cannot be negative'):
        session(n=-1)
    with pytest.raises(plait.Error, match="no such symbol"):
        session(batch=1)
    assert "expected NAME=N" in command.refuses("show", "model.onnx", "--expect", "n", status=2)
