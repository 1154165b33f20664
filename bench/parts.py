"""The parts of the benchmark, each of which can be run alone, and what each one measures."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import attention
import inference
import matmul
import ranks
import training
from cases import EXPORTED, NARROW_DECODING, ONE_FOR_EACH_FILE, QUANTIZED, SUITE, Case
from results import Row
from settings import Settings
from small_call import measure_call
from startup import measure_startup

Measurement = Callable[[Settings], Iterator[Row]]


def for_each(
    cases: Iterable[Case], measure: Callable[..., Iterator[Row]]
) -> dict[str, Measurement]:
    return {case.name: partial(measure, case=case) for case in cases}


# For each part, its measurements under their models' names.
PARTS: dict[str, dict[str, Measurement]] = {
    "suite": for_each(SUITE, inference.measure_suite),
    "int8": for_each(QUANTIZED, inference.measure_quantized),
    "weights": for_each([NARROW_DECODING], inference.measure_narrow_weights),
    "training": {
        f"train-{network}": partial(training.measure_training, network=network)
        for network in training.TITLES
    },
    "ranks": {f"ranks-{size}": partial(ranks.measure_ranks, batch=size) for size in ranks.BATCHES},
    "call": {"small-call": measure_call},
    "startup": for_each(ONE_FOR_EACH_FILE, measure_startup),
    "attention": {
        f"attention-{length}": partial(attention.measure_attention, length=length)
        for length in attention.LENGTHS
    },
    "shapes": for_each(SUITE, inference.measure_shapes),
    "batch": for_each(SUITE, inference.measure_batch),
    "bits": for_each(SUITE, inference.measure_bits),
    "standalone": for_each(EXPORTED, inference.measure_standalone),
    "matmul": {"matmul": matmul.measure_matmul},
}
