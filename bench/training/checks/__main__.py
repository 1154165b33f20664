"""Checks `plait train` against PyTorch, and its output against ONNX Runtime. Nothing is timed.

Small networks must follow PyTorch's loss step by step from the same weights and batches, and the
loss of pretrained ones must fall. Exits with status 1 if any check fails.
"""

import argparse
import copy
import logging
import math
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from export import export_dynamo, export_torchscript
from harness.agreement import TOLERANCE
from harness.runtimes import open_reference
from models.catalog import EXPORTERS, MODELS
from models.inputs import Feed, padding_mask
from models.networks import Network
from prepare import prepare
from training.checks import command, reference
from training.checks.cases import CASES, Case
from training.checks.subjects import SUBJECTS, copy_new_head, quantize

LOSS_TOLERANCE = 1e-3
PRETRAINED = ("resnet18", "minilm")
# In each archive: two full batches and a short one.
EXAMPLES = 20

Verdict = tuple[bool, str]


def make_archives(case: Case) -> tuple[list[Feed], Feed]:
    """For training, and for validation."""
    random = np.random.default_rng(0)

    def archive(count: int, length: int) -> Feed:
        feed = SUBJECTS[case.subject].inputs.make({"batch": count, "sequence": length, "past": 0})
        if case.labels:
            return feed | {"labels": case.labels(feed, random)}
        return feed | {"attention_mask": padding_mask(count, length)}

    return [archive(EXAMPLES, length) for length in case.lengths], archive(11, 9)


def describe(log: reference.Log, error: float) -> str:
    losses = [value for (_, name), value in log.items() if name == "loss"]
    return f"loss {losses[0]:.4f} to {losses[-1]:.4f}; the file is {error:.1e} from ONNX Runtime"


def follow_pytorch(case: Case, exported: Network, model: Path) -> Verdict:
    """Also compares the trained models' last loss: in PyTorch, the tuned file's in ONNX Runtime,
    and that of the file of adapters in PEFT."""
    subject, recipe, network = SUBJECTS[case.subject], case.recipe, copy.deepcopy(exported)
    file = model.with_name
    tuned, adapters = file("tuned.onnx"), file("adapters.safetensors")
    if case.bits:
        quantize(network, model, model := file("narrow.onnx"), case.bits)

    archives, validation = make_archives(case)
    save = partial(command.save, without=subject.inputs.past_names)
    flags = [
        *recipe.flags(),
        f"--batch={reference.BATCH}",
        *("--data", *(save(file(f"{n}.npz"), archive) for n, archive in enumerate(archives))),
        *(["--label=labels"] if case.labels else []),
        *(["--validation", save(file("validation.npz"), validation)] if case.validates else []),
        *(["--adapters", adapters] if recipe.lora else []),
    ]
    if recipe.classes or recipe.lora:
        # A run of no steps writes the fresh weights, from which PyTorch starts too.
        command.train(model, tuned, *flags, "--steps=0")
    if recipe.classes:
        copy_new_head(network, subject.head, model, tuned)
    if recipe.lora:
        reference.load_adapters(adapted := reference.add_adapters(case, network), adapters)

    ours = command.train(model, tuned, *flags, f"--steps={reference.STEPS}")
    theirs = reference.train(case, network, archives, validation)
    gaps = [abs(ours.get(key, math.inf) - theirs.get(key, math.inf)) for key in ours | theirs]

    def last_loss() -> float:
        return float(reference.evaluate(case, network, [validation])[0].detach())

    logits, error = command.run_tuned(tuned, validation)
    expected = last_loss()
    gaps.append(abs(reference.judge(case, torch.tensor(logits), validation)[0].mean() - expected))
    if recipe.lora:
        reference.load_adapters(adapted, adapters)
        gaps.append(abs(last_loss() - expected))
    gap = float(np.max(gaps))
    passed = gap <= LOSS_TOLERANCE and error <= TOLERANCE
    return passed, f"within {gap:.1e} of PyTorch; {describe(ours, error)}"


def fine_tune(name: str, folder: Path) -> Verdict:
    """Repeats one batch with made-up labels: a class for each image, a vector for each token."""
    model, tuned = MODELS[name], folder / "tuned.onnx"
    prepare([model], EXPORTERS[:1])
    feed = model.inputs.make({"batch": 4, "sequence": 16})
    output = open_reference(model.path(), 1)(feed)[0]
    is_text = "input_ids" in feed
    labels = np.roll(output, 1, axis=0) if is_text else np.arange(len(output))
    data = command.save(folder / "data.npz", feed | {"labels": labels})
    loss = "mse" if is_text else "cross-entropy"
    flags = ("--label=labels", f"--loss={loss}", "--optimizer=adamw", "--lr=1e-5", "--steps=10")
    log = command.train(model.path(), tuned, "--data", data, *flags)
    _, error = command.run_tuned(tuned, feed)
    return log[10, "loss"] < log[1, "loss"] and error <= TOLERANCE, describe(log, error)


def checks_of(
    name: str, exporter: str, folder: Path
) -> Iterator[tuple[str, Callable[[], Verdict]]]:
    torch.manual_seed(0)
    subject, model = SUBJECTS[name], folder / f"{name}-{exporter}.onnx"
    network = subject.build()
    export = {"torchscript": export_torchscript, "dynamo": export_dynamo}[exporter]
    export(network, subject.inputs, model)
    for case in CASES:
        # `quantize` finds each layer by its node's name, which only TorchScript's exporter gives.
        if case.subject == name and (exporter == "torchscript" or not case.bits):
            yield f"{name} ({exporter}) {case.title}", partial(follow_pytorch, case, network, model)


def report(title: str, check: Callable[[], Verdict]) -> bool:
    try:
        passed, finding = check()
    except ValueError as error:
        passed, finding = False, str(error)
    print(f"{'ok' if passed else 'WRONG':5} {title}: {finding}", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(prog="check_training.py", description=__doc__)
    names = [*SUBJECTS, *PRETRAINED]
    parser.add_argument("--models", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    arguments = parser.parse_args()
    # The exporters and the quantizer say so much that it would bury the results.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)

    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            if name in PRETRAINED:
                passed &= report(f"{name} (pretrained)", partial(fine_tune, name, Path(folder)))
                continue
            for exporter in arguments.exporters:
                for title, check in checks_of(name, exporter, Path(folder)):
                    passed &= report(title, check)
    if not passed:
        raise SystemExit("some checks failed")


if __name__ == "__main__":
    main()
