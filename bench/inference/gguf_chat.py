"""The model of examples/chat.py under `fast`, beside llama.cpp on the same GGUF file.

Both round the activations to 8 bits, so each is held against Plait with f32 activations.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from harness.agreement import QUANTIZED_MARGIN, euclidean, relative_error
from harness.outcome import Outcome, Outputs
from harness.results import Row
from harness.runtimes import FAST, LLAMA, LLAMAS
from harness.settings import Settings
from harness.workers import Worker, race, script, start_worker
from inference.decoder import PAST_TOKENS
from inference.generation import with_faster_llama
from models.gguf import gguf_file, llama_python
from models.int4_decoders import INT4_DECODERS

MODEL = INT4_DECODERS["smollm2-360m-int4"]
MIXES = ("Q4_0", "Q4_K_M", "Q8_0")


def open_file(
    stack: ExitStack, settings: Settings, runtime: str, path: Path, threads: int
) -> tuple[Worker, Outputs]:
    """The worker lasts as long as `stack`."""
    name = "run_generation.py"
    program = script(name, llama_python()) if runtime in LLAMAS else script(name)
    file = Path(stack.enter_context(settings.folder()), "logits.npz")
    command = [*program, runtime, path, str(threads), "--example", "--outputs", file]
    environment = settings.plait_environment(settings.scratch / "cache")
    worker = stack.enter_context(
        start_worker(command, threads, environment | {"OPENBLAS_NUM_THREADS": "1"})
    )
    with np.load(file) as archive:
        return worker, list(archive.values())


def measure_mix(settings: Settings, mix: str) -> Iterator[Row]:
    path = gguf_file(MODEL, mix)
    with ExitStack() as stack:
        _, exact = open_file(stack, settings, "plait", path, max(settings.threads))
    for threads in settings.threads:
        with ExitStack() as stack:
            workers, outputs = {}, {}
            for runtime in (FAST, *LLAMAS):
                workers[runtime], outputs[runtime] = open_file(
                    stack, settings, runtime, path, threads
                )
            limit = QUANTIZED_MARGIN * relative_error(outputs[LLAMA], exact, euclidean)
            for past in (0, PAST_TOKENS[0]):
                turns = with_faster_llama(race(workers, settings.seconds, request=str(past)))
                part, title = (
                    ("gguf decoding", f"{mix}, after {past:,}") if past else ("gguf prompt", mix)
                )
                outcome = Outcome(threads, turns, outputs | {"f32": exact})
                yield outcome.row(
                    part, title, judge="f32", limit=limit, norm=euclidean, exempt=LLAMAS
                )
