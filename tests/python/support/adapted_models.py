"""Models for `--lora` and `--classes`, and running what `plait train` has made of them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from small_models import port
from training_runs import save


def save_typed(signature, body, weights, outputs, **data):
    """As `save`, with the types that an exporter states. `outputs` has a dtype and a shape each."""
    save(signature, body, weights, 21, **data)
    model = onnx.load("model.onnx")
    model.ir_version = 10
    model.opset_import.add(domain="com.microsoft", version=1)
    for output, (dtype, shape) in zip(model.graph.output, outputs, strict=True):
        output.CopyFrom(port(output.name, dtype, shape))
    onnx.save(onnx.shape_inference.infer_shapes(model), "model.onnx")


def four_bits(rows, columns):
    """The operands of a MatMulNBits with blocks of 16, and the matrix that they stand for."""
    generator = np.random.default_rng([rows, columns])
    codes = generator.integers(0, 16, (rows, columns // 16, 16), "u1")
    scales = generator.uniform(0.02, 0.08, (rows, columns // 16)).astype("f4")
    matrix = ((codes - 8.0) * scales[..., None]).reshape(rows, columns)
    return codes[..., ::2] | codes[..., 1::2] << 4, scales, matrix


def outputs_of(command, path):
    """For data.npz. ONNX Runtime runs an ONNX file, whose stated types must be right."""
    data = dict(np.load("data.npz"))
    if path.endswith(".plait"):
        np.savez("feed.npz", x=data["x"])
        command("run", path, "-i", "feed.npz", "-o", "results.npz", "--device", "reference")
        return list(np.load("results.npz").values())
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # It would round the activations of a product with dequantized weights to 8 bits.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(path, options).run(None, {"x": data["x"]})


def op_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def with_constant_nodes(*names):
    """Turns those initializers of model.onnx into Constant nodes."""
    model = onnx.load("model.onnx")
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name in names]:
        value = numpy_helper.from_array(numpy_helper.to_array(tensor))
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=value)
        )
        model.graph.initializer.remove(tensor)
    onnx.save(model, "model.onnx")
