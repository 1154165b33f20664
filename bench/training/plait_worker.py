"""Times a step of Plait's `Trainer` on an ONNX file: a worker, as `timing.py` describes.

Its first step's time includes loading the file and compiling.
"""

import time
from typing import Any

import numpy as np
import plait

from training.worker import ADAPTERS, make_parser, serve_steps
from training.workloads import FINE_TUNINGS


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--memory", type=int, help="in MiB")
    arguments = parser.parse_args()

    tuning = FINE_TUNINGS[arguments.network]
    plait.set_tensor_options(threads=arguments.threads, fast=arguments.fast)
    data = dict(np.load(arguments.folder / "data.npz"))
    options: dict[str, Any] = {"memory": arguments.memory} if arguments.memory else {}
    if tuning.lora:
        options |= {"lora": tuning.lora, "only": "/layers"}
    start = time.perf_counter()
    trainer = plait.Trainer(
        plait.load(tuning.model.path()),
        data,
        optimizer="adamw",
        learning_rate=tuning.rate,
        batch=tuning.batch,
        shuffle=False,
        **options,
    )
    if tuning.lora:
        trainer.save_adapters(arguments.folder / ADAPTERS)
    serve_steps(trainer.step, arguments.steps, start)


if __name__ == "__main__":
    main()
