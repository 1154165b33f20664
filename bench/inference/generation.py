"""The int4 files of ONNX Runtime's model builder: a prompt, and decoding, with a shared cache.

The files let activations be rounded to 8 bits, and two right runtimes round differently. So each is
held against ONNX Runtime on the same weights with f32 activations.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from harness.agreement import QUANTIZED_MARGIN, relative_error
from harness.outcome import Outcome, Outputs
from harness.results import Row
from harness.runtimes import REFERENCE
from harness.settings import Settings
from harness.workers import race, script, start_worker
from inference.shared_cache import PAST_TOKENS, PROMPT_TOKENS, SharedCacheDecoder
from models.int4_decoders import Int4Decoder
from prepare import run, torch_python

PHASES = {
    "prompt": f"a prompt of {PROMPT_TOKENS} tokens",
    "decoding": f"a token after {PAST_TOKENS}",
}


def int4_file(model: Int4Decoder) -> Path:
    if not model.path.exists():
        print(f"Making {model.path}", file=sys.stderr)
        run(*script("export_int4.py", torch_python()), model.name)
    return model.path


def exact_logits(model: Int4Decoder) -> Outputs:
    int4_file(model)
    return SharedCacheDecoder(REFERENCE, model.exact_path, 1).checked_logits()


def race_phase(settings: Settings, path: Path, phase: str, threads: int) -> Outcome:
    workers, outputs = {}, {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(settings.folder()))
        environment = settings.plait_environment(folder / "cache") | {"OPENBLAS_NUM_THREADS": "1"}
        for runtime in ("plait", REFERENCE):
            file = folder / f"{runtime}.npz"
            command = [*script("run_generation.py"), runtime, path, str(threads), phase, file]
            workers[runtime] = stack.enter_context(start_worker(command, threads, environment))
            with np.load(file) as archive:
                outputs[runtime] = list(archive.values())
        return Outcome(threads, race(workers, settings.seconds), outputs)


def measure_generation(settings: Settings, model: Int4Decoder) -> Iterator[Row]:
    exact = exact_logits(model)
    for threads in settings.threads:
        for phase, words in PHASES.items():
            outcome = race_phase(settings, int4_file(model), phase, threads)
            limit = QUANTIZED_MARGIN * relative_error(outcome.outputs[REFERENCE], exact)
            outcome.outputs["f32"] = exact
            yield outcome.row("generation", f"{model.title}, {words}", judge="f32", limit=limit)
