"""Makes the models' missing ONNX files, and the environment that has PyTorch and JAX."""

import argparse
import importlib.metadata
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.cache import cache_folder
from models.catalog import EXPORTERS, MODELS, Converted, Model

PACKAGES = ("torchvision", "timm", "transformers", "safetensors", "onnx", "onnxscript", "jax")
# These come from PyPI in any case.
PYPI_PACKAGES = ("onnxruntime", "peft")


def run(*command: str | Path) -> None:
    """Sends all that the command prints to standard error: it is progress, not a result."""
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")


def install_from_conda(environment: Path) -> None:
    """conda-forge's PyTorch is built for the CPU alone; PyPI's brings gigabytes of CUDA.

    OpenBLAS is for the CPUs on which MKL is slow. This build shares PyTorch's OpenMP threads.
    """
    verb = "install" if environment.exists() else "create"
    channel = ("--override-channels", "-c", "conda-forge")
    builds = ("pytorch=*=cpu*", "jaxlib=*=cpu*", "libopenblas=*=openmp*")
    packages = ("python=3.12", "pip", *builds, *PACKAGES)
    run("micromamba", verb, "--yes", *channel, "--prefix", environment, *packages)
    run(environment / "bin" / "python", "-m", "pip", "install", *PYPI_PACKAGES)


def install_from_pip(environment: Path) -> None:
    run(sys.executable, "-m", "venv", environment)
    run(environment / "bin" / "python", "-m", "pip", "install", "torch", *PYPI_PACKAGES, *PACKAGES)


def torch_python() -> Path:
    """The interpreter of an environment that has PyTorch and JAX, made on first use."""
    environment = cache_folder() / "torch-env"
    complete, wanted = environment / "complete", ", ".join((*PACKAGES, *PYPI_PACKAGES))
    if not complete.exists():
        shutil.rmtree(environment, ignore_errors=True)
    if not complete.exists() or complete.read_text() != wanted:
        print(f"Installing PyTorch, {wanted} in {environment}", file=sys.stderr)
        made_by_pip = (environment / "pyvenv.cfg").exists()
        use_conda = shutil.which("micromamba") and not made_by_pip
        (install_from_conda if use_conda else install_from_pip)(environment)
        complete.write_text(wanted)
    return environment / "bin" / "python"


def framework_versions() -> dict[str, str]:
    """Of those that are installed."""
    folders = [str(path) for path in cache_folder().glob("torch-env/lib/python*/site-packages")]
    return {
        name: found.version
        for name in ("torch", "jax", "peft")
        for found in importlib.metadata.distributions(name=name, path=folders)
    }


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
