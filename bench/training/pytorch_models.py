"""The exported models of `workloads.py`, in PyTorch. Dropout is off, as it is in their files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from training.convolutional import read_network, run_network
from training.worker import first_adapters
from training.workloads import FineTuning

Loss = Callable[..., torch.Tensor]  # Takes the arrays of a batch as keywords.
# Compiles a function or a module, or gives it as it is.
Compile = Callable[[Any], Any]
Trained = tuple[list[torch.Tensor], Loss]

# Windows are square, and padded alike on all sides.
OPS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Clip": functional.hardtanh,
    "Constant": lambda value: value,
    "Conv": lambda x, weight, bias, strides, pads, group, **_: functional.conv2d(
        x, weight, bias, strides, pads[0], groups=group
    ),
    "Flatten": lambda x, axis: x.flatten(axis),
    "Gemm": lambda x, weight, bias, **_: functional.linear(x, weight, bias),
    "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "MaxPool": lambda x, kernel_shape, strides, pads, **_: functional.max_pool2d(
        x, kernel_shape, strides, pads[0]
    ),
    "Relu": torch.relu_,
}


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def image_classifier(tuning: FineTuning, compiled: Compile) -> Trained:
    layers, arrays = read_network(tuning.model.path())
    weights = {
        name: torch.nn.Parameter(channels_last(torch.tensor(array)))
        for name, array in arrays.items()
    }

    def loss(input: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(run_network(layers, OPS, weights, input), labels)

    return list(weights.values()), compiled(loss)


def compile_blocks(blocks: torch.nn.ModuleList, compiled: Compile) -> None:
    """All share one block's code. As one graph, thirty of them take many minutes to compile."""
    for index, block in enumerate(blocks):
        blocks[index] = compiled(block)


def text_classifier(tuning: FineTuning, compiled: Compile) -> Trained:
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(tuning.repository)
    compile_blocks(model.distilbert.transformer.layer, compiled)
    return list(model.parameters()), lambda **batch: model(**batch).loss


def adapted_language_model(
    tuning: FineTuning, compiled: Compile, folder: Path, checkpoints: bool
) -> Trained:
    import peft
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(tuning.repository, dtype=torch.float32)
    if checkpoints:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    settings = peft.LoraConfig(r=tuning.lora, lora_alpha=tuning.lora, target_modules="all-linear")
    peft.get_peft_model(model, settings).train()
    trained = {name: each for name, each in model.model.named_parameters() if each.requires_grad}
    adapters = first_adapters(folder)
    for name, parameter in trained.items():
        parameter.data.copy_(torch.tensor(adapters.pop(name.removesuffix(".default.weight"))))
    assert not adapters, f"Plait has more adapters than PEFT: {list(adapters)}"
    compile_blocks(model.model.layers, compiled)

    def head_loss(states: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        logits = model.lm_head(states[:, :-1].flatten(0, 1))
        return functional.cross_entropy(logits, tokens[:, 1:].flatten())

    head = compiled(head_loss)

    def loss(input_ids: torch.Tensor, **_: torch.Tensor) -> torch.Tensor:
        # The mask is all ones. Without it, attention skips the blocks above the diagonal.
        return head(model.model(input_ids, use_cache=False).last_hidden_state, input_ids)

    return list(trained.values()), loss
