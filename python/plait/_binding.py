"""ONNX Runtime's way to name the inputs of a call, and memory for its outputs, ahead of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from plait._arrays import (
    ElementType,
    InputLike,
    Value,
    as_output,
    find_dtype,
    require_host,
    view_at,
    view_of,
)
from plait._native import DType, Error
from plait._options import RunOptions
from plait._values import require_room

if TYPE_CHECKING:
    from plait._session import InferenceSession


class IOBinding:
    """The inputs of a call and the memory for its outputs, given ahead of the call.

    Get one from `InferenceSession.io_binding`. Each `run_with_iobinding` reads and writes the bound
    memory, until the same name is bound again. All memory must be on the "cpu".
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._owner = session
        self._inputs: dict[str, InputLike] = {}
        # In the order of binding. None leaves an output's memory to the call.
        self._buffers: dict[str, NDArray[Any] | None] = {}
        # The others, as the native module takes them.
        self._rooms: dict[str, tuple[int, DType, NDArray[Any]]] = {}
        self._results: dict[str, NDArray[Any]] = {}
        self._given_values: dict[str, Value] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: InputLike) -> None:
        """Binds an array to the input `name`."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Value) -> None:
        """Binds an `OrtValue` to the input `name`."""
        # A decoder binds dozens of caches, and finding one's memory takes microseconds.
        self._inputs[name] = (
            view_of(ortvalue) if ortvalue.device_name().lower() == "cpu" else ortvalue
        )

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds the memory at the address `buffer_ptr`, which the caller must keep alive."""
        require_host(device_type)
        self._inputs[name] = view_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for the output `name`, to be written at the address `buffer_ptr`.

        Without `buffer_ptr`, each call allocates new memory of the shape that it needs.
        """
        require_host(device_type)
        if buffer_ptr is None:
            self._bind_buffer(name, None)
        elif element_type is None or shape is None:
            raise Error(f'output "{name}": a buffer_ptr needs its element_type and its shape')
        else:
            self._bind_buffer(name, view_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: Value) -> None:
        """Asks for the output `name`, to be written into `ortvalue`."""
        require_host(ortvalue.device_name())
        self._bind_buffer(name, view_of(ortvalue))
        self._given_values[name] = ortvalue

    def get_outputs(self) -> list[Value]:
        """The outputs of the last call, in the order in which they were bound."""
        return [
            self._given_values.get(name) or self._owner._as_value(self._result(name))
            for name in self._buffers
        ]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """Like `get_outputs`, but returns copies as NumPy arrays."""
        return [self._result(name).copy() for name in self._buffers]

    def clear_binding_inputs(self) -> None:
        """Unbinds all inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Unbinds all outputs."""
        self._buffers.clear()
        self._rooms.clear()
        self._results.clear()
        self._given_values.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for: the memory is the host's."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for: a call has written its outputs when it returns."""

    def _bind_buffer(self, name: str, buffer: NDArray[Any] | None) -> None:
        (position,) = self._owner._find_outputs([name])
        self._rooms.pop(name, None)
        if buffer is not None:
            self._rooms[name] = position, find_dtype(buffer.dtype), buffer
        self._buffers[name] = buffer
        self._results.pop(name, None)
        self._given_values.pop(name, None)

    def _result(self, name: str) -> NDArray[Any]:
        result = self._results.get(name, self._buffers[name])
        if result is None:
            raise Error(f'output "{name}" has no value until run_with_iobinding has run')
        return result

    def _run(self, run_options: RunOptions | None) -> None:
        if not self._buffers:
            raise Error("no output is bound")
        for name, (_, _, buffer) in self._rooms.items():
            if not buffer.flags.writeable:
                require_room(_memory_of(name), buffer, buffer)
        owner = self._owner
        outputs = owner._call(self._inputs, run_options, list(self._rooms.values()), self._refuse)
        names = [name for name, buffer in self._buffers.items() if buffer is None]
        positions = [owner._output_positions[name] for name in names]
        self._results = {
            name: as_output(outputs[i], owner._output_dtypes[i])
            for name, i in zip(names, positions, strict=True)
        }

    def _refuse(self, position: int, output: NDArray[Any]) -> None:
        """Says why an output does not fit its buffer."""
        name = next(name for name, room in self._rooms.items() if room[0] == position)
        value = as_output(output, self._owner._output_dtypes[position])
        require_room(_memory_of(name), self._rooms[name][2], value)


def _memory_of(output: str) -> str:
    return f'the memory bound to output "{output}"'
