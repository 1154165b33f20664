"""The int4 files of ONNX Runtime's model builder: a prompt, decoding, and perplexity.

The files let activations be rounded to 8 bits, and two right runtimes round differently. So each is
held against ONNX Runtime on the same weights with f32 activations. llama.cpp has a file of its
own, so its errors and its perplexity are kept, and not judged.
"""

import statistics
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.agreement import QUANTIZED_MARGIN, relative_error
from harness.outcome import Outcome, Outputs
from harness.results import Row
from harness.runtimes import FAST, LLAMA, LLAMAS, REFERENCE
from harness.settings import Settings
from harness.workers import Turns, Worker, race, script, start_worker
from inference.decoder import PAST_TOKENS, PROMPT_TOKENS
from inference.shared_cache import SharedCacheDecoder
from inference.traffic import cache_bytes, weight_bytes
from models.gguf import gguf_file, llama_python
from models.int4_decoders import Int4Decoder
from models.prose import tokens_file
from prepare import run, torch_python

# Rounding to 8 bits is noise in each token's loss. Over this many windows of a prompt's length, it
# is a small part of the tolerance.
WINDOWS = 8
PERPLEXITY_TOLERANCE = 0.01


def int4_file(model: Int4Decoder) -> Path:
    if not model.path.exists():
        print(f"Making {model.path}", file=sys.stderr)
        run(*script("export_int4.py", torch_python()), model.name)
    return model.path


def exact_logits(model: Int4Decoder) -> Outputs:
    int4_file(model)
    return SharedCacheDecoder(REFERENCE, model.exact_path, 1).checked_logits()


def with_faster_llama(turns: Turns) -> Turns:
    """Of llama.cpp's two settings, only the faster one's turns are kept."""
    ours = {name: times for name, times in turns.items() if name not in LLAMAS}
    theirs = [turns[name] for name in LLAMAS if name in turns]
    return ours | {LLAMA: min(theirs, key=statistics.median)} if theirs else ours


def start(
    settings: Settings, model: Int4Decoder, runtime: str, threads: int, flag: str, file: Path
) -> AbstractContextManager[Worker]:
    """`file` is in a folder of the measurement's own, where Plait's cache goes too."""
    if runtime in LLAMAS:
        command = [*script("run_generation.py", llama_python()), runtime, gguf_file(model)]
    else:
        command = [*script("run_generation.py"), runtime, int4_file(model)]
    environment = settings.plait_environment(file.parent / "cache") | {"OPENBLAS_NUM_THREADS": "1"}
    return start_worker([*command, str(threads), flag, file], threads, environment)


def race_phases(
    settings: Settings, model: Int4Decoder, threads: int, exact: Outputs, weights: int
) -> Iterator[Row]:
    """Each runtime opens the model once, for the prompt and for decoding after each past."""
    workers, outputs = {}, {}
    with settings.folder() as folder, ExitStack() as stack:
        for runtime in ("plait", FAST, REFERENCE, *(LLAMAS if model.is_pretrained else ())):
            file = Path(folder, f"{runtime}.npz")
            worker = start(settings, model, runtime, threads, "--outputs", file)
            workers[runtime] = stack.enter_context(worker)
            with np.load(file) as archive:
                outputs[runtime] = list(archive.values())
        limit = QUANTIZED_MARGIN * relative_error(outputs[REFERENCE], exact)

        def row(part: str, title: str, past: int, **others: Worker) -> Row:
            turns = race(workers | others, settings.seconds, request=str(past))
            outcome = Outcome(threads, with_faster_llama(turns), outputs | {"f32": exact})
            return outcome.row(part, title, judge="f32", limit=limit, exempt=LLAMAS)

        yield row("prompt", model.title, past=0)
        for past in PAST_TOKENS:
            size = weights + cache_bytes(model.path, past + 1)
            reader = [*script("run_peak.py"), f"--bytes={size}", f"--threads={threads}"]
            with start_worker(reader, threads, {"OPENBLAS_NUM_THREADS": "1"}) as memory:
                timed = row("decoding", f"{model.title}, after {past:,}", past, memory=memory)
            yield replace(timed, megabytes={"weights": weights / 1e6, "all": size / 1e6})


def measure_generation(settings: Settings, model: Int4Decoder) -> Iterator[Row]:
    exact, weights = exact_logits(model), weight_bytes(settings, int4_file(model))
    for threads in settings.threads:
        yield from race_phases(settings, model, threads, exact, weights)


def measure_perplexity(settings: Settings, model: Int4Decoder) -> Iterator[Row]:
    int4_file(model)
    threads, found = max(settings.threads), {}
    with settings.folder() as folder:
        tokens = np.load(tokens_file(model))[: WINDOWS * PROMPT_TOKENS]
        np.save(file := Path(folder, "windows.npy"), tokens.reshape(WINDOWS, PROMPT_TOKENS))
        for runtime in ("plait", FAST, REFERENCE, LLAMA):
            with start(settings, model, runtime, threads, "--windows", file) as worker:
                found[runtime] = worker.findings["perplexity"]
    errors = {name: found[name] / found[REFERENCE] - 1 for name in ("plait", FAST)}
    agrees = all(abs(error) <= PERPLEXITY_TOLERANCE for error in errors.values())
    yield Row("perplexity", model.title, threads, perplexities=found, errors=errors, agrees=agrees)
