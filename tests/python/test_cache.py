"""The disk cache, as whole processes use it."""

import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest

from folders import BUILD
from onnx_models import parse

SIZE = 64
X = np.ones((2, SIZE), np.float32)


def model_of(weight):
    model = parse(f"float[n, {SIZE}] x", "out = MatMul(x, w)")
    weights = np.full((SIZE, SIZE), weight, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def weight_seen(model, **options):
    session = plait.InferenceSession(model, plait.SessionOptions(**options))
    return session.run(None, {"x": X})[0].mean() / SIZE


def start(output="out.npz", *flags, **settings):
    command = [BUILD / "bin" / "plait", "run", "model.onnx", "-i", "x=x.npy", "-o", output, *flags]
    return subprocess.Popen(command, stderr=subprocess.PIPE, **settings)


def assert_ends_well(process, output="out.npz"):
    assert (process.communicate()[1], process.returncode) == (b"", 0)
    assert (np.load(output)["out"] == SIZE).all()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PLAIT_CACHE_MIB")
    onnx.save(model_of(1), "model.onnx")
    np.save("x.npy", X)
    return tmp_path / "cache"


def test_bench_tells_a_hit_from_a_compilation(cache, command):
    def is_hit(*flags):
        return json.loads(command("bench", "model.onnx", "--json", *flags).stdout)["from_cache"]

    assert not is_hit()
    assert is_hit("--threads", 1)
    assert not is_hit("--no-cache")
    assert "from the cache" in command("bench", "model.onnx").stdout
    assert len(list(cache.iterdir())) == 1


def test_nothing_is_written_when_it_is_off(cache, monkeypatch):
    assert_ends_well(start("out.npz", "--no-cache"))
    assert weight_seen("model.onnx", cache=False) == 1
    monkeypatch.setenv("PLAIT_CACHE_MIB", "0")
    assert weight_seen("model.onnx") == 1
    assert not cache.exists()


def test_the_environment_chooses_the_folder(cache, monkeypatch):
    monkeypatch.setenv("HOME", str(cache / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache / "xdg"))
    for variable, folder in [
        ("PLAIT_CACHE_DIR", cache),
        ("XDG_CACHE_HOME", cache / "xdg" / "plait"),
        ("HOME", cache / "home" / ".cache" / "plait"),
    ]:
        weight_seen("model.onnx")
        assert len(list(folder.glob("*.entry"))) == 1
        monkeypatch.delenv(variable)
    assert weight_seen("model.onnx") == 1


@pytest.mark.parametrize("file", ["model.onnx", "weights.bin"])
def test_weights_that_change_in_place_are_seen_though_size_and_time_stay(cache, file):
    external = file != "model.onnx"
    onnx.save(model_of(1), "model.onnx", save_as_external_data=external, location=file)
    assert weight_seen("model.onnx") == 1
    before = Path(file).stat()
    with Path(file).open("r+b") as stream:
        changed = stream.read().replace(np.float32(1).tobytes(), np.float32(2).tobytes())
        stream.seek(0)
        stream.write(changed)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert weight_seen("model.onnx") == 2
    assert weight_seen(model_of(2).SerializeToString()) == 2
    assert len(list(cache.iterdir())) == 2


def test_a_damaged_entry_is_rebuilt(cache):
    weight_seen("model.onnx")
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    for damaged in [b"", whole[:-1000], whole[:-1000] + b"\x7f" + whole[-999:]]:
        entry.write_bytes(damaged)
        assert weight_seen("model.onnx") == 1
        assert entry.stat().st_size == len(whole)
        assert entry.read_bytes()[-2000:-16] == whole[-2000:-16]


def test_processes_that_start_together_leave_one_entry(cache):
    for output, process in [(f"{i}.npz", start(f"{i}.npz")) for i in range(4)]:
        assert_ends_well(process, output)
    assert [file.suffix for file in cache.iterdir()] == [".entry"]


def test_a_folder_that_cannot_be_made_is_no_error(cache):
    cache.write_text("a file")
    assert_ends_well(start())
    assert cache.read_text() == "a file"


def test_an_entry_that_cannot_fit_is_no_error(cache):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert_ends_well(start(preexec_fn=limit_files))
    assert not list(cache.iterdir())
