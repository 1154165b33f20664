"""The CNN of `trained_networks.py` as an untrained ONNX model, and Fashion-MNIST for it."""

import gzip
import os
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

DATASET = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
SHAPES = {
    "first": (32, 1, 3, 3),
    "second": (64, 32, 3, 3),
    "dense": (128, 7 * 7 * 64),
    "head": (10, 128),
}
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
cnn (float[batch, 1, 28, 28] images) => (float[batch, 10] logits) {
    a = Conv<pads = [1, 1, 1, 1]>(images, first_weight, first_bias)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Conv<pads = [1, 1, 1, 1]>(c, second_weight, second_bias)
    e = Relu(d)
    f = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e)
    g = Flatten(f)
    h = Gemm<transB = 1>(g, dense_weight, dense_bias)
    i = Relu(h)
    logits = Gemm<transB = 1>(i, head_weight, head_bias)
}"""


def write_model(path: Path) -> None:
    model = onnx.parser.parse_model(GRAPH)
    random = np.random.default_rng(0)
    for layer, shape in SHAPES.items():
        bound = np.prod(shape[1:]) ** -0.5
        for kind, size in (("weight", shape), ("bias", shape[:1])):
            values = random.uniform(-bound, bound, size).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, f"{layer}_{kind}"))
    onnx.save(model, path)


def write_data(path: Path, count: int) -> None:
    """The first `count` of the training set. The arrays are `images` and `labels`."""

    def read(name: str, header: int, size: int) -> bytes:
        with gzip.open(DATASET / f"train-{name}-ubyte.gz") as file:
            return file.read(header + size)[header:]

    pixels = np.frombuffer(read("images-idx3", 16, count * 28 * 28), np.uint8)
    images = (pixels.reshape(count, 1, 28, 28) / 255 - 0.286) / 0.353
    labels = np.frombuffer(read("labels-idx1", 8, count), np.uint8)
    np.savez(path, images=images.astype(np.float32), labels=labels.astype(np.int64))
