"""The command and the package on GPUs: OpenCL, a CUDA that is missing, and a mock of CUDA."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest

import fashion_cnn
from folders import BUILD, ROOT
from small_models import dense, dense_feed, with_onnxruntime

RUN = ("run", "dense.onnx", "-i", "feed.npz")
OPENCL = "OpenCLExecutionProvider"


@pytest.fixture(autouse=True)
def dense_files(command):
    onnx.save(dense(), "dense.onnx")
    np.savez("feed.npz", **dense_feed(5))


@pytest.fixture
def no_gpus(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))


@pytest.fixture
def mock_cuda(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "mock_cuda"))


def python(program):
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    command = [sys.executable, "-c", f"import numpy as np, plait\n{program}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def assert_right(outputs):
    for ours, theirs in zip(outputs, with_onnxruntime(dense(), dense_feed(5)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.usefixtures("mock_cuda")
def test_devices_are_listed_by_the_names_that_the_flag_takes(command):
    listing = command("devices").stdout
    assert re.search(r"^cuda:0 +Mock GPU, 2\.0 GiB$", listing, re.MULTILINE)
    for device in ("cpu", "opencl:0", "cuda:0"):
        assert f"\n{device} " in f"\n{listing}"
        command(*RUN, "-o", "out.npz", "--device", device)
        assert_right(np.load("out.npz").values())


@pytest.mark.usefixtures("no_gpus")
@pytest.mark.parametrize("device", ["opencl", "cuda"])
def test_a_missing_device_is_an_error_that_says_why(command, device):
    reason = f"there is no {device} device: "
    assert reason in command("devices").stdout
    assert reason in command.refuses(*RUN, "--device", device)
    command(*RUN)


@pytest.mark.parametrize(
    ("device", "status", "message"),
    [
        ("opencl:99", 1, "there is no device opencl:99"),
        ("cpu:1", 1, "only GPUs have indices"),
        ("opencl:x", 2, "expected cpu, reference, opencl[:N] or cuda[:N]"),
        ("tpu", 2, 'not "tpu"'),
    ],
)
def test_a_device_that_makes_no_sense_is_refused(command, device, status, message):
    assert message in command.refuses(*RUN, "--device", device, status=status)


def test_a_program_that_uses_no_gpu_and_no_ranks_loads_none_of_their_libraries():
    result = python("plait.InferenceSession('dense.onnx'); print(open('/proc/self/maps').read())")
    assert "libplait" in result.stdout
    assert not re.search(r"lib(OpenCL|cuda|nvrtc|cublas|mpi)", result.stdout)


def test_the_stage_of_assembly_is_the_kernels_source(command):
    source = command("show", "dense.onnx", "--stage", "asm", "--device", "opencl").stdout
    assert "__kernel" in source
    assert re.search(r"^KERNEL\(\d+\) \w+\(BUFFER", source, re.MULTILINE)


@pytest.mark.usefixtures("mock_cuda")
def test_the_disk_cache_keeps_each_devices_code_apart(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PLAIT_CACHE_MIB")
    for was_cached in (False, True):
        for device in ("cpu", "opencl", "cuda"):
            report = command("bench", "dense.onnx", "--json", "--device", device).stdout
            assert json.loads(report)["from_cache"] == was_cached
    for device in ("opencl", "cuda"):
        command(*RUN, "-o", "out.npz", "--device", device)
        assert_right(np.load("out.npz").values())


def test_a_session_runs_on_opencl():
    assert plait.get_available_providers()[-2:] == ["CPUExecutionProvider", OPENCL]
    session = plait.InferenceSession("dense.onnx", providers=[(OPENCL, {"device_id": "0"})])
    assert session.get_providers() == [OPENCL]
    assert_right(session.run(None, dense_feed(5)))
    with pytest.raises(plait.Error, match="no device opencl:7"):
        session.set_providers([OPENCL], [{"device_id": 7}])
    with pytest.raises(plait.Error, match="device_id must be a whole number"):
        session.set_providers([OPENCL], [{"device_id": -1}])
    assert_right(session.run(None, dense_feed(5)))


ON_CUDA = """
session = plait.InferenceSession("dense.onnx", providers=["CUDAExecutionProvider"])
np.savez("out.npz", *session.run(None, dict(np.load("feed.npz"))))
print(plait.get_device(), plait.get_available_providers()[0])
"""


@pytest.mark.usefixtures("mock_cuda")
def test_a_session_runs_on_cuda():
    assert python(ON_CUDA).stdout == "GPU CUDAExecutionProvider\n"
    assert_right(np.load("out.npz").values())


@pytest.mark.usefixtures("no_gpus")
def test_a_session_does_not_move_to_the_cpu_by_itself():
    assert "CUDAExecutionProvider: there is no cuda device" in python(ON_CUDA).stderr


def test_the_bundled_classifier_gives_the_cpus_scores():
    fashion_cnn.write_data(Path("data.npz"), 9)
    path = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"
    cpu, gpu = (
        plait.InferenceSession(path, providers=[p]) for p in ("CPUExecutionProvider", OPENCL)
    )
    feed = {cpu.get_inputs()[0].name: np.load("data.npz")["images"]}
    np.testing.assert_allclose(gpu.run(None, feed), cpu.run(None, feed), rtol=1e-4, atol=1e-4)


def test_the_cnn_trains_on_opencl_as_on_the_cpu(command):
    fashion_cnn.write_model(Path("cnn.onnx"))
    fashion_cnn.write_data(Path("data.npz"), 1000)
    losses = {}
    for device in ("cpu", "opencl"):
        files = ("--data", "data.npz", "-o", f"{device}.onnx", "--log", "log")
        command("train", "cnn.onnx", *files, "--label", "labels", "--precise", "--device", device)
        losses[device] = [json.loads(line)["loss"] for line in Path("log").read_text().splitlines()]
    np.testing.assert_allclose(losses["opencl"][:10], losses["cpu"][:10], atol=1e-4)
    data = np.load("data.npz")
    (logits,) = with_onnxruntime(onnx.load("opencl.onnx"), {"images": data["images"]})
    assert np.mean(logits.argmax(axis=1) == data["labels"]) > 0.6
