"""Times an op and its gradient in PyTorch's eager mode, for some cases of the sweep.

It prints JSON: the seconds under the name of each case that it has a function for.
"""

import argparse
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from onnx import helper
from torch import Tensor
from torch.nn import functional

from harness.timing import Call
from sweep.cases import case_named
from sweep.graphs import Graph, Input
from sweep.timing import least_times


def spatial(name: str, x: Tensor) -> Any:
    return getattr(functional, f"{name}{x.ndim - 2}d")


def leading(pads: Any) -> Any:
    """The sweep pads both ends of an axis alike."""
    return pads[: len(pads) // 2] if pads else 0


def conv(
    x: Tensor,
    *weights: Tensor,
    strides: Any = 1,
    pads: Any = (),
    dilations: Any = 1,
    group: int = 1,
) -> Any:
    return spatial("conv", x)(x, *weights, strides, leading(pads), dilations, group)


def conv_transpose(
    x: Tensor, *weights: Tensor, strides: Any, pads: Any, output_padding: Any
) -> Any:
    return spatial("conv_transpose", x)(x, *weights, strides, leading(pads), output_padding)


def max_pool(x: Tensor, kernel_shape: Any, strides: Any, pads: Any) -> Any:
    return spatial("max_pool", x)(x, kernel_shape, strides, leading(pads))


def average_pool(
    x: Tensor, kernel_shape: Any, strides: Any, pads: Any, count_include_pad: int = 0
) -> Any:
    window = (kernel_shape, strides, leading(pads))
    return spatial("avg_pool", x)(x, *window, count_include_pad=bool(count_include_pad))


def resize(x: Tensor, scales_or_sizes: Tensor, mode: str = "nearest", **rules: Any) -> Any:
    key = "scale_factor" if scales_or_sizes.is_floating_point() else "size"
    settings = {key: scales_or_sizes.tolist()[2:], "antialias": bool(rules.get("antialias"))}
    if mode != "nearest":
        mode = ("", "bi", "tri")[x.ndim - 3] + mode
        settings["align_corners"] = rules.get("coordinate_transformation_mode") == "align_corners"
    return functional.interpolate(x, mode=mode, **settings)


def gemm(a: Tensor, b: Tensor, *bias: Tensor, **transposed: int) -> Any:
    return functional.linear(a, b, *bias) if "transB" in transposed else a.T @ b


# Each takes the operands that an ONNX node has, and its attributes by name.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "Resize": resize,
    "GridSample": lambda *xs, **rules: functional.grid_sample(*xs, align_corners=False, **rules),
    "MatMul": torch.matmul,
    "Gemm": gemm,
    "Einsum": lambda *operands, equation: torch.einsum(equation, *operands),
    "Softmax": lambda x, axis: x.softmax(axis),
    "LogSoftmax": lambda x, axis: x.log_softmax(axis),
    "LayerNormalization": lambda x, *affine: functional.layer_norm(x, x.shape[-1:], *affine),
    "InstanceNormalization": lambda x, *affine: functional.instance_norm(x, None, None, *affine),
    "GroupNormalization": lambda x, *affine, num_groups: functional.group_norm(
        x, num_groups, *affine
    ),
    "Gelu": functional.gelu,
    "Gather": lambda x, places, axis=0: x.index_select(axis, places),
    "GatherElements": lambda x, places, axis: x.gather(axis, places),
    "TopK": lambda x, count, axis: x.topk(int(count), axis).values,
    "SoftmaxCrossEntropyLoss": functional.cross_entropy,
}


def gradient(graph: Graph) -> Call | None:
    """Of the floating-point inputs and weights. A Resize's scales are not weights."""
    node = graph.nodes[-1]
    if len(graph.nodes) > 1 or node.op_type not in FUNCTIONS:
        return None
    operands = []
    for operand in graph.operands.values():
        is_input = isinstance(operand, Input)
        tensor = torch.tensor(np.asarray(operand.array if isinstance(operand, Input) else operand))
        is_variable = tensor.is_floating_point() and (is_input or node.op_type != "Resize")
        operands.append(tensor.requires_grad_(is_variable))
    values = {it.name: helper.get_attribute_value(it) for it in node.attribute}
    attributes = {name: it.decode() if isinstance(it, bytes) else it for name, it in values.items()}
    variables = [tensor for tensor in operands if tensor.requires_grad]

    def forward() -> Any:
        return FUNCTIONS[node.op_type](*operands, **attributes)

    cotangent = forward().detach()
    return lambda: torch.autograd.grad(forward(), variables, cotangent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float, help="for each case")
    parser.add_argument("cases", nargs="+")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    seconds: dict[str, float] = {}
    for name in arguments.cases:
        if call := gradient(case_named(name).graph()):
            seconds |= least_times({name: call}, arguments.seconds, threads=1)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
