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

from folders import BUILD, ROOT
from models import fashion_cnn
from small_models import dense, dense_feed, make_model, port, with_onnxruntime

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
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "mock_cuda"), prepend=":")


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


@pytest.mark.usefixtures("mock_cuda")
def test_asking_for_the_providers_starts_no_driver():
    result = python("""
import ctypes
print(plait.get_available_providers()[0], plait.get_device())
plait.InferenceSession("dense.onnx", providers=["CPUExecutionProvider"])
print(ctypes.CDLL("libcuda.so.1").mock_cuda_count(b"starts"))
print("pocl" in open("/proc/self/maps").read())
""")
    assert result.stdout == "CUDAExecutionProvider GPU\n0\nFalse\n"


def test_a_child_of_fork_is_told_that_its_parent_has_the_gpu():
    result = python(f"""
import os
session = plait.InferenceSession("dense.onnx", providers=["{OPENCL}"])
feed = dict(np.load("feed.npz"))
if os.fork() == 0:
    session.run(None, feed)
os.wait()
np.savez("out.npz", *session.run(None, feed))
""")
    assert "opencl cannot be used in a child of fork" in result.stderr
    assert_right(np.load("out.npz").values())


@pytest.mark.usefixtures("mock_cuda")
def test_a_gpu_that_is_too_old_for_nvrtc_is_told_which_version_serves(command, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_CAPABILITY_MAJOR", "6")
    message = command.refuses(*RUN, "--device", "cuda")
    assert "this GPU is sm_60, but NVRTC 13.0 compiles only for" in message
    assert "nvidia-cuda-nvrtc-cu12" in message


@pytest.mark.parametrize("way", ["CUDA_HOME", "wheel"])
def test_nvrtc_and_its_builtins_are_found_off_the_library_path(way, monkeypatch, tmp_path):
    """The real NVRTC compiles for the mock's GPU, which then cannot load such code."""
    (folder,) = Path(sys.prefix).glob("lib/python3*/site-packages/nvidia/cu13")
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "mock_cuda" / "libcuda.so.1")
    monkeypatch.setenv("CUDA_HOME", str(folder if way == "CUDA_HOME" else tmp_path))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix if way == "wheel" else str(tmp_path))
    # Past the loader's cache, where a toolkit may have put its own.
    system = f"{tmp_path}:{BUILD / 'lib'}"
    loader = ["/lib64/ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", system]
    show = [BUILD / "bin" / "plait", *RUN, "--device", "cuda"]
    result = subprocess.run([*loader, *show], capture_output=True, text=True, check=False)
    assert "cannot load the kernels" in result.stderr


def spread_then_summed(copies):
    """Keeps so many arrays of n * n floats alive at once."""
    nodes = [onnx.helper.make_node("MatMul", ["x", "y"], ["a0"])]
    nodes += [
        onnx.helper.make_node("CumSum", [f"a{i}", "one"], [f"a{i + 1}"]) for i in range(copies)
    ]
    nodes.append(onnx.helper.make_node("Sum", [f"a{i}" for i in range(copies + 1)], ["all"]))
    nodes.append(onnx.helper.make_node("ReduceMin", ["all"], ["out"], keepdims=0))
    ports = [port("x", "f4", ["n", 1]), port("y", "f4", [1, "n"])], [port("out", "f4", [])]
    return make_model(nodes, *ports, one=np.array(1))


def test_opencl_limits_each_array_and_not_the_whole_workspace(command, monkeypatch):
    # GiB. PoCL 3 lets one array have a quarter of it, and PoCL 7 all.
    monkeypatch.setenv("POCL_MEMORY_LIMIT", "1")
    onnx.save(spread_then_summed(2), "large.onnx")
    run = ("run", "large.onnx", "-i", "ones.npz", "-o", "out.npz", "--device", "opencl")
    np.savez("ones.npz", x=np.ones((6000, 1), np.float32), y=np.ones((1, 6000), np.float32))
    command(*run)
    assert np.load("out.npz")["out"] == 3
    np.savez("ones.npz", x=np.ones((17000, 1), np.float32), y=np.ones((1, 17000), np.float32))
    message = command.refuses(*run)
    assert any(f"at most {n} bytes, but one needs 1156000000" in message for n in (2**28, 2**30))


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
