# `make generated` writes this file from python/tensors/. Do not edit it.
# mypy: disable-error-code="assignment, misc, overload-overlap, override"

"""What plait.nn builds on."""

from plait._types import (
    Any,
    AxesLike,
    AxisLike,
    Callable,
    DType,
    DTypeLike,
    DimLike,
    IndexLike,
    Iterator,
    Mapping,
    NDArray,
    NodeArg,
    Operand,
    Sequence,
    ShapeLike,
    SupportsDLPack,
    T,
    TensorLike,
    TrainState,
    U,
    V,
)
from collections.abc import Sequence

import plait._tensors


def init_linear(arg0: object, arg1: Operand, arg2: DimLike, arg3: DimLike, arg4: bool, /) -> None: ...

def linear(arg0: object, arg1: Operand, /) -> plait._tensors.Tensor: ...

def init_conv(arg0: object, arg1: Operand, arg2: ShapeLike, arg3: DimLike, arg4: DimLike, arg5: object, arg6: bool, /) -> None: ...

def conv(arg0: object, arg1: Operand, /) -> plait._tensors.Tensor: ...

def init_embedding(arg0: object, arg1: Operand, arg2: DimLike, arg3: DimLike, /) -> None: ...

def embedding(arg0: object, arg1: Operand, /) -> plait._tensors.Tensor: ...

def init_layer_norm(arg0: object, arg1: DimLike, /) -> None: ...

def layer_norm(arg0: object, arg1: Operand, /) -> plait._tensors.Tensor: ...

def init_rms_norm(arg0: object, arg1: DimLike, /) -> None: ...

def rms_norm(arg0: object, arg1: Operand, /) -> plait._tensors.Tensor: ...

def init_batch_norm(arg0: object, arg1: DimLike, /) -> None: ...

def batch_norm(arg0: object, arg1: Operand, /) -> plait._tensors.Tensor: ...

def train_batch_norm(arg0: object, arg1: Operand, /) -> plait._tensors.Tensor: ...

def dropout(rate: float, x: Operand, key: Operand | None) -> plait._tensors.Tensor: ...

def init_attention(arg0: object, arg1: Operand, arg2: DimLike, arg3: int, arg4: bool, /) -> None: ...

def attention(layer: object, x: Operand, time: AxisLike, memory: Operand | None, memory_time: AxisLike, causal: bool, mask: Operand | None, scale: float | None) -> plait._tensors.Tensor: ...

def init_rnn(arg0: object, arg1: Operand, arg2: DimLike, arg3: DimLike, arg4: bool, /) -> None: ...

def rnn(layer: object, x: Operand, time: AxisLike, initial: object | None, lengths: Operand | None, reverse: bool) -> tuple[Any, Any]: ...

def rnn_step(layer: object, x: Operand, state: object | None) -> Any: ...

def init_gru(arg0: object, arg1: Operand, arg2: DimLike, arg3: DimLike, arg4: bool, /) -> None: ...

def gru(layer: object, x: Operand, time: AxisLike, initial: object | None, lengths: Operand | None, reverse: bool) -> tuple[Any, Any]: ...

def gru_step(layer: object, x: Operand, state: object | None) -> Any: ...

def init_lstm(arg0: object, arg1: Operand, arg2: DimLike, arg3: DimLike, arg4: bool, /) -> None: ...

def lstm(layer: object, x: Operand, time: AxisLike, initial: object | None, lengths: Operand | None, reverse: bool) -> tuple[Any, Any]: ...

def lstm_step(layer: object, x: Operand, state: object | None) -> Any: ...

class Sgd:
    """Stochastic gradient descent, as in PyTorch. Use it with `update`."""

    def __init__(self, rate: float = 0.001, *, momentum: float = 0.0, weight_decay: float = 0.0) -> None: ...

    def __repr__(self) -> str: ...

    def __getstate__(self) -> list[float]: ...

    def __setstate__(self, arg: Sequence[float], /) -> None: ...

    @property
    def rate(self) -> float:
        """The learning rate."""

    @property
    def momentum(self) -> float:
        """The decay of the velocity; 0 for none."""

    @property
    def weight_decay(self) -> float:
        """How strongly parameters are pulled to zero."""

class Adam:
    """
    The Adam optimizer, as in PyTorch. Use it with `update`.

    Its weight decay is added to the gradient, as an L2 penalty.
    """

    def __init__(self, rate: float = 0.001, *, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-08, weight_decay: float = 0.0) -> None: ...

    def __repr__(self) -> str: ...

    def __getstate__(self) -> list[float]: ...

    def __setstate__(self, arg: Sequence[float], /) -> None: ...

    @property
    def rate(self) -> float:
        """The learning rate."""

    @property
    def beta1(self) -> float:
        """The decay of the running mean of the gradient."""

    @property
    def beta2(self) -> float:
        """The decay of the running mean of the squared gradient."""

    @property
    def epsilon(self) -> float:
        """Added to the denominator, to keep it above zero."""

    @property
    def weight_decay(self) -> float:
        """How strongly parameters are pulled to zero."""

class AdamW:
    """
    The AdamW optimizer, as in PyTorch. Use it with `update`.

    Its weight decay is decoupled: it shrinks the parameter directly.
    """

    def __init__(self, rate: float = 0.001, *, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-08, weight_decay: float = 0.01) -> None: ...

    def __repr__(self) -> str: ...

    def __getstate__(self) -> list[float]: ...

    def __setstate__(self, arg: Sequence[float], /) -> None: ...

    @property
    def rate(self) -> float:
        """The learning rate."""

    @property
    def beta1(self) -> float:
        """The decay of the running mean of the gradient."""

    @property
    def beta2(self) -> float:
        """The decay of the running mean of the squared gradient."""

    @property
    def epsilon(self) -> float:
        """Added to the denominator, to keep it above zero."""

    @property
    def weight_decay(self) -> float:
        """How strongly parameters are pulled to zero."""

def make_train_state(optimizer: Sgd | Adam | AdamW, parameters: T) -> TrainState[T]:
    """
    The `TrainState` with which `optimizer` starts to train a tree of `parameters`.
    """

def update(optimizer: Sgd | Adam | AdamW, state: TrainState[T], gradients: T, rate: Operand | None = None) -> TrainState[T]:
    """
    Takes one optimizer step, and returns the next `TrainState`.

    `gradients` is a tree like `state.parameters`. `rate`, a number or a scalar
    tensor, overrides the optimizer's learning rate. A parameter that is not a
    float, or that has no gradient, stays as it is.
    """

def global_norm(tree: object) -> plait._tensors.Tensor:
    """The Euclidean norm of all the tree's floats together."""

def clip_norm(gradients: T, largest: float) -> T:
    """`gradients`, scaled down if their global norm exceeds `largest`."""

def cosine_decay(step: Operand, *, steps: int, peak: float = 0.001, last: float = 0.0, warmup: int = 0) -> plait._tensors.Tensor:
    """
    The learning rate of a cosine schedule at `step`, which is usually `state.steps`.

    The rate rises to `peak` over `warmup` steps, falls to `last` at step `steps`,
    and stays there.
    """

def linear_decay(step: Operand, *, steps: int, peak: float = 0.001, last: float = 0.0, warmup: int = 0) -> plait._tensors.Tensor:
    """
    The learning rate of a linear schedule at `step`, with the arguments of `cosine_decay`.
    """

def step_decay(step: Operand, *, first: float = 0.001, factor: float = 0.1, every: int = 1) -> plait._tensors.Tensor:
    """
    The learning rate of a staircase schedule: `first * factor ** (step // every)`.
    """
