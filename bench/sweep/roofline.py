"""The least time that a case's arithmetic, or its traffic with memory, could take."""

import math
from dataclasses import dataclass

from harness.peak import memory_reads, multiply_adds
from sweep.timing import least_time

OPERATIONS = 10**8
# A footprint's bandwidth is that of the cache that holds it.
FOOTPRINTS = [1 << power for power in range(18, 28, 2)]
TIMING_SECONDS = 0.01
# The multiply-adds of each dtype in the time of one in f32. Others are computed at f32's rate.
RATES = {"f64": 0.5, "i64": 0.5, "u8": 4}


@dataclass(frozen=True)
class Roofline:
    """Of one core."""

    operations_per_second: float
    bytes_per_second: dict[int, float]

    def seconds(self, multiply_adds: int, dtype: str, moved: int, threads: int) -> float:
        footprint = min(FOOTPRINTS, key=lambda size: abs(math.log(size * threads / max(moved, 1))))
        arithmetic = 2 * multiply_adds / RATES.get(dtype, 1) / self.operations_per_second
        return max(arithmetic, moved / self.bytes_per_second[footprint]) / threads


def measure_roofline() -> Roofline:
    peak = OPERATIONS / least_time(multiply_adds(OPERATIONS), TIMING_SECONDS)
    rates = {size: size / least_time(memory_reads(size, 1), TIMING_SECONDS) for size in FOOTPRINTS}
    return Roofline(peak, rates)
