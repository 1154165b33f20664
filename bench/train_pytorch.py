"""Times PyTorch's AdamW step at its best. It answers `training.py` as `train_step.cpp` does."""

import argparse
import itertools
import statistics
import sys
import time

import torch

from timing import time_turn
from trained_networks import NETWORKS, cross_entropy

# Steps go round this many batches, so that their inputs arrive cold, as they do in training.
BATCHES = 64
IMAGE_RANK = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    network = NETWORKS[arguments.network]
    module = network.build().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(module.parameters(), fused=True)
    batches = [network.make_examples(network.batch) for _ in range(BATCHES)]
    if batches[0][0].dim() == IMAGE_RANK:
        batches = [(x.to(memory_format=torch.channels_last), y) for x, y in batches]
    stream = itertools.cycle(batches)

    def step() -> float:
        inputs, labels = next(stream)
        optimizer.zero_grad(set_to_none=True)
        loss = cross_entropy(module(inputs), labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    start = time.perf_counter()
    step()
    parameters = sum(parameter.numel() for parameter in module.parameters())
    print(time.perf_counter() - start, parameters, flush=True)
    for _ in sys.stdin:
        print(statistics.median(time_turn(step)), flush=True)


if __name__ == "__main__":
    main()
