"""`plait train` under mpirun."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from folders import BUILD, ROOT
from models import fashion_cnn
from training_cases import mlp, mlp_data
from training_runs import normal, save, validations

MPIRUN = [ROOT / "scripts" / "mpirun_here.sh", "--bind-to", "none"]
PATIENCE = 120


@pytest.fixture(autouse=True)
def mlp_files(command):
    onnx.save(mlp(), "model.onnx")
    np.savez("data.npz", **mlp_data())


def train(flags, name="ranks"):
    files = f"--data data.npz -o {name}.onnx --log {name}.log"
    return f"train model.onnx {files} --threads 1 {flags}".split()


def job(count, arguments):
    return ["-n", str(count), BUILD / "bin" / "plait", *arguments]


def mpirun(*words):
    return subprocess.run(
        [*MPIRUN, *words], capture_output=True, text=True, check=False, timeout=PATIENCE
    )


def losses(name="ranks"):
    """By step. A run that is resumed repeats the steps after its checkpoint."""
    lines = map(json.loads, Path(f"{name}.log").read_text().splitlines())
    return list({line["step"]: line["loss"] for line in lines if "loss" in line}.values())


def assert_as_one_rank(command, flags):
    command(*train(flags, "alone"))
    np.testing.assert_allclose(losses(), losses("alone"), rtol=0, atol=1e-4)
    ours, theirs = (onnx.load(f"{name}.onnx").graph.initializer for name in ("ranks", "alone"))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(numpy_helper.to_array(a), numpy_helper.to_array(b), atol=1e-3)


@pytest.mark.parametrize(
    ("count", "batch"),
    [(2, 4), (2, 7), (2, 3), (3, 8)],
    ids=["even", "odd", "a last batch of one", "three ranks for the last two"],
)
def test_ranks_follow_the_loss_of_one(command, count, batch):
    flags = f"--label y --batch {batch} --lr 0.05 --steps 20"
    result = mpirun(*job(count, train(flags)))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Training 4 weights") == 1
    assert len(Path("ranks.log").read_text().splitlines()) == 20
    assert_as_one_rank(command, flags)


def test_ranks_take_the_mean_over_all_labels_that_are_not_skipped(command):
    labels = mlp_data()["y"]
    labels[[0, 1, 2, 4, 5, 6, 7]] = -100
    np.savez("data.npz", **mlp_data() | {"y": labels})
    flags = "--label y --batch 4 --no-shuffle --optimizer sgd --lr 0.5 --steps 6"
    assert mpirun(*job(2, train(flags))).returncode == 0
    assert_as_one_rank(command, flags)


@pytest.mark.parametrize(("dtype", "name"), [("f4", "float"), ("f2", "float16")])
def test_ranks_share_batch_statistics_and_the_loss_scale(command, dtype, name):
    body = """a = Mul(x, w) wide = Cast<to = 1>(a) b = Tanh(wide)
        out, m, v = BatchNormalization<training_mode = 1>(b, scale, shift, mean, var)"""
    weights = {"scale": [1, 2], "shift": [0, 1], "mean": [1, -1], "var": [2, 3]}
    weights["w"] = np.array([0.5, 1], dtype)
    data = {"x": normal(6, 2, 2).astype(dtype), "y": normal(6, 2, 2, seed=1)}
    save(f"{name}[n, 2, 2] x", body, weights, **data)
    flags = "--label y --loss mse --batch 5 --optimizer sgd --lr 0.01 --steps 4"
    result = mpirun(*job(2, train(flags)))
    assert result.returncode == 0, result.stderr
    assert_as_one_rank(command, flags)


def test_each_rank_drops_other_elements():
    weights = {"w": np.zeros(64, "f4"), "ratio": 0.5, "on": np.array(True)}
    ones = np.ones((2, 64), "f4")
    save("float[n, 64] x", "a = Mul(x, w) out = Dropout(a, ratio, on)", weights, x=ones, y=ones)
    assert mpirun(*job(2, train("--label y --loss mse --optimizer sgd --lr 32"))).returncode == 0
    times_kept = numpy_helper.to_array(onnx.load("ranks.onnx").graph.initializer[0])
    assert set(times_kept) == {0, 1, 2}


def test_two_ranks_train_the_cnn_as_one_does(command):
    fashion_cnn.write_model(Path("model.onnx"))
    fashion_cnn.write_data(Path("data.npz"), 9 * 32 + 7)
    flags = "--label labels --optimizer sgd --lr 0.05 --steps 20"
    assert mpirun(*job(2, train(flags))).returncode == 0
    assert_as_one_rank(command, flags)


def ranks_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()

    def rank(pid):
        return Path(f"/proc/{pid}/environ").read_bytes().partition(b"OMPI_COMM_WORLD_RANK=")[2][:1]

    return list(map(int, sorted(children, key=rank)))


@pytest.mark.parametrize("victim", [0, 1])
def test_a_rank_that_dies_ends_the_job_and_the_checkpoint_resumes(command, victim):
    usual = "--label y --batch 4 --optimizer sgd --lr 0.0001"
    endless = train(f"{usual} --steps 1000000000 --checkpoint saved --checkpoint-every 50")
    with subprocess.Popen([*MPIRUN, *job(2, endless)], stdout=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + PATIENCE
        while not Path("saved").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(ranks_of(process)[victim], signal.SIGKILL)
        assert process.wait(PATIENCE) != 0
    assert not Path("ranks.onnx").exists()

    flags = f"{usual} --steps {len(losses()) + 5}"
    assert mpirun(*job(2, train(f"{flags} --resume saved"))).returncode == 0
    assert_as_one_rank(command, flags)


def test_an_interrupted_job_leaves_the_checkpoint_of_its_last_step():
    fashion_cnn.write_model(Path("model.onnx"))
    fashion_cnn.write_data(Path("data.npz"), 64)
    usual = "--label labels --batch 8"
    time_to_write = ["--mca", "odls_base_sigkill_timeout", "5"]
    endless = job(2, train(f"{usual} --steps 1000000000 --checkpoint saved"))
    with subprocess.Popen([*MPIRUN, *time_to_write, *endless], stderr=subprocess.PIPE) as process:
        assert any(line.startswith(b"step 1/") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=PATIENCE)
    assert process.returncode != 0
    steps = len(losses())
    assert mpirun(*job(2, train(f"{usual} --steps {steps + 1} --resume saved"))).returncode == 0
    assert len(Path("ranks.log").read_text().splitlines()) == steps + 1


def test_a_fixed_batch_size_is_that_of_each_rank():
    onnx.save(mlp(batch=5), "model.onnx")
    assert "5 on each of 2 ranks" in mpirun(*job(2, train("--label y --batch 5"))).stderr
    assert mpirun(*job(2, train("--label y --batch 10"))).returncode == 0


def test_a_rank_that_ends_early_is_an_error_and_no_hang():
    first, second = (job(1, train(f"--label y --steps {steps}")) for steps in (9, 5))
    result = mpirun(*first, ":", *second)
    assert result.returncode != 0
    assert "a rank has ended, while rank 0 waits for it" in result.stderr


def test_ranks_with_other_options_are_refused():
    first, second = (job(1, train(f"--label y --seed {seed}")) for seed in (1, 2))
    result = mpirun(*first, ":", *second)
    assert result.returncode != 0
    assert "the ranks differ in their model, their data or their options" in result.stderr


def test_only_rank_0_needs_the_checkpoint_and_the_folder(command):
    command(*train("--label y --steps 3 --checkpoint saved"))
    first = job(1, train("--label y --steps 6 --resume saved"))
    second = job(1, train("--label y --steps 6 --resume absent", "nowhere/ranks"))
    assert mpirun(*first, ":", *second).returncode == 0
    assert_as_one_rank(command, "--label y --steps 6")


def test_ranks_accumulate_clip_and_validate_as_one_does_and_resume_its_checkpoint(command):
    def tagged(count, length):
        y = np.random.default_rng(length).integers(-1, 3, (count, length))
        return {"x": normal(count, length, 2), "y": np.where(y < 0, -100, y)}

    save("float[n, t, 2] x", "out = MatMul(x, w)", {"w": normal(2, 3)}, **tagged(7, 4))
    np.savez("long.npz", **tagged(4, 5))
    usual = "--data long.npz --validation long.npz --label y --batch 3 --lr 0.1 --warmup 3"
    usual += " --accumulate 2 --clip 0.2"
    command(*train(f"{usual} --steps 2 --checkpoint saved"))
    assert mpirun(*job(2, train(f"{usual} --steps 7 --resume saved"))).returncode == 0
    assert_as_one_rank(command, f"{usual} --steps 7")
    for ours, theirs in zip(validations("ranks.log")[1:], validations("alone.log"), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5)


def test_a_new_head_and_adapters_resume_within_an_epoch_on_any_number_of_ranks(command):
    np.savez("more.npz", **{name: values[:7] for name, values in mlp_data().items()})
    usual = "--data data.npz more.npz --label y --batch 3 --accumulate 2 --classes 5 --lora 2"
    usual += " --optimizer sgd --lr 0.5 --warmup 2"
    command(*train(f"{usual} --steps 3 --checkpoint saved"))
    assert mpirun(*job(2, train(f"{usual} --steps 9 --resume saved"))).returncode == 0
    assert_as_one_rank(command, f"{usual} --steps 9")
    command(*train(f"{usual} --steps 9 --resume saved", "resumed"))
    assert Path("resumed.onnx").read_bytes() == Path("alone.onnx").read_bytes()


def test_ranks_train_adapters_and_a_new_head_and_resume_on_another_number(command):
    usual = "--label y --batch 5 --lr 0.05 --classes 7 --lora 2 --seed 3"
    assert mpirun(*job(2, train(f"{usual} --steps 2 --checkpoint two"))).returncode == 0
    command(*train(f"{usual} --steps 4 --resume two --checkpoint one"))
    assert mpirun(*job(2, train(f"{usual} --steps 6 --resume one"))).returncode == 0
    assert_as_one_rank(command, f"{usual} --steps 6")
