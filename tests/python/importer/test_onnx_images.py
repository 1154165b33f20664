"""Ops on images whose formulas or kernels depend on their sizes, at sizes that reach each."""

import numpy as np
import onnx
import pytest

from onnx_models import assert_same
from single_ops import Node, floats, integers, noise


def boxes_on(rows, columns, count):
    """Small ones, one that covers the image, one beyond it, and one inside out."""
    random = np.random.default_rng(count)
    corners = random.uniform(0, 1, (count, 2)) * [columns - 9, rows - 9]
    boxes = np.hstack([corners, corners + random.uniform(1, 8, (count, 2))])
    boxes[:3] = [[0, 0, columns - 1, rows - 1], [-9, rows - 3, 5, rows + 9], [9, 9, 8.5, 8.5]]
    return boxes.astype("f4")


def region_cases():
    for channels in (3, 64):
        x, boxes = noise(2, channels, 100, 136), boxes_on(100, 136, 40)
        images = np.arange(40) % 2
        for ratio in (0, 2):
            bins = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
            yield Node("RoiAlign", x, boxes, images, opset=17, **bins)
        numbered = np.hstack([images[:, None], boxes]).astype("f4")
        yield Node("MaxRoiPool", x, numbered, pooled_shape=[7, 6], opset=17)


def window_cases():
    yield Node("MaxPool", noise(1, 1, 90, 300), kernel_shape=[9, 9], pads=[4] * 4)
    yield Node("MaxPool", noise(1, 2, 900), kernel_shape=[101], pads=[50] * 2)
    yield Node("AveragePool", noise(1, 2, 900), kernel_shape=[100], pads=[9] * 2)
    yield Node("AveragePool", noise(1, 5, 35, 43), kernel_shape=[8, 8], strides=[8, 8])
    for window in ([2, 2], [3, 5]):
        ties = np.round(noise(2, 3, 21, 40))
        yield Node("MaxPool", ties, kernel_shape=window, strides=[2, 2], pads=[1] * 4, outputs=2)


def nearest_cases():
    """Some repeat each pixel, and the others just do not."""
    for scale in (2, 3, 2.04):
        for rule, rounding in [
            ("asymmetric", "floor"),
            ("asymmetric", "round_prefer_ceil"),
            ("half_pixel", "round_prefer_floor"),
            ("half_pixel", "floor"),
            ("align_corners", "floor"),
        ]:
            modes = {"coordinate_transformation_mode": rule, "nearest_mode": rounding}
            yield Node("Resize", noise(1, 9, 6, 19), None, floats(1, 1, scale, scale), **modes)


def resize_cases():
    for channels, sizes in [(3, (9, 11)), (3, (70, 150)), (16, (50, 37))]:
        for mode, antialias in [("linear", 0), ("cubic", 0), ("linear", 1)]:
            x, shape = noise(1, channels, 40, 61), integers(1, channels, *sizes)
            yield Node("Resize", x, None, None, shape, mode=mode, antialias=antialias)


def fold_cases():
    for kernel, stride, dilation, pad in [(3, 1, 1, 1), (4, 4, 1, 0), (3, 2, 2, 3), (7, 1, 1, 2)]:
        blocks = [(side + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1 for side in (13, 22)]
        yield Node(
            "Col2Im",
            noise(2, 3 * kernel**2, blocks[0] * blocks[1]),
            integers(13, 22),
            integers(kernel, kernel),
            strides=[stride] * 2,
            dilations=[dilation] * 2,
            pads=[pad] * 4,
        )


CASES = [*region_cases(), *window_cases(), *nearest_cases(), *resize_cases(), *fold_cases()]


@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize("node", CASES, ids=lambda node: node.name)
def test_an_op_on_images_agrees_with_onnx_runtime(node, symbolic):
    for actual, expected in zip(node.by_plait(symbolic), node.by_onnxruntime(), strict=True):
        assert_same(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f2", "f8"])
def test_the_first_greatest_of_a_window_wins_and_either_nan_is_the_greatest(dtype):
    windows = [[-0.0, 0.0, -1], [-np.inf] * 3, [np.inf, -np.nan, np.nan], [-2, -1, -1]]
    x = np.array(windows, dtype).reshape(1, 1, -1)
    maxima, indices = Node("MaxPool", x, kernel_shape=[3], strides=[3], outputs=2).by_plait()
    np.testing.assert_array_equal(maxima.ravel(), [0, -np.inf, np.nan, -1])
    np.testing.assert_array_equal(indices.ravel(), [0, 3, 7, 10])


@pytest.mark.parametrize("op", ["RoiAlign", "MaxRoiPool"])
def test_a_box_with_a_nan_leaves_the_others_as_they_are(op):
    def first_result(other):
        x, boxes = noise(1, 2, 30, 30), np.array([[1, 1, 25, 25], other], "f4")
        if op == "RoiAlign":
            node = Node(op, x, boxes, np.zeros(2, "i8"), output_height=2, output_width=2, opset=17)
        else:
            node = Node(op, x, np.pad(boxes, [(0, 0), (1, 0)]), pooled_shape=[2, 2], opset=17)
        return node.by_plait()[0][0]

    np.testing.assert_array_equal(first_result([0, 0, np.nan, np.nan]), first_result([0, 0, 3, 3]))


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize(
    ("shape", "pads"), [((3, 0), [1, 0, 1, 0]), ((2, 3, 2, 3, 4), [1, 0, 1, 2, 3, 0, 2, 1, 1, 2])]
)
def test_pads_from_an_input_serve_an_empty_axis_and_many_axes(mode, shape, pads):
    x = noise(*shape)
    actual = Node("Pad", x, np.array(pads), mode=mode).by_plait(symbolic=True)
    assert_same(actual, [np.pad(x, np.reshape(pads, (2, -1)).T, mode)], rtol=0, atol=0)


@pytest.mark.parametrize(
    "node",
    [
        *list(region_cases())[:3],
        next(resize_cases()),
        Node("GridSample", noise(1, 3, 9, 8), noise(1, 5, 6, 2), opset=20),
    ],
    ids=lambda node: node.name,
)
def test_a_saved_model_keeps_its_kernel_of_taps(command, node):
    onnx.save(node.model(), "model.onnx")
    command("convert", "model.onnx", "-o", "model.plait")
    assert "custom." not in command("show", "model.plait", "--stage", "graph").stdout
    assert "kernel taps" in command("show", "model.plait", "--stage", "loops").stdout
