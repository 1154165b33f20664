"""Writes one model's ONNX file to the cache. Needs PyTorch: `prepare.py` provides it."""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnxscript.optimizer
import torch
from huggingface_hub import hf_hub_download

from harness.agreement import TOLERANCE, relative_error
from models.catalog import EXPORTERS, MODELS, Converted, Exported, Model, Published
from models.inputs import Inputs
from models.networks import Network, batch_norms, build, example

# ONNX Runtime is imported where it is used. Before conda-forge's PyTorch, it would load a
# libstdc++ that is too old for that.


def export_torchscript(network: Network, inputs: Inputs, path: Path) -> None:
    output_axes = dict.fromkeys(network.output_names, network.output_axes)
    torch.onnx.export(
        network,
        example(inputs),
        path,
        input_names=list(inputs.dynamic_axes),
        output_names=list(network.output_names),
        dynamic_axes={**inputs.dynamic_axes, **output_axes},
        dynamo=False,
    )


def export_dynamo(network: Network, inputs: Inputs, path: Path) -> None:
    program = torch.onnx.export(
        network,
        example(inputs),
        input_names=list(inputs.dynamic_axes),
        output_names=list(network.output_names),
        dynamic_shapes=(tuple(inputs.dynamic_axes.values()),),
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    # ONNX Script 0.5.6 folds a batch norm into a convolution under a bias named after the
    # convolution's input. Where two share an input, as in ResNet's downsampling blocks, one bias
    # replaces the other. So batch norms stay in the file, and each runtime folds them itself.
    if batch_norms(network):
        onnxscript.optimizer.fold_constants(program.model, onnx_shape_inference=True)
        onnxscript.optimizer.remove_unused_nodes(program.model)
    else:
        program.optimize()
    program.save(path, external_data=True)


def error_against_pytorch(network: Network, inputs: Inputs, path: Path) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feed = inputs.make_plausible(inputs.checked_sizes[1], partial(session.run, None))
    with torch.no_grad():
        expected = [output.numpy() for output in network(*map(torch.from_numpy, feed.values()))]
    return relative_error(session.run(None, feed), expected)


def export(source: Exported, inputs: Inputs, exporter: str, path: Path) -> None:
    network = build(source, inputs)
    {"torchscript": export_torchscript, "dynamo": export_dynamo}[exporter](network, inputs, path)
    error = error_against_pytorch(network, inputs, path)
    print(f"{path.name} differs from PyTorch by {error:.1e} of the largest output", file=sys.stderr)
    if error > TOLERANCE:
        raise SystemExit(f"the export of {path.name} is wrong, and was not kept")


def convert(source: Converted, inputs: Inputs, path: Path) -> None:
    from onnxruntime.quantization import QuantFormat, quantize_dynamic, quantize_static
    from onnxruntime.transformers.float16 import convert_float_to_float16

    original = MODELS[source.original].path()
    match source.form:
        case "dynamic int8":
            quantize_dynamic(original, path)
        case "qdq int8":
            feeds = iter([inputs.make({"batch": 8})])
            calibration = SimpleNamespace(get_next=lambda: next(feeds, None))
            quantize_static(original, path, calibration, QuantFormat.QDQ, per_channel=True)
        case "f16":
            onnx.save(convert_float_to_float16(onnx.load(original)), path)


def write(model: Model, exporter: str, path: Path) -> None:
    match model.source:
        case Exported():
            export(model.source, model.inputs, exporter, path)
        case Published(repository, file):
            shutil.copyfile(hf_hub_download(repository, file), path)
        case Converted():
            convert(model.source, model.inputs, path)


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
