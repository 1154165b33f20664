"""Times calls that share a process."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.timing import Call

ROUNDS = 3
# One that is so many times slower than the fastest of its rivals gets no last round, if a call
# of it outlasts a turn.
HOPELESS = 3
WARM_UP_CALLS = 4
LONGEST_WARM_UP_SECONDS = 0.05
POLL_SECONDS = 1e-3
LONGEST_SPIN_SECONDS = 0.2


def least_time(call: Call, seconds: float) -> float:
    least = math.inf
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or least == math.inf:
        call()
        least = min(least, time.perf_counter() - start)
    return least


def warm_up(call: Call) -> None:
    """The first few calls touch new memory, and `jit` compiles again once its arguments recur."""
    end = time.perf_counter() + LONGEST_WARM_UP_SECONDS
    for _ in range(WARM_UP_CALLS):
        if time.perf_counter() < end:
            call()


def running_threads() -> int:
    """Of this process. Its CPU time would tell too, but only at each tick of the scheduler."""
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            count += (task / "stat").read_text().rpartition(") ")[2].startswith("R")
    return count


def wait_for_spinning_threads() -> None:
    """A runtime's workers spin for a while after a call, and would take the next one's cores."""
    for _ in range(round(LONGEST_SPIN_SECONDS / POLL_SECONDS)):
        if running_threads() == 1:
            return
        time.sleep(POLL_SECONDS)


def least_times(calls: Mapping[str, Call], seconds: float, threads: int) -> dict[str, float]:
    """They take turns, for about `seconds` each in all."""
    least = dict.fromkeys(calls, math.inf)
    for round_number in range(ROUNDS):
        for name, call in calls.items():
            is_hopeless = least[name] > max(seconds, HOPELESS * min(least.values()))
            if is_hopeless and round_number == ROUNDS - 1:
                continue
            if threads > 1:
                wait_for_spinning_threads()
                call()  # It wakes its own.
            least[name] = min(least[name], least_time(call, seconds / ROUNDS))
    return least
