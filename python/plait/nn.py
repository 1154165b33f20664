"""Layers, optimizers and schedules.

A layer is a dataclass, and so a tree of its parameters. One that is made from named dims, such as
`("pixel", 784)`, takes named tensors; one that is made from plain numbers takes positional tensors
in PyTorch's layout. Parameters start as PyTorch's do, in float32, from a `key` of `random_key`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar, cast

from plait import _nn
from plait._nn import (
    Adam,
    AdamW,
    Sgd,
    clip_norm,
    cosine_decay,
    global_norm,
    linear_decay,
    make_train_state,
    step_decay,
    update,
)
from plait._tensors import Tensor
from plait._train_state import TrainState
from plait._types import AxisLike, DimLike, Operand, ShapeLike

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "Adam",
    "AdamW",
    "BatchNorm",
    "Conv",
    "ConvOptions",
    "Dropout",
    "Embedding",
    "LSTMState",
    "LayerNorm",
    "Linear",
    "MultiHeadAttention",
    "RMSNorm",
    "Sgd",
    "TrainState",
    "clip_norm",
    "cosine_decay",
    "global_norm",
    "linear_decay",
    "make_train_state",
    "step_decay",
    "update",
]

State = TypeVar("State")


@dataclass(init=False, eq=False)
class Linear:
    """A fully connected layer: `contract(x, weight) + bias`.

    `input` and `output` are sizes, or named ones such as `("hidden", 256)`. In the result, the
    output axis takes the place of the input axis.
    """

    weight: Tensor
    """`[input, output]`. If the two have one name, the first is primed: `[embed', embed]`."""
    bias: Tensor | None
    """`[output]`, or None for a layer without a bias."""
    input: AxisLike
    """The axis of `x` that is summed over."""
    output: AxisLike
    """The axis that takes its place in the result."""

    def __init__(self, key: Tensor, input: DimLike, output: DimLike, *, bias: bool = True) -> None:
        _nn.init_linear(self, key, input, output, bias)

    def __call__(self, x: Operand) -> Tensor:
        """Applies the layer. `x` may have any other axes beside the input axis."""
        return _nn.linear(self, x)


@dataclass
class ConvOptions:
    """The options of a `Conv`, with the meanings that they have in `plait.conv`.

    Each size is one number for all the spatial axes, or a sequence with one for each.
    """

    stride: int | Sequence[int] = 1
    """The step from one window to the next."""
    padding: int | Sequence[int] = 0
    """The zeros that are added before each spatial axis."""
    padding_after: int | Sequence[int] = ()
    """By default, the same as `padding`."""
    dilation: int | Sequence[int] = 1
    """The step between the elements of a window."""
    groups: int = 1
    """The number of groups of channels, which are convolved apart."""
    output_padding: int | Sequence[int] = 0
    """Only `conv_transpose` uses it. A `Conv` needs 0."""


@dataclass(init=False, eq=False)
class Conv:
    """A convolution layer: `conv(x, weight) + bias`.

    `kernel` is the window's shape, such as `(3, 3)` or `{"row": 3, "column": 3}`. `input` and
    `output` are the channels. `options` are the fields of `ConvOptions`, such as `stride=2`.
    """

    weight: Tensor
    """`[kernel..., input / groups, output]`."""
    bias: Tensor | None
    """`[output]`, or None for a layer without a bias."""
    spatial: Sequence[AxisLike]
    """The axes that the window slides along."""
    input: AxisLike
    """The channel axis of `x`."""
    output: AxisLike
    """The channel axis of the result."""
    options: ConvOptions
    """The stride, padding, dilation and groups."""

    def __init__(
        self,
        key: Tensor,
        kernel: ShapeLike,
        input: DimLike,
        output: DimLike,
        *,
        bias: bool = True,
        groups: int = 1,
        **options: int | Sequence[int],
    ) -> None:
        _nn.init_conv(self, key, kernel, input, output, ConvOptions(groups=groups, **options), bias)

    def __call__(self, x: Operand) -> Tensor:
        """Applies the layer. A positional `x` is `[batch, channels, spatial...]`."""
        return _nn.conv(self, x)


@dataclass(init=False, eq=False)
class Embedding:
    """A lookup table with `entries` rows of `features` numbers each."""

    weight: Tensor
    """`[entries, features]`."""
    entries: AxisLike
    """The axis of `weight` that the indices select along."""

    def __init__(self, key: Tensor, entries: DimLike, features: DimLike) -> None:
        _nn.init_embedding(self, key, entries, features)

    def __call__(self, indices: Operand) -> Tensor:
        """The row for each integer. The result has the axes of `indices`, then the features."""
        return _nn.embedding(self, indices)


@dataclass(init=False, eq=False)
class LayerNorm:
    """`layer_norm(x) * weight + bias`, over the features."""

    weight: Tensor
    """The scale of each feature. It starts at 1."""
    bias: Tensor
    """The shift of each feature. It starts at 0."""
    epsilon: float
    """Is added to the variance, to avoid a division by zero."""

    def __init__(self, features: DimLike) -> None:
        _nn.init_layer_norm(self, features)

    def __call__(self, x: Operand) -> Tensor:
        """Normalizes `x` over the features, then scales and shifts it."""
        return _nn.layer_norm(self, x)


@dataclass(init=False, eq=False)
class RMSNorm:
    """`x / sqrt(mean(x * x) + epsilon) * weight`, over the features."""

    weight: Tensor
    """The scale of each feature. It starts at 1."""
    epsilon: float
    """Is added to the mean square, to avoid a division by zero."""

    def __init__(self, features: DimLike) -> None:
        _nn.init_rms_norm(self, features)

    def __call__(self, x: Operand) -> Tensor:
        """Normalizes `x` over the features, then scales it."""
        return _nn.rms_norm(self, x)


@dataclass(init=False, eq=False)
class BatchNorm:
    """Batch normalization of each channel, over all the other axes."""

    weight: Tensor
    """The scale of each channel. It starts at 1."""
    bias: Tensor
    """The shift of each channel. It starts at 0."""
    running_mean: Tensor
    """The moving average of the batches' means, which evaluation mode uses."""
    running_var: Tensor
    """The moving average of the batches' variances, which evaluation mode uses."""
    epsilon: float
    """Is added to the variance, to avoid a division by zero."""
    momentum: float
    """The share of a new batch in the running statistics."""

    def __init__(self, channels: DimLike) -> None:
        _nn.init_batch_norm(self, channels)

    def __call__(self, x: Operand) -> Tensor:
        """Evaluation mode: normalizes `x` with the running statistics."""
        return _nn.batch_norm(self, x)

    def train(self, x: Operand) -> Tensor:
        """Training mode: normalizes `x` with its own statistics, and updates the running ones.

        A transform such as `grad` gives its function a copy of the layer. Return that copy from the
        function to keep the new statistics.
        """
        return _nn.train_batch_norm(self, x)


