"""The wheel that `make wheel` has made, in a Debian that has only Python and pip."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tensor_example
from consumer import CLASSIFIER, run
from folders import ROOT

pytestmark = pytest.mark.debian

SYSTEM = ROOT / "build-wheel-root"
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
IMAGES = np.random.default_rng(0).random((8, 1, 28, 28), np.float32)

# The mounts end with the command. $0 is the root, and $1 the folder that becomes its /work.
ENTER = """
mount --rbind /dev "$0/dev"; mount --rbind /proc "$0/proc"; mount --bind "$1" "$0/work"; shift
exec chroot --userspec={}:{} "$0" env -i --chdir=/work HOME=/work PATH=/work/env/bin:/usr/bin "$@"
"""


def run_inside(*command):
    """As this user, with the current folder, and with nothing else of this machine's."""
    enter = ENTER.format(os.geteuid(), os.getegid())
    return run(*AS_ROOT, "unshare", "--mount", "sh", "-ec", enter, SYSTEM, Path.cwd(), *command)


@pytest.fixture(scope="module")
def wheel():
    (path,) = (ROOT / "dist").glob("plait-*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The root is kept for later runs. Each installs into a new folder outside it."""
    if not (SYSTEM / "work").exists():
        run(*AS_ROOT, "rm", "-rf", SYSTEM)
        only_python = "--variant=minbase", "--include=python3-venv"
        run(*AS_ROOT, "debootstrap", *only_python, "bookworm", SYSTEM)
        run(*AS_ROOT, "mkdir", SYSTEM / "work")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("wheel"))
        run(sys.executable, "-m", "pip", "download", "--quiet", "--dest", "wheels", wheel)
        run_inside("python3", "-m", "venv", "env")
        run_inside("pip", "install", "--quiet", "--no-index", "--find-links", "wheels", "plait")
        shutil.copy(CLASSIFIER, ".")
        np.savez("images", image=IMAGES, label=np.arange(len(IMAGES)))
        np.save("image", IMAGES)
        yield


def assert_classifies(logits, model="classifier.onnx"):
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"image": IMAGES})
    np.testing.assert_allclose(logits, expected, atol=1e-4)


@pytest.mark.usefixtures("installed")
def test_the_root_has_no_compiler_and_none_of_the_libraries():
    packages = run_inside("dpkg-query", "--show", "--showformat=${Package}\n").split()
    assert "python3" in packages
    unwanted = r"gcc(-\d+)?|g\+\+.*|clang.*|binutils|.*llvm.*|libzip.*|libfmt.*|.*-dev"
    assert [name for name in packages if re.fullmatch(unwanted, name)] == []


@pytest.mark.usefixtures("installed")
def test_a_session_runs():
    script = """import numpy, plait
session = plait.InferenceSession("classifier.onnx")
numpy.save("logits", session.run(None, {"image": numpy.load("image.npy")})[0])"""
    run_inside("python", "-c", script)
    assert_classifies(np.load("logits.npy"))


@pytest.mark.usefixtures("installed")
def test_jit_grad_and_training_run():
    tensor_example.write_files()
    run_inside("python", "-c", tensor_example.SOURCE + tensor_example.REPORT)
    tensor_example.check_files()


@pytest.mark.usefixtures("installed")
def test_the_command_trains_runs_and_exports():
    run_inside("plait", "train", "classifier.onnx", "--data", "images.npz", "--label", "label",
               "--steps", "2", "--batch", "4", "-o", "trained.onnx")  # fmt: skip
    assert Path("trained.onnx").read_bytes() != CLASSIFIER.read_bytes()
    run_inside("plait", "run", "trained.onnx", "-i", "image=image.npy", "-o", "out.npy")
    assert_classifies(np.load("out.npy"), "trained.onnx")
    run_inside("plait", "compile", "trained.onnx", "--target", "aarch64-linux-gnu", "-o", "arm")
    assert "model_run" in run("nm", "arm/libmodel.a")


@pytest.mark.usefixtures("installed")
def test_the_command_has_its_own_exit_status_and_ends_quietly_on_a_closed_pipe():
    assert run_inside("sh", "-c", "plait run absent.onnx 2>/dev/null; echo $?") == "1\n"
    closed = "(plait show classifier.onnx --stage asm | true) 2>&1"
    assert run_inside("sh", "-c", closed) == ""


def test_the_licences_cover_each_library_in_the_wheel(wheel):
    archive = zipfile.ZipFile(wheel)
    (notices,) = (name for name in archive.namelist() if name.endswith("/THIRD_PARTY_LICENSES"))
    libraries = set(re.findall(r"plait\.libs/(lib\w+)-", " ".join(archive.namelist())))
    assert "libzip" in libraries
    assert libraries - set(re.findall(r"\w+", archive.read(notices).decode())) == set()


def test_the_wheel_asks_for_the_glibc_of_debian_12_at_most(wheel):
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 36
