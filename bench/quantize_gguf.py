"""Has llama.cpp's quantizer write a Q4_0 file. It needs the environment of llama.cpp."""

import argparse
from pathlib import Path

from inference.llama import quantize

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a GGUF file of floats")
    parser.add_argument("target", type=Path)
    arguments = parser.parse_args()
    quantize(arguments.source, arguments.target)
