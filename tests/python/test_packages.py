"""How `make` gets its dependencies on systems other than Debian 12. Nothing is downloaded."""

import gzip
import shutil
import subprocess
import sys

import pytest

from folders import ROOT
from models.fashion_cnn import DATASET

PACKAGES = ROOT / "scripts" / "packages"
LABELS = "t10k-labels-idx1-ubyte.gz"


def fetch(source, folder):
    command = [
        sys.executable,
        PACKAGES / "fetch_fashion_mnist.py",
        folder,
        "--url",
        source.as_uri(),
    ]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_data_set_is_fetched_once(tmp_path):
    assert fetch(DATASET, tmp_path).returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in DATASET.iterdir()}
    assert (tmp_path / LABELS).read_bytes() == (DATASET / LABELS).read_bytes()
    assert fetch(tmp_path / "absent", tmp_path).returncode == 0


@pytest.mark.parametrize(
    "contents",
    [gzip.compress(b"other"), gzip.compress(b"cut")[:-4], b"<html>"],
    ids=["other", "cut", "html"],
)
def test_a_wrong_download_is_not_kept(tmp_path, contents):
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(contents)
    result = fetch(tmp_path, tmp_path / "out")
    assert result.returncode == 1
    assert "Cannot get Fashion-MNIST" in result.stderr
    assert list((tmp_path / "out").iterdir()) == []


@pytest.fixture
def create(tmp_path):
    """Runs the script with a PATH that has no package manager."""
    (tmp_path / "bin").mkdir()
    for program in ("bash", "cat", "dirname", "mkdir"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    usual = {
        "PATH": tmp_path / "bin",
        "CONDA_FOLDER": tmp_path,
        "BUILD_ENVIRONMENT": tmp_path / "build",
    }

    def run(group, **variables):
        command = [PACKAGES / "create_environments.sh", group]
        return subprocess.run(
            command, env=usual | variables, capture_output=True, text=True, check=False
        )

    return run


def test_a_system_without_a_package_manager_is_told_so(create):
    result = create("build")
    assert result.returncode == 1
    assert "needs micromamba, mamba or conda" in result.stderr


def test_an_active_environment_needs_no_package_manager(create, tmp_path):
    assert create("build", BUILD_ENVIRONMENT=tmp_path / "active").returncode == 0


def test_an_environment_is_created_once(create, tmp_path):
    conda = tmp_path / "conda"
    conda.write_text(f'#!/bin/sh\necho "$*" >>{tmp_path}/calls\nmkdir {tmp_path}/build\n')
    conda.chmod(0o755)
    assert [create("build", CONDA_EXE=conda).returncode for _ in range(2)] == [0, 0]
    (call,) = (tmp_path / "calls").read_text().splitlines()
    assert call.endswith(f"--prefix {tmp_path}/build --file environment.yml")
