"""A worker's side of a comparison: it times its own calls, a turn at a time.

A worker is a process that runs one contestant. When it is ready, it prints a line of JSON with what
it has found so far. Then, for each line that it reads, it times a turn and prints its median, in
seconds. If it has several kinds of turn, the line is a request for one. `workers.py` has the other
side.
"""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

# Short enough that all sides of a comparison meet the machine in the same state.
TURN_SECONDS = 0.1

Call = Callable[[], object]


def time_turn(call: Call, clock: Callable[[], float] = time.perf_counter) -> float:
    """The first call wakes threads and fills caches, so it counts only if it takes the turn."""
    samples: list[float] = []
    end = clock() + TURN_SECONDS
    while (start := clock()) < end:
        call()
        samples.append(clock() - start)
    return statistics.median(samples[1:] or samples)


def peak_megabytes() -> float:
    """Of this process's resident memory. `getrusage` would count its parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def serve_requests(findings: Mapping[str, object], start_turn: Callable[[str], Call]) -> None:
    print(json.dumps(findings), flush=True)
    for request in sys.stdin:
        print(time_turn(start_turn(request.strip())), flush=True)


def serve(findings: Mapping[str, object], start_turn: Callable[[], Call]) -> None:
    serve_requests(findings, lambda _: start_turn())
