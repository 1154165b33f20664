"""Times single ops beside ONNX Runtime, OpenVINO and the roofline, and prints the worst first.

A case is named RECIPE.SIZE.DTYPE.SEED. Exits with status 1 if Plait refuses one, or gets one wrong.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from harness import avx2
from harness.report import as_tables
from harness.results import Results
from harness.runtimes import PEERS
from harness.workers import BUILD
from sweep.cases import Case, Filter, draw_cases, fresh_seed
from sweep.conditions import Conditions
from sweep.draw import DTYPES, SIZES
from sweep.interfaces import INTERFACES
from sweep.pytorch import add_pytorch_gradients
from sweep.report import fault_lines, listing, summary_rows
from sweep.running import run_cases


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=fresh_seed(), help="default: a fresh one")
    add(
        "--draws", type=int, default=1, help="of each case, from the seeds that follow (default: 1)"
    )
    add("--family", default="", help="a pattern for families of docs/reference/onnx-ops.md")
    add("--op", default="", help="a pattern for recipes, such as 'conv-(stem|1d)'")
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="default: all")
    add("--dtypes", nargs="+", choices=DTYPES, default=[], help="default: mostly f32")
    add("--extents", choices=("mixed", "fixed", "symbolic"), default="mixed")
    add("--threads", type=int, default=1, help="default: 1")
    add("--seconds", type=float, default=Conditions.seconds, help="for each runtime in each case")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: both")
    add("--interfaces", nargs="+", choices=INTERFACES, default=[], help="beside a Python session")
    add("--pytorch", action="store_true", help="time its gradients too, for the ops that it shares")
    add("--avx2", action="store_true", help="hold Plait and its peers to AVX2")
    add("--build", type=Path, default=BUILD, help="the build of Plait to measure (default: build)")
    add("--save", type=Path, help="a folder in which to keep each case's model and inputs")
    add("--list", action="store_true", help="print the recipes, and time nothing")
    arguments = parser.parse_args(words)
    if min(arguments.threads, arguments.draws) < 1:
        parser.error("--threads and --draws must be at least 1")
    if not chosen(arguments):
        parser.error("no case passes these filters; --list alone shows the recipes")
    return arguments


def chosen(arguments: argparse.Namespace) -> list[Case]:
    patterns = (arguments.family, arguments.op)
    wanted = Filter(*patterns, arguments.sizes, arguments.dtypes, arguments.extents)
    seeds = range(arguments.seed, arguments.seed + arguments.draws)
    return [case for seed in seeds for case in draw_cases(seed, wanted)]


def main() -> None:
    arguments = parse_arguments(sys.argv[1:])
    cases = chosen(arguments)
    if arguments.list:
        for recipe in dict.fromkeys(case.recipe for case in cases):
            print(f"{recipe.name:26}{recipe.family:32}{' '.join(recipe.dtypes)}")
        return
    if arguments.avx2:
        avx2.hold()
    if arguments.save:
        arguments.save.mkdir(parents=True, exist_ok=True)
    print(f"{len(cases)} cases, with --seed {arguments.seed}", flush=True)
    conditions = Conditions(
        arguments.build.resolve(),
        arguments.threads,
        arguments.seconds,
        arguments.peers,
        arguments.interfaces,
        arguments.save,
    )
    results = list(run_cases(cases, conditions))
    if arguments.pytorch:
        add_pytorch_gradients(results, conditions)
    tables = as_tables(Results(rows=list(summary_rows(results, arguments.threads))))
    print(*listing(results), tables, sep="\n", flush=True)
    if faults := fault_lines(results):
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
