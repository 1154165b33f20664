"""Checks `plait train` against PyTorch, and its output against ONNX Runtime. Nothing is timed.

Small networks must follow PyTorch's loss step by step from the same weights and batches, and the
loss of pretrained ones must fall. Exits with status 1 if any check fails.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from harness.agreement import TOLERANCE, relative_error
from models.catalog import EXPORTERS, MODELS
from models.inputs import Feed
from prepare import prepare, run, torch_python

BENCH = Path(__file__).resolve().parent
PLAIT = BENCH.parent / "build" / "bin" / "plait"
LOSS_TOLERANCE = 1e-3
FOLLOWED = ("mlp", "cnn", "gpt")
PRETRAINED = ("resnet18", "minilm")


def plait(*arguments: object) -> None:
    command = [str(PLAIT), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"failed: {' '.join(command)}\n{result.stderr}")


def train(model: Path, folder: Path, flags: Sequence[object]) -> list[float]:
    """The loss at each step on the folder's `data.npz`. Leaves `tuned.onnx` there."""
    files = ("--data", folder / "data.npz", "--log", folder / "log", "-o", folder / "tuned.onnx")
    plait("train", model, "--label", "labels", "--no-shuffle", *files, *flags)
    return [json.loads(line)["loss"] for line in (folder / "log").read_text().splitlines()]


def error_of_tuned(folder: Path) -> float:
    """Between Plait and ONNX Runtime, on a few of the training inputs."""
    with np.load(folder / "data.npz") as data:
        feed: Feed = {name: data[name][:3] for name in data.files if name != "labels"}
    np.savez(folder / "feed.npz", allow_pickle=False, **feed)
    plait("run", folder / "tuned.onnx", "-i", folder / "feed.npz", "-o", folder / "outputs.npz")
    expected = onnxruntime.InferenceSession(folder / "tuned.onnx").run(None, feed)
    with np.load(folder / "outputs.npz") as outputs:
        return relative_error(list(outputs.values()), expected)


def report(title: str, losses: Sequence[float], folder: Path, finding: str, holds: bool) -> bool:
    error = error_of_tuned(folder)
    passed = holds and error <= TOLERANCE
    print(
        f"{'ok' if passed else 'WRONG':5} {title}: loss {losses[0]:.4f} to {losses[-1]:.4f} in "
        f"{len(losses)} steps, {finding}; the tuned file is {error:.1e} from ONNX Runtime",
        flush=True,
    )
    return passed


def follow_pytorch(network: str, exporter: str, folder: Path) -> bool:
    run(torch_python(), BENCH / "record_training.py", network, exporter, folder)
    passed = True
    for record in json.loads((folder / "runs.json").read_text()):
        losses = train(folder / "model.onnx", folder, record["flags"])
        gap = float(np.abs(np.subtract(losses, record["losses"])).max())
        title = f"{network} ({exporter}, {record['optimizer']})"
        finding = f"within {gap:.1e} of PyTorch's"
        passed &= report(title, losses, folder, finding, gap <= LOSS_TOLERANCE)
    return passed


def fine_tune(name: str, folder: Path) -> bool:
    """Repeats one batch with made-up labels: a class for each image, a vector for each token."""
    model = MODELS[name]
    prepare([model], EXPORTERS[:1])
    path = model.path()
    feed = model.inputs.make({"batch": 4, "sequence": 16})
    output = onnxruntime.InferenceSession(path).run(None, feed)[0]
    is_text = "input_ids" in feed
    labels = np.roll(output, 1, axis=0) if is_text else np.arange(len(output))
    np.savez(folder / "data.npz", allow_pickle=False, labels=labels, **feed)
    loss = "mse" if is_text else "cross-entropy"
    flags = ("--loss", loss, "--optimizer", "adamw", "--lr", 1e-5, "--steps", 10)
    losses = train(path, folder, flags)
    falls = losses[-1] < losses[0]
    return report(f"{name} (pretrained)", losses, folder, "falling" if falls else "rising", falls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*FOLLOWED, *PRETRAINED]
    parser.add_argument("--models", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    arguments = parser.parse_args()

    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            if name in PRETRAINED:
                passed &= fine_tune(name, Path(folder))
                continue
            for exporter in arguments.exporters:
                passed &= follow_pytorch(name, exporter, Path(folder))
    if not passed:
        raise SystemExit("some checks failed")


if __name__ == "__main__":
    main()
