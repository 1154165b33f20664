"""Full disks, kills, files that lie about their size, and names that are meant to do harm."""

import io
import itertools
import json
import os
import pickle
import re
import resource
import signal
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from folders import BUILD
from small_models import dense, dense_feed, identity, make_model, port

PLAIT = BUILD / "bin" / "plait"
TRAIN = ["train", "dense.onnx", "--data", "data.npz", "--label", "labels", "--steps", "1"]
WRITERS = {
    "run": (["run", "dense.onnx", "-i", "feed.npz", "-o", "out.npz"], ["out.npz"]),
    "convert": (["convert", "dense.onnx", "-o", "out.plait"], ["out.plait"]),
    "compile": (["compile", "dense.onnx", "-o", "."], ["model.h", "libmodel.a"]),
    "train": ([*TRAIN, "-o", "out.onnx", "--checkpoint", "saved"], ["out.onnx", "saved"]),
    "bench": (
        ["bench", "dense.onnx", "--dim", "batch=1", "--profile", "trace.json"],
        ["trace.json"],
    ),
}


@pytest.fixture(scope="module")
def failing_writes(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "failing_writes.so"
    source = Path(__file__).with_name("failing_writes.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("kills", [False, True])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_mishap_at_any_write_leaves_each_file_old_or_whole(failing_writes, writer, kills):
    arguments, names = WRITERS[writer]
    onnx.save(dense(), "dense.onnx")
    np.savez("feed.npz", **dense_feed(2))
    np.savez("data.npz", **dense_feed(2), labels=[0, 1])
    seen = []
    for writes in itertools.count():
        for name in names:
            Path(name).write_text("old")
        settings = {"LD_PRELOAD": str(failing_writes), "WRITES_LEFT": str(writes)} | (
            {"KILLS": "1"} if kills else {}
        )
        result = subprocess.run([PLAIT, *arguments], env=os.environ | settings, capture_output=True)
        contents = [Path(name).read_bytes() for name in names]
        if result.returncode == 0:
            break
        assert result.returncode == (-signal.SIGKILL if kills else 1)
        assert kills or (b"No space left" in result.stderr and not list(Path().glob(".*")))
        seen.append(contents)
    assert seen
    assert b"old" not in contents
    for before in seen:
        assert all(found in (b"old", whole) for found, whole in zip(before, contents, strict=True))


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def lying_archive(method):
    """Its one member says in every place that it has 3 GB."""
    header = npy_header((750_000_000,))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("x.npy", header)
    data = bytearray(file.getvalue())
    for place in (22, data.index(b"PK\1\2") + 24):
        struct.pack_into("<I", data, place, 3_000_000_000 + len(header))
    return bytes(data)


def model_with_weight(dims):
    model = make_model([helper.make_node("Identity", ["w"], ["y"])], [], [port("y", "f4", None)])
    model.graph.initializer.add(name="w", data_type=1, dims=dims, raw_data=bytes(4))
    return model.SerializeToString()


def safetensors_file(header):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text


HUGE_TENSOR = {"dtype": "F32", "shape": [2**33], "data_offsets": [0, 2**35]}
BAD_FILES = {
    "long.npy": (npy_header((2**33,)), "truncated"),
    "vast.npy": (npy_header((2**30, 2**30)), "too large"),
    "hollow.npy": (npy_header((0, 2**40, 2**40)), "too large"),
    "rank.npy": (npy_header((1,) * 65) + bytes(4), "rank of 65 is too high: the limit is 64"),
    "header.npy": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "claims 4294967295 bytes"),
    "pickle.npy": (pickle.dumps(np.zeros(3)), "pickled"),
    "stored.npz": (lying_archive(zipfile.ZIP_STORED), "more than it holds"),
    "deflated.npz": (lying_archive(zipfile.ZIP_DEFLATED), "more than it holds"),
    "long.onnx": (model_with_weight([2**33]), "has 4 bytes of data"),
    "vast.onnx": (model_with_weight([2**40, 2**40]), "too large"),
    "weight_rank.onnx": (model_with_weight([1] * 65), "too high"),
    "input_rank.onnx": (identity("f4", [1] * 10_000).SerializeToString(), "too high"),
    "header.plait": (struct.pack("<Q", 2**40) + b"{}", "header"),
    "nested.plait": (struct.pack("<Q", 500_000) + b'{"a":' * 100_000, "nested too deeply"),
    "long.plait": (
        safetensors_file({"__metadata__": {"plait": '{"version": 1}'}, "w": HUGE_TENSOR}),
        "long.plait",
    ),
}


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("name", BAD_FILES)
def test_a_file_past_a_limit_is_refused_in_little_memory(name):
    contents, cause = BAD_FILES[name]
    Path(name).write_bytes(contents)
    onnx.save(identity("f4", ["n"]), "model.onnx")
    inputs = {".npy": ["model.onnx", "-i", f"x={name}"], ".npz": ["model.onnx", "-i", name]}
    result = subprocess.run(
        [PLAIT, "run", *inputs.get(Path(name).suffix, [name])],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert cause in result.stderr
    assert "memory" not in result.stderr


HARMFUL = '../\x1b]0;title\x07\x9b2J\u202e\r\nplait: "<&>\\'
# libzip takes a name with a control character for one that is not UTF-8.
HARMFUL_KEY = HARMFUL.encode("ascii", "ignore").decode()
STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def harmful_model(command):
    node = helper.make_node("Mul", [HARMFUL_KEY, "w" + HARMFUL], ["/" + HARMFUL_KEY], name=HARMFUL)
    ports = [port(HARMFUL_KEY, "f4", [HARMFUL, 2])], [port("/" + HARMFUL_KEY, "f4", [HARMFUL, 2])]
    onnx.save(make_model([node], *ports, **{"w" + HARMFUL: np.full(2, 2, "f4")}), "model.onnx")
    np.savez("feed.npz", **{HARMFUL_KEY: np.ones((3, 2), "f4")})
    np.savez("data.npz", **{HARMFUL_KEY: np.ones((3, 2), "f4")}, labels=[0, 1, 0])


@pytest.mark.usefixtures("harmful_model")
@pytest.mark.parametrize(
    "arguments",
    [
        "show",
        "show --stage graph",
        "show --stage optimized --format dot",
        "show --stage loops",
        "show --stage asm",
        "run",
        "run -i feed.npz",
        "bench --profile trace.json",
        "train --data data.npz --label labels -o out.onnx",
    ],
)
def test_a_name_cannot_steer_the_terminal(arguments):
    verb, *flags = arguments.split()
    result = subprocess.run([PLAIT, verb, "model.onnx", *flags], capture_output=True)
    assert result.returncode == (arguments == "run")
    printed = (result.stdout + result.stderr).decode()
    assert STEERING.search(printed) is None
    assert '\nplait: "' not in printed


@pytest.mark.usefixtures("harmful_model")
def test_a_name_comes_through_json_and_archives_as_it_is(command):
    printed = command("show", "model.onnx", "--format", "json").stdout
    assert STEERING.search(printed) is None
    assert json.loads(printed)["outputs"][0]["name"] == "/" + HARMFUL_KEY
    assert json.dumps(HARMFUL) in json.dumps(json.loads(printed))
    command("run", "model.onnx", "-i", "feed.npz", "-o", "out.npz")
    assert np.load("out.npz")["/" + HARMFUL_KEY].tolist() == [[2, 2]] * 3
