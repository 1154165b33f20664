"""Times PyTorch's AdamW step at its best, eager or compiled: a worker, as `timing.py` describes."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

from gpu_networks import strict_f32_device
from training.trained_networks import NETWORKS, cross_entropy
from training.worker import Weights, first_weights, load_batches, make_parser, serve_batches
from training.workloads import FINE_TUNINGS

IMAGE_RANK = 4

Batch = dict[str, torch.Tensor]
# The optimizer, the loss of a batch's arrays, and the batches.
Training = tuple[torch.optim.Optimizer, Callable[..., torch.Tensor], list[Batch]]


def assign(module: torch.nn.Module, weights: Weights) -> None:
    """Fails unless the names and the shapes are the same."""
    state = {name: torch.from_numpy(weight) for name, weight in weights.items()}
    for name, layer in module.named_modules():
        if isinstance(layer, torch.nn.Linear):
            state[f"{name}.weight"] = state[f"{name}.weight"].T
        elif isinstance(layer, torch.nn.Conv2d):
            state[f"{name}.weight"] = state[f"{name}.weight"].permute(3, 2, 0, 1)
    module.load_state_dict(state)


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    """A copy in PyTorch's aligned memory, where images keep their channels last."""
    tensor = torch.tensor(array)
    return tensor.permute(0, 3, 1, 2) if array.ndim == IMAGE_RANK else tensor


def compiler(arguments: argparse.Namespace) -> Callable[[Any], Any]:
    if not arguments.compile:
        return lambda function: function
    from torch._inductor import config, cpu_vec_isa

    if arguments.device == "cpu" and not cpu_vec_isa.pick_vec_isa():
        raise SystemExit("torch.compile cannot build vector code here, so it would be no fair peer")
    if arguments.network in FINE_TUNINGS:
        # Their code takes minutes to build, and so serves every count of threads.
        config.cpp.dynamic_threads, config.cpp.threads = True, os.cpu_count()
    return partial(torch.compile, fullgraph=True, dynamic=False)


def small_network(arguments: argparse.Namespace) -> Training:
    device = strict_f32_device(arguments.device)
    module = NETWORKS[arguments.network]().to(memory_format=torch.channels_last)
    assign(module, first_weights(arguments.folder))
    module.to(device)

    def loss(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return cross_entropy(module(inputs), labels)

    batches = [
        {"inputs": as_tensor(inputs).to(device), "labels": as_tensor(labels).to(device)}
        for inputs, labels in load_batches(arguments.folder)
    ]
    return torch.optim.AdamW(module.parameters(), fused=True), compiler(arguments)(loss), batches


def exported_model(arguments: argparse.Namespace) -> Training:
    # It needs packages that the machines of `gpu.py` lack.
    from training import pytorch_models as models

    tuning, compiled = FINE_TUNINGS[arguments.network], compiler(arguments)
    if tuning.lora:
        parameters, loss = models.adapted_language_model(
            tuning, compiled, arguments.folder, arguments.checkpoints
        )
    else:
        classifier = models.text_classifier if tuning.tokens else models.image_classifier
        parameters, loss = classifier(tuning, compiled)
    batches = [
        {name: models.channels_last(torch.tensor(array)) for name, array in batch.items()}
        for batch in tuning.read_batches(arguments.folder)
    ]
    return torch.optim.AdamW(parameters, tuning.rate, fused=True), loss, batches


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--checkpoints", action="store_true", help="for LoRA: recompute each block")
    parser.add_argument("--device", default="cpu", help="for the small networks")
    arguments = parser.parse_args()

    torch.set_flush_denormal(True)
    torch.set_num_threads(arguments.threads)
    build = exported_model if arguments.network in FINE_TUNINGS else small_network
    optimizer, loss_of, batches = build(arguments)

    def train(batch: Batch) -> float:
        optimizer.zero_grad(set_to_none=True)
        loss = loss_of(**batch)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    serve_batches(train, batches, arguments.steps)


if __name__ == "__main__":
    main()
