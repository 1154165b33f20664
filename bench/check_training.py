"""Checks `plait train` against PyTorch: runs `training/checks` where there is PyTorch."""

import subprocess
import sys

from harness.workers import BUILD, python_module
from prepare import torch_python

PLAIT = BUILD / "bin" / "plait"

if __name__ == "__main__":
    sys.exit(subprocess.call([*python_module("training.checks", torch_python()), *sys.argv[1:]]))
