"""Opens a case in Plait and in its peers, checks that they agree, and times them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from harness.agreement import TOLERANCE, relative_error
from harness.outcome import Outputs
from harness.runtimes import open_for
from harness.timing import Call
from sweep.cases import Case
from sweep.graphs import describe

TOLERANCES = {"f16": 1e-2, "f64": 1e-9}
# ONNX Runtime computes some ops in f32 whatever their dtype, so it cannot judge f64 more finely.
LEAST_TOLERANCE = 1e-6


@dataclass
class Result:
    name: str
    family: str
    dtype: str
    description: str = ""
    seconds: dict[str, float] = field(default_factory=dict)  # Of a call, for each runtime.
    roofline_seconds: float = 0
    compile_seconds: float = 0
    fault: str = ""  # Plait's: a refusal, a wrong result or a crash.

    @classmethod
    def of(cls, case: Case, fault: str = "") -> "Result":
        return cls(case.name, case.recipe.family, case.dtype, fault=fault)


@dataclass
class Contest:
    result: Result
    calls: dict[str, Call] = field(default_factory=dict)
    multiply_adds: int = 0
    moved_bytes: int = 0


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def open_contest(case: Case, folder: Path, threads: int, peers: Sequence[str]) -> Contest:
    """The first peer that runs the case is its judge. Another takes part only if it agrees."""
    graph = case.graph()
    path, feed = case.save(graph, folder), graph.feed()
    contest = Contest(Result.of(case), multiply_adds=graph.multiply_adds)
    contest.result.description = describe(graph) + (" (symbolic)" if case.symbolic else "")
    outputs: dict[str, Outputs] = {}
    for runtime in ("plait", *peers):
        try:
            start = time.process_time()
            run = open_for(runtime, path, threads, feed)
            if runtime == "plait":
                contest.result.compile_seconds = time.process_time() - start
            outputs[runtime] = [np.asarray(output) for output in run(feed)]
            contest.calls[runtime] = partial(run, feed)
        except Exception as error:  # Each runtime has types of its own.
            if runtime == "plait":
                contest.result.fault = f"refused: {first_line(error)}"
                return contest
    ours = outputs.pop("plait")
    written = sum(output.nbytes for output in ours)
    contest.moved_bytes = written + (graph.operand_bytes() if graph.reads_all else written)
    tolerance = max(TOLERANCES.get(case.dtype, TOLERANCE), case.recipe.tolerance)
    for place, (peer, theirs) in enumerate(outputs.items()):
        difference = relative_error(ours, theirs)
        if place == 0 and difference > max(tolerance, LEAST_TOLERANCE):
            contest.result.fault = f"differs from {peer} by {difference:.1e}"
        elif difference > tolerance and (place > 0 or peer != peers[0]):
            del contest.calls[peer]
    return contest
