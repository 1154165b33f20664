"""Times several functions against each other on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable, Mapping

# Long enough for the last contestant's worker threads to stop spinning and give up their cores.
PAUSE_SECONDS = 0.15
# Short enough that both sides of a comparison meet the machine in the same state.
TURN_SECONDS = 0.2
FEWEST_CALLS_IN_TURN = 2


def time_turn(call: Callable[[], object]) -> list[float]:
    """Seconds for each call of one turn. An untimed first call wakes threads and fills caches."""
    time.sleep(PAUSE_SECONDS)
    call()
    samples: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while len(samples) < FEWEST_CALLS_IN_TURN or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return samples


def median_seconds(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each function's median time, over rounds in which they take turns.

    The median is over the turns' own medians, so that a turn in a quiet moment, which fits more
    calls, counts no more than another.
    """
    turns: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            turns[name].append(statistics.median(time_turn(call)))
    return {name: statistics.median(medians) for name, medians in turns.items()}
