"""Runs the cases a batch at a time, each batch in a process that a crash cannot outlive."""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path

from harness.runtimes import REFERENCE, library
from sweep.cases import Case
from sweep.conditions import Conditions
from sweep.contest import Result, open_contest
from sweep.roofline import Roofline, measure_roofline
from sweep.timing import least_times

# More cases share the start of a process, but hold more memory.
BATCH = 16
ONLY_FATAL_MESSAGES = 4


def run_batch(cases: Sequence[Case], conditions: Conditions, roofline: Roofline) -> list[Result]:
    threads = conditions.threads
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PLAIT_CACHE_DIR"] = scratch
        folder = conditions.keep or Path(scratch)
        contests = [open_contest(case, folder, conditions) for case in cases]
        with conditions.alone():
            for contest in contests:
                result = contest.result
                result.seconds = least_times(contest.calls, conditions.seconds, threads)
                work = (contest.graph.multiply_adds, result.dtype, contest.moved_bytes)
                result.roofline_seconds = roofline.seconds(*work, threads)
    return [contest.result for contest in contests]


def run_apart(cases: Sequence[Case], conditions: Conditions, roofline: Roofline) -> list[Result]:
    """After a crash it finds the case, and leaves out peers until that runs or none is left."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            return process.submit(run_batch, cases, conditions, roofline).result()
    except BrokenProcessPool:
        if len(cases) > 1:
            return [it for case in cases for it in run_apart([case], conditions, roofline)]
        if conditions.peers:
            return run_apart(cases, replace(conditions, peers=conditions.peers[:-1]), roofline)
        return [Result.of(cases[0], ["crashed"])]


def run_cases(cases: Sequence[Case], conditions: Conditions) -> Iterator[Result]:
    sys.path.insert(0, str(conditions.build / "python"))
    for runtime in ("plait", *conditions.peers):
        library(runtime)
    library(REFERENCE).set_default_logger_severity(ONLY_FATAL_MESSAGES)
    with conditions.alone():
        roofline = measure_roofline()
    for first in range(0, len(cases), BATCH):
        yield from run_apart(cases[first : first + BATCH], conditions, roofline)
