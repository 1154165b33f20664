"""The `plait` that pip puts on the PATH: it hands the process over to the native command.

It is outside the package, which would import NumPy first.
"""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = Path(__file__).with_name("plait") / "bin" / "plait"
    os.execv(command, [str(command), *sys.argv[1:]])
