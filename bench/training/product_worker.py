"""Times a linear layer's three products in a peer, on one thread: a worker, as in `timing.py`."""

import sys
from typing import Any

from harness.timing import Call, serve
from models.inputs import noise

ROWS, INPUTS, OUTPUTS = 1024, 768, 3072
OPERATIONS = 3 * 2 * ROWS * INPUTS * OUTPUTS


def products(x: Any, weight: Any, gradient: Any) -> list[Any]:
    return [x @ weight.T, gradient @ weight, gradient.T @ x]


def make_call(library: str) -> Call:
    arrays = (noise(ROWS, INPUTS), noise(OUTPUTS, INPUTS), noise(ROWS, OUTPUTS))
    if library == "jax":
        import jax

        compiled, operands = jax.jit(products), jax.device_put(arrays)
        return lambda: jax.block_until_ready(compiled(*operands))
    import torch

    torch.set_num_threads(1)
    tensors = list(map(torch.tensor, arrays))
    return lambda: products(*tensors)


def main() -> None:
    call = make_call(sys.argv[1])
    call()
    serve({}, lambda: call)


if __name__ == "__main__":
    main()
