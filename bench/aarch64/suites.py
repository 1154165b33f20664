"""The C++ tests, as far as they fit in the time that emulation allows."""

import os
import re
import subprocess
from collections.abc import Iterator

from aarch64.machines import Machine
from check_models import Finding

# Compiled for the emulated CPU alone: x86's schedules are tested on x86.
SETTINGS = {"PLAIT_TEST_HOST_ONLY": "1"}


def check_tests(machine: Machine, tests: str, shard: int = 0, shards: int = 1) -> Iterator[Finding]:
    """`tests` is a filter of GoogleTest's. Of those, it runs one in each `shards`."""
    share = {"GTEST_SHARD_INDEX": str(shard), "GTEST_TOTAL_SHARDS": str(shards)}
    command = [*machine.command("plait_tests"), "--gtest_brief=1", f"--gtest_filter={tests}"]
    result = subprocess.run(
        command,
        env=os.environ | SETTINGS | share,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    passed = re.search(r"PASSED  \] ([1-9]\d* tests?)", result.stdout)
    if result.returncode == 0 and passed:
        yield Finding(True, f"{passed[1]} passed")
    else:
        yield Finding(False, f"exit status {result.returncode}\n{result.stdout}")
