"""Runs each client on ONNX Runtime, patches that, and runs it again. check_clients.py starts this.

The clients are thus imported before the patch, which is the harder order. An error is as in
check_models.py; tokens must be the same.
"""

# It comes first, so that the packages of conda must load after it.
import plait  # isort: skip

import argparse
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from numpy.typing import NDArray
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForFeatureExtraction
from sentence_transformers import SentenceTransformer
from transformers import AutoTokenizer

from harness.agreement import TOLERANCE, relative_error
from harness.cache import cache_folder

ENCODER = "Xenova/all-MiniLM-L6-v2"
ENCODER_FILE = {"subfolder": "onnx", "file_name": "model.onnx"}
DECODER = "distilbert/distilgpt2"
TEXTS = ["A compiler turns", "The weather on the coast is mild in winter, and", "Once"]
NEW_TOKENS = 16


class Result(NamedTuple):
    session: object
    arrays: list[NDArray[Any]]


def with_fastembed(threads: int | None) -> Result:
    model = TextEmbedding(ENCODER, cache_dir=str(cache_folder() / "fastembed"), threads=threads)
    return Result(model.model.model, list(model.embed(TEXTS, batch_size=2)))


def with_sentence_transformers() -> Result:
    model = SentenceTransformer(
        ENCODER, backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
    )
    return Result(model[0].auto_model.session, [model.encode(TEXTS)])


def with_optimum_features(bound: bool) -> Result:
    model = ORTModelForFeatureExtraction.from_pretrained(
        ENCODER, use_io_binding=bound, **ENCODER_FILE
    )
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    batches = (tokenizer(texts, padding=True, return_tensors="pt") for texts in (TEXTS, TEXTS[:1]))
    return Result(model.session, [model(**batch).last_hidden_state.numpy() for batch in batches])


def exported_decoder() -> Path:
    """As Optimum itself exports it."""
    folder = cache_folder() / "optimum-distilgpt2"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            draft = Path(scratch, "model")
            ORTModelForCausalLM.from_pretrained(DECODER, export=True).save_pretrained(draft)
            draft.rename(folder)
    return folder


def with_optimum_generate(bound: bool) -> Result:
    """Greedily for a batch that is padded on the left, and with beams for one prompt."""
    model = ORTModelForCausalLM.from_pretrained(exported_decoder(), use_io_binding=bound)
    tokenizer = AutoTokenizer.from_pretrained(DECODER, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    arrays = []
    for texts, beams in ((TEXTS, 1), (TEXTS[:1], 3)):
        generated = model.generate(
            **tokenizer(texts, padding=True, return_tensors="pt"),
            num_beams=beams,
            max_new_tokens=NEW_TOKENS,
            pad_token_id=tokenizer.eos_token_id,
            output_logits=True,
            return_dict_in_generate=True,
        )
        arrays += [generated.sequences.numpy(), np.stack(generated.logits)]
    return Result(model.session, arrays)


CLIENTS: dict[str, Callable[[], Result]] = {
    "fastembed": functools.partial(with_fastembed, None),
    "fastembed-negative-threads": functools.partial(with_fastembed, -1),
    "sentence-transformers": with_sentence_transformers,
    "optimum-features": functools.partial(with_optimum_features, False),
    "optimum-features-bound": functools.partial(with_optimum_features, True),
    "optimum-generate": functools.partial(with_optimum_generate, False),
    "optimum-generate-bound": functools.partial(with_optimum_generate, True),
}


def run_client(name: str, *, is_patched: bool) -> list[NDArray[Any]]:
    session, arrays = CLIENTS[name]()
    if isinstance(session, plait.InferenceSession) != is_patched:
        raise SystemExit(f"{name} has made a session of the wrong kind: {session}")
    return arrays


def agrees(name: str, ours: list[NDArray[Any]], theirs: list[NDArray[Any]]) -> bool:
    error = relative_error(ours, theirs)
    pairs = zip(ours, theirs, strict=True)
    same_tokens = all(np.array_equal(a, b) for a, b in pairs if b.dtype.kind == "i")
    holds = same_tokens and error <= TOLERANCE
    print(
        f"{'ok' if holds else 'WRONG':6} {name}: error {error:.1e} of {TOLERANCE:.1e}", flush=True
    )
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", nargs="+", choices=CLIENTS, default=list(CLIENTS))
    names = parser.parse_args().clients
    TextEmbedding.add_custom_model(ENCODER, PoolingType.MEAN, True, ModelSource(hf=ENCODER), 384)

    expected = {name: run_client(name, is_patched=False) for name in names}
    plait.patch_onnxruntime()
    failed = [n for n in names if not agrees(n, run_client(n, is_patched=True), expected[n])]
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=cache_folder()) as own_cache:
        os.environ["PLAIT_CACHE_DIR"] = own_cache
        main()
