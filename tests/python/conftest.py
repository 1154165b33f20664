import os
import subprocess
import sys

import pytest

from folders import BUILD

sys.path.insert(0, str(BUILD / "python"))

# Every test compiles afresh, and none touches the user's cache. Those of the cache have their own.
os.environ.update(PLAIT_CACHE_DIR=str(BUILD / "test-cache"), PLAIT_CACHE_MIB="0")
os.environ["PLAIT_VERIFY"] = "1"
# Kernels divide their work as they would on a larger machine.
os.environ["PLAIT_EXACT_THREADS"] = "1"


class Command:
    """The `plait` command, run in an empty folder."""

    def __call__(self, *arguments, status=0):
        command = [BUILD / "bin" / "plait", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, errors="replace", check=False)
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

    def refuses(self, *arguments, status=1):
        """Gives the one message, which must be all that the command prints."""
        result = self(*arguments, status=status)
        assert result.stdout == ""
        assert result.stderr.startswith("plait: ")
        assert "\nplait: " not in result.stderr
        return result.stderr


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()
