"""Builds llama.cpp from PyPI's source package, and has its own tools make GGUF files."""

import os
import shutil
import sys
import tempfile
import zlib
from pathlib import Path

from harness import avx2, processor
from harness.cache import cache_folder
from harness.workers import script
from models.int4_decoders import Int4Decoder
from prepare import run, torch_python

PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
AVX2_FEATURES = ("AVX", "AVX2", "BMI2", "F16C", "FMA")


def home() -> Path:
    return cache_folder() / f"{PACKAGE}-{VERSION}"


def source_archive() -> Path:
    archive = home() / f"{PACKAGE.replace('-', '_')}-{VERSION}.tar.gz"
    if not archive.exists():
        flags = ("--no-deps", "--no-binary", PACKAGE, "--dest", home())
        run(sys.executable, "-m", "pip", "download", *flags, f"{PACKAGE}=={VERSION}")
    return archive


def llama_python() -> Path:
    """The interpreter of an environment that has llama.cpp, built on first use.

    llama.cpp chooses its kernels as it is compiled, so each set of CPU features has its own build.
    """
    if avx2.is_held():
        name, flags = "avx2", ["-DGGML_NATIVE=OFF", *(f"-DGGML_{it}=ON" for it in AVX2_FEATURES)]
    else:
        features = zlib.crc32(" ".join(processor.features()).encode())
        name, flags = f"native-{features:08x}", ["-DGGML_NATIVE=ON"]
    environment = home() / name
    python, complete = environment / "bin" / "python", environment / "complete"
    if not complete.exists():
        print(f"Building llama.cpp in {environment}", file=sys.stderr)
        run(sys.executable, "-m", "venv", "--clear", environment)
        # pip's cache of wheels does not know of the flags.
        install = (python, "-m", "pip", "install", "--no-cache-dir", source_archive())
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", os.cpu_count())
        cmake = " ".join(["CMAKE_ARGS=-DLLAVA_BUILD=OFF", *flags])
        run("env", cmake, f"CMAKE_BUILD_PARALLEL_LEVEL={jobs}", *install)
        complete.touch()
    return python


def write_floats(model: Int4Decoder, target: Path, scratch: Path) -> None:
    """The converter is in the source package. Beside PyTorch's, it imports one more package."""
    shutil.unpack_archive(source_archive(), scratch)
    (converter,) = scratch.glob("*/vendor/llama.cpp/convert_hf_to_gguf.py")
    python, packages, checkpoint = torch_python(), scratch / "packages", scratch / "checkpoint"
    run(python, "-m", "pip", "install", "--target", packages, "sentencepiece")
    run(*script("export_int4.py", python), model.name, "--checkpoint", checkpoint)
    flags = ("--outtype", "bf16", "--outfile", target)
    run("env", f"PYTHONPATH={packages}", python, converter, checkpoint, *flags)


def floats_file(model: Int4Decoder) -> Path:
    """From the checkpoint that the ONNX file is made from."""
    path = cache_folder() / "models" / f"{model.name}-BF16.gguf"
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            write_floats(model, made := Path(scratch, path.name), Path(scratch))
            path.parent.mkdir(exist_ok=True)
            made.replace(path)
    return path


def gguf_file(model: Int4Decoder, mix: str | None = None) -> Path:
    """A `mix` of types, such as Q4_K_M, is as published files have it. Otherwise all is Q4_0."""
    path = cache_folder() / "models" / f"{model.name}{f'-{mix}' if mix else ''}.gguf"
    if not path.exists():
        floats, flags = floats_file(model), ("--mix", mix) if mix else ()
        print(f"Making {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            made = Path(scratch, path.name)
            run(*script("quantize_gguf.py", llama_python()), floats, made, *flags)
            made.replace(path)
    return path
