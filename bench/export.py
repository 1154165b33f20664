"""Writes the benchmark's ONNX files to the cache. Needs PyTorch: `prepare.py` provides it."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import onnxscript.optimizer
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

from agreement import TOLERANCE, relative_error
from models import EXPORTERS, MODELS, Inputs, Model

# Exporters take an extent of 1 for a constant. No model is checked at this one.
TRACED_EXTENT = 4


class Logits(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Picks the one tensor of interest from a Transformers classifier's result."""

    def __init__(self, classifier: torch.nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.classifier(pixels).logits


def example(inputs: Inputs) -> dict[str, torch.Tensor]:
    feed = inputs.make(dict.fromkeys(inputs.dynamic_axes, TRACED_EXTENT))
    return {name: torch.from_numpy(array) for name, array in feed.items()}


def batch_norms(module: torch.nn.Module) -> list[torch.nn.BatchNorm2d]:
    return [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]


def randomize(module: torch.nn.Module, inputs: Inputs) -> None:
    """Gives an untrained network weights under which a wrong kernel shows in the logits.

    With the default statistics the signal dies out within a few layers and the logits are the
    last bias. So each batch norm gets the statistics of real activations, perturbed.
    """
    module.requires_grad_(False)
    norms = batch_norms(module)
    for norm in norms:
        norm.weight.uniform_(0.5, 1.5)
        norm.bias.uniform_(0.0, 1.0)
        norm.momentum = 1.0
    module.train()(*example(inputs).values())
    for norm in norms:
        norm.running_mean.add_(0.1 * torch.randn_like(norm.running_mean) * norm.running_var.sqrt())
        norm.running_var.mul_(torch.empty_like(norm.running_var).uniform_(0.8, 1.25))
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()


def build(model: Model) -> torch.nn.Module:
    torch.manual_seed(0)
    if model.source == "timm":
        module = timm.create_model(model.identifier, pretrained=True)
    elif model.source == "transformers":
        classifiers = transformers.AutoModelForImageClassification
        module = Logits(classifiers.from_pretrained(model.identifier))
    else:
        module = torchvision.models.get_model(model.identifier, weights=None)
        randomize(module, model.inputs)
    return module.eval()


def export_torchscript(module: torch.nn.Module, inputs: Inputs, path: Path) -> None:
    feed = example(inputs)
    torch.onnx.export(
        module,
        tuple(feed.values()),
        path,
        input_names=list(feed),
        output_names=["logits"],
        dynamic_axes={name: dict(enumerate(inputs.dynamic_axes)) for name in [*feed, "logits"]},
        dynamo=False,
    )


def export_dynamo(module: torch.nn.Module, inputs: Inputs, path: Path) -> None:
    feed = example(inputs)
    program = torch.onnx.export(
        module,
        tuple(feed.values()),
        input_names=list(feed),
        output_names=["logits"],
        dynamic_shapes=(dict(enumerate(inputs.dynamic_axes)),) * len(feed),
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    # ONNX Script 0.5.6 folds a batch norm into a convolution under a bias named after the
    # convolution's input. Where two share an input, as in ResNet's downsampling blocks, one bias
    # replaces the other. So batch norms stay in the file, and each runtime folds them itself.
    if batch_norms(module):
        onnxscript.optimizer.fold_constants(program.model, onnx_shape_inference=True)
        onnxscript.optimizer.remove_unused_nodes(program.model)
    else:
        program.optimize()
    program.save(path, external_data=True)


def error_against_pytorch(module: torch.nn.Module, inputs: Inputs, path: Path) -> float:
    # Imported before conda-forge's PyTorch, it would load a libstdc++ that is too old for that.
    import onnxruntime

    feed = inputs.make(inputs.checked_sizes[1])
    with torch.no_grad():
        expected = module(*map(torch.from_numpy, feed.values())).numpy()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return relative_error(session.run(None, feed), [expected])


def write(model: Model, exporter: str, path: Path) -> None:
    if model.source == "published":
        shutil.copyfile(hf_hub_download(model.identifier, "onnx/model.onnx"), path)
        return
    module = build(model)
    export = {"torchscript": export_torchscript, "dynamo": export_dynamo}[exporter]
    export(module, model.inputs, path)
    error = error_against_pytorch(module, model.inputs, path)
    print(f"{path.name} differs from PyTorch by {error:.1e} of the largest output", file=sys.stderr)
    if error > TOLERANCE:
        raise SystemExit(f"the {exporter} export of {model.name} is wrong, and was not kept")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("exporter", choices=EXPORTERS)
    arguments = parser.parse_args()

    model = MODELS[arguments.model]
    path = model.path(arguments.exporter)
    path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        write(model, arguments.exporter, Path(staging, path.name))
        # The model moves last, so that where it exists its external data does too.
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.with_name(file.name))


if __name__ == "__main__":
    main()
