"""The bytes that Plait reads for one token of a decoder, from the model as it is compiled."""

import json
import math
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from harness.settings import Settings
from inference.shared_cache import configuration

VIEWS = ("reshape", "permute", "expand", "slice")
CACHE_ELEMENT_BYTES = 4


def constant_bytes(nodes: list[Any]) -> int:
    """Of the constants that are read whole. A table that is only gathered from gives one row."""
    sources: list[int] = []  # For each node, the one that it is a view of, or itself.
    read = set()
    for place, node in enumerate(nodes):
        # A value is a node's position, or a pair of that and the number of its result.
        operands = [sources[it if isinstance(it, int) else it[0]] for it in node["operands"]]
        sources.append(operands[0] if node["op"] in VIEWS else place)
        if node["op"] not in (*VIEWS, "gather"):
            read.update(operands)
    types = (nodes[place]["types"][0] for place in read if nodes[place]["op"] == "constant")
    return sum(math.prod(each["shape"]) * element_bytes(each["dtype"]) for each in types)


def element_bytes(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


def weight_bytes(settings: Settings, path: Path) -> int:
    """The packed codes, scales and zero points of each layer and of the head, and the norms."""
    flags = ("--stage", "optimized", "--format", "json")
    with settings.folder() as cache:
        text = subprocess.check_output(
            [settings.build / "bin" / "plait", "show", path, *flags],
            env={**os.environ, **settings.plait_environment(cache)},
        )
    graph = json.loads(text)
    return constant_bytes(graph["functions"][graph["main"]]["nodes"])


def cache_bytes(path: Path, tokens: int) -> int:
    """Of the keys and the values of so many tokens."""
    decoder = configuration(path)["decoder"]
    sizes = (decoder[name] for name in ("num_hidden_layers", "num_key_value_heads", "head_size"))
    return 2 * tokens * int(math.prod(sizes)) * CACHE_ELEMENT_BYTES
