"""Writes every_type.gguf with the `gguf` package: random blocks, and what that makes of them."""

from pathlib import Path

import gguf
import numpy as np

NAMES = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
ROWS, COLUMNS = 2, 512

random = np.random.default_rng(0)
writer = gguf.GGUFWriter(Path(__file__).with_name("every_type.gguf"), "llama")
writer.add_uint32("llama.block_count", 2)
writer.add_int8("negative", -5)
writer.add_uint64("huge", 2**64 - 1)
writer.add_float32("half", 0.5)
writer.add_bool("yes", True)
writer.add_array("lists", [["é", ""], [1, 2, 3]])
for name in NAMES:
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(256, size=(2 * ROWS * COLUMNS // elements, size), dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        finite = blocks[np.isfinite(gguf.dequantize(blocks, kind)).all(axis=1)]
    stored = finite[: len(blocks) // 2].reshape(ROWS, -1)
    writer.add_tensor(name, stored, raw_dtype=kind)
    writer.add_tensor(f"{name}.values", gguf.dequantize(stored, kind))
writer.add_tensor("I32", np.array([-1, 7], np.int32))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
