"""What Linux says of this machine's CPU."""

import platform
import re
from pathlib import Path

from harness import avx2

# The extensions that set the peak of a matrix product, under their names in /proc/cpuinfo.
EXTENSIONS = {
    "avx2": "AVX2",
    "avx512f": "AVX-512",
    "avx512_vnni": "VNNI",
    "avx_vnni": "VNNI",
    "avx512_bf16": "bf16",
    "amx_tile": "AMX",
    "asimddp": "dot product",
}


def field(name: str) -> str:
    found = re.search(rf"^(?:{name})\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def features() -> list[str]:
    return field("flags|Features").split()


def description() -> str:
    """A virtual machine may give only a brand for a name, so the family and the model follow it."""
    name = field("model name") or platform.machine()
    if family := field("cpu family"):
        name += f", family {family}, model {field('model')}"
    if avx2.is_held():
        return f"{name} (held to AVX2)"
    present = dict.fromkeys(words for flag, words in EXTENSIONS.items() if flag in features())
    return f"{name} ({', '.join(present)})" if present else name
