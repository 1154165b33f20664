"""The int4 language models that ONNX Runtime's own model builder, in onnxruntime-genai, writes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.cache import cache_folder

BUILDER = "onnxruntime-genai==0.18.0"

# The builder wants a tokenizer, so the random models borrow this one's.
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEST_SIZE = {
    "vocab_size": 49152,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 6,
    "num_attention_heads": 16,
    "max_position_embeddings": 4096,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@dataclass(frozen=True)
class Int4Decoder:
    name: str
    title: str
    # On Hugging Face; or, with a `config`, the architecture to fill with random weights.
    source: str
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def is_pretrained(self) -> bool:
        return not self.config

    @property
    def path(self) -> Path:
        return cache_folder() / "models" / self.name / "model.onnx"

    @property
    def exact_path(self) -> Path:
        """The same weights, without the licence to round activations to 8 bits."""
        return self.path.with_name("exact.onnx")


QWEN3 = MODEST_SIZE | {"num_key_value_heads": 8, "head_dim": 128, "tie_word_embeddings": True}
INT4_DECODERS = {
    model.name: model
    for model in (
        Int4Decoder("smollm2-135m-int4", "SmolLM2-135M", SMALLEST),
        Int4Decoder("smollm2-360m-int4", "SmolLM2-360M", "HuggingFaceTB/SmolLM2-360M-Instruct"),
        Int4Decoder("qwen3-int4", "Qwen3, 6 random layers", "qwen3", QWEN3),
        Int4Decoder("phi3-int4", "Phi-3, 6 random layers", "phi3", MODEST_SIZE),
    )
}
