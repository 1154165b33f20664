"""PyTorch's times for the gradients of the cases that it has an op for."""

import json
import subprocess
from collections.abc import Sequence

from harness import avx2
from harness.workers import script
from prepare import torch_python
from sweep.conditions import Conditions
from sweep.contest import Result
from sweep.interfaces import GRADIENT

PYTORCH = "torch"


def add_pytorch_gradients(results: Sequence[Result], conditions: Conditions) -> None:
    """For the cases in f32. PyTorch has an environment of its own, and draws each case again."""
    named = {it.name: it for it in results if GRADIENT in it.seconds and it.dtype == "f32"}
    if not named:
        return
    command = [*avx2.launcher(""), *script("run_torch_gradients.py", torch_python())]
    arguments = [str(conditions.threads), str(conditions.seconds), *named]
    with conditions.alone():
        printed = subprocess.check_output([*command, *arguments])
    for name, seconds in json.loads(printed).items():
        named[name].seconds[PYTORCH] = seconds
