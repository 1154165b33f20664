"""Checks Plait's outputs against ONNX Runtime's on real models, at several sizes. Nothing is timed.
Each is also converted to a .plait file, which must give the same bits. That is written as ONNX,
for ONNX Runtime to give Plait's outputs. None may have a remark.

An error is the worst difference in any output, as a share of that output's largest value; under
`fast`, it is measured by the Euclidean norm, and a detector's boxes are compared as sets. Exits
with status 1 if any check fails.
"""

import argparse
import filecmp
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import plait

from check_training import PLAIT
from harness.agreement import (
    FAST_TOLERANCE,
    QUANTIZED_MARGIN,
    TOLERANCE,
    euclidean,
    relative_error,
    same_bits,
)
from harness.cache import cache_folder
from harness.detections import Selection, detection_error
from harness.runtimes import FAST, REFERENCE, open_plait, open_reference, open_session
from inference.generation import exact_logits, int4_file
from inference.shared_cache import CopiedCacheDecoder, SharedCacheDecoder
from models import large_model
from models.catalog import EXPORTERS, MODELS, Converted, Model
from models.inputs import Inputs, Runner
from models.int4_decoders import INT4_DECODERS, Int4Decoder
from prepare import prepare

F16_TOLERANCE = 1e-2
GREEDY_TOKENS = 32
ALL_CORES = 0
# As models/untrained.py and torchvision's defaults have them.
DETECTORS = {"ssdlite": Selection(0.05, 0.55, 100), "faster-rcnn": Selection(0.05, 0.5, 100)}


@dataclass(frozen=True)
class Finding:
    holds: bool
    text: str


def within(limit: float, error: float, subject: str, source_of_limit: str = "") -> Finding:
    return Finding(error <= limit, f"{subject}: error {error:.1e} of {limit:.1e}{source_of_limit}")


def check_sizes(
    model: Model, runner: Runner, reference: Runner, reference_name: str = REFERENCE
) -> Iterator[Finding]:
    source, original, limit = model.source, None, TOLERANCE
    if isinstance(source, Converted) and source.form == "f16":
        limit = F16_TOLERANCE
    elif isinstance(source, Converted):
        original = open_reference(MODELS[source.original].path(), ALL_CORES)

    for size in model.inputs.checked_sizes:
        feed = model.inputs.make_plausible(size, reference)
        subject = " ".join(f"{axis}={extent}" for axis, extent in size.items())
        if original is None:
            yield within(limit, relative_error(runner(feed), reference(feed)), subject)
            continue
        exact = original(feed)
        ours, theirs = (relative_error(run(feed), exact) for run in (runner, reference))
        source_of_limit = f" ({QUANTIZED_MARGIN} times {reference_name}'s, against f32)"
        yield within(QUANTIZED_MARGIN * theirs, ours, subject, source_of_limit)


def check_fast(model: Model, path: Path, runner: Runner) -> Iterator[Finding]:
    """Against Plait's own default."""
    fast = open_session(FAST, path, ALL_CORES)
    errors = []
    for size in model.inputs.checked_sizes:
        feed = model.inputs.make_plausible(size, runner)
        found, expected = fast(feed), runner(feed)
        if model.name in DETECTORS:
            errors.append(detection_error(found, expected, DETECTORS[model.name], euclidean))
        else:
            errors.append(relative_error(found, expected, euclidean))
    yield within(FAST_TOLERANCE, max(errors), "fast, at each of those sizes")


def greedy_tokens(runner: Runner, inputs: Inputs) -> list[int]:
    """Starts from an empty past, and hands each call's keys and values to the next."""
    feed = inputs.make({"batch": 1, "sequence": 1, "past": 0})
    tokens, seen = list(inputs.prompt), 0
    for _ in range(GREEDY_TOKENS):
        feed["input_ids"] = np.array([tokens[seen:]], np.int64)
        feed["position_ids"] = np.arange(seen, len(tokens), dtype=np.int64)[None]
        feed["attention_mask"] = np.ones((1, len(tokens)), np.int64)
        logits, *present = runner(feed)
        feed.update(zip(inputs.past_names, present, strict=True))
        seen = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[-GREEDY_TOKENS:]


