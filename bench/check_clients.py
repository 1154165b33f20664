"""Checks libraries that are built on ONNX Runtime, unchanged, under `plait.patch_onnxruntime()`.

It installs them in an environment of their own, and runs clients.py there with this build of Plait.
Its arguments are passed on.
"""

import shutil
import sys
from pathlib import Path

from harness.cache import cache_folder
from prepare import run

CLIENTS = ("fastembed", "optimum-onnx", "sentence-transformers")


def clients_python() -> Path:
    """It is not `torch_python`, because Optimum holds transformers back at an older release."""
    environment = cache_folder() / "clients-env"
    python, complete = environment / "bin" / "python", environment / "complete"
    # The build's module imports only into the release of Python that it was compiled for.
    release = f"python={sys.version_info.major}.{sys.version_info.minor}"
    wanted = ", ".join((release, *CLIENTS))
    if complete.exists() and complete.read_text() == wanted:
        return python

    print(f"Installing {wanted} in {environment}", file=sys.stderr)
    shutil.rmtree(environment, ignore_errors=True)
    if shutil.which("micromamba"):
        channel = ("--override-channels", "-c", "conda-forge")
        packages = (release, "pip", "pytorch=*=cpu*", "onnxruntime=*=*cpu")
        run("micromamba", "create", "--yes", *channel, "--prefix", environment, *packages)
    else:
        run(sys.executable, "-m", "venv", environment)
    run(python, "-m", "pip", "install", "--no-compile", "onnxruntime", "ml_dtypes", *CLIENTS)
    complete.write_text(wanted)
    return python


if __name__ == "__main__":
    run(clients_python(), Path(__file__).with_name("clients.py"), *sys.argv[1:])
