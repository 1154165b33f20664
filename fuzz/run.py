"""Fuzzes each reader, starting from valid files and from what earlier runs have found."""

import argparse
import io
import os
import random
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import onnx
import safetensors.numpy
from onnx.backend.test.loader import load_model_tests
from onnx_variants import variant

ROOT = Path(__file__).resolve().parents[1]
CASES = ROOT / "tests" / "cases"
LARGEST_SEED = 16_000
VARIANTS_OF_EACH = 40
ARRAYS = [
    np.arange(6, dtype=">f4").reshape(2, 3),
    np.asfortranarray(np.arange(24, dtype="i8").reshape(2, 3, 4)),
    np.array(True),
    np.zeros((0, 5), "f2"),
]


def models() -> list[onnx.ModelProto]:
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    own = [onnx.load(path) for path in sorted((CASES / "models").glob("*/model.onnx"))]
    return own + [case.model for case in cases if case.model is not None]


def onnx_seeds() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in (CASES / "broken").glob("*.onnx"))
    chance = random.Random(0)
    for model in models():
        yield model.SerializeToString()
        if len(model.graph.node) < 5 and model.ByteSize() < LARGEST_SEED:
            yield from (variant(model, chance) for _ in range(VARIANTS_OF_EACH))


def both_forms(file: bytes) -> Iterator[bytes]:
    """As it is, and in the form whose header readers.cpp measures."""
    end = 8 + int.from_bytes(file[:8], "little")
    yield file
    yield file[8:end] + b"\x01" + file[end:]


def plait_seeds() -> Iterator[bytes]:
    yield from both_forms((CASES / "plait" / "version_1.plait").read_bytes())
    source, converted = ROOT / "build" / "seed.onnx", ROOT / "build" / "seed.plait"
    for number, model in enumerate(models()):
        onnx.save(model, source)
        command: list[str | Path] = [
            ROOT / "build" / "bin" / "plait",
            "convert",
            source,
            "-o",
            converted,
        ]
        if number % 8 == 0 and subprocess.run(command, capture_output=True).returncode == 0:
            yield from both_forms(converted.read_bytes())


def safetensors_seeds() -> Iterator[bytes]:
    yield from both_forms((CASES / "checkpoints" / "version_1.safetensors").read_bytes())
    arrays = {f"é{i}": np.ascontiguousarray(array) for i, array in enumerate(ARRAYS[1:])}
    yield from both_forms(safetensors.numpy.save(arrays, {"key": "value"}))


def gguf_seeds() -> Iterator[bytes]:
    """One for each type of tensor, be it supported or not."""
    for kind, (_, block_bytes) in gguf.GGML_QUANT_SIZES.items():
        with tempfile.NamedTemporaryFile() as file:
            writer = gguf.GGUFWriter(file.name, "llama")
            writer.add_custom_alignment(16)
            writer.add_bool("bool", True)
            writer.add_uint64("count", 2**63)
            writer.add_array("lists", [["é", ""], [0.5]])
            for name in "ab":
                writer.add_tensor(name, np.ones((2, block_bytes), np.uint8), raw_dtype=kind)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
            yield file.read()


def numpy_seeds() -> Iterator[bytes]:
    for array in ARRAYS:
        for version in (1, 2, 3):
            np.lib.format.write_array(file := io.BytesIO(), array, (version, 0))
            yield file.getvalue()
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), *ARRAYS)
        yield file.getvalue()


def expression_seeds() -> Iterator[bytes]:
    yield from (b"n*m + 3", b"(n + 7)//8 - x%n", b"max(min(n, 4), -x)", b"-9223372036854775808*x")


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "onnx": onnx_seeds,
    "plait": plait_seeds,
    "safetensors": safetensors_seeds,
    "gguf": gguf_seeds,
    "numpy": numpy_seeds,
    "expression": expression_seeds,
}


def fuzz(reader: str, build: Path, seconds: int) -> bool:
    """The corpus stays in the build folder for the next run."""
    corpus = build / "corpus" / reader
    if not corpus.exists():
        corpus.mkdir(parents=True)
        for number, seed in enumerate(SEEDS[reader]()):
            if len(seed) <= LARGEST_SEED:
                (corpus / f"seed-{number}").write_bytes(seed)
    log = build / f"fuzz-{reader}.log"
    flags = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={build}/{reader}-"]
    with log.open("w") as output:
        status = subprocess.run(
            [build / "bin" / "plait_fuzz", *flags, corpus],
            env={**os.environ, "PLAIT_FUZZ_READER": reader},
            stderr=output,
        ).returncode
    print(f"{reader}: {log.read_text(errors='replace').splitlines()[-1]}", flush=True)
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build-address")
    parser.add_argument("--readers", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--seconds", type=int, default=600, help="for each reader")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = [pool.submit(fuzz, r, arguments.build, arguments.seconds) for r in arguments.readers]
    sys.exit(0 if all(run.result() for run in runs) else 1)


if __name__ == "__main__":
    main()
