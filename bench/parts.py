"""The parts of the benchmark, each of which can be run alone, and what each one measures."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from harness.results import Row
from harness.settings import Settings
from inference import attention, cores, corners, generation, gguf_chat, growth, matmul, suite
from inference.small_call import measure_call
from inference.startup import measure_startup
from models.cases import CORE, EXPORTED, NARROW_DECODING, ONE_FOR_EACH_FILE, QUANTIZED, SUITE, Case
from models.growing import GROWING
from models.int4_decoders import INT4_DECODERS
from sweep import parts as sweep
from training import fine_tuning, peers, ranks, steps
from training.workloads import TITLES

Measurement = Callable[[Settings], Iterator[Row]]


def for_each(
    cases: Iterable[Case], measure: Callable[..., Iterator[Row]]
) -> dict[str, Measurement]:
    return {case.name: partial(measure, case=case) for case in cases}


def for_each_network(measure: Callable[..., Iterator[Row]]) -> dict[str, Measurement]:
    return {f"train-{network}": partial(measure, network=network) for network in TITLES}


# Two parts share these contests, and a run of both has each once.
SUITE_CONTESTS = for_each(SUITE, suite.measure_suite)
TRAINING_CONTESTS = for_each_network(steps.measure_training)

# For each part, its measurements under their models' names.
PARTS: dict[str, dict[str, Measurement]] = {
    "suite": SUITE_CONTESTS,
    "sweep": {"sweep": sweep.measure_sweep},
    "interfaces": {"interfaces": sweep.measure_interfaces},
    "corners": {name: partial(corners.measure_corner, name=name) for name in corners.CORNERS},
    "large-image": {"large-image": corners.measure_large_image},
    "fast": {case.name: SUITE_CONTESTS[case.name] for case in CORE} | TRAINING_CONTESTS,
    "int8": for_each(QUANTIZED, suite.measure_quantized),
    "weights": for_each([NARROW_DECODING], suite.measure_narrow_weights),
    "generation": {
        name: partial(generation.measure_generation, model=model)
        for name, model in INT4_DECODERS.items()
    },
    "perplexity": {
        name: partial(generation.measure_perplexity, model=model)
        for name, model in INT4_DECODERS.items()
        if model.is_pretrained
    },
    "gguf": {
        f"smollm2-360m-{mix.lower()}": partial(gguf_chat.measure_mix, mix=mix)
        for mix in gguf_chat.MIXES
    },
    "training": {"train-products": peers.measure_products} | TRAINING_CONTESTS,
    "fast-loss": for_each_network(steps.measure_fast_loss),
    "training-memory": {"lora-memory": fine_tuning.measure_memory}
    | {
        f"lora-{tokens}": partial(fine_tuning.measure_length, tokens=tokens)
        for tokens in fine_tuning.LENGTHS
    },
    "first-step": {"train-distilbert": partial(fine_tuning.measure_start, network="distilbert")},
    "ranks": {f"ranks-{size}": partial(ranks.measure_ranks, batch=size) for size in ranks.BATCHES},
    "call": {"small-call": measure_call},
    "startup": for_each(ONE_FOR_EACH_FILE, measure_startup),
    "attention": {
        f"attention-{length}": partial(attention.measure_attention, length=length)
        for length in attention.LENGTHS
    },
    "causal": {"causal-attention": attention.measure_causal},
    "shapes": for_each(SUITE, suite.measure_shapes),
    "batch": for_each(CORE, suite.measure_batch),
    "bits": for_each(SUITE, suite.measure_bits),
    "standalone": for_each(EXPORTED, suite.measure_standalone),
    "growth": {name: partial(growth.measure_growth, name=name) for name in GROWING},
    "callers": for_each(CORE, cores.measure_callers),
    "crowding": for_each(CORE, cores.measure_crowding),
    "tasks": for_each(SUITE, cores.measure_tasks),
    "matmul": {"matmul": matmul.measure_matmul},
}
