"""What ONNX's node tests leave out: attributes together, old opsets, other dtypes, and extents that
are symbolic or empty."""

import numpy as np
import plait
import pytest

from onnx_models import assert_same
from single_ops import Fixed, Node, floats, integers, noise

IMAGES = noise(2, 3, 7, 9)
SPIKED = np.where(IMAGES > 2, np.inf, IMAGES)
BYTES = (noise(1, 2, 5, 6) * 40 + 128).astype("u1")
GRID = noise(2, 4, 5, 2, scale=1.5)
BOXES = np.array([[0, 0, 8, 6], [-3, 2.5, 4, 20], [5, 5, 5, 5], [1.2, 0.3, 17, 3]], "f4")
BOX_IMAGES = np.array([1, 0, 0, 1])
TIES = np.round(noise(2, 2, 6, 7))
TARGETS = np.array([[0, 2, -100], [3, 3, 1]])
TOKENS = np.array([[1, 2, 3, 1, 2, 9, 3], [3, 3, 3, 2, 1, 2, 2]], "i4")
GRAMS = {
    "pool_int64s": [1, 3, 1, 2, 3, 3, 1, 3, 2, 3, 3, 3],
    "ngram_counts": [0, 2, 6],
    "ngram_indexes": [5, 0, 1, 3, 2, 4],
    "weights": [0.5, 1.0, 2.0, 3.0, 4.0, 5.0],
}


def scalar(value, dtype="i8"):
    return np.array(value, dtype)


def resize(x, scales=None, sizes=None, roi=None, coordinates="half_pixel", **attributes):
    attributes["coordinate_transformation_mode"] = coordinates
    return Node("Resize", x, roi, scales, sizes, **attributes)


def statistics(*shape):
    return [noise(*shape) + 1, noise(*shape) * 2, noise(*shape) / 2, noise(*shape) ** 2]


