"""A signal or a file that cannot be written loses nothing that a run has done."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from folders import BUILD
from training_runs import log, normal, save, train, validations

QUICK = "--device reference"


@pytest.fixture(autouse=True)
def classifier(command):
    save("float[n, 2] x", "out = MatMul(x, w)", {"w": normal(2, 3)}, x=normal(4, 2), y=[0, 1, 2, 1])


def start(flags):
    arguments = [BUILD / "bin" / "plait", *train(f"{flags} {QUICK}")]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("epochs", [1, 3], ids=["the last", "the first"])
def test_a_validation_that_a_signal_has_cut_short_is_made_on_resuming(command, epochs):
    count = 4_000_000
    np.savez_compressed("long.npz", x=np.zeros((count, 2), "f4"), y=np.zeros(count, "u1"))
    with start(f"--epochs {epochs} --validation long.npz") as process:
        assert process.stderr.readline().startswith("step 1/")
        process.send_signal(signal.SIGINT)
        assert "interrupted after step 1;" in process.stderr.read()
    assert process.returncode == 130
    assert validations() == []

    flags = f"--epochs {epochs} --validation data.npz {QUICK}"
    command(*train(f"{flags} --resume out.onnx.checkpoint"))
    command(*train(f"{flags} --log whole"))
    assert validations() == validations("whole")


def test_a_validation_that_has_ended_is_not_repeated(command):
    command(*train(f"--validation data.npz --checkpoint saved {QUICK}"))
    command(*train(f"--validation data.npz --resume saved --epochs 2 {QUICK}"))
    assert [line["step"] for line in log()] == [1, 1, 2, 2]


def test_a_run_that_has_taken_no_step_leaves_an_earlier_checkpoint(command):
    command(*train(f"--checkpoint saved {QUICK}"))
    before = Path("saved").read_bytes()
    os.mkfifo("pipe")
    # The run lists its weights, and then waits for the pipe.
    with start("--checkpoint saved --log pipe") as process:
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert Path("pipe").read_text() == ""
        assert "saved is left as it was" in process.stderr.read()
    assert process.returncode == 130
    assert Path("saved").read_bytes() == before


def test_the_model_is_saved_even_if_the_last_checkpoint_cannot_be(command):
    os.mkfifo("pipe")
    Path("folder").mkdir()
    with start("--checkpoint folder/saved --log pipe") as process:
        assert process.stdout.readline()
        Path("folder").rmdir()
        assert Path("pipe").read_text()
        assert "the trained model is saved all the same" in process.stderr.read()
    assert process.returncode == 1
    command(*train(f"-o whole.onnx {QUICK}"))
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()
