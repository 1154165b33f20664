"""A chat with a language model of the Llama family. Each line that it reads is a message."""

import argparse
import json
import re
import sys
from pathlib import Path

import plait as pl
from tokenizers import Tokenizer

Caches = list[tuple[pl.Tensor, pl.Tensor]]  # For each layer, the keys and values that it has seen.

# Parts of transformers' names, and GGUF's.
NAMES = {
    r"model\.|self_|mlp\.|_proj": "",
    "^layers": "blk",
    "embed_tokens": "token_embd",
    "^norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    r"attn\.o": "attn_output",
    r"attn\.": "attn_",
    "(gate|up|down)": r"ffn_\1",
}
# What ends an answer, and what goes round a message. The tokenizer tells which is the model's.
TEMPLATES = {
    "<|im_end|>\n": "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
    "<|eot_id|>": "<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "</s>": "[INST] {} [/INST]",
}


class Llama:
    def __init__(self, path: Path) -> None:
        self.interleaved = path.suffix == ".gguf"  # Its converter reorders queries and keys.
        if self.interleaved:
            config, self.weights = pl.load_gguf(path)
            family, scaling = config["general.architecture"], config.get("llama.rope.scaling.type")
            keys = ["block_count", "attention.head_count_kv", "attention.layer_norm_rms_epsilon"]
            keys = [f"llama.{key}" for key in (*keys, "rope.freq_base")]
        else:
            config, self.weights = json.loads(path.with_name("config.json").read_text()), {}
            config |= config.get("rope_parameters") or config.get("rope_scaling") or {}
            family, scaling = config["model_type"], config.get("rope_type", config.get("type"))
            keys = ["num_hidden_layers", "num_key_value_heads", "rms_norm_eps", "rope_theta"]
            for name, weight in pl.load_safetensors(path).items():
                for old, new in NAMES.items():
                    name = re.sub(old, new, name)
                self.weights[name] = weight
        has_biases = any(name.endswith(".bias") for name in self.weights)
        if family != "llama" or has_biases or scaling not in (None, "none", "default"):
            sys.exit(f"{path}: expected a llama without biases or scaled positions")
        self.layers, self.heads, self.epsilon, self.base = (config[key] for key in keys)
        self.width = self.weights["blk.0.attn_k.weight"].shape[0] // self.heads
        # One compilation serves all lengths. The caches that are given up grow in place.
        self.step = pl.jit(self.forward, dynamic=["place", "past"], give_up="caches")

    def empty_caches(self) -> Caches:
        shape = {"head": self.heads, "past": 0, "width": self.width}
        return [(pl.zeros(shape), pl.zeros(shape)) for _ in range(self.layers)]

    def weight(self, name: str, *axes: str) -> pl.Tensor:
        return pl.named(pl.astype(self.weights[f"{name}.weight"], pl.float32), axes)

    def linear(self, x: pl.Tensor, name: str) -> pl.Tensor:
        return pl.contract(x, self.weight(name, "embed", "input"), "embed", "input")

    def norm(self, x: pl.Tensor, name: str) -> pl.Tensor:
        return pl.rms_norm(x, "embed", self.epsilon) * self.weight(name, "embed")

    def turned(self, x: pl.Tensor, positions: pl.Tensor) -> pl.Tensor:
        frequencies = self.base ** (pl.iota(self.width // 2, pl.float32) * -2 / self.width)
        frequencies /= self.weights.get("rope_freqs.weight", 1)  # Llama 3.1 has these.
        return pl.rotary(
            x, positions, "width", interleaved=self.interleaved, frequencies=frequencies
        )

    def forward(self, caches: Caches, tokens: pl.Tensor) -> tuple[Caches, pl.Tensor]:
        """Reads `tokens`, and gives the longer caches and the logits of the next token."""
        positions = pl.iota(("place", tokens.extent("place"))) + caches[0][0].extent("past")
        x, longer = pl.gather(self.weight("token_embd", "word", "embed"), tokens, "word"), []
        heads = {"head": self.heads, "width": self.width}
        groups = {"head": self.heads, "group": -1, "width": self.width}  # These share their keys.
        for i, (keys, values) in enumerate(caches):
            h = self.norm(x, f"blk.{i}.attn_norm")
            q = self.turned(pl.split(self.linear(h, f"blk.{i}.attn_q"), "embed", groups), positions)
            k, v = (pl.split(self.linear(h, f"blk.{i}.attn_{n}"), "embed", heads) for n in "kv")
            keys = pl.concat([keys, pl.rename(self.turned(k, positions), "place", "past")], "past")
            values = pl.concat([values, pl.rename(v, "place", "past")], "past")
            longer.append((keys, values))
            h = pl.attention(q, keys, values, "place", "past", "width", causal=True)
            x += self.linear(pl.merge(h, list(groups), "embed"), f"blk.{i}.attn_output")
            h = self.norm(x, f"blk.{i}.ffn_norm")
            h = pl.silu(self.linear(h, f"blk.{i}.ffn_gate")) * self.linear(h, f"blk.{i}.ffn_up")
            x += self.linear(h, f"blk.{i}.ffn_down")
        last = self.norm(pl.gather(x, -1, "place"), "output_norm")
        head = "output" if "output.weight" in self.weights else "token_embd"
        return longer, pl.rename(self.linear(last, head), "embed", "word")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .gguf, or a .safetensors beside a config.json")
    parser.add_argument("--tokenizer", type=Path, help="default: tokenizer.json beside the model")
    parser.add_argument("--temperature", type=float, default=0.3, help="0 for the likeliest token")
    parser.add_argument("--longest", type=int, default=512, help="the most tokens of an answer")
    options = parser.parse_args()
    pl.set_tensor_options(fast=True)
    model = Llama(options.model)
    vocabulary = options.tokenizer or options.model.with_name("tokenizer.json")
    tokenizer = Tokenizer.from_file(vocabulary).compile()
    end = next((it for it in TEMPLATES if tokenizer.token_to_id(it.strip()) is not None), None)
    if end is None:
        sys.exit(f"{vocabulary}: expected one of the tokens {[it.strip() for it in TEMPLATES]}")

    caches, key, unread = model.empty_caches(), pl.random_key(0), []
    for turn, line in enumerate(sys.stdin):
        text = (end if turn else "") + TEMPLATES[end].format(line.strip())
        unread += tokenizer.encode(text, add_special_tokens=turn == 0).ids
        stream = tokenizer.decode_stream()
        for _ in range(options.longest):
            caches, logits = model.step(caches, pl.asarray(unread, axes=["place"]))
            key = pl.derive_key(key, 0)
            token = int(pl.categorical(key, logits / max(options.temperature, 1e-9), "word"))
            unread = [] if token == tokenizer.token_to_id(end.strip()) else [token]
            if not unread:
                break
            print(stream.step(token) or "", end="", flush=True)
        print(flush=True)


if __name__ == "__main__":
    main()