LIKE_ONNXRUNTIME = [
    Node("ConvTranspose", SPIKED, Fixed(noise(3, 2, 3, 5)), strides=[2, 3], pads=[1, 0, 2, 4]),
    Node(
        "ConvTranspose", SPIKED, noise(3, 1, 3, 3), strides=[2, 2], group=3, output_padding=[1, 0]
    ),
    resize(IMAGES, floats(1, 1, 1.7, 0.6), mode="cubic", exclude_outside=1),
    resize(IMAGES, floats(1, 1, 0.6, 0.6), mode="linear", coordinates="align_corners"),
    resize(IMAGES, np.array([1, 1, 0.4, 2], "f4"), mode="linear", coordinates="asymmetric"),
    resize(IMAGES, sizes=integers(2, 3, 1, 4), mode="linear", coordinates="pytorch_half_pixel"),
    resize(BYTES, floats(1, 1, 3, 1.5), nearest_mode="ceil"),
    Node("Resize", IMAGES, floats(1, 1, 0.6, 2.5), opset=10),
    Node("Upsample", IMAGES, opset=7, mode="linear", scales=[1.0, 1.0, 2.0, 1.5]),
    *(
        Node("GridSample", IMAGES, GRID, mode=mode, padding_mode=padding, align_corners=corners)
        for mode, padding, corners in [
            ("linear", "zeros", 0),
            ("linear", "reflection", 1),
            ("nearest", "reflection", 0),
            ("nearest", "border", 1),
            ("cubic", "border", 0),
            ("cubic", "reflection", 0),
        ]
    ),
    Node("GridSample", IMAGES, GRID, opset=16, mode="bicubic"),
    Node("GridSample", noise(1, 2, 3, 1, 4), noise(1, 2, 2, 3, 3), padding_mode="reflection"),
    Node("AffineGrid", noise(2, 3, 4), integers(2, 1, 2, 3, 5), align_corners=1),
    Node("RoiAlign", IMAGES, BOXES, BOX_IMAGES, opset=16, output_height=2, output_width=3),
    Node(
        "RoiAlign",
        IMAGES,
        BOXES,
        BOX_IMAGES,
        opset=16,
        mode="max",
        output_width=2,
        spatial_scale=0.5,
    ),
    Node("RoiAlign", IMAGES, BOXES, BOX_IMAGES, opset=10, sampling_ratio=2, output_height=3),
    Node("RoiAlign", IMAGES, BOXES[:0], BOX_IMAGES[:0], opset=16),
    Node("MaxRoiPool", IMAGES, np.c_[BOX_IMAGES, BOXES].astype("f4"), opset=9, pooled_shape=[2, 3]),
    Node("MaxPool", TIES, outputs=2, kernel_shape=[3, 2], pads=[1, 1, 1, 0], dilations=[1, 2]),
    Node("MaxPool", TIES, outputs=2, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    Node("MaxPool", noise(2, 2, 3, 4, 5), outputs=2, kernel_shape=[2, 2, 3], storage_order=1),
    Node("MaxPool", BYTES, outputs=2, kernel_shape=[3, 3], auto_pad="SAME_LOWER", strides=[2, 2]),
    Node("MaxUnpool", noise(1, 2, 2), np.array([[[1, 1], [9, 5]]]), kernel_shape=[3], strides=[2]),
    Node(
        "Col2Im",
        noise(2, 12, 12),
        integers(5, 6),
        np.array([2, 3]),
        pads=[1, 0, 2, 1],
        strides=[2, 1],
        dilations=[1, 2],
    ),
    Node("BatchNormalization", IMAGES, *statistics(3), outputs=3, training_mode=1, momentum=0.7),
    Node("BatchNormalization", IMAGES, *statistics(3, 7, 9), opset=7, spatial=0),
    Node(
        "SoftmaxCrossEntropyLoss", noise(2, 4, 3), TARGETS, noise(4), outputs=2, ignore_index=-100
    ),
    Node("Det", noise(2, 3, 9, 9)),
    Node("Det", np.array([[[0, 1], [1, 0]], [[1, 2], [2, 4]], [[0, 0], [0, 3]]], "f4")),
    *(
        Node(
            "TfIdfVectorizer",
            TOKENS,
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=3,
            max_skip_count=skips,
            **GRAMS,
        )
        for mode, shortest, skips in [("TF", 1, 0), ("IDF", 2, 1), ("TFIDF", 1, 50)]
    ),
    Node("MelWeightMatrix", *map(scalar, (40, 400, 16000)), scalar(20, "f4"), scalar(7600, "f4")),
    Node("HammingWindow", scalar(9), periodic=0, output_datatype=11),
    Node("STFT", noise(2, 30), Fixed(scalar(5)), noise(8)),
]

LIKE_THE_REFERENCE = [
    Node("ConvTranspose", IMAGES, Fixed(noise(3, 2, 1, 2)), strides=[3, 3], auto_pad="SAME_UPPER"),
    resize(IMAGES, floats(1, 1, 0.3, 2), mode="cubic", antialias=1),
    resize(IMAGES, sizes=np.array([2, 4]), mode="linear", antialias=1, axes=[-1, 1]),
    resize(IMAGES, sizes=integers(2, 3, 3, 4), mode="linear", antialias=1, exclude_outside=1),
    resize(IMAGES, sizes=integers(5, 5), axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
    resize(IMAGES, sizes=integers(2, 3, 0, 4), mode="linear", antialias=1),
    resize(BYTES, floats(1, 1, 2, 2), mode="cubic"),
    resize(IMAGES.astype("f2"), floats(1, 1, 2, 0.5), mode="linear"),
    resize(
        IMAGES,
        sizes=integers(2, 3, 7, 1),
        roi=np.array([0, 0, -0.3, 0.9, 1, 1, 1.2, 0.2], "f4"),
        mode="linear",
        coordinates="tf_crop_and_resize",
        extrapolation_value=7.0,
    ),
    Node("GridSample", BYTES, GRID[:1], mode="nearest"),
    Node("GridSample", noise(2, 2, 5, dtype="f8"), noise(2, 7, 1), mode="cubic"),
    Node(
        "DeformConv",
        noise(2, 6, 4, 5),
        noise(4, 3, 2, 2),
        noise(2, 24, 2, 4),
        noise(4),
        noise(2, 12, 2, 4),
        group=2,
        offset_group=3,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 1],
    ),
    Node("DFT", noise(2, 400, 1), onesided=1),
    Node("DFT", noise(2, 37, 3, 2), opset=17, inverse=1),
    Node("DFT", noise(5, 2, 2, dtype="f8"), Fixed(scalar(2048)), Fixed(scalar(0))),
    Node("DFT", noise(2, 9, 2), scalar(11), inverse=1, onesided=1),
    Node("DFT", noise(2, 9, 2), inverse=1, onesided=1),
    Node("DFT", noise(0, 4, 1)),
    Node("DFT", noise(3, 1, 2)),
    Node("STFT", noise(2, 300, 1), Fixed(scalar(50)), noise(96)),
    Node("STFT", noise(1, 30, 2), scalar(4), None, scalar(7), onesided=0),
    Node("NegativeLogLikelihoodLoss", noise(2, 4, 3, dtype="f2"), TARGETS, ignore_index=-100),
    Node("CumProd", TOKENS, Fixed(scalar(-1)), opset=26, exclusive=1, reverse=1),
    Node("LogCumSumExp", noise(3, 6, scale=300), opset=29, axis=1),
    Node("LogCumSumExp", noise(0, 2), opset=29),
    Node("Det", noise(2, 0, 0)),
    Node(
        "GroupedMatMul", noise(2, 5), noise(4, 3, 5), TARGETS % 4, noise(4, 3), opset=29, transB=1
    ),
    Node("CausalConvWithState", IMAGES[0], Fixed(noise(7, 1, 3)), opset=29, outputs=2, dilation=5),
    Node(
        "LinearAttention",
        *(noise(2, 3, width) for width in (8, 4, 6)),
        None,
        noise(2, 3, 2),
        noise(2, 3, 1),
        opset=29,
        outputs=3,
        q_num_heads=4,
        kv_num_heads=2,
    ),
]


def check_fixed_and_symbolic(node, expected):
    for symbolic in (False, True):
        assert_same(node.by_plait(symbolic), expected)


@pytest.mark.parametrize("node", LIKE_ONNXRUNTIME, ids=lambda node: node.name)
def test_an_op_agrees_with_onnxruntime(node):
    check_fixed_and_symbolic(node, node.by_onnxruntime())


@pytest.mark.parametrize("node", LIKE_THE_REFERENCE, ids=lambda node: node.name)
def test_an_op_agrees_with_the_reference(node):
    check_fixed_and_symbolic(node, node.by_reference())


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (Node("DFT", noise(2, 4, 3)), "the parts of each number"),
        (Node("DFT", noise(2, 4, 2), opset=17, axis=-1), "is no signal"),
        (Node("DFT", noise(2, 0, 2)), "the length of the transform"),
        (Node("STFT", noise(1, 8, 1), scalar(0)), "frame_step"),
        (Node("GridSample", IMAGES, noise(2, 4, 5, 3)), "the coordinates of each point"),
        (Node("RoiAlign", IMAGES, BOXES, BOX_IMAGES + 1), "out of range"),
        (Node("NegativeLogLikelihoodLoss", noise(2, 4, 3), TARGETS), "out of range"),
        (Node("MaxUnpool", noise(1, 1, 1), np.array([[[2]]]), kernel_shape=[2]), "out of range"),
        (Node("Col2Im", noise(1, 4, 5), integers(3, 3), integers(2, 2)), "the number of blocks"),
        (Node("TopK", noise(3), np.array([-1]), outputs=2), "TopK_k_1 is -1"),
        (Node("LRN", IMAGES, size=0), "size must be positive"),
        (Node("Det", noise(2, 3)), "the rows and the columns"),
        (Node("RandomNormalLike", TARGETS), "must be a float"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_bad_input_is_named(node, cause):
    with pytest.raises(plait.Error, match=cause):
        node.by_plait()
