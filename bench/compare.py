"""Checks Plait's outputs against ONNX Runtime's, and times the two in alternating rounds.

Times training steps against PyTorch's likewise. Exits with status 1 if any outputs disagree.
"""

import argparse
import sys
from collections.abc import Sequence

from inference import compile_and_check, time_against_peers
from matmul import measure_matmul
from models import EXPORTERS, MODELS, TIMED, Model
from prepare import prepare
from report import Report, as_json, as_tables
from training import STEPS, time_training


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*TIMED, "matmul", *STEPS]
    parser.add_argument("--models", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument(
        "--exporters",
        nargs="+",
        choices=EXPORTERS,
        default=EXPORTERS,
        help="the first one's files are checked and timed, the others' only checked (default: all)",
    )
    parser.add_argument(
        "--rounds", type=int, default=9, help="0 checks the models without timing (default: 9)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    arguments = parser.parse_args()
    if min(arguments.threads) < 1 or arguments.rounds < 0:
        parser.error("--threads must be at least 1, and --rounds at least 0")
    return arguments


def measure_model(
    report: Report, model: Model, exporters: Sequence[str], threads: Sequence[int], rounds: int
) -> None:
    timed, *others = dict.fromkeys(map(model.path, exporters))
    for count in threads:
        runner, check = compile_and_check(model, timed, count)
        report.checks.append(check)
        if rounds:
            report.timings.append(time_against_peers(model, timed, count, runner, rounds))
    for path in others:
        report.checks.append(compile_and_check(model, path, max(threads))[1])


def main() -> None:
    arguments = parse_arguments()
    models = [MODELS[name] for name in arguments.models if name in MODELS]
    prepare(models, arguments.exporters)

    report = Report()
    for model in models:
        print(f"Measuring {model.name}", file=sys.stderr)
        measure_model(report, model, arguments.exporters, arguments.threads, arguments.rounds)
    if "matmul" in arguments.models and arguments.rounds:
        report.matmul = measure_matmul(arguments.rounds)
    for step in STEPS:
        if step in arguments.models and arguments.rounds:
            print(f"Measuring {step}", file=sys.stderr)
            report.training += [time_training(step, n, arguments.rounds) for n in arguments.threads]

    print(as_json(report) if arguments.json else as_tables(report))
    if wrong := report.disagreements():
        raise SystemExit(f"outputs disagree: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
