"""Writes a text's tokens to an .npy file."""

import argparse
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", help="a tokenizer.json")
    parser.add_argument("text", type=Path)
    parser.add_argument("tokens", type=Path)
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(arguments.tokenizer).compile()
    encoded = tokenizer.encode(arguments.text.read_text())
    np.save(arguments.tokens, np.array(encoded.ids, np.int64))
