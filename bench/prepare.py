"""Makes the models' missing ONNX files, and the PyTorch environment that exports them."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from cache import cache_folder
from models import EXPORTERS, MODELS, Converted, Model

EXPORT_PACKAGES = ("torchvision", "timm", "transformers", "onnx", "onnxscript")


def run(*command: str | Path) -> None:
    """Sends all that the command prints to standard error: it is progress, not a result."""
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")


def torch_python() -> Path:
    """The interpreter of an environment that has PyTorch, made on first use."""
    environment = cache_folder() / "torch-env"
    python = environment / "bin" / "python"
    complete = environment / "complete"
    if complete.exists():
        return python

    print(f"Installing PyTorch, {', '.join(EXPORT_PACKAGES)} in {environment}", file=sys.stderr)
    shutil.rmtree(environment, ignore_errors=True)
    # conda-forge's PyTorch is built for the CPU alone; PyPI's brings gigabytes of CUDA libraries.
    if shutil.which("micromamba"):
        create = ("micromamba", "create", "--yes", "--override-channels", "-c", "conda-forge")
        packages = ("python=3.12", "pip", "pytorch=*=cpu*", *EXPORT_PACKAGES)
        run(*create, "--prefix", environment, *packages)
        run(python, "-m", "pip", "install", "onnxruntime")
    else:
        run(sys.executable, "-m", "venv", environment)
        run(python, "-m", "pip", "install", "torch", "onnxruntime", *EXPORT_PACKAGES)
    complete.touch()
    return python


def prepare(models: Iterable[Model], exporters: Sequence[str]) -> None:
    """Fetches or exports each file that the cache lacks."""
    for model in models:
        if isinstance(model.source, Converted):
            prepare([MODELS[model.source.original]], EXPORTERS[:1])
        for exporter in map(model.exporter_for, exporters):
            if not model.path(exporter).exists():
                print(f"Making {model.path(exporter)}", file=sys.stderr)
                run(torch_python(), Path(__file__).with_name("export.py"), model.name, exporter)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    arguments = parser.parse_args()
    prepare((MODELS[name] for name in arguments.models), arguments.exporters)


if __name__ == "__main__":
    main()
