"""Small ONNX models, and the dtypes that they can have."""

import ml_dtypes
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

NUMPY_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
ALL_DTYPES = [*map(np.dtype, NUMPY_DTYPES), np.dtype(ml_dtypes.bfloat16)]


def port(name, dtype, shape):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def make_model(nodes, inputs, outputs, **weights):
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def identity(dtype, shape, source="x", result="y"):
    node = helper.make_node("Identity", [source], [result])
    return make_model([node], [port(source, dtype, shape)], [port(result, dtype, shape)])


def dense():
    """Two inputs that share a symbol, and two outputs."""
    nodes = [
        helper.make_node("MatMul", ["features", "weights"], ["product"], name="project"),
        helper.make_node("Add", ["product", "offset"], ["scores"]),
        helper.make_node("Relu", ["scores"], ["active"]),
    ]
    inputs = [port("features", "f4", ["batch", 5]), port("offset", "f4", ["batch", 3])]
    outputs = [port("scores", "f4", ["batch", 3]), port("active", "f4", ["batch", 3])]
    weights = np.random.default_rng(0).standard_normal((5, 3), np.float32)
    return make_model(nodes, inputs, outputs, weights=weights)


def dense_feed(batch):
    generator = np.random.default_rng(batch)
    return {
        "features": generator.standard_normal((batch, 5), np.float32),
        "offset": generator.standard_normal((batch, 3), np.float32),
    }


def lookup(rows):
    """Picks rows of a table that has this many."""
    node = helper.make_node("Gather", ["table", "indices"], ["rows"], name="pick")
    table = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)
    ports = [port("indices", "i8", ["count"])], [port("rows", "f4", ["count", 4])]
    return make_model([node], *ports, table=table)


def with_onnxruntime(model, feed):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)


def varied(dtype, shape):
    """Values that differ from their neighbours, in every byte that the dtype allows."""
    generator = np.random.default_rng(0)
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = generator.standard_normal(shape)
    return np.asarray(values > 0 if dtype.kind == "b" else values, dtype)


# Changes to `dense_feed(2)`, where None removes an input, and the words that each error must have.
WRONG_FEEDS = {
    "name": ({"features": None, "feature": np.zeros((2, 5), "f4")}, ["feature", "features"]),
    "missing": ({"offset": None}, ["offset"]),
    "dtype": ({"features": np.zeros((2, 5), "f2")}, ["features", "f32", "f16"]),
    "rank": ({"features": np.zeros((2, 5, 7), "f4")}, ["features", "batch, 5", "2, 5, 7"]),
    "extent": ({"features": np.zeros((2, 6), "f4")}, ["features", "5", "6"]),
    "symbol": ({"offset": np.zeros((7, 3), "f4")}, ["offset", "batch", "2", "7"]),
}


def wrong_feed(kind):
    changes, words = WRONG_FEEDS[kind]
    feed = dense_feed(2) | changes
    return {name: array for name, array in feed.items() if array is not None}, words
