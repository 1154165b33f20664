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
    """`contract(x, weight) + bias`. The output axis takes the place of the input axis."""

    weight: Tensor
    """[input, output]. If the two have one name, the first is primed: [embed', embed]."""
    bias: Tensor | None
    input: AxisLike
    output: AxisLike

    def __init__(self, key: Tensor, input: DimLike, output: DimLike, *, bias: bool = True) -> None:
        _nn.init_linear(self, key, input, output, bias)

    def __call__(self, x: Operand) -> Tensor:
        return _nn.linear(self, x)


@dataclass
class ConvOptions:
    """Each size is one for all the spatial axes, or a sequence of one for each."""

    stride: int | Sequence[int] = 1
    padding: int | Sequence[int] = 0
    padding_after: int | Sequence[int] = ()
    """By default, the same as `padding`."""
    dilation: int | Sequence[int] = 1
    groups: int = 1
    output_padding: int | Sequence[int] = 0


@dataclass(init=False, eq=False)
class Conv:
    """`conv(x, weight) + bias`. `options` are the fields of `ConvOptions`."""

    weight: Tensor
    """[kernel..., input / groups, output]."""
    bias: Tensor | None
    spatial: Sequence[AxisLike]
    input: AxisLike
    output: AxisLike
    options: ConvOptions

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
        return _nn.conv(self, x)


@dataclass(init=False, eq=False)
class Embedding:
    """A row of a table for each integer. The result has the indices' axes, then the features."""

    weight: Tensor
    """[entries, features]."""
    entries: AxisLike

    def __init__(self, key: Tensor, entries: DimLike, features: DimLike) -> None:
        _nn.init_embedding(self, key, entries, features)

    def __call__(self, indices: Operand) -> Tensor:
        return _nn.embedding(self, indices)


@dataclass(init=False, eq=False)
class LayerNorm:
    """`layer_norm(x) * weight + bias`, over the features."""

    weight: Tensor
    bias: Tensor
    epsilon: float

    def __init__(self, features: DimLike) -> None:
        _nn.init_layer_norm(self, features)

    def __call__(self, x: Operand) -> Tensor:
        return _nn.layer_norm(self, x)


@dataclass(init=False, eq=False)
class RMSNorm:
    """`x / sqrt(mean(x * x) + epsilon) * weight`, over the features."""

    weight: Tensor
    epsilon: float

    def __init__(self, features: DimLike) -> None:
        _nn.init_rms_norm(self, features)

    def __call__(self, x: Operand) -> Tensor:
        return _nn.rms_norm(self, x)


@dataclass(init=False, eq=False)
class BatchNorm:
    """Normalizes each channel over all the other axes. A call uses the running statistics."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor
    epsilon: float
    momentum: float
    """The share of a new batch in the running statistics."""

    def __init__(self, channels: DimLike) -> None:
        _nn.init_batch_norm(self, channels)

    def __call__(self, x: Operand) -> Tensor:
        return _nn.batch_norm(self, x)

    def train(self, x: Operand) -> Tensor:
        """Uses the statistics of `x`, and moves the running ones toward them.

        A transform hands its function a copy of the layer, so return that to keep them.
        """
        return _nn.train_batch_norm(self, x)


@dataclass
class Dropout:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean."""

    rate: float = 0.5

    def __call__(self, x: Operand, key: Tensor | None) -> Tensor:
        """Without a key, as for evaluation, it gives `x`."""
        return _nn.dropout(self.rate, x, key)


@dataclass(init=False, eq=False)
class MultiHeadAttention:
    """Projects to queries, keys and values, attends within each head, and projects back."""

    query: Linear
    key: Linear
    value: Linear
    output: Linear
    heads: int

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
        """`time` is the axis of the sequence. Keys and values come from `memory`, or else `x`."""
        keys = time if memory_time is None else memory_time
        return _nn.attention(self, x, time, memory, keys, causal, mask, scale)


@dataclass(init=False, eq=False)
class _Recurrent(Generic[State]):
    input: Linear
    hidden: Linear
    """Like `input`, it leads to the gates, which lie side by side in PyTorch's order."""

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
        """The hidden state at each position of `time`, and the last state.

        `initial` is zeros by default. From its length on, a sequence keeps its state and gives
        zeros.
        """
        return cast(tuple[Tensor, State], type(self)._run(self, x, time, initial, lengths, reverse))

    def step(self, x: Operand, state: State | None = None) -> State:
        """The next state, from one position."""
        return cast(State, type(self)._step(self, x, state))


@dataclass(init=False, eq=False)
class RNN(_Recurrent[Tensor]):
    """`state = tanh(input(x) + hidden(state))`, or with `relu` if that field is set."""

    relu: bool
    _init, _run, _step = _nn.init_rnn, _nn.rnn, _nn.rnn_step


class GRU(_Recurrent[Tensor]):
    """A gated recurrent unit. The gates are reset, update and candidate."""

    _init, _run, _step = _nn.init_gru, _nn.gru, _nn.gru_step


@dataclass(eq=False)
class LSTMState:
    """The state of an `LSTM`."""

    hidden: Tensor
    cell: Tensor


class LSTM(_Recurrent[LSTMState]):
    """A long short-term memory. The gates are input, forget, candidate and output."""

    _init, _run, _step = _nn.init_lstm, _nn.lstm, _nn.lstm_step
