"""Results as Markdown tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from harness.results import CAP, COSTLY, SLOW, Results, Row
from harness.runtimes import FAST, LLAMA, PRECISE, REFERENCE
from inference import matmul
from inference.decoder import PROMPT_TOKENS
from training import product_worker

NAMES = {
    "processor": "Processor",
    "plait": "Plait",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "openvino-bf16": "OpenVINO bf16",
    "openvino-f16": "OpenVINO f16",
    FAST: "Plait fast",
    LLAMA: LLAMA,
    "eager": "PyTorch eager",
    "torch": "PyTorch",
    "jax": "JAX",
    "peft": "PEFT",
    "mkl": "PyTorch with MKL",
    "openblas": "PyTorch with OpenBLAS",
    "checkpointed": "PyTorch with checkpointing",
    "cold": "Plait cold",
    "cached": "Plait cached",
    "dynamic": "Dynamic",
    "exported": "Standalone",
    "fixed": "Fixed",
    "unmasked": "Plait unmasked",
    "one": "One rank",
    "two": "Two ranks",
    "together": "Two calls at once",
    "in turn": "One after the other",
    PRECISE: "Plait precise",
}


@dataclass(frozen=True)
class Text:
    head: str
    of: Callable[[Row], str]


@dataclass(frozen=True)
class Ratio:
    """A column that has a geometric mean."""

    head: str
    of: Callable[[Row], float]


Column = Text | Ratio


def three_digits(value: float) -> str:
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def thread_text(count: int) -> str:
    return f"{count} thread{'' if count == 1 else 's'}"


def if_there(name: str, head: str, of: Callable[[Row], str]) -> Column:
    """The cell is empty in a row that this contestant has no part in."""
    return Text(head, lambda row: of(row) if name in row.seconds else "")


def times(row: Row, unit: str = "ms", per_second: float = 1e3) -> list[Column]:
    def column(name: str) -> Column:
        head = f"{NAMES.get(name, name)}, {unit}"
        return if_there(name, head, lambda row: three_digits(per_second * row.seconds[name]))

    return [column(name) for name in row.seconds if name != "memory"]


def memories(row: Row) -> list[Column]:
    def column(name: str) -> Column:
        return Text(f"{NAMES[name]}, MB", lambda row: f"{row.megabytes[name]:,.0f}")

    return list(map(column, row.megabytes))


def over_reference(figures: Callable[[Row], dict[str, float]]) -> list[Column]:
    def column(name: str) -> Column:
        head = f"{name.capitalize()} / {NAMES[REFERENCE]}"
        return Ratio(head, lambda row: figures(row)[name] / figures(row)[REFERENCE])

    return [column("cold"), column("cached")]


def shares_of_peak(row: Row, operations: int) -> list[Column]:
    def column(name: str) -> Column:
        return Text(NAMES[name], lambda row: f"{row.seconds['peak'] / row.seconds[name]:.0%}")

    rate = Text("Peak, GFLOP/s", lambda row: three_digits(operations / row.seconds["peak"] / 1e9))
    return [*(column(name) for name in row.seconds if name != "peak"), rate]


def error_text(row: Row) -> str:
    """Plait's error, or if any contestant's is too large, everyone's."""
    if row.agrees:
        return f"{next(iter(row.errors.values())):.1e}"
    return "WRONG: " + ", ".join(f"{name} {error:.1e}" for name, error in row.errors.items())


def error_of(name: str) -> Column:
    return Text(f"{NAMES[name]}'s error", lambda row: f"{row.errors[name]:.1e}")


def over(name: str) -> Ratio:
    return Ratio(f"Over {NAMES[name]}", lambda row: row.speedups[name])


def gigabytes_per_second(row: Row) -> float:
    return row.megabytes["all"] / 1e3 / row.seconds["memory"]


def fast_columns(row: Row) -> list[Column]:
    *_, openvino = row.seconds
    return [*times(row), OVER_F32, OVER_REFERENCE, over(openvino), ERROR, error_of(openvino)]


def fast_training_columns(row: Row) -> list[Column]:
    def over_peers(row: Row) -> float:
        return min(speedup for name, speedup in row.speedups.items() if name != "plait")

    fast, plain, *_ = times(row)
    return [fast, plain, OVER_F32, Ratio("Over the fastest peer", over_peers), ERROR]


def lora_memory_columns(row: Row) -> list[Column]:
    def share(row: Row) -> str:
        return f"{row.megabytes['plait'] / row.megabytes['checkpointed']:.2f}"

    speed = Text("Over PyTorch", lambda row: f"{row.speedups['checkpointed']:.2f}x")
    return [*memories(row), Text("Memory / PyTorch's", share), *times(row), speed, ERROR]


def gguf_columns(row: Row) -> list[Column]:
    return [*times(row), OVER_LLAMA, ERROR, error_of(LLAMA)]


