"""Writes a network, its data and PyTorch's losses for `check_training.py`. Needs PyTorch."""

import argparse
import copy
import itertools
import json
from pathlib import Path

import numpy as np
import torch

from models.catalog import EXPORTERS
from training.trained_networks import NETWORKS, Examples, cross_entropy

STEPS = 20
# Two full batches and a short one.
EXAMPLES = 20
BATCH = 8
OPTIMIZERS = {
    "sgd": (torch.optim.SGD, 5e-2),
    "adam": (torch.optim.Adam, 1e-3),
    "adamw": (torch.optim.AdamW, 1e-3),
}


def export(module: torch.nn.Module, inputs: torch.Tensor, exporter: str, path: Path) -> None:
    names = {"input_names": ["input"], "output_names": ["logits"]}
    if exporter == "dynamo":
        shapes = ({0: "batch"},)
        torch.onnx.export(module, (inputs,), path, dynamic_shapes=shapes, verbose=False, **names)
    else:
        axes = {"input": {0: "batch"}, "logits": {0: "batch"}}
        torch.onnx.export(module, (inputs,), path, dynamic_axes=axes, dynamo=False, **names)


def record(module: torch.nn.Module, examples: Examples, name: str) -> dict[str, object]:
    module = copy.deepcopy(module)
    kind, rate = OPTIMIZERS[name]
    optimizer = kind(module.parameters(), lr=rate)
    batches = itertools.cycle(zip(*(part.split(BATCH) for part in examples), strict=True))
    losses = []
    for inputs, labels in itertools.islice(batches, STEPS):
        optimizer.zero_grad()
        loss = cross_entropy(module(inputs), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    flags = ["--optimizer", name, "--lr", rate, "--batch", BATCH, "--steps", STEPS]
    return {"optimizer": name, "flags": flags, "losses": losses}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("exporter", choices=EXPORTERS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    network = NETWORKS[arguments.network]
    module = network.build().eval()
    inputs, labels = network.make_examples(EXAMPLES)
    export(module, inputs[:BATCH], arguments.exporter, arguments.folder / "model.onnx")
    np.savez(arguments.folder / "data.npz", input=inputs.numpy(), labels=labels.numpy())
    runs = [record(module, (inputs, labels), name) for name in OPTIMIZERS]
    (arguments.folder / "runs.json").write_text(json.dumps(runs))


if __name__ == "__main__":
    main()
