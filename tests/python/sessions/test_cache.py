"""The disk cache, as whole processes use it."""

import fcntl
import json
import os
import re
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest

from folders import BUILD, ROOT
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
    assert len(list(cache.glob("*.entry"))) == 1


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
    assert len(list(cache.glob("*.entry"))) == 1


def kernel_counts(body, expected):
    """Runs a model of `x` and `w`, and gives how many kernels it compiled and how many it found."""
    model = parse(f"float[n, {SIZE}] x", body)
    model.graph.initializer.extend(model_of(1).graph.initializer)
    onnx.save(model, "model.onnx")
    process = start(env=os.environ | {"PLAIT_DEBUG": "1"})
    log = process.communicate()[1].decode()
    assert process.returncode == 0, log
    np.testing.assert_allclose(np.load("out.npz")["out"], expected, rtol=1e-6)
    counts = re.findall(r"kernels: (\d+) compiled, (\d+) from the cache", log)
    return tuple(np.array(counts, int).reshape(-1, 2).sum(axis=0))


def test_an_edited_model_compiles_only_its_new_kernels(cache):
    original = "y = MatMul(x, w) out = Softmax(y)"
    first, found = kernel_counts(original, 1 / SIZE)
    assert (first > 2, found) == (True, 0)
    assert kernel_counts(original, 1 / SIZE) == (0, 0)
    edited = "p = MatMul(x, w) y = Relu(p) out = Softmax(y)"
    assert kernel_counts(edited, 1 / SIZE) == (1, first - 1)
    # Now it has kernels from two files, and leaves out the softmax that lies in the first.
    for entry in cache.glob("*.entry"):
        entry.unlink()
    assert kernel_counts(edited, 1 / SIZE) == (0, first)


@pytest.mark.parametrize("kind", ["entry", "kernels", "index"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-7], lambda b: b[:20] + bytes([b[20] ^ 1]) + b[21:]]
)
def test_a_damaged_file_is_rebuilt(cache, kind, damage):
    body = "out = MatMul(x, w)"
    kernels, _ = kernel_counts(body, SIZE)
    for file in cache.glob(f"*.{kind}"):
        file.write_bytes(damage(file.read_bytes()))
    if kind != "entry":
        next(cache.glob("*.entry")).unlink()
    assert sum(kernel_counts(body, SIZE)) > 0
    assert kernel_counts(body, SIZE)[0] == 0
    next(cache.glob("*.entry")).unlink()
    assert kernel_counts(body, SIZE) == (0, kernels)


def test_processes_that_start_together_leave_one_entry(cache):
    for output, process in [(f"{i}.npz", start(f"{i}.npz")) for i in range(4)]:
        assert_ends_well(process, output)
    assert {file.suffix for file in cache.iterdir()} == {".entry", ".kernels", ".index"}
    (entry,) = cache.glob("*.entry")
    entry.unlink()
    assert kernel_counts("out = MatMul(x, w)", SIZE)[0] == 0


def test_what_earlier_releases_left_is_removed_and_nothing_else(cache):
    assert_ends_well(start())
    own = set(cache.iterdir())
    old = (ROOT / "tests/cases/cache/with_weights.entry").read_bytes()

    def put(name, contents):
        (cache / name).write_bytes(contents)
        return cache / name

    for digit, contents in enumerate([old, old[:-20], old[:100]]):
        put(str(digit) * 32 + ".entry", contents)
        put(str(digit) * 32 + ".draft", contents)
    being_written = put("a" * 32 + ".draft", old)
    foreign = {
        put("b" * 32 + ".entry", b"Another program has the same kind of name."),
        put("b" * 32 + ".draft", b"short"),
        put("c" * 32 + ".backup", old),
        put("mine.entry", old),
    }
    link = cache / ("d" * 32 + ".entry")
    link.symlink_to(cache / "mine.entry")
    with being_written.open("rb") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        assert_ends_well(start())
    assert set(cache.iterdir()) == own | foreign | {being_written, link}


def test_a_folder_that_cannot_be_made_is_no_error(cache):
    cache.write_text("a file")
    assert_ends_well(start())
    assert cache.read_text() == "a file"


def test_an_entry_that_cannot_fit_is_no_error(cache):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert_ends_well(start(preexec_fn=limit_files))
    assert not [*cache.glob("*.entry"), *cache.glob("*.draft")]
