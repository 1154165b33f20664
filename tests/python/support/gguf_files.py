"""Writes GGUF files with the `gguf` package."""

import gguf
import numpy as np


def random_blocks(name, shape, seed=0):
    """The bytes of a tensor of the type `name`. They are any that give finite values."""
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    count = np.prod(shape) // elements
    blocks = np.random.default_rng(seed).integers(256, size=(2 * count, size), dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        finite = blocks[np.isfinite(gguf.dequantize(blocks, kind)).all(axis=1)]
    return finite[:count].reshape(*shape[:-1], -1), kind


def write_gguf(path, tensors, metadata=(), architecture="llama"):
    """Each tensor is an array, or its bytes and their type."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in dict(metadata).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        array, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