def check_remarks(path: Path) -> Finding:
    command: list[str | Path] = [PLAIT, "show", path, "--stage", "remarks"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return Finding(not lines, lines[0] if lines else "it takes no slow path")


@contextmanager
def written_as_onnx(path: Path) -> Iterator[Path]:
    """By way of a .plait file, so that it comes from Plait's graph and is no copy of `path`."""
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        saved, written = Path(folder, "saved.plait"), Path(folder, "written.onnx")
        for source, target in ((path, saved), (saved, written)):
            subprocess.run([PLAIT, "convert", source, "-o", target], check=True)
        saved.unlink()
        onnx.checker.check_model(written, full_check=True)
        yield written


def check_written(model: Model, path: Path, runner: Runner) -> Iterator[Finding]:
    """ONNX Runtime on the file that Plait writes, against Plait. A quantized model is held against
    its f32 original, with Plait's distance from that as the measure."""
    with written_as_onnx(path) as written:
        theirs = open_reference(written, ALL_CORES)
        for finding in check_sizes(model, theirs, runner, "Plait"):
            yield Finding(finding.holds, f"written as ONNX, {finding.text}")


def check_saved(model: Model, path: Path, runner: Runner, reference: Runner) -> Iterator[Finding]:
    feed = model.inputs.make_plausible(model.inputs.checked_sizes[0], reference)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        first, second = Path(folder, "first.plait"), Path(folder, "second.plait")
        for source, target in ((path, first), (first, second)):
            subprocess.run([PLAIT, "convert", source, "-o", target], check=True)
        before, after = runner(feed), open_plait(first, ALL_CORES)(feed)
        yield Finding(same_bits(before, after), "its .plait file gives the same bits")
        yield Finding(filecmp.cmp(first, second, shallow=False), "that saves to the same bytes")


def check_file(model: Model, path: Path) -> Iterator[Finding]:
    runner, reference = open_plait(path, ALL_CORES), open_reference(path, ALL_CORES)
    yield from check_sizes(model, runner, reference)
    if not isinstance(model.source, Converted):
        yield from check_fast(model, path, runner)
    yield check_remarks(path)
    yield from check_saved(model, path, runner, reference)
    yield from check_written(model, path, runner)
    if model.inputs.prompt:
        ours, theirs = (greedy_tokens(run, model.inputs) for run in (runner, reference))
        same = int(np.equal(ours, theirs).sum())
        yield Finding(ours == theirs, f"{same} of {GREEDY_TOKENS} greedy tokens are the same")


def check_int4_decoder(model: Int4Decoder) -> Iterator[Finding]:
    path, exact = int4_file(model), exact_logits(model)
    ours, theirs = (
        relative_error(SharedCacheDecoder(runtime, path, ALL_CORES).checked_logits(), exact)
        for runtime in ("plait", REFERENCE)
    )
    source_of_limit = f" ({QUANTIZED_MARGIN} times {REFERENCE}'s, against f32 activations)"
    yield within(QUANTIZED_MARGIN * theirs, ours, "a prompt and its next tokens", source_of_limit)
    yield check_remarks(path)
    with written_as_onnx(path) as written:
        shutil.copy(path.with_name("genai_config.json"), written.parent)
        logits = CopiedCacheDecoder(REFERENCE, written, ALL_CORES).checked_logits()
    yield within(TOLERANCE, relative_error(logits, exact), "written as ONNX, with f32 activations")


def check_device(model: Model, path: Path, provider: str) -> Iterator[Finding]:
    """Against Plait on the CPU."""
    session, cpu = plait.InferenceSession(path, providers=[provider]), open_plait(path, ALL_CORES)
    yield from check_sizes(model, lambda feed: session.run(None, feed), cpu)


def check_large_model() -> Iterator[Finding]:
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        path = Path(folder, "model.onnx")
        weights = large_model.write(path)
        gigabytes = sum(weight.nbytes for weight in weights.values()) / 1e9
        runner = open_plait(path, ALL_CORES)
        for count in (1, 7):
            tokens = large_model.spread_tokens(count)
            error = relative_error(runner({"tokens": tokens}), [large_model.run(weights, tokens)])
            yield within(TOLERANCE, error, f"{gigabytes:.1f} GB, tokens={count}, against NumPy")
        ours = runner({"tokens": tokens})
        with written_as_onnx(path) as written:
            theirs = open_reference(written, ALL_CORES)({"tokens": tokens})
        yield within(TOLERANCE, relative_error(theirs, ours), "written as ONNX")


def report(title: str, findings: Iterable[Finding]) -> bool:
    """Prints each finding as it comes. A refusal is a failure of this file alone."""
    passed = True
    try:
        for finding in findings:
            print(f"{'ok' if finding.holds else 'WRONG':6} {title}: {finding.text}", flush=True)
            passed &= finding.holds
    except plait.Error as error:
        print(f"FAILED {title}: {error}", flush=True)
        return False
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*MODELS, *INT4_DECODERS, large_model.NAME]
    parser.add_argument("--models", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument(
        "--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS, help="default: all"
    )
    parser.add_argument("--provider", help="check this one against the CPU instead")
    arguments = parser.parse_args()
    models = [MODELS[name] for name in arguments.models if name in MODELS]
    prepare(models, arguments.exporters)

    failed = []
    for model in models:
        for path in dict.fromkeys(map(model.path, arguments.exporters)):
            title = f"{path.stem} (random weights)" if model.has_random_weights else path.stem
            provider = arguments.provider
            findings = check_device(model, path, provider) if provider else check_file(model, path)
            if not report(title, findings):
                failed.append(path.stem)
    for name, decoder in INT4_DECODERS.items():
        if name in arguments.models and not report(name, check_int4_decoder(decoder)):
            failed.append(name)
    if large_model.NAME in arguments.models and not report(large_model.NAME, check_large_model()):
        failed.append(large_model.NAME)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    # The compiler is what is checked, and these models would crowd out the user's own cache.
    with tempfile.TemporaryDirectory(dir=cache_folder()) as own_cache:
        os.environ["PLAIT_CACHE_DIR"] = own_cache
        main()
