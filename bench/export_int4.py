"""Has ONNX Runtime's model builder write an int4 decoder. It needs the environment of PyTorch."""

import argparse
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

# ONNX comes before PyTorch, which may load a libstdc++ that is too old for it.
import onnx
import torch
import transformers
from huggingface_hub import snapshot_download

from harness.cache import cache_folder
from models.int4_decoders import BUILDER, INT4_DECODERS, SMALLEST, Int4Decoder


def install_builder() -> None:
    """Beside the environment, whose packages are all that the builder needs."""
    folder = cache_folder() / BUILDER.replace("==", "-")
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", str(folder)]
        subprocess.run([*pip, BUILDER], check=True)
    sys.path.append(str(folder))


def download(repository: str) -> str:
    wanted = ["*.json", "*.safetensors", "merges.txt"]
    return str(snapshot_download(repository, allow_patterns=wanted, ignore_patterns=["*/*"]))


def checkpoint(model: Int4Decoder, folder: Path) -> str:
    if model.is_pretrained:
        return download(model.source)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model.source, **model.config)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(download(SMALLEST)).save_pretrained(folder)
    return str(folder)


def write_exact(source: Path, target: Path) -> None:
    model = onnx.load(source, load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    target.write_bytes(model.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=INT4_DECODERS)
    parser.add_argument("--checkpoint", type=Path, help="only make this link to the download")
    arguments = parser.parse_args()
    model = INT4_DECODERS[arguments.model]
    if arguments.checkpoint:
        arguments.checkpoint.symlink_to(download(model.source))
        return
    install_builder()
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        source, made = checkpoint(model, Path(scratch, "source")), Path(scratch, "made")
        sys.argv[1:] = ["-i", source, "-o", str(made), "-p", "int4", "-e", "cpu", "-c", scratch]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
        write_exact(made / model.path.name, made / model.exact_path.name)
        model.path.parent.parent.mkdir(exist_ok=True)
        made.rename(model.path.parent)


if __name__ == "__main__":
    main()
