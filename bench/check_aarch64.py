"""Runs Plait's AArch64 build under qemu: the C++ tests, and real models. `make test-aarch64` builds
it first. The work is spread over three emulated machines. Exits with status 1 if any check fails.
"""

import argparse
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from aarch64.machines import CORTEX_A72, MACHINES, NEOVERSE_N1, NEOVERSE_V1, Machine
from aarch64.models import check_fast, check_int4, check_model, check_training
from aarch64.suites import check_tests
from check_models import Finding, report

OP_CASES = "Compiled/EachOpCase.*AtAllSizes*"
RANDOM_PROGRAMS = "Seed/RandomGraph.*:Compiled/Random*:Fast/Random*:*Backward/Random*"
# Each op on the values at the edges of each dtype, such as signalling NaNs.
ARITHMETIC = "CompiledValues.MatchScalar*:CompiledShuffles.*:Math.*"
# What depends on the size of a page, the threads, the loader or the sign of `char`. The one test
# that is left out maps terabytes.
SYSTEM = (
    "Machine.*:Snapshot.*:ThreadPool.*:Caller.*:Loader.*:DiskCache.*:Embedded.*:Scalar.*:Npy.*"
    ":Arithmetic.*:Safetensors.*:GgufFile.*:ExpressionText.*:FuzzFindings.*:RunTimeErrors.*"
    ":CompiledHost.*:CompiledIndices.*-GgufFile.RefusesWhatIsOversized*"
)
# These ask which pages are resident, and qemu answers in the host's 4 KiB pages.
RESIDENT_PAGES = "Platform*:HeldPages.*:WeightMemory.*"
IMAGE, SENTENCES = {"batch": 1}, {"batch": 2, "sequence": 9}


@dataclass(frozen=True)
class Check:
    name: str
    machine: Machine
    run: Callable[[Machine], Iterable[Finding]]


def spread(name: str, tests: str, one_in: int = 1) -> list[Check]:
    """Each machine takes other tests. Together they run one in so many."""
    shards = len(MACHINES) * one_in
    return [
        Check(name, machine, partial(check_tests, tests=tests, shard=shard, shards=shards))
        for shard, machine in enumerate(MACHINES)
    ]


CHECKS = (
    *spread("op-cases", OP_CASES),
    *spread("random-programs", RANDOM_PROGRAMS, one_in=30),
    Check("arithmetic", NEOVERSE_V1, partial(check_tests, tests=ARITHMETIC)),
    Check("system", CORTEX_A72, partial(check_tests, tests=SYSTEM)),
    Check("system", NEOVERSE_N1, partial(check_tests, tests=RESIDENT_PAGES)),
    Check("mobilenetv2", NEOVERSE_V1, partial(check_model, name="mobilenetv2", size=IMAGE)),
    Check("minilm", NEOVERSE_N1, partial(check_model, name="minilm", size=SENTENCES)),
    Check("minilm", CORTEX_A72, partial(check_fast, name="minilm", size=SENTENCES)),
    Check("minilm-int8", CORTEX_A72, partial(check_model, name="minilm-int8", size=SENTENCES)),
    Check("minilm-int8", NEOVERSE_V1, partial(check_model, name="minilm-int8", size=SENTENCES)),
    Check("smollm2-135m-int4", NEOVERSE_N1, partial(check_int4, name="smollm2-135m-int4")),
    Check("training", NEOVERSE_V1, check_training),
)


def passes(check: Check) -> bool:
    return report(f"{check.name} on {check.machine.name}", check.run(check.machine))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = list(dict.fromkeys(check.name for check in CHECKS))
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--checks", nargs="+", choices=names, default=names, help="default: all")
    choice.add_argument("--tests", metavar="FILTER", help="run these C++ tests instead")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="default: one for a core")
    arguments = parser.parse_args()
    checks = [check for check in CHECKS if check.name in arguments.checks]
    if arguments.tests:
        run = partial(check_tests, tests=arguments.tests)
        checks = [Check("tests", machine, run) for machine in MACHINES]

    for machine in MACHINES:
        machine.prepare()
    os.environ["PLAIT_CACHE_MIB"] = "0"  # The compiler is what is checked.
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(passes, checks))
    if not all(results):
        raise SystemExit(f"{results.count(False)} of {len(results)} checks failed")


if __name__ == "__main__":
    main()