def perplexity_columns(row: Row) -> list[Column]:
    def value(name: str) -> Column:
        return Text(NAMES.get(name, name), lambda row: f"{row.perplexities[name]:.2f}")

    def change(name: str) -> Column:
        head = f"{NAMES[name]} against {NAMES[REFERENCE]}"
        return Text(head, lambda row: f"{'' if row.agrees else 'WRONG: '}{row.errors[name]:+.2%}")

    return [*map(value, row.perplexities), *map(change, row.errors)]


ERROR = Text("Error", error_text)
THEIR_ERROR = error_of(REFERENCE)
OVER_REFERENCE = over(REFERENCE)
OVER_F32 = Ratio("Over Plait in f32", lambda row: row.speedups["plait"])
OVER_LLAMA = if_there(LLAMA, f"Over {LLAMA}", lambda row: f"{row.speedups[LLAMA]:.2f}x")
# For rows whose mean would say nothing.
EACH_OVER_REFERENCE = Text(OVER_REFERENCE.head, lambda row: cell(OVER_REFERENCE, row))
OVER_FASTEST = Ratio("Over the fastest", lambda row: row.over_fastest)
OVER_FIXED = Ratio("Dynamic / fixed", lambda row: 1 / row.speedups["fixed"])
OVER_JIT = Ratio("Over Plait in process", lambda row: row.speedups["plait"])
OVER_ONE_RANK = Text("Over one rank", lambda row: f"{row.speedups['one']:.2f}x")
FIRST_STEP = Text("Plait's first step, s", lambda row: f"{row.first_seconds['plait']:.1f}")
OF_UNMASKED = Text("Causal / unmasked", lambda row: f"{1 / row.speedups['unmasked']:.2f}")
WORKSPACE = Text("Workspace, MB", lambda row: f"{row.megabytes['plait']:.1f}")
SAME_BITS = Text("The same bits", lambda row: "yes" if row.agrees else "NO")
# A token's bytes, the rate at which a plain loop reads as many, and Plait's share of that rate.
TRAFFIC = (
    Text("Weights, MB", lambda row: f"{row.megabytes['weights']:.0f}"),
    Text("KV cache, MB", lambda row: f"{row.megabytes['all'] - row.megabytes['weights']:.0f}"),
    Text("Bandwidth, GB/s", lambda row: f"{gigabytes_per_second(row):.1f}"),
    Text("Plait's share", lambda row: f"{row.speedups['memory']:.0%}"),
)
CASES = Text("Cases", lambda row: str(row.counts["cases"]))
SWEEP: list[Column] = [
    CASES,
    Text(f"Geometric mean, capped at {CAP:g}x", lambda row: f"{row.speedups['mean']:.2f}x"),
    Text("Least", lambda row: f"{row.speedups['least']:.2f}x"),
    Text(f"Under {SLOW}x", lambda row: str(row.counts["slow"])),
]
GRADIENTS: list[Column] = [
    CASES,
    Text("Geometric mean", lambda row: f"{1 / row.speedups['mean']:.1f}"),
    Text("Most", lambda row: f"{1 / row.speedups['least']:.1f}"),
    Text(f"Over {COSTLY}", lambda row: str(row.counts["slow"])),
]
FIRST_RESULT = Text("Plait's first result, s", lambda row: f"{row.first_seconds['plait']:.2f}")
MEMORY_OVER_PRECISE = Text(
    "Memory / precise", lambda row: f"{row.megabytes['plait'] / row.megabytes[PRECISE]:.2f}"
)
GROWTH = (
    Text("Compiling, s", lambda row: f"{row.first_seconds['plait']:.2f}"),
    Text("For a tenth, s", lambda row: f"{row.first_seconds['tenth']:.2f}"),
    Ratio("Growth", lambda row: row.first_seconds["plait"] / row.first_seconds["tenth"]),
)
FAST_LOSSES: list[Column] = [
    Text("First loss", lambda row: f"{row.losses['first']:.4f}"),
    Text("Last, in f32", lambda row: f"{row.losses['plait']:.4f}"),
    Text("Last, with fast", lambda row: f"{row.losses[FAST]:.4f}"),
    Text("Worst step's error", error_text),
]
AT_ONCE = Ratio("Speed at once", lambda row: row.speedups["in turn"])
CROWDED = Ratio("Slowest / first", lambda row: max(row.speedups.values()))
TASKS = (
    Text("In kernels of one task", lambda row: f"{row.shares['serial']:.1%}"),
    Text("With too few tasks", lambda row: f"{row.shares['short']:.0%}"),
    Ratio("Most speed-up that the tasks allow", lambda row: 1 / row.shares["critical"]),
)

