"""Plait as a guest in a program that has MPI of its own, or little memory."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from folders import BUILD, ROOT
from small_models import dense
from training_cases import mlp, mlp_data

# Naming the communicator gives the program a copy of it, which Open MPI then uses too.
STARTS_MPI = """
#include <plait/plait.hpp>
#include <iostream>

extern "C" {
extern char ompi_mpi_comm_world[];
int MPI_Init(int*, char***);
int MPI_Barrier(void*);
int MPI_Finalize();
}

int main() {
  MPI_Init(nullptr, nullptr);
  const auto total = [] { return plait::ranks::all_reduce(plait::full({}, 1.5F)).item<float>(); };
  const float sum = total();
  const bool speaks = plait::ranks::own() == 0;
  MPI_Barrier(ompi_mpi_comm_world);
  MPI_Finalize();
  try {
    total();
  } catch (const plait::Error& error) {
    if (speaks) std::cout << sum << " " << error.what();
  }
}
"""


def test_a_program_may_start_and_end_mpi_itself(tmp_path):
    (tmp_path / "main.cpp").write_text(STARTS_MPI)
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lplait", "-l:libmpi.so.40"]
    compiler = ["c++", "-std=c++20", f"-I{ROOT}/include"]
    subprocess.run([*compiler, "main.cpp", *libraries], cwd=tmp_path, check=True)
    job = [ROOT / "scripts" / "mpirun_here.sh", "-n", "2", tmp_path / "a.out"]
    said = subprocess.run(job, capture_output=True, text=True, check=True, timeout=120).stdout
    assert said.startswith("3 ")
    assert "the program has called MPI_Finalize" in said


def test_a_task_of_slurm_trains_alone_without_mpi(command, monkeypatch, tmp_path):
    onnx.save(mlp(), "model.onnx")
    np.savez("data.npz", **mlp_data())
    (tmp_path / "libmpi.so.40").write_text("This would not load.")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PMIX_RANK", "3")
    command(
        "train",
        "model.onnx",
        "--data",
        "data.npz",
        "--label",
        "target",
        "--loss",
        "mse",
        "-o",
        "out.onnx",
    )
    onnx.checker.check_model("out.onnx")


# Compiles with ever more room, until it fits.
SHORT_OF_MEMORY = """
import resource, numpy as np, plait

model = open("dense.onnx", "rb").read()
def used():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()

refusals = 0
for room in range(0, 1 << 30, {step}):
    resource.setrlimit(resource.RLIMIT_AS, (used() + room, -1))
    try:
        session = plait.InferenceSession(model)
        break
    except (plait.Error, MemoryError) as error:
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        refusals += "too little to compile" in str(error)
resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
print(refusals > 0, len(session.get_inputs()))
"""


@pytest.mark.parametrize("step", [50_000, 130_000, 410_000])
@pytest.mark.usefixtures("command")
def test_running_out_of_memory_while_compiling_is_an_error(step):
    onnx.save(dense(), "dense.onnx")
    result = subprocess.run(
        [sys.executable, "-c", SHORT_OF_MEMORY.format(step=step)],
        env={**os.environ, "PYTHONPATH": str(BUILD / "python")},
        capture_output=True,
        text=True,
        check=False,
        timeout=120,
    )
    assert result.stdout == f"True {len(dense().graph.input)}\n", result.stderr
