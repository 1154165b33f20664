"""Times the machine's own limits: a worker, as `timing.py` describes."""

import argparse

from harness.peak import memory_reads, multiply_adds
from harness.timing import serve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    work = parser.add_mutually_exclusive_group(required=True)
    work.add_argument("--operations", type=int, help="do so many, in multiply-adds")
    work.add_argument("--bytes", type=int, help="read so many from memory")
    parser.add_argument("--threads", type=int, default=1, help="that read")
    arguments = parser.parse_args()
    if arguments.operations:
        call = multiply_adds(arguments.operations)
    else:
        call = memory_reads(arguments.bytes, arguments.threads)
    serve({}, lambda: call)


if __name__ == "__main__":
    main()
