"""The parts of the benchmark that run the models again and again, and check what they give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from harness.agreement import FAST_TOLERANCE, QUANTIZED_MARGIN, euclidean, relative_error, same_bits
from harness.contestants import Contestant, contest, converted, enter, outputs_of
from harness.results import Row
from harness.runtimes import FAST, OPENVINO_DEFAULT, PEERS, REFERENCE, openvino_precision
from harness.settings import Settings
from inference.exported import export, symbols
from models.cases import CORE, Case
from models.catalog import MODELS, Converted

LARGE_BATCH = 8
COMPARED_THREADS = (1, 2, 3)
# Rounding the weights to 8 bits moves the logits by a few hundredths of the largest.
NARROW_WEIGHTS_TOLERANCE = 0.1


def plait_and(peers: Sequence[str], settings: Settings, case: Case) -> dict[str, Contestant]:
    return {runtime: enter(settings, runtime, case) for runtime in ("plait", *peers)}


def measure_suite(settings: Settings, case: Case) -> Iterator[Row]:
    """One contest gives a row for f32 and, for a model of the core, a row for `fast`."""
    contestants = plait_and(PEERS, settings, case)
    default = "openvino" if openvino_precision() == "f32" else f"openvino-{openvino_precision()}"
    if case in CORE:
        contestants[FAST] = enter(settings, FAST, case)
        contestants.setdefault(default, enter(settings, OPENVINO_DEFAULT, case))
    for threads in settings.threads:
        outcome = contest(settings, contestants, threads)
        yield outcome.among("plait", *PEERS).row("suite", case.title)
        if case in CORE:
            yield outcome.among(FAST, "plait", REFERENCE, default).row(
                "fast", case.title, limit=FAST_TOLERANCE, norm=euclidean, exempt=[default]
            )


def measure_quantized(settings: Settings, case: Case) -> Iterator[Row]:
    """Errors are against the model in f32."""
    assert isinstance(case.model.source, Converted)
    original = replace(case, model=MODELS[case.model.source.original])
    exact = outputs_of(settings, enter(settings, REFERENCE, original), 1)
    for threads in settings.threads:
        outcome = contest(settings, plait_and([REFERENCE], settings, case), threads)
        limit = QUANTIZED_MARGIN * relative_error(outcome.outputs[REFERENCE], exact)
        outcome.outputs["f32"] = exact
        yield outcome.row("int8", case.title, judge="f32", limit=limit)


def measure_narrow_weights(settings: Settings, case: Case) -> Iterator[Row]:
    contestants = plait_and([REFERENCE], settings, case)
    with converted(settings, case, "--weights", "int8") as narrow:
        contestants["plait"] = replace(contestants["plait"], model=narrow)
        for threads in settings.threads:
            outcome = contest(settings, contestants, threads)
            yield outcome.row("weights", case.title, limit=NARROW_WEIGHTS_TOLERANCE)


def measure_batch(settings: Settings, case: Case) -> Iterator[Row]:
    threads = max(settings.threads)
    contestants = plait_and([REFERENCE], settings, case.at_batch(LARGE_BATCH))
    outcome = contest(settings, contestants, threads)
    yield outcome.row("batch", case.title)


def measure_shapes(settings: Settings, case: Case) -> Iterator[Row]:
    """A fixed past cannot grow, so here decoding repeats its first call."""
    threads = min(settings.threads)
    dynamic = replace(enter(settings, "plait", case), decodes=False)
    with np.load(dynamic.feed) as feed:
        extents = symbols(onnx.load(dynamic.model).graph, feed)
    flags = [f"--dim={name}={extent}" for name, extent in extents.items()]
    with converted(settings, case, *flags) as fixed:
        contestants = {"dynamic": dynamic, "fixed": replace(dynamic, model=fixed)}
        yield contest(settings, contestants, threads).row("shapes", case.title, judge="fixed")


def measure_standalone(settings: Settings, case: Case) -> Iterator[Row]:
    """The library must give the bits of the code in process, in f32 and with `fast`."""
    plait = settings.build / "bin" / "plait"
    variants = (("plait", case.title, ()), (FAST, f"{case.title}, fast", ("--fast",)))
    for runtime, title, flags in variants:
        in_process = enter(settings, runtime, case)
        with settings.folder() as folder:
            model = export(plait, in_process.model, Path(folder), *flags)
            exported = replace(in_process, runtime="exported", model=model)
            for threads in settings.threads:
                outcome = contest(settings, {"exported": exported, "plait": in_process}, threads)
                yield outcome.row("standalone", title, judge="plait", limit=0)


def measure_bits(settings: Settings, case: Case) -> Iterator[Row]:
    plait = enter(settings, "plait", case)
    first, *others = (outputs_of(settings, plait, threads) for threads in COMPARED_THREADS)
    agrees = all(same_bits(outputs, first) for outputs in others)
    yield Row("bits", case.title, max(COMPARED_THREADS), agrees=agrees)
