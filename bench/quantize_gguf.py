"""Has llama.cpp's quantizer write a file. It needs the environment of llama.cpp."""

import argparse
from pathlib import Path

from inference.llama import quantize

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a GGUF file of floats")
    parser.add_argument("target", type=Path)
    parser.add_argument("--mix", help="such as Q4_K_M (default: every matrix in Q4_0)")
    arguments = parser.parse_args()
    quantize(arguments.source, arguments.target, arguments.mix)
