"""Times PyTorch's AdamW step at its best, eager or compiled: a worker, as `timing.py` describes."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch._inductor.cpu_vec_isa import pick_vec_isa

from gpu_networks import strict_f32_device
from training.train_peer import Weights, first_weights, load_batches, make_parser, serve_steps
from training.trained_networks import NETWORKS, Examples, cross_entropy

IMAGE_RANK = 4


def assign(module: torch.nn.Module, weights: Weights) -> None:
    """Fails unless the names and the shapes are the same."""
    state = {name: torch.from_numpy(weight) for name, weight in weights.items()}
    for name, layer in module.named_modules():
        if isinstance(layer, torch.nn.Linear):
            state[f"{name}.weight"] = state[f"{name}.weight"].T
        elif isinstance(layer, torch.nn.Conv2d):
            state[f"{name}.weight"] = state[f"{name}.weight"].permute(3, 2, 0, 1)
    module.load_state_dict(state)


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    """A copy in PyTorch's aligned memory, where images keep their channels last."""
    tensor = torch.tensor(array)
    return tensor.permute(0, 3, 1, 2) if array.ndim == IMAGE_RANK else tensor


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    device = strict_f32_device(arguments.device)
    if arguments.compile and device.type == "cpu" and not pick_vec_isa():
        raise SystemExit("torch.compile cannot build vector code here, so it would be no fair peer")
    torch.set_num_threads(arguments.threads)
    torch.set_flush_denormal(True)
    module = NETWORKS[arguments.network].build().to(memory_format=torch.channels_last)
    assign(module, first_weights(arguments.folder))
    module.to(device)
    optimizer = torch.optim.AdamW(module.parameters(), fused=True)

    def eager_loss(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return cross_entropy(module(inputs), labels)

    loss_of = torch.compile(eager_loss, fullgraph=True) if arguments.compile else eager_loss

    def train(examples: Examples) -> float:
        optimizer.zero_grad(set_to_none=True)
        loss = loss_of(*examples)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    batches = load_batches(arguments.folder)
    serve_steps(train, [(as_tensor(x).to(device), as_tensor(y).to(device)) for x, y in batches])


if __name__ == "__main__":
    main()
