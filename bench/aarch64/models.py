"""Real models through the emulated `plait` command, against ONNX Runtime on the host."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from aarch64.machines import Machine
from check_models import ALL_CORES, Finding, check_sizes, within
from check_training import PLAIT
from harness.agreement import (
    FAST_TOLERANCE,
    QUANTIZED_MARGIN,
    TOLERANCE,
    euclidean,
    relative_error,
)
from harness.runtimes import open_reference
from harness.workers import BENCH, Command
from inference.generation import int4_file
from inference.shared_cache import configuration
from models.catalog import EXPORTERS, MODELS, Model
from models.inputs import Feed, Runner, Size, noise, words
from models.int4_decoders import INT4_DECODERS
from prepare import prepare

CLASSIFIER = BENCH.parent / "examples" / "fashion_mnist" / "classifier.onnx"
PROMPT_TOKENS = 6
TRAINING_STEPS = 4


def open_emulated(machine: Machine, path: Path, *flags: str) -> Runner:
    def run(feed: Feed) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            given, results = Path(folder, "given.npz"), Path(folder, "results.npz")
            np.savez(given, allow_pickle=False, **feed)
            command: Command = [*machine.command("plait"), "run", path, *flags]
            subprocess.run([*command, "-i", given, "-o", results], check=True)
            return list(np.load(results).values())

    return run


def at_size(name: str, size: Size) -> Model:
    model = MODELS[name]
    prepare([model], EXPORTERS[:1])
    return replace(model, inputs=replace(model.inputs, checked_sizes=(size,)))


def check_model(machine: Machine, name: str, size: Size) -> Iterator[Finding]:
    model = at_size(name, size)
    path = model.path()
    yield from check_sizes(model, open_emulated(machine, path), open_reference(path, ALL_CORES))


def check_fast(machine: Machine, name: str, size: Size) -> Iterator[Finding]:
    model = at_size(name, size)
    path, feed = model.path(), model.inputs.make(size)
    found = open_emulated(machine, path, "--fast")(feed)
    error = relative_error(found, open_reference(path, ALL_CORES)(feed), euclidean)
    yield within(FAST_TOLERANCE, error, "fast")


def check_int4(machine: Machine, name: str) -> Iterator[Finding]:
    model = INT4_DECODERS[name]
    path = int4_file(model)
    layers = configuration(path)["decoder"]
    no_past = np.zeros((1, layers["num_key_value_heads"], 0, layers["head_size"]), np.float32)
    tokens = words(1, PROMPT_TOKENS)
    feed: Feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    for layer in range(layers["num_hidden_layers"]):
        feed |= {f"past_key_values.{layer}.{kind}": no_past for kind in ("key", "value")}
    exact = open_reference(model.exact_path, ALL_CORES)(feed)[:1]
    runners = open_emulated(machine, path), open_reference(path, ALL_CORES)
    ours, theirs = (relative_error(run(feed)[:1], exact) for run in runners)
    source_of_limit = f" ({QUANTIZED_MARGIN} times ONNX Runtime's, against f32 activations)"
    yield within(QUANTIZED_MARGIN * theirs, ours, "a prompt", source_of_limit)


def check_training(machine: Machine) -> Iterator[Finding]:
    """ONNX Runtime does not train, so this is against Plait on the host."""
    images = noise(8, 1, 28, 28)

    def train(command: Command) -> tuple[list[np.ndarray], list[np.ndarray]]:
        with tempfile.TemporaryDirectory() as folder:
            data, log, trained = (Path(folder, name) for name in ("data.npz", "log", "out.onnx"))
            np.savez(data, image=images, label=np.arange(len(images)))
            files: Command = ["--data", data, "--label", "label", "--log", log, "-o", trained]
            steps = ["--optimizer", "sgd", "--batch", "4", "--steps", str(TRAINING_STEPS)]
            arguments = [*command, "train", CLASSIFIER, *files, *steps]
            result = subprocess.run(arguments, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                raise SystemExit(f"training ended with {result.returncode}: {result.stderr}")
            losses = [json.loads(line)["loss"] for line in log.read_text().splitlines()]
            return [np.array(losses)], list(open_reference(trained, ALL_CORES)({"image": images}))

    subjects = f"the losses of {TRAINING_STEPS} steps", "the trained model, in ONNX Runtime"
    emulated, native = train(machine.command("plait")), train([PLAIT])
    for subject, ours, theirs in zip(subjects, emulated, native, strict=True):
        yield within(TOLERANCE, relative_error(ours, theirs), subject)
