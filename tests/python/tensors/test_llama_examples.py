"""The examples of a Llama in Python and in C++, on a tiny random model, against one in NumPy."""

import io
import json
import runpy
import subprocess
import sys

import gguf
import ml_dtypes
import numpy as np
import plait as pl
import pytest
import safetensors.numpy
from tokenizers import Tokenizer, models, pre_tokenizers

from folders import BUILD, ROOT
from gguf_files import write_gguf

CHAT = runpy.run_path(str(ROOT / "examples" / "chat.py"))
WORDS = ["<|im_end|>", "<|im_start|>", "user", "assistant", *(f"w{i}" for i in range(36))]
LAYERS, EMBED, HIDDEN, HEADS, KEY_HEADS, WIDTH, BASE, EPSILON = 2, 64, 96, 4, 2, 16, 100.0, 1e-5
# For each matrix of a layer: its names in transformers and in GGUF, its shape, and its type there.
MATRICES = [
    ("self_attn.q_proj", "attn_q", (HEADS * WIDTH, EMBED), "Q5_0"),
    ("self_attn.k_proj", "attn_k", (KEY_HEADS * WIDTH, EMBED), "Q5_0"),
    ("self_attn.v_proj", "attn_v", (KEY_HEADS * WIDTH, EMBED), "Q8_0"),
    ("self_attn.o_proj", "attn_output", (EMBED, HEADS * WIDTH), "F16"),
    ("mlp.gate_proj", "ffn_gate", (HIDDEN, EMBED), "Q4_0"),
    ("mlp.up_proj", "ffn_up", (HIDDEN, EMBED), "Q4_0"),
    ("mlp.down_proj", "ffn_down", (EMBED, HIDDEN), "Q4_0"),
    ("input_layernorm", "attn_norm", (EMBED,), "F32"),
    ("post_attention_layernorm", "ffn_norm", (EMBED,), "F32"),
]
TENSORS = [
    ("model.embed_tokens", "token_embd", (len(WORDS), EMBED), "Q8_0"),
    ("model.norm", "output_norm", (EMBED,), "F32"),
    ("lm_head", "output", (len(WORDS), EMBED), "Q8_0"),
    *(
        (f"model.layers.{i}.{theirs}", f"blk.{i}.{ours}", *rest)
        for i in range(LAYERS)
        for theirs, ours, *rest in MATRICES
    ),
]
METADATA = {
    "llama.block_count": LAYERS,
    "llama.attention.head_count": HEADS,
    "llama.attention.head_count_kv": KEY_HEADS,
    "llama.attention.layer_norm_rms_epsilon": EPSILON,
    "llama.rope.freq_base": BASE,
}
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": LAYERS,
    "num_key_value_heads": KEY_HEADS,
    "rms_norm_eps": EPSILON,
    "rope_theta": BASE,
    "rope_scaling": None,
}
SLOWING = np.linspace(1, 4, WIDTH // 2, dtype="f4")


def logits_in_numpy(weights, ids, slowing=1):
    """For each of `ids`, with transformers' names and its order of features."""

    def linear(x, name):
        return x @ weights[name].T.astype("f8")

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * weights[name].astype("f8")

    def heads(x, turned):
        x = x.reshape(len(ids), -1, WIDTH).swapaxes(0, 1)
        frequencies = BASE ** -(np.arange(0, WIDTH, 2) / WIDTH) / slowing
        angles = turned * np.arange(len(ids))[:, None] * frequencies
        pairs = (x[..., : WIDTH // 2] + 1j * x[..., WIDTH // 2 :]) * np.exp(1j * angles)
        return np.concatenate([pairs.real, pairs.imag], -1).repeat(HEADS // len(x), 0)

    x = weights["model.embed_tokens"][ids].astype("f8")
    for layer in (f"model.layers.{i}" for i in range(LAYERS)):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(linear(h, f"{layer}.self_attn.{n}_proj"), n != "v") for n in "qkv")
        scores = np.tril(np.exp(q @ k.swapaxes(1, 2) / WIDTH**0.5))
        h = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(len(ids), -1)
        x = x + linear(h, f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(h, f"{layer}.mlp.{n}_proj") for n in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return linear(
        norm(x, "model.norm"), "lm_head" if "lm_head" in weights else "model.embed_tokens"
    )


@pytest.fixture(autouse=True)
def restored_options():
    options = pl.tensor_options()
    yield
    pl.set_tensor_options(**options)


@pytest.fixture
def weights(tmp_path):
    """Writes model.gguf and its tokenizer, and gives the values of its weights."""
    random = np.random.default_rng(0)
    values, stored = {}, {"rope_freqs.weight": SLOWING}
    for theirs, ours, shape, name in TENSORS:
        kind = gguf.GGMLQuantizationType[name]
        floats = random.normal(len(shape) == 1, 1.5 / shape[-1] ** 0.5, shape).astype("f4")
        blocks = gguf.quantize(floats, kind)
        values[theirs] = gguf.dequantize(blocks, kind)
        if ours.endswith(("attn_q", "attn_k")):  # The rows of a pair become neighbours.
            blocks = blocks.reshape(-1, 2, WIDTH // 2, blocks.shape[-1]).swapaxes(1, 2)
        stored[f"{ours}.weight"] = blocks.reshape(*shape[:-1], -1), kind
    write_gguf(tmp_path / "model.gguf", stored, METADATA)
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(WORDS[:2])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return values


def expect_logits(path, wanted, ids):
    model = CHAT["Llama"](path)
    caches, start = model.empty_caches(), 0
    for end in (9, 10, 11, 14):
        caches, logits = model.step(caches, pl.asarray(ids[start:end], axes=["place"]))
        np.testing.assert_allclose(logits, wanted[end - 1], atol=1e-4)
        start = end


def expect_greedy(weights, ids, generated):
    """With 8-bit activations, a token whose logit is nearly the greatest may win."""
    logits = logits_in_numpy(weights, ids, SLOWING)
    assert len({ids[place] for place in generated}) > 3
    for place in generated:
        assert logits[place - 1, ids[place]] > logits[place - 1].max() - 0.15, place


def test_the_python_model_gives_the_logits_of_a_gguf_file(tmp_path, weights):
    ids = list(range(20, 34))
    expect_logits(tmp_path / "model.gguf", logits_in_numpy(weights, ids, SLOWING), ids)


def test_the_python_model_gives_the_logits_of_a_tied_safetensors_file(tmp_path, weights):
    halves = {
        name: x.astype(ml_dtypes.bfloat16) for name, x in weights.items() if name != "lm_head"
    }
    path, ids = tmp_path / "model.safetensors", list(range(20, 34))
    safetensors.numpy.save_file({f"{name}.weight": x for name, x in halves.items()}, path)
    path.with_name("config.json").write_text(json.dumps(CONFIG))
    expect_logits(path, logits_in_numpy(halves, ids), ids)

    scaled = CONFIG | {"rope_scaling": {"rope_type": "yarn"}}
    path.with_name("config.json").write_text(json.dumps(scaled))
    with pytest.raises(SystemExit, match="scaled positions"):
        CHAT["Llama"](path)


def test_the_chat_answers_each_message_after_all_before(tmp_path, weights, monkeypatch, capsys):
    messages, longest = ["w1 w2 w3", "w9"], 6
    flags = ["--temperature=0", f"--longest={longest}"]
    monkeypatch.setattr(sys, "argv", ["chat.py", str(tmp_path / "model.gguf"), *flags])
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(messages)))
    CHAT["main"]()
    words, generated = [], []
    for message, answer in zip(messages, capsys.readouterr().out.splitlines(), strict=True):
        words += f"<|im_start|> user {message} <|im_end|> <|im_start|> assistant".split()
        count = min(len(answer.split()) + 1, longest)
        generated += range(len(words), len(words) + count)
        words += [*answer.split(), "<|im_end|>"]
    expect_greedy(weights, [WORDS.index(word) for word in words], generated)


def test_the_cpp_model_continues_token_ids_greedily(tmp_path, weights):
    command = [BUILD / "examples" / "llama", tmp_path / "model.gguf", "12", "5", "7", "9"]
    ids = list(map(int, subprocess.check_output(command).split()))
    assert (ids[:3], len(ids)) == ([5, 7, 9], 15)
    expect_greedy(weights, ids, range(3, 15))


def test_both_refuse_another_architecture(tmp_path):
    path = write_gguf(tmp_path / "model.gguf", {}, architecture="gemma")
    with pytest.raises(SystemExit, match="expected a llama"):
        CHAT["Llama"](path)
    result = subprocess.run([BUILD / "examples" / "llama", path, "1", "1"], capture_output=True)
    assert (result.returncode, b"not llama" in result.stderr) == (1, True)
