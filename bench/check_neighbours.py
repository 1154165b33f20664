"""Checks Plait in one process with PyTorch, JAX and ONNX Runtime, in any order of import.

It runs itself for each order, with the interpreter that has those, for which it builds the package.
"""

import importlib
import itertools
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODEL = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"
MODULES = ("plait", "torch", "jax", "onnxruntime")


def check(order: list[str]) -> None:
    """Each has compiled or started its threads by the time that the process forks."""
    modules = {name: importlib.import_module(name) for name in order}
    import numpy as np  # Not earlier: it would load the C++ library on the others' behalf.

    plait, torch, jax, onnxruntime = (modules[name] for name in MODULES)
    images = np.random.default_rng(0).random((16, 1, 28, 28), np.float32)
    (expected,) = onnxruntime.InferenceSession(MODEL).run(None, {"image": images})
    session = plait.InferenceSession(MODEL, plait.SessionOptions(cache=False))

    def agree(tensor: object) -> None:
        np.testing.assert_allclose(session.run(None, {"image": tensor})[0], expected, atol=1e-4)

    agree(torch.relu(torch.from_numpy(images)))
    agree(jax.jit(jax.nn.relu)(images))
    if os.fork() == 0:
        agree(images)
        os._exit(0)
    if os.wait()[1] != 0:
        raise SystemExit("the forked child has failed")


def main() -> None:
    from prepare import run, torch_python  # The other interpreter lacks what this imports.

    python, build = torch_python(), ROOT / "build-wheel"
    settings = f"build-dir={build}"
    run(python, "-m", "pip", "install", "--quiet", "--config-settings", settings, ROOT)
    for order in itertools.permutations(MODULES):
        run(python, "-W", "ignore", __file__, *order)
        print("ok", *order, flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        check(sys.argv[1:])
    else:
        main()
