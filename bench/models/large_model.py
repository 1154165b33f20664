"""A model too large for protobuf or for a 32-bit offset: a token's embedding, tied to its head.

One weight is over 2 GiB by itself, and the other lies after it in the same file of external data.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

NAME = "external-data"
VOCABULARY = 270_000
WIDTH = 2048

Weights = dict[str, NDArray[np.float32]]

GRAPH = f"""
<ir_version: 8, opset_import: ["": 17]>
tied (int64[count] tokens) => (float[count, {VOCABULARY}] logits) {{
    embedded = Gather(table, tokens)
    mixed = MatMul(embedded, mixer)
    logits = Gemm<transB = 1>(mixed, table)
}}
"""


def write(path: Path) -> Weights:
    """Gives the weights, as views of the file that is written beside `path`."""
    model = onnx.parser.parse_model(GRAPH)
    data = path.with_suffix(".data")
    rows = np.memmap(data, np.float32, "w+", shape=(VOCABULARY + WIDTH, WIDTH))
    np.random.default_rng(0).random(out=rows, dtype=np.float32)
    rows -= 0.5
    rows.flush()

    weights: Weights = {"table": rows[:VOCABULARY], "mixer": rows[VOCABULARY:]}
    offset = 0
    for name, weight in weights.items():
        tensor = model.graph.initializer.add(name=name, dims=weight.shape)
        tensor.data_type = onnx.TensorProto.FLOAT
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", data.name), ("offset", offset), ("length", weight.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        offset += weight.nbytes
    path.write_bytes(model.SerializeToString())
    return weights


def spread_tokens(count: int) -> NDArray[np.int64]:
    """From the table's last row to its first."""
    return np.linspace(VOCABULARY - 1, 0, count).astype(np.int64)


def run(weights: Weights, tokens: NDArray[np.int64]) -> NDArray[np.float32]:
    return weights["table"][tokens] @ weights["mixer"] @ weights["table"].T