@dataclass
class Dropout:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean."""

    rate: float = 0.5
    """The probability that an element is dropped."""

    def __call__(self, x: Operand, key: Tensor | None) -> Tensor:
        """Drops elements at random, by `key`. If `key` is None, as in evaluation, returns `x`."""
        return _nn.dropout(self.rate, x, key)


@dataclass(init=False, eq=False)
class MultiHeadAttention:
    """Projects to queries, keys and values, attends within each head, and projects back.

    `features` is the model's width, which is divided among the `heads`.
    """

    query: Linear
    """Projects `x` to the queries."""
    key: Linear
    """Projects `x`, or `memory`, to the keys."""
    value: Linear
    """Projects `x`, or `memory`, to the values."""
    output: Linear
    """Projects the joined heads back to the features."""
    heads: int
    """The number of heads."""

    def __init__(self, key: Tensor, features: DimLike, heads: int, *, bias: bool = True) -> None:
        _nn.init_attention(self, key, features, heads, bias)

    def __call__(
        self,
        x: Operand,
        time: AxisLike = -2,
        memory: Operand | None = None,
        memory_time: AxisLike | None = None,
        *,
        causal: bool = False,
        mask: Operand | None = None,
        scale: float | None = None,
    ) -> Tensor:
        """Self-attention along the axis `time` of `x`, or cross-attention to `memory`.

        `memory_time` is the sequence axis of `memory`, if it differs from `time`. `causal`, `mask`
        and `scale` are those of `plait.attention`. The heads share the mask, so a positional one is
        `[batch, queries, keys]`, or `[batch, 1, keys]` for padding. A named padding mask has the
        axes of `x` without the features.
        """
        keys = time if memory_time is None else memory_time
        return _nn.attention(self, x, time, memory, keys, causal, mask, scale)


@dataclass(init=False, eq=False)
class _Recurrent(Generic[State]):
    input: Linear
    """From the input to the gates."""
    hidden: Linear
    """From the hidden state to the gates, which lie side by side in PyTorch's order."""

    _init: ClassVar[Callable[..., None]]
    _run: ClassVar[Callable[..., Any]]
    _step: ClassVar[Callable[..., Any]]

    def __init__(self, key: Tensor, input: DimLike, hidden: DimLike, *, bias: bool = True) -> None:
        type(self)._init(self, key, input, hidden, bias)

    def __call__(
        self,
        x: Operand,
        time: AxisLike,
        *,
        initial: State | None = None,
        lengths: Operand | None = None,
        reverse: bool = False,
    ) -> tuple[Tensor, State]:
        """Runs along the axis `time`. Returns each position's hidden state, and the last state.

        `initial` is the first state, which is zeros by default. `lengths` has the length of each
        sequence: past its end, a sequence keeps its state and outputs zeros. With `reverse`, each
        sequence is run from its end to its start.
        """
        return cast(tuple[Tensor, State], type(self)._run(self, x, time, initial, lengths, reverse))

    def step(self, x: Operand, state: State | None = None) -> State:
        """The next state, for `x` at one position. A `state` of None means zeros."""
        return cast(State, type(self)._step(self, x, state))


@dataclass(init=False, eq=False)
class RNN(_Recurrent[Tensor]):
    """A simple recurrent layer: `state = tanh(input(x) + hidden(state))`.

    Set the field `relu` to use that activation instead.
    """

    relu: bool
    """Whether the activation is ReLU instead of tanh."""
    _init, _run, _step = _nn.init_rnn, _nn.rnn, _nn.rnn_step


class GRU(_Recurrent[Tensor]):
    """A gated recurrent unit. The gates are reset, update and candidate."""

    _init, _run, _step = _nn.init_gru, _nn.gru, _nn.gru_step


@dataclass(eq=False)
class LSTMState:
    """The state of an `LSTM`."""

    hidden: Tensor
    """The hidden state, which is also the layer's output."""
    cell: Tensor
    """The cell state."""


class LSTM(_Recurrent[LSTMState]):
    """A long short-term memory. The gates are input, forget, candidate and output."""

    _init, _run, _step = _nn.init_lstm, _nn.lstm, _nn.lstm_step
