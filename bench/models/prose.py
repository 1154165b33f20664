"""The text whose perplexity is measured: the start of Ambrose Bierce's The Devil's Dictionary.

It is from 1911, and in the public domain. Debian's package is unpacked, and not installed.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.cache import cache_folder
from harness.workers import script
from models.int4_decoders import Int4Decoder
from prepare import run

PACKAGE, FILE = "dict-devil", "usr/share/dictd/devil.dict.dz"
FIRST_WORDS = "ABASEMENT"


def fetch_text(folder: Path) -> str:
    """apt gets lists of its own, so that it needs no root. Paragraphs become single lines."""
    apt = ("apt-get", "-qq", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}")
    for words in (["update"], ["download", PACKAGE]):
        subprocess.run([*apt, *words], cwd=folder, stdout=sys.stderr, check=words != ["update"])
    run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)
    text = gzip.decompress((folder / FILE).read_bytes()).decode()
    paragraphs = (" ".join(it.split()) for it in text[text.index(FIRST_WORDS) :].split("\n\n"))
    return "\n".join(filter(None, paragraphs))


def tokens_file(model: Int4Decoder) -> Path:
    """An .npy file of the text, in the tokens of a model whose ONNX file has been made."""
    path = model.path.with_name(f"{PACKAGE}.npy")
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            text, made = Path(scratch, "text.txt"), Path(scratch, path.name)
            text.write_text(fetch_text(Path(scratch)))
            tokenizer = path.with_name("tokenizer.json")
            run(*script("tokenize_text.py"), tokenizer, text, made)
            made.replace(path)
    return path
