"""The option `fast`, through each interface that has it."""

import json
import platform
import re
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest
from onnx import helper, numpy_helper

from small_models import make_model, port

# Weights that overflow the level 2 cache, for a batch, make 16 bits the faster way on every CPU.
SIZE = 1024
WEIGHTS = np.random.default_rng(0).standard_normal((SIZE, SIZE), np.float32) / 32
X = np.random.default_rng(1).standard_normal((70, SIZE), np.float32)
EXACT = X.astype("f8") @ WEIGHTS
IS_X86 = platform.machine() == "x86_64"


@pytest.fixture(autouse=True)
def files(command):
    ports = [port("x", "f4", ["batch", SIZE])], [port("y", "f4", ["batch", SIZE])]
    onnx.save(
        make_model([helper.make_node("MatMul", ["x", "w"], ["y"])], *ports, w=WEIGHTS), "model.onnx"
    )
    np.save("x.npy", X)


def error_of(y, exact=EXACT):
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


def is_rounded(y):
    """Its error is that of 16-bit factors: more than f32's, and far less than bf16's."""
    assert error_of(y) < 5e-4
    return error_of(y) > 1e-5


def by_session(x=X, **options):
    session = plait.InferenceSession("model.onnx", plait.SessionOptions(**options))
    return session.run(None, {"x": x})[0]


def by_command(command, *flags, model="model.onnx"):
    command("run", model, "-i", "x=x.npy", "-o", "y.npz", *flags)
    return np.load("y.npz")["y"]


def test_a_session_rounds_only_when_it_is_asked_to():
    assert is_rounded(by_session(fast=True))
    assert not is_rounded(by_session())


def test_a_row_has_the_same_bits_at_any_thread_count_and_in_any_batch():
    together = by_session(fast=True, intra_op_num_threads=1)
    assert by_session(fast=True, intra_op_num_threads=3).tobytes() == together.tobytes()
    assert by_session(X[5:6], fast=True).tobytes() == together[5].tobytes()


def test_a_session_with_state_rounds_too():
    options = plait.SessionOptions(fast=True)
    session = plait.StatefulSession("model.onnx", options, keep={"y": "x"})
    session.set_state("x", X)
    session.run(None, {})
    assert is_rounded(session.get_state("x"))


def test_run_gives_a_sessions_bits_from_either_kind_of_file(command):
    command("convert", "model.onnx", "-o", "model.plait")
    for model in ("model.onnx", "model.plait"):
        assert (
            by_command(command, "--fast", model=model).tobytes() == by_session(fast=True).tobytes()
        )


def test_check_finds_the_rounding_only_at_a_fine_tolerance(command):
    Path("test_data_set_0").mkdir()
    for name, array in (("input", X), ("output", EXACT.astype("f4"))):
        onnx.save_tensor(numpy_helper.from_array(array), f"test_data_set_0/{name}_0.pb")
    fine = ("check", ".", "--rtol", 0, "--atol", 2e-5)
    assert "ok" in command(*fine).stdout
    assert "FAIL" in command(*fine, "--fast", status=1).stdout
    assert "ok" in command("check", ".", "--atol", 2e-3, "--fast").stdout


def test_show_has_the_activations_in_16_bits(command):
    show = ("show", "model.onnx", "--stage", "optimized")
    assert "i16[batch, 1024]" in command(*show, "--fast").stdout
    assert "i16" not in command(*show).stdout


def test_the_disk_cache_keeps_fast_and_f32_apart(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PLAIT_CACHE_MIB")
    for _ in ("compiled", "cached"):
        assert not is_rounded(by_command(command))
        assert is_rounded(by_command(command, "--fast"))
    assert len(list(Path("cache").glob("*.entry"))) == 2
    assert json.loads(command("bench", "model.onnx", "--fast", "--json").stdout)["from_cache"]


def test_training_follows_the_losses_of_f32(command):
    np.savez("data.npz", x=X[:64], labels=np.arange(64))

    def losses(*flags):
        files = ("--data", "data.npz", "-o", "trained.onnx", "--log", "log")
        command("train", "model.onnx", *files, "--label", "labels", "--steps", 6, *flags)
        return np.array([json.loads(line)["loss"] for line in Path("log").read_text().splitlines()])

    fast, plain = losses("--fast"), losses()
    assert fast[-1] < fast[0] - 1
    assert error_of(fast, plain) < 2e-3
    # Elsewhere, 16 bits are no faster for weights that change.
    assert (fast != plain).any() or not IS_X86


@pytest.mark.parametrize(
    "words",
    [
        "run model.onnx -i x=x.npy -o y.npz",
        "check .",
        "bench model.onnx",
        "show model.onnx",
        "train model.onnx --data x.npz --label labels -o trained.onnx",
        "compile model.onnx -o .",
    ],
    ids=lambda words: words.split()[0],
)
def test_with_precise_it_is_an_error(command, words):
    message = command.refuses(*words.split(), "--fast", "--precise", status=2)
    assert "--fast" in message
    assert "--precise" in message


def test_with_precise_a_session_is_an_error():
    with pytest.raises(plait.Error, match=r"fast.*precise|precise.*fast"):
        by_session(fast=True, precise=True)


def test_it_rounds_when_plait_is_held_to_avx2(command, monkeypatch):
    monkeypatch.setenv("PLAIT_MAX_ISA", "avx2")
    assert is_rounded(by_command(command, "--fast"))
    code = command("show", "model.onnx", "--stage", "asm", "--fast").stdout
    assert not re.search("zmm|vpdp", code)
    assert ("vpmaddwd" in code) == IS_X86


def test_an_unknown_instruction_set_is_an_error(command, monkeypatch):
    monkeypatch.setenv("PLAIT_MAX_ISA", "avx3")
    message = command.refuses("run", "model.onnx", "-i", "x=x.npy", "-o", "y.npz")
    assert re.search(r'PLAIT_MAX_ISA is "avx3".* avx2, ', message)
