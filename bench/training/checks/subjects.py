"""The small models that are trained on both sides, and their files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from onnx import numpy_helper
from torch import nn

from models import inputs
from models.inputs import BATCH, Inputs, noise
from models.networks import Network, continue_text, main_result
from training.trained_networks import CONTEXT, VOCABULARY, Cnn, Gpt, Mlp

# The transformers are tiny but for their vocabulary, which is that of `inputs.words`. Their first
# weights are large enough for every layer to show in the loss.
TRANSFORMER = {
    "vocab_size": 30000,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.1,
}
LLAMA_INPUTS = inputs.decoder_inputs(layers=2, heads=2, head_size=8, prompt=())
BLOCK = 16  # Of a quantized matrix.


@dataclass(frozen=True)
class Subject:
    build: Callable[[], Network]
    inputs: Inputs
    head: str = "module.head"  # The layer that `--classes` must replace.
    class_axis: int = -1


def noises(*shape: int) -> Inputs:
    return Inputs(lambda size: {"input": noise(size["batch"], *shape)}, {"input": BATCH}, ())


def characters(size: inputs.Size) -> inputs.Feed:
    return {"input": inputs.words(size["batch"], CONTEXT) % VOCABULARY}


def plain(build: Callable[[], nn.Module]) -> Callable[[], Network]:
    return lambda: Network(build(), main_result)


def segmenter() -> nn.Module:
    layers = (nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 5, 1))
    return nn.Sequential(*layers, nn.Upsample(scale_factor=2, mode="bilinear"))


def bert(kind: str) -> Callable[[], Network]:
    def build() -> Network:
        module = getattr(transformers, kind)(transformers.BertConfig(num_labels=3, **TRANSFORMER))
        for layer in filter(None, (module.bert.pooler, module.classifier)):
            # The dynamo exporter would drop these biases, if they were zeros.
            nn.init.normal_(getattr(layer, "dense", layer).bias, std=0.1)
        return Network(module, lambda net, tokens, mask: [net(tokens, mask).logits])

    return build


def llama() -> Network:
    """With a past, grouped heads and a head that is tied to the embedding, as SmolLM2 has."""
    settings = transformers.LlamaConfig(
        num_key_value_heads=2, tie_word_embeddings=True, **TRANSFORMER
    )
    present = [name.replace("past_key_values", "present") for name in LLAMA_INPUTS.past_names]
    return Network(transformers.LlamaForCausalLM(settings), continue_text, ["logits", *present])


SUBJECTS = {
    "mlp": Subject(plain(Mlp), noises(784)),
    "cnn": Subject(plain(Cnn), noises(1, 28, 28)),
    "gpt": Subject(plain(Gpt), Inputs(characters, {"input": BATCH}, ())),
    "segmenter": Subject(plain(segmenter), noises(3, 12, 16), "module.2", class_axis=1),
    "bert": Subject(bert("BertForSequenceClassification"), inputs.SENTENCES, "module.classifier"),
    "tagger": Subject(bert("BertForTokenClassification"), inputs.SENTENCES, "module.classifier"),
    "llama": Subject(llama, LLAMA_INPUTS),
}


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    stored = onnx.load(path).graph.initializer
    return {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in stored}


def copy_new_head(network: Network, head: str, before: Path, after: Path) -> None:
    """Its weights are those of the second file whose shapes the first one lacks."""
    old = {weight.shape for weight in read_weights(before).values()}
    new = [weight for weight in read_weights(after).values() if weight.shape not in old]
    bias, weight = sorted(new, key=torch.Tensor.dim)
    layer = network.get_submodule(head)
    layer.weight = nn.Parameter(weight if len(weight) == len(bias) else weight.T.contiguous())
    layer.bias = nn.Parameter(bias)


def quantize(network: Network, source: Path, target: Path, bits: int) -> None:
    """ONNX Runtime rounds the file's blocks to so many bits, and `network` gets those values."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(source)
    others = [node.name for node in model.graph.node if "_proj/" not in node.name]
    quantizer = MatMulNBitsQuantizer(
        model, bits=bits, block_size=BLOCK, is_symmetric=True, nodes_to_exclude=others
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)

    weights = read_weights(target)
    for node in quantizer.model.model.graph.node:
        if node.op_type == "MatMulNBits":
            layer = network.get_submodule(".".join(node.name.split("/")[1:-1]))
            codes, scales = (weights[name].numpy() for name in node.input[1:3])
            if bits == 4:
                codes = np.stack([codes & 15, codes >> 4], axis=-1)
            values = (codes.reshape(-1, BLOCK).astype("f4") - 2 ** (bits - 1)) * scales.reshape(
                -1, 1
            )
            layer.weight.data = torch.tensor(values).reshape(layer.weight.shape)
