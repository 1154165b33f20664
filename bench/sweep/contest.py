"""Opens a case in Plait and in its peers, checks that they agree, and times them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from harness.agreement import TOLERANCE, relative_error
from harness.outcome import Outputs
from harness.runtimes import REFERENCE, library, open_for, open_reference
from harness.timing import Call
from sweep.cases import Case
from sweep.conditions import Conditions
from sweep.graphs import as_model, describe
from sweep.interfaces import GRADIENT, UNKNOWN_MEMORY, open_interface
from sweep.timing import warm_up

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
    first_seconds: float = 0  # The CPU time that Plait takes from the file to its first result.
    faults: Sequence[str] = ()  # Plait's: refusals, wrong results and crashes.

    @classmethod
    def of(cls, case: Case, faults: Sequence[str] = ()) -> "Result":
        return cls(case.name, case.recipe.family, case.dtype, faults=faults)


class Contest:
    """The runtimes that take part in a case, each with a call to time."""

    def __init__(self, case: Case, folder: Path, conditions: Conditions) -> None:
        self.conditions = conditions
        self.graph = case.graph()
        self.path, self.feed = case.save(self.graph, folder), self.graph.feed()
        self.tolerance = max(TOLERANCES.get(case.dtype, TOLERANCE), case.recipe.tolerance)
        self.result = Result.of(case)
        self.result.description = describe(self.graph) + (" (symbolic)" if case.symbolic else "")
        self.calls: dict[str, Call] = {}
        self.moved_bytes = 0

    def add_fault(self, text: str) -> None:
        self.result.faults = [*self.result.faults, text.strip().partition("\n")[0]]

    def enter(self, runtime: str) -> Outputs:
        run = open_for(runtime, self.path, self.conditions.threads, self.feed)
        outputs = [np.asarray(output) for output in run(self.feed)]
        self.calls[runtime] = partial(run, self.feed)
        return outputs

    def enter_plait(self) -> Outputs:
        start = time.process_time()
        ours = self.enter("plait")
        self.result.first_seconds = time.process_time() - start
        written = sum(output.nbytes for output in ours)
        self.moved_bytes = written + (
            self.graph.operand_bytes() if self.graph.reads_all else written
        )
        return ours

    def enter_peers(self, ours: Outputs) -> None:
        """The first that runs the case judges it. A peer that is less exact takes no part."""
        is_judged = False
        for peer in self.conditions.peers:
            try:
                difference = relative_error(ours, self.enter(peer))
            except Exception:  # Each runtime has types of its own, for the ops that it lacks.
                continue
            is_off = difference > max(self.tolerance, LEAST_TOLERANCE)
            if not is_judged and is_off and not self.agrees_in_f64(ours):
                self.add_fault(f"differs from {peer} by {difference:.1e}")
            elif difference > self.tolerance and peer != REFERENCE:
                del self.calls[peer]
            is_judged = True

    def agrees_in_f64(self, ours: Outputs) -> bool:
        """A peer's long sum drifts in f32, so the same values in f64 have the last word."""
        wide, path = self.graph.in_f64(), self.path.with_suffix(".f64.onnx")
        try:
            onnx.save(as_model(wide, symbolic=False), path)
            exact = open_reference(path, 1)(wide.feed())
        except Exception:  # It lacks most ops in f64.
            return False
        narrowed = [np.asarray(it, own.dtype) for it, own in zip(exact, ours, strict=True)]
        return relative_error(ours, narrowed) <= self.tolerance

    def enter_interface(self, interface: str, ours: Outputs) -> None:
        build, threads = self.conditions.build, self.conditions.threads
        try:
            call, outputs = open_interface(interface, build, self.path, threads, ours)
        except RuntimeError as error:
            if UNKNOWN_MEMORY not in str(error):
                self.add_fault(f"{interface} refused: {error}")
            return
        if interface != GRADIENT and (difference := relative_error(outputs, ours)) > self.tolerance:
            self.add_fault(f"{interface} differs from the session by {difference:.1e}")
        if outputs:
            self.calls[interface] = call


def open_contest(case: Case, folder: Path, conditions: Conditions) -> Contest:
    contest = Contest(case, folder, conditions)
    try:
        ours = contest.enter_plait()
    except library("plait").Error as error:
        contest.add_fault(f"refused: {error}")
        return contest
    contest.enter_peers(ours)
    for interface in conditions.interfaces:
        contest.enter_interface(interface, ours)
    for call in contest.calls.values():
        warm_up(call)
    return contest