# The rows' part, a heading, and the columns, for which a row has the contestants' names.
TABLES: list[tuple[str, str, Callable[[Row], list[Column]]]] = [
    ("suite", "Inference", lambda row: [*times(row), OVER_REFERENCE, OVER_FASTEST, ERROR]),
    ("sweep", "Single ops, over the faster peer", lambda _: SWEEP),
    ("interfaces", "Single ops, through each interface", lambda _: SWEEP),
    ("gradients", "Single ops: a gradient's time, in forward passes", lambda _: GRADIENTS),
    (
        "corners",
        "Hard cases",
        lambda row: [*times(row), EACH_OVER_REFERENCE, FIRST_RESULT, ERROR],
    ),
    (
        "large-image",
        "A large image",
        lambda row: [*times(row), over(PRECISE), *memories(row), MEMORY_OVER_PRECISE, ERROR],
    ),
    ("fast", "The option fast", fast_columns),
    ("int8", "Quantized models", lambda row: [*times(row), OVER_REFERENCE, ERROR, THEIR_ERROR]),
    ("weights", "Decoding with int8 weights", lambda row: [*times(row), OVER_REFERENCE, ERROR]),
    (
        "prompt",
        f"int4 decoders: a prompt of {PROMPT_TOKENS} tokens",
        lambda row: [*times(row), EACH_OVER_REFERENCE, OVER_LLAMA, ERROR, THEIR_ERROR],
    ),
    (
        "decoding",
        "int4 decoders: one token",
        lambda row: [*times(row), EACH_OVER_REFERENCE, OVER_LLAMA, *TRAFFIC],
    ),
    ("perplexity", "int4 decoders: perplexity", perplexity_columns),
    ("gguf prompt", f"GGUF files: a prompt of {PROMPT_TOKENS} tokens", gguf_columns),
    ("gguf decoding", "GGUF files: one token", lambda row: [*times(row), OVER_LLAMA]),
    (
        "peer products",
        "The training peers' products, as a share of the peak",
        lambda row: shares_of_peak(row, product_worker.OPERATIONS),
    ),
    ("training", "Training", lambda row: [*times(row), OVER_FASTEST, FIRST_STEP, ERROR]),
    ("fast training", "Training with fast", fast_training_columns),
    ("fast loss", "The loss with fast, over 20 steps", lambda _: FAST_LOSSES),
    ("lora memory", "LoRA's peak memory", lora_memory_columns),
    ("lora length", "LoRA's peak memory, by length", memories),
    ("first step", "From file to first training step", lambda row: times(row, "s", 1)),
    ("ranks", "Data-parallel training", lambda row: [*times(row), OVER_ONE_RANK, ERROR]),
    ("call", "One small call", lambda row: [*times(row, "µs", 1e6), EACH_OVER_REFERENCE]),
    (
        "startup",
        "From file to first result",
        lambda row: [*times(row), *over_reference(lambda row: row.seconds)],
    ),
    (
        "startup",
        "Peak memory",
        lambda row: [*memories(row), *over_reference(lambda row: row.megabytes)],
    ),
    (
        "attention",
        "Attention, by sequence length",
        lambda row: [*memories(row), *times(row), EACH_OVER_REFERENCE, ERROR],
    ),
    (
        "causal",
        "Causal attention with grouped heads",
        lambda row: [*times(row), OF_UNMASKED, WORKSPACE, EACH_OVER_REFERENCE, ERROR],
    ),
    ("shapes", "Dynamic shapes", lambda row: [*times(row), OVER_FIXED, ERROR]),
    ("batch", "Batch 8", lambda row: [*times(row), OVER_REFERENCE, ERROR]),
    ("bits", "From 1 thread up", lambda _: [SAME_BITS]),
    ("standalone", "Standalone libraries", lambda row: [*times(row), OVER_JIT, ERROR]),
    (
        "growth",
        "Large graphs",
        lambda row: [*GROWTH, *times(row, "µs", 1e6), OVER_REFERENCE, ERROR],
    ),
    ("callers", "Two callers", lambda row: [*times(row), AT_ONCE]),
    ("crowding", "More threads than cores", lambda row: [*times(row), CROWDED]),
    ("tasks", "Tasks for many cores", lambda _: list(TASKS)),
    ("matmul", "One matrix product", lambda row: [*shares_of_peak(row, matmul.OPERATIONS), ERROR]),
]


def cell(column: Column, row: Row) -> str:
    return column.of(row) if isinstance(column, Text) else f"{column.of(row):.2f}x"


def mean_cell(column: Column, rows: Sequence[Row]) -> str:
    return "" if isinstance(column, Text) else f"{geometric_mean(map(column.of, rows)):.2f}x"


def table(rows: Sequence[Row], columns: Sequence[Column]) -> str:
    lines = [
        [thread_text(rows[0].threads), *(column.head for column in columns)],
        ["---", *("---:" for _ in columns)],
        *([row.title, *(cell(column, row) for column in columns)] for row in rows),
    ]
    means = [mean_cell(column, rows) for column in columns]
    if len(rows) > 1 and any(means):
        lines.append(["Geometric mean", *means])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def sections(results: Results) -> Iterator[str]:
    if results.setup:
        yield ", ".join(f"{NAMES.get(name, name)}: {text}" for name, text in results.setup.items())
    for part, heading, columns_for in TABLES:
        if results.of(part):
            yield f"## {heading}"
        for threads in results.thread_counts(part):
            rows = results.of(part, threads)
            yield table(rows, columns_for(max(rows, key=lambda row: len(row.seconds))))


def as_tables(results: Results) -> str:
    return "\n\n".join(sections(results))
